/*
 * Walks PSB segments ahead of time, on other cores. Each is walked in the code that it is expected
 * to start in; its decoder checks that when it gets there.
 */
#ifndef BACKTRAIL_DECODE_PT_PT_POOL_H
#define BACKTRAIL_DECODE_PT_PT_POOL_H

#include <pthread.h>

#include "replay/decode/pt/pt_emit.h"
#include "replay/decode/pt/pt_quick.h"

enum pt_job_state {
	JOB_IDLE,
	JOB_QUEUED,
	JOB_RUNNING,
	JOB_DONE,
};

struct pt_job {
	struct psb_segment psb_segment;
	struct pt_view *view; /* NULL unless it was submitted or walked quickly. */
	pt_item_vector items;
	bool is_complete; /* Or else ITEMS are only the first ones. */

	enum pt_job_state state;
	struct pt_job *next_queued;
};

struct pt_worker {
	struct pt_shared *shared;
	struct pt_caches caches;
	/* From libipt 2.2 on, its instruction decoder caches blocks too, which go on past jumps. */
	struct pt_caches quick_caches;
	struct pt_quick quick;
	struct pt_walk walk;
	pthread_t thread;
};

enum {
	MAX_PT_WORKERS = 8,
};

struct pt_shared {
	struct pt_settings settings;
	struct pt_config config;
	struct pt_code *code;
	struct pt_memo memo;
	size_t decoder_count;
	VECTOR(pt_item_vector) spare_items;

	/* The first is the owner's own thread. The others are started when there is work. */
	struct pt_worker workers[MAX_PT_WORKERS];
	size_t worker_count;
	size_t started_count;

	pthread_mutex_t lock; /* For the rest, and the states of jobs. */
	pthread_cond_t job_queued;
	pthread_cond_t job_done;
	struct pt_job *first_queued;
	struct pt_job *last_queued;
	bool is_closing;
};

/* A walk for the owner's thread. */
struct pt_walk pt_pool_make_walk(struct pt_shared *shared);

/* JOB has its view. */
void pt_pool_submit(struct pt_shared *shared, struct pt_job *job);

/* Waits until no other thread has JOB. If none had begun it, it has no items. */
void pt_pool_collect(struct pt_shared *shared, struct pt_job *job);

/* Tries the quick walk on the owner's thread. JOB has its view, and has been collected. */
void pt_pool_walk_quickly(struct pt_shared *shared, struct pt_job *job);

/* Frees what JOB holds. */
void pt_pool_discard(struct pt_shared *shared, struct pt_job *job);

#endif
