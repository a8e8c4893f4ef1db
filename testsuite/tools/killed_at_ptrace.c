/*
 * Preloaded, it kills its process after as many ptrace requests as $KILLED_AT_PTRACE says. The
 * process's threads start late, as they may on a busy machine.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define THREAD_DELAY_US 100000

/* The others change nothing that would outlast the tracer. */
static int changes_thread(enum __ptrace_request request)
{
	return request == PTRACE_SETREGS || request == PTRACE_SETSIGMASK ||
	       request == PTRACE_SYSCALL || request == PTRACE_CONT;
}

long ptrace(enum __ptrace_request request, ...)
{
	long (*real)(enum __ptrace_request, ...) = dlsym(RTLD_NEXT, "ptrace");
	const char *limit = getenv("KILLED_AT_PTRACE");
	static long count;
	va_list args;

	va_start(args, request);
	pid_t tid = va_arg(args, pid_t);
	void *address = va_arg(args, void *);
	void *data = va_arg(args, void *);
	va_end(args);

	long result = real(request, tid, address, data);
	if (limit && changes_thread(request) && ++count == strtol(limit, NULL, 10))
		raise(SIGKILL);
	return result;
}

struct start {
	void *(*run)(void *);
	void *argument;
};

static void *start_late(void *pointer)
{
	struct start start = *(struct start *)pointer;

	free(pointer);
	usleep(THREAD_DELAY_US);
	return start.run(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
		   void *argument)
{
	__typeof__(&pthread_create) real = dlsym(RTLD_NEXT, "pthread_create");
	struct start *start = malloc(sizeof(*start));

	*start = (struct start){ run, argument };
	return real(thread, attributes, start_late, start);
}
