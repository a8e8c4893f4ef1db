/* Deciding how far back a bad value must be followed, and what went wrong there. */
#ifndef BACKTRAIL_TARGET_EXPLAIN_STORY_SUSPECT_H
#define BACKTRAIL_TARGET_EXPLAIN_STORY_SUSPECT_H

#include "src/target/explain/story/memory.h"

enum value_role {
	ROLE_NUMBER, /* Also a pointer that is wrong only by its offset. */
	ROLE_POINTER,
	ROLE_CODE_POINTER,
};

/* What PLACE held just before AT. */
struct bad_value {
	enum value_role role;
	const char *noun;  /* "pointer", "divisor". */
	const char *title; /* For the conclusion: "Null pointer". */
	struct instant at;
	struct place place;
};

enum finding {
	FOUND_ORIGIN, /* Nothing but where its chain ends. */
	FOUND_COMPUTATION,
	FOUND_OVERWRITE, /* A store put something else in place of a pointer. */
	/* These are about the last of the loads. */
	FOUND_FREED,
	FOUND_OUTSIDE_BLOCK,
	FOUND_UNSET_BLOCK,
	FOUND_DEAD_STACK,
};

/* The value was read from memory. */
struct load {
	struct instant at;
	uint64_t address;
	bool is_local;
	struct heap_block block;
	size_t writer; /* The index of the step that had written it, which may be one too many. */
};

struct suspect {
	struct origin origin;
	VECTOR(struct load) loads;
	size_t step_count; /* Those of ORIGIN that matter. */
	enum finding finding;
	uint64_t input;      /* For FOUND_COMPUTATION: the value before it, */
	struct place offset; /* and where what was added to that lay, unless it is a constant. */
	uint64_t old_value;  /* For FOUND_OVERWRITE: the pointer that was there, or 0. */
	struct heap_block reuser; /* For FOUND_FREED: the block that has the memory now, if any. */
};

void suspect_deinit(struct suspect *suspect);

MUST_CHECK struct bkt_error *suspect_find(struct story *story, const struct bad_value *value,
					  struct suspect *ret);

/*
 * The block that the pointer in PLACE was made for, as it is just before AT, if ADDRESS is in it or
 * near it. That need not be the block that holds ADDRESS by then.
 */
MUST_CHECK struct bkt_error *suspect_block_of_pointer(struct story *story, struct instant at,
						      struct place place, uint64_t address,
						      struct heap_block *ret);

#endif
