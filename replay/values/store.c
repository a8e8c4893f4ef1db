#include "replay/values/store.h"

#include <zlib.h>

#include "replay/values/saved.h"

enum {
	MAX_DAMAGE_NOTICES = 10
};

struct bkt_error *values_create(struct values **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	blocks_init(&(*ret)->store);
	loose_pages_init(&(*ret)->pages.loose);
	return NULL;
}

void values_destroy(struct values *values)
{
	if (!values)
		return;
	schedule_destroy(values->schedule);
	kept_files_deinit(&values->kept);
	notes_deinit(&values->notes);
	checkpoints_deinit(&values->checkpoints);
	pages_deinit(&values->pages);
	results_deinit(&values->results);
	events_deinit(&values->events);
	blocks_deinit(&values->store);
	free(values);
}

struct log_position values_end(const struct values *values)
{
	return values->end;
}

struct block_store *values_blocks(struct values *values)
{
	return &values->store;
}

struct bkt_error *values_check_growing(const struct values *values)
{
	if (values->is_from_file)
		return error_new(BKT_ERROR_INVALID, "the log of a saved recording cannot grow");
	return NULL;
}

struct bkt_error *values_seal(struct values *values)
{
	TRY(pages_seal(values));
	TRY(notes_seal(values));
	TRY(results_seal(values));
	return events_seal(values);
}

struct bkt_error *values_flush(struct values *values)
{
	TRY(values_seal(values));
	return blocks_finish(&values->store);
}

struct bkt_error *values_create_over_file(int fd, const char *name, struct values **ret)
{
	TRY(values_create(ret));
	(*ret)->is_from_file = true;
	return blocks_set_file(&(*ret)->store, fd, name);
}

static struct bkt_error *restore_by_kind(struct values *values, size_t block)
{
	switch (values->store.blocks.items[block]->kind) {
	case BLOCK_EVENTS:
		return events_restore(values, block);
	case BLOCK_RESULTS:
		return results_restore(values, block);
	case BLOCK_PAGES:
		return pages_restore(values, block);
	case BLOCK_CHECKPOINT:
		return checkpoints_restore(values, block);
	case BLOCK_NOTES:
		return notes_restore(values, block);
	}
	return NULL;
}

/* Takes ERROR over, unless it is about something other than damage. */
static struct bkt_error *tell_of_damage(struct bkt_error *error, const struct observer *observer,
					uint64_t *count)
{
	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	if (++*count <= MAX_DAMAGE_NOTICES)
		observer_notice(observer, "warning: %s.", error->message);
	error_free(error);
	return NULL;
}

struct bkt_error *values_restore_block(struct values *values, const struct stored_block *shape,
				       const uint8_t *head, const struct observer *observer)
{
	TRY(blocks_restore(&values->store, shape, head));

	struct bkt_error *error = restore_by_kind(values, values->store.blocks.count - 1);
	if (error)
		(*vector_last(&values->store.blocks))->is_dropped = true;
	return tell_of_damage(error, observer, &values->refused_blocks);
}

static void set_end(struct values *values, struct log_position end)
{
	struct event_log *events = &values->events;

	values->end = end;
	while (events->blocks.count && vector_last(&events->blocks)->offset >= end.event_offset)
		values->store.blocks.items[events->blocks.items[--events->blocks.count].block]
			->is_dropped = true;
	schedule_destroy(TAKE(values->schedule));
}

struct bkt_error *values_finish_restoring(struct values *values, struct log_position end)
{
	size_t count = values_checkpoint_count(values);

	if (values->notes.block_count < values->notes.needed_count)
		return blocks_damage(&values->store, values->notes.first_unused_block,
				     "the list of mapped files is lost");
	if (!count)
		return error_new(BKT_ERROR_BAD_DATA, "%s has no checkpoint", values->store.name);

	struct log_position last = values_checkpoint_position(values, count - 1);
	bool is_later = end.event_offset >= last.event_offset && end.time >= last.time &&
			end.result_index >= last.result_index;
	bool fits = MAX(end.time, MAX(end.event_offset, end.result_index)) < MAX_LOG_NUMBER;
	set_end(values, is_later && fits ? end : last);

