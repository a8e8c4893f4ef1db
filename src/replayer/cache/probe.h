/* Probes log some registers whenever a replay comes to an address, without a stop. */
#ifndef BACKTRAIL_REPLAYER_CACHE_PROBE_H
#define BACKTRAIL_REPLAYER_CACHE_PROBE_H

#include <stdint.h>

#include "replay/base/error.h"

enum {
	PROBE_REGISTERS = 3
};

struct probe {
	uint64_t address;
	uint8_t registers[PROBE_REGISTERS]; /* By their encoding: rax is 0, and rcx 1. */
};

/* Just before the instruction at TIME. */
struct probe_hit {
	uint32_t probe; /* Its index. */
	uint32_t thread;
	uint64_t time;
	uint64_t sp;
	uint64_t values[PROBE_REGISTERS];
};

/* None of these may use the replayer. IS_WHOLE: the hits were all those of a verified interval. */
struct probe_listener {
	void (*begin)(void *context, size_t interval);
	struct bkt_error *(*hit)(void *context, const struct probe_hit *hit);
	void (*end)(void *context, bool is_whole);
	void *context;
};

#endif
