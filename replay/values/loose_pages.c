#include "replay/values/loose_pages.h"

#include <errno.h>

#include "replay/base/file.h"

#define FILE_NAME "the temporary file for checkpoints"
#define ONE_REFERENCE ((uint64_t)1 << 32)

enum {
	PAGES_AT_ONCE = 32,
	SLOTS_PER_WORD = 64,
};

void loose_pages_init(struct loose_pages *pages)
{
	*pages = (struct loose_pages){ .fd = -1 };
}

void loose_pages_deinit(struct loose_pages *pages)
{
	close_at_exit(&pages->fd);
	for (size_t i = 0; i < LOOSE_PAGE_TABLES; i++)
		hash_map_deinit(&pages->places[i]);
	vector_deinit(&pages->used);
	vector_deinit(&pages->waiting);
}

static size_t waiting_count(const struct loose_pages *pages)
{
	return pages->waiting.count / RECORDED_PAGE_SIZE;
}

/* After a failure they go on waiting, and can still be read. */
static struct bkt_error *write_waiting(struct loose_pages *pages)
{
	size_t size = pages->waiting.count;
	off_t offset = (off_t)pages->first_waiting * RECORDED_PAGE_SIZE;

	if (!size)
		return NULL;
	if (pages->fd < 0)
		TRY(file_create_nameless(&pages->fd));

	ssize_t written = TEMP_FAILURE_RETRY(pwrite(pages->fd, pages->waiting.items, size, offset));
	if (written != (ssize_t)size)
		return error_system(written < 0 ? errno : ENOSPC, "cannot write " FILE_NAME);
	pages->waiting.count = 0;
	return NULL;
}

static struct bkt_error *find_free_slot(struct loose_pages *pages, uint32_t *ret)
{
	while (pages->first_free < pages->used.count &&
	       pages->used.items[pages->first_free] == UINT64_MAX)
		pages->first_free++;
	if (pages->first_free == pages->used.count)
		TRY(vector_push(&pages->used, 0));
	*ret = pages->first_free * SLOTS_PER_WORD +
	       __builtin_ctzll(~pages->used.items[pages->first_free]);
	return NULL;
}

static uint64_t bit_of(uint32_t slot)
{
	return (uint64_t)1 << slot % SLOTS_PER_WORD;
}

struct bkt_error *loose_pages_hold(struct loose_pages *pages, page_id id,
				   const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	uint64_t place = hash_map_get(&pages->places[id % LOOSE_PAGE_TABLES], id);
	uint32_t slot = 0;

	if (place)
		return hash_map_put(&pages->places[id % LOOSE_PAGE_TABLES], id,
				    place + ONE_REFERENCE);

	TRY(find_free_slot(pages, &slot));
	if (waiting_count(pages) == PAGES_AT_ONCE ||
	    slot != pages->first_waiting + waiting_count(pages))
		TRY(write_waiting(pages));
	if (!pages->waiting.count)
		pages->first_waiting = slot;
	TRY(vector_append(&pages->waiting, bytes, RECORDED_PAGE_SIZE));
	pages->used.items[slot / SLOTS_PER_WORD] |= bit_of(slot);
	pages->count++;
	return hash_map_put(&pages->places[id % LOOSE_PAGE_TABLES], id, ONE_REFERENCE | slot);
}

void loose_pages_remove(struct loose_pages *pages, page_id id)
{
	uint64_t place = hash_map_get(&pages->places[id % LOOSE_PAGE_TABLES], id);
	uint32_t slot = (uint32_t)place;

	if (!place)
		return;
	hash_map_remove(&pages->places[id % LOOSE_PAGE_TABLES], id);
	pages->used.items[slot / SLOTS_PER_WORD] &= ~bit_of(slot);
	pages->count--;
	pages->first_free = MIN(pages->first_free, slot / SLOTS_PER_WORD);
}

void loose_pages_release(struct loose_pages *pages, page_id id)
{
	uint64_t place = hash_map_get(&pages->places[id % LOOSE_PAGE_TABLES], id);

	/* If this fails, the page only stays for longer than it need. */
	if (place >= 2 * ONE_REFERENCE)
		error_free(hash_map_put(&pages->places[id % LOOSE_PAGE_TABLES], id,
					place - ONE_REFERENCE));
	else
		loose_pages_remove(pages, id);
}

struct bkt_error *loose_pages_read(const struct loose_pages *pages, page_id id,
				   uint8_t ret[RECORDED_PAGE_SIZE])
{
	uint32_t slot = (uint32_t)hash_map_get(&pages->places[id % LOOSE_PAGE_TABLES], id);
	size_t index = (uint32_t)(slot - pages->first_waiting);

	if (index >= waiting_count(pages))
		return file_read_at(pages->fd, FILE_NAME, ret, RECORDED_PAGE_SIZE,
				    (uint64_t)slot * RECORDED_PAGE_SIZE);
	memcpy(ret, pages->waiting.items + index * RECORDED_PAGE_SIZE, RECORDED_PAGE_SIZE);
	return NULL;
}
