#include "src/target/explain/story/failure.h"

#include "src/target/explain/story/x86.h"
#include "src/target/state/thread_state.h"
#include "src/target/target_private.h"

enum {
	SIGCONTEXT_OFFSET = 40, /* In the ucontext that a handler gets in rdx. */
};

/* For each word of x86-64's sigcontext, its index in struct registers. */
static const uint8_t sigcontext_words[] = {
	8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 1, 3, 0, 2, 7, 16, 17,
};

void failure_deinit(struct failure *failure)
{
	vector_deinit(&failure->calls);
}

bool failure_was_sent(const struct failure *failure)
{
	return failure->has_siginfo ? failure->siginfo.si_code <= 0 : failure->follows_syscall;
}

bool failure_is_fault(const struct failure *failure)
{
	return failure->ending == ENDING_SIGNAL && !failure_was_sent(failure) &&
	       (failure->signal == SIGSEGV || failure->signal == SIGBUS);
}

bool failure_accesses(const struct failure *failure, struct insn_accesses *ret)
{
	return failure->isa == ISA_X86_64 && failure->registers.known >> INDEX_RSP & 1 &&
	       insn_accesses(failure->code, failure->code_size, &failure->registers, ret);
}

static bool is_impossible(uint64_t address)
{
	return address < NULL_PAGES_END || address >= X86_USER_END;
}

/* For an address that cannot exist, or that is not aligned, the kernel gives none. */
bool failure_access(const struct failure *failure, struct memory_access *ret, uint64_t *address)
{
	bool has_address = failure->has_siginfo && failure->siginfo.si_code != SI_KERNEL;
	struct insn_accesses accesses;

	if (!failure_is_fault(failure) || !failure_accesses(failure, &accesses))
		return false;
	for (size_t i = 0; i < accesses.count; i++) {
		*ret = accesses.items[i];
		*address = has_address ? (uintptr_t)failure->siginfo.si_addr : ret->address;
		if (has_address ? *address - ret->address < MIN(ret->size, RECORDED_PAGE_SIZE)
				: accesses.count == 1 || is_impossible(*address))
			return true;
	}
	return false;
}

static bool is_crash_signal(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGSYS;
}

/* The last event of KIND just before CURSOR. */
static struct bkt_error *find_event(struct cursor cursor, enum mark_kind kind, struct mark *ret,
				    bool *found)
{
	struct entry entry;

	*found = false;
	TRY(cursor_read(cursor, &entry));
	for (size_t i = entry.event_count; i-- > 0 && !*found;) {
		TRY(cursor_event(cursor, i, ret));
		*found = ret->kind == kind;
	}
	return NULL;
}

static struct cursor end_of(const struct trace_thread *thread)
{
	return (struct cursor){ thread->history, history_end_number(thread->history) };
}

struct bkt_error *thread_has_exited(const struct trace_thread *thread, bool *ret)
{
	struct mark mark;

	return find_event(end_of(thread), MARK_EXIT, &mark, ret);
}

/* The crash that a live thread is stopped with, even while it is replaying; or 0. */
static int pending_crash(struct target *target, uint32_t id)
{
	struct live_thread *thread = target_live_thread(target, id);
	int signal = thread ? live_siginfo(target->live, thread)->si_signo : 0;

	return is_crash_signal(signal) ? signal : 0;
}

static const struct trace_thread *failing_thread(struct target *target)
{
	struct trace *trace = target->trace;

	vector_for_each(thread, &trace->threads) {
		if (pending_crash(target, (*thread)->id))
			return *thread;
	}
	return trace_find_thread(trace, target_most_interesting_thread(target))
		       ?: trace->threads.items[0];
}

static struct bkt_error *find_ending(struct target *target, const struct trace_thread *thread,
				     struct failure *ret)
{
	struct mark mark;
	bool found;

	TRY(instant_of(target->trace, thread->id, end_of(thread).number, &ret->at));
	ret->signal = pending_crash(target, thread->id) ?: thread->signal;
	TRY(find_event(end_of(thread), MARK_KILLED, &mark, &found));
	if (found)
		ret->signal = mark.value;
	if (ret->signal) {
		ret->ending = ENDING_SIGNAL;
		return NULL;
	}

	/* A thread's own exit says nothing of the process, whose status is that of the first. */
	TRY(find_event(end_of(target->trace->threads.items[0]), MARK_EXIT, &mark, &found));
	vector_for_each(each, &target->trace->threads)
		found &= (*each)->ended;
	if (found) {
		ret->ending = ENDING_EXIT;
		ret->status = mark.value;
	}
	return NULL;
}

/* Takes the signal for the failure, if instruction NUMBER begins a handler for a crash. */
static struct bkt_error *try_handler(struct trace *trace, uint64_t number, struct failure *failure)
{
	struct instant at = { .thread = failure->at.thread, .number = number };
	struct mark mark;
	uint64_t limit;
	bool found;

