/*
 * Runs in the traced process, on a stack of its own, around each system call. It uses no library
 * and no vector register. Whatever it cannot do, a fault included, ends in a stop, and the main
 * thread then does the rest of the call from outside.
 */
#include <linux/futex.h>

#include "src/recorder/runtime/shared.h"

enum {
	TURN_SPINS = 100,
	/* The main thread is woken each time that the log has grown by this much. */
	LOG_STRIDE = SHARED_LOG_SIZE / 8,
	/* Up to this size a loop beats `rep movsb`. */
	SHORT_COPY = 128,
	WORD = sizeof(uint64_t),
};

struct program_memory {
	uint8_t *next; /* In the record that is being written. */
	uint8_t *end;
	bool is_full;
};

struct runtime {
	struct local_state *local;
	struct call_state *call;
	struct shared_section *shared;
	struct shared_log *log;
};

static void *pointer_to(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static struct runtime runtime_of(struct local_state *local)
{
	struct call_state *call = pointer_to(local->self + CALL_STATE);

	return (struct runtime){ local, call, pointer_to(local->self + SHARED_IBL_TABLE),
				 pointer_to(call->log) };
}

static void copy(void *to, const void *from, size_t size)
{
	size_t done = 0;

	if (size > SHORT_COPY) {
		__builtin_memcpy(to, from, size);
		return;
	}
	for (; size - done >= WORD; done += WORD)
		__builtin_memcpy((char *)to + done, (const char *)from + done, WORD);
	for (; done < size; done++)
		((volatile char *)to)[done] = ((const char *)from)[done];
}

bool program_read(struct program_memory *memory, uint64_t address, void *buffer, size_t size)
{
	copy(buffer, pointer_to(address), size);
	return true;
}

bool program_write(struct program_memory *memory, uint64_t address, const void *bytes, size_t size)
{
	copy(pointer_to(address), bytes, size);
	return true;
}

bool program_copy(struct program_memory *memory, uint64_t to, uint64_t from, size_t size)
{
	copy(pointer_to(to), pointer_to(from), size);
	return true;
}

void program_note_written(struct program_memory *memory, uint64_t address, size_t size)
{
	size_t room = memory->end - memory->next;

	memory->is_full |= size > room || size + sizeof(struct logged_write) + WORD > room;
	if (memory->is_full || !size)
		return;
	*(struct logged_write *)memory->next = (struct logged_write){ address, size };
	memory->next += sizeof(struct logged_write);
	copy(memory->next, pointer_to(address), size);
	memory->next += (size + WORD - 1) / WORD * WORD;
}

/* Where seccomp forbids the call, whoever would have slept polls. */
static void futex(const struct runtime *runtime, _Atomic uint32_t *word, int operation,
		  uint32_t value)
{
	long number = SYS_futex;

	if (!runtime->shared->may_sleep)
		return;

	register const void *timeout __asm__("r10") = &runtime->shared->timeout;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(word), "S"((long)operation), "d"((long)value), "r"(timeout)
			 : "rcx", "r11", "memory");
}

static bool is_orphaned(const struct runtime *runtime)
{
	return *(volatile const uint32_t *)&runtime->shared->owner & FUTEX_OWNER_DIED;
}

static void ring_doorbell(const struct runtime *runtime)
{
	runtime->shared->doorbell++;
	if (runtime->shared->sleeping)
		futex(runtime, &runtime->shared->doorbell, FUTEX_WAKE, 1);
}

static void wake_tracer(const struct runtime *runtime)
{
	runtime->shared->wakes_tracer = true;
	ring_doorbell(runtime);
}

/* It returns only if we have died. */
static void wait_for_stop(const struct runtime *runtime)
{
	runtime->call->wants_stop = true;
	runtime->local->request = REASON_STOP;
	runtime->shared->asking |= runtime->local->group_bit;
	ring_doorbell(runtime);
	while (!is_orphaned(runtime))
		futex(runtime, &runtime->local->request, FUTEX_WAIT, REASON_STOP);
}

static void release_turn(const struct runtime *runtime)
{
	_Atomic uint32_t *turn = &runtime->log->turn.word;
	uint32_t old = *turn;
	uint32_t next;

	do
		next = old & TURN_TRACER_WAITS ? (old & TURN_CONTENDED) | TURN_OF_TRACER
					       : TURN_FREE;
	while (!atomic_compare_exchange_weak(turn, &old, next));
	if (old & TURN_TRACER_WAITS)
		wake_tracer(runtime);
	else if (old & TURN_CONTENDED)
		futex(runtime, turn, FUTEX_WAKE, 1);
}

/* A thread that has slept cannot know whether others do, so it keeps the word marked. */
static void acquire_turn(const struct runtime *runtime)
{
	_Atomic uint32_t *turn = &runtime->log->turn.word;
	uint32_t mine = runtime->call->thread;

	for (unsigned tries = 0; !is_orphaned(runtime); tries++) {
		uint32_t old = *turn;

		if (!(old & TURN_OWNER_MASK)) {
			if (atomic_compare_exchange_weak(turn, &old, old | mine))
				break;
		} else if (tries < TURN_SPINS) {
			__builtin_ia32_pause();
		} else {
			runtime->call->is_waiting = true;
			mine |= TURN_CONTENDED;
			if (atomic_compare_exchange_weak(turn, &old, old | TURN_CONTENDED))
				futex(runtime, turn, FUTEX_WAIT, old | TURN_CONTENDED);
		}
	}
	runtime->call->is_waiting = false;
}

