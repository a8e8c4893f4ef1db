/* Moving the selected thread through its history, whose call levels tell the frames apart. */
#include "src/target/move/motion.h"

#include "replay/history/query/query.h"
#include "src/target/move/skipping.h"

enum {
	STEPS_BETWEEN_CHECKS = 4096,
};

static bool is_forward(const struct motion *motion)
{
	return motion->move.direction == FORWARD;
}

static uint64_t far_end(const struct motion *motion)
{
	struct history_stats stats = history_stats(motion->cursor.history);

	return is_forward(motion) ? stats.end : stats.first;
}

static struct bkt_error *load_position(struct motion *motion)
{
	struct entry entry;

	TRY(target_cursor(motion->target, &motion->cursor));

	struct cursor known = motion->cursor;
	TRY(target_known_entry(&known, &entry));
	motion->here = (struct code_location){ entry.address, entry.mapping };
	motion->level = entry.level;
	return NULL;
}

static struct bkt_error *arrive(struct motion *motion, const struct target_event *event)
{
	struct code_location location;

	TRY(state_locate(target_thread_state(motion->target, event->thread_id), &location));
	if (motion_arrive(motion, event->thread_id, location))
		motion->target->thread = event->thread_id;
	return NULL;
}

static struct bkt_error *handle_event(struct motion *motion, const struct resume_request *request,
				      const struct target_event *event)
{
	switch (event->kind) {
	case TARGET_NO_HISTORY:
		motion_end_with(motion, MOVE_NO_HISTORY, event);
		return NULL;
	case TARGET_VALUES_LOST:
		motion_end_with(motion, MOVE_VALUES_LOST, event);
		return NULL;
	case TARGET_INTERRUPTED:
		motion_end_with(motion, MOVE_INTERRUPTED, event);
		return NULL;
	case TARGET_SIGNAL:
		motion_take_signal(motion, event);
		return NULL;
	case TARGET_WATCHPOINT:
		motion_take_access(motion, event);
		return arrive(motion, event);
	case TARGET_STEPPED:
		/* A search of a full recording leaves out the instruction at its goal. */
		if (!request->single_step && !target_has_values(motion->target))
			return NULL;
		return arrive(motion, event);
	default:
		return arrive(motion, event);
	}
}

/*
 * Goes to number UNTIL, or with 0 as far as there is history, unless something ends the move. In a
 * full recording, that may happen in any thread.
 */
static struct bkt_error *run(struct motion *motion, uint64_t until, bool single_step)
{
	struct target *target = motion->target;
	struct resume_request request = { target->thread, motion->move.direction, single_step,
					  .until = until };

	for (bool is_there = false; !is_there && !motion_has_ended(motion);) {
		struct target_event event = { TARGET_NOTHING };

		if (++motion->steps % STEPS_BETWEEN_CHECKS == 0)
			TRY(observer_progress(target->observer,
					      single_step ? "Stepping" : "Passing breakpoints",
					      motion->steps, 0));
		TRY(target_resume(target, &request));
		while (event.kind == TARGET_NOTHING)
			TRY(target_wait(&target, 1, NULL, &event));
		TRY(handle_event(motion, &request, &event));
		if (event.kind == TARGET_NO_HISTORY)
			break;
		TRY(load_position(motion));
		is_there = event.kind == TARGET_STEPPED ||
			   (event.thread_id == request.thread_id && motion->cursor.number == until);
	}
	return NULL;
}

static struct bkt_error *replay_proceed(struct motion *motion)
{
	return run(motion, 0, false);
}

static struct bkt_error *replay_begin(struct motion *motion)
{
	TRY(target_cursor(motion->target, &motion->cursor));
	TRY(breakpoints_resolve(&motion->target->breakpoints, motion->target->trace->image));
	if (target_has_values(motion->target)) {
		TRY(motion_prepare(motion));
		return motion->move.kind == MOVE_CONTINUE ? NULL : load_position(motion);
	}
	/* This only reports that there is no more history. `finish` has its own errors for that. */
	if (motion->cursor.number == far_end(motion) && motion->move.kind != MOVE_FINISH)
		return replay_proceed(motion);
	return load_position(motion);
}

/* Going forwards, a tail call replaces its caller's frame, although the history nests it. */
static struct bkt_error *classify_step(struct motion *motion, int64_t old_level)
{
	struct segment segment = { 0 };

	if (motion->level > old_level && is_forward(motion))
		TRY(cursor_segment(motion->cursor, &segment));
	if (motion->level == old_level)
		motion->change = FRAME_KEPT;
	else if (motion->level > old_level && segment.entry != SEGMENT_TAIL_CALL)
		motion->change = FRAME_ENTERED;
	else
		motion->change = FRAME_CHANGED;
	motion->caller.level = old_level;
	return NULL;
}

static struct bkt_error *replay_step(struct motion *motion)
{
	int64_t old_level = motion->level;

	TRY(run(motion, motion->cursor.number + motion->move.direction, true));
	return motion->result->end == MOVE_NO_HISTORY ? NULL : classify_step(motion, old_level);
}

