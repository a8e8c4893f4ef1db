/*
 * Both sides run in step, through system code too, until they disagree. If the program's own
 * instruction decided that, it is a difference. Otherwise each side goes on to its next own
 * instruction, and only if those are not the same has anything differed.
 */
#include "replay/compare/align.h"

#include "replay/base/text.h"
#include "replay/history/query/cursor.h"

static struct history *history_of(const struct walker *walker)
{
	return walker->thread->history;
}

static struct bkt_error *read_at(const struct walker *walker, uint64_t number, struct entry *ret)
{
	return cursor_read((struct cursor){ history_of(walker), number }, ret);
}

/* *RET is the nearest number beyond FROM at LEVEL or further out, or 0. */
static struct bkt_error *find_level(const struct walker *walker, uint64_t from,
				    enum direction direction, int64_t level, uint64_t *ret)
{
	struct cursor cursor = { history_of(walker), from };
	uint64_t limit = direction == FORWARD ? history_end_number(cursor.history) - 1 : 0;
	bool found;

	TRY(cursor_find_level(&cursor, direction, limit, level, walker->code->trace->observer,
			      &found));
	*ret = found ? cursor.number : 0;
	return NULL;
}

static bool has_ended(const struct walker *walker)
{
	return walker->event.kind == MARK_EXIT || walker->event.kind == MARK_KILLED;
}

static void stop(struct alignment *alignment, enum alignment_end end, size_t side, uint64_t number)
{
	alignment->end = end;
	alignment->end_side = side;
	alignment->end_number = number;
}

static struct bkt_error *note_first_gap(void *context, uint64_t number, const struct mark *mark)
{
	uint64_t *first = context;

	if (mark->kind == MARK_GAP && !*first)
		*first = number;
	return NULL;
}

/*
 * Goes on from FROM to where the thread is at LEVEL or further out, or to the end. Levels are only
 * guessed after a gap, so one on the way ends the alignment.
 */
static struct bkt_error *go_out(struct alignment *alignment, size_t side, uint64_t from,
				int64_t level)
{
	struct walker *walker = &alignment->walkers[side];
	struct history_stats stats = history_stats(history_of(walker));
	uint64_t number, gap = 0;

	TRY(find_level(walker, from, FORWARD, level, &number));
	number = number ?: stats.end;
	if (stats.gaps)
		TRY(history_visit(history_of(walker), from, number,
				  &(struct history_visitor){ NULL, note_first_gap, &gap },
				  walker->code->trace->observer));
	if (gap)
		stop(alignment, ALIGNMENT_GAP, side, gap);
	return walker_seek(walker, number);
}

/* The kind of the instruction that both have just run. A branch that was not taken ends no run. */
static enum insn_kind previous_kind(const struct alignment *alignment)
{
	for (size_t side = 0; side < SIDES; side++) {
		const struct walker *walker = &alignment->walkers[side];
		struct run run = run_table_run(walker->code->trace->runs, walker->previous_id);

		if (walker->previous_index + 1 == run.count && run.last != INSN_PLAIN)
			return run.last;
	}
	return INSN_PLAIN;
}

/* The C library picks __memmove_avx_unaligned or __memmove_evex_unaligned by the processor. */
static bool are_variants(const char *one, const char *other)
{
	const char prefix[] = "__";

	if (!text_starts_with(one, prefix))
		return strcmp(one, other) == 0;
	return strncmp(one, other, strlen(prefix) + strcspn(one + strlen(prefix), "_") + 1) == 0;
}

/* Whether both have gone to system code that may well be the same, though it lies elsewhere. */
static struct bkt_error *entered_same_library(struct alignment *alignment, enum insn_kind kind,
					      bool *ret)
{
	const char *symbols[SIDES];
	size_t in_system_code = 0;

	for (size_t side = 0; side < SIDES; side++) {
		const struct walker *walker = &alignment->walkers[side];
		struct entry entry;

		TRY(read_at(walker, alignment->common[side] + 1, &entry));
		in_system_code += !compared_is_own(walker->code, entry.mapping, entry.address);
		symbols[side] = image_function(walker->code->trace->image, entry.function).symbol;
	}
	if (kind == INSN_RETURN)
		*ret = in_system_code > 0;
	else
		*ret = in_system_code == SIDES &&
		       (!symbols[0] || !symbols[1] || are_variants(symbols[0], symbols[1]));
	return NULL;
}

/* What is known of the last common instruction when the two sides disagree. */
struct parting {
	bool is_own;
	enum insn_kind kind;
	bool has_decided; /* It is own, and went to other places. */
};

