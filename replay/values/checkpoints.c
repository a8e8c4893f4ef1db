/* Checkpoints. Only their positions are in memory until one is asked for. */
#include "replay/values/store.h"

enum {
	CHECKPOINT_IS_BASE = 1 << 0,
	CHECKPOINT_LISTS_ALL_WRITES = 1 << 1,
};

static void unload(struct loaded_checkpoint **loaded)
{
	if (!*loaded)
		return;
	vector_deinit(&(*loaded)->checkpoint.threads);
	vector_deinit(&(*loaded)->checkpoint.regions);
	vector_deinit(&(*loaded)->checkpoint.cleared);
	vector_deinit(&(*loaded)->checkpoint.pages);
	vector_deinit(&(*loaded)->spans);
	vector_deinit(&(*loaded)->auxv);
	free(TAKE(*loaded));
}

void checkpoints_deinit(struct checkpoint_list *list)
{
	vector_for_each(entry, &list->entries)
		unload(&entry->loaded);
	vector_deinit(&list->entries);
	vector_deinit(&list->merged);
}

void checkpoints_drop_last(struct values *values)
{
	struct checkpoint_list *list = &values->checkpoints;
	struct checkpoint_entry *last = &list->entries.items[--list->entries.count];

	values->store.blocks.items[last->block]->is_dropped = true;
	unload(&last->loaded);
	list->merged_count = 0;
}

bool checkpoint_is_base(const struct values *values, size_t index)
{
	return values->checkpoints.entries.items[index].flags & CHECKPOINT_IS_BASE;
}

size_t values_checkpoint_count(const struct values *values)
{
	return values->checkpoints.entries.count;
}

struct log_position values_checkpoint_position(const struct values *values, size_t index)
{
	if (index >= values->checkpoints.entries.count)
		return values->end;
	return values->checkpoints.entries.items[index].position;
}

size_t values_checkpoint_before(const struct values *values, uint64_t time)
{
	size_t count =
		vector_partition(entry, &values->checkpoints.entries, entry->position.time <= time);

	return count ? count - 1 : 0;
}

static bool is_in_order(struct log_position first, struct log_position second)
{
	return first.time <= second.time && first.event_offset <= second.event_offset &&
	       first.result_index <= second.result_index;
}

static bool follows_last(const struct checkpoint_list *list, struct log_position position)
{
	return !list->entries.count || is_in_order(vector_last(&list->entries)->position, position);
}

/* Whether the range is whole pages at or after *END, which it then replaces. */
static bool extends(uint64_t *end, uint64_t range_start, uint64_t range_end)
{
	bool is_valid = *end <= range_start && is_page_range(range_start, range_end);

	*end = range_end;
	return is_valid;
}

static bool is_well_formed(const struct checkpoint *checkpoint)
{
	uint64_t regions_end = 0, cleared_end = 0, pages_end = 0;
	bool is_valid = checkpoint->threads.count <= MAX_LIVE_THREADS;

	vector_for_each(thread, &checkpoint->threads)
		is_valid &= thread->number < MAX_LOG_NUMBER &&
			    thread->registers.xstate.size <= MAX_XSTATE_SIZE &&
			    (thread == checkpoint->threads.items || thread[-1].id < thread->id);
	vector_for_each(region, &checkpoint->regions)
		is_valid &= extends(&regions_end, region->start, region->end);
	vector_for_each(range, &checkpoint->cleared)
		is_valid &= extends(&cleared_end, range->start, range->end);
	vector_for_each(page, &checkpoint->pages)
		is_valid &= extends(&pages_end, page->address, page->address + RECORDED_PAGE_SIZE);
	return is_valid;
}

static void put_checkpoint(struct writer *writer, const struct checkpoint *checkpoint)
{
	uint64_t previous = 0;

	writer_uleb128(writer, checkpoint->auxv.size);
	writer_bytes(writer, checkpoint->auxv.bytes, checkpoint->auxv.size);
	writer_uleb128(writer, checkpoint->threads.count);
	vector_for_each(thread, &checkpoint->threads) {
		writer_uleb128(writer, thread->id);
		writer_uleb128(writer, (uint32_t)thread->tid);
		writer_uleb128(writer, thread->number);
		put_full_registers(writer, &thread->registers);
		writer_bytes(writer, thread->siginfo, sizeof(thread->siginfo));
	}
	writer_uleb128(writer, checkpoint->regions.count);
	vector_for_each(region, &checkpoint->regions)
		put_region(writer, region);
	writer_uleb128(writer, checkpoint->cleared.count);
	vector_for_each(range, &checkpoint->cleared) {
		writer_uleb128(writer, range->start);
		writer_uleb128(writer, range->end - range->start);
	}
	writer_uleb128(writer, checkpoint->pages.count);
	vector_for_each(page, &checkpoint->pages) {
		writer_uleb128(writer, (page->address - previous) / RECORDED_PAGE_SIZE);
		previous = page->address;
	}
	vector_for_each(page, &checkpoint->pages)
		writer_u64(writer, page->content);
}

