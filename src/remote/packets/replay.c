/* Moving through a recording, both ways, and calling a function in the past of a full one. */
#include "src/remote/server_private.h"

#include "replay/base/text.h"

enum {
	/* GDB builds a call's frame just below the red zone. */
	CALL_FRAME_REACH = 4096,
	CACHE_LINE_SIZE = 64,
};

static bool is_replaying(const struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		if ((*inferior)->is_replaying)
			return server->client.awaits_stop;
	}
	return false;
}

/* GDB prints such a packet while it waits for a stop. */
static void send_console_line(struct server *server, const char *line)
{
	CLEANUP(message_deinit) struct message packet = { 0 };
	AUTO_FREE char *text = text_escape(TEXT_TERMINAL, line);
	struct bkt_error *error = text ? message_init(&packet) : error_no_memory();

	if (!error) {
		fputc('O', packet.stream);
		packet_write_hex(packet.stream, text, MIN(strlen(text), MAX_REPLY_DATA / 2));
		packet_write_hex(packet.stream, "\n", 1);
		error = message_finish(&packet);
	}
	if (!error)
		connection_send(&server->connection, packet.text, packet.size);
	error_free(error);
}

static void observe_notice(void *context, const char *message)
{
	struct server *server = context;

	if (is_replaying(server))
		send_console_line(server, message);
	else
		observer_notice(server->options.observer, "%s", message);
}

static bool observe_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
	struct server *server = context;

	if (!server->is_waiting || !is_replaying(server))
		return true;
	return !connection_take_interrupt(&server->connection) &&
	       !server->options.must_end(server->options.context);
}

struct observer server_observer(struct server *server)
{
	return (struct observer){ observe_notice, observe_progress, server };
}

struct bkt_error *server_resume_replay(struct server *server, struct remote_thread *thread,
				       struct action action)
{
	struct target *target = &thread->inferior->target;

	/* A signal cannot be delivered to a call, so that is given up. */
	if (action.signal || action.is_backward)
		target_end_call(target);
	server->client.may_call = false;
	thread->action = action;
	return thread_perform(thread);
}

static struct bkt_error *refuse_to_reverse(struct server *server, struct remote_thread *thread)
{
	const char *advice = server->client.is_lldb
				     ? "Nothing is recorded to go back through. Use "
				       "\"process plugin packet monitor record full\" first."
				     : "Nothing is recorded to go back through. Use "
				       "\"record btrace\" or \"monitor record full\" first.";

	if (server->client.is_non_stop)
		observer_notice(server->options.observer, "%s", advice);
	else
		send_console_line(server, advice);
	return report_stop(server, thread, (struct stop){ REASON_START_OF_TRACE, SIGTRAP });
}

/*
 * `bs` names a thread only if GDB moves that one alone, and `info threads` can leave any thread
 * chosen by Hg. But GDB looks at the stack before a step, through a cache that serves one thread at
 * a time. So the last line that it fetched is of the thread that it means.
 */
void replay_note_memory_read(struct server *server, uint64_t address, uint64_t size)
{
	if (size == CACHE_LINE_SIZE && address % CACHE_LINE_SIZE == 0)
		server->client.stepped = server->client.general;
}

static struct remote_thread *find_moved_thread(const struct server *server, bool is_named)
{
	const struct client *client = &server->client;
	struct thread_pattern likely = client->is_lldb ? server->last_stopped : client->stepped;

	if (is_named)
		return server_find_thread(server, client->resumed);

	struct remote_thread *thread = likely.tid > 0 ? server_find_thread(server, likely) : NULL;
	return thread ?: server_find_thread(server, client->general);
}

/* Without values nothing tells how the threads took turns, so they move one after the other. */
static struct bkt_error *resume_histories(struct remote_thread *first, struct action action)
{
	first->action = action;
	TRY(thread_perform(first));
	if (action.is_alone)
		return NULL;
	vector_for_each(thread, &first->inferior->threads) {
		(*thread)->action = action;
		TRY(thread_perform(*thread));
	}
	return NULL;
}

/* Even in non-stop mode, GDB expects no reply but the stop. */
static struct bkt_error *resume_backward(struct server *server, struct request *request,
					 enum action_kind kind)
{
	struct client *client = &server->client;
	/* LLDB leaves the thread of its last step named. */
	bool is_named = client->resumed.tid > 0 && (kind == ACTION_STEP || !client->is_lldb);
	struct remote_thread *thread = find_moved_thread(server, is_named);
	struct action action = { kind, .is_backward = true,
				 .is_alone = is_named || kind == ACTION_STEP };

	TRY(request_end(request));
	if (!thread)
		return error_new(BKT_ERROR_NOT_FOUND, "No such thread.");

	struct target *target = &thread->inferior->target;
	bool can_reverse =
		target_has_values(target) || (target_has_recording(target) && !client->is_non_stop);
	if (can_reverse) {
		TRY(target_stop_all(target));
		TRY(target_has_values(target) ? server_resume_replay(server, thread, action)
					      : resume_histories(thread, action));
	}
	client->awaits_stop = !client->is_non_stop;
	server->withholds_reply = true;
	if (!can_reverse)
		return refuse_to_reverse(server, thread);
	return client->wants_interrupt ? server_interrupt(server) : NULL;
}

struct bkt_error *handle_step_backward(struct server *server, struct request *request)
{
	return resume_backward(server, request, ACTION_STEP);
}

struct bkt_error *handle_continue_backward(struct server *server, struct request *request)
{
	return resume_backward(server, request, ACTION_CONTINUE);
}

/*
 * The protocol has no packet for a call. But GDB saves the whole siginfo before one, then writes
 * below the stack pointer, and restores the siginfo afterwards. Calls nest, as when it allocates a
 * string for an argument.
 */

void call_note_siginfo_read(struct server *server, struct thread_state state)
{
	server->client.may_call = true;
	server->client.call_depth += state.target->timeline.is_diverted;
}

struct bkt_error *call_note_memory_write(struct server *server, struct thread_state state,
					 uint64_t address)
{
	struct client *client = &server->client;

	if (state.ops != &value_state_ops || state.target->timeline.is_diverted ||
	    !client->may_call || state_sp(state) - address - 1 >= CALL_FRAME_REACH)
		return NULL;
	client->call_depth = 1;
	return target_begin_call(state.target);
}

bool call_note_siginfo_write(struct server *server, struct thread_state state,
			     const siginfo_t *info)
{
	struct client *client = &server->client;
	siginfo_t recorded = { 0 };

	if (state.ops != &value_state_ops)
		return false;
	client->may_call = false;
	if (state.target->timeline.is_diverted) {
		if (--client->call_depth == 0)
			target_end_call(state.target);
		return true;
	}
	error_free(state_get_siginfo(state, &recorded));
	return memcmp((const char *)info, (const char *)&recorded, sizeof(recorded)) == 0;
}
