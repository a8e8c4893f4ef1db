#include "replay/history/store/matcher.h"

#include "replay/base/avx2.h"
#include "replay/history/calls/stack_log.h"
#include "replay/history/id_strings.h"
#include "replay/history/store/chunk.h"

enum {
	/* Long matches are tried first, as each match costs far more than a word in it does. */
	LONG_MATCH = 16,
	SHORT_MATCH = 4,
	TABLE_BITS = 12,
	POSITION_BITS = 16,
	/* A match is taken in pieces, whose instructions can be counted in 16 bits. */
	MAX_PIECE = 256,
	/* A chunk is full when the longest path might not fit. */
	FULL_IDS = CHUNK_IDS - 1 - MAX_PATH_INSNS,
	FULL_CHANGES = MAX_STACK_CHANGES - MAX_PATH_CHANGES,
	/* A piece is copied before it is known to fit. */
	SPARE_WORDS = MAX_PIECE + COMPARED_IDS,
	PREFETCHED_WORDS = 256,
	SOON = 6, /* In words, for prefetching paths. */
};

_Static_assert(MAX_PIECE *MAX_PATH_INSNS <= UINT16_MAX, "a piece's instructions fit a counter");

/* Four counters of 16 bits, which one addition updates. Only the last two wrap around. */
typedef uint64_t totals;
typedef totals many_totals __attribute__((vector_size(32), aligned(8), may_alias));
typedef uint32_t many_words __attribute__((vector_size(32), aligned(4), may_alias));

enum counter {
	COUNTER_IDS = 0,
	COUNTER_CHANGES = 16,
	COUNTER_SEGMENTS = 32,
	COUNTER_INSNS = 48,
};

/* A position counts the words of the chunk from 1. */
struct matcher {
	uint32_t end;
	uint32_t distance;     /* In words, of the repeat that is still growing; or 0. */
	uint32_t repeat_start; /* In ids, as are the next two. */
	uint32_t repeat_distance;
	uint32_t covered;      /* The end of the last finished repeat. */
	uint32_t resolved_end; /* After the last position for which IS_RESOLVED is set. */
	struct repeats repeats;

	/* Each is a position, below more bits of the hash. */
	uint32_t long_matches[1 << TABLE_BITS];
	uint32_t short_matches[1 << TABLE_BITS];
	uint32_t words[CHUNK_IDS + SPARE_WORDS];
	totals before[CHUNK_IDS + SPARE_WORDS];
	bool is_resolved[CHUNK_IDS]; /* What the resolver has done cannot be repeated. */
	struct stack_changes changes;
};

/* The state of one call of matcher_follow(), which can live in registers. */
struct pass {
	struct matcher *matcher;
	const struct path_table *paths;
	struct stack_log log;
	const uint32_t *next;
	const uint32_t *end;
	size_t at;
	totals totals;
	uint32_t insns;
};

static inline uint32_t count_of(totals all, enum counter counter)
{
	return (uint16_t)(all >> counter);
}

static inline totals totals_of(size_t ids, size_t changes, size_t segments, size_t insns)
{
	return (totals)ids << COUNTER_IDS | (totals)changes << COUNTER_CHANGES |
	       (totals)segments << COUNTER_SEGMENTS | (totals)insns << COUNTER_INSNS;
}

static inline bool is_full(totals all)
{
	return count_of(all, COUNTER_IDS) > FULL_IDS ||
	       count_of(all, COUNTER_CHANGES) > FULL_CHANGES;
}

struct matcher *matcher_create(void)
{
	struct matcher *matcher = calloc(1, sizeof(*matcher));
	if (!matcher)
		return NULL;

	struct bkt_error *error =
		vector_reserve(&matcher->repeats.list, CHUNK_IDS)
			?: vector_reserve(&matcher->repeats.literals, CHUNK_IDS + COPIED_IDS);
	if (error)
		matcher_destroy(TAKE(matcher));
	error_free(error);
	return matcher;
}

void matcher_destroy(struct matcher *matcher)
{
	if (matcher)
		repeats_deinit(&matcher->repeats);
	free(matcher);
}

void matcher_reset(struct matcher *matcher)
{
	matcher->end = 1;
	matcher->distance = 0;
	matcher->covered = 0;
	matcher->before[1] = 0;
	matcher->repeats.list.count = 0;
	matcher->repeats.literals.count = 0;
	memset(matcher->long_matches, 0, sizeof(matcher->long_matches));
	memset(matcher->short_matches, 0, sizeof(matcher->short_matches));
	memset(matcher->is_resolved, false, matcher->resolved_end);
	matcher->resolved_end = 0;
}

bool matcher_is_full(const struct matcher *matcher)
{
	return is_full(matcher->before[matcher->end]);
}

static inline void begin_repeat(struct matcher *matcher, size_t source, size_t at, totals now)
{
	matcher->distance = at - source;
	matcher->repeat_start = count_of(now, COUNTER_IDS);
	matcher->repeat_distance = count_of(now - matcher->before[source], COUNTER_IDS);
}

