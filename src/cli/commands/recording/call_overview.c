#include "src/cli/commands/recording/call_overview.h"

#include "replay/base/text.h"
#include "replay/history/overview/invocations.h"
#include "replay/history/query/query.h"
#include "replay/image/readable/system_code.h"
#include "src/cli/commands/recording/call_row.h"
#include "src/cli/commands/recording/row_listing.h"

struct overview {
	struct row_listing listing;
	struct scopes scopes;
	struct modifiers modifiers;
	bool indents_by_level; /* As /u does, for which hidden callers count. */
	int64_t margin;        /* The level or depth that is not indented. */
};

static void overview_deinit(struct overview *overview)
{
	row_listing_deinit(&overview->listing);
	scopes_deinit(&overview->scopes);
}

bool is_own_function(const struct trace *trace, function_id id)
{
	struct function function = image_function(trace->image, id);
	const struct module *module = image_mapping(trace->image, function.mapping).module;

	if (text_ends_with(image_function_name(trace->image, id), "@plt"))
		return false;
	if (!module || function.mapping == trace->program)
		return true;
	return module_kind(module) != MODULE_MEMORY && *module_path(module) != '[' &&
	       !strstr(text_base_name(module_path(module)), ".so");
}

static bool shows_function(void *context, function_id function)
{
	const struct trace *trace = context;

	return is_own_function(trace, function) && !image_is_linkage(trace->image, function);
}

static bool shows_inlined(const struct session *session, struct modifiers modifiers)
{
	return has_modifier(modifiers, 'n') || session->preferences.shows_inlined_calls;
}

static bool folds(const struct session *session, struct modifiers modifiers)
{
	return has_modifier(modifiers, 'o') || session->preferences.folds_repeats;
}

bool needs_call_overview(const struct session *session, struct modifiers modifiers)
{
	if (has_modifier(modifiers, 'd') && !modifiers.number)
		return false;
	return shows_inlined(session, modifiers) || folds(session, modifiers) ||
	       skip_list_has(&session->skips, SKIP_ANY) ||
	       (has_modifier(modifiers, 'u') && has_modifier(modifiers, 'd'));
}

static struct bkt_error *print_row(void *context, const struct row *row)
{
	struct overview *overview = context;
	const struct pager *pager = &overview->listing.pager;
	struct cursor cursor = { pager->history, row->first };
	struct call_row printed = {
		.indent = (overview->indents_by_level ? row->level : row->depth) - overview->margin,
		.scopes = overview->scopes.view.shows_inlined ? &overview->scopes : NULL,
		.scope = row->scope,
	};
	struct segment *segment = &printed.segment;
	struct segment final;

	TRY(cursor_segment(cursor, segment));
	if (!row->scope)
		return print_call_row(pager, overview->modifiers, &printed);

	printed.name = scope_info(&overview->scopes, row->scope)->name;
	printed.remark = invocation_remark(&overview->scopes, row->scope, row->is_tail_call);
	segment->function = scope_info(&overview->scopes, row->scope)->function;
	segment->entry = row->is_handler ? SEGMENT_HANDLER : SEGMENT_SWITCH;
	segment->first = row->first;
	segment->last = cursor.number = MAX(row->first, row->last);
	/* As in GDB, the last row includes the instruction that runs next. */
	if (row->last + 1 == history_end_number(pager->history)) {
		TRY(cursor_segment(cursor, &final));
		segment->last = final.last;
	}
	return print_call_row(pager, overview->modifiers, &printed);
}

static struct bkt_error *overview_init(struct overview *overview, struct session *session,
				       struct modifiers modifiers)
{
	struct row_listing *listing = &overview->listing;
	struct trace *trace = session->target->trace;
	struct call_view view = {
		.skips = &session->skips,
		.shows_function = has_modifier(modifiers, 'u') ? shows_function : NULL,
		.context = trace,
		.short_names = session->preferences.short_names,
		.shows_inlined = shows_inlined(session, modifiers),
	};

	*overview = (struct overview){ .scopes = { trace->image, trace->runs, view },
				       .modifiers = modifiers };
	TRY(row_listing_init(listing, session, CALL_OVERVIEW));
	listing->source.scopes = &overview->scopes;
	listing->source.folds = folds(session, modifiers);
	if (has_modifier(modifiers, 'd'))
		listing->source.max_depth = (uint32_t)MIN(modifiers.number, INT32_MAX);
	listing->print_row = print_row;
	listing->context = overview;
	return NULL;
}

/* With only /u and /dN, rows stand where /u alone puts them. */
static struct bkt_error *indent_by_level(struct overview *overview)
{
	const struct pager *pager = &overview->listing.pager;
	struct segment_filter filter = { INT64_MAX, shows_function, pager->session->target->trace };

	overview->indents_by_level = true;
	return history_lowest_level(pager->history, &filter, &pager->session->output->observer,
				    &overview->margin);
}

void mention_skipped_system(struct session *session)
{
	if (session->skips_unasked && session_is_chatty(session) &&
	    skip_list_has(&session->skips, SKIP_SYSTEM))
		output_notice(session->output,
			      "(System code is left out; \"skip disable\" brings it back.)");
	session->skips_unasked = false;
}

struct bkt_error *list_call_overview(struct session *session, struct modifiers modifiers,
				     const char *range)
{
	CLEANUP(overview_deinit) struct overview overview = { 0 };
	struct pager *pager = &overview.listing.pager;
	struct segment present;
	struct page page;

	TRY(overview_init(&overview, session, modifiers));
	if (!overview.scopes.view.shows_inlined) {
		TRY(cursor_segment((struct cursor){ pager->history, pager->present }, &present));
		if (pager->present < history_end_number(pager->history)) {
			pager->present = present.first;
			pager->after_present =
				MIN(present.last + 1, history_end_number(pager->history));
		}
		if (has_modifier(modifiers, 'u') && !skip_list_has(&session->skips, SKIP_ANY))
			TRY(indent_by_level(&overview));
	}
	TRY(pager_turn(pager, range, &page));
	TRY(row_listing_print(&overview.listing, page));
	mention_skipped_system(session);
	return NULL;
}

struct bkt_error *print_calls_before(struct session *session, uint64_t end, uint64_t count)
{
	CLEANUP(overview_deinit) struct overview overview = { 0 };
	struct row_listing *listing = &overview.listing;
	const char *letters = "/cl";
	struct modifiers modifiers;

	TRY(parse_modifiers(&letters, "cl", &modifiers));
	TRY(overview_init(&overview, session, modifiers));
	TRY(row_page_extend(&listing->page, &listing->source, BACKWARD, count, &end));
	overview.margin = INT64_MAX;
	vector_for_each(line, &listing->page.lines) {
		if (line->row.scope)
			overview.margin = MIN(overview.margin, line->row.depth);
	}
	return row_listing_print(listing, (struct page){ 0 });
}
