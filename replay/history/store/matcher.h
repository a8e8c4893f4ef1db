/*
 * Builds an open chunk from words, without making its ids. Where the words repeat earlier ones,
 * that gives the chunk's repeat, its counts and the changes of the call stack all at once. Only the
 * other words are looked up.
 */
#ifndef BACKTRAIL_HISTORY_STORE_MATCHER_H
#define BACKTRAIL_HISTORY_STORE_MATCHER_H

#include "replay/history/calls/follow.h"
#include "replay/history/calls/path.h"
#include "replay/history/store/repeats.h"

struct matcher;

/* NULL if there is no memory. */
struct matcher *matcher_create(void);
void matcher_destroy(struct matcher *matcher);

/* Begins a chunk. */
void matcher_reset(struct matcher *matcher);

/* Whether the chunk must end before another word. */
bool matcher_is_full(const struct matcher *matcher);

/*
 * Takes WORDS while the default rules hold and there is room, and returns how many. The last id
 * so far is the resolver's origin, and the
 * stack has room for an activation for each id that the chunk can hold.
 */
size_t matcher_follow(struct matcher *matcher, struct resolver *resolver,
		      const struct path_table *paths, const uint32_t *words, size_t count,
		      struct followed_ids *ret);

/* Adds WORD, whose IDS the caller has followed. Word 0 matches nothing. */
void matcher_add(struct matcher *matcher, uint32_t word, const run_id *ids, size_t count);

/* Those of the whole chunk so far. They last until the next change. */
const struct repeats *matcher_repeats(const struct matcher *matcher);

#endif
