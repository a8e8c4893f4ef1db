/* What the user can add to a trace file that does not say everything itself. */
#ifndef BACKTRAIL_FORMAT_INPUT_OPTIONS_H
#define BACKTRAIL_FORMAT_INPUT_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "replay/base/vector.h"

/* Code for a trace that does not say what its own is. */
struct code_file {
	const char *path;
	bool is_elf;      /* Or else raw bytes, which always have an address. */
	bool has_address; /* Of an ELF file: where its lowest ELF segment was loaded. */
	uint64_t address;
};

/* The Intel processor that made a trace. */
struct cpu_model {
	bool known;
	uint16_t family;
	uint8_t model;
	uint8_t stepping;
};

/* All zeros asks for nothing special. Nothing in it need outlast the call. */
struct input_options {
	const char *symfs; /* Look for the traced machine's files under this directory. */
	VECTOR(struct code_file) code_files;
	bool is_shared; /* With another trace, to which some of the files may belong. */
	struct cpu_model cpu;

	/* Of Intel PT that is longer than WHOLE_SIZE, decode only the end of each ring. 0 is all.
	 */
	uint64_t newest_size;
	uint64_t whole_size;
};

/* A trace has this fact if NEWEST_SIZE left something out. */
#define FACT_DECODED_PART "decoded"

#endif
