#include "replay/history/store/matcher.h"

#include "replay/base/avx2.h"
#include "replay/history/calls/stack_log.h"
#include "replay/history/id_strings.h"
#include "replay/history/store/chunk.h"

enum {
	/* Long matches are tried first, as each match costs far more than a word in it does. */
	LONG_MATCH = 16,
	SHORT_MATCH = 4,
	/* After a chunk with more repeats than this, a search for long ones does not pay. */
	FEW_REPEATS = 1024,
	TABLE_BITS = 12,
	POSITION_BITS = 16,
	/* The instructions of so many words can be counted in 16 bits. */
	COUNTED_WORDS = 256,
	/* Words are read in pieces. The rest of one that stops is wasted, so their size adapts. */
	SHORTEST_PIECE = 16,
	LONGEST_PIECE = 4096,
	/* A chunk is full when the longest path might not fit. */
	FULL_IDS = CHUNK_IDS - 1 - MAX_PATH_INSNS,
	FULL_CHANGES = MAX_STACK_CHANGES - MAX_PATH_CHANGES,
	/* A piece is copied before it is known to fit. */
	SPARE_WORDS = LONGEST_PIECE + 2 * COMPARED_IDS,
	SOON = 5, /* In words, for prefetching paths. */
};

/* It follows the words of a piece. As it has no path and matches nothing, it ends any loop. */
#define END_WORD UINT32_MAX
/* What the resolver has done cannot be repeated, so this takes the place of its words. */
#define RESOLVED_WORD (END_WORD - 1)
/* A damaged ring may hold anything. No word from here up has a path. */
#define HIGHEST_WORD (RESOLVED_WORD - 1)

_Static_assert(COUNTED_WORDS *MAX_PATH_INSNS <= UINT16_MAX, "their instructions fit a counter");

/* Four counters of 16 bits, which one addition updates. Only the last wraps around. */
typedef uint64_t totals;
typedef totals many_totals __attribute__((vector_size(32), aligned(8), may_alias));

enum counter {
	COUNTER_IDS = 0,
	COUNTER_CHANGES = 16,
	COUNTER_SEGMENTS = 32,
	COUNTER_INSNS = 48,
};

/* A position counts the words of the chunk from 1. */
struct matcher {
	size_t end;
	size_t distance; /* In words, of the last repeat; or 0 if that cannot go on. */
	size_t covered;  /* In ids, the end of the last repeat. */
	size_t piece;    /* How many words to read next. */
	bool seeks_long_matches;
	struct repeats repeats;

	/* Each is a position, below more bits of the hash. */
	uint32_t long_matches[1 << TABLE_BITS];
	uint32_t short_matches[1 << TABLE_BITS];
	uint32_t words[CHUNK_IDS + SPARE_WORDS];
	uint32_t resolved_words[CHUNK_IDS]; /* Where WORDS has RESOLVED_WORD. */
	totals before[CHUNK_IDS + SPARE_WORDS];
	struct stack_changes changes;
};

/* The state of one pass over some words, which can live in registers. */
struct pass {
	struct matcher *matcher;
	const struct path_table *paths;
	struct stack_log log;
	size_t at;
	totals totals;
	/* The ring lies in another processor's cache. For a position, the next piece's word. */
	uintptr_t ahead;
};

static inline size_t count_of(totals all, enum counter counter)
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
	matcher->piece = SHORTEST_PIECE;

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
	matcher->seeks_long_matches = matcher->repeats.list.count <= FEW_REPEATS;
	matcher->repeats.list.count = 0;
	matcher->repeats.literals.count = 0;
	memset(matcher->long_matches, 0, sizeof(matcher->long_matches));
	memset(matcher->short_matches, 0, sizeof(matcher->short_matches));
}

bool matcher_is_full(const struct matcher *matcher)
{
	return is_full(matcher->before[matcher->end]);
}

const struct repeats *matcher_repeats(const struct matcher *matcher)
{
	return &matcher->repeats;
}

static inline uint32_t word_at(const struct matcher *matcher, size_t at)
{
	return matcher->words[at] == RESOLVED_WORD ? matcher->resolved_words[at]
						   : matcher->words[at];
}

static inline bool ends_with_repeat(const struct matcher *matcher, totals now)
{
	return matcher->distance && matcher->covered == count_of(now, COUNTER_IDS);
}

static inline void extend_repeat(struct matcher *matcher, totals now)
{
	vector_last(&matcher->repeats.list)->length +=
		count_of(now, COUNTER_IDS) - matcher->covered;
	matcher->covered = count_of(now, COUNTER_IDS);
}

