/* An early return forgets to unlock, in a thread that then ends. */
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int stock = 3;

__attribute__((noinline)) int take(int count)
{
	pthread_mutex_lock(&lock); /* cause */
	if (count > stock)
		return -1;
	stock -= count;
	pthread_mutex_unlock(&lock);
	return 0;
}

static void *customer(void *unused)
{
	take(2);
	take(2);
	return unused;
}

int main(void)
{
	pthread_t other;

	pthread_create(&other, NULL, customer, NULL);
	pthread_join(other, NULL);
	pthread_mutex_lock(&lock);
	printf("%d left\n", stock);
	return pthread_mutex_unlock(&lock);
}
