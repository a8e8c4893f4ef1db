/* A writer waits for a thread that wants to read. */
#include <pthread.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static void *reader(void *unused)
{
	pthread_rwlock_rdlock(&lock);
	pthread_rwlock_unlock(&lock);
	return unused;
}

int main(void)
{
	pthread_t other;

	pthread_rwlock_wrlock(&lock); /* cause */
	pthread_create(&other, NULL, reader, NULL);
	pthread_join(other, NULL);
	return pthread_rwlock_unlock(&lock);
}
