#include "replay/decode/coresight/etm4_queue.h"

enum {
	MAX_HELD = 8 * MAX_SPECULATION_DEPTH,
};

static bool is_counted(const struct element *element)
{
	return element->kind <= LAST_COUNTED_ELEMENT;
}

void queue_deinit(struct element_queue *queue)
{
	vector_deinit(&queue->elements);
}

void queue_discard(struct element_queue *queue)
{
	queue->elements.count = 0;
	queue->depth = 0;
	queue->is_broken = false;
}

struct bkt_error *queue_add(struct element_queue *queue, const struct element *element)
{
	if (!queue->max_depth)
		return follower_add(queue->follower, element);
	if (queue->elements.count == MAX_HELD) {
		queue->is_broken = true;
		return NULL;
	}

	TRY(vector_push(&queue->elements, *element));
	queue->depth += is_counted(element);
	return queue->depth > queue->max_depth ? queue_commit(queue, 1) : NULL;
}

struct bkt_error *queue_add_atoms(struct element_queue *queue, uint32_t taken, unsigned count)
{
	if (!queue->max_depth)
		return follower_add_atoms(queue->follower, taken, count);
	for (unsigned i = 0; i < count; i++)
		TRY(queue_add(queue, &(struct element){ .kind = ELEMENT_ATOM,
							.taken = (taken >> i) & 1 }));
	return NULL;
}

struct bkt_error *queue_commit(struct element_queue *queue, uint32_t count)
{
	size_t used = 0;

	if (count > queue->depth) {
		queue->is_broken = true;
		return NULL;
	}
	queue->depth -= count;
	while (count) {
		const struct element *element = &queue->elements.items[used++];

		count -= is_counted(element);
		TRY(follower_add(queue->follower, element));
	}
	vector_remove(&queue->elements, 0, used);
	return NULL;
}

void queue_cancel(struct element_queue *queue, uint32_t count)
{
	if (count > queue->depth) {
		queue->is_broken = true;
		return;
	}
	queue->depth -= count;
	for (; count; queue->elements.count--)
		count -= is_counted(vector_last(&queue->elements));
}

void queue_mispredict(struct element_queue *queue)
{
	for (size_t i = queue->elements.count; i-- > 0;) {
		struct element *element = &queue->elements.items[i];

		if (element->kind == ELEMENT_ATOM || element->kind == ELEMENT_OTHER_COUNTED) {
			element->taken = !element->taken;
			return;
		}
		if (element->kind == ELEMENT_ADDRESS)
			vector_remove(&queue->elements, i, 1);
	}
	queue->is_broken = true;
}
