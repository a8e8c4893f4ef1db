#include "src/process/waiter.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "replay/base/vector.h"
#include "src/process/procfs.h"

enum {
	ZOMBIE_CHECK_NS = 10 * 1000 * 1000
};

static struct {
	int fd;
	bool was_blocked;
	struct sigaction old_action;
	VECTOR(struct wait_status) kept;
} waiter = { .fd = -1 };

static sigset_t child_signal_set(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	return set;
}

struct bkt_error *waiter_init(void)
{
	if (waiter.fd >= 0)
		return NULL;

	sigset_t set = child_signal_set();
	waiter.fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	if (waiter.fd < 0)
		return error_system(errno, "cannot watch for child processes");

	sigset_t old_mask;
	pthread_sigmask(SIG_BLOCK, &set, &old_mask);
	waiter.was_blocked = sigismember(&old_mask, SIGCHLD);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &waiter.old_action);
	return NULL;
}

void waiter_restore_in_child(void)
{
	if (waiter.fd < 0)
		return;

	sigset_t set = child_signal_set();
	sigaction(SIGCHLD, &waiter.old_action, NULL);
	sigprocmask(waiter.was_blocked ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

int waiter_fd(void)
{
	return waiter.fd;
}

void waiter_put_back(struct wait_status status)
{
	error_free(vector_push(&waiter.kept, status));
	/* Whoever wants it may be about to sleep on our descriptor. */
	kill(getpid(), SIGCHLD);
}

static bool take_kept(waiter_filter *wanted, void *context, struct wait_status *ret)
{
	for (size_t i = 0; i < waiter.kept.count; i++) {
		if (wanted(context, waiter.kept.items[i])) {
			*ret = waiter.kept.items[i];
			vector_remove(&waiter.kept, i, 1);
			return true;
		}
	}
	return false;
}

static bool collect(bool block, struct wait_status *ret)
{
	do
		ret->tid = waitpid(-1, &ret->status, __WALL | (block ? 0 : WNOHANG));
	while (ret->tid < 0 && errno == EINTR);
	return ret->tid > 0;
}

bool waiter_take(waiter_filter *wanted, void *context, bool block, struct wait_status *ret)
{
	if (take_kept(wanted, context, ret))
		return true;

	struct signalfd_siginfo info;
	while (!block && read(waiter.fd, &info, sizeof(info)) > 0)
		continue;

	while (collect(block, ret)) {
		if (!wanted(context, *ret)) {
			waiter_put_back(*ret);
			continue;
		}
		/* The kernel favours the same threads each time; queueing the rest keeps it fair.
		 */
		struct wait_status other;
		while (!block && collect(false, &other))
			waiter_put_back(other);
		return true;
	}
	return false;
}

static bool is_tid(void *context, struct wait_status status)
{
	return status.tid == *(pid_t *)context;
}

static bool holds_exiting_task(void)
{
	vector_for_each(kept, &waiter.kept) {
		if (wait_event(kept->status) == PTRACE_EVENT_EXIT)
			return true;
	}
	return false;
}

/* A first thread that has ended says nothing until the others have, and we may be holding those. */
static bool collect_unless_zombie(pid_t tid, struct wait_status *ret)
{
	struct timespec patience = { .tv_nsec = ZOMBIE_CHECK_NS };
	sigset_t set = child_signal_set();
	bool is_zombie = false;

	while (!is_zombie && !collect(false, ret))
		is_zombie = sigtimedwait(&set, NULL, &patience) < 0 && procfs_is_zombie(tid);
	kill(getpid(), SIGCHLD);
	return !is_zombie;
}

bool waiter_take_tid(pid_t tid, int *status)
{
	struct wait_status found = { 0 };

	take_kept(is_tid, &tid, &found);
	while (found.tid != tid) {
		if (!(holds_exiting_task() ? collect_unless_zombie(tid, &found)
					   : collect(true, &found)))
			return false;
		if (found.tid != tid)
			waiter_put_back(found);
	}
	*status = found.status;
	return true;
}
