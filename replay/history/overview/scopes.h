/* The functions, real and inlined, that a view of a history shows for each instruction. */
#ifndef BACKTRAIL_HISTORY_OVERVIEW_SCOPES_H
#define BACKTRAIL_HISTORY_OVERVIEW_SCOPES_H

#include "replay/base/hash_map.h"
#include "replay/history/run.h"
#include "replay/image/readable/skip.h"

/* All zeros shows every real function, under its full name. */
struct call_view {
	const struct skip_list *skips;
	bool (*shows_function)(void *context, function_id function); /* May be NULL. */
	void *context;
	bool short_names;
	bool shows_inlined;
};

/* 0 stands for code that the view hides. */
typedef uint32_t scope_id;

/* A function, or one inlined copy of a function within it. */
struct scope_info {
	function_id function;  /* The real one. */
	uint32_t inline_depth; /* 0 for that itself. */
	uint64_t entry;
	bool is_shown;
	scope_id parent; /* The nearest shown scope around it. */
	uint32_t depth;  /* How many shown ones there are, out to the real function. */
	const char *name;
	struct source_line source; /* Of an inlined function. */
};

/* Consecutive instructions of a run. */
struct scope_piece {
	scope_id scope;
	uint32_t count;
};

/* It is filled as it is asked, and is void once the history has grown. Zero all but the first
 * three. */
struct scopes {
	struct image *image;
	const struct run_table *runs;
	struct call_view view;

	VECTOR(struct scope_info) infos;
	struct hash_map ids; /* By function, entry and inline depth. */
	u32_vector by_function;
	u32_vector by_run; /* One more than the index of its first piece. */
	VECTOR(struct scope_piece) pieces;
	inlined_call_vector calls;
};

void scopes_deinit(struct scopes *scopes);

/* The result moves when a scope is added. */
static inline const struct scope_info *scope_info(const struct scopes *scopes, scope_id id)
{
	return &scopes->infos.items[id];
}

/* Whether the view may hide anything. */
bool call_view_hides(const struct call_view *view);

MUST_CHECK struct bkt_error *scope_of_function(struct scopes *scopes, function_id function,
					       scope_id *ret);

/* The innermost shown scope at ADDRESS, in FUNCTION. */
MUST_CHECK struct bkt_error *scope_at_address(struct scopes *scopes, function_id function,
					      uint64_t address, scope_id *ret);

/* The index among PIECES of the first of run ID. They follow each other to its end. */
MUST_CHECK struct bkt_error *scopes_of_run(struct scopes *scopes, run_id id, uint32_t *ret);

/* The line that SCOPE is at when ADDRESS runs. False if ADDRESS lies outside it. */
bool scope_line_at(struct scopes *scopes, scope_id scope, uint64_t address,
		   struct source_line *ret);

#endif
