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

static const char path[] = "model.trail";
static const char copy_path[] = "copy.trail";

static int set_up(void **state)
{
	*state = model_create(1);
	return 0;
}

static int tear_down(void **state)
{
	model_destroy(*state);
	unlink(path);
	unlink(copy_path);
	return 0;
}

static struct trace *open_trace(struct model *model, const char *name)
{
	struct trace *trace;

	assert_ok(trace_open(name, NULL, &model->observer, &trace));
	return trace;
}

static struct history *history_of(const struct trace *trace)
{
	return trace->threads.items[0]->history;
}

static void check_file(struct model *model, const char *name)
{
	struct trace *trace = open_trace(model, name);

	assert_int_equal(history_stats(history_of(trace)).first,
			 history_stats(model->history).first);
	model_check(model, history_of(trace));
	trace_destroy(trace);
}

static void write_copy(const char *bytes, size_t size)
{
	unlink(copy_path);

	AUTO_CLOSE int fd = open(copy_path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
	assert_ok(file_write(fd, copy_path, bytes, size));
}

/* Saves a few tiny chunks, and returns the file's bytes. */
static char *save_small_file(struct model *model, size_t *size)
{
	char *bytes;

	for (int i = 0; i < SMALL_CHUNKS; i++) {
		model_run_randomly(model, SMALL_CHUNK_IDS, MODEL_SIGNALS);
		model_feed(model);
		assert_ok(history_compact(model->history));
	}
	assert_ok(trace_save(model->trace, path, NULL));
	assert_ok(file_read_all(path, MAX_FILE_SIZE, size, &bytes));
	return bytes;
}

static void test_round_trip(void **state)
{
	struct model *model = *state;
	struct trace_thread *thread = model->trace->threads.items[0];
	struct source_line line;

	thread->registers = (struct registers){ .values[3] = UINT64_MAX, .known = 1 << 3 };
	thread->signal = SIGSEGV;
	assert_ok(trace_set_fact(model->trace, "source", "model"));
	model_run_randomly(model, 3 * CHUNK_IDS, MODEL_ALL_FEATURES);
	model_feed(model);
	assert_ok(trace_save(model->trace, path, NULL));
	check_file(model, path);

	/* Over the very file that it is read from. */
	struct trace *trace = open_trace(model, path);
	assert_ok(trace_save(trace, path, NULL));
	trace_destroy(trace);
	check_file(model, path);

	trace = open_trace(model, path);
	assert_memory_equal(&trace->threads.items[0]->registers, &thread->registers,
			    sizeof(thread->registers));
	assert_int_equal(trace->threads.items[0]->signal, SIGSEGV);
	assert_string_equal(trace->facts.items[0].value, "model");
	assert_true(image_line_at(trace->image, trace->program, model_address(MODEL_B, 7), &line));
	assert_int_equal(line.line, 307);
	assert_string_equal(line.path, "/src/model.c");
	assert_fails(history_append(history_of(trace), NULL, 0), BKT_ERROR_INVALID, "saved");
	trace_destroy(trace);
	assert_int_equal(model->notices, 0);
}

static void test_saving_a_window_at_any_stop(void **state)
{
	struct model *model = *state;

	history_set_insn_limit(model->history, 700);
	for (int stop = 0; stop < 60; stop++) {
		model_run_randomly(model, 1 + model_random(model, 300), MODEL_ALL_FEATURES);
		model_feed(model);
		unlink(path);
		assert_ok(trace_save(model->trace, path, NULL));
		check_file(model, path);
	}
}

static void test_deep_stack_in_one_chunk(void **state)
{
	struct model *model = *state;
	run_id exec = model_mark_id(model, MARK_EXEC, 0, 0);

	for (int i = 0; i < 1000000; i++)
		model_call(model, MODEL_A);
	model_feed(model);
	assert_ok(history_append(model->history, &exec, 1));
	assert_ok(trace_save(model->trace, path, NULL));

	struct trace *trace = open_trace(model, path);
	model_check_position(model, history_of(trace), model->next.number - 3);
	assert_int_equal(model->notices, 0);
	trace_destroy(trace);
}

static void test_stream_can_be_read_while_it_grows(void **state)
{
	struct model *model = *state;
	struct trace_stream *stream;

	assert_ok(trace_stream_start(model->trace, path, &stream));
	for (int flush = 0; flush < 3; flush++) {
		model_run_randomly(model, CHUNK_IDS * 3 / 2, MODEL_ALL_FEATURES);
		model_feed(model);
		assert_ok(trace_stream_flush(stream));
		assert_int_equal(model->trace->store->memory_used, 0);

		struct trace *trace = open_trace(model, path);
		assert_non_null(strstr(model->last_notice, "cut short"));
		assert_int_equal(history_stats(history_of(trace)).end, model->next.number);
		model_check_position(model, history_of(trace), model->next.number / 2);
		trace_destroy(trace);
	}
	assert_ok(trace_save(model->trace, copy_path, NULL));
	assert_ok(trace_stream_finish(stream));

	model->notices = 0;
	check_file(model, path);
	check_file(model, copy_path);
	model_check(model, model->history);
	assert_int_equal(model->notices, 0);
}

/* Streams one more chunk, and gives its size. */
static uint64_t stream_some(struct model *model, struct trace_stream *stream, size_t cores,
			    bool has_time)
{
	uint64_t before = history_stats(model->history).stored_bytes;

	model->trace->store->cores = cores;
	history_set_time_to_spare(model->history, has_time);
	model_run_randomly(model, CHUNK_IDS / 4, MODEL_ALL_FEATURES);
	model_feed(model);
	assert_ok(trace_stream_flush(stream));
	return history_stats(model->history).stored_bytes - before;
}

static void test_a_stream_is_compressed_if_a_core_is_free(void **state)
{
	struct model *model = *state;
	struct trace_stream *stream;

	assert_ok(trace_stream_start(model->trace, path, &stream));

	uint64_t keeping_up = stream_some(model, stream, 2, true);
	uint64_t behind = stream_some(model, stream, 3, false);
	uint64_t clearly_more = MAX(keeping_up, behind) * 5 / 4;
	assert_true(stream_some(model, stream, 1, true) > clearly_more);
	assert_true(stream_some(model, stream, 2, false) > clearly_more);
	assert_ok(trace_stream_finish(stream));
	check_file(model, path);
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
	struct model *model = *state;
	struct trace_stream *stream;

	write_copy("earlier", strlen("earlier"));
	limit_file_size(200 * KIB); /* More than one chunk takes, and less than all. */
	assert_ok(trace_stream_start(model->trace, copy_path, &stream));
	model_run_randomly(model, 4 * CHUNK_IDS, 0);
	model_feed(model);

	struct bkt_error *finished = trace_stream_finish(stream);
	struct bkt_error *saved = trace_save(model->trace, copy_path, NULL);
	limit_file_size(RLIM_INFINITY);
	assert_non_null(finished);

	AUTO_FREE char *partial = strndup(finished->message, strcspn(finished->message, " "));
	assert_fails(finished, BKT_ERROR_SYSTEM, "holds only the start");
	assert_fails(saved, BKT_ERROR_SYSTEM, "too large");
	assert_file_holds(copy_path, "earlier");
	model_check(model, model->history);

	struct trace *trace = open_trace(model, partial);
	model_check_position(model, history_of(trace), CHUNK_IDS);
	trace_destroy(trace);
	unlink(partial);
}

static void test_discarding_a_stream_brings_the_earlier_file_back(void **state)
{
	struct model *model = *state;
	struct trace_stream *stream;

	write_copy("earlier", strlen("earlier"));
	assert_ok(trace_stream_start(model->trace, copy_path, &stream));
	trace_stream_discard(stream);
	assert_file_holds(copy_path, "earlier");
}

/* All that is left must be true. Returns how many numbers are gaps. */
static uint64_t check_remains(struct model *model, struct history *history)
{
	uint64_t end = history_stats(history).end;
	uint64_t lost = 0;

	for (uint64_t number = 1; number < end; number++) {
		const struct model_truth *truth = model_truth_at(model, number);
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
	struct model *model = *state;
	size_t size;
	AUTO_FREE char *bytes = save_small_file(model, &size);
	uint64_t end = 0;
	int different_ends = 0;

	for (size_t length = 0; length < size; length++) {
		struct trace *trace = NULL;

		write_copy(bytes, length);
		model->last_notice[0] = '\0';

		struct bkt_error *error = trace_open(copy_path, NULL, &model->observer, &trace);
		if (error) {
			assert_int_equal(end, 0);
			assert_fails(error, BKT_ERROR_BAD_DATA, copy_path);
			continue;
		}
		assert_non_null(strstr(model->last_notice, "cut short"));
		assert_int_equal(check_remains(model, history_of(trace)), 0);
		different_ends += history_stats(history_of(trace)).end > end;
		end = history_stats(history_of(trace)).end;
		trace_destroy(trace);
	}
	assert_int_equal(different_ends, SMALL_CHUNKS + 1);
	assert_int_equal(end, model->next.number);
}

static uint64_t longest_chunk(const struct history *history)
{
	uint64_t longest = 0;

	for (size_t i = 0; i < history_open_index(history); i++)
		longest = MAX(longest, history_header(history, i)->insns);
	return longest;
}

static void damage_every_byte(struct model *model, char *bytes, size_t size)
{
	size_t costly_bytes = 0;

	for (size_t offset = TRAIL_HEADER_SIZE; offset < size; offset++) {
		bytes[offset] ^= 1;
		write_copy(bytes, size);
		bytes[offset] ^= 1;
		model->notices = 0;

		struct trace *trace = open_trace(model, copy_path);
		assert_int_equal(history_stats(history_of(trace)).end, model->next.number);

		uint64_t lost = check_remains(model, history_of(trace));
		assert_true(lost <= longest_chunk(model->history));
		assert_true(!lost || model->notices);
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
		TEST(test_a_stream_is_compressed_if_a_core_is_free),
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
