#include "replay/values/kept_files.h"

#include <limits.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/values/store.h"

enum {
	/* Linkers put the build ID near the start, so that a core file has it. */
	SEARCHED_PAGES = 4,
	PAGES_PER_WRITE = 64,
};

void kept_files_deinit(struct kept_files *kept)
{
	/* A child of ours must leave the links to us. */
	bool is_ours = kept->owner == getpid();

	vector_for_each(copy, &kept->copies) {
		if (copy->is_linked && is_ours)
			unlink(copy->path);
		free(copy->path);
		close(copy->fd);
	}
	vector_deinit(&kept->copies);
	if (kept->directory && is_ours)
		rmdir(kept->directory);
	free(kept->directory);
}

/* Reads SIZE bytes, rounded up to whole pages. */
static struct bkt_error *read_file(struct values *values, uint32_t file, uint64_t offset,
				   uint8_t *buffer, size_t size)
{
	for (size_t done = 0; done < size; done += RECORDED_PAGE_SIZE)
		TRY(values_read_page(values, values_file_page(values, file, offset + done),
				     buffer + done));
	return NULL;
}

static struct bkt_error *write_copy(struct values *values, uint32_t file, int fd)
{
	const size_t buffer_size = (size_t)PAGES_PER_WRITE * RECORDED_PAGE_SIZE;
	AUTO_FREE uint8_t *buffer = malloc(buffer_size);
	uint64_t size = values_file(values, file).size;

	if (!buffer)
		return error_no_memory();
	for (uint64_t offset = 0; offset < size; offset += buffer_size) {
		size_t part = MIN(size - offset, buffer_size);

		TRY(read_file(values, file, offset, buffer, part));
		TRY(file_write(fd, "a temporary file", buffer, part));
	}
	return NULL;
}

/* Without a link, as when another file has that name, the copy has only its path under /proc. */
static void link_copy(struct kept_files *kept, struct kept_copy *copy, const char *old_path)
{
	if (!kept->directory) {
		error_free(file_create_directory(PATH_MAX / 2, &kept->directory));
		kept->owner = getpid();
	}
	if (!kept->directory)
		return;

	AUTO_FREE char *path = text_format("%s/%s", kept->directory, text_base_name(old_path));
	if (!path || symlink(copy->path, path) < 0)
		return;
	free(copy->path);
	copy->path = TAKE(path);
	copy->is_linked = true;
}

static struct bkt_error *path_of_copy(struct values *values, uint32_t file, const char **ret)
{
	struct kept_files *kept = &values->kept;
	AUTO_CLOSE int fd = -1;

	vector_for_each(copy, &kept->copies) {
		if (copy->file == file) {
			*ret = copy->path;
			return NULL;
		}
	}
	TRY(vector_reserve(&kept->copies, kept->copies.count + 1));
	TRY(file_create_nameless(&fd));
	TRY(write_copy(values, file, fd));

	struct kept_copy copy = { file, fd, text_format("/proc/%d/fd/%d", getpid(), fd) };
	if (!copy.path)
		return error_no_memory();
	fd = -1;
	link_copy(kept, &copy, values_file(values, file).path);
	kept->copies.items[kept->copies.count++] = copy;
	*ret = copy.path;
	return NULL;
}

/* If the program met two files of one name, nothing tells which is meant. */
static bool is_only_file_at(const struct values *values, uint32_t file, const char *path)
{
	for (uint32_t each = 1; each <= values_file_count(values); each++) {
		if ((strcmp(values_file(values, each).path, path) == 0) != (each == file))
			return false;
	}
	return true;
}

static struct bkt_error *may_match(struct values *values, uint32_t file, const char *path,
				   const struct build_id *build_id, bool *ret)
{
	struct recorded_file recorded = values_file(values, file);
	uint8_t start[SEARCHED_PAGES * RECORDED_PAGE_SIZE];
	size_t size = MIN(recorded.size, sizeof(start));

	*ret = strcmp(recorded.path, path) == 0;
	if (!build_id->size) {
		*ret = *ret && is_only_file_at(values, file, path);
	} else if (!*ret) {
		TRY(read_file(values, file, 0, start, size));
		*ret = memmem(start, size, build_id->bytes, build_id->size);
	}
	return NULL;
}

static struct bkt_error *next_copy(void *context, const char *path, const struct build_id *build_id,
				   size_t *cursor, const char **ret)
{
	struct values *values = context;

	*ret = NULL;
	while (!*ret && *cursor < values_file_count(values)) {
		uint32_t file = (uint32_t)(++*cursor);
		struct recorded_file recorded = values_file(values, file);
		bool matches = false;

		if (!recorded.is_whole)
			continue;

		struct bkt_error *error = may_match(values, file, path, build_id, &matches);
		if (!error && matches)
			error = path_of_copy(values, file, ret);
		if (error)
			return error_wrap(error, "the recording's copy of %s", recorded.path);
	}
	return NULL;
}

struct file_keeper values_file_keeper(struct values *values)
{
	return (struct file_keeper){ next_copy, values };
}
