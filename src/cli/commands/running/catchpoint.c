#include "src/cli/commands/running/catchpoint.h"

#include <ctype.h>

#include "src/cli/base/number.h"
#include "src/cli/prompt/arguments.h"
#include "src/target/execution/catch.h"
#include "src/target/program.h"

enum {
	/* In a command's variant, beside its enum caught_event. */
	TEMPORARY = 1 << 8,
	MAX_SYSCALL_NAME = 64,
};

static const char *const event_names[] = {
	[CAUGHT_FORK] = "fork",
	[CAUGHT_VFORK] = "vfork",
	[CAUGHT_EXEC] = "exec",
	[CAUGHT_SYSCALL] = "syscall",
};

static const char *const fork_modes[] = { "parent", "child", NULL };

static struct bkt_error *parse_syscall(struct session *session, const char *word, uint32_t *ret)
{
	uint64_t number;

	if (target_find_syscall(word, ret))
		return NULL;
	if (!isdigit((unsigned char)*word))
		return error_new(BKT_ERROR_INVALID, "Unknown syscall name '%s'.", word);
	TRY(number_parse(word, &number));
	if (number > INT32_MAX)
		return error_new(BKT_ERROR_INVALID, "Unknown syscall number '%s'.", word);
	*ret = (uint32_t)number;
	if (!target_syscall_name(*ret))
		output_notice(session->output,
			      "warning: The number '%u' does not represent a known syscall.", *ret);
	return NULL;
}

static void announce(struct output *output, const struct breakpoint *catchpoint)
{
	const u32_vector *syscalls = &catchpoint->catches.syscalls;
	bool is_any = catchpoint->catches.event == CAUGHT_SYSCALL && !syscalls->count;

	output_printf(output, "Catchpoint %u (%s%s%s", catchpoint->number, is_any ? "any " : "",
		      event_names[catchpoint->catches.event], syscalls->count > 1 ? "s" : "");
	vector_for_each(number, syscalls) {
		if (target_syscall_name(*number))
			output_printf(output, " '%s' [%u]", target_syscall_name(*number), *number);
		else
			output_printf(output, " %u", *number);
	}
	output_printf(output, ")\n");
}

static struct bkt_error *set_catchpoint(struct session *session, const struct command *command,
					const char *args)
{
	CLEANUP(breakpoint_deinit) struct breakpoint wanted = { .kind = KIND_CATCHPOINT };
	struct breakpoint *catchpoint;

	if (session->target->is_saved)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "Catchpoints stop only a running process, not a replay.");
	wanted.temporary = command->variant & TEMPORARY;
	wanted.catches.event = command->variant & ~TEMPORARY;
	while (*args) {
		char word[MAX_SYSCALL_NAME];
		uint32_t number = 0;

		next_word(&args, word, sizeof(word));
		TRY(parse_syscall(session, word, &number));
		TRY(vector_push(&wanted.catches.syscalls, number));
	}
	TRY(breakpoints_add(&session->target->breakpoints, &wanted, &catchpoint));
	announce(session->output, catchpoint);
	return NULL;
}

static void print_syscall(struct output *output, uint32_t number)
{
	if (target_syscall_name(number))
		output_printf(output, "%s", target_syscall_name(number));
	else
		output_printf(output, "%u", number);
}

void print_catchpoint_hit(struct session *session, const struct move_result *result)
{
	struct output *output = session->output;
	enum caught_event event = result->hit.event;

	output_printf(output, "%s %u (",
		      result->hit.temporary ? "Temporary catchpoint" : "Catchpoint",
		      result->hit.number);
	if (event == CAUGHT_EXEC) {
		AUTO_FREE char *path = target_running_program(session->target);

		output_printf(output, "exec'd ");
		output_styled(output, STYLE_FILE, "%s", path ?: "??");
	} else if (event == CAUGHT_FORK || event == CAUGHT_VFORK) {
		output_printf(output, "%sed process %d", event_names[event], result->value);
	} else {
		output_printf(output, "%s syscall ",
			      event == CAUGHT_SYSCALL ? "call to" : "returned from");
		print_syscall(output, (uint32_t)result->value);
	}
	output_printf(output, "), ");
}

void print_caught_event(struct output *output, const struct breakpoint *catchpoint)
{
	const u32_vector *syscalls = &catchpoint->catches.syscalls;

	output_printf(output, "                   %s", event_names[catchpoint->catches.event]);
	if (catchpoint->catches.event == CAUGHT_SYSCALL) {
		output_printf(output, "%s \"%s", syscalls->count > 1 ? "s" : "",
			      syscalls->count ? "" : "<any syscall>");
		for (size_t i = 0; i < syscalls->count; i++) {
			output_printf(output, "%s", i ? ", " : "");
			print_syscall(output, syscalls->items[i]);
		}
		output_printf(output, "\"");
	} else if (catchpoint->catches.last_child) {
		output_printf(output, ", process %d", catchpoint->catches.last_child);
	} else if (catchpoint->text) {
		output_printf(output, ", program \"");
		output_styled(output, STYLE_FILE, "%s", catchpoint->text);
		output_printf(output, "\"");
	}
	output_printf(output, "\n");
}

static struct bkt_error *set_fork_mode(struct session *session, const struct command *command,
				       const char *args)
{
	size_t choice;

	TRY(parse_choice(args, fork_modes, &choice));
	session->target->follows_child = choice;
	return NULL;
}

static struct bkt_error *show_fork_mode(struct session *session, const struct command *command,
					const char *args)
{
	output_printf(session->output,
		      "Debugger response to a program call of fork or vfork is \"%s\".\n",
		      fork_modes[session->target->follows_child]);
	return NULL;
}

const struct command catchpoint_commands[] = {
	{ "catch fork", NULL, set_catchpoint, "Stop when the program has forked.", NO_REPEAT,
	  CAUGHT_FORK },
	{ "catch vfork", NULL, set_catchpoint,
	  "Stop when the program calls vfork, as posix_spawn and system do.", NO_REPEAT,
	  CAUGHT_VFORK },
	{ "catch exec", NULL, set_catchpoint, "Stop at the start of each new program.", NO_REPEAT,
	  CAUGHT_EXEC },
	{ "catch syscall", "[NAME|NUMBER...]", set_catchpoint,
	  "Stop at the entry to these system calls, or to any, and at the return.", NO_REPEAT,
	  CAUGHT_SYSCALL },
	{ "tcatch fork", NULL, set_catchpoint, NULL, NO_REPEAT, CAUGHT_FORK | TEMPORARY },
	{ "tcatch vfork", NULL, set_catchpoint, NULL, NO_REPEAT, CAUGHT_VFORK | TEMPORARY },
	{ "tcatch exec", NULL, set_catchpoint, NULL, NO_REPEAT, CAUGHT_EXEC | TEMPORARY },
	{ "tcatch syscall", "[NAME|NUMBER...]", set_catchpoint, NULL, NO_REPEAT,
	  CAUGHT_SYSCALL | TEMPORARY },
	{ "set follow-fork-mode", "parent|child", set_fork_mode,
	  "Which process is debugged after a fork or vfork. The other runs untraced.\n"
	  "A recording goes on in the child, with a new history.",
	  NO_REPEAT, .choices = fork_modes },
	{ "show follow-fork-mode", NULL, show_fork_mode },
	{ 0 },
};
