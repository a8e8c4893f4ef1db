/* The system calls and signals in the event log of a full recording. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_LOGGED_H
#define BACKTRAIL_TARGET_SYSCALLS_LOGGED_H

#include "replay/values/values.h"
#include "src/target/syscalls/row.h"

/*
 * Appends the signals of one interval and the calls that return in it, in the order of the log.
 * THREAD is 0 for all. Where the log is damaged, *IS_WHOLE becomes false and the rest is left out.
 */
MUST_CHECK struct bkt_error *logged_rows_add(struct values *values, size_t interval,
					     uint32_t thread, syscall_row_vector *rows,
					     bool *is_whole);

#endif
