#include "src/cli/commands/recording/bookmark.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

static struct bkt_error *save_bookmark(struct session *session, const struct command *command,
				       const char *args)
{
	struct target *target = session->target;
	struct code_location here;
	struct cursor cursor;

	TRY(session_need_recording(session));
	TRY(target_cursor(target, &cursor));
	TRY(target_code_location(target, &here));

	struct bookmark bookmark = {
		.number = session->last_bookmark + 1,
		.thread = target->thread,
		.insn = cursor.number,
		.address = here.address,
		.recording_time = trace_recording_time(target->trace),
		.generation = history_stats(cursor.history).generation,
	};
	TRY(vector_push(&session->bookmarks, bookmark));
	output_printf(session->output, "Saved bookmark %u at 0x%" PRIx64 "\n",
		      ++session->last_bookmark, here.address);
	return NULL;
}

static bool is_of_history(const struct bookmark *bookmark, const struct trace *trace,
			  struct history *history)
{
	struct timespec time = trace_recording_time(trace);

	return time.tv_sec == bookmark->recording_time.tv_sec &&
	       time.tv_nsec == bookmark->recording_time.tv_nsec &&
	       history_stats(history).generation == bookmark->generation;
}

static struct bkt_error *go_to(struct session *session, const struct bookmark *bookmark)
{
	struct target *target = session->target;
	uint32_t old_thread = target->thread;
	struct thread_info thread;
	struct cursor cursor = { 0 };

	if (trace_find_thread(target->trace, bookmark->thread))
		TRY(target_thread_cursor(target, bookmark->thread, &cursor));
	if (!cursor.history || !is_of_history(bookmark, target->trace, cursor.history) ||
	    bookmark->insn < history_stats(cursor.history).first)
		return error_new(BKT_ERROR_INVALID, "The history of bookmark %u is no longer kept.",
				 bookmark->number);

	/* A thread that does not exist at the present time could not be selected. */
	target->thread = bookmark->thread;
	cursor.number = bookmark->insn;

	struct bkt_error *error = target_goto(target, cursor);
	if (error)
		target->thread = old_thread;
	TRY(error);
	session_forget_position(session, target_has_values(target));
	if (target->thread != old_thread && target_thread_info(target, target->thread, &thread))
		output_printf(session->output, "[Switching to %s]\n", thread_id_text(&thread).text);
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

static struct bkt_error *record_goto(struct session *session, const char *place, size_t length)
{
	AUTO_FREE char *line = text_format("record goto %.*s", (int)length, place);

	return line ? session_run(session, line) : error_no_memory();
}

static struct bkt_error *goto_bookmark(struct session *session, const struct command *command,
				       const char *args)
{
	size_t length = strlen(args);
	uint64_t number = 0;

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Command requires an argument.");
	if (strcmp(args, "start") == 0 || strcmp(args, "begin") == 0 || strcmp(args, "end") == 0)
		return record_goto(session, args, length);
	if (strchr("'\"", *args)) {
		if (length < 2 || args[length - 1] != *args)
			return error_new(BKT_ERROR_INVALID, "Unbalanced quotes: %s", args);
		return record_goto(session, args + 1, length - 2);
	}

	struct bkt_error *error = number_parse(args, &number);
	bool is_number = !error && number;
	error_free(error);
	if (!is_number)
		return error_new(BKT_ERROR_INVALID, "goto-bookmark: invalid bookmark number '%s'.",
				 args);
	vector_for_each(bookmark, &session->bookmarks) {
		if (bookmark->number == number)
			return go_to(session, bookmark);
	}
	return error_new(BKT_ERROR_INVALID, "goto-bookmark: no bookmark found for '%s'.", args);
}

static void print_bookmark(struct session *session, const struct bookmark *bookmark)
{
	output_printf(session->output, "   %u       0x%" PRIx64 "    '%" PRIu64 "'",
		      bookmark->number, bookmark->address, bookmark->insn);
	if (bookmark->thread != session->target->thread)
		output_printf(session->output, " in thread %u", bookmark->thread);
	output_printf(session->output, "\n");
}

/* Returns whether there were any. */
static bool list_or_delete_range(struct session *session, bool deletes, uint64_t first,
				 uint64_t last)
{
	bool found = false;

	for (size_t i = 0; i < session->bookmarks.count; i++) {
		const struct bookmark *bookmark = &session->bookmarks.items[i];

		if (bookmark->number < first || bookmark->number > last)
			continue;
		found = true;
		if (deletes)
			vector_remove(&session->bookmarks, i--, 1);
		else
			print_bookmark(session, bookmark);
	}
	return found;
}

static struct bkt_error *list_or_delete(struct session *session, const struct command *command,
					const char *args)
{
	bool deletes = command->variant;
	uint64_t first = 0;
	uint64_t last = UINT64_MAX;

	if (!session->bookmarks.count) {
		if (deletes)
			output_notice(session->output, "warning: No bookmarks.");
		else
			output_printf(session->output, "No bookmarks.\n");
		return NULL;
	}
	if (deletes && !*args)
		TRY(session_confirm(session, "Delete all bookmarks?"));
	do {
		if (*args)
			TRY(parse_number_range(&args, &first, &last));
		if (list_or_delete_range(session, deletes, first, last))
			continue;
		if (deletes)
			output_notice(session->output, "warning: No bookmark #%" PRIu64 ".", first);
		else
			output_printf(session->output, "No bookmark #%" PRIu64 "\n", first);
	} while (*args);
	return NULL;
}

const struct command bookmark_commands[] = {
	{ "bookmark", NULL, save_bookmark, "Remember this place in the history.", NO_REPEAT },
	{ "goto-bookmark", "N|start|end", goto_bookmark,
	  "Go to a bookmark, to the oldest instruction, or to the present.", NO_REPEAT },
	{ "info bookmarks", "[N[-M]...]", list_or_delete,
	  "List bookmarks, with their instruction numbers.", 0, false },
	{ "delete bookmark", "[N[-M]...]", list_or_delete, "Delete these bookmarks, or all.",
	  NO_REPEAT, true },
	{ 0 },
};
