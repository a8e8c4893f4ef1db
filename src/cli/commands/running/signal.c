#include "src/cli/commands/running/signal.h"

#include <ctype.h>

#include "src/cli/base/number.h"
#include "src/cli/commands/running/move.h"
#include "src/cli/prompt/arguments.h"

enum action {
	ACTION_STOP,
	ACTION_NOSTOP,
	ACTION_PRINT,
	ACTION_NOPRINT,
	ACTION_PASS,
	ACTION_NOPASS,
	ACTION_IGNORE,
	ACTION_NOIGNORE,
	ACTION_ALL,
};

static const char *const actions[] = {
	"stop", "nostop", "print", "noprint", "pass", "nopass", "ignore", "noignore", "all", NULL,
};

static struct bkt_error *parse_signal(const char *text, int *ret)
{
	uint64_t number = signal_from_name(text);

	if (isdigit((unsigned char)*text))
		TRY(number_parse(text, &number));
	if (number >= NSIG || (!number && strcmp(text, "0") != 0))
		return error_new(BKT_ERROR_INVALID,
				 "Unrecognized signal \"%s\".  Use \"info signals\" for a list.",
				 text);
	*ret = (int)number;
	return NULL;
}

static void print_policies(struct session *session, const bool *chosen)
{
	output_printf(session->output, "Signal        Stop\tPrint\tPass to program\tDescription\n");
	for (int signal = 1; signal < NSIG; signal++) {
		struct signal_policy policy = session->target->signals[signal];
		struct signal_text text = signal_text(signal);

		if (!chosen || chosen[signal])
			output_printf(session->output, "%-13s %s\t%s\t%s\t\t%s\n", text.name,
				      policy.stop ? "Yes" : "No", policy.print ? "Yes" : "No",
				      policy.pass ? "Yes" : "No", text.description);
	}
}

static void apply(enum action action, struct signal_policy *policy)
{
	if (action == ACTION_STOP || action == ACTION_PRINT)
		policy->print = true;
	if (action == ACTION_NOPRINT)
		policy->print = false;
	if (action == ACTION_STOP || action == ACTION_NOSTOP || action == ACTION_NOPRINT)
		policy->stop = action == ACTION_STOP;
	if (action >= ACTION_PASS && action <= ACTION_NOIGNORE)
		policy->pass = action == ACTION_PASS || action == ACTION_NOIGNORE;
}

static struct bkt_error *handle_word(const char *word, bool *chosen, struct signal_policy *policies)
{
	size_t action = 0;
	int signal = 0;

	if (isdigit((unsigned char)*word) || strncasecmp(word, "SIG", strlen("SIG")) == 0 ||
	    (isupper((unsigned char)*word) && signal_from_name(word) &&
	     strcmp(word, "STOP") != 0)) {
		TRY(parse_signal(word, &signal));
		chosen[signal] = true;
		return NULL;
	}

	TRY(parse_choice(word, actions, &action));
	for (signal = 1; signal < NSIG; signal++) {
		chosen[signal] |= action == ACTION_ALL && signal != SIGINT && signal != SIGTRAP;
		if (chosen[signal])
			apply(action, &policies[signal]);
	}
	return NULL;
}

static struct bkt_error *handle(struct session *session, const struct command *command,
				const char *args)
{
	struct signal_policy policies[NSIG];
	bool chosen[NSIG] = { false };
	char word[SIGNAL_TEXT_SIZE];

	memcpy(policies, session->target->signals, sizeof(policies));
	while (*args) {
		next_word(&args, word, sizeof(word));
		TRY(handle_word(word, chosen, policies));
	}
	if (!memchr(chosen + 1, true, NSIG - 1))
		return error_new(BKT_ERROR_INVALID, "Argument required (signal to handle).");

	memcpy(session->target->signals, policies, sizeof(policies));
	if (session_is_chatty(session))
		print_policies(session, chosen);
	return NULL;
}

static struct bkt_error *info_signals(struct session *session, const struct command *command,
				      const char *args)
{
	bool chosen[NSIG] = { false };
	int signal = 0;

	if (*args)
		TRY(parse_signal(args, &signal));
	chosen[signal] = true;
	print_policies(session, *args ? chosen : NULL);
	return NULL;
}

static struct bkt_error *continue_with_signal(struct session *session,
					      const struct command *command, const char *args)
{
	struct target *target = session->target;
	struct move move = { MOVE_CONTINUE, FORWARD, .replaces_signal = true };

	if (!*args)
		return error_new(BKT_ERROR_INVALID, "Argument required (signal number).");
	TRY(parse_signal(args, &move.signal));
	if (!target_move_is_live(target, FORWARD))
		return error_new(BKT_ERROR_INVALID, "Cannot send a signal while replaying.");
	return move_and_report(session, move);
}

const struct command signal_commands[] = {
	{ "handle", "SIGNAL... ACTION...", handle,
	  "Say what happens when the program gets a signal.\n"
	  "SIGNAL is a name, a number or \"all\". The actions are stop, print and pass,\n"
	  "and nostop, noprint and nopass.",
	  NO_REPEAT, .choices = actions },
	{ "info signals", "[SIGNAL]", info_signals, "Show what happens for each signal." },
	{ "signal", "SIGNAL", continue_with_signal,
	  "Continue with this signal; 0 withholds the one that stopped the thread.", NO_REPEAT },
	{ 0 },
};
