/*
 * A file holds, little-endian: the magic number, the key, a hash of the entries, and the 64-bit
 * entries. Files are spread over sixteen directories, each bounded by itself, so that making room
 * never takes a long search.
 */
#include "src/translate/cache/list_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "replay/base/hash_map.h"
#include "replay/base/reader.h"
#include "replay/base/text.h"
#include "replay/base/writer.h"

#define MAGIC 0x3274736c62746b62 /* "bktblst2" */
#define DIRECTORY_BYTES (4 * MIB)

enum {
	DIRECTORIES = 16,
	DIRECTORY_FILES = 64,
	HEADER_SIZE = 3 * sizeof(uint64_t),
	LARGEST_FILE = HEADER_SIZE + MAX_LIST_ENTRIES * sizeof(uint64_t),
	NAME_SIZE = 32,
	DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
};

struct stored_file {
	char name[NAME_SIZE];
	uint64_t size;
	time_t last_used;
};

/* Whether FD is the user's own, and has none of the FORBIDDEN permissions. */
static bool is_own(int fd, mode_t forbidden)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
	       !(status.st_mode & forbidden);
}

/* Closes PARENT, which may be -1. Under sudo, nothing is made in another user's directory. */
static int descend(int parent, const char *name, bool creates, mode_t forbidden)
{
	AUTO_CLOSE int outer = parent;
	int fd = outer < 0 ? -1 : openat(outer, name, DIRECTORY_FLAGS);

	if (fd < 0 && creates && is_own(outer, 0)) {
		mkdirat(outer, name, S_IRWXU);
		fd = openat(outer, name, DIRECTORY_FLAGS);
	}
	if (fd < 0 || !forbidden || is_own(fd, forbidden))
		return fd;
	close(fd);
	return -1;
}

static int open_cache_home(bool creates)
{
	const char *cache = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");

	if (cache && cache[0] == '/') {
		if (creates)
			mkdir(cache, S_IRWXU);
		return open(cache, DIRECTORY_FLAGS);
	}
	if (!home || home[0] != '/')
		return -1;
	return descend(open(home, DIRECTORY_FLAGS), ".cache", creates, 0);
}

static int open_directory(uint64_t key, bool creates)
{
	char name[NAME_SIZE];
	int fd = descend(open_cache_home(creates), "backtrail", creates, S_IWOTH);

	fd = descend(fd, "blocks", creates, S_IRWXG | S_IRWXO);
	snprintf(name, sizeof(name), "%" PRIx64, key % DIRECTORIES);
	return descend(fd, name, creates, 0);
}

static void parse(const uint8_t *bytes, size_t size, uint64_t key, u64_vector *entries)
{
	struct reader reader = reader_make(bytes, size, "block list", 0);

	if (reader_u64(&reader) != MAGIC || reader_u64(&reader) != key ||
	    reader_u64(&reader) != hash_bytes(bytes + HEADER_SIZE, size - HEADER_SIZE, key))
		return;
	while (reader_remaining(&reader) >= sizeof(uint64_t))
		error_free(vector_push(entries, reader_u64(&reader)));
}

void list_file_load(uint64_t key, u64_vector *entries)
{
	AUTO_CLOSE int directory = open_directory(key, false);
	char name[NAME_SIZE];
	struct stat status;

	if (directory < 0)
		return;
	snprintf(name, sizeof(name), "%016" PRIx64, key);

	AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size < HEADER_SIZE || status.st_size > LARGEST_FILE)
		return;

	AUTO_FREE uint8_t *bytes = malloc(status.st_size);
	if (!bytes || read(fd, bytes, status.st_size) != status.st_size)
		return;
	parse(bytes, status.st_size, key, entries);
	futimens(fd, NULL);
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
	int fd = openat(directory, ".", DIRECTORY_FLAGS);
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

void list_file_save(uint64_t key, const u64_vector *entries)
{
	CLEANUP(writer_deinit) struct writer out = { 0 };
	size_t size = entries->count * sizeof(*entries->items);
	char name[NAME_SIZE];
	char temporary[NAME_SIZE];

	writer_u64(&out, MAGIC);
	writer_u64(&out, key);
	writer_u64(&out, hash_bytes(entries->items, size, key));
	writer_bytes(&out, entries->items, size);
	if (out.failed || !may_write(out.bytes.count))
		return;

	AUTO_CLOSE int directory = open_directory(key, true);
	if (directory < 0)
		return;
	snprintf(name, sizeof(name), "%016" PRIx64, key);
	snprintf(temporary, sizeof(temporary), "%016" PRIx64 ".%d", key, getpid());
	/* First, since some file systems wait for the disk when a rename replaces a file. */
	unlinkat(directory, name, 0);
	make_room(directory, out.bytes.count);

	AUTO_CLOSE int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   S_IRUSR | S_IWUSR);
	if (fd < 0)
		return;
	if (write(fd, out.bytes.items, out.bytes.count) != (ssize_t)out.bytes.count ||
	    renameat(directory, temporary, directory, name) < 0)
		unlinkat(directory, temporary, 0);
}
