#include "src/cli/commands/recording/call_history.h"

#include "replay/base/text.h"
#include "replay/history/query/query.h"
#include "src/cli/commands/recording/call_overview.h"
#include "src/cli/commands/recording/call_row.h"
#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	SEGMENTS_PER_PROGRESS = 4096,
};

/*
 * A row is a segment. Under a filter, it also takes in the later segments of the same call that
 * only hidden ones separate from it.
 */
struct call_listing {
	struct pager pager;
	struct modifiers modifiers;
	struct segment_filter filter;
	int64_t lowest_level;
	/* From the first segment of a row to its last, so that printing need not cross it again. */
	struct hash_map row_ends;
};

static void call_listing_deinit(struct call_listing *listing)
{
	hash_map_deinit(&listing->row_ends);
}

static bool shows_function(void *context, function_id function)
{
	return is_own_function(context, function);
}

/* The PLT's nameless head is only ever jumped to, from a hidden entry. */
static struct bkt_error *is_plt_head(const struct call_listing *listing,
				     const struct segment *segment, bool *ret)
{
	struct image *image = listing->pager.session->target->trace->image;
	struct segment before;

	*ret = false;
	if (!listing->filter.shows_function || segment->entry == SEGMENT_GAP ||
	    segment->number == listing->pager.first ||
	    image_function(image, segment->function).symbol)
		return NULL;
	TRY(history_segment(listing->pager.history, segment->number - 1, &before));
	*ret = text_ends_with(image_function_name(image, before.function), "@plt") &&
	       image_function(image, before.function).mapping ==
		       image_function(image, segment->function).mapping;
	return NULL;
}

/* The nearest shown segment from NUMBER on. Its number is 0 if there is none. */
static struct bkt_error *find_shown(const struct call_listing *listing, uint64_t number,
				    enum direction direction, struct segment *ret)
{
	const struct pager *pager = &listing->pager;

	for (bool hidden = true; hidden; number += direction) {
		ret->number = 0;
		if (number < pager->first || number >= pager->end)
			return NULL;
		if (pager->pass_rows)
			TRY(history_find_segment(pager->history, number, direction,
						 &listing->filter,
						 &pager->session->output->observer, &number));
		if (!number)
			return NULL;
		TRY(history_segment(pager->history, number, ret));
		TRY(is_plt_head(listing, ret, &hidden));
	}
	return NULL;
}

static bool is_same_call(const struct segment *earlier, const struct segment *later)
{
	return earlier->number && later->number && earlier->entry != SEGMENT_GAP &&
	       (later->entry == SEGMENT_RETURN || later->entry == SEGMENT_UNWIND) &&
	       later->function == earlier->function && later->level == earlier->level;
}

/* Moves *EDGE to the far end of its row, but not beyond LIMIT. *NEXT is the shown one after it. */
static struct bkt_error *cross_row(const struct call_listing *listing, enum direction direction,
				   uint64_t limit, struct segment *edge, struct segment *next)
{
	struct output *output = listing->pager.session->output;
	bool forward = direction == FORWARD;

	TRY(output_check(output));
	for (uint64_t segments = 1;; segments++) {
		if (segments % SEGMENTS_PER_PROGRESS == 0)
			TRY(observer_progress(&output->observer, "Passing hidden calls", segments,
					      0));
		TRY(find_shown(listing, edge->number + direction, direction, next));
		if (!listing->pager.pass_rows || (forward && next->number > limit) ||
		    !(forward ? is_same_call(edge, next) : is_same_call(next, edge)))
			return NULL;
		*edge = *next;
	}
}

static struct bkt_error *pass_filtered_rows(struct pager *pager, enum direction direction,
					    uint64_t *boundary, uint64_t *rows)
{
	struct call_listing *listing = (struct call_listing *)pager;
	bool forward = direction == FORWARD;
	struct segment next;

	TRY(find_shown(listing, *boundary - !forward, direction, &next));
	for (; *rows > 0 && next.number; --*rows) {
		struct segment edge = next;
		uint64_t start = edge.number;

		TRY(cross_row(listing, direction, UINT64_MAX, &edge, &next));
		if (edge.number != start)
			TRY(hash_map_put(&listing->row_ends, MIN(start, edge.number),
					 MAX(start, edge.number)));
		*boundary = edge.number + forward;
	}
	return NULL;
}

