#include "replay/packed_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/image/elf/debug_file.h"

struct bkt_error *packed_files_create(int fd, const char *path, const struct observer *observer,
				      struct packed_files **ret)
{
	struct packed_files *packed = *ret = calloc(1, sizeof(*packed));

	if (!packed)
		return error_no_memory();
	packed->observer = observer;
	packed->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (packed->fd < 0)
		return error_system(errno, "cannot read %s", path);
	packed->path = strdup(path);
	return packed->path ? NULL : error_no_memory();
}

void packed_files_destroy(struct packed_files *packed)
{
	if (!packed)
		return;
	/* A child of ours must leave the directory to us. */
	if (packed->directory && packed->owner == getpid())
		file_remove_tree(packed->directory);
	vector_for_each(file, &packed->files) {
		free(file->name);
		free(file->copy);
		vector_deinit(&file->pieces);
	}
	vector_deinit(&packed->files);
	close_at_exit(&packed->fd);
	free(packed->directory);
	free(packed->path);
	free(packed);
}

struct packed_file *packed_files_find(const struct packed_files *packed, enum file_role role,
				      const char *name)
{
	if (!packed)
		return NULL;
	vector_for_each(file, &packed->files) {
		if (file->role == role && strcmp(file->name, name) == 0)
			return file;
	}
	return NULL;
}

/*
 * Appends the parts of NAME to PATH, which has PATH_MAX bytes, and makes the directories on the
 * way. Since ".." stops at PATH, and our only symbolic links are to copies, nothing leads out.
 */
static struct bkt_error *descend(char *path, const char *name)
{
	size_t top = strlen(path);
	size_t end = top;

	for (size_t length; *name; name += length + (name[length] == '/')) {
		length = strcspn(name, "/");
		if (!length || (length == 1 && *name == '.'))
			continue;
		if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
			return error_system(errno, "cannot create %s", path);
		if (length == strlen("..") && text_starts_with(name, "..")) {
			end = MAX(top, (size_t)(strrchr(path, '/') - path));
			path[end] = '\0';
			continue;
		}
		if (end + 1 + length >= PATH_MAX)
			return error_new(BKT_ERROR_BAD_DATA, "its name is too long");
		end += sprintf(path + end, "/%.*s", (int)length, name);
	}
	return end > top ? NULL : error_new(BKT_ERROR_BAD_DATA, "that is no name for a file");
}

/* Debuggers look for a file's debug information beside it, and under .debug there. */
static struct bkt_error *make_place(struct packed_files *packed, const struct packed_file *file,
				    char *path)
{
	if (!packed->directory) {
		TRY(file_create_directory(PATH_MAX / 2, &packed->directory));
		packed->owner = getpid();
	}
	if (file->role == ROLE_SOURCE)
		snprintf(path, PATH_MAX, "%s/sources", packed->directory);
	else
		snprintf(path, PATH_MAX, "%s/%" PRIu32, packed->directory, file->group);

	if (file->role == ROLE_DEBUG)
		TRY(descend(path, ".debug"));

	bool keeps_directories = file->role == ROLE_SOURCE || file->role == ROLE_SPLIT_DEBUG;
	return descend(path, keeps_directories ? file->name : text_base_name(file->name));
}

static struct bkt_error *write_piece(const struct packed_files *packed,
				     const struct packed_piece *piece, int fd, const char *path)
{
	AUTO_FREE uint8_t *body = malloc((size_t)piece->size + 1);
	AUTO_FREE uint8_t *content = malloc((size_t)piece->content_size + 1);

	if (!body || !content)
		return error_no_memory();
	TRY(file_read_at(packed->fd, packed->path, body, piece->size, piece->offset));

	size_t frame_size = ZSTD_findFrameCompressedSize(body, piece->size);
	if (crc32_z(0, body, piece->size) != piece->checksum || ZSTD_isError(frame_size) ||
	    ZSTD_decompress(content, piece->content_size, body, frame_size) != piece->content_size)
		return error_new(BKT_ERROR_BAD_DATA, "%s is damaged at offset %" PRIu64,
				 packed->path, piece->offset);
	return file_write(fd, path, content, piece->content_size);
}

static struct bkt_error *unpack(struct packed_files *packed, struct packed_file *file)
{
	char path[PATH_MAX];
	struct bkt_error *error = NULL;

	if (file->size_of_pieces != file->size)
		return error_new(BKT_ERROR_BAD_DATA, "a part of it is missing from %s",
				 packed->path);
	TRY(make_place(packed, file, path));

