/*
 * On Arm, any exception between a load-exclusive and its store makes the store fail, so stepping
 * would retry for ever. Such a sequence is run in one go, up to a hardware breakpoint at each of
 * its exits. The exit at which the thread stops tells which instructions ran.
 */
#include "src/target/live/live_private.h"

enum {
	LONGEST_SEQUENCE = 16
};

struct sequence {
	struct fetched_insn insns[LONGEST_SEQUENCE];
	size_t count;
	uint64_t exits[LONGEST_SEQUENCE];
	size_t lengths[LONGEST_SEQUENCE]; /* How many instructions lead to each exit. */
	size_t exit_count;
	bool is_ambiguous; /* There is more than one way to some exit. */
};

static void add_exit(struct sequence *sequence, uint64_t address)
{
	for (size_t i = 0; i < sequence->exit_count; i++)
		sequence->is_ambiguous |= sequence->exits[i] == address;
	sequence->exits[sequence->exit_count] = address;
	sequence->lengths[sequence->exit_count++] = sequence->count;
}

static void drop_inner_exits(struct sequence *sequence, uint64_t start, uint64_t end)
{
	size_t kept = 0;

	for (size_t i = 0; i < sequence->exit_count; i++) {
		if (sequence->exits[i] >= start && sequence->exits[i] < end) {
			sequence->is_ambiguous = true;
			continue;
		}
		sequence->exits[kept] = sequence->exits[i];
		sequence->lengths[kept++] = sequence->lengths[i];
	}
	sequence->exit_count = kept;
}

static bool read_sequence(struct live *live, const struct fetched_insn *first, struct sequence *ret)
{
	uint64_t address = first->address;

	*ret = (struct sequence){ 0 };
	while (ret->count < LONGEST_SEQUENCE) {
		struct fetched_insn *insn = &ret->insns[ret->count++];

		*insn = *first;
		insn->address = address;
		size_t size = live_read_memory(live, address, insn->code, sizeof(insn->code));
		if (!insn_decode(insn->isa, address, insn->code, size, &insn->decoded))
			return false;
		address += insn->decoded.size;

		if (host_exclusive_role(insn->code) == EXCLUSIVE_STORE) {
			add_exit(ret, address);
			drop_inner_exits(ret, first->address, address);
			return true;
		}
		if (insn->decoded.kind == INSN_CONDITIONAL)
			add_exit(ret, insn->decoded.target);
		else if (insn->decoded.kind != INSN_PLAIN)
			return false;
	}
	return false;
}

/* A fault or a trap can stop it short of any exit. */
static size_t length_to(const struct sequence *sequence, uint64_t pc)
{
	for (size_t i = 0; i < sequence->exit_count; i++) {
		if (sequence->exits[i] == pc)
			return sequence->lengths[i];
	}
	for (size_t i = 0; i < sequence->count; i++) {
		if (sequence->insns[i].address == pc)
			return i;
	}
	return 0;
}

static struct bkt_error *log_sequence(struct live *live, struct thread *thread,
				      const struct sequence *sequence, size_t length)
{
	if (sequence->is_ambiguous)
		return recording_log_mark(
			live, thread,
			(struct mark){ MARK_GAP, GAP_NOT_TRACED, sequence->insns[0].address,
				       .text = "an atomic sequence with inner branches cannot be "
					       "single-stepped" });

	for (size_t i = 0; i < length; i++) {
		thread->insn = sequence->insns[i];
		TRY(recording_log_insn(thread));
	}
	return NULL;
}

struct bkt_error *thread_run_exclusive(struct live *live, struct thread *thread, bool *ran)
{
	struct task *task = thread->task;
	struct sequence sequence;

	*ran = read_sequence(live, &thread->insn, &sequence) &&
	       host_set_stops(task, sequence.exits, sequence.exit_count);
	if (!*ran)
		return NULL;

	/* A watchpoint would break into the sequence each time, as a step does. */
	if (live->space.watchpoints.count)
		error_free(host_set_watchpoints(task, NULL, 0));
	thread->watchpoints_changed |= live->space.watchpoints.count > 0;
	if (!task_run_now(task))
		return NULL;
	host_set_stops(task, NULL, 0);

	size_t length = length_to(&sequence, host_pc(task));
	thread->skip.valid &= !length;
	if (task->siginfo.si_signo != SIGTRAP)
		thread_take_signal(live, thread, &task->siginfo);
	return log_sequence(live, thread, &sequence, length);
}
