/*
 * Runs and marks: what a history is a list of. Each is stored once for a whole trace, and named by
 * a 32-bit id. A run keeps its own copy of the code, so it stays true when the code changes.
 */
#ifndef BACKTRAIL_HISTORY_RUN_H
#define BACKTRAIL_HISTORY_RUN_H

#include "replay/base/vector.h"
#include "replay/image/image.h"
#include "replay/image/isa/insn.h"

/* Ids are dense, start at 1, and stay below RUN_ID_LIMIT. */
typedef uint32_t run_id;
#define RUN_ID_LIMIT ((run_id)1 << 31)

struct run_table;

/* Instructions that ran in a straight line. Conditional branches inside it were not taken. */
struct run {
	uint64_t address;
	const uint8_t *code;
	const uint8_t *sizes; /* Of each instruction. */
	uint32_t count;
	mapping_id mapping;
	enum isa isa;
	enum insn_kind last; /* INSN_PLAIN for a conditional call or return that was not taken. */
	bool speculative;    /* Part of a transaction that was aborted. */
};

size_t run_code_size(const struct run *run);
bool runs_are_equal(const struct run *a, const struct run *b);

/* These values are saved in .trail files. */
enum mark_kind {
	/* Trace is lost or undecodable. A gap takes one instruction and one segment number. */
	MARK_GAP,
	/* Events take no number. */
	MARK_SIGNAL,        /* A handler for signal VALUE is entered; ADDRESS was interrupted. */
	MARK_SIGNAL_RETURN, /* The innermost handler is left. */
	MARK_EXCEPTION,     /* Like MARK_SIGNAL, for hardware exception or interrupt VALUE. */
	MARK_EXEC,          /* TEXT is the new program. */
	MARK_EXIT,          /* VALUE is the exit status. */
	MARK_KILLED,        /* By signal VALUE, with ADDRESS next to run. */
	MARK_JUMP,          /* A debugger moved the PC away from ADDRESS. */
	MARK_NOTE,          /* Nothing was lost, but TEXT is worth showing. */
};

/* The VALUE of a gap. The first two are GDB's decode error codes. */
enum gap_reason {
	GAP_INSN_OVERFLOW = 1, /* The trace and the code disagree. */
	GAP_UNKNOWN_CODE = 2,  /* The code at ADDRESS cannot be read or decoded. */
	GAP_LOST,              /* A buffer overflowed. */
	GAP_BAD_TRACE,         /* The trace cannot be decoded. */
	GAP_NOT_TRACED,        /* Tracing was off. */
	GAP_DAMAGED_FILE,
};

struct mark {
	enum mark_kind kind;
	int32_t value;
	uint64_t address; /* Or 0. */
	mapping_id mapping;
	const char *text; /* Or NULL. For a gap: the cause, and the remedy if there is one. */
};

MUST_CHECK struct bkt_error *run_table_create(struct image *image, struct run_table **ret);
void run_table_destroy(struct run_table *table);

/*
 * Appends to IDS the ids that stand for RUN. There is more than one where it is very long, or
 * falls from one function into the next: a stored run lies within one function.
 */
MUST_CHECK struct bkt_error *run_table_add_run(struct run_table *table, const struct run *run,
					       u32_vector *ids);

MUST_CHECK struct bkt_error *run_table_add_mark(struct run_table *table, const struct mark *mark,
						run_id *ret);

/* One more than the highest id. */
run_id run_table_end(const struct run_table *table);

bool run_table_is_mark(const struct run_table *table, run_id id);

/* Pointers in the results last until the table grows. */
struct run run_table_run(const struct run_table *table, run_id id);
struct mark run_table_mark(const struct run_table *table, run_id id);
function_id run_table_function(const struct run_table *table, run_id id);

/*
 * For when MAPPING has got symbols: runs that had none move to the functions that they lie in.
 * Their flags stay, so histories keep their segments and levels.
 */
MUST_CHECK struct bkt_error *run_table_find_functions(struct run_table *table, mapping_id mapping);

#endif
