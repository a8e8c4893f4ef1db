/* One thread notes a count and then faults, while others are waiting to raise the count. */
#include <pthread.h>
#include <unistd.h>

volatile long count;
volatile long count_at_fault;
int *volatile nowhere;

static void *raise_count(void *argument)
{
	for (;;) {
		count++;
		usleep(1);
	}
	return argument;
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, raise_count, NULL);
	while (count < 30)
		continue;
	for (volatile int i = 0; i < 300000; i++)
		continue;
	count_at_fault = count;
	*nowhere = 1;
	return 0;
}
