/* A packed recording is the old one's records, byte for byte, then the files and a new index. */
#include "replay/format/trail/trail_pack.h"

#include <errno.h>

#include "replay/base/clock.h"
#include "replay/base/file.h"
#include "replay/base/new_file.h"
#include "replay/format/open.h"
#include "replay/format/trail/trail_write.h"
#include "replay/packed_files.h"
#include "replay/values/kept_files.h"

enum {
	COMPRESSION_LEVEL = 3,
	/* The C library's debug information alone names thousands of sources. */
	MAX_NAMED_FILES = 10,
};

struct packing {
	struct input input;
	const struct observer *observer;
	bool names_all;
	struct trace *trace;
	struct trail_writer writer;
	struct pack_result *result;
	uint8_t *content; /* Of one piece. */
	uint8_t *body;
	uint32_t group;
	struct hash_map modules; /* That have been dealt with, by address. */
	struct hash_map seen;    /* The same for files, by role and name. */
};

static void packing_deinit(struct packing *packing)
{
	close_at_exit(&packing->input.fd);
	trail_writer_deinit(&packing->writer);
	trace_destroy(packing->trace);
	free(packing->content);
	free(packing->body);
	hash_map_deinit(&packing->modules);
	hash_map_deinit(&packing->seen);
}

static bool is_rewritten(const struct trail_record *record)
{
	return record->kind == TRAIL_INDEX || record->kind == TRAIL_TRAILER ||
	       record->kind == TRAIL_PACKED_FILE || record->kind == TRAIL_PACKED_PIECE;
}

/* Records keep their offsets, which their checksums cover. */
static struct bkt_error *copy_records(struct packing *packing, const struct writer *index)
{
	const struct input *input = &packing->input;
	struct trail_writer *writer = &packing->writer;
	struct reader entries = reader_make(index->bytes.items, index->bytes.count, "", 0);
	uint64_t end = TRAIL_HEADER_SIZE;
	struct trail_record record;

	while (reader_remaining(&entries) && trail_get_index_entry(&entries, &record)) {
		if (is_rewritten(&record))
			continue;
		trail_put_index_entry(&writer->index, &record);
		end = trail_record_end(&record);
	}
	while (writer->offset < end) {
		size_t size = MIN(end - writer->offset, PACKED_PIECE_SIZE);

		TRY(observer_progress(packing->observer, "Copying", writer->offset, end));
		TRY(file_read_at(input->fd, input->path, packing->content, size, writer->offset));
		TRY(file_write(writer->fd, writer->name, packing->content, size));
		writer->offset += size;
	}
	return NULL;
}

static struct bkt_error *write_piece(struct packing *packing, uint64_t file_offset, size_t size)
{
	struct trail_writer *writer = &packing->writer;
	struct trail_record record;
	size_t frame_size = ZSTD_compress(packing->body, ZSTD_COMPRESSBOUND(PACKED_PIECE_SIZE),
					  packing->content, size, COMPRESSION_LEVEL);

	if (ZSTD_isError(frame_size))
		return error_no_memory();

	size_t padded_size = MAX(frame_size, howmany(size, PACKED_MAX_EXPANSION));
	memset(packing->body + frame_size, 0, padded_size - frame_size);
	writer_u32(&writer->head, (uint32_t)size);
	writer_u64(&writer->head, file_offset);
	return trail_write_with_head(writer, TRAIL_PACKED_PIECE, packing->body, padded_size,
				     &record);
}

