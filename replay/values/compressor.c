#include "replay/values/compressor.h"

#include "replay/base/checksum.h"

enum {
	/* A short recording needs no second thread, and waking it for each block is costly. */
	WAKE_BACKLOG = 3,
	MAX_KEPT_BUFFER_SIZE = 2 * MIB,
};

static void compress_job(struct compression_job *job, ZSTD_CCtx *context)
{
	byte_vector *body = &job->body;
	size_t size = ZSTD_compressCCtx(context, body->items, body->capacity, job->content.items,
					job->content.count, job->level);

	if (ZSTD_isError(size))
		return;
	body->count = MAX(size, howmany(job->content.count, MAX_BLOCK_EXPANSION));
	memset(body->items + size, 0, body->count - size);
	job->checksum = checksum_of(body->items, body->count);
}

static void compress_slot(void *context, size_t slot, bool is_worker)
{
	struct compressor *compressor = context;

	compress_job(&compressor->jobs[slot],
		     is_worker ? compressor->worker_context : compressor->own_context);
}

void compressor_init(struct compressor *compressor)
{
	memset(compressor, 0, sizeof(*compressor));
	work_queue_init(&compressor->queue, COMPRESSOR_QUEUE_SIZE, compress_slot, compressor);
}

void compressor_deinit(struct compressor *compressor)
{
	work_queue_deinit(&compressor->queue);
	for (size_t i = 0; i < COMPRESSOR_QUEUE_SIZE; i++) {
		vector_deinit(&compressor->jobs[i].content);
		vector_deinit(&compressor->jobs[i].body);
	}
	ZSTD_freeCCtx(compressor->own_context);
	ZSTD_freeCCtx(compressor->worker_context);
}

/* Without memory for its context there is no worker, and the owner does the work when it waits. */
static void wake_worker(struct compressor *compressor)
{
	if (!compressor->worker_context)
		compressor->worker_context = ZSTD_createCCtx();
	if (compressor->worker_context)
		work_queue_wake_worker(&compressor->queue);
}

struct bkt_error *compressor_submit(struct compressor *compressor, byte_vector *content, int level)
{
	struct compression_job *job = &compressor->jobs[work_queue_next_slot(&compressor->queue)];

	if (!compressor->own_context)
		compressor->own_context = ZSTD_createCCtx();
	if (!compressor->own_context)
		return error_no_memory();
	TRY(vector_reserve(&job->body, ZSTD_compressBound(content->count)));

	byte_vector spare = job->content;
	job->content = *content;
	*content = spare;
	job->level = level;
	if (work_queue_submit(&compressor->queue) >= WAKE_BACKLOG)
		wake_worker(compressor);
	return NULL;
}

struct compression_job *compressor_oldest(struct compressor *compressor, bool wait)
{
	struct compression_job *job = &compressor->jobs[work_queue_slot(&compressor->queue, 0)];

	if (!work_queue_oldest_is_done(&compressor->queue, wait))
		return NULL;
	if (!job->body.count)
		compress_job(job, compressor->own_context);
	return job;
}

static void empty_buffer(byte_vector *buffer)
{
	buffer->count = 0;
	if (buffer->capacity > MAX_KEPT_BUFFER_SIZE)
		vector_deinit(buffer);
}

void compressor_release_oldest(struct compressor *compressor)
{
	struct compression_job *job = &compressor->jobs[work_queue_slot(&compressor->queue, 0)];

	empty_buffer(&job->content);
	empty_buffer(&job->body);
	work_queue_release_oldest(&compressor->queue);
}

const byte_vector *compressor_content(const struct compressor *compressor, size_t age)
{
	return &compressor->jobs[work_queue_slot(&compressor->queue, age)].content;
}
