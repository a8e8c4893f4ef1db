#include "src/replayer/memory/replay_memory.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/uio.h>

#include "src/process/pages/range_set.h"

/* Where the shared memory goes if it cannot be near the program. */
#define FAR_PLACE 0x300000000000

enum {
	PAGES_AT_ONCE = 64,
	PAGES_PER_REPORT = 4096,
	/* Below this many, writing zeros is faster than mapping anew. */
	PAGES_WORTH_MAPPING = 16,
	/* One scan across a small hole is faster than two. The shared memory is larger. */
	SCANNED_HOLE_SIZE = 4 * 1024 * 1024,
};

static struct page_range one_page(uint64_t address)
{
	return (struct page_range){ address, address + RECORDED_PAGE_SIZE };
}

struct page_range event_range(const struct replay_event *event)
{
	if (event->kind == EVENT_WRITE)
		return (struct page_range){ event->write.address,
					    event->write.address + event->write.data.size };
	if (event->kind == EVENT_MOVE)
		return (struct page_range){ event->move.to,
					    event->move.to + event->move.end - event->move.start };
	if (event->kind == EVENT_FOREIGN)
		return (struct page_range){ event->foreign.start, event->foreign.end };
	return region_range(&event->region);
}

static bool overlaps_regions(const struct memory_state *state, struct page_range range)
{
	size_t index = vector_partition(region, &state->regions, region->end <= range.start);

	return index < state->regions.count && state->regions.items[index].start < range.end;
}

/* From just below the program, its own variables are in reach of a 32-bit displacement. */
static uint64_t preferred_place(const struct memory_state *state)
{
	vector_for_each(region, &state->regions) {
		if ((region->flags & REGION_EXECUTABLE) && region->start > 2 * GIB)
			return align_down(region->start - GIB, AREA_SIZE);
	}
	return FAR_PLACE;
}

/* Moves the shared memory if it is in the way of COMING. */
static struct bkt_error *make_room(struct replay_memory *memory, const struct memory_state *coming)
{
	struct page_range ours = { memory->sandbox->address, memory->sandbox->address + AREA_SIZE };
	bool is_empty = !memory->now.regions.count;

	if (!is_empty && !overlaps_regions(coming, ours))
		return NULL;
	for (uint64_t place = is_empty ? preferred_place(coming) : FAR_PLACE, tried = 0;
	     tried < USER_MEMORY_END / GIB; tried++) {
		struct page_range wanted = { place, place + AREA_SIZE };

		if (place && wanted.end <= USER_MEMORY_END && !overlaps_regions(coming, wanted) &&
		    !overlaps_regions(&memory->now, wanted)) {
			if (place != ours.start)
				TRY(sandbox_move(memory->sandbox, place));
			memory->forget_code(memory->context, ALL_MEMORY);
			return NULL;
		}
		place = (place + GIB) % align_up(USER_MEMORY_END, GIB);
	}
	return error_new(BKT_ERROR_BAD_DATA, "the program's memory leaves no room to replay it");
}

static struct bkt_error *map_range(struct replay_memory *memory, struct page_range range)
{
	struct bkt_error *error = sandbox_map(memory->sandbox, range);

	memory->forget_code(memory->context, range);
	if (!error || error->code != BKT_ERROR_SYSTEM)
		return error;

	int errnum = error->errnum;
	error_free(error);
	return error_new(BKT_ERROR_BAD_DATA,
			 "the program's memory at %#" PRIx64 "-%#" PRIx64
			 " cannot be mapped here: %s",
			 range.start, range.end, strerror(errnum));
}

static struct bkt_error *unmap_range(struct replay_memory *memory, struct page_range range)
{
	memory->forget_code(memory->context, range);
	return sandbox_unmap(memory->sandbox, range);
}

