/* For a front end that lets a live process run to its end, with nobody to ask. */
#ifndef BACKTRAIL_TARGET_UNATTENDED_H
#define BACKTRAIL_TARGET_UNATTENDED_H

#include "src/target/target.h"

/* From now on SIGSTOP and its kin suspend the process, as they would untraced. */
void target_obey_job_control(struct target *target);

/* If the process is suspended now, stops us too, until either is continued. */
void target_suspend_with_program(struct target *target);

/* Resumes every thread that is stopped, with no signal. */
void target_continue_all(struct target *target);

bool target_handles_signal(const struct target *target, int signal);

/* With all threads stopped: brings the histories and any values up to the present. */
MUST_CHECK struct bkt_error *target_record_complete(struct target *target);

/* Stops recording because of CAUSE, which the trace then names. The histories stay. */
MUST_CHECK struct bkt_error *target_record_abandon(struct target *target,
						   const struct bkt_error *cause);

#endif
