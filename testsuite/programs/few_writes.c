/* Writes one variable from a loop, from another thread, and by a system call that waits. */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

volatile uint64_t watched;
static int ends[2];

__attribute__((noinline)) void store(uint64_t value, double passed_in_xmm0)
{
	watched = value;
}

static void *other_thread(void *unused)
{
	uint64_t sent = 0x55;

	store(0x44, 4.5);
	return (void *)write(ends[1], &sent, sizeof(sent));
}

int main(void)
{
	pthread_t thread;

	for (int i = 1; i <= 3; i++)
		store(0x11 * i, i + 0.5);
	if (pipe(ends) || pthread_create(&thread, NULL, other_thread, NULL))
		return 1;
	if (read(ends[0], (void *)&watched, sizeof(watched)) < 0)
		return 1;
	return pthread_join(thread, NULL);
}
