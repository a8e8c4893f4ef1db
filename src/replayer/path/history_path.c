#include "src/replayer/path/history_path.h"

#include <inttypes.h>
#include <limits.h>

#include "replay/values/event_hash.h"
#include "src/replayer/path/path_sums.h"
#include "src/translate/x86/shapes.h"

enum {
	/* Each has a chunk of ids. */
	MAX_READERS = 256,
	PHRASE_IDS = 12,
	PHRASE_SIZE = 64, /* A cache line. */
	PHRASE_BITS = 14,
};

/* Programs repeat themselves, so most ids can be summed a phrase at a time. */
struct summed_phrase {
	uint64_t ids[PHRASE_IDS / 2];
	struct summed_run sum;
} __attribute__((aligned(PHRASE_SIZE)));

struct history_reader {
	uint32_t thread;
	u32_vector ids;
	size_t index;
	uint64_t number; /* Where the id at INDEX begins. */
};

struct history_path {
	struct trace *trace;
	VECTOR(struct summed_run) runs; /* By id. */
	uint64_t reuses;
	struct hash_map starts;
	struct history_reader readers[MAX_READERS];
	struct shapes shapes;
	struct path_sums sums;
	struct summed_phrase phrases[1 << PHRASE_BITS];
};

struct bkt_error *history_path_create(struct trace *trace, struct history_path **ret)
{
	*ret = aligned_alloc(_Alignof(struct history_path), sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	memset(*ret, 0, sizeof(**ret));
	(*ret)->trace = trace;
	return NULL;
}

void history_path_destroy(struct history_path *path)
{
	if (!path)
		return;
	for (size_t i = 0; i < MAX_READERS; i++)
		vector_deinit(&path->readers[i].ids);
	vector_deinit(&path->runs);
	hash_map_deinit(&path->starts);
	shapes_deinit(&path->shapes);
	free(path);
}

void history_path_reset(struct history_path *path)
{
	for (size_t i = 0; i < MAX_READERS; i++)
		path->readers[i].thread = 0;
	if (path->runs.count && path->reuses != run_table_reuses(path->trace->runs)) {
		path->runs.count = 0;
		memset(path->phrases, 0, sizeof(path->phrases));
	}
	path->reuses = run_table_reuses(path->trace->runs);
}

const struct hash_map *history_path_starts(const struct history_path *path)
{
	return &path->starts;
}

/* Of the instructions from FIRST up to END. */
static struct path_step sum_insns(struct history_path *path, const struct run *run, size_t first,
				  size_t end)
{
	struct path_step step = NO_PATH_STEP;
	size_t offset = 0;

	for (size_t i = 0; i < end; offset += run->sizes[i++]) {
		struct guest_insn insn;

		if (i < first)
			continue;
		/* One that cannot be decoded is never run, so its step does not matter. */
		if (!shapes_decode(&path->shapes, run->address + offset, run->code + offset,
				   run->sizes[i], &insn))
			step = path_extend(step, &insn);
	}
	return step;
}

static bool is_gap(const struct history_path *path, run_id id)
{
	return run_table_is_mark(path->trace->runs, id) &&
	       run_table_mark(path->trace->runs, id).kind == MARK_GAP;
}

static struct bkt_error *sum_run(struct history_path *path, run_id id)
{
	if (run_table_is_mark(path->trace->runs, id)) {
		path->runs.items[id] = (struct summed_run){ NO_PATH_STEP, 0 };
		return NULL;
	}

	struct run run = run_table_run(path->trace->runs, id);
	path->runs.items[id] =
		(struct summed_run){ sum_insns(path, &run, 0, run.count), run.count };
	return hash_map_put(&path->starts, run.address, 1);
}

static struct bkt_error *make_room_for_runs(struct history_path *path)
{
	size_t end = run_table_end(path->trace->runs);

	TRY(vector_reserve(&path->runs, end));
	while (path->runs.count < end)
		path->runs.items[path->runs.count++] = (struct summed_run){ .count = NOT_SUMMED };
	return NULL;
}

static struct bkt_error *read_ids(struct history_path *path, struct history_reader *reader,
				  uint32_t id, uint64_t number)
{
	const struct trace_thread *thread = trace_find_thread(path->trace, id);

	reader->thread = 0;
	if (!thread)
		return error_new(BKT_ERROR_BAD_DATA, "thread %" PRIu32 " has no history", id);
	TRY(observer_progress(path->trace->observer, "Replaying", 0, 0));
	TRY(error_wrap(history_read_ids(thread->history, number, &reader->ids, &reader->number),
		       "thread %" PRIu32, id));
	reader->thread = id;
	reader->index = 0;
	return make_room_for_runs(path);
}

/* Moves READER to the run that holds instruction NUMBER. */
static struct bkt_error *locate(struct history_path *path, struct history_reader *reader,
				uint32_t thread, uint64_t number)
{
	if (reader->thread != thread || number < reader->number)
		TRY(read_ids(path, reader, thread, number));
	for (bool is_fresh = false;;) {
		if (reader->index == reader->ids.count) {
			if (is_fresh)
				return error_new(BKT_ERROR_BAD_DATA, "the history is damaged");
			TRY(read_ids(path, reader, thread, number));
			is_fresh = true;
			continue;
		}

		run_id id = reader->ids.items[reader->index];
		uint64_t count = path->runs.items[id].count;
		if (count == NOT_SUMMED && !is_gap(path, id)) {
			TRY(sum_run(path, id));
			continue;
		}
		if (count == NOT_SUMMED && number == reader->number)
			return error_new(BKT_ERROR_BAD_DATA,
					 "the history of thread %" PRIu32
					 " has a gap at instruction %" PRIu64,
					 thread, number);
		if (count == NOT_SUMMED)
			count = 1;
		if (number - reader->number < count)
			return NULL;
		reader->number += count;
		reader->index++;
	}
}

/* Its count is NOT_SUMMED if that of any of its runs is. */
static struct summed_run sum_phrase(struct history_path *path, const run_id *ids)
{
	uint64_t words[PHRASE_IDS / 2];
	uint64_t key = 0;
	uint64_t difference = 0;

