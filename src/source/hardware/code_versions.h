/*
 * The code that a thread could run in each of its stretches. Trace does not say when, within a
 * stretch, a mapping was made. So an address counts as known if it held the same code throughout,
 * or else nothing; any other is unknown, and makes a gap.
 */
#ifndef BACKTRAIL_SOURCE_HARDWARE_CODE_VERSIONS_H
#define BACKTRAIL_SOURCE_HARDWARE_CODE_VERSIONS_H

#include "replay/decode/decoder.h"

struct code_version {
	uint64_t first_stretch;
	uint64_t hash;
	struct space space;
};

struct stretch_code {
	mapping_id unknown;
	uint64_t
		stretch; /* The latest. They are numbered from 1, and serve decoders as the time. */
	VECTOR(struct code_version) versions;
};

/* UNKNOWN_CODE is a module without bytes. */
MUST_CHECK struct bkt_error *stretch_code_init(struct stretch_code *code, struct image *image,
					       struct module *unknown_code);
void stretch_code_deinit(struct stretch_code *code);

MUST_CHECK struct bkt_error *stretch_code_begin(struct stretch_code *code,
						const struct space *space);

/* RANGE was mapped at some time in the latest stretch. */
MUST_CHECK struct bkt_error *stretch_code_map(struct stretch_code *code, struct space_range range);

/* Fills in PLACE's space, version and until. */
void stretch_code_locate(const struct stretch_code *code, uint64_t stretch, struct place *place);

/* No trace from before STRETCH is left to be fed to a decoder. */
void stretch_code_forget(struct stretch_code *code, uint64_t stretch);

#endif
