#include "replay/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/base/vector.h"

static struct bkt_error *check_regular(const char *path, const struct stat *status)
{
	if (S_ISDIR(status->st_mode))
		return error_system(EISDIR, "%s", path);
	if (!S_ISREG(status->st_mode))
		return error_new(BKT_ERROR_INVALID, "%s: not a regular file", path);
	return NULL;
}

struct bkt_error *file_open_regular(const char *path, struct stat *status, int *ret)
{
	struct stat own_status;

	if (!status)
		status = &own_status;
	/* Look first, as merely opening a device can act on it; and again, as PATH can change. */
	if (stat(path, status) != 0)
		return error_system(errno, "%s", path);
	TRY(check_regular(path, status));

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, status) != 0)
		return error_system(errno, "%s", path);
	TRY(check_regular(path, status));
	*ret = fd;
	fd = -1;
	return NULL;
}

struct bkt_error *file_read_up_to(int fd, const char *name, void *buffer, size_t size,
				  uint64_t offset, size_t *ret)
{
	size_t done = 0;

	while (done < size) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done)));

		if (count < 0)
			return error_system(errno, "%s: cannot read at offset %" PRIu64, name,
					    offset + done);
		if (count == 0)
			break;
		done += (size_t)count;
	}
	*ret = done;
	return NULL;
}

struct bkt_error *file_read_at(int fd, const char *name, void *buffer, size_t size, uint64_t offset)
{
	size_t count;

	TRY(file_read_up_to(fd, name, buffer, size, offset, &count));
	if (count < size)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s: the file ends within the %zu bytes at offset %" PRIu64, name,
				 size, offset);
	return NULL;
}

struct bkt_error *file_write(int fd, const char *name, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (count < 0)
			return error_system(errno, "%s", name);
		done += (size_t)count;
	}
	return NULL;
}

struct bkt_error *file_read_all(const char *path, size_t limit, size_t *size, char **ret)
{
	const size_t piece = 64 * KIB;
	AUTO_VECTOR VECTOR(char) text = { 0 };
	AUTO_CLOSE int fd = -1;
	struct stat status;
	size_t count;

	TRY(file_open_regular(path, &status, &fd));
	do {
		TRY(vector_reserve(&text, text.count + piece));
		TRY(file_read_up_to(fd, path, text.items + text.count, piece, text.count, &count));
		text.count += count;
		if (text.count > limit || (uint64_t)status.st_size > limit)
			return error_new(BKT_ERROR_BAD_DATA,
					 "%s: larger than the limit of %zu bytes", path, limit);
	} while (count == piece);

	text.items[text.count] = '\0';
	if (size)
		*size = text.count;
	*ret = TAKE(text.items);
	return NULL;
}

bool file_starts_with(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	size_t size = strlen(text);
	AUTO_FREE char *bytes = malloc(size + 1);

	return fd >= 0 && bytes && pread(fd, bytes, size, 0) == (ssize_t)size &&
	       memcmp(bytes, text, size) == 0;
}

struct bkt_error *file_create_nameless(int *ret)
{
	const char *directory = getenv("TMPDIR");

	if (!directory || !*directory)
		directory = P_tmpdir;

	AUTO_FREE char *path = text_format("%s/backtrail-XXXXXX", directory);
	if (!path)
		return error_no_memory();
	*ret = mkostemp(path, O_CLOEXEC);
	if (*ret < 0)
		return error_system(errno, "cannot create a temporary file in %s", directory);
	unlink(path);
	return NULL;
}

struct bkt_error *file_create_directory(size_t longest_parent, char **ret)
{
	const char *parent = getenv("TMPDIR");

	if (!parent || *parent != '/' || strlen(parent) > longest_parent)
		parent = P_tmpdir;

	AUTO_FREE char *path = text_format("%s/backtrail-XXXXXX", parent);
	if (!path)
		return error_no_memory();
	if (!mkdtemp(path))
		return error_system(errno, "cannot create a directory in %s", parent);
	*ret = TAKE(path);
	return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void file_remove_tree(const char *path)
{
	const int open_directories = 8;

	nftw(path, remove_entry, open_directories, FTW_DEPTH | FTW_PHYS);
}
