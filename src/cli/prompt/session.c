#include "src/cli/prompt/session.h"

#include <ctype.h>
#include <errno.h>

#include "replay/base/text.h"
#include "replay/base/utf16.h"
#include "src/cli/base/signals.h"

enum {
	DEFAULT_PAGE_SIZE = 10,
	MAX_NESTING = 16,
};

static struct bkt_error *fill_commands(struct session *session, command_filler *add_commands)
{
	struct command_table *table = &session->commands;

	TRY(add_commands(table));
	for (size_t i = table->commands.count; session->kind == SESSION_MONITOR && i-- > 0;) {
		if (!(table->commands.items[i].flags & IN_MONITOR))
			vector_remove(&table->commands, i, 1);
	}
	return NULL;
}

struct bkt_error *session_create(enum session_kind kind, command_filler *add_commands,
				 struct target *target, struct output *output, struct session **ret)
{
	struct session *session = malloc(sizeof(*session));
	if (!session)
		return error_no_memory();

	*session = (struct session){
		.kind = kind,
		.target = target,
		.output = output,
		.sources.trace = &target->trace,
		.preferences = {
			.insn_history_size = DEFAULT_PAGE_SIZE,
			.call_history_size = DEFAULT_PAGE_SIZE,
			.syscall_history_size = DEFAULT_PAGE_SIZE,
			.list_size = DEFAULT_PAGE_SIZE,
			.confirm = kind == SESSION_INTERACTIVE,
			.fixed_addresses = true,
			.pending = PENDING_AUTO,
		},
		.examination = { .format = 'x', .unit = 'w', .count = 1 },
	};

	struct bkt_error *error = fill_commands(session, add_commands);
	if (!error)
		error = disassembler_create(&session->disassembler);
	if (error)
		session_destroy(session);
	else
		*ret = session;
	return error;
}

void session_destroy(struct session *session)
{
	if (!session)
		return;
	program_deinit(&session->program);
	command_table_deinit(&session->commands);
	if (session->disassembler)
		disassembler_destroy(session->disassembler);
	source_cache_deinit(&session->sources);
	skip_list_deinit(&session->skips);
	free(session->repeat);
	free(session->listing.file);
	free(session->listing.path);
	vector_deinit(&session->shown_pages);
	vector_deinit(&session->finding.ranges);
	vector_deinit(&session->bookmarks);
	free(session);
}

/* Stacks are the target's to build, and under the server one session has several targets. */
static void tell_target_of_view(struct session *session)
{
	session->target->hides_linkage = session->preferences.short_names ||
					 skip_list_has(&session->skips, SKIP_SYSTEM | SKIP_PLT);
}

struct bkt_error *session_make_readable(struct session *session)
{
	session->preferences.short_names = true;
	session->preferences.shows_inlined_calls = true;
	session->preferences.folds_repeats = true;
	tell_target_of_view(session);
	return skip_list_add(&session->skips, "system");
}

static struct bkt_error *dispatch(struct session *session, const char *line)
{
	struct command_match match;

	session_repeat_as(session, NULL);
	TRY(command_match(&session->commands, line, &match));
	if (!match.command)
		return session->commands.run_prefix(session, match.name);
	if (!(match.command->flags & NO_REPEAT))
		session_repeat_as(session, line);
	tell_target_of_view(session);
	return match.command->run(session, match.command, match.args);
}

struct bkt_error *session_run(struct session *session, const char *line)
{
	if (strlen(line) > MAX_COMMAND_LINE)
		return error_new(BKT_ERROR_INVALID, "A command can be at most %d bytes long.",
				 MAX_COMMAND_LINE);
	if (session->nesting >= MAX_NESTING)
		return error_new(BKT_ERROR_INVALID, "Commands are nested more than %d deep.",
				 MAX_NESTING);

	AUTO_FREE char *copy = strdup(line);
	if (!copy)
		return error_no_memory();

	const char *text = text_trim(copy);
	if (!*text || *text == '#')
		return NULL;

	session->nesting++;
	struct bkt_error *error = dispatch(session, text);
	session->nesting--;
	return error;
}

/* A line that is too long is cut just past the limit, so that an endless one ends. */
static struct bkt_error *read_line(FILE *file, byte_vector *line, bool *found)
{
	int byte;

	line->count = 0;
	while ((byte = getc(file)) != EOF && byte != '\n' && line->count <= MAX_COMMAND_LINE) {
		if (byte == '\0')
			return error_new(BKT_ERROR_BAD_DATA,
					 "This is not a text file in UTF-8: it holds a NUL byte.");
		/* A carriage return ends a line too, with or without a line feed. */
		if (byte == '\r') {
			int next = getc(file);
			if (next != '\n')
				ungetc(next, file);
			break;
		}
		TRY(vector_push(line, byte));
	}
	if (ferror(file))
		return error_system(errno, "Cannot read it");
	*found = byte != EOF || line->count;
	return vector_push(line, '\0');
}

