#include "src/cli/commands/support/files.h"

#include <errno.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "replay/image/symbol_files.h"
#include "src/cli/prompt/arguments.h"

enum search_path {
	SYSROOT,
	DEBUG_DIRECTORY,
};

static void drop_last_slash(char *path)
{
	if (text_ends_with(path, "/"))
		path[strlen(path) - 1] = '\0';
}

/* Each may be in quotes, and otherwise ends at one of SEPARATORS. */
static struct bkt_error *parse_paths(const char *text, const char *separators, string_vector *paths)
{
	while (*(text += strspn(text, separators))) {
		const char *quote = strchr("'\"", *text) ? strchr(text + 1, *text) : NULL;
		size_t length = quote ? (size_t)(quote + 1 - text) : strcspn(text, separators);
		AUTO_FREE char *word = strndup(text, length);
		char *path = NULL;

		TRY(word ? parse_path(word, &path) : error_no_memory());
		TRY(string_vector_take(paths, path));
		text += length;
	}
	return NULL;
}

static struct bkt_error *show_directories(struct session *session, const struct command *command,
					  const char *args)
{
	output_printf(session->output, "Source directories searched: ");
	vector_for_each(directory, &session->sources.search.directories)
		output_printf(session->output, "%s:", *directory);
	output_printf(session->output, "$cdir:$cwd\n");
	return NULL;
}

static struct bkt_error *add_directory(struct session *session, size_t index, const char *name)
{
	AUTO_FREE char *real = realpath(name, NULL);
	struct stat status;

	if (stat(name, &status) != 0)
		output_notice(session->output, "Warning: %s: %s.", name, strerror(errno));
	else if (!S_ISDIR(status.st_mode))
		output_notice(session->output, "warning: %s is not a directory.", name);
	return source_path_insert(&session->sources.search, index, real ?: name);
}

static struct bkt_error *directory(struct session *session, const struct command *command,
				   const char *args)
{
	CLEANUP(string_vector_deinit) string_vector names = { 0 };

	TRY(parse_paths(args, " \t:", &names));
	if (!*args) {
		TRY(session_confirm(session, "Reinitialize source path to empty?"));
		string_vector_deinit(&session->sources.search.directories);
	}
	source_cache_clear(&session->sources);
	for (size_t i = 0; i < names.count; i++)
		TRY(add_directory(session, i, names.items[i]));
	return session_is_chatty(session) ? show_directories(session, command, "") : NULL;
}

static struct bkt_error *parse_rule(const char *text, size_t most, string_vector *words)
{
	TRY(parse_paths(text, " \t", words));
	if (words->count > most)
		return error_new(BKT_ERROR_INVALID,
				 "Incorrect usage, too many arguments in command");
	return NULL;
}

static struct bkt_error *set_rule(struct session *session, const struct command *command,
				  const char *args)
{
	CLEANUP(string_vector_deinit) string_vector words = { 0 };

	TRY(parse_rule(args, 2, &words));
	if (words.count < 2)
		return error_new(BKT_ERROR_INVALID,
				 "Incorrect usage, too few arguments in command");
	if (!*words.items[0])
		return error_new(BKT_ERROR_INVALID,
				 "First argument must be at least one character long");
	vector_for_each(word, &words)
		drop_last_slash(*word);
	source_cache_clear(&session->sources);
	return source_path_add_rule(&session->sources.search, words.items[0], words.items[1]);
}

static struct bkt_error *unset_rule(struct session *session, const struct command *command,
				    const char *args)
{
	CLEANUP(string_vector_deinit) string_vector words = { 0 };

	TRY(parse_rule(args, 1, &words));

	char *from = words.count ? words.items[0] : NULL;
	if (from)
		drop_last_slash(from);
	else
		TRY(session_confirm(session, "Delete all source path substitution rules?"));
	source_cache_clear(&session->sources);
	if (source_path_remove_rules(&session->sources.search, from) || !from)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "No substitution rule defined for `%s'", from);
}

static struct bkt_error *show_rules(struct session *session, const struct command *command,
				    const char *args)
{
	CLEANUP(string_vector_deinit) string_vector words = { 0 };

	TRY(parse_rule(args, 1, &words));
	if (words.count)
		output_printf(session->output, "Source path substitution rule matching `%s':\n",
			      words.items[0]);
	else
		output_printf(session->output, "List of all source path substitution rules:\n");
	vector_for_each(rule, &session->sources.search.rules) {
		if (!words.count || path_after(words.items[0], rule->from))
			output_printf(session->output, "  `%s' -> `%s'.\n", rule->from, rule->to);
	}
	return NULL;
}

