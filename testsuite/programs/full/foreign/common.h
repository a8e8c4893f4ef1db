/* These programs print what they read, with saw(), and tests look for the same in a replay. */
#include "../memory/common.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

/* The exit status where the kernel refuses what a program is about. */
#define SKIPPED 77

__attribute__((noinline)) static void saw(unsigned long value)
{
	printf("%#lx\n", value);
}

static inline unsigned long random_word(void)
{
	return __builtin_ia32_rdtsc() * 0x9e3779b97f4a7c15 | 1;
}

/* Another process keeps storing to COUNT words, which nothing in this one could predict. */
static inline pid_t start_writer(volatile unsigned long *words, int count)
{
	pid_t writer = fork();

	if (writer != 0)
		return writer;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		for (int i = 0; i < 100 * count; i++)
			words[i % count] = random_word();
		usleep(100);
	}
}

static inline void stop_writer(pid_t writer)
{
	kill(writer, SIGKILL);
	waitpid(writer, NULL, 0);
}

/* Waits for the word to change, a few times. */
static inline void watch_word(const volatile unsigned long *word)
{
	unsigned long last = 0;

	for (int i = 0; i < 4; i++) {
		for (unsigned long old = last; (last = *word) == old;)
			usleep(100);
		saw(last);
		await_checkpoint();
	}
}

static inline void watch_writer(void *written, const void *read)
{
	pid_t writer = start_writer(written, 1);

	watch_word(read);
	stop_writer(writer);
}
