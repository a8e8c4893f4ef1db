/* A thread registers its rseq area, having seen before a recorder came that this works. */
#include <pthread.h>
#include <stdio.h>
#include <sys/rseq.h>

static void *nothing(void *argument)
{
	return argument;
}

int main(void)
{
	volatile struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	unsigned cpu = area->cpu_id;
	pthread_t thread;

	puts("ready");
	fflush(stdout);
	getchar();
	/* pthread_create() goes by this, and might have read it just before. */
	area->cpu_id = cpu;
	pthread_create(&thread, NULL, nothing, NULL);
	return pthread_join(thread, NULL);
}
