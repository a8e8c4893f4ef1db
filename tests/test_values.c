/* Values: as they grow, in a file, and after truncation, damage and a full disk. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "replay/base/file.h"
#include "replay/format/open.h"
#include "replay/format/trail/save.h"
#include "replay/format/trail/trail.h"
#include "replay/values/saved.h"
#include "tests/unit.h"
#include "tests/values_model.h"

enum {
	MAX_FILE_SIZE = 1 << 26,
	OFTEN = 2,
	SELDOM = 3000,
};

static const char path[] = "values.trail";
static const char copy_path[] = "values-copy.trail";

static int set_up(void **state)
{
	*state = values_model_create(1);
	return 0;
}

static int tear_down(void **state)
{
	values_model_destroy(*state);
	unlink(path);
	unlink(copy_path);
	return 0;
}

static struct trace *open_trace(struct values_model *model, const char *name)
{
	struct trace *trace;

	assert_ok(trace_open(name, NULL, &model->observer, &trace));
	return trace;
}

static void check_whole(struct values_model *model, struct values *values)
{
	struct log_position expected = values_end(model->trace->values);

	assert_non_null(values);

	struct log_position end = values_end(values);
	assert_memory_equal(&end, &expected, sizeof(end));
	assert_int_equal(values_checkpoint_count(values), model->checkpoints.count);
	assert_int_equal(values_model_check(model, values), 0);
}

static void check_file(struct values_model *model, const char *name)
{
	struct trace *trace = open_trace(model, name);

	check_whole(model, trace->values);
	trace_destroy(trace);
}

static void write_copy(const char *bytes, size_t size)
{
	unlink(copy_path);

	AUTO_CLOSE int fd = open(copy_path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
	assert_ok(file_write(fd, copy_path, bytes, size));
}

/* The checkpoint lies in the past when it is added. */
static void run_interval(struct values_model *model, size_t events, unsigned switch_share)
{
	values_model_run(model, events, switch_share);

	struct log_position position = values_end(model->trace->values);
	values_model_run(model, events / 4, switch_share);
	values_model_checkpoint(model, position);
}

static void test_read_while_growing(void **state)
{
	struct values_model *model = *state;

	check_whole(model, model->trace->values);
	for (size_t events = 1; events < 40000; events *= 8) {
		values_model_run(model, events, OFTEN);
		check_whole(model, model->trace->values);
		run_interval(model, events, SELDOM);
		values_model_exec(model);
		check_whole(model, model->trace->values);
	}
}

static void test_reader_follows_growth(void **state)
{
	struct values_model *model = *state;
	struct values *values = model->trace->values;
	struct event_reader *reader;
	struct replay_event event;
	size_t count = 0;

	values_model_run(model, 10, OFTEN);
	count = model->events.count;
	assert_ok(event_reader_create(values, values_end(values), &reader));
	for (int round = 0; round < 60; round++) {
		bool found = true;

		values_model_run(model, 300, OFTEN);
		for (; found; count += found) {
			assert_ok(event_reader_next(reader, &event, &found));
			if (found && event.kind == EVENT_SYSCALL)
				assert_memory_equal(event.syscall.args,
						    model->events.items[count].event.syscall.args,
						    sizeof(event.syscall.args));
		}
		assert_int_equal(count, model->events.count);
	}
	event_reader_destroy(reader);
}

static void test_saved_again_and_again(void **state)
{
	struct values_model *model = *state;

	for (int i = 0; i < 3; i++) {
		run_interval(model, 20000, i == 1 ? SELDOM : OFTEN);
		assert_ok(trace_save(model->trace, path, NULL));
		check_file(model, path);
	}

	/* Over the very file that it is read from. */
	struct trace *trace = open_trace(model, path);
	assert_ok(trace_save(trace, path, NULL));
	check_whole(model, trace->values);
	assert_fails(values_add_event(trace->values, &model->events.items[0].event),
		     BKT_ERROR_INVALID, "cannot grow");
	trace_destroy(trace);
	check_file(model, path);
	assert_string_equal(model->notice, "");
}

