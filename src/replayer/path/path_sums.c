/*
 * A step can be undone, as its multiplier is odd. So the sums within a repeat are those of its
 * source, each with the same correction, and many are worked out at once.
 */
#include "src/replayer/path/path_sums.h"

#include "replay/base/avx2.h"

typedef uint32_t many_words __attribute__((vector_size(32), aligned(4), may_alias));

enum {
	WORDS_AT_ONCE = sizeof(many_words) / sizeof(uint32_t),
};

struct summing {
	struct path_sums *sums;
	const struct summed_run *runs;
	const run_id *literal;
	size_t at;
	struct path_step sum; /* Of the ids before AT. */
	bool is_complete;
};

/* A power of 9 is 1 - x for a multiple x of 8, so the series for 1 / (1 - x) ends early. */
static uint32_t inverse_of(uint32_t multiplier)
{
	uint32_t x = 1 - multiplier;
	uint32_t square = x * x;
	uint32_t fourth = square * square;

	return (1 + x) * (1 + square) * (1 + fourth) * (1 + fourth * fourth);
}

static struct path_step sum_at(const struct path_sums *sums, size_t at)
{
	return (struct path_step){ sums->multipliers[at], sums->addends[at] };
}

static void keep_sum(struct summing *work)
{
	work->sums->multipliers[work->at] = work->sum.multiplier;
	work->sums->addends[work->at] = work->sum.addend;
}

static void sum_literals(struct summing *work, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct summed_run *run = &work->runs[*work->literal++];

		work->is_complete &= run->count != NOT_SUMMED;
		work->sum = path_join(work->sum, run->step);
		work->at++;
		keep_sum(work);
	}
}

/* The next COUNT ids are those from SOURCE on. It may write a few more sums than that. */
static void copy_sums(struct summing *work, size_t source, uint32_t inverse, size_t count)
{
	struct path_sums *sums = work->sums;
	struct path_step correction = { work->sum.multiplier * inverse,
					(work->sum.addend - sums->addends[source]) * inverse };
	size_t done = 0;

	work->sum = path_join(correction, sum_at(sums, source + count));
	do {
#pragma GCC unroll 4
		for (size_t i = 0; i < SUMS_AT_ONCE; i += WORDS_AT_ONCE) {
			size_t from = source + 1 + done + i;
			size_t to = work->at + 1 + done + i;
			many_words multipliers = *(many_words *)&sums->multipliers[from];
			many_words addends = *(many_words *)&sums->addends[from];

			*(many_words *)&sums->multipliers[to] = multipliers * correction.multiplier;
			*(many_words *)&sums->addends[to] =
				multipliers * correction.addend + addends;
		}
		done += SUMS_AT_ONCE;
	} while (done < count);
	work->at += count;
}

static void sum_repeat(struct summing *work, const struct repeat *repeat)
{
	size_t source = work->at - repeat->distance;
	size_t end = work->at + repeat->length;
	uint32_t inverse = inverse_of(work->sums->multipliers[source]);

	/* As in repeat_copy(). */
	while (work->at < end)
		copy_sums(work, source, inverse, MIN(end - work->at, work->at - source));
}

static bool sum_chunk(struct path_sums *sums, const struct repeated_ids *ids,
		      const struct summed_run *runs, struct path_step *ret)
{
	struct summing work = { sums, runs, ids->repeats->literals.items, 0, NO_PATH_STEP, true };
	size_t literals_left = ids->repeats->literals.count;
	size_t count = ids->count;

	keep_sum(&work);
	vector_for_each(repeat, &ids->repeats->list) {
		if (!repeat_fits(repeat, work.at, count, literals_left))
			return false;
		literals_left -= repeat->literals;
		sum_literals(&work, repeat->literals);
		sum_repeat(&work, repeat);
	}
	if (literals_left != count - work.at)
		return false;
	sum_literals(&work, literals_left);
	*ret = work.sum;
	return work.is_complete;
}

USES_AVX2 static bool sum_chunk_with_avx2(struct path_sums *sums, const struct repeated_ids *ids,
					  const struct summed_run *runs, struct path_step *ret)
{
	return sum_chunk(sums, ids, runs, ret);
}

bool path_sums_of_chunk(struct path_sums *sums, const struct repeated_ids *ids,
			const struct summed_run *runs, struct path_step *ret)
{
	if (ids->count > CHUNK_IDS)
		return false;
	return has_avx2() ? sum_chunk_with_avx2(sums, ids, runs, ret)
			  : sum_chunk(sums, ids, runs, ret);
}
