/* What is always in memory: mapped files, where each thread appears in the log, and the losses. */
#include "replay/values/store.h"

/* These values are saved in .trail files. */
enum note_kind {
	NOTE_FILE = 1,
	NOTE_FILE_PAGE,
	NOTE_WHOLE_FILE,
	NOTE_BIRTH,
	NOTE_LOSS,
};

enum {
	FULL_SIZE = 256 * KIB
};

/* Every kind has two numbers. A file and a loss have a text too, and a file's page an id. */
struct note {
	enum note_kind kind;
	uint64_t subject;
	uint64_t number;
	page_id content;
	const char *text;
};

void notes_deinit(struct notes *notes)
{
	vector_for_each(file, &notes->files) {
		free(file->path);
		hash_map_deinit(&file->pages);
	}
	vector_deinit(&notes->files);
	vector_for_each(entry, &notes->losses)
		free((char *)entry->loss.reason);
	vector_deinit(&notes->losses);
	hash_map_deinit(&notes->births);
	writer_deinit(&notes->content);
}

static struct file_entry *find_file(const struct notes *notes, uint64_t file)
{
	return file && file <= notes->files.count ? &notes->files.items[file - 1] : NULL;
}

static bool makes_sense(const struct notes *notes, const struct note *note)
{
	switch (note->kind) {
	case NOTE_FILE:
		return note->subject == notes->files.count + 1;
	case NOTE_FILE_PAGE:
		return find_file(notes, note->subject) && note->content;
	case NOTE_WHOLE_FILE:
		return find_file(notes, note->subject);
	case NOTE_BIRTH:
	case NOTE_LOSS:
		return note->subject < MAX_LOG_NUMBER && note->number < MAX_LOG_NUMBER;
	}
	return false;
}

static struct bkt_error *apply(struct notes *notes, const struct note *note)
{
	AUTO_FREE char *text = note->text ? strdup(note->text) : NULL;

	if (note->text && !text)
		return error_no_memory();
	switch (note->kind) {
	case NOTE_FILE:
		return vector_push(&notes->files,
				   (struct file_entry){ .path = TAKE(text), .size = note->number });
	case NOTE_FILE_PAGE:
		return hash_map_put(&find_file(notes, note->subject)->pages, note->number,
				    note->content);
	case NOTE_WHOLE_FILE:
		find_file(notes, note->subject)->is_whole = true;
		return NULL;
	case NOTE_BIRTH:
		return hash_map_put(&notes->births, note->subject, note->number + 1);
	case NOTE_LOSS:
		return vector_push(&notes->losses, (struct loss_entry){
							   note->number,
							   { note->subject, TAKE(text) },
						   });
	}
	return NULL;
}

struct bkt_error *notes_seal(struct values *values)
{
	struct notes *notes = &values->notes;
	CLEANUP(writer_deinit) struct writer fields = { 0 };
	size_t block;

	TRY(writer_check(&notes->content));
	if (!notes->content.bytes.count)
		return NULL;
	/* The pages that they name go first. */
	TRY(pages_seal(values));
	writer_u32(&fields, notes->block_count);
	TRY(blocks_add(&values->store, BLOCK_NOTES, &fields, &notes->content.bytes,
		       NORMAL_COMPRESSION, &block));
	notes->block_count++;
	return NULL;
}

static struct bkt_error *add(struct values *values, struct note note)
{
	struct writer *content = &values->notes.content;

	if (!makes_sense(&values->notes, &note))
		return error_new(BKT_ERROR_INVALID, "there is no such file or page");
	TRY(apply(&values->notes, &note));
	if (values->has_had_window)
		return NULL;
	writer_u8(content, note.kind);
	writer_uleb128(content, note.subject);
	writer_uleb128(content, note.number);
	if (note.content)
		writer_u64(content, note.content);
	if (note.text)
		writer_bytes(content, note.text, strlen(note.text) + 1);
	return content->bytes.count < FULL_SIZE ? writer_check(content) : notes_seal(values);
}

