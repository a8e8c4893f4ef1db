#include "src/cli/prompt/prompt.h"

#include <errno.h>
#include <poll.h>
#include <readline/history.h>
#include <readline/readline.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "src/cli/base/signals.h"
#include "src/cli/prompt/complete.h"

enum {
	SAVED_COMMANDS = 1000,
};

static const char prompt_text[] = "(backtrail) ";

/* Readline's callbacks take no context. */
static struct {
	struct session *session;
	bool edits_lines;
	bool has_line;
	char *line;
	string_vector completions;
	size_t next_completion;
} prompt;

static char *give_completion(const char *word, int state)
{
	if (prompt.next_completion == prompt.completions.count)
		return NULL;
	return strdup(prompt.completions.items[prompt.next_completion++]);
}

static char **complete(const char *word, int start, int end)
{
	AUTO_FREE char *before = strndup(rl_line_buffer, start);
	bool wants_files = false;

	if (before)
		error_free(complete_word(prompt.session, before, word, &prompt.completions,
					 &wants_files));
	rl_attempted_completion_over = !wants_files;
	prompt.next_completion = 0;

	char **matches = rl_completion_matches(word, give_completion);
	string_vector_deinit(&prompt.completions);
	return matches;
}

static void take_line(char *line)
{
	prompt.line = line;
	prompt.has_line = true;
	rl_callback_handler_remove();
}

/* Ctrl-Z must leave the terminal as the shell expects it. */
static void suspend(void)
{
	rl_cleanup_after_signal();
	signals_raise_uncaught(SIGTSTP);
	rl_reset_after_signal();
	rl_forced_update_display();
}

/* False after Ctrl-C, or if we are asked to end. */
static bool await_input(void)
{
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN }, { signals_fd(), POLLIN } };

	for (;;) {
		signals_drain();
		if (signals_interrupted())
			return false;
		if (signals_take(SIGWINCH, NULL))
			rl_resize_terminal();
		if (signals_take(SIGTSTP, NULL))
			suspend();
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[0].revents)
			return true;
	}
}

static char *read_edited_line(const char *text)
{
	prompt.has_line = false;
	rl_callback_handler_install(text, take_line);
	while (!prompt.has_line && await_input())
		rl_callback_read_char();
	if (prompt.has_line)
		return TAKE(prompt.line);

	rl_free_line_state();
	rl_callback_sigcleanup();
	rl_callback_handler_remove();
	return NULL;
}

static struct bkt_error *refuse_input(void)
{
	return error_new(BKT_ERROR_BAD_DATA,
			 "Standard input holds a NUL byte.  If it is UTF-16, use -x FILE.");
}

/* A byte at a time: what follows the line may be meant for the program. */
static char *read_plain_line(void)
{
	AUTO_VECTOR byte_vector line = { 0 };
	struct bkt_error *error = NULL;
	uint8_t byte = 0;

	while (!error && byte != '\n' && line.count <= MAX_COMMAND_LINE && await_input() &&
	       read(STDIN_FILENO, &byte, 1) == 1)
		error = byte ? vector_push(&line, byte) : refuse_input();
	if (!error && line.count && !signals_interrupted())
		error = vector_push(&line, '\0');
	else
		vector_deinit(&line);
	if (!error)
		return (char *)TAKE(line.items);
	session_report(prompt.session, error);
	return NULL;
}

/* NULL at the end of the input, and if signals_interrupted(). */
static char *read_line(const char *text)
{
	return prompt.edits_lines ? read_edited_line(text) : read_plain_line();
}

static char *read_answer(const char *question)
{
	rl_inhibit_completion = true;

	char *answer = read_line(question);
	rl_inhibit_completion = false;
	return answer;
}

void prompt_init(struct session *session)
{
	static char word_breaks[] = " \t,*&'";

	prompt.session = session;
	if (!isatty(STDIN_FILENO))
		return;

	if (isatty(STDOUT_FILENO)) {
		session_report(session, session_make_readable(session));
		session->skips_unasked = true;
	}
	session->ask = read_answer;
	prompt.edits_lines = true;
	rl_readline_name = PACKAGE_NAME;
	rl_outstream = isatty(STDOUT_FILENO) ? stdout : stderr;
	rl_attempted_completion_function = complete;
	rl_completer_word_break_characters = word_breaks;
	/* Otherwise readline puts LINES and COLUMNS into the program's environment. */
	rl_change_environment = 0;
	rl_catch_signals = 0;
	rl_catch_sigwinch = 0;
	signals_catch(SIGWINCH);
	signals_catch(SIGTSTP);
	signals_catch(SIGCONT);
}

/* In the XDG state directory, which is made if need be. NULL if there is no home. */
static char *history_path(void)
{
	const char *state = getenv("XDG_STATE_HOME");
	const char *home = getenv("HOME");
	char *path = NULL;

	if (state && *state == '/')
		path = text_format("%s/backtrail/history", state);
	else if (home && *home)
		path = text_format("%s/.local/state/backtrail/history", home);

	for (char *slash = path; slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, S_IRWXU);
		*slash = '/';
	}
	return path;
}

/* Each line is appended at once, so that prompts can share the file and a kill loses none. */
static void remember(const char *path, const char *line)
{
	HIST_ENTRY *last = history_get(history_base + history_length - 1);

	if (last && strcmp(last->line, line) == 0)
		return;
	add_history(line);
	if (path && append_history(1, path) == ENOENT)
		write_history(path);
}

static void run_line(struct session *session, const char *history, char *line)
{
	const char *text = text_trim(line);
	AUTO_FREE char *repeated = NULL;

	if (*text && prompt.edits_lines)
		remember(history, text);
	else if (prompt.edits_lines)
		repeated = TAKE(session->repeat);
	session_execute(session, repeated ?: text);
}

void prompt_run(struct session *session)
{
	AUTO_FREE char *history = prompt.edits_lines ? history_path() : NULL;

	if (history) {
		history_truncate_file(history, SAVED_COMMANDS);
		read_history(history);
	}
	while (!session->wants_quit && !signals_ending()) {
		signals_take(SIGINT, NULL);

		AUTO_FREE char *line = read_line(prompt_text);
		if (line) {
			run_line(session, history, line);
		} else if (signals_take(SIGINT, NULL)) {
			output_notice(session->output, "Quit");
		} else if (prompt.edits_lines && !signals_ending()) {
			output_notice(session->output, "quit");
			session_execute(session, "quit");
		} else {
			break;
		}
	}
}
