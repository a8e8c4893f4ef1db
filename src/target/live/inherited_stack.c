#include "src/target/live/inherited_stack.h"

#include "replay/image/unwind.h"
#include "src/process/host.h"

enum {
	MOST_BYTES = 256 * 1024,
	MOST_CALLERS = 1024,
};

void inherited_stack_deinit(struct inherited_stack *stack)
{
	vector_deinit(&stack->bytes);
	vector_deinit(&stack->callers);
}

struct bkt_error *inherited_stack_copy(struct inherited_stack *stack, struct task *task)
{
	TRY(vector_reserve(&stack->bytes, MOST_BYTES));
	host_get_registers(task, &stack->registers);
	stack->address = host_sp(task);
	stack->bytes.count =
		process_read(task->process, stack->address, stack->bytes.items, MOST_BYTES);
	vector_shrink(&stack->bytes);
	return NULL;
}

static bool read_copy(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct inherited_stack *stack = context;
	uint64_t offset = address - stack->address;

	if (offset > stack->bytes.count || size > stack->bytes.count - offset)
		return false;
	memcpy(buffer, stack->bytes.items + offset, size);
	return true;
}

/* A history can show only calls this way, so a signal handler's frame is the last. */
static struct bkt_error *unwind(struct inherited_stack *stack, struct trace *trace)
{
	struct unwind_memory memory = { read_copy, stack };
	struct unwind_frame frame = { stack->registers };

	while (stack->callers.count < MOST_CALLERS) {
		struct unwind_step step = { 0 };
		enum unwind_status status = unwind_step(trace->image, &trace->space, trace->isa,
							&memory, &frame, &step);

		if (step.is_signal_frame && stack->callers.count)
			stack->callers.count--;
		if (status != UNWIND_OK || step.is_signal_frame)
			break;

		frame = step.caller;
		uint64_t pc = frame.registers.values[arch_of(trace->isa)->pc_register];
		const struct space_range *range = space_find(&trace->space, pc - 1);
		if (!range || !range->executable)
			break;
		TRY(vector_push(&stack->callers, (struct return_address){ pc, range->mapping }));
	}
	vector_deinit(&stack->bytes);
	return NULL;
}

struct bkt_error *inherited_stack_apply(struct inherited_stack *stack, struct trace *trace,
					struct history *history)
{
	if (stack->bytes.count)
		TRY(unwind(stack, trace));
	if (!stack->callers.count)
		return NULL;
	return history_set_first_callers(history, stack->callers.items, stack->callers.count);
}
