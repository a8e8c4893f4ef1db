/* Waypoints: the instructions for which ETMv4 and ETE write an atom. Arm calls them P0. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_ETM4_WAYPOINT_H
#define BACKTRAIL_DECODE_CORESIGHT_ETM4_WAYPOINT_H

#include "replay/decode/coresight/coresight_flow.h"

enum waypoint_kind {
	WAYPOINT_DIRECT,
	WAYPOINT_INDIRECT,
	WAYPOINT_OTHER,   /* Not a branch: ISB, for one. */
	WAYPOINT_NO_CODE, /* There is none before NEXT, where the code cannot be read. */
	WAYPOINT_NONE,    /* There is none for so long that the bytes cannot be code. */
};

/* The first waypoint from START on. */
struct waypoint {
	uint64_t start;
	uint64_t code_version;
	uint64_t next;          /* The address after it. */
	uint64_t target;        /* Of a direct branch. */
	uint32_t count;         /* Of the instructions before NEXT. */
	uint32_t successors[2]; /* The waypoints that last followed this one, by number. */
	enum waypoint_kind kind : 8;
	enum isa isa : 8;
	enum isa target_isa : 8;
	bool is_call : 1;
	bool is_always_taken : 1;
	bool is_implausible : 1; /* An undefined instruction comes before it. */
};

/* All zeros is an empty cache. */
struct waypoint_cache {
	bool traces_waits; /* WFI and WFE are waypoints. */
	VECTOR(struct waypoint) waypoints;
	struct hash_map numbers; /* A number is one more than an index. */
	uint32_t latest;
};

void waypoint_cache_deinit(struct waypoint_cache *cache);

/* Searches the code that FLOW runs now. The result lasts until the next call. */
MUST_CHECK struct bkt_error *waypoint_find(struct waypoint_cache *cache, struct flow *flow,
					   uint64_t start, enum isa isa,
					   const struct waypoint **ret);

#endif
