/* The shell sees us and not the program, so we must stop when the program does. */
#ifndef BACKTRAIL_PROCESS_JOB_CONTROL_H
#define BACKTRAIL_PROCESS_JOB_CONTROL_H

#include <sys/types.h>

/*
 * Stops us by SIGNAL, which has stopped process PID. It returns when either of the two has been
 * continued, and the other then is too; or when PID has been killed.
 */
void job_control_stop_with(pid_t pid, int signal);

#endif
