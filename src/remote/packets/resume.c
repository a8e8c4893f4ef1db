/* Letting threads run, and asking them to stop. */
#include "src/remote/server_private.h"

#include "src/remote/protocol/signal_number.h"

struct resume_action {
	struct action action;
	struct thread_pattern threads;
};

static const struct thread_pattern all_threads = { ALL_IDS, ALL_IDS };

/* After `record goto end`, GDB still means to pass on a signal that it heard of in the past. */
static int signal_to_deliver(const struct remote_thread *thread)
{
	int signal = thread->action.signal;
	bool is_stale = signal == thread->inferior->replayed_signal &&
			signal != remote_thread_signal(thread);

	return is_stale ? 0 : signal;
}

/* At another PC, the client is calling a function, and will come back. */
static int take_owed_signal(struct remote_thread *thread)
{
	int signal = thread->owed_signal;

	if (!signal || state_pc(remote_thread_state(thread)) != thread->owed_at)
		return 0;
	thread->owed_signal = 0;
	return signal;
}

struct bkt_error *thread_perform(struct remote_thread *thread)
{
	struct target *target = &thread->inferior->target;
	struct resume_request request = {
		.thread_id = thread->id,
		.direction = thread->action.is_backward ? BACKWARD : FORWARD,
		.single_step = thread->action.kind == ACTION_STEP,
		/* To pass a breakpoint GDB removes it, so one that is in must be hit. */
		.at_pc = HIT_BREAKPOINT,
		.signal = signal_to_deliver(thread),
		.is_alone = thread->action.is_alone,
	};
	bool is_live = target_resumes_live(target, thread->id, request.direction);

	if (remote_thread_is_running(thread))
		return NULL;
	/* The history is about to grow, and the client must see its newest part. */
	if (is_live) {
		thread->trace.window_first = 0;
		request.signal = take_owed_signal(thread) ?: request.signal;
	}
	thread->inferior->is_replaying = !is_live && target_has_values(target);
	thread->inferior->is_backward = thread->action.is_backward;
	thread->action.signal = 0;
	thread->inferior->forked_by = (struct thread_pattern){ 0 };
	thread->inferior->is_resumed = true;
	return target_resume(target, &request);
}

static void ask_to_stop(struct remote_thread *thread, int reported_signal)
{
	thread->action = (struct action){ ACTION_STOP, reported_signal };
	target_interrupt(&thread->inferior->target, thread->id);
}

static struct remote_thread *find_running(const struct server *server)
{
	struct remote_thread *found = NULL;

	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			if (remote_thread_is_running(*thread) &&
			    (!found || pattern_matches(server->last_stopped, *thread)))
				found = *thread;
		}
	}
	return found;
}

/* The program gets no real signal, so this works even if it blocks SIGINT. */
struct bkt_error *server_interrupt(struct server *server)
{
	TRY(server_sync_threads(server));

	struct remote_thread *thread = find_running(server);
	/* If none runs, a stop reply was already on its way. Stop again at the next resume. */
	server->client.wants_interrupt = !thread && !server->client.is_non_stop;
	if (thread)
		ask_to_stop(thread, SIGINT);
	return NULL;
}

struct bkt_error *handle_interrupt(struct server *server, struct request *request)
{
	TRY(server_interrupt(server));
	return reply_ok(server);
}

/* The process runs on only when all its threads are back at the ends of their histories. */
static bool waits_for_replay(const struct remote_thread *thread)
{
	const struct target *target = &thread->inferior->target;

	return target->positions.count && !hash_map_get(&target->positions, thread->id);
}

static struct bkt_error *apply_action(struct server *server, struct remote_thread *thread,
				      struct action action)
{
	bool is_running = remote_thread_is_running(thread);

	if (action.kind == ACTION_STOP) {
		if (is_running)
			ask_to_stop(thread, 0);
		return NULL;
	}
	/* Until it has taken a stop, the client thinks that the thread is running. */
	if (is_running || has_queued_stop(server, thread) ||
	    server_hides_child(server, thread->inferior))
		return NULL;

	if (waits_for_replay(thread) && action.kind == ACTION_CONTINUE)
		return NULL;

	thread->action = action;
	return thread_perform(thread);
}

/* Each thread takes the first action that names it. */
static struct bkt_error *apply_actions(struct server *server, struct inferior *inferior,
				       const struct resume_action *actions, size_t count)
{
	vector_for_each(thread, &inferior->threads) {
		size_t i = 0;

		while (i < count && !pattern_matches(actions[i].threads, *thread))
			i++;
		if (i < count)
			TRY(apply_action(server, *thread, actions[i].action));
	}
	/* A process that was killed while it was stopped has that still to report. */
	if (!inferior->has_ended && !inferior->threads.count)
		inferior->is_resumed = true;
	return NULL;
}

