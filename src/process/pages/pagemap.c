#include "src/process/pages/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "src/process/procfs.h"

/* PAGEMAP_SCAN is newer than the headers that we may be built with. */
struct scan_request {
	uint64_t size;
	uint64_t flags;
	uint64_t start;
	uint64_t end;
	uint64_t walk_end;
	uint64_t results;
	uint64_t result_capacity;
	uint64_t max_pages;
	uint64_t category_inverted;
	uint64_t category_mask;
	uint64_t category_anyof_mask;
	uint64_t return_mask;
};

struct scan_result {
	uint64_t start;
	uint64_t end;
	uint64_t categories;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)

enum {
	SCAN_PROTECTS = 1 << 0,

	CATEGORY_WRITTEN = 1 << 1,
	CATEGORY_FILE = 1 << 2,
	CATEGORY_PRESENT = 1 << 3,
	CATEGORY_SWAPPED = 1 << 4,

	RESULTS_AT_ONCE = 256,
	ENTRIES_AT_ONCE = 2048,
};

#define ENTRY_FILE ((uint64_t)1 << 61)
#define ENTRY_SWAPPED ((uint64_t)1 << 62)
#define ENTRY_PRESENT ((uint64_t)1 << 63)

struct bkt_error *pagemap_open(struct pagemap *pagemap, pid_t tid)
{
	struct procfs_path path = procfs_path(tid, "pagemap");
	struct scan_request nothing = { .size = sizeof(nothing) };

	pagemap->fd = open(path.text, O_RDONLY | O_CLOEXEC);
	if (pagemap->fd < 0)
		return error_system(errno, "cannot open %s", path.text);
	pagemap->can_scan = ioctl(pagemap->fd, SCAN_IOCTL, &nothing) == 0;
	return NULL;
}

void pagemap_close(struct pagemap *pagemap)
{
	close_at_exit(&pagemap->fd);
	pagemap->fd = -1;
}

struct bkt_error *page_ranges_append(page_range_vector *ranges, struct page_range range)
{
	if (!ranges->count || vector_last(ranges)->end != range.start)
		return vector_push(ranges, range);
	vector_last(ranges)->end = range.end;
	return NULL;
}

static struct bkt_error *scan(const struct pagemap *pagemap, struct page_range range,
			      enum page_set set, bool protects, page_range_vector *ret)
{
	struct scan_result results[RESULTS_AT_ONCE];
	uint64_t unwanted = set == PAGES_COPIED ? CATEGORY_FILE : 0;
	struct scan_request request = {
		.size = sizeof(request),
		.flags = protects ? SCAN_PROTECTS : 0,
		.start = range.start,
		.end = range.end,
		.results = (uintptr_t)results,
		.result_capacity = ARRAY_SIZE(results),
		.category_inverted = unwanted,
		.category_mask = unwanted | (protects ? CATEGORY_WRITTEN : 0),
		/* To protect a page that does not exist would take page tables. */
		.category_anyof_mask = CATEGORY_PRESENT | CATEGORY_SWAPPED,
	};

	for (; request.start < range.end; request.start = request.walk_end) {
		int count = ioctl(pagemap->fd, SCAN_IOCTL, &request);
		/* The process has been killed. Older kernels then find no pages, as a read does. */
		if (count < 0 && errno == ESRCH)
			break;
		if (count < 0)
			return error_system(errno, "cannot scan the program's pages");
		for (const struct scan_result *found = results; found < results + count; found++)
			TRY(page_ranges_append(ret,
					       (struct page_range){ found->start, found->end }));
		if (count < RESULTS_AT_ONCE)
			break;
	}
	return NULL;
}

static struct bkt_error *read_entries(const struct pagemap *pagemap, struct page_range range,
				      enum page_set set, page_range_vector *ret)
{
	uint64_t entries[ENTRIES_AT_ONCE];
	uint64_t unwanted = set == PAGES_COPIED ? ENTRY_FILE : 0;

	for (uint64_t page = range.start; page < range.end;) {
		size_t count = MIN(ARRAY_SIZE(entries), (range.end - page) / RECORDED_PAGE_SIZE);
		ssize_t size = pread(pagemap->fd, entries, count * sizeof(*entries),
				     (off_t)(page / RECORDED_PAGE_SIZE * sizeof(*entries)));
		if (size < 0)
			return error_system(errno, "cannot list the program's pages");
		if (!size)
			break;
		for (size_t i = 0; i < size / sizeof(*entries); i++, page += RECORDED_PAGE_SIZE) {
			struct page_range found = { page, page + RECORDED_PAGE_SIZE };

			if (entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED) &&
			    !(entries[i] & unwanted))
				TRY(page_ranges_append(ret, found));
		}
	}
	return NULL;
}

struct bkt_error *pagemap_find(const struct pagemap *pagemap, struct page_range range,
			       enum page_set set, page_range_vector *ret)
{
	return pagemap->can_scan ? scan(pagemap, range, set, false, ret)
				 : read_entries(pagemap, range, set, ret);
}

struct bkt_error *pagemap_protect_written(const struct pagemap *pagemap, struct page_range range,
					  enum page_set set, page_range_vector *ret)
{
	return scan(pagemap, range, set, true, ret);
}
