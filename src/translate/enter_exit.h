/* Takes a stopped thread into the cache, and out of it again. */
#ifndef BACKTRAIL_TRANSLATE_ENTER_EXIT_H
#define BACKTRAIL_TRANSLATE_ENTER_EXIT_H

#include "src/translate/translator.h"

/* Where a thread was when it left the cache. */
struct exit_state {
	uint64_t head; /* The ring's words before this are final. */

	/* After them ran the first DONE instructions of BLOCK, which may be NULL. */
	const struct block *block;
	unsigned done;
	bool has_left_handler; /* Or else it returned from a signal, which it has yet to log. */

	bool caused_fault;  /* It has stopped for a fault in code of ours, */
	bool forbids_rdtsc; /* which may be that of a timestamp. */
	bool must_step;     /* Its next instruction is one that it could not run in the cache. */
	bool is_lost;       /* It was killed where we cannot tell what ran last. */
	bool is_vague; /* Not even HEAD is known: words of this lap may have been written after it.
			*/
};

/* The caller holds the lock, for both. */
void cache_enter(struct thread_context *context, const struct block *block, uint64_t head);
MUST_CHECK struct bkt_error *cache_leave(struct cache *cache, struct thread_context *context,
					 struct exit_state *ret);

/* Gives REGS the status flags that translated code has saved. */
void restore_saved_flags(const struct local_state *local, struct user_regs_struct *regs);

#endif
