/* Two transfers lock the same accounts in opposite orders. */
#include <pthread.h>

struct account {
	pthread_mutex_t lock;
	long balance;
};

struct account savings = { PTHREAD_MUTEX_INITIALIZER, 100 };
struct account current = { PTHREAD_MUTEX_INITIALIZER, 100 };
static pthread_barrier_t both_started;

__attribute__((noinline)) void transfer(struct account *from, struct account *to)
{
	pthread_mutex_lock(&from->lock); /* cause */
	pthread_barrier_wait(&both_started);
	pthread_mutex_lock(&to->lock);
	from->balance--;
	to->balance++;
	pthread_mutex_unlock(&to->lock);
	pthread_mutex_unlock(&from->lock);
}

static void *pay_back(void *unused)
{
	transfer(&current, &savings);
	return unused;
}

int main(void)
{
	pthread_t other;

	pthread_barrier_init(&both_started, NULL, 2);
	pthread_create(&other, NULL, pay_back, NULL);
	transfer(&savings, &current);
	return pthread_join(other, NULL);
}
