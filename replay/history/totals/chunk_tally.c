/*
 * A step from one id to the next decides whether a segment begins, and so whose instructions
 * follow. Within a repeat nearly every step equals an earlier one. A pass forwards works out the
 * few that do not, and a pass backwards hands the count of each of the others to the step that it
 * repeats.
 */
#include "replay/history/totals/chunk_tally.h"

_Static_assert(CHUNK_IDS - 1 <= UINT16_MAX, "step 0 is never repeated, so counts fit 16 bits");

typedef uint16_t many_times __attribute__((vector_size(16), aligned(2), may_alias));

enum {
	KNOWN_STEPS = 1 << 12,
	TIMES_AT_ONCE = sizeof(many_times) / sizeof(uint16_t),
};

struct pass {
	struct chunk_tally *tally;
	const struct run_summary *summaries;
	const struct chunk_header *header;
	uint32_t index;
	const struct corrected_step *correction; /* The next. */
};

void chunk_tally_deinit(struct chunk_tally *tally)
{
	vector_deinit(&tally->steps);
	chunk_codec_deinit(&tally->codec);
	chunk_buffer_deinit(&tally->buffer);
	vector_deinit(&tally->corrections);
	vector_deinit(&tally->known_steps);
	vector_deinit(&tally->repeats);
	vector_deinit(&tally->functions);
	vector_deinit(&tally->times);
}

/* The list ends with one that lies beyond all ids. */
static struct bkt_error *list_corrections(struct chunk_tally *tally, uint32_t ids)
{
	const u32_vector *words = &tally->buffer.corrections;
	uint64_t index = 0;

	tally->corrections.count = 0;
	for (size_t word = 0; word < words->count;) {
		struct correction correction;

		if (!read_correction(words->items, words->count, &word, &correction))
			return chunk_damaged();
		index += correction.distance;
		if (index >= ids)
			return chunk_damaged();
		if (tally->corrections.count && !correction.distance)
			tally->corrections.count--;
		TRY(vector_push(&tally->corrections,
				(struct corrected_step){ (uint32_t)index, correction.entry }));
	}
	return vector_push(&tally->corrections, (struct corrected_step){ 2 * CHUNK_IDS });
}

static uint8_t entry_by_rule(const struct run_summary *from, const struct run_summary *to)
{
	static const uint8_t entries[] = {
		[RULE_CONTINUE] = NO_SEGMENT,   [RULE_SWITCH] = SEGMENT_SWITCH,
		[RULE_CALL] = SEGMENT_CALL,     [RULE_TAIL_CALL] = SEGMENT_TAIL_CALL,
		[RULE_RETURN] = SEGMENT_RETURN,
	};

	return (from->flags | to->flags) & RUN_MARK ? NO_SEGMENT : entries[default_rule(from, to)];
}

static struct known_step describe_step(const struct run_summary *to, uint8_t entry)
{
	bool begins = entry != NO_SEGMENT && !run_summary_is_event(to);
	struct segment segment = { .entry = begins ? entry : SEGMENT_SWITCH };

	return (struct known_step){ .function = to->function,
				    .insns = to->count,
				    .begins_segment = begins,
				    .is_call = segment_is_call(&segment) };
}

/* Which rule applies is hard for a processor to foresee, and quick to look up. */
static inline struct known_step step_by_rule(struct pass *pass, run_id from, run_id to)
{
	const uint32_t golden_ratio = 0x9e3779b9;
	struct known_step *known =
		&pass->tally->known_steps.items[(from * golden_ratio + to) % KNOWN_STEPS];

	if (known->from != from || known->to != to) {
		*known = describe_step(&pass->summaries[to],
				       entry_by_rule(&pass->summaries[from], &pass->summaries[to]));
		known->from = from;
		known->to = to;
	}
	return *known;
}

/* Room for the step has been reserved. */
static inline void count_step(struct pass *pass)
{
	struct chunk_tally *tally = pass->tally;
	const run_id *ids = tally->buffer.ids.items;
	function_id *functions = tally->functions.items;
	uint32_t index = pass->index++;
	struct known_step step =
		pass->correction->index == index
			? describe_step(&pass->summaries[ids[index]], pass->correction++->entry)
			: step_by_rule(pass, index ? ids[index - 1] : pass->header->previous,
				       ids[index]);
	function_id choices[] = { index ? functions[index - 1] : EARLIER_FUNCTION, step.function };

	functions[index] = choices[step.begins_segment];
	tally->steps.items[tally->steps.count++] = (struct counted_step){
		.function = functions[index],
		.index = (uint16_t)index,
		.insns = step.insns,
		.begins_segment = step.begins_segment,
		.is_call = step.is_call,
	};
}

