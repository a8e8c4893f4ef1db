#include "replay/base/writer.h"

#include <endian.h>

enum {
	LEB128_BITS = 7,
	LEB128_MORE = 1 << LEB128_BITS,
	MAX_LEB128_SIZE = 10,
};

void writer_deinit(struct writer *writer)
{
	vector_deinit(&writer->bytes);
}

/* Adds SIZE bytes and returns them, or NULL. */
static inline uint8_t *extend(struct writer *writer, size_t size)
{
	byte_vector *bytes = &writer->bytes;
	struct bkt_error *error = vector_reserve(bytes, bytes->count + size);

	if (error) {
		error_free(error);
		writer->failed = true;
	}
	if (writer->failed || !size)
		return NULL;
	bytes->count += size;
	return bytes->items + bytes->count - size;
}

void writer_bytes(struct writer *writer, const void *bytes, size_t size)
{
	uint8_t *room = extend(writer, size);

	if (room)
		memcpy(room, bytes, size);
}

void writer_zeros(struct writer *writer, size_t size)
{
	uint8_t *room = extend(writer, size);

	if (room)
		memset(room, 0, size);
}

void writer_u8(struct writer *writer, uint8_t value)
{
	uint8_t *room = extend(writer, sizeof(value));

	if (room)
		*room = value;
}

void writer_u16(struct writer *writer, uint16_t value)
{
	value = htole16(value);
	writer_bytes(writer, &value, sizeof(value));
}

void writer_u32(struct writer *writer, uint32_t value)
{
	value = htole32(value);
	writer_bytes(writer, &value, sizeof(value));
}

void writer_u64(struct writer *writer, uint64_t value)
{
	value = htole64(value);
	writer_bytes(writer, &value, sizeof(value));
}

void writer_uleb128(struct writer *writer, uint64_t value)
{
	uint8_t *next = extend(writer, MAX_LEB128_SIZE);

	if (!next)
		return;
	for (; value >= LEB128_MORE; value >>= LEB128_BITS)
		*next++ = (uint8_t)(value | LEB128_MORE);
	*next++ = (uint8_t)value;
	writer->bytes.count = next - writer->bytes.items;
}

struct bkt_error *writer_check(const struct writer *writer)
{
	return writer->failed ? error_no_memory() : NULL;
}
