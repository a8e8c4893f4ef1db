#include "src/cli/commands/running/breakpoint.h"

#include <inttypes.h>

#include "src/cli/base/number.h"
#include "src/cli/commands/running/catchpoint.h"
#include "src/cli/commands/running/watchpoint.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

enum change {
	CHANGE_DELETE,
	CHANGE_ENABLE,
	CHANGE_DISABLE,
};

enum {
	MAX_NUMBER_TEXT = 32,
};

static bool line_at(struct session *session, struct code_location location, struct source_line *ret)
{
	return image_line_at(session->target->trace->image, location.mapping, location.address,
			     ret);
}

static void announce(struct session *session, const struct breakpoint *breakpoint)
{
	struct output *output = session->output;
	const site_vector *sites = &breakpoint->search.sites;
	struct source_line line;

	output_printf(output, "%s %u",
		      breakpoint->temporary ? "Temporary breakpoint" : "Breakpoint",
		      breakpoint->number);
	if (!sites->count) {
		output_printf(output, " (%s) pending.\n", breakpoint->text);
		return;
	}

	struct code_location location = place_of_site(session, preferred_site(session, sites));
	output_printf(output, " at ");
	output_styled(output, STYLE_ADDRESS, "0x%" PRIx64, location.address);
	if (sites->count > 1) {
		output_printf(output, ": %s. (%zu locations)", breakpoint->text, sites->count);
	} else if (line_at(session, location, &line)) {
		output_printf(output, ": file ");
		output_styled(output, STYLE_FILE, "%s", line.file);
		output_printf(output, ", line %u.", sites->items[0].line ?: line.line);
	}
	output_printf(output, "\n");
	if (!location.mapping && target_has_process(session->target))
		output_notice(output, "There is no code at that address yet.");
}

/* Takes ERROR over, which says that nothing is at the location. */
static struct bkt_error *allow_pending(struct session *session, struct bkt_error *error)
{
	enum pending_mode mode = session->preferences.pending;

	if (error->code != BKT_ERROR_NOT_FOUND || mode == PENDING_OFF || session->target->is_saved)
		return error;
	output_error(session->output, error);
	if (mode == PENDING_ON || !session->ask || !session_is_chatty(session) ||
	    session_query(session,
			  "Make breakpoint pending on future shared library load? (y or [n]) ",
			  false, true))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "No breakpoint was set.");
}

struct bkt_error *set_breakpoint(struct session *session, const char *text, bool temporary)
{
	CLEANUP(breakpoint_deinit) struct breakpoint wanted = { .temporary = temporary };
	struct target *target = session->target;
	struct breakpoint *breakpoint;

	if (strstr(text, " if ") || strstr(text, " thread "))
		return error_new(
			BKT_ERROR_UNSUPPORTED,
			"Breakpoints have no conditions here; \"backtrail gdb\" has them.");
	wanted.text = strdup(text);
	if (!wanted.text)
		return error_no_memory();
	TRY(parse_location(session, text, &wanted.spec));
	TRY(location_search(target->trace->image, &wanted.spec, &wanted.search));
	if (!wanted.search.sites.count)
		TRY(allow_pending(session, location_not_found(&wanted.spec, &wanted.search)));
	TRY(breakpoints_add(&target->breakpoints, &wanted, &breakpoint));
	announce(session, breakpoint);
	return NULL;
}

static struct bkt_error *break_at(struct session *session, const struct command *command,
				  const char *args)
{
	return set_breakpoint(session, args, command->variant);
}

static struct bkt_error *no_such_breakpoint(uint64_t number)
{
	return error_new(BKT_ERROR_INVALID, "No breakpoint number %" PRIu64 ".", number);
}

static bool change_range(struct breakpoint_table *table, enum change change, uint64_t first,
			 uint64_t last)
{
	bool found = false;

	for (size_t i = table->list.count; i-- > 0;) {
		struct breakpoint *breakpoint = &table->list.items[i];

		if (breakpoint->number < first || breakpoint->number > last)
			continue;
		found = true;
		breakpoint->enabled = change == CHANGE_ENABLE;
		if (change == CHANGE_DELETE)
			breakpoints_delete(table, breakpoint);
	}
	return found;
}

static struct bkt_error *change_breakpoints(struct session *session, const struct command *command,
					    const char *args)
{
	struct breakpoint_table *table = &session->target->breakpoints;
	struct bkt_error *missing = NULL;
	uint64_t first;
	uint64_t last;

	if (!*args && command->variant == CHANGE_DELETE && table->list.count)
		TRY(session_confirm(session, "Delete all breakpoints?"));
	if (!*args)
		change_range(table, command->variant, 0, UINT64_MAX);
	while (*args) {
		struct bkt_error *error = parse_number_range(&args, &first, &last);

		if (error)
			return error_first(error, missing);
		if (!change_range(table, command->variant, first, last))
			missing = error_first(missing, no_such_breakpoint(first));
	}
	return missing;
}

