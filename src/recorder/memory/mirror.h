/*
 * The program's mappings as the event log has them. Each change to the mirror adds its event, so a
 * checkpoint's regions are what a replay of the log arrives at.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_MIRROR_H
#define BACKTRAIL_RECORDER_MEMORY_MIRROR_H

#include "src/process/pages/page_tracker.h"
#include "src/recorder/async_io/async_io.h"
#include "src/recorder/memory/foreign_memory.h"
#include "src/recorder/memory/mapped_files.h"
#include "src/recorder/memory/mapping_list.h"
#include "src/recorder/memory/page_copies.h"

#define TOO_MANY_RANGES "others write the program's memory in too many places"

struct mirror {
	struct process *process;
	struct values *values;
	struct page_tracker *tracker;
	struct mapping_list list;
	struct mapped_files files;
	bool is_logging; /* From the base checkpoint on. */
	uint32_t thread; /* To which events are put down. */
	uint64_t heap_end;
	u32_vector sharers; /* Other processes that have this address space. */
	struct foreign_memory foreign;
	struct async_io async_io;

	/* Since the last checkpoint. */
	page_range_vector cleared;
	page_range_vector written; /* As far as scans have found. */
	struct page_copies copies; /* Of those, for a checkpoint that has been put off. */
	bool has_loss;

	uint64_t shared_since; /* The time from which others may have written. */
};

MUST_CHECK struct bkt_error *mirror_log(struct mirror *mirror, struct replay_event event);
MUST_CHECK struct bkt_error *mirror_map(struct mirror *mirror, struct memory_mapping mapping);
MUST_CHECK struct bkt_error *mirror_unmap(struct mirror *mirror, struct page_range range);
MUST_CHECK struct bkt_error *mirror_protect(struct mirror *mirror, struct page_range range,
					    uint32_t rights);
MUST_CHECK struct bkt_error *mirror_discard(struct mirror *mirror, struct page_range range);
MUST_CHECK struct bkt_error *mirror_move(struct mirror *mirror, struct page_range range,
					 uint64_t to);

/* The same place and rights, as memory that others write. */
struct memory_mapping mapping_as_foreign(struct memory_mapping mapping);

/* REGION as a mapping of the file called PATH, which opens as SOURCE. */
MUST_CHECK struct bkt_error *mirror_map_file(struct mirror *mirror, struct memory_region region,
					     const char *path, const char *source);

/* Only the first reason in an interval is logged. */
MUST_CHECK PRINTF_LIKE(2) struct bkt_error *mirror_lose(struct mirror *mirror, const char *format,
							...);

/* After a loss: the next checkpoint takes all that RANGE holds from the process. */
MUST_CHECK struct bkt_error *mirror_start_afresh(struct mirror *mirror, struct page_range range);

/* Whether others can write memory that is not known to be foreign. */
bool mirror_is_shared(const struct mirror *mirror);

/* Logs the loss, if the program has run while they could. */
MUST_CHECK struct bkt_error *mirror_note_sharing(struct mirror *mirror);

/* Stores all that is mapped of files, up to a limit, for when we cannot tell what was touched. */
MUST_CHECK struct bkt_error *mirror_store_untouched_pages(struct mirror *mirror);

/* Stores the pages of files that have been touched in RANGE, and deals with files that changed. */
MUST_CHECK struct bkt_error *mirror_store_file_pages(struct mirror *mirror,
						     struct page_range range);

void mirror_close_unused_files(struct mirror *mirror);

/* Appends the pages that were written since the last scan. */
MUST_CHECK struct bkt_error *mirror_scan(struct mirror *mirror, page_range_vector *ret);

/* The next checkpoint is to have PAGES, as they are from now on. */
MUST_CHECK struct bkt_error *mirror_note_written(struct mirror *mirror,
						 const page_range_vector *pages);

/* Appends all the pages that the program may ever have written. */
MUST_CHECK struct bkt_error *mirror_find_own_pages(struct mirror *mirror, page_range_vector *ret);

/* In mirror_foreign.c. */

/* Before the list changes: whether what is to lie in RANGE is foreign. */
MUST_CHECK struct bkt_error *mirror_set_foreign(struct mirror *mirror, struct page_range range,
						bool is_foreign);

/* Logs which buffers the kernel may now write, and what is in those that it has finished. */
MUST_CHECK struct bkt_error *mirror_follow_async_io(struct mirror *mirror);

/* A mapped file turns foreign when it has changed, or before the program opens it to write. */
MUST_CHECK struct bkt_error *mirror_make_file_foreign(struct mirror *mirror,
						      const struct mapped_file *file);
void mirror_watch_opens(struct mirror *mirror, const struct memory_mapping *mapping);
MUST_CHECK struct bkt_error *mirror_before_open(struct mirror *mirror, const struct syscall *call);

/* From now on, the program is stopped for each call that writes to a descriptor. */
void mirror_watch_writes(struct mirror *mirror);

/* Just after a checkpoint. */
MUST_CHECK struct bkt_error *mirror_begin_interval(struct mirror *mirror);

/* In mirror_kernel.c. Takes over what /proc shows otherwise. */
MUST_CHECK struct bkt_error *mirror_follow_kernel(struct mirror *mirror);

/* In mirror_calls.c, for the functions of memory_recorder.h. */
bool mirror_needs_stop(struct mirror *mirror, const struct syscall *call);
void mirror_refuse_lazy_free(struct mirror *mirror, long number, uint64_t *args);
MUST_CHECK struct bkt_error *mirror_prepare_remap(struct mirror *mirror, struct task *task,
						  const uint64_t *args);
MUST_CHECK struct bkt_error *mirror_before_syscall(struct mirror *mirror,
						   const struct syscall *call);
MUST_CHECK struct bkt_error *mirror_after_syscall(struct mirror *mirror, struct task *task,
						  const struct syscall *call, long result);

#endif