	/* Nothing is missing before the start of a window. */
	struct event_log *events = &values->events;
	if (events->after_hole == 1 && checkpoint_is_base(values, 0) && events->blocks.count &&
	    events->blocks.items[0].offset <= values_checkpoint_position(values, 0).event_offset)
		events->after_hole = 0;
	if ((events->blocks.count ? vector_last(&events->blocks)->end_offset : 0) <
	    values->end.event_offset)
		events->after_hole = MAX(events->blocks.count, 1);
	return NULL;
}

/*
 * Moves *END to just after the last run that ends by LIMIT. That is a state which the program had,
 * whereas the events after a run say together what one system call or signal did.
 */
static struct bkt_error *find_last_run(struct values *values, uint64_t limit,
				       struct log_position *end)
{
	uint64_t floor = end->event_offset;

	for (size_t index =
		     MIN(events_block_at_time(values, limit) + 1, events_block_count(values));
	     index-- > 0 && end->event_offset == floor;) {
		CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
		struct event_block block = events_block(values, index);
		struct replay_event event;
		bool found = true;

		if (block.end_offset <= floor)
			break;
		if (block.time == block.end_time)
			continue;
		TRY(event_reader_create_at_block(values, index, NULL, &reader));
		while (found && event_reader_position(reader).event_offset < block.end_offset) {
			TRY(event_reader_next(reader, &event, &found));

			struct log_position after = event_reader_position(reader);
			if (found && event.kind == EVENT_RUN && after.time <= limit &&
			    after.time >= end->time && after.event_offset > floor)
				*end = (struct log_position){ after.time, after.event_offset,
							      values->end.result_index };
		}
	}
	return NULL;
}

/* Damage is reported when a replay comes to it. */
static struct bkt_error *unless_damage(struct bkt_error *error)
{
	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	error_free(error);
	return NULL;
}

struct bkt_error *values_cut_to_histories(struct values *values,
					  uint64_t (*history_end)(void *context, uint32_t thread),
					  void *context)
{
	uint64_t limit = values->end.time;

	hash_map_for_each(birth, &values->notes.births) {
		uint32_t thread = (uint32_t)birth->key;

		TRY(unless_damage(
			schedule_limit(values, thread, history_end(context, thread), &limit)));
	}

	size_t kept = vector_partition(entry, &values->checkpoints.entries,
				       entry->position.time <= limit);
	if (!kept)
		return error_new(BKT_ERROR_BAD_DATA, "%s has no checkpoint", values->store.name);

	struct log_position end = values_checkpoint_position(values, kept - 1);
	TRY(unless_damage(find_last_run(values, limit, &end)));
	while (values_checkpoint_count(values) > kept)
		checkpoints_drop_last(values);
	set_end(values, end);
	return NULL;
}

struct values_stats values_stats(const struct values *values)
{
	struct values_stats stats = { 0 };

	vector_for_each(block, &values->events.blocks)
		stats.syscalls += block->syscalls;
	vector_for_each(each, &values->store.blocks) {
		const struct stored_block *block = *each;

		if (block->is_dropped)
			continue;
		if (block->kind == BLOCK_EVENTS) {
			stats.event_bytes += block->size;
		} else if (block->kind == BLOCK_RESULTS) {
			stats.result_bytes += block->size;
		} else if (block->kind == BLOCK_PAGES) {
			stats.page_bytes += block->size;
			stats.pages += block->content_size / RECORDED_PAGE_SIZE;
		} else {
			stats.checkpoint_bytes += block->size;
		}
	}
	return stats;
}

struct bkt_error *values_check_blocks(struct values *values, const struct observer *observer,
				      uint64_t *damaged)
{
	struct block_store *store = &values->store;

	*damaged = 0;
	for (size_t i = 0; i < store->blocks.count; i++) {
		const struct stored_block *block = store->blocks.items[i];
		const uint8_t *body = NULL;

		if (block->is_dropped || !block->size)
			continue;
		TRY(observer_progress(observer, "Checking values", i, store->blocks.count));

		struct bkt_error *error = blocks_read_body(store, i, &body);
		if (!error && crc32_z(0, body, block->size) != block->checksum)
			error = blocks_damage(store, i, "a record of values fails its checksum");
		TRY(tell_of_damage(error, observer, damaged));
	}
	return NULL;
}
