/* Stopping a live process at forks, exec and system calls, and going on in a child. */
#ifndef BACKTRAIL_TARGET_EXECUTION_CATCH_H
#define BACKTRAIL_TARGET_EXECUTION_CATCH_H

#include "src/target/target.h"

/* The host's name for a system call, or NULL. */
const char *target_syscall_name(uint32_t number);
bool target_find_syscall(const char *name, uint32_t *ret);

/* Which events the process reports. A child that it reports starts with the same choice. */
void target_catch_forks(struct target *target, bool forks, bool vforks);
MUST_CHECK struct bkt_error *target_catch_syscalls(struct target *target, bool all,
						   const u32_vector *numbers);

/* Makes that choice from the user's catchpoints, and from follows_child. */
MUST_CHECK struct bkt_error *target_insert_catchpoints(struct target *target);

/* Counts EVENT, about a child or a system call NUMBER, and deletes temporary catchpoints. */
struct breakpoint_hit target_hit_catchpoints(struct target *target, enum caught_event event,
					     int number);

/*
 * After TARGET_FORKED or TARGET_VFORKED, one of these two must come before the thread is resumed.
 * If the parent was being recorded, so is the child, from when it runs with memory of its own.
 */

/* Gives the child, which is stopped, to the empty target CHILD. False if there is none. */
bool target_take_child(struct target *parent, struct target *child);

/*
 * Goes on with the parent or the child, as follows_child says, and lets the other go. The child
 * gets the parent's image and breakpoints; the parent's histories are deleted.
 */
MUST_CHECK struct bkt_error *target_follow_fork(struct target *target);

/* Starts that recording, if it is time. A failure is only a notice. */
void target_record_like_parent(struct target *target);

#endif
