/* From a packet to its handler, and the packets that set up a connection. */
#include "src/remote/server_private.h"

#include <ctype.h>
#include <stdarg.h>

enum handler_flags {
	EXPLAINS = 1 << 0, /* GDB shows the text of its error. For others it wants a number. */
	NOTIFIES = 1 << 1, /* GDB would not say why it failed, so we do. */
	WRITES = 1 << 2,   /* The same, if it was refused as a change to the past. */
	JOINED = 1 << 3,   /* No separator follows its name. */
};

struct packet_kind {
	const char *name;
	packet_handler *handle;
	unsigned flags;
};

static const char common_features[] =
	"QStartNoAckMode+;multiprocess+;vContSupported+;QNonStop+;swbreak+;hwbreak+;no-resumed+;"
	"QThreadEvents+;QPassSignals+;qXfer:features:read+;qXfer:threads:read+;qXfer:auxv:read+;"
	"qXfer:exec-file:read+;ReverseStep+;ReverseContinue+";

/* Without XML support, GDB would drop the connection on hearing of a history. */
static const char btrace_features[] = "Qbtrace:bts+;Qbtrace:off+;Qbtrace-conf:bts:size+;"
				      "qXfer:btrace:read+;qXfer:btrace-conf:read+";

/* GDB follows a live process's libraries by reading its memory. */
static const char live_features[] =
	"exec-events+;fork-events+;vfork-events+;QCatchSyscalls+;QDisableRandomization+;"
	"QEnvironmentHexEncoded+;QEnvironmentUnset+;QEnvironmentReset+;QSetWorkingDir+;"
	"QProgramSignals+";

static const char saved_features[] = "qXfer:libraries-svr4:read+";
static const char siginfo_features[] = "qXfer:siginfo:read+;qXfer:siginfo:write+";

struct bkt_error *reply(struct server *server, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(server->reply.stream, format, arguments);
	va_end(arguments);
	return NULL;
}

struct bkt_error *reply_ok(struct server *server)
{
	return reply(server, "OK");
}

void server_send_reply(struct server *server)
{
	struct bkt_error *error = message_finish(&server->reply);

	if (error)
		connection_send(&server->connection, "E01", strlen("E01"));
	else
		connection_send(&server->connection, server->reply.text, server->reply.size);
	error_free(error);
	message_clear(&server->reply);
}

struct bkt_error *handle_switch(struct server *server, struct request *request, bool *value)
{
	bool is_on = request_accept(request, "1");

	if (!is_on)
		request_expect(request, "0");
	TRY(request_end(request));
	*value = is_on;
	return reply_ok(server);
}

static struct bkt_error *handle_supported(struct server *server, struct request *request)
{
	struct client *client = &server->client;
	const struct inferior *inferior = server_default_inferior(server);
	bool is_gdb = false;
	bool offers_xml = false;

	while (!request_is_empty(request)) {
		struct request feature = request_field(request, ';');

		client->has_multiprocess |= request_is(feature, "multiprocess+");
		client->has_breakpoint_reasons |= request_is(feature, "swbreak+");
		client->has_exec_events |= request_is(feature, "exec-events+");
		client->has_fork_events |= request_is(feature, "fork-events+");
		client->has_vfork_events |= request_is(feature, "vfork-events+");
		client->has_no_resumed |= request_is(feature, "no-resumed+");
		is_gdb |= request_is(feature, "qRelocInsn+");
		offers_xml |= request_accept(&feature, "xmlRegisters=");
	}
	/* GDB makes that offer only for x86. */
	client->lacks_xml = is_gdb && !offers_xml && isa_is_x86(inferior_isa(inferior));
	server_choose_fork_events(server);
	TRY(reply(server, "PacketSize=%x;%s;%s", MAX_PACKET_SIZE, common_features,
		  server->shows_trace ? saved_features : live_features));
	if (!client->lacks_xml)
		TRY(reply(server, ";%s", btrace_features));

	/* GDB asks only once, and a process can get a full recording at any time. */
	if (target_has_values(&inferior->target) || !server->shows_trace)
		TRY(reply(server, ";%s", siginfo_features));
	return NULL;
}

static struct bkt_error *handle_no_acks(struct server *server, struct request *request)
{
	server->connection.acknowledges = false;
	return reply_ok(server);
}

static struct bkt_error *handle_extended(struct server *server, struct request *request)
{
	server->is_extended = true;
	return reply_ok(server);
}

static struct bkt_error *handle_non_stop(struct server *server, struct request *request)
{
	TRY(handle_switch(server, request, &server->client.is_non_stop));
	return server->client.is_non_stop ? NULL : server_stop_all(server);
}

static struct bkt_error *handle_thread_events(struct server *server, struct request *request)
{
	return handle_switch(server, request, &server->client.wants_thread_events);
}

static struct bkt_error *handle_action_query(struct server *server, struct request *request)
{
	return reply(server, "vCont;c;C;s;S;t;r");
}

