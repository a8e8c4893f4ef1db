/* The checksum of a .trail file's records, against zlib's. */
#include <zlib.h>

#include "replay/base/checksum.h"
#include "tests/unit.h"

static void test_every_size_and_alignment(void **state)
{
	uint8_t bytes[1000];
	unsigned seed = 1;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)rand_r(&seed);
	for (size_t start = 0; start < 16; start++) {
		for (size_t size = 0; start + size <= sizeof(bytes); size++)
			assert_int_equal(checksum_of(bytes + start, size),
					 crc32_z(0, bytes + start, size));
	}
	assert_int_equal(checksum_of(NULL, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_size_and_alignment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
