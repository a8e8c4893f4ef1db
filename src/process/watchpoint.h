/* Hardware data watchpoints. */
#ifndef BACKTRAIL_PROCESS_WATCHPOINT_H
#define BACKTRAIL_PROCESS_WATCHPOINT_H

#include <stdint.h>

enum watch_kind {
	WATCH_WRITE,
	WATCH_ACCESS,
	WATCH_READ, /* Only in a replay: to the processor, it is WATCH_ACCESS. */
};

struct watchpoint {
	enum watch_kind kind;
	uint64_t address;
	uint64_t size;
};

#endif
