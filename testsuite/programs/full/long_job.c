/* long_job SECONDS: sorts and hashes 16 MiB of records, for the benchmark to move about in. */
#include "../guest/check.h"

#include <time.h>

#define RECORDS (1 << 21)
#define BATCH 1000

struct {
	long written_once;
	unsigned long rounds;
	unsigned long hash;
} job;

struct {
	_Alignas(PAGE) long written_once;
} quiet;

static unsigned long records[RECORDS];

static int compare(const void *left, const void *right)
{
	return (*(const unsigned long *)left > *(const unsigned long *)right) -
	       (*(const unsigned long *)left < *(const unsigned long *)right);
}

static __attribute__((noinline)) void work_once(void)
{
	unsigned long *batch = records + job.hash % (RECORDS - BATCH);

	for (int i = 0; i < BATCH; i++) {
		job.hash = job.hash * 6364136223846793005UL + 1442695040888963407UL;
		batch[i] = job.hash >> 48;
	}
	qsort(batch, BATCH, sizeof(*batch), compare);
	job.rounds++;
}

__attribute__((noinline)) void finish_job(void)
{
	CHECK(job.rounds && quiet.written_once == job.written_once);
}

int main(int argc, char **argv)
{
	time_t end = time(NULL) + count_from(argc, argv, 1);

	*(volatile long *)&job.written_once = argc;
	*(volatile long *)&quiet.written_once = argc;
	while (time(NULL) < end)
		work_once();
	finish_job();
	return 0;
}
