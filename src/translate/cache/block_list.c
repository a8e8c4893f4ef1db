#include "src/translate/cache/block_list.h"

#include <pthread.h>

#include "replay/base/hash_map.h"
#include "src/translate/cache/list_file.h"

enum {
	/* An entry has an instruction count in its low byte, then a flag, and then the offset. */
	ENTRY_COUNT = 0xff,
	ENTRY_WITH_IBL_STUB = 0x100,
	ENTRY_OFFSET_SHIFT = 9,
	UNTRIMMED = ENTRY_COUNT,
	/* What stays in memory of the lists that no process is using. */
	MAX_IDLE_LISTS = 128,
	MAX_IDLE_ENTRIES = 2 * MAX_LIST_ENTRIES,
	/* A list that is in use is saved again once it has changed by this part of itself. */
	SAVE_FRACTION = 8,
	FEWEST_SLOTS = 256,
};

struct block_list {
	uint64_t key;
	unsigned users;
	size_t unsaved; /* Changes. */
	u64_vector entries;
	u32_vector slots; /* Indices from 1, by offset. A hash_map would be four times as large. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(struct block_list *) lists; /* The one that was opened last comes last. */

/* The slot that holds OFFSET's index, or the free one where it belongs. */
static uint32_t *slot_of(const struct block_list *list, uint64_t offset)
{
	const uint64_t spread = 0x9e3779b97f4a7c15;
	const unsigned half = 32;
	size_t mask = list->slots.count - 1;
	size_t at = (offset * spread >> half) & mask;

	while (list->slots.items[at] &&
	       list->entries.items[list->slots.items[at] - 1] >> ENTRY_OFFSET_SHIFT != offset)
		at = (at + 1) & mask;
	return &list->slots.items[at];
}

/* Makes sure that there are slots for one more entry. */
static bool reserve_slot(struct block_list *list)
{
	size_t count = MAX(list->slots.count, FEWEST_SLOTS);

	while (count <= 2 * list->entries.count)
		count *= 2;
	if (count == list->slots.count)
		return true;

	uint32_t *slots = calloc(count, sizeof(*slots));
	if (!slots)
		return false;
	free(list->slots.items);
	list->slots = (u32_vector){ .items = slots, .count = count, .capacity = count };
	for (size_t i = 0; i < list->entries.count; i++)
		*slot_of(list, list->entries.items[i] >> ENTRY_OFFSET_SHIFT) = i + 1;
	return true;
}

static void destroy(struct block_list *list)
{
	vector_deinit(&list->entries);
	vector_deinit(&list->slots);
	free(list);
}

static struct block_list *load(uint64_t key)
{
	struct block_list *list = calloc(1, sizeof(*list));

	if (!list)
		return NULL;
	list->key = key;
	list_file_load(key, &list->entries);
	if (reserve_slot(list))
		return list;
	destroy(list);
	return NULL;
}

static struct block_list *take_or_load(uint64_t key)
{
	struct bkt_error *error = vector_reserve(&lists, lists.count + 1);

	if (error) {
		error_free(error);
		return NULL;
	}
	for (size_t i = lists.count; i-- > 0;) {
		struct block_list *list = lists.items[i];

		if (list->key == key) {
			vector_remove(&lists, i, 1);
			return list;
		}
	}
	return load(key);
}

struct block_list *block_list_open(uint64_t key)
{
	const char *off = getenv("BACKTRAIL_NO_CACHE");

	if (off && *off)
		return NULL;
	pthread_mutex_lock(&lock);
	struct block_list *list = take_or_load(key);
	if (list) {
		list->users++;
		lists.items[lists.count++] = list;
	}
	pthread_mutex_unlock(&lock);
	return list;
}

static void drop_idle_lists(void)
{
	size_t idle = 0;
	size_t entries = 0;

	for (size_t i = lists.count; i-- > 0;) {
		struct block_list *list = lists.items[i];

		if (list->users)
			continue;
		entries += list->entries.count;
		if (++idle > MAX_IDLE_LISTS || entries > MAX_IDLE_ENTRIES) {
			vector_remove(&lists, i, 1);
			destroy(list);
		}
	}
}

void block_list_close(struct block_list *list)
{
	if (!list)
		return;
	pthread_mutex_lock(&lock);
	list->users--;
	if (list->unsaved > (list->users ? list->entries.count / SAVE_FRACTION : 0)) {
		list_file_save(list->key, &list->entries);
		list->unsaved = 0;
	}
	drop_idle_lists();
	pthread_mutex_unlock(&lock);
}

static void change(struct block_list *list, uint64_t *entry, uint64_t value)
{
	list->unsaved += *entry != value;
	*entry = value;
}

static void add(struct block_list *list, uint64_t offset, uint64_t flag)
{
	if (!reserve_slot(list))
		return;

	uint32_t *slot = slot_of(list, offset);
	if (*slot) {
		uint64_t *known = &list->entries.items[*slot - 1];

		change(list, known, *known | flag | (*known & ENTRY_COUNT ? 0 : UNTRIMMED));
	} else if (list->entries.count < MAX_LIST_ENTRIES) {
		struct bkt_error *error = vector_push(&list->entries, offset << ENTRY_OFFSET_SHIFT |
									      flag | UNTRIMMED);

		*slot = error ? 0 : list->entries.count;
		list->unsaved += !error;
		error_free(error);
	}
}

void block_list_add(struct block_list *list, uint64_t offset, bool with_ibl_stub)
{
	if (offset > UINT32_MAX)
		return;
	pthread_mutex_lock(&lock);
	add(list, offset, with_ibl_stub ? ENTRY_WITH_IBL_STUB : 0);
	pthread_mutex_unlock(&lock);
}

void block_list_trim(struct block_list *list, uint64_t offset, uint8_t insn_count)
{
	pthread_mutex_lock(&lock);
	uint32_t found = *slot_of(list, offset);
	if (found) {
		uint64_t *entry = &list->entries.items[found - 1];
		uint8_t known = *entry & ENTRY_COUNT;

		if (known == UNTRIMMED || known < insn_count)
			change(list, entry, *entry - known + insn_count);
	}
	pthread_mutex_unlock(&lock);
}

bool block_list_find(struct block_list *list, uint64_t offset, size_t *index)
{
	pthread_mutex_lock(&lock);
	size_t found = *slot_of(list, offset);
	pthread_mutex_unlock(&lock);
	*index = found - 1;
	return found;
}

size_t block_list_read(struct block_list *list, size_t first, size_t count,
		       struct listed_block *ret)
{
	pthread_mutex_lock(&lock);
	count = MIN(count, list->entries.count - MIN(first, list->entries.count));
	for (size_t i = 0; i < count; i++) {
		uint64_t entry = list->entries.items[first + i];

		ret[i] = (struct listed_block){ entry >> ENTRY_OFFSET_SHIFT,
						entry & ENTRY_WITH_IBL_STUB, entry & ENTRY_COUNT };
	}
	pthread_mutex_unlock(&lock);
	return count;
}
