/*
 * The table of system calls. Whoever includes this file defines
 *
 *     SYSCALL_ROW(number, name, flags, predict, handling, outputs...)
 *
 * and so picks the columns that it needs. outputs_rule.h explains the words in the last two.
 */

/* Short names, so that a row fits on a line. */
#define TASK SYSCALL_CREATES_TASK
#define SIGRETURN SYSCALL_RETURNS_FROM_SIGNAL
#define MAPS SYSCALL_CHANGES_MAPPINGS
#define NATIVE SYSCALL_NEEDS_NATIVE_STATE
#define SIGNALS SYSCALL_USES_SIGNALS
#define REPEAT SYSCALL_FAILS_AFTER_STOP
#define REGISTERS SYSCALL_WRITES_REGISTERS

#define ROW(name, flags, ...) SYSCALL_ROW(SYS_##name, #name, flags, NULL, __VA_ARGS__)
#define PREDICTED_ROW(name, flags, predict, ...)                                                   \
	SYSCALL_ROW(SYS_##name, #name, flags, predict, __VA_ARGS__)
/* For a call that is newer than the headers that we may be built with. */
#define NUMBERED_ROW(number, name, flags, ...) SYSCALL_ROW(number, #name, flags, NULL, __VA_ARGS__)

#include "src/syscall/rows/files.h"
#include "src/syscall/rows/io.h"
#include "src/syscall/rows/memory.h"
#include "src/syscall/rows/processes.h"
#include "src/syscall/rows/system.h"
#ifdef __x86_64__
#include "src/syscall/rows/x86_64.h"
#endif