	TRY(find_event(cursor_of(trace, at), MARK_SIGNAL, &mark, &found));
	if (!found || !is_crash_signal(mark.value))
		return NULL;
	TRY(instant_of(trace, at.thread, number, &failure->at));
	failure->ending = ENDING_SIGNAL;
	failure->signal = mark.value;
	failure->has_handler = true;
	failure->at.pc = mark.address;
	failure->at.mapping = mark.mapping;
	return image_function_at(trace->image, mark.mapping, mark.address, &failure->at.function,
				 &limit);
}

/* What `backtrail record` kept is the moment itself, or the instruction before its handler. */
static struct bkt_error *go_to_moment(struct trace *trace, struct failure *failure, bool *found)
{
	struct history_stats stats = history_stats(cursor_of(trace, failure->at).history);
	const char *fact = strrchr(trace_fact(trace, FACT_FAILING_INSN), ' ');
	uint64_t number = fact ? strtoull(fact, NULL, 0) : 0;

	*found = number >= stats.first && number < stats.end;
	if (!*found)
		return NULL;
	TRY(try_handler(trace, number + 1, failure));
	if (failure->has_handler)
		return NULL;
	failure->ending = ENDING_REPORT;
	return instant_of(trace, failure->at.thread, number, &failure->at);
}

/* A program that fails within a crash handler had failed before. */
static struct bkt_error *leave_handlers(struct trace *trace, struct failure *failure)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	if (failure->ending == ENDING_EXIT && !failure->status)
		return NULL;
	TRY(calls_at(trace, failure->at, &calls));
	for (size_t i = 1; i < calls.count; i++)
		TRY(try_handler(trace, calls.items[i].number + 1, failure));
	return NULL;
}

uint64_t failure_saved_register(const struct failure *failure, unsigned index)
{
	const uint8_t *word = memchr(sigcontext_words, index, sizeof(sigcontext_words));

	return failure->sigcontext + (word - sigcontext_words) * X86_WORD_SIZE;
}

static void read_signal_frame(struct thread_state state, struct failure *failure)
{
	struct registers *registers = &failure->registers;
	uint64_t words[ARRAY_SIZE(sigcontext_words)];

	failure->sigcontext = registers->values[INDEX_RDX] + SIGCONTEXT_OFFSET;
	if (state_read_memory(state, failure->sigcontext, words, sizeof(words)) != sizeof(words)) {
		registers->known = 0;
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		registers->values[sigcontext_words[i]] = words[i];
}

static struct bkt_error *read_state(struct target *target, const struct trace_thread *thread,
				    struct failure *failure)
{
	bool is_at_end = failure->at.number == end_of(thread).number;
	struct thread_state state = { &live_state_ops, target, thread->id };

	if (is_at_end)
		failure->registers = thread->registers;
	if (failure->ending != ENDING_SIGNAL)
		return NULL;
	if (!is_at_end || !target_thread_is_live(target, thread->id)) {
		if (!target_has_values(target))
			return NULL;
		state.ops = &value_state_ops;
		timeline_go(&target->timeline, failure->at.time);
		if (!state_has_values(state))
			return NULL;
	}
	TRY(state_get_registers(state, &failure->registers));
	if (failure->has_handler)
		read_signal_frame(state, failure);
	TRY(state_get_siginfo(state, &failure->siginfo));
	failure->has_siginfo = failure->siginfo.si_signo == failure->signal;
	return NULL;
}

static struct bkt_error *read_code(struct trace *trace, struct failure *failure)
{
	struct cursor cursor = cursor_of(trace, failure->at);
	struct entry entry;
	struct insn insn;

	if (cursor.number > history_stats(cursor.history).first) {
		TRY(cursor_read((struct cursor){ cursor.history, cursor.number - 1 }, &entry));
		failure->follows_syscall =
			entry.kind == ENTRY_INSN &&
			insn_decode(entry.isa, entry.address, entry.code, entry.size, &insn) &&
			insn.kind == INSN_SYSCALL;
	}
	if (failure->has_handler) {
		failure->code_size = image_read(trace->image, failure->at.mapping, failure->at.pc,
						failure->code, sizeof(failure->code));
		return NULL;
	}
	TRY(cursor_read(cursor, &entry));
	failure->code_size = entry.kind == ENTRY_INSN ? entry.size : 0;
	memcpy(failure->code, entry.code, failure->code_size);
	return NULL;
}

/* The history gives a handler's first instruction the interrupted one's number. */
static struct bkt_error *find_calls(struct trace *trace, struct failure *failure)
{
	TRY(calls_at(trace, failure->at, &failure->calls));
	if (!failure->has_handler || !failure->calls.count)
		return NULL;
	failure->calls.items[0] = failure->at;
	if (failure->calls.count > 2 && failure->calls.items[1].function == failure->at.function)
		vector_remove(&failure->calls, 1, 1);
	return NULL;
}

struct bkt_error *failure_find(struct target *target, struct failure *ret)
{
	const struct trace_thread *thread = failing_thread(target);
	struct trace *trace = target->trace;
	bool has_moment;

	*ret = (struct failure){ .isa = trace->isa };
	TRY(find_ending(target, thread, ret));
	TRY(go_to_moment(trace, ret, &has_moment));
	if (!has_moment)
		TRY(leave_handlers(trace, ret));
	TRY(read_code(trace, ret));
	TRY(find_calls(trace, ret));
	return read_state(target, thread, ret);
}
