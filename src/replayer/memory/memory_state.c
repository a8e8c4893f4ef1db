#include "src/replayer/memory/memory_state.h"

#include <inttypes.h>

#include "src/process/pages/range_set.h"
#include "src/replayer/sandbox/sandbox.h"

/* Puts the items of ADDED in place of those from FIRST up to END. */
#define vector_splice(vector, first, end, added)                                                   \
	({                                                                                         \
		size_t kept_ = (vector)->count - (end);                                            \
		size_t total_ = (first) + (added)->count + kept_;                                  \
		struct bkt_error *grown_ = vector_reserve(vector, total_ + 1);                     \
		if (!grown_) {                                                                     \
			size_t size_ = sizeof(*(vector)->items);                                   \
			if (total_ != (vector)->count)                                             \
				memmove((vector)->items + total_ - kept_, (vector)->items + (end), \
					(kept_ * size_));                                          \
			if ((added)->count)                                                        \
				memcpy((vector)->items + (first), (added)->items,                  \
				       ((added)->count * size_));                                  \
			(vector)->count = total_;                                                  \
		}                                                                                  \
		grown_;                                                                            \
	})

struct bkt_error *check_recorded_range(struct page_range range)
{
	if (range.start <= range.end && range.end <= USER_MEMORY_END &&
	    (range.start | range.end) % RECORDED_PAGE_SIZE == 0)
		return NULL;
	return error_new(BKT_ERROR_BAD_DATA,
			 "the recording has memory at %#" PRIx64 "-%#" PRIx64
			 ", which cannot be mapped",
			 range.start, range.end);
}

void memory_state_deinit(struct memory_state *state)
{
	vector_deinit(&state->regions);
	vector_deinit(&state->pages);
	vector_deinit(&state->buffers);
	byte_set_deinit(&state->accessed);
}

struct bkt_error *memory_state_copy(const struct memory_state *state, struct memory_state *ret)
{
	ret->regions.count = 0;
	ret->pages.count = 0;
	ret->buffers.count = 0;
	TRY(vector_append(&ret->buffers, state->buffers.items, state->buffers.count));
	TRY(byte_set_copy(&state->accessed, &ret->accessed));
	TRY(vector_append(&ret->regions, state->regions.items, state->regions.count));
	return vector_append(&ret->pages, state->pages.items, state->pages.count);
}

struct bkt_error *list_file_pages(struct values *values, const struct memory_region *region,
				  checkpoint_page_vector *ret)
{
	if (!region->file || (region->flags & REGION_UNKNOWN))
		return NULL;
	if (region->file > values_file_count(values))
		return error_new(BKT_ERROR_BAD_DATA, "the recording maps a file that it lacks");

	uint64_t file_size = values_file(values, region->file).size;
	uint64_t size =
		MIN(region->end - region->start, file_size - MIN(region->offset, file_size));
	for (uint64_t done = 0; done < size; done += RECORDED_PAGE_SIZE) {
		page_id content = values_file_page(values, region->file, region->offset + done);

		if (content)
			TRY(vector_push(ret,
					(struct checkpoint_page){ region->start + done, content }));
	}
	return NULL;
}

static void keep_recorded_pages(const struct memory_state *state, checkpoint_page_vector *pages)
{
	const struct memory_region *region = NULL;
	size_t kept = 0;

	vector_for_each(page, pages) {
		if (!region || page->address >= region->end)
			region = memory_state_region(state, page->address);
		if (region && !(region->flags & (REGION_UNKNOWN | REGION_FOREIGN)))
			pages->items[kept++] = *page;
	}
	pages->count = kept;
}

struct bkt_error *memory_state_of_checkpoint(struct values *values, size_t index,
					     struct memory_state *ret)
{
	AUTO_VECTOR checkpoint_page_vector stored = { 0 };
	const struct checkpoint *checkpoint;

	TRY(values_checkpoint(values, index, &checkpoint));
	vector_for_each(region, &checkpoint->regions) {
		/* The vsyscall page, which only the kernel runs. */
		if (region->start >= USER_MEMORY_END)
			break;
		TRY(check_recorded_range(region_range(region)));
		if (ret->regions.count && region->start < vector_last(&ret->regions)->end)
			return error_new(BKT_ERROR_BAD_DATA, "a checkpoint's mappings overlap");
		TRY(vector_push(&ret->regions, *region));
		TRY(list_file_pages(values, region, &ret->pages));
	}
	TRY(values_all_pages_at(values, index, &stored));
	keep_recorded_pages(ret, &stored);
	return memory_state_overlay(ret, &stored);
}

const struct memory_region *find_region(const struct memory_region *regions, size_t count,
					uint64_t address)
{
	const VECTOR(const struct memory_region) list = { regions, count };
	size_t index = vector_partition(region, &list, region->end <= address);

	return index < count && regions[index].start <= address ? &regions[index] : NULL;
}

size_t memory_state_page_index(const struct memory_state *state, uint64_t address)
{
	return vector_partition(page, &state->pages, page->address < address);
}

bool memory_state_knows(const struct memory_state *state, uint64_t address)
{
	const struct memory_region *region = memory_state_region(state, address);

	if (!region || (region->flags & REGION_UNKNOWN))
		return false;
	if (!region->file)
		return true;

	uint64_t page = align_down(address, RECORDED_PAGE_SIZE);
	size_t index = memory_state_page_index(state, page);
	return index < state->pages.count && state->pages.items[index].address == page;
}

static size_t first_region_in(const struct memory_state *state, struct page_range range)
{
	return vector_partition(region, &state->regions, region->end <= range.start);
}

static size_t first_region_after(const struct memory_state *state, struct page_range range)
{
	return vector_partition(region, &state->regions, region->start < range.end);
}

