#include "src/cli/commands/recording/record.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	/* In place of a source's index. */
	BEST_SOURCE = -1,
};

enum goto_variant {
	GOTO_NUMBER,
	GOTO_BEGIN,
	GOTO_END,
};

static struct bkt_error *start_recording(struct session *session, const struct command *command,
					 const char *args)
{
	const char *source = command->variant < 0 ? NULL : source_info_at(command->variant)->name;

	if (session->client_replays && strcmp(command->name, "record btrace") == 0)
		return error_new(BKT_ERROR_INVALID, "Use GDB's own \"record btrace\".");
	if (!target_has_process(session->target) && !session->target->is_saved)
		session->hint = "Use \"start\" or \"starti\" first.";
	TRY(target_record_start(session->target, source));
	session_forget_position(session, true);
	return NULL;
}

/* Where values cannot be recorded, a history is still better than nothing. */
static struct bkt_error *record_full(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;

	if (!target_has_process(target) || target_record_source(target))
		return start_recording(session, command, args);

	struct bkt_error *error = target_record_values(target);
	if (!error) {
		session_forget_position(session, true);
		return NULL;
	}
	if (session->kind == SESSION_MONITOR)
		return error;
	if (target_can_record_values())
		output_notice(session->output, "%s", error->message);
	error_free(error);
	TRY(start_recording(session, command, args));
	output_notice(session->output, "Recording as \"record btrace\" does: past values of "
				       "registers and memory are not kept.");
	return NULL;
}

/* Under GDB, a history without values belongs to its own record target. */
static struct bkt_error *need_own_recording(struct session *session, const struct command *command)
{
	TRY(session_need_recording(session));
	if (!session->client_replays || target_has_values(session->target))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "Without \"record full\", use GDB's own \"%s\".",
			 command->name);
}

static struct bkt_error *stop_recording(struct session *session, const struct command *command,
					const char *args)
{
	TRY(need_own_recording(session, command));
	TRY(target_record_stop(session->target));
	session_forget_position(session, true);
	output_printf(session->output,
		      "Process record is stopped and all execution logs are deleted.\n");
	return NULL;
}

static void print_buffer_size(struct output *output, uint64_t size)
{
	static const char *const units[] = { "", "kB", "MB", "GB" };
	size_t unit = 0;

	for (; size % KIB == 0 && unit + 1 < ARRAY_SIZE(units); unit++)
		size /= KIB;
	output_printf(output, "Buffer size: %" PRIu64 "%s.\n", size, units[unit]);
}

static void print_format(struct session *session)
{
	const struct target *target = session->target;
	const struct source_info *source = target_record_source(target);
	const char *format = source ? source->format : "unknown";

	vector_for_each(fact, &target->trace->facts) {
		int index = source_index(fact->value);

		if (!source && strcmp(fact->name, "source") == 0)
			format = index < 0 ? fact->value : source_info_at(index)->format;
	}
	output_printf(session->output, "Recording format: %s.\n", format);
	if (target_record_buffer_size(target))
		print_buffer_size(session->output, target_record_buffer_size(target));
}

static void print_losses(struct session *session, struct history_stats stats)
{
	static const char *const reasons[] = {
		[HISTORY_OVERFLOWED] = "the trace buffer overflowed, and numbering began again.",
		[HISTORY_INSN_LIMIT] = "\"record btrace insn-number-max\" was reached.",
		[HISTORY_MEMORY_LIMIT] = "\"record btrace memory-limit\" was reached.",
	};
	struct output *output = session->output;
	uint64_t limit = session->target->settings.insn_number_max;

	if ((stats.first > 1 || limit) && stats.first < stats.end)
		output_printf(output,
			      "Lowest recorded instruction number is %" PRIu64 ".\n"
			      "Highest recorded instruction number is %" PRIu64 ".\n"
			      "Log contains %" PRIu64 " instructions.\n",
			      stats.first, stats.end - 1, stats.end - stats.first);
	if (limit)
		output_printf(output, "Max logged instructions is %" PRIu64 ".\n", limit);
	if (stats.loss == HISTORY_WHOLE)
		return;
	output_printf(output, "Older instructions were dropped: ");
	if (stats.loss == HISTORY_INSN_LIMIT && target_has_values(session->target))
		print_lines(session, "\"record full insn-number-max\" was reached.");
	else
		print_lines(session, reasons[stats.loss]);
	if (stats.loss == HISTORY_OVERFLOWED)
		output_printf(output, "\"%s\" keeps everything.\n",
			      session->target->is_saved ? "backtrail record --all"
							: "set record btrace on-overflow drain");
}

