/* Moving a live process. All threads run while one is moved, and any of them can end the move. */
#include "src/target/move/motion.h"

#include "replay/image/readable/own_entries.h"
#include "src/target/execution/catch.h"
#include "src/target/move/skipping.h"
#include "src/target/program.h"
#include "src/target/raw_breakpoint.h"

enum {
	LONGEST_LONGJMP = 4096, /* In instructions, lazy binding included. */
	/* Most calls of skipped code end within so many steps, and need no breakpoints. */
	SHORT_CALL_STEPS = 500,
	/* In a file with more functions than this, a longer call runs its callbacks without a stop.
	 */
	MAX_CALLBACK_TRAPS = 10000,
	MAX_SKIPPED_FRAMES = 1024,
};

/* Ways to leave a subroutine without returning from it. */
enum nonlocal_exit {
	NONLOCAL_NONE,
	NONLOCAL_CATCH,
	NONLOCAL_LONGJMP,
};

struct trap {
	uint64_t address;
	enum nonlocal_exit exit_kind;
};

typedef VECTOR(struct trap) trap_vector;

static struct thread_state selected_state(struct target *target)
{
	return target_thread_state(target, target->thread);
}

static uint64_t selected_sp(struct target *target)
{
	return state_sp(selected_state(target));
}

static bool selected_is_live(const struct target *target)
{
	return target_thread_is_live(target, target->thread);
}

/* Unlike state_locate(), it reads the process's mappings only if the PC is in none that we know. */
static struct bkt_error *locate(struct target *target, uint32_t id, struct code_location *ret)
{
	ret->address = state_pc(target_thread_state(target, id));
	if (!space_find(&target->trace->space, ret->address))
		TRY(target_update_space(target));
	ret->mapping = space_mapping_at(&target->trace->space, ret->address);
	return NULL;
}

static struct bkt_error *resume_thread(struct motion *motion, uint32_t id, bool single_step,
				       int signal)
{
	struct resume_request request = { id, FORWARD, .signal = signal };

	if (id == motion->target->thread) {
		request.single_step = single_step;
		request.at_pc = motion->at_pc;
		motion->at_pc = SKIP_REPORTED_BREAKPOINT;
	}
	return target_resume(motion->target, &request);
}

static struct bkt_error *live_begin(struct motion *motion)
{
	struct target *target = motion->target;

	if (!selected_is_live(target) && motion->move.kind != MOVE_CONTINUE)
		return error_new(BKT_ERROR_INVALID,
				 "Cannot execute this command without a live selected thread.");
	target_stop_replaying(target);
	TRY(target_follow_fork(target));
	TRY(target_insert_catchpoints(target));
	TRY(motion_prepare(motion));
	TRY(target_insert_user_breakpoints(target));
	if (!selected_is_live(target))
		return NULL;
	if (!motion->move.is_starting)
		motion->at_pc = SKIP_BREAKPOINT;
	TRY(locate(target, target->thread, &motion->here));
	if (!motion->move.replaces_signal)
		return NULL;
	return resume_thread(motion, target->thread, false, motion->move.signal);
}

static struct bkt_error *live_end(struct motion *motion)
{
	struct target *target = motion->target;
	const thread_ids_vector *threads;

	TRY(target_stop_all(target));
	TRY(target_remove_breakpoints(target, OWNER_MOVE));
	TRY(target_update_space(target));
	TRY(target_record_fetch(target));
	TRY(target_current_threads(target, &threads));

	bool is_kept = trace_find_thread(target->trace, target->thread);
	bool must_be_live = motion->result->end == MOVE_INTERRUPTED || !is_kept;
	if (!selected_is_live(target) && must_be_live && threads->count)
		target->thread = threads->items[0].id;
	return NULL;
}

/* The signal that the thread gets when it is resumed, or 0. */
static int signal_to_pass(const struct target *target, uint32_t id)
{
	int signal = target_stop_signal(target, id);

	return signal && target->signals[signal].pass ? signal : 0;
}