static struct bkt_error *print_row(const struct call_listing *listing, const struct segment *row)
{
	struct call_row printed = { *row, row->level - listing->lowest_level,
				    shown_function_name(listing->pager.session, row->function) };

	return print_call_row(&listing->pager, listing->modifiers, &printed);
}

/* A damaged part of a file is one row. ROW grows to its end, and *NEXT is the row after it. */
static struct bkt_error *cross_damage(const struct call_listing *listing, struct segment *row,
				      struct segment *next)
{
	struct cursor cursor = { listing->pager.history, row->first };
	struct entry entry;

	TRY(cursor_read(cursor, &entry));
	if (entry.kind != ENTRY_GAP)
		return NULL;
	row->last = cursor.number = entry.gap_last;
	TRY(cursor_read(cursor, &entry));
	return find_shown(listing, entry.segment + 1, FORWARD, next);
}

static struct bkt_error *print_page(const struct call_listing *listing, struct page page)
{
	struct segment next = { 0 };

	if (page.begin < page.end)
		TRY(find_shown(listing, page.begin, FORWARD, &next));
	while (next.number && next.number < page.end) {
		struct segment row = next;
		struct segment edge = next;
		uint64_t known_end = hash_map_get(&listing->row_ends, row.number);

		if (known_end && known_end < page.end)
			TRY(history_segment(listing->pager.history, known_end, &edge));
		TRY(cross_row(listing, FORWARD, page.end - 1, &edge, &next));
		row.last = edge.last;
		if (row.entry == SEGMENT_GAP)
			TRY(cross_damage(listing, &row, &next));
		TRY(print_row(listing, &row));
	}
	return NULL;
}

static struct bkt_error *set_filter(struct call_listing *listing)
{
	struct modifiers modifiers = listing->modifiers;

	listing->lowest_level = history_stats(listing->pager.history).lowest_level;
	listing->filter = (struct segment_filter){ .max_level = INT64_MAX };
	if (has_modifier(modifiers, 'u') || has_modifier(modifiers, 'd'))
		listing->pager.pass_rows = pass_filtered_rows;
	if (has_modifier(modifiers, 'u')) {
		listing->filter.shows_function = shows_function;
		listing->filter.context = listing->pager.session->target->trace;
		/* With the libraries hidden, levels count from the outermost function shown. */
		TRY(history_lowest_level(listing->pager.history, &listing->filter,
					 &listing->pager.session->output->observer,
					 &listing->lowest_level));
	}
	if (has_modifier(modifiers, 'd'))
		listing->filter.max_level =
			listing->lowest_level + (int64_t)MIN(modifiers.number, INT32_MAX) - 1;
	return NULL;
}

static struct bkt_error *call_history(struct session *session, const struct command *command,
				      const char *args)
{
	CLEANUP(call_listing_deinit) struct call_listing listing = { 0 };
	struct page page;

	TRY(session_need_recording(session));
	TRY(parse_modifiers(&args, "cilud#no", &listing.modifiers));
	if (needs_call_overview(session, listing.modifiers))
		return list_call_overview(session, listing.modifiers, args);
	TRY(pager_init(&listing.pager, session, CALL_HISTORY));
	TRY(set_filter(&listing));
	TRY(pager_turn(&listing.pager, args, &page));
	return print_page(&listing, page);
}

const struct command call_history_commands[] = {
	{ "record function-call-history", "[/MODIFIERS] [RANGE]", call_history,
	  "List the functions that ran, with a row for each call and each return.\n"
	  "  /c   indent by call depth     /u   only what is in no shared library\n"
	  "  /i   instruction numbers      /dN  only the outermost N levels that are shown\n"
	  "  /l   source lines             /n   with inlined calls, and tail calls marked\n"
	  "  /o   what repeats only once, with a count\n"
	  "\"skip\" leaves functions out, and \"set print short-names\" shortens names.\n"
	  "RANGE is as for \"record instruction-history\", in function numbers.",
	  IN_MONITOR },
	{ 0 },
};
