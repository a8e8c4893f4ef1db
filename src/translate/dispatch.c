/* The thread that answers the runtime's requests. */
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "replay/base/clock.h"
#include "replay/base/helper_thread.h"
#include "replay/base/log.h"
#include "src/process/polling.h"
#include "src/translate/cache/watch.h"
#include "src/translate/translator.h"

/*
 * Misses come in bursts, and polling answers them ten times sooner than a wake-up does. Neither
 * side polls on the processor where the other last ran.
 */
enum {
	POLL_NS = 100 * 1000,
	UNWOKEN_SLEEP_NS = 100 * 1000,
	THREAD_SPINS = 1500,
	MAX_CREDIT = 12,
	PROBE_CREDIT = 3,
	SHORTEST_PROBE_INTERVAL = 64,
	LONGEST_PROBE_INTERVAL = 1024,
	CLOCK_INTERVAL = 16,
	BUSY_INTERVAL_NS = 10 * 1000 * 1000,
	IDLE_INTERVAL_NS = 320 * 1000 * 1000,
	ORPHAN_CHECK_NS = 250 * 1000 * 1000,
};

struct polling {
	int thread_credit;
	/* A thread that has lost its processor gets its answer in time, but makes no new request.
	 */
	int own_credit;
	struct backoff probes;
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
	/* Code that has just been compiled is hot, however long it is since samples found any. */
	if (block->is_watched)
		context->sample_interval = 0;
	context->local->resume = context_send_to(context, block);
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

static enum verdict serve_syscall(struct translator *translator, struct thread_context *context)
{
	struct local_state *local = context->local;
	const struct exit *exit =
		cache_exit(&translator->cache, context_word_at(context, local->pointer));
	struct syscall call = {
		(int)local->rax,
		{ local->rdi, local->rsi, local->rdx, local->r10, local->r8 },
	};
	enum call_way way = exit && exit->syscall ? filter_call(translator, &call) : CALL_STOPPED;

	if (way == CALL_STOPPED)
		return VERDICT_ESCALATE;
	if (way == CALL_REPORTED) {
		context->report = REPORT_OWED;
		context->reported_call = call;
		context_force_request(context);
	}
	local->resume = exit->block->arena->address + exit->syscall;
	return VERDICT_ANSWER;
}

/* The newest word belongs to the block that asks, and is not final yet. */
static enum verdict serve_ring(struct translator *translator, struct thread_context *context)
{
	struct local_state *local = context->local;

	if (!context_holds(context, local->pointer) || local->wants_step)
		return VERDICT_ESCALATE;
	if (context->report != REPORT_NONE) {
		context->report = REPORT_MADE;
		translator_notify(translator, context);
		return VERDICT_WAIT;
	}

	uint64_t newest = context_settle(context, local->pointer) - 1;
	if (newest >= context->stop_at)
		return VERDICT_ESCALATE;
	local->pointer = context_prepare(context, newest) + sizeof(*context->ring);
	if (!context->draining)
		return VERDICT_ANSWER;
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

void dispatch_escalate(struct translator *translator, struct thread_context *context)
{
	context->escalated = true;
	translator_notify(translator, context);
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
		dispatch_escalate(translator, context);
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

/* Whether a request came. */
static bool poll_on_credit(struct shared_section *shared, uint32_t seen, int *credit)
{
	if (!*credit)
		return false;

	bool has_rung = poll_doorbell(shared, seen);
	*credit = credit_after_poll(*credit, has_rung, MAX_CREDIT);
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

/* Each store takes the cache line from the threads that poll. */
static void store_if_changed(_Atomic uint32_t *word, uint32_t value)
{
	if (atomic_load(word) != value)
		atomic_store(word, value);
}

static void probe_now_and_then(struct polling *polling)
{
	if (polling->thread_credit == MAX_CREDIT && polling->own_credit == MAX_CREDIT)
		backoff_reset(&polling->probes);
	if (!backoff_is_over(&polling->probes))
		return;
	polling->thread_credit = MAX(polling->thread_credit, PROBE_CREDIT);
	polling->own_credit = MAX(polling->own_credit, PROBE_CREDIT);
}

/* After a round of answers, which were IN_TIME or not. Returns whether to poll for the next. */
static bool plan_polling(struct polling *polling, struct shared_section *shared, bool in_time)
{
	uint32_t cpu = sched_getcpu();

	store_if_changed(&shared->dispatcher_cpu, cpu);
	if (atomic_load(&shared->asking_cpu) == cpu)
		return false;
	polling->thread_credit = credit_after_poll(polling->thread_credit, in_time, MAX_CREDIT);
	probe_now_and_then(polling);
	store_if_changed(&shared->spins, polling->thread_credit ? THREAD_SPINS : 0);
	return polling->thread_credit;
}

static void look_after_memory(struct translator *translator)
{
	/* Another process may have set one. */
	filter_follow_address_limit(translator);

	LOCK_TRANSLATOR(translator);
	watch_retry_busy_pages(&translator->cache);
}

static void *serve(void *argument)
{
	struct translator *translator = argument;
	struct shared_section *shared = translator->cache.shared;
	struct polling polling = { PROBE_CREDIT, PROBE_CREDIT,
				   BACKOFF(SHORTEST_PROBE_INTERVAL, LONGEST_PROBE_INTERVAL) };
	int64_t interval = BUSY_INTERVAL_NS;
	int64_t next_tuning = monotonic_ns() + interval;

	pthread_mutex_lock(&shared->owner);
	sem_post(&translator->dispatcher_ready);
	for (;;) {
		uint32_t seen = atomic_load(&shared->doorbell);

		if (atomic_load(&translator->stopping))
			break;

		bool polls = plan_polling(&polling, shared, serve_all(translator));
		/* The main thread needs a processor, and the thread that asked is polling on one.
		 */
		polls = polls && !translator_count_notified(translator);
		use_idle_time(translator, seen);
		if (!polls || !poll_on_credit(shared, seen, &polling.own_credit))
			sleep_on_doorbell(shared, seen, next_tuning);
		if (monotonic_ns() < next_tuning)
			continue;
		look_after_memory(translator);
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
	sem_init(&translator->dispatcher_ready, 0, 0);

	int failure = helper_thread_create(&translator->dispatcher, NULL, serve, translator);
	if (failure)
		return error_system(failure, "cannot start a thread");
	/* Until it owns the mutex, our death would leave the threads waiting for ever. */
	TEMP_FAILURE_RETRY(sem_wait(&translator->dispatcher_ready));
	translator->has_dispatcher = true;
	return NULL;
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
