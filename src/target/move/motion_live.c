/* Moving a live process. All threads run while one is moved, and any of them can end the move. */
#include "src/target/move/motion.h"

#include "src/process/procfs.h"

enum {
	LONGEST_LONGJMP = 4096, /* In instructions, lazy binding included. */
};

/* Ways to leave a subroutine without returning from it. */
enum escape {
	ESCAPE_NONE,
	ESCAPE_CATCH,
	ESCAPE_LONGJMP,
};

struct trap {
	uint64_t address;
	enum escape escape;
};

typedef VECTOR(struct trap) trap_vector;

static uint64_t selected_sp(struct target *target)
{
	struct registers registers;

	live_get_registers(target->live, target_live_thread(target), &registers);
	return registers.values[arch_of(target->trace->isa)->sp_register];
}

static struct bkt_error *locate(struct target *target, struct live_thread *thread,
				struct code_location *ret)
{
	ret->address = live_pc(target->live, thread);
	if (!space_find(&target->trace->space, ret->address))
		TRY(live_update_space(target->live));
	ret->mapping = space_mapping_at(&target->trace->space, ret->address);
	return NULL;
}

static struct bkt_error *live_begin(struct motion *motion)
{
	struct target *target = motion->target;
	struct live_thread *thread = target_live_thread(target);

	if (!thread && motion->move.kind != MOVE_CONTINUE)
		return error_new(BKT_ERROR_INVALID,
				 "Cannot execute this command without a live selected thread.");
	hash_map_deinit(&target->positions);
	for (int signal = 1; signal < NSIG; signal++) {
		struct signal_policy policy = target->signals[signal];

		live_pass_signal(target->live, signal, policy.pass && !policy.print);
	}
	TRY(breakpoints_insert(target));
	if (!thread)
		return NULL;
	if (!motion->move.is_starting)
		live_skip_breakpoint(target->live, thread);
	if (motion->move.replaces_signal) {
		hash_map_remove(&target->pending_signals, thread->id);
		live_resume(target->live, thread, RESUME_CONTINUE, motion->move.signal);
	}
	return locate(target, thread, &motion->here);
}

static struct bkt_error *live_end(struct motion *motion)
{
	struct target *target = motion->target;

	if (target_has_process(target)) {
		TRY(live_stop_all(target->live));
		TRY(live_update_space(target->live));
		TRY(live_record_fetch(target->live, NULL));
	}

	bool is_kept = trace_find_thread(target->trace, target->thread);
	bool must_be_live = motion->result->end == MOVE_INTERRUPTED || !is_kept;
	if (!target_live_thread(target) && must_be_live && target_has_process(target) &&
	    live_thread_count(target->live))
		target->thread = live_thread_at(target->live, 0)->id;
	return NULL;
}

static void resume_threads(struct target *target, enum resume_mode selected_mode)
{
	for (size_t i = 0; i < live_thread_count(target->live); i++) {
		struct live_thread *thread = live_thread_at(target->live, i);
		int signal = (int)hash_map_get(&target->pending_signals, thread->id);

		if (thread->running)
			continue;
		hash_map_remove(&target->pending_signals, thread->id);
		live_resume(target->live, thread,
			    thread->id == target->thread ? selected_mode : RESUME_CONTINUE,
			    signal && target->signals[signal].pass ? signal : 0);
	}
}

static void end_with(struct motion *motion, enum move_end end, const struct live_event *event)
{
	motion->result->end = end;
	motion->result->value = event->value;
	if (event->thread_id)
		motion->target->thread = event->thread_id;
}

static struct bkt_error *take_signal(struct motion *motion, const struct live_event *event)
{
	struct target *target = motion->target;
	struct signal_policy policy = target->signals[event->value];
	struct signal_text text = signal_text(event->value);

	if (policy.stop)
		end_with(motion, MOVE_SIGNALLED, event);
	else if (policy.print)
		observer_notice(target->observer, "Program received signal %s, %s.", text.name,
				text.description);
	return hash_map_put(&target->pending_signals, event->thread_id, event->value);
}

static struct bkt_error *follow_new_code(struct target *target)
{
	TRY(live_stop_all(target->live));
	return target_has_process(target) ? breakpoints_insert(target) : NULL;
}

static struct bkt_error *follow_exec(struct motion *motion, const struct live_event *event)
{
	struct target *target = motion->target;
	AUTO_FREE char *path = procfs_program_path(event->tid);

