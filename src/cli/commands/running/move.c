#include "src/cli/commands/running/move.h"

#include "src/cli/base/signals.h"
#include "src/cli/commands/running/breakpoint.h"
#include "src/cli/commands/running/catchpoint.h"
#include "src/cli/commands/running/watchpoint.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	/* In a command's variant, beside its enum move_kind. */
	REVERSE = 1 << 8,
	MAX_STATUS_TEXT = 32,
	MAX_NAMED_THREADS = 10,
};

static void lend_terminal(struct session *session)
{
	const struct target *target = session->target;

	output_flush(session->output);
	if (target_has_process(target) && !target_is_attached(target))
		terminal_lend(&session->terminal, target_pid(target));
}

static bool may_drop_history(void *context)
{
	struct session *session = context;

	terminal_take_back(&session->terminal);

	const char *question =
		target_has_values(session->target)
			? "A full recording keeps everything.  Do you want to go on beyond its "
			  "limit "
			  "(record full stop-at-limit)?([y] or n) "
			: "Do you want to auto delete previous execution log entries when "
			  "record/replay buffer becomes full (record btrace stop-at-limit)?([y] or "
			  "n) ";
	bool answer = session_query(session, question, true, false);
	lend_terminal(session);
	return answer;
}

/* Once there has been more than one thread, a stop says whose it is. */
static bool print_stopped_thread(struct session *session, const char *verb)
{
	struct target *target = session->target;
	struct thread_info thread;

	if (!target_thread_info(target, target->thread, &thread) ||
	    (target_thread_count(target) == 1 && thread.id == 1))
		return false;
	output_printf(session->output, "Thread %u \"%s\" %s ", thread.id, thread.name, verb);
	return true;
}

static void print_signal_stop(struct session *session, int signal)
{
	struct signal_text text = signal_text(signal);

	output_printf(session->output, "\n");
	if (!print_stopped_thread(session, "received"))
		output_printf(session->output, "Program received ");
	output_printf(session->output, "signal %s, %s.\n", text.name, text.description);
}

static void print_process_end(struct session *session, const struct move_result *result)
{
	struct signal_text signal = signal_text(result->value);
	char status[MAX_STATUS_TEXT];

	snprintf(status, sizeof(status), "exited with code %02o", (unsigned)result->value);
	if (result->end == MOVE_EXITED)
		print_process_event(session, result->value ? status : "exited normally");
	else
		output_printf(session->output,
			      "\nProgram terminated with signal %s, %s.\n"
			      "The program no longer exists.\n",
			      signal.name, signal.description);
	if (target_has_recording(session->target) && session_is_chatty(session))
		output_notice(
			session->output,
			"Its history is kept: \"call-history\" and the reverse commands work.");
}

static void print_thread_switch(struct session *session, uint32_t old_thread)
{
	struct target *target = session->target;
	struct thread_info thread;

	if (target->thread == old_thread || !target_thread_info(target, target->thread, &thread))
		return;
	output_printf(session->output, "[Switching to %s]\n", thread_id_text(&thread).text);
}

static void print_hit(struct session *session, const struct move_result *result)
{
	const struct breakpoint_hit *hit = &result->hit;

	output_printf(session->output, "\n");
	print_stopped_thread(session, "hit");
	if (hit->kind == KIND_CATCHPOINT)
		print_catchpoint_hit(session, result);
	else if (hit->kind != KIND_BREAKPOINT)
		print_watchpoint_hit(session, hit);
	else
		output_printf(session->output, "%s %u, ",
			      hit->temporary ? "Temporary breakpoint" : "Breakpoint", hit->number);
}

static struct bkt_error *report_stop(struct session *session, const struct move_result *result,
				     uint32_t old_thread, bool was_live)
{
	struct output *output = session->output;

	if (result->end == MOVE_EXITED || result->end == MOVE_KILLED) {
		print_process_end(session, result);
		return NULL;
	}

	if (result->end == MOVE_SIGNALLED)
		print_signal_stop(session, result->value);
	else if (result->end == MOVE_INTERRUPTED && was_live)
		print_signal_stop(session, SIGINT);
	else if (result->end == MOVE_INTERRUPTED)
		output_printf(output, "\nReplay interrupted.\n");
	else if (result->end == MOVE_NO_HISTORY)
		output_printf(output, "\nNo more reverse-execution history.\n");
	else if (result->end == MOVE_AT_LIMIT)
		output_printf(output, "Process record: stopped by user.\n");
	print_thread_switch(session, old_thread);

	if (result->end == MOVE_AT_BREAKPOINT)
		print_hit(session, result);
	return print_selected_frame(session,
				    result->in_same_frame ? FRAME_LINE_ONLY : FRAME_AND_LINE);
}

