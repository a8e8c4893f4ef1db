/*
 * Cuts PT into PSB segments, and decodes them in order. One may be walked more than once: when a
 * walk ahead of time assumed the wrong code, and when a flush came before its end. libipt cannot
 * resume in the middle, so the items that were already emitted are then skipped.
 */
#include "replay/decode/pt/pt.h"

#include <inttypes.h>

#include "replay/base/log.h"
#include "replay/decode/pt/pt_emit.h"
#include "replay/decode/pt/pt_pool.h"
#include "replay/decode/pt/pt_sync.h"

enum {
	MAX_PSB_SEGMENT_SIZE = 256 << 20, /* The manual states it. */
	MAX_HEADER_SIZE = 1024,
	/* A smaller one is walked faster than it is passed to a worker. */
	MIN_SHARED_PSB_SEGMENT_SIZE = 256,
	JOBS_PER_WORKER = 6,
	BATCH_ITEMS = 4096,
};

struct task {
	struct pt_job job;        /* Without bytes if the task is only a break or an end. */
	uint64_t offset;          /* Of the PSB segment, among all bytes that were fed. */
	enum capture_start after; /* How the trace goes on after it. */
	bool is_flush;            /* More of the PSB segment may come, as another task. */
	bool is_last;
	struct task *next;
};

struct capture_note {
	uint64_t offset;
	struct origin origin;
};

struct pt_decoder {
	struct decoder base;
	struct pt_shared *shared;
	struct pt_emitter emitter;
	VECTOR(struct capture_note) captures;

	/* The bytes that are in no task yet. */
	byte_vector pending;
	uint64_t pending_offset;
	size_t searched;
	bool is_synced; /* They begin with a PSB, and this header. */
	struct pt_header header;
	bool is_flushed;

	struct task *first;
	struct task *last;
	struct task *unoffered; /* The first that the pool has not been offered. */
	size_t task_count;
	size_t offered_count;

	/* How far the first task has got. */
	bool is_begun;
	bool walks_itself;
	struct pt_walk walk;
	struct pt_view *view;
	pt_item_vector batch;
	size_t next_item;
	uint64_t seen;    /* The weight of the items before it. */
	uint64_t emitted; /* The weight of this PSB segment's items that are on tracks. */
};

static size_t capture_at(const struct pt_decoder *pt, uint64_t offset)
{
	size_t count = vector_partition(note, &pt->captures, note->offset <= offset);

	return MAX(count, 1) - 1;
}

static struct origin origin_at(const struct pt_decoder *pt, uint64_t offset, uint64_t tsc)
{
	return pt_emitter_origin(&pt->emitter, pt->captures.items[capture_at(pt, offset)].origin,
				 tsc);
}

static struct bkt_error *view_at(struct pt_decoder *pt, struct origin origin, struct pt_view **ret)
{
	const struct decoder_host *host = &pt->emitter.host;
	struct destination destination = { 0 };

	origin.is_ahead = true;
	TRY(host->locate(host->context, &origin, &destination));
	pt_view_release(TAKE(*ret));
	return pt_view_acquire(pt->shared->code, &destination, ret);
}

/* How many tasks may be walked ahead. */
static size_t lookahead(const struct pt_shared *shared)
{
	if (shared->worker_count == 1)
		return 0;
	return MAX(shared->worker_count * JOBS_PER_WORKER / shared->decoder_count, 2);
}

static struct bkt_error *offer_tasks(struct pt_decoder *pt)
{
	for (; pt->unoffered && pt->offered_count < lookahead(pt->shared); pt->offered_count++) {
		struct task *task = pt->unoffered;
		struct pt_job *job = &task->job;

		pt->unoffered = task->next;
		if (task == pt->first || job->psb_segment.bytes.count < MIN_SHARED_PSB_SEGMENT_SIZE)
			continue;
		TRY(view_at(pt, origin_at(pt, task->offset, job->psb_segment.header.tsc),
			    &job->view));
		pt_pool_submit(pt->shared, job);
	}
	return NULL;
}

static void remove_first_task(struct pt_decoder *pt)
{
	struct task *task = pt->first;

	pt->first = task->next;
	if (pt->unoffered == task)
		pt->unoffered = task->next;
	else
		pt->offered_count--;
	if (!pt->first)
		pt->last = NULL;
	pt->task_count--;
	pt->is_begun = false;
	pt_pool_discard(pt->shared, &task->job);
	free(task);
}

static void walk_again(struct pt_decoder *pt)
{
	pt_walk_begin(&pt->walk, &pt->first->job.psb_segment);
	pt->walks_itself = true;
	pt->batch.count = 0;
	pt->next_item = 0;
	pt->seen = 0;
}

