#include "src/cli/record/crash_report.h"

#include "replay/base/text.h"
#include "src/cli/commands/recording/insn_history.h"
#include "src/cli/commands/table.h"
#include "src/cli/prompt/print.h"

enum {
	REPORTED_FRAMES = 32,
	REPORTED_CALLS = 10,
	REPORTED_INSNS = 6,
};

struct bkt_error *crash_note_stack(struct crash *crash, struct target *target, uint32_t thread)
{
	crash->stack_thread = thread;
	TRY(target_select_thread(target, thread));
	return stack_build(target, REPORTED_FRAMES, &crash->stack);
}

static void print_heading(struct session *session, const char *text)
{
	output_printf(session->output, "\n");
	output_styled(session->output, STYLE_TITLE, "%s", text);
	output_printf(session->output, "\n");
}

static void print_headline(struct session *session, const char *program, int signal)
{
	struct target *target = session->target;
	struct signal_text text = signal_text(signal);
	struct thread_info thread;

	target_thread_info(target, target->thread, &thread);
	output_styled(session->output, STYLE_ALERT,
		      "backtrail: %s (process %d) was killed by %s, %s", program, thread.pid,
		      text.name, text.description);
	if (target_thread_count(target) > 1)
		output_printf(session->output, ", in thread %u \"%s\"", thread.id, thread.name);
	output_printf(session->output, ".\n");
}

static void print_bad_return(struct session *session, const struct stack_frame *frame)
{
	output_printf(session->output, "The return from ");
	output_styled(session->output, STYLE_FUNCTION, "%s", frame->name);
	output_printf(session->output, " went wrong: its return address was overwritten.\n");
}

/* A return to an address that cannot exist faults on the instruction itself. */
static bool faulted_on_return(struct target *target, struct cursor end, int signal)
{
	struct entry entry = { .kind = ENTRY_NOTHING };
	struct insn insn;

	error_free(cursor_read(end, &entry));
	return (signal == SIGSEGV || signal == SIGBUS) && entry.kind == ENTRY_INSN &&
	       trace_find_thread(target->trace, target->thread)->signal == signal &&
	       insn_decode(entry.isa, entry.address, entry.code, entry.size, &insn) &&
	       insn.kind == INSN_RETURN;
}

static struct bkt_error *print_call_stack(struct session *session, struct cursor end,
					  const struct crash *crash)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(stack_build(session->target, REPORTED_FRAMES, &stack));
	if (stack.returned_badly && stack.frames.count > 1)
		print_bad_return(session, &stack.frames.items[1]);
	else if (stack.followed_bad_pointer && stack.frames.count > 1)
		print_bad_pointer(session, &stack);
	else if (faulted_on_return(session->target, end, crash->signal))
		print_bad_return(session, &stack.frames.items[0]);

	bool lacks_callers = stack_lacks_callers(&stack, end.history);
	if (lacks_callers && crash->stack_thread == session->target->thread &&
	    !crash->stack.from_history && crash->stack.frames.count >= stack.frames.count) {
		print_heading(session, "Call stack:");
		return print_stack(session, &crash->stack, 0);
	}

	print_heading(session, "Call stack, from the history:");
	if (stack.stop == STACK_UNAVAILABLE)
		stack.stop = STACK_WHOLE;
	TRY(print_stack(session, &stack, 0));
	if (lacks_callers)
		output_printf(
			session->output,
			"(Further callers are older than what was kept; --last N keeps them.)\n");
	return NULL;
}

static struct bkt_error *print_last_calls(struct session *session)
{
	print_heading(session, "Last calls in the program's own code:");
	session->preferences.indents_by_page = true;
	session->preferences.call_history_size = REPORTED_CALLS;
	return session_run(session, "record function-call-history /clu -");
}

static struct bkt_error *print_last_insns(struct session *session, struct cursor end)
{
	uint64_t count = MIN(REPORTED_INSNS, end.number - history_stats(end.history).first);
	struct entry next;

	print_heading(session, "Last instructions:");
	TRY(print_recorded_insns(session, (struct cursor){ end.history, end.number - count },
				 end.number));
	TRY(cursor_read(end, &next));
	if (next.kind != ENTRY_INSN)
		return NULL;

	struct code_location place = { next.address, next.mapping };
	output_printf(session->output, "\t=> ");
	if (next.size) {
		print_insn(session, (struct insn_layout){ .pads_address = true }, place, next.isa,
			   next.code, next.size);
	} else {
		print_padded_address(session, place.address);
		output_printf(session->output, ":\t(no code here)\n");
	}
	return NULL;
}

static struct bkt_error *print_history(struct session *session, const struct crash *crash)
{
	struct cursor end;

	TRY(target_need_history(session->target, &end));
	TRY(print_call_stack(session, end, crash));
	TRY(print_last_calls(session));
	return print_last_insns(session, end);
}

/* What cannot be printed comes out as \ooo, which a shell reads back only within $'...'. */
static char *quote_for_pasting(const char *path)
{
	AUTO_FREE char *printed = text_escape(TEXT_TERMINAL, path);

	if (!printed || strcmp(printed, path) == 0)
		return shell_quote(path);

	char *quoted = malloc(2 * strlen(path) + sizeof("$''"));
	if (!quoted)
		return NULL;

	char *end = stpcpy(quoted, "$'");
	for (; *path; *end++ = *path++) {
		if (*path == '\'' || *path == '\\')
			*end++ = '\\';
	}
	stpcpy(end, "'");
	return quoted;
}

struct bkt_error *crash_report(const struct crash *crash, struct target *target)
{
	const char *path = crash->path;
	AUTO_FREE char *quoted = path ? quote_for_pasting(path) : NULL;
	struct session *session;
	struct output output;

	vector_for_each(thread, &target->trace->threads) {
		if ((*thread)->signal)
			TRY(target_select_thread(target, (*thread)->id));
	}
	output_init(&output, stderr);
	TRY(session_create(SESSION_BATCH, add_all_commands, target, &output, &session));
	print_headline(session, crash->program, crash->signal);

	struct bkt_error *error = print_history(session, crash);
	if (quoted) {
		print_heading(session, "To step backwards from the crash:");
		output_printf(&output, "  backtrail replay %s%s\n", *path == '-' ? "./" : "",
			      quoted);
	}
	session_destroy(session);
	output_deinit(&output);
	return error;
}

/* A stack that can be unwound reaches further back than a ring does. */
static struct bkt_error *print_thread_stack(struct session *session, uint32_t id)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };
	struct thread_info thread;

	if (!target_thread_info(session->target, id, &thread) || !thread.is_live)
		return NULL;
	output_printf(session->output, "\n");
	output_styled(session->output, STYLE_TITLE, "Thread %u \"%s\" (LWP %d):", id, thread.name,
		      thread.tid);
	output_printf(session->output, "\n");
	TRY(target_select_thread(session->target, id));
	TRY(stack_build(session->target, REPORTED_FRAMES, &stack));
	return print_stack(session, &stack, 0);
}

struct bkt_error *report_all_stacks(struct target *target)
{
	struct session *session;
	struct output output;

	TRY(target_update_space(target));
	output_init(&output, stderr);
	TRY(session_create(SESSION_BATCH, add_all_commands, target, &output, &session));

	struct bkt_error *error = NULL;
	for (size_t i = 0; i < target_thread_count(target) && !error; i++)
		error = print_thread_stack(session, target_thread_id(target, i));
	output_printf(&output, "\n");
	session_destroy(session);
	output_deinit(&output);
	return error;
}
