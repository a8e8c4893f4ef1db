/* .trail files: round trips, streaming, and what is left after truncation and damage. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "replay/base/file.h"
#include "replay/format/open.h"
#include "replay/format/trail/save.h"
#include "replay/format/trail/trail.h"
#include "replay/history/query/walk.h"
#include "tests/model.h"
#include "tests/unit.h"

enum {
	SMALL_CHUNKS = 5,
	SMALL_CHUNK_IDS = 12,
	MAX_FILE_SIZE = 1 << 24,
};

static const char path[] = "toy.trail";
static const char copy_path[] = "copy.trail";

static int set_up(void **state)
{
	*state = toy_create(1);
	return 0;
}

static int tear_down(void **state)
{
	toy_destroy(*state);
	unlink(path);
	unlink(copy_path);
	return 0;
}

static struct trace *open_trace(struct toy *toy, const char *name)
{
	struct trace *trace;

	assert_ok(trace_open(name, NULL, &toy->observer, &trace));
	return trace;
}

static struct history *history_of(const struct trace *trace)
{
	return trace->threads.items[0]->history;
}

static void check_file(struct toy *toy, const char *name)
{
	struct trace *trace = open_trace(toy, name);

	assert_int_equal(history_stats(history_of(trace)).first, history_stats(toy->history).first);
	toy_check(toy, history_of(trace));
	trace_destroy(trace);
}

static void write_copy(const char *bytes, size_t size)
{
	unlink(copy_path);

	AUTO_CLOSE int fd = open(copy_path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
	assert_ok(file_write(fd, copy_path, bytes, size));
}

/* Saves a few tiny chunks, and returns the file's bytes. */
static char *save_small_file(struct toy *toy, size_t *size)
{
	char *bytes;

	for (int i = 0; i < SMALL_CHUNKS; i++) {
		toy_wander(toy, SMALL_CHUNK_IDS, TOY_SIGNALS);
		toy_feed(toy);
		assert_ok(history_compact(toy->history));
	}
	assert_ok(trace_save(toy->trace, path, NULL));
	assert_ok(file_read_all(path, MAX_FILE_SIZE, size, &bytes));
	return bytes;
}

static void test_round_trip(void **state)
{
	struct toy *toy = *state;
	struct trace_thread *thread = toy->trace->threads.items[0];
	struct source_line line;

	thread->registers = (struct registers){ .values[3] = UINT64_MAX, .known = 1 << 3 };
	thread->signal = SIGSEGV;
	assert_ok(trace_set_fact(toy->trace, "source", "toy"));
	toy_wander(toy, 3 * CHUNK_IDS, TOY_ALL_HABITS);
	toy_feed(toy);
	assert_ok(trace_save(toy->trace, path, NULL));
	check_file(toy, path);

	/* Over the very file that it is read from. */
	struct trace *trace = open_trace(toy, path);
	assert_ok(trace_save(trace, path, NULL));
	trace_destroy(trace);
	check_file(toy, path);

	trace = open_trace(toy, path);
	assert_memory_equal(&trace->threads.items[0]->registers, &thread->registers,
			    sizeof(thread->registers));
	assert_int_equal(trace->threads.items[0]->signal, SIGSEGV);
	assert_string_equal(trace->facts.items[0].value, "toy");
	assert_true(image_line_at(trace->image, trace->program, toy_address(TOY_B, 7), &line));
	assert_int_equal(line.line, 307);
	assert_string_equal(line.path, "/src/toy.c");
	assert_fails(history_append(history_of(trace), NULL, 0), BKT_ERROR_INVALID, "saved");
	trace_destroy(trace);
	assert_int_equal(toy->notices, 0);
}

static void test_saving_a_window_at_any_stop(void **state)
{
	struct toy *toy = *state;

	history_set_insn_limit(toy->history, 700);
	for (int stop = 0; stop < 60; stop++) {
		toy_wander(toy, 1 + toy_random(toy, 300), TOY_ALL_HABITS);
		toy_feed(toy);
		unlink(path);
		assert_ok(trace_save(toy->trace, path, NULL));
		check_file(toy, path);
	}
}

