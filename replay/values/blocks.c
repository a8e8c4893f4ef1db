#include "replay/values/blocks.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "replay/base/checksum.h"
#include "replay/base/file.h"

enum {
	MAX_MEMORY_USED = 64 * MIB
};

static const char temporary_name[] = "a temporary file";

void blocks_init(struct block_store *store)
{
	*store = (struct block_store){ .file = -1, .temporary = -1 };
	compressor_init(&store->compressor);
}

void blocks_deinit(struct block_store *store)
{
	compressor_deinit(&store->compressor);
	vector_for_each(block, &store->blocks) {
		free((*block)->body);
		free(*block);
	}
	vector_deinit(&store->blocks);
	vector_deinit(&store->free_extents);
	vector_deinit(&store->body);
	close_at_exit(&store->file);
	close_at_exit(&store->temporary);
	free(store->name);
	ZSTD_freeDCtx(store->context);
}

struct bkt_error *blocks_set_file(struct block_store *store, int fd, const char *name)
{
	if (store->name)
		return error_new(BKT_ERROR_INVALID, "the values lie in a file already");
	store->name = strdup(name);
	if (!store->name)
		return error_no_memory();
	store->file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return store->file < 0 ? error_system(errno, "cannot use %s", name) : NULL;
}

static bool offer_to_sink(struct block_store *store, struct stored_block *block,
			  const uint8_t *body)
{
	uint64_t offset = store->sink.take ? store->sink.take(store->sink.context, block, body) : 0;

	if (!offset)
		return false;
	block->offset = offset;
	block->is_temporary = false;
	return true;
}

/* The first room that a window has freed and that is large enough, or else the end. */
static uint64_t take_room(struct block_store *store, uint64_t size)
{
	for (size_t i = 0; i < store->free_extents.count; i++) {
		struct free_extent *extent = &store->free_extents.items[i];
		uint64_t offset = extent->offset;

		if (extent->size < size)
			continue;
		extent->offset += size;
		extent->size -= size;
		if (!extent->size)
			vector_remove(&store->free_extents, i, 1);
		return offset;
	}
	return store->temporary_size;
}

static struct bkt_error *write_temporary(struct block_store *store, struct stored_block *block,
					 const uint8_t *body)
{
	if (store->temporary < 0)
		TRY(file_create_nameless(&store->temporary));

	uint64_t offset = take_room(store, block->size);
	if (lseek(store->temporary, (off_t)offset, SEEK_SET) < 0)
		return error_system(errno, "cannot write %s", temporary_name);
	TRY(file_write(store->temporary, temporary_name, body, block->size));
	block->offset = offset;
	block->is_temporary = true;
	store->temporary_size = MAX(store->temporary_size, offset + block->size);
	return NULL;
}

static void place_block(struct block_store *store, struct stored_block *block, byte_vector *body)
{
	if (offer_to_sink(store, block, body->items))
		return;

	struct bkt_error *error = write_temporary(store, block, body->items);
	if (!error)
		return;
	store->write_errno = error->errnum ?: ENOMEM;
	error_free(error);
	vector_shrink(body);
	block->body = TAKE(body->items);
	vector_deinit(body);
	store->memory_used += block->size;
}

/* Places the blocks that are done, and waits until at most BACKLOG are not. */
static struct bkt_error *collect(struct block_store *store, size_t backlog)
{
	struct compressor *compressor = &store->compressor;
	struct compression_job *job;

	while ((job = compressor_oldest(compressor, compressor_backlog(compressor) > backlog))) {
		struct stored_block *block =
			store->blocks.items[store->blocks.count - compressor_backlog(compressor)];

		if (!job->body.count)
			return error_no_memory();
		block->size = (uint32_t)job->body.count;
		block->checksum = job->checksum;
		place_block(store, block, &job->body);
		compressor_release_oldest(compressor);
	}
	return NULL;
}

struct bkt_error *blocks_add(struct block_store *store, enum block_kind kind,
			     const struct writer *fields, byte_vector *content, int level,
			     size_t *ret)
{
	uint32_t content_size = htole32((uint32_t)content->count);
	size_t head_size = sizeof(content_size) + fields->bytes.count;

	if (content->count > MAX_BLOCK_CONTENT_SIZE)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the program's state is too large for a .trail file");
	TRY(writer_check(fields));
	TRY(collect(store, COMPRESSOR_QUEUE_SIZE - 1));
	TRY(vector_reserve(&store->blocks, store->blocks.count + 1));

	AUTO_FREE struct stored_block *block = malloc(sizeof(*block) + head_size);
	if (!block)
		return error_no_memory();
	*block = (struct stored_block){
		.kind = kind,
		.content_size = (uint32_t)content->count,
		.head_size = (uint16_t)head_size,
	};
	memcpy(block->head, &content_size, sizeof(content_size));
	memcpy(block->head + sizeof(content_size), fields->bytes.items, fields->bytes.count);
	TRY(compressor_submit(&store->compressor, content, level));
	*ret = store->blocks.count;
	store->blocks.items[store->blocks.count++] = TAKE(block);
	return NULL;
}

struct bkt_error *blocks_restore(struct block_store *store, const struct stored_block *shape,
				 const uint8_t *head)
{
	struct reader reader = reader_make(head, shape->head_size, "", 0);

	TRY(vector_reserve(&store->blocks, store->blocks.count + 1));

	struct stored_block *block = malloc(sizeof(*block) + shape->head_size);
	if (!block)
		return error_no_memory();
	*block = *shape;
	block->content_size = reader_u32(&reader);
	memcpy(block->head, head, shape->head_size);
	store->blocks.items[store->blocks.count++] = block;
	return NULL;
}

