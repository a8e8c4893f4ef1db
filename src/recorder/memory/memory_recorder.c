#include "src/recorder/memory/memory_recorder.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "replay/base/clock.h"
#include "replay/base/log.h"
#include "src/process/inject.h"
#include "src/process/procfs.h"
#include "src/recorder/memory/checkpoint_queue.h"
#include "src/recorder/memory/mirror.h"
#include "src/recorder/memory/remote_writes.h"
#include "src/recorder/memory/spacing.h"

#define NO_DEADLINE INT64_MAX

/* Work that was put off is done in slices, between which the main thread is free for as long. */
#define LEAST_SLICE (1 * NS_PER_MS)
#define MAX_SLICE (20 * NS_PER_MS)
#define POLL_INTERVAL (20 * NS_PER_MS)

enum {
	/* Beyond this many, checkpoints are stored while the program waits. */
	MAX_WAITING = 4
};

struct memory_recorder {
	struct mirror mirror;
	struct checkpoint_queue queue;
	struct spacing spacing;
	const struct observer *observer;
	bool has_base;
	bool is_attached;
	bool had_loss;   /* In the interval before this one. */
	bool was_shared; /* At the last checkpoint. */
	bool loss_has_ended;
	page_range_vector pages_before; /* Those that existed when comparing began. */
	int64_t last_worked;
	int64_t last_polled;
	struct bkt_error *failure; /* Of work that was put off. */
};

static void destroy(struct memory_recorder *memory)
{
	struct mirror *mirror = &memory->mirror;

	page_tracker_destroy(mirror->tracker);
	mapping_list_deinit(&mirror->list);
	mapped_files_deinit(&mirror->files);
	remote_writes_remove(mirror);
	async_io_deinit(&mirror->async_io);
	vector_deinit(&mirror->foreign.mapped);
	vector_deinit(&mirror->foreign.buffers);
	vector_deinit(&mirror->foreign.ranges);
	vector_deinit(&mirror->sharers);
	vector_deinit(&mirror->cleared);
	vector_deinit(&mirror->written);
	page_copies_deinit(&mirror->copies);
	checkpoint_queue_deinit(&memory->queue);
	vector_deinit(&memory->pages_before);
	free(memory);
}

struct bkt_error *memory_recorder_create(struct task *task, struct trace *trace,
					 struct memory_recorder **ret)
{
	struct memory_recorder *memory = calloc(1, sizeof(*memory));
	if (!memory)
		return error_no_memory();

	memory->mirror.process = task->process;
	memory->mirror.values = trace->values;
	memory->mirror.files.values = trace->values;
	memory->queue.values = trace->values;
	memory->mirror.copies.values = trace->values;
	memory->observer = trace->observer;
	spacing_init(&memory->spacing, trace->values, monotonic_ns());

	struct bkt_error *error = page_tracker_create(task, &memory->mirror.tracker)
					  ?: remote_writes_add(&memory->mirror);
	memory->mirror.copies.tracker = memory->mirror.tracker;
	if (error)
		destroy(memory);
	else
		*ret = memory;
	return error;
}

static void keep_newest(struct memory_recorder *memory)
{
	struct waiting_checkpoint *newest = checkpoint_queue_undecided(&memory->queue);

	if (newest) {
		newest->is_kept = true;
		spacing_note_kept(&memory->spacing);
	}
}

static struct bkt_error *catch_up(struct memory_recorder *memory, int64_t deadline)
{
	struct mirror *mirror = &memory->mirror;

	if (memory_recorder_has_put_off(memory) && !page_copies_are_made(&mirror->copies)) {
		int64_t began = monotonic_ns();

		TRY(page_copies_make(&mirror->copies, &mirror->written, deadline));
		spacing_note_work(&memory->spacing, monotonic_ns() - began);
	}
	TRY(checkpoint_queue_store(&memory->queue, deadline));
	return mapped_files_copy(&mirror->files, deadline);
}

struct bkt_error *memory_recorder_destroy(struct memory_recorder *memory)
{
	if (!memory)
		return NULL;

