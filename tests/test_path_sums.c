/* The sum of a chunk's repeats, against that of its ids one by one. */
#include "src/replayer/path/path_sums.h"
#include "tests/unit.h"

enum {
	RUN_COUNT = 50,
	CHUNKS = 40,
};

static struct summed_run runs[RUN_COUNT];
static run_id ids[CHUNK_IDS];
static struct path_sums sums;

static void make_runs(unsigned *seed)
{
	for (size_t i = 0; i < RUN_COUNT; i++) {
		runs[i] = (struct summed_run){ { 1, rand_r(seed) * 3U }, 1 };
		for (int turns = rand_r(seed) % 4; turns > 0; turns--)
			runs[i].step.multiplier *= PATH_MULTIPLIER;
	}
}

/* Copies of up to LONGEST ids, which often overlap their source, with other ids between. */
static void make_ids(unsigned *seed, size_t count, size_t longest)
{
	for (size_t at = 0; at < count;) {
		ids[at++] = rand_r(seed) % RUN_COUNT;

		size_t reach = rand_r(seed) % 2 ? at : MIN(at, (size_t)20);
		size_t distance = 1 + rand_r(seed) % reach;
		for (size_t left = rand_r(seed) % longest; left && at < count; left--, at++)
			ids[at] = ids[at - distance];
	}
}

static void test_random_chunks(void **state)
{
	struct repeats repeats = { 0 };
	unsigned seed = 1;

	for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
		size_t count = chunk % 2 ? CHUNK_IDS : (size_t)rand_r(&seed) % CHUNK_IDS;
		uint32_t first = rand_r(&seed);
		uint32_t hash = first;
		struct path_step step;

		make_runs(&seed);
		make_ids(&seed, count, (size_t)1 << chunk % 15);
		for (size_t i = 0; i < count; i++)
			hash = hash * runs[ids[i]].step.multiplier + runs[ids[i]].step.addend;
		assert_ok(repeats_find(ids, count, &repeats));
		assert_true(path_sums_of_chunk(&sums, &(struct repeated_ids){ &repeats, count },
					       runs, &step));
		assert_int_equal(path_apply(step, first), hash);
	}
	repeats_deinit(&repeats);
}

/* Of REPEAT and three literals. */
static bool can_sum(struct repeat repeat, size_t count)
{
	run_id literals[] = { 1, 2, 3 };
	struct repeats repeats = { { &repeat, 1 }, { literals, ARRAY_SIZE(literals) } };

	return path_sums_of_chunk(&sums, &(struct repeated_ids){ &repeats, count }, runs,
				  &(struct path_step){ 0 });
}

static void test_damage_and_gaps(void **state)
{
	make_runs(&(unsigned){ 1 });
	assert_true(can_sum((struct repeat){ 2, 10, 2 }, 13));
	assert_false(can_sum((struct repeat){ 2, 10, 2 }, 11));
	assert_false(can_sum((struct repeat){ 2, 10, 2 }, 14));
	assert_false(can_sum((struct repeat){ 2, 10, 0 }, 13));
	assert_false(can_sum((struct repeat){ 2, 10, 3 }, 13));
	assert_false(can_sum((struct repeat){ 4, 10, 2 }, 14));
	assert_false(can_sum((struct repeat){ 2, UINT16_MAX, 2 }, UINT16_MAX + 3));
	runs[3].count = NOT_SUMMED;
	assert_false(can_sum((struct repeat){ 2, 10, 2 }, 13));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_chunks),
		cmocka_unit_test(test_damage_and_gaps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
