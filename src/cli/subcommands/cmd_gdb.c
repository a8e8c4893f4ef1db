/* backtrail gdb: the server on a private socket, and the user's GDB connected to it. */
#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/trail/trail.h"
#include "src/cli/serve/gdb_scripts.h"
#include "src/cli/serve/launcher.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/target/program.h"

/* The index of GDB's option NAME, abbreviated to SHORTEST letters or more; else the count. */
static int find_gdb_option(const struct launcher *launcher, const char *name, size_t shortest)
{
	for (int i = 0; i < launcher->option_count && launcher->options[i]; i++) {
		const char *option = launcher->options[i];
		const char *word = option + strspn(option, "-");
		size_t length = strcspn(word, "=");

		if (word != option && length >= shortest && strncmp(word, name, length) == 0)
			return i;
	}
	return launcher->option_count;
}

/* That option's value, or NULL. */
static const char *gdb_option(const struct launcher *launcher, const char *name, size_t shortest)
{
	int index = find_gdb_option(launcher, name, shortest);

	if (index == launcher->option_count)
		return NULL;

	const char *equals = strchr(launcher->options[index], '=');
	return equals ? equals + 1 : launcher->options[index + 1];
}

/*
 * Without "--", a command line that starts with an option is all GDB's, as editors give it. Only a
 * recording at its end is not, since GDB could make nothing of that.
 */
static void split_arguments(struct launcher *launcher, char **arguments)
{
	if (!launcher_split_arguments(launcher, arguments) && launcher->option_count &&
	    !gdb_option(launcher, "args", strlen("ar")) &&
	    file_starts_with(launcher->operands[-1], TRAIL_MAGIC)) {
		launcher->operands--;
		launcher->option_count--;
	}

	const char *interpreter = gdb_option(launcher, "interpreter", strlen("i"));
	launcher->keeps_input = interpreter && strcmp(interpreter, "console") != 0;
	launcher->is_debug_adapter = interpreter && strcmp(interpreter, "dap") == 0;
	launcher->terminal = gdb_option(launcher, "tty", strlen("tt"));
}

static struct bkt_error *find_gdb(const struct target *target, char **ret)
{
	const char *chosen = getenv("GDB");
	bool is_foreign = target && isa_is_x86(target->trace->isa) != isa_is_x86(target_host_isa());

	if (chosen && *chosen)
		return error_wrap(launch_find_program(chosen, ret), "$GDB");
	if (is_foreign) {
		struct bkt_error *error = launch_find_program("gdb-multiarch", ret);

		/* Some distributions build every architecture into their gdb. */
		if (!error)
			return NULL;
		error_free(error);
	}
	return error_wrap(launch_find_program("gdb", ret), "install GDB, or name it in $GDB");
}

static struct bkt_error *add_start_commands(struct launcher *launcher, struct trace *trace)
{
	bool has_main;

	TRY(program_has_main(trace, &has_main));
	if (has_main) {
		TRY(launcher_add_option(launcher, "-ex", "tbreak -qualified main"));
		TRY(launcher_add_option(launcher, "-ex", "continue"));
	}
	return launcher_add_option(launcher, "-ex", "eval \"%s\", $backtrail_record");
}

/* GDB needs the arguments for the next `run`. It finds a script's interpreter through us. */
static struct bkt_error *add_program(struct launcher *launcher, const struct trace *trace)
{
	struct module *module = image_mapping(trace->image, trace->program).module;

	if (!module || file_starts_with(launcher->operands[0], "#!"))
		return NULL;
	TRY(launcher_add_option(launcher, "--args", module_path(module)));
	for (char **argument = launcher->operands + 1; *argument; argument++)
		TRY(vector_push(&launcher->command, *argument));
	return NULL;
}

/* GDB kills a process that it has attached to by itself when it connects, so detach first. */
static struct bkt_error *add_connection(struct launcher *launcher, const char *option,
					const char *connect)
{
	TRY(launcher_add_option(launcher, option, "thread apply all -q -s detach"));
	return launcher_add_command(launcher, option, "%s", connect);
}

