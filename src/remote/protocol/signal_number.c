#include "src/remote/protocol/signal_number.h"

#include <signal.h>

#include "replay/base/util.h"

enum {
	FIRST_REAL_TIME = 32,
	LAST_REAL_TIME = 64,
	PROTOCOL_SIGNAL_33 = 45,
	PROTOCOL_SIGNAL_32 = 77,
	PROTOCOL_SIGNAL_64 = 78,
	PROTOCOL_UNKNOWN = 143,
};

static const uint8_t protocol_numbers[] = {
	[SIGHUP] = 1,   [SIGINT] = 2,    [SIGQUIT] = 3,  [SIGILL] = 4,   [SIGTRAP] = 5,
	[SIGABRT] = 6,  [SIGFPE] = 8,    [SIGKILL] = 9,  [SIGBUS] = 10,  [SIGSEGV] = 11,
	[SIGSYS] = 12,  [SIGPIPE] = 13,  [SIGALRM] = 14, [SIGTERM] = 15, [SIGURG] = 16,
	[SIGSTOP] = 17, [SIGTSTP] = 18,  [SIGCONT] = 19, [SIGCHLD] = 20, [SIGTTIN] = 21,
	[SIGTTOU] = 22, [SIGIO] = 23,    [SIGXCPU] = 24, [SIGXFSZ] = 25, [SIGVTALRM] = 26,
	[SIGPROF] = 27, [SIGWINCH] = 28, [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGPWR] = 32,
};

unsigned signal_to_protocol(int signal)
{
	if (signal == 0)
		return 0;
	if (signal == FIRST_REAL_TIME)
		return PROTOCOL_SIGNAL_32;
	if (signal == LAST_REAL_TIME)
		return PROTOCOL_SIGNAL_64;
	if (signal > FIRST_REAL_TIME && signal < LAST_REAL_TIME)
		return PROTOCOL_SIGNAL_33 + (signal - FIRST_REAL_TIME - 1);
	if (signal > 0 && (size_t)signal < ARRAY_SIZE(protocol_numbers) && protocol_numbers[signal])
		return protocol_numbers[signal];
	return PROTOCOL_UNKNOWN;
}

int signal_from_protocol(uint64_t number)
{
	for (int signal = 1; signal <= LAST_REAL_TIME; signal++) {
		if (signal_to_protocol(signal) == number)
			return signal;
	}
	return 0;
}
