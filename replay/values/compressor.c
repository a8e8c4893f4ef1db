#include "replay/values/compressor.h"

#include <zlib.h>

#include "replay/base/helper_thread.h"

enum {
	/* A short recording needs no second thread, and waking it for each block is costly. */
	WAKE_BACKLOG = 3,
	WORKER_STACK_SIZE = 512 * KIB,
	MAX_KEPT_BUFFER_SIZE = 2 * MIB,
};

void compressor_init(struct compressor *compressor)
{
	memset(compressor, 0, sizeof(*compressor));
	pthread_mutex_init(&compressor->lock, NULL);
	pthread_cond_init(&compressor->work_arrived, NULL);
	pthread_cond_init(&compressor->work_done, NULL);
}

void compressor_deinit(struct compressor *compressor)
{
	if (compressor->has_worker) {
		pthread_mutex_lock(&compressor->lock);
		compressor->stopping = true;
		pthread_cond_signal(&compressor->work_arrived);
		pthread_mutex_unlock(&compressor->lock);
		pthread_join(compressor->worker, NULL);
	}
	for (size_t i = 0; i < COMPRESSOR_QUEUE_SIZE; i++) {
		vector_deinit(&compressor->jobs[i].content);
		vector_deinit(&compressor->jobs[i].body);
	}
	ZSTD_freeCCtx(compressor->own_context);
	ZSTD_freeCCtx(compressor->worker_context);
	pthread_cond_destroy(&compressor->work_done);
	pthread_cond_destroy(&compressor->work_arrived);
	pthread_mutex_destroy(&compressor->lock);
}

static void compress_job(struct compression_job *job, ZSTD_CCtx *context)
{
	byte_vector *body = &job->body;
	size_t size = ZSTD_compressCCtx(context, body->items, body->capacity, job->content.items,
					job->content.count, job->level);

	if (ZSTD_isError(size))
		return;
	body->count = MAX(size, howmany(job->content.count, MAX_BLOCK_EXPANSION));
	memset(body->items + size, 0, body->count - size);
	job->checksum = (uint32_t)crc32_z(0, body->items, body->count);
}

/* Called with the lock held. */
static void run_one_job(struct compressor *compressor, ZSTD_CCtx *context)
{
	struct compression_job *job =
		&compressor->jobs[compressor->started++ % COMPRESSOR_QUEUE_SIZE];

	pthread_mutex_unlock(&compressor->lock);
	compress_job(job, context);
	pthread_mutex_lock(&compressor->lock);
	job->done = true;
	pthread_cond_signal(&compressor->work_done);
}

static void *work(void *argument)
{
	struct compressor *compressor = argument;

	pthread_mutex_lock(&compressor->lock);
	while (!compressor->stopping) {
		if (compressor->started < compressor->submitted)
			run_one_job(compressor, compressor->worker_context);
		else
			pthread_cond_wait(&compressor->work_arrived, &compressor->lock);
	}
	pthread_mutex_unlock(&compressor->lock);
	return NULL;
}

/* If it fails, the owner does all the work when it waits. */
static void start_worker(struct compressor *compressor)
{
	pthread_attr_t attributes;
	sigset_t blocked, old;

	if (!compressor->worker_context)
		compressor->worker_context = ZSTD_createCCtx();
	if (!compressor->worker_context || pthread_attr_init(&attributes) != 0)
		return;
	pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
	helper_thread_mask(&blocked);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	compressor->has_worker =
		pthread_create(&compressor->worker, &attributes, work, compressor) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_attr_destroy(&attributes);
}

struct bkt_error *compressor_submit(struct compressor *compressor, byte_vector *content, int level)
{
	struct compression_job *job =
		&compressor->jobs[compressor->submitted % COMPRESSOR_QUEUE_SIZE];

	if (!compressor->own_context)
		compressor->own_context = ZSTD_createCCtx();
	if (!compressor->own_context)
		return error_no_memory();
	TRY(vector_reserve(&job->body, ZSTD_compressBound(content->count)));

	byte_vector spare = job->content;
	job->content = *content;
	*content = spare;
	job->level = level;
	job->done = false;

	pthread_mutex_lock(&compressor->lock);
	bool wake = ++compressor->submitted - compressor->started >= WAKE_BACKLOG;
	pthread_mutex_unlock(&compressor->lock);

	if (wake && !compressor->has_worker)
		start_worker(compressor);
	if (wake)
		pthread_cond_signal(&compressor->work_arrived);
	return NULL;
}

struct compression_job *compressor_oldest(struct compressor *compressor, bool wait)
{
	struct compression_job *job =
		&compressor->jobs[compressor->collected % COMPRESSOR_QUEUE_SIZE];

	if (!compressor_backlog(compressor))
		return NULL;

	pthread_mutex_lock(&compressor->lock);
	while (wait && !job->done) {
		if (compressor->started < compressor->submitted)
			run_one_job(compressor, compressor->own_context);
		else
			pthread_cond_wait(&compressor->work_done, &compressor->lock);
	}
	bool done = job->done;
	pthread_mutex_unlock(&compressor->lock);

	if (done && !job->body.count)
		compress_job(job, compressor->own_context);
	return done ? job : NULL;
}

static void empty_buffer(byte_vector *buffer)
{
	buffer->count = 0;
	if (buffer->capacity > MAX_KEPT_BUFFER_SIZE)
		vector_deinit(buffer);
}

void compressor_release_oldest(struct compressor *compressor)
{
	struct compression_job *job =
		&compressor->jobs[compressor->collected++ % COMPRESSOR_QUEUE_SIZE];

	empty_buffer(&job->content);
	empty_buffer(&job->body);
}

const byte_vector *compressor_content(const struct compressor *compressor, size_t age)
{
	return &compressor->jobs[(compressor->collected + age) % COMPRESSOR_QUEUE_SIZE].content;
}
