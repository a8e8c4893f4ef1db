/* One thread under the `soft` source: when it runs in the cache, and what it has logged there. */
#include "src/source/soft/soft.h"

#include <inttypes.h>

#include "src/translate/enter_exit.h"

enum {
	/* A thread passes its limit by the block that notices it, and a few words of rounding. */
	BUDGET_MARGIN_BLOCKS = 3,
	ALIGNMENT_CHECK_FLAG = 0x40000,
};

static struct bkt_error *decode_words(struct source *source, const uint32_t *words, size_t count,
				      u32_vector *ids)
{
	struct soft *soft = soft_of(source);

	return exit_runs_decode(&soft->exit_runs, &soft->translator, source->trace->runs, words,
				count, ids);
}

static size_t ring_words(const struct source *source)
{
	return MAX(source->buffer_size / sizeof(uint32_t), MIN_RING_WORDS);
}

/* The word after the head may have been written and taken back, which costs the oldest. */
static void choose_kept(struct tape *tape)
{
	const struct source *source = tape->thread->source;

	tape->kept = tape->size - 1;
	if (!source_must_keep_all(source))
		tape->kept = MIN(tape->kept, source->buffer_size / sizeof(uint32_t));
}

/* The tape has been read. */
static void move_tape(struct tape *tape, uint32_t *words)
{
	tape->words = words;
	tape->head = 0;
	tape->tail = 0;
}

static struct bkt_error *use_own_tape(struct tape *tape)
{
	move_tape(tape, malloc(tape->size * sizeof(*tape->words)));
	return tape->words ? NULL : error_no_memory();
}

struct bkt_error *soft_add_thread(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct soft *soft = soft_of(base->source);

	thread->tape.thread = base;
	thread->tape.decode = decode_words;
	thread->tape.size = ring_words(base->source);
	choose_kept(&thread->tape);
	TRY(vector_reserve(&soft->threads, soft->threads.count + 1));
	TRY(use_own_tape(&thread->tape));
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
	if (thread->slot)
		translator_free_slot(&soft->translator, thread->slot);
	else
		free(thread->tape.words);
	for (size_t i = soft->threads.count; i-- > 0;) {
		if (soft->threads.items[i] == thread)
			vector_remove(&soft->threads, i, 1);
	}
}

struct bkt_error *soft_thread_leave_slot(struct soft_thread *thread)
{
	if (!thread->slot)
		return NULL;

	struct bkt_error *error = tape_read(&thread->tape);
	thread->slot = NULL;
	return error_first(error, use_own_tape(&thread->tape));
}

static struct bkt_error *take_slot(struct soft_thread *thread)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;

	TRY(tape_read(&thread->tape));
	struct bkt_error *cause = soft_install(soft, task);
	soft->has_given_up = cause != NULL;
	if (!cause)
		cause = translator_take_slot(&soft->translator, task, thread->tape.size,
					     &thread->slot);
	if (!cause) {
		free(thread->tape.words);
		move_tape(&thread->tape, thread->slot->ring);
		return NULL;
	}

	if (!task->doomed)
		observer_notice(soft->base.trace->observer,
				"Thread %u cannot be translated: %s. Recording goes on as with "
				"\"step\", slowly.",
				thread->base.record->id, cause->message);
	error_free(cause);
	thread->is_stepped = true;
	return NULL;
}

static void announce(struct soft *soft, enum obstacle obstacle, uint64_t pc)
{
	static const char *const descriptions[] = {
		[OBSTACLE_GS] = "uses the GS segment",
		[OBSTACLE_FAR] = "makes a far jump or a software interrupt",
		[OBSTACLE_32_BIT] = "runs 32-bit code",
		[OBSTACLE_TRANSACTION] = "starts a memory transaction",
		[OBSTACLE_RSEQ] = "runs a restartable sequence",
		[OBSTACLE_UNKNOWN] = "has an unknown or invalid instruction",
	};

	if (!descriptions[obstacle] || soft->announced >> obstacle & 1)
		return;
	soft->announced |= 1U << obstacle;
	observer_notice(soft->base.trace->observer,
			"The program %s at %#" PRIx64 ", which cannot be translated. Such code is "
			"recorded as with \"step\", slowly.",
			descriptions[obstacle], pc);
}

/* The thread enters under the same lock, before the block can be invalidated. */
static struct bkt_error *try_to_enter(struct soft_thread *thread, uint64_t budget,
				      struct resolution *ret)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	struct slot *slot = thread->slot;
	LOCK_TRANSLATOR(translator);

	if (translator->tuning == TUNING_AT_EVERY_STOP)
		tune_at_once(&translator->cache, slot, thread->tape.head);
	TRY(cache_resolve(&translator->cache, host_pc(thread->base.task), false, ret));
	if (!ret->block)
		return NULL;

	slot->task = thread->base.task;
	slot->draining = source_must_keep_all(thread->base.source);
	slot->tail = thread->tape.tail;
	slot->stop_at = UINT64_MAX;
	if (budget != UINT64_MAX)
		slot->stop_at =
			thread->tape.head + budget / MAX_BLOCK_INSNS - BUDGET_MARGIN_BLOCKS + 1;
	passage_enter(slot, ret->block, thread->tape.head);
	return NULL;
}

