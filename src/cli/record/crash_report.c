#include "src/cli/record/crash_report.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/commands/recording/call_overview.h"
#include "src/cli/commands/recording/insn_history.h"
#include "src/cli/commands/table.h"
#include "src/cli/prompt/print.h"

enum {
	REPORTED_FRAMES = MOMENT_FRAMES,
	REGISTERS_PER_LINE = 3,
	REPORTED_CALLS = 10,
	REPORTED_INSNS = 6,
};

static void print_heading(struct session *session, const char *text)
{
	output_printf(session->output, "\n");
	output_styled(session->output, STYLE_TITLE, "%s", text);
	output_printf(session->output, "\n");
}

static void print_signal(struct session *session, const char *verb, int signal)
{
	struct signal_text text = signal_text(signal);

	output_styled(session->output, STYLE_ALERT, "%s %s, %s", verb, text.name, text.description);
}

/* Whether the process was killed there and then, or by the same signal once it was handled. */
static bool is_plain_crash(const struct crash *crash)
{
	return !crash->moment || (crash->moment->kind == MOMENT_SIGNAL &&
				  crash->moment->siginfo.si_signo == crash->signal);
}

static void print_event(struct session *session, const struct crash *crash)
{
	const struct moment *moment = crash->moment;

	if (is_plain_crash(crash))
		print_signal(session, "was killed by", crash->signal);
	else if (moment->kind == MOMENT_SIGNAL)
		print_signal(session, "got", moment->siginfo.si_signo);
	else if (moment->kind == MOMENT_CHOSEN)
		output_styled(session->output, STYLE_ALERT, "reached %s", moment->name);
	else
		output_styled(session->output, STYLE_ALERT, "%s",
			      moment->kind == MOMENT_SANITIZER ? "had a sanitizer's report"
							       : "panicked");
}

static void print_headline(struct session *session, const struct crash *crash)
{
	struct target *target = session->target;
	struct output *output = session->output;
	struct thread_info thread;

	target_thread_info(target, target->thread, &thread);
	output_styled(output, STYLE_ALERT, "backtrail: %s (process %d) ", crash->program,
		      thread.pid);
	print_event(session, crash);
	if (target_thread_count(target) > 1)
		output_printf(output, ", in thread %u \"%s\"", thread.id, thread.name);
	if (!is_plain_crash(crash) && crash->signal)
		output_printf(output, ", and was then killed by %s",
			      signal_text(crash->signal).name);
	else if (!is_plain_crash(crash) && crash->status >= 0)
		output_printf(output, ", and then exited with status %d", crash->status);
	output_printf(output, ".\n");
}

static const char *fault_cause(const siginfo_t *info)
{
	if (info->si_signo != SIGSEGV)
		return "";
	if (info->si_code == SEGV_MAPERR)
		return ", where nothing is mapped";
	return info->si_code == SEGV_ACCERR ? ", which may not be accessed in that way" : "";
}

/* For an address that cannot exist, the kernel sends the signal as SI_KERNEL and gives none. */
static void print_origin(struct session *session, const siginfo_t *info)
{
	struct output *output = session->output;
	bool is_access = info->si_signo == SIGSEGV || info->si_signo == SIGBUS;
	bool was_sent =
		info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE;

	if (was_sent && info->si_pid == target_pid(session->target))
		output_printf(output, "The process sent the signal to itself.\n");
	else if (was_sent)
		output_printf(output, "The signal was sent by process %d, of user %u.\n",
			      info->si_pid, info->si_uid);
	else if (is_access && info->si_code > 0 && info->si_code != SI_KERNEL)
		output_printf(output, "The faulting address is 0x%" PRIxPTR "%s.\n",
			      (uintptr_t)info->si_addr, fault_cause(info));
}

