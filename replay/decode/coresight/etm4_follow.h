/*
 * Follows the elements of ETMv4 and ETE trace through the code. OpenCSD can do this too, but it
 * decodes every instruction each time that it runs, and before 1.6.1 it lists wrong ones, without
 * an error, for speculative trace, Q elements and newer kinds of return.
 */
#ifndef BACKTRAIL_DECODE_CORESIGHT_ETM4_FOLLOW_H
#define BACKTRAIL_DECODE_CORESIGHT_ETM4_FOLLOW_H

#include "replay/decode/coresight/etm4_waypoint.h"

enum {
	RETURN_STACK_SIZE = 16, /* A trace unit's has at most 15 entries. */
};

enum element_kind {
	/* Trace may be speculative, and these are the elements that it commits and cancels. */
	ELEMENT_ATOM,
	ELEMENT_EXCEPTION,
	ELEMENT_SOURCE_ADDRESS, /* The branch at ADDRESS was the first to be taken. */
	ELEMENT_Q,              /* VALUE instructions ran, on some way to ADDRESS. */
	ELEMENT_OTHER_COUNTED,
	LAST_COUNTED_ELEMENT = ELEMENT_OTHER_COUNTED,

	ELEMENT_ADDRESS,
	ELEMENT_CONTEXT,
	ELEMENT_TRACE_INFO,
	ELEMENT_TRACE_ON,
	ELEMENT_TRANSACTION_START,
	ELEMENT_TRANSACTION_COMMIT,
	ELEMENT_TRANSACTION_FAILURE,
};

struct element {
	enum element_kind kind;
	uint32_t value; /* An exception's number, or a context ID. */
	uint64_t address;
	bool is_thumb;
	bool taken;     /* Of an atom. */
	bool is_target; /* An exception came right at ADDRESS, after a branch. */
	bool is_64_bit; /* These four are of a context. */
	bool is_privileged;
	bool is_guest;
	bool has_context_id;
};

struct location {
	uint64_t address;
	enum isa isa;
};

enum follower_state {
	FOLLOWER_LOST,     /* Until the trace gives an address. */
	FOLLOWER_TOLD,     /* The trace gave PC. */
	FOLLOWER_DEDUCED,  /* The code gave PC. */
	FOLLOWER_BRANCHED, /* Indirectly: an address comes next, or else the return stack has it. */
};

/* All zeros is a valid state, once FLOW and the options are set. */
struct follower {
	struct flow *flow;
	struct waypoint_cache waypoints;
	bool has_return_stack;
	bool is_lenient;

	enum follower_state state;
	struct location pc;
	bool has_context;
	bool is_64_bit;
	bool is_gap_shown;

	struct location returns[RETURN_STACK_SIZE]; /* A ring. */
	unsigned return_top;
	unsigned return_count;
	bool call_pending; /* The indirect branch before PC was a call. */
	bool awaits_sync_address;
};

void follower_deinit(struct follower *follower);

/* Forgets where the processor was, and in what context. */
void follower_reset(struct follower *follower);

/* ELEMENT is committed. */
MUST_CHECK struct bkt_error *follower_add(struct follower *follower, const struct element *element);

/* The same for COUNT atoms, the first of them in the lowest bit of TAKEN. */
MUST_CHECK struct bkt_error *follower_add_atoms(struct follower *follower, uint32_t taken,
						unsigned count);

#endif