static struct bkt_error *write_pages(struct replay_memory *memory,
				     const checkpoint_page_vector *pages,
				     const struct observer *observer)
{
	AUTO_FREE uint8_t *buffer = malloc((size_t)PAGES_AT_ONCE * RECORDED_PAGE_SIZE);
	struct iovec places[PAGES_AT_ONCE];

	if (!buffer)
		return error_no_memory();
	for (size_t done = 0; done < pages->count; done += PAGES_AT_ONCE) {
		size_t count = MIN(pages->count - done, (size_t)PAGES_AT_ONCE);
		struct iovec all = { buffer, count * RECORDED_PAGE_SIZE };

		for (size_t i = 0; i < count; i++) {
			struct checkpoint_page page = pages->items[done + i];
			uint8_t *bytes = buffer + i * RECORDED_PAGE_SIZE;

			if (page.content)
				TRY(page_store_read(memory->store, page.content, bytes));
			else
				memset(bytes, 0, RECORDED_PAGE_SIZE);
			places[i] = (struct iovec){ (void *)(uintptr_t)page.address,
						    RECORDED_PAGE_SIZE };
			memory->forget_code(memory->context, one_page(page.address));
		}
		if (process_vm_writev(memory->sandbox->process.pid, &all, 1, places, count, 0) !=
		    (ssize_t)all.iov_len)
			return error_system(errno, "cannot write to the replay process");
		if (done && done % PAGES_PER_REPORT == 0)
			TRY(observer_progress(observer, "Restoring memory", done, pages->count));
	}
	return NULL;
}

static struct bkt_error *find_written(struct replay_memory *memory, const page_range_vector *ranges,
				      page_range_vector *ret)
{
	for (size_t i = 0; i < ranges->count;) {
		struct page_range joined = ranges->items[i++];

		while (i < ranges->count &&
		       ranges->items[i].start - joined.end <= SCANNED_HOLE_SIZE)
			joined.end = ranges->items[i++].end;
		TRY(page_tracker_scan(memory->sandbox->tracker, joined, PAGES_TOUCHED, ret));
	}
	return NULL;
}

/* Our own writes to PAGES are not to count at the next scan. */
static struct bkt_error *mark_clean(struct replay_memory *memory,
				    const checkpoint_page_vector *pages)
{
	AUTO_VECTOR page_range_vector ranges = { 0 };
	AUTO_VECTOR page_range_vector written = { 0 };

	vector_for_each(page, pages)
		TRY(page_ranges_append(&ranges, one_page(page->address)));
	return find_written(memory, &ranges, &written);
}

static struct bkt_error *mark_written(struct replay_memory *memory, struct page_range range)
{
	AUTO_VECTOR page_range_vector known = { 0 };
	AUTO_VECTOR page_range_vector written = { 0 };
	AUTO_VECTOR checkpoint_page_vector pages = { 0 };

	TRY(memory_state_known_ranges(&memory->now, range, &known));
	TRY(find_written(memory, &known, &written));
	vector_for_each(each, &written) {
		for (uint64_t page = each->start; page < each->end; page += RECORDED_PAGE_SIZE)
			TRY(vector_push(&pages, (struct checkpoint_page){ page, 0 }));
	}
	return memory_state_overlay(&memory->now, &pages);
}

struct hashing {
	struct replay_memory *memory;
	bool keep;
};

static struct bkt_error *hash_page(void *context, uint64_t address,
				   const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	struct hashing *hashing = context;
	struct memory_state *now = &hashing->memory->now;
	page_id id = page_id_of(bytes);

	now->pages.items[memory_state_page_index(now, address)].content = id;
	return hashing->keep ? page_store_add(hashing->memory->store, id, bytes) : NULL;
}

struct bkt_error *replay_memory_scan(struct replay_memory *memory, bool keep)
{
	AUTO_VECTOR page_range_vector unhashed = { 0 };

	TRY(mark_written(memory, ALL_MEMORY));
	vector_for_each(page, &memory->now.pages) {
		if (!page->content)
			TRY(page_ranges_append(&unhashed, one_page(page->address)));
	}
	return page_tracker_read(memory->sandbox->tracker, &unhashed, hash_page,
				 &(struct hashing){ memory, keep });
}

/* A translation depends on the rights of its region. */
static void forget_code_of_other_regions(struct replay_memory *memory,
					 const struct memory_state *state)
{
	vector_for_each(region, &memory->now.regions) {
		if (!(region->flags & REGION_EXECUTABLE))
			continue;

		const struct memory_region *coming = memory_state_region(state, region->start);
		if (!coming || coming->end < region->end || coming->flags != region->flags)
			memory->forget_code(memory->context, region_range(region));
	}
}

