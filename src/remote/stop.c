/* Stop replies, and their queue in non-stop mode. */
#include "src/remote/server_private.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/remote/protocol/signal_number.h"
#include "src/target/program.h"

static void write_breakpoint_reason(const struct server *server, FILE *stream,
				    struct remote_thread *thread, struct stop stop)
{
	const struct target *target = &thread->inferior->target;

	if (stop.reason == REASON_WATCHPOINT) {
		const struct raw_breakpoint *raw = target_watchpoint_at(target, stop.address);
		const char *name = "watch";

		if (raw && raw->kind != RAW_WRITE_WATCHPOINT)
			name = raw->kind == RAW_READ_WATCHPOINT ? "rwatch" : "awatch";
		fprintf(stream, "%s:%" PRIx64 ";", name, stop.address);
	} else if (server->client.has_breakpoint_reasons) {
		uint64_t pc = state_pc(remote_thread_state(thread));
		const struct raw_breakpoint *raw = target_breakpoint_at(target, pc);

		fputs(raw && raw->kind == RAW_HARDWARE_BREAKPOINT ? "hwbreak:;" : "swbreak:;",
		      stream);
	}
}

static void write_exec_reason(FILE *stream, const struct remote_thread *thread)
{
	AUTO_FREE char *path = target_running_program(&thread->inferior->target);

	fputs("exec:", stream);
	packet_write_hex(stream, path, path ? strlen(path) : 0);
	fputc(';', stream);
}

static void write_fork_reason(const struct server *server, FILE *stream, struct stop stop)
{
	fputs(stop.reason == REASON_FORK ? "fork:" : "vfork:", stream);
	write_thread_id(server, stream, stop.number, stop.number);
	fputc(';', stream);
}

struct bkt_error *describe_stop(struct server *server, FILE *stream, struct remote_thread *thread,
				struct stop stop)
{
	fprintf(stream, "T%02x", signal_to_protocol(stop.signal));
	if (stop.reason == REASON_BREAKPOINT || stop.reason == REASON_WATCHPOINT)
		write_breakpoint_reason(server, stream, thread, stop);
	else if (stop.reason == REASON_EXEC)
		write_exec_reason(stream, thread);
	else if (stop.reason == REASON_FORK || stop.reason == REASON_VFORK)
		write_fork_reason(server, stream, stop);
	else if (stop.reason == REASON_VFORK_DONE)
		fputs("vforkdone:;", stream);
	else if (stop.reason == REASON_SYSCALL_ENTRY)
		fprintf(stream, "syscall_entry:%x;", (unsigned)stop.number);
	else if (stop.reason == REASON_SYSCALL_RETURN)
		fprintf(stream, "syscall_return:%x;", (unsigned)stop.number);
	else if (stop.reason == REASON_CREATED)
		fputs("create:;", stream);
	else if (stop.reason == REASON_START_OF_TRACE)
		fputs("replaylog:begin;", stream);
	else if (stop.reason == REASON_END_OF_TRACE)
		fputs("replaylog:end;", stream);

	if (server->client.is_lldb)
		TRY(write_lldb_stop(server, stream, thread, stop));
	TRY(write_expedited_registers(stream, thread));
	fputs("thread:", stream);
	write_thread_id(server, stream, thread->inferior->pid, thread->tid);
	fputc(';', stream);
	return NULL;
}

struct bkt_error *write_stop(struct server *server, FILE *stream, struct remote_thread *thread,
			     struct stop stop)
{
	TRY(describe_stop(server, stream, thread, stop));
	server->last_stop = stop;
	server->last_stopped = server->client.stepped = pattern_of(thread);
	if (!server->client.is_non_stop)
		server->client.general = server->last_stopped;
	return NULL;
}

static struct bkt_error *deliver(struct server *server, struct message *message, int32_t pid,
				 uint32_t thread_id)
{
	struct client *client = &server->client;

	TRY(message_finish(message));
	if (!client->is_non_stop) {
		if (client->awaits_stop)
			connection_send(&server->connection, message->text, message->size);
		client->awaits_stop = false;
		return NULL;
	}

	TRY(vector_reserve(&client->stops, client->stops.count + 1));
	char *text = strndup(message->text, message->size);
	if (!text)
		return error_no_memory();
	return vector_push(&client->stops, (struct queued_stop){ pid, thread_id, text });
}

