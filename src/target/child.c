#include "src/target/child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "src/process/waiter.h"

struct bkt_error *child_start(char *const *argv, void (*prepare)(void), pid_t *ret)
{
	TRY(waiter_init());

	pid_t pid = fork();
	if (pid < 0)
		return error_system(errno, "cannot run %s", argv[0]);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		prepare();
		waiter_restore_in_child();
		execv(argv[0], argv);
		perror(argv[0]);
		_exit(EXIT_FAILURE);
	}
	*ret = pid;
	return NULL;
}

static bool is_of_child(void *pid, struct wait_status status)
{
	return status.tid == *(pid_t *)pid;
}

bool child_has_ended(pid_t pid, int *status)
{
	struct wait_status ending;

	if (!waiter_take(is_of_child, &pid, false, &ending))
		return false;
	*status = ending.status;
	return true;
}

void child_await_change(void)
{
	waiter_await_change();
}