static void name_threads(struct session *session, uint32_t breakpoint, const u32_vector *threads,
			 enum direction direction)
{
	char list[MAX_NAMED_THREADS * sizeof(", 4294967295") + sizeof(" and 4294967295 more")];
	size_t named = MIN(threads->count, MAX_NAMED_THREADS);
	size_t length = 0;

	for (size_t i = 0; i < named; i++)
		length += snprintf(list + length, sizeof(list) - length, "%s%u", i ? ", " : "",
				   threads->items[i]);
	if (named < threads->count)
		snprintf(list + length, sizeof(list) - length, " and %zu more",
			 threads->count - named);
	output_notice(session->output,
		      "Breakpoint %u was reached in thread%s %s.  Use \"thread %u\", then \"%s\".",
		      breakpoint, threads->count == 1 ? "" : "s", list, threads->items[0],
		      direction == FORWARD ? "continue" : "reverse-continue");
}

/* A replay moves one thread, so the end of its history does not mean that nothing got there. */
static struct bkt_error *report_other_threads(struct session *session, enum direction direction)
{
	vector_for_each(breakpoint, &session->target->breakpoints.list) {
		AUTO_VECTOR u32_vector threads = { 0 };

		if (breakpoint->enabled)
			TRY(target_other_threads_reaching(session->target, breakpoint, direction,
							  &threads));
		if (threads.count)
			name_threads(session, breakpoint->number, &threads, direction);
	}
	return NULL;
}

struct bkt_error *move_and_report(struct session *session, struct move move)
{
	struct target *target = session->target;
	bool is_live = target_move_is_live(target, move.direction);
	uint32_t old_thread = target->thread;
	struct move_result result;

	move.skips = &session->skips;
	target->hooks = (struct run_hooks){ signals_interrupted, may_drop_history, session };
	if (is_live)
		lend_terminal(session);

	struct bkt_error *error = target_move(target, move, &result);
	terminal_take_back(&session->terminal);
	session_forget_position(session, is_live || target_has_values(target));
	if (error && !is_live && target_has_process(target) && !target_has_recording(target))
		session->hint =
			"Use \"record btrace\" first: only what was recorded can be replayed.";
	TRY(error);

	if (result.end == MOVE_INTERRUPTED)
		signals_take(SIGINT, NULL);
	session->last_breakpoint = result.hit.number;
	error = report_stop(session, &result, old_thread, is_live);
	if (result.end == MOVE_NO_HISTORY && move.kind == MOVE_CONTINUE &&
	    !target_has_values(target))
		error = error_first(error, report_other_threads(session, move.direction));
	return error;
}

static struct bkt_error *move_of_command(const struct session *session,
					 const struct command *command, struct move *ret)
{
	bool is_reverse = command->variant & REVERSE;

	if (is_reverse && session->preferences.runs_in_reverse)
		return error_new(BKT_ERROR_INVALID,
				 "Already in reverse mode.  Use '%s' or 'set exec-dir forward'.",
				 command->name + strlen("reverse-"));
	*ret = (struct move){
		.kind = command->variant & ~REVERSE,
		.direction =
			is_reverse || session->preferences.runs_in_reverse ? BACKWARD : FORWARD,
	};
	return NULL;
}

static bool can_move(const struct session *session, struct move move)
{
	if (target_move_is_live(session->target, move.direction))
		return target_has_process(session->target);
	return target_has_recording(session->target);
}

static void announce_finish(struct session *session, struct move move)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	struct bkt_error *error = stack_build(session->target, move.frame + 2, &stack);

	if (!error && move.frame + 1 < stack.frames.count) {
		output_printf(session->output, "%s ",
			      move.direction == FORWARD ? "Run till exit from"
							: "Run back to call of");
		print_numbered_frame(session, move.frame, &stack.frames.items[move.frame]);
	}
	error_free(error);
}

