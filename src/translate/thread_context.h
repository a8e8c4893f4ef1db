/* A thread's local state and ring in the program. Contexts are kept for later threads. */
#ifndef BACKTRAIL_TRANSLATE_THREAD_CONTEXT_H
#define BACKTRAIL_TRANSLATE_THREAD_CONTEXT_H

#include "src/translate/codegen/block.h"

/* Positions count the words ever written to the ring. The translator's lock guards them. */
struct thread_context {
	uint64_t address; /* Of the local state, in the program. */
	struct local_state *local;
	uint32_t *ring;
	size_t size;     /* Of the ring in words, without its slack. A power of two. */
	size_t capacity; /* What SIZE is, unless it has been lowered in the ring's first lap. */

	struct task *task; /* NULL if the context is free. */
	void *owner;
	size_t index; /* Among the translator's. */
	uint64_t own_gs_base;
	bool has_return_cache; /* Its entries lead to code that is in the arenas now. */
	bool running;
	bool draining;
	uint64_t complete;         /* While draining: the words before this are final. */
	uint64_t tail;             /* While draining: the words before this have been read. */
	uint64_t timestamps_taken; /* Counted as the local state's next_timestamp is. */
	uint64_t stop_at;          /* The thread is to be stopped near here. */

	/* The block to which we last sent the thread, and its position in the ring then. */
	const struct block *sent_to;
	uint64_t sent_at;

	/* For the profile, in words. */
	uint64_t last_seen;
	uint64_t last_sampled;
	uint64_t sample_interval;
	unsigned flat_samples; /* How many more have lately been flat than not. */
	uint64_t scanned;      /* For the usage of blocks. */

	/* A call that changes code is made from the cache, and reported just after. */
	enum {
		REPORT_NONE,
		REPORT_OWED,
		REPORT_MADE, /* The thread waits until the main thread has followed the call. */
	} report;
	struct syscall reported_call;

	bool escalated; /* Its request needs the main thread, which must stop it. */
	bool interrupted;
	bool is_notified; /* It is among those that the main thread has yet to look at. */
};

typedef VECTOR(struct thread_context *) context_vector;

struct context_timestamp {
	uint64_t position;   /* The words before this had run, */
	bool is_before_call; /* or all but their last instruction. */
	int64_t time;        /* As from monotonic_ns(). */
};

/* The ring must hold this many words, however few of them are wanted. */
enum {
	MIN_RING_WORDS = 16 * GRANULE_SIZE
};

/* A context's index, modulo this, is the number of its group bit. */
enum {
	CONTEXT_GROUPS = 64
};

size_t context_bytes_needed(size_t ring_words);
void context_init(struct thread_context *context, size_t index, uint64_t address, void *bytes,
		  size_t ring_words);

/* The oldest that the thread has taken and that is still there. It needs no lock. */
bool context_take_timestamp(struct thread_context *context, struct context_timestamp *ret);

/* For a thread that is likely to fill its ring. */
void context_make_huge_pages(struct thread_context *context);

/* Gives the pages of the ring, and the EXTRA bytes after it, back to the system. */
void context_discard_ring(struct thread_context *context, size_t extra);

/* Sets the local state up to write word HEAD next. Returns the value for r11. */
uint64_t context_prepare(struct thread_context *context, uint64_t head);

/* Makes the thread ask us at its next check of the ring, which context_prepare() undoes. */
void context_force_request(struct thread_context *context);

/* Whether a thread could have POINTER in r11. */
bool context_holds(const struct thread_context *context, uint64_t pointer);

/* The word at POINTER, or 0. */
exit_id context_word_at(const struct thread_context *context, uint64_t pointer);

/* The position after POINTER's word. */
uint64_t context_position(const struct thread_context *context, uint64_t pointer);

/* The thread is between two blocks, and is to go on with BLOCK. Returns the address for that. */
uint64_t context_send_to(struct thread_context *context, const struct block *block);

/* Copies words past the ring's end to its start. Returns the position after POINTER's word. */
uint64_t context_settle(struct thread_context *context, uint64_t pointer);

/* Whether a draining thread can write up to its next report from HEAD on, and lose nothing. */
bool context_has_room(const struct thread_context *context, uint64_t head);

#endif
