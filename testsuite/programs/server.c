/*
 * Stands in for a server: threads change a large table, and short-lived helpers come and go.
 *
 *     server MIB THREADS WORK [STEPS crash|fail|kill|exit]
 *
 * A step takes about 6 * WORK instructions and changes one cell. The sum of all cells is always
 * `steps`. It runs for STEPS, or else until its input ends, and answers each line of that.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	MAX_THREADS = 512,
	CELLS_PER_MIB = 1024 * 1024 / sizeof(long),
	STEPS_PER_HELPER = 1000,
};

struct cell_pair {
	long count;
	long noise; /* So that no two pages are alike. */
};

struct cell_pair *table;
long cell_count;
long steps;
long last_step = -1;
long work;
const char *ending = "";
volatile int is_over;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double last_time, longest_pause;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static unsigned long mix(unsigned long value)
{
	value *= 0x9e3779b97f4a7c15;
	return value ^ value >> 29;
}

long sum_of_cells(void)
{
	long sum = 0;

	for (long i = 0; i < cell_count; i++)
		sum += table[i].count;
	return sum;
}

static void *help(void *nothing)
{
	return nothing;
}

static void finish(void)
{
	printf("%ld steps\n", steps);
	fflush(stdout);
	if (strcmp(ending, "crash") == 0)
		*(volatile int *)NULL = 0;
	if (strcmp(ending, "kill") == 0)
		raise(SIGKILL);
	exit(strcmp(ending, "fail") == 0);
}

/* Here the lock is held, and the table is consistent. */
__attribute__((noinline)) void stepped(void)
{
	double time = now();
	pthread_t helper;

	if (last_time && time - last_time > longest_pause)
		longest_pause = time - last_time;
	last_time = time;
	if (steps == last_step)
		finish();
	if (steps % STEPS_PER_HELPER == 0 && pthread_create(&helper, NULL, help, NULL) == 0)
		pthread_detach(helper);
}

static void *serve(void *nothing)
{
	while (!is_over) {
		for (volatile long i = 0; i < work; i++)
			continue;
		pthread_mutex_lock(&lock);
		table[mix(++steps) % cell_count].count++;
		stepped();
		pthread_mutex_unlock(&lock);
	}
	return nothing;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	int thread_count = atoi(argv[2]);
	char line[64];

	cell_count = atol(argv[1]) * CELLS_PER_MIB / 2;
	work = atol(argv[3]);
	table = malloc(cell_count * sizeof(*table));
	for (long i = 0; i < cell_count; i++)
		table[i] = (struct cell_pair){ 0, (long)(mix(i) & 0xffffff) };
	if (argc > 5) {
		last_step = atol(argv[4]);
		ending = argv[5];
	}
	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, serve, NULL);

	while (last_step < 0 && fgets(line, sizeof(line), stdin)) {
		pthread_mutex_lock(&lock);
		printf("%ld steps, longest pause %.1f ms\n", steps, longest_pause * 1000);
		fflush(stdout);
		longest_pause = 0;
		pthread_mutex_unlock(&lock);
	}
	is_over = last_step < 0;
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	return sum_of_cells() != steps;
}
