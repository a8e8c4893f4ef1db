/*
 * Opens a .trail file. Only the index and the catalog are read now, and each chunk when it is
 * needed. A file with no usable index is scanned for its records.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <zlib.h>

#include "replay/base/file.h"
#include "replay/format/trail/trail_pack.h"
#include "replay/format/trail/trail_values.h"

enum {
	SCAN_BLOCK_SIZE = 4096,
	MAX_RECORD_START_SIZE = TRAIL_FRAMING_SIZE + TRAIL_MAX_HEAD_SIZE,
};

struct trail_file {
	const struct input *input;
	struct trace *trace;
	struct writer index; /* The file's own, or one made by scanning. */
	struct catalog_reader catalog;
	uint32_t catalogs_read;
	bool lacks_end;
	struct log_position log_end;
	uint8_t record_start[MAX_RECORD_START_SIZE];
};

static void trail_file_deinit(struct trail_file *file)
{
	writer_deinit(&file->index);
	catalog_reader_deinit(&file->catalog);
}

static bool is_trail(const struct input *input)
{
	return input->head_size >= TRAIL_MAGIC_SIZE &&
	       memcmp(input->head, TRAIL_MAGIC, TRAIL_MAGIC_SIZE) == 0;
}

static struct bkt_error *read_version(const struct input *input, uint32_t *ret)
{
	struct reader header = reader_make(input->head, input->head_size, input->path, 0);

	reader_bytes(&header, TRAIL_MAGIC_SIZE);

	uint32_t version = reader_u32(&header);
	TRY(reader_check(&header, "the header"));
	if (version > TRAIL_VERSION)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "%s is a version %" PRIu32 " recording, from a newer backtrail; "
				 "this one reads up to version %d",
				 input->path, version, TRAIL_VERSION);
	*ret = version;
	return version ? NULL : reader_error(&header, "there is no version 0 of the format");
}

/* RET->head lasts until the next call. The body may run past the end of the file. */
static struct bkt_error *read_record(struct trail_file *file, uint64_t offset,
				     struct trail_record *ret, bool *found)
{
	size_t size = 0;

	TRY(file_read_up_to(file->input->fd, file->input->path, file->record_start,
			    sizeof(file->record_start), offset, &size));

	struct reader reader = reader_make(file->record_start, size, file->input->path, offset);
	*found = trail_get_record(&reader, ret);
	return NULL;
}

static struct reader head_of(const struct trail_record *record)
{
	return reader_make(record->head, record->head_size, "", 0);
}

/* The content of a catalog or an index. */
static struct bkt_error *expand_body(const struct input *input, const struct trail_record *record,
				     byte_vector *ret, bool *is_intact)
{
	struct reader head = head_of(record);

	reader_u32(&head);

	size_t size = reader_u32(&head);
	*is_intact = false;
	if (head.failed || size > (size_t)record->body_size * TRAIL_MAX_EXPANSION ||
	    trail_record_end(record) > input->size)
		return NULL;

	AUTO_FREE uint8_t *body = malloc((size_t)record->body_size + 1);
	if (!body)
		return error_no_memory();
	TRY(file_read_at(input->fd, input->path, body, record->body_size,
			 trail_body_offset(record)));
	if (crc32_z(0, body, record->body_size) != record->body_checksum)
		return NULL;

	size_t frame_size = ZSTD_findFrameCompressedSize(body, record->body_size);
	TRY(vector_reserve(ret, size));
	*is_intact = !ZSTD_isError(frame_size) &&
		     ZSTD_decompress(ret->items, size, body, frame_size) == size;
	ret->count = *is_intact ? size : 0;
	return NULL;
}

static struct bkt_error *read_index(struct trail_file *file, bool *found)
{
	uint64_t size = file->input->size;
	struct trail_record record;

	TRY(read_record(file, size - MIN(size, TRAIL_TRAILER_SIZE), &record, found));
	*found = *found && record.kind == TRAIL_TRAILER;
	if (!*found)
		return NULL;

