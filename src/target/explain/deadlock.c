/* Threads that wait for ever, in a recording that was cut short or a program that was ended. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "replay/image/readable/short_name.h"
#include "src/target/explain/story/memory.h"

enum {
	MOST_THREADS_TOLD = 12,
	MOST_LOCK_WRITES = 1000,
	/* glibc's and Rust's mutexes hold 0 when free, and 2 when somebody waits. */
	CONTENDED = 2,
	FUTEX_OPERATION_MASK = 0x7f,
	FUTEX_WAIT_OPERATION = 0,
	FUTEX_WAIT_BITSET_OPERATION = 9,
	RWLOCK_WRITER_OFFSET = 24, /* Of the writer's thread id, in a pthread_rwlock_t. */
};

enum wait_kind {
	WAIT_NONE, /* It is running. */
	WAIT_OTHER,
	WAIT_MUTEX,
	WAIT_WRITER, /* Of a read-write lock. */
	WAIT_JOIN,
};

struct waiter {
	struct instant at;
	enum wait_kind kind;
	bool has_timeout;
	uint64_t lock;
	uint32_t blocker;     /* The thread that it waits for, or 0. */
	struct instant taken; /* Where that took the lock. */
};

typedef VECTOR(struct waiter) waiter_vector;

/* The last store that found the lock's word free has taken it. */
static struct bkt_error *find_holder(struct story *story, struct waiter *waiter, uint64_t word)
{
	uint64_t time = timeline_end(&story->target->timeline);
	uint32_t value;

	TRY(dataflow_read(story->dataflow, time, word, &value, sizeof(value)));
	for (unsigned i = 0; value && i < MOST_LOCK_WRITES; i++) {
		struct write write;

		TRY(dataflow_last_write(story->dataflow, word, sizeof(value), time, &write));
		if (write.kind != WRITE_INSN)
			break;
		time = write.at.time;
		TRY(dataflow_read(story->dataflow, time, word, &value, sizeof(value)));
		if (!value) {
			waiter->taken = write.at;
			waiter->blocker = write.at.thread;
		}
	}
	return NULL;
}

static uint32_t thread_with_tid(const struct trace *trace, uint32_t tid)
{
	vector_for_each(thread, &trace->threads) {
		if (tid && (uint32_t)(*thread)->tid == tid)
			return (*thread)->id;
	}
	return 0;
}

static bool is_in_mutex(struct image *image, const instant_vector *calls)
{
	vector_for_each(call, calls) {
		const char *name = image_function_short_name(image, call->function);

		if (strcasestr(name, "mutex") || strstr(name, "lll_lock_wait"))
			return true;
		if (call == calls_find_own(image, calls))
			break;
	}
	return false;
}

static struct bkt_error *read_futex_wait(struct story *story, const struct registers *registers,
					 struct waiter *waiter)
{
	static const char *const rwlocks[] = { "pthread_rwlock_rdlock", "pthread_rwlock_wrlock",
					       NULL };
	struct image *image = story->trace->image;
	AUTO_VECTOR instant_vector calls = { 0 };
	uint32_t expected = registers->values[INDEX_RDX];

	TRY(calls_at(story->trace, waiter->at, &calls));
	waiter->has_timeout = registers->values[X86_R10];
	waiter->blocker = thread_with_tid(story->trace, expected);
	if (waiter->blocker && expected != CONTENDED) {
		waiter->kind = WAIT_JOIN;
		return NULL;
	}

	const struct instant *call = calls_find(image, &calls, rwlocks);
	waiter->blocker = 0;
	if (call && story->dataflow) {
		struct registers arguments;

		TRY(dataflow_registers(story->dataflow, call[1].time, call[1].thread, &arguments));
		waiter->kind = WAIT_WRITER;
		waiter->lock = arguments.values[INDEX_RDI];
		return find_holder(story, waiter, waiter->lock + RWLOCK_WRITER_OFFSET);
	}
	if (expected != CONTENDED || !is_in_mutex(image, &calls))
		return NULL;
	waiter->kind = WAIT_MUTEX;
	waiter->lock = registers->values[INDEX_RDI];
	return story->dataflow ? find_holder(story, waiter, waiter->lock) : NULL;
}

