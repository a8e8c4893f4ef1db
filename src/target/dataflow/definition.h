/* Finding, from a history alone, the last instruction that may have written a register. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_DEFINITION_H
#define BACKTRAIL_TARGET_DATAFLOW_DEFINITION_H

#include "src/target/dataflow/dataflow.h"
#include "src/target/dataflow/x86/place.h"

struct run_effects;

void run_effects_destroy(struct run_effects *effects);

struct definition_search {
	uint32_t thread;
	uint64_t number;      /* It looks before this instruction, */
	bool precedes_signal; /* and before the signal whose handler begins there. */
	struct place place;
	/* Takes it that callees and signal handlers give back what they have saved. */
	bool trusts_saves;
};

enum definition_kind {
	DEFINITION_INSN,
	DEFINITION_ALLOCATION,    /* An allocator's return. */
	DEFINITION_SIGNAL,        /* NUMBER is the last instruction before the handler. */
	DEFINITION_SIGNAL_RETURN, /* NUMBER is the system call. */
	DEFINITION_GAP,
	DEFINITION_START, /* Of the thread, of its program, or of what is kept. NUMBER is the first.
			   */
};

struct definition {
	enum definition_kind kind;
	uint64_t number;
	bool has_trusted; /* So check the value. */
};

MUST_CHECK struct bkt_error *find_definition(struct dataflow *dataflow,
					     const struct definition_search *search,
					     struct definition *ret);

#endif
