/* Stepping by instruction, line and frame, stopping where GDB does. */
#include "src/target/move/move.h"

#include "replay/base/text.h"
#include "src/target/move/line_info.h"
#include "src/target/move/motion.h"
#include "src/target/move/skipping.h"
#include "src/target/raw_breakpoint.h"

struct line_step {
	struct motion *motion;
	struct image *image;
	bool enters_calls;
	bool began_in_linker;
	mapping_id plt; /* The one whose PLT is being passed, or 0. */

	/* Steps go on while the PC is in this range, which belongs to this line and frame. */
	uint64_t start;
	uint64_t end;
	const char *path;
	uint32_t line;
	struct scope scope;
	bool frame_changed;
	uint64_t began_in_skip; /* From named_inlined_skip(): a step does not pass what it began in.
				 */

	bool done;
	bool enters_inlined; /* It ends within the outermost inlined call that begins at the PC. */
};

static bool is_backward(const struct motion *motion)
{
	return motion->move.direction == BACKWARD;
}

static struct bkt_error *function_here(const struct motion *motion, function_id *ret)
{
	uint64_t limit;

	return image_function_at(motion->target->trace->image, motion->here.mapping,
				 motion->here.address, ret, &limit);
}

static bool is_in_dynamic_linker(const struct motion *motion)
{
	struct mapping mapping = image_mapping(motion->target->trace->image, motion->here.mapping);

	return mapping.module &&
	       text_starts_with(text_base_name(module_path(mapping.module)), "ld-");
}

static struct bkt_error *step_over(struct motion *motion)
{
	TRY(motion->ops->step(motion));
	if (motion_has_ended(motion) || motion->change != FRAME_ENTERED)
		return NULL;
	return motion->ops->step_out(motion, motion->caller);
}

/* A PLT entry, or the lazy binding behind one. *RET comes in as the answer for the previous PC. */
static struct bkt_error *is_in_stub(struct line_step *step, bool *ret)
{
	const struct motion *motion = step->motion;
	function_id function;

	TRY(function_here(motion, &function));
	if (text_ends_with(image_function_name(step->image, function), "@plt")) {
		step->plt = motion->here.mapping;
		*ret = true;
	} else if (is_in_dynamic_linker(motion)) {
		*ret = !step->began_in_linker;
	} else {
		/* The PLT's head has no name. It runs between an entry and the linker. */
		bool may_be_head = is_backward(motion)
					   ? *ret && !step->plt
					   : step->plt && step->plt == motion->here.mapping;

		*ret = may_be_head && !image_function(step->image, function).symbol;
	}
	return NULL;
}

static struct bkt_error *pass_stubs(struct line_step *step)
{
	struct motion *motion = step->motion;
	bool in_stub = false;

	if (is_backward(motion))
		step->plt = 0;
	while (!motion_has_ended(motion)) {
		TRY(is_in_stub(step, &in_stub));
		if (!in_stub)
			break;
		TRY(step_over(motion));
		step->frame_changed |= motion->change != FRAME_KEPT && is_backward(motion);
	}
	step->plt = 0;
	return NULL;
}

static bool is_same_line(const struct line_step *step, const char *path, uint32_t line)
{
	return line == step->line && path && step->path && strcmp(path, step->path) == 0;
}

/* Takes the line that a frame shows at INFO, with HIDDEN inlined calls not entered. */
static void adopt_line(struct line_step *step, const struct line_info *info, size_t hidden)
{
	step->path = hidden ? info->calls.items[hidden - 1].call_path : info->line.path;
	step->line = hidden ? info->calls.items[hidden - 1].call_line : info->line.line;
	step->scope = scope_at(info, has_inlined_frames(step->motion) ? hidden : info->calls.count);
	step->frame_changed = false;
}

/* Backwards, the step ends at the start of the last line that ran; forwards, after the prologue. */
static struct bkt_error *step_into_function(struct line_step *step, struct source_line line)
{
	struct motion *motion = step->motion;
	uint64_t goal = line.start;
	function_id id;

	TRY(function_here(motion, &id));

	struct function function = image_function(step->image, id);
	if (!is_backward(motion) && motion->here.address == function.start)
		goal = image_skip_prologue(step->image, motion->here.mapping, function.start);
	else if (!is_backward(motion))
		goal = motion->here.address;