static void test_deep_stack_in_one_chunk(void **state)
{
	struct toy *toy = *state;
	run_id exec = toy_mark_id(toy, MARK_EXEC, 0, 0);

	for (int i = 0; i < 1000000; i++)
		toy_call(toy, TOY_A);
	toy_feed(toy);
	assert_ok(history_append(toy->history, &exec, 1));
	assert_ok(trace_save(toy->trace, path, NULL));

	struct trace *trace = open_trace(toy, path);
	toy_check_position(toy, history_of(trace), toy->next.number - 3);
	assert_int_equal(toy->notices, 0);
	trace_destroy(trace);
}

static void test_stream_can_be_read_while_it_grows(void **state)
{
	struct toy *toy = *state;
	struct trace_stream *stream;

	assert_ok(trace_stream_start(toy->trace, path, &stream));
	for (int flush = 0; flush < 3; flush++) {
		toy_wander(toy, CHUNK_IDS * 3 / 2, TOY_ALL_HABITS);
		toy_feed(toy);
		assert_ok(trace_stream_flush(stream));
		assert_int_equal(toy->trace->store->memory_used, 0);

		struct trace *trace = open_trace(toy, path);
		assert_non_null(strstr(toy->last_notice, "cut short"));
		assert_int_equal(history_stats(history_of(trace)).end, toy->next.number);
		toy_check_position(toy, history_of(trace), toy->next.number / 2);
		trace_destroy(trace);
	}
	assert_ok(trace_save(toy->trace, copy_path, NULL));
	assert_ok(trace_stream_finish(stream));

	toy->notices = 0;
	check_file(toy, path);
	check_file(toy, copy_path);
	toy_check(toy, toy->history);
	assert_int_equal(toy->notices, 0);
}

static void assert_file_holds(const char *name, const char *expected)
{
	AUTO_FREE char *text = NULL;

	assert_ok(file_read_all(name, MAX_FILE_SIZE, NULL, &text));
	assert_string_equal(text, expected);
}

