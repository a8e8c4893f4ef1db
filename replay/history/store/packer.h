/* Compresses chunks on a thread of its own. All functions are for the one thread that owns it. */
#ifndef BACKTRAIL_HISTORY_STORE_PACKER_H
#define BACKTRAIL_HISTORY_STORE_PACKER_H

#include "replay/base/work_queue.h"
#include "replay/history/store/chunk.h"

enum {
	PACKER_QUEUE_SIZE = 16
};

struct pack_job {
	void *owner;
	struct chunk_header header;
	struct chunk_buffer input; /* Its memory is reused from job to job. */
	struct repeats repeats;
	bool has_repeats; /* In place of the input's ids. */
	bool is_hurried;
	struct packed_chunk output;
	struct bkt_error *error;
};

struct packer {
	struct pack_job jobs[PACKER_QUEUE_SIZE];
	struct work_queue queue;
	struct chunk_codec own_codec;
	struct chunk_codec worker_codec;
};

void packer_init(struct packer *packer);
void packer_deinit(struct packer *packer);

/* The job to fill in and submit, or NULL if one must be collected first. */
struct pack_job *packer_next_job(struct packer *packer);

/* Unless USES_WORKER, it does the work before it returns. */
void packer_submit(struct packer *packer, bool uses_worker);

/*
 * The oldest job, if it is done; it lasts until the next is filled in. With WAIT the caller helps
 * with the work, and NULL means that there are no jobs.
 */
struct pack_job *packer_collect(struct packer *packer, bool wait);

#endif
