/*
 * Follows a program's io_uring and AIO requests through its rings, to know which buffers the kernel
 * may write. To take a request for unfinished is always safe: its buffer only stays foreign.
 */
#ifndef BACKTRAIL_RECORDER_ASYNC_IO_ASYNC_IO_H
#define BACKTRAIL_RECORDER_ASYNC_IO_ASYNC_IO_H

#include "src/process/pages/pagemap.h"
#include "src/process/process.h"

/* All zeros is a program that has no ring. */
struct async_io {
	VECTOR(struct async_ring *) rings;
	page_range_vector kept; /* Buffers whose requests we will not see end. */
	bool has_hidden_ring;   /* One whose requests we cannot see, nor its end. */
};

void async_io_deinit(struct async_io *io);

/* Around each call that a thread is stopped for. */
MUST_CHECK struct bkt_error *async_io_before_syscall(struct async_io *io,
						     const struct process *process,
						     const struct syscall *call);
MUST_CHECK struct bkt_error *async_io_after_syscall(struct async_io *io,
						    const struct process *process, uint32_t thread,
						    const struct syscall *call, long result);

/* Whether the mapping at ADDRESS is part of a ring that is being followed. */
bool async_io_follows(const struct async_io *io, uint64_t address);

/* Takes note of completions, and appends the set of bytes that the kernel may still write. */
MUST_CHECK struct bkt_error *async_io_buffers(struct async_io *io, const struct process *process,
					      page_range_vector *ret);

/* Why the kernel may be writing other bytes too, or NULL. */
const char *async_io_doubt(const struct async_io *io);

#endif
