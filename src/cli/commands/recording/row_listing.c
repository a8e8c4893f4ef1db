#include "src/cli/commands/recording/row_listing.h"

#include <inttypes.h>

enum {
	DIGIT_GROUP = 1000,
};

static struct bkt_error *pass_rows(struct pager *pager, enum direction direction,
				   uint64_t *boundary, uint64_t *rows)
{
	struct row_listing *listing = (struct row_listing *)pager;
	struct history_stats stats = history_stats(pager->history);
	size_t count = listing->page.lines.count;

	listing->is_unlimited |= *rows == UINT64_MAX;
	if (listing->is_unlimited) {
		uint64_t edge = direction == FORWARD ? stats.end : stats.first;

		*rows -= *boundary != edge;
		*boundary = edge;
		return NULL;
	}
	TRY(row_page_extend(&listing->page, &listing->source, direction, *rows, boundary));
	*rows -= MIN(*rows, listing->page.lines.count - count);
	return NULL;
}

static struct bkt_error *find_segment_start(const struct pager *pager, uint64_t *number)
{
	struct segment segment = { .first = history_end_number(pager->history) };

	if (*number < pager->end)
		TRY(history_segment(pager->history, *number, &segment));
	*number = segment.first;
	return NULL;
}

struct bkt_error *row_listing_init(struct row_listing *listing, struct session *session,
				   enum history_kind kind)
{
	struct pager *pager = &listing->pager;
	struct cursor cursor;

	*listing = (struct row_listing){ 0 };
	TRY(pager_init(pager, session, kind));
	TRY(session_need_history(session, &cursor));
	pager->pass_rows = pass_rows;
	listing->source.history = pager->history;
	listing->source.observer = &session->output->observer;
	if (kind == INSN_HISTORY)
		return NULL;
	pager->to_boundary = find_segment_start;
	pager->present = cursor.number;
	pager->after_present = MIN(cursor.number + 1, history_end_number(pager->history));
	return NULL;
}

void row_listing_deinit(struct row_listing *listing)
{
	vector_deinit(&listing->page.lines);
}

static void print_times(struct output *output, const struct listed_line *line)
{
	char digits[sizeof("18,446,744,073,709,551,615")];
	uint64_t unit = 1;

	while (line->times / unit >= DIGIT_GROUP)
		unit *= DIGIT_GROUP;

	size_t length = (size_t)snprintf(digits, sizeof(digits), "%" PRIu64, line->times / unit);

	while (unit /= DIGIT_GROUP)
		length += (size_t)snprintf(digits + length, sizeof(digits) - length, ",%03u",
					   (unsigned)(line->times / unit % DIGIT_GROUP));
	output_printf(output, "\t");
	if (line->span == 1)
		output_styled(output, STYLE_TITLE, "[the last row x %s]", digits);
	else
		output_styled(output, STYLE_TITLE, "[the last %u rows x %s]", line->span, digits);
	output_printf(output, "\n");
}

static struct bkt_error *print_lines(void *context, const struct listed_line *lines, size_t count)
{
	struct row_listing *listing = context;
	struct output *output = listing->pager.session->output;

	for (size_t i = 0; i < count; i++) {
		TRY(output_check(output));
		if (lines[i].times)
			print_times(output, &lines[i]);
		else
			TRY(listing->print_row(listing->context, &lines[i].row));
	}
	return NULL;
}

struct bkt_error *row_listing_print(struct row_listing *listing, struct page page)
{
	const listed_line_vector *lines = &listing->page.lines;
	struct item_reader reader = { &listing->source, print_lines, listing };

	if (listing->is_unlimited || page.is_range)
		return items_read(&reader, page.begin, page.end);
	TRY(print_lines(listing, lines->items, lines->count));
	if (listing->page.cuts_fold)
		output_notice(listing->pager.session->output,
			      "(The repeats go on beyond this page. A range N,M counts them all.)");
	return NULL;
}