static struct bkt_error *find_files(struct session *session)
{
	source_cache_clear(&session->sources);
	session_forget_position(session, true);
	return target_find_files(session->target);
}

static struct bkt_error *set_search_path(struct session *session, const struct command *command,
					 const char *args)
{
	struct target *target = session->target;
	char **setting = command->variant == SYSROOT ? &target->sysroot : &target->debug_directory;
	char *path = NULL;

	if (*args || command->variant != SYSROOT)
		TRY(parse_path(args, &path));
	else if (!(path = strdup("")))
		return error_no_memory();
	free(*setting);
	*setting = path;
	if (!target_has_started(target) && session->program.path)
		return target_load_program(target, session->program.path);

	struct bkt_error *obstacle = target_may_find_files(target);
	if (!obstacle)
		return find_files(session);
	error_free(obstacle);
	output_notice(session->output, "This holds from the next run on.");
	return NULL;
}

static struct bkt_error *show_sysroot(struct session *session, const struct command *command,
				      const char *args)
{
	const struct target *target = session->target;

	output_printf(session->output, "The current system root is \"%s\".\n",
		      target->sysroot ?: image_sysroot(target->trace->image) ?: "");
	return NULL;
}

static struct bkt_error *load_program(struct session *session, char *path)
{
	CLEANUP(program_deinit) struct program found = { 0 };

	TRY(program_init(&found, (char *[]){ path, NULL }));
	if (target_has_recording(session->target))
		TRY(session_confirm(session, "Delete the history, and load another program?"));
	TRY(target_load_program(session->target, found.path));
	free(session->program.path);
	session->program.path = TAKE(found.path);
	free(TAKE(session->listing.file));
	source_cache_clear(&session->sources);
	session_forget_position(session, true);
	return NULL;
}

static struct bkt_error *give_file(struct session *session, char *path)
{
	struct target *target = session->target;
	bool may_replace = !target->is_saved && !target_has_process(target);

	TRY(target_may_find_files(target));
	if (may_replace && !target_has_recording(target))
		return load_program(session, path);

	struct bkt_error *error = image_give_file(target->trace->image, path);
	if (may_replace && image_refused_file(error)) {
		error_free(error);
		return load_program(session, path);
	}
	return error ?: find_files(session);
}

static struct bkt_error *file(struct session *session, const struct command *command,
			      const char *args)
{
	AUTO_FREE char *path = NULL;

	TRY(parse_path(args, &path));
	TRY(give_file(session, path));
	if (session_is_chatty(session))
		output_printf(session->output, "Reading symbols from %s...\n", path);
	return NULL;
}

const struct command file_commands[] = {
	{ "file", "FILE", file,
	  "Take symbols from FILE, or load it as the program.\n"
	  "For a recording or a process, FILE is the program, a library or a debug file of\n"
	  "one, and must have the build ID of what ran.",
	  NO_REPEAT | TAKES_FILE },
	{ "directory", "[DIRECTORY...]", directory,
	  "Look for sources in these directories too, or forget all of them.",
	  NO_REPEAT | TAKES_FILE | IN_MONITOR },
	{ "show directories", NULL, show_directories, NULL, IN_MONITOR },
	{ "set substitute-path", "FROM TO", set_rule,
	  "Look under TO for the sources that were compiled under FROM.",
	  NO_REPEAT | TAKES_FILE | IN_MONITOR },
	{ "unset substitute-path", "[FROM]", unset_rule, "Delete that rule for sources, or all.",
	  NO_REPEAT | IN_MONITOR },
	{ "show substitute-path", "[PATH]", show_rules, NULL, IN_MONITOR },
	{ "set sysroot", "[DIRECTORY]", set_search_path,
	  "Look under DIRECTORY for the recorded machine's files.", NO_REPEAT | TAKES_FILE,
	  SYSROOT },
	{ "show sysroot", NULL, show_sysroot, NULL },
	{ "set debug-file-directory", "DIRECTORY", set_search_path,
	  "Look here for separate debug files.", NO_REPEAT | TAKES_FILE, DEBUG_DIRECTORY },
	{ 0 },
};
