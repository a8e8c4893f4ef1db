/*
 * The turn: which one thread may run. Threads hand it over by themselves in calls that may block.
 * We give it to threads that are stopped, and take it from one that others have waited on for a
 * tick of our timer.
 */
#include "src/source/full/full.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/timerfd.h>

#include "replay/base/clock.h"

#define SLICE_NS (3 * NS_PER_MS)
/* With one thread, or none that runs, ticks only drain the log and take checkpoints. */
#define IDLE_TICK_NS (20 * NS_PER_MS)

enum {
	/* How long others wait for a call that keeps the turn, and for one that should not block.
	 */
	IN_PLACE_TICKS = 2,
	STUCK_TICKS = 100,
	/* For a thread that does not answer an interrupt either. */
	SEIZING_TICKS = 400,
};

static struct bkt_error *set_timer(struct full *full, long nanoseconds)
{
	struct itimerspec once = { .it_value.tv_nsec = nanoseconds };

	if (timerfd_settime(full->timer_fd, 0, &once, NULL) < 0)
		return error_system(errno, "cannot set a timer");
	return NULL;
}

struct bkt_error *turn_start_timer(struct full *full)
{
	return set_timer(full, SLICE_NS);
}

static uint32_t owner_of(const struct full *full)
{
	return atomic_load(&full->turn->word) & TURN_OWNER_MASK;
}

/* Nobody else changes the owner meanwhile, but threads may be setting a flag. */
static void set_owner(struct full *full, uint32_t owner, uint32_t kept_flags)
{
	uint32_t old = atomic_load(&full->turn->word);

	while (!atomic_compare_exchange_weak(&full->turn->word, &old, (old & kept_flags) | owner))
		continue;
}

static void wake_a_waiter(struct full *full)
{
	syscall(SYS_futex, &full->turn->word, FUTEX_WAKE, 1);
}

static bool has_waiter_in_program(const struct full *full)
{
	uint32_t word = atomic_load(&full->turn->word);

	if ((word & TURN_OWNER_MASK) && !(word & TURN_CONTENDED))
		return false;
	vector_for_each(each, &full->soft.threads) {
		const struct full_thread *thread = full_thread_of(&(*each)->base);

		if (thread->call && thread->call->is_waiting)
			return true;
	}
	return false;
}

static bool has_stopped_waiter(const struct full *full)
{
	return atomic_load(&full->turn->word) & TURN_TRACER_WAITS;
}

void turn_release(struct full *full)
{
	set_owner(full, TURN_FREE, TURN_TRACER_WAITS);
	wake_a_waiter(full);
}

void turn_pass_wake_on(struct full *full)
{
	if (!full->turn->is_threaded)
		return;
	if (owner_of(full) == TURN_FREE)
		wake_a_waiter(full);
	else
		atomic_fetch_or(&full->turn->word, TURN_CONTENDED);
}

static bool is_suspended(const struct task *task)
{
	return task->group_stop_signal && task->process->obeys_job_control;
}

/* A thread that is gone keeps the turn: the kernel has yet to write for it, or to end the rest. */
static bool is_idle(const struct full *full, uint32_t owner)
{
	const struct full_thread *thread = full_find_thread(full, owner);

	if (!thread || full_runs_in_cache(thread))
		return owner == TURN_OF_TRACER;
	return full_task(thread)->stop != STOP_NONE || is_suspended(full_task(thread));
}

/*
 * A thread keeps the turn from a crash until it is given the signal, so that the recording ends
 * with memory as the crash found it. A debugger that leaves it stopped must not hold up the rest.
 */
static bool is_kept_for_crash(const struct full *full)
{
	const struct full_thread *owner = full_find_thread(full, owner_of(full));

	return owner && task_is_crashing(full_task(owner)) && owner->ticks_overdue < STUCK_TICKS;
}

bool turn_try_lock(struct full *full, uint32_t *owner)
{
	for (uint32_t old = atomic_load(&full->turn->word);;) {
		*owner = old & TURN_OWNER_MASK;
		if (*owner != TURN_FREE)
			return is_idle(full, *owner);
		if (atomic_compare_exchange_weak(&full->turn->word, &old, old | TURN_OF_TRACER))
			return true;
	}
}

void turn_unlock(struct full *full, uint32_t owner)
{
	if (owner == TURN_FREE)
		turn_release(full);
}

/* Those that wait in the program and those that are stopped get every other slice. */
static bool goes_to_program(struct full *full)
{
	if (!full->slice_is_over)
		return false;
	full->slice_is_over = false;
	full->waiters_go_next = !full->waiters_go_next || !has_stopped_waiter(full);
	return full->waiters_go_next && has_waiter_in_program(full);
}

static struct bkt_error *take_due_checkpoint(struct full *full)
{
	if (!full->wants_checkpoint)
		return NULL;
	full->wants_checkpoint = false;
	return checkpoint_take(full, CHECKPOINT_DUE);
}

/* From here on whoever gives up the turn hands it to us. False if it has just become free. */
static bool wait_for_turn(struct full *full)
{
	uint32_t owner = atomic_fetch_or(&full->turn->word, TURN_TRACER_WAITS) & TURN_OWNER_MASK;

	return owner != TURN_FREE && owner != TURN_OF_TRACER;
}

struct bkt_error *turn_may_proceed(struct source_thread *base, bool *ret)
{
	struct full_thread *thread = full_thread_of(base);
	struct full *full = full_of(base->source);
	uint32_t owner;

