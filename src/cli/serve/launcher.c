#include "src/cli/serve/launcher.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"
#include "replay/image/lookup.h"
#include "src/cli/base/signals.h"
#include "src/target/child.h"
#include "src/target/watchdog.h"

enum {
	/* A socket's whole path must fit into 107 bytes. */
	LONGEST_TEMPORARY_DIRECTORY = 72,
};

void launcher_deinit(struct launcher *launcher)
{
	serving_end(&launcher->serving);
	if (launcher->directory)
		file_remove_tree(launcher->directory);
	free(launcher->directory);
	free(launcher->debugger);
	free(launcher->debug_directory);
	vector_deinit(&launcher->input.code_files);
	unpacked_places_deinit(&launcher->unpacked);
	vector_for_each(text, &launcher->texts)
		free(*text);
	vector_deinit(&launcher->texts);
	vector_deinit(&launcher->command);
}

bool launcher_split_arguments(struct launcher *launcher, char **arguments)
{
	launcher->options = arguments;
	launcher->operands = arguments;
	if (arguments[0][0] != '-' || !arguments[0][1])
		return false;

	while (*launcher->operands && strcmp(*launcher->operands, "--") != 0)
		launcher->operands++;
	launcher->option_count = (int)(launcher->operands - arguments);
	if (!*launcher->operands)
		return false;
	launcher->operands++;
	return true;
}

struct bkt_error *launcher_add_option(struct launcher *launcher, const char *name,
				      const char *value)
{
	TRY(vector_push(&launcher->command, name));
	return vector_push(&launcher->command, value);
}

/* Takes TEXT over, which is NULL if memory ran out. */
static struct bkt_error *keep_text(struct launcher *launcher, char *text)
{
	struct bkt_error *error = text ? vector_push(&launcher->texts, text) : error_no_memory();

	if (error)
		free(text);
	return error;
}

struct bkt_error *launcher_add_command(struct launcher *launcher, const char *option,
				       const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	TRY(keep_text(launcher, length < 0 ? NULL : text));
	return launcher_add_option(launcher, option, text);
}

struct bkt_error *launcher_write_script(struct launcher *launcher, const char *name,
					script_writer *write, const struct target *target,
					const char **ret)
{
	TRY(keep_text(launcher, text_format("%s/%s", launcher->directory, name)));

	const char *path = *ret = *vector_last(&launcher->texts);
	AUTO_FCLOSE FILE *script = fopen(path, "wxe");
	if (!script)
		return error_system(errno, "cannot write %s", path);
	TRY(write(launcher, target, script));
	if (fflush(script) != 0 || ferror(script))
		return error_system(errno, "cannot write %s", path);
	return NULL;
}

struct bkt_error *launcher_add_user_options(struct launcher *launcher, int first, int end)
{
	for (int i = first; i < end; i++)
		TRY(vector_push(&launcher->command, launcher->options[i]));
	return NULL;
}

struct bkt_error *program_has_main(struct trace *trace, bool *ret)
{
	AUTO_VECTOR symbol_vector symbols = { 0 };

	TRY(image_find_symbols(trace->image, trace->program, "main", &symbols));
	*ret = symbols.count;
	return NULL;
}

static bool is_trace(const char *path)
{
	if (strcmp(path, "-") == 0)
		return true;
	return access(path, R_OK) == 0 && !file_starts_with(path, ELFMAG) &&
	       !file_starts_with(path, "#!");
}

/* The value if WORDS begin with the option NAME, which takes *COUNT of them; else NULL. */
static const char *option_value(char **words, const char *name, size_t *count)
{
	const char *rest = text_starts_with(words[0], name) ? words[0] + strlen(name) : NULL;

	if (!rest || (*rest && *rest != '='))
		return NULL;
	*count = *rest ? 1 : 2;
	return *rest ? rest + 1 : words[1];
}

struct bkt_error *launcher_take_input_options(struct launcher *launcher, char **arguments)
{
	char **next = arguments;
	char **kept = arguments;

	while (*next && strcmp(*next, "--") != 0 && strcmp(*next, "--args") != 0 &&
	       (kept > arguments || **next == '-' || is_trace(*next))) {
		size_t count = 1;
		const char *symfs = option_value(next, "--symfs", &count);
		const char *elf = option_value(next, "--elf", &count);

		if (symfs)
			launcher->input.symfs = symfs;
		else if (elf)
			TRY(vector_push(&launcher->input.code_files,
					((struct code_file){ elf, .is_elf = true })));
		else
			*kept++ = *next;
		next += symfs || elf ? count : 1;
	}
	if (*next && kept == arguments && strcmp(*next, "--") == 0 && next > arguments)
		next++;
	while ((*kept++ = *next++))
		continue;
	return NULL;
}