	struct reader head = head_of(&record);
	uint64_t offset = reader_u64(&head);
	TRY(read_record(file, MIN(offset, size), &record, found));
	*found = *found && record.kind == TRAIL_INDEX;
	return *found ? expand_body(file->input, &record, &file->index.bytes, found) : NULL;
}

/* Moves *OFFSET to the next marker after it, or to the end of the file. */
static struct bkt_error *skip_to_marker(const struct input *input, uint64_t *offset)
{
	uint8_t block[SCAN_BLOCK_SIZE];

	for (++*offset;; *offset += sizeof(block) - TRAIL_MARKER_SIZE) {
		size_t size = 0;

		TRY(file_read_up_to(input->fd, input->path, block, sizeof(block), *offset, &size));

		const uint8_t *marker = memmem(block, size, TRAIL_MARKER, TRAIL_MARKER_SIZE);
		if (marker || size < sizeof(block)) {
			*offset = marker ? *offset + (marker - block) : input->size;
			return NULL;
		}
		TRY(observer_progress(input->observer, "Scanning", *offset, input->size));
	}
}

static struct bkt_error *report_scan(struct trail_file *file, uint64_t damage, uint64_t end,
				     bool has_trailer)
{
	const struct input *input = file->input;

	if (damage && damage < end)
		observer_notice(input->observer,
				"warning: %s is damaged at offset %" PRIu64
				"; instructions that are lost show as gaps.",
				input->path, damage);
	else if (has_trailer)
		observer_notice(input->observer,
				"warning: the index of %s is damaged; nothing is lost.",
				input->path);
	if (has_trailer)
		return NULL;
	observer_notice(input->observer,
			"warning: %s is cut short; it is read up to its last whole chunk, which "
			"ends at offset %" PRIu64 ".",
			input->path, end);
	file->lacks_end = true;
	return NULL;
}

static struct bkt_error *scan_records(struct trail_file *file)
{
	const struct input *input = file->input;
	uint64_t offset = TRAIL_HEADER_SIZE;
	uint64_t end = offset;
	uint64_t first_damage = 0;
	bool has_trailer = false;

	while (offset < input->size && !has_trailer) {
		struct trail_record record;
		bool found = false;

		TRY(observer_progress(input->observer, "Scanning", offset, input->size));
		TRY(read_record(file, offset, &record, &found));
		if (!found) {
			first_damage = first_damage ? first_damage : offset;
			TRY(skip_to_marker(input, &offset));
			continue;
		}
		if (trail_record_end(&record) > input->size)
			break;
		trail_put_index_entry(&file->index, &record);
		has_trailer = record.kind == TRAIL_TRAILER;
		offset = end = trail_record_end(&record);
	}
	TRY(writer_check(&file->index));
	return report_scan(file, first_damage, end, has_trailer);
}

/* Parts are taken in sequence, so after a damaged one all the rest come from the second copy. */
static struct bkt_error *load_catalog(struct trail_file *file, const struct trail_record *record)
{
	const struct input *input = file->input;
	AUTO_VECTOR byte_vector plain = { 0 };
	struct reader head = head_of(record);
	bool is_intact = false;

	if (record->kind != TRAIL_CATALOG || reader_u32(&head) != file->catalogs_read)
		return NULL;
	TRY(expand_body(input, record, &plain, &is_intact));
	if (!is_intact) {
		observer_notice(input->observer,
				"warning: the catalog of %s is damaged at offset %" PRIu64
				"; its other copy is used, if there is one.",
				input->path, record->offset);
		return NULL;
	}
	file->catalogs_read++;

	struct reader items = reader_make(plain.items, plain.count, input->path, 0);
	return error_wrap(catalog_read(&file->catalog, &items),
			  "%s: the catalog at offset %" PRIu64, input->path, record->offset);
}

static struct bkt_error *load_chunk(struct trail_file *file, const struct trail_record *record)
{
	struct chunk chunk;
	uint32_t thread_id = 0;

