/* Lists the files that a recording was packed with. Their content is read when it is needed. */
#include <inttypes.h>
#include <zlib.h>

#include "replay/base/file.h"
#include "replay/format/trail/trail_pack.h"
#include "replay/packed_files.h"
#include "replay/values/kept_files.h"

static struct bkt_error *start_packed_files(const struct input *input, struct trace *trace)
{
	TRY(packed_files_create(input->fd, input->path, input->observer, &trace->packed));
	if (trace->values)
		trace->packed->others = values_file_keeper(trace->values);
	image_set_file_keeper(trace->image, packed_files_keeper(trace->packed));
	return NULL;
}

/* *RET stays NULL if the name is damaged. */
static struct bkt_error *read_name(const struct input *input, const struct trail_record *record,
				   char **ret)
{
	size_t size = record->body_size;

	if (size >= TRAIL_MAX_PATH_SIZE)
		return NULL;

	AUTO_FREE char *name = calloc(1, size + 1);
	if (!name)
		return error_no_memory();
	TRY(file_read_at(input->fd, input->path, name, size, trail_body_offset(record)));
	if (crc32_z(0, (const uint8_t *)name, size) == record->body_checksum)
		*ret = TAKE(name);
	return NULL;
}

static struct bkt_error *load_file(const struct input *input, struct packed_files *packed,
				   const struct trail_record *record)
{
	struct reader head = reader_make(record->head, record->head_size, "", 0);
	struct packed_file file = { .offset = record->offset };

	file.role = reader_u8(&head);
	file.group = reader_u32(&head);
	file.size = reader_u64(&head);
	file.modified.tv_sec = (time_t)reader_u64(&head);
	file.modified.tv_nsec = reader_u32(&head);
	file.build_id.size = reader_u8(&head);

	const uint8_t *build_id = reader_bytes(&head, file.build_id.size);
	TRY(vector_reserve(&packed->files, packed->files.count + 1));
	if (!head.failed && file.build_id.size <= MAX_BUILD_ID_SIZE)
		TRY(read_name(input, record, &file.name));
	if (!file.name) {
		observer_notice(input->observer,
				"warning: %s is damaged at offset %" PRIu64
				"; a packed file is lost.",
				input->path, record->offset);
		return NULL;
	}
	memcpy(file.build_id.bytes, build_id, file.build_id.size);
	packed->files.items[packed->files.count++] = file;
	return NULL;
}

/* A piece that does not fit is left out, which shows when its file is unpacked. */
static struct bkt_error *load_piece(struct packed_files *packed, const struct trail_record *record)
{
	struct reader head = reader_make(record->head, record->head_size, "", 0);
	struct packed_piece piece = { trail_body_offset(record), record->body_size,
				      record->body_checksum, reader_u32(&head) };
	uint64_t file_offset = reader_u64(&head);
	struct packed_file *file = packed->files.count ? vector_last(&packed->files) : NULL;

	if (head.failed || !file || file->offset != file_offset ||
	    piece.content_size >
		    MIN(PACKED_PIECE_SIZE, (uint64_t)piece.size * PACKED_MAX_EXPANSION))
		return NULL;
	file->size_of_pieces += piece.content_size;
	return vector_push(&file->pieces, piece);
}

struct bkt_error *trail_load_packed(const struct input *input, struct trace *trace,
				    const struct trail_record *record)
{
	if (record->kind != TRAIL_PACKED_FILE && record->kind != TRAIL_PACKED_PIECE)
		return NULL;
	if (!trace->packed)
		TRY(start_packed_files(input, trace));
	if (record->kind == TRAIL_PACKED_FILE)
		return load_file(input, trace->packed, record);
	return load_piece(trace->packed, record);
}
