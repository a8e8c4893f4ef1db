/*
 * Memory that others write. The replay process has there what the program last read or wrote, and
 * lists each such access in a journal. No other byte of it is known.
 */
#include "src/process/pages/range_set.h"
#include "src/replayer/memory/replay_memory.h"

struct bkt_error *foreign_bytes_publish(struct replay_memory *memory)
{
	page_range_vector *foreign = &memory->foreign;
	bool had_some = foreign->count;

	foreign->count = 0;
	vector_for_each(region, &memory->now.regions) {
		if (region->flags & REGION_FOREIGN)
			TRY(range_set_add(foreign, region_range(region)));
	}
	TRY(range_set_add_all(foreign, &memory->now.buffers));
	if (!had_some && !foreign->count)
		return NULL;
	foreign_table_fill((struct foreign_table *)(memory->sandbox->shared + AREA_FOREIGN),
			   foreign->items, foreign->count);
	if (!memory->checks_accesses)
		memory->forget_code(memory->context, ALL_MEMORY);
	memory->checks_accesses = true;
	return NULL;
}

static struct bkt_error *note_known(struct replay_memory *memory, struct page_range range)
{
	const page_range_vector *foreign = &memory->foreign;

	for (size_t i = vector_partition(each, foreign, each->end <= range.start);
	     i < foreign->count && foreign->items[i].start < range.end; i++)
		TRY(byte_set_add(&memory->now.accessed,
				 ranges_intersect(range, foreign->items[i])));
	return NULL;
}

struct bkt_error *foreign_bytes_read_journal(struct replay_memory *memory)
{
	const struct page_range *journal = (const void *)(memory->sandbox->shared + AREA_JOURNAL);
	uint64_t *size = sandbox_slot(memory->sandbox, SLOT_JOURNAL_SIZE);
	size_t count = MIN(*size, (uint64_t)JOURNAL_CAPACITY) / sizeof(*journal);

	*size = 0;
	for (size_t i = 0; i < count; i++)
		TRY(note_known(memory, journal[i]));
	return NULL;
}

static struct bkt_error *change_buffers(struct memory_state *state,
					const struct replay_event *event)
{
	struct page_range range = { event->foreign.start, event->foreign.end };

	TRY(byte_set_remove(&state->accessed, range));
	return event->foreign.begins ? range_set_add(&state->buffers, range)
				     : range_set_remove(&state->buffers, range);
}

struct bkt_error *foreign_bytes_follow(struct replay_memory *memory,
				       const struct replay_event *event)
{
	struct byte_set *accessed = &memory->now.accessed;

	if (event->kind == EVENT_WRITE)
		return note_known(memory, event_range(event));
	if (event->kind == EVENT_FOREIGN)
		TRY(change_buffers(&memory->now, event));
	else if (event->kind != EVENT_PROTECT)
		TRY(byte_set_remove(accessed, event_range(event)));
	if (!memory->foreign.count && !event_adds_foreign(event))
		return NULL;
	return foreign_bytes_publish(memory);
}

uint64_t foreign_bytes_first_unknown(const struct replay_memory *memory, struct page_range range)
{
	const page_range_vector *foreign = &memory->foreign;

	for (size_t i = vector_partition(each, foreign, each->end <= range.start);
	     i < foreign->count && foreign->items[i].start < range.end; i++) {
		struct page_range part = ranges_intersect(range, foreign->items[i]);
		uint64_t missing = byte_set_first_missing(&memory->now.accessed, part);

		if (missing < part.end)
			return missing;
	}
	return range.end;
}