/* The line that SITE is listed with. */
static bool line_of_site(struct session *session, const struct site *site, struct source_line *ret)
{
	if (!line_at(session, place_of_site(session, site), ret))
		return false;
	ret->line = site->line ?: ret->line;
	return true;
}

/* At the address of WANTED or, unless LINE is 0, on that line of its file. */
static bool is_set_at(struct session *session, const struct breakpoint *breakpoint,
		      const struct site *wanted, uint32_t line)
{
	struct source_line file = { 0 };
	struct source_line own;

	line_of_site(session, wanted, &file);
	vector_for_each(site, &breakpoint->search.sites) {
		if (!line && site_is_at(site, place_of_site(session, wanted)))
			return true;
		if (line && file.path && line_of_site(session, site, &own) && own.line == line &&
		    strcmp(own.path, file.path) == 0)
			return true;
	}
	return false;
}

static struct bkt_error *find_to_clear(struct session *session, const char *text, u32_vector *ret)
{
	CLEANUP(location_spec_deinit) struct location_spec spec = { 0 };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct target *target = session->target;
	struct source_line here;

	TRY(breakpoints_resolve(&target->breakpoints, target->trace->image));
	TRY(parse_location(session, text, &spec));
	TRY(location_search(target->trace->image, &spec, &search));
	if (!*text && line_of_site(session, search.sites.items, &here))
		spec.line = here.line;
	vector_for_each(breakpoint, &target->breakpoints.list) {
		bool is_pending =
			breakpoint->kind == KIND_BREAKPOINT && !breakpoint->search.sites.count;
		bool matches = is_pending && strcmp(breakpoint->text, text) == 0;

		vector_for_each(site, &search.sites)
			matches |= is_set_at(session, breakpoint, site, spec.line);
		if (matches)
			TRY(vector_push(ret, breakpoint->number));
	}
	if (!ret->count && !search.sites.count && !search.has_file)
		return location_not_found(&spec, &search);
	return NULL;
}

static struct bkt_error *clear(struct session *session, const struct command *command,
			       const char *args)
{
	AUTO_VECTOR u32_vector numbers = { 0 };

	TRY(find_to_clear(session, args, &numbers));
	if (!numbers.count)
		return error_new(BKT_ERROR_INVALID, "No breakpoint at %s.",
				 *args ? args : "this line");
	vector_for_each(number, &numbers)
		change_range(&session->target->breakpoints, CHANGE_DELETE, *number, *number);
	if (numbers.count == 1 && !session_is_chatty(session))
		return NULL;
	output_printf(session->output, "Deleted breakpoint%s ", numbers.count == 1 ? "" : "s");
	vector_for_each(number, &numbers)
		output_printf(session->output, "%u ", *number);
	output_printf(session->output, "\n");
	return NULL;
}

void print_ignore_count(struct session *session, const struct breakpoint *breakpoint)
{
	struct output *output = session->output;

	if (breakpoint->ignore_count == 0)
		output_printf(output, "Will stop next time breakpoint %u is reached.",
			      breakpoint->number);
	else if (breakpoint->ignore_count == 1)
		output_printf(output, "Will ignore next crossing of breakpoint %u.",
			      breakpoint->number);
	else
		output_printf(output, "Will ignore next %" PRIu64 " crossings of breakpoint %u.",
			      breakpoint->ignore_count, breakpoint->number);
}

static struct bkt_error *ignore(struct session *session, const struct command *command,
				const char *args)
{
	char word[MAX_NUMBER_TEXT];
	uint64_t number;
	uint64_t count;

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Argument required (a breakpoint number).");
	next_word(&args, word, sizeof(word));
	TRY(number_parse(word, &number));
	if (!*args)
		return error_new(BKT_ERROR_INVALID,
				 "Second argument (specified ignore-count) is missing.");
	TRY(number_parse(args, &count));

	struct breakpoint *breakpoint = breakpoints_find(&session->target->breakpoints, number);
	if (!breakpoint)
		return no_such_breakpoint(number);
	breakpoint->ignore_count = count;
	print_ignore_count(session, breakpoint);
	output_printf(session->output, "\n");
	return NULL;
}

static struct bkt_error *print_site(struct session *session, const struct site *site)
{
	struct image *image = session->target->trace->image;
	struct code_location location = place_of_site(session, site);
	struct source_line line;
	function_id function;
	uint64_t limit;

	print_padded_address(session, location.address);
	if (line_at(session, location, &line)) {
		TRY(image_function_at(image, location.mapping, location.address, &function,
				      &limit));
		output_printf(session->output, " in ");
		output_styled(session->output, STYLE_FUNCTION, "%s",
			      shown_function_name(session, function));
		output_printf(session->output, " at ");
		line.line = site->line ?: line.line;
		print_file_line(session, &line);
	} else {
		print_symbol(session, location);
	}
	output_printf(session->output, "\n");
	return NULL;
}