static void print_registers(struct session *session, const struct registers *registers)
{
	const struct arch *arch = arch_of(session->target->trace->isa);
	unsigned printed = 0;

	if (!registers->known)
		return;
	print_heading(session, "Registers:");
	/* The flags follow the PC. Those after them seldom matter. */
	for (unsigned i = 0; i < MIN(arch->pc_register + 2, arch->register_count); i++) {
		if (!(registers->known >> i & 1))
			continue;
		if (printed && printed % REGISTERS_PER_LINE == 0)
			output_printf(session->output, "\n");
		printed++;
		output_printf(session->output, " %6s ", arch->register_names[i]);
		print_padded_address(session, registers->values[i]);
	}
	output_printf(session->output, "\n");
}

static void print_bad_return(struct session *session, const struct stack_frame *frame)
{
	output_printf(session->output, "The return from ");
	output_styled(session->output, STYLE_FUNCTION, "%s", shown_frame_name(session, frame));
	output_printf(session->output, " went wrong: its return address was overwritten.\n");
}

/* A return to an address that cannot exist faults on the instruction itself. */
static bool faulted_on_return(const struct entry *entry, int signal)
{
	struct insn insn;

	return (signal == SIGSEGV || signal == SIGBUS) && entry->kind == ENTRY_INSN &&
	       insn_decode(entry->isa, entry->address, entry->code, entry->size, &insn) &&
	       insn.kind == INSN_RETURN;
}

static void print_bad_transfer(struct session *session, const struct stack *stack,
			       const struct entry *next, int signal)
{
	if (stack->returned_badly && stack->frames.count > 1)
		print_bad_return(session, &stack->frames.items[1]);
	else if (stack->followed_bad_pointer && stack->frames.count > 1)
		print_bad_pointer(session, stack);
	else if (faulted_on_return(next, signal))
		print_bad_return(session, &stack->frames.items[0]);
}

