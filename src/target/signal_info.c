#include "src/target/signal_info.h"

#include <string.h>

#include "replay/base/util.h"

#define NAMED(signal, description) [signal] = { #signal, description }

static const char prefix[] = "SIG";

static const struct signal_text texts[] = {
	NAMED(SIGHUP, "Hangup"),
	NAMED(SIGINT, "Interrupt"),
	NAMED(SIGQUIT, "Quit"),
	NAMED(SIGILL, "Illegal instruction"),
	NAMED(SIGTRAP, "Trace/breakpoint trap"),
	NAMED(SIGABRT, "Aborted"),
	NAMED(SIGBUS, "Bus error"),
	NAMED(SIGFPE, "Arithmetic exception"),
	NAMED(SIGKILL, "Killed"),
	NAMED(SIGUSR1, "User defined signal 1"),
	NAMED(SIGSEGV, "Segmentation fault"),
	NAMED(SIGUSR2, "User defined signal 2"),
	NAMED(SIGPIPE, "Broken pipe"),
	NAMED(SIGALRM, "Alarm clock"),
	NAMED(SIGTERM, "Terminated"),
	NAMED(SIGSTKFLT, "Stack fault"),
	NAMED(SIGCHLD, "Child status changed"),
	NAMED(SIGCONT, "Continued"),
	NAMED(SIGSTOP, "Stopped (signal)"),
	NAMED(SIGTSTP, "Stopped (user)"),
	NAMED(SIGTTIN, "Stopped (tty input)"),
	NAMED(SIGTTOU, "Stopped (tty output)"),
	NAMED(SIGURG, "Urgent I/O condition"),
	NAMED(SIGXCPU, "CPU time limit exceeded"),
	NAMED(SIGXFSZ, "File size limit exceeded"),
	NAMED(SIGVTALRM, "Virtual timer expired"),
	NAMED(SIGPROF, "Profiling timer expired"),
	NAMED(SIGWINCH, "Window size changed"),
	NAMED(SIGIO, "I/O possible"),
	NAMED(SIGPWR, "Power fail/restart"),
	NAMED(SIGSYS, "Bad system call"),
};

struct signal_text signal_text(int signal)
{
	struct signal_text text;

	if (signal > 0 && signal < (int)ARRAY_SIZE(texts))
		return texts[signal];
	snprintf(text.name, sizeof(text.name), "%s%d", prefix, signal);
	snprintf(text.description, sizeof(text.description), "Real-time event %d", signal);
	return text;
}

int signal_from_name(const char *name)
{
	size_t prefix_length = strlen(prefix);

	if (strncasecmp(name, prefix, prefix_length) == 0)
		name += prefix_length;
	for (int signal = 1; signal < NSIG; signal++) {
		struct signal_text text = signal_text(signal);

		if (strcasecmp(text.name + prefix_length, name) == 0)
			return signal;
	}
	return 0;
}

struct signal_policy signal_default_policy(int signal)
{
	static const int routine[] = {
		SIGALRM, SIGURG, SIGCHLD, SIGIO, SIGVTALRM, SIGPROF, SIGWINCH
	};
	/* The C library keeps the first real-time signals for its threads. */
	bool quiet = signal >= (int)ARRAY_SIZE(texts) && signal < SIGRTMIN;

	for (size_t i = 0; i < ARRAY_SIZE(routine); i++)
		quiet |= signal == routine[i];
	return (struct signal_policy){
		.stop = !quiet,
		.print = !quiet,
		.pass = signal != SIGINT && signal != SIGTRAP,
	};
}