/* Switches to the thread and the code of the time in ITEM. */
static struct bkt_error *take_time(struct pt_decoder *pt, const struct pt_item *item)
{
	struct origin origin = origin_at(pt, pt->first->offset + item->value, item->address);
	const struct destination *destination = &pt->emitter.destination;
	bool is_new = pt->seen >= pt->emitted;
	struct pt_view **view = &pt->view;

	if (is_new) {
		/* A time that has not changed was only carried on from an earlier packet. */
		bool is_fresh = item->address && origin.time != pt->emitter.origin.time;

		TRY(pt_emitter_move(&pt->emitter, origin));
		if (pt->emitter.waits)
			return NULL;
		if (is_fresh && pt->emitter.settings->timing.multiplier)
			TRY(track_add_timestamp(destination->track, origin.time));
		pt->emitted++;
		if (!*view || pt_view_version(*view) != destination->version) {
			pt_view_release(TAKE(*view));
			TRY(pt_view_acquire(pt->shared->code, destination, view));
		}
	} else {
		TRY(view_at(pt, origin, view));
		TRY(pt_emitter_refresh(&pt->emitter));
	}
	pt->seen++;
	pt->next_item++;
	if (!pt->walks_itself && pt_view_version(*view) != pt_view_version(pt->first->job.view))
		walk_again(pt);
	return NULL;
}

static struct bkt_error *take_items(struct pt_decoder *pt, const pt_item_vector *items)
{
	const struct pt_item *item = &items->items[pt->next_item];
	size_t taken = 0;

	if (item->kind == ITEM_TIME)
		return take_time(pt, item);
	if (pt->seen < pt->emitted) {
		pt->seen += pt_item_weight(item);
		pt->next_item++;
		if (pt->seen <= pt->emitted)
			return NULL;
		pt->emitted = pt->seen;
		return track_add_gap(pt->emitter.destination.track, GAP_INSN_OVERFLOW,
				     item->address, "the code changed while it was being decoded");
	}
	TRY(pt_emitter_add(&pt->emitter, item, items->count - pt->next_item, &taken, &pt->seen));
	pt->next_item += taken;
	pt->emitted = pt->seen;
	return NULL;
}

/* Gets the items of the first task, if a worker has them or they are quickly had. */
static struct bkt_error *collect_items(struct pt_decoder *pt)
{
	struct task *task = pt->first;
	struct pt_job *job = &task->job;

	pt_pool_collect(pt->shared, job);
	if (job->is_complete)
		return NULL;
	TRY(view_at(pt, origin_at(pt, task->offset, job->psb_segment.header.tsc), &job->view));
	pt_pool_walk_quickly(pt->shared, job);
	return pt_emitter_refresh(&pt->emitter);
}

static struct bkt_error *emit_psb_segment(struct pt_decoder *pt)
{
	struct pt_job *job = &pt->first->job;

	if (!pt->is_begun) {
		TRY(collect_items(pt));
		LOG(LOG_DECODE,
		    "pt: PSB segment at offset %#" PRIx64 ": %zu bytes, IP %#" PRIx64 "%s",
		    pt->first->offset, job->psb_segment.bytes.count, job->psb_segment.header.ip,
		    job->is_complete ? ", walked ahead" : "");
		pt->is_begun = true;
		pt->walks_itself = false;
		pt->next_item = 0;
		pt->seen = 0;
	}
	while (!pt->emitter.waits) {
		const pt_item_vector *items = pt->walks_itself ? &pt->batch : &job->items;

		if (pt->next_item < items->count) {
			TRY(take_items(pt, items));
		} else if (pt->walks_itself ? pt->walk.state == WALK_DONE : job->is_complete) {
			break;
		} else if (!pt->walks_itself) {
			walk_again(pt);
		} else {
			pt->batch.count = 0;
			pt->next_item = 0;
			TRY(pt_walk_run(&pt->walk, pt->view, &pt->batch, BATCH_ITEMS));
		}
	}
	return NULL;
}

/* Waits until half of the captures are old, to amortise the cost of moving the rest. */
static void forget_captures(struct pt_decoder *pt, uint64_t offset)
{
	size_t old = capture_at(pt, offset);

	if (old > pt->captures.count / 2)
		vector_remove(&pt->captures, 0, old);
}

