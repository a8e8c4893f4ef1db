/* What the .ini files of a CoreSight snapshot say: which unit wrote where, and what it traced. */
#ifndef BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_LAYOUT_H
#define BACKTRAIL_FORMAT_SNAPSHOT_SNAPSHOT_LAYOUT_H

#include "replay/decode/coresight/coresight.h"
#include "replay/format/snapshot/snapshot_ini.h"

#define SNAPSHOT_INDEX "snapshot.ini"

struct snapshot_device {
	struct ini_file file;
	const char *name;
	const char *type; /* Or "". */
};

struct snapshot_source {
	struct coresight_unit unit; /* Its CPU is its index among its buffer's sources. */
	const struct snapshot_device *device;
	const struct snapshot_device *core; /* Or NULL. */
};

struct snapshot_buffer {
	const char *name;
	const char *files; /* Separated by commas. */
	enum coresight_format format;
	VECTOR(struct snapshot_source) sources; /* Of instruction trace, by rising trace ID. */
};

/* Strings point into the files. */
struct snapshot_layout {
	struct ini_file index;
	struct ini_file metadata;
	VECTOR(struct snapshot_device) devices;
	VECTOR(struct snapshot_buffer) buffers; /* Those that have sources. */
};

/* LAYOUT is all zeros before, and must be deinitialised after, even on failure. */
MUST_CHECK struct bkt_error *snapshot_layout_read(struct snapshot_layout *layout,
						  const char *directory,
						  const struct observer *observer);
void snapshot_layout_deinit(struct snapshot_layout *layout);

#endif
