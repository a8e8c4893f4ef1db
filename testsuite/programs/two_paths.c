/* Usage: two_paths WORD... Each word takes it down some path; the tests find lines by their tags.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define NOINLINE __attribute__((noinline))

static volatile long total;
static jmp_buf escape;

NOINLINE void rare(void)
{
	total += 7; /* rare */
}

NOINLINE void classify(const char *word)
{
	if (word[0] == '-') /* classify */
		rare();
	total++;
}

NOINLINE void use_libraries(const char *word)
{
	char *copy = malloc(strlen(word) * 10000);

	sprintf(copy, "%s %p", word, (void *)&copy);
	total += strcmp(copy, word);
	free(copy);
}

NOINLINE int compare(const void *left, const void *right)
{
	return *(const char *)left - *(const char *)right;
}

NOINLINE void sort(char *word)
{
	qsort(word, strlen(word), 1, compare); /* qsort */
	total++;
}

NOINLINE void call_pointer(const char *word)
{
	static size_t (*volatile functions[])(const char *, const char *) = { strspn, strcspn };

	total += functions[word[0] & 1](word, "x"); /* pointer */
}

NOINLINE void maybe_jump(const char *word)
{
	if (word[0] == 'y') /* jump */
		longjmp(escape, 1);
}

NOINLINE void try_jump(const char *word)
{
	if (!setjmp(escape))
		maybe_jump(word);
	total++;
}

NOINLINE void load(const char *word)
{
	static volatile long *volatile places[] = { &total, NULL };

	total += *places[word[0] & 1]; /* load */
}

static void tick(int number)
{
	total += number;
}

NOINLINE void spin(const char *word)
{
	struct timeval period = { 0, 300 };

	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	for (long i = atol(word); i > 0; i--)
		classify("");
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

static void *worker(void *word)
{
	classify(word);
	return NULL;
}

NOINLINE void in_thread(char *word)
{
	pthread_t thread;

	pthread_create(&thread, NULL, worker, word);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *word = argv[i] + 1;

		switch (argv[i][0]) {
		case 'c':
			classify(word);
			break;
		case 'l':
			use_libraries(word);
			break;
		case 's':
			sort(word);
			break;
		case 'p':
			call_pointer(word);
			break;
		case 'j':
			try_jump(word);
			break;
		case 'f':
			load(word);
			break;
		case 'a':
			spin(word);
			break;
		default:
			in_thread(word);
		}
	}
	return 0;
}