/* Takes tasks until KEEP are left, or the horizon is reached. */
static struct bkt_error *drain(struct pt_decoder *pt, size_t keep)
{
	while (pt->task_count > keep && !pt->emitter.waits) {
		struct task *task = pt->first;

		TRY(offer_tasks(pt));
		TRY(pt_emitter_refresh(&pt->emitter));
		if (task->job.psb_segment.bytes.count)
			TRY(emit_psb_segment(pt));
		if (task->is_last)
			TRY(pt_emitter_end(&pt->emitter));
		if (pt->emitter.waits)
			break;
		if (task->is_flush)
			TRY(pt_emitter_finish(&pt->emitter, vector_last(&pt->captures)->origin));
		else
			pt->emitted = 0;
		if (task->after != CAPTURE_CONTINUES)
			TRY(pt_emitter_break(&pt->emitter, task->after));
		forget_captures(pt, task->offset);
		remove_first_task(pt);
	}
	return NULL;
}

/* Queues a task like LIKE with the pending bytes from START to END, if they begin with a PSB. */
static struct bkt_error *add_task(struct pt_decoder *pt, size_t start, size_t end, struct task like)
{
	AUTO_FREE struct task *task = malloc(sizeof(*task));

	if (!task)
		return error_no_memory();
	*task = like;
	task->offset = pt->pending_offset + start;
	task->job.psb_segment.header = pt->header;
	if (pt->is_synced)
		TRY(vector_append(&task->job.psb_segment.bytes, pt->pending.items + start,
				  end - start));
	if (!pt->unoffered)
		pt->unoffered = task;
	*(pt->last ? &pt->last->next : &pt->first) = task;
	pt->last = TAKE(task);
	pt->task_count++;
	return NULL;
}

static void drop_pending(struct pt_decoder *pt, size_t size)
{
	if (!size)
		return;
	vector_remove(&pt->pending, 0, size);
	pt->pending_offset += size;
	pt->searched -= MIN(size, pt->searched);
}

/* The first SIZE pending bytes follow no PSB, and cannot be decoded. Padding is no loss. */
static struct bkt_error *skip_unsynced(struct pt_decoder *pt, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (pt->pending.items[i])
			return add_task(pt, 0, 0, (struct task){ .after = CAPTURE_AFTER_LOSS });
	}
	return NULL;
}

static struct bkt_error *end_psb_segment(struct pt_decoder *pt, enum capture_start after)
{
	if (!pt->is_synced)
		TRY(skip_unsynced(pt, pt->pending.count));
	TRY(add_task(pt, 0, pt->pending.count, (struct task){ .after = after }));
	drop_pending(pt, pt->pending.count);
	pt->is_synced = false;
	return NULL;
}

/* A PSB segment is cut off once the header of the next is all there. */
static struct bkt_error *cut_psb_segments(struct pt_decoder *pt)
{
	uint8_t *bytes = pt->pending.items;
	size_t count = pt->pending.count;
	size_t start = 0;

	for (;;) {
		size_t sync =
			pt->searched + pt_find_sync(bytes + pt->searched, count - pt->searched);
		struct pt_header header;

		if (sync == count) {
			pt->searched = MAX(pt->searched, count - MIN(count, PT_SYNC_SIZE - 1));
			break;
		}
		pt->searched = sync;

		int status = pt_read_header(&pt->shared->config.errata, bytes + sync,
					    MIN(count - sync, MAX_HEADER_SIZE), &header);
		if (status == -pte_nomem)
			return error_no_memory();
		if (status == -pte_eos && count - sync < MAX_HEADER_SIZE)
			break;
		/*
		 * A guest's time and address are not the host's, so no walk can begin there.
		 * Erratum SKZ84 damages a guest's header, perhaps before the packet that shows
		 * whose it is.
		 */
		if ((header.is_in_guest || header.is_damaged) &&
		    pt_skips_guests(&pt->shared->settings)) {
			pt->searched = sync + PT_SYNC_SIZE;
			continue;
		}

		struct psb_segment psb_segment = { .has_successor = true, .next_ip = header.ip };
		if (pt->is_synced)
			TRY(add_task(pt, start, sync,
				     (struct task){ .job.psb_segment = psb_segment }));
		else
			TRY(skip_unsynced(pt, sync));
		pt->is_synced = true;
		pt->header = header;
		pt->searched = sync + PT_SYNC_SIZE;
		start = sync;
	}
	if (!pt->is_synced)
		TRY(skip_unsynced(pt, pt->searched));
	drop_pending(pt, pt->is_synced ? start : pt->searched);
	return pt->pending.count > MAX_PSB_SEGMENT_SIZE ? end_psb_segment(pt, CAPTURE_AFTER_LOSS)
							: NULL;
}

