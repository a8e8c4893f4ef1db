/* Decides when to sample the rings, and has their hot blocks translated again. */
#include "src/translate/cache/profile.h"
#include "src/translate/translator.h"

enum {
	SAMPLES_PER_RING = 64,
	SAMPLE_WORDS = 128,
	/* Words between samples. The interval grows while samples find few hot blocks. */
	SHORTEST_INTERVAL = 6 << 20,
	LONGEST_INTERVAL = 32 << 20,
	FEW_BLOCKS = 8,
	/* A superblock duplicates code, so only blocks that are sampled this often get one. */
	HOT_SAMPLES = 12,
	EAGER_SAMPLES = 3,
	/* In one look at a ring. A shell has up to 1,400, and a compiler over 2,400. */
	FLAT_EXITS = 1800,
	MAX_FLAT_SAMPLES = 5,
};

static size_t retranslate(struct cache *cache, block_vector *hot)
{
	vector_for_each(block, hot)
		error_free(cache_build_superblock(cache, *block));
	return hot->count;
}

/* The thread may be writing what is read there. That can only make the choices worse. */
static const uint32_t *sample_at(const struct thread_context *context, size_t index)
{
	return context->ring + index * (context->size / SAMPLES_PER_RING);
}

/*
 * Superblocks rely on the predictor of indirect branches, which holds few. A thread that spreads
 * its time over much code does better with real returns, and those only work if all calls are real.
 */
static bool profile_is_flat(const struct thread_context *context)
{
	bool seen[UINT16_MAX + 1] = { 0 };
	size_t distinct = 0;

	for (size_t i = 0; i < SAMPLES_PER_RING; i++) {
		const uint32_t *words = sample_at(context, i);

		for (size_t j = 0; j < SAMPLE_WORDS; j++) {
			uint16_t hash = words[j];

			distinct += !seen[hash];
			seen[hash] = true;
		}
	}
	return distinct > FLAT_EXITS;
}

static bool superblocks_are_wanted(const struct translator *translator)
{
	vector_for_each(context, &translator->contexts) {
		if ((*context)->last_sampled && !(*context)->flat_samples)
			return true;
	}
	return false;
}

/* Returns whether to look again soon. */
static bool sample_ring(struct translator *translator, struct thread_context *context)
{
	struct cache *cache = &translator->cache;
	AUTO_VECTOR block_vector hot = { 0 };

	if (cache->makes_real_calls && profile_is_flat(context)) {
		if (context->flat_samples == MAX_FLAT_SAMPLES)
			return false;
		if (++context->flat_samples == MAX_FLAT_SAMPLES &&
		    !superblocks_are_wanted(translator))
			cache_drop_superblocks(cache);
		return true;
	}
	if (context->flat_samples) {
		context->flat_samples--;
		return true;
	}
	for (size_t i = 0; i < SAMPLES_PER_RING; i++)
		error_free(profile_sample(cache, sample_at(context, i), SAMPLE_WORDS, HOT_SAMPLES,
					  &hot));
	return retranslate(cache, &hot) > FEW_BLOCKS;
}

bool tune_running_threads(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);
	bool is_busy = false;

	vector_for_each(each, &translator->contexts) {
		struct thread_context *context = *each;
		uint64_t written = context->local->laps * context->size;

		if (!context->running || translator->tuning == TUNING_NEVER)
			continue;
		is_busy |= written != context->last_seen;
		context->last_seen = written;
		if (written <
		    context->last_sampled + MAX(context->sample_interval, SHORTEST_INTERVAL))
			continue;

		context->last_sampled = written;
		if (sample_ring(translator, context))
			context->sample_interval = SHORTEST_INTERVAL;
		else
			context->sample_interval = MIN(
				2 * context->sample_interval + SHORTEST_INTERVAL, LONGEST_INTERVAL);
	}
	return is_busy;
}

void tune_at_once(struct cache *cache, const struct thread_context *context, uint64_t head)
{
	AUTO_VECTOR block_vector hot = { 0 };
	size_t end = head % context->size;
	size_t count = MIN(end, SAMPLE_WORDS);

	error_free(profile_sample(cache, context->ring + end - count, count, EAGER_SAMPLES, &hot));
	retranslate(cache, &hot);
}

/* The word at HEAD is not final, but nothing else tells of a block in which the thread has stopped.
 */
void tune_block_lists(struct translator *translator, struct thread_context *context, uint64_t head)
{
	persistence_scan(&translator->persistence, &translator->cache, context->ring, context->size,
			 context->scanned, head + 1);
	context->scanned = head;
}
