/* Thread 2 works and ends; then thread 3 works, and reaches checkpoint(). */
#include <pthread.h>

static void checkpoint(void)
{
}

static void *first_job(void *result)
{
	return result;
}

static void *second_job(void *result)
{
	checkpoint();
	return result;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, first_job, NULL);
	pthread_join(thread, NULL);
	pthread_create(&thread, NULL, second_job, NULL);
	pthread_join(thread, NULL);
	return 0;
}
