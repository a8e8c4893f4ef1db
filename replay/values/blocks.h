/*
 * Values are kept in blocks, which are the records of a .trail file. A block is with the
 * compressor, in the trace's file, in a temporary file, or, when the disk is full, in memory.
 */
#ifndef BACKTRAIL_VALUES_BLOCKS_H
#define BACKTRAIL_VALUES_BLOCKS_H

#include "replay/base/reader.h"
#include "replay/base/writer.h"
#include "replay/values/compressor.h"

/* These values are saved in .trail files. */
enum block_kind {
	BLOCK_EVENTS = 6,
	BLOCK_RESULTS,
	BLOCK_PAGES,
	BLOCK_CHECKPOINT,
	BLOCK_NOTES,
};

enum {
	MAX_BLOCK_CONTENT_SIZE = GIB,
	NORMAL_COMPRESSION = 1,
};

struct stored_block {
	enum block_kind kind;
	uint32_t content_size;
	uint32_t size; /* Of its body; 0 while it is with the compressor. */
	uint32_t checksum;
	uint64_t offset; /* Of its body. */
	uint8_t *body;   /* NULL unless it is in memory. */
	bool is_temporary;
	bool is_dropped; /* It is out of date, or past the end of a recording that was cut short. */
	uint16_t head_size;
	uint8_t head[]; /* The content size, and then the fields of its kind. */
};

/* Writes a block to the trace's file. Returns where its body can be read back, or 0. */
struct block_sink {
	uint64_t (*take)(void *context, const struct stored_block *block, const uint8_t *body);
	void *context;
};

struct free_extent {
	uint64_t offset;
	uint64_t size;
};

struct block_store {
	VECTOR(struct stored_block *) blocks;
	struct compressor compressor;
	struct block_sink sink;
	int file; /* Or -1, as is TEMPORARY. */
	char *name;
	int temporary;
	uint64_t temporary_size;
	VECTOR(struct free_extent) free_extents; /* Of TEMPORARY, in order and apart. */
	uint64_t memory_used;
	int write_errno; /* Why blocks are in memory. */
	byte_vector body;
	ZSTD_DCtx *context;
};

void blocks_init(struct block_store *store);
void blocks_deinit(struct block_store *store);

/* FD is duplicated. */
MUST_CHECK struct bkt_error *blocks_set_file(struct block_store *store, int fd, const char *name);

/* Takes the bytes of CONTENT, and leaves an empty buffer there. *RET is the block's index. */
MUST_CHECK struct bkt_error *blocks_add(struct block_store *store, enum block_kind kind,
					const struct writer *fields, byte_vector *content,
					int level, size_t *ret);

/* Adds a block that lies in the file. HEAD has SHAPE->head_size bytes. */
MUST_CHECK struct bkt_error *blocks_restore(struct block_store *store,
					    const struct stored_block *shape, const uint8_t *head);

/* Fails once too many blocks could not be written anywhere. They can still be read and saved. */
MUST_CHECK struct bkt_error *blocks_check_room(const struct block_store *store);

/* Waits until no block is with the compressor. */
MUST_CHECK struct bkt_error *blocks_finish(struct block_store *store);

/* Gives SINK all blocks so far, and each later one. */
MUST_CHECK struct bkt_error *blocks_connect(struct block_store *store, struct block_sink sink);

/* Frees a finished block. Until blocks_close_up(), its place in the list is empty. */
void blocks_release(struct block_store *store, size_t index);

/* Sets each item of INDEXES to the new index of the block that had that one. */
void blocks_close_up(struct block_store *store, size_t *indexes);

/* The body of a finished block, unchecked. *RET lasts until the next call. */
MUST_CHECK struct bkt_error *blocks_read_body(struct block_store *store, size_t index,
					      const uint8_t **ret);

/* Replaces *RET with the content. It never waits for the compressor. */
MUST_CHECK struct bkt_error *blocks_read(struct block_store *store, size_t index, byte_vector *ret);

/* What its head has after the content size. */
struct reader blocks_fields(const struct block_store *store, size_t index);

/* BKT_ERROR_BAD_DATA, with the offset of the block. INDEX may be that of one still to come. */
__attribute__((returns_nonnull)) struct bkt_error *blocks_damage(const struct block_store *store,
								 size_t index, const char *what);

#endif
