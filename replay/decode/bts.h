/* Branch Trace Store: records of 24 bytes, each a branch's source, its target and flags. */
#ifndef BACKTRAIL_DECODE_BTS_H
#define BACKTRAIL_DECODE_BTS_H

#include "replay/decode/decoder.h"

enum {
	BTS_RECORD_SIZE = 24,
};

/* ISA is that of code whose file does not say. Captures that restart begin with a record. */
MUST_CHECK struct bkt_error *bts_decoder_create(struct trace *trace, enum isa isa,
						const struct decoder_host *host,
						struct decoder **ret);

/*
 * Says that the thread has stopped at PC, which BTS does not record. The instructions from the last
 * branch up to PC are added. Before any record, this says where the trace begins.
 */
MUST_CHECK struct bkt_error *bts_decoder_reach(struct decoder *decoder, const struct origin *origin,
					       uint64_t pc);

/* The same for a thread that is inside a system call, at an address that is not known. */
MUST_CHECK struct bkt_error *bts_decoder_reach_syscall(struct decoder *decoder,
						       const struct origin *origin);

#endif