static struct bkt_error *get_threads(struct reader *reader, struct checkpoint *ret)
{
	for (uint64_t left = reader_uleb128(reader); left && !reader->failed; left--) {
		struct checkpoint_thread thread = { .id = (uint32_t)reader_uleb128(reader) };

		thread.tid = (int32_t)reader_uleb128(reader);
		thread.number = reader_uleb128(reader);
		get_full_registers(reader, &thread.registers);

		const uint8_t *siginfo = reader_bytes(reader, sizeof(thread.siginfo));
		if (siginfo)
			memcpy(thread.siginfo, siginfo, sizeof(thread.siginfo));
		TRY(vector_push(&ret->threads, thread));
	}
	return NULL;
}

static struct bkt_error *get_memory(struct reader *reader, struct checkpoint *ret)
{
	struct checkpoint_page page = { 0 };

	for (uint64_t left = reader_uleb128(reader); left && !reader->failed; left--) {
		struct memory_region region;

		get_region(reader, &region);
		TRY(vector_push(&ret->regions, region));
	}
	for (uint64_t left = reader_uleb128(reader); left && !reader->failed; left--) {
		struct page_range range = { .start = reader_uleb128(reader) };

		range.end = range.start + reader_uleb128(reader);
		TRY(vector_push(&ret->cleared, range));
	}

	uint64_t count = reader_uleb128(reader);
	reader->failed |= count > reader_remaining(reader) / sizeof(page_id);
	if (reader->failed)
		return NULL;
	TRY(vector_reserve(&ret->pages, count));
	while (ret->pages.count < count) {
		page.address += reader_uleb128(reader) * RECORDED_PAGE_SIZE;
		ret->pages.items[ret->pages.count++] = page;
	}
	vector_for_each(each, &ret->pages)
		each->content = reader_u64(reader);
	return NULL;
}

static struct bkt_error *load(struct values *values, struct checkpoint_entry *entry)
{
	CLEANUP(unload) struct loaded_checkpoint *loaded = calloc(1, sizeof(*loaded));

	if (!loaded)
		return error_no_memory();
	if (entry->follows_missing)
		return blocks_damage(&values->store, entry->block,
				     "the checkpoint before it is missing");
	TRY(blocks_read(&values->store, entry->block, &loaded->spans));

	struct checkpoint *checkpoint = &loaded->checkpoint;
	struct reader reader = reader_make(loaded->spans.items, loaded->spans.count, "", 0);
	checkpoint->position = entry->position;
	checkpoint->is_base = entry->flags & CHECKPOINT_IS_BASE;
	checkpoint->lists_all_writes = entry->flags & CHECKPOINT_LISTS_ALL_WRITES;
	checkpoint->auxv.size = reader_uleb128(&reader);
	checkpoint->auxv.bytes = reader_bytes(&reader, checkpoint->auxv.size);
	TRY(get_threads(&reader, checkpoint));
	TRY(get_memory(&reader, checkpoint));
	if (reader.failed || !is_well_formed(checkpoint))
		return blocks_damage(&values->store, entry->block, "a checkpoint makes no sense");
	entry->loaded = TAKE(loaded);
	return NULL;
}

struct bkt_error *values_checkpoint(struct values *values, size_t index,
				    const struct checkpoint **ret)
{
	if (index >= values->checkpoints.entries.count)
		return error_new(BKT_ERROR_INVALID, "there is no checkpoint %zu", index);

	struct checkpoint_entry *entry = &values->checkpoints.entries.items[index];
	if (!entry->loaded)
		TRY(load(values, entry));
	*ret = &entry->loaded->checkpoint;
	return NULL;
}

bool checkpoints_find_lone_thread(struct values *values, struct event_block block,
				  struct thread_position *ret)
{
	size_t before = vector_partition(entry, &values->checkpoints.entries,
					 entry->position.event_offset <= block.offset);
	const struct checkpoint *checkpoint = NULL;

	if (before)
		error_free(values_checkpoint(values, before - 1, &checkpoint));
	if (!checkpoint || checkpoint->threads.count != 1 || checkpoint->position.time > block.time)
		return false;

	const struct checkpoint_thread *thread = checkpoint->threads.items;
	if (block.end_time > block.time && block.turn_thread != thread->id)
		return false;
	hash_map_for_each(birth, &values->notes.births) {
		if (birth->key != thread->id && birth->value > checkpoint->position.event_offset &&
		    birth->value <= block.end_offset)
			return false;
	}
	*ret = (struct thread_position){
		thread->id, thread->tid, thread->number + (block.time - checkpoint->position.time)
	};
	return true;
}

