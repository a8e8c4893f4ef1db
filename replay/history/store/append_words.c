/* Adding words to a history: through a matcher if its open chunk has one, or else as ids. */
#include "replay/history/store/store.h"

#include <assert.h>

enum {
	/* Few enough to stay in the processor's cache until they are appended. */
	EXPANDED_IDS = 4096,
	/* The ids of a path may each need a long correction. */
	FULL_CORRECTION_WORDS = CHUNK_CORRECTION_WORDS / 2,
	/* Such a chunk compresses nearly as well as a full one. */
	WORTH_SEALING_IDS = CHUNK_IDS / 4,
};

void history_release_matcher(struct history *history)
{
	if (history->lease)
		TAKE(history->lease)->holder = NULL;
}

struct bkt_error *history_expand_open_chunk(struct history *history)
{
	if (!history->lease)
		return NULL;
	TRY(vector_reserve(&history->ids, history->open.ids));
	history->ids.count = history->open.ids;

	bool is_whole = repeats_expand(matcher_repeats(history->lease->matcher), history->ids.items,
				       history->ids.count);
	assert(is_whole);
	history_release_matcher(history);
	return NULL;
}

/* Of many busy threads, those that wait for their turn then hold no ids. */
static struct bkt_error *end_lease(struct history *holder)
{
	if (holder->open.ids >= WORTH_SEALING_IDS)
		TRY(history_seal(holder));
	return history_expand_open_chunk(holder);
}

/* The open chunk is empty. Without memory for a matcher we are only slower. */
static struct bkt_error *take_matcher(struct history *history, struct path_table *paths)
{
	struct history_store *store = history->store;
	struct matcher_lease *lease = store->leases;

	for (size_t i = 1; i < MATCHERS && lease->holder; i++) {
		if (!store->leases[i].holder || store->leases[i].start < lease->start)
			lease = &store->leases[i];
	}
	if (lease->holder)
		TRY(end_lease(lease->holder));
	lease->matcher = lease->matcher ?: matcher_create();
	if (!lease->matcher)
		return NULL;

	matcher_reset(lease->matcher);
	lease->holder = history;
	lease->start = ++store->clock;
	lease->paths = paths->serial = paths->serial ?: store->clock;
	history->lease = lease;
	vector_deinit(&history->ids);
	return NULL;
}

static bool is_run_word(const struct history *history, uint32_t word)
{
	return word > RUN_ID_LIMIT && word - RUN_ID_LIMIT < run_table_end(history->store->runs);
}

/* Adds to *TAKEN, unless the word is unknown. */
static struct bkt_error *resolve_word(struct history *history, const struct path_table *paths,
				      uint32_t word, size_t *taken)
{
	const struct path *path = path_table_find(paths, word);
	run_id only = word - RUN_ID_LIMIT;
	const run_id *ids = path ? path->ids : &only;
	uint32_t before = history->open.ids;

	if (!path && !is_run_word(history, word))
		return NULL;

	struct bkt_error *error = history_follow(history, ids, path ? path->count : 1);
	if (history->open.ids > before)
		matcher_add(history->lease->matcher, error ? 0 : word, ids,
			    history->open.ids - before);
	++*taken;
	return error;
}

static bool is_full(const struct history *history)
{
	return history->corrections.count >= FULL_CORRECTION_WORDS ||
	       (history->lease ? matcher_is_full(history->lease->matcher)
			       : history->open.ids > CHUNK_IDS - MAX_PATH_INSNS);
}

static struct bkt_error *match_some(struct history *history, const struct path_table *paths,
				    const uint32_t *words, size_t count, size_t *taken)
{
	struct followed_ids followed;

	TRY(history_reserve_stack(history, CHUNK_IDS));
	if (history_can_follow(history)) {
		*taken = matcher_follow(history->lease->matcher, &history->resolver, paths, words,
					count, &followed);
		history_note_followed(history, &followed);
	}
	if (*taken == count || is_full(history))
		return NULL;
	return resolve_word(history, paths, words[*taken], taken);
}

static struct bkt_error *expand_some(struct history *history, const struct path_table *paths,
				     const uint32_t *words, size_t count, size_t *taken)
{
	run_id ids[EXPANDED_IDS + COPIED_IDS];
	const run_id *full =
		ids + MIN(EXPANDED_IDS, CHUNK_IDS - history->open.ids) - MAX_PATH_INSNS;
	run_id *end = ids;
	size_t done = 0;

	for (; done < count && end <= full; done++) {
		uint32_t word = words[done];
		const struct path *path = path_table_find(paths, word);

		if (path)
			end = path_copy_ids(path, end);
		else if (is_run_word(history, word))
			*end++ = word - RUN_ID_LIMIT;
		else
			break;
	}
	*taken = done;
	return history_append(history, ids, end - ids);
}

struct bkt_error *history_append_words(struct history *history, struct path_table *paths,
				       const uint32_t *words, size_t count, size_t *ret)
{
	size_t done = 0;

	TRY(history_forget_end(history));
	if (history->lease && history->lease->paths != paths->serial)
		TRY(history_expand_open_chunk(history));
	while (done < count) {
		size_t taken = 0;

		if (is_full(history)) {
			TRY(history_seal(history));
			TRY(history_enforce_insn_limit(history));
		}
		if (!history->open.ids && !history->lease && history->open.first > 1)
			TRY(take_matcher(history, paths));
		TRY((history->lease ? match_some : expand_some)(history, paths, words + done,
								count - done, &taken));
		if (!taken && !is_full(history))
			break;
		done += taken;
	}
	*ret = done;
	return history_enforce_insn_limit(history);
}
