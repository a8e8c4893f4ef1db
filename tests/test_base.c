#include "tests/unit.h"

#include <fcntl.h>

#include "replay/base/file.h"
#include "replay/base/hash_map.h"
#include "replay/base/reader.h"
#include "replay/base/text.h"
#include "replay/base/vector.h"

static void assert_escapes(enum text_syntax syntax, const char *text, const char *expected)
{
	AUTO_FREE char *escaped = text_escape(syntax, text);

	assert_string_equal(escaped, expected);
}

static void terminal_text_cannot_move_the_cursor(void **state)
{
	assert_escapes(TEXT_TERMINAL, "größe<名>\\", "größe<名>\\");
	assert_escapes(TEXT_TERMINAL, "a\033[2J\n\177", "a\\033[2J\\012\\177");
	assert_escapes(TEXT_TERMINAL, "\xc2\x9b", "\\302\\233");
	assert_escapes(TEXT_TERMINAL, "\xc0\xaf\xed\xa0\x80", "\\300\\257\\355\\240\\200");
	assert_escapes(TEXT_TERMINAL, "cut\xe5\x90", "cut\\345\\220");
}

static void json_and_xml_text_stays_in_its_quotes(void **state)
{
	assert_escapes(TEXT_JSON, "é\"\\\n\xff", "é\\\"\\\\\\u000a\\ufffd");
	assert_escapes(TEXT_XML, "é<a b='&\"'>\1", "é&lt;a b=&apos;&amp;&quot;&apos;&gt;\\001");
}

static void lines_lose_marks_and_line_ends(void **state)
{
	char line[] = "\xef\xbb\xbf  two words \r\n";
	char blank[] = " \r\n";

	assert_string_equal(text_trim(line), "two words");
	assert_string_equal(text_trim(blank), "");
}

static void only_regular_files_open(void **state)
{
	char directory[] = "/tmp/backtrail-test-XXXXXX";
	int fd;

	assert_non_null(mkdtemp(directory));
	AUTO_FREE char *fifo = text_format("%s/fifo", directory);

	assert_fails(file_open_regular(fifo, NULL, &fd), BKT_ERROR_SYSTEM, "No such file");
	assert_int_equal(mkfifo(fifo, 0600), 0);
	assert_fails(file_open_regular(fifo, NULL, &fd), BKT_ERROR_INVALID, "not a regular file");
	assert_fails(file_open_regular(directory, NULL, &fd), BKT_ERROR_SYSTEM, "Is a directory");
	unlink(fifo);
	rmdir(directory);
}

static void files_are_read_in_full_or_refused(void **state)
{
	char path[] = "/tmp/backtrail-test-XXXXXX";
	AUTO_CLOSE int fd = mkstemp(path);
	AUTO_FREE char *text = NULL;
	char piece[4];

	assert_ok(file_write(fd, path, "abcdef", 6));
	assert_ok(file_read_at(fd, path, piece, sizeof(piece), 2));
	assert_memory_equal(piece, "cdef", sizeof(piece));
	assert_fails(file_read_at(fd, path, piece, sizeof(piece), 3), BKT_ERROR_BAD_DATA,
		     "offset 3");
	assert_fails(file_read_all(path, 5, NULL, &text), BKT_ERROR_BAD_DATA, "limit of 5");
	assert_ok(file_read_all(path, 6, NULL, &text));
	assert_string_equal(text, "abcdef");
	unlink(path);
}

static void hash_map_keeps_the_rest_after_removals(void **state)
{
	const uint64_t count = 10000;
	struct hash_map map = { 0 };

	for (uint64_t key = 0; key < count; key++)
		assert_ok(hash_map_put(&map, key << 12, key + 1));
	for (uint64_t key = 0; key < count; key += 3)
		hash_map_remove(&map, key << 12);
	for (uint64_t key = 0; key < count; key++)
		assert_int_equal(hash_map_get(&map, key << 12), key % 3 ? key + 1 : 0);
	hash_map_deinit(&map);
}

static void vector_keeps_order(void **state)
{
	AUTO_VECTOR u32_vector numbers = { 0 };

	for (uint32_t i = 0; i < 100; i++)
		assert_ok(vector_push(&numbers, i));
	vector_remove(&numbers, 1, 97);
	assert_int_equal(numbers.count, 3);
	assert_memory_equal(numbers.items, ((uint32_t[]){ 0, 98, 99 }), 3 * sizeof(uint32_t));
}

static void reader_remembers_an_overrun(void **state)
{
	const uint8_t bytes[] = { 0x34, 0x12, 0xff };
	struct reader reader = reader_make(bytes, sizeof(bytes), "sample", 0);

	assert_int_equal(reader_u16(&reader), 0x1234);
	assert_ok(reader_check(&reader, "header"));
	assert_int_equal(reader_u32(&reader), 0);
	assert_int_equal(reader_u8(&reader), 0);
	assert_fails(reader_check(&reader, "header"), BKT_ERROR_BAD_DATA, "sample");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(terminal_text_cannot_move_the_cursor),
		cmocka_unit_test(json_and_xml_text_stays_in_its_quotes),
		cmocka_unit_test(lines_lose_marks_and_line_ends),
		cmocka_unit_test(only_regular_files_open),
		cmocka_unit_test(files_are_read_in_full_or_refused),
		cmocka_unit_test(hash_map_keeps_the_rest_after_removals),
		cmocka_unit_test(vector_keeps_order),
		cmocka_unit_test(reader_remembers_an_overrun),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