static void test_long_write(void **state)
{
	struct values_model *model = *state;
	struct values *values = model->trace->values;
	const size_t size = 5 * MIB + 3;
	AUTO_FREE uint8_t *bytes = malloc(size);
	struct replay_event event = { EVENT_WRITE, 1, .write = { GIB, { bytes, size } } };
	struct event_reader *reader;
	size_t done = 0;

	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)(i * i >> 9);
	assert_ok(event_reader_create(values, values_end(values), &reader));
	assert_ok(values_add_event(values, &event));
	for (bool found; done < size; done += event.write.data.size) {
		assert_ok(event_reader_next(reader, &event, &found));
		assert_true(found);
		assert_int_equal(event.write.address, GIB + done);
		assert_memory_equal(event.write.data.bytes, bytes + done, event.write.data.size);
	}
	assert_int_equal(done, size);
	event_reader_destroy(reader);
}

static void test_nonsense_is_refused(void **state)
{
	struct values_model *model = *state;
	struct values *values = model->trace->values;
	struct replay_event event = { EVENT_UNMAP, 7, .region = { 1, 2 } };
	struct checkpoint checkpoint = { .position = values_end(values), .is_base = true };

	values_model_run(model, 10, OFTEN);
	assert_fails(values_add_event(values, &event), BKT_ERROR_INVALID, "makes no sense");
	assert_fails(values_add_checkpoint(values, &checkpoint), BKT_ERROR_INVALID, "in the past");
	checkpoint.position.time = UINT32_MAX;
	assert_fails(values_add_checkpoint(values, &checkpoint), BKT_ERROR_INVALID, "out of order");
	assert_fails(values_add_file_page(values, 1, 0, 1), BKT_ERROR_INVALID, "no such file");
	values_model_run(model, 10, OFTEN);
	check_whole(model, values);
}

static uint32_t add_file(struct values *values, const char *name, page_id *content)
{
	uint8_t page[RECORDED_PAGE_SIZE] = { 0 };
	uint32_t file;

	memcpy(page, name, strlen(name) + 1);
	*content = page_id_of(page);
	assert_ok(values_add_file(values, name, 2 * MIB, &file));
	assert_false(values_has_page(values, *content));
	assert_ok(values_add_page(values, *content, page));
	assert_true(values_has_page(values, *content));
	assert_ok(values_add_file_page(values, file, MIB, *content));
	return file;
}

static void test_files_and_losses(void **state)
{
	struct values_model *model = *state;
	struct replay_event loss = { EVENT_LOSS, 1, .reason = "shared memory" };
	uint8_t page[RECORDED_PAGE_SIZE];
	page_id first, second;

	assert_int_equal(add_file(model->trace->values, "/first", &first), 1);
	assert_ok(values_add_event(model->trace->values, &loss));
	values_model_checkpoint(model, values_end(model->trace->values));
	assert_ok(values_add_event(model->trace->values, &loss));
	assert_ok(trace_save(model->trace, path, NULL));

	/* Files can be added to a saved recording. */
	struct trace *trace = open_trace(model, path);
	assert_int_equal(add_file(trace->values, "/second", &second), 2);
	assert_ok(values_keep_file_whole(trace->values, 2));
	assert_ok(trace_save(trace, path, NULL));
	trace_destroy(trace);

	trace = open_trace(model, path);
	assert_int_equal(values_file_count(trace->values), 2);
	assert_false(values_file(trace->values, 1).is_whole);
	assert_true(values_file(trace->values, 2).is_whole);
	assert_int_equal(values_file(trace->values, 2).size, 2 * MIB);
	assert_int_equal(values_file_page(trace->values, 1, MIB), first);
	assert_int_equal(values_file_page(trace->values, 1, 0), 0);
	assert_ok(values_read_page(trace->values, values_file_page(trace->values, 2, MIB), page));
	assert_string_equal((char *)page, "/second");
	assert_int_equal(values_loss_count(trace->values), 2);
	assert_int_equal(values_loss(trace->values, 0).interval, 0);
	assert_int_equal(values_loss(trace->values, 1).interval, 1);
	assert_string_equal(values_loss(trace->values, 1).reason, "shared memory");
	trace_destroy(trace);
}