static bool is_at_end(const struct values *values, const struct checkpoint *checkpoint)
{
	return checkpoint->position.event_offset == values->end.event_offset;
}

static struct bkt_error *check_new(const struct values *values, const struct checkpoint *checkpoint)
{
	TRY(values_check_growing(values));
	if (!follows_last(&values->checkpoints, checkpoint->position) ||
	    !is_in_order(checkpoint->position, values->end))
		return error_new(BKT_ERROR_INVALID, "a checkpoint is out of order");
	if (checkpoint->is_base && !is_at_end(values, checkpoint) &&
	    (values->checkpoints.entries.count || !values->notes.births.count))
		return error_new(BKT_ERROR_INVALID, "a base checkpoint lies in the past");
	if (!is_well_formed(checkpoint))
		return error_new(BKT_ERROR_INVALID,
				 "a checkpoint's lists are not sorted, or not of whole pages");
	return NULL;
}

/* *RET is the block's index. */
static struct bkt_error *add_block(struct block_store *store, const struct checkpoint_entry *entry,
				   const struct checkpoint *checkpoint, size_t *ret)
{
	CLEANUP(writer_deinit) struct writer fields = { 0 };
	CLEANUP(writer_deinit) struct writer content = { 0 };

	writer_u32(&fields, entry->sequence);
	writer_u64(&fields, entry->position.time);
	writer_u64(&fields, entry->position.event_offset);
	writer_u64(&fields, entry->position.result_index);
	writer_u8(&fields, entry->flags);
	put_checkpoint(&content, checkpoint);
	TRY(writer_check(&content));
	return blocks_add(store, BLOCK_CHECKPOINT, &fields, &content.bytes, NORMAL_COMPRESSION,
			  ret);
}

struct bkt_error *values_add_checkpoint(struct values *values, const struct checkpoint *checkpoint)
{
	struct checkpoint_list *list = &values->checkpoints;
	struct checkpoint_entry entry = {
		.position = checkpoint->position,
		.sequence = list->entries.count ? vector_last(&list->entries)->sequence + 1 : 0,
		.flags = (checkpoint->is_base ? CHECKPOINT_IS_BASE : 0) |
			 (checkpoint->lists_all_writes ? CHECKPOINT_LISTS_ALL_WRITES : 0),
	};

	TRY(check_new(values, checkpoint));
	if (checkpoint->is_base && is_at_end(values, checkpoint))
		TRY(values_begin_log(values, &checkpoint->threads));
	vector_for_each(region, &checkpoint->regions)
		notes_see_region(values, region, entry.position.event_offset);
	/* All that it needs goes before it, so that any prefix of a file can be used. */
	TRY(values_seal(values));
	TRY(vector_reserve(&list->entries, list->entries.count + 1));
	TRY(add_block(&values->store, &entry, checkpoint, &entry.block));
	TRY(vector_push(&list->entries, entry));
	return list->entries.count == 1 ? notes_drop_before(values, checkpoint) : NULL;
}

struct bkt_error *checkpoints_restore(struct values *values, size_t block)
{
	const struct log_position limit = { MAX_LOG_NUMBER, MAX_LOG_NUMBER, MAX_LOG_NUMBER };
	struct checkpoint_list *list = &values->checkpoints;
	struct reader fields = blocks_fields(&values->store, block);
	uint64_t expected = list->entries.count ? vector_last(&list->entries)->sequence + 1ULL : 0;
	struct checkpoint_entry entry = { .block = block, .sequence = reader_u32(&fields) };

	entry.position.time = reader_u64(&fields);
	entry.position.event_offset = reader_u64(&fields);
	entry.position.result_index = reader_u64(&fields);
	entry.flags = reader_u8(&fields);
	entry.follows_missing = entry.sequence > expected && !(entry.flags & CHECKPOINT_IS_BASE);
	if (fields.failed || entry.sequence < expected || !follows_last(list, entry.position) ||
	    !is_in_order(entry.position, limit))
		return blocks_damage(&values->store, block, "a checkpoint is out of order");
	return vector_push(&list->entries, entry);
}

static const struct checkpoint_page *find_page(const checkpoint_page_vector *pages,
					       uint64_t address)
{
	size_t index = vector_partition(page, pages, page->address < address);

	if (index == pages->count || pages->items[index].address != address)
		return NULL;
	return &pages->items[index];
}

static bool clears(const struct checkpoint *checkpoint, uint64_t address)
{
	size_t index = vector_partition(range, &checkpoint->cleared, range->end <= address);

	return checkpoint->is_base || (index < checkpoint->cleared.count &&
				       checkpoint->cleared.items[index].start <= address);
}

