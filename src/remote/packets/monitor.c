/* qRcmd: GDB's `monitor` command. The server has two commands, and passes the others on. */
#include "src/remote/server_private.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "replay/base/text.h"

enum {
	/* GDB needs about 1 GB and several minutes for so many. */
	MAX_WINDOW_INSNS = 20 * 1000 * 1000,
	OUTPUT_PIECE_SIZE = 4096,
	DECIMAL = 10,
};

static const char own_help[] =
	"window [N,M | N,+COUNT | off] Show or choose the instructions that GDB sees. It looks\n"
	"                              again once it is not replaying.\n"
	"exit                          End the server.\n";

static bool read_number(const char **text, uint64_t *ret)
{
	char *end;

	*text += strspn(*text, " \t");
	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*ret = strtoull(*text, &end, DECIMAL);
	*text = end + strspn(end, " \t");
	return errno == 0;
}

static struct bkt_error *parse_range(const char *text, uint64_t *first, uint64_t *last)
{
	bool is_valid = read_number(&text, first) && *text++ == ',';

	text += is_valid ? strspn(text, " \t") : 0;
	bool has_count = is_valid && *text == '+';
	text += has_count;
	if (!is_valid || !read_number(&text, last) || *text)
		return error_new(BKT_ERROR_INVALID, "Usage: window [N,M | N,+COUNT | off]");
	if (has_count)
		*last = *first + MIN(*last, UINT64_MAX - *first) - 1;
	return *last < *first ? error_new(BKT_ERROR_INVALID, "Bad range.") : NULL;
}

static struct bkt_error *choose_window(struct remote_thread *thread, struct history_stats stats,
				       const char *arguments)
{
	uint64_t first = 0;
	uint64_t last = 0;

	if (strcasecmp(arguments, "off") != 0) {
		TRY(parse_range(arguments, &first, &last));
		if (first < stats.first || first >= stats.end)
			return error_new(BKT_ERROR_INVALID, "Range out of bounds.");
		last = MIN(last, stats.end - 1);
		if (last - first >= MAX_WINDOW_INSNS)
			return error_new(BKT_ERROR_INVALID,
					 "A window holds at most %d instructions.",
					 MAX_WINDOW_INSNS);
	}
	thread->trace.window_first = first;
	thread->trace.window_last = last;
	thread->trace.shown.is_known = false;
	thread->trace.resend_from = 0;
	return NULL;
}

static struct bkt_error *run_window(struct server *server, const char *arguments, FILE *out)
{
	struct remote_thread *thread;
	struct history *history;
	uint64_t first, end;

	TRY(server_need_thread(server, &thread));
	if (target_has_values(&thread->inferior->target))
		return error_new(BKT_ERROR_INVALID, "GDB sees all of a full recording.");
	TRY(remote_thread_history(thread, &history));

	struct history_stats stats = history_stats(history);
	if (stats.first == stats.end)
		return error_new(BKT_ERROR_INVALID, "No trace.");
	if (*arguments)
		TRY(choose_window(thread, stats, arguments));
	TRY(remote_thread_view(thread, &first, &end));
	fprintf(out, "GDB sees instructions %" PRIu64 " to %" PRIu64 " of %" PRIu64 "%s.\n", first,
		end - 1, stats.end - 1, first == 1 ? "" : ", numbered from 1");
	return NULL;
}

/* The selected process; failing that, the last one to end, whose history is still there. */
static struct inferior *choose_inferior(struct server *server)
{
	struct remote_thread *thread = server_find_thread(server, server->client.general);

	if (thread) {
		thread->inferior->target.thread = thread->id;
		return thread->inferior;
	}
	vector_for_each(inferior, &server->inferiors) {
		if ((*inferior)->pid == server->client.general.pid)
			return *inferior;
	}
	return server->inferiors.count ? *vector_last(&server->inferiors) : server->no_inferior;
}

/* Settings belong to the server, and so hold for every process. */
static struct bkt_error *pass_on(struct server *server, const char *line, FILE *out)
{
	struct target *target = &choose_inferior(server)->target;

	if (!server->options.monitor)
		return error_new(BKT_ERROR_UNSUPPORTED, "Undefined command.");

	target->settings = server->settings;
	struct bkt_error *error =
		server->options.monitor(server->options.context, target, line, out);
	server->settings = target->settings;
	if (target_has_values(target) && server->client.is_non_stop && !server->prefers_values)
		fputs("GDB cannot be relied on to go backwards in non-stop mode.\n", out);
	server->prefers_values |= target_has_values(target);

	vector_for_each(inferior, &server->inferiors) {
		if (&(*inferior)->target == target || !target_has_process(&(*inferior)->target))
			continue;
		(*inferior)->target.settings = server->settings;
		error = error_first(error, target_record_configure(&(*inferior)->target));
	}
	return error;
}

static struct bkt_error *run_line(struct server *server, char *line, FILE *out)
{
	size_t length = strcspn(line, " \t");

	if (strcasecmp(line, "exit") == 0) {
		server->wants_exit = true;
		return NULL;
	}
	if (length == strlen("window") && strncasecmp(line, "window", length) == 0)
		return run_window(server, text_trim(line + length), out);
	if (*line && strcasecmp(line, "help") != 0)
		return pass_on(server, line, out);

	TRY(pass_on(server, "help", out));
	fputs(own_help, out);
	return NULL;
}

static void send_output(struct server *server, const struct message *output)
{
	for (size_t done = 0; done < output->size; done += OUTPUT_PIECE_SIZE) {
		fputc('O', server->reply.stream);
		packet_write_hex(server->reply.stream, output->text + done,
				 MIN(output->size - done, OUTPUT_PIECE_SIZE));
		server_send_reply(server);
	}
}

/* GDB turns a failure into "Protocol error with Rcmd", so ours are plain output. */
struct bkt_error *handle_monitor(struct server *server, struct request *request)
{
	CLEANUP(message_deinit) struct message output = { 0 };
	AUTO_FREE char *line = NULL;

	TRY(request_string(request, &line));
	TRY(request_end(request));
	TRY(message_init(&output));

	struct bkt_error *error = run_line(server, text_trim(line), output.stream);
	if (error) {
		text_write(output.stream, TEXT_TERMINAL, error->message);
		fputc('\n', output.stream);
		error_free(error);
	}
	TRY(message_finish(&output));
	send_output(server, &output);
	return reply_ok(server);
}
