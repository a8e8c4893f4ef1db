#include "src/source/software_ring.h"

enum {
	MIN_RING_SIZE = 4096,
	MAX_RING_SIZE = 1 << 30,
	/* Few enough to stay in the processor's cache between decoding and appending. */
	BATCH_WORDS = 4096,
};

uint64_t tape_round_size(uint64_t wanted)
{
	uint64_t size = MIN_RING_SIZE;

	while (size < wanted && size < MAX_RING_SIZE)
		size *= 2;
	return size;
}

static struct bkt_error *decode(struct tape *tape, const uint32_t *words, size_t count,
				u32_vector *ids)
{
	if (tape->decode)
		return tape->decode(tape->thread->source, words, count, ids);

	TRY(vector_reserve(ids, count));
	for (size_t i = 0; i < count; i++)
		ids->items[ids->count++] = words[i] & ~TAPE_RUN;
	return NULL;
}

static struct bkt_error *read_ring(struct tape *tape)
{
	AUTO_VECTOR u32_vector ids = { 0 };

	if (tape->head - tape->tail > tape->kept) {
		tape->tail = tape->head - tape->kept;
		source_restart_history(tape->thread);
	}
	while (tape->tail < tape->head) {
		size_t index = tape->tail & (tape->size - 1);
		size_t count = MIN(tape->head - tape->tail, MIN(tape->size - index, BATCH_WORDS));

		ids.count = 0;
		TRY(decode(tape, tape->words + index, count, &ids));
		TRY(history_append(tape->thread->record->history, ids.items, ids.count));
		tape->tail += count;
	}
	return NULL;
}

static struct bkt_error *add_id(struct tape *tape, run_id id)
{
	if (tape->head - tape->tail >= tape->kept && source_must_keep_all(tape->thread->source))
		TRY(read_ring(tape));
	tape->words[tape->head++ & (tape->size - 1)] = id | TAPE_RUN;
	return NULL;
}

static struct bkt_error *write_run(struct tape *tape, const struct run *run)
{
	AUTO_VECTOR u32_vector ids = { 0 };

	TRY(run_table_add_run(tape->thread->source->trace->runs, run, &ids));
	vector_for_each(id, &ids)
		TRY(add_id(tape, *id));
	return NULL;
}

struct bkt_error *tape_flush(struct tape *tape)
{
	struct run run = tape->pending;

	if (!run.count)
		return NULL;
	run.code = tape->pending_code;
	run.sizes = tape->pending_sizes;
	tape->pending.count = 0;
	return write_run(tape, &run);
}

static bool continues_pending(const struct tape *tape, const struct run *insn)
{
	const struct run *run = &tape->pending;

	return run->count < TAPE_PENDING_INSNS &&
	       (run->last == INSN_PLAIN || run->last == INSN_CONDITIONAL) &&
	       insn->address == run->address + tape->pending_size &&
	       insn->mapping == run->mapping && insn->isa == run->isa;
}

struct bkt_error *tape_add_insn(struct tape *tape, const struct run *insn)
{
	struct run *run = &tape->pending;

	if (!continues_pending(tape, insn))
		TRY(tape_flush(tape));
	if (!run->count) {
		*run = *insn;
		run->count = 0;
		tape->pending_size = 0;
	}
	memcpy(tape->pending_code + tape->pending_size, insn->code, insn->sizes[0]);
	tape->pending_size += insn->sizes[0];
	tape->pending_sizes[run->count++] = insn->sizes[0];
	run->last = insn->last;
	return NULL;
}

struct bkt_error *tape_add_mark(struct tape *tape, const struct mark *mark)
{
	run_id id;

	TRY(tape_flush(tape));
	TRY(run_table_add_mark(tape->thread->source->trace->runs, mark, &id));
	return add_id(tape, id);
}

struct bkt_error *tape_read(struct tape *tape)
{
	TRY(tape_flush(tape));
	return read_ring(tape);
}