	observer_notice(target->observer, "process %d is executing new program: %s", event->tid,
			path ?: "??");
	target->thread = event->thread_id;
	hash_map_deinit(&target->breakpoints.inserted);
	return follow_new_code(target);
}

/* THREAD has come to a new PC, which is left in *LOCATION. */
static struct bkt_error *check_breakpoints(struct motion *motion, uint32_t thread,
					   struct code_location *location)
{
	struct target *target = motion->target;

	TRY(locate(target, live_find_thread(target->live, thread), location));
	if (motion_arrive(motion, *location))
		target->thread = thread;
	else if (breakpoints_is_loader(&target->breakpoints, *location))
		TRY(follow_new_code(target));
	return NULL;
}

static void note_thread(struct target *target, const struct live_event *event)
{
	observer_notice(target->observer,
			event->kind == LIVE_NEW_THREAD ? "[New Thread %d.%d]"
						       : "[Thread %d.%d exited]",
			live_pid(target->live), event->tid);
	hash_map_remove(&target->pending_signals, event->thread_id);
}

static struct bkt_error *reach_limit(struct motion *motion, const struct live_event *event)
{
	struct target *target = motion->target;
	const struct run_hooks *hooks = &target->hooks;

	TRY(live_stop_all(target->live));
	if (!hooks->may_drop_history || !hooks->may_drop_history(hooks->context)) {
		end_with(motion, MOVE_AT_LIMIT, event);
		return NULL;
	}
	target->settings.stop_at_limit = false;
	return target_record_configure(target);
}

static struct bkt_error *handle_event(struct motion *motion, const struct live_event *event)
{
	struct target *target = motion->target;
	bool is_selected = event->thread_id == target->thread;
	struct code_location location;

	switch (event->kind) {
	case LIVE_STEPPED:
		/* A turn of a rep instruction does not come to its breakpoint again. */
		if (live_pc(target->live, target_live_thread(target)) == motion->here.address)
			return NULL;
		return check_breakpoints(motion, event->thread_id, &motion->here);
	case LIVE_BREAKPOINT:
		return check_breakpoints(motion, event->thread_id,
					 is_selected ? &motion->here : &location);
	case LIVE_SIGNAL:
		return take_signal(motion, event);
	case LIVE_EXEC:
		return follow_exec(motion, event);
	case LIVE_NEW_THREAD:
	case LIVE_THREAD_EXIT:
		note_thread(target, event);
		return NULL;
	case LIVE_LIMIT:
		return reach_limit(motion, event);
	case LIVE_EXITED:
		end_with(motion, MOVE_EXITED, event);
		return NULL;
	case LIVE_KILLED:
		end_with(motion, MOVE_KILLED, event);
		return NULL;
	default:
		return NULL;
	}
}

/*
 * Runs until the selected thread has stepped, has come to some breakpoint or has replaced the
 * program, which *RET tells, or until the motion ends.
 */
static struct bkt_error *run(struct motion *motion, enum resume_mode mode,
			     enum live_event_kind *ret)
{
	struct target *target = motion->target;
	struct live_event event;

	*ret = LIVE_NOTHING;
	while (!motion_has_ended(motion)) {
		if (target->hooks.interrupted && target->hooks.interrupted() &&
		    target_has_process(target)) {
			motion->result->end = MOVE_INTERRUPTED;
			break;
		}
		resume_threads(target, mode);
		TRY(live_wait(target->live, NULL, 0, -1, &event));
		TRY(handle_event(motion, &event));

		bool is_selected = event.thread_id == target->thread && target_live_thread(target);
		if (is_selected && (event.kind == LIVE_STEPPED || event.kind == LIVE_BREAKPOINT ||
				    event.kind == LIVE_EXEC)) {
			*ret = event.kind;
			break;
		}
	}
	return NULL;
}

static struct bkt_error *live_proceed(struct motion *motion)
{
	enum live_event_kind kind;

	while (!motion_has_ended(motion))
		TRY(run(motion, RESUME_CONTINUE, &kind));
	return NULL;
}

static struct insn insn_here(struct motion *motion)
{
	struct target *target = motion->target;
	uint64_t pc = motion->here.address;
	uint8_t code[MAX_INSN_SIZE];
	struct insn insn;

	size_t size = live_read_memory(target->live, pc, code, sizeof(code));
	return insn_decode(target->trace->isa, pc, code, size, &insn) ? insn : (struct insn){ 0 };
}

