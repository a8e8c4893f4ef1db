/* The functions that allocate and free, and the probes that see what they are given and return. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_ALLOCATORS_H
#define BACKTRAIL_TARGET_DATAFLOW_ALLOCATORS_H

#include "replay/base/hash_map.h"
#include "replay/trace.h"
#include "src/replayer/replayer.h"

/* Arguments are counted from 1, and 0 is none. */
struct allocator {
	const char *pattern; /* For its symbol. */
	const char *name;
	uint8_t freed;
	uint8_t size;
	uint8_t count;   /* Of elements of that size. */
	uint8_t out;     /* It stores the address where this points, and does not return it. */
	bool is_wrapper; /* It may pass what it frees on to another. */
};

enum probe_role {
	PROBE_ENTRY,  /* Its values are the arguments FREED or OUT, SIZE and COUNT. */
	PROBE_RETURN, /* The result, at a return or at a jump to memset(). */
	PROBE_STORE,  /* What may be the result, and the base of where it goes. */
};

struct allocator_probe {
	enum probe_role role;
	const struct allocator *allocator; /* That it was found in, or from. */
	int64_t displacement;              /* For PROBE_STORE. */
};

struct allocators {
	VECTOR(struct probe) probes;
	VECTOR(struct allocator_probe) meanings; /* Of each. */
	struct hash_map indices;                 /* From 1, by address. */
};

/* Those of the program that ran last. */
MUST_CHECK struct bkt_error *allocators_find(struct trace *trace, struct allocators *ret);
void allocators_deinit(struct allocators *allocators);

/* NULL if there is none. */
const struct allocator_probe *allocators_probe_at(const struct allocators *allocators,
						  uint64_t address);

#endif
