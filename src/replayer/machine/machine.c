#include "src/replayer/machine/machine.h"

#include <inttypes.h>

#include "replay/base/log.h"
#include "replay/values/event_hash.h"
#include "src/process/pages/range_set.h"
#include "src/replayer/cache/insn_traits.h"
#include "src/replayer/machine/batch.h"

enum {
	CONTEXT_COUNT = (AREA_CONTEXTS_END - AREA_CONTEXTS) / CONTEXT_SIZE,
	/* Added to a run that a system call will end, so that it never needs careful blocks. */
	SLACK = 2 * (MAX_PLAN_INSNS + BLOCK_LEAD),
	MAX_QUEUED_WRITE = 128 * 1024,
};

#define FREE_COUNTDOWN ((uint64_t)1 << 60)

struct machine {
	struct replay_memory memory;
	struct batch batch;
	uint32_t queue_end;
	replayed_thread_vector threads;
	remapping_vector remappings; /* Those in the queue. */
	size_t context_count;
	size_t open_runs[CONTEXT_COUNT]; /* In the queue, from 1: each thread's last request. */
};

void machine_state_deinit(struct machine_state *state)
{
	vector_deinit(&state->threads);
	memory_state_deinit(&state->memory);
}

static struct bkt_error *set_up(struct machine *machine, const struct hash_map *expected,
				const struct branch_bias *bias)
{
	TRY(sandbox_create(&machine->memory.sandbox));
	*sandbox_slot(machine->memory.sandbox, SLOT_FEATURES) = xstate_host_features();
	TRY(code_cache_create(&machine->memory, bias, &machine->batch.cache));
	code_cache_expect(machine->batch.cache, expected);
	return NULL;
}

struct bkt_error *machine_create(struct page_store *store, struct history_path *path,
				 const struct branch_bias *bias, const struct observer *observer,
				 struct machine **ret)
{
	struct machine *machine = calloc(1, sizeof(*machine));
	if (!machine)
		return error_no_memory();

	machine->memory.store = store;
	machine->batch.memory = &machine->memory;
	machine->batch.checks.path = path;
	machine->batch.observer = observer;
	machine->queue_end = AREA_OPERATIONS;

	struct bkt_error *error = set_up(machine, history_path_starts(path), bias);
	if (error)
		machine_destroy(machine);
	else
		*ret = machine;
	return error;
}

void machine_destroy(struct machine *machine)
{
	if (!machine)
		return;
	LOG(LOG_REPLAY, "the replay process stopped %" PRIu64 " times", machine->batch.stops);
	code_cache_destroy(machine->batch.cache);
	sandbox_destroy(machine->memory.sandbox);
	memory_state_deinit(&machine->memory.now);
	vector_deinit(&machine->memory.foreign);
	vector_deinit(&machine->batch.queue);
	vector_deinit(&machine->batch.checks.list);
	vector_deinit(&machine->remappings);
	vector_deinit(&machine->threads);
	free(machine);
}

static uint8_t *shared(const struct machine *machine, uint32_t offset)
{
	return machine->memory.sandbox->shared + offset;
}

static uint64_t *result_slot(const struct machine *machine)
{
	return sandbox_slot(machine->memory.sandbox, SLOT_RESULT_INDEX);
}

static void empty_queue(struct machine *machine)
{
	machine->batch.queue.count = 0;
	machine->batch.checks.list.count = 0;
	machine->batch.checks.done = 0;
	machine->batch.insns = 0;
	machine->queue_end = AREA_OPERATIONS;
	memset(machine->open_runs, 0, sizeof(machine->open_runs));
}

struct bkt_error *machine_flush(struct machine *machine)
{
	if (!machine->batch.queue.count)
		return NULL;
	*(struct operation *)shared(machine, machine->queue_end) =
		(struct operation){ OPERATION_END };

	struct bkt_error *error = batch_run(&machine->batch);
	empty_queue(machine);
	TRY(error);
	machine->remappings.count = 0;
	return foreign_bytes_read_journal(&machine->memory);
}

struct bkt_error *machine_restore(struct machine *machine, const struct machine_state *state)
{
	/* An interruption may have come before these, or in the middle of setting FS. */
	TRY(replay_memory_remap(&machine->memory, &machine->remappings));
	machine->remappings.count = 0;
	*sandbox_slot(machine->memory.sandbox, SLOT_FS_BASE) = UINT64_MAX;