static inline void end_repeat(struct matcher *matcher, totals now)
{
	uint32_t start = matcher->repeat_start;
	uint32_t end = count_of(now, COUNTER_IDS);

	matcher->distance = 0;
	if (end == start)
		return;
	matcher->repeats.list.items[matcher->repeats.list.count++] =
		(struct repeat){ start - matcher->covered, end - start, matcher->repeat_distance };
	matcher->covered = end;
}

const struct repeats *matcher_repeats(struct matcher *matcher)
{
	if (matcher->distance)
		end_repeat(matcher, matcher->before[matcher->end]);
	return &matcher->repeats;
}

void matcher_add(struct matcher *matcher, uint32_t word, const run_id *ids, size_t count)
{
	size_t at = matcher->end++;
	totals now = matcher->before[at];
	u32_vector *literals = &matcher->repeats.literals;

	if (matcher->distance && (!word || matcher->words[at - matcher->distance] != word))
		end_repeat(matcher, now);
	for (size_t i = 0; i < count && !matcher->distance; i++)
		literals->items[literals->count++] = ids[i];
	matcher->words[at] = word;
	matcher->is_resolved[at] = true;
	matcher->resolved_end = at + 1;
	matcher->before[at + 1] = now + totals_of(count, 0, 0, 0);
}

/* Follows WORD, the next, from its path, which it returns. NULL if it cannot. */
__attribute__((always_inline)) static inline const struct path *
follow_word(struct pass *pass, const struct path *previous, uint32_t word)
{
	const struct path *path = path_table_find(pass->paths, word);
	size_t first = pass->log.count;
	uint32_t segments;

	if (!previous || !path || !stack_log_follow(&pass->log, previous, path, &segments))
		return NULL;
	pass->totals += totals_of(path->count, pass->log.count - first, segments, path->insns);
	pass->insns += path->insns;
	pass->matcher->words[pass->at++] = word;
	pass->matcher->before[pass->at] = pass->totals;
	pass->next++;
	return path;
}

static inline const struct path *last_path(const struct pass *pass)
{
	return path_table_find(pass->paths, pass->matcher->words[pass->at - 1]);
}

/*
 * How many of the next words, up to LIMIT, equal those at SOURCE. It copies them and their totals
 * to the end as it goes, and a few too many. LIMIT is at most their distance.
 */
static inline size_t copy_equal(const struct pass *pass, size_t source, size_t limit)
{
	struct matcher *matcher = pass->matcher;
	totals shift = pass->totals - matcher->before[source];

	for (size_t length = 0;; length += COMPARED_IDS) {
		const many_totals *from = (many_totals *)&matcher->before[source + length + 1];
		many_totals *to = (many_totals *)&matcher->before[pass->at + length + 1];
		const many_words *words = (many_words *)&matcher->words[source + length];
		many_words *new_words = (many_words *)&matcher->words[pass->at + length];
		size_t equal = count_equal(matcher->words + source + length, pass->next + length);

		/* The ring lies in another processor's cache. */
		__builtin_prefetch(pass->next + length + PREFETCHED_WORDS);
#pragma GCC unroll 4
		for (size_t i = 0; i < COMPARED_IDS * sizeof(uint32_t) / sizeof(many_words); i++)
			new_words[i] = words[i];
#pragma GCC unroll 8
		for (size_t i = 0; i < COMPARED_IDS * sizeof(totals) / sizeof(many_totals); i++)
			to[i] = from[i] + shift;
		if (equal < COMPARED_IDS || length + COMPARED_IDS >= limit)
			return MIN(length + equal, limit);
	}
}

static inline size_t changes_in(const totals *before, size_t count)
{
	return count_of(before[count] - before[0], COUNTER_CHANGES);
}

/* How many of COUNT words make no more than LIMIT changes. */
static inline size_t words_within(const totals *before, size_t count, size_t limit)
{
	size_t words = 0;

	for (; count > 1; count -= count / 2)
		words += changes_in(before, words + count / 2) <= limit ? count / 2 : 0;
	return words;
}

static inline bool has_room(totals now, totals added)
{
	return count_of(now, COUNTER_IDS) + count_of(added, COUNTER_IDS) <= FULL_IDS &&
	       count_of(now, COUNTER_CHANGES) + count_of(added, COUNTER_CHANGES) <= FULL_CHANGES;
}

/* Takes the COUNT words that have been copied from SOURCE, or as many of them as it can. */
static inline size_t follow_copied(struct pass *pass, size_t source, size_t count)
{
	const totals *before = pass->matcher->before + source;

	while (!has_room(pass->totals, before[count] - before[0]))
		count /= 2;
	for (;;) {
		size_t wanted = changes_in(before, count);
		size_t made =
			stack_log_repeat(&pass->log, count_of(*before, COUNTER_CHANGES), wanted);

		if (__builtin_expect(made == wanted, true))
			break;
		count = words_within(before, count, made);
	}

	totals added = before[count] - before[0];
	pass->totals += added;
	pass->insns += count_of(added, COUNTER_INSNS);
	pass->at += count;
	pass->next += count;
	return count;
}

/*
 * How many of the COUNT words at SOURCE to copy, which is those before the first that the resolver
 * had. If there are hardly any, following them is quicker.
 */