static struct bkt_error *live_step(struct motion *motion)
{
	struct target *target = motion->target;
	struct insn insn = insn_here(motion);
	int signal = (int)hash_map_get(&target->pending_signals, target->thread);
	enum live_event_kind kind;

	motion->caller = (struct caller_frame){ .address = motion->here.address + insn.size,
						.sp = selected_sp(target) };
	TRY(run(motion, RESUME_STEP, &kind));
	if (kind == LIVE_EXEC)
		return live_proceed(motion);

	bool is_next = motion->here.address == motion->caller.address;
	bool is_call = insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT;
	bool may_be_handler = signal && target->signals[signal].pass && !is_next;
	if (may_be_handler || insn.kind == INSN_RETURN)
		motion->change = FRAME_CHANGED;
	else
		motion->change = is_call && !is_next ? FRAME_ENTERED : FRAME_KEPT;
	return NULL;
}

static struct bkt_error *add_escape_traps(struct target *target, enum internal_breakpoint which,
					  enum escape escape, trap_vector *traps)
{
	const site_vector *sites;

	TRY(breakpoints_find_internal(&target->breakpoints, target->trace->image, which, &sites));
	vector_for_each(site, sites) {
		if (site_is_loaded(site, &target->trace->space))
			TRY(vector_push(traps, (struct trap){ site->location.address, escape }));
	}
	return NULL;
}

static struct bkt_error *list_traps(struct target *target, uint64_t address, trap_vector *traps)
{
	TRY(live_update_space(target->live));
	TRY(vector_push(traps, (struct trap){ address }));
	TRY(add_escape_traps(target, INTERNAL_CATCH, ESCAPE_CATCH, traps));
	TRY(add_escape_traps(target, INTERNAL_LONGJMP, ESCAPE_LONGJMP, traps));
	return add_escape_traps(target, INTERNAL_CHECKED_LONGJMP, ESCAPE_LONGJMP, traps);
}

/* Runs until the selected thread is at one of TRAPS, or as run() does. */
static struct bkt_error *run_to_traps(struct motion *motion, const trap_vector *traps,
				      enum live_event_kind *kind)
{
	struct live *live = motion->target->live;
	struct bkt_error *error = live_stop_all(live);
	size_t inserted = 0;

	while (!error && live_is_alive(live) && inserted < traps->count) {
		error = live_insert_breakpoint(live, traps->items[inserted].address);
		inserted += !error;
	}
	for (bool trapped = false; !error && !trapped;) {
		error = run(motion, RESUME_CONTINUE, kind);
		trapped = motion_has_ended(motion) || *kind == LIVE_EXEC;
		vector_for_each(trap, traps)
			trapped |= trap->address == motion->here.address;
	}

	error = error_first(error, live_stop_all(live));
	while (live_is_alive(live) && *kind != LIVE_EXEC && inserted > 0)
		error = error_first(error,
				    live_remove_breakpoint(live, traps->items[--inserted].address));
	return error;
}

/* It ends in an indirect jump, with the stack pointer above where it began. */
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

/* At a trap: sees whether the thread is out, or finds the CALLER at which it will be. */
static struct bkt_error *examine_trap(struct motion *motion, enum escape escape,
				      struct caller_frame *caller, bool *is_out)
{
	struct target *target = motion->target;
	struct caller_frame catcher = { 0 };

	if (escape == ESCAPE_LONGJMP)
		TRY(step_through_longjmp(motion));
	if (motion_has_ended(motion))
		return NULL;
	if (escape != ESCAPE_CATCH)
		*is_out = selected_sp(target) >= caller->sp;
	else if (stack_caller(target, target_live_thread(target), &catcher.address, &catcher.sp) &&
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
		enum live_event_kind kind = LIVE_NOTHING;
		enum escape escape = ESCAPE_NONE;

		traps.items[0].address = caller.address;
		TRY(run_to_traps(motion, &traps, &kind));
		if (kind != LIVE_BREAKPOINT || motion_has_ended(motion) ||
		    !target_live_thread(motion->target))
			return live_proceed(motion);
		vector_for_each(trap, &traps) {
			if (trap->address == motion->here.address)
				escape = trap->escape;
		}
		TRY(examine_trap(motion, escape, &caller, &is_out));
	}
	motion->change = selected_sp(motion->target) == caller_sp ? FRAME_KEPT : FRAME_CHANGED;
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
	.proceed = live_proceed,
	.find_caller = live_find_caller,
};
