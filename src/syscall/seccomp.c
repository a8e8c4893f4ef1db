#include "src/syscall/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#ifdef __x86_64__
#define HOST_AUDIT_ARCH AUDIT_ARCH_X86_64
#else
#define HOST_AUDIT_ARCH AUDIT_ARCH_AARCH64
#endif

enum {
	WORD_BITS = 32
};

/* The classic BPF machine that a filter runs on. */
struct machine {
	struct seccomp_data data;
	unsigned unknown_args;
	uint32_t accumulator;
	uint32_t index;
	uint32_t memory[BPF_MEMWORDS];
};

void seccomp_filters_deinit(struct seccomp_filters *filters)
{
	vector_for_each(filter, &filters->list)
		free(filter->rules);
	vector_deinit(&filters->list);
}

struct bkt_error *seccomp_filters_add(struct seccomp_filters *filters, struct seccomp_filter filter)
{
	struct bkt_error *error = vector_push(&filters->list, filter);

	if (error)
		free(filter.rules);
	return error;
}

struct bkt_error *seccomp_filters_copy(struct seccomp_filters *to,
				       const struct seccomp_filters *from)
{
	vector_for_each(filter, &from->list) {
		AUTO_VECTOR VECTOR(struct sock_filter) rules = { 0 };

		TRY(vector_append(&rules, filter->rules, filter->count));
		TRY(seccomp_filters_add(
			to, (struct seccomp_filter){ TAKE(rules.items), filter->count }));
	}
	return NULL;
}

void seccomp_filters_settle(struct seccomp_filters *filters, pid_t installer, bool installed)
{
	for (size_t i = filters->list.count; i-- > 0;) {
		struct seccomp_filter *filter = &filters->list.items[i];

		if (filter->installer != installer)
			continue;
		filter->installer = 0;
		if (!installed) {
			free(filter->rules);
			vector_remove(&filters->list, i, 1);
		}
	}
}

static bool loads_caller(struct sock_filter rule)
{
	return rule.code == (BPF_LD | BPF_W | BPF_ABS) &&
	       rule.k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t);
}

/* These return false where the result is unknown, or the kernel would have refused the filter. */
static bool load(const struct machine *machine, struct sock_filter rule, uint32_t *ret)
{
	size_t first_arg = offsetof(struct seccomp_data, args);

	switch (BPF_MODE(rule.code)) {
	case BPF_IMM:
		*ret = rule.k;
		return true;
	case BPF_LEN:
		*ret = sizeof(machine->data);
		return true;
	case BPF_MEM:
		*ret = machine->memory[rule.k % BPF_MEMWORDS];
		return true;
	case BPF_ABS:
		if (rule.k > sizeof(machine->data) - sizeof(*ret) || loads_caller(rule))
			return false;
		memcpy(ret, (const char *)&machine->data + rule.k, sizeof(*ret));
		return rule.k < first_arg ||
		       !(machine->unknown_args >> (rule.k - first_arg) / sizeof(uint64_t) & 1);
	default:
		return false;
	}
}

static bool calculate(unsigned operation, uint32_t *value, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		*value += operand;
		return true;
	case BPF_SUB:
		*value -= operand;
		return true;
	case BPF_MUL:
		*value *= operand;
		return true;
	case BPF_DIV:
		*value /= operand ?: 1;
		return operand != 0;
	case BPF_AND:
		*value &= operand;
		return true;
	case BPF_OR:
		*value |= operand;
		return true;
	case BPF_XOR:
		*value ^= operand;
		return true;
	case BPF_LSH:
		*value <<= operand % WORD_BITS;
		return true;
	case BPF_RSH:
		*value >>= operand % WORD_BITS;
		return true;
	case BPF_NEG:
		*value = -*value;
		return true;
	default:
		return false;
	}
}

static uint32_t jump_distance(struct sock_filter rule, uint32_t value, uint32_t operand)
{
	switch (BPF_OP(rule.code)) {
	case BPF_JEQ:
		return value == operand ? rule.jt : rule.jf;
	case BPF_JGT:
		return value > operand ? rule.jt : rule.jf;
	case BPF_JGE:
		return value >= operand ? rule.jt : rule.jf;
	case BPF_JSET:
		return value & operand ? rule.jt : rule.jf;
	default:
		return rule.k;
	}
}

static bool execute(struct machine *machine, struct sock_filter rule, size_t *next)
{
	uint32_t operand = BPF_SRC(rule.code) == BPF_X ? machine->index : rule.k;

	switch (BPF_CLASS(rule.code)) {
	case BPF_LD:
		return load(machine, rule, &machine->accumulator);
	case BPF_LDX:
		return load(machine, rule, &machine->index);
	case BPF_ST:
		machine->memory[rule.k % BPF_MEMWORDS] = machine->accumulator;
		return true;
	case BPF_STX:
		machine->memory[rule.k % BPF_MEMWORDS] = machine->index;
		return true;
	case BPF_ALU:
		return calculate(BPF_OP(rule.code), &machine->accumulator, operand);
	case BPF_JMP:
		*next += jump_distance(rule, machine->accumulator, operand);
		return true;
	default:
		if (BPF_MISCOP(rule.code) == BPF_TAX)
			machine->index = machine->accumulator;
		else
			machine->accumulator = machine->index;
		return true;
	}
}

static bool filter_allows(const struct seccomp_filter *filter, struct machine machine)
{
	for (size_t next = 0; next < filter->count;) {
		struct sock_filter rule = filter->rules[next++];

		if (BPF_CLASS(rule.code) == BPF_RET) {
			uint32_t result =
				BPF_RVAL(rule.code) == BPF_A ? machine.accumulator : rule.k;
			uint32_t action = result & SECCOMP_RET_ACTION_FULL;

			return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
		}
		if (!execute(&machine, rule, &next))
			break;
	}
	return false;
}

bool seccomp_allows(const struct seccomp_filters *filters, const struct syscall *call,
		    unsigned unknown_args)
{
	struct machine machine = { { (int)call->number, HOST_AUDIT_ARCH }, unknown_args };

	memcpy(machine.data.args, call->args, sizeof(machine.data.args));
	vector_for_each(filter, &filters->list) {
		if (!filter_allows(filter, machine))
			return false;
	}
	return true;
}

bool seccomp_checks_caller(const struct seccomp_filters *filters)
{
	vector_for_each(filter, &filters->list) {
		for (size_t i = 0; i < filter->count; i++) {
			if (loads_caller(filter->rules[i]))
				return true;
		}
	}
	return false;
}

/* With all ones for arguments, each call that we use fails and does nothing. */
static bool kills_a_child(long number)
{
	const long invalid = -1;
	int status = 0;
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		syscall(number, invalid, invalid, invalid, invalid, invalid, invalid);
		_exit(EXIT_SUCCESS);
	}
	return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child &&
	       WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

bool seccomp_inherited_kills(long number)
{
	static bool is_known[SYSCALL_NUMBER_LIMIT];
	static bool kills[SYSCALL_NUMBER_LIMIT];

	if (!is_known[number])
		kills[number] =
			prctl(PR_GET_SECCOMP) != SECCOMP_MODE_DISABLED && kills_a_child(number);
	is_known[number] = true;
	return kills[number];
}