static struct bkt_error *add_settings(struct launcher *launcher, const struct target *target)
{
	TRY(launcher_add_option(launcher, "-iex", "set sysroot"));
	TRY(launcher_add_option(launcher, "-iex", "set remotetimeout 600"));
	/* Displaced stepping runs copies of instructions, which would show in the history. */
	TRY(launcher_add_option(launcher, "-iex", "set displaced-stepping off"));
	/* Replay reads code only from files that GDB knows. All that a trace serves is constant. */
	if (target && target->is_saved && !target_has_values(target) &&
	    !target_program_file(target))
		TRY(launcher_add_option(launcher, "-iex",
					"set record btrace replay-memory-access read-write"));
	return NULL;
}

static struct bkt_error *build_command(struct launcher *launcher, const struct target *target)
{
	bool is_saved = target && target->is_saved;
	bool has_process = target && target_has_process(target);
	int program_arguments = find_gdb_option(launcher, "args", strlen("ar"));
	const char *script;

	if (has_process && launcher->is_debug_adapter)
		return error_new(BKT_ERROR_INVALID,
				 "with -i=dap, name the program in the editor's launch request");
	TRY(find_gdb(target, &launcher->debugger));
	TRY(vector_push(&launcher->command, launcher->debugger));
	TRY(add_settings(launcher, target));
	TRY(launcher_write_script(launcher, "first.gdb", gdb_write_first_script, target, &script));
	TRY(launcher_add_option(launcher, "-ix", script));

	AUTO_FREE char *connect =
		text_format("target %s %s", is_saved ? "remote" : "extended-remote",
			    launcher->serving.listener.path);
	if (!connect)
		return error_no_memory();
	/* An editor expects GDB to connect when it asks for that. */
	if (target && !launcher->is_debug_adapter)
		TRY(add_connection(launcher, "-ex", connect));
	if (has_process)
		TRY(add_start_commands(launcher, target->trace));
	TRY(launcher_write_script(launcher, "setup.gdb", gdb_write_script, target, &script));
	TRY(launcher_add_option(launcher, "-x", script));
	TRY(launcher_add_user_options(launcher, 0, program_arguments));
	/* After the user's -iex, but before GDB acts on -p, so that it attaches through us. */
	if (!target)
		TRY(add_connection(launcher, "-iex", connect));
	TRY(launcher_add_user_options(launcher, program_arguments, launcher->option_count));
	return has_process ? add_program(launcher, target->trace) : NULL;
}

static int run_gdb(int argc, char **argv, struct output *output)
{
	static const struct option no_options[] = { { 0 } };
	CLEANUP(launcher_deinit) struct launcher launcher = { 0 };

	if (subcommand_finish(output, launcher_take_input_options(&launcher, argv + 1)))
		return EXIT_FAILURE;
	if (!argv[1])
		return subcommand_usage_error(&gdb_subcommand, "give a program or a trace");
	if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0))
		subcommand_next_option(&gdb_subcommand, argc, argv, no_options, OPTIONS_FIRST);

	split_arguments(&launcher, argv + 1);

	struct bkt_error *error = launcher_run(&launcher, build_command, output);
	return subcommand_finish(output, error) ?: launcher.status;
}

const struct subcommand gdb_subcommand = {
	.name = "gdb",
	.summary = "Start your own GDB on a program, with recording on, or on a trace",
	.usage = "[GDB-OPTION... --] (PROG [ARG...] | TRACE)",
	.help = "The program stops at main. With options and no \"--\", all arguments are GDB's,\n"
		"and whatever it runs is recorded: that is how an editor uses this as its GDB.\n"
		"$GDB names the debugger to run. In GDB, \"monitor help\" lists our own commands.\n"
		"For past values, type \"record full\" there. GDB takes --full for --fullname.\n"
		"For a trace, --symfs DIR and --elf FILE say where its files are now.\n"
		"\n"
		"Examples:\n"
		"  backtrail gdb ./prog input.txt\n"
		"  backtrail gdb -p 4711\n"
		"  backtrail gdb -tui -- server.4711.trail\n",
	.run = run_gdb,
};
