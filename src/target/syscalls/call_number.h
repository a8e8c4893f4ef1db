/* Which system call an instruction made, as far as the history alone tells. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_CALL_NUMBER_H
#define BACKTRAIL_TARGET_SYSCALLS_CALL_NUMBER_H

#include "replay/history/query/cursor.h"

/* *RET is UNKNOWN_SYSCALL unless a constant was loaded shortly before the cursor. */
MUST_CHECK struct bkt_error *infer_call_number(struct cursor cursor, long *ret);

#endif
