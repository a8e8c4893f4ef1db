/* Waiting for the processes, and deciding which of their events concern the client. */
#include "src/remote/server_private.h"

#include "src/process/process.h"

enum {
	IDLE_WAIT_MS = 100,
	/* One process can take another's wake-up, so with several we look often. */
	SHARED_WAIT_MS = 2,
};

struct bkt_error *server_stop_all(struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		struct live *live = inferior_live(*inferior);

		if (live && (*inferior)->is_resumed)
			TRY(live_stop_all(live));
		(*inferior)->is_resumed = false;
	}
	return server_sync_threads(server);
}

static void forget_actions(struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads)
			(*thread)->action = (struct action){ ACTION_NONE };
	}
}

static void go_on(struct remote_thread *thread)
{
	if (thread->action.kind == ACTION_NONE)
		thread->action.kind = ACTION_CONTINUE;
	thread_perform(thread);
}

/* Stopping the others can show that the process is ending, or that one of them called exec. */
static void undo_stop(struct server *server, struct inferior *changed)
{
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			if (*inferior == changed || (*thread)->action.kind != ACTION_NONE)
				go_on(*thread);
		}
	}
	changed->is_resumed = true;
}

static struct bkt_error *stop_and_report(struct server *server, struct remote_thread *thread,
					 struct stop stop)
{
	struct inferior *inferior = thread->inferior;
	uint32_t id = thread->id;

	if (!server->client.is_non_stop) {
		TRY(server_stop_all(server));
		thread = inferior_find_thread(inferior, id);
		if (!thread) {
			undo_stop(server, inferior);
			return NULL;
		}
		forget_actions(server);
	}
	thread->action = (struct action){ ACTION_NONE };
	return report_stop(server, thread, stop);
}

static bool steps_on(struct remote_thread *thread)
{
	uint64_t pc = live_pc(thread->inferior->target.live, remote_thread_live(thread));

	return pc >= thread->action.range_start && pc < thread->action.range_end &&
	       !inferior_site_at(thread->inferior, pc, false);
}

/* NULL unless the program gets whatever the terminal and the shell send to GDB. */
static const siginfo_t *shared_signal(const struct server *server, struct remote_thread *thread)
{
	struct live *live = thread->inferior->target.live;

	if (!server->options.shares_terminal || getpgid(live_pid(live)) != getpgrp())
		return NULL;
	return live_siginfo(live, remote_thread_live(thread));
}

/* False if SIGNAL is dropped or passed on, without a word. */
static bool takes_signal(const struct server *server, struct remote_thread *thread, int signal)
{
	const siginfo_t *shared = shared_signal(server, thread);

	/* GDB has had the same Ctrl-C or Ctrl-Z, perhaps at its prompt, and has acted on it. */
	if (shared && (signal == SIGINT || signal == SIGTSTP) && shared->si_code == SI_KERNEL)
		return false;

	bool is_from_shell = shared && signal == SIGCONT && getpgid(shared->si_pid) != getpgrp();
	if (is_from_shell || server->client.passed_signals & signal_bit(signal)) {
		thread->action.signal = signal;
		return false;
	}
	thread->last_signal = signal;
	return true;
}

/* False if the client need not hear of EVENT. */
static bool explain(struct server *server, struct remote_thread *thread,
		    const struct live_event *event, struct stop *ret)
{
	const struct client *client = &server->client;

	*ret = (struct stop){ REASON_SIGNAL, SIGTRAP, event->address };
	switch (event->kind) {
	case LIVE_STEPPED:
		return thread->action.kind != ACTION_STOP && !steps_on(thread);
	case LIVE_BREAKPOINT:
		ret->reason = REASON_BREAKPOINT;
		return server->connection.is_open;
	case LIVE_WATCHPOINT:
		ret->reason = REASON_WATCHPOINT;
		return inferior_site_at(thread->inferior, event->address, true);
	case LIVE_SIGNAL:
		ret->signal = event->value;
		return takes_signal(server, thread, event->value);
	case LIVE_LIMIT:
		observer_notice(server->options.observer,
				"The history of thread %u has reached its limit. To go on, use "
				"\"monitor set record btrace stop-at-limit off\".",
				thread->id);
		ret->signal = 0;
		return true;
	case LIVE_EXEC:
		thread->inferior->sites.count = 0;
		ret->reason = client->has_exec_events ? REASON_EXEC : REASON_SIGNAL;
		return server->connection.is_open;
	case LIVE_NEW_THREAD:
		ret->reason = REASON_CREATED;
		return client->wants_thread_events;
	default:
		return false;
	}
}

