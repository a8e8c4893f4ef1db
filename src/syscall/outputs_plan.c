/* Applies a call's rule, before the call and after it. */
#include "src/syscall/outputs.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "src/syscall/outputs_rule.h"
#include "src/syscall/outputs_vectors.h"

_Static_assert((int)MAX_RULE_OUTPUTS <= (int)MAX_SYSCALL_OUTPUTS, "a plan is too small");

/* Beyond any buffer, and small enough that no size overflows. */
#define MAX_COUNT UINT32_MAX

static const struct syscall_rule *rule_of(const struct syscall *call, struct program_memory *memory)
{
	const struct syscall_rule *row = syscall_row(call->number);

	return row->choice ? syscall_choose_rule(row->choice, call->args, memory) : row;
}

/* The kernel refuses a count that is negative or that it cannot read, so those are 0. */
static uint64_t read_count(struct program_memory *memory, uint64_t address)
{
	int count;

	return address && program_read(memory, address, &count, sizeof(count)) && count > 0 ? count
											    : 0;
}

static uint64_t count_elements(const struct output_rule *rule, const uint64_t *args,
			       struct program_memory *memory)
{
	unsigned place = rule->count_place;

	switch ((enum count_source)rule->count_source) {
	case COUNT_ONE:
		break;
	case COUNT_LONG_ARG:
		return MIN(args[place], MAX_COUNT);
	case COUNT_INT_ARG:
		return (uint32_t)args[place];
	case COUNT_INT_AT:
		return read_count(memory, args[place]);
	case COUNT_ADDRESS_LENGTH_AT: {
		uint64_t length = read_count(memory, args[place]);

		return MIN(length, sizeof(struct sockaddr_storage));
	}
	case COUNT_INT_FIELD:
		return read_count(memory, args[rule->argument] + place);
	case COUNT_WORDS_FOR_BITS:
		return (int)args[place] > 0
			       ? howmany((uint32_t)args[place], CHAR_BIT * sizeof(long))
			       : 0;
	case COUNT_PAGES_IN_ARG:
		return MIN(howmany(args[place], SMALLEST_PAGE), MAX_COUNT);
	case COUNT_ONE_IF_SET:
		return args[place] != 0;
	}
	return 1;
}

static struct planned_output locate(const struct output_rule *rule, const uint64_t *args,
				    struct program_memory *memory)
{
	uint64_t address = args[rule->argument];

	if (address && rule->is_indirect &&
	    !program_read(memory, address + rule->pointer_offset, &address, sizeof(address)))
		address = 0;
	if (!address)
		return (struct planned_output){ 0 };
	return (struct planned_output){
		.address = address,
		.size = rule->header_size + rule->element_size * count_elements(rule, args, memory),
	};
}

/* Returns where the kernel is to write instead, or 0. */
static uint64_t redirect(const struct syscall_plan *plan, const struct output_rule *rule,
			 const struct planned_output *output, struct scratch *scratch)
{
	const uint64_t *args = plan->call.args;

	switch ((enum output_kind)rule->kind) {
	case OUTPUT_FILLED:
	case OUTPUT_RETURNED:
		return scratch_for_buffer(scratch, output->address, output->size);
	case OUTPUT_UPDATED:
		/* select() may get one set twice. */
		for (const struct planned_output *other = plan->outputs; other < output; other++) {
			if (other->address == output->address && other->size == output->size)
				return other->scratch;
		}
		return scratch_copy_twice(scratch, output);
	case OUTPUT_IOVECS:
		return iovecs_redirect(scratch, output, false);
	/* With MSG_TRUNC, TCP counts bytes that it has thrown away. */
	case OUTPUT_MSGHDR:
		return messages_redirect(scratch, &(struct messages){ *output, false },
					 args[rule->argument + 1] & MSG_TRUNC);
	case OUTPUT_MMSGHDRS:
		return messages_redirect(scratch, &(struct messages){ *output, true },
					 args[rule->count_place + 1] & MSG_TRUNC);
	case OUTPUT_NONE:
		break;
	}
	return 0;
}

static bool redirect_all(struct syscall_plan *plan, const struct syscall_rule *rule, size_t count,
			 struct scratch *scratch)
{
	for (size_t i = 0; i < count; i++) {
		struct planned_output *output = &plan->outputs[i];

		if (!output->size)
			continue;
		output->scratch = redirect(plan, &rule->outputs[i], output, scratch);
		if (!output->scratch)
			return false;
	}
	for (size_t i = 0; i < count; i++) {
		if (plan->outputs[i].scratch)
			plan->kernel_args[rule->outputs[i].argument] = plan->outputs[i].scratch;
	}
	return true;
}

