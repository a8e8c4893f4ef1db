#include "replay/format/trail/trail_write.h"

#include "replay/base/checksum.h"
#include "replay/base/file.h"

enum {
	CATALOG_COMPRESSION_LEVEL = 3,
	/* Beyond this, a second write costs less than a copy. */
	MAX_COPIED_BODY_SIZE = 32 * KIB,
};

void trail_writer_deinit(struct trail_writer *writer)
{
	catalog_writer_deinit(&writer->catalog);
	writer_deinit(&writer->head);
	writer_deinit(&writer->record);
	writer_deinit(&writer->index);
	vector_for_each(body, &writer->catalogs)
		vector_deinit(&body->bytes);
	vector_deinit(&writer->catalogs);
}

static struct bkt_error *flush_record(struct trail_writer *writer)
{
	byte_vector *bytes = &writer->record.bytes;

	TRY(writer_check(&writer->record));
	TRY(file_write(writer->fd, writer->name, bytes->items, bytes->count));
	writer->offset += bytes->count;
	bytes->count = 0;
	return NULL;
}

struct bkt_error *trail_write_header(struct trail_writer *writer, uint32_t version)
{
	writer_bytes(&writer->record, TRAIL_MAGIC, TRAIL_MAGIC_SIZE);
	writer_u32(&writer->record, version);
	return flush_record(writer);
}

struct bkt_error *trail_write_record(struct trail_writer *writer, struct trail_record *record,
				     const uint8_t *body)
{
	record->offset = writer->offset;
	trail_put_index_entry(&writer->index, record);
	trail_put_record(&writer->record, record);
	if (record->body_size <= MAX_COPIED_BODY_SIZE) {
		writer_bytes(&writer->record, body, record->body_size);
		return flush_record(writer);
	}
	TRY(flush_record(writer));
	writer->offset += record->body_size;
	return file_write(writer->fd, writer->name, body, record->body_size);
}

struct bkt_error *trail_write_with_head(struct trail_writer *writer, enum trail_record_kind kind,
					const uint8_t *body, size_t body_size,
					struct trail_record *ret)
{
	TRY(writer_check(&writer->head));
	*ret = (struct trail_record){
		.kind = kind,
		.head_size = (uint16_t)writer->head.bytes.count,
		.body_size = (uint32_t)body_size,
		.body_checksum = checksum_of(body, body_size),
		.head = writer->head.bytes.items,
	};
	writer->head.bytes.count = 0;
	return trail_write_record(writer, ret, body);
}

static struct bkt_error *compress_body(const struct writer *plain, struct trail_body *ret)
{
	size_t size = plain->bytes.count;
	size_t bound = ZSTD_compressBound(size);

	TRY(writer_check(plain));
	if (bound > UINT32_MAX)
		return error_new(BKT_ERROR_BAD_DATA, "the trace is too large for a .trail file");

	AUTO_FREE uint8_t *frame = malloc(bound);
	if (!frame)
		return error_no_memory();

	size_t frame_size =
		ZSTD_compress(frame, bound, plain->bytes.items, size, CATALOG_COMPRESSION_LEVEL);
	if (ZSTD_isError(frame_size))
		return error_no_memory();

	size_t padded_size = MAX(frame_size, howmany(size, TRAIL_MAX_EXPANSION));
	memset(frame + frame_size, 0, padded_size - frame_size);
	ret->plain_size = (uint32_t)size;
	return vector_append(&ret->bytes, frame, padded_size);
}

static struct bkt_error *write_body(struct trail_writer *writer, enum trail_record_kind kind,
				    size_t sequence, const struct trail_body *body)
{
	struct trail_record record;

	writer_u32(&writer->head, (uint32_t)sequence);
	writer_u32(&writer->head, body->plain_size);
	return trail_write_with_head(writer, kind, body->bytes.items, body->bytes.count, &record);
}

struct bkt_error *trail_write_catalog(struct trail_writer *writer)
{
	if (!writer->catalog.items.bytes.count)
		return NULL;

	TRY(vector_push(&writer->catalogs, (struct trail_body){ 0 }));
	TRY(compress_body(&writer->catalog.items, vector_last(&writer->catalogs)));
	writer->catalogs_size +=
		sizeof(struct trail_body) + vector_last(&writer->catalogs)->bytes.count;
	writer_deinit(&writer->catalog.items);
	return write_body(writer, TRAIL_CATALOG, writer->catalogs.count - 1,
			  vector_last(&writer->catalogs));
}

struct bkt_error *trail_write_chunk(struct trail_writer *writer, const struct chunk *chunk,
				    struct packed_chunk packed, struct trail_record *ret)
{
	trail_put_chunk_head(&writer->head, chunk);
	return trail_write_with_head(writer, TRAIL_CHUNK, packed.bytes, packed.size, ret);
}

static struct bkt_error *write_end_chunk(struct trail_writer *writer, struct history *history)
{
	struct trail_record record;
	struct chunk chunk;
	struct bkt_error *error = history_pack_end(history, &chunk);
	AUTO_FREE uint8_t *bytes = chunk.packed.bytes;

	if (error)
		return history->saved_end
			       ? store_note_damage(history->store, history->saved_end, error)
			       : error;
	trail_put_chunk_head(&writer->head, &chunk);
	return trail_write_with_head(writer, TRAIL_END_CHUNK, bytes, chunk.packed.size, &record);
}

struct bkt_error *trail_write_dropped_thread(struct trail_writer *writer,
					     const struct trace_thread *thread)
{
	TRY(catalog_add_dropped_thread(&writer->catalog, thread));
	TRY(trail_write_catalog(writer));
	return write_end_chunk(writer, thread->history);
}

struct bkt_error *trail_write_index(struct trail_writer *writer)
{
	uint64_t offset = writer->offset;
	struct trail_body body = { 0 };
	struct trail_record trailer;
	struct bkt_error *error = compress_body(&writer->index, &body);

	if (!error)
		error = write_body(writer, TRAIL_INDEX, 0, &body);
	vector_deinit(&body.bytes);
	if (error)
		return error;
	writer_u64(&writer->head, offset);
	return trail_write_with_head(writer, TRAIL_TRAILER, NULL, 0, &trailer);
}

struct bkt_error *trail_write_end(struct trail_writer *writer)
{
	TRY(catalog_add_ends(&writer->catalog));
	TRY(trail_write_catalog(writer));
	vector_for_each(thread, &writer->catalog.trace->threads)
		TRY(write_end_chunk(writer, (*thread)->history));
	/* Every chunk depends on the catalog, so damage to one copy of it must cost nothing. */
	for (size_t i = 0; i < writer->catalogs.count; i++)
		TRY(write_body(writer, TRAIL_CATALOG, i, &writer->catalogs.items[i]));
	return trail_write_index(writer);
}
