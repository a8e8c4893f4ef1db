/* One thread under the `soft` source: when it runs in the cache, and what it has logged there. */
#include "src/source/soft/soft.h"

#include <inttypes.h>

#include "replay/values/values.h"
#include "src/translate/enter_exit.h"

enum {
	/* A thread passes its limit by the block that notices it, and a few words of rounding. */
	BUDGET_MARGIN_BLOCKS = 3,
	MOST_CARRIED_WORDS = 64,
	/*
	 * A ring takes memory as it fills. Only so many get the default size, and they go to the
	 * threads that are first to write BUSY_WORDS. Among a few threads nobody need wait for
	 * that.
	 */
	MOST_WHOLE_RINGS = 32,
	SMALL_RING_WORDS = MIN_RING_WORDS,
	BUSY_WORDS = SMALL_RING_WORDS / 2,
	FEW_THREADS = 8,
	LARGE_RING_FACTOR = 4,
};

static struct bkt_error *decode_words(struct source_thread *base, const uint32_t *words,
				      size_t count)
{
	struct source *source = base->source;
	struct soft *soft = soft_of(source);
	u64_vector *results = &soft->exit_runs.results;

	TRY(exit_runs_append(&soft->exit_runs, &soft->translator, source->trace->runs,
			     base->record->history, words, count));
	if (!results->count)
		return NULL;

	/* The last one is not whole while the next batch has some of its words. */
	size_t whole = results->count - (soft->exit_runs.words_owed != 0);
	TRY(values_add_results(source->trace->values, results->items, whole));
	vector_remove(results, 0, whole);
	return NULL;
}

/* The words last only as long as the cache's exits, before which each context's ring is read. */
static struct bkt_error *encode_run(struct source_thread *base, const struct run *run,
				    uint32_t *ret)
{
	if (!soft_thread_of(base)->context || !soft_decodes_lazily(base->source))
		return NULL;
	return exit_runs_add_stepped(&soft_of(base->source)->exit_runs, run, ret);
}

static struct bkt_error *encode_mark(struct source_thread *base, const struct mark *mark,
				     uint32_t *ret)
{
	if (!soft_thread_of(base)->context || !soft_decodes_lazily(base->source))
		return NULL;
	return exit_runs_add_mark(&soft_of(base->source)->exit_runs, mark, ret);
}

static struct bkt_error *collect_timestamps(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct context_timestamp taken;

	while (thread->context && context_take_timestamp(thread->context, &taken))
		TRY(software_ring_add_timestamp(&thread->ring,
						(struct ring_timestamp){ taken.position, taken.time,
									 -taken.is_before_call }));
	return NULL;
}

size_t soft_ring_words(const struct source *source)
{
	return MAX(source->buffer_size / sizeof(uint32_t), MIN_RING_WORDS);
}

static void set_ring_share(struct soft_thread *thread, enum ring_share share)
{
	struct soft *soft = soft_of(thread->base.source);

	soft->whole_rings += (share == RING_WHOLE) - (thread->ring_share == RING_WHOLE);
	thread->ring_share = share;
	thread->ring.size = share == RING_SMALL ? SMALL_RING_WORDS : soft_ring_words(&soft->base);
	if (share == RING_LARGE)
		thread->ring.size = thread->context->capacity;
}

static bool has_default_buffer_size(const struct soft *soft)
{
	return soft->base.buffer_size == soft_source.info.default_buffer_size;
}

/*
 * A program outruns us in some phases and we catch up in others, which only a large ring evens out.
 * One thread gets that, and none in a job's children or where a limit keeps memory small.
 */
static bool wants_large_ring(const struct soft *soft)
{
	const struct record_settings *settings = soft->base.settings;

	return !soft->translator.contexts.count && source_must_keep_all(&soft->base) &&
	       has_default_buffer_size(soft) && !settings->insn_number_max && !settings->is_child &&
	       !soft->translator.has_address_limit;
}

/* Where a large ring does not fit, the usual one may. */
static struct bkt_error *take_context(struct soft *soft, struct task *task,
				      struct thread_context **ret)
{
	size_t words = soft_ring_words(&soft->base);

	if (wants_large_ring(soft))
		translator_reserve_contexts(&soft->translator, task, words * LARGE_RING_FACTOR, 1);
	return translator_take_context(&soft->translator, task, words, ret);
}

