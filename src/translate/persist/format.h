/*
 * A persisted cache: translations of one module, which any process that has the module can load.
 * Only the build of backtrail that wrote one reads it, so it is made of these structures as they
 * lie in memory. It has a header and then segments, each of which is one full scratch arena:
 *
 *	segment, blocks, exits, targets, relocations, code, stubs, literals, the blocks' tables
 *
 * Each of those is padded to PERSISTED_ALIGNMENT. Blocks are in the order of their addresses.
 */
#ifndef BACKTRAIL_TRANSLATE_PERSIST_FORMAT_H
#define BACKTRAIL_TRANSLATE_PERSIST_FORMAT_H

#include "replay/base/reader.h"
#include "src/translate/codegen/block.h"
#include "src/translate/persist/cache_file.h"

#define SCRATCH_ARENA_SIZE MIB
#define NOT_PERSISTED UINT32_MAX

enum {
	PERSISTED_ALIGNMENT = 8
};

struct persisted_header {
	uint64_t bias; /* Of the module, and the address of the arena, when it was translated. */
	uint64_t arena_address;
	uint64_t list_size; /* The blocks of all segments have indices below this. */
};

struct persisted_segment {
	struct arena_usage size;
	uint32_t code_start; /* Offsets in the scratch arena. */
	uint32_t stubs_start;
	uint32_t literals_start;
	uint32_t block_count;
	uint32_t relocation_count;
	uint32_t tables_size;
};

/* As in struct block. */
struct persisted_block {
	uint32_t index;
	uint32_t offset; /* In the module's own addresses. */
	int32_t next;    /* From the block's address. */
	uint32_t start;
	uint32_t chain;
	uint16_t code_size;
	uint16_t state_count;
	uint8_t stub_size;
	uint8_t insn_count;
	uint8_t exit_count;
};

/* As in struct exit. It is not linked. */
struct persisted_exit {
	uint32_t jump;
	uint32_t syscall;
	uint32_t target; /* The index of the block there, or NOT_PERSISTED. */
	uint32_t insn_count;
};

/* A segment's parts, in place. */
struct segment_view {
	const struct persisted_segment *segment;
	const struct persisted_block *blocks;
	const struct persisted_exit *exits;
	const uint64_t *targets;
	const struct relocation *relocations;
	const uint8_t *code;
	const uint8_t *stubs;
	const uint8_t *literals;
	const uint8_t *tables;
};

static inline const void *take_padded(struct reader *reader, size_t size)
{
	return reader_bytes(reader, align_up(size, PERSISTED_ALIGNMENT));
}

/* READER is left at the first segment. NULL if CONTENT is too short. */
static inline const struct persisted_header *read_persisted_header(struct cache_content content,
								   struct reader *reader)
{
	*reader = reader_make(content.bytes, content.size, "persisted cache", 0);
	return take_padded(reader, sizeof(struct persisted_header));
}

/* False after the last. */
static inline bool read_segment(struct reader *reader, struct segment_view *ret)
{
	const struct persisted_segment *segment = take_padded(reader, sizeof(*segment));

	if (!segment)
		return false;
	ret->segment = segment;
	ret->blocks = take_padded(reader, segment->block_count * sizeof(*ret->blocks));
	ret->exits = take_padded(reader, segment->size.exits * sizeof(*ret->exits));
	ret->targets = take_padded(reader, segment->size.exits * sizeof(*ret->targets));
	ret->relocations =
		take_padded(reader, segment->relocation_count * sizeof(*ret->relocations));
	ret->code = take_padded(reader, segment->size.code);
	ret->stubs = take_padded(reader, segment->size.stubs);
	ret->literals = take_padded(reader, segment->size.literals);
	ret->tables = take_padded(reader, segment->tables_size);
	return !reader->failed;
}

#endif
