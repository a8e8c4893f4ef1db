#include "src/recorder/memory/scratch_pages.h"

#include <errno.h>

#include "replay/base/file.h"

#define SCRATCH_NAME "the scratch file for checkpoints"
#define ZERO_SLOT UINT32_MAX

enum {
	PAGES_AT_ONCE = 32,
	SLOTS_PER_WORD = 64,
};

struct scratch_pages {
	int fd;
	u64_vector used;   /* A bit for each slot. */
	size_t first_free; /* No earlier word has a free slot. */
	page_id zero_id;   /* Once it has been stored. */

	/* Pages for consecutive slots are written together. */
	uint32_t first_waiting;
	uint32_t waiting_count;
	uint8_t waiting[PAGES_AT_ONCE][RECORDED_PAGE_SIZE];
};

static const uint8_t zeros[RECORDED_PAGE_SIZE];

struct bkt_error *scratch_pages_create(struct scratch_pages **ret)
{
	AUTO_FREE struct scratch_pages *scratch = calloc(1, sizeof(*scratch));
	if (!scratch)
		return error_no_memory();

	TRY(file_create_nameless(&scratch->fd));
	*ret = TAKE(scratch);
	return NULL;
}

void scratch_pages_destroy(struct scratch_pages *scratch)
{
	if (!scratch)
		return;
	close(scratch->fd);
	vector_deinit(&scratch->used);
	free(scratch);
}

static struct bkt_error *write_waiting(struct scratch_pages *scratch)
{
	size_t size = (size_t)scratch->waiting_count * RECORDED_PAGE_SIZE;
	off_t offset = (off_t)scratch->first_waiting * RECORDED_PAGE_SIZE;

	if (!size)
		return NULL;

	ssize_t written = TEMP_FAILURE_RETRY(pwrite(scratch->fd, scratch->waiting, size, offset));
	if (written != (ssize_t)size)
		return error_system(written < 0 ? errno : ENOSPC, "cannot write " SCRATCH_NAME);
	scratch->waiting_count = 0;
	return NULL;
}

static struct bkt_error *take_slot(struct scratch_pages *scratch, uint32_t *ret)
{
	while (scratch->first_free < scratch->used.count &&
	       scratch->used.items[scratch->first_free] == UINT64_MAX)
		scratch->first_free++;
	if (scratch->first_free == scratch->used.count)
		TRY(vector_push(&scratch->used, 0));

	uint64_t *word = &scratch->used.items[scratch->first_free];
	int bit = __builtin_ctzll(~*word);
	*word |= (uint64_t)1 << bit;
	*ret = scratch->first_free * SLOTS_PER_WORD + bit;
	return NULL;
}

struct bkt_error *scratch_pages_put(struct scratch_pages *scratch,
				    const uint8_t bytes[RECORDED_PAGE_SIZE], uint32_t *ret)
{
	*ret = ZERO_SLOT;
	if (memcmp(bytes, zeros, sizeof(zeros)) == 0)
		return NULL;

	TRY(take_slot(scratch, ret));
	if (scratch->waiting_count == PAGES_AT_ONCE ||
	    *ret != scratch->first_waiting + scratch->waiting_count)
		TRY(write_waiting(scratch));
	if (!scratch->waiting_count)
		scratch->first_waiting = *ret;
	memcpy(scratch->waiting[scratch->waiting_count++], bytes, RECORDED_PAGE_SIZE);
	return NULL;
}

struct bkt_error *scratch_pages_store(struct scratch_pages *scratch, uint32_t slot,
				      struct values *values, page_id *ret)
{
	uint8_t bytes[RECORDED_PAGE_SIZE];

	if (slot == ZERO_SLOT) {
		if (!scratch->zero_id)
			TRY(values_add_page(values, page_id_of(zeros), zeros));
		*ret = scratch->zero_id = scratch->zero_id ?: page_id_of(zeros);
		return NULL;
	}
	TRY(write_waiting(scratch));
	TRY(file_read_at(scratch->fd, SCRATCH_NAME, bytes, sizeof(bytes),
			 (uint64_t)slot * RECORDED_PAGE_SIZE));
	*ret = page_id_of(bytes);
	TRY(values_add_page(values, *ret, bytes));
	scratch_pages_free(scratch, slot);
	return NULL;
}

void scratch_pages_free(struct scratch_pages *scratch, uint32_t slot)
{
	if (slot == ZERO_SLOT)
		return;
	scratch->used.items[slot / SLOTS_PER_WORD] &= ~((uint64_t)1 << slot % SLOTS_PER_WORD);
	scratch->first_free = MIN(scratch->first_free, slot / SLOTS_PER_WORD);
}