static struct bkt_error *resume_threads(struct motion *motion, bool single_step)
{
	const thread_ids_vector *threads;

	TRY(target_current_threads(motion->target, &threads));
	vector_for_each(thread, threads)
		TRY(resume_thread(motion, thread->id, single_step,
				  signal_to_pass(motion->target, thread->id)));
	return NULL;
}

static struct bkt_error *follow_new_code(struct target *target)
{
	TRY(target_stop_all(target));
	return target_has_process(target) ? target_insert_user_breakpoints(target) : NULL;
}

/* As in GDB, a fork that stops the move is followed only by the next one. */
static struct bkt_error *check_catchpoints(struct motion *motion, enum caught_event caught,
					   const struct target_event *event)
{
	struct breakpoint_hit hit = target_hit_catchpoints(motion->target, caught, event->value);

	if (!hit.number)
		return target_follow_fork(motion->target);
	motion->result->hit = hit;
	motion_end_with(motion, MOVE_AT_BREAKPOINT, event);
	return NULL;
}

static struct bkt_error *follow_exec(struct motion *motion, const struct target_event *event)
{
	struct target *target = motion->target;
	AUTO_FREE char *path = target_running_program(target);

	observer_notice(target->observer, "process %d is executing new program: %s", event->tid,
			path ?: "??");
	target->thread = event->thread_id;
	TRY(follow_new_code(target));
	return target_has_process(target) ? motion_prepare(motion) : NULL;
}

/* THREAD has come to a new PC, which is left in *LOCATION. */
static struct bkt_error *check_breakpoints(struct motion *motion, uint32_t thread,
					   struct code_location *location)
{
	struct target *target = motion->target;

	TRY(locate(target, thread, location));
	if (motion_arrive(motion, thread, *location))
		target->thread = thread;
	else if (breakpoints_is_loader(&target->breakpoints, *location))
		TRY(follow_new_code(target));
	return NULL;
}

static void note_thread(struct target *target, const struct target_event *event)
{
	observer_notice(target->observer,
			event->kind == TARGET_NEW_THREAD ? "[New Thread %d.%d]"
							 : "[Thread %d.%d exited]",
			target_pid(target), event->tid);
}

static struct bkt_error *reach_limit(struct motion *motion, const struct target_event *event)
{
	struct target *target = motion->target;
	const struct run_hooks *hooks = &target->hooks;

	TRY(target_stop_all(target));
	if (!hooks->may_drop_history || !hooks->may_drop_history(hooks->context)) {
		motion_end_with(motion, MOVE_AT_LIMIT, event);
		return NULL;
	}
	target->settings.stop_at_limit = false;
	return target_record_configure(target);
}

static struct bkt_error *handle_event(struct motion *motion, const struct target_event *event)
{
	struct target *target = motion->target;
	bool is_selected = event->thread_id == target->thread;
	struct code_location location;

	switch (event->kind) {
	case TARGET_STEPPED:
		/* A turn of a rep instruction does not come to its breakpoint again. */
		if (state_pc(selected_state(target)) == motion->here.address)
			return NULL;
		return check_breakpoints(motion, event->thread_id, &motion->here);
	case TARGET_BREAKPOINT:
		return check_breakpoints(motion, event->thread_id,
					 is_selected ? &motion->here : &location);
	case TARGET_WATCHPOINT:
		motion_take_access(motion, event);
		return is_selected ? locate(target, event->thread_id, &motion->here) : NULL;
	case TARGET_SIGNAL:
		motion_take_signal(motion, event);
		return NULL;
	case TARGET_EXEC:
		TRY(follow_exec(motion, event));
		return check_catchpoints(motion, CAUGHT_EXEC, event);
	case TARGET_FORKED:
		return check_catchpoints(motion, CAUGHT_FORK, event);
	case TARGET_VFORKED:
		return check_catchpoints(motion, CAUGHT_VFORK, event);
	case TARGET_SYSCALL_ENTRY:
		return check_catchpoints(motion, CAUGHT_SYSCALL, event);
	case TARGET_SYSCALL_RETURN:
		return check_catchpoints(motion, CAUGHT_SYSCALL_RETURN, event);
	case TARGET_NEW_THREAD:
	case TARGET_THREAD_EXIT:
		note_thread(target, event);
		return NULL;
	case TARGET_LIMIT:
		return reach_limit(motion, event);
	case TARGET_EXITED:
		motion_end_with(motion, MOVE_EXITED, event);
		return NULL;
	case TARGET_KILLED:
		motion_end_with(motion, MOVE_KILLED, event);
		return NULL;
	default:
		return NULL;
	}
}

