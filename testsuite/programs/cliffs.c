/* cliffs KIND COUNT [LIBRARY]: does one thing that is hard on a tracer, COUNT times. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

enum {
	PAGE = 4096,
	LIVE_MAPPINGS = 10000,
	TIMER_PERIOD_US = 100,
	BUSY_TURNS = 500000,
};

static const char *library_path;
static pthread_barrier_t all_started;
static volatile long signals_taken;

static void check(int is_true, const char *what)
{
	if (!is_true) {
		fprintf(stderr, "%s failed\n", what);
		exit(1);
	}
}

/* What an allocator or a garbage collector does, with many mappings alive. */
static long change_mappings(long count)
{
	static char *kept[LIVE_MAPPINGS];
	long sum = 0;

	for (long i = 0; i < count; i++) {
		char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		char **slot = &kept[i / 2 % LIVE_MAPPINGS];

		check(pages != MAP_FAILED, "mmap");
		pages[0] = 1;
		sum += madvise(pages, PAGE, MADV_DONTNEED) == 0;
		if (i % 2) {
			sum += munmap(pages, 2 * PAGE) == 0;
			continue;
		}
		sum += mprotect(pages + PAGE, PAGE, PROT_NONE) == 0;
		if (*slot)
			munmap(*slot, 2 * PAGE);
		*slot = pages;
	}
	return sum;
}

/* Its branches cannot be foreseen, so that its history does not compress to nothing. */
static long compute(long turns)
{
	unsigned long state = 1;
	volatile long sum = 0;

	for (long i = 0; i < turns; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		if (state >> 63)
			sum += i;
	}
	return sum;
}

static void *do_nothing(void *argument)
{
	return argument;
}

static void *meet(void *argument)
{
	pthread_barrier_wait(&all_started);
	return argument;
}

static void *work_and_meet(void *argument)
{
	meet(argument);
	compute(BUSY_TURNS);
	return meet(argument);
}

static long join(pthread_t thread)
{
	void *result;

	check(pthread_join(thread, &result) == 0, "pthread_join");
	return (long)result;
}

static long churn_threads(long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		pthread_t thread;

		check(pthread_create(&thread, NULL, do_nothing, (void *)i) == 0, "pthread_create");
		sum += join(thread);
	}
	return sum;
}

static long run_together(long count, void *(*start)(void *))
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	long sum = 0;

	pthread_barrier_init(&all_started, NULL, count);
	for (long i = 0; i < count; i++)
		check(pthread_create(&threads[i], NULL, start, (void *)i) == 0, "pthread_create");
	for (long i = 0; i < count; i++)
		sum += join(threads[i]);
	free(threads);
	return sum;
}

static long keep_threads_alive(long count)
{
	return run_together(count, meet);
}

static long keep_threads_busy(long count)
{
	return run_together(count, work_and_meet);
}

static void count_signal(int signal_number)
{
	signals_taken++;
}

static long raise_signals(long count)
{
	signal(SIGUSR1, count_signal);
	for (long i = 0; i < count; i++)
		raise(SIGUSR1);
	return signals_taken;
}

static long compute_under_timer(long count)
{
	struct timeval period = { .tv_usec = TIMER_PERIOD_US };

	signal(SIGALRM, count_signal);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	return compute(count);
}

static long load_and_unload(long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		void *library = dlopen(library_path, RTLD_NOW);

		check(library != NULL, "dlopen");
		sum += ((int (*)(void))dlsym(library, "plugin"))() == 0;
		dlclose(library);
	}
	return sum;
}

static long __attribute__((noinline)) recurse(long depth)
{
	volatile long below = depth > 1 ? recurse(depth - 1) : 0;

	return below + 1;
}

static const struct {
	const char *name;
	long (*run)(long count);
} kinds[] = {
	{ "mappings", change_mappings }, { "churn", churn_threads },
	{ "live", keep_threads_alive },  { "busy", keep_threads_busy },
	{ "raise", raise_signals },      { "timer", compute_under_timer },
	{ "dlopen", load_and_unload },   { "recursion", recurse },
};

int main(int argc, char **argv)
{
	check(argc >= 3, "reading the arguments");
	library_path = argv[3];
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
		if (strcmp(argv[1], kinds[i].name) == 0) {
			printf("%ld\n", kinds[i].run(atol(argv[2])));
			return 0;
		}
	}
	check(0, "finding that kind");
}
