#include "src/cli/commands/support/script.h"

#include "src/cli/prompt/arguments.h"

static struct bkt_error *source(struct session *session, const struct command *command,
				const char *args)
{
	AUTO_FREE char *path = NULL;

	TRY(parse_path(args, &path));
	return session_run_file(session, path);
}

static struct bkt_error *echo(struct session *session, const struct command *command,
			      const char *args)
{
	while (*args) {
		size_t plain = strcspn(args, "\\");

		output_printf(session->output, "%.*s", (int)plain, args);
		args += plain;
		if (!*args || !*++args)
			break;
		if (*args == 'n' || *args == 't')
			output_printf(session->output, "%c", *args == 'n' ? '\n' : '\t');
		else
			output_printf(session->output, "%.1s", args);
		args++;
	}
	return NULL;
}

const struct command script_commands[] = {
	{ "source", "FILE", source, "Run the commands in a file, up to the first that fails.",
	  NO_REPEAT | TAKES_FILE },
	{ "echo", "TEXT", echo, "Print TEXT, in which \\n is a newline.", NO_REPEAT },
	{ 0 },
};