/*
 * Runs until the selected thread has stepped, has come to some breakpoint or has replaced the
 * program, which *RET tells, or until the motion ends.
 */
static struct bkt_error *run(struct motion *motion, bool single_step, enum target_event_kind *ret)
{
	struct target *target = motion->target;
	struct target_event event;

	*ret = TARGET_NOTHING;
	while (!motion_has_ended(motion)) {
		if (target->hooks.interrupted && target->hooks.interrupted() &&
		    target_has_process(target)) {
			motion->result->end = MOVE_INTERRUPTED;
			break;
		}
		TRY(resume_threads(motion, single_step));
		TRY(target_wait(&target, 1, NULL, &event));
		TRY(handle_event(motion, &event));
		if (event.kind == TARGET_WATCHPOINT && single_step)
			event.kind = TARGET_STEPPED;

		bool is_selected = event.thread_id == target->thread && selected_is_live(target);
		if (is_selected && (event.kind == TARGET_STEPPED ||
				    event.kind == TARGET_BREAKPOINT || event.kind == TARGET_EXEC)) {
			*ret = event.kind;
			break;
		}
	}
	return NULL;
}

static struct bkt_error *insert_goal(struct target *target)
{
	if (!target->breakpoints.goal)
		return NULL;
	TRY(target_stop_all(target));
	vector_for_each(site, target->breakpoints.goal) {
		struct raw_breakpoint raw = { .owner = OWNER_MOVE,
					      .address = site->location.address };

		if (site_is_loaded(site, &target->trace->space))
			TRY(target_insert_breakpoint(target, raw));
	}
	return NULL;
}

static struct bkt_error *live_proceed(struct motion *motion)
{
	enum target_event_kind kind;

	if (!motion_has_ended(motion))
		TRY(insert_goal(motion->target));
	while (!motion_has_ended(motion))
		TRY(run(motion, false, &kind));
	return NULL;
}

static struct insn insn_here(struct motion *motion)
{
	struct target *target = motion->target;
	uint64_t pc = motion->here.address;
	uint8_t code[MAX_INSN_SIZE];
	struct insn insn;

	size_t size = target_read_memory(target, pc, code, sizeof(code));
	return insn_decode(target->trace->isa, pc, code, size, &insn) ? insn : (struct insn){ 0 };
}

static struct bkt_error *live_step(struct motion *motion)
{
	struct target *target = motion->target;
	struct insn insn = insn_here(motion);
	int signal = signal_to_pass(target, target->thread);
	enum target_event_kind kind;

	motion->caller = (struct caller_frame){ .address = motion->here.address + insn.size,
						.sp = selected_sp(target) };
	TRY(run(motion, true, &kind));
	if (kind == TARGET_EXEC)
		return live_proceed(motion);

	bool is_next = motion->here.address == motion->caller.address;
	bool is_call = insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT;
	bool may_be_handler = signal && !is_next;
	if (may_be_handler || insn.kind == INSN_RETURN)
		motion->change = FRAME_CHANGED;
	else
		motion->change = is_call && !is_next ? FRAME_ENTERED : FRAME_KEPT;
	return NULL;
}