/* Returns the file's bytes. */
static char *stream_small_file(struct values_model *model, size_t *size)
{
	struct trace_stream *stream;
	char *bytes;

	values_model_run(model, 20, OFTEN);
	assert_ok(trace_stream_start(model->trace, path, &stream));
	for (int i = 0; i < 4; i++) {
		run_interval(model, 120, OFTEN);
		/* These go to the file ahead of the histories. */
		assert_ok(values_flush(model->trace->values));
		if (i == 2)
			values_model_exec(model);
		values_model_run(model, 30, OFTEN);
		assert_ok(trace_stream_flush(stream));

		struct trace *trace = open_trace(model, path);
		assert_int_equal(values_checkpoint_count(trace->values), model->checkpoints.count);
		assert_true(values_end(trace->values).time + 10 > model->runners.count);
		trace_destroy(trace);
	}
	assert_ok(trace_stream_finish(stream));
	check_whole(model, model->trace->values);
	check_file(model, path);
	assert_ok(file_read_all(path, MAX_FILE_SIZE, size, &bytes));
	return bytes;
}

static bool next_record(struct reader *reader, struct trail_record *ret)
{
	if (!reader->position)
		reader_bytes(reader, TRAIL_HEADER_SIZE);
	return trail_get_record(reader, ret) && reader_bytes(reader, ret->body_size);
}

static void check_histories_reach(struct values_model *model, struct trace *trace)
{
	uint64_t counts[MODEL_MAX_THREADS + 1] = { 0 };

	for (uint64_t time = 0; time < values_end(trace->values).time; time++)
		counts[model->runners.items[time]]++;
	for (uint32_t id = 1; id <= model->last_thread; id++) {
		if (counts[id])
			assert_true(history_stats(trace_find_thread(trace, id)->history).end >
				    counts[id]);
	}
}

static void test_cut_anywhere(void **state)
{
	struct values_model *model = *state;
	size_t size;
	AUTO_FREE char *bytes = stream_small_file(model, &size);
	struct reader reader = reader_make(bytes, size, "", 0);
	struct trail_record record;
	uint64_t reached = 0;

	while (next_record(&reader, &record)) {
		write_copy(bytes, MIN(reader.position + 7, size));

		struct trace *trace = open_trace(model, copy_path);
		if (!trace->values) {
			assert_int_equal(reached, 0);
			assert_non_null(strstr(model->notice, "without its values"));
			trace_destroy(trace);
			continue;
		}

		struct log_position end = values_end(trace->values);
		assert_true(end.time >= reached);
		reached = end.time;
		check_histories_reach(model, trace);
		assert_int_equal(values_model_check(model, trace->values), 0);

		/* A copy must not bring back what was left out. */
		assert_ok(trace_save(trace, copy_path, NULL));
		trace_destroy(trace);
		trace = open_trace(model, copy_path);
		assert_int_equal(values_end(trace->values).event_offset, end.event_offset);
		trace_destroy(trace);
	}
	assert_int_equal(reached, model->runners.count);
}

/* Returns how many questions could not be answered. */
static size_t check_damaged(struct values_model *model, char *bytes, size_t size, size_t offset)
{
	bytes[offset] ^= 1;
	write_copy(bytes, size);
	bytes[offset] ^= 1;

	struct trace *trace = open_trace(model, copy_path);
	assert_ok(trace_verify(trace, NULL));
	vector_for_each(thread, &trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);

		assert_int_equal(stats.end, model->threads[(*thread)->id].number);
		assert_int_equal(stats.gaps, 0);
	}
	assert_non_null(trace->values);

	size_t damaged = values_model_check(model, trace->values);
	trace_destroy(trace);
	return damaged;
}

