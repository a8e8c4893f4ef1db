/* How CoreSight trace was made: the trace unit, its protocol and the format of its buffer. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_UNIT_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_UNIT_H

#include <stdbool.h>
#include <stdint.h>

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

enum {
	CORESIGHT_VMID_IS_CONTEXT_ID = 1 << 15, /* In TRCCONFIGR, for a kernel at EL2. */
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
	bool has_guests_at_el1; /* The code that we have is that of a kernel at EL2. */
	uint32_t config;        /* TRCCONFIGR or ETMCR */
	uint32_t idr0;          /* TRCIDR0 or ETMIDR */
	uint32_t idr1;          /* TRCIDR1 or ETMCCER */
	uint32_t idr2;          /* The others are for ETMv4 and ETE. */
	uint32_t idr8;
	uint32_t devarch;
};

static inline const char *coresight_protocol_name(enum coresight_protocol protocol)
{
	static const char *const names[] = { "ETMv3", "PTM", "ETMv4", "ETE" };

	return names[protocol];
}

#endif
