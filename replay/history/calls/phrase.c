#include "replay/history/calls/phrase.h"

/*
 * Where a program's branches depend on its data, phrases are too short or too many to pay. These
 * bound what such a program loses by our trying. Costs are in ids followed.
 */
enum {
	MIN_LEARNING_COST = 1024,
	MAX_LEARNING_COST = 16 * 1024,
	MAX_CREDIT = 8 * MAX_LEARNING_COST,
	BACKOFF_PER_LOSS = 2, /* In batches. */
	MAX_LOSSES = 32,
};

_Static_assert(PHRASE_IDS <= UINT8_MAX, "a prefix counts steps in a byte");

/* The rule for STEP, or RULE_RETURN, which nothing cancels, if the resolver must see it. */
static enum rule open_rule(const struct run_summary *summaries, const run_id *ids, size_t step)
{
	const struct run_summary *from = &summaries[ids[step - 1]];
	const struct run_summary *to = &summaries[ids[step]];

	return step_needs_resolver(from, to) ? RULE_RETURN : default_rule(from, to);
}

/* The last open step once return STEP is taken: it cancels its call, and tail calls since. */
static uint8_t open_after_return(const struct phrase *phrase, const struct run_summary *summaries,
				 size_t step)
{
	const run_id *ids = phrase->ids;
	size_t call = phrase->prefixes[step - 1].open_step;

	while (call && open_rule(summaries, ids, call) == RULE_TAIL_CALL)
		call = phrase->prefixes[call - 1].open_step;
	if (call && open_rule(summaries, ids, call) == RULE_CALL &&
	    summaries[ids[call - 1]].end == summaries[ids[step]].start)
		return phrase->prefixes[call - 1].open_step;
	return (uint8_t)step;
}

static void learn(struct phrase_cache *cache, const struct run_table *runs, const run_id *ids)
{
	const struct run_summary *summaries = runs->summaries.items;
	size_t hash = phrase_hash(ids);
	struct phrase *phrase = &cache->phrases[hash >> PHRASE_TAG_BITS];
	struct phrase_prefix prefix = { 0 };

	for (size_t i = 0; i < PHRASE_IDS; i++) {
		if (ids[i] >= runs->summaries.count)
			return;
	}
	cache->tags[hash >> PHRASE_TAG_BITS] = (uint16_t)hash;
	memcpy(phrase->ids, ids, sizeof(phrase->ids));
	for (size_t step = 1; step < PHRASE_IDS; step++) {
		const struct run_summary *from = &summaries[ids[step - 1]];
		const struct run_summary *to = &summaries[ids[step]];
		enum rule rule = default_rule(from, to);

		prefix.insns += to->count;
		prefix.segments += rule != RULE_CONTINUE;
		if (step_needs_resolver(from, to) || rule == RULE_CALL || rule == RULE_TAIL_CALL)
			prefix.open_step = (uint8_t)step;
		else if (rule == RULE_RETURN)
			prefix.open_step = open_after_return(phrase, summaries, step);
		phrase->prefixes[step] = prefix;
	}
}

void phrase_offer(struct phrase_cache *cache, const struct run_table *runs, const run_id *ids)
{
	size_t cost = MIN(MIN_LEARNING_COST + cache->learned, MAX_LEARNING_COST);

	if (cache->credit < cost)
		return;
	cache->credit -= cost;
	cache->learned++;
	learn(cache, runs, ids);
}

void phrase_cache_account(struct phrase_cache *cache, size_t count, bool was_faster)
{
	cache->credit = MIN(cache->credit + count, MAX_CREDIT);
	if (cache->backoff) {
		cache->backoff -= MIN(cache->backoff, count);
		return;
	}
	cache->losses = was_faster ? cache->losses / 2 : MIN(cache->losses + 1, MAX_LOSSES);
	if (!was_faster)
		cache->backoff = count * cache->losses * BACKOFF_PER_LOSS;
}
