#include "src/source/software_ring.h"

#include "replay/base/clock.h"

enum {
	MIN_RING_SIZE = 4096,
	MAX_RING_SIZE = 1 << 30,
	/* Few enough to stay in the processor's cache between decoding and appending. */
	BATCH_WORDS = 4096,
	/* With so many unread we lag, however large the ring is. */
	MOST_WORDS_BEHIND = 512 * 1024,
	MAX_UNREAD_TIMESTAMPS = 32 * 1024,
	/* Stops and single steps that follow each other more closely share a timestamp. */
	STOP_RESOLUTION_NS = 200 * NS_PER_US,
};

uint64_t software_ring_round_size(uint64_t wanted)
{
	uint64_t size = MIN_RING_SIZE;

	while (size < wanted && size < MAX_RING_SIZE)
		size *= 2;
	return size;
}

static struct bkt_error *append_words(struct software_ring *ring, const uint32_t *words,
				      size_t count)
{
	u32_vector *ids = &ring->thread->source->decoded;

	if (ring->decode)
		return ring->decode(ring->thread, words, count);

	TRY(vector_reserve(ids, count));
	for (size_t i = 0; i < count; i++)
		ids->items[i] = words[i] & ~RING_RUN;
	return history_append(ring->thread->record->history, ids->items, count);
}

static size_t unread_timestamps(const struct software_ring *ring)
{
	return ring->timestamps.count - ring->used_timestamps;
}

/* A full recording reads up to each system call, and must not move all later ones each time. */
static void use_timestamps_before(struct software_ring *ring, size_t index)
{
	ring->used_timestamps = index;
	if (index < unread_timestamps(ring))
		return;
	vector_remove(&ring->timestamps, 0, index);
	ring->used_timestamps = 0;
}

struct bkt_error *software_ring_add_timestamp(struct software_ring *ring,
					      struct ring_timestamp stamp)
{
	if (unread_timestamps(ring) == MAX_UNREAD_TIMESTAMPS)
		use_timestamps_before(ring, ring->used_timestamps + MAX_UNREAD_TIMESTAMPS / 2);
	return vector_push(&ring->timestamps, stamp);
}

static struct bkt_error *collect_timestamps(struct software_ring *ring)
{
	return ring->collect_timestamps ? ring->collect_timestamps(ring->thread) : NULL;
}

struct bkt_error *software_ring_set_head(struct software_ring *ring, uint64_t head)
{
	ring->head = head;
	TRY(collect_timestamps(ring));
	/* Another word will take the place of the one that these have counted. */
	while (unread_timestamps(ring) && vector_last(&ring->timestamps)->position > head)
		ring->timestamps.count--;
	return NULL;
}

struct bkt_error *software_ring_note_time(struct software_ring *ring)
{
	struct ring_timestamp now = { ring->head, monotonic_ns(), (int32_t)ring->pending.count };

	TRY(collect_timestamps(ring));
	if (unread_timestamps(ring) >= 2 &&
	    now.time - vector_last(&ring->timestamps)[-1].time < STOP_RESOLUTION_NS)
		ring->timestamps.count--;
	return software_ring_add_timestamp(ring, now);
}

static struct bkt_error *append_up_to(struct software_ring *ring, uint64_t end)
{
	while (ring->tail < end) {
		size_t index = ring->tail & (ring->size - 1);
		size_t count = MIN(end - ring->tail, MIN(ring->size - index, BATCH_WORDS));

		TRY(append_words(ring, ring->words + index, count));
		ring->tail += count;
	}
	return NULL;
}

/* Whether the history would drop the timestamp at INDEX as soon as it got the next. */
static bool is_redundant(const struct software_ring *ring, size_t index)
{
	const struct timestamps *kept = history_timestamps(ring->thread->record->history);

	return kept->list.count && index + 1 < ring->timestamps.count &&
	       ring->timestamps.items[index + 1].time - vector_last(&kept->list)->time <
		       kept->resolution;
}

static struct bkt_error *append_timestamped(struct software_ring *ring)
{
	TRY(collect_timestamps(ring));

	size_t used = ring->used_timestamps;
	for (; used < ring->timestamps.count; used++) {
		struct ring_timestamp stamp = ring->timestamps.items[used];

		if (stamp.position > ring->head)
			break;
		if (stamp.position < ring->tail || is_redundant(ring, used))
			continue;
		TRY(append_up_to(ring, stamp.position));
		TRY(history_add_timestamp(ring->thread->record->history, stamp.offset, stamp.time));
	}
	use_timestamps_before(ring, used);
	return append_up_to(ring, ring->head);
}

/* A thread that has waited for room writes little during the next read, so a lag lasts a while. */
static bool keeps_up(struct software_ring *ring)
{
	uint64_t unread = ring->head - ring->tail;
	uint64_t too_many = MIN(ring->size / 2, MOST_WORDS_BEHIND);

	if (unread >= too_many)
		ring->lagging_words = 2 * too_many;
	else
		ring->lagging_words -= MIN(ring->lagging_words, unread);
	return !ring->lagging_words;
}

static struct bkt_error *append_unread(struct software_ring *ring)
{
	if (ring->read_earlier)
		TRY(ring->read_earlier(ring->thread));
	if (ring->head - ring->tail > ring->kept) {
		ring->tail = ring->head - ring->kept;
		TRY(source_note_overflow(ring->thread));
	}
	history_set_time_to_spare(ring->thread->record->history, keeps_up(ring));
	return append_timestamped(ring);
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
	uint32_t word = 0;
	run_id id;

	TRY(software_ring_flush(ring));
	if (ring->encode_mark)
		TRY(ring->encode_mark(ring->thread, mark, &word));
	if (word)
		return add_word(ring, word);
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
