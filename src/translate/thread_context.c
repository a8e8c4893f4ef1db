#include "src/translate/thread_context.h"

#include <sys/mman.h>

#include "src/translate/x86/tsc.h"

/* A larger ring than the default one takes its memory as it fills. */
#define MOST_HUGE_BYTES (4 * MIB)

enum {
	/* A draining thread reports each time it has written this part of its ring. */
	STRIDES = 4,
	LONGEST_STRIDE = 256 * 1024, /* In words. */
	/* A running thread may soon overwrite those that are older. */
	SAFE_TIMESTAMPS = TABLE_ENTRIES - 256 * TIMESTAMP_STEP,
};

size_t context_bytes_needed(size_t ring_words)
{
	return LOCAL_RING + (ring_words + SLACK_WORDS) * RING_WORD_SIZE;
}

void context_init(struct thread_context *context, size_t index, uint64_t address, void *bytes,
		  size_t ring_words)
{
	*context = (struct thread_context){
		.index = index,
		.address = address,
		.local = bytes,
		.ring = (uint32_t *)bytes + LOCAL_RING / RING_WORD_SIZE,
		.size = ring_words,
		.capacity = ring_words,
		.timestamps_taken = TIMESTAMP_STEP,
	};
	context->local->next_timestamp = TIMESTAMP_STEP;
	context->local->group_bit = (uint64_t)1 << (index % CONTEXT_GROUPS);
	tsc_start_calibration();
}

void context_make_huge_pages(struct thread_context *context)
{
	size_t size = context_bytes_needed(context->capacity);

	for (size_t offset = 0; offset < MIN(size, MOST_HUGE_BYTES); offset += HUGE_PAGE_SIZE)
		make_huge_page(context->local, size, (char *)context->local + offset);
}

void context_discard_ring(struct thread_context *context, size_t extra)
{
	madvise((char *)context->local + LOCAL_TIMESTAMPS,
		context_bytes_needed(context->capacity) - LOCAL_TIMESTAMPS + extra, MADV_REMOVE);
}

static uint64_t word_address(const struct thread_context *context, uint64_t index)
{
	return context->address + LOCAL_RING + index * RING_WORD_SIZE;
}

static uint64_t stride_of(const struct thread_context *context)
{
	return MIN(context->size / STRIDES, LONGEST_STRIDE);
}

uint64_t context_prepare(struct thread_context *context, uint64_t head)
{
	struct local_state *local = context->local;
	uint64_t lap_start = align_down(head, context->size);
	uint64_t limit = MIN(lap_start + context->size, MAX(context->stop_at, head));

	if (context->draining)
		limit = MIN(limit, head + stride_of(context));
	local->self = context->address;
	local->ring_end = word_address(context, context->size);
	local->laps = lap_start / context->size;
	local->draining = context->draining || context->stop_at != UINT64_MAX;
	local->limit = word_address(context, limit - lap_start);
	local->negated_limit = -local->limit;
	local->pointer = word_address(context, head - lap_start) - RING_WORD_SIZE;
	return local->pointer;
}

void context_force_request(struct thread_context *context)
{
	context->local->draining = true;
	context->local->limit = context->address;
	context->local->negated_limit = -context->address;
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

uint64_t context_send_to(struct thread_context *context, const struct block *block)
{
	context->sent_to = block;
	context->sent_at = context_position(context, context->local->pointer);
	return block_entry(block);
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
	return head + stride_of(context) + SLACK_WORDS < context->tail + context->size;
}

bool context_take_timestamp(struct thread_context *context, struct context_timestamp *ret)
{
	uint64_t next = atomic_load(&context->local->next_timestamp);
	struct tsc_entry entry;

	if (next <= context->timestamps_taken || next % TIMESTAMP_STEP)
		return false;
	if (next - context->timestamps_taken > SAFE_TIMESTAMPS)
		context->timestamps_taken = next - SAFE_TIMESTAMPS;
	memcpy(&entry,
	       (char *)context->local + LOCAL_TIMESTAMPS +
		       context->timestamps_taken % TABLE_ENTRIES * TIMESTAMP_SCALE,
	       sizeof(entry));
	context->timestamps_taken += TIMESTAMP_STEP;

	uint32_t through = entry.pointer + RING_WORD_SIZE - (uint32_t)word_address(context, 0);
	*ret = (struct context_timestamp){
		.position = entry.laps * context->size + through / RING_WORD_SIZE,
		.is_before_call = entry.pointer & TIMESTAMP_BEFORE_CALL,
		.time = tsc_to_monotonic_ns(entry.ticks),
	};
	return true;
}