	if (record->kind != TRAIL_CHUNK && record->kind != TRAIL_END_CHUNK)
		return NULL;
	if (!trail_get_chunk(record, &thread_id, &chunk))
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s: the chunk at offset %" PRIu64 " is past the format's limits",
				 file->input->path, record->offset);

	/* A thread can be lost with a part of the catalog. */
	struct trace_thread *thread = trace_find_thread(file->trace, thread_id);
	if (!thread)
		return NULL;
	return error_wrap(
		history_restore_chunk(thread->history, &chunk, record->kind == TRAIL_END_CHUNK),
		"%s: offset %" PRIu64, file->input->path, record->offset);
}

static struct bkt_error *for_each_record(struct trail_file *file,
					 struct bkt_error *(*load)(struct trail_file *,
								   const struct trail_record *))
{
	const struct input *input = file->input;
	struct reader index = reader_make(file->index.bytes.items, file->index.bytes.count, "", 0);
	uint64_t end = TRAIL_HEADER_SIZE;

	while (reader_remaining(&index)) {
		struct trail_record record;

		if (!trail_get_index_entry(&index, &record) || record.offset < end ||
		    record.offset > input->size || trail_record_end(&record) > input->size)
			return error_new(
				BKT_ERROR_BAD_DATA,
				"%s: the index is wrong about what follows offset %" PRIu64,
				input->path, end);
		end = trail_record_end(&record);
		TRY(load(file, &record));
	}
	return NULL;
}

static struct bkt_error *finish_thread(struct trace_thread *thread)
{
	/* What is known of the thread's end does not belong to the place where the file stops. */
	if (!thread->history->saved_end) {
		thread->registers.known = 0;
		thread->signal = 0;
		thread->ended = false;
		thread->history->next = 0;
	}
	return history_finish_restoring(thread->history);
}

static struct bkt_error *load_values(struct trail_file *file, const struct trail_record *record)
{
	return trail_load_values(file->input, file->trace->values, record, &file->log_end);
}

static struct bkt_error *read_values(struct trail_file *file)
{
	TRY(values_create_over_file(file->input->fd, file->input->path, &file->trace->values));
	TRY(for_each_record(file, load_values));
	return trail_finish_loading_values(file->trace, file->log_end, file->lacks_end);
}

static struct bkt_error *load_packed(struct trail_file *file, const struct trail_record *record)
{
	return trail_load_packed(file->input, file->trace, record);
}

static struct bkt_error *list_records(struct trail_file *file)
{
	bool has_index = false;

	TRY(read_index(file, &has_index));
	return has_index ? NULL : scan_records(file);
}

struct bkt_error *trail_read_index(const struct input *input, struct writer *ret, bool *lacks_end)
{
	struct trail_file file = { .input = input };
	struct bkt_error *error = list_records(&file);

	*ret = file.index;
	*lacks_end = file.lacks_end;
	return error;
}

static struct bkt_error *read_trail(const struct input *input, struct trace **ret)
{
	CLEANUP(trail_file_deinit) struct trail_file file = { .input = input };
	uint32_t version = 0;

	TRY(read_version(input, &version));
	/* The catalog tells the real architecture. */
	TRY(trace_create(ISA_X86_64, input->observer, ret));
	file.trace = file.catalog.trace = *ret;
	file.trace->store->file = fcntl(input->fd, F_DUPFD_CLOEXEC, 0);
	if (file.trace->store->file < 0)
		return error_system(errno, "cannot read %s", input->path);

	TRY(list_records(&file));
	TRY(for_each_record(&file, load_catalog));
	if (!file.catalogs_read)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s is cut short or damaged: nothing in it can be read",
				 input->path);
	TRY(for_each_record(&file, load_chunk));
	vector_for_each(thread, &file.trace->threads)
		TRY(finish_thread(*thread));
	if (version > TRAIL_VERSION_WITHOUT_VALUES)
		TRY(read_values(&file));
	TRY(for_each_record(&file, load_packed));
	if (trace_why_cut_short(file.trace))
		observer_notice(input->observer, "warning: the recording in %s was cut short: %s.",
				input->path, trace_why_cut_short(file.trace));
	return file.lacks_end ? trace_cut_short(file.trace, NULL) : NULL;
}

const struct format trail_format = {
	.name = "trail",
	.recognises = is_trail,
	.read = read_trail,
};
