#include "src/target/state/stack.h"

#include "replay/base/text.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"
#include "replay/image/unwind.h"
#include "src/target/execution/execution.h"
#include "src/target/state/outermost.h"

enum {
	FRAMES_BETWEEN_CHECKS = 4096,
	/* A function, and the PLT entry, PLT head and lazy binding that led to it. */
	MAX_FRAMES_IN_CALL = 4,
};

struct builder {
	struct target *target;
	struct stack *stack;
	size_t max_frames;
	size_t depth;
	bool done;
};

void stack_deinit(struct stack *stack)
{
	vector_deinit(&stack->frames);
}

static struct bkt_error *push_frame(struct builder *builder, struct stack_frame frame)
{
	struct stack *stack = builder->stack;

	if (stack->frames.count < builder->max_frames)
		return vector_push(&stack->frames, frame);
	stack->stop = STACK_HAS_MORE;
	builder->done = true;
	return NULL;
}

/* Adds the calls inlined at ADDRESS, and leaves FRAME at the line of the outermost. */
static struct bkt_error *push_inlined_frames(struct builder *builder, uint64_t address,
					     struct stack_frame *frame)
{
	AUTO_VECTOR inlined_call_vector calls = { 0 };
	size_t hidden = builder->depth == 0 ? builder->target->hidden_inlines : 0;

	TRY(image_inlined_at(builder->target->trace->image, frame->location.mapping, address,
			     &calls));
	for (size_t i = 0; i < calls.count; i++) {
		const struct inlined_call *call = &calls.items[i];
		struct stack_frame inlined = *frame;

		inlined.kind = STACK_FRAME_INLINED;
		inlined.name = call->name;
		inlined.short_name = image_inlined_short_name(builder->target->trace->image,
							      frame->location.mapping, call);
		if (i >= hidden)
			TRY(push_frame(builder, inlined));
		frame->line =
			(struct source_line){ call->call_file, call->call_path, call->call_line };
		frame->at_line_start = true;
	}
	return NULL;
}

/* Go's signal handler fakes a call from the instruction that was interrupted, not one before it. */
static bool is_interrupted(const struct builder *builder)
{
	const struct stack *stack = builder->stack;
	const char *callee = stack->frames.count ? vector_last(&stack->frames)->name : NULL;

	return callee && (text_starts_with(callee, "runtime.sigpanic") ||
			  strcmp(callee, "runtime.asyncPreempt") == 0);
}

static const char *short_frame_name(struct image *image, const struct stack_frame *frame)
{
	if (image_function(image, frame->function).symbol || strcmp(frame->name, "??") != 0)
		return image_function_short_name(image, frame->function);
	return image_module_offset(image, frame->location.mapping, frame->location.address)
		       ?: frame->name;
}

/* FRAME needs its kind, location and stack pointer, and whether it follows a call. */
static struct bkt_error *add_frame(struct builder *builder, struct stack_frame frame)
{
	struct image *image = builder->target->trace->image;
	bool was_interrupted = frame.kind != STACK_FRAME_TAIL_CALL && is_interrupted(builder);
	uint64_t address = frame.location.address - (frame.after_call && !was_interrupted);
	uint64_t limit;

	if (builder->depth % FRAMES_BETWEEN_CHECKS == FRAMES_BETWEEN_CHECKS - 1)
		TRY(observer_progress(builder->target->observer, "Unwinding", builder->depth, 0));
	frame.depth = builder->depth;
	TRY(image_function_at(image, frame.location.mapping, address, &frame.function, &limit));
	frame.name = image_function_frame_name(image, frame.function);
	frame.short_name = short_frame_name(image, &frame);
	if (frame.kind != STACK_FRAME_SIGNAL) {
		if (!image_line_at(image, frame.location.mapping, address, &frame.line))
			frame.line = (struct source_line){ 0 };
		frame.at_line_start =
			frame.line.is_statement && frame.line.start == frame.location.address;
		TRY(push_inlined_frames(builder, address, &frame));
	}
	TRY(push_frame(builder, frame));
	builder->depth++;

	const char *symbol = image_function(image, frame.function).symbol;
	builder->done |= symbol && strcmp(symbol, "main") == 0;
	return NULL;
}

static bool read_for_unwinder(void *state, uint64_t address, void *buffer, size_t size)
{
	return state_read_memory(*(struct thread_state *)state, address, buffer, size) == size;
}