/* Goes to GOAL if that was FOUND, and else as far as there is history. */
static struct bkt_error *run_to_goal(struct motion *motion, struct cursor goal, bool found,
				     struct caller_frame caller)
{
	if (!found)
		return replay_proceed(motion);
	TRY(run(motion, goal.number, false));
	if (motion_has_ended(motion))
		return NULL;
	motion->change = motion->level == caller.level ? FRAME_KEPT : FRAME_CHANGED;
	return NULL;
}

static struct bkt_error *replay_step_out(struct motion *motion, struct caller_frame caller)
{
	struct cursor goal = motion->cursor;
	bool found;

	TRY(cursor_find_level(&goal, motion->move.direction, far_end(motion), caller.level,
			      motion->target->observer, &found));
	return run_to_goal(motion, goal, found, caller);
}

struct unskipped_search {
	struct motion *motion;
	struct hash_map answers; /* By function: 1 more than has_unskipped_code(). */
};

static void unskipped_search_deinit(struct unskipped_search *search)
{
	hash_map_deinit(&search->answers);
}

static bool may_stop_in(void *context, function_id function)
{
	struct unskipped_search *search = context;
	uint64_t answer = hash_map_get(&search->answers, function);

	if (!answer) {
		answer = 1 + has_unskipped_code(search->motion, function);
		error_free(hash_map_put(&search->answers, function, answer));
	}
	return answer - 1;
}

/* Moves GOAL, which is at ENTRY, to the next instruction that may not be skipped, or to the end. */
static struct bkt_error *advance(struct unskipped_search *search, const struct entry *entry,
				 struct cursor *goal)
{
	const struct motion *motion = search->motion;
	struct segment_filter filter = { INT64_MAX, may_stop_in, search };
	struct segment segment;
	uint64_t number = 0;

	if (entry->kind == ENTRY_INSN && may_stop_in(search, entry->function)) {
		goal->number += motion->move.direction;
		return NULL;
	}
	TRY(history_find_segment(goal->history, entry->segment + motion->move.direction,
				 motion->move.direction, &filter, motion->target->observer,
				 &number));
	goal->number = far_end(motion);
	if (!number)
		return NULL;
	TRY(history_segment(goal->history, number, &segment));
	goal->number = is_forward(motion) ? segment.first : segment.last;
	return NULL;
}

static struct bkt_error *replay_pass_skipped(struct motion *motion, struct caller_frame caller)
{
	CLEANUP(unskipped_search_deinit) struct unskipped_search search = { motion };
	struct cursor goal = motion->cursor;
	struct entry entry;
	bool found = false;

	TRY(cursor_read(goal, &entry));
	while (!found && goal.number != far_end(motion)) {
		if (++motion->steps % STEPS_BETWEEN_CHECKS == 0)
			TRY(observer_progress(motion->target->observer, "Stepping", motion->steps,
					      0));
		TRY(advance(&search, &entry, &goal));
		TRY(cursor_read(goal, &entry));
		found = entry.kind == ENTRY_INSN &&
			!skips_all_at(motion,
				      (struct code_location){ entry.address, entry.mapping });
	}
	return run_to_goal(motion, goal, found, caller);
}

/* The history's depth for a frame that was unwound from the stack, where tail calls do not show. */
static struct bkt_error *recorded_depth(struct motion *motion, size_t unwound_depth, size_t *ret)
{
	struct call_stack calls = { 0 };
	struct bkt_error *error =
		unwound_depth ? cursor_call_stack(motion->cursor, SIZE_MAX, &calls) : NULL;

	for (*ret = 0; unwound_depth > 0; unwound_depth--) {
		++*ret;
		while (*ret < calls.frames.count &&
		       calls.frames.items[*ret].kind == FRAME_TAIL_CALL)
			++*ret;
		if (*ret < calls.frames.count && unwound_depth > 1 &&
		    calls.frames.items[*ret].kind == FRAME_INTERRUPTED)
			unwound_depth--;
	}
	vector_deinit(&calls.frames);
	return error;
}

static struct bkt_error *replay_find_caller(struct motion *motion, const struct stack *stack,
					    size_t index, struct caller_frame *ret)
{
	size_t depth = stack->frames.items[index].depth;

	if (!stack->from_history)
		TRY(recorded_depth(motion, depth, &depth));
	if (!stack->returned_badly) {
		ret->level = motion->level - (int64_t)depth - 1;
		return NULL;
	}

	/* Frame 1 is one instruction back, and the rest are its callers. */
	struct entry entry;
	TRY(cursor_read((struct cursor){ motion->cursor.history, motion->cursor.number - 1 },
			&entry));
	ret->level = entry.level - (int64_t)depth;
	return NULL;
}

const struct motion_ops replay_motion = {
	.begin = replay_begin,
	.step = replay_step,
	.step_out = replay_step_out,
	.pass_skipped = replay_pass_skipped,
	.proceed = replay_proceed,
	.find_caller = replay_find_caller,
};