	empty_queue(machine);
	machine->context_count = 0;
	machine->threads.count = 0;
	machine->batch.results_end = state->result_index;
	machine->batch.results_supplied = 0;
	*result_slot(machine) = 0;
	*sandbox_slot(machine->memory.sandbox, SLOT_JOURNAL_SIZE) = 0;
	TRY(vector_append(&machine->threads, state->threads.items, state->threads.count));
	return replay_memory_restore(&machine->memory, &state->memory, machine->batch.observer);
}

/* Nothing is queued. */
static void take_back_contexts(struct machine *machine)
{
	vector_for_each(thread, &machine->threads) {
		if (thread->context)
			replayed_thread_from_context(thread, shared(machine, thread->context));
		thread->context = 0;
	}
	machine->context_count = 0;
}

struct bkt_error *machine_capture(struct machine *machine, bool keep_pages,
				  struct machine_state *ret)
{
	TRY(machine_flush(machine));
	take_back_contexts(machine);
	ret->result_index = machine->batch.results_end + *result_slot(machine);
	TRY(vector_append(&ret->threads, machine->threads.items, machine->threads.count));
	TRY(replay_memory_scan(&machine->memory, keep_pages));
	return memory_state_copy(&machine->memory.now, &ret->memory);
}

void machine_set_task(struct machine *machine, uint64_t start, uint64_t end)
{
	machine->batch.task_start = start;
	machine->batch.task_end = end;
}

void machine_watch(struct machine *machine, struct watcher *watcher)
{
	struct sandbox *sandbox = machine->memory.sandbox;

	if (machine->batch.watcher)
		watcher_disarm(sandbox);
	machine->batch.watcher = watcher;
	code_cache_select(machine->batch.cache, watcher ? watcher_arm(watcher, sandbox) : 0);
}

void machine_set_probes(struct machine *machine, const struct probe_set *probes)
{
	machine->batch.probes = probes;
	code_cache_set_probes(machine->batch.cache, probes);
}

struct replay_memory *machine_memory(struct machine *machine)
{
	return &machine->memory;
}

static struct bkt_error *find_thread(struct machine *machine, uint32_t id,
				     struct replayed_thread **ret)
{
	*ret = find_replayed_thread(&machine->threads, id);
	if (!*ret)
		return error_new(BKT_ERROR_BAD_DATA,
				 "an event is for thread %" PRIu32 ", which has not started", id);
	return NULL;
}

struct bkt_error *machine_thread(struct machine *machine, uint32_t id, struct replayed_thread **ret)
{
	TRY(machine_flush(machine));
	TRY(find_thread(machine, id, ret));
	if ((*ret)->context)
		replayed_thread_from_context(*ret, shared(machine, (*ret)->context));
	(*ret)->context = 0;
	return NULL;
}

struct bkt_error *machine_add_thread(struct machine *machine, uint32_t id, uint64_t number)
{
	return add_replayed_thread(&machine->threads, id, number, &(struct replayed_thread *){ 0 });
}

static struct bkt_error *give_context(struct machine *machine, struct replayed_thread *thread)
{
	if (machine->context_count == CONTEXT_COUNT) {
		TRY(machine_flush(machine));
		take_back_contexts(machine);
	}
	thread->context = AREA_CONTEXTS + machine->context_count++ * CONTEXT_SIZE;
	return replayed_thread_to_context(thread, shared(machine, thread->context));
}

static size_t *open_run(struct machine *machine, const struct replayed_thread *thread)
{
	return &machine->open_runs[(thread->context - AREA_CONTEXTS) / CONTEXT_SIZE];
}

static struct bkt_error *enqueue(struct machine *machine, struct operation operation,
				 struct queued record)
{
	if (machine->queue_end + operation.size + sizeof(operation) > AREA_OPERATIONS_END)
		TRY(machine_flush(machine));
	record.offset = machine->queue_end;
	TRY(vector_push(&machine->batch.queue, record));
	*(struct operation *)shared(machine, record.offset) = operation;
	machine->queue_end += operation.size;
	return NULL;
}

static struct bkt_error *enqueue_run(struct machine *machine, struct replayed_thread *thread,
				     uint64_t time, struct operation run)
{
	if (!thread->context)
		TRY(give_context(machine, thread));
	run.kind = OPERATION_RUN;
	run.size = sizeof(run);
	run.context = thread->context;
	TRY(enqueue(machine, run,
		    (struct queued){ 0, thread->id, thread->number, time, run.value }));
	machine->batch.insns += run.value;
	return NULL;
}

