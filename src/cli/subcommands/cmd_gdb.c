/* backtrail gdb: the server on a private socket, and the user's GDB connected to it. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "replay/base/text.h"
#include "replay/format/trail/trail.h"
#include "replay/image/lookup.h"
#include "src/cli/base/signals.h"
#include "src/cli/subcommands/gdb_scripts.h"
#include "src/cli/subcommands/serving.h"
#include "src/cli/subcommands/subcommand.h"
#include "src/target/child.h"
#include "src/target/program.h"
#include "src/target/watchdog.h"

enum {
	/* A socket's whole path must fit into 107 bytes. */
	LONGEST_TEMPORARY_DIRECTORY = 72,
};

struct launcher {
	struct serving serving; /* First, so that the server's context is this too. */
	char **gdb_options;
	int gdb_option_count;
	char **operands; /* The program and its arguments, a trace, or nothing. */
	const char *terminal;
	bool has_machine_interface;

	char *directory;
	char *script;
	VECTOR(const char *) command;
	pid_t gdb; /* 0 once it has ended. */
	int status;
};

static void launcher_deinit(struct launcher *launcher)
{
	serving_end(&launcher->serving);
	if (launcher->script)
		unlink(launcher->script);
	if (launcher->directory)
		rmdir(launcher->directory);
	free(launcher->script);
	free(launcher->directory);
	vector_deinit(&launcher->command);
}

/* The index of GDB's option NAME, abbreviated to SHORTEST letters or more; else the count. */
static int find_gdb_option(const struct launcher *launcher, const char *name, size_t shortest)
{
	for (int i = 0; i < launcher->gdb_option_count; i++) {
		const char *option = launcher->gdb_options[i];
		const char *word = option + strspn(option, "-");
		size_t length = strcspn(word, "=");

		if (word != option && length >= shortest && strncmp(word, name, length) == 0)
			return i;
	}
	return launcher->gdb_option_count;
}

/* That option's value, or NULL. */
static const char *gdb_option(const struct launcher *launcher, const char *name, size_t shortest)
{
	int index = find_gdb_option(launcher, name, shortest);

	if (index == launcher->gdb_option_count)
		return NULL;

	const char *equals = strchr(launcher->gdb_options[index], '=');
	return equals ? equals + 1 : launcher->gdb_options[index + 1];
}

static bool starts_with_bytes(const char *path, const char *magic)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char bytes[TRAIL_MAGIC_SIZE];
	ssize_t size = (ssize_t)strlen(magic);

	return fd >= 0 && pread(fd, bytes, size, 0) == size && memcmp(bytes, magic, size) == 0;
}

/*
 * Without "--", a command line that starts with an option is all GDB's, as editors give it. Only a
 * recording at its end is not, since GDB could make nothing of that.
 */
static void split_arguments(struct launcher *launcher, char **arguments)
{
	launcher->gdb_options = arguments;
	launcher->operands = arguments;
	if (arguments[0][0] != '-' || !arguments[0][1])
		return;

	while (*launcher->operands && strcmp(*launcher->operands, "--") != 0)
		launcher->operands++;
	launcher->gdb_option_count = (int)(launcher->operands - arguments);
	if (*launcher->operands) {
		launcher->operands++;
	} else if (!gdb_option(launcher, "args", strlen("ar")) &&
		   starts_with_bytes(launcher->operands[-1], TRAIL_MAGIC)) {
		launcher->operands--;
		launcher->gdb_option_count--;
	}

	const char *interpreter = gdb_option(launcher, "interpreter", strlen("i"));
	launcher->has_machine_interface = interpreter && strcmp(interpreter, "console") != 0;
	launcher->terminal = gdb_option(launcher, "tty", strlen("tt"));
}

static bool is_trace(const char *path)
{
	if (strcmp(path, "-") == 0)
		return true;
	return access(path, R_OK) == 0 && !starts_with_bytes(path, ELFMAG) &&
	       !starts_with_bytes(path, "#!");
}

static int redirect(const char *path, int last_fd)
{
	AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);

	for (int stream = STDIN_FILENO; stream <= last_fd; stream++) {
		if (fd < 0 || dup2(fd, stream) < 0)
			return errno;
	}
	return 0;
}