static struct bkt_error *restore_mappings(struct replay_memory *memory,
					  const struct memory_state *state)
{
	AUTO_VECTOR page_range_vector present = { 0 };
	AUTO_VECTOR page_range_vector wanted = { 0 };
	AUTO_VECTOR page_range_vector surplus = { 0 };
	AUTO_VECTOR page_range_vector missing = { 0 };

	TRY(make_room(memory, state));
	forget_code_of_other_regions(memory, state);
	TRY(memory_state_known_ranges(&memory->now, ALL_MEMORY, &present));
	TRY(memory_state_known_ranges(state, ALL_MEMORY, &wanted));
	TRY(range_set_subtract(&present, &wanted, &surplus));
	TRY(range_set_subtract(&wanted, &present, &missing));
	vector_for_each(range, &surplus)
		TRY(unmap_range(memory, *range));
	vector_for_each(range, &missing)
		TRY(map_range(memory, *range));
	return NULL;
}

static struct bkt_error *compare_pages(const struct memory_state *now,
				       const struct memory_state *state,
				       checkpoint_page_vector *changed, page_range_vector *cleared)
{
	const struct checkpoint_page *old = now->pages.items;
	size_t next = 0;

	for (size_t i = 0; i <= state->pages.count; i++) {
		bool is_end = i == state->pages.count;
		struct checkpoint_page page =
			is_end ? (struct checkpoint_page){ UINT64_MAX } : state->pages.items[i];

		for (; next < now->pages.count && old[next].address < page.address; next++) {
			if (memory_state_knows(state, old[next].address))
				TRY(page_ranges_append(cleared, one_page(old[next].address)));
		}
		bool is_present = next < now->pages.count && old[next].address == page.address;
		if (!is_end && (!is_present || old[next].content != page.content))
			TRY(vector_push(changed, page));
		next += is_present;
	}
	return NULL;
}

struct bkt_error *replay_memory_restore(struct replay_memory *memory,
					const struct memory_state *state,
					const struct observer *observer)
{
	AUTO_VECTOR checkpoint_page_vector changed = { 0 };
	AUTO_VECTOR page_range_vector cleared = { 0 };

	TRY(mark_written(memory, ALL_MEMORY));
	TRY(restore_mappings(memory, state));
	TRY(compare_pages(&memory->now, state, &changed, &cleared));
	vector_for_each(range, &cleared) {
		if ((range->end - range->start) / RECORDED_PAGE_SIZE >= PAGES_WORTH_MAPPING) {
			TRY(map_range(memory, *range));
			continue;
		}
		for (uint64_t page = range->start; page < range->end; page += RECORDED_PAGE_SIZE)
			TRY(vector_push(&changed, (struct checkpoint_page){ page, 0 }));
	}
	TRY(write_pages(memory, &changed, observer));
	TRY(mark_clean(memory, &changed));
	TRY(memory_state_copy(state, &memory->now));
	return foreign_bytes_publish(memory);
}

/* Puts the regions of PART in place of RANGE. Its pages are listed, but still hold zeros. */
static struct bkt_error *replace_range(struct replay_memory *memory, struct page_range range,
				       const struct memory_state *part)
{
	AUTO_VECTOR page_range_vector present = { 0 };
	AUTO_VECTOR page_range_vector wanted = { 0 };
	AUTO_VECTOR page_range_vector surplus = { 0 };

	if (part->regions.count)
		TRY(make_room(memory, part));
	TRY(memory_state_known_ranges(&memory->now, range, &present));
	TRY(memory_state_known_ranges(part, range, &wanted));
	TRY(range_set_subtract(&present, &wanted, &surplus));
	vector_for_each(each, &surplus)
		TRY(unmap_range(memory, *each));
	vector_for_each(each, &wanted)
		TRY(map_range(memory, *each));
	TRY(memory_state_replace_regions(&memory->now, range, &part->regions));
	return memory_state_replace_pages(&memory->now, range, &part->pages);
}

/* PART has only regions. */
static struct bkt_error *map_regions(struct replay_memory *memory, struct page_range range,
				     struct memory_state *part)
{
	vector_for_each(region, &part->regions)
		TRY(list_file_pages(memory->store->values, region, &part->pages));
	TRY(replace_range(memory, range, part));
	return part->pages.count ? write_pages(memory, &part->pages, NULL) : NULL;
}

