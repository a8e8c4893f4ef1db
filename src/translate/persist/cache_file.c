/*
 * A file holds its content, and then a hash of that and the key. Files are spread over several
 * directories, each bounded by itself, so that making room never takes a long search.
 */
#include "src/translate/persist/cache_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "replay/base/cache_directory.h"
#include "replay/base/file.h"
#include "src/translate/codegen/pages.h"

#define DIRECTORY_BYTES (128 * MIB)

enum {
	DIRECTORIES = 8,
	DIRECTORY_FILES = 128,
	NAME_SIZE = 32,
};

struct stored_file {
	char name[NAME_SIZE];
	uint64_t size;
	time_t last_used;
};

static int open_directory(uint64_t key, bool creates)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "%" PRIx64, key % DIRECTORIES);
	return cache_directory_open("blocks", name, creates);
}

static bool succeeds(struct bkt_error *error)
{
	error_free(error);
	return !error;
}

void cache_content_deinit(struct cache_content *content)
{
	free_pages(content->bytes, content->size);
	*content = (struct cache_content){ 0 };
}

/* It is read, and not mapped, so that it cannot change once it has been checked. */
static struct cache_content read_checked(int fd, size_t size, uint64_t key)
{
	struct cache_content content = { allocate_pages(size), size };
	uint64_t hash;

	if (!content.bytes || !succeeds(file_read_at(fd, "", content.bytes, size, 0)) ||
	    !succeeds(file_read_at(fd, "", &hash, sizeof(hash), size)) ||
	    hash != XXH3_64bits_withSeed(content.bytes, size, key))
		cache_content_deinit(&content);
	return content;
}

struct cache_content cache_file_load(uint64_t key)
{
	AUTO_CLOSE int directory = open_directory(key, false);
	char name[NAME_SIZE];
	struct stat status;

	if (directory < 0)
		return (struct cache_content){ 0 };
	snprintf(name, sizeof(name), "%016" PRIx64, key);

	AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (size_t)status.st_size <= sizeof(uint64_t) || (size_t)status.st_size > DIRECTORY_BYTES)
		return (struct cache_content){ 0 };
	futimens(fd, NULL);
	return read_checked(fd, status.st_size - sizeof(uint64_t), key);
}

static int newest_first(const void *a, const void *b)
{
	time_t first = ((const struct stored_file *)a)->last_used;
	time_t second = ((const struct stored_file *)b)->last_used;

	return (first < second) - (first > second);
}

/* For one more file, of SIZE bytes. */
static void make_room(int directory, uint64_t size)
{
	AUTO_VECTOR VECTOR(struct stored_file) files = { 0 };
	int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fdopendir(fd);
	struct stat status;

	if (!stream) {
		close_at_exit(&fd);
		return;
	}
	for (struct dirent *entry; (entry = readdir(stream));) {
		if (strlen(entry->d_name) >= NAME_SIZE ||
		    fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;

		struct stored_file file = { .size = status.st_size, .last_used = status.st_mtime };
		memcpy(file.name, entry->d_name, strlen(entry->d_name));
		error_free(vector_push(&files, file));
	}
	closedir(stream);

	vector_sort(&files, newest_first);
	for (size_t i = 0; i < files.count; i++) {
		size += files.items[i].size;
		if (i + 1 >= DIRECTORY_FILES || size > DIRECTORY_BYTES)
			unlinkat(directory, files.items[i].name, 0);
	}
}

/* Going past the limit would raise SIGXFSZ. */
static bool may_write(size_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

void cache_file_save(uint64_t key, const void *bytes, size_t size)
{
	uint64_t hash = XXH3_64bits_withSeed(bytes, size, key);
	size_t file_size = size + sizeof(hash);
	char name[NAME_SIZE];
	char temporary[NAME_SIZE];

	if (file_size > DIRECTORY_BYTES || !may_write(file_size))
		return;

	AUTO_CLOSE int directory = open_directory(key, true);
	if (directory < 0)
		return;
	snprintf(name, sizeof(name), "%016" PRIx64, key);
	snprintf(temporary, sizeof(temporary), "%016" PRIx64 ".%d", key, gettid());
	/* First, since some file systems wait for the disk when a rename replaces a file. */
	unlinkat(directory, name, 0);
	if (!size)
		return;
	make_room(directory, file_size);

	AUTO_CLOSE int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   S_IRUSR | S_IWUSR);
	if (fd < 0)
		return;
	if (!succeeds(file_write(fd, name, bytes, size)) ||
	    !succeeds(file_write(fd, name, &hash, sizeof(hash))) ||
	    renameat(directory, temporary, directory, name) < 0)
		unlinkat(directory, temporary, 0);
}