static struct bkt_error *read_notes(struct values *values, size_t block, const byte_vector *content)
{
	struct reader reader = reader_make(content->items, content->count, "", 0);

	while (reader_remaining(&reader)) {
		struct note note = { .kind = reader_u8(&reader) };

		note.subject = reader_uleb128(&reader);
		note.number = reader_uleb128(&reader);
		if (note.kind == NOTE_FILE_PAGE)
			note.content = reader_u64(&reader);
		if (note.kind == NOTE_FILE || note.kind == NOTE_LOSS)
			note.text = reader_string(&reader);
		if (reader.failed || !makes_sense(&values->notes, &note))
			return blocks_damage(&values->store, block, "a note makes no sense");
		TRY(apply(&values->notes, &note));
	}
	return NULL;
}

/* They are taken in sequence, so after a damaged one all the rest come from the second copy. */
struct bkt_error *notes_restore(struct values *values, size_t block)
{
	struct notes *notes = &values->notes;
	struct reader fields = blocks_fields(&values->store, block);
	AUTO_VECTOR byte_vector content = { 0 };
	uint32_t sequence = reader_u32(&fields);

	if (sequence >= notes->block_count && notes->needed_count <= notes->block_count)
		notes->first_unused_block = block;
	notes->needed_count = MAX(notes->needed_count, sequence + 1ULL);
	if (sequence != notes->block_count) {
		values->store.blocks.items[block]->is_dropped = true;
		return NULL;
	}
	TRY(blocks_read(&values->store, block, &content));
	TRY(read_notes(values, block, &content));
	notes->block_count++;
	return NULL;
}

struct bkt_error *notes_add_birth(struct values *values, uint32_t thread, uint64_t event_offset)
{
	if (hash_map_get(&values->notes.births, thread))
		return NULL;
	return add(values, (struct note){ NOTE_BIRTH, thread, event_offset });
}

struct bkt_error *notes_add_loss(struct values *values, struct log_position position,
				 const char *reason)
{
	const struct notes *notes = &values->notes;

	/* A program can do the same thing millions of times. */
	if (notes->losses.count >= MAX_LISTED_LOSSES)
		return NULL;
	return add(values, (struct note){ NOTE_LOSS, position.time, position.event_offset,
					  .text = reason });
}

static size_t losses_before(const struct values *values, uint64_t event_offset)
{
	return vector_partition(entry, &values->notes.losses, entry->event_offset < event_offset);
}

/* Those before the first checkpoint lie in no interval. */
static size_t first_loss(const struct values *values)
{
	return losses_before(values, values_checkpoint_position(values, 0).event_offset);
}

size_t values_loss_count(const struct values *values)
{
	return losses_before(values, values->end.event_offset) - first_loss(values);
}

struct logged_loss values_loss(const struct values *values, size_t index)
{
	struct loss_entry entry = values->notes.losses.items[first_loss(values) + index];
	size_t before = vector_partition(each, &values->checkpoints.entries,
					 each->position.event_offset <= entry.event_offset);

	entry.loss.interval = before ? before - 1 : 0;
	return entry.loss;
}

struct bkt_error *values_add_file(struct values *values, const char *path, uint64_t size,
				  uint32_t *ret)
{
	*ret = (uint32_t)values->notes.files.count + 1;
	return add(values, (struct note){ NOTE_FILE, *ret, size, .text = path });
}

struct bkt_error *values_add_file_page(struct values *values, uint32_t file, uint64_t offset,
				       page_id content)
{
	if (content && values_file_page(values, file, offset) == content)
		return NULL;
	return add(values,
		   (struct note){ NOTE_FILE_PAGE, file, offset / RECORDED_PAGE_SIZE, content });
}

struct bkt_error *values_keep_file_whole(struct values *values, uint32_t file)
{
	const struct file_entry *entry = find_file(&values->notes, file);

	/* The window has left it behind while it was being copied. */
	if (entry && values->has_had_window &&
	    entry->pages.count < howmany(entry->size, RECORDED_PAGE_SIZE))
		return NULL;
	return add(values, (struct note){ NOTE_WHOLE_FILE, file });
}

