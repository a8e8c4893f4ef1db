/* The inside of histories and of the store that they share. Only for replay/. */
#ifndef BACKTRAIL_HISTORY_STORE_STORE_H
#define BACKTRAIL_HISTORY_STORE_STORE_H

#include <sys/queue.h>

#include "replay/history/calls/resolver.h"
#include "replay/history/history.h"
#include "replay/history/store/matcher.h"
#include "replay/history/store/packer.h"
#include "replay/history/store/view.h"

enum {
	CACHED_VIEWS = 6,
	MATCHERS = 4,
};

/* A finished chunk. It is with the packer, in memory, in the store's file, or lost. */
struct chunk {
	struct chunk_header header;
	struct history *history;
	struct packed_chunk packed; /* BYTES is NULL unless it is in memory. */
	uint64_t file_offset;       /* Of the packed bytes, or 0. */
	uint32_t checksum;          /* Of the bytes there. */
	bool packing;
	bool damaged;
	TAILQ_ENTRY(chunk) by_age; /* While it is in memory. */
};

/* A caller from before the history began, found by a return to ID at instruction NUMBER. */
struct late_caller {
	uint64_t number;
	run_id id; /* 0 for an exec: those after it are not callers of what came before. */
};

/* The NUMBER of one from history_set_first_callers(). Its id is a note at the return address. */
#define NEVER_RETURNED_TO UINT64_MAX

struct cached_view {
	const struct chunk_header *key; /* NULL if it is free. */
	uint64_t last_use;
	struct view view;
	struct chunk_buffer buffer;
};

/* Takes finished chunks, in order, to the store's file. It sets file_offset for each it took. */
struct chunk_sink {
	void (*take)(void *context, struct chunk *chunk);
	/* Takes the end of a HISTORY that is about to be freed. False if it could not. */
	bool (*take_rest)(void *context, struct history *history);
	uint64_t (*size)(void *context); /* The memory that the sink holds. */
	uint64_t records;                /* How many it has written. SIZE grows with them. */
	void *context;
};

/* A matcher is too large for each thread to have one, so it is lent for one chunk at a time. */
struct matcher_lease {
	struct matcher *matcher; /* NULL until it is needed. */
	struct history *holder;
	uint64_t start; /* By the store's clock. */
	uint64_t paths; /* The serial number of the table that its words are from. */
};

struct history_store {
	struct run_table *runs;
	const struct observer *observer;
	struct packer packer;
	struct chunk_codec codec;
	struct cached_view views[CACHED_VIEWS];
	uint64_t clock;
	TAILQ_HEAD(, chunk) in_memory; /* Oldest first. */
	uint64_t memory_used;
	uint64_t overhead; /* What else counts against the limit. */
	uint64_t memory_limit;
	bool told_of_limit;
	bool has_time_to_spare;
	size_t cores; /* Those that a live source may use, or 0 without one. */
	int file;     /* Or -1. The store closes it. */
	byte_vector file_bytes;
	struct chunk_sink sink;
	u32_vector scratch_ids;
	struct suspended_calls suspended_calls;
	struct matcher_lease leases[MATCHERS];
};

/*
 * A history's chunks are its finished ones, then the open one, then one that holds the instruction
 * at the end position, or nothing. A chunk index counts through all of them.
 */
struct history {
	struct history_store *store;
	uint32_t thread_id;
	VECTOR(struct chunk *) chunks;
	size_t dropped_chunks;  /* Items at the front of CHUNKS that are gone. */
	activation_vector base; /* The activations that only dropped chunks had. */
	VECTOR(struct late_caller) late_callers;
	bool has_dropped_callers;
	struct timestamps timestamps;

	struct chunk_header open;
	u32_vector ids;
	struct matcher_lease *lease; /* Or NULL. Its matcher has the ids, and IDS is empty. */
	run_id last_id;
	u32_vector corrections;
	uint32_t corrected_index;
	size_t batch;                  /* How many ids to try to follow at once. */
	activation_vector entry_stack; /* The whole stack on entry to the open chunk. */
	uint32_t lowest_depth;         /* Of the stack, in the open chunk. */
	uint32_t lowest_depth_before;  /* The same for the chunk before it. */
	struct resolver resolver;

	run_id next; /* At the end position, or 0. */
	bool end_is_resolved;
	bool next_is_late_caller;
	struct chunk_header end;
	u32_vector end_corrections;
	struct chunk *saved_end; /* In place of END, in a history from a file. */
	bool read_only;

	uint64_t first;
	uint64_t insn_limit;
	uint64_t generation;
	uint64_t stored_bytes;
	enum history_loss loss;
	size_t chunk_hint;
	struct history_stats stats; /* Valid while STATS_ARE_FRESH. */
	bool stats_are_fresh;
};