void matcher_add(struct matcher *matcher, uint32_t word, const run_id *ids, size_t count)
{
	size_t at = matcher->end;
	u32_vector *literals = &matcher->repeats.literals;

	matcher->words[at] = RESOLVED_WORD;
	matcher->resolved_words[at] = word;
	matcher->before[at + 1] = matcher->before[at] + totals_of(count, 0, 0, 0);
	if (word && ends_with_repeat(matcher, matcher->before[at]) &&
	    word_at(matcher, at - matcher->distance) == word) {
		extend_repeat(matcher, matcher->before[at + 1]);
	} else {
		memcpy(literals->items + literals->count, ids, count * sizeof(*ids));
		literals->count += count;
	}
	matcher->end++;
}

/* Takes the next word as a literal, and returns its path. NULL if it cannot. */
__attribute__((always_inline)) static inline const struct path *
follow_literal(struct pass *pass, const struct path *previous)
{
	struct matcher *matcher = pass->matcher;
	u32_vector *literals = &matcher->repeats.literals;
	const uint32_t *word = &matcher->words[pass->at];
	const struct path *path = path_table_find(pass->paths, *word);
	size_t first = pass->log.count;
	bool begins_segment;

	path_table_prefetch(pass->paths, word[SOON], word[2 * SOON]);
	if (!previous || !path || !stack_log_follow(&pass->log, previous, path, &begins_segment))
		return NULL;
	pass->totals += totals_of(path->count, pass->log.count - first,
				  path->segments + begins_segment, path->insns);
	matcher->before[++pass->at] = pass->totals;
	literals->count = path_copy_ids(path, literals->items + literals->count) - literals->items;
	return path;
}

/*
 * How many of the next words, up to DISTANCE, equal those DISTANCE before. It copies their totals
 * as it goes, and a few too many.
 */
