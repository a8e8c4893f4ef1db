#include "replay/decode/pt/pt_pool.h"

#include "replay/base/helper_thread.h"

enum {
	MAX_JOB_ITEMS = 1 << 18,
	MAX_MTC_PERIOD = 15,
};

static struct pt_walk make_walk(struct pt_shared *shared, size_t worker)
{
	return (struct pt_walk){
		.config = shared->config,
		.memory = { .code = shared->code,
			    .caches = &shared->workers[worker].caches,
			    .is_owner = worker == 0 },
		.skips_guests = pt_skips_guests(&shared->settings),
	};
}

struct pt_walk pt_pool_make_walk(struct pt_shared *shared)
{
	struct pt_walk walk = make_walk(shared, 0);

	walk.stops_at_times = true;
	return walk;
}

/* The lock is held. */
static void unqueue(struct pt_shared *shared, struct pt_job *job)
{
	struct pt_job **pointer = &shared->first_queued;
	struct pt_job *previous = NULL;

	for (; *pointer != job; pointer = &previous->next_queued)
		previous = *pointer;
	*pointer = job->next_queued;
	if (shared->last_queued == job)
		shared->last_queued = previous;
	job->state = JOB_IDLE;
}

static void walk_quickly(struct pt_worker *worker, struct pt_job *job)
{
	job->items.count = 0;
	job->is_complete = pt_quick_walk(&worker->quick, &job->psb_segment, job->view, &job->items,
					 MAX_JOB_ITEMS);
}

/* An error is ignored, because the decoder then repeats the walk itself and reports it. */
static void walk_job(struct pt_worker *worker, struct pt_job *job)
{
	walk_quickly(worker, job);
	if (job->is_complete)
		return;
	pt_walk_begin(&worker->walk, &job->psb_segment);

	struct bkt_error *error = pt_walk_run(&worker->walk, job->view, &job->items, MAX_JOB_ITEMS);
	job->is_complete = !error && worker->walk.state == WALK_DONE;
	if (error)
		job->items.count = 0;
	error_free(error);
}

/* Called with the lock, which it drops while walking. */
static void run_first_job(struct pt_worker *worker)
{
	struct pt_shared *shared = worker->shared;
	struct pt_job *job = shared->first_queued;

	unqueue(shared, job);
	job->state = JOB_RUNNING;
	pthread_mutex_unlock(&shared->lock);
	walk_job(worker, job);
	pthread_mutex_lock(&shared->lock);
	job->state = JOB_DONE;
	pthread_cond_signal(&shared->job_done);
}

static void *work(void *context)
{
	struct pt_worker *worker = context;
	struct pt_shared *shared = worker->shared;

	pthread_mutex_lock(&shared->lock);
	while (!shared->is_closing) {
		if (shared->first_queued)
			run_first_job(worker);
		else
			pthread_cond_wait(&shared->job_queued, &shared->lock);
	}
	pthread_mutex_unlock(&shared->lock);
	return NULL;
}

/* Signals are for the program's own threads. Without workers, the owner does all the work. */
static void start_workers(struct pt_shared *shared)
{
	for (; shared->started_count < shared->worker_count; shared->started_count++) {
		struct pt_worker *worker = &shared->workers[shared->started_count];

		if (helper_thread_create(&worker->thread, NULL, work, worker) != 0)
			break;
	}
	shared->worker_count = shared->started_count;
}

static void reuse_items(struct pt_shared *shared, struct pt_job *job)
{
	if (!job->items.capacity && shared->spare_items.count)
		job->items = shared->spare_items.items[--shared->spare_items.count];
}

void pt_pool_walk_quickly(struct pt_shared *shared, struct pt_job *job)
{
	reuse_items(shared, job);
	walk_quickly(&shared->workers[0], job);
}

void pt_pool_submit(struct pt_shared *shared, struct pt_job *job)
{
	if (shared->started_count < shared->worker_count)
		start_workers(shared);
	reuse_items(shared, job);

	pthread_mutex_lock(&shared->lock);
	job->state = JOB_QUEUED;
	if (shared->last_queued)
		shared->last_queued->next_queued = job;
	else
		shared->first_queued = job;
	shared->last_queued = job;
	pthread_cond_signal(&shared->job_queued);
	pthread_mutex_unlock(&shared->lock);
}

void pt_pool_collect(struct pt_shared *shared, struct pt_job *job)
{
	if (!job->view)
		return;
	pthread_mutex_lock(&shared->lock);
	if (job->state == JOB_QUEUED)
		unqueue(shared, job);
	while (job->state == JOB_RUNNING) {
		if (shared->first_queued)
			run_first_job(&shared->workers[0]);
		else
			pthread_cond_wait(&shared->job_done, &shared->lock);
	}
	pthread_mutex_unlock(&shared->lock);
}

