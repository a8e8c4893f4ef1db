#include "src/cli/serve/serving.h"

#include "src/cli/base/signals.h"
#include "src/cli/commands/table.h"
#include "src/target/execution/execution.h"

static void print_notice(void *context, const char *message)
{
	struct serving *serving = context;

	output_notice(serving->monitor_output ?: serving->output, "%s", message);
}

static struct bkt_error *run_monitor_command(void *context, struct target *target, const char *line,
					     FILE *reply)
{
	struct serving *serving = context;
	CLEANUP(output_deinit) struct output buffer = { 0 };

	TRY(output_init_buffer(&buffer));
	if (!serving->monitor)
		TRY(session_create(SESSION_MONITOR, add_all_commands, target, &buffer,
				   &serving->monitor));

	struct session *session = serving->monitor;
	bool is_other_target = session->target != target;
	session->target = target;
	session->sources.trace = &target->trace;
	session->client_replays = server_client_replays(serving->server);
	session->output = serving->monitor_output = &buffer;
	if (is_other_target)
		session_forget_position(session, true);
	session_execute(session, line);
	session->output = serving->monitor_output = NULL;
	fputs(output_text(&buffer), reply);
	return NULL;
}

static int prepare_program(void *context)
{
	signals_restore();
	return 0;
}

struct bkt_error *serving_start(struct serving *serving, struct server_options options,
				struct output *output)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ };

	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		signals_catch(caught[i]);

	*serving = (struct serving){
		.output = output,
		.listener = { .fd = -1, .out_fd = -1 },
		.observer = { .notice = print_notice, .context = serving },
	};
	options.observer = &serving->observer;
	options.context = serving;
	options.monitor = run_monitor_command;
	options.prepare_program = options.prepare_program ?: prepare_program;
	return server_create(&options, &serving->server);
}

void serving_end(struct serving *serving)
{
	if (!serving->output)
		return;
	session_destroy(serving->monitor);
	server_destroy(serving->server);
	listener_close(&serving->listener);
}

struct bkt_error *serving_open_trace(struct serving *serving, const char *path,
				     const struct input_options *input, struct target **ret)
{
	struct trace *trace;

	TRY(trace_open(path, input, &serving->output->observer, &trace));
	output_flush(serving->output);
	if (trace->isa == ISA_A32 || trace->isa == ISA_T32)
		output_notice(
			serving->output,
			"GDB can list 32-bit Arm code, after \"set arm fallback-mode\", but not "
			"step through it. \"backtrail replay\" can.");
	TRY(error_wrap(server_show_trace(serving->server, trace, ret), "%s", path));

	/* GDB does not mention the signal with which it finds a process stopped. */
	int signal = target_stop_signal(*ret, (*ret)->thread);
	if (signal && target_has_values(*ret)) {
		struct signal_text text = signal_text(signal);

		output_notice(serving->output, "The recording ends with %s, %s.", text.name,
			      text.description);
	}
	return NULL;
}
