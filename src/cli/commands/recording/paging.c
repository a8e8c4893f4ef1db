#include "src/cli/commands/recording/paging.h"

#include <ctype.h>
#include <inttypes.h>

#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"

static bool counts_instructions(enum history_kind kind)
{
	return kind == INSN_HISTORY || kind == SYSCALL_HISTORY;
}

struct bkt_error *pager_init(struct pager *pager, struct session *session, enum history_kind kind)
{
	struct cursor cursor;
	struct entry present;
	struct entry last;

	TRY(session_need_history(session, &cursor));

	struct history_stats stats = history_stats(cursor.history);
	*pager = (struct pager){
		session,   kind,      cursor.history, stats.first,
		stats.end, stats.end, cursor.number,  MIN(cursor.number + 1, stats.end),
	};
	/* A signal, or the thread's end, may stand at the end position. */
	if (kind == SYSCALL_HISTORY) {
		pager->end++;
		pager->after_present = cursor.number + 1;
	}
	if (counts_instructions(kind))
		return NULL;

	TRY(cursor_read(cursor, &present));
	TRY(cursor_read((struct cursor){ cursor.history, stats.end }, &last));
	pager->first = stats.first_segment;
	pager->end = stats.end_segment;
	pager->last_valid = last.segment;
	pager->present = cursor.number == stats.end ? pager->end : present.segment;
	pager->after_present = MIN(pager->present + 1, pager->end);
	return NULL;
}

struct shown_page shown_page_of(const struct session *session, struct history *history,
				enum history_kind kind)
{
	struct history_stats stats = history_stats(history);

	return (struct shown_page){ session->target->thread, kind, stats.end, stats.generation };
}

bool shown_page_is_current(const struct shown_page *shown, const struct session *session,
			   struct history *history)
{
	struct shown_page current = shown_page_of(session, history, shown->kind);

	return shown->thread == current.thread && shown->history_end == current.history_end &&
	       shown->generation == current.generation;
}

static struct shown_page *find_shown_page(const struct pager *pager)
{
	const struct session *session = pager->session;

	vector_for_each(shown, &session->shown_pages) {
		if (shown->thread == session->target->thread && shown->kind == pager->kind)
			return shown;
	}
	return NULL;
}

static struct bkt_error *remember_page(struct pager *pager, struct page page)
{
	struct shown_page *old = find_shown_page(pager);
	struct shown_page shown = shown_page_of(pager->session, pager->history, pager->kind);

	shown.begin = page.begin;
	shown.end = page.end;
	if (!old)
		return vector_push(&pager->session->shown_pages, shown);
	*old = shown;
	return NULL;
}

/* Adds at most *ROWS rows to one side of PAGE. */
static struct bkt_error *extend(struct pager *pager, enum direction direction, struct page *page,
				uint64_t *rows)
{
	uint64_t *boundary = direction == FORWARD ? &page->end : &page->begin;

	if (pager->pass_rows)
		return pager->pass_rows(pager, direction, boundary, rows);

	uint64_t room = direction == FORWARD ? pager->end - *boundary : *boundary - pager->first;
	uint64_t passed = MIN(*rows, room);
	*boundary += direction == FORWARD ? passed : -passed;
	*rows -= passed;
	return NULL;
}

static uint64_t page_size(const struct pager *pager)
{
	const struct preferences *preferences = &pager->session->preferences;

	if (pager->kind == INSN_HISTORY)
		return preferences->insn_history_size ?: UINT64_MAX;
	if (pager->kind == SYSCALL_HISTORY)
		return preferences->syscall_history_size ?: UINT64_MAX;
	return preferences->call_history_size ?: UINT64_MAX;
}

/* The first page holds the present position, and is filled from the other side if it is short. */
static struct bkt_error *first_page(struct pager *pager, enum direction direction,
				    struct page *page, uint64_t *rows)
{
	*page = (struct page){ pager->present, pager->present };
	if (direction == BACKWARD)
		page->begin = page->end = pager->after_present;
	TRY(extend(pager, direction, page, rows));
	return extend(pager, -direction, page, rows);
}

void print_end_of_record(struct session *session, enum direction direction)
{
	output_printf(session->output, "At the %s of the branch trace record.\n",
		      direction == FORWARD ? "end" : "start");
}

static struct bkt_error *adjacent_page(struct pager *pager, enum direction direction,
				       struct page *page)
{
	const struct shown_page *shown = find_shown_page(pager);
	uint64_t rows = page_size(pager);

