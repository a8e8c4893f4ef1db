#include "src/cli/commands/running/process.h"

#include "replay/base/text.h"
#include "src/cli/base/number.h"
#include "src/cli/commands/running/breakpoint.h"
#include "src/cli/commands/running/move.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"
#include "src/target/program.h"
#include "src/target/watchdog.h"

enum run_variant {
	RUN_FREELY,
	RUN_TO_MAIN,
	RUN_TO_FIRST_INSN,
};

static struct bkt_error *need_live_session(const struct session *session)
{
	if (!session->target->is_saved)
		return NULL;
	return error_new(BKT_ERROR_INVALID,
			 "A saved trace cannot be run.  Use \"record goto begin\" "
			 "and \"continue\" to replay it.");
}

static struct bkt_error *set_arguments(struct session *session, const struct command *command,
				       const char *args)
{
	char *copy = strdup(args);

	if (!copy)
		return error_no_memory();
	free(session->program.arguments);
	session->program.arguments = copy;
	return NULL;
}

static struct bkt_error *show_arguments(struct session *session, const struct command *command,
					const char *args)
{
	output_printf(
		session->output,
		"Argument list to give program being debugged when it is started is \"%s\".\n",
		session->program.arguments ?: "");
	return NULL;
}

static struct bkt_error *change_environment(struct session *session, const struct command *command,
					    const char *args)
{
	int name_length = (int)strcspn(args, " \t=");
	const char *value = skip_spaces(args + name_length);
	bool removes = command->variant;

	if (name_length == 0)
		return error_new(BKT_ERROR_INVALID, "Argument required (environment variable).");
	if (removes)
		TRY(parse_end(value));
	value = skip_spaces(value + (*value == '='));
	return string_vector_take(
		&session->program.environment,
		text_format("%.*s%s%s", name_length, args, removes ? "" : "=", value));
}

static struct bkt_error *break_at_main(struct session *session)
{
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct bkt_error *error = find_location(session, "main", &search);

	if (!error)
		return set_breakpoint(session, "main", true);
	session->hint = "The program may be stripped: \"starti\" stops at its first instruction.";
	return error;
}

static struct bkt_error *run_program(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;
	struct program *program = &session->program;

	TRY(need_live_session(session));
	if (!program->path)
		return error_new(BKT_ERROR_INVALID, "No executable file specified.");
	if (target_has_process(target))
		TRY(session_confirm(session,
				    "The program being debugged has been started already.\n"
				    "Start it from the beginning?"));
	if (command->variant == RUN_TO_MAIN)
		TRY(break_at_main(session));
	if (*args)
		TRY(set_arguments(session, command, args));
	if (session_is_chatty(session))
		output_printf(session->output, "Starting program: %s %s\n", program->path,
			      program->arguments ?: "");

	output_flush(session->output);
	TRY(program_launch(program, session->preferences.fixed_addresses, target));
	session_forget_position(session, true);
	source_cache_clear(&session->sources);
	if (command->variant != RUN_TO_FIRST_INSN)
		return move_and_report(
			session, (struct move){ MOVE_CONTINUE, FORWARD, .is_starting = true });

	output_printf(session->output, "\nProgram stopped.\n");
	return print_selected_frame(session, FRAME_AND_LINE);
}

static struct bkt_error *kill_process(struct session *session, const struct command *command,
				      const char *args)
{
	if (target_has_process(session->target))
		TRY(session_confirm(session, "Kill the program being debugged?"));
	TRY(target_kill(session->target));
	session_forget_position(session, true);
	print_process_event(session, "killed");
	return NULL;
}

struct bkt_error *attach_to_process(struct session *session, pid_t pid)
{
	TRY(need_live_session(session));
	if (target_has_process(session->target))
		return error_new(BKT_ERROR_INVALID, "A program is being debugged already.  Use "
						    "\"kill\" or \"detach\" first.");
	if (session_is_chatty(session))
		output_printf(session->output, "Attaching to process %d\n", pid);
	TRY(target_attach(session->target, pid));
	session_forget_position(session, true);
	if (!session->program.path)
		session->program.path = target_running_program(session->target);
	return print_selected_frame(session, FRAME_AND_LINE);
}

/* The watchdog forks, which would lose the thread that compresses an earlier history. */
static struct bkt_error *start_watchdog(struct session *session)
{
	struct target *target = session->target;

	if (session->has_watchdog || target->is_saved || target_has_process(target))
		return NULL;
	if (target_has_recording(target))
		return error_new(BKT_ERROR_INVALID, "Attaching would delete the history.  Use "
						    "\"record stop\" first.");
	TRY(target_load_program(target, session->program.path));
	TRY(watchdog_start());
	session->has_watchdog = true;
	return NULL;
}

static struct bkt_error *attach(struct session *session, const struct command *command,
				const char *args)
{
	pid_t pid;

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Argument required (process-id to attach).");
	TRY(number_parse_pid(args, &pid));
	TRY(start_watchdog(session));
	return attach_to_process(session, pid);
}

static struct bkt_error *detach(struct session *session, const struct command *command,
				const char *args)
{
	output_flush(session->output);
	TRY(target_detach(session->target));
	session_forget_position(session, true);
	print_process_event(session, "detached");
	return NULL;
}

static struct bkt_error *quit(struct session *session, const struct command *command,
			      const char *args)
{
	struct target *target = session->target;
	uint64_t status = 0;

	if (*args)
		TRY(number_parse(args, &status));
	if (target_has_process(target)) {
		AUTO_FREE char *question = text_format(
			"A debugging session is active.\n\n\tInferior 1 [process %d] "
			"will be %s.\n\n"
			"Quit anyway?",
			target_pid(target), target_is_attached(target) ? "detached" : "killed");
		TRY(question ? session_confirm(session, question) : error_no_memory());
	}
	session->wants_quit = true;
	session->exit_status = (uint8_t)status;
	return NULL;
}

const struct command process_commands[] = {
	{ "run", "[ARG...]", run_program,
	  "Start the program.\n"
	  "Arguments may use quotes, $VARIABLES, wildcards, <, >, >> and 2>&1.\n"
	  "With none, those of the last run are used; \"set args\" clears them.",
	  NO_REPEAT | TAKES_FILE, RUN_FREELY },
	{ "start", "[ARG...]", run_program, "Start the program, and stop in main().",
	  NO_REPEAT | TAKES_FILE, RUN_TO_MAIN },
	{ "starti", "[ARG...]", run_program,
	  "Start the program, and stop at its first instruction.", NO_REPEAT | TAKES_FILE,
	  RUN_TO_FIRST_INSN },
	{ "kill", NULL, kill_process, "Kill the program. Its history is kept.", NO_REPEAT },
	{ "attach", "PID", attach, "Stop a running process, and debug it.", NO_REPEAT },
	{ "detach", NULL, detach, "Let the process run on by itself. Its history is kept.",
	  NO_REPEAT },
	{ "quit", "[STATUS]", quit,
	  "Leave backtrail.\n"
	  "A program that was started here is killed; one that was attached to runs on.",
	  NO_REPEAT },
	{ "set args", "[ARG...]", set_arguments, "Set the program's arguments.",
	  NO_REPEAT | TAKES_FILE },
	{ "show args", NULL, show_arguments, NULL },
	{ "set environment", "NAME=VALUE", change_environment,
	  "Set an environment variable for the next run.", NO_REPEAT, false },
	{ "unset environment", "NAME", change_environment,
	  "Remove an environment variable for the next run.", NO_REPEAT, true },
	{ 0 },
};
