/* Runs carry a copy of their code, so a trace has what ran even where the file is missing. */
#ifndef BACKTRAIL_TARGET_RECORDED_CODE_H
#define BACKTRAIL_TARGET_RECORDED_CODE_H

#include "replay/trace.h"
#include "src/target/breakpoints/location.h"

/*
 * Returns how many bytes at LOCATION ran, and sets *NEXT to the next higher address at which a run
 * of that mapping starts, or UINT64_MAX. It leaves out generated code, which may have had several
 * versions.
 */
size_t recorded_code_read(const struct trace *trace, struct code_location location, uint8_t *buffer,
			  size_t size, uint64_t *next);

/* What is known of memory at the end of a trace: constants, and the newest version of all code. */
struct final_memory;

MUST_CHECK struct bkt_error *final_memory_create(const struct trace *trace,
						 struct final_memory **ret);
void final_memory_destroy(struct final_memory *memory);

/* Returns how many bytes could be read. */
size_t final_memory_read(const struct final_memory *memory, uint64_t address, uint8_t *buffer,
			 size_t size);

#endif