/* One request moves all threads, so it matters only whether the client means the others to. */
static struct bkt_error *apply_first_action(struct server *server, struct remote_thread *thread,
					    const struct resume_action *actions, size_t count)
{
	struct target *target = &thread->inferior->target;
	struct action action = actions[0].action;

	if (!target_has_values(target) || target_resumes_live(target, thread->id, FORWARD) ||
	    action.kind == ACTION_STOP)
		return server->client.is_non_stop ? NULL : apply_action(server, thread, action);
	action.is_alone = count == 1 && actions[0].threads.tid > 0 &&
			  (action.kind == ACTION_STEP || !server->client.is_non_stop);
	return server_resume_replay(server, thread, action);
}

static struct bkt_error *resume(struct server *server, const struct resume_action *actions,
				size_t count)
{
	struct client *client = &server->client;
	struct inferior *any;

	TRY(server_need_inferior(server, ALL_IDS, &any));

	/* In a history the first to be resumed reports first: prefer the selected thread. */
	struct remote_thread *first = server_find_thread(
		server, client->is_lldb ? server->last_stopped : client->general);
	if (!first || !pattern_matches(actions[0].threads, first))
		first = server_find_thread(server, actions[0].threads);
	/* A thread that is to move by itself from the present brings the others back there. */
	if (first && waits_for_replay(first) && actions[0].threads.tid > 0)
		target_stop_replaying(&first->inferior->target);
	if (first)
		TRY(apply_first_action(server, first, actions, count));
	vector_for_each(inferior, &server->inferiors)
		TRY(apply_actions(server, *inferior, actions, count));
	if (client->is_non_stop)
		return reply_ok(server);

	client->awaits_stop = true;
	server->withholds_reply = true;
	return client->wants_interrupt ? server_interrupt(server) : NULL;
}

static struct action request_action(struct request *request)
{
	struct action action = { ACTION_STEP };

	if (request_accept(request, "c"))
		return (struct action){ ACTION_CONTINUE };
	if (request_accept(request, "t"))
		return (struct action){ ACTION_STOP };
	if (request_accept(request, "s"))
		return action;
	if (request_accept(request, "r")) {
		action.range_start = request_number(request);
		request_expect(request, ",");
		action.range_end = request_number(request);
		return action;
	}

	if (request_accept(request, "C"))
		action.kind = ACTION_CONTINUE;
	else
		request_expect(request, "S");
	action.signal = signal_from_protocol(request_number(request));
	return action;
}

struct bkt_error *handle_actions(struct server *server, struct request *request)
{
	AUTO_VECTOR VECTOR(struct resume_action) actions = { 0 };

	do {
		struct resume_action parsed = { request_action(request), all_threads };

		if (request_accept(request, ":"))
			parsed.threads = request_thread(request);
		TRY(vector_push(&actions, parsed));
	} while (request_accept(request, ";"));
	TRY(request_end(request));
	return resume(server, actions.items, actions.count);
}

/* The packets from before vCont. Unless the client has named one thread, the others continue. */
static struct bkt_error *resume_selected(struct server *server, struct request *request,
					 enum action_kind kind, bool has_signal)
{
	const struct client *client = &server->client;
	bool is_alone = client->resumed.tid > 0;
	int signal = has_signal ? signal_from_protocol(request_number(request)) : 0;
	const struct remote_thread *thread =
		server_find_thread(server, is_alone ? client->resumed : client->general);

	TRY(request_end(request));
	if (!thread)
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");

	const struct resume_action actions[] = {
		{ { kind, signal }, pattern_of(thread) },
		{ { ACTION_CONTINUE }, all_threads },
	};
	return resume(server, actions, is_alone ? 1 : ARRAY_SIZE(actions));
}

struct bkt_error *handle_continue(struct server *server, struct request *request)
{
	return resume_selected(server, request, ACTION_CONTINUE, false);
}

struct bkt_error *handle_continue_with_signal(struct server *server, struct request *request)
{
	return resume_selected(server, request, ACTION_CONTINUE, true);
}

struct bkt_error *handle_step(struct server *server, struct request *request)
{
	return resume_selected(server, request, ACTION_STEP, false);
}

struct bkt_error *handle_step_with_signal(struct server *server, struct request *request)
{
	return resume_selected(server, request, ACTION_STEP, true);
}
