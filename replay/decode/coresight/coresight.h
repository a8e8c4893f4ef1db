/* Arm CoreSight instruction trace: ETMv3, PTM, ETMv4 and ETE. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_H

#include "replay/decode/decoder.h"

enum coresight_protocol {
	CORESIGHT_ETM3,
	CORESIGHT_PTM,
	CORESIGHT_ETM4,
	CORESIGHT_ETE,
};

enum coresight_format {
	CORESIGHT_FRAMED, /* From an ETR, ETF or ETB: several units, told apart by trace ID. */
	CORESIGHT_RAW,    /* From a TRBE: the unit of the capture's CPU, or else the first. */
};

/* One processor's trace unit, and the registers that say what its trace means. */
struct coresight_unit {
	enum coresight_protocol protocol;
	int32_t cpu; /* Passed to the host in each origin. It may be UNKNOWN_ID. */
	uint8_t trace_id;
	bool is_microcontroller; /* An M-profile processor. */
	/*
	 * Where the trace does not fit the code, there is a gap. This says to read on after it as
	 * Arm's tools do, instead of waiting for the next address in the trace.
	 */
	bool is_lenient;
	uint32_t config; /* TRCCONFIGR or ETMCR */
	uint32_t idr0;   /* TRCIDR0 or ETMIDR */
	uint32_t idr1;   /* TRCIDR1 or ETMCCER */
	uint32_t idr2;   /* The others are for ETMv4 and ETE. */
	uint32_t idr8;
	uint32_t devarch;
};

static inline const char *coresight_protocol_name(enum coresight_protocol protocol)
{
	static const char *const names[] = { "ETMv3", "PTM", "ETMv4", "ETE" };

	return names[protocol];
}

/*
 * The host is asked about the thread that a context ID names, where the trace has them.
 * BKT_ERROR_UNSUPPORTED in a build without OpenCSD.
 */
MUST_CHECK struct bkt_error *coresight_decoder_create(struct trace *trace,
						      enum coresight_format format,
						      const struct decoder_host *host,
						      struct decoder **ret);

/*
 * At any time before its trace is fed. It replaces a unit with the same trace ID, or in raw
 * trace, the same CPU. Trace of an unknown unit is skipped, with a notice.
 */
MUST_CHECK struct bkt_error *coresight_decoder_add_unit(struct decoder *decoder,
							const struct coresight_unit *unit);

#endif
