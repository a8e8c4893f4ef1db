/*
 * Opens a .trail file and reads it in every way. Checksums and compression would reject nearly
 * every mutation, so the mutator changes a record's content, and then compresses it and computes
 * its checksums again.
 */
#include <sys/mman.h>
#include <zlib.h>

#include "replay/base/file.h"
#include "replay/format/export/export.h"
#include "replay/format/open.h"
#include "replay/format/trail/save.h"
#include "replay/format/trail/trail.h"
#include "replay/history/query/query.h"
#include "replay/history/totals/totals.h"
#include "replay/values/kept_files.h"
#include "replay/values/saved.h"

enum {
	MAX_NUMBERS = 2000,
	MAX_FRAMES = 100,
	SAMPLES = 16,
	MAX_PLAIN_SIZE = 1 << 17,
	MAX_RECORDS = 64,
	MAX_EVENTS = 100000,
	MAX_KEPT_FILE_SIZE = 16 * MIB,
	PLAIN_MUTATION_SHARE = 8, /* One mutation in this many is left unsealed. */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Once a file is open, nothing in it is a reason to fail. */
static void must_work(struct bkt_error *error)
{
	if (error) {
		fprintf(stderr, "%s\n", error->message);
		abort();
	}
}

static void read_position(struct trace *trace, struct cursor cursor)
{
	struct call_stack stack = { 0 };
	struct source_line line;
	struct segment segment;
	struct entry entry;
	struct mark event;
	bool found;

	must_work(cursor_read(cursor, &entry));
	image_line_at(trace->image, entry.mapping, entry.address, &line);
	for (size_t i = 0; i < MIN(entry.event_count, SAMPLES); i++)
		must_work(cursor_event(cursor, i, &event));
	must_work(cursor_segment(cursor, &segment));
	must_work(cursor_call_stack(cursor, MAX_FRAMES, &stack));
	vector_for_each(frame, &stack.frames)
		image_function_name(trace->image, frame->function);
	vector_deinit(&stack.frames);

	struct code_range range = { entry.address, entry.address + 1, 0 };
	must_work(cursor_find_code(&cursor, BACKWARD, 0, &range, 1, NULL, &found));
	must_work(cursor_find_level(&cursor, FORWARD, UINT64_MAX, entry.level - 1, NULL, &found));
}

static void read_thread(struct trace *trace, const struct trace_thread *thread, FILE *sink)
{
	struct history *history = thread->history;
	struct history_stats stats = history_stats(history);
	struct export export = {
		.trace = trace,
		.thread = thread->id,
		.first = 1,
		.last = UINT64_MAX,
		.stream = sink,
		.stream_name = "the sink",
	};
	struct segment_filter filter = { .max_level = stats.lowest_level };
	struct code_range everything = { 0, UINT64_MAX, 0 };
	AUTO_VECTOR function_total_vector totals = { 0 };
	struct code_hits hits;
	uint64_t segment;

	for (uint64_t i = 0; i <= SAMPLES; i++) {
		uint64_t back = (stats.end - stats.first) / SAMPLES * i;
		read_position(trace, (struct cursor){ history, stats.end - back });
	}
	must_work(history_summarise(history, 1, UINT64_MAX, NULL, &totals));
	must_work(history_find_segment(history, UINT64_MAX, BACKWARD, &filter, NULL, &segment));
	must_work(history_count_code(history, &everything, 1, 1, SAMPLES, NULL, &hits));
	vector_deinit(&hits.numbers);

	if (stats.first < stats.end)
		export.last = stats.first + MAX_NUMBERS;
	for (size_t i = 0; export_format_at(i); i++)
		error_free(export_write(export_format_at(i), export));
}

/* Values are checked when they are read, so damage may show at any time. */
static bool works(struct bkt_error *error)
{
	bool has_worked = !error;

	if (error && error->code != BKT_ERROR_BAD_DATA && error->code != BKT_ERROR_NOT_FOUND)
		must_work(error);
	error_free(error);
	return has_worked;
}

static void read_events(struct values *values, struct log_position from)
{
	struct event_reader *reader = NULL;
	struct replay_event event;
	bool found = works(event_reader_create(values, from, &reader));

	for (size_t i = 0; i < MAX_EVENTS && found; i++) {
		if (!works(event_reader_next(reader, &event, &found)))
			break;
		if (found && event.kind == EVENT_WRITE)
			hash_bytes(event.write.data.bytes, event.write.data.size, 0);
	}
	event_reader_destroy(reader);
}

static void read_interval(struct values *values, size_t index)
{
	struct log_position position = values_checkpoint_position(values, index);
	AUTO_VECTOR checkpoint_page_vector pages = { 0 };
	uint8_t page[RECORDED_PAGE_SIZE];
	uint64_t results[MAX_NUMBERS];
	size_t count;
	page_id id;

	read_events(values, position);
	works(values_read_results(values, position.result_index, results, MAX_NUMBERS, &count));
	works(values_page_at(values, index, 0, &id));
	works(values_all_pages_at(values, index, &pages));
	for (size_t i = 0; i < MIN(pages.count, SAMPLES); i++)
		works(values_read_page(values, pages.items[i].content, page));
}

static void read_schedule(struct values *values, uint64_t time)
{
	AUTO_VECTOR thread_position_vector threads = { 0 };
	struct turn turn;
	uint64_t found;

	if (time < values_end(values).time && works(values_turn_at(values, time, &turn)) &&
	    (turn.start > time || turn.end <= time))
		abort();
	works(values_threads_at(values, time, &threads));
	for (size_t i = 0; i < MIN(threads.count, SAMPLES); i++)
		works(values_time_of(values, threads.items[i].thread, threads.items[i].number,
				     &found));
}

static void read_values(struct values *values)
{
	struct file_keeper keeper = values_file_keeper(values);
	uint64_t end = values_end(values).time;
	uint64_t damaged;

	for (size_t i = 0; i < MIN(values_checkpoint_count(values), SAMPLES); i++)
		read_interval(values, i);
	for (uint64_t i = 0; i <= SAMPLES; i++)
		read_schedule(values, end - end / SAMPLES * i);
	for (size_t i = 0; i < values_loss_count(values); i++)
		values_loss(values, i);
	for (uint32_t file = 1; file <= MIN(values_file_count(values), SAMPLES); file++) {
		struct recorded_file recorded = values_file(values, file);
		size_t cursor = 0;
		const char *copy;

		if (recorded.size <= MAX_KEPT_FILE_SIZE)
			works(keeper.next(values, recorded.path, &(struct build_id){ 0 }, &cursor,
					  &copy));
	}
	values_stats(values);
	must_work(values_check_blocks(values, NULL, &damaged));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < TRAIL_MAGIC_SIZE || memcmp(data, TRAIL_MAGIC, TRAIL_MAGIC_SIZE) != 0)
		return -1;

