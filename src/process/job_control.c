#include "src/process/job_control.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "replay/base/clock.h"
#include "src/process/process.h"
#include "src/process/procfs.h"

#define WATCH_INTERVAL_NS (20 * NS_PER_MS)

/* A traced process takes no signal until we resume it, so these stay pending. */
static bool is_due_to_run(pid_t pid)
{
	uint64_t pending = procfs_status_number(pid, "ShdPnd", HEXADECIMAL) |
			   procfs_status_number(pid, "SigPnd", HEXADECIMAL);

	return pending & (signal_bit(SIGCONT) | signal_bit(SIGKILL));
}

/* Wakes the tracer if only the program gets SIGCONT, since it cannot run without its tracer. */
static _Noreturn void watch(pid_t pid, pid_t tracer)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == tracer) {
		nanosleep(&(struct timespec){ .tv_nsec = WATCH_INTERVAL_NS }, NULL);
		if (is_due_to_run(pid))
			kill(tracer, SIGCONT);
	}
	_exit(EXIT_SUCCESS);
}

static void stop_self(int signal)
{
	struct sigaction ours;
	bool is_changed =
		sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours) == 0;

	raise(signal);
	if (is_changed)
		sigaction(signal, &ours, NULL);
}

void job_control_stop_with(pid_t pid, int signal)
{
	pid_t tracer = getpid();

	if (is_due_to_run(pid))
		return;

	pid_t watcher = fork();
	if (watcher == 0)
		watch(pid, tracer);
	stop_self(signal);
	if (watcher > 0) {
		kill(watcher, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(watcher, NULL, 0));
	}
	if (!is_due_to_run(pid))
		kill(pid, SIGCONT);
}