	*ret = false;
	TRY(TAKE(full->failure));
	/* Otherwise a thread that has just yielded would take the turn back from one being woken.
	 */
	if (owner_of(full) == TURN_FREE && has_waiter_in_program(full)) {
		wait_for_turn(full);
		return NULL;
	}
	if (is_kept_for_crash(full)) {
		if (owner_of(full) != full_id(thread)) {
			wait_for_turn(full);
			return NULL;
		}
		full->slice_is_over = false;
	}
	while (!turn_try_lock(full, &owner)) {
		if (wait_for_turn(full))
			return NULL;
	}

	full->is_ending = false;
	TRY(log_drain(full));
	TRY(take_due_checkpoint(full));

	/* In chaos mode, the thread that is asked has been chosen already. */
	bool yields = full->slice_is_over && owner == full_id(thread) && has_stopped_waiter(full) &&
		      !full_is_chaotic(full);
	if (goes_to_program(full)) {
		atomic_fetch_or(&full->turn->word, TURN_TRACER_WAITS);
		turn_release(full);
		return NULL;
	}
	if (yields) {
		set_owner(full, TURN_OF_TRACER, TURN_CONTENDED);
		return NULL;
	}

	/* Threads that still wait say so again, when they are next asked. */
	set_owner(full, full_id(thread),
		  owner == full_id(thread) ? ~TURN_OWNER_MASK : TURN_CONTENDED);
	thread->ticks_overdue = 0;
	*ret = true;
	TRY(runtime_prepare(thread));
	return call_finish(thread);
}

/* An interrupt could cut a system call short, so it is the last resort. */
static void ask_for_turn(struct full_thread *owner, bool others_wait, bool counts)
{
	struct stopped_call *call = &owner->stopped_call;
	bool waits_in_place = call->phase == CALL_ENTERED && call->handling != HANDLING_QUICK;

	if (full_runs_in_cache(owner))
		translator_request_exit(&full_of_thread(owner)->soft.translator,
					owner->soft.context);
	owner->ticks_overdue = others_wait ? owner->ticks_overdue + counts : 0;
	if (owner->ticks_overdue >= (waits_in_place ? IN_PLACE_TICKS : STUCK_TICKS)) {
		owner->ticks_overdue = 0;
		call->was_interrupted = true;
		task_interrupt(full_task(owner));
	}
}

/*
 * A thread that seccomp has killed cannot give up the turn, nor can one that waits for a vfork
 * child. The program must go on, at the price of its values.
 */
static struct bkt_error *seize_lost_turn(struct full *full, bool others_wait, bool counts)
{
	uint32_t id = owner_of(full);
	const struct full_thread *owner = full_find_thread(full, id);
	bool is_gone = !owner && id != TURN_FREE && id != TURN_OF_TRACER;
	bool is_deaf = owner && owner->stopped_call.phase == CALL_ENTERED &&
		       owner->stopped_call.was_interrupted;

	full->ticks_unanswered =
		others_wait && (is_gone || is_deaf) ? full->ticks_unanswered + counts : 0;
	if (full->ticks_unanswered < SEIZING_TICKS || full->is_ending)
		return NULL;
	full->ticks_unanswered = 0;
	TRY(log_drain(full));
	TRY(log_loss(
		full,
		is_gone ? "a thread ended without calling exit"
			: "threads ran while another was in a call that cannot be interrupted"));
	if (is_gone)
		TRY(log_event(full, &(struct replay_event){ EVENT_THREAD_EXIT, id }));
	turn_release(full);
	return NULL;
}

static bool awaits_base(const struct full *full)
{
	return full->memory && !memory_recorder_has_base(full->memory);
}

static struct bkt_error *tick(struct full *full)
{
	struct full_thread *owner = full_find_thread(full, owner_of(full));
	bool others_wait = has_stopped_waiter(full) || has_waiter_in_program(full);
	uint64_t offset = values_end(full->values).event_offset;
	bool is_busy = offset != full->tick_offset || others_wait;
	int64_t now = monotonic_ns();
	/* Chaos mode's slices can be far shorter, and must not shorten our patience. */
	bool counts = now - full->counted_tick_ns >= SLICE_NS;

	full->counted_tick_ns = counts ? now : full->counted_tick_ns;
	full->tick_offset = offset;
	full->slice_is_over = others_wait;
	full->wants_checkpoint |= full->memory && memory_recorder_checkpoint_is_due(full->memory) &&
				  offset != full->checkpoint_offset;
	if (owner && (others_wait || full->wants_checkpoint) && !is_idle(full, full_id(owner)))
		ask_for_turn(owner, others_wait || awaits_base(full), counts);
	if (owner && is_kept_for_crash(full))
		owner->ticks_overdue += counts;
	TRY(seize_lost_turn(full, others_wait, counts));
	if (full->chaos.is_switching)
		return set_timer(full, chaos_end_slice(full, owner));
	return set_timer(full, is_busy && full->turn->is_threaded ? SLICE_NS : IDLE_TICK_NS);
}

struct bkt_error *turn_service(struct full *full)
{
	uint64_t expirations;
	uint32_t owner;

	if (read(full->timer_fd, &expirations, sizeof(expirations)) < 0)
		return NULL;

	/* The thread that has it, or that it was kept for, has been left stopped by the user. */
	bool was_overdue = full->slice_is_over;
	TRY(tick(full));
	if (full->is_ending || is_kept_for_crash(full) ||
	    !(full->wants_checkpoint || was_overdue) || !turn_try_lock(full, &owner))
		return NULL;

	struct bkt_error *error = take_due_checkpoint(full);
	turn_unlock(full, was_overdue && has_waiter_in_program(full) ? TURN_FREE : owner);
	return error;
}
