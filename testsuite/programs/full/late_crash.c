/* late_crash KIND ROUNDS: goes wrong at once, works for long, and only then crashes. */
#include <stdlib.h>
#include <string.h>

#define BATCH 1000

struct job {
	unsigned long *result;
	unsigned long hash;
};

/* The pointer shares its page with the hash, which is written all the time. */
struct job global_job;

static int compare(const void *left, const void *right)
{
	return (*(const unsigned long *)left > *(const unsigned long *)right) -
	       (*(const unsigned long *)left < *(const unsigned long *)right);
}

static __attribute__((noinline)) void work(unsigned long *hash)
{
	unsigned long *batch = malloc(BATCH * sizeof(*batch));

	for (int i = 0; i < BATCH; i++) {
		*hash = *hash * 6364136223846793005UL + 1442695040888963407UL;
		batch[i] = *hash >> 48;
	}
	qsort(batch, BATCH, sizeof(*batch), compare);
	*hash += batch[BATCH / 2];
	free(batch);
}

int main(int argc, char **argv)
{
	struct job *volatile job = strcmp(argv[1], "global") ? malloc(sizeof(*job)) : &global_job;

	(void)argc;
	if (strcmp(argv[1], "freed") == 0)
		free(job); /* freed */
	else
		job->result = NULL; /* global, heap */
	for (long rounds = atol(argv[2]); rounds > 0; rounds--)
		work(strcmp(argv[1], "heap") ? &global_job.hash : &job->hash);
	*job->result = global_job.hash;
	return 0;
}
