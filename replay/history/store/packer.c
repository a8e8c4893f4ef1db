#include "replay/history/store/packer.h"

enum {
	/* Waking a thread costs as much as packing a small chunk, so work comes in batches. */
	WAKE_BACKLOG = 4
};

static void pack(void *context, size_t slot, bool is_worker)
{
	struct packer *packer = context;
	struct pack_job *job = &packer->jobs[slot];
	struct chunk_codec *codec = is_worker ? &packer->worker_codec : &packer->own_codec;
	struct chunk_content content = chunk_buffer_content(&job->input);

	content.repeats = job->has_repeats ? &job->repeats : NULL;
	codec->hurries = job->is_hurried;
	job->error = chunk_pack(codec, &job->header, content, &job->output);
}

void packer_init(struct packer *packer)
{
	memset(packer, 0, sizeof(*packer));
	work_queue_init(&packer->queue, PACKER_QUEUE_SIZE, pack, packer);
}

void packer_deinit(struct packer *packer)
{
	work_queue_deinit(&packer->queue);
	for (size_t i = 0; i < PACKER_QUEUE_SIZE; i++) {
		chunk_buffer_deinit(&packer->jobs[i].input);
		repeats_deinit(&packer->jobs[i].repeats);
		free(packer->jobs[i].output.bytes);
		error_free(packer->jobs[i].error);
	}
	chunk_codec_deinit(&packer->own_codec);
	chunk_codec_deinit(&packer->worker_codec);
}

struct pack_job *packer_next_job(struct packer *packer)
{
	if (work_queue_backlog(&packer->queue) == PACKER_QUEUE_SIZE)
		return NULL;
	return &packer->jobs[work_queue_next_slot(&packer->queue)];
}

void packer_submit(struct packer *packer, bool uses_worker)
{
	size_t waiting = work_queue_submit(&packer->queue);

	if (!uses_worker)
		work_queue_do_waiting(&packer->queue);
	else if (waiting >= WAKE_BACKLOG)
		work_queue_wake_worker(&packer->queue);
}

struct pack_job *packer_collect(struct packer *packer, bool wait)
{
	struct pack_job *job = &packer->jobs[work_queue_slot(&packer->queue, 0)];

	if (!work_queue_oldest_is_done(&packer->queue, wait))
		return NULL;
	work_queue_release_oldest(&packer->queue);
	return job;
}