static void limit_file_size(rlim_t size)
{
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = MIN(size, limit.rlim_max);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void test_failures_keep_the_history_and_the_earlier_file(void **state)
{
	struct toy *toy = *state;
	struct trace_stream *stream;

	write_copy("earlier", strlen("earlier"));
	limit_file_size(100 * KIB);
	assert_ok(trace_stream_start(toy->trace, copy_path, &stream));
	toy_wander(toy, 4 * CHUNK_IDS, 0);
	toy_feed(toy);

	struct bkt_error *finished = trace_stream_finish(stream);
	struct bkt_error *saved = trace_save(toy->trace, copy_path, NULL);
	limit_file_size(RLIM_INFINITY);
	assert_non_null(finished);

	AUTO_FREE char *partial = strndup(finished->message, strcspn(finished->message, " "));
	assert_fails(finished, BKT_ERROR_SYSTEM, "holds only the start");
	assert_fails(saved, BKT_ERROR_SYSTEM, "too large");
	assert_file_holds(copy_path, "earlier");
	toy_check(toy, toy->history);

	struct trace *trace = open_trace(toy, partial);
	toy_check_position(toy, history_of(trace), CHUNK_IDS);
	trace_destroy(trace);
	unlink(partial);
}

static void test_discarding_a_stream_brings_the_earlier_file_back(void **state)
{
	struct toy *toy = *state;
	struct trace_stream *stream;

	write_copy("earlier", strlen("earlier"));
	assert_ok(trace_stream_start(toy->trace, copy_path, &stream));
	trace_stream_discard(stream);
	assert_file_holds(copy_path, "earlier");
}

/* All that is left must be true. Returns how many numbers are gaps. */
static uint64_t check_remains(struct toy *toy, struct history *history)
{
	uint64_t end = history_stats(history).end;
	uint64_t lost = 0;

	for (uint64_t number = 1; number < end; number++) {
		const struct toy_truth *truth = toy_truth_at(toy, number);
		struct entry entry;

		assert_ok(cursor_read((struct cursor){ history, number }, &entry));
		if (entry.kind == ENTRY_GAP) {
			assert_int_equal(entry.gap.value, GAP_DAMAGED_FILE);
			lost++;
			continue;
		}
		assert_int_equal(entry.address,
				 truth->address + (number - truth->number) * entry.size);
		assert_int_equal(entry.segment, truth->segment);
		assert_int_equal(entry.level, truth->level);
	}

	struct history_stats stats = history_stats(history);
	assert_int_equal(stats.gaps + stats.unreadable, lost);
	return lost;
}

static void test_cut_at_every_length(void **state)
{
	struct toy *toy = *state;
	size_t size;
	AUTO_FREE char *bytes = save_small_file(toy, &size);
	uint64_t end = 0;
	int different_ends = 0;

	for (size_t length = 0; length < size; length++) {
		struct trace *trace = NULL;

		write_copy(bytes, length);
		toy->last_notice[0] = '\0';

		struct bkt_error *error = trace_open(copy_path, NULL, &toy->observer, &trace);
		if (error) {
			assert_int_equal(end, 0);
			assert_fails(error, BKT_ERROR_BAD_DATA, copy_path);
			continue;
		}
		assert_non_null(strstr(toy->last_notice, "cut short"));
		assert_int_equal(check_remains(toy, history_of(trace)), 0);
		different_ends += history_stats(history_of(trace)).end > end;
		end = history_stats(history_of(trace)).end;
		trace_destroy(trace);
	}
	assert_int_equal(different_ends, SMALL_CHUNKS + 1);
	assert_int_equal(end, toy->next.number);
}

static uint64_t longest_chunk(const struct history *history)
{
	uint64_t longest = 0;

	for (size_t i = 0; i < history_open_index(history); i++)
		longest = MAX(longest, history_header(history, i)->insns);
	return longest;
}

static void damage_every_byte(struct toy *toy, char *bytes, size_t size)
{
	size_t costly_bytes = 0;

	for (size_t offset = TRAIL_HEADER_SIZE; offset < size; offset++) {
		bytes[offset] ^= 1;
		write_copy(bytes, size);
		bytes[offset] ^= 1;
		toy->notices = 0;

		struct trace *trace = open_trace(toy, copy_path);
		assert_int_equal(history_stats(history_of(trace)).end, toy->next.number);

		uint64_t lost = check_remains(toy, history_of(trace));
		assert_true(lost <= longest_chunk(toy->history));
		assert_true(!lost || toy->notices);
		costly_bytes += lost > 0;
		trace_destroy(trace);
	}
	assert_in_range(costly_bytes, SMALL_CHUNKS, size / 2);
}

static void test_damage_costs_at_most_one_chunk(void **state)
{
	size_t size;
	AUTO_FREE char *bytes = save_small_file(*state, &size);

	damage_every_byte(*state, bytes, size);
	/* Again with no index to go by. */
	damage_every_byte(*state, bytes, size - 1);
}

static void test_newer_version_is_refused_by_name(void **state)
{
	size_t size;
	AUTO_FREE char *bytes = save_small_file(*state, &size);
	struct trace *trace;

	bytes[TRAIL_MAGIC_SIZE] = 7;
	write_copy(bytes, size);
	assert_fails(trace_open(copy_path, NULL, NULL, &trace), BKT_ERROR_UNSUPPORTED, "version 7");
}

static void test_small_chunk_cannot_claim_a_huge_stack(void **state)
{
	struct chunk_header header = { .first = 1, .depth = MAX_STACK_DEPTH };
	uint8_t bytes[64] = { 0 };
	struct packed_chunk packed = { bytes, 1, sizeof(bytes) };
	struct chunk_buffer buffer = { 0 };
	struct chunk_codec codec = { 0 };

	assert_true(chunk_header_is_valid(&header));
	assert_fails(chunk_unpack(&codec, &header, packed, 1, &buffer), BKT_ERROR_BAD_DATA,
		     "damaged");
	assert_int_equal(codec.plain.capacity, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_round_trip),
		TEST(test_saving_a_window_at_any_stop),
		TEST(test_deep_stack_in_one_chunk),
		TEST(test_stream_can_be_read_while_it_grows),
		TEST(test_failures_keep_the_history_and_the_earlier_file),
		TEST(test_discarding_a_stream_brings_the_earlier_file_back),
		TEST(test_cut_at_every_length),
		TEST(test_damage_costs_at_most_one_chunk),
		TEST(test_newer_version_is_refused_by_name),
		TEST(test_small_chunk_cannot_claim_a_huge_stack),
	};
	char directory[] = P_tmpdir "/backtrail-test-XXXXXX";

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return EXIT_FAILURE;

	/* Removing the directory fails if a temporary file was left behind. */
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	return rmdir(directory) < 0 ? EXIT_FAILURE : failures;
}