static inline size_t copy_equal(const struct pass *pass, size_t distance)
{
	struct matcher *matcher = pass->matcher;
	size_t source = pass->at - distance;
	totals shift = pass->totals - matcher->before[source];

	for (size_t from = source, to = pass->at;; from += COMPARED_IDS, to += COMPARED_IDS) {
		const many_totals *old = (many_totals *)&matcher->before[from + 1];
		many_totals *new = (many_totals *)&matcher->before[to + 1];
		size_t equal = count_equal(matcher->words + from, matcher->words + to);

		__builtin_prefetch((void *)(pass->ahead + to * sizeof(uint32_t)), 0, 2);
#pragma GCC unroll 8
		for (size_t i = 0; i < COMPARED_IDS * sizeof(totals) / sizeof(many_totals); i++)
			new[i] = old[i] + shift;
		if (equal < COMPARED_IDS || from + COMPARED_IDS >= pass->at)
			return MIN(from + equal, pass->at) - source;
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
	return count_of(now, COUNTER_IDS) + count_of(added, COUNTER_IDS) < CHUNK_IDS &&
	       count_of(now, COUNTER_CHANGES) + count_of(added, COUNTER_CHANGES) <=
		       MAX_STACK_CHANGES;
}

/* Takes the COUNT words that have been copied from SOURCE, or as many of them as it can. */
static inline size_t follow_copied(struct pass *pass, size_t source, size_t count)
{
	const totals *before = pass->matcher->before + source;

	while (__builtin_expect(!has_room(pass->totals, before[count] - before[0]), false))
		count /= 2;
	for (;;) {
		size_t wanted = changes_in(before, count);
		size_t made =
			stack_log_repeat(&pass->log, count_of(*before, COUNTER_CHANGES), wanted);

		if (__builtin_expect(made == wanted, true))
			break;
		count = words_within(before, count, made);
	}
	pass->totals += before[count] - before[0];
	pass->at += count;
	return count;
}

/* Takes words for as long as they equal those DISTANCE before, and fit the stack and the chunk. */
static inline void copy_words(struct pass *pass, size_t distance)
{
	for (;;) {
		size_t equal = copy_equal(pass, distance);
		size_t taken = follow_copied(pass, pass->at - distance, equal);

		if (__builtin_expect(taken == equal && equal < distance, true) || !taken)
			return;
		/* What has a period has twice that too. */
		if (taken == distance)
			distance *= 2;
	}
}

/* Returns whether there was anything to repeat at SOURCE. */
static inline bool follow_repeat(struct pass *pass, size_t source)
{
	struct matcher *matcher = pass->matcher;
	size_t distance = pass->at - source;
	size_t start = count_of(pass->totals, COUNTER_IDS);

	copy_words(pass, distance);

	size_t end = count_of(pass->totals, COUNTER_IDS);
	if (__builtin_expect(end == start, false))
		return false;
	matcher->repeats.list.items[matcher->repeats.list.count++] =
		(struct repeat){ start - matcher->covered, end - start,
				 start - matcher->before[source] };
	matcher->covered = end;
	matcher->distance = distance;
	return true;
}

/* Notes that the next COUNT words are here. An earlier position is where they may have been. */
static inline size_t swap_position(const struct pass *pass, uint32_t *table, size_t count)
{
	const uint32_t golden_ratio = 0x9e3779b9;
	const unsigned hash_bits = sizeof(*table) * CHAR_BIT;
	const uint32_t *words = pass->matcher->words + pass->at;
	uint32_t hash = hash_ids(words, count, hash_bits) + words[-1] * golden_ratio;
	uint32_t *slot = &table[hash >> (hash_bits - TABLE_BITS)];
	uint32_t check = hash << POSITION_BITS;
	uint32_t position = *slot ^ check;

	*slot = check | pass->at;
	return position;
}

/*
 * Whether the next words seem to have been seen before. The word before them must be the same too,
 * as the first step depends on it. Where no short match is, no long one is.
 */
static inline bool find_repeat(const struct pass *pass, size_t *ret)
{
	struct matcher *matcher = pass->matcher;
	size_t source = swap_position(pass, matcher->short_matches, SHORT_MATCH);

	if (source >= pass->at)
		return false;
	if (matcher->seeks_long_matches) {
		size_t better = swap_position(pass, matcher->long_matches, LONG_MATCH);

		source = better < pass->at ? better : source;
	}

	uint32_t previous = matcher->words[pass->at - 1];
	*ret = source;
	return source && previous != RESOLVED_WORD && matcher->words[source - 1] == previous;
}

/* The compiler does the inner loop all at once. */
static inline void read_words(uint32_t *restrict to, const uint32_t *restrict words, size_t count)
{
	size_t done = 0;

	for (; done + COMPARED_IDS <= count; done += COMPARED_IDS) {
#pragma GCC unroll 16
		for (size_t i = 0; i < COMPARED_IDS; i++)
			to[done + i] = MIN(words[done + i], HIGHEST_WORD);
	}
	for (; done < count; done++)
		to[done] = MIN(words[done], HIGHEST_WORD);
	to[count] = END_WORD;
}

static inline void follow_words(struct pass *pass)
{
	struct matcher *matcher = pass->matcher;
	const struct path *path = NULL;

	if (ends_with_repeat(matcher, pass->totals)) {
		copy_words(pass, matcher->distance);
		extend_repeat(matcher, pass->totals);
	}
	while (!is_full(pass->totals)) {
		size_t source;

		if (find_repeat(pass, &source) && follow_repeat(pass, source)) {
			path = NULL;
			continue;
		}
		path = path ?: path_table_find(pass->paths, word_at(matcher, pass->at - 1));
		path = follow_literal(pass, path);
		if (!path)
			return;
	}
}

static inline void follow_pieces(struct pass *pass, const uint32_t *words, size_t count)
{
	struct matcher *matcher = pass->matcher;

	for (size_t done = 0; done < count;) {
		size_t piece = MIN(count - done, matcher->piece);
		size_t start = pass->at;

		read_words(matcher->words + start, words + done, piece);
		pass->ahead = (uintptr_t)(words + done + piece) - start * sizeof(*words);
		follow_words(pass);

		size_t taken = pass->at - start;
		if (taken == matcher->piece || (taken < piece && !is_full(pass->totals)))
			matcher->piece = MIN(MAX(2 * taken, SHORTEST_PIECE), LONGEST_PIECE);
		if (taken < piece)
			return;
		done += piece;
	}
}

__attribute__((flatten)) static struct pass follow_without_avx2(struct pass start,
								const uint32_t *words, size_t count)
{
	struct pass pass = start;

	follow_pieces(&pass, words, count);
	return pass;
}

USES_AVX2 static struct pass follow_with_avx2(struct pass start, const uint32_t *words,
					      size_t count)
{
	struct pass pass = start;

	follow_pieces(&pass, words, count);
	return pass;
}

static uint32_t insns_between(const totals *before, size_t start, size_t end)
{
	uint32_t insns = 0;

	for (size_t at = start; at < end; at += COUNTED_WORDS)
		insns += count_of(before[MIN(at + COUNTED_WORDS, end)] - before[at], COUNTER_INSNS);
	return insns;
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
		.at = matcher->end,
		.totals = start,
	};

	pass = (has_avx2() ? follow_with_avx2 : follow_without_avx2)(pass, words, count);

	size_t taken = pass.at - matcher->end;
	matcher->end = pass.at;
	*ret = (struct followed_ids){
		.ids = count_of(pass.totals - start, COUNTER_IDS),
		.insns = insns_between(matcher->before, pass.at - taken, pass.at),
		.segments = count_of(pass.totals - start, COUNTER_SEGMENTS),
	};
	if (taken) {
		const struct path *last = path_table_find(paths, matcher->words[pass.at - 1]);

		follow_finish(resolver, pass.log.top, pass.log.lowest, last->ids[last->count - 1],
			      ret);
	}
	return taken;
}
