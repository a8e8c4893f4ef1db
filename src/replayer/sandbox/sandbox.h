/*
 * The replay process. It has no descriptors and no memory but what we give it, seccomp refuses
 * every system call that could reach outside it, and it dies with us.
 */
#ifndef BACKTRAIL_REPLAYER_SANDBOX_SANDBOX_H
#define BACKTRAIL_REPLAYER_SANDBOX_SANDBOX_H

#include <signal.h>

#include "src/process/pages/page_tracker.h"
#include "src/replayer/sandbox/runtime.h"

#define USER_MEMORY_END 0x7ffffffff000

enum {
	/* Each time that it has run for this long, it stops with this signal. */
	SANDBOX_TICK_MS = 50,
	SANDBOX_TICK_SIGNAL = SIGPROF,
};

struct sandbox {
	struct process process;
	struct task *task;
	struct page_tracker *tracker;
	uint8_t *shared;  /* Our view of AREA_SIZE bytes, */
	uint64_t address; /* and where the process has them. */
};

MUST_CHECK struct bkt_error *sandbox_create(struct sandbox **ret);
void sandbox_destroy(struct sandbox *sandbox);

static inline uint64_t *sandbox_slot(const struct sandbox *sandbox, size_t offset)
{
	return (uint64_t *)(sandbox->shared + offset);
}

/* Moves the shared memory, which leaves its translations useless. */
MUST_CHECK struct bkt_error *sandbox_move(struct sandbox *sandbox, uint64_t address);

/* Fresh zeros, in place of whatever is there. */
MUST_CHECK struct bkt_error *sandbox_map(struct sandbox *sandbox, struct page_range range);
MUST_CHECK struct bkt_error *sandbox_unmap(struct sandbox *sandbox, struct page_range range);

/* It then runs up to the next signal, which must be awaited. */
void sandbox_resume(struct sandbox *sandbox);

/* Only a hint. */
bool sandbox_is_running(const struct sandbox *sandbox);

/* The signal is never delivered. It is in the task's siginfo. */
MUST_CHECK struct bkt_error *sandbox_await(struct sandbox *sandbox);

#endif