/* The program must not read the commands that an editor sends to GDB. */
static int prepare_program(void *context)
{
	const struct launcher *launcher = context;

	signals_restore();
	if (launcher->terminal)
		return redirect(launcher->terminal, STDERR_FILENO);
	return launcher->has_machine_interface ? redirect("/dev/null", STDIN_FILENO) : 0;
}

static struct bkt_error *make_directory(struct launcher *launcher, const struct target *target)
{
	const char *parent = getenv("TMPDIR");

	if (!parent || *parent != '/' || strlen(parent) > LONGEST_TEMPORARY_DIRECTORY)
		parent = P_tmpdir;
	AUTO_FREE char *directory = text_format("%s/backtrail-XXXXXX", parent);
	if (!directory)
		return error_no_memory();
	if (!mkdtemp(directory))
		return error_system(errno, "cannot create a directory in %s", parent);
	launcher->directory = TAKE(directory);

	AUTO_FREE char *socket = text_format("%s/socket", launcher->directory);
	launcher->script = text_format("%s/setup.gdb", launcher->directory);
	if (!socket || !launcher->script)
		return error_no_memory();

	AUTO_CLOSE int fd = open(launcher->script, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
	if (fd < 0)
		return error_system(errno, "%s", launcher->script);
	TRY(gdb_script_write(fd, launcher->script, target));
	return listener_open(socket, &launcher->serving.listener);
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

static struct bkt_error *add_option(struct launcher *launcher, const char *name, const char *value)
{
	TRY(vector_push(&launcher->command, name));
	return vector_push(&launcher->command, value);
}

static struct bkt_error *add_start_commands(struct launcher *launcher, struct trace *trace)
{
	AUTO_VECTOR symbol_vector symbols = { 0 };

	TRY(image_find_symbols(trace->image, trace->program, "main", &symbols));
	if (symbols.count) {
		TRY(add_option(launcher, "-ex", "tbreak -qualified main"));
		TRY(add_option(launcher, "-ex", "continue"));
	}
	return add_option(launcher, "-ex", "record btrace");
}

/* GDB needs the arguments for the next `run`. It finds a script's interpreter through us. */
static struct bkt_error *add_program(struct launcher *launcher, const struct trace *trace)
{
	struct module *module = image_mapping(trace->image, trace->program).module;

	if (!module || starts_with_bytes(launcher->operands[0], "#!"))
		return NULL;
	TRY(add_option(launcher, "--args", module_path(module)));
	for (char **argument = launcher->operands + 1; *argument; argument++)
		TRY(vector_push(&launcher->command, *argument));
	return NULL;
}

/* GDB kills a process that it has attached to by itself when it connects, so detach first. */
static struct bkt_error *add_connection(struct launcher *launcher, const char *option,
					const char *connect)
{
	TRY(add_option(launcher, option, "thread apply all -q -s detach"));
	return add_option(launcher, option, connect);
}

static struct bkt_error *add_user_options(struct launcher *launcher, int first, int end)
{
	for (int i = first; i < end; i++)
		TRY(vector_push(&launcher->command, launcher->gdb_options[i]));
	return NULL;
}

static struct bkt_error *build_command(struct launcher *launcher, const struct target *target,
				       const char *gdb, const char *connect)
{
	bool has_process = target && target_has_process(target);
	int program_arguments = find_gdb_option(launcher, "args", strlen("ar"));

	TRY(vector_push(&launcher->command, gdb));
	TRY(add_option(launcher, "-iex", "set sysroot"));
	TRY(add_option(launcher, "-iex", "set remotetimeout 600"));
	/* Displaced stepping runs copies of instructions, which would show in the history. */
	TRY(add_option(launcher, "-iex", "set displaced-stepping off"));
	/* Replay reads code only from files that GDB knows. All that a trace serves is constant. */
	if (target && target->is_saved && !target_has_values(target) &&
	    !target_program_file(target))
		TRY(add_option(launcher, "-iex",
			       "set record btrace replay-memory-access read-write"));
	if (target)
		TRY(add_connection(launcher, "-ex", connect));
	if (has_process)
		TRY(add_start_commands(launcher, target->trace));
	TRY(add_option(launcher, "-x", launcher->script));
	TRY(add_user_options(launcher, 0, program_arguments));
	/* After the user's -iex, but before GDB acts on -p, so that it attaches through us. */
	if (!target)
		TRY(add_connection(launcher, "-iex", connect));
	TRY(add_user_options(launcher, program_arguments, launcher->gdb_option_count));
	if (has_process)
		TRY(add_program(launcher, target->trace));
	return vector_push(&launcher->command, NULL);
}

static struct bkt_error *start_gdb(struct launcher *launcher, const struct target *target)
{
	AUTO_FREE char *connect = text_format(
		"target %s %s", target && target->is_saved ? "remote" : "extended-remote",
		launcher->serving.listener.path);
	AUTO_FREE char *gdb = NULL;

	if (!connect)
		return error_no_memory();
	TRY(find_gdb(target, &gdb));
	TRY(build_command(launcher, target, gdb, connect));
	return child_start((char *const *)launcher->command.items, signals_restore, &launcher->gdb);
}

static void reap_gdb(struct launcher *launcher)
{
	int status;

	if (!launcher->gdb || !child_has_ended(launcher->gdb, &status))
		return;
	launcher->gdb = 0;
	launcher->status =
		WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS + WTERMSIG(status);
}

/* An editor sends us the signals that it means for GDB. Those of the terminal reach GDB anyway. */
static bool must_end(void *context)
{
	static const int forwarded[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	struct launcher *launcher = context;
	siginfo_t sender;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++) {
		if (signals_take(forwarded[i], &sender) && sender.si_code != SI_KERNEL &&
		    launcher->gdb)
			kill(launcher->gdb, forwarded[i]);
	}
	if (!launcher->serving.server || !server_has_client(launcher->serving.server))
		reap_gdb(launcher);
	return !launcher->gdb;
}

static struct bkt_error *run_both(struct launcher *launcher, struct output *output)
{
	const struct server_options options = {
		.multi = true,
		.shares_terminal = true,
		.records_new_runs = true,
		.must_end = must_end,
		.prepare_program = prepare_program,
	};
	struct serving *serving = &launcher->serving;
	const char *operand = launcher->operands[0];
	bool shows_trace = operand && !launcher->operands[1] && is_trace(operand);
	struct target *target = NULL;

	TRY(watchdog_start());
	signals_catch(SIGQUIT);
	TRY(serving_start(serving, options, output));
	if (shows_trace)
		TRY(serving_open_trace(serving, operand, NULL, &target));
	else if (operand)
		TRY(server_launch(serving->server, launcher->operands, &target));
	TRY(make_directory(launcher, target));
	TRY(start_gdb(launcher, target));

	struct bkt_error *error = server_run(serving->server, &serving->listener);
	/* After `monitor exit`, GDB goes on without us. */
	server_destroy(TAKE(serving->server));
	listener_close(&serving->listener);
	if (error)
		output_notice(output, "backtrail: %s", error->message);
	error_free(error);
	while (!must_end(launcher))
		child_await_change();
	return NULL;
}

static int run_gdb(int argc, char **argv, struct output *output)
{
	static const struct option no_options[] = { { 0 } };
	CLEANUP(launcher_deinit) struct launcher launcher = { 0 };

	if (argc < 2)
		return subcommand_usage_error(&gdb_subcommand, "give a program or a trace");
	if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0))
		subcommand_next_option(&gdb_subcommand, argc, argv, no_options, OPTIONS_FIRST);

	split_arguments(&launcher, argv + 1);
	return subcommand_finish(output, run_both(&launcher, output)) ?: launcher.status;
}

const struct subcommand gdb_subcommand = {
	.name = "gdb",
	.summary = "Start your own GDB on a program, with recording on, or on a trace",
	.usage = "[GDB-OPTION... --] (PROG [ARG...] | TRACE)",
	.help = "The program stops at main. With options and no \"--\", all arguments are GDB's,\n"
		"and whatever it runs is recorded: that is how an editor uses this as its GDB.\n"
		"$GDB names the debugger to run. In GDB, \"monitor help\" lists our own commands.\n"
		"\n"
		"Examples:\n"
		"  backtrail gdb ./prog input.txt\n"
		"  backtrail gdb -p 4711\n"
		"  backtrail gdb -tui -- server.4711.trail\n",
	.run = run_gdb,
};
