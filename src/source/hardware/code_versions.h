/*
 * The code that a thread could run in each of its intervals (see raw_trace.h). Trace does not say
 * when, within an interval, a mapping was made. So an address is known only if it held one piece of
 * code, or nothing, throughout. Any other address is unknown, and makes a gap.
 */
#ifndef BACKTRAIL_SOURCE_HARDWARE_CODE_VERSIONS_H
#define BACKTRAIL_SOURCE_HARDWARE_CODE_VERSIONS_H

#include "replay/decode/decoder.h"

struct code_version {
	uint64_t first_interval;
	uint64_t hash;
	struct space space;
};

struct code_versions {
	mapping_id unknown;
	/* The latest interval. They are numbered from 1, and are the decoders' unit of time. */
	uint64_t interval;
	VECTOR(struct code_version) versions;
};

/* UNKNOWN_CODE is a module without bytes. */
MUST_CHECK struct bkt_error *code_versions_init(struct code_versions *code, struct image *image,
						struct module *unknown_code);
void code_versions_deinit(struct code_versions *code);

MUST_CHECK struct bkt_error *code_versions_begin(struct code_versions *code,
						 const struct space *space);

/* RANGE was mapped at some time in the latest interval. */
MUST_CHECK struct bkt_error *code_versions_map(struct code_versions *code,
					       struct space_range range);

/* Fills in DESTINATION's space, version and until. */
void code_versions_locate(const struct code_versions *code, uint64_t interval,
			  struct destination *destination);

/* No trace from before INTERVAL is left to be fed to a decoder. */
void code_versions_forget(struct code_versions *code, uint64_t interval);

#endif
