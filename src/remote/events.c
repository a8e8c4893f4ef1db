/* Waiting for the processes, and deciding which of their events concern the client. */
#include "src/remote/server_private.h"

#include "src/target/execution/catch.h"

struct bkt_error *server_stop_all(struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		if ((*inferior)->is_resumed)
			TRY(target_stop_all(&(*inferior)->target));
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

static struct bkt_error *go_on(struct remote_thread *thread)
{
	if (thread->action.kind == ACTION_NONE)
		thread->action.kind = ACTION_CONTINUE;
	return thread_perform(thread);
}

/* Stopping the others can show that the process is ending, or that one of them called exec. */
static struct bkt_error *undo_stop(struct server *server, struct inferior *changed)
{
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			if (*inferior == changed || (*thread)->action.kind != ACTION_NONE)
				TRY(go_on(*thread));
		}
	}
	changed->is_resumed = true;
	return NULL;
}

static struct bkt_error *stop_and_report(struct server *server, struct remote_thread *thread,
					 struct stop stop)
{
	struct inferior *inferior = thread->inferior;
	uint32_t id = thread->id;

	if (!server->client.is_non_stop) {
		TRY(server_stop_all(server));
		thread = inferior_find_thread(inferior, id);
		if (!thread)
			return undo_stop(server, inferior);
		forget_actions(server);
	}
	if (stop.reason == REASON_FORK || stop.reason == REASON_VFORK)
		TRY(server_add_child(server, thread));
	thread->action = (struct action){ ACTION_NONE };
	inferior->replayed_signal = inferior->target.timeline.in_past ? stop.signal : 0;
	return report_stop(server, thread, stop);
}

static bool steps_on(struct remote_thread *thread)
{
	struct thread_state state = remote_thread_state(thread);
	struct code_location location = { 0 };

	/* In a full recording, this spares a replay for each instruction. */
	if (thread->inferior->is_replaying)
		error_free(state_locate(state, &location));

	uint64_t pc = location.address ?: state_pc(state);
	return pc >= thread->action.range_start && pc < thread->action.range_end &&
	       !target_breakpoint_at(&thread->inferior->target, pc);
}

/* Whether the program gets whatever the terminal and the shell send to GDB. */
static bool shares_signals(const struct server *server, const struct inferior *inferior)
{
	return server->options.shares_terminal && getpgid(inferior->pid) == getpgrp();
}

/* False if SIGNAL is dropped or passed on, and the client is not told. */
static bool reports_signal(const struct server *server, struct remote_thread *thread, int signal)
{
	bool is_shared = shares_signals(server, thread->inferior);
	siginfo_t info = { 0 };

	error_free(state_get_siginfo(remote_thread_state(thread), &info));
	/* GDB has had the same Ctrl-C or Ctrl-Z, perhaps at its prompt, and has acted on it. */
	if (is_shared && (signal == SIGINT || signal == SIGTSTP) && info.si_code == SI_KERNEL) {
		target_discard_signal(&thread->inferior->target, thread->id);
		return false;
	}

	bool is_from_shell = is_shared && signal == SIGCONT && getpgid(info.si_pid) != getpgrp();
	if (is_from_shell || server->client.passed_signals.has[signal]) {
		thread->action.signal = signal;
		return false;
	}
	return true;
}

/* False if the client need not hear of EVENT. */
static bool stop_for_event(struct server *server, struct remote_thread *thread,
			   const struct target_event *event, struct stop *ret)
{
	const struct client *client = &server->client;

	*ret = (struct stop){ REASON_SIGNAL, SIGTRAP, event->address, event->value };
	switch (event->kind) {
	case TARGET_STEPPED:
		return thread->action.kind != ACTION_STOP && !steps_on(thread);
	case TARGET_BREAKPOINT:
		ret->reason = REASON_BREAKPOINT;
		return server->connection.is_open;
	case TARGET_WATCHPOINT:
		ret->reason = REASON_WATCHPOINT;
		return target_watchpoint_at(event->target, event->address);
	case TARGET_SIGNAL:
		ret->signal = event->value;
		return thread->inferior->is_replaying ||
		       reports_signal(server, thread, event->value);
	case TARGET_INTERRUPTED:
		ret->signal = client->is_non_stop ? thread->action.signal : SIGINT;
		return thread->inferior->is_replaying;
	case TARGET_NO_HISTORY:
		ret->reason =
			thread->inferior->is_backward ? REASON_START_OF_TRACE : REASON_END_OF_TRACE;
		return true;
	case TARGET_VALUES_LOST:
		ret->signal = 0;
		return true;
	case TARGET_LIMIT:
		observer_notice(server->options.observer,
				"The history of thread %u has reached its limit. To go on, use "
				"\"monitor set record btrace stop-at-limit off\".",
				thread->id);
		ret->signal = 0;
		return true;
	case TARGET_EXEC:
		ret->reason =
			client->has_exec_events || client->is_lldb ? REASON_EXEC : REASON_SIGNAL;
		return server->connection.is_open;
	case TARGET_FORKED:
		ret->reason = REASON_FORK;
		return server->connection.is_open;
	case TARGET_VFORKED:
		ret->reason = REASON_VFORK;
		return server->connection.is_open;
	case TARGET_VFORK_DONE:
		ret->reason = REASON_VFORK_DONE;
		return server->connection.is_open;
	case TARGET_SYSCALL_ENTRY:
		ret->reason = REASON_SYSCALL_ENTRY;
		return server->connection.is_open;
	case TARGET_SYSCALL_RETURN:
		ret->reason = REASON_SYSCALL_RETURN;
		return server->connection.is_open;
	case TARGET_NEW_THREAD:
		ret->reason = REASON_CREATED;
		return client->wants_thread_events;
	default:
		return false;
	}
}