struct bkt_error *report_stop(struct server *server, struct remote_thread *thread, struct stop stop)
{
	CLEANUP(message_deinit) struct message message = { 0 };

	TRY(message_init(&message));
	TRY(write_stop(server, message.stream, thread, stop));
	return deliver(server, &message, thread->inferior->pid, thread->id);
}

struct bkt_error *report_thread_exit(struct server *server, struct inferior *inferior, int32_t tid)
{
	CLEANUP(message_deinit) struct message message = { 0 };

	TRY(message_init(&message));
	fputs("w00;", message.stream);
	write_thread_id(server, message.stream, inferior->pid, tid);
	return deliver(server, &message, inferior->pid, 0);
}

struct bkt_error *report_ending(struct server *server, struct inferior *inferior,
				const struct target_event *event)
{
	CLEANUP(message_deinit) struct message message = { 0 };

	TRY(message_init(&message));
	if (event->kind == TARGET_KILLED)
		fprintf(message.stream, "X%02x", signal_to_protocol(event->value));
	else
		fprintf(message.stream, "W%02x", event->value);
	if (server->client.has_multiprocess)
		fprintf(message.stream, ";process:%x", inferior->pid);
	drop_queued_stops(server, inferior->pid);
	return deliver(server, &message, inferior->pid, 0);
}

struct bkt_error *report_nothing_resumed(struct server *server)
{
	struct remote_thread *any = server_find_thread(server, (struct thread_pattern){ 0 });

	if (!server->client.has_no_resumed && any)
		return report_stop(server, any, (struct stop){ 0 });
	server->client.awaits_stop = false;
	connection_send(&server->connection, "N", 1);
	return NULL;
}

void server_notify(struct server *server)
{
	struct client *client = &server->client;

	if (client->is_notified || !client->stops.count)
		return;

	AUTO_FREE char *payload = text_format("Stop:%s", client->stops.items[0].text);
	if (payload)
		connection_notify(&server->connection, payload, strlen(payload));
	client->is_notified = payload;
}

bool has_queued_stop(const struct server *server, const struct remote_thread *thread)
{
	vector_for_each(stop, &server->client.stops) {
		if (stop->pid == thread->inferior->pid && stop->thread_id == thread->id)
			return true;
	}
	return false;
}

static void remove_stop(struct client *client, size_t index)
{
	free(client->stops.items[index].text);
	vector_remove(&client->stops, index, 1);
}

void drop_queued_stops(struct server *server, int64_t pid)
{
	struct client *client = &server->client;

	for (size_t i = client->stops.count; i-- > client->is_notified;) {
		if (pid == ALL_IDS || client->stops.items[i].pid == pid)
			remove_stop(client, i);
	}
}

static struct bkt_error *reply_with_first_stop(struct server *server)
{
	struct client *client = &server->client;

	client->is_notified = client->stops.count > 0;
	return reply(server, "%s", client->is_notified ? client->stops.items[0].text : "OK");
}

struct bkt_error *handle_next_stop(struct server *server, struct request *request)
{
	if (server->client.is_notified)
		remove_stop(&server->client, 0);
	return reply_with_first_stop(server);
}

static struct bkt_error *list_stopped_threads(struct server *server)
{
	server->client.is_notified = false;
	drop_queued_stops(server, ALL_IDS);
	vector_for_each(inferior, &server->inferiors) {
		vector_for_each(thread, &(*inferior)->threads) {
			struct stop stop = { .signal = remote_thread_signal(*thread) };

			if (!remote_thread_is_running(*thread))
				TRY(report_stop(server, *thread, stop));
		}
	}
	return reply_with_first_stop(server);
}

struct bkt_error *handle_status(struct server *server, struct request *request)
{
	if (server->client.is_non_stop)
		return list_stopped_threads(server);

	server->client.awaits_stop = false;
	TRY(server_stop_all(server));

	struct remote_thread *thread =
		server_find_thread(server, server->last_stopped)
			?: server_find_thread(server, (struct thread_pattern){ 0 });
	if (!thread)
		return reply(server, "W00");
	return write_stop(server, server->reply.stream, thread,
			  (struct stop){ .signal = remote_thread_signal(thread) ?: SIGTRAP });
}