size_t values_file_count(const struct values *values)
{
	return values->notes.files.count;
}

struct recorded_file values_file(const struct values *values, uint32_t file)
{
	const struct file_entry *entry = find_file(&values->notes, file);

	if (!entry)
		return (struct recorded_file){ .path = "" };
	return (struct recorded_file){ entry->path, entry->size, entry->is_whole };
}

page_id values_file_page(const struct values *values, uint32_t file, uint64_t offset)
{
	const struct file_entry *entry = find_file(&values->notes, file);

	return entry ? hash_map_get(&entry->pages, offset / RECORDED_PAGE_SIZE) : 0;
}

bool values_has_thread(const struct values *values, uint32_t thread)
{
	return hash_map_get(&values->notes.births, thread);
}

void notes_see_region(struct values *values, const struct memory_region *region,
		      uint64_t event_offset)
{
	struct file_entry *file = find_file(&values->notes, region->file);

	if (file)
		file->last_mapped = MAX(file->last_mapped, event_offset + 1);
}

/* If one is mapped again, the pages that the program touches then are stored anew. */
static void drop_file_pages(struct values *values, uint64_t event_offset)
{
	vector_for_each(file, &values->notes.files) {
		if (file->is_whole || !file->last_mapped || file->last_mapped > event_offset)
			continue;
		hash_map_for_each(page, &file->pages)
			values_release_page(values, page->value);
		hash_map_deinit(&file->pages);
		file->last_mapped = 0;
	}
}

static struct bkt_error *drop_births(struct notes *notes, const struct checkpoint *base)
{
	AUTO_VECTOR u64_vector ended = { 0 };

	hash_map_for_each(birth, &notes->births) {
		size_t index = vector_partition(thread, &base->threads, thread->id < birth->key);
		bool is_in_base =
			index < base->threads.count && base->threads.items[index].id == birth->key;

		if (!is_in_base && birth->value <= base->position.event_offset)
			TRY(vector_push(&ended, birth->key));
	}
	vector_for_each(thread, &ended)
		hash_map_remove(&notes->births, *thread);
	return NULL;
}

struct bkt_error *notes_drop_before(struct values *values, const struct checkpoint *base)
{
	struct notes *notes = &values->notes;
	size_t old_losses = first_loss(values);

	for (size_t i = 0; i < old_losses; i++)
		free((char *)notes->losses.items[i].loss.reason);
	vector_remove(&notes->losses, 0, old_losses);
	drop_file_pages(values, base->position.event_offset);
	return drop_births(notes, base);
}

static int compare_page_numbers(const void *left, const void *right)
{
	return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct bkt_error *notes_list_file_pages(const struct file_entry *file, u64_vector *ret)
{
	hash_map_for_each(page, &file->pages)
		TRY(vector_push(ret, page->key));
	vector_sort(ret, compare_page_numbers);
	return NULL;
}

static struct bkt_error *copy_file(const struct file_entry *file, struct values *to)
{
	AUTO_VECTOR u64_vector numbers = { 0 };
	uint32_t id = 0;

	TRY(values_add_file(to, file->path, file->size, &id));
	TRY(notes_list_file_pages(file, &numbers));
	vector_for_each(number, &numbers)
		TRY(values_add_file_page(to, id, *number * RECORDED_PAGE_SIZE,
					 hash_map_get(&file->pages, *number)));
	return file->is_whole ? values_keep_file_whole(to, id) : NULL;
}

struct bkt_error *notes_copy(const struct values *from, struct values *to)
{
	vector_for_each(file, &from->notes.files)
		TRY(copy_file(file, to));
	hash_map_for_each(birth, &from->notes.births)
		TRY(notes_add_birth(to, (uint32_t)birth->key, birth->value - 1));
	vector_for_each(entry, &from->notes.losses) {
		struct log_position position = { entry->loss.time, entry->event_offset };

		TRY(notes_add_loss(to, position, entry->loss.reason));
	}
	return NULL;
}