	keep_newest(memory);
	page_copies_deinit(&memory->mirror.copies);
	struct bkt_error *error = memory->failure ?: catch_up(memory, NO_DEADLINE);
	destroy(memory);
	return error;
}

bool memory_recorder_needs_stop(struct memory_recorder *memory, const struct syscall *call)
{
	return mirror_needs_stop(&memory->mirror, call);
}

void memory_recorder_refuse_lazy_free(struct memory_recorder *memory, long number, uint64_t *args)
{
	mirror_refuse_lazy_free(&memory->mirror, number, args);
}

const struct foreign_memory *memory_recorder_foreign(const struct memory_recorder *memory)
{
	return &memory->mirror.foreign;
}

void memory_recorder_watch_foreign(struct memory_recorder *memory, void (*changed)(void *context),
				   void *context)
{
	memory->mirror.foreign.changed = changed;
	memory->mirror.foreign.context = context;
}

struct bkt_error *memory_recorder_prepare_remap(struct memory_recorder *memory, struct task *task,
						const struct syscall *call)
{
	return mirror_prepare_remap(&memory->mirror, task, call->args);
}

struct bkt_error *memory_recorder_before_syscall(struct memory_recorder *memory, struct task *task,
						 const struct syscall *call)
{
	bool writes_itself;

	TRY(remote_writes_note(&memory->mirror, call, &writes_itself));
	if (call->number == SYS_process_madvise || writes_itself)
		return memory_recorder_begin_comparing(memory);
	return mirror_before_syscall(&memory->mirror, call);
}

/* It may be meant for the caller's own memory, and can then discard pages. */
static struct bkt_error *after_process_madvise(struct memory_recorder *memory, struct task *task,
					       struct syscall call, long result)
{
	const size_t advice = 3;

	/* The kernel would zero them whenever it liked. */
	if ((int)call.args[advice] == MADV_FREE && !syscall_failed(result)) {
		call.args[advice] = MADV_DONTNEED;
		error_free(inject_syscall(task, &call, NULL));
	}
	return memory_recorder_log_changes(memory, memory->mirror.thread);
}

struct bkt_error *memory_recorder_after_syscall(struct memory_recorder *memory, struct task *task,
						uint32_t thread, const struct syscall *call,
						long result)
{
	struct mirror *mirror = &memory->mirror;
	bool wrote_itself = false;

	mirror->thread = thread;
	TRY(mirror_note_sharing(mirror));
	if (task)
		TRY(remote_writes_note(mirror, call, &wrote_itself));
	if (wrote_itself)
		return memory_recorder_log_changes(memory, thread);
	if (task && call->number == SYS_process_madvise)
		return after_process_madvise(memory, task, *call, result);
	TRY(mirror_after_syscall(mirror, task, call, result));
	if (task && syscall_has(call->number, SYSCALL_CHANGES_MAPPINGS))
		mirror_close_unused_files(mirror);
	return NULL;
}

/* A scan reports a write once, so the next checkpoint must be told too. */
static struct bkt_error *scan(struct memory_recorder *memory, page_range_vector *ret)
{
	TRY(mirror_scan(&memory->mirror, ret));
	return mirror_note_written(&memory->mirror, ret);
}

struct bkt_error *memory_recorder_begin_comparing(struct memory_recorder *memory)
{
	AUTO_VECTOR page_range_vector written = { 0 };

	TRY(mirror_store_file_pages(&memory->mirror, ALL_PAGES));
	TRY(scan(memory, &written));
	memory->pages_before.count = 0;
	return mirror_find_own_pages(&memory->mirror, &memory->pages_before);
}

/* A process can be killed at any time, and then seems to have no pages. */
static bool has_memory(const struct process *process)
{
	char first;

	return pread(process->maps_fd, &first, sizeof(first), 0) > 0;
}

