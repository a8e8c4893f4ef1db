/*
 * Names the code of two traces alike, wherever it was loaded and whichever ids its runs have, and
 * tells which of it is compared.
 */
#ifndef BACKTRAIL_COMPARE_COMPARED_CODE_H
#define BACKTRAIL_COMPARE_COMPARED_CODE_H

#include "replay/base/hash_map.h"
#include "replay/compare/difference.h"
#include "replay/image/readable/system_code.h"

/* A build of a module, and an address in it. */
typedef uint64_t code_position;

enum ownership {
	OWNERSHIP_UNKNOWN,
	OWNERSHIP_NONE,
	OWNERSHIP_SOME, /* By inlining. */
	OWNERSHIP_ALL,
};

struct compared_code {
	struct trace *trace;
	const char *name;
	size_t side;
	bool owns_libraries;
	u32_vector builds; /* By mapping. 0 for generated code, which cannot be compared. */
	/* By run id. Only runs of the same instructions have equal keys on the two sides. */
	u32_vector keys;
	u64_vector positions;      /* By run id. */
	byte_vector ownership;     /* By run id, filled in as it is asked for. */
	struct hash_map own_insns; /* Of the runs with OWNERSHIP_SOME. */
};

/* Each of SIDES has its first four members. Fails unless they are of the same build. */
MUST_CHECK struct bkt_error *compared_code_init(struct compared_code sides[SIDES]);
void compared_code_deinit(struct compared_code *code);

code_position compared_position(const struct compared_code *code, mapping_id mapping,
				uint64_t address);

/* Like image_own_line_at(), but for what is compared. */
bool compared_line_at(const struct compared_code *code, mapping_id mapping, uint64_t address,
		      struct own_line *ret);

/* Whether the instruction is compared, and was not inlined from code that is not. */
bool compared_is_own(const struct compared_code *code, mapping_id mapping, uint64_t address);

MUST_CHECK struct bkt_error *compared_ownership(struct compared_code *code, run_id id,
						enum ownership *ret);

/* Of instruction INDEX of a run whose ownership is known. */
bool compared_owns_insn(const struct compared_code *code, run_id id, uint32_t index);

#endif
