/*
 * Works out what a step from one run to the next does to the call stack, where the default rules
 * may not be enough: longjmp, exceptions, signals, coroutines, gaps. Deciding changes nothing, so
 * an instruction that has not run yet can be given its call level too.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_RESOLVER_H
#define BACKTRAIL_HISTORY_CALLS_RESOLVER_H

#include "replay/history/calls/rules.h"
#include "replay/history/calls/suspended.h"

struct resolver {
	const struct run_table *runs;
	activation_vector stack;
	int64_t level;
	run_id origin;     /* The last run, or 0 if a mark after it has been resolved. */
	run_id jump;       /* The debugger's jump whose target comes next, or 0. */
	run_id before_gap; /* The last run before the newest gap, or 0. */
	uint8_t pending;   /* How the segment that has no instruction yet was entered. */
	uint64_t wasted;   /* Activations searched and not popped. */
	struct hash_map setjmp_sites;
	size_t context_depth;                /* Of the last ACTIVATION_CONTEXT pushed. */
	VECTOR(activation_vector) suspended; /* Coroutines, longest suspended first. */

	/* For stacks that cannot be recognised by where they were suspended. */
	struct suspended_calls *suspended_calls; /* Shared by all threads. */
	bool has_switched_stack;
	int64_t coroutine_level; /* At which a new one begins. */
	struct hash_map
		return_levels; /* By address: the first at which a suspended call was made. */
	bool has_just_resumed; /* A goroutine, which has not branched since. */
	run_id interrupted;    /* The mark of the signal whose handler returned last. */
};

/* Pop, then push ACTIVATION, then push RESUMED. */
struct decision {
	uint32_t popped;
	int32_t level_change;
	uint8_t entry; /* enum segment_entry, or NO_SEGMENT. */
	bool pushes;
	struct activation activation;
	const activation_vector *resumed;
	bool suspends;       /* What is popped is a coroutine that may be resumed. */
	bool switches_stack; /* All is popped, and which stack comes next is not known. */
	bool leaves_resumed; /* The target is a caller from before the last such switch. */
	bool leaves_bottom;  /* The target is a caller from before the history began. */
	uint64_t searched;
};

/* A coroutine resumes by returning from the call that suspended it, which is not pushed again. */
static inline size_t decision_resumed_count(const struct decision *decision)
{
	const activation_vector *activations = decision->resumed;

	return activations ? activations->count - 1 - vector_last(activations)->tail_calls : 0;
}

MUST_CHECK struct bkt_error *resolver_init(struct resolver *resolver, const struct run_table *runs,
					   struct suspended_calls *suspended_calls);
void resolver_deinit(struct resolver *resolver);
void resolver_reset(struct resolver *resolver);

/* The level of the function that returns to the address whose low half is SITE, once resumed. */
int64_t resolver_resumed_level(const struct resolver *resolver, uint32_t site);

/* Whether mark ID tells where the run before it led: then decide its arrival first. */
bool resolver_mark_has_arrival(const struct resolver *resolver, run_id id);

/* What reaching ID does. NUMBER is its instruction number, which bounds the total of searches. */
struct decision resolver_decide_arrival(const struct resolver *resolver, run_id id,
					uint64_t number);
MUST_CHECK struct bkt_error *resolver_apply_arrival(struct resolver *resolver, run_id id,
						    const struct decision *decision);

/* What mark ID itself does. */
struct decision resolver_decide_mark(const struct resolver *resolver, run_id id, uint64_t number);
MUST_CHECK struct bkt_error *resolver_apply_mark(struct resolver *resolver, run_id id,
						 const struct decision *decision);

/* Whether DECISION is just what the default rules do between FROM and TO. */
bool resolver_is_default(const struct resolver *resolver, run_id from, run_id to,
			 const struct decision *decision);

#endif