static struct bkt_error *print_breakpoint(struct session *session,
					  const struct breakpoint *breakpoint)
{
	struct output *output = session->output;
	const site_vector *sites = &breakpoint->search.sites;
	char number[MAX_NUMBER_TEXT];

	output_printf(output, "%-7u %-14s %-4s %-3s ", breakpoint->number,
		      breakpoint_type_name(breakpoint->kind),
		      breakpoint->temporary ? "del" : "keep", breakpoint->enabled ? "y" : "n");
	if (breakpoint->kind == KIND_CATCHPOINT)
		print_caught_event(output, breakpoint);
	else if (is_watchpoint(breakpoint))
		output_printf(output, "                   %s\n", breakpoint->text);
	else if (sites->count == 1)
		TRY(print_site(session, sites->items));
	else if (sites->count)
		output_printf(output, "<MULTIPLE>\n");
	else
		output_printf(output, "<PENDING>          %s\n", breakpoint->text);

	if (breakpoint->hits)
		output_printf(output, "\t%s already hit %" PRIu64 " time%s\n",
			      breakpoint->kind == KIND_CATCHPOINT ? "catchpoint" : "breakpoint",
			      breakpoint->hits, breakpoint->hits == 1 ? "" : "s");
	if (breakpoint->ignore_count)
		output_printf(output, "\tignore next %" PRIu64 " hits\n", breakpoint->ignore_count);
	for (size_t i = 0; sites->count > 1 && i < sites->count; i++) {
		snprintf(number, sizeof(number), "%u.%zu", breakpoint->number, i + 1);
		output_printf(output, "%-27s y   ", number);
		TRY(print_site(session, &sites->items[i]));
	}
	return NULL;
}

static struct bkt_error *info_breakpoints(struct session *session, const struct command *command,
					  const char *args)
{
	struct breakpoint_table *table = &session->target->breakpoints;
	uint64_t first = 0;
	uint64_t last = UINT64_MAX;
	bool only_watchpoints = command->variant;
	bool found = false;

	TRY(breakpoints_resolve(table, session->target->trace->image));
	do {
		if (*args)
			TRY(parse_number_range(&args, &first, &last));
		vector_for_each(breakpoint, &table->list) {
			if (breakpoint->number < first || breakpoint->number > last ||
			    (only_watchpoints && !is_watchpoint(breakpoint)))
				continue;
			if (!found)
				output_printf(session->output, "Num     Type           Disp Enb "
							       "Address            What\n");
			found = true;
			TRY(print_breakpoint(session, breakpoint));
		}
	} while (*args);
	if (!found && first)
		return no_such_breakpoint(first);
	if (!found)
		output_printf(session->output, "No %swatchpoints.\n",
			      only_watchpoints ? "" : "breakpoints or ");
	return NULL;
}

const struct command breakpoint_commands[] = {
	{ "break", "[LOCATION]", break_at,
	  "Set a breakpoint, which stops the program and a replay in either direction.\n"
	  "LOCATION is FUNCTION, FILE:LINE, LINE or *ADDRESS. It may be in a library that\n"
	  "has not been loaded yet.",
	  NO_REPEAT | TAKES_LOCATION, false },
	{ "tbreak", "[LOCATION]", break_at, "Set a breakpoint that is deleted when it is hit.",
	  NO_REPEAT | TAKES_LOCATION, true },
	{ "delete", "[N[-M]...]", change_breakpoints, "Delete these breakpoints, or all.",
	  NO_REPEAT, CHANGE_DELETE },
	{ "clear", "[LOCATION]", clear,
	  "Delete the breakpoints at LOCATION, or on the selected frame's line.",
	  NO_REPEAT | TAKES_LOCATION },
	{ "enable", "[N[-M]...]", change_breakpoints, "Enable these breakpoints, or all.",
	  NO_REPEAT, CHANGE_ENABLE },
	{ "disable", "[N[-M]...]", change_breakpoints, "Disable these breakpoints, or all.",
	  NO_REPEAT, CHANGE_DISABLE },
	{ "delete breakpoints", "[N[-M]...]", change_breakpoints, NULL, NO_REPEAT, CHANGE_DELETE },
	{ "enable breakpoints", "[N[-M]...]", change_breakpoints, NULL, NO_REPEAT, CHANGE_ENABLE },
	{ "disable breakpoints", "[N[-M]...]", change_breakpoints, NULL, NO_REPEAT,
	  CHANGE_DISABLE },
	{ "ignore", "N COUNT", ignore, "Pass breakpoint N the next COUNT times.", NO_REPEAT },
	{ "info breakpoints", "[N[-M]...]", info_breakpoints, "List breakpoints and watchpoints." },
	{ "info watchpoints", "[N[-M]...]", info_breakpoints, "List watchpoints.", 0, true },
	{ 0 },
};
