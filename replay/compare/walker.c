#include "replay/compare/walker.h"

#include "replay/history/query/cursor_private.h"

enum {
	IDS_PER_TEST = 8,
};

void walker_deinit(struct walker *walker)
{
	chunk_buffer_deinit(&walker->buffer);
}

static const struct run_table *runs_of(const struct walker *walker)
{
	return walker->code->trace->runs;
}

static const struct run_summary *current_summary(const struct walker *walker)
{
	return &runs_of(walker)->summaries.items[walker->ids[walker->index]];
}

/* A damaged chunk has no ids. */
static struct bkt_error *load_chunk(struct walker *walker, size_t chunk)
{
	struct history *history = walker->thread->history;
	const struct chunk_header *header = history_header(history, chunk);

	walker->ids = NULL;
	if (header->ids)
		TRY(history_chunk_ids(history, chunk, &walker->buffer, &walker->ids));
	walker->chunk = chunk;
	walker->count = walker->ids ? header->ids : 0;
	walker->index = walker->offset = walker->counted_index = 0;
	walker->counted_number = header->first;
	return observer_progress(walker->code->side ? NULL : walker->code->trace->observer,
				 "Comparing", header->first, history_end(history));
}

static void pass_event(struct walker *walker)
{
	struct mark mark = run_table_mark(runs_of(walker), walker->ids[walker->index++]);
	bool enters_handler = mark.kind == MARK_SIGNAL || mark.kind == MARK_EXCEPTION;

	if (enters_handler && !walker->handler_start) {
		walker->handler_start = walker_number(walker);
		walker->event = mark;
	} else if (mark.kind == MARK_SIGNAL_RETURN) {
		walker->handler_start = 0;
	} else if (mark.kind == MARK_EXIT || mark.kind == MARK_KILLED) {
		walker->event = mark;
	}
}

/* Passes events and the ends of chunks, and sets the state. */
static struct bkt_error *settle(struct walker *walker)
{
	struct history *history = walker->thread->history;

	for (;;) {
		if (walker->index < walker->count) {
			const struct run_summary *summary = current_summary(walker);

			if (!run_summary_is_event(summary)) {
				walker->state =
					summary->flags & RUN_MARK ? WALKER_AT_GAP : WALKER_AT_INSN;
				return NULL;
			}
			pass_event(walker);
		} else if (!walker->ids && history_header(history, walker->chunk)->insns) {
			walker->state = WALKER_AT_GAP;
			return NULL;
		} else if (walker->chunk == history_open_index(history)) {
			walker->state = WALKER_AT_END;
			return NULL;
		} else {
			TRY(load_chunk(walker, walker->chunk + 1));
		}
	}
}

uint64_t walker_number(struct walker *walker)
{
	const struct run_summary *summaries = runs_of(walker)->summaries.items;
	uint64_t number = walker->counted_number;

	for (uint32_t i = walker->counted_index; i < walker->index; i++)
		number += summaries[walker->ids[i]].count;
	for (uint32_t i = walker->index; i < walker->counted_index; i++)
		number -= summaries[walker->ids[i]].count;
	walker->counted_index = walker->index;
	walker->counted_number = number;
	return number + walker->offset;
}

struct bkt_error *walker_seek(struct walker *walker, uint64_t number)
{
	struct history *history = walker->thread->history;
	size_t chunk = history_find_chunk(history, MIN(number, history_end(history) - 1));

	if (!walker->ids || chunk != walker->chunk)
		TRY(load_chunk(walker, chunk));
	walker->offset = 0;

	uint64_t start = walker_number(walker);
	while (walker->index > 0 && start > number) {
		walker->index--;
		start -= current_summary(walker)->count;
	}
	/* The events at the very end say how the thread ended, and are left for settle(). */
	while (walker->index < walker->count && start < history_end(history) &&
	       start + current_summary(walker)->count <= number) {
		start += current_summary(walker)->count;
		walker->index++;
	}
	walker->offset = walker->index < walker->count ? number - start : 0;
	walker->previous_id = 0;
	walker->handler_start = 0;
	walker->event = (struct mark){ MARK_NOTE };
	return settle(walker);
}

