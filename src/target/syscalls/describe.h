/* Rows as text, in strace's notation. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_DESCRIBE_H
#define BACKTRAIL_TARGET_SYSCALLS_DESCRIBE_H

#include "src/target/syscalls/call_memory.h"

enum {
	DEFAULT_DATA_LIMIT = 32, /* As in strace. */
};

/* "ENOENT"; NULL unless the call is known to have failed. */
const char *call_error_name(const struct recorded_call *call);

/* NAME is that of a call, or NULL. */
MUST_CHECK struct bkt_error *describe_row(const struct syscall_row *row, const char *name,
					  struct call_memory *memory, size_t data_limit,
					  char **ret);

#endif