struct bkt_error *session_run_file(struct session *session, const char *path)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	AUTO_FCLOSE FILE *converted = NULL;
	AUTO_VECTOR byte_vector line = { 0 };
	struct bkt_error *error = NULL;
	bool found = true;

	if (!file)
		return error_system(errno, "%s", path);
	TRY(utf16_convert_stream(file, path, &converted));

	session->nesting++;
	for (size_t number = 1; !error && found && !session->wants_quit; number++) {
		error = output_check(session->output);
		if (!error)
			error = read_line(converted ?: file, &line, &found);
		if (!error && found)
			error = session_run(session, (const char *)line.items);
		error = error_wrap(error, "%s:%zu", path, number);
	}
	session->nesting--;
	session_repeat_as(session, NULL);
	return error;
}

bool session_report(struct session *session, struct bkt_error *error)
{
	const char *hint = TAKE(session->hint);

	if (error && error->errnum == EPIPE) {
		session->wants_quit = true;
		error_free(TAKE(error));
	} else if (error && error->code == BKT_ERROR_INTERRUPTED) {
		output_notice(session->output, "Quit");
		error_free(error);
	} else if (error) {
		output_error(session->output, error);
		if (hint)
			output_notice(session->output, "%s", hint);
	}
	session->has_failed |= error != NULL;
	output_flush(session->output);
	return !error;
}

bool session_execute(struct session *session, const char *line)
{
	output_flush(session->output);
	return session_report(session, session_run(session, line));
}

bool session_is_chatty(const struct session *session)
{
	return session->kind == SESSION_INTERACTIVE && session->nesting <= 1;
}

static bool ask_until_answered(struct session *session, const char *question,
			       const bool *by_default)
{
	for (;;) {
		output_flush(session->output);

		AUTO_FREE char *line = session->ask(question);
		if (!line)
			return !signals_interrupted() && (!by_default || *by_default);

		int answer = tolower((unsigned char)*text_trim(line));
		if (answer == 'y' || answer == 'n')
			return answer == 'y';
		if (!answer && by_default)
			return *by_default;
		output_notice(session->output, "Please answer y or n.");
	}
}

bool session_query(struct session *session, const char *question, bool by_default, bool unattended)
{
	if (session->ask)
		return ask_until_answered(session, question, &by_default);
	output_notice(session->output, "%s[answered %c; input not from terminal]", question,
		      unattended ? 'Y' : 'N');
	return unattended;
}

struct bkt_error *session_confirm(struct session *session, const char *question)
{
	if (!session->ask || !session->preferences.confirm || !session_is_chatty(session))
		return NULL;

	AUTO_FREE char *text = text_format("%s (y or n) ", question);
	if (!text)
		return error_no_memory();
	if (ask_until_answered(session, text, NULL))
		return NULL;
	return error_new(BKT_ERROR_INVALID, "Not confirmed.");
}

void session_repeat_as(struct session *session, const char *line)
{
	free(session->repeat);
	session->repeat = line ? strdup(line) : NULL;
}

void session_forget_position(struct session *session, bool all_threads)
{
	session->frame = 0;
	session->last_breakpoint = 0;
	if (all_threads)
		vector_deinit(&session->finding.ranges);
	for (size_t i = session->shown_pages.count; i-- > 0;) {
		if (all_threads || session->shown_pages.items[i].thread == session->target->thread)
			vector_remove(&session->shown_pages, i, 1);
	}
}

void session_set_current_line(struct session *session, const struct source_line *line,
			      mapping_id mapping)
{
	struct listing listing = {
		.file = strdup(line->file),
		.path = strdup(line->path ?: line->file),
		.center = line->line,
	};
	struct listing unwanted = listing;

	if (listing.file && listing.path) {
		unwanted = session->listing;
		session->listing = listing;
		binary_init(&session->listing.binary, session->target->trace, mapping);
	}
	free(unwanted.file);
	free(unwanted.path);
}

struct bkt_error *session_need_recording(struct session *session)
{
	if (!target_has_recording(session->target) && !session->target->is_saved)
		session->hint = "Use the \"record full\" or \"record btrace\" command first.";
	return target_need_recording(session->target);
}

struct bkt_error *session_need_history(struct session *session, struct cursor *ret)
{
	TRY(session_need_recording(session));
	return target_need_history(session->target, ret);
}

struct bkt_error *session_frame(struct session *session, struct stack *stack,
				const struct stack_frame **ret)
{
	TRY(stack_build(session->target, session->frame + 1, stack));
	session->frame = MIN(session->frame, stack->frames.count - 1);
	*ret = &stack->frames.items[session->frame];
	return NULL;
}

struct bkt_error *session_registers(struct session *session, struct registers *ret)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	const struct stack_frame *frame;

	if (session->frame == 0)
		return target_registers(session->target, ret);
	TRY(session_frame(session, &stack, &frame));
	return stack_registers(session->target, &stack, frame, ret);
}