/* Where the steps from here stop repeating, because they or the earlier ones have a correction. */
static uint32_t next_correction(const struct pass *pass, uint32_t distance)
{
	const struct chunk_tally *tally = pass->tally;
	size_t earlier = vector_partition(correction, &tally->corrections,
					  correction->index < pass->index - distance);

	return MIN(pass->correction->index, tally->corrections.items[earlier].index + distance);
}

/* The repeat goes from the pass's index up to END. */
static struct bkt_error *pass_repeat(struct pass *pass, uint32_t end, uint32_t distance)
{
	function_id *functions = pass->tally->functions.items;

	while (pass->index < end) {
		count_step(pass);
		if (functions[pass->index - 1] != functions[pass->index - 1 - distance])
			continue;

		struct repeated_steps steps = { pass->index,
						MIN(end, next_correction(pass, distance)),
						distance };

		if (steps.end == steps.start)
			continue;
		TRY(vector_push(&pass->tally->repeats, steps));
		repeat_copy(functions, steps.start, steps.end, distance);
		pass->index = steps.end;
	}
	return NULL;
}

static struct bkt_error *pass_forwards(struct pass *pass)
{
	vector_for_each(repeat, &pass->tally->codec.repeats.list) {
		for (uint32_t i = 0; i < repeat->literals; i++)
			count_step(pass);
		TRY(pass_repeat(pass, pass->index + repeat->length, repeat->distance));
	}
	while (pass->index < pass->header->ids)
		count_step(pass);
	return NULL;
}

/* TIMES holds each count less 1, so that it starts as zeros. It has room to spare at its end. */
static void add_times(uint16_t *to, const uint16_t *from, size_t count)
{
	const many_times lanes = { 0, 1, 2, 3, 4, 5, 6, 7 };
	size_t i = 0;

#pragma GCC unroll 2
	for (; i + TIMES_AT_ONCE <= count; i += TIMES_AT_ONCE)
		*(many_times *)(to + i) += *(const many_times *)(from + i) + 1;
	*(many_times *)(to + i) +=
		(*(const many_times *)(from + i) + 1) & (many_times)(lanes < (uint16_t)(count - i));
}

/* Steps that overlap what they repeat are folded in half, by a multiple of their distance. */
static void hand_back(uint16_t *times, struct repeated_steps steps)
{
	while (steps.end > steps.start) {
		uint32_t length = steps.end - steps.start;
		uint32_t shift = length <= steps.distance ? steps.distance
							  : (length + steps.distance) / 2 /
								    steps.distance * steps.distance;
		uint32_t count = MIN(length, shift);

		steps.end -= count;
		add_times(times + steps.end - shift, times + steps.end, count);
	}
}

/* The header says what the counts must come to. */
static struct bkt_error *take_times(struct chunk_tally *tally, const struct chunk_header *header)
{
	uint64_t insns = 0;
	uint64_t segments = 0;

	vector_for_each(step, &tally->steps) {
		step->times = tally->times.items[step->index] + 1;
		insns += (uint64_t)step->times * step->insns;
		segments += (uint64_t)step->times * step->begins_segment;
	}
	return insns == header->insns && segments == header->segments ? NULL : chunk_damaged();
}

struct bkt_error *chunk_tally(struct chunk_tally *tally, const struct run_table *runs,
			      const struct chunk_header *header, struct packed_chunk packed)
{
	TRY(chunk_unpack(&tally->codec, header, packed, run_table_end(runs), &tally->buffer));
	TRY(list_corrections(tally, header->ids));
	TRY(vector_reserve(&tally->steps, CHUNK_IDS));
	TRY(vector_reserve(&tally->functions, CHUNK_IDS));
	TRY(vector_reserve(&tally->times, CHUNK_IDS + TIMES_AT_ONCE));
	while (tally->known_steps.count < KNOWN_STEPS)
		TRY(vector_push(&tally->known_steps, (struct known_step){ 0 }));

	struct pass pass = { tally, runs->summaries.items, header, 0, tally->corrections.items };

	tally->steps.count = tally->repeats.count = 0;
	TRY(pass_forwards(&pass));
	tally->last_function =
		header->ids ? tally->functions.items[header->ids - 1] : EARLIER_FUNCTION;
	memset(tally->times.items, 0, (header->ids + TIMES_AT_ONCE) * sizeof(*tally->times.items));
	for (size_t i = tally->repeats.count; i-- > 0;)
		hand_back(tally->times.items, tally->repeats.items[i]);
	return take_times(tally, header);
}
