#include "replay/base/work_queue.h"

#include <assert.h>

#include "replay/base/helper_thread.h"

enum {
	WORKER_STACK_SIZE = 512 * 1024
};

void work_queue_init(struct work_queue *queue, size_t size, work_function *run, void *context)
{
	assert(size <= MAX_WORK_QUEUE_SIZE);
	*queue = (struct work_queue){ .run = run, .context = context, .size = size };
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->work_arrived, NULL);
	pthread_cond_init(&queue->work_done, NULL);
}

void work_queue_deinit(struct work_queue *queue)
{
	if (queue->has_worker) {
		pthread_mutex_lock(&queue->lock);
		queue->stopping = true;
		pthread_cond_signal(&queue->work_arrived);
		pthread_mutex_unlock(&queue->lock);
		pthread_join(queue->worker, NULL);
	}
	pthread_cond_destroy(&queue->work_done);
	pthread_cond_destroy(&queue->work_arrived);
	pthread_mutex_destroy(&queue->lock);
}

/* Called with the lock held. */
static void run_one_job(struct work_queue *queue, bool is_worker)
{
	size_t slot = queue->started++ % queue->size;

	pthread_mutex_unlock(&queue->lock);
	queue->run(queue->context, slot, is_worker);
	pthread_mutex_lock(&queue->lock);
	queue->done[slot] = true;
	pthread_cond_signal(&queue->work_done);
}

static void *work(void *argument)
{
	struct work_queue *queue = argument;

	pthread_mutex_lock(&queue->lock);
	while (!queue->stopping) {
		if (queue->started < queue->submitted)
			run_one_job(queue, true);
		else
			pthread_cond_wait(&queue->work_arrived, &queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

size_t work_queue_submit(struct work_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->done[queue->submitted++ % queue->size] = false;
	size_t waiting = queue->submitted - queue->started;
	pthread_mutex_unlock(&queue->lock);
	return waiting;
}

void work_queue_wake_worker(struct work_queue *queue)
{
	pthread_attr_t attributes;

	if (!queue->has_worker && pthread_attr_init(&attributes) == 0) {
		pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
		queue->has_worker =
			helper_thread_create(&queue->worker, &attributes, work, queue) == 0;
		pthread_attr_destroy(&attributes);
	}
	pthread_cond_signal(&queue->work_arrived);
}

void work_queue_do_waiting(struct work_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	while (queue->started < queue->submitted)
		run_one_job(queue, false);
	pthread_mutex_unlock(&queue->lock);
}

bool work_queue_oldest_is_done(struct work_queue *queue, bool wait)
{
	size_t slot = work_queue_slot(queue, 0);

	if (!work_queue_backlog(queue))
		return false;

	pthread_mutex_lock(&queue->lock);
	while (wait && !queue->done[slot]) {
		if (queue->started < queue->submitted)
			run_one_job(queue, false);
		else
			pthread_cond_wait(&queue->work_done, &queue->lock);
	}
	bool done = queue->done[slot];
	pthread_mutex_unlock(&queue->lock);
	return done;
}
