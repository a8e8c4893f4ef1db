/* Threads that race, spin on each other, and read a buffer that a blocked call is filling. */
#include "../guest/check.h"

#include <pthread.h>
#include <sys/socket.h>

static volatile long counter;
static volatile int ready;
static volatile char received[2];
static int ends[2];
static pthread_mutex_t abandoned;

static void *count(void *unused)
{
	__atomic_add_fetch(&ready, 1, __ATOMIC_SEQ_CST);
	while (ready < 3)
		continue;
	for (int i = 0; i < 3000000; i++)
		counter++;
	return NULL;
}

static void *receive(void *unused)
{
	CHECK(recv(ends[0], (char *)received, sizeof(received), MSG_WAITALL) > 0);
	return NULL;
}

static void *abandon(void *unused)
{
	CHECK(pthread_mutex_lock(&abandoned) == 0);
	return NULL;
}

static void *contend(void *mutex)
{
	for (int i = 0; i < 5; i++) {
		CHECK(pthread_mutex_lock(mutex) == 0);
		usleep(500);
		CHECK(pthread_mutex_unlock(mutex) == 0);
	}
	return NULL;
}

int main(void)
{
	pthread_mutexattr_t kind;
	pthread_mutex_t inheriting;
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		CHECK(pthread_create(&threads[i], NULL, count, NULL) == 0);
	for (int i = 0; i < 3; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(pthread_create(&threads[0], NULL, receive, NULL) == 0);
	CHECK(write(ends[1], "a", 1) == 1);
	for (int i = 0; i < 3000000; i++)
		counter += received[0];
	CHECK(write(ends[1], "b", 1) == 1 && pthread_join(threads[0], NULL) == 0);
	CHECK(received[0] == 'a' && received[1] == 'b');

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&inheriting, &kind);
	CHECK(pthread_create(&threads[0], NULL, contend, &inheriting) == 0);
	contend(&inheriting);
	CHECK(pthread_join(threads[0], NULL) == 0);

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&abandoned, &kind);
	CHECK(pthread_create(&threads[0], NULL, abandon, NULL) == 0);
	CHECK(pthread_join(threads[0], NULL) == 0 && pthread_mutex_lock(&abandoned) == EOWNERDEAD);
	return 0;
}