	step->frame_changed = true;
	step->done = true;
	while (motion->here.address != goal) {
		TRY(step_over(motion));
		if (motion_has_ended(motion) || motion->change != FRAME_KEPT)
			break;
		if (is_backward(motion) && (!image_line_at(step->image, motion->here.mapping,
							   motion->here.address, &line)))
			break;
		if (is_backward(motion))
			goal = line.start;
	}
	return NULL;
}

/*
 * Goes on to the next code that is not skipped. That is CALLER's, a callback, or a frame further
 * out. The step ends in a callback as in any function that it enters.
 */
static struct bkt_error *pass_system_code(struct line_step *step, struct caller_frame caller)
{
	struct motion *motion = step->motion;
	struct source_line line;
	function_id function;

	TRY(motion->ops->pass_skipped(motion, caller));
	if (motion_has_ended(motion) || motion->change == FRAME_KEPT)
		return NULL;
	step->frame_changed = true;
	step->start = step->end = step->line = 0;
	TRY(function_here(motion, &function));
	step->done = !is_backward(motion) && skips_function_at(motion, SKIP_SYSTEM, motion->here);

	bool is_entered = is_backward(motion) ||
			  motion->here.address == image_function(step->image, function).start;

	if (!step->done && is_entered &&
	    image_line_at(step->image, motion->here.mapping, motion->here.address, &line))
		return step_into_function(step, line);
	return NULL;
}

/* Either ends the step within the subroutine, which was entered FROM there, or comes back out. */
static struct bkt_error *handle_subroutine(struct line_step *step, struct code_location from)
{
	struct motion *motion = step->motion;
	struct caller_frame caller = motion->caller;
	uint64_t skip = named_inlined_skip(motion, from, 0);
	bool enters = step->enters_calls && (!skip || skip == step->began_in_skip);
	struct source_line line;

	if (enters && !is_backward(motion))
		TRY(pass_stubs(step));
	if (motion_has_ended(motion))
		return NULL;
	enters = enters && !skips_function_at(motion, SKIP_NAMED, motion->here);
	if (enters && motion_is_in_system_code(motion))
		return pass_system_code(step, caller);
	if (enters && image_line_at(step->image, motion->here.mapping, motion->here.address, &line))
		return step_into_function(step, line);
	return motion->ops->step_out(motion, caller);
}

/* Whether the step is within an inlined call that it has to pass. */
static bool is_in_skipped_call(const struct line_step *step, const struct line_info *info)
{
	const struct motion *motion = step->motion;
	uint64_t skip = named_inlined_skip(motion, motion->here, info->hidden);

	if (skip && skip != step->began_in_skip)
		return true;
	/* Optimised code has rows for inlined calls of which no instruction is left. */
	if (info->has_line && !info->hidden && skips_system_line(motion, &info->line))
		return true;
	return shows_system_frame(motion, info->hidden) &&
	       hidden_after_entering(motion, info->hidden) == info->hidden;
}

/* True if an inlined call at the PC decides whether the step is done, which is then set. */
static bool meets_inlined_call(struct line_step *step, const struct line_info *info)
{
	if (step->frame_changed)
		return false;

	if (info->hidden && same_scope(scope_at(info, info->hidden), step->scope)) {
		const struct inlined_call *call = &info->calls.items[info->hidden - 1];
		bool is_on_our_line = is_same_line(step, call->call_path, call->call_line);
		bool enters = step->enters_calls &&
			      hidden_after_entering(step->motion, info->hidden) < info->hidden;

		step->done = enters || !is_on_our_line;
		step->enters_inlined = enters && is_on_our_line;
		return true;
	}
	if (!is_within_scope(info, info->hidden + 1, step->scope))
		return false;
	step->done = step->enters_calls;
	return true;
}

static struct bkt_error *leave_range(struct line_step *step)
{
	struct motion *motion = step->motion;
	CLEANUP(line_info_deinit) struct line_info info = { 0 };

	TRY(read_line_info(motion, motion->here, &info));
	if (is_in_skipped_call(step, &info)) {
		step->start = step->end = 0;
		return NULL;
	}
	if (!info.has_line) {
		step->done = true;
		return NULL;
	}
	if (meets_inlined_call(step, &info))
		return NULL;