struct bkt_error *values_page_at(struct values *values, size_t index, uint64_t address,
				 page_id *ret)
{
	const struct checkpoint_list *list = &values->checkpoints;
	const struct checkpoint_page *page = NULL;

	address = align_down(address, RECORDED_PAGE_SIZE);
	for (size_t count = index + 1; count; count--) {
		const struct checkpoint *checkpoint = NULL;

		if (count == list->merged_count) {
			page = find_page(&list->merged, address);
			break;
		}
		TRY(values_checkpoint(values, count - 1, &checkpoint));
		page = find_page(&checkpoint->pages, address);
		if (page || clears(checkpoint, address))
			break;
	}
	*ret = page ? page->content : 0;
	return NULL;
}

/* Applies CHECKPOINT to PAGES. Those that it replaces are released from OWNER, unless that is NULL.
 */
static struct bkt_error *merge(checkpoint_page_vector *pages, const struct checkpoint *checkpoint,
			       struct values *owner)
{
	const checkpoint_page_vector *added = &checkpoint->pages;
	checkpoint_page_vector merged = { 0 };
	size_t old_index = 0, added_index = 0;

	TRY(vector_reserve(&merged, pages->count + added->count));
	while (old_index < pages->count || added_index < added->count) {
		uint64_t old_address =
			old_index < pages->count ? pages->items[old_index].address : UINT64_MAX;
		struct checkpoint_page page = { 0 };
		page_id replaced = 0;

		if (added_index < added->count &&
		    added->items[added_index].address <= old_address) {
			page = added->items[added_index++];
			if (page.address == old_address)
				replaced = pages->items[old_index++].content;
		} else if (clears(checkpoint, old_address)) {
			replaced = pages->items[old_index++].content;
		} else {
			page = pages->items[old_index++];
		}
		if (owner)
			values_release_page(owner, replaced);
		if (page.content)
			merged.items[merged.count++] = page;
	}
	vector_deinit(pages);
	*pages = merged;
	return NULL;
}

struct bkt_error *values_all_pages_at(struct values *values, size_t index,
				      checkpoint_page_vector *ret)
{
	struct checkpoint_list *list = &values->checkpoints;
	const struct checkpoint *checkpoint = NULL;
	size_t base = index;

	TRY(values_checkpoint(values, index, &checkpoint));
	while (base && !checkpoint_is_base(values, base))
		base--;
	if (list->merged_count <= base || list->merged_count > index + 1) {
		list->merged.count = 0;
		list->merged_count = base;
	}
	for (size_t next = list->merged_count; next <= index; next++) {
		list->merged_count = 0;
		TRY(values_checkpoint(values, next, &checkpoint));
		TRY(merge(&list->merged, checkpoint, NULL));
		list->merged_count = next + 1;
	}
	ret->count = 0;
	return vector_append(ret, list->merged.items, list->merged.count);
}

static void release_block(struct values *values, struct checkpoint_entry *entry)
{
	if (entry->block != OPEN_BLOCK)
		blocks_release(&values->store, entry->block);
	entry->block = OPEN_BLOCK;
}

struct bkt_error *checkpoints_fold_first(struct values *values)
{
	struct checkpoint_list *list = &values->checkpoints;
	struct checkpoint_entry *first = &list->entries.items[0];
	struct checkpoint_entry *second = first + 1;
	const struct checkpoint *older = NULL;
	const struct checkpoint *newer = NULL;

	TRY(values_checkpoint(values, 0, &older));
	TRY(values_checkpoint(values, 1, &newer));

	struct loaded_checkpoint *base = second->loaded;
	struct byte_span auxv = newer->is_base ? newer->auxv : older->auxv;
	base->auxv.count = 0;
	TRY(vector_append(&base->auxv, auxv.bytes, auxv.size));
	TRY(merge(&first->loaded->checkpoint.pages, newer, values));

	vector_deinit(&base->checkpoint.cleared);
	vector_deinit(&base->checkpoint.pages);
	base->checkpoint.pages = older->pages;
	first->loaded->checkpoint.pages = (checkpoint_page_vector){ 0 };
	base->checkpoint.auxv = (struct byte_span){ base->auxv.items, base->auxv.count };
	base->checkpoint.is_base = true;
	second->flags |= CHECKPOINT_IS_BASE;

	release_block(values, first);
	release_block(values, second);
	unload(&first->loaded);
	vector_remove(&list->entries, 0, 1);
	list->merged_count = 0;
	return NULL;
}

struct bkt_error *checkpoints_write_folded(struct values *values, struct block_store *to)
{
	const struct checkpoint_entry *first = values->checkpoints.entries.items;
	size_t block = 0;

	if (!values->checkpoints.entries.count || first->block != OPEN_BLOCK)
		return NULL;
	return add_block(to, first, &first->loaded->checkpoint, &block);
}