static struct bkt_error *handle_symbol_offer(struct server *server, struct request *request)
{
	return reply_ok(server);
}

static const struct packet_kind packet_kinds[] = {
	{ "m", handle_read_memory },
	{ "M", handle_write_hex, WRITES },
	{ "X", handle_write_binary, WRITES },
	{ "g", handle_read_registers },
	{ "G", handle_write_registers, WRITES },
	{ "p", handle_read_register },
	{ "P", handle_write_register, WRITES },
	{ "Z", handle_insert_breakpoint },
	{ "z", handle_remove_breakpoint },
	{ "H", handle_select_thread },
	{ "T", handle_thread_alive },
	{ "?", handle_status },
	{ "!", handle_extended },
	{ "c", handle_continue },
	{ "C", handle_continue_with_signal },
	{ "s", handle_step },
	{ "S", handle_step_with_signal },
	{ "bs", handle_step_backward, NOTIFIES },
	{ "bc", handle_continue_backward, NOTIFIES },
	{ "D", handle_detach, NOTIFIES },
	{ "k", handle_kill_all },
	{ "vCont?", handle_action_query },
	{ "vCont", handle_actions, NOTIFIES },
	{ "vCtrlC", handle_interrupt },
	{ "vStopped", handle_next_stop },
	{ "vFile", handle_file },
	{ "vRun", handle_run, NOTIFIES | EXPLAINS },
	{ "vAttach", handle_attach, NOTIFIES | EXPLAINS },
	{ "vKill", handle_kill },
	{ "qXfer", handle_transfer, EXPLAINS },
	{ "qSupported", handle_supported },
	{ "qHostInfo", handle_host_info },
	{ "qProcessInfo", handle_process_info },
	{ "qShlibInfoAddr", handle_rendezvous },
	{ "qMemoryRegionInfo", handle_memory_region },
	{ "qThreadStopInfo", handle_thread_stop, JOINED },
	{ "qC", handle_current_thread },
	{ "qfThreadInfo", handle_first_threads },
	{ "qsThreadInfo", handle_more_threads },
	{ "qAttached", handle_is_attached },
	{ "qGetTLSAddr", handle_thread_local_address },
	{ "qRcmd", handle_monitor },
	{ "qSymbol", handle_symbol_offer },
	{ "QStartNoAckMode", handle_no_acks },
	{ "QNonStop", handle_non_stop },
	{ "QThreadEvents", handle_thread_events },
	{ "QCatchSyscalls", handle_catch_syscalls },
	{ "QPassSignals", handle_pass_signals },
	{ "QProgramSignals", handle_program_signals },
	{ "QDisableRandomization", handle_randomization },
	{ "QEnvironmentHexEncoded", handle_set_variable },
	{ "QEnvironmentUnset", handle_unset_variable },
	{ "QEnvironmentReset", handle_reset_environment },
	{ "QSetWorkingDir", handle_working_directory },
	{ "Qbtrace", handle_btrace, EXPLAINS },
	{ "Qbtrace-conf", handle_btrace_size, EXPLAINS },
};

/* Arguments follow a one-letter name directly, and a longer one after a separator. */
static const struct packet_kind *take_name(struct request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(packet_kinds); i++) {
		const struct packet_kind *kind = &packet_kinds[i];
		struct request rest = *request;

		if (request_accept(&rest, kind->name) &&
		    (!kind->name[1] || kind->flags & JOINED || request_is_empty(&rest) ||
		     request_accept(&rest, ":") || request_accept(&rest, ";") ||
		     request_accept(&rest, ","))) {
			*request = rest;
			return kind;
		}
	}
	return NULL;
}

static void write_error(struct server *server, unsigned flags, const struct bkt_error *error)
{
	FILE *stream = server->reply.stream;

	/* LLDB tries to write for any expression, and manages without. */
	bool is_refused_write =
		flags & WRITES && error->code == BKT_ERROR_UNSUPPORTED && !server->client.is_lldb;
	if (flags & NOTIFIES || is_refused_write)
		observer_notice(server->options.observer, "%s", error->message);
	message_clear(&server->reply);
	if (!(flags & EXPLAINS)) {
		fputs("E01", stream);
		return;
	}
	/* This text has no escapes. */
	fputs("E.", stream);
	for (const char *next = error->message; *next; next++)
		fputc(isprint((unsigned char)*next) && !strchr("$#*", *next) ? *next : '?', stream);
}

void server_dispatch(struct server *server, struct request *request)
{
	const struct packet_kind *kind = take_name(request);

	server->withholds_reply = false;
	if (kind) {
		struct bkt_error *error =
			server_sync_threads(server) ?: kind->handle(server, request);

		if (error) {
			server->withholds_reply = false;
			write_error(server, kind->flags, error);
			error_free(error);
		}
	}
	if (!server->withholds_reply)
		server_send_reply(server);
}