	bool starts_other_line = motion->here.address == info.line.start &&
				 !is_same_line(step, info.line.path, info.line.line);

	step->done = starts_other_line && info.line.is_statement;
	step->start = info.line.start;
	step->end = info.line.end;

	/* A row that is no statement does not end the step; a later statement of its line must. */
	struct scope scope = scope_at(&info, info.hidden);
	if (step->done ||
	    (starts_other_line && !step->frame_changed && same_scope(scope, step->scope)))
		return NULL;
	adopt_line(step, &info, 0);
	step->scope = scope;
	step->line = starts_other_line ? 0 : step->line;
	return NULL;
}

/* A backward step ends at its line's start. At a function's start it goes on, to the call. */
static struct bkt_error *check_step_range(struct line_step *step)
{
	struct motion *motion = step->motion;
	uint64_t pc = motion->here.address;
	function_id function;

	step->frame_changed |= motion->change == FRAME_CHANGED;
	if (pc < step->start || pc >= step->end || (is_backward(motion) && step->frame_changed)) {
		TRY(pass_stubs(step));
		if (!motion_has_ended(motion) && motion_is_in_system_code(motion))
			TRY(pass_system_code(step, (struct caller_frame){ .level = INT64_MIN }));
		return motion_has_ended(motion) || step->done ? NULL : leave_range(step);
	}
	if (!is_backward(motion) || pc != step->start)
		return NULL;
	TRY(function_here(motion, &function));
	step->done = pc != image_function(step->image, function).start;
	return NULL;
}

static struct bkt_error *take_function_as_range(struct line_step *step)
{
	const struct observer *observer = step->motion->target->observer;
	function_id id;

	TRY(function_here(step->motion, &id));

	struct function function = image_function(step->image, id);
	if (!function.symbol)
		return error_new(BKT_ERROR_INVALID, "Cannot find bounds of current function");
	observer_notice(observer, "Single stepping until exit from function %s,",
			image_function_name(step->image, id));
	observer_notice(observer, "which has no line number information.");
	step->start = function.start;
	step->end = function.end;
	return NULL;
}

static struct bkt_error *begin_line_step(struct line_step *step)
{
	CLEANUP(line_info_deinit) struct line_info info = { 0 };

	TRY(read_line_info(step->motion, step->motion->here, &info));
	if (motion_is_in_system_code(step->motion))
		return NULL;
	if (!info.has_line)
		return take_function_as_range(step);

	size_t hidden = MIN(step->motion->target->hidden_inlines, info.calls.count);
	step->began_in_skip = named_inlined_skip(step->motion, step->motion->here,
						 step->motion->target->hidden_inlines);
	adopt_line(step, &info, hidden);
	step->start = info.line.start;
	step->end = hidden ? MIN(info.line.end, info.calls.items[hidden - 1].end) : info.line.end;
	return NULL;
}

/* Entering a function, or reaching the start of a row, can end a step within a skipped call. */
static struct bkt_error *check_stop(struct line_step *step)
{
	CLEANUP(line_info_deinit) struct line_info info = { 0 };

	TRY(read_line_info(step->motion, step->motion->here, &info));
	if (is_in_skipped_call(step, &info)) {
		step->done = step->enters_inlined = false;
		step->start = step->end = step->line = 0;
	}
	return NULL;
}

static struct bkt_error *extend_range_back(struct line_step *step)
{
	function_id id;

	TRY(function_here(step->motion, &id));
	step->start = image_function(step->image, id).start ?: step->start;
	return NULL;
}

static struct bkt_error *step_line(struct line_step *step)
{
	struct motion *motion = step->motion;

	TRY(begin_line_step(step));
	if (motion->move.kind == MOVE_PAST_LOOP && step->end)
		TRY(extend_range_back(step));
	while (!step->done && !motion_has_ended(motion)) {
		struct code_location from = motion->here;

		TRY(motion->ops->step(motion));
		if (!motion_has_ended(motion) && motion->change == FRAME_ENTERED)
			TRY(handle_subroutine(step, from));
		if (!motion_has_ended(motion) && !step->done)
			TRY(check_step_range(step));
		if (!motion_has_ended(motion) && step->done)
			TRY(check_stop(step));
	}
	return NULL;
}

