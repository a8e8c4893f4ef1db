/* Adding to a history. */
#include "replay/history/store/store.h"

#include <inttypes.h>

enum {
	MIN_BATCH = 8
};

static struct bkt_error *write_correction(u32_vector *words, uint32_t distance,
					  const struct decision *decision)
{
	const size_t activation_words = sizeof(struct activation) / sizeof(uint32_t);
	size_t resumed = decision_resumed_count(decision);
	struct correction correction = {
		.distance = distance,
		.popped = decision->popped,
		.level_change = decision->level_change,
		.activations = (uint16_t)(decision->pushes + resumed),
		.entry = decision->entry,
	};

	/* Half a correction would spoil the whole chunk. */
	TRY(vector_reserve(words, words->count + sizeof(correction) / sizeof(uint32_t) +
					  correction.activations * activation_words));
	TRY(vector_append(words, &correction, sizeof(correction) / sizeof(uint32_t)));
	if (decision->pushes)
		TRY(vector_append(words, &decision->activation, activation_words));
	if (resumed)
		TRY(vector_append(words, decision->resumed->items, resumed * activation_words));
	return NULL;
}

/* Notes what is about to be done for ID, the next in the open chunk. */
static struct bkt_error *note_decision(struct history *history, run_id id,
				       const struct decision *decision)
{
	uint32_t index = history->open.ids;
	uint32_t depth = (uint32_t)history->resolver.stack.count - decision->popped;

	history->lowest_depth = MIN(history->lowest_depth, depth);
	if (decision->leaves_bottom)
		TRY(vector_push(&history->late_callers,
				(struct late_caller){ history_end(history), id }));
	if (resolver_is_default(&history->resolver, history->last_id, id, decision))
		return NULL;

	TRY(write_correction(&history->corrections, index - history->corrected_index, decision));
	history->corrected_index = index;
	history->open.correction_words = (uint32_t)history->corrections.count;
	return NULL;
}

static struct bkt_error *resolve(struct history *history, run_id id, uint8_t *entry)
{
	struct resolver *resolver = &history->resolver;
	bool is_mark = run_table_is_mark(resolver->runs, id);
	uint64_t number = history_end(history);
	struct decision decision;

	if (!is_mark || resolver_mark_has_arrival(resolver, id)) {
		decision = resolver_decide_arrival(resolver, id, number);
		*entry = decision.entry;
		TRY(note_decision(history, id, &decision));
		TRY(resolver_apply_arrival(resolver, id, &decision));
	}
	if (!is_mark)
		return NULL;

	if (run_table_mark(resolver->runs, id).kind == MARK_EXEC)
		TRY(vector_push(&history->late_callers, (struct late_caller){ number, 0 }));
	decision = resolver_decide_mark(resolver, id, number);
	*entry = decision.entry;
	TRY(note_decision(history, id, &decision));
	return resolver_apply_mark(resolver, id, &decision);
}

static struct bkt_error *append_resolved(struct history *history, run_id id)
{
	const struct run_table *runs = history->store->runs;
	struct chunk_header *open = &history->open;
	uint8_t entry = NO_SEGMENT;

	if (id == 0 || id >= run_table_end(runs))
		return error_new(BKT_ERROR_BAD_DATA, "the trace names an unknown run, %" PRIu32,
				 id);
	TRY(resolve(history, id, &entry));

	const struct run_summary *summary = &runs->summaries.items[id];
	if (run_summary_is_event(summary)) {
		open->trailing_events++;
	} else {
		open->trailing_events = 0;
		open->insns += summary->count;
		open->segments += entry != NO_SEGMENT;
		open->gaps += entry == SEGMENT_GAP;
		open->lowest_level = MIN(open->lowest_level, history->resolver.level);
	}
	open->ids++;
	history->last_id = id;
	return NULL;
}

void history_note_followed(struct history *history, const struct followed_ids *followed)
{
	struct chunk_header *open = &history->open;

	if (!followed->ids)
		return;
	history->last_id = history->resolver.origin;
	history->lowest_depth = MIN(history->lowest_depth, followed->lowest_depth);
	open->ids += (uint32_t)followed->ids;
	open->insns += followed->insns;
	open->segments += followed->segments;
	open->lowest_level = MIN(open->lowest_level, followed->lowest_level);
	open->trailing_events = 0;
}

struct bkt_error *history_reserve_stack(struct history *history, size_t count)
{
	activation_vector *stack = &history->resolver.stack;