static struct bkt_error *add_exit_traps(struct target *target, enum internal_breakpoint which,
					enum nonlocal_exit exit_kind, trap_vector *traps)
{
	const site_vector *sites;

	TRY(breakpoints_find_internal(&target->breakpoints, target->trace->image, which, &sites));
	vector_for_each(site, sites) {
		if (site_is_loaded(site, &target->trace->space))
			TRY(vector_push(traps, (struct trap){ site->location.address, exit_kind }));
	}
	return NULL;
}

static struct bkt_error *list_traps(struct target *target, uint64_t address, trap_vector *traps)
{
	TRY(target_update_space(target));
	TRY(vector_push(traps, (struct trap){ address }));
	TRY(add_exit_traps(target, INTERNAL_CATCH, NONLOCAL_CATCH, traps));
	TRY(add_exit_traps(target, INTERNAL_LONGJMP, NONLOCAL_LONGJMP, traps));
	return add_exit_traps(target, INTERNAL_CHECKED_LONGJMP, NONLOCAL_LONGJMP, traps);
}

/* Runs until the selected thread is at one of TRAPS, or as run() does. */
static struct bkt_error *run_to_traps(struct motion *motion, const trap_vector *traps,
				      enum target_event_kind *kind)
{
	struct target *target = motion->target;
	struct bkt_error *error = target_stop_all(target) ?: insert_goal(target);

	for (size_t i = 0; !error && i < traps->count; i++) {
		struct raw_breakpoint raw = { .owner = OWNER_MOVE,
					      .address = traps->items[i].address };

		error = target_insert_breakpoint(target, raw);
	}
	for (bool trapped = false; !error && !trapped;) {
		error = run(motion, false, kind);
		trapped = motion_has_ended(motion) || *kind == TARGET_EXEC;
		vector_for_each(trap, traps)
			trapped |= trap->address == motion->here.address;
	}

	error = error_first(error, target_stop_all(target));
	return error_first(error, target_remove_breakpoints(target, OWNER_MOVE));
}

/* longjmp() ends in an indirect jump, with the stack pointer above where it began. */
static struct bkt_error *step_through_longjmp(struct motion *motion)
{
	uint64_t first_sp = selected_sp(motion->target);

	for (unsigned steps = 0; steps < LONGEST_LONGJMP; steps++) {
		bool jumps = insn_here(motion).kind == INSN_JUMP_INDIRECT;

		TRY(live_step(motion));
		if (motion_has_ended(motion) || (jumps && selected_sp(motion->target) > first_sp))
			break;
	}
	return NULL;
}

/* At a trap: sets *IS_OUT, or moves *CALLER out to the frame that catches an exception. */
static struct bkt_error *examine_trap(struct motion *motion, enum nonlocal_exit exit_kind,
				      struct caller_frame *caller, bool *is_out)
{
	struct target *target = motion->target;
	struct caller_frame catcher = { 0 };

	if (exit_kind == NONLOCAL_LONGJMP)
		TRY(step_through_longjmp(motion));
	if (motion_has_ended(motion))
		return NULL;
	if (exit_kind != NONLOCAL_CATCH)
		*is_out = selected_sp(target) >= caller->sp;
	else if (stack_caller(selected_state(target), &catcher.address, &catcher.sp) &&
		 catcher.sp >= caller->sp)
		*caller = catcher;
	return NULL;
}

static struct bkt_error *live_step_out(struct motion *motion, struct caller_frame caller)
{
	AUTO_VECTOR trap_vector traps = { 0 };
	uint64_t caller_sp = caller.sp;
	bool is_out = false;

