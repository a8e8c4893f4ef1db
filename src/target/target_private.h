/* Shared by the files behind target.h. Front ends never include it, and so never see live.h. */
#ifndef BACKTRAIL_TARGET_TARGET_PRIVATE_H
#define BACKTRAIL_TARGET_TARGET_PRIVATE_H

#include "src/target/live/live.h"
#include "src/target/target.h"

/* An error, in GDB's words, unless there is a live process. */
MUST_CHECK struct bkt_error *target_need_process(const struct target *target);

/* The one that failed or ended the process, or else the first with a history; or 0. */
uint32_t target_most_interesting_thread(struct target *target);

/* NULL unless the thread exists in a live process. */
struct live_thread *target_live_thread(const struct target *target, uint32_t id);

bool target_thread_is_replaying(const struct target *target, uint32_t id);

/* Whether a full recording stands in for the process: in the past, or when there is none. */
bool target_shows_values(const struct target *target);

/* Inserts into the process what was put off while it was not being run. */
MUST_CHECK struct bkt_error *target_insert_deferred(struct target *target);

static inline struct watchpoint raw_watchpoint(const struct raw_breakpoint *raw)
{
	static const enum watch_kind kinds[] = {
		[RAW_WRITE_WATCHPOINT] = WATCH_WRITE,
		[RAW_ACCESS_WATCHPOINT] = WATCH_ACCESS,
		[RAW_READ_WATCHPOINT] = WATCH_READ,
	};

	return (struct watchpoint){ kinds[raw->kind], raw->address, raw->size };
}

/* Moves the thread to instruction NUMBER of its history. With 0, its replay ends. */
MUST_CHECK struct bkt_error *target_set_position(struct target *target, uint32_t id,
						 uint64_t number);

#endif