	memcpy(words, ids, sizeof(words));
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		key = key * PATH_MULTIPLIER + words[i];

	struct summed_phrase *phrase = &path->phrases[key * EVENT_HASH_MULTIPLIER >>
						      (sizeof(key) * CHAR_BIT - PHRASE_BITS)];
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		difference |= words[i] ^ phrase->ids[i];
	if (!difference && phrase->sum.count)
		return phrase->sum;

	struct summed_run sum = { NO_PATH_STEP, 0 };
	for (size_t i = 0; i < PHRASE_IDS; i++) {
		const struct summed_run *run = &path->runs.items[ids[i]];

		if (run->count == NOT_SUMMED)
			return *run;
		sum.step = path_join(sum.step, run->step);
		sum.count += run->count;
	}
	memcpy(phrase->ids, words, sizeof(words));
	phrase->sum = sum;
	return sum;
}

/* Takes whole runs, up to END. */
static uint32_t hash_runs(struct history_path *path, struct history_reader *reader, uint64_t end,
			  uint32_t hash)
{
	const struct summed_run *runs = path->runs.items;
	const run_id *id = reader->ids.items + reader->index;
	const run_id *last = reader->ids.items + reader->ids.count;
	uint64_t left = end - reader->number;

	for (; last - id >= PHRASE_IDS; id += PHRASE_IDS) {
		struct summed_run sum = sum_phrase(path, id);

		if (sum.count > left)
			break;
		left -= sum.count;
		hash = path_apply(sum.step, hash);
	}
	for (; id < last && runs[*id].count <= left; id++) {
		left -= runs[*id].count;
		hash = path_apply(runs[*id].step, hash);
	}
	reader->index = id - reader->ids.items;
	reader->number = end - left;
	return hash;
}

/* Takes the chunk with which STRETCH begins, if it has all of one with no gap and no damage. */
static struct bkt_error *hash_chunk(struct history_path *path, struct path_stretch *stretch)
{
	const struct trace_thread *thread = trace_find_thread(path->trace, stretch->thread);
	struct repeated_ids ids;
	struct path_step step;

	if (!thread || !history_read_repeats(thread->history, stretch->number, stretch->end, &ids))
		return NULL;
	TRY(make_room_for_runs(path));
	vector_for_each(literal, &ids.repeats->literals) {
		if (path->runs.items[*literal].count == NOT_SUMMED && !is_gap(path, *literal))
			TRY(sum_run(path, *literal));
	}
	if (!path_sums_of_chunk(&path->sums, &ids, path->runs.items, &step))
		return NULL;
	stretch->hash = path_apply(step, stretch->hash);
	stretch->number += ids.insns;
	return observer_progress(path->trace->observer, "Replaying", 0, 0);
}

struct bkt_error *history_path_hash(struct history_path *path, struct path_stretch *stretch)
{
	struct history_reader *reader = &path->readers[stretch->thread % MAX_READERS];
	uint64_t number = stretch->number;

	if (stretch->end - number >= CHUNK_IDS)
		TRY(hash_chunk(path, stretch));
	if (stretch->number != number)
		return NULL;
	TRY(locate(path, reader, stretch->thread, number));

	run_id id = reader->ids.items[reader->index];
	uint64_t run_end = reader->number + path->runs.items[id].count;
	if (number == reader->number && run_end <= stretch->end) {
		stretch->hash = hash_runs(path, reader, stretch->end, stretch->hash);
		stretch->number = reader->number;
		return NULL;
	}

	struct run run = run_table_run(path->trace->runs, id);
	stretch->number = MIN(run_end, stretch->end);
	stretch->hash = path_apply(
		sum_insns(path, &run, number - reader->number, stretch->number - reader->number),
		stretch->hash);
	return NULL;
}

struct bkt_error *history_path_address(struct history_path *path, uint32_t thread, uint64_t number,
				       uint64_t *ret)
{
	struct history_reader *reader = &path->readers[thread % MAX_READERS];

	TRY(locate(path, reader, thread, number));

	struct run run = run_table_run(path->trace->runs, reader->ids.items[reader->index]);
	*ret = run.address;
	for (size_t i = 0; i < number - reader->number; i++)
		*ret += run.sizes[i];
	return NULL;
}
