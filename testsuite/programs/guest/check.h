/* The programs here check what they see of the machine, and end with 0 only if all was as native.
 */
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);            \
			_exit(1);                                                                  \
		}                                                                                  \
	} while (0)

#define PAGE 4096

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	CHECK(sigaction(signal, &action, NULL) == 0);
}

static inline greg_t *registers_in(void *context)
{
	return ((ucontext_t *)context)->uc_mcontext.gregs;
}

static inline void *map_page(void *address, int protection)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
	void *page = mmap(address, PAGE, protection, flags, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

/* mov eax, VALUE; ret */
static inline void write_function(void *code, uint8_t value)
{
	const uint8_t bytes[] = { 0xb8, value, 0, 0, 0, 0xc3 };

	memcpy(code, bytes, sizeof(bytes));
}

static inline int call(void *code)
{
	return ((int (*)(void))code)();
}

static inline long count_from(int argc, char **argv, long fallback)
{
	return argc > 1 ? atol(argv[1]) : fallback;
}

#endif
