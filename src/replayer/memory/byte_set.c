#include "src/replayer/memory/byte_set.h"

#define WHOLE_PAGE UINT64_MAX

enum {
	WORD_BITS = 64
};

void byte_set_deinit(struct byte_set *set)
{
	hash_map_deinit(&set->pages);
	vector_deinit(&set->bits);
}

struct bkt_error *byte_set_copy(const struct byte_set *set, struct byte_set *ret)
{
	byte_set_deinit(ret);
	hash_map_for_each(entry, &set->pages)
		TRY(hash_map_put(&ret->pages, entry->key, entry->value));
	return vector_append(&ret->bits, set->bits.items, set->bits.count);
}

static void change_bits(struct page_bits *bits, size_t start, size_t end, bool is_member)
{
	for (size_t count; start < end; start += count) {
		size_t shift = start % WORD_BITS;
		uint64_t *word = &bits->words[start / WORD_BITS];

		count = MIN(end - start, WORD_BITS - shift);

		uint64_t mask = UINT64_MAX >> (WORD_BITS - count) << shift;
		*word = is_member ? *word | mask : *word & ~mask;
	}
}

/* Changes the part of RANGE that lies in PAGE. */
static struct bkt_error *change_page(struct byte_set *set, uint64_t page, struct page_range range,
				     bool is_member)
{
	size_t start = MAX(range.start, page) - page;
	size_t end = MIN(range.end - page, (uint64_t)RECORDED_PAGE_SIZE);
	uint64_t index = hash_map_get(&set->pages, page);

	if (index == (is_member ? WHOLE_PAGE : 0))
		return NULL;
	if (end - start == RECORDED_PAGE_SIZE) {
		hash_map_remove(&set->pages, page);
		return is_member ? hash_map_put(&set->pages, page, WHOLE_PAGE) : NULL;
	}
	if (!index || index == WHOLE_PAGE) {
		TRY(vector_push(&set->bits, (struct page_bits){ 0 }));
		change_bits(vector_last(&set->bits), 0, RECORDED_PAGE_SIZE, index == WHOLE_PAGE);
		index = set->bits.count;
		TRY(hash_map_put(&set->pages, page, index));
	}
	change_bits(&set->bits.items[index - 1], start, end, is_member);
	return NULL;
}

struct bkt_error *byte_set_add(struct byte_set *set, struct page_range range)
{
	for (uint64_t page = align_down(range.start, RECORDED_PAGE_SIZE); page < range.end;
	     page += RECORDED_PAGE_SIZE)
		TRY(change_page(set, page, range, true));
	return NULL;
}

struct bkt_error *byte_set_remove(struct byte_set *set, struct page_range range)
{
	uint64_t first = align_down(range.start, RECORDED_PAGE_SIZE);
	AUTO_VECTOR u64_vector pages = { 0 };

	/* A mapping may have terabytes. */
	if ((range.end - first) / RECORDED_PAGE_SIZE < set->pages.count) {
		for (uint64_t page = first; page < range.end; page += RECORDED_PAGE_SIZE)
			TRY(vector_push(&pages, page));
	} else {
		hash_map_for_each(entry, &set->pages) {
			if (entry->key >= first && entry->key < range.end)
				TRY(vector_push(&pages, entry->key));
		}
	}
	vector_for_each(page, &pages)
		TRY(change_page(set, *page, range, false));
	return NULL;
}

uint64_t byte_set_first_missing(const struct byte_set *set, struct page_range range)
{
	for (uint64_t at = range.start; at < range.end; at++) {
		size_t offset = at % RECORDED_PAGE_SIZE;
		uint64_t index = hash_map_get(&set->pages, at - offset);

		if (index == WHOLE_PAGE)
			at += RECORDED_PAGE_SIZE - 1 - offset;
		else if (!index || !(set->bits.items[index - 1].words[offset / WORD_BITS] >>
					     offset % WORD_BITS &
				     1))
			return at;
	}
	return range.end;
}
