/* The thread that answers the runtime's requests. */
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "replay/base/clock.h"
#include "replay/base/helper_thread.h"
#include "replay/base/log.h"
#include "src/process/procfs.h"
#include "src/translate/translator.h"

/*
 * Misses come in bursts, and polling answers them ten times sooner than a wake-up does. It pays
 * only while both sides have a processor, so it must keep earning its credit.
 */
enum {
	POLL_NS = 100 * 1000,
	UNWOKEN_SLEEP_NS = 100 * 1000,
	THREAD_SPINS = 1500,
	MAX_CREDIT = 12,
	PROBE_CREDIT = 3,
	PROBE_INTERVAL = 64,
	CLOCK_INTERVAL = 16,
	BUSY_INTERVAL_NS = 10 * 1000 * 1000,
	IDLE_INTERVAL_NS = 320 * 1000 * 1000,
	ORPHAN_CHECK_NS = 250 * 1000 * 1000,
};

enum verdict {
	VERDICT_ANSWER,
	VERDICT_ESCALATE,
	VERDICT_WAIT,
};

static void wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

/* A failure shows again when the main thread tries, and is reported there. */
static struct block *resolve(struct translator *translator, uint64_t address, bool with_ibl_stub)
{
	struct resolution found;
	struct bkt_error *error = translator_resolve(translator, address, with_ibl_stub, &found);

	if (!error && found.is_new)
		cache_guess_after(&translator->cache, found.block);
	error_free(error);
	return error ? NULL : found.block;
}

static enum verdict resume_in(struct thread_context *context, const struct block *block)
{
	if (!block)
		return VERDICT_ESCALATE;
	context->local->resume = block_entry(block);
	return VERDICT_ANSWER;
}

static enum verdict serve_direct(struct translator *translator, struct thread_context *context)
{
	struct cache *cache = &translator->cache;
	exit_id id = context_word_at(context, context->local->pointer);
	const struct exit *exit = cache_exit(cache, id);
	struct block *block = exit ? resolve(translator, exit_target(exit), false) : NULL;

	if (block)
		cache_link(cache, id, block);
	return resume_in(context, block);
}

static bool concerns_us(const struct translator *translator, struct extent extent)
{
	const struct space *space = &translator->cache.space;

	if (extent.start == extent.end)
		return false;
	for (size_t i = space_index_from(space, extent.start);
	     i < space->ranges.count && space->ranges.items[i].start < extent.end; i++) {
		if (space->ranges.items[i].executable)
			return true;
	}
	return guest_memory_overlaps(&translator->memory, extent);
}

static enum verdict serve_syscall(struct translator *translator, struct thread_context *context)
{
	struct local_state *local = context->local;
	const struct exit *exit =
		cache_exit(&translator->cache, context_word_at(context, local->pointer));
	struct syscall call = {
		(int)local->rax,
		{ local->rdi, local->rsi, local->rdx, local->r10, local->r8 },
	};
	struct syscall_effect effect = syscall_effect(&call);

	if (!exit || !exit->syscall || translator->makes_calls_natively ||
	    syscall_has(call.number, SYSCALL_NEEDS_NATIVE_STATE) || effect.may_add_code ||
	    effect.has_unknown_extent || effect.sandbox ||
	    process_catches_syscall(translator->cache.process, call.number) ||
	    (translator->needs_stop &&
	     translator->needs_stop(translator->needs_stop_argument, &call)) ||
	    concerns_us(translator, effect.touched[0]) ||
	    concerns_us(translator, effect.touched[1]))
		return VERDICT_ESCALATE;
	/* Our mappings may make it fail, which only the main thread would see. */
	if (effect.mapped_size &&
	    procfs_address_limit(translator->cache.process->pid) != UINT64_MAX)
		return VERDICT_ESCALATE;
	local->resume = exit->block->arena->address + exit->syscall;
	return VERDICT_ANSWER;
}

/* The newest word belongs to the block that asks, and is not final yet. */
static enum verdict serve_ring(struct translator *translator, struct thread_context *context)
{
	struct local_state *local = context->local;

	if (!context_holds(context, local->pointer) || local->wants_step)
		return VERDICT_ESCALATE;

	uint64_t newest = context_settle(context, local->pointer) - 1;
	if (newest >= context->stop_at)
		return VERDICT_ESCALATE;
	local->pointer = context_prepare(context, newest) + sizeof(*context->ring);
	if (context->complete != newest) {
		context->complete = newest;
		translator_notify(translator, context);
	}
	return context_has_room(context, newest) ? VERDICT_ANSWER : VERDICT_WAIT;
}

static enum verdict judge(struct translator *translator, struct thread_context *context,
			  uint32_t reason)
{
	if (reason == REASON_DIRECT || reason == REASON_INDIRECT)
		tune_block_lists(translator, context,
				 context_position(context, context->local->pointer));
	switch (reason) {
	case REASON_DIRECT:
		return serve_direct(translator, context);
	case REASON_INDIRECT:
		return resume_in(context, resolve(translator, context->local->target, true));
	case REASON_SYSCALL:
		return serve_syscall(translator, context);
	case REASON_RING:
		return serve_ring(translator, context);
	default:
		return VERDICT_ESCALATE;
	}
}

