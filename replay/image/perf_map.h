/* The names that a JIT compiler gives its code: lines of "START SIZE NAME", in hex. */
#ifndef BACKTRAIL_IMAGE_PERF_MAP_H
#define BACKTRAIL_IMAGE_PERF_MAP_H

#include "replay/image/common/names.h"
#include "replay/image/common/range.h"
#include "replay/image/space.h"

struct perf_map_entry {
	uint64_t start;
	uint64_t end;
	const char *name;
};

struct perf_map {
	const char *path;
	ino_t inode;
	uint64_t consumed; /* Bytes of whole lines. */
	VECTOR(struct perf_map_entry) entries;
	struct space owners; /* The newest entry at each address: MAPPING is its index. */
};

void perf_map_deinit(struct perf_map *map);

/* Reads the lines that have been added. A missing file and a bad line are no errors. */
MUST_CHECK struct bkt_error *perf_map_update(struct perf_map *map, struct names *names);

/* The entry that holds ADDRESS, or NULL; the answer is the same up to *LIMIT. */
const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address,
					   uint64_t *limit);

#endif
