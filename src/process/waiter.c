/*
 * waitpid(-1) looks at each task that we trace, and waitpid(TID) at one. With many tasks we
 * therefore ask about those that are likely to have stopped: the one that SIGCHLD names, and those
 * that we have just resumed. SIGCHLDs merge, so the rest must be scanned too, but less often.
 */
#include "src/process/waiter.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "replay/base/clock.h"
#include "replay/base/hash_map.h"
#include "replay/base/vector.h"
#include "src/process/polling.h"
#include "src/process/procfs.h"

enum {
	PATIENCE_NS = 10 * 1000 * 1000,
	FEW_TASKS = 64,
	/* About ten times what a scan takes. */
	SCAN_INTERVAL_NS_PER_TASK = 250,
	/* Each status takes a scan of its own, so for more it is quicker to ask every task. */
	MOST_SCANNED_STATUSES = 16,
	EXPECTED_TASKS = 8,

	POLL_NS = 50 * 1000,
	MAX_CREDIT = 8,
	PROBE_CREDIT = 2,
	/* In waits without credit. */
	SHORTEST_PROBE_INTERVAL = 16,
	LONGEST_PROBE_INTERVAL = 2048,
};

static struct {
	int credit;
	struct backoff probes;
} polling = { PROBE_CREDIT, BACKOFF(SHORTEST_PROBE_INTERVAL, LONGEST_PROBE_INTERVAL) };

static struct {
	int fd;
	bool was_blocked;
	struct sigaction old_action;
	VECTOR(struct wait_status) kept;
	bool has_news; /* A status has been kept since the last sleep. */

	struct hash_map tasks; /* By thread id. */
	pid_t expected[EXPECTED_TASKS];
	unsigned next_expected;
	bool owes_scan; /* A SIGCHLD has come since the last one. */
	int64_t next_scan_ns;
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

struct bkt_error *waiter_add_task(pid_t tid)
{
	/* Room for its stop and its end, so that neither is lost when memory runs out. */
	TRY(vector_reserve(&waiter.kept, 2 * (waiter.tasks.count + 1)));
	waiter_expect(tid);
	return hash_map_put(&waiter.tasks, tid, true);
}

void waiter_remove_task(pid_t tid)
{
	hash_map_remove(&waiter.tasks, tid);
}

void waiter_expect(pid_t tid)
{
	for (size_t i = 0; i < EXPECTED_TASKS; i++) {
		if (waiter.expected[i] == tid)
			waiter.expected[i] = 0;
	}
	waiter.expected[waiter.next_expected++ % EXPECTED_TASKS] = tid;
}

void waiter_put_back(struct wait_status status)
{
	error_free(vector_push(&waiter.kept, status));
	waiter.has_news = true;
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

/* Keeps one status of WHICH, a thread id or -1. Returns what waitpid() does. */
static pid_t collect(pid_t which, int flags)
{
	struct wait_status found;

	found.tid = TEMP_FAILURE_RETRY(waitpid(which, &found.status, __WALL | flags));
	if (found.tid > 0)
		waiter_put_back(found);
	return found.tid;
}

static bool has_few_tasks(void)
{
	return waiter.tasks.count <= FEW_TASKS;
}

static void collect_each_task(void)
{
	hash_map_for_each(entry, &waiter.tasks)
		collect((pid_t)entry->key, WNOHANG);
}

/*
 * Takes all statuses, as the kernel would favour the same threads each time. Returns whether we
 * have any child left.
 */
static bool scan(void)
{
	pid_t found;

	for (unsigned count = 1; (found = collect(-1, WNOHANG)) > 0; count++) {
		if (count == MOST_SCANNED_STATUSES)
			collect_each_task();
	}
	waiter.owes_scan = false;
	waiter.next_scan_ns =
		monotonic_ns() + (int64_t)waiter.tasks.count * SCAN_INTERVAL_NS_PER_TASK;
	return found == 0;
}

/* Keeps the statuses that can be had without waiting. False if there can be no more. */
static bool gather(void)
{
	/* One may be pending for this thread, and one for the process. */
	struct signalfd_siginfo signals[2];
	ssize_t size = read(waiter.fd, signals, sizeof(signals));

	if (has_few_tasks() || monotonic_ns() >= waiter.next_scan_ns)
		return scan();
	if (size > 0) {
		waiter.owes_scan = true;
		waiter_expect((pid_t)signals[0].ssi_pid);
	}
	for (size_t i = 0; i < EXPECTED_TASKS && waiter.owes_scan; i++) {
		if (waiter.expected[i] > 0 && collect(waiter.expected[i], WNOHANG) != 0)
			waiter.expected[i] = 0;
	}
	return true;
}

static bool has_credit(void)
{
	if (!polling.credit && backoff_is_over(&polling.probes))
		polling.credit = PROBE_CREDIT;
	return polling.credit;
}

bool waiter_poll(void)
{
	if (!has_credit())
		return false;

	size_t known = waiter.kept.count;
	int64_t deadline = monotonic_ns() + POLL_NS;
	bool in_time = true;

	while (in_time && waiter.kept.count == known)
		in_time = gather() && monotonic_ns() < deadline;
	polling.credit = credit_after_poll(polling.credit, in_time, MAX_CREDIT);
	if (polling.credit == MAX_CREDIT)
		backoff_reset(&polling.probes);
	return waiter.kept.count != known;
}

int64_t waiter_deadline_ns(void)
{
	return waiter.owes_scan ? waiter.next_scan_ns : INT64_MAX;
}

/* Returns false if nothing has happened for a long while. */
static bool sleep_patiently(void)
{
	int64_t longest = MIN(waiter_deadline_ns() - monotonic_ns(), PATIENCE_NS);
	struct timespec timeout = { .tv_nsec = MAX(longest, 0) };
	struct pollfd input = { .fd = waiter.fd, .events = POLLIN };

	return ppoll(&input, 1, &timeout, NULL) != 0 || waiter.owes_scan;
}

void waiter_await_change(void)
{
	if (!waiter.has_news && waiter.owes_scan)
		sleep_patiently();
	else if (!waiter.has_news)
		poll(&(struct pollfd){ .fd = waiter.fd, .events = POLLIN }, 1, -1);
	waiter.has_news = false;
}

bool waiter_take(waiter_filter *wanted, void *context, bool block, struct wait_status *ret)
{
	while (!take_kept(wanted, context, ret)) {
		bool has_children = block && has_few_tasks() ? collect(-1, 0) > 0 : gather();

		if (take_kept(wanted, context, ret))
			break;
		if (!block || !has_children)
			return false;
		if (!has_few_tasks())
			sleep_patiently();
	}
	return true;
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
bool waiter_take_tid(pid_t tid, int *status)
{
	struct wait_status found;

	while (!take_kept(is_tid, &tid, &found)) {
		bool can_block = has_few_tasks() && !holds_exiting_task();
		bool has_children = can_block ? collect(-1, 0) > 0 : gather();

		if (take_kept(is_tid, &tid, &found))
			break;
		if (!has_children || (!can_block && !sleep_patiently() && procfs_is_zombie(tid)))
			return false;
	}
	*status = found.status;
	return true;
}