static const char *record_target_name(const struct target *target)
{
	return target_has_values(target) ? "record-full" : "record-btrace";
}

static struct bkt_error *info_record(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;
	struct output *output = session->output;
	struct thread_info thread;
	struct cursor cursor;

	if (!target_has_recording(target)) {
		output_printf(output, "No recording is currently active.\n");
		return NULL;
	}
	TRY(target_cursor(target, &cursor));
	target_thread_info(target, target->thread, &thread);

	struct history_stats stats = history_stats(cursor.history);
	output_printf(output, "Active record target: %s\n", record_target_name(target));
	print_format(session);
	if (target_has_values(target) && trace_find_fact(target->trace, FACT_CHAOS_SEED))
		output_printf(output, "Chaos seed: %s.\n",
			      trace_find_fact(target->trace, FACT_CHAOS_SEED));
	output_printf(output,
		      "Recorded %" PRIu64 " instructions in %" PRIu64 " functions (%" PRIu64
		      " gaps) for thread %u (%s).\n",
		      stats.end - stats.first, stats.end_segment - stats.first_segment, stats.gaps,
		      thread.id, thread_id_text(&thread).text);
	print_losses(session, stats);
	if (target_is_replaying(target))
		output_printf(output, "Replay in progress.  At instruction %" PRIu64 ".\n",
			      cursor.number);
	return NULL;
}

static struct bkt_error *find_numbered(struct session *session, const char *args,
				       struct cursor *cursor)
{
	struct history_stats stats = history_stats(cursor->history);
	struct entry entry = { .kind = ENTRY_GAP };

	if (!*args)
		return error_new(BKT_ERROR_INVALID,
				 "Command requires an argument (insn number to go to).");
	TRY(parse_address(session, &args, &cursor->number));
	TRY(parse_end(args));
	if (cursor->number > 0 && cursor->number < stats.first)
		return number_was_dropped(INSN_HISTORY, cursor->number, stats.first);
	if (cursor->number > MAX(stats.end, UINT32_MAX))
		return error_new(BKT_ERROR_INVALID, "Instruction number out of range.");
	if (cursor->number > 0 && cursor->number <= stats.end)
		TRY(cursor_read(*cursor, &entry));
	return entry.kind == ENTRY_GAP ? error_new(BKT_ERROR_INVALID, "No such instruction.")
				       : NULL;
}

static struct bkt_error *find_first_insn(struct cursor *cursor)
{
	struct history_stats stats = history_stats(cursor->history);
	struct entry entry;

	for (cursor->number = stats.first; cursor->number < stats.end; cursor->number++) {
		TRY(cursor_read(*cursor, &entry));
		if (entry.kind == ENTRY_INSN)
			return NULL;
	}
	return error_new(BKT_ERROR_INVALID, "No trace.");
}

static bool slept_through_values(const struct target *target)
{
	const struct trace_thread *thread = trace_find_thread(target->trace, target->thread);

	return thread && target_has_values(target) && history_is_empty(thread->history);
}

