#include "src/cli/commands/recording/insn_history.h"

#include <inttypes.h>

#include "src/cli/commands/recording/paging.h"
#include "src/cli/commands/recording/row_listing.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

struct insn_listing {
	struct session *session;
	struct modifiers modifiers;
	uint64_t pc;
	struct source_line last_line;
};

static struct bkt_error *print_events(struct session *session, struct cursor cursor,
				      const struct entry *entry)
{
	struct mark event;

	for (size_t i = 0; i < entry->event_count; i++) {
		TRY(cursor_event(cursor, i, &event));
		output_printf(session->output, "\t");
		print_mark(session, &event);
		output_printf(session->output, "\n");
	}
	return NULL;
}

static void print_entry(struct insn_listing *listing, uint64_t number, const struct entry *entry)
{
	struct session *session = listing->session;
	struct modifiers modifiers = listing->modifiers;
	struct code_location place = { entry->address, entry->mapping };

	if (entry->kind == ENTRY_GAP) {
		output_printf(session->output, "%" PRIu64 "\t", number);
		print_mark(session, &entry->gap);
		output_printf(session->output, "\n");
		return;
	}

	if (has_modifier(modifiers, 's') || has_modifier(modifiers, 'm'))
		print_line_if_new(session, place, &listing->last_line);

	bool is_pc = entry->address == listing->pc && !has_modifier(modifiers, 'p');
	const char *marker = is_pc ? "=> " : "   ";
	output_printf(session->output, "%" PRIu64 "\t%c%s", number,
		      entry->speculative ? '?' : *marker, marker + 1);
	print_insn(session, insn_layout_of(modifiers), place, entry->isa, entry->code, entry->size);
}

static struct bkt_error *print_rows(struct insn_listing *listing, struct cursor cursor,
				    uint64_t end)
{
	struct entry entry;

	for (; cursor.number < end; cursor.number++) {
		TRY(output_check(listing->session->output));
		TRY(cursor_read(cursor, &entry));
		TRY(print_events(listing->session, cursor, &entry));
		print_entry(listing, cursor.number, &entry);
		if (entry.kind == ENTRY_GAP)
			cursor.number = entry.gap_last;
	}
	return NULL;
}

struct bkt_error *print_recorded_insns(struct session *session, struct cursor first, uint64_t end)
{
	struct insn_listing listing = { session, .pc = UINT64_MAX };

	return print_rows(&listing, first, end);
}

struct folded_insns {
	struct row_listing rows;
	struct insn_listing listing;
};

static void folded_insns_deinit(struct folded_insns *folded)
{
	row_listing_deinit(&folded->rows);
}

static struct bkt_error *print_folded_row(void *context, const struct row *row)
{
	struct folded_insns *folded = context;

	return print_rows(&folded->listing,
			  (struct cursor){ folded->rows.pager.history, row->first },
			  row->first + 1);
}

static struct bkt_error *insn_history(struct session *session, const struct command *command,
				      const char *args)
{
	CLEANUP(folded_insns_deinit) struct folded_insns folded = { .listing = { session } };
	struct insn_listing *listing = &folded.listing;
	struct pager *pager = &folded.rows.pager;
	struct page page;
	struct entry present;

	TRY(session_need_recording(session));
	TRY(parse_modifiers(&args, "msrbfpo", &listing->modifiers));

	bool folds = has_modifier(listing->modifiers, 'o');
	TRY(folds ? row_listing_init(&folded.rows, session, INSN_HISTORY)
		  : pager_init(pager, session, INSN_HISTORY));
	folded.rows.source.folds = true;
	folded.rows.print_row = print_folded_row;
	folded.rows.context = &folded;
	TRY(pager_turn(pager, args, &page));
	TRY(cursor_read((struct cursor){ pager->history, pager->present }, &present));
	listing->pc = present.kind == ENTRY_INSN ? present.address : UINT64_MAX;
	TRY(folds ? row_listing_print(&folded.rows, page)
		  : print_rows(listing, (struct cursor){ pager->history, page.begin }, page.end));
	if (page.begin == page.end || page.end != pager->end)
		return NULL;

	struct cursor end = { pager->history, pager->end };
	struct entry last;
	TRY(cursor_read(end, &last));
	return print_events(session, end, &last);
}

const struct command insn_history_commands[] = {
	{ "record instruction-history", "[/MODIFIERS] [RANGE]", insn_history,
	  "List the instructions that ran.\n"
	  "  /s, /m  with source lines     /r, /b  with their bytes\n"
	  "  /f      no function names     /p      no => at the PC\n"
	  "  /o      what repeats only once, with a count\n"
	  "RANGE is + or nothing for the next page, - for the page before, N for a page\n"
	  "from N on, N,M for N to M, N,+K for K from N on, or N,-K for K up to N.",
	  IN_MONITOR },
	{ 0 },
};
