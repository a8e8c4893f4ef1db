#include "src/replayer/cache/branch_bias.h"

#include "replay/history/query/ids.h"
#include "replay/values/values.h"

enum {
	/* A sample costs as much as replaying about a million. */
	INSNS_PER_SAMPLE = 1 << 25,
	MOST_SAMPLES = 32,
	IDS_PER_SAMPLE = 1 << 13,
	ID_BITS = 32,

	FEWEST_EXECUTIONS = 8,
	ALL = 100,
	USUAL_PERCENT = 60,
	NEARLY_ALL_PERCENT = 90,
};

void branch_bias_init(struct branch_bias *bias)
{
	const char *setting = getenv("BACKTRAIL_BRANCH_BIAS");

	*bias = (struct branch_bias){ .is_arbitrary =
					      setting && strcmp(setting, "arbitrary") == 0 };
}

void branch_bias_deinit(struct branch_bias *bias)
{
	hash_map_deinit(&bias->executions);
	hash_map_deinit(&bias->jumps);
	hash_map_deinit(&bias->targets);
}

static uint64_t key_of(uint64_t address, uint64_t target)
{
	return hash_bytes(&address, sizeof(address), target);
}

static uint64_t count_jumps(const struct branch_bias *bias, uint64_t address, uint64_t target)
{
	return hash_map_get(&bias->jumps, key_of(address, target));
}

static struct bkt_error *add_count(struct hash_map *map, uint64_t key, uint64_t count)
{
	return hash_map_put(map, key, hash_map_get(map, key) + count);
}

/* What cannot be read is for the replay to find. */
static bool read_sample(struct trace *trace, uint64_t time, u32_vector *ids)
{
	const struct trace_thread *thread = NULL;
	struct turn turn;
	uint64_t first;

	struct bkt_error *error = values_turn_at(trace->values, time, &turn);
	if (!error)
		thread = trace_find_thread(trace, turn.thread);
	if (thread)
		error = history_read_ids(thread->history, turn.number + (time - turn.start), ids,
					 &first);

	bool is_read = thread && !error;
	error_free(error);
	return is_read;
}

/* PAIRS counts how often one id follows another, by both. */
static struct bkt_error *count_pairs(const u32_vector *ids, struct hash_map *pairs)
{
	for (size_t i = 1; i < MIN(ids->count, (size_t)IDS_PER_SAMPLE); i++)
		TRY(add_count(pairs, (uint64_t)ids->items[i - 1] << ID_BITS | ids->items[i], 1));
	return NULL;
}

static struct bkt_error *add_pair(struct branch_bias *bias, const struct run_table *runs,
				  run_id first, run_id second, uint64_t count)
{
	if (run_table_is_mark(runs, first) || run_table_is_mark(runs, second))
		return NULL;

	struct run run = run_table_run(runs, first);
	uint64_t target = run_table_run(runs, second).address;
	uint64_t last = run.address;

	for (uint64_t i = 0, address = run.address; i < run.count; address += run.sizes[i++]) {
		TRY(add_count(&bias->executions, address, count));
		last = address;
	}
	TRY(add_count(&bias->jumps, key_of(last, target), count));

	uint64_t rival = hash_map_get(&bias->targets, last);
	if (!target || count_jumps(bias, last, target) < count_jumps(bias, last, rival))
		return NULL;
	return hash_map_put(&bias->targets, last, target);
}

struct bkt_error *branch_bias_sample(struct branch_bias *bias, struct trace *trace, uint64_t start,
				     uint64_t end)
{
	CLEANUP(hash_map_deinit) struct hash_map pairs = { 0 };
	AUTO_VECTOR u32_vector ids = { 0 };
	uint64_t samples = MIN((end - start) / INSNS_PER_SAMPLE, (uint64_t)MOST_SAMPLES);

	if (bias->is_arbitrary && start < end)
		samples = 1;
	for (uint64_t i = 0; i < samples; i++) {
		if (read_sample(trace, end - 1 - (end - start) / samples * i, &ids))
			TRY(count_pairs(&ids, &pairs));
	}
	hash_map_for_each(pair, &pairs)
		TRY(add_pair(bias, trace->runs, pair->key >> ID_BITS, (run_id)pair->key,
			     pair->value));
	return NULL;
}

bool branch_bias_is_busy(const struct branch_bias *bias, uint64_t address)
{
	return bias->is_arbitrary || hash_map_get(&bias->executions, address) >= FEWEST_EXECUTIONS;
}

/* False if too little is known. */
static bool find_percent(const struct branch_bias *bias, uint64_t address, uint64_t target,
			 uint64_t *ret)
{
	static const uint8_t arbitrary[] = { 0, ALL / 2, USUAL_PERCENT, ALL };

	if (!branch_bias_is_busy(bias, address))
		return false;
	if (bias->is_arbitrary)
		*ret = arbitrary[key_of(address, target) % ARRAY_SIZE(arbitrary)];
	else
		*ret = count_jumps(bias, address, target) * ALL /
		       hash_map_get(&bias->executions, address);
	return true;
}

uint64_t branch_bias_target(const struct branch_bias *bias, const struct guest_insn *insn)
{
	bool is_direct = insn->kind == INSN_CONDITIONAL;
	uint64_t target = is_direct ? insn->target : hash_map_get(&bias->targets, insn->address);
	uint64_t percent;

	if (!find_percent(bias, insn->address, target, &percent))
		return 0;
	return percent >= (is_direct ? USUAL_PERCENT : NEARLY_ALL_PERCENT) ? target : 0;
}

bool branch_bias_is_strong(const struct branch_bias *bias, const struct guest_insn *insn)
{
	uint64_t percent;

	return find_percent(bias, insn->address, insn->target, &percent) &&
	       (percent >= NEARLY_ALL_PERCENT || percent <= ALL - NEARLY_ALL_PERCENT);
}