struct bkt_error *machine_run(struct machine *machine, uint32_t thread, uint64_t time,
			      uint64_t count, bool checks_path)
{
	struct operation run = {
		.checks = CHECK_COUNTDOWN | (checks_path ? CHECK_HASH : 0),
		.value = count,
	};
	struct replayed_thread *found;

	TRY(find_thread(machine, thread, &found));
	TRY(enqueue_run(machine, found, time, run));
	*open_run(machine, found) = machine->batch.queue.count;

	struct path_check check = { vector_last(&machine->batch.queue)->offset,
				    { thread, 0, found->number, found->number + count } };
	found->number += count;
	return checks_path ? vector_push(&machine->batch.checks.list, check) : NULL;
}

struct bkt_error *machine_repeat(struct machine *machine, uint32_t thread, uint64_t time,
				 uint64_t left)
{
	struct replayed_thread *found;
	struct guest_insn insn;

	TRY(machine_thread(machine, thread, &found));

	uint64_t *values = found->general.values;
	uint64_t pc = values[REGISTER_PC];
	if (!code_cache_decode(machine->batch.cache, pc, &insn) || !insn_repeats(&insn) ||
	    left > values[REGISTER_RCX])
		return error_new(BKT_ERROR_BAD_DATA,
				 "the replay strayed before instruction %" PRIu64
				 " of thread %" PRIu32 ": that should be a rep instruction",
				 found->number, thread);
	values[REGISTER_RCX] -= left;
	/* Like any event, it is done by the time of the next instruction. */
	TRY(enqueue_run(machine, found, time - 1, (struct operation){ .value = 1 }));
	TRY(machine_thread(machine, thread, &found));
	values[REGISTER_RCX] += left;
	values[REGISTER_PC] = pc;
	return NULL;
}

struct bkt_error *machine_return_from_syscall(struct machine *machine, uint32_t thread,
					      const struct syscall_event *call)
{
	struct replayed_thread *found;

	TRY(find_thread(machine, thread, &found));
	if (!found->context)
		TRY(give_context(machine, found));

	size_t *run = open_run(machine, found);
	if (*run) {
		struct queued *record = &machine->batch.queue.items[*run - 1];
		struct operation *operation = (struct operation *)shared(machine, record->offset);

		record->countdown += SLACK;
		operation->value = record->countdown;
		operation->length = SLACK;
		*run = 0;
	}

	struct operation operation = {
		.kind = OPERATION_SYSCALL,
		.size = sizeof(operation),
		.context = found->context,
		.hash = call->registers_hash,
		.sent_hash = call->sent_hash,
		.value = call->result,
		.address = call->sent_address,
		.length = MIN(call->sent_size, (uint64_t)MAX_SENT_SIZE),
	};
	/* The kernel read those for itself. */
	if (range_set_overlaps(
		    &machine->memory.foreign,
		    (struct page_range){ operation.address, operation.address + operation.length }))
		operation.length = 0;
	return enqueue(machine, operation, (struct queued){ 0, thread, found->number });
}

static struct bkt_error *enqueue_write(struct machine *machine, const struct replay_event *event,
				       uint64_t time)
{
	struct byte_span data = event->write.data;
	struct operation operation = {
		.kind = OPERATION_WRITE,
		.size = sizeof(operation) + align_up(data.size, sizeof(uint64_t)),
		.address = event->write.address,
		.length = data.size,
	};

	TRY(enqueue(machine, operation, (struct queued){ 0, event->thread, 0, time }));
	memcpy(shared(machine, machine->queue_end - operation.size + sizeof(operation)), data.bytes,
	       data.size);
	return NULL;
}

static struct bkt_error *enqueue_remapping(struct machine *machine, struct remapping remapping,
					   struct queued record)
{
	struct operation operation = {
		.kind = remapping.is_mapped ? OPERATION_MAP : OPERATION_UNMAP,
		.size = sizeof(operation),
		.address = remapping.range.start,
		.length = remapping.range.end - remapping.range.start,
	};

	return enqueue(machine, operation, record);
}

