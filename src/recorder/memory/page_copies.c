#include "src/recorder/memory/page_copies.h"

#include "replay/base/clock.h"
#include "src/process/pages/range_set.h"

enum {
	PAGES_BETWEEN_CLOCKS = 64
};

void page_copies_deinit(struct page_copies *copies)
{
	vector_for_each(page, &copies->pages)
		values_release_page(copies->values, page->content);
	vector_deinit(&copies->pages);
	vector_deinit(&copies->outdated);
	copies->tried = 0;
	copies->needs_plan = false;
}

struct bkt_error *page_copies_outdate(struct page_copies *copies, const page_range_vector *written)
{
	return copies->pages.count ? range_set_add_all(&copies->outdated, written) : NULL;
}

static void forget_outdated(struct page_copies *copies)
{
	const page_range_vector *outdated = &copies->outdated;
	size_t next = 0;

	vector_for_each(page, &copies->pages) {
		while (next < outdated->count && outdated->items[next].end <= page->address)
			next++;
		if (next < outdated->count && outdated->items[next].start <= page->address) {
			values_release_page(copies->values, page->content);
			page->content = 0;
		}
	}
	copies->outdated.count = 0;
}

/* Takes the copy of ADDRESS out of OLD, if there is one. *NEXT is where to begin looking. */
static page_id take_copy(checkpoint_page_vector *old, size_t *next, uint64_t address)
{
	while (*next < old->count && old->items[*next].address < address)
		++*next;
	if (*next == old->count || old->items[*next].address != address)
		return 0;

	page_id content = old->items[*next].content;
	old->items[*next].content = 0;
	return content;
}

size_t page_copies_begin_round(struct page_copies *copies, const page_range_vector *wanted)
{
	const page_range_vector *ranges = copies->pages.count ? &copies->outdated : wanted;
	size_t count = 0;

	copies->needs_plan = true;
	vector_for_each(range, ranges)
		count += (range->end - range->start) / RECORDED_PAGE_SIZE;
	return count;
}

/* Lists the pages in WANTED, with those copies that are still valid. */
static struct bkt_error *plan(struct page_copies *copies, const page_range_vector *wanted)
{
	AUTO_VECTOR checkpoint_page_vector pages = { 0 };
	size_t next = 0;

	forget_outdated(copies);
	vector_for_each(range, wanted) {
		for (uint64_t at = range->start; at < range->end; at += RECORDED_PAGE_SIZE) {
			page_id content = take_copy(&copies->pages, &next, at);

			TRY(vector_push(&pages, (struct checkpoint_page){ at, content }));
		}
	}
	page_copies_deinit(copies);
	copies->pages = pages;
	pages.items = NULL;
	return NULL;
}

struct batch {
	struct values *values;
	struct checkpoint_page *next;
};

static struct bkt_error *hold_page(void *context, uint64_t address,
				   const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	struct batch *batch = context;

	while (batch->next->address != address)
		batch->next++;
	return values_hold_page(batch->values, bytes, &batch->next->content);
}

/* A page that is no longer wanted may by now belong to a device, which a read could disturb. */
static struct bkt_error *copy_batch(struct page_copies *copies, const page_range_vector *wanted)
{
	AUTO_VECTOR page_range_vector ranges = { 0 };
	struct batch batch = { copies->values, copies->pages.items + copies->tried };

	for (size_t count = 0;
	     count < PAGES_BETWEEN_CLOCKS && copies->tried < copies->pages.count;) {
		const struct checkpoint_page *page = &copies->pages.items[copies->tried++];
		struct page_range range = { page->address, page->address + RECORDED_PAGE_SIZE };

		if (page->content || !range_set_overlaps(wanted, range))
			continue;
		TRY(page_ranges_append(&ranges, range));
		count++;
	}
	return page_tracker_read(copies->tracker, &ranges, hold_page, &batch);
}

struct bkt_error *page_copies_make(struct page_copies *copies, const page_range_vector *wanted,
				   int64_t deadline)
{
	if (copies->needs_plan)
		TRY(plan(copies, wanted));
	while (copies->pages.items && !page_copies_are_made(copies) && monotonic_ns() < deadline)
		TRY(copy_batch(copies, wanted));
	return NULL;
}

checkpoint_page_vector page_copies_take(struct page_copies *copies)
{
	checkpoint_page_vector pages = copies->pages;

	pages.count = 0;
	vector_for_each(page, &copies->pages) {
		if (page->content)
			pages.items[pages.count++] = *page;
	}
	copies->pages = (checkpoint_page_vector){ 0 };
	copies->tried = 0;
	return pages;
}
