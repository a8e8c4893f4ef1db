/* An origin that is being followed, and the steps that instructions add to it. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_CHAIN_H
#define BACKTRAIL_TARGET_DATAFLOW_CHAIN_H

#include "src/target/dataflow/origin_types.h"
#include "src/target/dataflow/writes.h"
#include "src/target/dataflow/x86/transfer.h"

/* The origin's PLACE, THREAD and TIME are where it has got to. */
struct chain {
	struct dataflow *dataflow;
	struct origin *origin;
	uint64_t value;
	uint64_t number; /* Of the thread's next instruction. */
	bool precedes_signal;
	bool distrusts_saves;
	bool is_over;
};

/* The bytes of the value that one write gave it. */
struct piece {
	uint8_t offset;
	uint8_t size;
	struct byte_source source; /* Of them all. */
	bool is_partial;
};

MUST_CHECK struct bkt_error *chain_end(struct chain *chain, enum origin_end end,
				       const char *detail);

MUST_CHECK struct bkt_error *chain_end_unexplained(struct chain *chain);

MUST_CHECK struct bkt_error *chain_make(struct chain *chain, const struct write *write,
					struct piece piece, enum origin_end end,
					const char *detail);

MUST_CHECK struct bkt_error *chain_copy(struct chain *chain, const struct write *write,
					struct piece piece, struct place from);

struct piece chain_whole_piece(const struct chain *chain);

/* Whether PIECE had its value just after AT. The start of a handler hides the registers there. */
MUST_CHECK struct bkt_error *chain_check_after(struct chain *chain, const struct instant *at,
					       struct piece piece, bool *holds);

/* Where *HOLDS becomes false, WRITE did not give the place its value, and nothing has changed. */
MUST_CHECK struct bkt_error *chain_follow_insn(struct chain *chain, struct write write,
					       bool *holds);

MUST_CHECK struct bkt_error *read_execution(struct dataflow *dataflow, const struct instant *at,
					    struct execution *ret);

#endif
