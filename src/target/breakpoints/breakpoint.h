/*
 * The one table of breakpoints and watchpoints, which stop a live process and a replay alike. The
 * user's have a number and a location spec. In a process, their sites become raw breakpoints.
 */
#ifndef BACKTRAIL_TARGET_BREAKPOINTS_BREAKPOINT_H
#define BACKTRAIL_TARGET_BREAKPOINTS_BREAKPOINT_H

#include "replay/base/hash_map.h"
#include "replay/history/query/cursor.h"
#include "replay/image/space.h"
#include "src/target/breakpoints/location.h"

enum {
	MAX_WATCH_SIZE = 64,
};

enum breakpoint_kind {
	KIND_BREAKPOINT,
	KIND_WRITE_WATCHPOINT,
	KIND_READ_WATCHPOINT,
	KIND_ACCESS_WATCHPOINT,
	KIND_CATCHPOINT,
};

enum caught_event {
	CAUGHT_FORK,
	CAUGHT_VFORK,
	CAUGHT_EXEC,
	CAUGHT_SYSCALL,
	CAUGHT_SYSCALL_RETURN, /* Only in a hit. */
};

struct watched_value {
	size_t size; /* 0 if it cannot be read. */
	uint8_t bytes[MAX_WATCH_SIZE];
};

struct breakpoint {
	uint32_t number;
	enum breakpoint_kind kind;
	struct {
		uint64_t address;
		size_t size;
		struct watched_value value; /* As last seen. */
	} watch;
	struct {
		enum caught_event event;
		u32_vector syscalls; /* Empty for any. */
		int last_child;
	} catches;
	char *text; /* The location as it was typed; for `catch exec`, the last program. */
	struct location_spec spec;
	struct location_search search;
	bool temporary;
	bool enabled;
	uint64_t ignore_count;
	uint64_t hits;
};

static inline bool is_watchpoint(const struct breakpoint *breakpoint)
{
	return breakpoint->kind != KIND_BREAKPOINT && breakpoint->kind != KIND_CATCHPOINT;
}

/* Functions at which we stop for our own purposes. */
enum internal_breakpoint {
	INTERNAL_LOADER, /* The dynamic linker announces libraries here. */
	INTERNAL_CATCH,
	INTERNAL_LONGJMP,
	INTERNAL_CHECKED_LONGJMP,
	INTERNAL_COUNT,
};

enum raw_breakpoint_kind {
	RAW_SOFTWARE_BREAKPOINT,
	RAW_HARDWARE_BREAKPOINT, /* The same, but a client expects to hear this name. */
	RAW_WRITE_WATCHPOINT,
	RAW_ACCESS_WATCHPOINT,
	RAW_READ_WATCHPOINT, /* Only a replay can tell reads from writes. */
};

enum breakpoint_owner {
	OWNER_USER, /* A loaded site of a numbered breakpoint, or the dynamic linker's hook. */
	OWNER_USER_WATCHPOINT,
	OWNER_MOVE,   /* A move in progress, such as `finish`. */
	OWNER_CLIENT, /* A debugger that is connected to the server. */
};

/* A breakpoint or watchpoint at one address. */
struct raw_breakpoint {
	enum raw_breakpoint_kind kind;
	enum breakpoint_owner owner;
	uint64_t address;
	uint64_t size;      /* For a watchpoint. */
	mapping_id mapping; /* For OWNER_USER: the one at ADDRESS when it was inserted. */
	bool is_deferred;   /* It is not in the process until that runs again. */
};

static inline bool raw_is_watchpoint(const struct raw_breakpoint *raw)
{
	return raw->kind != RAW_SOFTWARE_BREAKPOINT && raw->kind != RAW_HARDWARE_BREAKPOINT;
}

struct breakpoint_table {
	VECTOR(struct breakpoint) list; /* By rising number. */
	uint32_t last_number;
	struct location_search internal[INTERNAL_COUNT];
	VECTOR(struct raw_breakpoint) raw;
	const site_vector *goal; /* Of the move in progress, or NULL. */
};

struct breakpoint_hit {
	uint32_t number; /* 0 if no breakpoint asks to stop. */
	bool temporary;
	bool at_function; /* It is on a real function, rather than on something inlined there. */
	enum breakpoint_kind kind;
	struct watched_value old_value; /* For a watchpoint. */
	enum caught_event event;        /* For a catchpoint. */
};

typedef VECTOR(struct code_range) code_range_vector;

void breakpoint_deinit(struct breakpoint *breakpoint);
void breakpoints_deinit(struct breakpoint_table *table);

/* Numbers and enables BREAKPOINT, and takes over what it owns. *RET lasts until the next change. */
MUST_CHECK struct bkt_error *breakpoints_add(struct breakpoint_table *table,
					     struct breakpoint *breakpoint,
					     struct breakpoint **ret);
struct breakpoint *breakpoints_find(const struct breakpoint_table *table, uint64_t number);
void breakpoints_delete(struct breakpoint_table *table, struct breakpoint *breakpoint);

/* For an image that has got other symbols. */
void breakpoints_search_again(struct breakpoint_table *table);

/* For a new image. */
void breakpoints_forget_sites(struct breakpoint_table *table);

/* For when the process, or the program in it, is gone. */
void breakpoints_forget_raw(struct breakpoint_table *table);

/* Finds their sites in the code that has been loaded since the last call. */
MUST_CHECK struct bkt_error *breakpoints_resolve(struct breakpoint_table *table,
						 struct image *image);

/* *RET lasts until the next call. */
MUST_CHECK struct bkt_error *breakpoints_find_internal(struct breakpoint_table *table,
						       struct image *image,
						       enum internal_breakpoint which,
						       const site_vector **ret);

/* Whether SITE is in code that SPACE holds now. Data must never get a trap. */
bool site_is_loaded(const struct site *site, const struct space *space);

bool breakpoints_is_loader(const struct breakpoint_table *table, struct code_location location);

/* Counts an arrival at LOCATION, and deletes the temporary breakpoints that it uses up. */
struct breakpoint_hit breakpoints_arrive(struct breakpoint_table *table,
					 struct code_location location);

/* Counts an access to WATCHPOINT that left VALUE. True, with *HIT set, if it asks to stop. */
bool watchpoint_trigger(struct breakpoint *watchpoint, const struct watched_value *value,
			struct breakpoint_hit *hit);

static inline bool watched_values_equal(const struct watched_value *a,
					const struct watched_value *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

/* Appends the code at which a replay stops: enabled breakpoints, a client's, and the goal. */
MUST_CHECK struct bkt_error *breakpoints_ranges(const struct breakpoint_table *table,
						code_range_vector *ranges);
MUST_CHECK struct bkt_error *sites_ranges(const site_vector *sites, code_range_vector *ranges);

#endif