static struct bkt_error *enter(struct soft_thread *thread, uint64_t budget, enum source_plan *ret)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	struct resolution found;

	TRY(try_to_enter(thread, budget, &found));
	if (found.is_unmapped) {
		soft->base.code->stale = true;
		TRY(soft_refresh_space(soft));
		TRY(try_to_enter(thread, budget, &found));
	}
	if (found.needs_arena && !soft->translator.cache.has_all_arenas) {
		TRY(translator_grow(&soft->translator, task, host_pc(task),
				    soft->base.settings->soft_cache_size));
		TRY(try_to_enter(thread, budget, &found));
	}

	announce(soft, found.obstacle, host_pc(task));
	soft->base.needs_pause |= found.needs_arena;
	if (found.block || found.needs_arena)
		*ret = found.block ? PLAN_RUN : PLAN_WAIT;
	return NULL;
}

/* Our own code would trip over these. Only instructions that are stepped can change them. */
static bool is_in_odd_mode(struct task *task)
{
	const struct user_regs_struct *regs = task_registers(task);

	return host_steps_itself(task) || host_current_isa(task) != ISA_X86_64 || regs->gs ||
	       (regs->eflags & ALIGNMENT_CHECK_FLAG);
}

static bool must_step(struct soft_thread *thread, uint64_t budget)
{
	const struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	bool was_told_to = thread->step_at == host_pc(task);

	thread->step_at = 0;
	return was_told_to || thread->is_stepped || soft->has_given_up || soft->confining ||
	       budget / MAX_BLOCK_INSNS <= BUDGET_MARGIN_BLOCKS || is_in_odd_mode(task);
}

/* To stop in time, no block may run without a check. Returns whether that has just changed. */
static bool choose_checks(struct soft *soft, uint64_t budget)
{
	LOCK_TRANSLATOR(&soft->translator);
	struct cache *cache = &soft->translator.cache;
	bool changes = cache->always_checks != (budget != UINT64_MAX);

	cache->always_checks = budget != UINT64_MAX;
	return changes;
}

struct bkt_error *soft_plan(struct source_thread *base, uint64_t budget, enum source_plan *ret)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct tape *tape = &thread->tape;

	*ret = PLAN_STEP;
	if (host_current_isa(base->task) != ISA_X86_64)
		announce(soft_of(base->source), OBSTACLE_32_BIT, host_pc(base->task));
	if (must_step(thread, budget))
		return NULL;
	if (choose_checks(soft_of(base->source), budget)) {
		base->source->needs_pause = true;
		*ret = PLAN_WAIT;
		return NULL;
	}
	if (!thread->slot)
		TRY(take_slot(thread));
	if (!thread->slot)
		return NULL;

	TRY(tape_flush(tape));
	if (source_must_keep_all(base->source) && tape->head - tape->tail > tape->size / 2)
		TRY(tape_read(tape));
	choose_kept(tape);
	return enter(thread, budget, ret);
}

static struct bkt_error *leave(struct soft_thread *thread, struct departure *ret)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	LOCK_TRANSLATOR(translator);

	return passage_leave(&translator->cache, thread->slot, ret);
}

static struct bkt_error *log_loss(struct tape *tape, const struct departure *departure)
{
	struct mark gap = { MARK_GAP, GAP_LOST,
			    .text = "the thread was killed before its last trace could be read" };

	if (departure->is_vague && !source_must_keep_all(tape->thread->source)) {
		tape->kept = MIN(tape->kept, tape->head % tape->size);
		TRY(tape_read(tape));
		choose_kept(tape);
	}
	return tape_add_mark(tape, &gap);
}

struct bkt_error *soft_stopped(struct source_thread *base)
{
	struct soft_thread *thread = soft_thread_of(base);
	struct departure departure;

	base->caused_fault = false;
	if (!thread->slot || !thread->slot->running)
		return NULL;
	TRY(leave(thread, &departure));
	base->caused_fault = departure.caused_fault;
	thread->tape.head = departure.head;
	if (departure.is_lost)
		return log_loss(&thread->tape, &departure);
	if (departure.must_step)
		thread->step_at = host_pc(base->task);

	size_t offset = 0;
	for (size_t i = 0; i < departure.done; i++) {
		struct run insn =
			block_insn_run(departure.block, i, departure.block->code + offset);

		TRY(tape_add_insn(&thread->tape, &insn));
		offset += insn.sizes[0];
	}
	return NULL;
}

/* Returns the position up to which the ring can be read. */
static uint64_t attend(struct soft_thread *thread)
{
	struct translator *translator = &soft_of(thread->base.source)->translator;
	struct slot *slot = thread->slot;
	LOCK_TRANSLATOR(translator);

	slot->tail = thread->tape.tail;
	if (slot->draining && atomic_load(&slot->context->request) == ERRAND_RING)
		server_serve(translator, slot);
	if (slot->escalated && !slot->interrupted) {
		slot->interrupted = true;
		task_interrupt(slot->task);
	}
	return slot->complete;
}

struct bkt_error *soft_thread_service(struct soft_thread *thread)
{
	if (!thread->slot || !thread->slot->running)
		return NULL;

	uint64_t complete = attend(thread);
	if (!thread->slot->draining || complete <= thread->tape.tail)
		return NULL;
	thread->tape.head = complete;
	TRY(tape_read(&thread->tape));
	attend(thread);
	return NULL;
}
