/* Compresses blocks on a second thread, and hands them back in order. The queue is bounded. */
#ifndef BACKTRAIL_VALUES_COMPRESSOR_H
#define BACKTRAIL_VALUES_COMPRESSOR_H

#include <pthread.h>
#include <zstd.h>

#include "replay/base/vector.h"

enum {
	COMPRESSOR_QUEUE_SIZE = 8,
	/* Of a body. Padding keeps us within it. */
	MAX_BLOCK_EXPANSION = 256,
};

/* Its buffers are used again by later jobs. */
struct compression_job {
	byte_vector content;
	int level;
	byte_vector body;
	uint32_t checksum;
	bool done;
};

struct compressor {
	struct compression_job jobs[COMPRESSOR_QUEUE_SIZE];
	uint64_t submitted;
	uint64_t started;
	uint64_t collected;
	ZSTD_CCtx *own_context;
	ZSTD_CCtx *worker_context;
	pthread_t worker;
	bool has_worker;
	bool stopping;
	pthread_mutex_t lock;
	pthread_cond_t work_arrived;
	pthread_cond_t work_done;
};

void compressor_init(struct compressor *compressor);
void compressor_deinit(struct compressor *compressor);

static inline size_t compressor_backlog(const struct compressor *compressor)
{
	return compressor->submitted - compressor->collected;
}

/* The queue is not full. It takes the bytes of CONTENT, and leaves an empty buffer there. */
MUST_CHECK struct bkt_error *compressor_submit(struct compressor *compressor, byte_vector *content,
					       int level);

/* The oldest job if it is done, or NULL. To WAIT is to help. With no memory, it has no body. */
struct compression_job *compressor_oldest(struct compressor *compressor, bool wait);
void compressor_release_oldest(struct compressor *compressor);

/* Of the job that has AGE older ones in the queue. */
const byte_vector *compressor_content(const struct compressor *compressor, size_t age);

#endif
