#include "src/cli/commands/inspecting/stack.h"

#include <inttypes.h>

#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

/* GDB's words for this blame registers and memory. */
static struct bkt_error *explain_short_stack(struct session *session, const struct stack *stack)
{
	struct cursor cursor;

	if (!stack->from_history || stack->stop != STACK_UNAVAILABLE)
		return NULL;
	TRY(target_cursor(session->target, &cursor));
	if (stack_lacks_callers(stack, cursor.history))
		output_notice(session->output,
			      "Further callers are older than what was kept; see \"info record\".");
	return NULL;
}

static struct bkt_error *backtrace(struct session *session, const struct command *command,
				   const char *args)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	bool outermost = *args == '-';
	uint64_t count = SIZE_MAX;

	if (*args)
		TRY(parse_count(args + outermost, &count));
	TRY(stack_build(session->target, outermost ? SIZE_MAX : count, &stack));
	if (stack.replaces_damaged)
		output_notice(
			session->output,
			"The stack cannot be unwound; these frames come from the call history.");
	if (stack.returned_badly)
		output_notice(session->output, "Frame 1 did not call frame 0: it returned there.");
	if (stack.followed_bad_pointer && stack.frames.count > 1)
		print_bad_pointer(session, &stack);
	TRY(print_stack(session, &stack,
			outermost ? stack.frames.count - MIN(count, stack.frames.count) : 0));
	return explain_short_stack(session, &stack);
}

/* GDB finds callers in the branches that it is sent, and these have none there. */
static struct bkt_error *info_inherited(struct session *session, const struct command *command,
					const char *args)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	bool is_first = true;

	TRY(stack_build(session->target, SIZE_MAX, &stack));
	vector_for_each(each, &stack.frames) {
		if (!each->is_inherited)
			continue;
		if (is_first)
			output_printf(session->output,
				      "Callers inherited from the parent process:\n");
		is_first = false;
		output_printf(session->output, "    ");
		print_frame(session, each);
	}
	return NULL;
}

/* The number of the outermost frame, or WANTED if there are that many. */
static struct bkt_error *reach_frame(struct session *session, uint64_t wanted, size_t *ret)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(stack_build(session->target, MIN(wanted, SIZE_MAX - 1) + 1, &stack));
	*ret = stack.frames.count - 1;
	return NULL;
}

static struct bkt_error *frame(struct session *session, const struct command *command,
			       const char *args)
{
	uint64_t wanted = session->frame;
	size_t reached;

	if (*args)
		TRY(parse_count(args, &wanted));
	TRY(reach_frame(session, wanted, &reached));
	if (reached != wanted)
		return error_new(BKT_ERROR_INVALID, "No frame at level %" PRIu64 ".", wanted);
	session->frame = wanted;
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

static struct bkt_error *up(struct session *session, const struct command *command,
			    const char *args)
{
	uint64_t count;
	size_t reached;

	TRY(parse_count(args, &count));
	TRY(reach_frame(session, session->frame + MIN(count, SIZE_MAX - session->frame), &reached));
	if (reached == session->frame && !*args)
		return error_new(BKT_ERROR_INVALID, "Initial frame selected; you cannot go up.");
	session->frame = reached;
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

static struct bkt_error *down(struct session *session, const struct command *command,
			      const char *args)
{
	uint64_t count;
	size_t reached;

	TRY(parse_count(args, &count));
	TRY(reach_frame(session, 0, &reached));
	if (session->frame == 0 && !*args)
		return error_new(BKT_ERROR_INVALID,
				 "Bottom (innermost) frame selected; you cannot go down.");
	session->frame -= MIN(count, session->frame);
	return print_selected_frame(session, NUMBERED_FRAME_AND_LINE);
}

const struct command stack_commands[] = {
	{ "backtrace", "[[-]N]", backtrace,
	  "List the frames: all, the innermost N, or with -N the outermost.\n"
	  "Where the stack is damaged or not known, as in a replay without values, they\n"
	  "come from the call history.",
	  IN_MONITOR },
	{ "info inherited-frames", NULL, info_inherited,
	  "List the callers that a forked child never returned to, in a replay.", IN_MONITOR },
	{ "frame", "[N]", frame, "Select and show a frame." },
	{ "up", "[N]", up, "Select the caller of the selected frame." },
	{ "down", "[N]", down, "Select the frame that the selected one called." },
	{ 0 },
};
