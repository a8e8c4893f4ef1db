/* The memory dumps of a CoreSight snapshot, as address spaces. */
#ifndef BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_MEMORY_H
#define BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_MEMORY_H

#include "replay/format/format.h"
#include "replay/format/snapshot/snapshot_layout.h"

struct dump {
	const struct snapshot_device *device; /* NULL for code that the user names. */
	struct space_range range;
};

/* All zeros is empty. */
struct snapshot_memory {
	VECTOR(struct dump) dumps;
};

/* Adds the files to TRACE's image, and sets its program if the user names one. */
MUST_CHECK struct bkt_error *snapshot_memory_read(struct snapshot_memory *memory,
						  const struct snapshot_layout *layout,
						  const struct input *input, struct trace *trace);
void snapshot_memory_deinit(struct snapshot_memory *memory);

/* What CORE, which may be NULL, sees: the user's code, else its own dumps, else any other's. */
MUST_CHECK struct bkt_error *snapshot_memory_of_core(const struct snapshot_memory *memory,
						     const struct snapshot_device *core,
						     struct space *space);

#endif