struct bkt_error *memory_recorder_store_file_pages(struct memory_recorder *memory)
{
	TRY(mirror_store_file_pages(&memory->mirror, ALL_PAGES));
	return has_memory(memory->mirror.process) ? NULL
						  : mirror_store_untouched_pages(&memory->mirror);
}

struct bkt_error *memory_recorder_find_own_pages(struct memory_recorder *memory,
						 page_range_vector *ret)
{
	return mirror_find_own_pages(&memory->mirror, ret);
}

static struct bkt_error *log_discards(struct memory_recorder *memory)
{
	AUTO_VECTOR page_range_vector existing = { 0 };
	struct mirror *mirror = &memory->mirror;
	struct memory_mapping mapping;

	TRY(mirror_find_own_pages(mirror, &existing));
	/* From the top, so that little has to move up in the set. */
	for (size_t i = existing.count; i-- > 0;)
		TRY(range_set_remove(&memory->pages_before, existing.items[i]));
	vector_for_each(gone, &memory->pages_before) {
		mapping_list_for_each(mapping, &mirror->list, *gone)
		{
			if (!(mapping.region.flags & (REGION_SHARED | REGION_UNKNOWN)))
				TRY(mirror_discard(mirror, mapping_range(&mapping)));
		}
	}
	memory->pages_before.count = 0;
	return NULL;
}

static struct bkt_error *log_page(void *context, uint64_t address,
				  const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	struct mirror *mirror = context;
	struct replay_event event = {
		.kind = EVENT_WRITE,
		.thread = mirror->thread,
		.write = { address, { bytes, RECORDED_PAGE_SIZE } },
	};

	return values_add_event(mirror->values, &event);
}

struct bkt_error *memory_recorder_log_changes(struct memory_recorder *memory, uint32_t thread)
{
	AUTO_VECTOR page_range_vector written = { 0 };
	struct mirror *mirror = &memory->mirror;

	mirror->thread = thread;
	TRY(mirror_follow_kernel(mirror));
	TRY(log_discards(memory));
	TRY(scan(memory, &written));
	TRY(page_tracker_read(mirror->tracker, &written, log_page, mirror));
	if (has_memory(mirror->process))
		return NULL;
	return mirror_lose(mirror, "the program was killed before its memory could be read");
}

static bool still_shares_memory(const struct process *process, pid_t other)
{
	long order = syscall(SYS_kcmp, process_live_tid(process), other, KCMP_VM, 0, 0);

	return order < 0 ? !procfs_is_zombie(other) : order == 0;
}

static bool sharer_has_left(const struct mirror *mirror)
{
	return mirror->sharers.count &&
	       !still_shares_memory(mirror->process, (pid_t)*vector_last(&mirror->sharers));
}

bool memory_recorder_has_put_off(const struct memory_recorder *memory)
{
	return memory->spacing.rounds;
}

bool memory_recorder_has_base(const struct memory_recorder *memory)
{
	return memory->has_base;
}

/* A loss takes its whole interval, so a checkpoint is wanted where one begins or ends. */
bool memory_recorder_wants_checkpoint(const struct memory_recorder *memory)
{
	int64_t now = monotonic_ns();
	bool is_shared = mirror_is_shared(&memory->mirror);
	bool is_wanted = memory->loss_has_ended || is_shared != memory->was_shared ||
			 (memory->mirror.has_loss && !is_shared);

	if (memory_recorder_has_put_off(memory))
		return page_copies_are_made(&memory->mirror.copies);
	return spacing_is_due(&memory->spacing, now) ||
	       (is_wanted && spacing_allows_extra(&memory->spacing, now));
}

bool memory_recorder_checkpoint_is_due(struct memory_recorder *memory)
{
	int64_t now = monotonic_ns();
	int64_t slice =
		MIN((now - memory->last_worked) * spacing_urgency(&memory->spacing), MAX_SLICE);

	if (now - memory->last_polled >= POLL_INTERVAL) {
		memory->last_polled = now;
		memory->loss_has_ended |= mapped_files_any_changed(&memory->mirror.files) ||
					  sharer_has_left(&memory->mirror);
	}
	if (spacing_has_stalled(&memory->spacing, now))
		keep_newest(memory);
	if (!memory->failure && slice >= LEAST_SLICE) {
		memory->failure = catch_up(memory, now + slice);
		memory->last_worked = monotonic_ns();
	}
	return memory->failure || memory_recorder_wants_checkpoint(memory);
}