	if (shown && shown_page_is_current(shown, pager->session, pager->history)) {
		uint64_t edge = direction == FORWARD ? shown->end : shown->begin;

		page->begin = page->end = MAX(edge, pager->first);
		TRY(extend(pager, direction, page, &rows));
	} else {
		TRY(first_page(pager, direction, page, &rows));
	}
	if (rows == page_size(pager))
		print_end_of_record(pager->session, direction);
	return NULL;
}

struct bkt_error *number_was_dropped(enum history_kind kind, uint64_t number, uint64_t lowest)
{
	return error_new(BKT_ERROR_INVALID,
			 "%s %" PRIu64 " was dropped; the lowest that is kept is %" PRIu64 ".",
			 counts_instructions(kind) ? "Instruction" : "Function", number, lowest);
}

static struct bkt_error *out_of_bounds(void)
{
	return error_new(BKT_ERROR_INVALID, "Range out of bounds.");
}

/* GDB's numbers have 32 bits, and it calls longer ones bad. Ours are, if there are none such. */
static struct bkt_error *check_range(const struct pager *pager, uint64_t low, uint64_t high)
{
	if (high < low || (high > UINT32_MAX && pager->end <= UINT32_MAX))
		return error_new(BKT_ERROR_INVALID, "Bad range.");
	if (low > 0 && low < pager->first)
		return number_was_dropped(pager->kind, low, pager->first);
	return low == 0 || low > pager->last_valid ? out_of_bounds() : NULL;
}

static struct bkt_error *to_boundaries(const struct pager *pager, struct page *page)
{
	if (!pager->to_boundary)
		return NULL;
	TRY(pager->to_boundary(pager, &page->begin));
	return pager->to_boundary(pager, &page->end);
}

static struct bkt_error *page_from(struct pager *pager, uint64_t number, enum direction direction,
				   uint64_t rows, struct page *page)
{
	static const char *const names[] = {
		[INSN_HISTORY] = "instruction",
		[CALL_HISTORY] = "function-call",
		[CALL_OVERVIEW] = "function-call",
		[SYSCALL_HISTORY] = "syscall",
	};

	if (rows == 0)
		return error_new(BKT_ERROR_INVALID, "Bad record %s-history-size.",
				 names[pager->kind]);
	if (direction == BACKWARD && !pager->pass_rows) {
		uint64_t low = number < rows ? 0 : number - rows + 1;

		TRY(check_range(pager, low, number));
		*page = (struct page){ MIN(low, pager->end), MIN(number, pager->end - 1) + 1 };
		return NULL;
	}

	TRY(check_range(pager, number, number));
	page->begin = page->end = MIN(number + (direction == BACKWARD), pager->end);
	TRY(to_boundaries(pager, page));
	return extend(pager, direction, page, &rows);
}

static struct bkt_error *read_positive(const char **text, uint64_t *ret)
{
	*text = skip_spaces(*text);
	if (!isdigit((unsigned char)**text))
		return error_new(BKT_ERROR_INVALID, "Expected positive number, got: %s.", *text);
	return number_read(text, ret);
}

static struct bkt_error *numbered_page(struct pager *pager, const char *args, struct page *page)
{
	uint64_t number = 0;
	uint64_t second = 0;

	TRY(read_positive(&args, &number));
	if (*skip_spaces(args) != ',') {
		TRY(parse_end(args));
		return page_from(pager, number, FORWARD, page_size(pager), page);
	}

	args = skip_spaces(skip_spaces(args) + 1);

	char sign = *args;
	bool is_relative = sign == '+' || sign == '-';
	args += is_relative;
	TRY(read_positive(&args, &second));
	TRY(parse_end(args));
	if (is_relative)
		return page_from(pager, number, sign == '+' ? FORWARD : BACKWARD, second, page);

	TRY(check_range(pager, number, second));
	*page = (struct page){ MIN(number, pager->end), MIN(second, pager->end - 1) + 1,
			       .is_range = true };
	return to_boundaries(pager, page);
}

struct bkt_error *pager_turn(struct pager *pager, const char *args, struct page *ret)
{
	*ret = (struct page){ 0 };
	if (!*args || strcmp(args, "+") == 0 || strcmp(args, "-") == 0) {
		TRY(adjacent_page(pager, *args == '-' ? BACKWARD : FORWARD, ret));
	} else {
		session_repeat_as(pager->session, NULL);
		TRY(numbered_page(pager, args, ret));
	}
	return remember_page(pager, *ret);
}
