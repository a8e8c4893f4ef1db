/* The settings and the state that all PT decoders of one trace have in common. */
#ifndef BACKTRAIL_DECODE_PT_PT_SHARED_H
#define BACKTRAIL_DECODE_PT_PT_SHARED_H

#include "replay/decode/pt/pt_model.h"
#include "replay/trace.h"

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

enum {
	MAX_PT_FILTERS = 64,
};

/* Where an address filter lies in some process. */
struct pt_filter {
	uint64_t start;
	uint64_t size;
	bool stops; /* Tracing ends in it. Otherwise, only what is in some filter is traced. */
};

struct pt_settings {
	struct pt_model model;
	bool ignores_errata;
	struct pt_timing timing;
	bool filtered;                            /* Address filters were set. */
	struct pt_filter filters[MAX_PT_FILTERS]; /* All of them, or none if some are not known. */
	size_t filter_count;
	bool traces_kernel;
	bool traces_events; /* Event Trace, with its CFE and EVD packets. */
};

/* Only trace of the kernel shows when a virtual machine runs. Raw PT may be all a guest's. */
static inline bool pt_skips_guests(const struct pt_settings *settings)
{
	return settings->traces_kernel;
}

/* What the PT decoders of one trace share: libipt's cache of code, and threads to decode on. */
struct pt_shared;

MUST_CHECK struct bkt_error *
pt_shared_create(struct trace *trace, const struct pt_settings *settings, struct pt_shared **ret);

/* After its decoders. */
void pt_shared_destroy(struct pt_shared *shared);

#endif
