#include "src/cli/commands/recording/syscall_history.h"

#include <ctype.h>
#include <inttypes.h>

#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/print.h"
#include "src/target/dataflow/site.h"
#include "src/target/execution/catch.h"
#include "src/target/syscalls/describe.h"
#include "src/target/syscalls/find_output.h"
#include "src/target/syscalls/syscall_list.h"

enum {
	MAX_DATA_LIMIT = 1024 * 1024,
	MAX_NAME_SIZE = 64,
	OCTAL = 8,
	MAX_OCTAL_DIGITS = 3,
};

static const char signal_word[] = "signal";

struct syscall_pager {
	struct pager pager; /* First, so that pass_rows() can find the rest. */
	struct syscall_list *list;
	u32_vector wanted_calls;
	bool wants_signals;
	bool wants_failures;
	size_t data_limit;
};

static void syscall_pager_deinit(struct syscall_pager *pager)
{
	syscall_list_destroy(pager->list);
	vector_deinit(&pager->wanted_calls);
}

static bool is_wanted(const struct syscall_pager *pager, const struct syscall_row *row)
{
	bool has_names = pager->wanted_calls.count || pager->wants_signals;

	if (row->kind == ROW_MARK)
		return row->mark.kind == MARK_GAP || (!has_names && !pager->wants_failures);
	if (row->kind == ROW_SIGNAL)
		return pager->wants_signals || (!has_names && !pager->wants_failures);
	if (pager->wants_failures && !call_error_name(&row->call))
		return false;
	vector_for_each(wanted, &pager->wanted_calls) {
		if (row->call.number == *wanted && syscall_list_name(pager->list, row))
			return true;
	}
	return !has_names;
}

static struct bkt_error *pass_rows(struct pager *base, enum direction direction, uint64_t *boundary,
				   uint64_t *wanted)
{
	struct syscall_pager *pager = (struct syscall_pager *)base;
	bool forward = direction == FORWARD;

	while (*wanted) {
		const struct syscall_row *rows;
		size_t count;

		TRY(syscall_list_find(pager->list, *boundary - !forward, direction, &rows, &count));
		if (!count) {
			*boundary = forward ? base->end : base->first;
			break;
		}
		*boundary = rows->number + forward;
		for (size_t i = 0; i < count && *wanted; i++)
			*wanted -= is_wanted(pager, &rows[i]);
	}
	return NULL;
}

static struct bkt_error *print_row(struct session *session, struct syscall_list *list,
				   const struct syscall_row *row, size_t data_limit)
{
	struct output *output = session->output;
	struct source_site site = { 0 };
	AUTO_FREE char *text = NULL;

	TRY(output_check(output));
	TRY(syscall_list_describe(list, row, data_limit, &text));
	if (row->kind == ROW_CALL)
		TRY(site_at(session->target->trace, row->thread, row->number, &site));
	output_printf(output, "%" PRIu64 "\t%s", row->number, text);
	if (site.has_own) {
		output_printf(output, "\tin ");
		output_place(output, site.own.function, site.own.file, site.own.line);
	}
	output_printf(output, "\n");
	return NULL;
}

static struct bkt_error *print_page(struct syscall_pager *pager, struct page page)
{
	const struct syscall_row *rows;
	size_t count;

	for (uint64_t number = page.begin; number < page.end; number = rows->number + 1) {
		TRY(syscall_list_find(pager->list, number, FORWARD, &rows, &count));
		if (!count || rows->number >= page.end)
			break;
		for (size_t i = 0; i < count; i++) {
			if (is_wanted(pager, &rows[i]))
				TRY(print_row(pager->pager.session, pager->list, &rows[i],
					      pager->data_limit));
		}
	}
	return NULL;
}