static struct bkt_error *note_capture(struct pt_decoder *pt, struct origin origin)
{
	struct capture_note note = { pt->pending_offset + pt->pending.count, origin };

	if (pt->captures.count) {
		const struct origin *last = &vector_last(&pt->captures)->origin;

		if (last->time == origin.time && last->cpu == origin.cpu && last->tid == origin.tid)
			return NULL;
	}
	return vector_push(&pt->captures, note);
}

static struct bkt_error *feed(struct decoder *decoder, const struct capture *capture)
{
	struct pt_decoder *pt = (struct pt_decoder *)decoder;

	TRY(note_capture(pt, capture->origin));
	if (capture->start != CAPTURE_CONTINUES)
		TRY(end_psb_segment(pt, capture->start));
	pt->is_flushed &= capture->start == CAPTURE_CONTINUES && !capture->size;
	if (capture->size) {
		TRY(vector_reserve(&pt->pending, pt->pending.count + capture->size + PT_SLACK));
		TRY(vector_append(&pt->pending, capture->bytes, capture->size));
		memset(pt->pending.items + pt->pending.count, 0, PT_SLACK);
		TRY(cut_psb_segments(pt));
	}
	return drain(pt, lookahead(pt->shared));
}

static struct bkt_error *add_flush(struct pt_decoder *pt, enum capture_start after)
{
	size_t end = pt->pending.count;

	/* The next PSB segment may have begun, without all of its header. */
	if (end)
		end = pt->searched +
		      pt_find_sync(pt->pending.items + pt->searched, end - pt->searched);
	return add_task(pt, 0, end, (struct task){ .after = after, .is_flush = true });
}

static struct bkt_error *flush(struct decoder *decoder)
{
	struct pt_decoder *pt = (struct pt_decoder *)decoder;

	if (!pt->is_flushed)
		TRY(add_flush(pt, CAPTURE_CONTINUES));
	pt->is_flushed = true;
	return drain(pt, 0);
}

struct bkt_error *pt_decoder_add_gap(struct decoder *decoder)
{
	return add_flush((struct pt_decoder *)decoder, CAPTURE_AFTER_LOSS);
}

struct bkt_error *pt_decoder_finish(struct decoder *decoder)
{
	struct pt_decoder *pt = (struct pt_decoder *)decoder;

	if (!pt->is_synced && pt->pending.count) {
		TRY(skip_unsynced(pt, pt->pending.count));
		pt->is_flushed = false;
	}
	TRY(flush(decoder));
	TRY(add_task(pt, 0, 0, (struct task){ .is_last = true }));
	return drain(pt, 0);
}

static void destroy(struct decoder *decoder)
{
	struct pt_decoder *pt = (struct pt_decoder *)decoder;

	while (pt->first)
		remove_first_task(pt);
	pt_walk_deinit(&pt->walk);
	pt_view_release(pt->view);
	pt_emitter_deinit(&pt->emitter);
	vector_deinit(&pt->batch);
	vector_deinit(&pt->pending);
	vector_deinit(&pt->captures);
	pt->shared->decoder_count--;
	free(pt);
}

struct bkt_error *pt_decoder_create(struct pt_shared *shared, const struct decoder_host *host,
				    struct decoder **ret)
{
	static const struct decoder_ops ops = { .feed = feed, .flush = flush, .destroy = destroy };
	struct pt_decoder *pt = malloc(sizeof(*pt));

	if (!pt)
		return error_no_memory();
	*pt = (struct pt_decoder){
		.base.ops = &ops,
		.shared = shared,
		.emitter = { .memo = &shared->memo,
			     .settings = &shared->settings,
			     .host = *host,
			     .horizon = TIME_END },
		.is_flushed = true,
		.walk = pt_pool_make_walk(shared),
	};
	shared->decoder_count++;
	*ret = &pt->base;
	return NULL;
}

struct bkt_error *pt_decoder_set_horizon(struct decoder *decoder, uint64_t horizon)
{
	struct pt_decoder *pt = (struct pt_decoder *)decoder;

	pt->emitter.horizon = horizon;
	pt->emitter.waits = false;
	return drain(pt, pt->is_flushed ? 0 : lookahead(pt->shared));
}

void pt_decoder_start_late(struct decoder *decoder)
{
	((struct pt_decoder *)decoder)->emitter.next_switch = TIME_END;
}

bool pt_decoder_waits(const struct decoder *decoder, uint64_t *time)
{
	const struct pt_emitter *emitter = &((const struct pt_decoder *)decoder)->emitter;

	if (emitter->waits)
		*time = emitter->waits_for;
	return emitter->waits;
}
