/*
 * Usage: library_host TRACE ADDRESS NUMBER. From that instruction on, it reads values through
 * libbacktrail, each time on a new thread, while it has a child and a SIGCHLD handler of its own.
 * It deletes TRACE once it is open.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <backtrail.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t child_signals;
static struct bkt_cursor *cursor;
static uint64_t address;

static void count_signal(int number)
{
	child_signals += number == SIGCHLD;
}

static void check(struct bkt_error *error)
{
	if (!error)
		return;
	printf("error: %s\n", bkt_error_message(error));
	exit(1);
}

/* Returns NULL after the last. */
static void *print_next_write(void *token)
{
	const struct bkt_write *write;
	const struct bkt_value *value;
	double vector;

	check(bkt_cursor_find_write(cursor, BKT_FORWARD, address, address + 8, &write));
	if (!write)
		return NULL;
	if (write->unavailable) {
		printf("lost: %s\n", write->unavailable);
		return token;
	}
	printf("%" PRIu32 " %" PRIu64 " %#" PRIx64, write->thread_id, write->number,
	       write->value->number);
	check(bkt_cursor_register(cursor, "rdi", &value));
	printf(" %#" PRIx64, value->number);
	check(bkt_cursor_register(cursor, "xmm0", &value));
	assert(value->size == 16);
	memcpy(&vector, value->bytes, sizeof(vector));
	printf(" %g\n", vector);
	return token;
}

static void print_memory(uint64_t start, size_t size)
{
	const struct bkt_value *value;

	check(bkt_cursor_memory(cursor, start, size, &value));
	assert((value->size < size) == (value->unavailable != NULL));
	printf("%s: %s\n", value->size ? "some" : "none",
	       value->unavailable ? value->unavailable : "whole");
}

int main(int argc, char **argv)
{
	const struct bkt_value *value;
	struct bkt_trace *trace;
	sigset_t blocked;
	siginfo_t info;
	int status;

	assert(argc == 4);
	address = strtoull(argv[2], NULL, 0);
	signal(SIGCHLD, count_signal);

	pid_t child = fork();
	if (!child)
		_exit(7);
	waitid(P_PID, child, &info, WEXITED | WNOWAIT);

	check(bkt_trace_open(argv[1], NULL, &trace));
	unlink(argv[1]);
	check(bkt_cursor_create(trace, 1, &cursor));
	check(bkt_cursor_seek(cursor, strtoull(argv[3], NULL, 0)));
	print_memory(address, 8);
	print_memory(8, 8);
	print_memory(address, SIZE_MAX);
	for (void *more = bkt_trace_has_values(trace) ? trace : NULL; more;) {
		pthread_t thread;

		pthread_create(&thread, NULL, print_next_write, more);
		pthread_join(thread, &more);
	}

	struct bkt_error *error = bkt_cursor_register(cursor, "nothing", &value);
	puts(error ? bkt_error_message(error) : value->unavailable);
	assert(wait(&status) == child && WEXITSTATUS(status) == 7);
	assert(waitpid(-1, &status, WNOHANG | __WALL) < 0 && errno == ECHILD);
	bkt_cursor_destroy(cursor);
	bkt_trace_close(trace);

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	assert(child_signals == 1 && !sigismember(&blocked, SIGCHLD));
	assert(signal(SIGCHLD, SIG_DFL) == count_signal);
	return 0;
}