void pt_pool_discard(struct pt_shared *shared, struct pt_job *job)
{
	pt_pool_collect(shared, job);
	pt_view_release(job->view);
	vector_deinit(&job->psb_segment.bytes);
	if (!job->items.capacity)
		return;

	/* Item vectors are reused, to avoid page faults. */
	job->items.count = 0;

	struct bkt_error *error = vector_push(&shared->spare_items, job->items);
	if (error)
		vector_deinit(&job->items);
	error_free(error);
}

static void set_errata(struct pt_config *config, struct pt_model model,
		       const struct observer *observer)
{
	if (model.family) {
		config->cpu =
			(struct pt_cpu){ pcv_intel, model.family, model.model, model.stepping };
		if (pt_cpu_errata(&config->errata, &config->cpu) >= 0)
			return;
		observer_notice(observer,
				"libipt does not know CPU %u/%u/%u; working around only the errata "
				"that are common",
				model.family, model.model, model.stepping);
	}

	/* New processors keep these, and the workarounds act only on trace that is invalid. */
	config->errata = (struct pt_errata){ .bdm70 = 1, .skd022 = 1, .apl11 = 1 };
}

static struct pt_config make_config(const struct pt_settings *settings,
				    const struct observer *observer)
{
	struct pt_config config = {
		.size = sizeof(config),
		.cpuid_0x15_eax = settings->timing.crystal_ticks,
		.cpuid_0x15_ebx = settings->timing.tsc_ticks,
		.mtc_freq = MIN(settings->timing.mtc_period, MAX_MTC_PERIOD),
		.nom_freq = settings->timing.nominal_ratio,
	};

	/* Without these two, a jump or call to itself overflows libipt's stack. */
	config.flags.variant.block.end_on_call = 1;
	config.flags.variant.block.end_on_jump = 1;

	/* In the kernel, one thread gives way to another with tracing on. */
	config.flags.variant.block.enable_tick_events =
		settings->traces_kernel && settings->timing.multiplier;
	if (!settings->ignores_errata)
		set_errata(&config, settings->model, observer);
	return config;
}

static void warn_of_old_library(const struct pt_settings *settings, const struct observer *observer)
{
	if (settings->traces_events && pt_is_libipt_2_0())
		observer_notice(observer,
				"the trace was recorded with event=1, which needs libipt 2.1; with "
				"this 2.0, each event is a gap up to the next PSB");
}

struct bkt_error *pt_shared_create(struct trace *trace, const struct pt_settings *settings,
				   struct pt_shared **ret)
{
	AUTO_FREE struct pt_shared *shared = calloc(1, sizeof(*shared));

	if (!shared)
		return error_no_memory();
	TRY(pt_code_create(trace->image, &shared->code));
	warn_of_old_library(settings, trace->observer);
	shared->settings = *settings;
	shared->config = make_config(settings, trace->observer);
	shared->worker_count = MIN(usable_cores(), MAX_PT_WORKERS);
	shared->started_count = 1;
	for (size_t i = 0; i < MAX_PT_WORKERS; i++) {
		struct pt_worker *worker = &shared->workers[i];

		worker->shared = shared;
		worker->walk = make_walk(shared, i);
		worker->quick.config = shared->config;
		worker->quick.skips_guests = worker->walk.skips_guests;
		worker->quick.graphs.memory = worker->walk.memory;
		worker->quick.graphs.memory.caches = &worker->quick_caches;
	}
	pthread_mutex_init(&shared->lock, NULL);
	pthread_cond_init(&shared->job_queued, NULL);
	pthread_cond_init(&shared->job_done, NULL);
	*ret = TAKE(shared);
	return NULL;
}

void pt_shared_destroy(struct pt_shared *shared)
{
	if (!shared)
		return;
	pthread_mutex_lock(&shared->lock);
	shared->is_closing = true;
	pthread_cond_broadcast(&shared->job_queued);
	pthread_mutex_unlock(&shared->lock);
	for (size_t i = 0; i < shared->started_count; i++) {
		if (i)
			pthread_join(shared->workers[i].thread, NULL);
		pt_walk_deinit(&shared->workers[i].walk);
		pt_quick_deinit(&shared->workers[i].quick);
		pt_caches_deinit(&shared->workers[i].caches);
		pt_caches_deinit(&shared->workers[i].quick_caches);
	}
	vector_for_each(items, &shared->spare_items)
		vector_deinit(items);
	vector_deinit(&shared->spare_items);
	pt_code_destroy(shared->code);
	pthread_cond_destroy(&shared->job_done);
	pthread_cond_destroy(&shared->job_queued);
	pthread_mutex_destroy(&shared->lock);
	free(shared);
}