	TRY(list_traps(motion->target, caller.address, &traps));
	while (!is_out) {
		enum target_event_kind kind = TARGET_NOTHING;
		enum nonlocal_exit exit_kind = NONLOCAL_NONE;

		traps.items[0].address = caller.address;
		TRY(run_to_traps(motion, &traps, &kind));
		if (kind != TARGET_BREAKPOINT || motion_has_ended(motion) ||
		    !selected_is_live(motion->target))
			return live_proceed(motion);
		vector_for_each(trap, &traps) {
			if (trap->address == motion->here.address)
				exit_kind = trap->exit_kind;
		}
		TRY(examine_trap(motion, exit_kind, &caller, &is_out));
	}
	motion->change = selected_sp(motion->target) == caller_sp ? FRAME_KEPT : FRAME_CHANGED;
	return NULL;
}

static struct bkt_error *add_callback_traps(struct motion *motion, mapping_id mapping,
					    trap_vector *traps)
{
	bool skips_more = skip_list_has(motion->move.skips, SKIP_NAMED);
	const u64_vector *entries;

	TRY(image_own_entries(motion->target->trace->image, mapping, &entries));
	if (entries->count > MAX_CALLBACK_TRAPS)
		return NULL;
	vector_for_each(address, entries) {
		if (!skips_more ||
		    !skips_all_at(motion, (struct code_location){ *address, mapping }))
			TRY(vector_push(traps, (struct trap){ *address }));
	}
	return NULL;
}

/* Where skipped code can return to other code, and where it can call that. */
static struct bkt_error *list_unskipped_traps(struct motion *motion, trap_vector *traps)
{
	struct target *target = motion->target;
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	mapping_id previous = 0;

	TRY(stack_build(target, MAX_SKIPPED_FRAMES, &stack));
	vector_for_each(frame, &stack.frames) {
		if (frame->kind == STACK_FRAME_REAL && !skips_all_at(motion, frame->location)) {
			TRY(list_traps(target, frame->location.address, traps));
			break;
		}
	}
	vector_for_each(range, &target->trace->space.ranges) {
		if (!range->executable || range->mapping == previous)
			continue;
		TRY(add_callback_traps(motion, range->mapping, traps));
		previous = range->mapping;
	}
	return NULL;
}

static struct bkt_error *run_to_unskipped(struct motion *motion)
{
	AUTO_VECTOR trap_vector traps = { 0 };
	enum target_event_kind kind = TARGET_NOTHING;

	TRY(target_stop_all(motion->target));
	TRY(list_unskipped_traps(motion, &traps));
	TRY(run_to_traps(motion, &traps, &kind));
	if (kind != TARGET_BREAKPOINT || motion_has_ended(motion) ||
	    !selected_is_live(motion->target))
		return live_proceed(motion);
	vector_for_each(trap, &traps) {
		if (trap->address == motion->here.address && trap->exit_kind == NONLOCAL_LONGJMP)
			return step_through_longjmp(motion);
	}
	return NULL;
}

static struct bkt_error *live_pass_skipped(struct motion *motion, struct caller_frame caller)
{
	for (unsigned steps = 0; !motion_has_ended(motion) && skips_all_at(motion, motion->here);
	     steps++)
		TRY(steps < SHORT_CALL_STEPS ? live_step(motion) : run_to_unskipped(motion));
	if (motion_has_ended(motion))
		return NULL;

	bool is_back =
		motion->here.address == caller.address && selected_sp(motion->target) == caller.sp;

	motion->change = is_back ? FRAME_KEPT : FRAME_CHANGED;
	return NULL;
}

static struct bkt_error *live_find_caller(struct motion *motion, const struct stack *stack,
					  size_t index, struct caller_frame *ret)
{
	const struct stack_frame *caller = &stack->frames.items[index + 1];

	if (stack->from_history)
		return error_new(BKT_ERROR_INVALID,
				 "The stack is damaged: there is no caller to return to.");
	*ret = (struct caller_frame){ .address = caller->location.address, .sp = caller->sp };
	return NULL;
}

const struct motion_ops live_motion = {
	.begin = live_begin,
	.end = live_end,
	.step = live_step,
	.step_out = live_step_out,
	.pass_skipped = live_pass_skipped,
	.proceed = live_proceed,
	.find_caller = live_find_caller,
};
