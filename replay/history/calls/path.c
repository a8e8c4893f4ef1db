#include "replay/history/calls/path.h"

#include <assert.h>

void path_table_deinit(struct path_table *table)
{
	vector_deinit(&table->ends);
	vector_deinit(&table->pool);
	table->serial = 0;
}

/* A return undoes its call, and the tail calls since. Gives the new count of STEPS. */
static size_t add_return(struct open_step *steps, size_t count, const struct run_summary *summaries,
			 uint32_t address)
{
	size_t kept = count;

	while (kept && steps[kept - 1].effect == STACK_TAIL_CALL)
		kept--;
	if (kept && steps[kept - 1].effect == STACK_CALL &&
	    summaries[steps[kept - 1].operand].end == address)
		return kept - 1;
	steps[count] = (struct open_step){ STACK_RETURN, address };
	return count + 1;
}

static void describe_steps(struct path *path, const struct run_summary *summaries)
{
	struct open_step *steps = (struct open_step *)(path->ids + path->count);

	for (size_t i = 1; i < path->count; i++) {
		struct open_step step;

		path->segments += describe_step(summaries, path->ids[i - 1], path->ids[i], &step);
		if (step.effect == STACK_UNDECIDED)
			path->needs_resolver = true;
		else if (step.effect == STACK_RETURN)
			path->open_steps =
				add_return(steps, path->open_steps, summaries, step.operand);
		else if (step.effect != STACK_KEPT)
			steps[path->open_steps++] = step;
	}
}

static void describe(struct path *path, const struct run_table *runs, const run_id *ids,
		     size_t count)
{
	const struct run_summary *summaries = runs->summaries.items;
	run_id last = ids[count - 1];
	size_t insns = 0;

	for (size_t i = 0; i < count; i++)
		insns += summaries[ids[i]].count;
	assert(count <= insns && insns <= MAX_PATH_INSNS);
	*path = (struct path){
		.count = count,
		.insns = insns,
		.needs_resolver = summaries[ids[0]].flags & RUN_WATCH_ENTRY,
		.exit_flags = summaries[last].flags & (RUN_CALLS | RUN_RETURNS),
		.entry_key = runs->keys.items[ids[0]].entry_key,
		.exit_key = runs->keys.items[last].exit_key,
		.start = summaries[ids[0]].start,
		.end = summaries[last].end,
	};
	memcpy(path->ids, ids, count * sizeof(*ids));
	describe_steps(path, summaries);
}

struct bkt_error *path_table_add(struct path_table *table, const struct run_table *runs,
				 uint32_t word, const run_id *ids, size_t count)
{
	const size_t header_words = sizeof(struct path) / sizeof(uint32_t);
	const size_t step_words = sizeof(struct open_step) / sizeof(uint32_t);
	u32_vector *ends = &table->ends;
	size_t end = table->pool.count + header_words;

	if (end > UINT32_MAX)
		return error_no_memory();
	TRY(vector_reserve(&table->pool, end + count * (1 + step_words) + COPIED_IDS));
	if (word >= ends->count) {
		TRY(vector_reserve(ends, (size_t)word + 1));
		memset(ends->items + ends->count, 0, (word + 1 - ends->count) * sizeof(uint32_t));
		ends->count = (size_t)word + 1;
	}

	struct path *path = (struct path *)(table->pool.items + table->pool.count);
	describe(path, runs, ids, count);
	ends->items[word] = (uint32_t)end;
	table->pool.count = end + count + path->open_steps * step_words;
	return NULL;
}