/* Names come before the range, with commas or spaces between them. */
static struct bkt_error *parse_names(const char **text, struct syscall_pager *pager)
{
	while (isalpha((unsigned char)**text) || **text == '_') {
		int length = (int)strcspn(*text, ", \t");
		char name[MAX_NAME_SIZE];
		uint32_t number;

		snprintf(name, sizeof(name), "%.*s", length, *text);
		for (char *letter = name; *letter; letter++)
			*letter = (char)tolower((unsigned char)*letter);
		if (strcmp(name, signal_word) == 0)
			pager->wants_signals = true;
		else if (target_find_syscall(name, &number))
			TRY(vector_push(&pager->wanted_calls, number));
		else
			return error_new(BKT_ERROR_INVALID, "Unknown syscall name '%.*s'.", length,
					 *text);
		*text += length;
		*text += strspn(*text, ", \t");
	}
	return NULL;
}

/* With another filter, a listing starts afresh unless + or - says where. */
static void forget_page_of_other_filter(const struct syscall_pager *pager, const char *range)
{
	struct session *session = pager->pager.session;
	uint64_t filter =
		hash_bytes(pager->wanted_calls.count ? pager->wanted_calls.items : (void *)"",
			   pager->wanted_calls.count * sizeof(uint32_t),
			   pager->wants_signals << 1 | pager->wants_failures);

	for (size_t i = session->shown_pages.count; i-- > 0;) {
		if (!*range && filter != session->syscall_filter &&
		    session->shown_pages.items[i].kind == SYSCALL_HISTORY)
			vector_remove(&session->shown_pages, i, 1);
	}
	session->syscall_filter = filter;
}

static struct bkt_error *syscall_history(struct session *session, const struct command *command,
					 const char *args)
{
	CLEANUP(syscall_pager_deinit) struct syscall_pager pager = { 0 };
	struct target *target = session->target;
	struct modifiers modifiers;
	struct page page;

	TRY(session_need_recording(session));
	TRY(parse_modifiers(&args, "fs#", &modifiers));
	TRY(parse_names(&args, &pager));
	pager.wants_failures = has_modifier(modifiers, 'f');
	pager.data_limit = has_modifier(modifiers, 's')
				   ? MIN(modifiers.number, (uint64_t)MAX_DATA_LIMIT)
				   : DEFAULT_DATA_LIMIT;
	if (pager.wants_failures && !target_has_values(target))
		return error_new(BKT_ERROR_INVALID,
				 "Only a recording with values knows which calls failed.");

	TRY(syscall_list_create(target, target->thread, &pager.list));
	TRY(pager_init(&pager.pager, session, SYSCALL_HISTORY));
	pager.pager.pass_rows = pass_rows;
	forget_page_of_other_filter(&pager, args);
	TRY(pager_turn(&pager.pager, args, &page));
	TRY(print_page(&pager, page));
	if (!target_has_values(target))
		output_notice(
			session->output,
			"(The recording has no values, so arguments and results are not known. "
			"\"record full\" and \"record --full\" keep them.)");
	return NULL;
}

/* Moves past what follows a backslash. */
static uint8_t read_escape(const char **text)
{
	static const char letters[] = "tnvfre";
	static const char meanings[] = "\t\n\v\f\r\033";
	const char *letter = strchr(letters, **text);
	size_t digits = MIN(strspn(*text, "01234567"), (size_t)MAX_OCTAL_DIGITS);
	uint8_t value = 0;

	if (!digits)
		value = letter ? meanings[letter - letters] : **text;
	for (size_t i = 0; i < digits; i++)
		value = value * OCTAL + ((*text)[i] - '0');
	*text += MAX(digits, 1);
	return value;
}

/* All of TEXT as it is, or in double quotes as syscall-history prints it. */
static struct bkt_error *parse_text(const char *text, byte_vector *ret)
{
	const char *end = text + strlen(text);

	if (end - text < 2 || *text != '"' || end[-1] != '"')
		return vector_append(ret, text, end - text);
	for (text++, end--; text < end;) {
		uint8_t byte = *text++;

		TRY(vector_push(ret, byte == '\\' && text < end ? read_escape(&text) : byte));
	}
	return NULL;
}

static void tell_of_blind_spots(struct output *output, const struct found_output *found)
{
	if (found->lost_calls)
		output_notice(output, "The data of %" PRIu64 " write%s is not known.",
			      found->lost_calls, found->lost_calls == 1 ? "" : "s");
	if (found->has_damage)
		output_notice(output, "Some events are damaged, and were not searched.");
	if (found->copying_calls && !found->found)
		output_notice(output, "What sendfile, splice and copy_file_range passed on was "
				      "never in the program's memory, and was not searched.");
}

