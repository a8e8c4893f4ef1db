/* The bytes of an address space that others write, and whose reads are therefore logged. */
#ifndef BACKTRAIL_RECORDER_MEMORY_FOREIGN_MEMORY_H
#define BACKTRAIL_RECORDER_MEMORY_FOREIGN_MEMORY_H

#include "src/process/pages/range_set.h"
#include "src/translate/x86/foreign.h"

struct foreign_memory {
	page_range_vector mapped;  /* Regions that have REGION_FOREIGN. */
	page_range_vector buffers; /* Of asynchronous I/O, which need not be whole pages. */
	page_range_vector ranges;  /* Both together. */
	bool may_hold_variables;   /* Some of it has taken the place of private memory. */
	enum foreign_checks checks;
	bool watches_opens;  /* A file is mapped that would be foreign if it had a writer. */
	bool watches_writes; /* The program has opened some /proc/PID/mem to write it. */

	/* Called after each change, which comes only while no thread runs. It may be NULL. */
	void (*changed)(void *context);
	void *context;
};

#endif
