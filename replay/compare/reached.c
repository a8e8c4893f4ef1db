#include "replay/compare/reached.h"

#include "replay/history/query/cursor_private.h"

enum {
	WORD_BITS = 64,
};

/* What one side reached, each thing once. The maps lead to one more than an index. */
struct coverage {
	reached_code_vector functions;
	reached_code_vector lines;
	struct hash_map function_indexes;
	struct hash_map line_indexes;
};

/* A chunk's filter has a bit for each id in it, and is much smaller than the ids. */
static struct bkt_error *add_filter(struct reached_runs *reached, struct history_store *store,
				    struct chunk *chunk)
{
	const u64_vector *filter = &store->codec.filter;
	struct packed_chunk packed = { 0 };

	struct bkt_error *error = store_read_packed(store, chunk, true, &packed);
	if (!error)
		error = chunk_unpack_filter(&store->codec, packed, run_table_end(store->runs));
	for (size_t i = 0; !error && i < MIN(filter->count, reached->bits.count); i++)
		reached->bits.items[i] |= filter->items[i];
	return store_note_damage(store, chunk, error);
}

static struct bkt_error *add_ids(struct reached_runs *reached, struct history *history,
				 size_t index, uint64_t first)
{
	CLEANUP(chunk_buffer_deinit) struct chunk_buffer buffer = { 0 };
	const struct chunk_header *header = history_header(history, index);
	uint64_t end = header->first;
	const run_id *ids;

	TRY(history_chunk_ids(history, index, &buffer, &ids));
	for (uint32_t i = 0; ids && i < header->ids; i++) {
		end += history->store->runs->summaries.items[ids[i]].count;
		if (end > first)
			reached->bits.items[ids[i] / WORD_BITS] |= (uint64_t)1
								   << ids[i] % WORD_BITS;
	}
	return NULL;
}

struct bkt_error *reached_add(struct reached_runs *reached, struct history *history, uint64_t first,
			      const struct observer *observer)
{
	while (reached->bits.count * WORD_BITS < run_table_end(history->store->runs))
		TRY(vector_push(&reached->bits, 0));
	for (size_t index = history_find_chunk(history, first);
	     index <= history_open_index(history); index++) {
		struct chunk *chunk = history_chunk(history, index);

		if (chunk && history_header(history, index)->first >= first)
			TRY(add_filter(reached, history->store, chunk));
		else
			TRY(add_ids(reached, history, index, first));
		TRY(observer_progress(observer, "Summing up", index, history_end_index(history)));
	}
	return NULL;
}

static void coverage_deinit(struct coverage *coverage)
{
	vector_deinit(&coverage->functions);
	vector_deinit(&coverage->lines);
	hash_map_deinit(&coverage->function_indexes);
	hash_map_deinit(&coverage->line_indexes);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return text ? hash_bytes(text, strlen(text), seed) : seed;
}

static struct bkt_error *add_once(reached_code_vector *list, struct hash_map *indexes, uint64_t key,
				  struct reached_code code)
{
	size_t known = hash_map_get(indexes, key);

	if (!known || known > list->count) {
		TRY(vector_push(list, code));
		return hash_map_put(indexes, key, list->count);
	}
	list->items[known - 1].line = MIN(list->items[known - 1].line, code.line);
	return NULL;
}

static struct bkt_error *cover_run(struct coverage *coverage, const struct compared_code *code,
				   struct run run)
{
	uint64_t known_end = 0;
	struct own_line own;

	for (uint32_t i = 0; i < run.count; run.address += run.sizes[i++]) {
		if (run.address < known_end ||
		    !compared_line_at(code, run.mapping, run.address, &own))
			continue;
		known_end = own.source.file ? own.source.end : UINT64_MAX;

		struct reached_code found = { own.function, own.source.file, own.source.line };
		uint64_t file = hash_text(own.source.path, 0);
		TRY(add_once(&coverage->functions, &coverage->function_indexes,
			     hash_text(own.function, file), found));
		if (found.file && found.line)
			TRY(add_once(&coverage->lines, &coverage->line_indexes,
				     hash_bytes(&found.line, sizeof(found.line), file), found));
	}
	return NULL;
}

static struct bkt_error *cover(struct coverage *coverage, const struct compared_code *code,
			       const struct reached_runs *reached)
{
	const struct run_table *runs = code->trace->runs;
	run_id end = MIN(run_table_end(runs), reached->bits.count * WORD_BITS);

	for (run_id id = 1; id < end; id++) {
		if (!(reached->bits.items[id / WORD_BITS] >> id % WORD_BITS & 1) ||
		    run_table_is_mark(runs, id))
			continue;
		TRY(cover_run(coverage, code, run_table_run(runs, id)));
		TRY(observer_progress(code->trace->observer, "Summing up", id, end));
	}
	return NULL;
}

static int compare_places(const void *left, const void *right)
{
	const struct reached_code *one = left;
	const struct reached_code *other = right;

	return strcmp(one->file ?: "", other->file ?: "")
		       ?: compare_numbers(one->line, other->line)
			  ?: strcmp(one->function, other->function);
}

static struct bkt_error *subtract(const reached_code_vector *list, const struct hash_map *indexes,
				  const struct hash_map *others, reached_code_vector *ret)
{
	hash_map_for_each(entry, indexes) {
		if (!hash_map_get(others, entry->key))
			TRY(vector_push(ret, list->items[entry->value - 1]));
	}
	vector_sort(ret, compare_places);
	return NULL;
}

struct bkt_error *reached_compare(const struct compared_code sides[SIDES],
				  const struct reached_runs reached[SIDES],
				  struct comparison *comparison)
{
	CLEANUP(coverage_deinit) struct coverage first = { 0 };
	CLEANUP(coverage_deinit) struct coverage second = { 0 };
	struct coverage *coverages[SIDES] = { &first, &second };

	for (size_t side = 0; side < SIDES; side++)
		TRY(cover(coverages[side], &sides[side], &reached[side]));
	for (size_t side = 0; side < SIDES; side++) {
		const struct coverage *own = coverages[side];
		const struct coverage *other = coverages[!side];

		TRY(subtract(&own->functions, &own->function_indexes, &other->function_indexes,
			     &comparison->only_functions[side]));
		TRY(subtract(&own->lines, &own->line_indexes, &other->line_indexes,
			     &comparison->only_lines[side]));
	}
	return NULL;
}
