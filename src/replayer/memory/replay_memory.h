/*
 * The program's memory in the replay process. It has no rights of its own, as faults are not run
 * again. What we do not know is left unmapped, so a replay that needs it cannot go on unnoticed.
 * After an error the process is good for nothing more.
 */
#ifndef BACKTRAIL_REPLAYER_MEMORY_REPLAY_MEMORY_H
#define BACKTRAIL_REPLAYER_MEMORY_REPLAY_MEMORY_H

#include "src/replayer/memory/page_store.h"
#include "src/replayer/sandbox/sandbox.h"

struct replay_memory {
	struct sandbox *sandbox;
	struct page_store *store;
	struct memory_state now;   /* But for the pages that were written since the last scan. */
	page_range_vector foreign; /* All that others write now. */
	bool checks_accesses;      /* Translations do, once there has been any such memory. */
	/* Told of code that has changed, or of all memory if the shared memory has moved. */
	void (*forget_code)(void *context, struct page_range range);
	void *context;
};

/* A range for the process to map afresh, or to unmap. */
struct remapping {
	struct page_range range;
	bool is_mapped;
};

typedef VECTOR(struct remapping) remapping_vector;

#define ALL_MEMORY ((struct page_range){ 0, UINT64_MAX })

/* The bytes that an event for memory changes. */
struct page_range event_range(const struct replay_event *event);

static inline bool event_adds_foreign(const struct replay_event *event)
{
	return event->kind == EVENT_FOREIGN ||
	       (event->kind == EVENT_MAP && (event->region.flags & REGION_FOREIGN));
}

/* Writes only the pages that differ. */
MUST_CHECK struct bkt_error *replay_memory_restore(struct replay_memory *memory,
						   const struct memory_state *state,
						   const struct observer *observer);

/* Brings NOW up to date. With KEEP, the new pages go to the store, so that it can be restored. */
MUST_CHECK struct bkt_error *replay_memory_scan(struct replay_memory *memory, bool keep);

/* An event that changes the mappings, EVENT_WRITE or EVENT_FOREIGN. */
MUST_CHECK struct bkt_error *replay_memory_apply(struct replay_memory *memory,
						 const struct replay_event *event);

/*
 * If the event concerns only mappings of zeros that hold no code, applies it to NOW alone, and
 * appends what the process is to do about it. Until it has, memory is not to be scanned or
 * restored.
 */
MUST_CHECK struct bkt_error *replay_memory_defer(struct replay_memory *memory,
						 const struct replay_event *event,
						 remapping_vector *remappings, bool *is_deferred);

/* Has the process do them now. That is harmless if it has done some already. */
MUST_CHECK struct bkt_error *replay_memory_remap(struct replay_memory *memory,
						 const remapping_vector *remappings);

/* Whether the process can write these bytes itself, with nothing for us to do. */
bool replay_memory_is_plain_data(const struct replay_memory *memory, uint64_t address, size_t size);

/* Returns how many bytes are known. */
size_t replay_memory_read(const struct replay_memory *memory, uint64_t address, void *buffer,
			  size_t size);

/* foreign_bytes.c */

/* Tells the process what is foreign in NOW. */
MUST_CHECK struct bkt_error *foreign_bytes_publish(struct replay_memory *memory);

/* After the rest of EVENT has been applied. */
MUST_CHECK struct bkt_error *foreign_bytes_follow(struct replay_memory *memory,
						  const struct replay_event *event);

/* Takes over the accesses that the process has listed. */
MUST_CHECK struct bkt_error *foreign_bytes_read_journal(struct replay_memory *memory);

/* The first address in RANGE that is foreign and has not been accessed, or its end. */
uint64_t foreign_bytes_first_unknown(const struct replay_memory *memory, struct page_range range);

#endif