static void test_damage_anywhere(void **state)
{
	struct values_model *model = *state;
	size_t size;
	AUTO_FREE char *bytes = stream_small_file(model, &size);
	struct reader reader = reader_make(bytes, size, "", 0);
	struct trail_record record;

	while (next_record(&reader, &record)) {
		if (record.kind < BLOCK_EVENTS)
			continue;
		if (record.body_size) {
			size_t damaged = check_damaged(model, bytes, size, reader.position - 1);

			/* Notes have a second copy. */
			assert_int_equal(damaged == 0, record.kind == BLOCK_NOTES);
		}

		/* With the index gone too, a record whose head is damaged is lost. */
		bytes[size - TRAIL_TRAILER_SIZE - 1] ^= 1;
		check_damaged(model, bytes, size, trail_body_offset(&record) - 1);
		bytes[size - TRAIL_TRAILER_SIZE - 1] ^= 1;
	}
}

static void test_full_disk(void **state)
{
	struct values_model *model = *state;
	struct rlimit before, limit = { .rlim_cur = 300 * KIB };
	struct trace_stream *stream;

	getrlimit(RLIMIT_FSIZE, &before);
	limit.rlim_max = before.rlim_max;
	signal(SIGXFSZ, SIG_IGN);
	assert_ok(trace_stream_start(model->trace, path, &stream));
	setrlimit(RLIMIT_FSIZE, &limit);
	/* This fills the temporary file too. */
	for (int i = 0; i < 12; i++) {
		run_interval(model, 4000, OFTEN);
		assert_ok(trace_stream_flush(stream));
	}
	setrlimit(RLIMIT_FSIZE, &before);
	assert_true(values_blocks(model->trace->values)->memory_used > 0);
	assert_non_null(strstr(model->notice, "the file ends here"));
	assert_fails(trace_stream_finish(stream), BKT_ERROR_SYSTEM, "only the start");

	struct trace *trace = open_trace(model, path);
	assert_in_range(values_checkpoint_count(trace->values), 2, 8);
	check_histories_reach(model, trace);
	assert_int_equal(values_model_check(model, trace->values), 0);
	trace_destroy(trace);

	assert_ok(trace_save(model->trace, copy_path, NULL));
	check_file(model, copy_path);
}

/* Nothing can be read back from a device or a pipe. */
static void test_stream_to_device(void **state)
{
	struct values_model *model = *state;
	struct trace_stream *stream;

	run_interval(model, 5000, OFTEN);
	assert_ok(trace_stream_start(model->trace, "/dev/null", &stream));
	run_interval(model, 5000, OFTEN);
	assert_ok(trace_stream_finish(stream));
	check_whole(model, model->trace->values);
}

#define VALUES_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* A small file with several threads and every kind of event, for the fuzzer to start from. */
static int write_seed(const char *name)
{
	struct values_model *model = values_model_create(2);

	for (int i = 0; i < 3; i++) {
		run_interval(model, 100, OFTEN);
		if (i == 1)
			values_model_exec(model);
	}
	assert_ok(trace_save(model->trace, name, NULL));
	values_model_destroy(model);
	return 0;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		VALUES_TEST(test_read_while_growing),
		VALUES_TEST(test_reader_follows_growth),
		VALUES_TEST(test_saved_again_and_again),
		VALUES_TEST(test_long_write),
		VALUES_TEST(test_nonsense_is_refused),
		VALUES_TEST(test_files_and_losses),
		VALUES_TEST(test_cut_anywhere),
		VALUES_TEST(test_damage_anywhere),
		VALUES_TEST(test_full_disk),
		VALUES_TEST(test_stream_to_device),
	};

	return argc > 1 ? write_seed(argv[1]) : cmocka_run_group_tests(tests, NULL, NULL);
}