bool dispatch_request(struct translator *translator, struct thread_context *context)
{
	if (!context->running || context->escalated)
		return false;

	struct local_state *local = context->local;
	uint32_t reason = atomic_load(&local->request);
	enum verdict verdict = reason ? judge(translator, context, reason) : VERDICT_WAIT;

	if (verdict == VERDICT_ESCALATE) {
		LOG(LOG_TRANSLATE, "thread %d needs a stop, for reason %u", context->task->tid,
		    reason);
		context->escalated = true;
		translator_notify(translator, context);
	}
	if (verdict != VERDICT_ANSWER)
		return false;

	atomic_store(&local->request, 0);
	if (!atomic_load(&local->waiting))
		return true;
	wake(&local->request);
	return false;
}

static bool serve_all(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);
	bool in_time = false;

	if (atomic_exchange(&translator->cache.shared->wakes_tracer, 0))
		eventfd_write(translator->event_fd, 1);
	for (uint64_t groups = atomic_exchange(&translator->cache.shared->asking, 0); groups;
	     groups &= groups - 1) {
		for (size_t i = __builtin_ctzll(groups); i < translator->contexts.count;
		     i += CONTEXT_GROUPS)
			in_time |= dispatch_request(translator, translator->contexts.items[i]);
	}
	return in_time;
}

static void use_idle_time(struct translator *translator, uint32_t seen)
{
	LOCK_TRANSLATOR(translator);

	while (atomic_load(&translator->cache.shared->doorbell) == seen &&
	       cache_translate_ahead(&translator->cache))
		continue;
}

static bool poll_doorbell(struct shared_section *shared, uint32_t seen)
{
	int64_t deadline = 0;

	for (unsigned turn = 1; atomic_load(&shared->doorbell) == seen; turn++) {
		__builtin_ia32_pause();
		if (turn % CLOCK_INTERVAL)
			continue;
		deadline = deadline ?: monotonic_ns() + POLL_NS;
		if (monotonic_ns() > deadline)
			return false;
	}
	return true;
}

/*
 * Whether a request came. A thread from which we have taken the processor seems to get its answers
 * in time, but can make no new request while we poll; so polling has a credit of its own.
 */
static bool poll_on_credit(struct shared_section *shared, uint32_t seen, int *credit)
{
	if (!*credit)
		return false;

	bool has_rung = poll_doorbell(shared, seen);
	*credit = has_rung ? MIN(*credit + 1, MAX_CREDIT) : *credit - 1;
	return has_rung;
}

static void sleep_on_doorbell(struct shared_section *shared, uint32_t seen, int64_t until)
{
	struct timespec timeout = { .tv_nsec = MAX(until - monotonic_ns(), 0) };

	/* A thread that may make no futex call cannot wake us. */
	if (atomic_load(&shared->may_sleep))
		atomic_store(&shared->sleeping, 1);
	else
		timeout.tv_nsec = MIN(timeout.tv_nsec, UNWOKEN_SLEEP_NS);
	syscall(SYS_futex, &shared->doorbell, FUTEX_WAIT, seen, &timeout);
	atomic_store(&shared->sleeping, 0);
}

static void set_spins(struct shared_section *shared, uint32_t spins)
{
	if (atomic_load(&shared->spins) != spins)
		atomic_store(&shared->spins, spins);
}

static void *serve(void *argument)
{
	struct translator *translator = argument;
	struct shared_section *shared = translator->cache.shared;
	int credit = PROBE_CREDIT;
	int poll_credit = PROBE_CREDIT;
	int64_t interval = BUSY_INTERVAL_NS;
	int64_t next_tuning = monotonic_ns() + interval;

	pthread_mutex_lock(&shared->owner);
	for (unsigned round = 0;; round++) {
		uint32_t seen = atomic_load(&shared->doorbell);

		if (atomic_load(&translator->stopping))
			break;
		credit = serve_all(translator) ? MIN(credit + 1, MAX_CREDIT) : MAX(credit - 1, 0);
		if (round % PROBE_INTERVAL == 0) {
			credit = MAX(credit, PROBE_CREDIT);
			poll_credit = MAX(poll_credit, PROBE_CREDIT);
		}
		set_spins(shared, credit ? THREAD_SPINS : 0);
		use_idle_time(translator, seen);
		if (!credit || !poll_on_credit(shared, seen, &poll_credit))
			sleep_on_doorbell(shared, seen, next_tuning);
		if (monotonic_ns() < next_tuning)
			continue;
		interval = tune_running_threads(translator) ? BUSY_INTERVAL_NS
							    : MIN(2 * interval, IDLE_INTERVAL_NS);
		next_tuning = monotonic_ns() + interval;
	}
	pthread_mutex_unlock(&shared->owner);
	return NULL;
}

struct bkt_error *dispatcher_start(struct translator *translator)
{
	struct shared_section *shared = translator->cache.shared;
	pthread_mutexattr_t robust;

	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&shared->owner, &robust);
	pthread_mutexattr_destroy(&robust);
	shared->timeout = (struct timespec){ .tv_nsec = ORPHAN_CHECK_NS };
	atomic_store(&translator->stopping, false);

	int failure = helper_thread_create(&translator->dispatcher, NULL, serve, translator);
	translator->has_dispatcher = !failure;
	return failure ? error_system(failure, "cannot start a thread") : NULL;
}

void dispatcher_wake(struct translator *translator)
{
	struct shared_section *shared = translator->cache.shared;

	atomic_fetch_add(&shared->doorbell, 1);
	wake(&shared->doorbell);
}

void dispatcher_stop(struct translator *translator)
{
	if (!translator->has_dispatcher)
		return;
	atomic_store(&translator->stopping, true);
	dispatcher_wake(translator);
	pthread_join(translator->dispatcher, NULL);
	translator->has_dispatcher = false;
}
