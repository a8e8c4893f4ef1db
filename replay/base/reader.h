/*
 * The one checked reader of little-endian binary data. The first read past the end is
 * remembered, and it and all later reads give zeros: read a whole record, then reader_check().
 */
#ifndef BACKTRAIL_BASE_READER_H
#define BACKTRAIL_BASE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "replay/base/error.h"

struct reader {
	const uint8_t *data;
	size_t size;
	size_t position;
	const char *name;     /* The file, for messages. */
	uint64_t file_offset; /* Of DATA. */
	bool failed;
};

struct reader reader_make(const void *data, size_t size, const char *name, uint64_t file_offset);

size_t reader_remaining(const struct reader *reader);

uint8_t reader_u8(struct reader *reader);
uint16_t reader_u16(struct reader *reader);
uint32_t reader_u32(struct reader *reader);
uint64_t reader_u64(struct reader *reader);
uint64_t reader_uleb128(struct reader *reader);

/* The next SIZE bytes in place, or NULL. */
const uint8_t *reader_bytes(struct reader *reader, uint64_t size);

/* A string that ends in NUL, in place, or "". */
const char *reader_string(struct reader *reader);

/* A reader of the next SIZE bytes, which READER moves past. */
struct reader reader_slice(struct reader *reader, uint64_t size);

/* NULL, or an error that says where the data for WHAT ran out. */
MUST_CHECK struct bkt_error *reader_check(const struct reader *reader, const char *what);

/* BKT_ERROR_BAD_DATA, naming the file and the present offset. */
__attribute__((returns_nonnull))
PRINTF_LIKE(2) struct bkt_error *reader_error(const struct reader *reader, const char *format, ...);

#endif
