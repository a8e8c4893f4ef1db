/* The mappings of an address space, in order. One thread changes the list. */
#ifndef BACKTRAIL_RECORDER_MEMORY_MAPPING_LIST_H
#define BACKTRAIL_RECORDER_MEMORY_MAPPING_LIST_H

#include <pthread.h>

#include "src/process/pages/range_set.h"

enum backing {
	BACKING_ZEROS,
	BACKING_STACK,        /* The kernel has only the part that has been reached. */
	BACKING_SHARED_ZEROS, /* With nobody, as yet. */
	BACKING_FILE,
	BACKING_VDSO,
	BACKING_KERNEL,  /* Only the vDSO reads it. */
	BACKING_FOREIGN, /* Others write it, so what is read there is logged. */
	BACKING_UNKNOWN, /* It may stand for writes to any memory, so values are lost meanwhile. */
};

enum {
	REGION_RIGHTS = REGION_READABLE | REGION_WRITABLE | REGION_EXECUTABLE
};

struct memory_mapping {
	struct memory_region region;
	enum backing backing;
	bool was_accessible;
	struct mapped_file *file; /* For BACKING_FILE. */
	const char *description;  /* For BACKING_UNKNOWN. */
};

/* All zeros is an empty list. */
struct mapping_list {
	pthread_mutex_t lock;
	VECTOR(struct memory_mapping) mappings;
	size_t unknown_count;
};

void mapping_list_deinit(struct mapping_list *list);

/* MAPPING replaces whatever it overlaps, and merges with neighbours that are like it. */
MUST_CHECK struct bkt_error *mapping_list_put(struct mapping_list *list,
					      struct memory_mapping mapping);
MUST_CHECK struct bkt_error *mapping_list_remove(struct mapping_list *list,
						 struct page_range range);

/* Copies the first mapping in *REST, cut to fit, and leaves in *REST what lies beyond it. */
bool mapping_list_next(const struct mapping_list *list, struct page_range *rest,
		       struct memory_mapping *ret);

/* Whether RANGE has any of BACKINGS, which is a bit for each. Any thread may ask. */
bool mapping_list_has(struct mapping_list *list, struct page_range range, unsigned backings);

/* Sets MAPPING to each that lies in RANGE, cut to fit. The list may change meanwhile. */
#define mapping_list_for_each(mapping, list, range)                                                \
	for (struct page_range rest_ = (range); mapping_list_next(list, &rest_, &(mapping));)

static inline struct page_range mapping_range(const struct memory_mapping *mapping)
{
	return (struct page_range){ mapping->region.start, mapping->region.end };
}

/* The same mapping over RANGE, with its file's pages where they were. */
struct memory_mapping mapping_with_range(struct memory_mapping mapping, struct page_range range);

#endif