static struct bkt_error *try_to_enqueue(struct machine *machine, const struct replay_event *event,
					uint64_t time, bool *is_queued)
{
	if (event->kind == EVENT_WRITE) {
		*is_queued = event->write.data.size <= MAX_QUEUED_WRITE &&
			     replay_memory_is_plain_data(&machine->memory, event->write.address,
							 event->write.data.size);
		return *is_queued ? enqueue_write(machine, event, time) : NULL;
	}

	/* A flush must not come between them. There is at most one for each region. */
	size_t first = machine->remappings.count;
	size_t most = machine->memory.now.regions.count + 2;
	*is_queued = false;
	if (machine->queue_end + most * sizeof(struct operation) > AREA_OPERATIONS_END)
		return NULL;
	TRY(replay_memory_defer(&machine->memory, event, &machine->remappings, is_queued));
	for (size_t i = first; i < machine->remappings.count; i++)
		TRY(enqueue_remapping(machine, machine->remappings.items[i],
				      (struct queued){ 0, event->thread, 0, time }));
	return NULL;
}

/* Appends a hash of what each watchpoint has in RANGE. Bytes that are not known count as zeros. */
static struct bkt_error *hash_watched(struct machine *machine, struct page_range range,
				      u64_vector *ret)
{
	const struct watcher *watcher = machine->batch.watcher;

	for (size_t i = 0; i < watcher->count; i++) {
		struct page_range part =
			ranges_intersect(range, watched_range(&watcher->watches[i]));
		uint64_t hash = 0;

		for (uint64_t at = part.start, size; at < part.end; at += size) {
			uint8_t bytes[RECORDED_PAGE_SIZE] = { 0 };

			size = MIN(part.end - at, sizeof(bytes) - at % sizeof(bytes));
			replay_memory_read(&machine->memory, at, bytes, size);
			hash = hash_bytes(bytes, size, hash);
		}
		TRY(vector_push(ret, hash));
	}
	return NULL;
}

/* An event may list bytes that the kernel never wrote, so only a change counts. */
static struct bkt_error *apply_watched(struct machine *machine, const struct replay_event *event,
				       uint64_t time)
{
	struct watcher *watcher = machine->batch.watcher;
	struct page_range range = event_range(event);
	AUTO_VECTOR u64_vector before = { 0 };
	AUTO_VECTOR u64_vector after = { 0 };

	TRY(hash_watched(machine, range, &before));
	TRY(replay_memory_apply(&machine->memory, event));
	TRY(hash_watched(machine, range, &after));
	for (size_t i = 0; i < MIN(before.count, after.count); i++) {
		const struct watchpoint *watch = &watcher->watches[i];
		struct access access = { event->thread, time - 1,
					 MAX(range.start, watch->address) };

		if (watch->kind != WATCH_READ && before.items[i] != after.items[i])
			return watcher_note(watcher, machine->memory.sandbox, access);
	}
	return NULL;
}

struct bkt_error *machine_change_memory(struct machine *machine, const struct replay_event *event,
					uint64_t time)
{
	const struct watcher *watcher = machine->batch.watcher;
	bool is_watched = watcher && !watcher_is_full(watcher) && !event_adds_foreign(event) &&
			  watcher_covers(watcher, event_range(event));
	bool is_queued = false;

	if (!is_watched && machine->batch.queue.count)
		TRY(try_to_enqueue(machine, event, time, &is_queued));
	if (is_queued)
		return NULL;
	TRY(machine_flush(machine));
	if (is_watched)
		return apply_watched(machine, event, time);
	return replay_memory_apply(&machine->memory, event);
}

/* A system call ends a run, and leaves -ENOSYS. */
static struct bkt_error *run_until_signal(struct machine *machine, uint32_t id, bool single_step)
{
	struct operation run = { .value = single_step ? 1 : FREE_COUNTDOWN };
	struct replayed_thread *thread;

	TRY(find_thread(machine, id, &thread));
	do {
		TRY(enqueue_run(machine, thread, 0, run));
		TRY(machine_flush(machine));
	} while (!machine->batch.signal && !single_step);
	return NULL;
}

struct bkt_error *machine_run_freely(struct machine *machine, uint32_t thread, bool single_step,
				     const u64_vector *breakpoints, int *signal)
{
	struct batch *batch = &machine->batch;

	batch->is_free = true;
	batch->breakpoints = single_step ? NULL : breakpoints;
	batch->signal = 0;
	machine_set_task(machine, 0, 0);
	code_cache_select(batch->cache, VARIANT_FREE);
	code_cache_avoid(batch->cache, batch->breakpoints);

	struct bkt_error *error = run_until_signal(machine, thread, single_step);
	*signal = batch->signal ?: SIGTRAP;
	batch->is_free = false;
	batch->breakpoints = NULL;
	code_cache_avoid(batch->cache, NULL);
	code_cache_select(batch->cache, 0);
	return error;
}
