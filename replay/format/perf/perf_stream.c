/* Walks the records of a perf.data file, the compressed ones too, and takes in perf's own. */
#include "replay/format/perf/perf_index.h"

#include <inttypes.h>
#include <zstd.h>

#include "replay/base/file.h"

enum {
	/* More than twice the largest record. */
	BUFFER_SIZE = 160 * 1024,
	/* Few records lie between two buffers of trace, which indexing should not have to read. */
	SIZE_AFTER_TRACE = 4096,
};

struct stream {
	struct perf_data *data;
	uint64_t offset; /* Of the next record. */
	uint8_t buffer[BUFFER_SIZE];
	uint64_t buffer_offset;
	size_t buffer_size;

	/* All compressed records are one zstd stream, so a record may begin in an earlier one. */
	ZSTD_DCtx *zstd;
	uint8_t expanded[BUFFER_SIZE];
	size_t expanded_size;
	uint64_t compressed_total;
	uint64_t expanded_total;
};

struct perf_record perf_take_record(struct reader *reader)
{
	struct perf_record record = { .type = reader_u32(reader) };

	record.misc = reader_u16(reader);
	record.body = reader_slice(reader, (uint64_t)reader_u16(reader) - PERF_RECORD_HEADER_SIZE);
	return record;
}

static struct bkt_error *read_auxtrace_info(struct perf_data *data, struct reader *body)
{
	data->auxtrace_info_offset = body->file_offset;
	data->auxtrace_type = reader_u32(body);
	data->auxtrace_info.count = 0;
	reader_u32(body);
	TRY(reader_check(body, "the description of the trace"));
	while (reader_remaining(body) >= sizeof(uint64_t))
		TRY(vector_push(&data->auxtrace_info, reader_u64(body)));
	return NULL;
}

static void count_record(struct perf_data *data, uint32_t type)
{
	struct perf_sideband *sideband = data->sideband;

	sideband->record_count++;
	if (type < RECORD_TYPE_LIMIT)
		sideband->type_counts[type]++;
	if (!data->has_times)
		sideband->latest_time = sideband->record_count;
}

/* A record that is complete in itself. */
static struct bkt_error *read_plain_record(struct perf_data *data, struct perf_record *record)
{
	switch (record->type) {
	case RECORD_HEADER_ATTR:
		return perf_read_attr_record(data, &record->body);
	case RECORD_HEADER_BUILD_ID:
		return perf_read_build_id(data, record->misc, &record->body);
	case RECORD_HEADER_FEATURE:
		return perf_read_feature(data, reader_u64(&record->body), &record->body);
	case RECORD_ID_INDEX:
		return perf_read_id_index(data, &record->body);
	case RECORD_AUXTRACE_INFO:
		return read_auxtrace_info(data, &record->body);
	default:
		return perf_index_record(data, record->type, record->misc, &record->body);
	}
}

/* Messages about these records give the offset of the one that holds them. */
static struct bkt_error *read_expanded(struct stream *stream, const struct reader *holder)
{
	struct reader rest = reader_make(stream->expanded, stream->expanded_size, holder->name, 0);

	for (;;) {
		struct reader next = rest;
		struct perf_record record = perf_take_record(&next);

		if (next.failed)
			break;
		rest = next;
		record.body.file_offset = holder->file_offset;
		count_record(stream->data, record.type);
		TRY(read_plain_record(stream->data, &record));
	}
	stream->expanded_size = reader_remaining(&rest);
	if (stream->expanded_size > UINT16_MAX)
		return reader_error(holder, "a compressed record has no size");
	memmove(stream->expanded, stream->expanded + rest.position, stream->expanded_size);
	return NULL;
}

static struct bkt_error *read_compressed(struct stream *stream, struct perf_record *record)
{
	struct reader *body = &record->body;
	uint64_t size =
		record->type == RECORD_COMPRESSED2 ? reader_u64(body) : reader_remaining(body);
	ZSTD_inBuffer in = { .src = reader_bytes(body, size), .size = size };
	ZSTD_outBuffer out = { .dst = stream->expanded, .size = BUFFER_SIZE };

	TRY(reader_check(body, "a compressed record"));
	if (!stream->zstd)
		stream->zstd = ZSTD_createDCtx();
	if (!stream->zstd)
		return error_no_memory();
	stream->compressed_total += size;
	do {
		out.pos = stream->expanded_size;

		size_t status = ZSTD_decompressStream(stream->zstd, &out, &in);
		if (ZSTD_isError(status))
			return reader_error(body, "cannot decompress a record: %s",
					    ZSTD_getErrorName(status));
		stream->expanded_total += out.pos - stream->expanded_size;
		stream->expanded_size = out.pos;
		if (stream->expanded_total >
		    EXPANSION_ALLOWANCE + stream->compressed_total * MAX_EXPANSION)
			return reader_error(body, "compressed records expand more than %d times",
					    MAX_EXPANSION);
		TRY(read_expanded(stream, body));
	} while (in.pos < in.size || out.pos == out.size);
	return NULL;
}

