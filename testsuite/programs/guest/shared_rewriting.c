/* Another thread, a child that shares the memory and a forked one each rewrite code that has run.
 */
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>

#define VALUES 20

static uint8_t *page;
static atomic_int written, seen;

static void *rewrite(void *unused)
{
	for (int value = 1; value <= VALUES; value++) {
		page[1] = value;
		written = value;
		while (seen != value)
			sched_yield();
	}
	return unused;
}

static void by_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, rewrite, NULL) == 0);
	for (int value = 1; value <= VALUES; value++) {
		/* This goes on running the code while it is written. */
		while (written != value) {
			CHECK(call(page) >= value - 1);
			sched_yield();
		}
		CHECK(call(page) == value);
		seen = value;
	}
	CHECK(pthread_join(thread, NULL) == 0);
}

static void await(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void by_children(void)
{
	pid_t child = fork();

	if (!child) {
		page[1] = 1;
		_exit(call(page) != 1);
	}
	await(child);
	CHECK(call(page) == 0);

	child = vfork();
	if (!child) {
		page[1] = 2;
		_exit(0);
	}
	await(child);
	CHECK(call(page) == 2);
}

int main(void)
{
	void (*const ways[])(void) = { by_thread, by_children };

	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++) {
		page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
		write_function(page, 0);
		CHECK(call(page) == 0);
		ways[i]();
	}
	return 0;
}
