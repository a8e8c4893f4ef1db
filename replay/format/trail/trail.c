#include "replay/format/trail/trail.h"

#include <endian.h>
#include <zlib.h>

/* It covers the offset, so that a record among the bytes of a body is not taken for a real one. */
static uint32_t record_checksum(const struct trail_record *record)
{
	struct {
		uint64_t offset;
		uint16_t kind;
		uint16_t head_size;
		uint32_t body_size;
		uint32_t body_checksum;
	} __attribute__((packed)) fields = {
		htole64(record->offset),        htole16(record->kind),
		htole16(record->head_size),     htole32(record->body_size),
		htole32(record->body_checksum),
	};

	return (uint32_t)crc32_z(crc32_z(0, (const void *)&fields, sizeof(fields)), record->head,
				 record->head_size);
}

static void put_fields(struct writer *writer, const struct trail_record *record)
{
	writer_u16(writer, record->kind);
	writer_u16(writer, record->head_size);
	writer_u32(writer, record->body_size);
	writer_u32(writer, record->body_checksum);
	writer_bytes(writer, record->head, record->head_size);
}

static bool get_fields(struct reader *reader, struct trail_record *ret)
{
	ret->kind = reader_u16(reader);
	ret->head_size = reader_u16(reader);
	ret->body_size = reader_u32(reader);
	ret->body_checksum = reader_u32(reader);
	ret->head = reader_bytes(reader, ret->head_size);
	return !reader->failed && ret->head_size <= TRAIL_MAX_HEAD_SIZE;
}

void trail_put_record(struct writer *writer, const struct trail_record *record)
{
	writer_bytes(writer, TRAIL_MARKER, TRAIL_MARKER_SIZE);
	writer_u32(writer, record_checksum(record));
	put_fields(writer, record);
}

bool trail_get_record(struct reader *reader, struct trail_record *ret)
{
	ret->offset = reader->file_offset + reader->position;

	const uint8_t *marker = reader_bytes(reader, TRAIL_MARKER_SIZE);
	uint32_t checksum = reader_u32(reader);
	return get_fields(reader, ret) && memcmp(marker, TRAIL_MARKER, TRAIL_MARKER_SIZE) == 0 &&
	       checksum == record_checksum(ret);
}

void trail_put_index_entry(struct writer *writer, const struct trail_record *record)
{
	writer_u64(writer, record->offset);
	put_fields(writer, record);
}

bool trail_get_index_entry(struct reader *reader, struct trail_record *ret)
{
	ret->offset = reader_u64(reader);
	return get_fields(reader, ret);
}

void trail_put_chunk_head(struct writer *writer, const struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;

	writer_u32(writer, chunk->history->thread_id);
	writer_u64(writer, header->first);
	writer_u64(writer, header->segments_before);
	writer_u64(writer, (uint64_t)header->level);
	writer_u64(writer, (uint64_t)header->lowest_level);
	writer_u32(writer, header->insns);
	writer_u32(writer, header->segments);
	writer_u32(writer, header->gaps);
	writer_u32(writer, header->ids);
	writer_u32(writer, header->correction_words);
	writer_u32(writer, header->trailing_events);
	writer_u32(writer, header->previous);
	writer_u32(writer, header->depth);
	writer_u32(writer, header->kept_from);
	writer_u32(writer, chunk->packed.filter_size);
}

bool trail_get_chunk(const struct trail_record *record, uint32_t *thread_id, struct chunk *ret)
{
	struct reader reader = reader_make(record->head, record->head_size, "", 0);
	struct chunk_header *header = &ret->header;

	*ret = (struct chunk){
		.packed.size = record->body_size,
		.file_offset = trail_body_offset(record),
		.checksum = record->body_checksum,
	};
	*thread_id = reader_u32(&reader);
	header->first = reader_u64(&reader);
	header->segments_before = reader_u64(&reader);
	header->level = (int64_t)reader_u64(&reader);
	header->lowest_level = (int64_t)reader_u64(&reader);
	header->insns = reader_u32(&reader);
	header->segments = reader_u32(&reader);
	header->gaps = reader_u32(&reader);
	header->ids = reader_u32(&reader);
	header->correction_words = reader_u32(&reader);
	header->trailing_events = reader_u32(&reader);
	header->previous = reader_u32(&reader);
	header->depth = reader_u32(&reader);
	header->kept_from = reader_u32(&reader);
	ret->packed.filter_size = reader_u32(&reader);
	return !reader.failed && chunk_header_is_valid(header) && ret->packed.filter_size > 0 &&
	       ret->packed.filter_size < ret->packed.size;
}

void trail_put_string(struct writer *writer, const char *text)
{
	writer_u8(writer, text != NULL);
	if (text)
		writer_bytes(writer, text, strlen(text) + 1);
}

const char *trail_get_string(struct reader *reader)
{
	return reader_u8(reader) ? reader_string(reader) : NULL;
}

/* The sign goes in the lowest bit. */
void trail_put_difference(struct writer *writer, uint64_t *base, uint64_t value)
{
	uint64_t difference = value - *base;

	writer_uleb128(writer, (int64_t)difference < 0 ? ~(difference << 1) : difference << 1);
	*base = value;
}

uint64_t trail_get_difference(struct reader *reader, uint64_t *base)
{
	uint64_t coded = reader_uleb128(reader);

	*base += coded & 1 ? ~(coded >> 1) : coded >> 1;
	return *base;
}
