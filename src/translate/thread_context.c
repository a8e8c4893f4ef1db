#include "src/translate/thread_context.h"

#include <sys/mman.h>

enum {
	WORD_SIZE = sizeof(uint32_t),
	/* A draining thread reports each time it has written this part of its ring. */
	STRIDES = 4,
};

size_t slot_bytes_needed(size_t ring_words)
{
	return CONTEXT_RING + (ring_words + SLACK_WORDS) * WORD_SIZE;
}

void slot_init(struct slot *slot, uint64_t address, void *bytes, size_t ring_words)
{
	*slot = (struct slot){
		.address = address,
		.context = bytes,
		.ring = (uint32_t *)bytes + CONTEXT_RING / WORD_SIZE,
		.size = ring_words,
	};
}

void slot_discard_ring(struct slot *slot)
{
	madvise(slot->ring, (slot->size + SLACK_WORDS) * WORD_SIZE, MADV_REMOVE);
}

static uint64_t word_address(const struct slot *slot, uint64_t index)
{
	return slot->address + CONTEXT_RING + index * WORD_SIZE;
}

uint64_t slot_prepare(struct slot *slot, uint64_t head)
{
	struct context *context = slot->context;
	uint64_t lap_start = align_down(head, slot->size);
	uint64_t limit = MIN(lap_start + slot->size, MAX(slot->stop_at, head));

	if (slot->draining)
		limit = MIN(limit, head + slot->size / STRIDES);
	context->self = slot->address;
	context->ring_end = word_address(slot, slot->size);
	context->laps = lap_start / slot->size;
	context->draining = slot->draining;
	context->limit = word_address(slot, limit - lap_start);
	context->negated_limit = -context->limit;
	context->pointer = word_address(slot, head - lap_start) - WORD_SIZE;
	return context->pointer;
}

/* How many words of this lap lie up to POINTER. */
static uint64_t words_through(const struct slot *slot, uint64_t pointer)
{
	return (pointer + WORD_SIZE - word_address(slot, 0)) / WORD_SIZE;
}

bool slot_holds(const struct slot *slot, uint64_t pointer)
{
	return pointer % WORD_SIZE == 0 && words_through(slot, pointer) <= slot->size + SLACK_WORDS;
}

exit_id slot_word_at(const struct slot *slot, uint64_t pointer)
{
	if (!slot_holds(slot, pointer) || !words_through(slot, pointer))
		return 0;
	return slot->ring[words_through(slot, pointer) - 1];
}

uint64_t slot_settle(struct slot *slot, uint64_t pointer)
{
	uint64_t written = words_through(slot, pointer);

	if (written > slot->size)
		memcpy(slot->ring, slot->ring + slot->size, (written - slot->size) * WORD_SIZE);
	return slot->context->laps * slot->size + written;
}

bool slot_has_room(const struct slot *slot, uint64_t head)
{
	return head + slot->size / STRIDES + SLACK_WORDS < slot->tail + slot->size;
}
