#include "replay/base/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
	LEB128_BITS = 7,
	LEB128_MORE = 0x80,
	MESSAGE_SIZE = 512,
};

struct reader reader_make(const void *data, size_t size, const char *name, uint64_t file_offset)
{
	return (struct reader){
		.data = data ? data : "",
		.size = size,
		.name = name,
		.file_offset = file_offset,
	};
}

size_t reader_remaining(const struct reader *reader)
{
	return reader->failed ? 0 : reader->size - reader->position;
}

const uint8_t *reader_bytes(struct reader *reader, uint64_t size)
{
	if (reader->failed || size > reader_remaining(reader)) {
		reader->failed = true;
		return NULL;
	}
	const uint8_t *bytes = reader->data + reader->position;
	reader->position += size;
	return bytes;
}

static uint64_t little_endian(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_bytes(reader, size);
	uint64_t value = 0;

	for (size_t i = 0; bytes && i < size; i++)
		value |= (uint64_t)bytes[i] << (i * CHAR_BIT);
	return value;
}

uint8_t reader_u8(struct reader *reader)
{
	/* Most of a .trail file's catalog is read this way, each time that it is opened. */
	if (!reader->failed && reader->position < reader->size)
		return reader->data[reader->position++];
	return little_endian(reader, sizeof(uint8_t));
}

uint16_t reader_u16(struct reader *reader)
{
	return little_endian(reader, sizeof(uint16_t));
}

uint32_t reader_u32(struct reader *reader)
{
	return little_endian(reader, sizeof(uint32_t));
}

uint64_t reader_u64(struct reader *reader)
{
	return little_endian(reader, sizeof(uint64_t));
}

uint64_t reader_uleb128(struct reader *reader)
{
	uint64_t value = 0;

	for (size_t shift = 0; shift < sizeof(value) * CHAR_BIT; shift += LEB128_BITS) {
		uint8_t byte = reader_u8(reader);
		value |= (uint64_t)(byte & ~LEB128_MORE) << shift;
		if (!(byte & LEB128_MORE))
			return reader->failed ? 0 : value;
	}
	reader->failed = true;
	return 0;
}

const char *reader_string(struct reader *reader)
{
	const char *start = (const char *)reader->data + reader->position;
	size_t length = strnlen(start, reader_remaining(reader));

	return reader_bytes(reader, length + 1) ? start : "";
}

struct reader reader_slice(struct reader *reader, uint64_t size)
{
	uint64_t file_offset = reader->file_offset + reader->position;
	const uint8_t *bytes = reader_bytes(reader, size);
	struct reader slice = reader_make(bytes, bytes ? size : 0, reader->name, file_offset);

	slice.failed = !bytes;
	return slice;
}

struct bkt_error *reader_check(const struct reader *reader, const char *what)
{
	return reader->failed ? reader_error(reader, "%s is cut short", what) : NULL;
}

struct bkt_error *reader_error(const struct reader *reader, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	return error_new(BKT_ERROR_BAD_DATA, "%s: offset 0x%" PRIx64 ": %s", reader->name,
			 reader->file_offset + reader->position, message);
}