/* Logs all that belongs to the interval that is ending, and finds the pages that it wrote. */
static struct bkt_error *end_interval(struct memory_recorder *memory)
{
	AUTO_VECTOR page_range_vector written = { 0 };
	struct mirror *mirror = &memory->mirror;

	TRY(mirror_follow_kernel(mirror));
	TRY(mirror_follow_async_io(mirror));
	TRY(mirror_note_sharing(mirror));
	while (sharer_has_left(mirror)) {
		mirror->sharers.count--;
		/* It may have discarded or replaced any page. */
		vector_for_each(mapping, &mirror->list.mappings)
			TRY(mirror_start_afresh(mirror, mapping_range(mapping)));
	}
	TRY(mirror_store_file_pages(mirror, ALL_PAGES));
	mirror_close_unused_files(mirror);
	mapped_files_trust_status(&mirror->files);

	vector_for_each(mapping, &mirror->list.mappings) {
		if (mapping->backing == BACKING_VDSO &&
		    range_set_overlaps(&mirror->cleared, mapping_range(mapping)))
			TRY(range_set_add(&mirror->written, mapping_range(mapping)));
	}
	return scan(memory, &written);
}

static struct bkt_error *capture(struct memory_recorder *memory,
				 const checkpoint_thread_vector *threads,
				 struct waiting_checkpoint *ret)
{
	AUTO_VECTOR byte_vector auxv = { 0 };
	struct mirror *mirror = &memory->mirror;
	struct checkpoint *checkpoint = &ret->checkpoint;

	checkpoint->position = values_end(mirror->values);
	checkpoint->is_base = !memory->has_base;
	checkpoint->lists_all_writes = page_tracker_sees_all_writes(mirror->tracker) &&
				       !mirror->has_loss && mirror->foreign.checks == CHECKS_NONE;
	if (checkpoint->is_base)
		TRY(procfs_read(procfs_path(process_live_tid(mirror->process), "auxv").text,
				&auxv));
	else
		TRY(vector_append(&ret->cleared, mirror->cleared.items, mirror->cleared.count));
	TRY(waiting_checkpoint_set_state(ret, threads,
					 (struct byte_span){ auxv.items, auxv.count }));
	vector_for_each(mapping, &mirror->list.mappings)
		TRY(vector_push(&checkpoint->regions, mapping->region));
	TRY(page_copies_make(&mirror->copies, &mirror->written, NO_DEADLINE));
	checkpoint->pages = page_copies_take(&mirror->copies);
	return NULL;
}

static void begin_interval(struct memory_recorder *memory)
{
	struct mirror *mirror = &memory->mirror;

	memory->had_loss = mirror->has_loss;
	memory->was_shared = mirror_is_shared(mirror);
	memory->loss_has_ended = false;
	mirror->is_logging = true;
	mirror->has_loss = false;
	mirror->cleared.count = 0;
	mirror->written.count = 0;
	mirror->shared_since = values_end(mirror->values).time;
}

/* Whether it is a server's, as far as we can tell. Others are best recorded with the least work. */
static bool avoids_pauses(const struct memory_recorder *memory)
{
	return memory->is_attached || values_window(memory->mirror.values);
}

/* Hashes would miss a page that changed while it was copied, and then changed back. */
static bool may_put_off(const struct memory_recorder *memory, enum checkpoint_reason reason)
{
	return (reason == CHECKPOINT_ATTACHED || reason == CHECKPOINT_DUE) &&
	       avoids_pauses(memory) && page_tracker_sees_all_writes(memory->mirror.tracker);
}

