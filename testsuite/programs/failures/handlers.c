/* Like most crash reporters, these handlers run for longer than the ring remembers. */
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	HANDLER_STATUS = 70,
	OWN_STATUS = 3,
	MANY_FAULTS = 2000,
};

static const char *how;
static int frames = 100000;
static sigjmp_buf recovery;

static int is(const char *name)
{
	return strcmp(how, name) == 0;
}

static void fill_ring(void)
{
	char line[64];

	for (int i = 0; i < frames; i++)
		snprintf(line, sizeof(line), "frame %d of %s", i, how);
}

static void report(int signal_number)
{
	fill_ring();
	signal(signal_number, SIG_DFL);
	if (is("raise"))
		raise(signal_number);
	else if (is("abort"))
		abort();
	else if (!is("return") && !is("assert"))
		_exit(HANDLER_STATUS);
}

static void recover(int signal_number)
{
	siglongjmp(recovery, signal_number);
}

static int culprit(int *pointer)
{
	assert(!is("assert"));
	return *pointer;
}

static void *fault_in_thread(void *pointer)
{
	culprit(pointer);
	return NULL;
}

static void *exit_in_thread(void *unused)
{
	exit(OWN_STATUS);
}

static void survive(int count)
{
	signal(SIGSEGV, recover);
	for (volatile int i = 0; i < count; i++) {
		if (!sigsetjmp(recovery, 1))
			*(volatile int *)sizeof(int) = 0;
	}
}

static void give_up(void)
{
	fill_ring();
	exit(OWN_STATUS);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	how = argv[1];
	if (argc > 2)
		frames = atoi(argv[2]);
	if (is("survive") || is("survive-many"))
		survive(is("survive") ? 1 : MANY_FAULTS);
	if (is("survive") || is("survive-many") || is("give-up"))
		give_up();
	signal(SIGSEGV, report);
	if (is("assert"))
		signal(SIGABRT, report);
	if (!is("thread") && !is("thread-exits"))
		return culprit(NULL);
	pthread_create(&thread, NULL, is("thread") ? fault_in_thread : exit_in_thread, NULL);
	return pthread_join(thread, NULL);
}
