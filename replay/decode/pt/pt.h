/* Intel Processor Trace. */
#ifndef BACKTRAIL_DECODE_PT_PT_H
#define BACKTRAIL_DECODE_PT_PT_H

#include "replay/decode/decoder.h"
#include "replay/decode/pt/pt_shared.h"

#ifndef HAVE_LIBIPT
/* Says that this build has no libipt. Making a decoder fails with it. */
MUST_CHECK struct bkt_error *pt_absent(void);
#endif

MUST_CHECK struct bkt_error *
pt_decoder_create(struct pt_shared *shared, const struct decoder_host *host, struct decoder **ret);

/* Tracing was off after the bytes so far. There is a gap, but the next bytes continue them. */
MUST_CHECK struct bkt_error *pt_decoder_add_gap(struct decoder *decoder);

/* The last flush. Bytes that still wait for a whole PSB+ become a gap. */
MUST_CHECK struct bkt_error *pt_decoder_finish(struct decoder *decoder);

/*
 * For merging the trace of several CPUs: the decoder stops before trace that is later than
 * HORIZON, which is TIME_END at first. Setting it decodes what had to wait.
 */
MUST_CHECK struct bkt_error *pt_decoder_set_horizon(struct decoder *decoder, uint64_t horizon);

/* Before any trace is fed: what the CPU ran before its first timestamp is not wanted. */
void pt_decoder_start_late(struct decoder *decoder);

/* Whether it has stopped at the horizon, and if so the time of what comes next. */
bool pt_decoder_waits(const struct decoder *decoder, uint64_t *time);

#endif
