#include "src/process/pages/page_tracker.h"

#include <sys/queue.h>
#include <sys/uio.h>

#include "src/process/pages/userfault.h"

enum {
	USERFAULT_FEATURES = FEATURE_PROTECTS_UNPOPULATED | FEATURE_PROTECTS_ASYNCHRONOUSLY,
	PAGES_AT_ONCE = 64,
};

struct page_tracker {
	struct process *process;
	struct pagemap pagemap;
	int userfault_fd;       /* Or -1, when we hash. */
	struct hash_map hashes; /* By address. */
	uint8_t buffer[PAGES_AT_ONCE][RECORDED_PAGE_SIZE];
	LIST_ENTRY(page_tracker) link;
};

static LIST_HEAD(, page_tracker) trackers;

struct bkt_error *page_tracker_create(struct task *task, struct page_tracker **ret)
{
	const char *choice = getenv("BACKTRAIL_PAGE_TRACKER");
	AUTO_FREE struct page_tracker *tracker = calloc(1, sizeof(*tracker));
	if (!tracker)
		return error_no_memory();

	tracker->process = task->process;
	TRY(pagemap_open(&tracker->pagemap, task->tid));
	if (choice && strcmp(choice, "hash") == 0)
		tracker->pagemap.can_scan = false;
	tracker->userfault_fd =
		tracker->pagemap.can_scan
			? userfault_open(task, UFFD_USER_MODE_ONLY, USERFAULT_FEATURES)
			: -1;
	LIST_INSERT_HEAD(&trackers, tracker, link);
	*ret = TAKE(tracker);
	return NULL;
}

void page_tracker_destroy(struct page_tracker *tracker)
{
	if (!tracker)
		return;
	page_tracker_give_way(tracker);
	LIST_REMOVE(tracker, link);
	pagemap_close(&tracker->pagemap);
	hash_map_deinit(&tracker->hashes);
	free(tracker);
}

bool page_tracker_sees_all_writes(const struct page_tracker *tracker)
{
	return tracker->userfault_fd >= 0;
}

void page_tracker_give_way(struct page_tracker *tracker)
{
	close_at_exit(&tracker->userfault_fd);
	tracker->userfault_fd = -1;
}

void page_trackers_close_in_child(void)
{
	for (struct page_tracker *each = LIST_FIRST(&trackers); each; each = LIST_NEXT(each, link))
		page_tracker_give_way(each);
}

void page_tracker_release(struct page_tracker *tracker, struct page_range range)
{
	if (tracker->userfault_fd >= 0)
		userfault_unregister(tracker->userfault_fd, range);
}

void page_tracker_forget(struct page_tracker *tracker, struct page_range range)
{
	struct hash_map *hashes = &tracker->hashes;

	if (!hashes->count)
		return;
	if ((range.end - range.start) / RECORDED_PAGE_SIZE <= hashes->capacity) {
		for (uint64_t page = range.start; page < range.end; page += RECORDED_PAGE_SIZE)
			hash_map_remove(hashes, page);
		return;
	}
	/* Nothing can be removed during a walk. A page whose hash is spoiled counts as written. */
	hash_map_for_each(entry, hashes) {
		if (entry->key >= range.start && entry->key < range.end)
			entry->value = UINT64_MAX;
	}
}

/* process_vm_readv is the faster way to read, but stops at a page that the process may not read. */
static struct bkt_error *read_batch(struct page_tracker *tracker, const struct iovec *pages,
				    size_t count, page_visitor *visit, void *context)
{
	struct iovec buffer = { tracker->buffer, count * RECORDED_PAGE_SIZE };
	ssize_t size = process_vm_readv(tracker->process->pid, &buffer, 1, pages, count, 0);

	for (size_t i = 0; i < count; i++) {
		uint64_t address = (uintptr_t)pages[i].iov_base;
		uint8_t *bytes = tracker->buffer[i];
		bool was_read = size >= (ssize_t)((i + 1) * RECORDED_PAGE_SIZE);

		if (was_read || process_read(tracker->process, address, bytes,
					     RECORDED_PAGE_SIZE) == RECORDED_PAGE_SIZE)
			TRY(visit(context, address, bytes));
	}
	return NULL;
}

struct bkt_error *page_tracker_read(struct page_tracker *tracker, const page_range_vector *ranges,
				    page_visitor *visit, void *context)
{
	struct iovec pages[PAGES_AT_ONCE];
	size_t count = 0;

	vector_for_each(range, ranges) {
		for (uint64_t page = range->start; page < range->end; page += RECORDED_PAGE_SIZE) {
			pages[count++] =
				(struct iovec){ (void *)(uintptr_t)page, RECORDED_PAGE_SIZE };
			if (count < PAGES_AT_ONCE)
				continue;
			TRY(read_batch(tracker, pages, count, visit, context));
			count = 0;
		}
	}
	return count ? read_batch(tracker, pages, count, visit, context) : NULL;
}

struct comparison {
	struct hash_map *hashes;
	page_range_vector *changed;
};

static struct bkt_error *compare_page(void *context, uint64_t address,
				      const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	struct comparison *comparison = context;
	page_id hash = page_id_of(bytes);

	if (hash_map_get(comparison->hashes, address) == hash)
		return NULL;
	TRY(hash_map_put(comparison->hashes, address, hash));
	return page_ranges_append(comparison->changed,
				  (struct page_range){ address, address + RECORDED_PAGE_SIZE });
}

static struct bkt_error *scan_by_hashing(struct page_tracker *tracker, struct page_range range,
					 enum page_set set, page_range_vector *ret)
{
	AUTO_VECTOR page_range_vector existing = { 0 };

	TRY(pagemap_find(&tracker->pagemap, range, set, &existing));
	return page_tracker_read(tracker, &existing, compare_page,
				 &(struct comparison){ &tracker->hashes, ret });
}

static struct bkt_error *scan_by_protection(struct page_tracker *tracker, struct page_range range,
					    enum page_set set, page_range_vector *ret)
{
	/* The kernel maps a registered file a page at a time, so leave code and constants alone. */
	if (set == PAGES_COPIED) {
		AUTO_VECTOR page_range_vector copies = { 0 };

		TRY(pagemap_find(&tracker->pagemap, range, set, &copies));
		if (!copies.count)
			return NULL;
	}
	/* A mapping that is new since the last scan is not registered, and would scan as clean. */
	if (!userfault_register(tracker->userfault_fd, range))
		return pagemap_find(&tracker->pagemap, range, set, ret);
	return pagemap_protect_written(&tracker->pagemap, range, set, ret);
}

struct bkt_error *page_tracker_scan(struct page_tracker *tracker, struct page_range range,
				    enum page_set set, page_range_vector *ret)
{
	return tracker->userfault_fd < 0 ? scan_by_hashing(tracker, range, set, ret)
					 : scan_by_protection(tracker, range, set, ret);
}

struct bkt_error *page_tracker_find(struct page_tracker *tracker, struct page_range range,
				    enum page_set set, page_range_vector *ret)
{
	return pagemap_find(&tracker->pagemap, range, set, ret);
}
