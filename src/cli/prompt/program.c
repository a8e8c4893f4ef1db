#include "src/cli/prompt/program.h"

#include <errno.h>
#include <fcntl.h>
#include <wordexp.h>

#include "replay/base/text.h"
#include "src/cli/base/signals.h"

enum {
	STANDARD_STREAMS = 3,
	NEW_FILE_MODE = 0666,
};

struct invocation {
	string_vector argv;
	int streams[STANDARD_STREAMS]; /* What each is redirected to, or -1. */
	const string_vector *environment;
};

static const char blanks[] = " \t";

void program_deinit(struct program *program)
{
	free(program->path);
	free(program->arguments);
	string_vector_deinit(&program->environment);
}

char *shell_quote(const char *word)
{
	static const char harmless[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
	static const char quoted_quote[] = "'\\''";

	if (*word && !word[strspn(word, harmless)])
		return strdup(word);

	char *quoted = malloc(strlen(word) * strlen(quoted_quote) + sizeof("''"));
	if (!quoted)
		return NULL;

	char *end = stpcpy(quoted, "'");
	for (; *word; word++) {
		if (*word == '\'')
			end = stpcpy(end, quoted_quote);
		else
			*end++ = *word;
	}
	stpcpy(end, "'");
	return quoted;
}

static struct bkt_error *find_program(const char *name, char **ret)
{
	AUTO_FREE char *local = text_format("./%s", name);
	if (!local)
		return error_no_memory();

	struct bkt_error *error = launch_find_program(name, ret);
	if (!error || error->errnum != ENOENT || access(local, F_OK) < 0)
		return error;
	error_free(error);
	return launch_find_program(local, ret);
}

struct bkt_error *program_init(struct program *program, char *const *argv)
{
	AUTO_VECTOR byte_vector text = { 0 };

	TRY(find_program(argv[0], &program->path));
	while (*++argv) {
		AUTO_FREE char *word = shell_quote(*argv);

		if (!word)
			return error_no_memory();
		TRY(vector_append(&text, word, strlen(word)));
		TRY(vector_push(&text, argv[1] ? ' ' : '\0'));
	}
	program->arguments = (char *)TAKE(text.items);
	return NULL;
}

static void invocation_deinit(struct invocation *invocation)
{
	string_vector_deinit(&invocation->argv);
	for (size_t i = 0; i < STANDARD_STREAMS; i++)
		close_at_exit(&invocation->streams[i]);
}

static size_t shell_word_length(const char *text)
{
	size_t length = 0;
	char quote = '\0';

	for (; text[length] && (quote || !strchr(" \t<>", text[length])); length++) {
		if (text[length] == '\\' && quote != '\'' && text[length + 1])
			length++;
		else if (text[length] == quote)
			quote = '\0';
		else if (!quote && strchr("'\"", text[length]))
			quote = text[length];
	}
	return length;
}

static struct bkt_error *expand_word(const char **text, string_vector *words)
{
	size_t length = shell_word_length(*text);
	AUTO_FREE char *word = strndup(*text, length);
	struct bkt_error *error = NULL;
	wordexp_t expansion;

	if (!word)
		return error_no_memory();
	*text += length;
	if (wordexp(word, &expansion, WRDE_NOCMD) != 0)
		return error_new(BKT_ERROR_INVALID,
				 "Cannot use %s as an argument: no shell is run, so close its "
				 "quotes, and quote any of |&;(){}`.",
				 word);
	for (size_t i = 0; !error && i < expansion.we_wordc; i++)
		error = string_vector_take(words, strdup(expansion.we_wordv[i]));
	wordfree(&expansion);
	return error;
}

static struct bkt_error *open_redirection(const char **text, int flags, int *ret)
{
	CLEANUP(string_vector_deinit) string_vector names = { 0 };

	*text += strspn(*text, blanks);
	TRY(expand_word(text, &names));
	if (names.count != 1)
		return error_new(BKT_ERROR_INVALID, "A redirection needs one file name.");
	*ret = open(names.items[0], flags | O_CLOEXEC, NEW_FILE_MODE);
	return *ret < 0 ? error_system(errno, "%s", names.items[0]) : NULL;
}

static bool is_stream_digit(char digit)
{
	return digit >= '0' && digit < '0' + STANDARD_STREAMS;
}

/* *TEXT is at [N]<FILE, [N]>FILE, [N]>>FILE or [N]>&M. */
static struct bkt_error *redirect(const char **text, struct invocation *invocation)
{
	int stream = is_stream_digit(**text) ? *(*text)++ - '0' : **text == '>';
	int flags = *(*text)++ == '<' ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC;
	int fd = -1;

	if (flags != O_RDONLY && **text == '>') {
		flags ^= O_TRUNC | O_APPEND;
		++*text;
	}
	if (**text == '&' && is_stream_digit((*text)[1])) {
		int other = (*text)[1] - '0';

		*text += strlen("&1");
		fd = fcntl(invocation->streams[other] < 0 ? other : invocation->streams[other],
			   F_DUPFD_CLOEXEC, STANDARD_STREAMS);
	} else {
		TRY(open_redirection(text, flags, &fd));
	}
	close_at_exit(&invocation->streams[stream]);
	invocation->streams[stream] = fd;
	return NULL;
}

static struct bkt_error *parse_arguments(const char *text, struct invocation *invocation)
{
	while (*(text += strspn(text, blanks))) {
		char symbol = text[is_stream_digit(*text)];

		if (symbol == '<' || symbol == '>')
			TRY(redirect(&text, invocation));
		else
			TRY(expand_word(&text, &invocation->argv));
	}
	return vector_push(&invocation->argv, NULL);
}

static int prepare_child(void *context)
{
	const struct invocation *invocation = context;

	signals_restore();
	for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
		if (invocation->streams[stream] >= 0 &&
		    dup2(invocation->streams[stream], stream) < 0)
			return errno;
	}
	vector_for_each(change, invocation->environment) {
		if ((strchr(*change, '=') ? putenv(*change) : unsetenv(*change)) != 0)
			return errno;
	}
	return 0;
}

struct bkt_error *program_launch(const struct program *program, bool fixed_addresses,
				 struct target *target)
{
	CLEANUP(invocation_deinit)
	struct invocation invocation = {
		.streams = { -1, -1, -1 },
		.environment = &program->environment,
	};

	TRY(string_vector_take(&invocation.argv, strdup(program->path)));
	TRY(parse_arguments(program->arguments ?: "", &invocation));

	struct launch_options options = {
		.argv = invocation.argv.items,
		.fixed_addresses = fixed_addresses,
		.own_process_group = true,
		.prepare = prepare_child,
		.context = &invocation,
	};
	return target_launch(target, &options);
}