static bool has_input_options(const struct launcher *launcher)
{
	return launcher->input.symfs || launcher->input.code_files.count;
}

static struct bkt_error *link_debug_file(const char *directory, struct module *module)
{
	struct build_id id = module_build_id(module);
	const char *file = id.size ? module_debug_path(module) : NULL;

	if (!file)
		return NULL;

	AUTO_FREE char *name = debug_file_name(&id);
	AUTO_FREE char *path = name ? text_format("%s/%s", directory, name) : NULL;
	if (!path)
		return error_no_memory();
	for (char *slash = path + strlen(directory); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, S_IRWXU);
		*slash = '/';
	}
	if (symlink(file, path) < 0 && errno != EEXIST)
		return error_system(errno, "cannot create %s", path);
	return NULL;
}

/* The protocol has no way to name a debug file, but debuggers find one by its build ID. */
static struct bkt_error *link_debug_files(struct launcher *launcher, const struct image *image)
{
	launcher->debug_directory = text_format("%s/debug", launcher->directory);
	if (!launcher->debug_directory)
		return error_no_memory();
	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct module *module = image_mapping(image, id).module;

		if (module)
			TRY(link_debug_file(launcher->debug_directory, module));
	}
	return NULL;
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

/* The program must not read the commands that are meant for the debugger. */
static int prepare_program(void *context)
{
	const struct launcher *launcher = context;

	signals_restore();
	if (launcher->terminal)
		return redirect(launcher->terminal, STDERR_FILENO);
	return launcher->keeps_input ? redirect("/dev/null", STDIN_FILENO) : 0;
}

static void reap_debugger(struct launcher *launcher)
{
	int status;

	if (!launcher->pid || !child_has_ended(launcher->pid, &status))
		return;
	launcher->pid = 0;
	launcher->status =
		WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED_STATUS + WTERMSIG(status);
}

/* An editor sends us the signals that it means for the debugger. The terminal's reach it anyway. */
static bool must_end(void *context)
{
	static const int forwarded[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	struct launcher *launcher = context;
	siginfo_t sender;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++) {
		if (signals_take(forwarded[i], &sender) && sender.si_code != SI_KERNEL &&
		    launcher->pid)
			kill(launcher->pid, forwarded[i]);
	}
	if (!launcher->serving.server || !server_has_client(launcher->serving.server))
		reap_debugger(launcher);
	return !launcher->pid;
}

static struct bkt_error *start_debugger(struct launcher *launcher, command_builder *build,
					const struct target *target)
{
	TRY(file_create_directory(LONGEST_TEMPORARY_DIRECTORY, &launcher->directory));

	AUTO_FREE char *socket = text_format("%s/socket", launcher->directory);
	if (!socket)
		return error_no_memory();
	TRY(listener_open(socket, &launcher->serving.listener));
	if (target)
		TRY(packed_files_unpack(target->trace->packed, &launcher->unpacked));
	if (target && has_input_options(launcher))
		TRY(link_debug_files(launcher, target->trace->image));
	TRY(build(launcher, target));
	TRY(vector_push(&launcher->command, NULL));
	return child_start((char *const *)launcher->command.items, signals_restore, &launcher->pid);
}

struct bkt_error *launcher_run(struct launcher *launcher, command_builder *build,
			       struct output *output)
{
	const struct server_options options = {
		.multi = true,
		.shares_terminal = true,
		.records_new_runs = true,
		/* An editor shows variables at every stop. */
		.records_values = launcher->is_debug_adapter && target_can_record_values(),
		.must_end = must_end,
		.prepare_program = prepare_program,
	};
	struct serving *serving = &launcher->serving;
	const char *operand = launcher->operands[0];
	bool shows_trace = operand && !launcher->operands[1] && is_trace(operand);
	struct target *target = NULL;

	if (!shows_trace && has_input_options(launcher))
		return error_new(BKT_ERROR_INVALID, "--symfs and --elf need a trace");
	TRY(watchdog_start());
	signals_catch(SIGQUIT);
	TRY(serving_start(serving, options, output));
	if (shows_trace)
		TRY(serving_open_trace(serving, operand, &launcher->input, &target));
	else if (operand)
		TRY(server_launch(serving->server, launcher->operands, &target));
	TRY(start_debugger(launcher, build, target));

	struct bkt_error *error = server_run(serving->server, &serving->listener);
	/* After `monitor exit`, the debugger goes on without us. */
	server_destroy(TAKE(serving->server));
	listener_close(&serving->listener);
	if (error)
		output_notice(output, "backtrail: %s", error->message);
	error_free(error);
	while (!must_end(launcher))
		child_await_change();
	return NULL;
}
