/*
 * The program's threads and memory in a replay process. What they are to do is queued, and done in
 * batches. BKT_ERROR_BAD_DATA says how the replay has strayed, which may be at an earlier request.
 * After BKT_ERROR_INTERRUPTED the machine must be restored; after any other error, destroyed.
 */
#ifndef BACKTRAIL_REPLAYER_MACHINE_MACHINE_H
#define BACKTRAIL_REPLAYER_MACHINE_MACHINE_H

#include "src/replayer/machine/replayed_thread.h"
#include "src/replayer/machine/watcher.h"
#include "src/replayer/path/history_path.h"

struct machine;

struct machine_state {
	replayed_thread_vector threads;
	struct memory_state memory;
	uint64_t result_index;
};

void machine_state_deinit(struct machine_state *state);

/* Code that PATH has shown is translated ahead. All four outlast the machine. */
MUST_CHECK struct bkt_error *machine_create(struct page_store *store, struct history_path *path,
					    const struct branch_bias *bias,
					    const struct observer *observer, struct machine **ret);
void machine_destroy(struct machine *machine);

/* Drops whatever is queued. */
MUST_CHECK struct bkt_error *machine_restore(struct machine *machine,
					     const struct machine_state *state);

/* Unless KEEP_PAGES, the state is good only for comparing, and the machine must be restored. */
MUST_CHECK struct bkt_error *machine_capture(struct machine *machine, bool keep_pages,
					     struct machine_state *ret);

/* For reports of progress. */
void machine_set_task(struct machine *machine, uint64_t start, uint64_t end);

/* WATCHER may be NULL. Nothing is queued. */
void machine_watch(struct machine *machine, struct watcher *watcher);

/* Before anything has run. PROBES outlast the machine. */
void machine_set_probes(struct machine *machine, const struct probe_set *probes);

/* Does all that is queued. */
MUST_CHECK struct bkt_error *machine_flush(struct machine *machine);

/* Nothing is queued. */
struct replay_memory *machine_memory(struct machine *machine);

/* Flushes. *RET is up to date, and may be changed, until the next request. */
MUST_CHECK struct bkt_error *machine_thread(struct machine *machine, uint32_t id,
					    struct replayed_thread **ret);
MUST_CHECK struct bkt_error *machine_add_thread(struct machine *machine, uint32_t id,
						uint64_t number);

/* COUNT instructions from TIME on. With CHECKS_PATH, they must be those of the history. */
MUST_CHECK struct bkt_error *machine_run(struct machine *machine, uint32_t thread, uint64_t time,
					 uint64_t count, bool checks_path);

/* Runs the thread's rep instruction until rcx is down to LEFT. */
MUST_CHECK struct bkt_error *machine_repeat(struct machine *machine, uint32_t thread, uint64_t time,
					    uint64_t left);

MUST_CHECK struct bkt_error *machine_return_from_syscall(struct machine *machine, uint32_t thread,
							 const struct syscall_event *call);

/* EVENT_WRITE, or an event that changes the mappings, just before TIME. */
MUST_CHECK struct bkt_error *machine_change_memory(struct machine *machine,
						   const struct replay_event *event, uint64_t time);

/* As replayer_run_freely(). */
MUST_CHECK struct bkt_error *machine_run_freely(struct machine *machine, uint32_t thread,
						bool single_step, const u64_vector *breakpoints,
						int *signal);

#endif