/* Until a ring wraps, its words lie where they would in a smaller one. */
static void decide_ring_share(struct soft_thread *thread)
{
	const struct soft *soft = soft_of(thread->base.source);
	bool is_limited = soft->threads.count > FEW_THREADS && has_default_buffer_size(soft);

	if (thread->ring_share != RING_UNDECIDED || (is_limited && thread->ring.head < BUSY_WORDS))
		return;
	if (!is_limited || soft->whole_rings < MOST_WHOLE_RINGS ||
	    thread->ring.head >= SMALL_RING_WORDS)
		set_ring_share(thread, RING_WHOLE);
	else
		set_ring_share(thread, RING_SMALL);
}

/* The word after the head may have been written and taken back, which costs the oldest. */
static void choose_kept(struct software_ring *ring)
{
	const struct source *source = ring->thread->source;

	ring->kept = ring->size - 1;
	if (!source_must_keep_all(source))
		ring->kept = MIN(ring->kept, source->buffer_size / sizeof(uint32_t));
}

struct bkt_error *soft_thread_use_own_ring(struct soft_thread *thread)
{
	struct software_ring *ring = &thread->ring;

	thread->context = NULL;
	set_ring_share(thread, RING_UNDECIDED);
	choose_kept(ring);
	ring->words = malloc(ring->size * sizeof(*ring->words));
	ring->timestamps.count = 0;
	ring->used_timestamps = 0;
	ring->head = 0;
	ring->tail = 0;
	return ring->words ? NULL : error_no_memory();
}

/* A few marks, such as that of an exec, may stay unread. */
static bool can_carry_unread(const struct software_ring *ring)
{
	return soft_decodes_lazily(ring->thread->source) && !ring->pending.count &&
	       ring->head <= MOST_CARRIED_WORDS;
}

static void move_to_context(struct software_ring *ring, uint32_t *words)
{
	size_t unread = ring->head - ring->tail;

	if (unread)
		memcpy(words, ring->words + ring->tail, unread * sizeof(*words));
	free(ring->words);
	ring->words = words;
	ring->timestamps.count = 0;
	ring->used_timestamps = 0;
	ring->head = unread;
	ring->tail = 0;
}

struct bkt_error *soft_add_thread(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct soft *soft = soft_of(base->source);

	thread->ring.thread = base;
	thread->ring.decode = decode_words;
	thread->ring.encode = encode_run;
	thread->ring.encode_mark = encode_mark;
	thread->ring.collect_timestamps = collect_timestamps;
	thread->ring.read_earlier = soft_read_earlier;
	TRY(vector_reserve(&soft->threads, soft->threads.count + 1));
	TRY(soft_thread_use_own_ring(thread));
	return vector_push(&soft->threads, thread);
}

void soft_thread_set_confining(struct soft_thread *thread, bool is_confining)
{
	soft_of(thread->base.source)->confining += is_confining - thread->is_confining;
	thread->is_confining = is_confining;
}

void soft_remove_thread(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct soft *soft = soft_of(base->source);

	soft_thread_set_confining(thread, false);
	set_ring_share(thread, RING_UNDECIDED);
	soft_forget_earlier(thread);
	vector_deinit(&thread->ring.timestamps);
	if (thread->context)
		translator_free_context(&soft->translator, thread->context, thread->ring.head);
	else
		free(thread->ring.words);
	for (size_t i = soft->threads.count; i-- > 0;) {
		if (soft->threads.items[i] == thread)
			vector_remove(&soft->threads, i, 1);
	}
}

/* The thread keeps its context meanwhile, so others must be easy to come by. */
bool soft_put_off_reading(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct soft *soft = soft_of(base->source);
	LOCK_TRANSLATOR(&soft->translator);

	if (!soft_decodes_lazily(base->source) || soft->base.process->seccomp.list.count ||
	    soft->translator.has_address_limit)
		return false;
	soft_thread_set_confining(thread, false);
	/* Its ring keeps its size, but no longer counts against those of running threads. */
	soft->whole_rings -= thread->ring_share == RING_WHOLE;
	thread->ring_share = RING_UNDECIDED;
	return true;
}

struct bkt_error *soft_thread_leave_context(struct soft_thread *thread)
{
	if (!thread->context)
		return NULL;

	struct bkt_error *error = software_ring_read(&thread->ring);
	return error_first(error, soft_thread_use_own_ring(thread));
}