	if (stack->count > MAX_STACK_DEPTH / 2)
		return error_new(BKT_ERROR_BAD_DATA, "calls are nested more than %d deep",
				 MAX_STACK_DEPTH / 2);
	return vector_reserve(stack, stack->count + count);
}

/* Follows at least one of IDS. IDS[-1] is the last id so far, if HAS_PREVIOUS. */
static struct bkt_error *follow_some(struct history *history, const run_id *ids, size_t count,
				     bool has_previous)
{
	struct followed_ids followed = { 0 };

	TRY(history_reserve_stack(history, count));
	if (has_previous && history_can_follow(history))
		follow_default_rules(&history->resolver, ids, count, &followed);
	history_note_followed(history, &followed);
	return followed.ids < count ? append_resolved(history, ids[followed.ids]) : NULL;
}

struct bkt_error *history_follow(struct history *history, const run_id *ids, size_t count)
{
	uint32_t start = history->open.ids;

	for (size_t done = 0; done < count; done = history->open.ids - start)
		TRY(follow_some(history, ids + done, count - done, done > 0));
	return NULL;
}

/* Takes at least one id, and no more than fit in the open chunk. */
static struct bkt_error *append_some(struct history *history, const run_id *ids, size_t count,
				     size_t *taken)
{
	size_t batch = MAX(history->batch, MIN_BATCH);
	size_t start = history->ids.count;

	count = MIN(count, MIN(batch, CHUNK_IDS - start));
	TRY(vector_append(&history->ids, ids, count));

	struct bkt_error *error =
		follow_some(history, history->ids.items + start, count, start > 0);
	history->ids.count = history->open.ids;
	*taken = history->ids.count - start;
	/* Work on the ids after the one that stops a batch is wasted, so the size adapts. */
	history->batch =
		MIN(2 * (*taken == count ? MAX(count, batch / 2) : *taken), MAX_FOLLOWED_IDS);
	return error;
}

struct bkt_error *history_forget_end(struct history *history)
{
	if (history->read_only)
		return error_new(BKT_ERROR_INVALID, "a saved history cannot be added to");
	history_forget_first_callers(history);
	history->next = 0;
	history->end_is_resolved = false;
	return NULL;
}

struct bkt_error *history_append(struct history *history, const run_id *ids, size_t count)
{
	TRY(history_forget_end(history));
	if (count)
		TRY(history_expand_open_chunk(history));
	while (count) {
		size_t taken = 0;

		if (history->ids.count == CHUNK_IDS ||
		    history->corrections.count >= CHUNK_CORRECTION_WORDS) {
			TRY(history_seal(history));
			TRY(history_enforce_insn_limit(history));
		}
		TRY(append_some(history, ids, count, &taken));
		ids += taken;
		count -= taken;
	}
	return history_enforce_insn_limit(history);
}

struct bkt_error *history_append_gap(struct history *history, enum gap_reason reason,
				     const char *text)
{
	struct mark gap = { MARK_GAP, reason, .text = text };
	run_id id;

	TRY(run_table_add_mark(history->store->runs, &gap, &id));
	return history_append(history, &id, 1);
}

struct bkt_error *history_set_next(struct history *history, const struct run *next)
{
	static const uint8_t no_size;
	u32_vector *ids = &history->store->scratch_ids;
	struct run run = *next;

	TRY(history_forget_end(history));
	if (!run.count || !run.sizes)
		run.sizes = &no_size;
	run.count = 1;
	ids->count = 0;
	TRY(run_table_add_run(history->store->runs, &run, ids));
	history->next = ids->items[0];
	return NULL;
}

struct bkt_error *history_resolve_end(struct history *history)
{
	const struct resolver *resolver = &history->resolver;

	if (history->end_is_resolved)
		return NULL;
	store_forget_view(history->store, &history->end);
	history->end_corrections.count = 0;
	history->next_is_late_caller = false;
	history->end = (struct chunk_header){
		.first = history_end(history),
		.segments_before = history->open.segments_before + history->open.segments,
		.level = resolver->level,
		.lowest_level = resolver->level,
		.previous = history->last_id,
		.depth = (uint32_t)resolver->stack.count,
	};
	if (history->next) {
		struct decision decision =
			resolver_decide_arrival(resolver, history->next, history->end.first);
		TRY(write_correction(&history->end_corrections, 0, &decision));
		history->next_is_late_caller = decision.leaves_bottom;
		history->end.ids = 1;
		history->end.insns = 1;
		history->end.segments = decision.entry != NO_SEGMENT;
		history->end.lowest_level += decision.level_change;
		history->end.correction_words = (uint32_t)history->end_corrections.count;
	}
	history->end_is_resolved = true;
	return NULL;
}
