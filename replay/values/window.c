/*
 * A window: the log from some checkpoint on. That checkpoint becomes a base, as the earlier ones
 * are folded into it, and whatever only they needed is freed. The base, the loose pages and the
 * notes keep changing, so they become blocks only when they are saved.
 */
#include "replay/values/saved.h"
#include "replay/values/store.h"

void values_set_window(struct values *values, uint64_t size)
{
	values->window_size = size;
	if (!size || values->has_had_window)
		return;
	values->has_had_window = true;
	values->notes.content.bytes.count = 0;
	vector_for_each(block, &values->store.blocks)
		(*block)->is_dropped |= (*block)->kind == BLOCK_NOTES;
}

uint64_t values_window(const struct values *values)
{
	return values->window_size;
}

size_t values_window_start(const struct values *values)
{
	if (!values->window_size || values->end.time < values->window_size)
		return 0;
	return values_checkpoint_before(values, values->end.time - values->window_size);
}

static void drop_events(struct values *values, uint64_t offset)
{
	struct event_log *log = &values->events;
	size_t count = vector_partition(block, &log->blocks, block->end_offset <= offset);

	for (size_t i = 0; i < count; i++)
		blocks_release(&values->store, log->blocks.items[i].block);
	vector_remove(&log->blocks, 0, count);
	schedule_destroy(TAKE(values->schedule));
}

static void drop_results(struct values *values, uint64_t index)
{
	struct result_log *log = &values->results;
	size_t count = vector_partition(block, &log->blocks, block->first + block->count <= index);

	for (size_t i = 0; i < count; i++)
		blocks_release(&values->store, log->blocks.items[i].block);
	vector_remove(&log->blocks, 0, count);
}

/* INDEXES has room for a number for each block. */
static void close_up_blocks(struct values *values, size_t *indexes)
{
	blocks_close_up(&values->store, indexes);
	vector_for_each(events, &values->events.blocks)
		events->block = indexes[events->block];
	vector_for_each(results, &values->results.blocks)
		results->block = indexes[results->block];
	vector_for_each(block, &values->pages.blocks)
		*block = indexes[*block];
	for (size_t i = 0; i < CACHED_PAGE_BLOCKS; i++)
		values->pages.cache[i].content.count = 0;
	vector_for_each(entry, &values->checkpoints.entries) {
		if (entry->block != OPEN_BLOCK)
			entry->block = indexes[entry->block];
	}
}

struct bkt_error *values_drop_first_interval(struct values *values)
{
	const struct checkpoint *base = NULL;

	TRY(blocks_finish(&values->store));

	AUTO_FREE size_t *indexes = calloc(values->store.blocks.count, sizeof(*indexes));
	if (!indexes)
		return error_no_memory();
	TRY(checkpoints_fold_first(values));
	TRY(values_checkpoint(values, 0, &base));
	drop_events(values, base->position.event_offset);
	drop_results(values, base->position.result_index);
	close_up_blocks(values, indexes);
	return notes_drop_before(values, base);
}

static struct bkt_error *copy_if_loose(struct values *from, struct values *to, page_id id)
{
	uint8_t bytes[RECORDED_PAGE_SIZE];

	if (!loose_pages_has(&from->pages.loose, id) || values_has_page(to, id))
		return NULL;
	TRY(values_read_page(from, id, bytes));
	return values_add_page(to, id, bytes);
}

/* In the order in which a replay reads them: a block is decompressed as a whole. */
static struct bkt_error *copy_loose_pages(struct values *from, struct values *to,
					  const struct observer *observer)
{
	const struct checkpoint *checkpoint = NULL;
	size_t total = from->pages.loose.count;

	for (size_t i = 0; i < values_checkpoint_count(from); i++) {
		TRY(values_checkpoint(from, i, &checkpoint));
		vector_for_each(page, &checkpoint->pages) {
			TRY(copy_if_loose(from, to, page->content));
			TRY(observer_progress(observer, "Saving memory", to->pages.places.count,
					      total));
		}
	}
	vector_for_each(file, &from->notes.files) {
		AUTO_VECTOR u64_vector numbers = { 0 };

		TRY(notes_list_file_pages(file, &numbers));
		vector_for_each(number, &numbers)
			TRY(copy_if_loose(from, to, hash_map_get(&file->pages, *number)));
	}
	/* Whatever else holds a page. */
	for (size_t i = 0; i < LOOSE_PAGE_TABLES; i++) {
		hash_map_for_each(place, &from->pages.loose.places[i])
			TRY(copy_if_loose(from, to, place->key));
	}
	return NULL;
}

static void values_cleanup(struct values **values)
{
	values_destroy(*values);
}

static struct bkt_error *create_for_sink(struct block_sink sink, struct values **ret)
{
	TRY(values_create(ret));
	return blocks_connect(&(*ret)->store, sink);
}

struct bkt_error *values_write_window_notes(struct values *values, struct block_sink sink)
{
	CLEANUP(values_cleanup) struct values *copy = NULL;

	if (!values->has_had_window)
		return NULL;
	TRY(create_for_sink(sink, &copy));
	TRY(notes_copy(values, copy));
	return values_flush(copy);
}

struct bkt_error *values_write_window_start(struct values *values, struct block_sink sink,
					    const struct observer *observer)
{
	CLEANUP(values_cleanup) struct values *copy = NULL;

	if (!values->has_had_window)
		return NULL;
	TRY(create_for_sink(sink, &copy));
	TRY(copy_loose_pages(values, copy, observer));
	TRY(notes_copy(values, copy));
	TRY(values_seal(copy));
	TRY(checkpoints_write_folded(values, &copy->store));
	return blocks_finish(&copy->store);
}
