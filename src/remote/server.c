/* The server's life: one connection after another. */
#include "src/remote/server_private.h"

static struct bkt_error *server_init(struct server *server)
{
	server->connection.must_end = server->options.must_end;
	server->connection.context = server->options.context;
	for (int signal = 1; signal < NSIG; signal++)
		server->program_signals.has[signal] = signal != SIGINT && signal != SIGTRAP;
	record_settings_init(&server->settings);
	server->settings.chaos = server->options.chaos;
	server->observer = server_observer(server);
	TRY(inferior_create(server->options.observer, &server->no_inferior));
	TRY(layout_init(&server->no_inferior->layout, target_host_isa(), true));
	TRY(message_init(&server->reply));
	return message_init(&server->document);
}

struct bkt_error *server_create(const struct server_options *options, struct server **ret)
{
	struct server *server = calloc(1, sizeof(*server));
	if (!server)
		return error_no_memory();
	server->options = *options;

	struct bkt_error *error = server_init(server);
	if (error)
		server_destroy(server);
	else
		*ret = server;
	return error;
}

void server_destroy(struct server *server)
{
	if (!server)
		return;

	vector_for_each(inferior, &server->inferiors)
		inferior_destroy(*inferior);
	vector_deinit(&server->inferiors);
	inferior_destroy(server->no_inferior);
	run_settings_deinit(&server->run);
	message_deinit(&server->reply);
	message_deinit(&server->document);
	free(server);
}

struct inferior *server_default_inferior(const struct server *server)
{
	return server->shows_trace ? server->inferiors.items[0] : server->no_inferior;
}

bool server_has_client(const struct server *server)
{
	return server->connection.is_open;
}

bool server_client_replays(const struct server *server)
{
	return !server->client.lacks_xml && !server->client.is_lldb;
}

bool server_is_running_program(const struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		const struct target *target = &(*inferior)->target;

		if (target_has_process(target) && !target_is_attached(target) &&
		    (*inferior)->is_resumed)
			return server->connection.is_open;
	}
	return false;
}

static bool must_end(struct server *server)
{
	return server->wants_exit || server->options.must_end(server->options.context);
}

static struct bkt_error *wait_for_input(struct server *server, int fd, bool *is_readable)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	TRY(server_wait(server, &input));
	*is_readable = input.revents;
	return NULL;
}

static struct bkt_error *serve_input(struct server *server)
{
	struct request request;
	bool is_readable;

	switch (connection_next(&server->connection, &request)) {
	case INPUT_PACKET:
		server_dispatch(server, &request);
		break;
	case INPUT_DAMAGED:
		connection_send(&server->connection, "E01", strlen("E01"));
		break;
	case INPUT_INTERRUPT:
		TRY(server_interrupt(server));
		break;
	case INPUT_NOTHING:
		if (!server->connection.is_open)
			break;
		TRY(wait_for_input(server, server->connection.in_fd, &is_readable));
		if (is_readable)
			connection_read(&server->connection);
		break;
	}
	server_notify(server);
	return NULL;
}

/* Threads keep running, so the client's breakpoints must go: nobody would resume from them. */
static void forget_client(struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		error_free(target_remove_breakpoints(&(*inferior)->target, OWNER_CLIENT));
		if (target_has_values(&(*inferior)->target))
			target_end_call(&(*inferior)->target);
		else
			target_stop_replaying(&(*inferior)->target);
		vector_for_each(thread, &(*inferior)->threads)
			(*thread)->trace.shown.is_known = false;
	}
	server_forget_catches(server);
	server->client.is_notified = false;
	drop_queued_stops(server, ALL_IDS);
	vector_deinit(&server->client.stops);
	server_close_files(server);
	server->client = (struct client){ 0 };
	server->document_kind = NULL;
	connection_close(&server->connection);
}

struct bkt_error *server_converse(struct server *server, int in_fd, int out_fd)
{
	struct bkt_error *error = NULL;

	connection_open(&server->connection, in_fd, out_fd);
	while (!error && server->connection.is_open && !must_end(server))
		error = serve_input(server);
	forget_client(server);
	return error;
}

static bool has_more_to_serve(const struct server *server)
{
	vector_for_each(inferior, &server->inferiors) {
		if (!(*inferior)->has_ended)
			return true;
	}
	return server->options.multi || server->is_extended;
}

struct bkt_error *server_run(struct server *server, const struct listener *listener)
{
	if (listener->kind == LISTEN_STDIO)
		return server_converse(server, listener->fd, listener->out_fd);

	while (has_more_to_serve(server) && !must_end(server)) {
		bool is_readable;

		TRY(wait_for_input(server, listener->fd, &is_readable));
		AUTO_CLOSE int fd = is_readable ? listener_accept(listener) : -1;
		if (fd < 0)
			continue;
		TRY(server_converse(server, fd, fd));
		if (server->options.once)
			break;
	}
	return NULL;
}