/* Leaves the inlined call at ADDRESS that has INDEX others around it, in the present frame. */
static struct bkt_error *leave_inlined_call(struct motion *motion, uint64_t address, size_t index)
{
	CLEANUP(line_info_deinit) struct line_info info = { 0 };

	TRY(read_line_info(motion, (struct code_location){ address, motion->here.mapping }, &info));

	struct scope scope = scope_at(&info, info.calls.count - 1 - index);
	for (;;) {
		info.calls.count = 0;
		TRY(read_line_info(motion, motion->here, &info));
		if (!is_within_scope(&info, 0, scope))
			return NULL;
		TRY(step_over(motion));
		if (motion_has_ended(motion) || motion->change != FRAME_KEPT)
			return NULL;
	}
}

static struct bkt_error *finish_real_frame(struct motion *motion, const struct stack *stack,
					   size_t index)
{
	struct caller_frame caller;

	TRY(motion->ops->find_caller(motion, stack, index, &caller));
	return motion->ops->step_out(motion, caller);
}

static struct bkt_error *finish_frame(struct motion *motion, const struct stack *stack)
{
	const struct stack_frame *frames = stack->frames.items;
	size_t index = motion->move.frame;

	while (!has_inlined_frames(motion) && index < stack->frames.count &&
	       frames[index].kind == STACK_FRAME_INLINED)
		index++;
	if (index + 1 >= stack->frames.count)
		return error_new(BKT_ERROR_INVALID,
				 "\"finish\" not meaningful in the outermost frame.");
	if (frames[index].kind != STACK_FRAME_INLINED)
		return finish_real_frame(motion, stack, index);

	size_t innermost = index;
	size_t real = index;
	while (innermost > 0 && frames[innermost - 1].kind == STACK_FRAME_INLINED)
		innermost--;
	while (real + 1 < stack->frames.count && frames[real].kind == STACK_FRAME_INLINED)
		real++;
	if (innermost > 0)
		TRY(finish_real_frame(motion, stack, innermost - 1));
	if (motion_has_ended(motion))
		return NULL;
	return leave_inlined_call(motion, frames[index].location.address - frames[index].after_call,
				  real - index - 1);
}

static struct bkt_error *finish(struct motion *motion)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(motion_build_stack(motion, motion->move.frame, &stack));
	return finish_frame(motion, &stack);
}

static struct bkt_error *perform(struct motion *motion, struct line_step *step)
{
	enum move_kind kind = motion->move.kind;
	bool in_stub = false;

	if (kind == MOVE_CONTINUE)
		return motion->ops->proceed(motion);
	if (kind == MOVE_STEPI)
		return motion->ops->step(motion);

	step->began_in_linker = is_in_dynamic_linker(motion);
	TRY(is_in_stub(step, &in_stub));
	if (kind == MOVE_STEP || kind == MOVE_NEXT || kind == MOVE_PAST_LOOP)
		return step_line(step);
	if (motion->move.goal)
		TRY(motion_run_to_goal(motion));
	else
		TRY(kind == MOVE_NEXTI ? step_over(motion) : finish(motion));
	return is_backward(motion) ? pass_stubs(step) : NULL;
}

static struct bkt_error *visible_scope(struct motion *motion, struct scope *ret)
{
	CLEANUP(line_info_deinit) struct line_info info = { 0 };

	TRY(read_line_info(motion, motion->here, &info));
	*ret = scope_at(&info, has_inlined_frames(motion) ? motion->target->hidden_inlines
							  : info.calls.count);
	return NULL;
}

static struct bkt_error *compare_frames(struct motion *motion, struct line_step *step,
					function_id first_function)
{
	enum move_kind kind = motion->move.kind;
	size_t *hidden = &motion->target->hidden_inlines;
	function_id function;
	struct scope scope;

	if (kind == MOVE_CONTINUE || kind == MOVE_FINISH || motion->move.goal ||
	    motion_has_ended(motion))
		return NULL;
	if (kind == MOVE_STEPI || kind == MOVE_NEXTI)
		step->frame_changed |= motion->change != FRAME_KEPT;
	if (step->enters_inlined || shows_system_frame(motion, *hidden))
		*hidden = hidden_after_entering(motion, *hidden);
	TRY(function_here(motion, &function));
	TRY(visible_scope(motion, &scope));
	motion->result->in_same_frame = !step->frame_changed && function == first_function &&
					same_scope(scope, step->scope);
	return NULL;
}