/* The main thread will read the ring up to here, so what lies in its slack is wrapped now. */
static uint64_t ring_position(const struct runtime *runtime)
{
	const struct local_state *local = runtime->local;
	uint64_t start = local->self + LOCAL_RING;
	uint64_t end = local->pointer + RING_WORD_SIZE;

	if (end > local->ring_end)
		copy(pointer_to(start), pointer_to(local->ring_end), end - local->ring_end);
	return (local->laps * (local->ring_end - start) + end - start) / RING_WORD_SIZE;
}

static struct program_memory begin_record(const struct runtime *runtime)
{
	struct shared_log *log = runtime->log;
	uint64_t head = atomic_load_explicit(&log->head, memory_order_relaxed);
	uint64_t room = log->tail + SHARED_LOG_SIZE - head;
	uint8_t *start = log->bytes + head % SHARED_LOG_SIZE;

	return (struct program_memory){
		.next = start,
		.end = start + (room < MAX_LOG_RECORD_SIZE ? room : MAX_LOG_RECORD_SIZE),
		.is_full = room < sizeof(struct return_record),
	};
}

/* *END is set first, so that the one store to the head decides whether the record counts. */
static void commit(const struct runtime *runtime, struct log_record *record, size_t size,
		   uint64_t *end)
{
	uint64_t head = atomic_load_explicit(&runtime->log->head, memory_order_relaxed);

	*record = (struct log_record){ size, runtime->call->thread, ring_position(runtime) };
	*end = head + size;
	atomic_store_explicit(&runtime->log->head, head + size, memory_order_release);
	if ((head + size) / LOG_STRIDE != head / LOG_STRIDE)
		wake_tracer(runtime);
}

static void give_up_turn(const struct runtime *runtime)
{
	struct program_memory memory = begin_record(runtime);

	if (memory.is_full) {
		wait_for_stop(runtime);
		return;
	}
	/* With these at hand, a checkpoint need not interrupt the call. */
	__asm__ volatile("xsave64 (%0)"
			 :
			 : "r"(runtime->call->xsave_area), "a"(UINT32_MAX), "d"(UINT32_MAX)
			 : "memory");
	commit(runtime, (struct log_record *)memory.next, sizeof(struct log_record),
	       &runtime->call->release_end);
	release_turn(runtime);
}

/* It may lead to a change of memory with no store. */
static bool is_watched(const struct shared_log *log, const struct syscall *call)
{
	if (opens_to_write(call))
		return log->watches_opens || is_memory_file(pointer_to(name_to_open(call)));
	return log->watches_writes && writes_to_descriptor(call);
}

void runtime_before_call(struct local_state *local)
{
	struct runtime runtime = runtime_of(local);
	struct call_state *call = runtime.call;
	const uint64_t *kept = call->kept;
	bool is_threaded = runtime.log->turn.is_threaded;
	struct extent scratch = { call->scratch,
				  call->scratch + is_threaded * SYSCALL_SCRATCH_SIZE };
	struct program_memory memory = { 0 };

	call->wants_stop = false;
	call->plan.call = (struct syscall){
		(int)call->rax,
		{ kept[KEPT_RDI], kept[KEPT_RSI], kept[KEPT_RDX], kept[KEPT_R10], kept[KEPT_R8],
		  kept[KEPT_R9] },
	};

	unsigned long number = call->plan.call.number;
	enum syscall_handling handling = syscall_prepare(&call->plan, &memory, scratch);
	free_pages_at_once(call->plan.call.number, call->plan.kernel_args);
	if (number >= SYSCALL_NUMBER_LIMIT || runtime.log->needs_stop[number] ||
	    is_watched(runtime.log, &call->plan.call) || handling == HANDLING_UNKNOWN ||
	    (handling == HANDLING_IN_PLACE && is_threaded) ||
	    (handling == HANDLING_BLOCKING && is_threaded && runtime.log->turn.is_chaotic))
		wait_for_stop(&runtime);
	else if (handling == HANDLING_BLOCKING && is_threaded)
		give_up_turn(&runtime);
}

static void describe_call(const struct call_state *call, struct syscall_event *event)
{
	struct extent sent = syscall_sent(&call->plan.call, call->final_result);
	uint64_t sent_size = sent.end - sent.start;

	event->number = call->plan.call.number;
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		event->args[i] = call->plan.call.args[i];
	event->result = call->final_result;
	event->registers_hash = hash_registers(call->kept);
	event->sent_address = sent.start;
	event->sent_size = sent_size < MAX_SENT_SIZE ? sent_size : MAX_SENT_SIZE;
	event->sent_hash = hash_sent_bytes(pointer_to(sent.start), event->sent_size);
}

long runtime_after_call(struct local_state *local)
{
	struct runtime runtime = runtime_of(local);
	struct call_state *call = runtime.call;

	if (call->release_end)
		acquire_turn(&runtime);

	struct program_memory memory = begin_record(&runtime);
	struct return_record *record = (struct return_record *)memory.next;
	memory.is_full |= is_orphaned(&runtime);
	memory.next += memory.is_full ? 0 : sizeof(*record);
	call->final_result = syscall_finish(&call->plan, &memory, call->result);
	if (memory.is_full) {
		wait_for_stop(&runtime);
		return call->final_result;
	}
	describe_call(call, &record->event);
	commit(&runtime, &record->record, memory.next - (uint8_t *)record, &call->return_end);
	return call->final_result;
}
