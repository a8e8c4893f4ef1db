#include "src/cli/commands/recording/find.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/history/query/query.h"
#include "replay/history/totals/totals.h"
#include "src/cli/commands/recording/call_overview.h"
#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum {
	SUMMARY_ROWS_ON_SCREEN = 20,
	MAX_NAMED_THREADS = 10,
	PERCENT = 100,
};

static struct bkt_error *print_hit(struct session *session, struct cursor cursor, uint64_t index)
{
	struct output *output = session->output;
	struct source_line line;
	struct entry entry;

	TRY(output_check(output));
	TRY(cursor_read(cursor, &entry));
	output_printf(output, "%" PRIu64 "\t#%" PRIu64 "\t", cursor.number, index + 1);
	print_place(session, (struct code_location){ entry.address, entry.mapping });
	if (image_line_at(session->target->trace->image, entry.mapping, entry.address, &line)) {
		output_printf(output, " at ");
		print_file_line(session, &line);
	}
	output_printf(output, "\n");
	return NULL;
}

/* NUMBERS are hits FIRST_INDEX on. */
static struct bkt_error *print_hits(struct session *session, struct history *history,
				    const u64_vector *numbers, uint64_t first_index)
{
	struct finding *finding = &session->finding;

	if (!numbers->count)
		return NULL;
	finding->first_index = first_index;
	finding->end_index = first_index + numbers->count;
	finding->shown.begin = numbers->items[0];
	finding->shown.end = *vector_last(numbers);
	for (size_t i = 0; i < numbers->count; i++)
		TRY(print_hit(session, (struct cursor){ history, numbers->items[i] },
			      first_index + i));
	if (finding->end_index < finding->total && session_is_chatty(session))
		output_notice(session->output, "(%" PRIu64 " more: Enter shows the next page.)",
			      finding->total - finding->end_index);
	return NULL;
}

static uint64_t page_size(const struct session *session)
{
	return session->preferences.insn_history_size ?: SIZE_MAX;
}

/* Without its program's file, a recording has lines only for the functions that ran. */
static void print_no_code(struct session *session, const struct location_spec *location,
			  const struct site *next)
{
	struct module *module =
		image_mapping(session->target->trace->image, next->location.mapping).module;

	output_printf(session->output, "%s:%u has no code%s; the next line that has is %u.\n",
		      location->file, location->line,
		      module_elf_path(module) ? "" : " in the recording", next->line);
}

/* Sets the code to look for, and *NAME to what that is called. The caller frees it. */
static struct bkt_error *set_ranges(struct session *session, const char *text, char **name)
{
	CLEANUP(location_spec_deinit) struct location_spec location = { 0 };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };

	TRY(parse_location(session, text, &location));
	TRY(find_code_start(session, &location, &search));

	const struct site *site = search.sites.items;
	if (location.kind == LOCATION_LINE && site->line != location.line) {
		print_no_code(session, &location, site);
		*name = text_format("%s:%u", location.file, site->line);
	} else {
		*name = strdup(text);
	}
	if (!*name)
		return error_no_memory();
	session->finding.ranges.count = 0;
	return sites_ranges(&search.sites, &session->finding.ranges);
}

static struct bkt_error *name_other_threads(struct session *session)
{
	const code_range_vector *ranges = &session->finding.ranges;
	struct target *target = session->target;
	size_t named = 0;

	vector_for_each(thread, &target->trace->threads) {
		struct code_hits hits = { 0 };
		struct thread_info info;

		if ((*thread)->id == target->thread)
			continue;
		TRY(history_count_code((*thread)->history, ranges->items, ranges->count, 0, 0,
				       &session->output->observer, &hits));
		vector_deinit(&hits.numbers);
		if (!hits.total)
			continue;
		if (++named > MAX_NAMED_THREADS) {
			output_notice(session->output,
				      "It ran in further threads; \"thread apply all record find\" "
				      "searches each.");
			break;
		}
		target_thread_info(target, (*thread)->id, &info);
		output_notice(session->output, "It ran %" PRIu64 " time%s in thread %u (%s).",
			      hits.total, hits.total == 1 ? "" : "s", info.id,
			      thread_id_text(&info).text);
	}
	return NULL;
}

/* "0 times" must not be taken for "never". */
static struct bkt_error *explain_no_hits(struct session *session, struct history *history)
{
	if (history_stats(history).loss != HISTORY_WHOLE)
		output_notice(session->output,
			      "It may have run in the part that was dropped; see \"info record\".");
	if (session->nesting > 1)
		return NULL;
	TRY(target_record_fetch(session->target));
	return name_other_threads(session);
}

static struct bkt_error *find_anew(struct session *session, struct history *history,
				   const char *text, bool from_end)
{
	struct finding *finding = &session->finding;
	struct code_hits hits = { 0 };
	AUTO_FREE char *name = NULL;

	TRY(set_ranges(session, text, &name));
	finding->shown = (struct shown_page){ 0 };

	struct bkt_error *error = history_count_code(
		history, finding->ranges.items, finding->ranges.count, 0,
		from_end ? 0 : page_size(session), &session->output->observer, &hits);
	AUTO_VECTOR u64_vector numbers = hits.numbers;
	TRY(error);

	finding->shown = shown_page_of(session, history, INSN_HISTORY);
	finding->total = hits.total;
	finding->first_index = finding->end_index = from_end ? hits.total : 0;
	finding->shown.begin = finding->shown.end = finding->shown.history_end;
	output_printf(session->output, "%s ran %" PRIu64 " time%s.\n", name, hits.total,
		      hits.total == 1 ? "" : "s");
	if (!hits.total)
		TRY(explain_no_hits(session, history));
	return print_hits(session, history, &numbers, 0);
}

