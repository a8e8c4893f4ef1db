/* What io_uring and AIO have in common. */
#ifndef BACKTRAIL_RECORDER_ASYNC_IO_RING_H
#define BACKTRAIL_RECORDER_ASYNC_IO_RING_H

#include <linux/io_uring.h>

#include "src/process/pages/pagemap.h"
#include "src/process/process.h"

struct async_buffer {
	uint64_t key; /* What the completion of its request will hold. */
	struct page_range range;
};

/* A ring in which the program lists buffers for the kernel to choose from. */
struct buffer_ring {
	uint64_t address;
	uint32_t entries;
	uint16_t group;
};

struct async_ring {
	bool is_aio;
	uint64_t completions; /* Addresses in the program, or 0 until they are mapped. */
	uint64_t submissions;
	uint64_t entries;
	uint32_t submitted; /* How far we have read each queue. */
	uint32_t completed;

	struct hash_map pending; /* By key: how many requests that have it are unfinished. */
	VECTOR(struct async_buffer) buffers;
	const char *doubt; /* Why some buffers may be missing, or NULL. */

	/* For io_uring. */
	int fd;
	uint32_t registering_thread; /* The last that gave it an index in place of FD, or 0. */
	uint32_t registered_index;
	struct io_uring_params parameters;
	VECTOR(struct buffer_ring) buffer_rings;
	page_range_vector provided; /* The kernel may choose these for any request. */
	struct hash_map selecting;  /* The groups from which unfinished requests may choose. */
};

/* A request that is being read. */
struct async_request {
	struct async_ring *ring;
	const struct process *process;
	uint64_t key;
};

/* ring.c */
void ring_destroy(struct async_ring *ring);
MUST_CHECK struct bkt_error *request_begin(const struct async_request *request);
MUST_CHECK struct bkt_error *request_writes(const struct async_request *request, uint64_t address,
					    uint64_t size);
MUST_CHECK struct bkt_error *request_scatters(const struct async_request *request, uint64_t vector,
					      uint64_t count);
MUST_CHECK struct bkt_error *ring_complete(struct async_ring *ring, uint64_t key);

/* A ring that cannot be read is in doubt from then on. */
bool ring_read(struct async_ring *ring, const struct process *process, uint64_t address,
	       void *buffer, size_t size);

/* io_uring.c */
bool uring_must_see_registration(uint32_t operation);
bool uring_can_be_followed(const struct io_uring_params *parameters);
void uring_note_mapping(struct async_ring *ring, uint64_t offset, uint64_t address);
MUST_CHECK struct bkt_error *uring_note_registration(struct async_ring *ring,
						     const struct process *process,
						     uint32_t operation, uint64_t argument);
MUST_CHECK struct bkt_error *uring_read_submissions(struct async_ring *ring,
						    const struct process *process);
MUST_CHECK struct bkt_error *uring_read_completions(struct async_ring *ring,
						    const struct process *process);

/* aio.c. ARGS are those of io_submit. */
MUST_CHECK struct bkt_error *
aio_read_submissions(struct async_ring *ring, const struct process *process, const uint64_t *args);
MUST_CHECK struct bkt_error *aio_take_back_refused(struct async_ring *ring,
						   const struct process *process,
						   const uint64_t *args, long result);
MUST_CHECK struct bkt_error *aio_read_completions(struct async_ring *ring,
						  const struct process *process);

#endif
