/* The kernel's records of the code that a thread maps, which /proc may no longer show at a stop. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_SIDEBAND_H
#define BACKTRAIL_SOURCE_HARDWARE_SIDEBAND_H

#include "src/process/code_map.h"
#include "src/source/hardware/perf_event.h"

/* All zeros is a closed one. */
struct sideband {
	struct perf_event event;
	bool has_execed; /* What it maps from here on belongs to another program. */
};

struct sideband_news {
	VECTOR(struct space_range) ranges;
	bool has_lost_some;
};

MUST_CHECK struct bkt_error *sideband_init(struct sideband *sideband, pid_t tid);
void sideband_deinit(struct sideband *sideband);

/* Adds to NEWS. */
MUST_CHECK struct bkt_error *sideband_read(struct sideband *sideband, struct code_map *code,
					   struct sideband_news *news);

#endif
