/* What the reader and the writer of .trail files share. doc/trail-format.md is the definition. */
#ifndef BACKTRAIL_FORMAT_TRAIL_TRAIL_H
#define BACKTRAIL_FORMAT_TRAIL_TRAIL_H

#include "replay/base/reader.h"
#include "replay/base/writer.h"
#include "replay/history/store/saved.h"
#include "replay/trace.h"

#define TRAIL_MAGIC "\x89TRAIL\r\n"
#define TRAIL_MARKER "\xb7REC"

enum {
	TRAIL_VERSION_WITHOUT_VALUES = 1,
	TRAIL_VERSION = 2,
	TRAIL_MAGIC_SIZE = sizeof(TRAIL_MAGIC) - 1,
	TRAIL_HEADER_SIZE = TRAIL_MAGIC_SIZE + sizeof(uint32_t),
	TRAIL_MARKER_SIZE = sizeof(TRAIL_MARKER) - 1,
	/* Of a record without its head and body. */
	TRAIL_FRAMING_SIZE = 20,
	TRAIL_MAX_HEAD_SIZE = 256,
	TRAIL_TRAILER_SIZE = TRAIL_FRAMING_SIZE + sizeof(uint64_t),
	/* Of a catalog or an index. Padding keeps us within it. */
	TRAIL_MAX_EXPANSION = 16,
	TRAIL_MAX_PATH_SIZE = 4096,
};

enum trail_record_kind {
	TRAIL_CATALOG = 1,
	TRAIL_CHUNK,
	TRAIL_END_CHUNK,
	TRAIL_INDEX,
	TRAIL_TRAILER,
	/* Those of enum block_kind lie between. */
	TRAIL_LOG_END = 11,
	TRAIL_PACKED_FILE = 32,
	TRAIL_PACKED_PIECE,
};

enum trail_item_kind {
	TRAIL_ITEM_MODULE = 1,
	TRAIL_ITEM_MAPPING,
	TRAIL_ITEM_FUNCTION,
	TRAIL_ITEM_LINES,
	TRAIL_ITEM_INLINED,
	TRAIL_ITEM_RUN,
	TRAIL_ITEM_MARK,
	TRAIL_ITEM_PROGRAM,
	TRAIL_ITEM_THREAD,
	TRAIL_ITEM_THREAD_END,
	TRAIL_ITEM_SUSPENDED_CALLS,
	TRAIL_ITEM_TIMESTAMPS,
	TRAIL_ITEM_ALIAS,
};

enum {
	TRAIL_RUN_SPECULATIVE = 1 << 2, /* Beside RUN_STARTS_FUNCTION and RUN_UNNAMED. */
	TRAIL_RANGE_EXECUTABLE = 1 << 0,
	TRAIL_RANGE_CHANGING = 1 << 1,
	TRAIL_END_THREAD_ENDED = 1 << 0,
	TRAIL_END_RETURNS_TO_LATE_CALLER = 1 << 1,
};

/* All of a record but its body: what the index lists. */
struct trail_record {
	uint64_t offset;
	uint16_t kind;
	uint16_t head_size;
	uint32_t body_size;
	uint32_t body_checksum;
	const uint8_t *head;
};

static inline uint64_t trail_body_offset(const struct trail_record *record)
{
	return record->offset + TRAIL_FRAMING_SIZE + record->head_size;
}

static inline uint64_t trail_record_end(const struct trail_record *record)
{
	return trail_body_offset(record) + record->body_size;
}

/* A record as it stands in the file, up to its body. Reading checks its marker and checksum. */
void trail_put_record(struct writer *writer, const struct trail_record *record);
bool trail_get_record(struct reader *reader, struct trail_record *ret);

void trail_put_index_entry(struct writer *writer, const struct trail_record *record);
bool trail_get_index_entry(struct reader *reader, struct trail_record *ret);

void trail_put_chunk_head(struct writer *writer, const struct chunk *chunk);
bool trail_get_chunk(const struct trail_record *record, uint32_t *thread_id, struct chunk *ret);

/* NULL is told from the empty string. */
void trail_put_string(struct writer *writer, const char *text);
const char *trail_get_string(struct reader *reader);

/* VALUE, in few bytes if it is near *BASE, which it then replaces. */
void trail_put_difference(struct writer *writer, uint64_t *base, uint64_t value);
uint64_t trail_get_difference(struct reader *reader, uint64_t *base);

#endif