static enum unwind_status unwind_once(struct thread_state state, const struct unwind_frame *frame,
				      struct unwind_step *ret)
{
	const struct trace *trace = state.target->trace;
	struct unwind_memory memory = { read_for_unwinder, &state };

	*ret = (struct unwind_step){ 0 };
	return unwind_step(trace->image, state_space(state), trace->isa, &memory, frame, ret);
}

static bool is_code(const struct space *space, uint64_t address)
{
	const struct space_range *range = space_find(space, address);

	return range && range->executable;
}

static enum stack_stop stop_of_status(enum unwind_status status)
{
	static const enum stack_stop stops[] = {
		[UNWIND_OUTERMOST] = STACK_WHOLE,
		[UNWIND_BAD_MEMORY] = STACK_BAD_MEMORY,
		[UNWIND_UNAVAILABLE] = STACK_UNAVAILABLE,
		[UNWIND_NO_PROGRESS] = STACK_CORRUPT,
	};

	return stops[status];
}

static struct bkt_error *unwind_stack(struct builder *builder, struct thread_state state,
				      bool *damaged)
{
	struct target *target = builder->target;
	const struct space *space = state_space(state);
	const struct arch *arch = arch_of(target->trace->isa);
	struct unwind_frame current = { 0 };
	struct unwind_step step;

	TRY(target_update_space(target));
	TRY(state_get_registers(state, &current.registers));
	for (;; current = step.caller) {
		enum unwind_status status = unwind_once(state, &current, &step);
		uint64_t pc = current.registers.values[arch->pc_register];
		struct stack_frame frame = {
			.kind = step.is_signal_frame ? STACK_FRAME_SIGNAL : STACK_FRAME_REAL,
			.location = { pc, space_mapping_at(space, pc - current.after_call) },
			.after_call = current.after_call,
			.sp = current.registers.values[arch->sp_register],
		};

		*damaged |= !is_code(space, pc - current.after_call);
		TRY(add_frame(builder, frame));
		if (builder->done)
			return NULL;
		if (status != UNWIND_OK) {
			builder->stack->stop = stop_of_status(status);
			builder->stack->bad_address = step.bad_address;
			*damaged |= status != UNWIND_OUTERMOST;
			return NULL;
		}
	}
}

static struct bkt_error *add_recorded_frame(struct builder *builder, const struct frame *recorded)
{
	struct stack_frame frame = {
		.location = { recorded->address, recorded->mapping },
		.after_call = frame_follows_call(recorded),
		.is_inherited = recorded->is_inherited,
	};

	if (recorded->kind == FRAME_TAIL_CALL && builder->target->hides_linkage &&
	    image_is_linkage(builder->target->trace->image, recorded->function)) {
		builder->depth++;
		return NULL;
	}
	if (recorded->kind == FRAME_INTERRUPTED) {
		TRY(push_frame(builder, (struct stack_frame){ STACK_FRAME_SIGNAL, frame.location,
							      .name = "??", .short_name = "??",
							      .depth = builder->depth }));
	}
	frame.kind = recorded->kind == FRAME_TAIL_CALL ? STACK_FRAME_TAIL_CALL : STACK_FRAME_REAL;
	return add_frame(builder, frame);
}

static void call_stack_deinit(struct call_stack *calls)
{
	vector_deinit(&calls->frames);
}

static bool has_faulted(struct target *target)
{
	const struct trace_thread *thread = trace_find_thread(target->trace, target->thread);
	int pending = target_stop_signal(target, target->thread);

	return pending == SIGSEGV || (thread && thread->signal == SIGSEGV);
}

/* After a return to a bad address, show the frames of the function that returned. */
static struct bkt_error *step_back_over_bad_return(struct builder *builder, struct cursor *cursor)
{
	struct entry entry;
	struct entry previous;

	TRY(target_known_entry(cursor, &entry));

	struct history_stats stats = history_stats(cursor->history);
	if (cursor->number != stats.end || cursor->number == stats.first ||
	    (entry.size && is_code(&builder->target->trace->space, entry.address)))
		return NULL;

	struct cursor before = { cursor->history, cursor->number - 1 };
	struct insn insn;
	TRY(cursor_read(before, &previous));
	if (previous.kind != ENTRY_INSN ||
	    !insn_decode(previous.isa, previous.address, previous.code, previous.size, &insn))
		return NULL;
	builder->stack->followed_bad_pointer =
		(insn.kind == INSN_CALL_INDIRECT || insn.kind == INSN_JUMP_INDIRECT) &&
		!is_code(&builder->target->trace->space, entry.address) &&
		has_faulted(builder->target);
	if (insn.kind != INSN_RETURN)
		return NULL;