static struct bkt_error *step(struct session *session, const struct command *command,
			      const char *args)
{
	struct move move;

	TRY(move_of_command(session, command, &move));
	TRY(parse_count(args, &move.count));
	if (move.count == 0)
		return NULL;
	move.frame = session->frame;
	if (move.kind == MOVE_FINISH && session_is_chatty(session) && can_move(session, move))
		announce_finish(session, move);
	return move_and_report(session, move);
}

static struct bkt_error *until(struct session *session, const struct command *command,
			       const char *args)
{
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct move move;

	TRY(move_of_command(session, command, &move));
	if (!can_move(session, move))
		return move_and_report(session, move);
	if (!*args && move.kind == MOVE_ADVANCE)
		return error_new(BKT_ERROR_INVALID, "Argument required (a location).");
	if (*args) {
		TRY(find_location(session, args, &search));
		move.goal = &search.sites;
		move.frame = session->frame;
	} else {
		move.kind = MOVE_PAST_LOOP;
	}
	return move_and_report(session, move);
}

static struct bkt_error *ignore_crossings(struct session *session, const char *args)
{
	struct breakpoint *breakpoint =
		breakpoints_find(&session->target->breakpoints, session->last_breakpoint);
	uint64_t count;

	TRY(parse_count(args, &count));
	if (!breakpoint) {
		output_notice(session->output, "Not stopped at any breakpoint; argument ignored.");
		return NULL;
	}
	breakpoint->ignore_count = MAX(count, 1) - 1;
	if (session_is_chatty(session)) {
		print_ignore_count(session, breakpoint);
		output_printf(session->output, "  ");
	}
	return NULL;
}

static struct bkt_error *proceed(struct session *session, const struct command *command,
				 const char *args)
{
	struct move move;

	TRY(move_of_command(session, command, &move));
	if (*args && can_move(session, move))
		TRY(ignore_crossings(session, args));
	if (session_is_chatty(session) && can_move(session, move))
		output_printf(session->output, "Continuing.\n");
	return move_and_report(session, move);
}

const struct command move_commands[] = {
	{ "continue", "[N]", proceed,
	  "Go on until a breakpoint, a signal, or the end of the history.\n"
	  "With N, stop at the present breakpoint only on its Nth crossing.",
	  0, MOVE_CONTINUE },
	{ "step", "[N]", step, "Go to the next source line, into calls.", 0, MOVE_STEP },
	{ "next", "[N]", step, "Go to the next source line, over calls.", 0, MOVE_NEXT },
	{ "stepi", "[N]", step, "Step one instruction.", 0, MOVE_STEPI },
	{ "nexti", "[N]", step, "Step one instruction, over calls.", 0, MOVE_NEXTI },
	{ "finish", "[N]", step, "Go on until the selected frame returns.", 0, MOVE_FINISH },
	{ "until", "[LOCATION]", until,
	  "Go to the next source line that is further on, and so past a loop.\n"
	  "With LOCATION, go there in the selected frame, or until that frame returns.",
	  TAKES_LOCATION, MOVE_UNTIL },
	{ "advance", "LOCATION", until,
	  "Go to LOCATION, in any frame, or until the selected frame returns.", TAKES_LOCATION,
	  MOVE_ADVANCE },
	{ "reverse-continue", "[N]", proceed,
	  "Go back to a breakpoint, or to the start of the history.", 0, MOVE_CONTINUE | REVERSE },
	{ "reverse-step", "[N]", step, "Go back to the start of a source line, into calls.", 0,
	  MOVE_STEP | REVERSE },
	{ "reverse-next", "[N]", step, "Go back to the start of a source line, over calls.", 0,
	  MOVE_NEXT | REVERSE },
	{ "reverse-stepi", "[N]", step, "Go back one instruction.", 0, MOVE_STEPI | REVERSE },
	{ "reverse-nexti", "[N]", step, "Go back one instruction, over calls.", 0,
	  MOVE_NEXTI | REVERSE },
	{ "reverse-finish", "[N]", step, "Go back to the call of the selected frame.", 0,
	  MOVE_FINISH | REVERSE },
	{ 0 },
};