/* With stdio, the write comes whenever the buffer is flushed, and this is the printf. */
static struct bkt_error *print_producer(struct session *session, const struct found_output *found)
{
	const struct instant *at = &found->producer.at;
	struct output *output = session->output;
	struct source_site site;

	if (found->producer.kind != WRITE_INSN && found->producer.kind != WRITE_SYSCALL)
		return NULL;
	TRY(site_at(session->target->trace, at->thread, at->number, &site));
	output_printf(output, "It was put in that buffer ");
	if (site.callee) {
		output_printf(output, "by ");
		output_styled(output, STYLE_FUNCTION, "%.*s", (int)strcspn(site.callee, "@"),
			      site.callee);
		output_printf(output, ", called ");
	}
	output_printf(output, "in ");
	output_place(output, site.own.function, site.own.file, site.own.line);
	if (at->thread != found->call.thread)
		output_printf(output, ", in thread %" PRIu32, at->thread);
	output_printf(output, ": \"record goto %" PRIu64 "\" goes there.\n", at->number);
	return NULL;
}

static struct bkt_error *print_found_output(struct session *session,
					    const struct found_output *found)
{
	CLEANUP(syscall_list_cleanup) struct syscall_list *list = NULL;
	struct output *output = session->output;

	TRY(syscall_list_create(session->target, found->call.thread, &list));
	TRY(print_row(session, list, &found->call, DEFAULT_DATA_LIMIT));
	output_printf(output, "The text begins at byte %" PRIu64 " of this call", found->offset);
	if (found->calls > 1)
		output_printf(output, ", and is spread over %zu calls", found->calls);
	else if (found->repeats)
		output_printf(output, ", which writes it %zu times", found->repeats + 1);
	output_printf(output, ".\n");
	return print_producer(session, found);
}

static struct bkt_error *find_output(struct session *session, const struct command *command,
				     const char *args)
{
	struct target *target = session->target;
	AUTO_VECTOR byte_vector text = { 0 };
	struct found_output found;
	struct cursor cursor;

	TRY(session_need_recording(session));
	TRY(parse_text(args, &text));
	if (!text.count)
		return error_new(BKT_ERROR_INVALID, "Argument required (the text to find).");
	TRY(target_find_output(target, (struct byte_span){ text.items, text.count }, &found));
	tell_of_blind_spots(session->output, &found);
	if (!found.found)
		return error_new(
			BKT_ERROR_NOT_FOUND,
			"No recorded call wrote that text. What is still in a stdio buffer, "
			"as after a crash, has not been written.");
	if (found.has_wrapped)
		output_notice(session->output, "No later call wrote it; this is the first.");
	TRY(print_found_output(session, &found));

	uint32_t old_thread = target->thread;
	/* It need not exist at the present time, so target_select_thread() might refuse. */
	target->thread = found.call.thread;
	TRY(target_cursor(target, &cursor));
	cursor.number = found.call.number;
	TRY(target_goto(target, cursor));
	session_forget_position(session, true);
	return print_thread_and_frame(session, old_thread);
}

const struct command syscall_history_commands[] = {
	{ "record syscall-history", "[/MODIFIERS] [NAME,...] [RANGE|+|-]", syscall_history,
	  "List the thread's system calls and signals, as strace would.\n"
	  "Each row begins with a number for \"record goto\", and RANGE is in those numbers.\n"
	  "NAMEs choose calls, and \"signal\" stands for signals.\n"
	  "  /f   only calls that failed     /sN  show N bytes of data, not 32",
	  IN_MONITOR },
	{ "record find-output", "TEXT", find_output,
	  "Go to the next system call that wrote TEXT, or else to the first.\n"
	  "It also names the code that put TEXT in the call's buffer, such as a printf.\n"
	  "In double quotes, TEXT may have escapes such as \\n. It needs values.",
	  IN_MONITOR },
	{ 0 },
};