static struct bkt_error *protect(struct replay_memory *memory, const struct memory_region *rights)
{
	const uint32_t mask = REGION_READABLE | REGION_WRITABLE | REGION_EXECUTABLE;
	CLEANUP(memory_state_deinit) struct memory_state part = { 0 };
	struct page_range range = region_range(rights);

	TRY(memory_state_slice(&memory->now, range, &part));
	vector_for_each(region, &part.regions)
		region->flags = (region->flags & ~mask) | (rights->flags & mask);
	memory->forget_code(memory->context, range);
	return memory_state_replace_regions(&memory->now, range, &part.regions);
}

struct copying {
	const struct process *process;
	uint64_t distance;
};

static struct bkt_error *copy_page(void *context, uint64_t address,
				   const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	const struct copying *copying = context;

	return process_write(copying->process, address + copying->distance, bytes,
			     RECORDED_PAGE_SIZE);
}

/* By copying, since mremap would need to know how the kernel has split our mappings. */
static struct bkt_error *move(struct replay_memory *memory, struct page_range from, uint64_t to)
{
	CLEANUP(memory_state_deinit) struct memory_state part = { 0 };
	AUTO_VECTOR page_range_vector filled = { 0 };
	struct copying copying = { &memory->sandbox->process, to - from.start };
	struct page_range destination = { to, from.end + copying.distance };

	TRY(check_recorded_range(from));
	TRY(check_recorded_range(destination));
	if (ranges_overlap(from, destination))
		return error_new(BKT_ERROR_BAD_DATA, "the recording moves memory onto itself");
	TRY(mark_written(memory, from));
	TRY(memory_state_slice(&memory->now, from, &part));
	vector_for_each(region, &part.regions) {
		region->start += copying.distance;
		region->end += copying.distance;
	}
	vector_for_each(page, &part.pages) {
		TRY(page_ranges_append(&filled, one_page(page->address)));
		page->address += copying.distance;
	}
	TRY(replace_range(memory, destination, &part));
	TRY(page_tracker_read(memory->sandbox->tracker, &filled, copy_page, &copying));
	return replace_range(memory, from, &(struct memory_state){ 0 });
}

/* A page of a file that we lack becomes known if all of it is written. */
static struct bkt_error *write_in_page(struct replay_memory *memory, uint64_t address,
				       const uint8_t *bytes, size_t size)
{
	const struct memory_region *region = memory_state_region(&memory->now, address);
	struct checkpoint_page page = { align_down(address, RECORDED_PAGE_SIZE), 0 };

	if (!region)
		return error_new(BKT_ERROR_BAD_DATA,
				 "an event writes to %#" PRIx64 ", where nothing is mapped",
				 address);
	if (!memory_state_knows(&memory->now, address)) {
		if (size < RECORDED_PAGE_SIZE || (region->flags & REGION_UNKNOWN))
			return NULL;
		TRY(map_range(memory, one_page(page.address)));
		TRY(memory_state_overlay(&memory->now, &(checkpoint_page_vector){ &page, 1 }));
	}
	memory->forget_code(memory->context, one_page(page.address));
	return process_write(&memory->sandbox->process, address, bytes, size);
}

static size_t size_in_page(uint64_t address, size_t size)
{
	return MIN(size, RECORDED_PAGE_SIZE - address % RECORDED_PAGE_SIZE);
}

static struct bkt_error *write_bytes(struct replay_memory *memory, uint64_t address,
				     struct byte_span data)
{
	for (size_t done = 0, size; done < data.size; done += size) {
		size = size_in_page(address + done, data.size - done);
		TRY(write_in_page(memory, address + done, data.bytes + done, size));
	}
	return NULL;
}

static struct bkt_error *apply(struct replay_memory *memory, const struct replay_event *event)
{
	CLEANUP(memory_state_deinit) struct memory_state part = { 0 };

	if (event->kind == EVENT_WRITE)
		return write_bytes(memory, event->write.address, event->write.data);
	if (event->kind == EVENT_MOVE)
		return move(memory, (struct page_range){ event->move.start, event->move.end },
			    event->move.to);

