#include "src/remote/inferior.h"

struct bkt_error *inferior_create(const struct observer *observer, struct inferior **ret)
{
	struct inferior *inferior = calloc(1, sizeof(*inferior));

	if (!inferior)
		return error_no_memory();
	target_init(&inferior->target, observer);
	inferior->target.timeline.starts_at_exec = true;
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

static int compare_ids(const void *left, const void *right)
{
	return compare_numbers((*(struct remote_thread *const *)left)->id,
			       (*(struct remote_thread *const *)right)->id);
}

/* Both lists are by rising id. Going backwards, a thread that had ended comes back among them. */
struct bkt_error *inferior_sync_threads(struct inferior *inferior)
{
	const thread_ids_vector *current;
	size_t kept = 0;

	TRY(target_current_threads(&inferior->target, &current));
	vector_for_each(thread, &inferior->threads) {
		size_t index = vector_partition(ids, current, ids->id < (*thread)->id);

		if (index < current->count && current->items[index].id == (*thread)->id) {
			(*thread)->tid = current->items[index].tid;
			inferior->threads.items[kept++] = *thread;
		} else {
			free(*thread);
		}
	}
	inferior->threads.count = kept;
	if (kept == current->count)
		return NULL;

	size_t next = 0;
	vector_for_each(ids, current) {
		if (next < kept && inferior->threads.items[next]->id == ids->id)
			next++;
		else
			TRY(add_thread(inferior, ids->id, ids->tid));
		inferior->pid = inferior->pid ?: ids->pid;
	}
	vector_sort(&inferior->threads, compare_ids);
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
