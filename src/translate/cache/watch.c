#include "src/translate/cache/watch.h"

#include "replay/base/clock.h"
#include "replay/base/log.h"
#include "src/process/pages/range_set.h"
#include "src/process/pages/userfault.h"

/*
 * A fault, and the miss after it, cost as much as thousands of comparisons. So each page, and all
 * of them together, may have one in each interval, beyond a burst.
 */
enum {
	PAGE_INTERVAL_NS = 4 * 1000 * 1000,
	PAGE_BURST = 16,
	OVERALL_INTERVAL_NS = 200 * 1000,
	OVERALL_BURST = 1024,

	FIRST_BACKOFF_NS = 10 * 1000 * 1000,
	MOST_DOUBLINGS = 8,
	SETTLED_NS = 500 * 1000 * 1000,
};

static struct page_range page_at(uint64_t address)
{
	uint64_t start = align_down(address, GUEST_PAGE_SIZE);

	return (struct page_range){ start, start + GUEST_PAGE_SIZE };
}

/*
 * A registered mapping merges only with others that are, which mremap would show. So one is
 * registered before the program has touched it, and only for as long as it can be watched.
 */
static void update_registration(struct cache *cache)
{
	struct write_watch *watch = &cache->watch;
	AUTO_VECTOR page_range_vector before = watch->registered;
	AUTO_VECTOR page_range_vector lost = { 0 };

	watch->registered = (page_range_vector){ 0 };
	vector_for_each(range, &watch->watchable) {
		if (watch->is_on && userfault_register(watch->userfault_fd, *range))
			error_free(range_set_add(&watch->registered, *range));
	}
	error_free(range_set_subtract(&before, &watch->registered, &lost));
	vector_for_each(range, &lost) {
		cache_suspend(cache, range->start, range->end);
		userfault_unregister(watch->userfault_fd, *range);
	}
}

struct bkt_error *watch_follow_space(struct cache *cache, const page_range_vector *writable_code)
{
	struct bkt_error *error = NULL;

	cache->watch.watchable.count = 0;
	vector_for_each(range, writable_code) {
		if (range->start >= LOWEST_WATCHED_ADDRESS)
			error = error_first(error, vector_push(&cache->watch.watchable, *range));
	}
	update_registration(cache);
	return error;
}

void watch_begin(struct cache *cache, int fd)
{
	cache->watch.is_on = true;
	cache->watch.userfault_fd = fd;
	update_registration(cache);
}

void watch_end(struct cache *cache)
{
	cache->watch.is_on = false;
	update_registration(cache);
	vector_deinit(&cache->watch.busy_pages);
}

void watch_abandon(struct cache *cache)
{
	vector_for_each(range, &cache->watch.registered)
		cache_suspend(cache, range->start, range->end);
	cache->watch.registered.count = 0;
}

static void back_off(struct cache *cache, struct source_page *page, uint64_t address)
{
	struct page_watch *own = &page->watch;

	LOG(LOG_TRANSLATE, "page %#lx is busy", page_at(address).start);
	own->state = PAGE_BUSY;
	own->until_ns = monotonic_ns() + ((int64_t)FIRST_BACKOFF_NS << own->backoffs);
	own->backoffs = MIN(own->backoffs + 1, MOST_DOUBLINGS);
	error_free(vector_push(&cache->watch.busy_pages, address));
}

bool watch_page(struct cache *cache, uint64_t address)
{
	struct source_page *page = cache_find_page(cache, address);

	if (page && page->watch.state != PAGE_UNWATCHED)
		return page->watch.state == PAGE_WATCHED;
	if (!range_set_holds(&cache->watch.registered, page_at(address)))
		return false;

	struct bkt_error *error = cache_page(cache, address, &page);
	if (error) {
		error_free(error);
		return false;
	}
	if (!userfault_protect(cache->watch.userfault_fd, page_at(address), true)) {
		back_off(cache, page, address);
		return false;
	}
	page->watch.state = PAGE_WATCHED;
	page->is_copied = false;
	return true;
}

/* Counts a fault. Returns whether that was one too many. */
static bool exceeds_rate(int64_t *until_ns, int64_t now, int64_t interval, int64_t burst)
{
	int64_t latest = now + burst * interval;

	*until_ns = MIN(MAX(*until_ns, now) + interval, latest);
	return *until_ns == latest;
}

void watch_note_write(struct cache *cache, uint64_t address, bool is_busy)
{
	struct source_page *page = cache_find_page(cache, address);
	int64_t now = monotonic_ns();

	if (!page || page->watch.state != PAGE_WATCHED)
		return;
	LOG(LOG_TRANSLATE, "write to %#lx", address);
	cache_suspend(cache, page_at(address).start, page_at(address).end);
	if (now > page->watch.until_ns + SETTLED_NS)
		page->watch.backoffs = 0;
	is_busy |= exceeds_rate(&page->watch.until_ns, now, PAGE_INTERVAL_NS, PAGE_BURST);
	is_busy |= exceeds_rate(&cache->watch.until_ns, now, OVERALL_INTERVAL_NS, OVERALL_BURST);
	if (is_busy)
		back_off(cache, page, address);
}

void watch_allow_write(struct cache *cache, uint64_t address)
{
	if (!range_set_holds(&cache->watch.registered, page_at(address)))
		return;
	watch_note_write(cache, address, false);
	userfault_protect(cache->watch.userfault_fd, page_at(address), false);
}

void watch_retry_busy_pages(struct cache *cache)
{
	u64_vector *busy = &cache->watch.busy_pages;
	int64_t now = monotonic_ns();
	size_t kept = 0;

	vector_for_each(address, busy) {
		struct source_page *page = cache_find_page(cache, *address);

		if (!page || page->watch.state != PAGE_BUSY)
			continue;
		if (now < page->watch.until_ns)
			busy->items[kept++] = *address;
		else
			cache_suspend(cache, page_at(*address).start, page_at(*address).end);
	}
	busy->count = kept;
}
