#include "src/translate/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "src/process/code_map.h"
#include "src/translate/codegen/pages.h"
#include "src/translate/x86/runtime.h"

#define MAX_KEPT_BYTES (192 * MIB)

enum {
	MAX_KEPT_FILES = 64,
	/* Kept files take at most this part of our descriptors. */
	DESCRIPTOR_SHARES = 16,
	/* Beyond this, to look through a view's pages each time costs more than they save. */
	MOST_PAGES_PER_USED_PAGE = 4,
};

struct kept_file {
	struct memory_file file;
	uint64_t bytes;
};

static VECTOR(struct kept_file) kept; /* The newest comes last. */

static void unmap_from(struct memory_file *file, size_t count)
{
	for (size_t i = count; i < file->views.count; i++)
		munmap(file->views.items[i].bytes, file->views.items[i].size);
	file->views.count = count;
}

static void destroy(struct memory_file *file)
{
	unmap_from(file, 0);
	vector_deinit(&file->views);
	close_at_exit(&file->fd);
}

/*
 * The kernel grants a write lease only if nobody else has the file open or mapped. So no process
 * that we have let go, or that shared its memory with the last user, can reach the next one's.
 */
static bool is_ours_alone(int fd)
{
	/* Somebody who opened it meanwhile would send us SIGIO. This one is ignored. */
	return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
	       fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/* Returns how many of the pages held something. */
static size_t clear_pages(uint8_t *bytes, size_t size)
{
	static const uint8_t zeros[GUEST_PAGE_SIZE];
	size_t used = 0;

	for (uint8_t *page = bytes; page < bytes + size; page += GUEST_PAGE_SIZE) {
		if (memcmp(page, zeros, GUEST_PAGE_SIZE) == 0)
			continue;
		memset(page, 0, GUEST_PAGE_SIZE);
		used++;
	}
	return used;
}

/* Holes are skipped, since even to read them would make their pages. */
static bool clear_view(int fd, const struct file_view *view)
{
	off_t view_end = view->offset + (off_t)view->size;
	size_t pages = 0;
	size_t used = 0;

	for (off_t end = view->offset; end < view_end;) {
		off_t start = lseek(fd, end, SEEK_DATA);

		if (start < 0 ? errno == ENXIO : start >= view_end)
			break;
		end = start < 0 ? start : lseek(fd, start, SEEK_HOLE);
		if (end <= start)
			return false;

		size_t size = MIN(end, view_end) - start;
		used += clear_pages(view->bytes + (start - view->offset), size);
		pages += size / GUEST_PAGE_SIZE;
	}
	if (pages > used * MOST_PAGES_PER_USED_PAGE)
		madvise(view->bytes, view->size, MADV_REMOVE);
	return true;
}

/* The next process may go on to be another user's, and must not find the last one's trace. */
static bool clear(const struct memory_file *file)
{
	vector_for_each(view, &file->views) {
		if (!clear_view(file->fd, view))
			return false;
	}
	return true;
}

/* A lease overlooks the descriptor from memfd_create(), so the file is opened anew. */
static int create(void)
{
	AUTO_CLOSE int first = memfd_create(OWN_MEMORY_NAME, MFD_CLOEXEC);
	char path[PROCFS_PATH_SIZE];

	if (first < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", first);
	return open(path, O_RDWR | O_CLOEXEC);
}

bool memory_file_take(uint64_t key, struct memory_file *ret)
{
	for (size_t i = kept.count; i-- > 0;) {
		if (kept.items[i].file.key != key)
			continue;
		*ret = kept.items[i].file;
		ret->views_in_use = 0;
		vector_remove(&kept, i, 1);
		if (is_ours_alone(ret->fd) && clear(ret))
			return true;
		destroy(ret);
	}
	*ret = (struct memory_file){ .fd = create(), .key = key };
	return ret->fd >= 0;
}

static size_t most_kept_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return 0;
	return MIN(limit.rlim_cur / DESCRIPTOR_SHARES, MAX_KEPT_FILES);
}

static void drop_old_files(void)
{
	size_t most_files = most_kept_files();
	uint64_t bytes = 0;

	vector_for_each(each, &kept)
		bytes += each->bytes;
	while (kept.count > most_files || bytes > MAX_KEPT_BYTES) {
		bytes -= kept.items[0].bytes;
		destroy(&kept.items[0].file);
		vector_remove(&kept, 0, 1);
	}
}

static bool keep(const struct memory_file *file)
{
	struct stat status;

	if (!file->key || fstat(file->fd, &status) < 0)
		return false;

	struct kept_file entry = { *file, (uint64_t)status.st_blocks * S_BLKSIZE };
	if (entry.bytes > MAX_KEPT_BYTES)
		return false;

	struct bkt_error *error = vector_push(&kept, entry);
	error_free(error);
	drop_old_files();
	return !error;
}

void memory_file_release(struct memory_file *file)
{
	if (!keep(file))
		destroy(file);
	*file = (struct memory_file){ .fd = -1 };
}

static struct bkt_error *add_view(struct memory_file *file, uint64_t offset, size_t size)
{
	TRY(vector_reserve(&file->views, file->views.count + 1));
	if (ftruncate(file->fd, (off_t)(offset + size)) < 0)
		return error_system(errno, "cannot grow shared memory");

	void *bytes = map_pages(size, MAP_SHARED, file->fd, offset);
	if (bytes == MAP_FAILED)
		return error_system(errno, "cannot map shared memory");
	madvise(bytes, size, MADV_DONTFORK);
	return vector_push(&file->views, (struct file_view){ bytes, (off_t)offset, size });
}

struct bkt_error *memory_file_map(struct memory_file *file, uint64_t offset, size_t size,
				  void **ret)
{
	size_t index = file->views_in_use;

	if (index < file->views.count && file->views.items[index].size != size)
		unmap_from(file, index);
	if (index == file->views.count)
		TRY(add_view(file, offset, size));
	*ret = file->views.items[file->views_in_use++].bytes;
	return NULL;
}
