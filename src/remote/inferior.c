#include "src/remote/inferior.h"

struct bkt_error *inferior_create(const struct observer *observer, struct inferior **ret)
{
	struct inferior *inferior = calloc(1, sizeof(*inferior));

	if (!inferior)
		return error_no_memory();
	target_init(&inferior->target, observer);
	*ret = inferior;
	return NULL;
}

void inferior_destroy(struct inferior *inferior)
{
	if (!inferior)
		return;

	target_deinit(&inferior->target);
	layout_deinit(&inferior->layout);
	vector_for_each(thread, &inferior->threads)
		free(*thread);
	vector_deinit(&inferior->threads);
	free(inferior);
}

static struct bkt_error *add_thread(struct inferior *inferior, uint32_t id, int32_t tid)
{
	TRY(vector_reserve(&inferior->threads, inferior->threads.count + 1));

	struct remote_thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return error_no_memory();
	*thread = (struct remote_thread){ .inferior = inferior, .id = id, .tid = tid };
	return vector_push(&inferior->threads, thread);
}

struct remote_thread *inferior_find_thread(const struct inferior *inferior, uint32_t id)
{
	vector_for_each(thread, &inferior->threads) {
		if ((*thread)->id == id)
			return *thread;
	}
	return NULL;
}

/* Both lists are by rising id, and new threads come last. */
struct bkt_error *inferior_sync_threads(struct inferior *inferior)
{
	const thread_ids_vector *current;
	size_t kept = 0;

	TRY(target_current_threads(&inferior->target, &current));
	vector_for_each(thread, &inferior->threads) {
		if (kept < current->count && current->items[kept].id == (*thread)->id) {
			(*thread)->tid = current->items[kept].tid;
			inferior->threads.items[kept++] = *thread;
		} else {
			free(*thread);
		}
	}
	inferior->threads.count = kept;

	for (size_t i = kept; i < current->count; i++) {
		TRY(add_thread(inferior, current->items[i].id, current->items[i].tid));
		inferior->pid = inferior->pid ?: current->items[i].pid;
	}
	return NULL;
}

bool remote_thread_is_running(const struct remote_thread *thread)
{
	return target_thread_is_running(&thread->inferior->target, thread->id);
}

int remote_thread_signal(const struct remote_thread *thread)
{
	return target_stop_signal(&thread->inferior->target, thread->id);
}

struct thread_state remote_thread_state(const struct remote_thread *thread)
{
	struct target *target = &thread->inferior->target;

	if (target->is_saved && thread->trace.window_first)
		return target_past_state(target, thread->id, thread->trace.window_last + 1);
	return target_thread_state(target, thread->id);
}