	AUTO_CLOSE int fd = memfd_create("trail", MFD_CLOEXEC);
	AUTO_FCLOSE FILE *sink = fopen("/dev/null", "we");
	struct trace *trace = NULL;
	char path[sizeof("/proc/self/fd/2147483647")];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	must_work(file_write(fd, path, data, size));
	error_free(trace_open(path, NULL, NULL, &trace));
	if (!trace)
		return 0;
	vector_for_each(thread, &trace->threads)
		read_thread(trace, *thread, sink);
	if (trace->values)
		read_values(trace->values);
	must_work(trace_verify(trace, NULL));
	must_work(trace_save(trace, "/dev/null", NULL));
	trace_destroy(trace);
	return 0;
}

/* Changes the content of the zstd frame at the start of FRAME, but not its size. */
static void mutate_frame(struct writer *body, const uint8_t *frame, size_t size)
{
	static uint8_t plain[MAX_PLAIN_SIZE];
	static uint8_t packed[ZSTD_COMPRESSBOUND(MAX_PLAIN_SIZE)];
	size_t frame_size = ZSTD_findFrameCompressedSize(frame, size);
	size_t plain_size = ZSTD_decompress(plain, sizeof(plain), frame, MIN(frame_size, size));

	if (ZSTD_isError(plain_size) || !plain_size) {
		writer_bytes(body, frame, size);
		return;
	}

	/* Only a slice is mutated, so that the bytes after it keep their offsets. */
	size_t start = (size_t)random() % plain_size;
	size_t length = MIN(plain_size - start, sizeof(uint64_t));
	LLVMFuzzerMutate(plain + start, length, length);
	writer_bytes(body, packed, ZSTD_compress(packed, sizeof(packed), plain, plain_size, 1));
}

static void copy_record(struct writer *file, struct trail_record record, const uint8_t *bytes,
			bool mutates)
{
	CLEANUP(writer_deinit) struct writer body = { 0 };
	uint8_t head[TRAIL_MAX_HEAD_SIZE];
	struct chunk chunk = { 0 };
	uint32_t thread;

	record.head = memcpy(head, record.head, record.head_size);
	if (mutates && record.head_size && random() % 2) {
		size_t start = (size_t)random() % record.head_size;
		LLVMFuzzerMutate(head + start, 1, 1);
		mutates = false;
	}
	bool is_one_frame = record.kind == TRAIL_CATALOG ||
			    (record.kind >= BLOCK_EVENTS && record.kind <= BLOCK_NOTES);
	if (mutates && (is_one_frame || trail_get_chunk(&record, &thread, &chunk))) {
		size_t kept = chunk.packed.filter_size;

		writer_bytes(&body, bytes, kept);
		mutate_frame(&body, bytes + kept, record.body_size - kept);
	} else {
		writer_bytes(&body, bytes, record.body_size);
	}
	record.offset = file->bytes.count;
	record.body_size = (uint32_t)body.bytes.count;
	record.body_checksum = (uint32_t)crc32_z(0, body.bytes.items, body.bytes.count);
	trail_put_record(file, &record);
	writer_bytes(file, body.bytes.items, body.bytes.count);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	struct reader reader = reader_make(data, size, "", 0);
	struct trail_record records[MAX_RECORDS];
	size_t count = 0;

	srandom(seed);
	reader_bytes(&reader, TRAIL_HEADER_SIZE);
	/* The index is left out, since offsets change: the reader then scans. */
	while (count < MAX_RECORDS && trail_get_record(&reader, &records[count]) &&
	       records[count].kind != TRAIL_INDEX &&
	       reader_bytes(&reader, records[count].body_size))
		count++;
	if (!count || random() % PLAIN_MUTATION_SHARE == 0)
		return LLVMFuzzerMutate(data, size, max_size);

	CLEANUP(writer_deinit) struct writer file = { 0 };
	size_t chosen = (size_t)random() % count;
	writer_bytes(&file, data, TRAIL_HEADER_SIZE);
	for (size_t i = 0; i < count; i++)
		copy_record(&file, records[i], data + trail_body_offset(&records[i]), i == chosen);
	size = MIN(file.bytes.count, max_size);
	memcpy(data, file.bytes.items, size);
	return size;
}