static struct bkt_error *print_final_stack(struct session *session, struct cursor end,
					   const struct entry *next, const struct crash *crash)
{
	struct target *target = session->target;
	const struct stack *unwound = crash->moment ? &crash->moment->stack : NULL;
	CLEANUP(stack_deinit) struct stack stack = { 0 };

	TRY(stack_build(target, REPORTED_FRAMES, &stack));
	print_bad_transfer(session, &stack, next,
			   trace_find_thread(target->trace, target->thread)->signal);

	bool lacks_callers = stack_lacks_callers(&stack, end.history);
	if ((lacks_callers || stack.stop == STACK_BEHIND_GAP) && unwound &&
	    !unwound->from_history && unwound->frames.count >= stack.frames.count) {
		print_heading(session, "Call stack:");
		return print_stack(session, unwound, 0);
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

static struct bkt_error *print_last_calls(struct session *session, struct cursor end)
{
	print_heading(session, "Last calls in the program's own code:");
	return print_calls_before(session, end.number, REPORTED_CALLS);
}

static struct bkt_error *print_last_insns(struct session *session, struct cursor end,
					  const struct entry *next)
{
	uint64_t count = MIN(REPORTED_INSNS, end.number - history_stats(end.history).first);

	print_heading(session, "Last instructions:");
	TRY(print_recorded_insns(session, (struct cursor){ end.history, end.number - count },
				 end.number));
	if (next->kind != ENTRY_INSN)
		return NULL;

	struct code_location place = { next->address, next->mapping };
	output_printf(session->output, "\t=> ");
	if (next->size) {
		print_insn(session, (struct insn_layout){ .pads_address = true }, place, next->isa,
			   next->code, next->size);
	} else {
		print_padded_address(session, place.address);
		output_printf(session->output, ":\t(no code here)\n");
	}
	return NULL;
}

static struct bkt_error *print_end(struct session *session, const struct crash *crash)
{
	struct cursor end;
	struct entry next;

	if (crash->moment && (crash->moment->number || !is_plain_crash(crash)))
		output_printf(
			session->output,
			"The history of that moment was not kept. What follows is the end.\n");
	TRY(target_cursor(session->target, &end));
	if (history_is_empty(end.history)) {
		output_printf(session->output,
			      "The thread did not run in the part that was kept.\n");
		return NULL;
	}
	TRY(cursor_read(end, &next));
	TRY(print_final_stack(session, end, &next, crash));
	TRY(print_last_calls(session, end));
	return print_last_insns(session, end, &next);
}

static struct bkt_error *print_moment(struct session *session, const struct moment *moment,
				      struct cursor at)
{
	const struct stack *stack = &moment->stack;

	if (stack->frames.count) {
		print_bad_transfer(session, stack, &moment->next,
				   moment->kind == MOMENT_SIGNAL ? moment->siginfo.si_signo : 0);
		print_heading(session, stack->from_history ? "Call stack, from the history:"
							   : "Call stack:");
		TRY(print_stack(session, stack, 0));
	}
	if (at.number == history_stats(at.history).first)
		return NULL;
	TRY(print_last_calls(session, at));
	return print_last_insns(session, at, &moment->next);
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

/* POSITION is 0 for the end. */
static void print_replay_command(struct session *session, const char *path, uint64_t position)
{
	AUTO_FREE char *quoted = quote_for_pasting(path);
	struct output *output = session->output;

	if (!quoted)
		return;
	print_heading(session, position ? "To step backwards from there:"
					: "To step backwards from the crash:");
	/* Only GDB can show variables. */
	output_printf(output, "  backtrail %s ",
		      target_has_values(session->target) ? "gdb" : "replay");
	if (position && target_thread_count(session->target) > 1)
		output_printf(output, "-ex 'thread %u' ", session->target->thread);
	if (position)
		output_printf(output, "-ex 'record goto %" PRIu64 "' ", position);
	output_printf(output, "%s%s\n", *path == '-' ? "./" : "", quoted);
}

static struct bkt_error *print_earlier_panic(struct session *session, const struct crash *crash)
{
	const struct moment *panic = crash->earlier;
	uint64_t position = panic && panic->kind ? moment_position(panic, session->target) : 0;

	if (!position || !crash->moment || crash->moment->kind != MOMENT_RUST_PANIC)
		return NULL;
	TRY(target_select_thread(session->target, panic->thread));
	output_printf(session->output, "\n");
	output_styled(session->output, STYLE_ALERT,
		      "Before that, thread %u had panicked:", panic->thread);
	output_printf(session->output, "\n");

	struct bkt_error *error = print_stack(session, &panic->stack, 0);

	if (crash->path)
		print_replay_command(session, crash->path, position);
	error_free(target_select_thread(session->target, crash->moment->thread));
	return error;
}

struct bkt_error *crash_report(const struct crash *crash, struct target *target)
{
	struct session *session;
	struct output output;

	vector_for_each(thread, &target->trace->threads) {
		if ((*thread)->signal)
			TRY(target_select_thread(target, (*thread)->id));
	}
	if (crash->moment && trace_find_thread(target->trace, crash->moment->thread))
		TRY(target_select_thread(target, crash->moment->thread));
	output_init(&output, stderr);
	TRY(session_create(SESSION_BATCH, add_all_commands, target, &output, &session));
	session_report(session, session_make_readable(session));
	print_headline(session, crash);
	if (crash->moment && crash->moment->kind == MOMENT_SIGNAL)
		print_origin(session, &crash->moment->siginfo);

	const struct trace_thread *thread = trace_find_thread(target->trace, target->thread);
	struct cursor at;
	bool is_frozen = crash->moment && moment_cursor(crash->moment, target, &at);
	struct bkt_error *error =
		is_frozen ? print_moment(session, crash->moment, at) : print_end(session, crash);
	if (crash->moment || thread)
		print_registers(session,
				crash->moment ? &crash->moment->registers : &thread->registers);
	if (crash->path)
		print_replay_command(session, crash->path,
				     is_frozen ? moment_position(crash->moment, target) : 0);
	if (!error)
		error = print_earlier_panic(session, crash);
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
	session_report(session, session_make_readable(session));

	struct bkt_error *error = NULL;
	for (size_t i = 0; i < target_thread_count(target) && !error; i++)
		error = print_thread_stack(session, target_thread_id(target, i));
	output_printf(&output, "\n");
	session_destroy(session);
	output_deinit(&output);
	return error;
}
