/*
 * The memory side of a full recording: mappings, mapped files and checkpoints. Unless a function
 * says otherwise, it is called on the main thread while no thread of the program runs its own code.
 * Threads may be blocked in system calls, which then write only to memory of ours.
 */
#ifndef BACKTRAIL_RECORDER_MEMORY_MEMORY_RECORDER_H
#define BACKTRAIL_RECORDER_MEMORY_MEMORY_RECORDER_H

#include "replay/trace.h"
#include "replay/values/values.h"
#include "src/process/pages/pagemap.h"
#include "src/process/process.h"
#include "src/recorder/memory/foreign_memory.h"

struct memory_recorder;

enum checkpoint_reason {
	CHECKPOINT_BASE,     /* The first of this address space. */
	CHECKPOINT_ATTACHED, /* The same, of a process that should not be kept waiting. */
	CHECKPOINT_DUE,      /* It may be thinned out later. */
	CHECKPOINT_NEEDED, /* At an end, or for the debugger: it and the recent ones are stored now.
			    */
};

/* For one address space. TASK is stopped, and can make system calls for us. */
MUST_CHECK struct bkt_error *memory_recorder_create(struct task *task, struct trace *trace,
						    struct memory_recorder **ret);

/* Stores the checkpoints that still wait, and leaves the process as it was, if it is still there.
 */
MUST_CHECK struct bkt_error *memory_recorder_destroy(struct memory_recorder *memory);

/*
 * Whether the thread must be stopped for CALL, as when it maps a file or unmaps one. Any thread may
 * ask, at any time. It is asked only about calls that have a `predict` function in the table.
 */
bool memory_recorder_needs_stop(struct memory_recorder *memory, const struct syscall *call);

/*
 * MADV_DONTNEED stands in for MADV_FREE, but would also discard pages that the kernel refuses to
 * free. For those, this changes ARGS so that the call fails with EINVAL, as it does untraced.
 */
void memory_recorder_refuse_lazy_free(struct memory_recorder *memory, long number, uint64_t *args);

/* CHANGED is called after each change to what others write. */
const struct foreign_memory *memory_recorder_foreign(const struct memory_recorder *memory);
void memory_recorder_watch_foreign(struct memory_recorder *memory, void (*changed)(void *context),
				   void *context);

/* TASK is about to enter mremap, and can still make system calls for us. */
MUST_CHECK struct bkt_error *memory_recorder_prepare_remap(struct memory_recorder *memory,
							   struct task *task,
							   const struct syscall *call);

/* Before each call that TASK is stopped for. */
MUST_CHECK struct bkt_error *memory_recorder_before_syscall(struct memory_recorder *memory,
							    struct task *task,
							    const struct syscall *call);

/*
 * After the event of every call, in the log's order: adds the events for what it did to the
 * mappings. For a call that needed no stop, TASK is NULL and the program may have run on since.
 */
MUST_CHECK struct bkt_error *memory_recorder_after_syscall(struct memory_recorder *memory,
							   struct task *task, uint32_t thread,
							   const struct syscall *call, long result);

/* Around something whose effects we do not know: logs the pages and mappings that it changed. */
MUST_CHECK struct bkt_error *memory_recorder_begin_comparing(struct memory_recorder *memory);
MUST_CHECK struct bkt_error *memory_recorder_log_changes(struct memory_recorder *memory,
							 uint32_t thread);

/* Stores the pages of files that have been touched, as a checkpoint would. */
MUST_CHECK struct bkt_error *memory_recorder_store_file_pages(struct memory_recorder *memory);

/* Appends all the pages that the program may ever have written. */
MUST_CHECK struct bkt_error *memory_recorder_find_own_pages(struct memory_recorder *memory,
							    page_range_vector *ret);

/* Cheap, and may be asked while the program runs. It may do a little work that has been put off. */
bool memory_recorder_checkpoint_is_due(struct memory_recorder *memory);

/* The same answer with no work, for the end of a call: a loss may begin or end there. */
bool memory_recorder_wants_checkpoint(const struct memory_recorder *memory);

/*
 * At the end of the log as it is now. One that would keep a busy process waiting may be put off:
 * pages are then copied while it runs, and the checkpoint is due again afterwards.
 */
MUST_CHECK struct bkt_error *memory_recorder_checkpoint(struct memory_recorder *memory,
							enum checkpoint_reason reason,
							const checkpoint_thread_vector *threads);
bool memory_recorder_has_put_off(const struct memory_recorder *memory);
bool memory_recorder_has_base(const struct memory_recorder *memory);

#endif
