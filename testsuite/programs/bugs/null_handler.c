/* A crash handler prints a backtrace, and exits. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct logger {
	int written;
};

struct logger *logger;

static void on_crash(int number)
{
	void *frames[16];

	backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
	_exit(128 + number);
}

__attribute__((noinline)) void close_log(void)
{
	free(logger);
	logger = NULL; /* cause */
}

__attribute__((noinline)) void log_line(const char *text)
{
	logger->written += puts(text);
}

int main(void)
{
	signal(SIGSEGV, on_crash);
	logger = calloc(1, sizeof(*logger));
	log_line("starting");
	close_log();
	log_line("stopped");
	return 0;
}
