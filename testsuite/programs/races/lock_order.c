/* Two threads move money in opposite directions, and each locks the payer's account first. */
#include "race.h"

struct account {
	pthread_mutex_t lock;
	long balance;
};

static struct account accounts[2] = { { PTHREAD_MUTEX_INITIALIZER },
				      { PTHREAD_MUTEX_INITIALIZER } };
static _Atomic int waiting;

/* If both threads wait for their second lock, they will do so for ever. */
static void take_second_lock(pthread_mutex_t *lock)
{
	if (pthread_mutex_trylock(lock) == 0)
		return;
	if (++waiting == 2)
		abort();
	pthread_mutex_lock(lock);
	waiting--;
}

static void transfer(struct account *from, struct account *to, long amount)
{
	pthread_mutex_lock(&from->lock);
	take_second_lock(&to->lock);
	from->balance -= amount;
	to->balance += amount;
	pthread_mutex_unlock(&to->lock);
	pthread_mutex_unlock(&from->lock);
}

static void *teller(void *number)
{
	long payer = (long)number;

	for (int job = 0; job < 10; job++)
		transfer(&accounts[payer], &accounts[!payer], work(payer * 10 + job) % 100);
	return NULL;
}

int main(void)
{
	run_both(teller, teller);
	return 0;
}
