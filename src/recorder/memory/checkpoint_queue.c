#include "src/recorder/memory/checkpoint_queue.h"

#include "replay/base/clock.h"

enum {
	PAGES_BETWEEN_CLOCKS = 32
};

void waiting_checkpoint_deinit(struct waiting_checkpoint *waiting)
{
	vector_deinit(&waiting->checkpoint.threads);
	vector_deinit(&waiting->checkpoint.regions);
	vector_deinit(&waiting->checkpoint.pages);
	vector_deinit(&waiting->cleared);
	vector_deinit(&waiting->spans);
}

struct bkt_error *waiting_checkpoint_set_state(struct waiting_checkpoint *waiting,
					       const checkpoint_thread_vector *threads,
					       struct byte_span auxv)
{
	struct checkpoint *checkpoint = &waiting->checkpoint;
	size_t offset = auxv.size;

	TRY(vector_append(&checkpoint->threads, threads->items, threads->count));
	TRY(vector_append(&waiting->spans, auxv.bytes, auxv.size));
	vector_for_each(thread, threads)
		TRY(vector_append(&waiting->spans, thread->registers.xstate.bytes,
				  thread->registers.xstate.size));
	if (!waiting->spans.items)
		return NULL;

	checkpoint->auxv = (struct byte_span){ waiting->spans.items, auxv.size };
	vector_for_each(thread, &checkpoint->threads) {
		thread->registers.xstate.bytes = waiting->spans.items + offset;
		offset += thread->registers.xstate.size;
	}
	return NULL;
}

void checkpoint_queue_deinit(struct checkpoint_queue *queue)
{
	vector_for_each(waiting, &queue->waiting)
		waiting_checkpoint_deinit(waiting);
	vector_deinit(&queue->waiting);
}

struct waiting_checkpoint *checkpoint_queue_undecided(struct checkpoint_queue *queue)
{
	if (!queue->waiting.count || vector_last(&queue->waiting)->is_kept)
		return NULL;
	return vector_last(&queue->waiting);
}

/* Gives NEWER those pages of OLDER that it has neither written nor cleared. */
static struct bkt_error *merge(struct values *values, const struct waiting_checkpoint *older,
			       struct waiting_checkpoint *newer)
{
	checkpoint_page_vector *added = &newer->checkpoint.pages;
	AUTO_VECTOR checkpoint_page_vector pages = { 0 };
	size_t next = 0;

	vector_for_each(page, &older->checkpoint.pages) {
		struct page_range range = { page->address, page->address + RECORDED_PAGE_SIZE };

		while (next < added->count && added->items[next].address <= page->address)
			TRY(vector_push(&pages, added->items[next++]));
		if ((pages.count && vector_last(&pages)->address == page->address) ||
		    range_set_overlaps(&newer->cleared, range))
			values_release_page(values, page->content);
		else
			TRY(vector_push(&pages, *page));
	}
	while (next < added->count)
		TRY(vector_push(&pages, added->items[next++]));

	added->count = 0;
	TRY(vector_append(added, pages.items, pages.count));
	newer->checkpoint.lists_all_writes &= older->checkpoint.lists_all_writes;
	return range_set_add_all(&newer->cleared, &older->cleared);
}

struct bkt_error *checkpoint_queue_add(struct checkpoint_queue *queue,
				       struct waiting_checkpoint *waiting)
{
	struct waiting_checkpoint *thinned = checkpoint_queue_undecided(queue);

	if (thinned) {
		struct bkt_error *error = merge(queue->values, thinned, waiting);

		waiting_checkpoint_deinit(thinned);
		queue->waiting.count--;
		TRY(error);
	}
	TRY(vector_push(&queue->waiting, *waiting));
	*waiting = (struct waiting_checkpoint){ 0 };
	return NULL;
}

static struct bkt_error *store_pages(struct checkpoint_queue *queue,
				     struct waiting_checkpoint *waiting, int64_t deadline)
{
	const checkpoint_page_vector *pages = &waiting->checkpoint.pages;

	while (waiting->stored_pages < pages->count) {
		TRY(values_keep_page(queue->values, pages->items[waiting->stored_pages].content));
		if (++waiting->stored_pages % PAGES_BETWEEN_CLOCKS == 0 &&
		    monotonic_ns() >= deadline)
			break;
	}
	return NULL;
}

struct bkt_error *checkpoint_queue_store(struct checkpoint_queue *queue, int64_t deadline)
{
	while (queue->waiting.count && queue->waiting.items[0].is_kept) {
		struct waiting_checkpoint *oldest = &queue->waiting.items[0];

		TRY(store_pages(queue, oldest, deadline));
		if (oldest->stored_pages < oldest->checkpoint.pages.count)
			break;

		struct checkpoint checkpoint = oldest->checkpoint;
		checkpoint.cleared.items = oldest->cleared.items;
		checkpoint.cleared.count = oldest->cleared.count;
		TRY(values_add_checkpoint(queue->values, &checkpoint));
		waiting_checkpoint_deinit(oldest);
		vector_remove(&queue->waiting, 0, 1);
	}
	return NULL;
}