	struct page_range range = region_range(&event->region);
	TRY(check_recorded_range(range));
	if (range.start == range.end)
		return NULL;
	if (event->kind == EVENT_PROTECT)
		return protect(memory, &event->region);
	if (event->kind == EVENT_MAP)
		TRY(vector_push(&part.regions, event->region));
	if (event->kind == EVENT_DISCARD)
		TRY(memory_state_slice(&memory->now, range, &part));
	part.pages.count = 0;
	return map_regions(memory, range, &part);
}

struct bkt_error *replay_memory_apply(struct replay_memory *memory,
				      const struct replay_event *event)
{
	if (event->kind != EVENT_FOREIGN)
		TRY(apply(memory, event));
	return foreign_bytes_follow(memory, event);
}

static bool is_plain(const struct memory_region *region)
{
	return !region->file &&
	       !(region->flags & (REGION_EXECUTABLE | REGION_UNKNOWN | REGION_FOREIGN));
}

static bool can_defer(const struct replay_memory *memory, const struct replay_event *event,
		      const struct memory_state *old)
{
	struct page_range ours = { memory->sandbox->address, memory->sandbox->address + AREA_SIZE };

	vector_for_each(region, &old->regions) {
		if (!is_plain(region))
			return false;
	}
	if (event->kind == EVENT_PROTECT && (event->region.flags & REGION_EXECUTABLE))
		return false;
	return !ranges_overlap(ours, region_range(&event->region)) &&
	       !range_set_overlaps(&memory->foreign, region_range(&event->region)) &&
	       (event->kind != EVENT_MAP || is_plain(&event->region));
}

struct bkt_error *replay_memory_defer(struct replay_memory *memory,
				      const struct replay_event *event,
				      remapping_vector *remappings, bool *is_deferred)
{
	CLEANUP(memory_state_deinit) struct memory_state part = { 0 };

	*is_deferred = false;
	if (event->kind == EVENT_WRITE || event->kind == EVENT_MOVE || event->kind == EVENT_FOREIGN)
		return NULL;

	struct page_range range = region_range(&event->region);
	TRY(check_recorded_range(range));
	TRY(memory_state_slice(&memory->now, range, &part));
	if (range.start == range.end || !can_defer(memory, event, &part))
		return NULL;
	*is_deferred = true;
	if (event->kind == EVENT_PROTECT)
		return protect(memory, &event->region);

	if (event->kind != EVENT_DISCARD)
		part.regions.count = 0;
	if (event->kind == EVENT_MAP)
		TRY(vector_push(&part.regions, event->region));
	if (event->kind == EVENT_UNMAP)
		TRY(vector_push(remappings, (struct remapping){ range, false }));
	vector_for_each(region, &part.regions)
		TRY(vector_push(remappings, (struct remapping){ region_range(region), true }));
	page_tracker_forget(memory->sandbox->tracker, range);
	TRY(memory_state_replace_regions(&memory->now, range, &part.regions));
	return memory_state_replace_pages(&memory->now, range, &(checkpoint_page_vector){ 0 });
}

struct bkt_error *replay_memory_remap(struct replay_memory *memory,
				      const remapping_vector *remappings)
{
	vector_for_each(each, remappings)
		TRY(each->is_mapped ? map_range(memory, each->range)
				    : unmap_range(memory, each->range));
	return NULL;
}

bool replay_memory_is_plain_data(const struct replay_memory *memory, uint64_t address, size_t size)
{
	const struct memory_region *region = memory_state_region(&memory->now, address);

	if (!region || size > region->end - address ||
	    (region->flags & (REGION_EXECUTABLE | REGION_UNKNOWN)) ||
	    range_set_overlaps(&memory->foreign, (struct page_range){ address, address + size }))
		return false;
	for (size_t done = 0; region->file && done < size;
	     done += size_in_page(address + done, size - done)) {
		if (!memory_state_knows(&memory->now, address + done))
			return false;
	}
	return true;
}

size_t replay_memory_read(const struct replay_memory *memory, uint64_t address, void *buffer,
			  size_t size)
{
	size_t known = 0;

	while (known < size && memory_state_knows(&memory->now, address + known))
		known += size_in_page(address + known, size - known);
	known = foreign_bytes_first_unknown(memory,
					    (struct page_range){ address, address + known }) -
		address;
	return known ? process_read(&memory->sandbox->process, address, buffer, known) : 0;
}