struct bkt_error *soft_thread_take_context(struct soft_thread *thread)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;

	if (thread->context || thread->is_stepped || soft->has_given_up || soft->confining)
		return NULL;
	if (!can_carry_unread(&thread->ring))
		TRY(software_ring_read(&thread->ring));

	struct bkt_error *cause = soft_install(soft, task);
	soft->has_given_up = cause != NULL;
	if (!cause)
		cause = take_context(soft, task, &thread->context);
	if (!cause) {
		thread->context->owner = thread;
		move_to_context(&thread->ring, thread->context->ring);
		if (thread->context->capacity > soft_ring_words(&soft->base))
			set_ring_share(thread, RING_LARGE);
		return NULL;
	}

	thread->is_stepped = true;
	if (!task->was_killed)
		return soft_fall_back(soft, error_wrap(cause, "Thread %u cannot be translated",
						       thread->base.record->id));
	error_free(cause);
	return NULL;
}

static void announce(struct soft *soft, enum step_reason step_reason, uint64_t pc)
{
	static const char *const descriptions[] = {
		[STEP_GS] = "uses the GS segment",
		[STEP_FAR] = "makes a far jump or a software interrupt",
		[STEP_32_BIT] = "runs 32-bit code",
		[STEP_TRANSACTION] = "starts a memory transaction",
		[STEP_RSEQ] = "runs a restartable sequence",
		[STEP_UNKNOWN] = "has an unknown or invalid instruction",
		[STEP_UNREPEATABLE] = NULL,
	};

	if (!descriptions[step_reason] || soft->announced >> step_reason & 1)
		return;
	soft->announced |= 1U << step_reason;
	observer_notice(soft->base.trace->observer,
			"The program %s at %#" PRIx64 ", which cannot be translated. Such code is "
			"recorded as with \"step\", slowly.",
			descriptions[step_reason], pc);
}

/* The thread enters under the same lock, before the block can be invalidated. */
static struct bkt_error *try_to_enter(struct soft_thread *thread, uint64_t budget,
				      struct resolution *ret)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	struct thread_context *context = thread->context;
	LOCK_TRANSLATOR(translator);

	if (translator->tuning == TUNING_AT_EVERY_STOP)
		tune_at_once(&translator->cache, context, thread->ring.head);
	TRY(translator_resolve(translator, host_pc(thread->base.task), false, ret));
	if (!ret->block)
		return NULL;

	context->task = thread->base.task;
	context->size = thread->ring.size;
	context->draining = source_must_keep_all(thread->base.source);
	context->tail = thread->ring.tail;
	context->stop_at = UINT64_MAX;
	if (budget != UINT64_MAX)
		context->stop_at =
			thread->ring.head + budget / MAX_BLOCK_INSNS - BUDGET_MARGIN_BLOCKS + 1;
	if (thread->ring_share == RING_UNDECIDED)
		context->stop_at = MIN(context->stop_at, BUSY_WORDS);
	cache_enter(context, ret->block, thread->ring.head);
	return NULL;
}

static struct bkt_error *enter(struct soft_thread *thread, uint64_t budget, enum source_plan *ret)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	struct resolution found;

	soft_update_watch(soft, task);
	TRY(try_to_enter(thread, budget, &found));
	if (found.is_unmapped) {
		soft->base.code->stale = true;
		TRY(soft_refresh_space(soft));
		TRY(try_to_enter(thread, budget, &found));
	}
	while (found.needs_arena && !soft->translator.cache.has_all_arenas) {
		TRY(translator_grow(&soft->translator, task, host_pc(task),
				    soft->base.settings->soft_cache_size));
		TRY(try_to_enter(thread, budget, &found));
	}

	announce(soft, found.step_reason, host_pc(task));
	soft->base.needs_pause |= found.needs_arena;
	if (found.block || found.needs_arena)
		*ret = found.block ? PLAN_RUN : PLAN_WAIT;
	return NULL;
}

/* Only instructions that are stepped can change these. */
bool soft_is_in_odd_mode(struct task *task)
{
	const struct user_regs_struct *regs = task_registers(task);

	return host_steps_itself(task) || host_current_isa(task) != ISA_X86_64 || regs->gs ||
	       (regs->eflags >> ALIGNMENT_CHECK_FLAG_BIT & 1);
}

static bool must_step(struct soft_thread *thread, uint64_t budget)
{
	const struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	bool was_told_to = thread->step_at == host_pc(task);

	thread->step_at = 0;
	return was_told_to || thread->is_stepped || soft->has_given_up || soft->confining ||
	       budget / MAX_BLOCK_INSNS <= BUDGET_MARGIN_BLOCKS || soft_is_in_odd_mode(task);
}

/*
 * To stop in time, no block may run without a check; and a real return would set off a watchpoint
 * on the stack. Returns whether the blocks that exist will no longer do.
 */
