/* The inside of the run table, for the history's inner loops and for .trail files. */
#ifndef BACKTRAIL_HISTORY_RUN_PRIVATE_H
#define BACKTRAIL_HISTORY_RUN_PRIVATE_H

#include "replay/base/hash_map.h"
#include "replay/history/role.h"
#include "replay/history/run.h"

enum {
	MAX_RUN_INSNS = 255
};

/* The first two are saved in .trail files. */
enum run_flag {
	RUN_STARTS_FUNCTION = 1 << 0,
	RUN_UNNAMED = 1 << 1,
	RUN_MARK = 1 << 2,
	RUN_WATCH_ENTRY = 1 << 3, /* The resolver must see how this run is reached. */
	RUN_WATCH_EXIT = 1 << 4,  /* The resolver must see where it leads. */
	RUN_CALLS = 1 << 5,       /* This and the next are never set with RUN_WATCH_EXIT. */
	RUN_RETURNS = 1 << 6,
};

/* What following calls needs to know of an id. A mark is an empty run at its address. */
struct run_summary {
	function_id function;
	uint32_t start; /* The low halves of the addresses. */
	uint32_t end;
	uint8_t count; /* How many instruction numbers it takes. */
	uint8_t last;  /* enum insn_kind */
	uint8_t flags;
	uint8_t role;
};

/*
 * For skimming ids. If one's EXIT_KEY is the next one's ENTRY_KEY, the step between them stays in
 * one function and does nothing to the call stack.
 */
struct run_keys {
	uint16_t entry_key;
	uint16_t exit_key;
	uint32_t stride; /* 1 + (instructions << STRIDE_INSNS_SHIFT): one sum counts both. */
};

enum {
	STRIDE_INSNS_SHIFT = 12
};

struct run_detail {
	uint64_t address;
	uint64_t pool_offset; /* Of a run's sizes and then its code, or of a mark's text. */
	mapping_id mapping;
	int32_t value; /* Of a mark. */
	uint8_t mark_kind;
	uint8_t isa;
	bool speculative;
	bool has_text;
};

struct run_table {
	struct image *image;
	VECTOR(struct run_summary) summaries; /* By id. Id 0 is a mark that means nothing. */
	VECTOR(struct run_keys) keys;
	VECTOR(struct run_detail) details;
	byte_vector pool;
	struct hash_map ids; /* By content. */
	u32_vector free_ids; /* Reused from the end. Until then each reads as id 0 does. */
	uint64_t added;      /* How many ids have been given out. */
};

/* What a run or mark takes from the function that it lies in. */
struct run_traits {
	function_id function;
	uint8_t flags; /* RUN_STARTS_FUNCTION and RUN_UNNAMED. */
	uint8_t role;
};

/* Each stores its argument under a free or new id, without looking for an equal one. */
MUST_CHECK struct bkt_error *run_table_push_run(struct run_table *table, const struct run *run,
						struct run_traits traits);
MUST_CHECK struct bkt_error *run_table_push_mark(struct run_table *table, const struct mark *mark,
						 struct run_traits traits);

/* Frees each id for which KEPT is false. */
MUST_CHECK struct bkt_error *run_table_sweep(struct run_table *table, const bool *kept);

/* The bytes that the ids in use take. */
uint64_t run_table_size(const struct run_table *table);

/* In bytes. */
static inline uint32_t run_summary_size(const struct run_summary *summary)
{
	return summary->end - summary->start;
}

/* Whether it is a mark that takes no number. */
static inline bool run_summary_is_event(const struct run_summary *summary)
{
	return summary->count == 0;
}

#endif
