/*
 * Preloaded, it kills its process after as many ptrace requests as $KILLED_AT_PTRACE says, or the
 * traced one after $KILLS_AT_PTRACE. In the first case threads start late, as on a busy machine.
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

static long number_in(const char *variable)
{
	return strtol(getenv(variable) ?: "0", NULL, 10);
}

long ptrace(enum __ptrace_request request, ...)
{
	long (*real)(enum __ptrace_request, ...) = dlsym(RTLD_NEXT, "ptrace");
	static long count;
	va_list args;

	va_start(args, request);
	pid_t tid = va_arg(args, pid_t);
	void *address = va_arg(args, void *);
	void *data = va_arg(args, void *);
	va_end(args);

	long result = real(request, tid, address, data);
	if (!changes_thread(request))
		return result;
	count++;
	if (count == number_in("KILLED_AT_PTRACE"))
		raise(SIGKILL);
	if (count == number_in("KILLS_AT_PTRACE"))
		kill(tid, SIGKILL);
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
	if (number_in("KILLED_AT_PTRACE"))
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
