/* The libraries that the dynamic linker lists in a thread's memory. */
#ifndef BACKTRAIL_TARGET_STATE_LINK_MAP_H
#define BACKTRAIL_TARGET_STATE_LINK_MAP_H

#include "src/target/state/thread_state.h"

struct library {
	mapping_id mapping;
	uint64_t link_map; /* Or a made-up number that tells it from the others. */
};

struct library_list {
	uint64_t program_link_map; /* Or 0. */
	VECTOR(struct library) libraries;
};

static inline void library_list_deinit(struct library_list *list)
{
	vector_deinit(&list->libraries);
}

/* Those that have an ELF file. Where memory does not tell, they are the ones that are mapped. */
MUST_CHECK struct bkt_error *state_libraries(struct thread_state state, struct library_list *ret);

/* Adds those of LATER whose addresses nothing else takes up at the thread's time. */
MUST_CHECK struct bkt_error *state_add_later_libraries(struct thread_state state,
						       const struct library_list *later,
						       struct library_list *list);

#endif