static struct bkt_error *examine_parting(struct alignment *alignment, struct parting *ret)
{
	struct walker *first = &alignment->walkers[0];
	bool is_noise = false;
	enum ownership ownership;

	*ret = (struct parting){ 0 };
	if (!first->previous_id)
		return NULL;
	for (size_t side = 0; side < SIDES; side++) {
		struct walker *walker = &alignment->walkers[side];

		alignment->common[side] = walker_number(walker) - 1;
		is_noise |= walker->state != WALKER_AT_INSN || walker->handler_start;
	}
	TRY(compared_ownership(first->code, first->previous_id, &ownership));
	ret->is_own = compared_owns_insn(first->code, first->previous_id, first->previous_index);
	ret->kind = previous_kind(alignment);
	if (ret->is_own && !is_noise && ret->kind != INSN_CONDITIONAL)
		TRY(entered_same_library(alignment, ret->kind, &is_noise));
	ret->has_decided = ret->is_own && !is_noise;
	return NULL;
}

/* A signal comes when it will, so a handler that returns is no difference. */
static struct bkt_error *leave_handler(struct alignment *alignment, size_t side, bool *has_returned)
{
	struct walker *walker = &alignment->walkers[side];
	uint64_t start = walker->handler_start;
	struct mark signal = walker->event;
	struct segment segment = { .entry = SEGMENT_UNWIND };
	struct entry entry;

	TRY(read_at(walker, start, &entry));
	TRY(go_out(alignment, side, start, entry.level - 1));
	if (walker->state != WALKER_AT_END)
		TRY(cursor_segment((struct cursor){ history_of(walker), walker_number(walker) },
				   &segment));
	*has_returned = segment.entry != SEGMENT_UNWIND;
	if (*has_returned)
		alignment->lone_handlers[side]++;
	else
		TRY(walker_seek(walker, start));
	walker->event = *has_returned ? walker->event : signal;
	return walker_skip_system_code(walker);
}

/* Takes each side to its next own instruction. *IS_SIGNALLED if that is in a handler for good. */
static struct bkt_error *pass_noise(struct alignment *alignment, bool *is_signalled)
{
	struct walker *walkers = alignment->walkers;
	bool has_returned = true;

	for (size_t side = 0; side < SIDES; side++)
		TRY(walker_skip_system_code(&walkers[side]));
	while (has_returned && !alignment->end && !walkers_agree(walkers)) {
		size_t side =
			walkers[0].handler_start && walkers[0].state == WALKER_AT_INSN ? 0 : 1;

		if (!walkers[side].handler_start || walkers[side].state != WALKER_AT_INSN)
			break;
		TRY(leave_handler(alignment, side, &has_returned));
	}
	*is_signalled = !has_returned;
	return NULL;
}

/*
 * The instruction of the program's own that is to blame for the last common one: itself, or the
 * call in which it lies; 0 if there is none. The runs can meet again at *LEVEL.
 */
static struct bkt_error *find_blame(const struct walker *walker, uint64_t common,
				    struct parting parting, uint64_t *ret, int64_t *level)
{
	struct own_line line;
	struct entry entry;

	TRY(read_at(walker, common, &entry));
	*ret = common;
	*level = entry.level - 1;
	if (parting.has_decided ||
	    (parting.kind != INSN_RETURN &&
	     compared_line_at(walker->code, entry.mapping, entry.address, &line)))
		return NULL;
	do {
		TRY(find_level(walker, *ret, BACKWARD, entry.level - 1, ret));
		if (*ret)
			TRY(read_at(walker, *ret, &entry));
	} while (*ret && !compared_line_at(walker->code, entry.mapping, entry.address, &line));
	*level = entry.level;
	return NULL;
}

/* An exception or longjmp may take one side further out, and then the other has to follow. */
static struct bkt_error *meet_again(struct alignment *alignment, const int64_t levels[SIDES],
				    struct difference *difference)
{
	struct walker *walkers = alignment->walkers;
	int64_t depths[SIDES] = { -1, -1 }; /* How far beyond LEVELS each is. */
	uint64_t numbers[SIDES] = { alignment->common[0], alignment->common[1] };