static struct bkt_error *write_file(struct packing *packing, const struct needed_file *file, int fd,
				    const struct stat *status)
{
	struct trail_writer *writer = &packing->writer;
	uint64_t size = (uint64_t)status->st_size;
	struct trail_record record;

	writer_u8(&writer->head, file->role);
	writer_u32(&writer->head, packing->group);
	writer_u64(&writer->head, size);
	writer_u64(&writer->head, (uint64_t)status->st_mtim.tv_sec);
	writer_u32(&writer->head, (uint32_t)status->st_mtim.tv_nsec);
	writer_u8(&writer->head, file->build_id.size);
	writer_bytes(&writer->head, file->build_id.bytes, file->build_id.size);
	TRY(trail_write_with_head(writer, TRAIL_PACKED_FILE, (const uint8_t *)file->name,
				  strlen(file->name), &record));

	for (uint64_t done = 0; done < size; done += PACKED_PIECE_SIZE) {
		size_t part = MIN(size - done, PACKED_PIECE_SIZE);

		TRY(observer_progress(packing->observer, "Packing", writer->offset, 0));
		TRY(file_read_at(fd, file->path, packing->content, part, done));
		TRY(write_piece(packing, record.offset, part));
	}
	return NULL;
}

/* What was packed earlier is nearer to the time of the recording than what is on disk now. */
static struct bkt_error *open_file(struct packing *packing, const struct needed_file *file,
				   struct stat *status, int *ret)
{
	struct packed_files *packed = packing->trace->packed;
	bool is_identified = file->role == ROLE_CODE || file->role == ROLE_DEBUG;
	struct packed_file *earlier =
		is_identified ? NULL : packed_files_find(packed, file->role, file->name);

	if (strlen(file->name) >= TRAIL_MAX_PATH_SIZE)
		return error_system(ENAMETOOLONG, "%s", file->name);
	if (earlier)
		error_free(packed_file_unpack(packed, earlier));
	return file_open_regular(earlier && earlier->copy ? earlier->copy : file->path, status,
				 ret);
}

static void warn_if_changed(struct packing *packing, const struct needed_file *file,
			    const struct stat *status)
{
	struct timespec recorded = trace_recording_time(packing->trace);

	if (file->role == ROLE_SOURCE && recorded.tv_sec &&
	    time_is_later(status->st_mtim, recorded))
		observer_notice(packing->observer,
				"warning: Source file %s is more recent than the recording.",
				file->name);
}

/* Sources and debug files are stored once, whichever modules need them. */
static struct bkt_error *is_first_sight(struct packing *packing, const struct needed_file *file,
					bool *ret)
{
	uint64_t key = hash_bytes(file->path, strlen(file->path), file->role);

	*ret = !hash_map_get(&packing->seen, key);
	return hash_map_put(&packing->seen, key, true);
}

typedef VECTOR(const struct needed_file *) missing_vector;

static struct bkt_error *add_file(struct packing *packing, const struct needed_file *file,
				  missing_vector *missing)
{
	struct pack_result *result = packing->result;
	AUTO_CLOSE int fd = -1;
	struct stat status;
	bool is_first;

	TRY(is_first_sight(packing, file, &is_first));
	if (!is_first)
		return NULL;

	struct bkt_error *error = open_file(packing, file, &status, &fd);
	if (error) {
		error_free(error);
		return file->is_optional ? NULL : vector_push(missing, file);
	}
	warn_if_changed(packing, file, &status);
	if (file->role == ROLE_CODE)
		result->code_files++;
	else if (file->role == ROLE_SOURCE)
		result->sources++;
	else
		result->debug_files++;
	return write_file(packing, file, fd, &status);
}

static void name_missing(struct packing *packing, const struct module *module,
			 const missing_vector *missing)
{
	if (missing->count > MAX_NAMED_FILES && !packing->names_all) {
		observer_notice(packing->observer,
				"warning: %zu files that %s names are missing, such as %s.",
				missing->count, module_path(module), missing->items[0]->path);
		return;
	}
	vector_for_each(file, missing)
		observer_notice(packing->observer, "warning: %s is missing, or cannot be read.",
				(*file)->path);
}

static void name_missing_module(struct packing *packing, const struct module *module)
{
	struct bkt_error *error = module_check_file(module);

	if (error)
		observer_notice(packing->observer, "warning: %s is left out: %s.",
				module_path(module), error->message);
	else if (module_kind(module) == MODULE_FILE && !module_build_id(module).size)
		observer_notice(packing->observer,
				"warning: %s is left out: it has no build ID to know it by.",
				module_path(module));
	error_free(error);
}

