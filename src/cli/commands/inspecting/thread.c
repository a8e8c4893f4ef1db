#include "src/cli/commands/inspecting/thread.h"

#include <ctype.h>
#include <inttypes.h>

#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	MAX_LABEL = 128,
	MIN_LABEL_COLUMN = 17,
};

struct label {
	char text[MAX_LABEL];
};

/* Commands that look at other threads leave the selection as it was. */
struct selection {
	struct session *session;
	uint32_t thread;
	size_t frame;
	size_t hidden_inlines;
};

static struct selection save_selection(struct session *session)
{
	return (struct selection){ session, session->target->thread, session->frame,
				   session->target->hidden_inlines };
}

static void restore_selection(const struct selection *selection)
{
	struct target *target = selection->session->target;
	struct thread_info thread;

	if (!target_thread_info(target, selection->thread, &thread))
		return;
	target->thread = selection->thread;
	target->hidden_inlines = selection->hidden_inlines;
	selection->session->frame = selection->frame;
}

static struct bkt_error *select_thread(struct session *session, uint64_t id)
{
	if (id > UINT32_MAX)
		return error_new(BKT_ERROR_INVALID, "Unknown thread %" PRIu64 ".", id);
	TRY(target_select_thread(session->target, id));
	session->frame = 0;
	return NULL;
}

static bool runs_live(const struct target *target)
{
	return target_has_process(target) &&
	       !(target_has_values(target) && target_is_replaying(target));
}

static struct label label_of(struct session *session, uint32_t id)
{
	struct thread_info thread;
	struct label label;

	target_thread_info(session->target, id, &thread);

	const char *note = "";
	if (thread.presence == THREAD_NOT_STARTED)
		note = " (not started)";
	else if (thread.presence == THREAD_ENDED || (!thread.is_live && runs_live(session->target)))
		note = " (exited)";

	const char *quote = *thread.name ? "\"" : "";
	snprintf(label.text, sizeof(label.text), "%s%s%s%s%s%s", thread_id_text(&thread).text,
		 *quote ? " " : "", quote, thread.name, quote, note);
	return label;
}

/* Appends the threads in the list at *TEXT, and moves past it; all of them if there is no list. */
static struct bkt_error *choose_threads(struct session *session, const char **text, u32_vector *ids)
{
	struct target *target = session->target;
	uint64_t first = 0;
	uint64_t last = UINT32_MAX;

	do {
		size_t found = ids->count;

		if (isdigit((unsigned char)**text))
			TRY(parse_number_range(text, &first, &last));
		for (size_t i = 0; i < target_thread_count(target); i++) {
			uint32_t id = target_thread_id(target, i);

			if (id >= first && id <= last)
				TRY(vector_push(ids, id));
		}
		if (found == ids->count && last != UINT32_MAX)
			return error_new(BKT_ERROR_INVALID, "Unknown thread %" PRIu64 ".", first);
	} while (isdigit((unsigned char)**text));
	return NULL;
}

static struct bkt_error *print_thread_frame(struct session *session, uint32_t id)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	if (id != session->target->thread)
		TRY(select_thread(session, id));

	struct bkt_error *error = stack_build(session->target, 1, &stack);
	if (!error) {
		print_frame(session, stack.frames.items);
	} else if (error->code == BKT_ERROR_NOT_FOUND) {
		output_printf(session->output, "(no trace)\n");
		error_free(TAKE(error));
	}
	return error;
}

static struct bkt_error *info_threads(struct session *session, const struct command *command,
				      const char *args)
{
	CLEANUP(restore_selection) struct selection selection = save_selection(session);
	AUTO_VECTOR u32_vector ids = { 0 };
	int width = MIN_LABEL_COLUMN;

	TRY(choose_threads(session, &args, &ids));
	TRY(parse_end(args));
	if (!ids.count) {
		output_printf(session->output, "No threads.\n");
		return NULL;
	}

	vector_for_each(id, &ids) {
		struct label label = label_of(session, *id);
		width = MAX(width, (int)strlen(label.text));
	}
	output_printf(session->output, "  Id   %-*s Frame \n", width, "Target Id");
	vector_for_each(id, &ids) {
		struct label label = label_of(session, *id);

		TRY(output_check(session->output));
		output_printf(session->output, "%c %-4u %-*s ", *id == selection.thread ? '*' : ' ',
			      *id, width, label.text);
		restore_selection(&selection);
		TRY(print_thread_frame(session, *id));
	}
	return NULL;
}

static struct bkt_error *thread(struct session *session, const struct command *command,
				const char *args)
{
	struct target *target = session->target;
	struct thread_info info;
	uint64_t id;

	if (*args) {
		TRY(number_parse(args, &id));
		TRY(select_thread(session, id));
	}
	if (!target_thread_info(target, target->thread, &info))
		return error_new(BKT_ERROR_INVALID, "No thread selected");

	output_printf(session->output, "[%s %u (%s)]\n",
		      *args ? "Switching to thread" : "Current thread is", info.id,
		      thread_id_text(&info).text);

	struct bkt_error *error =
		*args ? print_selected_frame(session, NUMBERED_FRAME_AND_LINE) : NULL;
	if (error && error->code == BKT_ERROR_NOT_FOUND)
		error_free(TAKE(error));
	return error;
}

/* A thread with nothing to show must not hide the others, so all are tried. */
static struct bkt_error *apply_to_threads(struct session *session, const u32_vector *ids,
					  const char *line)
{
	CLEANUP(restore_selection) struct selection selection = save_selection(session);
	size_t failures = 0;

	vector_for_each(id, ids) {
		TRY(output_check(session->output));
		TRY(select_thread(session, *id));
		output_printf(session->output, "\nThread %u (%s):\n", *id,
			      label_of(session, *id).text);

		struct bkt_error *error = session_run(session, line);
		if (error && (error->code == BKT_ERROR_INTERRUPTED || ++failures == ids->count))
			return error;
		session_report(session, error);
	}
	return NULL;
}

static struct bkt_error *thread_apply(struct session *session, const struct command *command,
				      const char *args)
{
	AUTO_VECTOR u32_vector ids = { 0 };
	bool is_all = command->variant;
	const char *no_list = "";

	if (!is_all && !isdigit((unsigned char)*args))
		return error_new(BKT_ERROR_INVALID, "Please specify a thread ID list");
	TRY(choose_threads(session, is_all ? &no_list : &args, &ids));
	if (!*args)
		return error_new(BKT_ERROR_INVALID,
				 "Please specify a command following the thread ID list");

	/* As in GDB, the main thread comes last, where it stays on the screen. */
	if (is_all)
		vector_reverse(&ids);

	struct bkt_error *error = apply_to_threads(session, &ids, args);
	session_repeat_as(session, NULL);
	return error;
}

const struct command thread_commands[] = {
	{ "info threads", "[N[-M]...]", info_threads,
	  "List the threads, and those that have ended but have a history." },
	{ "thread", "[N]", thread,
	  "Select a thread. Each has its own history and replay position.\n"
	  "After \"record full\", all are at one time, and move together." },
	{ "thread apply", "N[-M]... COMMAND", thread_apply, "Run a command in these threads.", 0,
	  false },
	{ "thread apply all", "COMMAND", thread_apply, "Run a command in every thread.",
	  TAKES_COMMAND, true },
	{ 0 },
};
