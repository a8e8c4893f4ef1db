#include "replay/history/store/packer.h"

#include "replay/base/helper_thread.h"

enum {
	/* Waking a thread costs as much as packing a small chunk, so work comes in batches. */
	WAKE_BACKLOG = 4,
	WORKER_STACK_SIZE = 512 * 1024,
};

void packer_init(struct packer *packer)
{
	memset(packer, 0, sizeof(*packer));
	pthread_mutex_init(&packer->lock, NULL);
	pthread_cond_init(&packer->work_arrived, NULL);
	pthread_cond_init(&packer->work_done, NULL);
}

void packer_deinit(struct packer *packer)
{
	if (packer->has_worker) {
		pthread_mutex_lock(&packer->lock);
		packer->stopping = true;
		pthread_cond_signal(&packer->work_arrived);
		pthread_mutex_unlock(&packer->lock);
		pthread_join(packer->worker, NULL);
	}
	for (size_t i = 0; i < PACKER_QUEUE_SIZE; i++) {
		chunk_buffer_deinit(&packer->jobs[i].input);
		free(packer->jobs[i].output.bytes);
		error_free(packer->jobs[i].error);
	}
	chunk_codec_deinit(&packer->own_codec);
	pthread_cond_destroy(&packer->work_done);
	pthread_cond_destroy(&packer->work_arrived);
	pthread_mutex_destroy(&packer->lock);
}

/* Called with the lock held. */
static void run_one_job(struct packer *packer, struct chunk_codec *codec)
{
	struct pack_job *job = &packer->jobs[packer->started++ % PACKER_QUEUE_SIZE];

	pthread_mutex_unlock(&packer->lock);
	job->error =
		chunk_pack(codec, &job->header, chunk_buffer_content(&job->input), &job->output);
	pthread_mutex_lock(&packer->lock);
	job->done = true;
	pthread_cond_signal(&packer->work_done);
}

static void *work(void *argument)
{
	struct packer *packer = argument;
	struct chunk_codec codec = { 0 };

	pthread_mutex_lock(&packer->lock);
	while (!packer->stopping) {
		if (packer->started < packer->submitted)
			run_one_job(packer, &codec);
		else
			pthread_cond_wait(&packer->work_arrived, &packer->lock);
	}
	pthread_mutex_unlock(&packer->lock);
	chunk_codec_deinit(&codec);
	return NULL;
}

/* If it fails, the owner does all the work when it collects. */
static void start_worker(struct packer *packer)
{
	pthread_attr_t attributes;
	sigset_t blocked, old;

	if (pthread_attr_init(&attributes) != 0)
		return;
	pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
	helper_thread_mask(&blocked);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	packer->has_worker = pthread_create(&packer->worker, &attributes, work, packer) == 0;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_attr_destroy(&attributes);
}

struct pack_job *packer_next_job(struct packer *packer)
{
	if (packer->submitted - packer->collected == PACKER_QUEUE_SIZE)
		return NULL;
	return &packer->jobs[packer->submitted % PACKER_QUEUE_SIZE];
}

void packer_submit(struct packer *packer)
{
	pthread_mutex_lock(&packer->lock);
	packer->jobs[packer->submitted++ % PACKER_QUEUE_SIZE].done = false;
	bool wake = packer->submitted - packer->started >= WAKE_BACKLOG;
	pthread_mutex_unlock(&packer->lock);

	if (wake && !packer->has_worker)
		start_worker(packer);
	if (wake)
		pthread_cond_signal(&packer->work_arrived);
}

struct pack_job *packer_collect(struct packer *packer, bool wait)
{
	if (packer->collected == packer->submitted)
		return NULL;

	struct pack_job *job = &packer->jobs[packer->collected % PACKER_QUEUE_SIZE];
	pthread_mutex_lock(&packer->lock);
	while (wait && !job->done) {
		if (packer->started < packer->submitted)
			run_one_job(packer, &packer->own_codec);
		else
			pthread_cond_wait(&packer->work_done, &packer->lock);
	}
	bool done = job->done;
	pthread_mutex_unlock(&packer->lock);

	packer->collected += done;
	return done ? job : NULL;
}
