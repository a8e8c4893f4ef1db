/*
 * Watchpoints in the replay process. What fits goes in the debug registers, and costs nothing. For
 * anything else, the code is translated with a check before each access.
 */
#ifndef BACKTRAIL_REPLAYER_MACHINE_WATCHER_H
#define BACKTRAIL_REPLAYER_MACHINE_WATCHER_H

#include "src/replayer/cache/code_cache.h"

/* An access happens between the time BEFORE and the next. */
struct access {
	uint32_t thread;
	uint64_t before;
	uint64_t address;
};

struct watcher {
	const struct watchpoint *watches;
	size_t count;
	/* Only accesses from START up to END count. */
	uint64_t start;
	uint64_t end;
	/* After so many it is full, and sees no more. With STOPS, the replay is interrupted then.
	 */
	size_t limit;
	bool stops;

	size_t seen;
	struct access last;
};

static inline struct page_range watched_range(const struct watchpoint *watch)
{
	return (struct page_range){
		watch->address, watch->address + MIN(watch->size, UINT64_MAX - watch->address)
	};
}

static inline bool watcher_is_full(const struct watcher *watcher)
{
	return watcher->seen >= watcher->limit;
}

/* Returns the variant of blocks that the process must run. */
unsigned watcher_arm(const struct watcher *watcher, struct sandbox *sandbox);
void watcher_disarm(struct sandbox *sandbox);

/* BKT_ERROR_INTERRUPTED if the replay is to stop. */
MUST_CHECK struct bkt_error *watcher_note(struct watcher *watcher, struct sandbox *sandbox,
					  struct access access);

/* Whether one of the watchpoints would see a write to RANGE. */
bool watcher_covers(const struct watcher *watcher, struct page_range range);

/*
 * Whether INSN, at which the process has stopped with the program's REGISTERS, makes a watched
 * access. A rep instruction has just run; any other is about to.
 */
bool watcher_sees(const struct watcher *watcher, struct sandbox *sandbox,
		  const struct guest_insn *insn, const uint64_t registers[NO_REGISTER],
		  uint64_t *address);

#endif
