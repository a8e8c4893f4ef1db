/* The comparison by which `doctor` lets hardware become the default source. */
#include "tests/unit.h"

#include "replay/history/query/addresses.h"
#include "src/target/doctor/self_test.h"

/* Each letter is an instruction, and a dash is a gap. */
static const char truth_letters[] = "abcbcbcde";

static void list_addresses(const char *letters, u64_vector *ret)
{
	for (; *letters; letters++)
		assert_ok(vector_push(ret, *letters == '-' ? GAP_ADDRESS : (uint64_t)*letters));
}

static bool agrees(const struct self_test *test, const char *letters)
{
	AUTO_VECTOR u64_vector truth = { 0 };
	AUTO_VECTOR u64_vector recorded = { 0 };
	size_t at;

	list_addresses(truth_letters, &truth);
	list_addresses(letters, &recorded);
	return self_test_agrees(test, &recorded, &truth, &at);
}

static void a_large_ring_must_hold_everything(void **state)
{
	struct self_test test = { 0 };

	assert_true(agrees(&test, truth_letters));
	assert_false(agrees(&test, ""));
	assert_false(agrees(&test, "abcbcde"));
	assert_false(agrees(&test, "abcbcbcd"));
	assert_false(agrees(&test, "aabcbcbcde"));
	assert_false(agrees(&test, "abc-de"));

	test.has_overflowed = true;
	assert_false(agrees(&test, "bcde"));
}

static void a_small_ring_may_lose_the_start_if_it_says_so(void **state)
{
	struct self_test test = { .may_overflow = true };

	assert_false(agrees(&test, "bcde"));

	test.has_overflowed = true;
	assert_true(agrees(&test, "bcde"));
	assert_false(agrees(&test, "bcd"));
	assert_false(agrees(&test, ""));
}

static void what_lies_between_gaps_must_have_run_in_that_order(void **state)
{
	struct self_test test = { .may_have_gaps = true };

	assert_true(agrees(&test, "ab-cb-de"));
	assert_true(agrees(&test, "-cbc-"));
	assert_false(agrees(&test, "-"));
	assert_false(agrees(&test, "bc-de"));
	assert_false(agrees(&test, "ab-cd"));
	assert_false(agrees(&test, "ab-db-e"));
	assert_false(agrees(&test, "a-d-b-e"));
	assert_false(agrees(&test, "abcbc-bcbcde"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_ring_must_hold_everything),
		cmocka_unit_test(a_small_ring_may_lose_the_start_if_it_says_so),
		cmocka_unit_test(what_lies_between_gaps_must_have_run_in_that_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
