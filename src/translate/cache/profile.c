#include "src/translate/cache/profile.h"

#include <stdlib.h>

enum {
	/* A target keeps the lead only if it has more than four in five of the samples. */
	MISMATCH_COST = 4,
	MIN_VOTES_TO_PREDICT = 3,
	MAX_VOTES = 64,
	/* One time in this many, a jump to a stub costs as much as a store each time. */
	RARE_SHARE = 6,
};

static const struct branch_record *find_record(const struct cache *cache, uint64_t address)
{
	uint64_t index = hash_map_get(&cache->branch_indices, address);

	return index ? &cache->branches.items[index - 1] : NULL;
}

static struct bkt_error *record_for(struct cache *cache, uint64_t address,
				    struct branch_record **ret)
{
	uint64_t index = hash_map_get(&cache->branch_indices, address);

	if (!index) {
		TRY(vector_push(&cache->branches, (struct branch_record){ 0 }));
		index = cache->branches.count;
		TRY(hash_map_put(&cache->branch_indices, address, index));
	}
	*ret = &cache->branches.items[index - 1];
	return NULL;
}

static void vote(struct branch_record *record, uint64_t target)
{
	if (record->target == target)
		record->votes = MIN(record->votes + 1, MAX_VOTES);
	else
		record->votes -= MISMATCH_COST;
	if (record->votes < 0 && record->target != target) {
		record->target = target;
		record->votes = MAX(record->votes, -MAX_VOTES);
	}
}

/* The thread left through EXIT, and went on at NEXT. */
static struct bkt_error *note_path(struct cache *cache, const struct exit *exit, uint64_t next)
{
	const struct block *block = exit->block;

	for (size_t i = 0; i < exit->insn_count; i++) {
		const struct block_insn *insn = &block->insns[i];
		uint64_t address = block_insn_address(block, i);
		uint64_t after = i + 1 < exit->insn_count ? block_insn_address(block, i + 1) : next;
		struct branch_record *record;

		if (insn->kind != INSN_CONDITIONAL && !kind_is_indirect(insn->kind))
			continue;
		TRY(record_for(cache, address, &record));
		record->samples++;
		if (insn->kind == INSN_CONDITIONAL)
			record->votes += after == address + insn->size ? -1 : 1;
		else
			vote(record, after);
	}
	return NULL;
}

struct bkt_error *profile_sample(struct cache *cache, const uint32_t *words, size_t count,
				 unsigned hot_samples, block_vector *hot)
{
	const struct exit *next = count ? cache_exit(cache, words[0]) : NULL;

	for (size_t i = 1; i < count; i++) {
		const struct exit *exit = next;

		next = cache_exit(cache, words[i]);
		if (!exit || !next || exit->block->changing)
			continue;

		struct block *block = exit->block;
		if (block->is_superblock || block->dead)
			continue;
		TRY(note_path(cache, exit, next->block->address));
		if (++block->samples == hot_samples)
			TRY(vector_push(hot, block));
	}
	return NULL;
}

enum branch_bias profile_bias(const struct cache *cache, uint64_t address)
{
	const struct branch_record *record = find_record(cache, address);

	if (!record)
		return BIAS_UNKNOWN;
	return record->votes > 0 ? BIAS_TAKEN : BIAS_FALLS_THROUGH;
}

bool profile_is_one_sided(const struct cache *cache, uint64_t address)
{
	const struct branch_record *record = find_record(cache, address);

	return record && (record->samples - abs(record->votes)) / 2 * RARE_SHARE < record->samples;
}

uint64_t profile_target(const struct cache *cache, uint64_t address)
{
	const struct branch_record *record = find_record(cache, address);

	return record && record->votes >= MIN_VOTES_TO_PREDICT ? record->target : 0;
}
