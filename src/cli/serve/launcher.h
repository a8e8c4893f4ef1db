/* The server on a private socket, with the user's debugger as our child and its client. */
#ifndef BACKTRAIL_CLI_SERVE_LAUNCHER_H
#define BACKTRAIL_CLI_SERVE_LAUNCHER_H

#include "replay/packed_files.h"
#include "src/cli/serve/serving.h"

struct launcher {
	struct serving serving; /* First, so that the server's context is this too. */
	char **options;         /* The user's, for the debugger. */
	int option_count;
	char **operands;            /* The program and its arguments, a trace, or nothing. */
	struct input_options input; /* Its paths point into the arguments. */
	const char *terminal;
	bool keeps_input; /* The debugger reads it even while the program runs. */
	bool is_debug_adapter;

	struct unpacked_places unpacked; /* Of a packed recording. */
	char *debug_directory;           /* Links to the debug files that INPUT has led to. */
	char *directory;
	char *debugger; /* Its path. */
	VECTOR(const char *) command;
	VECTOR(char *) texts; /* The words of the command that are ours to free. */
	pid_t pid;            /* 0 once the debugger has ended. */
	int status;
};

/* TARGET is NULL if there are no operands. */
typedef struct bkt_error *command_builder(struct launcher *launcher, const struct target *target);
typedef struct bkt_error *script_writer(const struct launcher *launcher,
					const struct target *target, FILE *script);

void launcher_deinit(struct launcher *launcher);

/* Moves --symfs and --elf out of ARGUMENTS, unless they belong to a program. */
MUST_CHECK struct bkt_error *launcher_take_input_options(struct launcher *launcher,
							 char **arguments);

/* Options reach from the start to "--", or else to the end. Returns whether there was a "--". */
bool launcher_split_arguments(struct launcher *launcher, char **arguments);

/* Serves the operands until the debugger has ended, and sets the status to its. */
MUST_CHECK struct bkt_error *launcher_run(struct launcher *launcher, command_builder *build,
					  struct output *output);

/* For a command_builder. Each adds to the command. */
MUST_CHECK struct bkt_error *launcher_add_option(struct launcher *launcher, const char *name,
						 const char *value);
MUST_CHECK PRINTF_LIKE(3) struct bkt_error *launcher_add_command(struct launcher *launcher,
								 const char *option,
								 const char *format, ...);
MUST_CHECK struct bkt_error *launcher_add_user_options(struct launcher *launcher, int first,
						       int end);

/* The file, and its path *RET, last as long as the launcher. */
MUST_CHECK struct bkt_error *launcher_write_script(struct launcher *launcher, const char *name,
						   script_writer *write,
						   const struct target *target, const char **ret);

MUST_CHECK struct bkt_error *program_has_main(struct trace *trace, bool *ret);

#endif
