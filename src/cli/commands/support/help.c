#include "src/cli/commands/support/help.h"

#include "replay/base/text.h"
#include "src/cli/prompt/print.h"

enum {
	NAME_COLUMN = 30,
	SUMMARY_COLUMN = 50,
};

static const struct {
	const char *name;
	const char *summary;
} topics[] = {
	{ "running", "starting, continuing and stepping, forwards and backwards" },
	{ "breakpoints", "stopping at a function, line or address" },
	{ "recording", "recording, and listing, searching and saving what ran" },
	{ "stack", "frames and threads" },
	{ "data", "source text, code, memory and registers" },
	{ "settings", "what \"set\" changes and \"show\" shows" },
	{ "support", "command files and help" },
};

static const char introduction[] =
	"To see how the program got somewhere:\n"
	"  start, record btrace, continue      run it while recording\n"
	"  call-history /c                     the calls that led here\n"
	"  instruction-history /s              the last instructions, with their source\n"
	"  reverse-step, reverse-finish        go back; step and continue go forwards again\n"
	"\n"
	"\"help TOPIC\" lists commands, \"help all\" lists all, and \"help COMMAND\" describes "
	"one:";

static void print_wrapped(struct output *output, const char *text, size_t length)
{
	const char *space;

	while (length > SUMMARY_COLUMN && (space = memrchr(text, ' ', SUMMARY_COLUMN))) {
		output_printf(output, "%.*s\n%*s", (int)(space - text), text, NAME_COLUMN, "");
		length -= space + 1 - text;
		text = space + 1;
	}
	output_printf(output, "%.*s\n", (int)length, text);
}

static void print_summary(struct session *session, const struct command *command)
{
	struct output *output = session->output;

	if (!command->help)
		return;
	output_styled(output, STYLE_TITLE, "%s", command->name);
	if (strlen(command->name) >= NAME_COLUMN - 1)
		output_printf(output, "\n%*s", NAME_COLUMN, "");
	else
		output_printf(output, "%*s", NAME_COLUMN - (int)strlen(command->name), "");
	print_wrapped(output, command->help, strcspn(command->help, "\n"));
}

static void describe(struct session *session, const struct command *command)
{
	struct output *output = session->output;
	const char *alias;
	size_t count = 0;

	if (command->flags & IS_ABSENT) {
		output_printf(output, "\"%s\" is not supported here. Type it to see what to use.\n",
			      command->name);
		return;
	}
	output_printf(output, "Usage: ");
	output_styled(output, STYLE_TITLE, "%s", command->name);
	output_printf(output, "%s%s\n", command->usage ? " " : "", command->usage ?: "");
	if (command->help)
		print_lines(session, command->help);
	for (; (alias = command_alias(command->name, count)); count++)
		output_printf(output, "%s%s", count ? ", " : "Also: ", alias);
	if (count)
		output_printf(output, "\n");
}

static void list_subcommands(struct session *session, const char *prefix)
{
	vector_for_each(command, &session->commands.commands) {
		if (command_name_after(command->name, prefix))
			print_summary(session, command);
	}
}

struct bkt_error *help_with_prefix(struct session *session, const char *prefix)
{
	if (!text_starts_with(prefix, "show")) {
		output_printf(session->output, "\"%s\" must be followed by more words:\n", prefix);
		list_subcommands(session, prefix);
		return NULL;
	}

	vector_for_each(command, &session->commands.commands) {
		if (!command_name_after(command->name, prefix))
			continue;
		output_printf(session->output, "%s:  ", command_name_after(command->name, "show"));
		TRY(command->run(session, command, ""));
	}
	return NULL;
}

static bool list_topic(struct session *session, const char *topic)
{
	bool found = false;

	vector_for_each(command, &session->commands.commands) {
		if (strcasecmp(command->topic, topic) != 0)
			continue;
		print_summary(session, command);
		found = true;
	}
	return found;
}

static struct bkt_error *help(struct session *session, const struct command *command,
			      const char *args)
{
	struct command_match match;

	if (strcasecmp(args, "all") == 0 || (!*args && session->kind == SESSION_MONITOR)) {
		list_subcommands(session, "");
		return NULL;
	}
	if (!*args) {
		print_lines(session, introduction);
		for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
			output_printf(session->output, "  %-13s %s\n", topics[i].name,
				      topics[i].summary);
		return NULL;
	}
	if (list_topic(session, args))
		return NULL;

	TRY(command_match(&session->commands, args, &match));
	if (text_starts_with(match.name, "show")) {
		output_printf(session->output, "Show what \"set%s\" has set.\n",
			      match.name + strlen("show"));
		return NULL;
	}
	if (match.command)
		describe(session, match.command);
	list_subcommands(session, match.name);
	return NULL;
}

const struct command help_commands[] = {
	{ "help", "[TOPIC|COMMAND|all]", help, "List commands, or describe one.",
	  NO_REPEAT | IN_MONITOR | TAKES_COMMAND },
	{ 0 },
};
