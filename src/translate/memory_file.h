/*
 * A memfd, and our own mappings of it. Making and freeing its pages is much of what a short process
 * costs, so one that a process has finished with can be kept for the next. Main thread only.
 */
#ifndef BACKTRAIL_TRANSLATE_MEMORY_FILE_H
#define BACKTRAIL_TRANSLATE_MEMORY_FILE_H

#include <sys/types.h>

#include "replay/base/vector.h"

struct file_view {
	uint8_t *bytes;
	off_t offset;
	size_t size;
};

struct memory_file {
	int fd;
	uint64_t key; /* Shared by processes with much the same needs. With 0, it is not kept. */
	VECTOR(struct file_view) views; /* In the order of their offsets. */
	size_t views_in_use;            /* The rest are from an earlier process. */
};

/* One that was kept under KEY, or else a new one. It holds only zeros. False if neither. */
bool memory_file_take(uint64_t key, struct memory_file *ret);

/* Keeps it, if it has a key. The program may still have it mapped. */
void memory_file_release(struct memory_file *file);

/* Maps SIZE bytes at OFFSET, after those of the last call. The file grows as needed. */
MUST_CHECK struct bkt_error *memory_file_map(struct memory_file *file, uint64_t offset, size_t size,
					     void **ret);

#endif
