/*
 * One thread's system calls and signals. The history says where they are, and the event log, if
 * there is one, what they were. Only a stretch of them is in memory at a time.
 */
#ifndef BACKTRAIL_TARGET_SYSCALLS_SYSCALL_LIST_H
#define BACKTRAIL_TARGET_SYSCALLS_SYSCALL_LIST_H

#include "replay/history/query/cursor.h"
#include "src/target/syscalls/row.h"
#include "src/target/target.h"

struct syscall_list;

/* The recording must not change while it exists. It never moves the user's position. */
MUST_CHECK struct bkt_error *syscall_list_create(struct target *target, uint32_t thread,
						 struct syscall_list **ret);
void syscall_list_destroy(struct syscall_list *list);

static inline void syscall_list_cleanup(struct syscall_list **list)
{
	syscall_list_destroy(*list);
}

/*
 * The rows with the nearest number that has any: NUMBER itself, or one beyond it. *COUNT is 0 if
 * there are none. They last until the next call.
 */
MUST_CHECK struct bkt_error *syscall_list_find(struct syscall_list *list, uint64_t number,
					       enum direction direction,
					       const struct syscall_row **ret, size_t *count);

/* ROW as strace prints it, in ASCII, with data cut to DATA_LIMIT bytes. The caller frees it. */
MUST_CHECK struct bkt_error *syscall_list_describe(struct syscall_list *list,
						   const struct syscall_row *row, size_t data_limit,
						   char **ret);

/* NULL if it is not known. */
const char *syscall_list_name(const struct syscall_list *list, const struct syscall_row *row);

#endif