static bool choose_variant(struct soft_thread *thread, uint64_t budget)
{
	struct soft *soft = soft_of(thread->base.source);
	LOCK_TRANSLATOR(&soft->translator);
	struct cache *cache = &soft->translator.cache;
	bool changes = cache->always_checks != (budget != UINT64_MAX) ||
		       (cache->makes_real_calls && thread->base.is_watched);

	cache->always_checks = budget != UINT64_MAX;
	cache->makes_real_calls &= !thread->base.is_watched;
	return changes;
}

struct bkt_error *soft_plan(struct source_thread *base, uint64_t budget, enum source_plan *ret)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct software_ring *ring = &thread->ring;

	*ret = PLAN_STEP;
	TRY(software_ring_note_time(ring));
	if (host_current_isa(base->task) != ISA_X86_64) {
		/* Not a visit by a far jump, but a new program that has nothing else. */
		if (!thread->context && base->source->settings->never_steps_all)
			return soft_fall_back(
				soft_of(base->source),
				error_new(BKT_ERROR_UNSUPPORTED, "The program is a 32-bit one"));
		announce(soft_of(base->source), STEP_32_BIT, host_pc(base->task));
	}
	if (must_step(thread, budget))
		return NULL;
	if (choose_variant(thread, budget)) {
		base->source->needs_pause = true;
		*ret = PLAN_WAIT;
		return NULL;
	}
	TRY(soft_thread_take_context(thread));
	if (!thread->context)
		return NULL;

	TRY(software_ring_flush(ring));
	decide_ring_share(thread);
	if (source_must_keep_all(base->source) && ring->head - ring->tail > ring->size / 2)
		TRY(software_ring_read(ring));
	choose_kept(ring);
	TRY(software_ring_note_time(ring));
	TRY(soft_allow_runtime_calls(thread));
	return enter(thread, budget, ret);
}

static struct bkt_error *leave(struct soft_thread *thread, struct exit_state *ret)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	LOCK_TRANSLATOR(translator);

	TRY(cache_leave(&translator->cache, thread->context, ret));
	translator->forbids_rdtsc |= ret->forbids_rdtsc;
	tune_block_lists(translator, thread->context, ret->head);
	return NULL;
}

static struct bkt_error *log_loss(struct software_ring *ring, const struct exit_state *state)
{
	struct mark gap = { MARK_GAP, GAP_LOST,
			    .text = "the thread was killed before its last trace could be read" };

	if (state->is_vague && !source_must_keep_all(ring->thread->source)) {
		ring->kept = MIN(ring->kept, ring->head % ring->size);
		TRY(software_ring_read(ring));
		choose_kept(ring);
	}
	return software_ring_add_mark(ring, &gap);
}

struct bkt_error *soft_stopped(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct exit_state state;

	base->caused_fault = false;
	if (!thread->context || !thread->context->running)
		return NULL;
	TRY(leave(thread, &state));
	base->caused_fault = state.caused_fault;
	TRY(software_ring_set_head(&thread->ring, state.head));
	if (state.is_lost)
		return log_loss(&thread->ring, &state);
	TRY(soft_settle_report(thread));
	if (state.has_left_handler)
		TRY(software_ring_add_mark(&thread->ring, &(struct mark){ MARK_SIGNAL_RETURN }));
	if (state.must_step)
		thread->step_at = host_pc(base->task);

	size_t offset = 0;
	for (size_t i = 0; i < state.done; i++) {
		struct run insn = block_insn_run(state.block, i, state.block->code + offset);

		TRY(software_ring_add_insn(&thread->ring, &insn));
		offset += insn.sizes[0];
	}
	return software_ring_note_time(&thread->ring);
}

/* Returns the position up to which the ring can be read. */
static uint64_t attend(struct soft_thread *thread)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	struct thread_context *context = thread->context;
	LOCK_TRANSLATOR(translator);

	context->tail = thread->ring.tail;
	if (context->draining && atomic_load(&context->local->request) == REASON_RING)
		dispatch_request(translator, context);
	if (context->escalated && !context->interrupted) {
		context->interrupted = true;
		task_interrupt(context->task);
	}
	return context->complete;
}

struct bkt_error *soft_thread_service(struct soft_thread *thread)
{
	if (!thread->context || !thread->context->running)
		return NULL;
	TRY(soft_take_report(thread));

	uint64_t complete = attend(thread);
	if (!thread->context->draining || complete <= thread->ring.tail)
		return NULL;
	TRY(soft_of(thread->base.source)->read_running(thread, complete));
	attend(thread);
	return NULL;
}