static struct bkt_error *goto_end_of_values(struct session *session, enum direction direction)
{
	TRY(target_goto_end_of_values(session->target, direction));
	session_forget_position(session, true);
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

static struct bkt_error *record_goto(struct session *session, const struct command *command,
				     const char *args)
{
	struct cursor present;

	TRY(need_own_recording(session, command));
	if (command->variant != GOTO_NUMBER && slept_through_values(session->target))
		return goto_end_of_values(session,
					  command->variant == GOTO_BEGIN ? BACKWARD : FORWARD);
	TRY(session_need_history(session, &present));

	struct cursor goal = { present.history, history_end_number(present.history) };
	if (command->variant == GOTO_NUMBER)
		TRY(find_numbered(session, args, &goal));
	else if (command->variant == GOTO_BEGIN)
		TRY(find_first_insn(&goal));

	bool has_values = target_has_values(session->target);
	if (goal.number == present.number && target_is_replaying(session->target) && !has_values)
		return NULL;

	TRY(target_goto(session->target, goal));
	session_forget_position(session, has_values);
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

static struct bkt_error *record_delete(struct session *session, const struct command *command,
				       const char *args)
{
	TRY(session_need_recording(session));
	if (target_is_replaying(session->target))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "The current record target does not support this operation.");
	output_printf(session->output, "Already at end of record list.\n");
	return NULL;
}

static struct bkt_error *record_save(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;
	AUTO_FREE char *path = NULL;

	TRY(session_need_recording(session));
	TRY(parse_path(args, &path));
	TRY(target_record_save(target, path, &session->output->observer));
	output_printf(session->output, "Saved the recording to %s.\n", path);
	return NULL;
}

struct bkt_error *add_source_commands(struct command_table *table)
{
	for (size_t i = 0; i < source_count(); i++) {
		const struct source_info *source = source_info_at(i);
		struct command command = {
			source->name, NULL,   start_recording,      NULL,
			NO_REPEAT,    (int)i, .topic = "recording",
		};

		/* GDB has these short forms for its own two formats. */
		if (strcmp(source->name, "bts") == 0 || strcmp(source->name, "pt") == 0)
			TRY(command_table_generate(table, "record ", command, ""));
		TRY(string_vector_take(
			&table->strings,
			text_format("Start recording with this source: %s.", source->format)));
		command.help = *vector_last(&table->strings);
		TRY(command_table_generate(table, "record btrace ", command, ""));
	}
	return NULL;
}

const struct command record_commands[] = {
	{ "record", NULL, start_recording, NULL, NO_REPEAT, BEST_SOURCE },
	{ "record full", NULL, record_full,
	  "Start recording, with the values of all registers and memory.\n"
	  "In the past, x, info registers, backtrace and watchpoints then work as they do\n"
	  "in the present.",
	  NO_REPEAT | IN_MONITOR, BEST_SOURCE },
	{ "record btrace", NULL, start_recording, "Start recording, with the best source here.",
	  NO_REPEAT | IN_MONITOR, BEST_SOURCE },
	{ "record stop", NULL, stop_recording, "Stop recording, and delete the histories.",
	  NO_REPEAT | IN_MONITOR },
	{ "info record", NULL, info_record, "Say what is recorded for the selected thread.",
	  IN_MONITOR },
	{ "record goto", "N", record_goto, "Replay from instruction N.", NO_REPEAT | IN_MONITOR,
	  GOTO_NUMBER },
	{ "record goto begin", NULL, record_goto, "Replay from the oldest instruction.",
	  NO_REPEAT | IN_MONITOR, GOTO_BEGIN },
	{ "record goto start", NULL, record_goto, NULL, NO_REPEAT | IN_MONITOR, GOTO_BEGIN },
	{ "record goto end", NULL, record_goto, "Stop replaying, and return to the present.",
	  NO_REPEAT | IN_MONITOR, GOTO_END },
	{ "record save", "FILE", record_save,
	  "Save all histories, with their code and symbols, for \"backtrail replay\".",
	  NO_REPEAT | IN_MONITOR | TAKES_FILE },
	{ "record delete", NULL, record_delete, NULL, NO_REPEAT },
	{ 0 },
};
