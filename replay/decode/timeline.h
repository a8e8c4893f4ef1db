/*
 * One process's address space over time. A mapping counts from its time until another replaces it
 * or the process execs. Since records of mappings can come late, it also counts before its time,
 * back to the last exec, wherever nothing else was mapped.
 */
#ifndef BACKTRAIL_DECODE_TIMELINE_H
#define BACKTRAIL_DECODE_TIMELINE_H

#include "replay/decode/decoder.h"

struct timeline;

/* ID keeps its versions apart from those of other timelines. */
MUST_CHECK struct bkt_error *timeline_create(uint32_t id, struct timeline **ret);
void timeline_destroy(struct timeline *timeline);

/* Changes are added in time order, and end the life of the spaces given out so far. */
MUST_CHECK struct bkt_error *timeline_map(struct timeline *timeline, uint64_t time,
					  struct space_range range);
MUST_CHECK struct bkt_error *timeline_exec(struct timeline *timeline, uint64_t time);

/* Fills in DESTINATION's space, version and until. */
MUST_CHECK struct bkt_error *timeline_locate(struct timeline *timeline, uint64_t time,
					     struct destination *destination);

#endif