bool target_move_is_live(const struct target *target, enum direction direction)
{
	return target_resumes_live(target, target->thread, direction);
}

static void warn_of_watchpoints(const struct target *target)
{
	vector_for_each(breakpoint, &target->breakpoints.list) {
		if (breakpoint->enabled && is_watchpoint(breakpoint))
			observer_notice(target->observer,
					"Watchpoint %u cannot stop this replay: that needs "
					"\"record full\".",
					breakpoint->number);
	}
}

static struct bkt_error *check_move(const struct target *target, struct move move)
{
	bool is_live = target_move_is_live(target, move.direction);

	if (!is_live && target_has_process(target) && !target_has_recording(target))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "Target native does not support this command.");
	if (!is_live && target_has_recording(target) && !target_has_values(target))
		warn_of_watchpoints(target);
	if (target->is_saved)
		return target_need_recording(target);
	if (is_live ? target_has_process(target) : target_has_recording(target))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "The program is not being run.");
}

static bool ends_by_instruction(struct move move)
{
	return move.kind == MOVE_STEPI || move.kind == MOVE_NEXTI ||
	       (move.kind == MOVE_FINISH && move.direction == BACKWARD);
}

/* Does MOVE once. Steps by instruction, which need no frames between them, it does COUNT times. */
static struct bkt_error *move_once(struct target *target, struct move move, uint64_t count,
				   struct move_result *ret)
{
	struct motion motion = {
		.ops = target_move_is_live(target, move.direction) ? &live_motion : &replay_motion,
		.target = target,
		.move = move,
		.result = ret,
		.thread = target->thread,
	};
	struct line_step step = { &motion, target->trace->image,
				  .enters_calls = move.kind == MOVE_STEP };
	function_id first_function = 0;

	*ret = (struct move_result){ MOVE_DONE };
	if (move.kind == MOVE_STEP && move.direction == FORWARD && target->hidden_inlines) {
		size_t hidden = target->hidden_inlines;

		error_free(target_code_location(target, &motion.here));
		target->hidden_inlines = hidden_after_entering(&motion, hidden);
		if (target->hidden_inlines < hidden)
			return NULL;
	}

	struct bkt_error *error = motion.ops->begin(&motion);
	if (error)
		return error_first(error, target_remove_breakpoints(target, OWNER_USER_WATCHPOINT));
	error = visible_scope(&motion, &step.scope);
	for (; !error && count > 0 && !motion_has_ended(&motion); count--)
		error = function_here(&motion, &first_function) ?: perform(&motion, &step);
	if (error && error->code == BKT_ERROR_INTERRUPTED) {
		error_free(TAKE(error));
		ret->end = MOVE_INTERRUPTED;
	}
	error = error_first(error, motion.ops->end ? motion.ops->end(&motion) : NULL);
	TRY(error_first(error, target_remove_breakpoints(target, OWNER_USER_WATCHPOINT)));
	target->hidden_inlines = 0;
	if (!ends_by_instruction(move) && (ret->end != MOVE_AT_BREAKPOINT || ret->hit.at_function))
		TRY(target_hide_inlines(target));
	return compare_frames(&motion, &step, first_function);
}

struct bkt_error *target_move(struct target *target, struct move move, struct move_result *ret)
{
	uint64_t count = MAX(move.count, 1);

	TRY(check_move(target, move));
	if (move.kind == MOVE_STEPI || move.kind == MOVE_NEXTI)
		return move_once(target, move, count, ret);

	do {
		TRY(move_once(target, move, 1, ret));
		move.frame = 0;
		if (ret->end == MOVE_DONE && target->hooks.interrupted &&
		    target->hooks.interrupted())
			ret->end = MOVE_INTERRUPTED;
	} while (--count > 0 && ret->end == MOVE_DONE);
	return NULL;
}
