#include "src/translate/thread_context.h"

#include <sys/mman.h>

enum {
	/* A draining thread reports each time it has written this part of its ring. */
	STRIDES = 4,
};

size_t context_bytes_needed(size_t ring_words)
{
	return LOCAL_RING + (ring_words + SLACK_WORDS) * RING_WORD_SIZE;
}

void context_init(struct thread_context *context, uint64_t address, void *bytes, size_t ring_words)
{
	*context = (struct thread_context){
		.address = address,
		.local = bytes,
		.ring = (uint32_t *)bytes + LOCAL_RING / RING_WORD_SIZE,
		.size = ring_words,
	};
}

void context_discard_ring(struct thread_context *context, size_t extra)
{
	madvise(context->ring, (context->size + SLACK_WORDS) * RING_WORD_SIZE + extra, MADV_REMOVE);
}

static uint64_t word_address(const struct thread_context *context, uint64_t index)
{
	return context->address + LOCAL_RING + index * RING_WORD_SIZE;
}

uint64_t context_prepare(struct thread_context *context, uint64_t head)
{
	struct local_state *local = context->local;
	uint64_t lap_start = align_down(head, context->size);
	uint64_t limit = MIN(lap_start + context->size, MAX(context->stop_at, head));

	if (context->draining)
		limit = MIN(limit, head + context->size / STRIDES);
	local->self = context->address;
	local->ring_end = word_address(context, context->size);
	local->laps = lap_start / context->size;
	local->draining = context->draining;
	local->limit = word_address(context, limit - lap_start);
	local->negated_limit = -local->limit;
	local->pointer = word_address(context, head - lap_start) - RING_WORD_SIZE;
	return local->pointer;
}

/* How many words of this lap lie up to POINTER. */
static uint64_t words_through(const struct thread_context *context, uint64_t pointer)
{
	return (pointer + RING_WORD_SIZE - word_address(context, 0)) / RING_WORD_SIZE;
}

bool context_holds(const struct thread_context *context, uint64_t pointer)
{
	return pointer % RING_WORD_SIZE == 0 &&
	       words_through(context, pointer) <= context->size + SLACK_WORDS;
}

exit_id context_word_at(const struct thread_context *context, uint64_t pointer)
{
	if (!context_holds(context, pointer) || !words_through(context, pointer))
		return 0;
	return context->ring[words_through(context, pointer) - 1];
}

uint64_t context_position(const struct thread_context *context, uint64_t pointer)
{
	return context->local->laps * context->size + words_through(context, pointer);
}

uint64_t context_settle(struct thread_context *context, uint64_t pointer)
{
	uint64_t written = words_through(context, pointer);

	if (written > context->size)
		memcpy(context->ring, context->ring + context->size,
		       (written - context->size) * RING_WORD_SIZE);
	return context_position(context, pointer);
}

bool context_has_room(const struct thread_context *context, uint64_t head)
{
	return head + context->size / STRIDES + SLACK_WORDS < context->tail + context->size;
}
