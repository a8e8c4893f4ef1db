#include "src/source/software_ring.h"

enum {
	MIN_RING_SIZE = 4096,
	MAX_RING_SIZE = 1 << 30,
	/* Few enough to stay in the processor's cache between decoding and appending. */
	BATCH_WORDS = 4096,
};

uint64_t software_ring_round_size(uint64_t wanted)
{
	uint64_t size = MIN_RING_SIZE;

	while (size < wanted && size < MAX_RING_SIZE)
		size *= 2;
	return size;
}

static struct bkt_error *decode(struct software_ring *ring, const uint32_t *words, size_t count,
				u32_vector *ids)
{
	if (ring->decode)
		return ring->decode(ring->thread->source, words, count, ids);

	TRY(vector_reserve(ids, count));
	for (size_t i = 0; i < count; i++)
		ids->items[ids->count++] = words[i] & ~RING_RUN;
	return NULL;
}

static struct bkt_error *append_unread(struct software_ring *ring)
{
	u32_vector *ids = &ring->thread->source->decoded;

	if (ring->read_earlier)
		TRY(ring->read_earlier(ring->thread));
	if (ring->head - ring->tail > ring->kept) {
		ring->tail = ring->head - ring->kept;
		TRY(source_note_overflow(ring->thread));
	}
	while (ring->tail < ring->head) {
		size_t index = ring->tail & (ring->size - 1);
		size_t count = MIN(ring->head - ring->tail, MIN(ring->size - index, BATCH_WORDS));

		ids->count = 0;
		TRY(decode(ring, ring->words + index, count, ids));
		TRY(history_append(ring->thread->record->history, ids->items, ids->count));
		ring->tail += count;
	}
	return NULL;
}

/* Part of a batch may be in the history after a failure, so it cannot be read again. */
static struct bkt_error *read_ring(struct software_ring *ring)
{
	struct bkt_error *error = NULL;

	if (ring->owes_gap)
		error = history_append_gap(ring->thread->record->history, GAP_LOST,
					   "the trace could not be stored");
	if (!error)
		error = append_unread(ring);
	ring->owes_gap = error != NULL;
	ring->tail = ring->head;
	return error;
}

static struct bkt_error *add_word(struct software_ring *ring, uint32_t word)
{
	if (ring->head - ring->tail >= ring->kept && source_must_keep_all(ring->thread->source))
		TRY(read_ring(ring));
	ring->words[ring->head++ & (ring->size - 1)] = word;
	return NULL;
}

static struct bkt_error *write_run(struct software_ring *ring, const struct run *run)
{
	AUTO_VECTOR u32_vector ids = { 0 };
	uint32_t word = 0;

	if (ring->encode)
		TRY(ring->encode(ring->thread, run, &word));
	if (word)
		return add_word(ring, word);
	TRY(run_table_add_run(ring->thread->source->trace->runs, run, &ids));
	vector_for_each(id, &ids)
		TRY(add_word(ring, *id | RING_RUN));
	return NULL;
}

struct bkt_error *software_ring_flush(struct software_ring *ring)
{
	struct run run = ring->pending;

	if (!run.count)
		return NULL;
	run.code = ring->pending_code;
	run.sizes = ring->pending_sizes;
	ring->pending.count = 0;
	return write_run(ring, &run);
}

static bool continues_pending(const struct software_ring *ring, const struct run *insn)
{
	const struct run *run = &ring->pending;

	return run->count < RING_PENDING_INSNS &&
	       (run->last == INSN_PLAIN || run->last == INSN_CONDITIONAL) &&
	       insn->address == run->address + ring->pending_size &&
	       insn->mapping == run->mapping && insn->isa == run->isa;
}

struct bkt_error *software_ring_add_insn(struct software_ring *ring, const struct run *insn)
{
	struct run *run = &ring->pending;

	if (!continues_pending(ring, insn))
		TRY(software_ring_flush(ring));
	if (!run->count) {
		*run = *insn;
		run->count = 0;
		ring->pending_size = 0;
	}
	memcpy(ring->pending_code + ring->pending_size, insn->code, insn->sizes[0]);
	ring->pending_size += insn->sizes[0];
	ring->pending_sizes[run->count++] = insn->sizes[0];
	run->last = insn->last;
	return NULL;
}

struct bkt_error *software_ring_add_mark(struct software_ring *ring, const struct mark *mark)
{
	run_id id;

	TRY(software_ring_flush(ring));
	TRY(run_table_add_mark(ring->thread->source->trace->runs, mark, &id));
	return add_word(ring, id | RING_RUN);
}

struct bkt_error *software_ring_take_unread(struct software_ring *ring, u32_vector *words,
					    bool *has_overflowed)
{
	TRY(software_ring_flush(ring));

	size_t count = MIN(ring->head - ring->tail, ring->kept);
	size_t index = (ring->head - count) & (ring->size - 1);
	size_t before_end = MIN(count, ring->size - index);

	TRY(vector_reserve(words, words->count + count));
	TRY(vector_append(words, ring->words + index, before_end));
	TRY(vector_append(words, ring->words, count - before_end));
	*has_overflowed = ring->head - ring->tail > count;
	ring->tail = ring->head;
	return NULL;
}

struct bkt_error *software_ring_read(struct software_ring *ring)
{
	TRY(software_ring_flush(ring));
	return read_ring(ring);
}