/* Moves past SIZE bytes that follow a record, or as many as there are. */
static uint64_t take_payload(struct stream *stream, uint64_t size)
{
	struct perf_sideband *sideband = stream->data->sideband;
	uint64_t present = MIN(size, sideband->data_end - stream->offset);

	if (present < size && !sideband->is_cut_short) {
		observer_notice(stream->data->observer,
				"%s: offset %" PRIu64 ": only %" PRIu64 " of %" PRIu64
				" bytes are there",
				stream->data->name, stream->offset, present, size);
		sideband->is_cut_short = true;
	}
	stream->offset += present;
	return present;
}

static struct bkt_error *read_auxtrace(struct stream *stream, struct reader *body)
{
	struct perf_buffer buffer = {
		.file_offset = stream->offset,
		.size = reader_u64(body),
		.time = stream->data->sideband->latest_time,
	};

	buffer.aux_offset = reader_u64(body);
	buffer.reference = reader_u64(body);
	reader_u32(body); /* The ring's number. */

	int32_t tid = (int32_t)reader_u32(body);
	int32_t cpu = (int32_t)reader_u32(body);
	TRY(reader_check(body, "a buffer of trace"));
	buffer.size = take_payload(stream, buffer.size);
	return perf_add_buffer(stream->data, cpu, tid, buffer);
}

static struct bkt_error *read_record(struct stream *stream, struct perf_record *record)
{
	count_record(stream->data, record->type);
	switch (record->type) {
	case RECORD_AUXTRACE:
		return read_auxtrace(stream, &record->body);
	case RECORD_COMPRESSED:
	case RECORD_COMPRESSED2:
		return read_compressed(stream, record);
	case RECORD_HEADER_TRACING_DATA:
		take_payload(stream, reader_u32(&record->body));
		return NULL;
	default:
		return read_plain_record(stream->data, record);
	}
}

/* What the buffer holds from the next record on. */
static struct reader rest_of_buffer(const struct stream *stream)
{
	size_t start = MIN(stream->offset - stream->buffer_offset, stream->buffer_size);

	return reader_make(stream->buffer + start, stream->buffer_size - start, stream->data->name,
			   stream->offset);
}

static struct bkt_error *read_unless_buffered(struct stream *stream, size_t size)
{
	struct perf_data *data = stream->data;
	uint64_t end = data->sideband->data_end;
	struct reader rest = rest_of_buffer(stream);

	perf_take_record(&rest);
	if (!rest.failed)
		return NULL;
	stream->buffer_offset = stream->offset;
	stream->buffer_size = MIN(end - stream->offset, size);
	TRY(observer_progress(data->observer, "Indexing", stream->offset, end));
	return file_read_at(data->fd, data->name, stream->buffer, stream->buffer_size,
			    stream->offset);
}

/* Makes the buffer hold the next record, if the file does. */
static struct bkt_error *fill_buffer(struct stream *stream)
{
	if (stream->offset > stream->buffer_offset + stream->buffer_size)
		TRY(read_unless_buffered(stream, SIZE_AFTER_TRACE));
	return read_unless_buffered(stream, BUFFER_SIZE);
}

static struct bkt_error *read_all(struct stream *stream)
{
	struct perf_data *data = stream->data;
	struct perf_sideband *sideband = data->sideband;

	while (stream->offset < sideband->data_end) {
		TRY(fill_buffer(stream));

		struct reader reader = rest_of_buffer(stream);
		struct perf_record record = perf_take_record(&reader);
		if (reader.failed) {
			observer_notice(data->observer,
					"%s: offset %" PRIu64
					": a record is cut short; the rest cannot be read",
					data->name, stream->offset);
			sideband->is_cut_short = true;
			break;
		}
		stream->offset += reader.position;
		TRY(read_record(stream, &record));
	}
	if (stream->expanded_size && !sideband->is_cut_short)
		observer_notice(data->observer, "%s: the last compressed record is cut short",
				data->name);
	return NULL;
}

struct bkt_error *perf_read_records(struct perf_data *data)
{
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return error_no_memory();
	stream->data = data;
	stream->offset = data->sideband->data_offset;

	struct bkt_error *error = read_all(stream);
	ZSTD_freeDCtx(stream->zstd);
	return error;
}
