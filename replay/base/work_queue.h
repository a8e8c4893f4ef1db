/*
 * A bounded queue of jobs that a second thread does, and that come back in order. The owner keeps
 * the jobs in an array of its own, and the queue says which slot is meant. All functions are for
 * the one thread that owns it.
 */
#ifndef BACKTRAIL_BASE_WORK_QUEUE_H
#define BACKTRAIL_BASE_WORK_QUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	MAX_WORK_QUEUE_SIZE = 16
};

/* The worker and the owner may each be in it at once, for different slots. */
typedef void work_function(void *context, size_t slot, bool is_worker);

struct work_queue {
	work_function *run;
	void *context;
	size_t size;
	bool done[MAX_WORK_QUEUE_SIZE];
	/* Counts of jobs, in the order of a job's stages. */
	uint64_t submitted;
	uint64_t started;
	uint64_t collected;
	pthread_mutex_t lock;
	pthread_cond_t work_arrived;
	pthread_cond_t work_done;
	pthread_t worker;
	bool has_worker;
	bool stopping;
};

void work_queue_init(struct work_queue *queue, size_t size, work_function *run, void *context);

/* It waits for the job that the worker is doing, and leaves the rest undone. */
void work_queue_deinit(struct work_queue *queue);

static inline size_t work_queue_backlog(const struct work_queue *queue)
{
	return queue->submitted - queue->collected;
}

/* Of the job that has AGE older ones in the queue. */
static inline size_t work_queue_slot(const struct work_queue *queue, size_t age)
{
	return (queue->collected + age) % queue->size;
}

static inline size_t work_queue_next_slot(const struct work_queue *queue)
{
	return work_queue_slot(queue, work_queue_backlog(queue));
}

/* The next slot has been filled in. Returns how many jobs nobody has started. */
size_t work_queue_submit(struct work_queue *queue);

/* If the worker cannot be started, the owner does all the work when it waits. */
void work_queue_wake_worker(struct work_queue *queue);

/* The caller does the jobs that nobody has started. */
void work_queue_do_waiting(struct work_queue *queue);

/* False if there is no job. With WAIT the caller helps with the work until it is done. */
bool work_queue_oldest_is_done(struct work_queue *queue, bool wait);

static inline void work_queue_release_oldest(struct work_queue *queue)
{
	queue->collected++;
}

#endif
