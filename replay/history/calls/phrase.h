/*
 * Phrases: strings of ids that a program runs again and again, with what each prefix does worked
 * out once. Recognising one costs a comparison of memory, and leaves only the few calls and returns
 * that do not cancel out within it.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_PHRASE_H
#define BACKTRAIL_HISTORY_CALLS_PHRASE_H

#include "replay/history/calls/rules.h"
#include "replay/history/id_strings.h"

enum {
	PHRASE_IDS = 192,
	PHRASE_SLOT_BITS = 12,
	PHRASE_TAG_BITS = 16,
	MIN_PHRASE_MATCH = 12,
};

/* Step N leads from id N - 1 to id N. A prefix is steps 1 to N. */
struct phrase_prefix {
	uint16_t insns;
	uint8_t segments;
	/*
	 * The last step whose effect on the stack is not undone within the prefix, or 0. Prefix
	 * OPEN_STEP - 1 names the one before it.
	 */
	uint8_t open_step;
};

struct phrase {
	run_id ids[PHRASE_IDS];
	struct phrase_prefix prefixes[PHRASE_IDS];
};

/* All zeros is empty. Phrases are found by their first ids, and a new one replaces an old one. */
struct phrase_cache {
	uint16_t tags[1 << PHRASE_SLOT_BITS]; /* More bits of the hash, so that a miss is cheap. */
	struct phrase phrases[1 << PHRASE_SLOT_BITS];
	size_t learned;
	size_t credit;  /* Earned by following ids, and spent on learning. */
	size_t backoff; /* How many ids to follow without phrases. */
	size_t losses;  /* Recent batches on which phrases were slower than skimming. */
};

/* Remembers the phrase at IDS, which has PHRASE_IDS, if there is enough credit. */
void phrase_offer(struct phrase_cache *cache, const struct run_table *runs, const run_id *ids);

/* After each batch of COUNT ids. */
void phrase_cache_account(struct phrase_cache *cache, size_t count, bool was_faster);

static inline size_t phrase_hash(const run_id *ids)
{
	return hash_ids(ids, MIN_PHRASE_MATCH, PHRASE_SLOT_BITS + PHRASE_TAG_BITS);
}

/* The phrase that IDS begin with, or NULL. COUNT is at least COMPARED_IDS. */
static inline const struct phrase *phrase_find(const struct phrase_cache *cache, const run_id *ids,
					       size_t count, size_t *length)
{
	size_t hash = phrase_hash(ids);
	const struct phrase *phrase = &cache->phrases[hash >> PHRASE_TAG_BITS];

	if (cache->tags[hash >> PHRASE_TAG_BITS] != (uint16_t)hash)
		return NULL;
	*length = common_length(phrase->ids, ids, MIN(count, PHRASE_IDS));
	return *length >= MIN_PHRASE_MATCH ? phrase : NULL;
}

/* Whether the default rules may not be enough for a step, whatever is on the stack. */
static inline bool step_needs_resolver(const struct run_summary *from, const struct run_summary *to)
{
	if ((from->flags & RUN_WATCH_EXIT) || (to->flags & RUN_WATCH_ENTRY))
		return true;
	if (from->function == to->function)
		return false;
	/* It may be a longjmp, a catch, or the end of a handler. */
	if (from->last == INSN_JUMP_INDIRECT)
		return !(to->flags & RUN_STARTS_FUNCTION);
	if (from->last == INSN_JUMP || from->last == INSN_CONDITIONAL)
		return may_leave_moved_part(from, to);
	return from->last == INSN_SYSCALL;
}

#endif