static struct memory_region clip_region(struct memory_region region, struct page_range range)
{
	struct page_range part = ranges_intersect(region_range(&region), range);

	if (region.file)
		region.offset += part.start - region.start;
	region.start = part.start;
	region.end = part.end;
	return region;
}

struct bkt_error *memory_state_known_ranges(const struct memory_state *state,
					    struct page_range range, page_range_vector *ret)
{
	size_t end = first_region_after(state, range);

	for (size_t i = first_region_in(state, range); i < end; i++) {
		struct memory_region region = clip_region(state->regions.items[i], range);

		if ((region.flags & REGION_UNKNOWN) || region.start == region.end)
			continue;
		if (!region.file) {
			TRY(page_ranges_append(ret, region_range(&region)));
			continue;
		}
		size_t end_page = memory_state_page_index(state, region.end);
		for (size_t at = memory_state_page_index(state, region.start); at < end_page;
		     at++) {
			uint64_t page = state->pages.items[at].address;

			TRY(page_ranges_append(
				ret, (struct page_range){ page, page + RECORDED_PAGE_SIZE }));
		}
	}
	return NULL;
}

struct bkt_error *memory_state_slice(const struct memory_state *state, struct page_range range,
				     struct memory_state *part)
{
	size_t first_page = memory_state_page_index(state, range.start);
	size_t end = first_region_after(state, range);

	for (size_t i = first_region_in(state, range); i < end; i++)
		TRY(vector_push(&part->regions, clip_region(state->regions.items[i], range)));
	return vector_append(&part->pages, state->pages.items + first_page,
			     memory_state_page_index(state, range.end) - first_page);
}

/* Joins zeros to zeros, or a heap that grows would leave a region for each step. */
static struct bkt_error *append_region(memory_region_vector *regions, struct memory_region region)
{
	struct memory_region *last = regions->count ? vector_last(regions) : NULL;

	if (region.start >= region.end)
		return NULL;
	if (!last || last->end != region.start || last->flags != region.flags || last->file ||
	    region.file)
		return vector_push(regions, region);
	last->end = region.end;
	return NULL;
}

struct bkt_error *memory_state_replace_regions(struct memory_state *state, struct page_range range,
					       const memory_region_vector *regions)
{
	AUTO_VECTOR memory_region_vector added = { 0 };
	size_t first = vector_partition(region, &state->regions, region->end < range.start);
	size_t end = vector_partition(region, &state->regions, region->start <= range.end);

	if (first < end)
		TRY(append_region(&added, clip_region(state->regions.items[first],
						      (struct page_range){ 0, range.start })));
	vector_for_each(region, regions)
		TRY(append_region(&added, *region));
	if (first < end)
		TRY(append_region(&added,
				  clip_region(state->regions.items[end - 1],
					      (struct page_range){ range.end, UINT64_MAX })));
	return vector_splice(&state->regions, first, end, &added);
}

struct bkt_error *memory_state_replace_pages(struct memory_state *state, struct page_range range,
					     const checkpoint_page_vector *pages)
{
	size_t first = memory_state_page_index(state, range.start);
	size_t end = memory_state_page_index(state, range.end);

	return vector_splice(&state->pages, first, end, pages);
}

struct bkt_error *memory_state_overlay(struct memory_state *state,
				       const checkpoint_page_vector *pages)
{
	size_t added = 0;

	vector_for_each(page, pages) {
		size_t index = memory_state_page_index(state, page->address);

		if (index < state->pages.count &&
		    state->pages.items[index].address == page->address)
			state->pages.items[index].content = page->content;
		else
			added++;
	}
	TRY(vector_reserve(&state->pages, state->pages.count + added));

	/* Merges from the top down, in place. */
	struct checkpoint_page *items = state->pages.items;
	size_t old = state->pages.count;
	state->pages.count += added;
	for (size_t next = pages->count; added;) {
		struct checkpoint_page page = pages->items[next - 1];

		if (old && items[old - 1].address >= page.address) {
			old--;
			next -= items[old].address == page.address;
			items[old + added] = items[old];
		} else {
			next--;
			items[old + --added] = page;
		}
	}
	return NULL;
}

/* Whether OTHER, which does not list PAGE, is at odds with it. */
static bool lacks_page(const struct memory_state *other, const struct checkpoint_page *page,
		       page_id zeros)
{
	const struct memory_region *region = memory_state_region(other, page->address);

	return page->content != zeros && (!region || memory_state_knows(other, page->address));
}

static bool has_foreign_bytes(const struct memory_state *state, uint64_t page)
{
	const struct memory_region *region = memory_state_region(state, page);

	return (region && (region->flags & REGION_FOREIGN)) ||
	       range_set_overlaps(&state->buffers,
				  (struct page_range){ page, page + RECORDED_PAGE_SIZE });
}

bool memory_states_differ(const struct memory_state *left, const struct memory_state *right,
			  uint64_t *address)
{
	page_id zeros = page_id_of((const uint8_t[RECORDED_PAGE_SIZE]){ 0 });
	const struct checkpoint_page end = { UINT64_MAX };

	for (size_t i = 0, j = 0; i < left->pages.count || j < right->pages.count;) {
		const struct checkpoint_page *one =
			i < left->pages.count ? &left->pages.items[i] : &end;
		const struct checkpoint_page *other =
			j < right->pages.count ? &right->pages.items[j] : &end;
		bool differs = one->content != other->content;

		if (one->address < other->address)
			differs = lacks_page(right, one, zeros);
		else if (other->address < one->address)
			differs = lacks_page(left, other, zeros);
		*address = MIN(one->address, other->address);
		if (differs && !has_foreign_bytes(left, *address))
			return true;
		i += one->address == *address;
		j += other->address == *address;
	}
	return false;
}