/* A full recording has copies of its own. But a debug file is found only beside a packed one. */
static bool is_kept_already(struct packing *packing, const struct module *module,
			    const needed_file_vector *files)
{
	if (!packing->trace->values)
		return false;
	vector_for_each(file, files) {
		if (file->role != ROLE_CODE && file->role != ROLE_SOURCE && !file->is_optional)
			return false;
	}

	struct file_keeper keeper = values_file_keeper(packing->trace->values);
	return module_is_kept_by(module, &keeper);
}

static struct bkt_error *add_module(struct packing *packing, struct module *module)
{
	AUTO_VECTOR needed_file_vector files = { 0 };
	AUTO_VECTOR missing_vector missing = { 0 };

	TRY(module_needed_files(module, &files));
	if (!files.count) {
		name_missing_module(packing, module);
		return NULL;
	}
	packing->group++;
	for (size_t i = is_kept_already(packing, module, &files); i < files.count; i++)
		TRY(add_file(packing, &files.items[i], &missing));
	name_missing(packing, module, &missing);
	return NULL;
}

static struct bkt_error *add_modules(struct packing *packing)
{
	const struct image *image = packing->trace->image;

	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct module *module = image_mapping(image, id).module;

		if (!module || hash_map_get(&packing->modules, (uintptr_t)module))
			continue;
		TRY(hash_map_put(&packing->modules, (uintptr_t)module, true));
		TRY(add_module(packing, module));
	}
	return NULL;
}

static struct bkt_error *open_input(struct packing *packing, const char *path, struct stat *status)
{
	TRY(file_open_regular(path, status, &packing->input.fd));
	packing->input.path = path;
	packing->input.size = (uint64_t)status->st_size;
	TRY(trace_open(path, NULL, packing->observer, &packing->trace));
	if (!file_starts_with(path, TRAIL_MAGIC))
		return error_new(BKT_ERROR_INVALID,
				 "%s is not a .trail file; \"record save\" in \"backtrail replay\" "
				 "makes one of it",
				 path);
	return NULL;
}

static bool is_same_file(const char *path, const struct stat *status)
{
	struct stat other;

	return stat(path, &other) == 0 && other.st_dev == status->st_dev &&
	       other.st_ino == status->st_ino;
}

static struct bkt_error *write_output(struct packing *packing, const char *output,
				      const struct stat *status)
{
	CLEANUP(writer_deinit) struct writer index = { 0 };
	bool is_in_place = is_same_file(output, status);
	bool lacks_end;

	TRY(trail_read_index(&packing->input, &index, &lacks_end));
	if (lacks_end && is_in_place)
		return error_new(BKT_ERROR_INVALID,
				 "%s has no end, and may still be being written; give -o",
				 packing->input.path);

	CLEANUP(new_file_deinit) struct new_file file;
	TRY(new_file_init(&file, output,
			  is_in_place ? status->st_mode & ACCESSPERMS : S_IRUSR | S_IWUSR));
	packing->writer.fd = file.fd;
	packing->writer.name = output;
	TRY(copy_records(packing, &index));
	TRY(add_modules(packing));
	/* It is by the lack of a trailer that a reader knows a file to be cut short. */
	if (!lacks_end)
		TRY(trail_write_index(&packing->writer));
	packing->result->size = packing->writer.offset;
	return new_file_commit(&file);
}

struct bkt_error *trail_pack(const struct pack_request *request, struct pack_result *ret)
{
	CLEANUP(packing_deinit)
	struct packing packing = {
		.input.fd = -1,
		.observer = request->observer,
		.names_all = request->names_all,
		.result = ret,
		.content = malloc(PACKED_PIECE_SIZE),
		.body = malloc(ZSTD_COMPRESSBOUND(PACKED_PIECE_SIZE)),
	};
	struct stat status;

	*ret = (struct pack_result){ 0 };
	if (!packing.content || !packing.body)
		return error_no_memory();
	TRY(open_input(&packing, request->path, &status));
	return write_output(&packing, request->output, &status);
}
