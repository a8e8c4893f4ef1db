/* Intel Processor Trace. */
#ifndef BACKTRAIL_DECODE_PT_PT_H
#define BACKTRAIL_DECODE_PT_PT_H

#include "replay/decode/decoder.h"
#include "replay/decode/pt/pt_model.h"

/* How to turn timing packets into the host's time, which is perf's. All zeros ignores them. */
struct pt_timing {
	uint64_t zero;
	uint32_t multiplier;
	uint16_t shift;
	uint8_t mtc_period;
	uint8_t nominal_ratio;
	uint32_t tsc_ticks; /* In the time of CRYSTAL_TICKS. */
	uint32_t crystal_ticks;
	uint64_t reference; /* A recent count: packets lack the top byte. */
};

struct pt_settings {
	struct pt_model model;
	struct pt_timing timing;
	bool filtered; /* Address filters were set. */
	bool traces_kernel;
};

/* What the PT decoders of one trace share: libipt's cache of code, and threads to decode on. */
struct pt_shared;

#ifndef HAVE_LIBIPT
/* Says that this build has no libipt. Making a decoder fails with it. */
MUST_CHECK struct bkt_error *pt_absent(void);
#endif

MUST_CHECK struct bkt_error *
pt_shared_create(struct trace *trace, const struct pt_settings *settings, struct pt_shared **ret);

/* After its decoders. */
void pt_shared_destroy(struct pt_shared *shared);

MUST_CHECK struct bkt_error *
pt_decoder_create(struct pt_shared *shared, const struct decoder_host *host, struct decoder **ret);

/*
 * For merging the trace of several CPUs: the decoder stops before trace that is later than
 * HORIZON, which is TIME_END at first. Setting it decodes what had to wait.
 */
MUST_CHECK struct bkt_error *pt_decoder_set_horizon(struct decoder *decoder, uint64_t horizon);

/* Whether it has stopped at the horizon, and if so the time of what comes next. */
bool pt_decoder_waits(const struct decoder *decoder, uint64_t *time);

#endif