	*cursor = before;
	builder->stack->returned_badly = true;
	return add_frame(builder,
			 (struct stack_frame){ .location = { entry.address, entry.mapping } });
}

static struct bkt_error *read_call_history(struct builder *builder)
{
	static const enum stack_stop stops[] = {
		[STACK_END_LIMIT] = STACK_HAS_MORE,      [STACK_END_HISTORY] = STACK_UNAVAILABLE,
		[STACK_END_OUTERMOST] = STACK_WHOLE,     [STACK_END_GAP] = STACK_BEHIND_GAP,
		[STACK_END_AMBIGUOUS] = STACK_AMBIGUOUS,
	};
	CLEANUP(call_stack_deinit) struct call_stack calls = { 0 };
	struct cursor cursor;

	builder->stack->from_history = true;
	TRY(target_cursor(builder->target, &cursor));
	TRY(step_back_over_bad_return(builder, &cursor));
	TRY(cursor_call_stack(cursor,
			      MIN(builder->max_frames, SIZE_MAX / MAX_FRAMES_IN_CALL) *
				      MAX_FRAMES_IN_CALL,
			      &calls));

	size_t used = 0;
	while (used < calls.frames.count && !builder->done)
		TRY(add_recorded_frame(builder, &calls.frames.items[used++]));

	if (!builder->done &&
	    (calls.end != STACK_END_HISTORY ||
	     !calls_reach_outermost(builder->target->trace, cursor.history, &calls)))
		builder->stack->stop = stops[calls.end];
	return NULL;
}

/* Prefers the history to a damaged stack, unless only the stack knows of a caller. */
static struct bkt_error *repair_stack(struct target *target, size_t max_frames, struct stack *stack)
{
	CLEANUP(stack_deinit) struct stack recorded = { .replaces_damaged = true };
	struct builder builder = { target, &recorded, max_frames };

	TRY(read_call_history(&builder));
	if (recorded.frames.count < MIN(stack->frames.count, 2))
		return NULL;

	struct stack damaged = *stack;
	*stack = recorded;
	recorded = damaged;
	return NULL;
}

struct bkt_error *stack_build(struct target *target, size_t max_frames, struct stack *ret)
{
	struct thread_state state = target_thread_state(target, target->thread);
	struct builder builder = { target, ret, MAX(max_frames, 1) };
	bool damaged = false;

	stack_deinit(ret);
	*ret = (struct stack){ 0 };
	if (!target_thread_is_live(target, target->thread) && !target_has_recording(target))
		return error_new(BKT_ERROR_NOT_FOUND, "No stack.");
	if (!state_has_values(state))
		return read_call_history(&builder);

	TRY(unwind_stack(&builder, state, &damaged));
	if (!damaged || !target_has_recording(target))
		return NULL;
	return repair_stack(target, builder.max_frames, ret);
}

bool stack_lacks_callers(const struct stack *stack, struct history *history)
{
	return stack->stop == STACK_UNAVAILABLE && history_stats(history).loss != HISTORY_WHOLE &&
	       strcmp(vector_last(&stack->frames)->name, "main") != 0;
}

struct bkt_error *stack_registers(struct target *target, const struct stack *stack,
				  const struct stack_frame *frame, struct registers *ret)
{
	struct thread_state state = target_thread_state(target, target->thread);
	unsigned pc = arch_of(target->trace->isa)->pc_register;
	struct unwind_frame current = { 0 };
	struct unwind_step step;

	TRY(state_get_registers(state, &current.registers));
	for (size_t depth = 0; depth < frame->depth; depth++, current = step.caller) {
		if (stack->from_history || unwind_once(state, &current, &step) != UNWIND_OK) {
			current.registers.known = (uint64_t)1 << pc;
			current.registers.values[pc] = frame->location.address;
			break;
		}
	}
	*ret = current.registers;
	return NULL;
}

bool stack_caller(struct thread_state state, uint64_t *pc, uint64_t *sp)
{
	const struct arch *arch = arch_of(state.target->trace->isa);
	struct unwind_frame current = { 0 };
	struct unwind_step step;

	error_free(state_get_registers(state, &current.registers));
	if (unwind_once(state, &current, &step) != UNWIND_OK)
		return false;
	*pc = step.caller.registers.values[arch->pc_register];
	*sp = step.caller.registers.values[arch->sp_register];
	return true;
}