static void put_off(struct memory_recorder *memory, int64_t began, size_t page_count)
{
	if (!memory->mirror.is_logging)
		observer_notice(memory->observer,
				"Values begin once the %zu MiB of process %d have been copied. It "
				"runs on meanwhile.",
				(size_t)(page_count * RECORDED_PAGE_SIZE / MIB),
				memory->mirror.process->pid);
	memory->mirror.is_logging = true;
	/* A slice straight after this pause would lengthen it for a thread that needs a stop. */
	memory->last_worked = monotonic_ns();
	spacing_note_put_off(&memory->spacing, memory->last_worked - began, page_count);
}

/* While storing lags behind, keeping more would make the program wait for it. */
static bool should_keep(struct memory_recorder *memory, size_t page_count)
{
	return spacing_should_keep(&memory->spacing, page_count) &&
	       !(avoids_pauses(memory) && memory->queue.waiting.count >= MAX_WAITING);
}

static struct bkt_error *take(struct memory_recorder *memory, enum checkpoint_reason reason,
			      const checkpoint_thread_vector *threads, int64_t began)
{
	CLEANUP(waiting_checkpoint_deinit) struct waiting_checkpoint waiting = { 0 };
	struct mirror *mirror = &memory->mirror;
	bool must_keep = reason != CHECKPOINT_DUE || !memory->has_base;

	TRY(capture(memory, threads, &waiting));
	if (!has_memory(mirror->process))
		return NULL;
	if (!memory->has_base && mirror->is_logging)
		observer_notice(memory->observer, "The values of process %d begin now.",
				mirror->process->pid);

	/* Without the one before, a loss would spread over the interval beside it. */
	if (must_keep || mirror->has_loss != memory->had_loss)
		keep_newest(memory);
	size_t page_count = waiting.checkpoint.pages.count;
	TRY(checkpoint_queue_add(&memory->queue, &waiting));
	/* What a base has cost says nothing of the next. */
	if (memory->is_attached && !memory->has_base)
		spacing_init(&memory->spacing, mirror->values, monotonic_ns());
	else
		spacing_note_taken(&memory->spacing, began, monotonic_ns(), page_count);
	memory->has_base = true;
	begin_interval(memory);
	TRY(mirror_begin_interval(mirror));

	size_t merged_count = vector_last(&memory->queue.waiting)->checkpoint.pages.count;
	bool is_kept = must_keep || should_keep(memory, merged_count);
	LOG(LOG_REPLAY, "checkpoint of %zu pages took %.1f ms; %s with %zu", page_count,
	    (double)(monotonic_ns() - began) / NS_PER_MS, is_kept ? "kept" : "waits", merged_count);
	if (is_kept)
		keep_newest(memory);
	if (reason == CHECKPOINT_NEEDED)
		return catch_up(memory, NO_DEADLINE);
	if (reason == CHECKPOINT_BASE || memory->queue.waiting.count > MAX_WAITING)
		return checkpoint_queue_store(&memory->queue, NO_DEADLINE);
	return NULL;
}

struct bkt_error *memory_recorder_checkpoint(struct memory_recorder *memory,
					     enum checkpoint_reason reason,
					     const checkpoint_thread_vector *threads)
{
	struct mirror *mirror = &memory->mirror;
	int64_t began = monotonic_ns();

	TRY(TAKE(memory->failure));
	if (threads->count)
		mirror->thread = threads->items[0].id;
	if (reason == CHECKPOINT_ATTACHED) {
		memory->is_attached = true;
		TRY(values_begin_log(mirror->values, threads));
	}
	TRY(end_interval(memory));

	size_t uncopied = page_copies_begin_round(&mirror->copies, &mirror->written);
	LOG(LOG_REPLAY, "finding %zu pages to copy took %.1f ms", uncopied,
	    (double)(monotonic_ns() - began) / NS_PER_MS);
	if (!may_put_off(memory, reason) || !spacing_should_put_off(&memory->spacing, uncopied))
		return take(memory, reason, threads, began);
	put_off(memory, began, uncopied);
	return NULL;
}
