#include "src/cli/crash_report.h"

#include "src/cli/print.h"

enum {
	REPORTED_FRAMES = 16,
	REPORTED_CALLS = 10,
	REPORTED_INSNS = 6,
};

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

static struct bkt_error *print_call_stack(struct session *session, struct cursor end, int signal)
{
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(stack_build(session->target, REPORTED_FRAMES, &stack));
	if (stack.went_astray && stack.frames.count > 1)
		print_bad_return(session, &stack.frames.items[1]);
	else if (faulted_on_return(session->target, end, signal))
		print_bad_return(session, &stack.frames.items[0]);

	print_heading(session, "Call stack, from the history:");
	if (stack.stop != STACK_UNAVAILABLE)
		return print_stack(session, &stack, 0);

	stack.stop = STACK_WHOLE;
	TRY(print_stack(session, &stack, 0));
	if (history_stats(end.history).loss != HISTORY_WHOLE &&
	    strcmp(vector_last(&stack.frames)->name, "main") != 0)
		output_printf(
			session->output,
			"(Further callers are older than what was kept; --all keeps them.)\n");
	return NULL;
}

static struct bkt_error *print_last_calls(struct session *session)
{
	print_heading(session, "Last calls in the program's own code:");
	session->preferences.call_history_size = REPORTED_CALLS;
	return session_run(session, "record function-call-history /clu -");
}

static struct bkt_error *print_last_insns(struct session *session, struct cursor end)
{
	struct entry next;

	print_heading(session, "Last instructions:");
	session->preferences.insn_history_size = REPORTED_INSNS;
	TRY(session_run(session, "record instruction-history /p -"));
	TRY(cursor_read(end, &next));
	if (next.kind != ENTRY_INSN)
		return NULL;

	struct place place = { next.address, next.mapping };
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

static struct bkt_error *print_history(struct session *session, int signal)
{
	struct cursor end;

	TRY(target_need_history(session->target, &end));
	TRY(print_call_stack(session, end, signal));
	TRY(print_last_calls(session));
	return print_last_insns(session, end);
}

struct bkt_error *crash_report(struct target *target, const char *program, int signal,
			       const char *path)
{
	AUTO_FREE char *quoted = path ? shell_quote(path) : NULL;
	struct session *session;
	struct output output;

	vector_for_each(thread, &target->trace->threads) {
		if ((*thread)->signal)
			TRY(target_select_thread(target, (*thread)->id));
	}
	output_init(&output, stderr);
	TRY(session_create(SESSION_BATCH, target, &output, &session));
	print_headline(session, program, signal);

	struct bkt_error *error = print_history(session, signal);
	if (quoted) {
		print_heading(session, "To step backwards from the crash:");
		output_printf(&output, "  backtrail replay %s%s\n", *path == '-' ? "./" : "",
			      quoted);
	}
	session_destroy(session);
	output_deinit(&output);
	return error;
}
