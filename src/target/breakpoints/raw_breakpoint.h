/* Breakpoints and watchpoints at an address: what a process is really stopped by. */
#ifndef BACKTRAIL_TARGET_BREAKPOINTS_RAW_BREAKPOINT_H
#define BACKTRAIL_TARGET_BREAKPOINTS_RAW_BREAKPOINT_H

#include "replay/image/space.h"

struct target;

enum raw_breakpoint_kind {
	RAW_SOFTWARE_BREAKPOINT,
	RAW_HARDWARE_BREAKPOINT, /* The same, but a client expects to hear this name. */
	RAW_WRITE_WATCHPOINT,
	RAW_ACCESS_WATCHPOINT,
};

enum breakpoint_owner {
	OWNER_USER,   /* A loaded site of a numbered breakpoint, or the dynamic linker's hook. */
	OWNER_MOVE,   /* A move in progress, such as `finish`. */
	OWNER_CLIENT, /* A debugger that is connected to the server. */
};

struct raw_breakpoint {
	enum raw_breakpoint_kind kind;
	enum breakpoint_owner owner;
	uint64_t address;
	uint64_t size;      /* For a watchpoint. */
	mapping_id mapping; /* For OWNER_USER: the one at ADDRESS when it was inserted. */
};

static inline bool raw_is_watchpoint(const struct raw_breakpoint *raw)
{
	return raw->kind == RAW_WRITE_WATCHPOINT || raw->kind == RAW_ACCESS_WATCHPOINT;
}

/* Repeating either changes nothing. Different owners may each have one at the same address. */
MUST_CHECK struct bkt_error *target_insert_breakpoint(struct target *target,
						      struct raw_breakpoint raw);
MUST_CHECK struct bkt_error *target_remove_breakpoint(struct target *target,
						      struct raw_breakpoint raw);

MUST_CHECK struct bkt_error *target_remove_breakpoints(struct target *target,
						       enum breakpoint_owner owner);

/* Each gives NULL if there is none. The result lasts until the next change. */
const struct raw_breakpoint *target_breakpoint_at(const struct target *target, uint64_t address);
const struct raw_breakpoint *target_watchpoint_at(const struct target *target, uint64_t address);

#endif
