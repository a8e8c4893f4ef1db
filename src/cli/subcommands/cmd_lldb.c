/* backtrail lldb: the server on a private socket, and the user's LLDB connected to it. */
#include "src/cli/serve/launcher.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/target/program.h"

static struct bkt_error *find_lldb(char **ret)
{
	const char *chosen = getenv("LLDB");

	if (chosen && *chosen)
		return error_wrap(launch_find_program(chosen, ret), "$LLDB");
	return error_wrap(launch_find_program("lldb", ret), "install LLDB, or name it in $LLDB");
}

static void add_debug_directory(FILE *script, const char *path)
{
	if (path)
		fprintf(script, "settings append target.debug-file-search-paths '%s'\n", path);
}

static struct bkt_error *write_settings(const struct launcher *launcher,
					const struct target *target, FILE *script)
{
	const struct unpacked_places *unpacked = &launcher->unpacked;

	if (unpacked->sources)
		fprintf(script, "settings append target.source-map / '%s' . '%s'\n",
			unpacked->sources, unpacked->sources);
	add_debug_directory(script, unpacked->debug);
	add_debug_directory(script, launcher->debug_directory);
	/*
	 * LLDB 21 can deadlock if it draws its status line while it loads the libraries. Earlier
	 * ones lack the setting.
	 */
	fputs("settings set --exists show-statusline false\n", script);
	fputs("command regex monitor 's/(.+)/process plugin packet monitor %1/'\n"
	      "command alias reverse-continue process continue --reverse\n"
	      "command alias rc process continue --reverse\n",
	      script);
	return NULL;
}

static struct bkt_error *add_settings(struct launcher *launcher, const struct target *target)
{
	const char *path;

	TRY(launcher_write_script(launcher, "setup.lldb", write_settings, target, &path));
	return launcher_add_command(launcher, "-O", "command source --silent-run true '%s'", path);
}

static struct bkt_error *add_start_commands(struct launcher *launcher, struct trace *trace)
{
	bool has_main;

	TRY(program_has_main(trace, &has_main));
	if (has_main) {
		TRY(launcher_add_option(launcher, "-o", "breakpoint set --one-shot true -F main"));
		TRY(launcher_add_option(launcher, "-o", "continue"));
	}
	return launcher_add_option(launcher, "-o",
				   target_can_record_values() ? "monitor record full"
							      : "monitor record btrace");
}

static struct bkt_error *build_command(struct launcher *launcher, const struct target *target)
{
	if (target->is_saved && !target_has_values(target))
		output_notice(launcher->serving.output,
			      "This trace has no values: \"memory read\" shows what the ELF files "
			      "hold, and only \"monitor backtrace\" has the callers.");
	TRY(find_lldb(&launcher->debugger));
	TRY(vector_push(&launcher->command, launcher->debugger));
	TRY(add_settings(launcher, target));
	if (target_program_file(target))
		TRY(launcher_add_option(launcher, "--file", target_program_file(target)));
	TRY(launcher_add_command(launcher, "-o",
				 "process connect -p gdb-remote 'unix-connect://%s'",
				 launcher->serving.listener.path));
	if (target_has_process(target))
		TRY(add_start_commands(launcher, target->trace));
	return launcher_add_user_options(launcher, 0, launcher->option_count);
}

static int run_lldb(int argc, char **argv, struct output *output)
{
	static const struct option no_options[] = { { 0 } };
	CLEANUP(launcher_deinit) struct launcher launcher = { 0 };

	if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0))
		subcommand_next_option(&lldb_subcommand, argc, argv, no_options, OPTIONS_FIRST);
	if (subcommand_finish(output, launcher_take_input_options(&launcher, argv + 1)))
		return EXIT_FAILURE;
	if (argv[1])
		launcher_split_arguments(&launcher, argv + 1);
	if (!argv[1] || !*launcher.operands)
		return subcommand_usage_error(
			&lldb_subcommand,
			"give a program or a trace, after -- if there are options");

	launcher.keeps_input = isatty(STDIN_FILENO);

	struct bkt_error *error = launcher_run(&launcher, build_command, output);
	return subcommand_finish(output, error) ?: launcher.status;
}

const struct subcommand lldb_subcommand = {
	.name = "lldb",
	.summary = "Start your own LLDB on a program, with recording on, or on a trace",
	.usage = "[LLDB-OPTION... --] (PROG [ARG...] | TRACE)",
	.help = "The program stops at main. 'process continue -R' runs backwards, which needs\n"
		"LLDB 21 or later, and 'process continue -F' forwards again. $LLDB names the\n"
		"debugger to run. In LLDB, \"monitor help\" lists our own commands.\n"
		"For a trace, --symfs DIR and --elf FILE say where its files are now.\n"
		"\n"
		"Examples:\n"
		"  backtrail lldb bug.trail\n"
		"  backtrail lldb -o 'b parse' -- ./prog input.txt\n",
	.run = run_lldb,
};