enum syscall_handling syscall_prepare(struct syscall_plan *plan, struct program_memory *memory,
				      struct extent scratch)
{
	const struct syscall_rule *rule = rule_of(&plan->call, memory);
	size_t count = 0;

	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		plan->kernel_args[i] = plan->call.args[i];
	if (!rule->is_known)
		return HANDLING_UNKNOWN;
	for (; count < MAX_RULE_OUTPUTS && rule->outputs[count].kind; count++) {
		plan->outputs[count] = locate(&rule->outputs[count], plan->call.args, memory);
		if (rule->outputs[count].kind == OUTPUT_IOVECS &&
		    iovecs_overwrite_themselves(memory, &plan->outputs[count]))
			return HANDLING_UNKNOWN;
	}
	if (rule->handling != HANDLING_BLOCKING || !count || scratch.start == scratch.end)
		return rule->handling;
	if (redirect_all(plan, rule, count, &(struct scratch){ memory, scratch }))
		return HANDLING_BLOCKING;
	for (size_t i = 0; i < count; i++)
		plan->outputs[i].scratch = 0;
	return HANDLING_IN_PLACE;
}

static bool is_met(enum output_condition condition, long result)
{
	switch (condition) {
	case IF_SUCCESSFUL:
		return !syscall_failed(result);
	case IF_POSITIVE:
		return result > 0;
	case IF_INTERRUPTED:
		return result == -EINTR || syscall_asks_restart(result);
	case WHATEVER_THE_RESULT:
		break;
	}
	return true;
}

/* For the two kinds whose size the result tells. */
static bool finish_exact(const struct output_rule *rule, const struct planned_output *output,
			 struct program_memory *memory, long result)
{
	uint64_t size = output->size;

	if (syscall_failed(result)) {
		if (!output->scratch)
			program_note_readable(memory, output->address, size);
		return true;
	}
	if (rule->kind == OUTPUT_RETURNED)
		size = MIN(size, rule->header_size + rule->element_size * (uint64_t)result);
	if (output->scratch)
		return scratch_copy_back(memory, output->address, output->scratch, size);
	if (size)
		program_note_written(memory, output->address, size);
	if (size && size < output->size)
		program_note_rest(
			memory, (struct extent){ output->address, output->address + output->size },
			size, rule->is_file_data);
	return true;
}

/* Returns false if the program is to get EFAULT. */
static bool finish(const struct output_rule *rule, const struct planned_output *output,
		   struct program_memory *memory, long result)
{
	switch ((enum output_kind)rule->kind) {
	case OUTPUT_FILLED:
	case OUTPUT_RETURNED:
		return finish_exact(rule, output, memory, result);
	case OUTPUT_UPDATED:
		if (output->scratch)
			return scratch_copy_changes(memory, output->address, output->scratch,
						    output->scratch + output->size, output->size) ||
			       rule->may_be_read_only;
		program_note_readable(memory, output->address, output->size);
		break;
	case OUTPUT_IOVECS:
		if (syscall_failed(result))
			return output->scratch || iovecs_finish(memory, output, UINT64_MAX, false);
		return iovecs_finish(memory, output, result, rule->is_file_data);
	case OUTPUT_MSGHDR:
	case OUTPUT_MMSGHDRS:
		return messages_finish(memory,
				       &(struct messages){ *output, rule->kind == OUTPUT_MMSGHDRS },
				       result);
	case OUTPUT_NONE:
		break;
	}
	return true;
}

/* Whether the call may have written some of its outputs before it failed. */
static bool may_have_failed_halfway(const struct syscall_rule *rule, long result)
{
	if (result == -EFAULT)
		return true;
	/* A read may store its data, and only then find a bad length, block or signature. */
	return rule->handling != HANDLING_QUICK &&
	       (result == -EINVAL || result == -EIO || result == -ENOMEM || result == -EBADMSG);
}

long syscall_finish(const struct syscall_plan *plan, struct program_memory *memory, long result)
{
	const struct syscall_rule *rule = rule_of(&plan->call, memory);
	bool is_partial = may_have_failed_halfway(rule, result);
	bool is_good = true;

	for (size_t i = 0; i < MAX_RULE_OUTPUTS && rule->outputs[i].kind; i++) {
		const struct output_rule *output = &rule->outputs[i];

		if (plan->outputs[i].size && (is_partial || is_met(output->condition, result)))
			is_good &= finish(output, &plan->outputs[i], memory, result);
	}
	return is_good ? result : -EFAULT;
}

struct extent syscall_sent(const struct syscall *call, long result)
{
	if (result <= 0 || !syscall_row(call->number)->sends)
		return (struct extent){ 0 };
	return (struct extent){ call->args[1], call->args[1] + result };
}
