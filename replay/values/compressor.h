/* Compresses blocks on a second thread, and hands them back in order. The queue is bounded. */
#ifndef BACKTRAIL_VALUES_COMPRESSOR_H
#define BACKTRAIL_VALUES_COMPRESSOR_H

#include <zstd.h>

#include "replay/base/vector.h"
#include "replay/base/work_queue.h"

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
};

struct compressor {
	struct compression_job jobs[COMPRESSOR_QUEUE_SIZE];
	struct work_queue queue;
	ZSTD_CCtx *own_context;
	ZSTD_CCtx *worker_context;
};

void compressor_init(struct compressor *compressor);
void compressor_deinit(struct compressor *compressor);

static inline size_t compressor_backlog(const struct compressor *compressor)
{
	return work_queue_backlog(&compressor->queue);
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
