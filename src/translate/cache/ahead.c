/*
 * Translates ahead while the dispatcher is idle: where a new block ends, and where its call
 * returns. Both are very likely to run, and a miss that is avoided is a round trip saved.
 */
#include "src/translate/cache/cache.h"

enum {
	/* Each guess that rests on another is less likely to run. */
	MAX_DEPTH = 6
};

static void add_guess(struct cache *cache, struct guess guess)
{
	struct guesses *guesses = &cache->guesses;

	guesses->list[guesses->top++ % MAX_GUESSES] = guess;
	guesses->count = MIN(guesses->count + 1, MAX_GUESSES);
}

static void guess_target(struct cache *cache, const struct exit *exit, unsigned depth)
{
	const struct arena *arena = exit->block->arena;
	exit_id id = arena->first_exit + (exit - arena->exits.items);

	if (exit->jump && !exit->linked)
		add_guess(cache, (struct guess){ exit_target(exit), id, depth });
}

static void guess_after(struct cache *cache, const struct block *block, unsigned depth)
{
	const struct block_insn *last = &block->insns[block->insn_count - 1];
	const struct arena *arena = block->arena;
	const struct exit *exit = vector_last(&arena->exits);
	uint64_t after = block_insn_address(block, block->insn_count - 1) + last->size;

	if (block->changing || depth >= MAX_DEPTH || exit->block != block)
		return;
	if (exit_is_landing(exit))
		guess_target(cache, exit--, depth);
	else if (last->kind == INSN_CALL || last->kind == INSN_CALL_INDIRECT)
		add_guess(cache, (struct guess){ .address = after, .depth = depth });
	guess_target(cache, exit, depth);
}

void cache_guess_after(struct cache *cache, const struct block *block)
{
	guess_after(cache, block, 0);
}

bool cache_translate_ahead(struct cache *cache)
{
	struct guesses *guesses = &cache->guesses;
	struct resolution found;

	if (!guesses->count)
		return false;
	guesses->count--;

	struct guess guess = guesses->list[--guesses->top % MAX_GUESSES];
	struct bkt_error *error = cache_resolve(cache, guess.address, !guess.from, &found);
	if (!error && found.block && guess.from)
		cache_link(cache, guess.from, found.block);
	if (!error && found.block && found.is_new)
		guess_after(cache, found.block, guess.depth + 1);
	error_free(error);
	return true;
}