/* A thread that slept through a window has no history, so only memory has the instruction. */
static bool sleeps_in_syscall(struct story *story, uint64_t pc)
{
	static const uint8_t syscall_insn[] = { 0x0f, 0x05 };
	uint8_t code[2 * sizeof(syscall_insn)] = { 0 };

	error_free(dataflow_read(story->dataflow, timeline_end(&story->target->timeline),
				 pc - sizeof(syscall_insn), code, sizeof(code)));
	return memcmp(code, syscall_insn, sizeof(syscall_insn)) == 0 ||
	       memcmp(code + sizeof(syscall_insn), syscall_insn, sizeof(syscall_insn)) == 0;
}

/* A call that was interrupted is the last instruction, or the next one if it is to be restarted. */
static struct bkt_error *find_syscall(struct story *story, struct instant *at, bool *found)
{
	*found = false;
	for (unsigned back = 0; back < 2 && !*found; back++) {
		struct cursor cursor = cursor_of(story->trace, *at);
		struct entry entry;
		struct insn insn;

		cursor.number -= back;
		if (cursor.number < history_stats(cursor.history).first)
			break;
		TRY(cursor_read(cursor, &entry));
		*found = entry.kind == ENTRY_INSN &&
			 insn_decode(entry.isa, entry.address, entry.code, entry.size, &insn) &&
			 insn.kind == INSN_SYSCALL;
		if (*found)
			TRY(instant_of(story->trace, at->thread, cursor.number, at));
	}
	return NULL;
}

static struct bkt_error *read_waiter(struct story *story, const struct trace_thread *thread,
				     struct waiter *ret)
{
	struct registers registers = thread->registers;
	bool found;

	*ret = (struct waiter){ 0 };
	TRY(instant_of(story->trace, thread->id, history_end_number(thread->history), &ret->at));
	if (story->dataflow && history_is_empty(thread->history))
		found = sleeps_in_syscall(story, ret->at.pc);
	else
		TRY(find_syscall(story, &ret->at, &found));
	if (!found)
		return NULL;
	ret->kind = WAIT_OTHER;
	if (story->dataflow)
		TRY(dataflow_registers(story->dataflow, timeline_end(&story->target->timeline),
				       thread->id, &registers));

	unsigned operation = registers.values[INDEX_RSI] & FUTEX_OPERATION_MASK;
	if (story->trace->isa != ISA_X86_64 || !(registers.known >> INDEX_RSI & 1) ||
	    (operation != FUTEX_WAIT_OPERATION && operation != FUTEX_WAIT_BITSET_OPERATION))
		return NULL;
	return read_futex_wait(story, &registers, ret);
}

static const struct waiter *waiter_of(const waiter_vector *waiters, uint32_t thread)
{
	vector_for_each(waiter, waiters) {
		if (waiter->at.thread == thread)
			return waiter;
	}
	return NULL;
}

/* Whether WAITER is part of a cycle, or waits for a lock whose holder has ended. */
static bool is_deadlocked(const waiter_vector *waiters, const struct waiter *waiter)
{
	const struct waiter *next = waiter;

	if (waiter->taken.number && !waiter->has_timeout && !waiter_of(waiters, waiter->blocker))
		return true;
	for (size_t i = 0; i < waiters->count && next && !next->has_timeout; i++) {
		next = waiter_of(waiters, next->blocker);
		if (next == waiter)
			return true;
	}
	return false;
}

static void tell_wait(struct story *story, const struct waiter *waiter)
{
	const char *where = story_own_where(story, waiter->at);
	const char *what = story_text(story, "waits %s", story_where(story, waiter->at));
	const char *lock = story_text(story, "address 0x%" PRIx64, waiter->lock);

	if (waiter->lock && story->dataflow)
		lock = memory_is_stack(story, waiter->lock)
			       ? story_text(story, "%s, on the stack", lock)
			       : memory_text(story, waiter->lock, NULL);
	if (!waiter->at.pc)
		return;
	if (waiter->kind == WAIT_NONE)
		what = story_text(story, "is running %s", story_where(story, waiter->at));
	else if (waiter->kind == WAIT_JOIN)
		what = story_text(story, "waits %s for thread %" PRIu32 " to end", where,
				  waiter->blocker);
	else if (waiter->lock)
		what = story_text(story, "waits %s for a %s (%s)", where,
				  waiter->kind == WAIT_MUTEX ? "mutex" : "read-write lock", lock);
	story_tell(story, waiter->at, "Thread %" PRIu32 " %s.", waiter->at.thread, what);
}

