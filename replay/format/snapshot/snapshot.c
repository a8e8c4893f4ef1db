/* Reads a CoreSight snapshot directory. Each trace ID of each buffer becomes a thread. */
#include <inttypes.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/snapshot/snapshot_memory.h"

#define PIECE_SIZE (128 * KIB)

/* The decoding state of one source, which is set up when its first trace is found. */
struct lane {
	struct track *track;
	struct space space;
};

struct reading {
	const struct input *input;
	struct trace *trace;
	struct snapshot_layout layout;
	struct snapshot_memory memory;
	struct track_set *tracks;
	uint64_t trace_bytes;
	size_t silent_sources;

	/* Of the buffer at hand. */
	const struct snapshot_buffer *buffer;
	struct lane *lanes;
	struct decoder *decoder;
};

static bool recognises(const struct input *input)
{
	AUTO_FREE char *path = NULL;

	if (input->is_directory)
		error_free(snapshot_find_file(input->path, SNAPSHOT_INDEX, &path));
	return path != NULL;
}

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	struct reading *reading = context;
	size_t index = (size_t)MAX(origin->cpu, 0);
	struct lane *lane = &reading->lanes[index];

	if (!lane->track) {
		TRY(track_create(reading->tracks, NULL, 0, 0, &lane->track));
		TRY(snapshot_memory_of_core(&reading->memory,
					    reading->buffer->sources.items[index].core,
					    &lane->space));
	}
	*ret = (struct destination){ lane->track, &lane->space, .version = index + 1,
				     .until = TIME_END };
	return NULL;
}

static struct bkt_error *feed_file(struct reading *reading, const char *name)
{
	AUTO_FREE uint8_t *bytes = malloc(PIECE_SIZE);
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct capture capture = {
		.bytes = bytes,
		.start = CAPTURE_CONTINUES,
		.origin = { .cpu = UNKNOWN_ID, .tid = UNKNOWN_ID },
	};

	if (!bytes)
		return error_no_memory();
	TRY(snapshot_find_file(reading->input->path, name, &path));
	TRY(file_open_regular(path, &status, &fd));

	uint64_t size = (uint64_t)status.st_size;
	for (uint64_t done = 0; done < size; done += capture.size) {
		capture.size = MIN(size - done, PIECE_SIZE);
		TRY(observer_progress(reading->input->observer, "Decoding", done, size));
		TRY(file_read_at(fd, path, bytes, capture.size, done));
		TRY(decoder_feed(reading->decoder, &capture));
	}
	reading->trace_bytes += size;
	return NULL;
}

/* Threads were added as their trace turned up. They are numbered by trace ID instead. */
static struct bkt_error *number_threads(struct reading *reading, size_t count)
{
	struct trace *trace = reading->trace;

	vector_for_each(source, &reading->buffer->sources) {
		const struct lane *lane = &reading->lanes[source->unit.cpu];
		struct trace_thread *thread = lane->track ? track_thread(lane->track) : NULL;

		reading->silent_sources += !thread;
		if (!thread)
			continue;
		trace->threads.items[count++] = thread;
		thread->id = (uint32_t)count;
		snprintf(thread->name, sizeof(thread->name), "%s 0x%x %s", reading->buffer->name,
			 source->unit.trace_id, (source->core ?: source->device)->name);
		TRY(track_flush(lane->track));
		TRY(history_compact(thread->history));
		if (thread->id == 1)
			TRY(space_copy(&trace->space, &lane->space));
	}
	return NULL;
}

static struct bkt_error *decode_buffer(struct reading *reading)
{
	const struct decoder_host host = { locate, reading };
	size_t earlier_threads = reading->trace->threads.count;
	AUTO_FREE char *names = strdup(reading->buffer->files);

	if (!names || !reading->lanes)
		return error_no_memory();
	TRY(coresight_decoder_create(reading->trace, reading->buffer->format, &host,
				     &reading->decoder));
	vector_for_each(source, &reading->buffer->sources)
		TRY(coresight_decoder_add_unit(reading->decoder, &source->unit));
	for (char *rest = names; rest;) {
		const char *name = text_trim(strsep(&rest, ","));

		if (*name)
			TRY(feed_file(reading, name));
	}
	TRY(decoder_flush(reading->decoder));
	return number_threads(reading, earlier_threads);
}

static struct bkt_error *read_buffer(struct reading *reading, const struct snapshot_buffer *buffer)
{
	reading->buffer = buffer;
	reading->lanes = calloc(buffer->sources.count, sizeof(*reading->lanes));

	struct bkt_error *error = decode_buffer(reading);
	decoder_destroy(TAKE(reading->decoder));
	for (size_t i = 0; reading->lanes && i < buffer->sources.count; i++)
		space_deinit(&reading->lanes[i].space);
	free(TAKE(reading->lanes));
	return error;
}

/* Uses the ISA of the first instruction: a 64-bit processor may have run only 32-bit code. */
static void set_isa(struct trace *trace)
{
	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		if (!run_table_is_mark(trace->runs, id)) {
			trace->isa = run_table_run(trace->runs, id).isa;
			return;
		}
	}
}

static struct bkt_error *describe(const struct reading *reading)
{
	const struct snapshot_layout *layout = &reading->layout;
	struct trace *trace = reading->trace;

	TRY(trace_set_fact(trace, "source", "etm"));
	TRY(trace_set_fact(trace, "buffers", "%zu with %" PRIu64 " bytes", layout->buffers.count,
			   reading->trace_bytes));
	TRY(trace_set_fact(
		trace, "trace units", "%zu, %s; %zu of them wrote no instruction trace",
		trace->threads.count + reading->silent_sources,
		coresight_protocol_name(layout->buffers.items[0].sources.items[0].unit.protocol),
		reading->silent_sources));
	return trace_set_fact(trace, "dumps", "%zu", reading->memory.dumps.count);
}

static struct bkt_error *read_all(struct reading *reading)
{
	const struct input *input = reading->input;
	struct trace *trace = reading->trace;
	struct trace_thread *empty = NULL;

	TRY(snapshot_layout_read(&reading->layout, input->path, input->observer));
	TRY(snapshot_memory_read(&reading->memory, &reading->layout, input, trace));
	TRY(track_set_create(trace, &reading->tracks));
	vector_for_each(buffer, &reading->layout.buffers)
		TRY(read_buffer(reading, buffer));
	set_isa(trace);
	TRY(describe(reading));
	if (trace->threads.count)
		return NULL;
	observer_notice(input->observer, "the trace in %s shows no instructions", input->path);
	return trace_add_thread(trace, 0, 0, 0, &empty);
}

static struct bkt_error *read_snapshot(const struct input *input, struct trace **ret)
{
	TRY(trace_create(ISA_A64, input->observer, ret));

	struct reading reading = { .input = input, .trace = *ret };
	struct bkt_error *error = read_all(&reading);
	track_set_destroy(reading.tracks);
	snapshot_memory_deinit(&reading.memory);
	snapshot_layout_deinit(&reading.layout);
	return error;
}

const struct format snapshot_format = {
	.name = "CoreSight snapshot",
	.recognises = recognises,
	.read = read_snapshot,
};