	for (int64_t wanted = 0;; wanted = MAX(depths[0], depths[1]) + (depths[0] == depths[1])) {
		bool is_any_own = false;

		for (size_t side = 0; side < SIDES; side++) {
			struct walker *walker = &walkers[side];
			struct entry entry;

			if (depths[side] < wanted)
				TRY(go_out(alignment, side, numbers[side], levels[side] - wanted));
			if (!alignment->end && walker->state != WALKER_AT_INSN)
				stop(alignment, has_ended(walker) ? ALIGNMENT_WHOLE : ALIGNMENT_CUT,
				     side, walker_number(walker));
			if (alignment->end)
				return NULL;
			numbers[side] = walker_number(walker);
			TRY(read_at(walker, numbers[side], &entry));
			depths[side] = levels[side] - entry.level;
			is_any_own |= compared_is_own(walker->code, entry.mapping, entry.address);
		}
		if (walkers_agree(walkers) || !is_any_own)
			break;
	}
	for (size_t side = 0; side < SIDES; side++)
		difference->sides[side].rejoined = alignment->common[side] = numbers[side];
	return NULL;
}

static struct bkt_error *report(struct alignment *alignment, enum difference_kind kind,
				struct parting parting)
{
	struct difference difference = { kind };
	bool can_meet = kind != DIFFERENCE_END;
	int64_t levels[SIDES];

	if (alignment->comparison->differences.count == alignment->limit) {
		alignment->end = ALIGNMENT_LIMIT;
		return NULL;
	}
	for (size_t side = 0; side < SIDES; side++) {
		struct walker *walker = &alignment->walkers[side];
		struct difference_side *place = &difference.sides[side];
		uint64_t common = alignment->common[side];

		place->thread = walker->thread;
		place->event = walker->event;
		place->next = walker->state == WALKER_AT_INSN ? walker_number(walker) : 0;
		TRY(find_blame(walker, common, parting, &place->number, &levels[side]));
		can_meet &= place->number != 0;
		place->number = place->number ?: common;
		/* It is the next one that faulted. */
		place->number += parting.is_own && parting.kind == INSN_PLAIN &&
				 (kind == DIFFERENCE_END || kind == DIFFERENCE_SIGNAL);
	}
	if (can_meet)
		TRY(meet_again(alignment, levels, &difference));
	else
		alignment->end = ALIGNMENT_WHOLE;
	return vector_push(&alignment->comparison->differences, difference);
}

/* At least one side is at a gap, or at its end. */
static struct bkt_error *finish(struct alignment *alignment, struct parting parting)
{
	struct walker *walkers = alignment->walkers;
	const struct mark *one = &walkers[0].event;
	const struct mark *other = &walkers[1].event;

	for (size_t side = 0; side < SIDES; side++) {
		struct walker *walker = &walkers[side];

		if (walker->state == WALKER_AT_GAP)
			stop(alignment, ALIGNMENT_GAP, side, walker_number(walker));
		else if (walker->state == WALKER_AT_END && !has_ended(walker))
			stop(alignment, ALIGNMENT_CUT, side, walker_number(walker));
		if (alignment->end)
			return NULL;
	}
	/* An exit status is data, like the output. */
	if (has_ended(&walkers[0]) && one->kind == other->kind &&
	    (one->kind == MARK_EXIT || one->value == other->value))
		alignment->end = ALIGNMENT_WHOLE;
	else if (!alignment->common[0])
		alignment->end = ALIGNMENT_NO_START;
	return alignment->end ? NULL : report(alignment, DIFFERENCE_END, parting);
}

static struct bkt_error *handle_parting(struct alignment *alignment)
{
	struct walker *walkers = alignment->walkers;
	struct parting parting;
	bool is_signalled = false;

	TRY(examine_parting(alignment, &parting));
	TRY(pass_noise(alignment, &is_signalled));
	if (parting.has_decided)
		return report(alignment, DIFFERENCE_BRANCH, parting);
	if (alignment->end || walkers_agree(walkers))
		return NULL;
	if (!is_signalled &&
	    (walkers[0].state != WALKER_AT_INSN || walkers[1].state != WALKER_AT_INSN))
		return finish(alignment, parting);
	if (!alignment->common[0]) {
		alignment->end = ALIGNMENT_NO_START;
		return NULL;
	}
	if (is_signalled)
		return report(alignment, DIFFERENCE_SIGNAL, parting);
	/* A signal came between the branch and where it led. */
	parting.has_decided = parting.is_own && parting.kind == INSN_CONDITIONAL;
	return report(alignment, parting.has_decided ? DIFFERENCE_BRANCH : DIFFERENCE_LIBRARY,
		      parting);
}

struct bkt_error *align_threads(struct alignment *alignment)
{
	while (!alignment->end) {
		TRY(walkers_run_in_step(alignment->walkers));
		TRY(handle_parting(alignment));
	}
	return NULL;
}