MUST_CHECK struct bkt_error *store_create(struct run_table *runs, const struct observer *observer,
					  struct history_store **ret);
void store_destroy(struct history_store *store);

/* Queues CHUNK for packing. It takes the ids and corrections of its history's open chunk. */
MUST_CHECK struct bkt_error *store_submit(struct history_store *store, struct chunk *chunk);

/* Waits until no chunk is with the packer. */
MUST_CHECK struct bkt_error *store_finish_packing(struct history_store *store);

/* Drops the oldest chunks until the store is within its memory limit. */
MUST_CHECK struct bkt_error *store_enforce_limit(struct history_store *store);

/* Drops the oldest chunks, with a notice, until they take no more than BYTES. */
MUST_CHECK struct bkt_error *store_drop_down_to(struct history_store *store, uint64_t bytes);

/* Offers CHUNK to the sink, and frees its bytes if they are then in the file. */
void store_offer_to_sink(struct history_store *store, struct chunk *chunk);

void store_free_chunk(struct history_store *store, struct chunk *chunk);

/* CHUNK's bytes, valid until the next call. Damage gives BKT_ERROR_BAD_DATA. */
MUST_CHECK struct bkt_error *store_read_packed(struct history_store *store, struct chunk *chunk,
					       bool filter_only, struct packed_chunk *ret);

MUST_CHECK struct bkt_error *store_unpack(struct history_store *store, struct chunk *chunk,
					  struct chunk_buffer *ret);

/* If ERROR means that CHUNK is damaged, marks it so and frees ERROR. Returns any other error. */
MUST_CHECK struct bkt_error *store_note_damage(struct history_store *store, struct chunk *chunk,
					       struct bkt_error *error);

/* The cache entry for KEY. It lasts until CACHED_VIEWS - 1 others have been asked for. */
struct cached_view *store_cached_view(struct history_store *store, const struct chunk_header *key);
bool store_has_view(const struct history_store *store, const struct chunk_header *key);
void store_forget_view(struct history_store *store, const struct chunk_header *key);

/* In history.c. */
MUST_CHECK struct bkt_error *history_seal(struct history *history);
MUST_CHECK struct bkt_error *history_drop_oldest(struct history *history, enum history_loss why);
MUST_CHECK struct bkt_error *history_enforce_insn_limit(struct history *history);

/* The depth from which a chunk must keep the stack on entry. */
uint32_t history_kept_from(uint32_t depth, uint32_t lowest_depth);

/* In append.c. Makes the last chunk's header and corrections valid. */
MUST_CHECK struct bkt_error *history_resolve_end(struct history *history);

MUST_CHECK struct bkt_error *history_forget_end(struct history *history);

/* Makes room for COUNT more activations. */
MUST_CHECK struct bkt_error *history_reserve_stack(struct history *history, size_t count);

/* Does all for IDS but store them. The open chunk's header says how far it got. */
MUST_CHECK struct bkt_error *history_follow(struct history *history, const run_id *ids,
					    size_t count);
void history_note_followed(struct history *history, const struct followed_ids *followed);

/* Whether the default rules may be tried on the next id, without the resolver. */
static inline bool history_can_follow(const struct history *history)
{
	return history->open.ids && history->last_id == history->resolver.origin &&
	       !history->resolver.has_just_resumed;
}

/* In append_words.c. If a matcher has the open chunk, moves its ids to the history. */
MUST_CHECK struct bkt_error *history_expand_open_chunk(struct history *history);
void history_release_matcher(struct history *history);

/* In first_callers.c. */
void history_forget_first_callers(struct history *history);

/* In lookup.c. */
static inline size_t history_open_index(const struct history *history)
{
	return history->chunks.count - history->dropped_chunks;
}

static inline size_t history_end_index(const struct history *history)
{
	return history_open_index(history) + 1;
}

static inline uint64_t history_end(const struct history *history)
{
	return history->open.first + history->open.insns;
}

/* The finished chunk at INDEX, or NULL. */
struct chunk *history_chunk(const struct history *history, size_t index);
const struct chunk_header *history_header(const struct history *history, size_t index);

/* Of the last chunk, or of the open one once that is expanded. */
struct chunk_content history_live_content(const struct history *history, size_t index);

/* The chunk that holds instruction NUMBER. */
size_t history_find_chunk(struct history *history, uint64_t number);

/* The first chunk that can hold instruction NUMBER or an event just before it. */
size_t history_first_chunk_for(struct history *history, uint64_t number);

/* The chunk in which segment NUMBER begins, or the first if that has been dropped. */
size_t history_find_segment_chunk(const struct history *history, uint64_t number);

MUST_CHECK struct bkt_error *history_view(struct history *history, size_t index, struct view **ret);

/* What every number of a damaged chunk reads as. */
struct mark damaged_chunk_mark(void);

#endif