static void tell_holder(struct story *story, const waiter_vector *waiters,
			const struct waiter *waiter)
{
	const char *where = story_own_where(story, waiter->taken);

	if (!waiter->taken.number)
		return;
	if (waiter->blocker == waiter->at.thread)
		story_tell(story, waiter->taken, "It had taken that itself, %s.", where);
	else
		story_tell(story, waiter->taken, "Thread %" PRIu32 " had taken that %s%s.",
			   waiter->blocker, where,
			   waiter_of(waiters, waiter->blocker) ? "" : ", and has ended");
}

/* The threads of a deadlock come last, as the cause does. */
static void tell_waiters(struct story *story, const waiter_vector *waiters, size_t deadlocked)
{
	size_t others = 0;

	vector_for_each(waiter, waiters) {
		if (is_deadlocked(waiters, waiter) || others++ + deadlocked >= MOST_THREADS_TOLD)
			continue;
		tell_wait(story, waiter);
		if (!deadlocked)
			tell_holder(story, waiters, waiter);
	}
	if (others && others + deadlocked > MOST_THREADS_TOLD)
		story_remark(story, "(%s left out.)",
			     story_count(story,
					 MIN(others, others + deadlocked - MOST_THREADS_TOLD),
					 "more thread"));
	vector_for_each(waiter, waiters) {
		if (!is_deadlocked(waiters, waiter))
			continue;
		tell_wait(story, waiter);
		tell_holder(story, waiters, waiter);
	}
}

static void conclude(struct story *story, const waiter_vector *waiters)
{
	const char *text = "";

	vector_for_each(waiter, waiters) {
		if (!is_deadlocked(waiters, waiter))
			continue;
		const char *awaited = story_text(story, "thread %" PRIu32, waiter->blocker);
		if (waiter->kind != WAIT_JOIN)
			awaited = story_text(story, "a lock that %s took at %s",
					     waiter->blocker == waiter->at.thread ? "it" : awaited,
					     story_line(story, waiter->taken));
		text = story_text(story, "%s%sthread %" PRIu32 " waits for %s", text,
				  *text ? "; " : "", waiter->at.thread, awaited);
	}
	story_conclude(story, "Deadlock: %s.", text);
}

static bool was_ended_from_outside(const struct failure *failure)
{
	int signal = failure->signal;

	return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGALRM ||
	       signal == SIGQUIT || signal == SIGHUP;
}

struct bkt_error *explain_deadlock(struct story *story)
{
	const struct failure *failure = &story->failure;
	AUTO_VECTOR waiter_vector waiters = { 0 };
	size_t deadlocked = 0;
	size_t running = 0;
	size_t locks = 0;

	if (failure->ending != ENDING_NONE && !was_ended_from_outside(failure))
		return NULL;
	story->names_threads = true;
	vector_for_each(thread, &story->trace->threads) {
		struct waiter waiter;
		bool has_exited;

		TRY(thread_has_exited(*thread, &has_exited));
		if (has_exited)
			continue;
		TRY(read_waiter(story, *thread, &waiter));
		TRY(vector_push(&waiters, waiter));
		running += waiter.kind == WAIT_NONE;
		locks += waiter.kind == WAIT_MUTEX;
	}
	vector_for_each(waiter, &waiters)
		deadlocked += is_deadlocked(&waiters, waiter);
	if (failure->signal)
		story_remark(story, "The program was ended by %s.",
			     signal_text(failure->signal).name);
	else if (!deadlocked)
		story_remark(story, "The recording ends before the program does.");
	tell_waiters(story, &waiters, deadlocked);
	story->explanation->has_failed = deadlocked || (!running && locks);
	if (deadlocked)
		conclude(story, &waiters);
	else if (!locks || story_needs_values(story, "who took each mutex, and where"))
		story_conclude(story, "The recording shows no crash, and no cycle of locks.");
	return NULL;
}
