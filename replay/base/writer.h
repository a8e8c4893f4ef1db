/*
 * Builds little-endian binary data in memory: the other half of reader.h. All zeros is an empty
 * writer. Running out of memory is remembered: write a whole record, then writer_check().
 */
#ifndef BACKTRAIL_BASE_WRITER_H
#define BACKTRAIL_BASE_WRITER_H

#include <stdbool.h>

#include "replay/base/vector.h"

struct writer {
	byte_vector bytes;
	bool failed;
};

void writer_deinit(struct writer *writer);

void writer_u8(struct writer *writer, uint8_t value);
void writer_u16(struct writer *writer, uint16_t value);
void writer_u32(struct writer *writer, uint32_t value);
void writer_u64(struct writer *writer, uint64_t value);
void writer_uleb128(struct writer *writer, uint64_t value);
void writer_bytes(struct writer *writer, const void *bytes, size_t size);
void writer_zeros(struct writer *writer, size_t size);

MUST_CHECK struct bkt_error *writer_check(const struct writer *writer);

#endif
