/* For a front end that lets a live process run to its end, with nobody to ask. */
#ifndef BACKTRAIL_TARGET_UNATTENDED_H
#define BACKTRAIL_TARGET_UNATTENDED_H

#include <poll.h>

#include "src/target/target.h"

/*
 * From now on SIGSTOP and its kin suspend the process as they would untraced, and we let go of any
 * process that the program wants to trace itself.
 */
void target_leave_unattended(struct target *target);

/* From now on each new descendant comes as a TARGET_FORK event of its parent. */
void target_follow_children(struct target *target);
bool target_has_had_children(const struct target *target);

bool target_process_has_ended(pid_t pid);

/* Whether SIGKILL has been sent to the process, after which anything that we do there may fail. */
bool target_is_being_killed(const struct target *target);

/* Appends the ids of the children that it has now. */
MUST_CHECK struct bkt_error *target_list_children(const struct target *target, u32_vector *ret);

/* Whether there is a process with memory of its own, in an instruction set that we can record. */
bool target_can_record(struct target *target);
bool target_runs_foreign_code(struct target *target);

/* Whether its program is set-user-ID or set-group-ID, and the kernel has ignored that. */
bool target_lacks_privileges(const struct target *target);

/* After TARGET_RELEASED: whether its end, or that event again, is still to come. */
bool target_awaits_end(const struct target *target);

/* The name that it was started by, without a directory. The caller frees it. NULL if unknown. */
char *target_program_name(struct target *target);

/* Its arguments, each with a NUL. */
MUST_CHECK struct bkt_error *target_command_line(const struct target *target, byte_vector *ret);

/* Whether target_wait() would return at once. */
bool target_has_event(const struct target *target);

/* Serves all processes until one has something for target_wait(), or as that does. *RET may be
 * NULL. */
MUST_CHECK struct bkt_error *target_wait_for_any(struct pollfd *input, const struct live **ret);

/* If the process is suspended now, stops us too, until either is continued. */
void target_suspend_with_program(struct target *target, bool follows_sigstop);

/* Resumes every thread that is stopped, with no signal. */
void target_continue_all(struct target *target);

bool target_handles_signal(const struct target *target, int signal);

/* With all threads stopped: brings the histories and any values up to the present. */
MUST_CHECK struct bkt_error *target_record_complete(struct target *target);

/* Stops recording because of CAUSE, which the trace then names. The histories stay. */
MUST_CHECK struct bkt_error *target_record_abandon(struct target *target,
						   const struct bkt_error *cause);

#endif