/* The edge of one history is no reason to stop while another may still have a breakpoint. */
static struct bkt_error *handle_history_edge(struct server *server, struct remote_thread *thread,
					     struct stop stop)
{
	struct inferior *inferior = thread->inferior;

	if (thread->action.kind != ACTION_CONTINUE || server->client.is_non_stop)
		return stop_and_report(server, thread, stop);
	if (inferior->target.replays.count)
		return NULL;

	struct remote_thread *selected = server_find_thread(server, server->last_stopped);
	if (selected && selected->action.kind == ACTION_CONTINUE && selected->inferior == inferior)
		thread = selected;
	return stop_and_report(server, thread, stop);
}

static struct bkt_error *handle_thread_event(struct server *server, struct remote_thread *thread,
					     const struct target_event *event)
{
	struct action wanted = thread->action;
	struct stop stop;

	if (stop_for_event(server, thread, event, &stop)) {
		if (event->kind == TARGET_NO_HISTORY && !target_has_values(event->target))
			return handle_history_edge(server, thread, stop);
		return stop_and_report(server, thread, stop);
	}
	/* With no client to ask, a child is let go. */
	TRY(target_follow_fork(event->target));
	if (wanted.kind == ACTION_STOP && thread->action.signal != wanted.signal) {
		/* It stops as soon as it is resumed, and keeps the signal for when it goes on. */
		TRY(thread_perform(thread));
		thread->action = wanted;
		target_interrupt(event->target, thread->id);
		return NULL;
	}
	if (wanted.kind == ACTION_STOP)
		return stop_and_report(server, thread, (struct stop){ .signal = wanted.signal });
	return go_on(thread);
}

static struct bkt_error *stop_unless_non_stop(struct server *server)
{
	if (server->client.is_non_stop)
		return NULL;
	TRY(server_stop_all(server));
	forget_actions(server);
	return NULL;
}

static struct bkt_error *handle_event(struct server *server, const struct target_event *event)
{
	struct inferior *inferior = inferior_of(event->target);
	struct remote_thread *thread = inferior_find_thread(inferior, event->thread_id);
	bool was_interrupted =
		thread && thread->action.kind == ACTION_STOP && thread->action.signal;

	TRY(inferior_sync_threads(inferior));
	if (event->kind == TARGET_EXITED || event->kind == TARGET_KILLED) {
		inferior->has_ended = true;
		inferior->is_resumed = false;
		TRY(stop_unless_non_stop(server));
		return report_ending(server, inferior, event);
	}
	if (event->kind == TARGET_THREAD_EXIT) {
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
	return !inferior->has_ended &&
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

/* If the resumed threads have ended and no exit of the process has followed, no stop can come. */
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
	AUTO_VECTOR VECTOR(struct target *) targets = { 0 };
	size_t count = server->inferiors.count;
	struct target_event event;

	server->waits++;
	for (size_t i = 0; i < count; i++) {
		struct inferior *inferior = server->inferiors.items[(server->waits + i) % count];

		if (needs_service(server, inferior))
			TRY(vector_push(&targets, &inferior->target));
	}

	server->is_waiting = true;
	struct bkt_error *error = target_wait(targets.items, targets.count, input, &event);
	server->is_waiting = false;
	TRY(error);
	if (event.kind == TARGET_NOTHING)
		return check_for_deadlock(server);

	TRY(handle_event(server, &event));
	/* A stream of events must not keep the client's interrupt from being read. */
	poll(input, 1, 0);
	return NULL;
}