static code_position position_of(const struct walker *walker)
{
	run_id id = walker->ids[walker->index];
	code_position position = walker->code->positions.items[id];

	if (!walker->offset || position < SIDES)
		return position;

	const uint8_t *sizes = run_table_run(runs_of(walker), id).sizes;
	for (uint32_t i = 0; i < walker->offset; i++)
		position += sizes[i];
	return position;
}

bool walkers_agree(const struct walker walkers[SIDES])
{
	return walkers[0].state == WALKER_AT_INSN && walkers[1].state == WALKER_AT_INSN &&
	       position_of(&walkers[0]) == position_of(&walkers[1]);
}

/* Nearly all the time goes here. */
static uint32_t count_equal_ids(const struct walker *one, const struct walker *other)
{
	const run_id *ids = one->ids + one->index;
	const run_id *other_ids = other->ids + other->index;
	const uint32_t *keys = one->code->keys.items;
	const uint32_t *other_keys = other->code->keys.items;
	size_t limit = MIN(one->count - one->index, other->count - other->index);
	size_t equal = 0;

	for (; equal + IDS_PER_TEST <= limit; equal += IDS_PER_TEST) {
		uint32_t unequal = 0;

#pragma GCC unroll IDS_PER_TEST
		for (size_t i = 0; i < IDS_PER_TEST; i++)
			unequal |= keys[ids[equal + i]] ^ other_keys[other_ids[equal + i]];
		if (unequal)
			break;
	}
	while (equal < limit && keys[ids[equal]] == other_keys[other_ids[equal]])
		equal++;
	return equal;
}

static uint32_t insns_left(const struct walker *walker)
{
	return current_summary(walker)->count - walker->offset;
}

static void pass_insns(struct walker *walker, uint32_t count)
{
	walker->previous_id = walker->ids[walker->index];
	walker->previous_index = walker->offset + count - 1;
	walker->offset += count;
	if (!insns_left(walker)) {
		walker->index++;
		walker->offset = 0;
	}
}

/* The same instructions may be cut into other runs on each side. */
struct bkt_error *walkers_run_in_step(struct walker walkers[SIDES])
{
	while (walkers_agree(walkers)) {
		bool are_at_starts = !walkers[0].offset && !walkers[1].offset;
		uint32_t equal = are_at_starts ? count_equal_ids(&walkers[0], &walkers[1]) : 0;

		for (size_t side = 0; equal && side < SIDES; side++)
			walkers[side].index += equal - 1;

		uint32_t count = MIN(insns_left(&walkers[0]), insns_left(&walkers[1]));
		for (size_t side = 0; side < SIDES; side++) {
			walkers[side].handler_start = 0;
			walkers[side].event.kind = MARK_NOTE;
			pass_insns(&walkers[side], count);
			TRY(settle(&walkers[side]));
		}
	}
	return NULL;
}

struct bkt_error *walker_skip_system_code(struct walker *walker)
{
	const uint8_t *known = walker->code->ownership.items;

	while (walker->state == WALKER_AT_INSN) {
		run_id id = walker->ids[walker->index];
		enum ownership ownership;

		TRY(compared_ownership(walker->code, id, &ownership));
		for (; ownership != OWNERSHIP_NONE && insns_left(walker); walker->offset++) {
			if (compared_owns_insn(walker->code, id, walker->offset))
				return NULL;
		}
		walker->previous_id = 0;
		walker->offset = 0;
		/* Marks never get an ownership, and so end this. */
		do
			walker->index++;
		while (walker->index < walker->count &&
		       known[walker->ids[walker->index]] == OWNERSHIP_NONE);
		TRY(settle(walker));
	}
	return NULL;
}