static inline size_t count_to_copy(const struct matcher *matcher, size_t source, size_t count)
{
	const bool *first = matcher->is_resolved + source;

	if (source >= matcher->resolved_end)
		return count;
	if (first[0] || first[1])
		return 0;

	const bool *resolved = memchr(first, true, count);
	return resolved ? (size_t)(resolved - first) : count;
}

/* Takes words for as long as they go on with the repeat, and then ends that. False if it stops. */
static inline bool follow_repeat(struct pass *pass)
{
	struct matcher *matcher = pass->matcher;
	size_t distance = matcher->distance;

	while (pass->next < pass->end && !is_full(pass->totals)) {
		size_t source = pass->at - distance;
		size_t limit = MIN(MIN(distance, MAX_PIECE), (size_t)(pass->end - pass->next));
		size_t equal;
		size_t taken = 0;

		limit = count_to_copy(matcher, source, limit);
		if (limit) {
			equal = copy_equal(pass, source, limit);
			taken = follow_copied(pass, source, equal);
		} else {
			limit = 1;
			equal = *pass->next == matcher->words[source];
		}
		if (taken < equal) {
			if (!follow_word(pass, last_path(pass),
					 matcher->words[pass->at - distance]))
				return false;
		} else if (equal < limit) {
			end_repeat(matcher, pass->totals);
			return true;
		} else if (equal == distance && distance < MAX_PIECE) {
			/* What has a period has twice that too. */
			distance *= 2;
		}
	}
	return false;
}

/* Notes that the next COUNT words are here. Returns where they may have been before, or 0. */
static inline uint32_t swap_position(const struct pass *pass, uint32_t *table, uint32_t previous,
				     size_t count)
{
	const uint32_t golden_ratio = 0x9e3779b9;
	const unsigned hash_bits = sizeof(uint32_t) * CHAR_BIT;
	uint32_t hash = hash_ids(pass->next, count, hash_bits) + previous * golden_ratio;
	uint32_t *slot = &table[hash >> (hash_bits - TABLE_BITS)];
	uint32_t position = *slot ^ hash << POSITION_BITS;

	*slot = hash << POSITION_BITS | pass->at;
	return position < pass->at ? position : 0;
}

/*
 * Begins a repeat if the next words seem to have been seen before. The word before them must be
 * the same too, as the first step depends on it. Where no short match is, no long one is.
 */
static inline bool find_repeat(struct pass *pass)
{
	struct matcher *matcher = pass->matcher;
	uint32_t previous = matcher->words[pass->at - 1];
	uint32_t source = swap_position(pass, matcher->short_matches, previous, SHORT_MATCH);

	if (!source)
		return false;
	source = swap_position(pass, matcher->long_matches, previous, LONG_MATCH) ?: source;
	if (matcher->words[source - 1] != previous)
		return false;
	begin_repeat(matcher, source, pass->at, pass->totals);
	return true;
}

static inline void follow_words(struct pass *pass)
{
	u32_vector *literals = &pass->matcher->repeats.literals;
	const struct path *path = NULL;

	while (pass->next < pass->end && !is_full(pass->totals)) {
		if (pass->matcher->distance || find_repeat(pass)) {
			if (!follow_repeat(pass))
				return;
			path = NULL;
			continue;
		}
		__builtin_prefetch(pass->next + PREFETCHED_WORDS);
		path_table_prefetch(pass->paths, pass->next[SOON], pass->next[2 * SOON]);
		path = follow_word(pass, path ?: last_path(pass), *pass->next);
		if (!path)
			return;
		literals->count =
			path_copy_ids(path, literals->items + literals->count) - literals->items;
	}
}

__attribute__((flatten)) static struct pass follow_without_avx2(struct pass start)
{
	struct pass pass = start;

	follow_words(&pass);
	return pass;
}

USES_AVX2 static struct pass follow_with_avx2(struct pass start)
{
	struct pass pass = start;

	follow_words(&pass);
	return pass;
}

size_t matcher_follow(struct matcher *matcher, struct resolver *resolver,
		      const struct path_table *paths, const uint32_t *words, size_t count,
		      struct followed_ids *ret)
{
	totals start = matcher->before[matcher->end];
	struct activation *top = vector_last(&resolver->stack);
	struct pass pass = {
		.matcher = matcher,
		.paths = paths,
		.log = { &matcher->changes, count_of(start, COUNTER_CHANGES),
			 resolver->runs->summaries.items, top, top },
		.next = words,
		.end = words + count,
		.at = matcher->end,
		.totals = start,
	};

	pass = has_avx2() ? follow_with_avx2(pass) : follow_without_avx2(pass);
	matcher->end = pass.at;
	*ret = (struct followed_ids){
		.ids = count_of(pass.totals - start, COUNTER_IDS),
		.insns = pass.insns,
		.segments = count_of(pass.totals - start, COUNTER_SEGMENTS),
	};
	if (ret->ids) {
		const struct path *last = last_path(&pass);

		follow_finish(resolver, pass.log.top, pass.log.lowest, last->ids[last->count - 1],
			      ret);
	}
	return pass.next - words;
}