static struct bkt_error *find_more(struct session *session, struct history *history,
				   enum direction direction)
{
	struct finding *finding = &session->finding;
	bool forward = direction == FORWARD;
	AUTO_VECTOR u64_vector numbers = { 0 };

	if (!finding->ranges.count || !shown_page_is_current(&finding->shown, session, history))
		return error_new(BKT_ERROR_INVALID,
				 "Argument required (FUNCTION, FILE:LINE or *ADDRESS).");

	struct cursor cursor = { history, forward ? finding->shown.end : finding->shown.begin };
	uint64_t left = forward ? finding->total - finding->end_index : finding->first_index;
	uint64_t limit = forward ? finding->shown.history_end - 1 : 0;
	for (bool found = true; found && numbers.count < MIN(left, page_size(session));) {
		TRY(cursor_find_code(&cursor, direction, limit, finding->ranges.items,
				     finding->ranges.count, &session->output->observer, &found));
		if (found)
			TRY(vector_push(&numbers, cursor.number));
	}
	if (!numbers.count)
		print_end_of_record(session, direction);
	if (!forward)
		vector_reverse(&numbers);
	return print_hits(session, history, &numbers,
			  forward ? finding->end_index : finding->first_index - numbers.count);
}

static struct bkt_error *record_find(struct session *session, const struct command *command,
				     const char *args)
{
	struct modifiers modifiers;
	struct cursor cursor;

	TRY(session_need_history(session, &cursor));
	TRY(parse_modifiers(&args, "e", &modifiers));
	if (!*args || strcmp(args, "+") == 0 || strcmp(args, "-") == 0)
		return find_more(session, cursor.history, *args == '-' ? BACKWARD : FORWARD);

	bool from_end = has_modifier(modifiers, 'e');
	TRY(find_anew(session, cursor.history, args, from_end));
	session_repeat_as(session, from_end ? "record find -" : "record find +");
	return from_end && session->finding.total ? find_more(session, cursor.history, BACKWARD)
						  : NULL;
}

static int compare_calls(const void *a, const void *b)
{
	const struct function_total *left = a;
	const struct function_total *right = b;

	return compare_numbers(right->calls, left->calls)
		       ?: compare_numbers(right->insns, left->insns);
}

/* A stripped program is mostly nameless functions, which only their places tell apart. */
static void print_function(struct session *session, function_id id)
{
	struct image *image = session->target->trace->image;
	struct function function = image_function(image, id);
	const struct module *module = image_mapping(image, function.mapping).module;

	output_styled(session->output, STYLE_FUNCTION, "%s", shown_function_name(session, id));
	if (session->preferences.short_names && module && module_kind(module) != MODULE_GENERATED)
		return;
	if (!function.symbol && function.start)
		output_printf(session->output, " at 0x%" PRIx64, function.start);
	if (!function.symbol && module)
		output_printf(session->output, " in %s", text_base_name(module_path(module)));
}

static struct bkt_error *print_totals(struct session *session, const function_total_vector *totals,
				      bool own_only, uint64_t rows)
{
	const struct trace *trace = session->target->trace;
	struct output *output = session->output;
	uint64_t all_insns = 0;
	uint64_t listed = 0;

	vector_for_each(total, totals)
		all_insns += total->insns;
	output_styled(output, STYLE_TITLE, "%12s %14s %7s  %s", "Calls", "Instructions", "Share",
		      "Function");
	output_printf(output, "\n");
	vector_for_each(total, totals) {
		if ((own_only && !is_own_function(trace, total->function)) ||
		    skips_function(&session->skips, SKIP_ANY, trace->image, total->function) ||
		    ++listed > rows)
			continue;
		TRY(output_check(output));
		output_printf(output, "%12" PRIu64 " %14" PRIu64 " %6.1f%%  ", total->calls,
			      total->insns,
			      PERCENT * (double)total->insns / (double)MAX(all_insns, 1));
		print_function(session, total->function);
		output_printf(output, "\n");
	}
	if (listed > rows)
		output_notice(output, "(%" PRIu64 " more: \"record summary 0\" lists all.)",
			      listed - rows);
	mention_skipped_system(session);
	return NULL;
}

static struct bkt_error *record_summary(struct session *session, const struct command *command,
					const char *args)
{
	AUTO_VECTOR function_total_vector totals = { 0 };
	uint64_t rows = session->ask ? SUMMARY_ROWS_ON_SCREEN : 0;
	struct modifiers modifiers;
	struct cursor cursor;

	TRY(session_need_history(session, &cursor));
	TRY(parse_modifiers(&args, "cu", &modifiers));
	if (*args)
		TRY(parse_count(args, &rows));

	struct history_stats stats = history_stats(cursor.history);
	TRY(history_summarise(cursor.history, stats.first, stats.end - 1,
			      &session->output->observer, &totals));
	if (has_modifier(modifiers, 'c'))
		vector_sort(&totals, compare_calls);
	return print_totals(session, &totals, has_modifier(modifiers, 'u'), rows ?: UINT64_MAX);
}

const struct command find_commands[] = {
	{ "record find", "[/e] [LOCATION|+|-]", record_find,
	  "Count and list the times that some code ran.\n"
	  "LOCATION is FUNCTION, FILE:LINE or *ADDRESS. Each row begins with a number for\n"
	  "\"record goto\". + or nothing shows the next page, and - the page before.\n"
	  "  /e  start with the last page",
	  IN_MONITOR | TAKES_LOCATION },
	{ "record summary", "[/MODIFIERS] [N]", record_summary,
	  "List functions with their calls and their own instructions, busiest first.\n"
	  "  /c  sort by calls     /u  only the program's own functions\n"
	  "N limits the rows, and 0 lists all. On a terminal the default is 20.",
	  IN_MONITOR | NO_REPEAT },
	{ 0 },
};