	/* A source may have several names that lead to one place. */
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
	if (fd < 0 && errno != EEXIST)
		return error_system(errno, "cannot create %s", path);
	for (size_t i = 0; fd >= 0 && !error && i < file->pieces.count; i++)
		error = write_piece(packed, &file->pieces.items[i], fd, path);
	if (error) {
		unlink(path);
		return error;
	}
	/* Debuggers warn of a source that is newer than its program. */
	if (fd >= 0)
		futimens(fd, (struct timespec[]){ file->modified, file->modified });
	file->copy = strdup(path);
	return file->copy ? NULL : error_no_memory();
}

struct bkt_error *packed_file_unpack(struct packed_files *packed, struct packed_file *file)
{
	return file->copy ? NULL : error_wrap(unpack(packed, file), "cannot unpack %s", file->name);
}

static void report(const struct packed_files *packed, struct bkt_error *error)
{
	if (error)
		observer_notice(packed->observer, "warning: %s.", error->message);
	error_free(error);
}

static void unpack_debug_files(struct packed_files *packed, uint32_t group)
{
	vector_for_each(file, &packed->files) {
		if (file->group == group &&
		    (file->role == ROLE_DEBUG || file->role == ROLE_SPLIT_DEBUG))
			report(packed, packed_file_unpack(packed, file));
	}
}

static bool may_match(const struct packed_file *file, const char *path,
		      const struct build_id *build_id)
{
	if (file->role != ROLE_CODE && file->role != ROLE_DEBUG)
		return false;
	return build_id_equal(&file->build_id, build_id) &&
	       (build_id->size || strcmp(file->name, path) == 0);
}

static struct bkt_error *next_copy(void *context, const char *path, const struct build_id *build_id,
				   size_t *cursor, const char **ret)
{
	struct packed_files *packed = context;

	*ret = NULL;
	while (*cursor < packed->files.count) {
		struct packed_file *file = &packed->files.items[(*cursor)++];

		if (!may_match(file, path, build_id))
			continue;
		if (file->role == ROLE_CODE && !file->copy)
			unpack_debug_files(packed, file->group);
		TRY(packed_file_unpack(packed, file));
		*ret = file->copy;
		return NULL;
	}
	if (!packed->others.next)
		return NULL;

	size_t others_cursor = *cursor - packed->files.count;
	struct bkt_error *error =
		packed->others.next(packed->others.context, path, build_id, &others_cursor, ret);
	*cursor = packed->files.count + others_cursor;
	return error;
}

struct file_keeper packed_files_keeper(struct packed_files *packed)
{
	return (struct file_keeper){ next_copy, packed };
}

/* With a hard link the file would lie in a debug directory, and GDB runs the scripts of those. */
static struct bkt_error *link_by_build_id(struct packed_files *packed, struct packed_file *file)
{
	char path[PATH_MAX];

	TRY(packed_file_unpack(packed, file));

	AUTO_FREE char *name = debug_file_name(&file->build_id);
	if (!name)
		return error_no_memory();
	snprintf(path, sizeof(path), "%s/debug", packed->directory);
	TRY(descend(path, name));
	if (symlink(file->copy, path) < 0 && errno != EEXIST)
		return error_system(errno, "cannot create %s", path);
	return NULL;
}

static bool is_still_in_place(const struct packed_file *file)
{
	struct stat status;

	return *file->name == '/' && stat(file->name, &status) == 0 &&
	       (uint64_t)status.st_size == file->size &&
	       status.st_mtim.tv_sec == file->modified.tv_sec &&
	       status.st_mtim.tv_nsec == file->modified.tv_nsec;
}

/* Sources that are all as they were are better left in place, where an editor has them open. */
static bool needs_sources(const struct packed_files *packed)
{
	vector_for_each(file, &packed->files) {
		if (file->role == ROLE_SOURCE && !is_still_in_place(file))
			return true;
	}
	return false;
}

static struct bkt_error *name_place(const struct packed_files *packed, const char *name, char **ret)
{
	if (!packed->directory)
		return NULL;
	*ret = text_format("%s/%s", packed->directory, name);
	if (!*ret)
		return error_no_memory();
	if (access(*ret, F_OK) != 0)
		free(TAKE(*ret));
	return NULL;
}

void unpacked_places_deinit(struct unpacked_places *places)
{
	free(places->debug);
	free(places->sources);
}

struct bkt_error *packed_files_unpack(struct packed_files *packed, struct unpacked_places *ret)
{
	if (!packed)
		return NULL;

	bool wants_sources = needs_sources(packed);
	vector_for_each(file, &packed->files) {
		if (file->role == ROLE_DEBUG && file->build_id.size)
			report(packed, link_by_build_id(packed, file));
		else if (file->role == ROLE_SOURCE && wants_sources)
			report(packed, packed_file_unpack(packed, file));
	}
	TRY(name_place(packed, "debug", &ret->debug));
	return wants_sources ? name_place(packed, "sources", &ret->sources) : NULL;
}