static struct bkt_error *handle_thread_event(struct server *server, struct remote_thread *thread,
					     const struct live_event *event)
{
	struct action wanted = thread->action;
	struct stop stop;

	if (explain(server, thread, event, &stop))
		return stop_and_report(server, thread, stop);
	if (wanted.kind == ACTION_STOP && thread->action.signal != wanted.signal) {
		/* It stops as soon as it is resumed, and keeps the signal for when it goes on. */
		thread_perform(thread);
		thread->action = wanted;
		live_interrupt(thread->inferior->target.live, remote_thread_live(thread));
		return NULL;
	}
	if (wanted.kind == ACTION_STOP)
		return stop_and_report(server, thread, (struct stop){ .signal = wanted.signal });
	go_on(thread);
	return NULL;
}

static struct bkt_error *stop_unless_non_stop(struct server *server)
{
	if (server->client.is_non_stop)
		return NULL;
	TRY(server_stop_all(server));
	forget_actions(server);
	return NULL;
}

static struct bkt_error *handle_event(struct server *server, struct inferior *inferior,
				      const struct live_event *event)
{
	struct remote_thread *thread = inferior_find_thread(inferior, event->thread_id);
	bool was_interrupted =
		thread && thread->action.kind == ACTION_STOP && thread->action.signal;

	TRY(inferior_sync_threads(inferior));
	if (event->kind == LIVE_EXITED || event->kind == LIVE_KILLED) {
		inferior->has_ended = true;
		inferior->is_resumed = false;
		inferior->sites.count = 0;
		TRY(stop_unless_non_stop(server));
		return report_ending(server, inferior, event);
	}
	if (event->kind == LIVE_THREAD_EXIT) {
		if (!server->client.wants_thread_events)
			return was_interrupted ? server_interrupt(server) : NULL;
		TRY(stop_unless_non_stop(server));
		return report_thread_exit(server, inferior, event->tid);
	}

	thread = inferior_find_thread(inferior, event->thread_id);
	return thread ? handle_thread_event(server, thread, event) : NULL;
}

/* In all-stop mode an event can be reported only while the client waits for one. */
static bool needs_service(const struct server *server, const struct inferior *inferior)
{
	return inferior->target.live && !inferior->has_ended &&
	       (inferior->is_resumed || server->client.is_non_stop || !server->connection.is_open);
}

static bool can_stop(const struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		if (!(*inferior)->has_ended && !(*inferior)->threads.count)
			return true;
		vector_for_each(thread, &(*inferior)->threads) {
			if (remote_thread_is_running(*thread))
				return true;
		}
	}
	return false;
}

/* All that was resumed has ended. It takes a quiet spell to tell that from the whole process. */
static struct bkt_error *check_for_deadlock(struct server *server)
{
	if (!server->client.awaits_stop)
		return NULL;
	TRY(server_sync_threads(server));
	if (can_stop(server))
		return NULL;
	TRY(stop_unless_non_stop(server));
	return report_nothing_resumed(server);
}

struct bkt_error *server_wait(struct server *server, struct pollfd *input)
{
	size_t served = 0;
	bool is_quiet = true;

	vector_for_each(inferior, &server->inferiors)
		served += needs_service(server, *inferior);
	if (!served)
		poll(input, 1, IDLE_WAIT_MS);

	vector_for_each(inferior, &server->inferiors) {
		struct live_event event;

		if (!needs_service(server, *inferior))
			continue;
		TRY(live_wait((*inferior)->target.live, input, 1,
			      served == 1 ? IDLE_WAIT_MS : SHARED_WAIT_MS, &event));
		if (event.kind == LIVE_NOTHING)
			continue;
		is_quiet = false;
		TRY(handle_event(server, *inferior, &event));
	}
	/* A stream of events must not keep the client's interrupt from being read. */
	if (!is_quiet)
		poll(input, 1, 0);
	return is_quiet ? check_for_deadlock(server) : NULL;
}
