#include "src/cli/commands/support/skip.h"

#include "replay/base/text.h"
#include "src/cli/prompt/arguments.h"

enum skip_change {
	DELETE,
	ENABLE,
	DISABLE,
};

static const char *describe_kind(const struct skip *skip)
{
	return skip->kind == SKIP_SYSTEM ? "System code" : "PLT entries and lazy binding";
}

static void announce(struct output *output, const struct skip *skip)
{
	if (skip->kind != SKIP_NAMED)
		output_printf(output, "%s", describe_kind(skip));
	if (skip->function)
		output_printf(output, "Function%s %s", skip->function_regex ? "(s)" : "",
			      skip->function);
	if (skip->file)
		output_printf(output, "%s%s %s", skip->function ? " in file" : "File",
			      skip->file_is_glob ? "(s)" : "", skip->file);
	output_printf(output, " will be skipped when stepping.\n");
}

/* The selected frame's function or file, as an argument. *RET stays NULL if there is none. */
static void name_present_code(struct session *session, bool wants_file, const char **ret)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	const struct stack_frame *frame = NULL;

	if (session->target->trace)
		error_free(session_frame(session, &stack, &frame));
	if (frame)
		*ret = wants_file ? frame->line.file : frame->name;
}

static struct bkt_error *skip(struct session *session, const struct command *command,
			      const char *args)
{
	const char *word = command_name_after(command->name, "skip") ?: "";

	if (!*args && command->usage)
		name_present_code(session, strcmp(word, "file") == 0, &args);

	AUTO_FREE char *text = text_format("%s %s", word, args ?: "");

	if (!text)
		return error_no_memory();
	TRY(skip_list_add(&session->skips, text));
	announce(session->output, vector_last(&session->skips.entries));
	return NULL;
}

/* Whether NUMBERS, a list like "1 3-5", has NUMBER. An empty list has all. */
static struct bkt_error *is_listed(const char *numbers, uint32_t number, bool *ret)
{
	*ret = !*numbers;
	while (*numbers) {
		uint64_t first, last;

		TRY(parse_number_range(&numbers, &first, &last));
		*ret |= number >= first && number <= last;
	}
	return NULL;
}

static struct bkt_error *change_skips(struct session *session, const struct command *command,
				      const char *args)
{
	struct skip_list *list = &session->skips;
	bool found = !*args;

	for (size_t i = list->entries.count; i-- > 0;) {
		bool is_meant;

		TRY(is_listed(args, list->entries.items[i].number, &is_meant));
		if (is_meant && command->variant == DELETE)
			skip_list_remove(list, i);
		else if (is_meant)
			list->entries.items[i].enabled = command->variant == ENABLE;
		found |= is_meant;
	}
	if (!found)
		return error_new(BKT_ERROR_INVALID, "No skiplist entries found with number %s.",
				 args);
	return NULL;
}

static void print_skip(struct output *output, const struct skip *skip)
{
	const char *function = skip->function ?: "<none>";

	if (skip->kind != SKIP_NAMED)
		function = skip->kind == SKIP_SYSTEM ? "<system>" : "<plt>";
	output_printf(output, "%-5u %-3c %4c %-20s %2c %s\n", skip->number,
		      skip->enabled ? 'y' : 'n', skip->file_is_glob ? 'y' : 'n',
		      skip->file ?: "<none>", skip->function_regex ? 'y' : 'n', function);
}

static struct bkt_error *info_skip(struct session *session, const struct command *command,
				   const char *args)
{
	struct output *output = session->output;
	size_t listed = 0;

	vector_for_each(each, &session->skips.entries) {
		bool is_meant;

		TRY(is_listed(args, each->number, &is_meant));
		if (!is_meant)
			continue;
		if (listed++ == 0)
			output_printf(output, "Num   Enb Glob File                 RE Function\n");
		print_skip(output, each);
	}
	if (!listed && *args)
		output_printf(output, "No skiplist entries found with number %s.\n", args);
	else if (!listed)
		output_printf(output, "Not skipping any files or functions.\n");
	return NULL;
}

const struct command skip_commands[] = {
	{ "skip", "[FUNCTION|OPTIONS]", skip,
	  "Pass over some code in steps, the call history and \"record summary\".\n"
	  "  -fu FUNCTION   -rfu REGEX   the function, or those that match\n"
	  "  -fi FILE       -gfi GLOB    what is in the file, or in those that match\n"
	  "With one of each kind, both must match. What skipped code calls is still listed.",
	  IN_MONITOR | NO_REPEAT },
	{ "skip function", "[FUNCTION]", skip, "Skip a function, or the selected frame's.",
	  IN_MONITOR | NO_REPEAT | TAKES_LOCATION },
	{ "skip file", "[FILE]", skip, "Skip what is in a file, or in the selected frame's.",
	  IN_MONITOR | NO_REPEAT | TAKES_FILE },
	{ "skip system", NULL, skip,
	  "Skip libraries, system headers, start-up code and standard libraries.\n"
	  "A step still stops in your own code when they call it back.",
	  IN_MONITOR | NO_REPEAT },
	{ "skip plt", NULL, skip, "Skip only PLT entries and lazy binding.",
	  IN_MONITOR | NO_REPEAT },
	{ "skip delete", "[N[-M]...]", change_skips, "Delete these skips, or all.",
	  IN_MONITOR | NO_REPEAT, DELETE },
	{ "skip enable", "[N[-M]...]", change_skips, "Enable these skips, or all.",
	  IN_MONITOR | NO_REPEAT, ENABLE },
	{ "skip disable", "[N[-M]...]", change_skips, "Disable these skips, or all.",
	  IN_MONITOR | NO_REPEAT, DISABLE },
	{ "info skip", "[N[-M]...]", info_skip, "List what is skipped.", IN_MONITOR },
	{ 0 },
};
