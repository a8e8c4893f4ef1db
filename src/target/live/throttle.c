#include "src/target/live/throttle.h"

#include <inttypes.h>

#include "replay/base/clock.h"
#include "replay/base/log.h"

#define STORM_INTERVAL_NS (400 * NS_PER_US)
#define SLICE_NS (800 * NS_PER_US)
#define LONGEST_SLICE_NS (20 * NS_PER_MS)
/* A handler that has not returned by then is taken to have jumped away. */
#define LONGEST_HANDLER_NS NS_PER_SECOND

enum {
	STORM_STREAK = 4
};

/* Faults, stop signals, SIGPIPE and SIGXFSZ would behave differently if they were blocked. */
static bool can_wait(const siginfo_t *info)
{
	int signal = info->si_signo;

	return !signal_can_be_fault(signal) && !signal_stops_by_default(signal) &&
	       signal != SIGPIPE && signal != SIGXFSZ;
}

/* A process sent it, and it has come in a call by which the thread sends, unblocks or awaits it. */
static bool is_invited(struct task *task, const siginfo_t *info)
{
	return (info->si_code == SI_USER || info->si_code == SI_TKILL ||
		info->si_code == SI_QUEUE) &&
	       syscall_has(host_current_syscall(task), SYSCALL_USES_SIGNALS);
}

void throttle_note_signal(struct throttle *throttle, struct task *task, const siginfo_t *info)
{
	if (!can_wait(info))
		return;
	if (is_invited(task, info)) {
		*throttle = (struct throttle){ 0 };
		return;
	}

	int64_t now = monotonic_ns();
	int64_t expected = throttle->delivered_ns + STORM_INTERVAL_NS;
	uint64_t pc = host_pc(task);
	bool has_not_moved = pc == throttle->interrupted_pc && host_current_syscall(task) < 0;

	/* A signal that comes as soon as its slice ends was waiting for that. */
	if (throttle->streak >= STORM_STREAK)
		expected = MAX(expected, throttle->slice_end_ns + STORM_INTERVAL_NS);
	if (now < expected || has_not_moved)
		throttle->streak = MIN(throttle->streak + 1, STORM_STREAK);
	else if (throttle->streak)
		throttle->streak--;
	throttle->delivered_ns = now;
	throttle->interrupted_pc = pc;
	throttle->is_lifted = false;
	throttle->slice_end_ns = now + SLICE_NS;
	if (!throttle->streak)
		throttle->streak_signals = 0;
	throttle->streak_signals |= signal_bit(info->si_signo);
	if (throttle->streak == STORM_STREAK)
		throttle->signals = throttle->streak_signals;
	LOG(LOG_PTRACE, "%d gets signal %d at %#" PRIx64 ", %u in a row", task->tid, info->si_signo,
	    pc, throttle->streak);
}

int64_t throttle_deadline_ns(const struct throttle *throttle, const struct task *task)
{
	if (!throttle->signals)
		return INT64_MAX;
	/* Inside the handler it is the program that blocks the signal. */
	return throttle->slice_end_ns + (task->held_signals ? 0 : LONGEST_HANDLER_NS);
}

void throttle_apply(struct throttle *throttle, struct task *task)
{
	if (throttle->signals && !throttle->is_lifted)
		task_hold_signals(task, throttle->signals);
	if (throttle->signals && monotonic_ns() >= throttle_deadline_ns(throttle, task)) {
		/* If the program blocks some itself, a handler has yet to return to a new slice. */
		if (task->held_signals && task->held_signals != throttle->signals)
			throttle->is_lifted = true;
		else
			throttle->signals = 0;
	}
	if (!throttle->signals || throttle->is_lifted)
		task_release_signals(task);
}

void throttle_note_syscall(struct throttle *throttle, struct task *task)
{
	if (!throttle->signals)
		return;
	if (task->stop == STOP_SYSCALL_ENTRY) {
		throttle->syscall = host_current_syscall(task);
		throttle->is_lifted = syscall_has(throttle->syscall, SYSCALL_USES_SIGNALS);
		if (throttle->is_lifted)
			task_release_signals(task);
	} else if (syscall_has(throttle->syscall, SYSCALL_RETURNS_FROM_SIGNAL)) {
		int64_t now = monotonic_ns();
		int64_t handler_ns = MIN(now - throttle->delivered_ns, LONGEST_SLICE_NS);

		/* If the handler was slow, as under single-stepping, the slice is longer too. */
		throttle->is_lifted = false;
		throttle->slice_end_ns = now + MAX(SLICE_NS, handler_ns);
	}
}
