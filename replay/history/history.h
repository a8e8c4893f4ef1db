/*
 * One thread's runs, gaps and events. Instructions and segments are numbered from 1. After the
 * last instruction comes the end position: the instruction that runs next, if that is known.
 */
#ifndef BACKTRAIL_HISTORY_HISTORY_H
#define BACKTRAIL_HISTORY_HISTORY_H

#include "replay/history/run.h"
#include "replay/history/timestamps.h"

struct history;
struct path_table;

/* What the histories of one trace share: the run table, compression and a memory limit. */
struct history_store;

/* Why a history does not go back to the start of recording. */
enum history_loss {
	HISTORY_WHOLE,
	HISTORY_OVERFLOWED,
	HISTORY_INSN_LIMIT,
	HISTORY_MEMORY_LIMIT,
};

struct return_address {
	uint64_t address;
	mapping_id mapping;
};

struct history_stats {
	uint64_t first; /* The lowest instruction number that is kept. */
	uint64_t end;   /* The end position: one more than the highest recorded number. */
	uint64_t first_segment;
	uint64_t end_segment; /* One more than that of the last recorded instruction. */
	uint64_t gaps;        /* Among the numbers kept. */
	uint64_t unreadable;  /* Further numbers that gaps cover, in a damaged file. */
	int64_t lowest_level;
	uint64_t stored_bytes;
	uint64_t generation; /* Grows each time the history is renumbered. */
	enum history_loss loss;
};

MUST_CHECK struct bkt_error *history_create(struct history_store *store, struct history **ret);
void history_destroy(struct history *history);

/* Adds IDS to the end, and forgets what history_set_next() said. */
MUST_CHECK struct bkt_error *history_append(struct history *history, const run_id *ids,
					    size_t count);

/*
 * The same for WORDS that stand for ids, which is much faster. A word is one that PATHS has, or an
 * id with RUN_ID_LIMIT added. It stops at any other, and says how many it took.
 */
MUST_CHECK struct bkt_error *history_append_words(struct history *history, struct path_table *paths,
						  const uint32_t *words, size_t count, size_t *ret);

/* TEXT tells the user why trace is missing. */
MUST_CHECK struct bkt_error *history_append_gap(struct history *history, enum gap_reason reason,
						const char *text);

/* Drops everything, after an overflow: what is appended next is numbered from 1. */
void history_restart(struct history *history);

/*
 * Says what runs next, as a run of one instruction. If the code there cannot be read, its size
 * is 0.
 */
MUST_CHECK struct bkt_error *history_set_next(struct history *history, const struct run *next);

/*
 * Says where the calls that were in progress at instruction 1 return to, innermost first.
 * Backtraces then go on with those that were never returned to, unless the history has lost its
 * start or does not agree. It holds until the next append or history_set_next().
 */
MUST_CHECK struct bkt_error *history_set_first_callers(struct history *history,
						       const struct return_address *callers,
						       size_t count);

/* At TIME, the thread was OFFSET instructions past the end position. */
MUST_CHECK struct bkt_error *history_add_timestamp(struct history *history, int64_t offset,
						   int64_t time);
const struct timestamps *history_timestamps(const struct history *history);

/* Whether it or another thread's has switched stacks: its backtraces then depend on them all. */
bool history_has_coroutines(const struct history *history);

/* Coroutines may have been suspended before HISTORY began. */
void history_note_earlier_coroutines(struct history *history);

/* Nothing will be appended for a long time: gives back working memory. */
MUST_CHECK struct bkt_error *history_compact(struct history *history);

/*
 * A caller that keeps up with its source compresses chunks itself, for all histories of the store.
 * Another thread might take the program's core. With no core to spare, they are compressed less.
 */
void history_set_time_to_spare(struct history *history, bool has_time);

/* Keeps only the newest LIMIT instructions, without renumbering. 0 keeps all. */
void history_set_insn_limit(struct history *history, uint64_t limit);

/* Keeps only the instructions from NUMBER on, without renumbering. */
MUST_CHECK struct bkt_error *history_drop_before(struct history *history, uint64_t number);

struct history_stats history_stats(struct history *history);

/* Its END alone, which is much cheaper. */
uint64_t history_end_number(const struct history *history);

static inline bool history_is_empty(struct history *history)
{
	struct history_stats stats = history_stats(history);

	return stats.first == stats.end;
}

#endif