struct bkt_error *blocks_check_room(const struct block_store *store)
{
	if (store->memory_used > MAX_MEMORY_USED)
		return error_system(store->write_errno, "cannot write values to %s",
				    temporary_name);
	return NULL;
}

struct bkt_error *blocks_finish(struct block_store *store)
{
	return collect(store, 0);
}

struct bkt_error *blocks_connect(struct block_store *store, struct block_sink sink)
{
	bool needs_temporary = false;

	TRY(blocks_finish(store));
	store->sink = sink;
	for (size_t i = 0; i < store->blocks.count; i++) {
		struct stored_block *block = store->blocks.items[i];
		const uint8_t *body = NULL;

		TRY(blocks_read_body(store, i, &body));
		if (offer_to_sink(store, block, body) && block->body) {
			store->memory_used -= block->size;
			free(TAKE(block->body));
		}
		needs_temporary |= block->is_temporary;
	}
	if (!needs_temporary) {
		close_at_exit(&store->temporary);
		store->temporary = -1;
		store->temporary_size = 0;
		store->free_extents.count = 0;
	}
	return NULL;
}

static void join_extents(struct block_store *store, size_t first)
{
	struct free_extent *extent = &store->free_extents.items[first];

	if (first + 1 >= store->free_extents.count ||
	    extent->offset + extent->size != extent[1].offset)
		return;
	extent->size += extent[1].size;
	vector_remove(&store->free_extents, first + 1, 1);
}

static struct bkt_error *free_room(struct block_store *store, struct free_extent room)
{
	size_t index = vector_partition(each, &store->free_extents, each->offset < room.offset);

	TRY(vector_push(&store->free_extents, room));

	struct free_extent *place = &store->free_extents.items[index];
	memmove(place + 1, place, (store->free_extents.count - 1 - index) * sizeof(room));
	*place = room;
	join_extents(store, index);
	if (index)
		join_extents(store, index - 1);
	return NULL;
}

void blocks_release(struct block_store *store, size_t index)
{
	AUTO_FREE struct stored_block *block = TAKE(store->blocks.items[index]);

	/* If this fails, the room only goes unused. */
	if (block->is_temporary)
		error_free(free_room(store, (struct free_extent){ block->offset, block->size }));
	if (block->body)
		store->memory_used -= block->size;
	free(block->body);
}

void blocks_close_up(struct block_store *store, size_t *indexes)
{
	size_t count = 0;

	for (size_t i = 0; i < store->blocks.count; i++) {
		indexes[i] = count;
		if (store->blocks.items[i])
			store->blocks.items[count++] = store->blocks.items[i];
	}
	store->blocks.count = count;
}

struct bkt_error *blocks_read_body(struct block_store *store, size_t index, const uint8_t **ret)
{
	const struct stored_block *block = store->blocks.items[index];

	*ret = block->body;
	if (block->body)
		return NULL;
	TRY(vector_reserve(&store->body, (size_t)block->size + 1));
	*ret = store->body.items;
	return file_read_at(block->is_temporary ? store->temporary : store->file,
			    block->is_temporary ? temporary_name : store->name, store->body.items,
			    block->size, block->offset);
}

struct bkt_error *blocks_read(struct block_store *store, size_t index, byte_vector *ret)
{
	const struct stored_block *block = store->blocks.items[index];
	size_t finished = store->blocks.count - compressor_backlog(&store->compressor);
	const uint8_t *body = NULL;

	ret->count = 0;
	if (index >= finished) {
		const byte_vector *content =
			compressor_content(&store->compressor, index - finished);

		return vector_append(ret, content->items, content->count);
	}
	if (block->content_size > MAX_BLOCK_CONTENT_SIZE ||
	    block->content_size > (uint64_t)block->size * MAX_BLOCK_EXPANSION)
		return blocks_damage(store, index, "a record is past the format's limits");
	TRY(blocks_read_body(store, index, &body));
	if (checksum_of(body, block->size) != block->checksum)
		return blocks_damage(store, index, "a record fails its checksum");
	if (!store->context)
		store->context = ZSTD_createDCtx();
	if (!store->context)
		return error_no_memory();
	TRY(vector_reserve(ret, block->content_size));

	size_t frame_size = ZSTD_findFrameCompressedSize(body, block->size);
	if (ZSTD_isError(frame_size) ||
	    ZSTD_decompressDCtx(store->context, ret->items, block->content_size, body,
				frame_size) != block->content_size)
		return blocks_damage(store, index, "a record cannot be decompressed");
	ret->count = block->content_size;
	return NULL;
}

struct reader blocks_fields(const struct block_store *store, size_t index)
{
	const struct stored_block *block = store->blocks.items[index];
	struct reader reader = reader_make(block->head, block->head_size, "", 0);

	reader_u32(&reader);
	return reader;
}

struct bkt_error *blocks_damage(const struct block_store *store, size_t index, const char *what)
{
	const struct stored_block *block =
		index < store->blocks.count ? store->blocks.items[index] : NULL;

	if (!block || !block->offset || block->is_temporary)
		return error_new(BKT_ERROR_BAD_DATA, "the recorded values are damaged: %s", what);
	return error_new(BKT_ERROR_BAD_DATA, "%s is damaged at offset %" PRIu64 ": %s", store->name,
			 block->offset, what);
}
