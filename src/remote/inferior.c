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
	library_list_deinit(&inferior->final_libraries);
	vector_for_each(thread, &inferior->threads)
		free(*thread);
	vector_deinit(&inferior->threads);
	free(inferior);
}

static struct bkt_error *insert_thread(struct inferior *inferior, size_t index,
				       struct thread_ids ids)
{
	TRY(vector_reserve(&inferior->threads, inferior->threads.count + 1));

	struct remote_thread *thread = calloc(1, sizeof(*thread));
	if (!thread)
		return error_no_memory();
	*thread = (struct remote_thread){ .inferior = inferior, .id = ids.id, .tid = ids.tid };
	for (size_t i = inferior->threads.count++; i > index; i--)
		inferior->threads.items[i] = inferior->threads.items[i - 1];
	inferior->threads.items[index] = thread;
	inferior->pid = inferior->pid ?: ids.pid;
	return NULL;
}

struct remote_thread *inferior_find_thread(const struct inferior *inferior, uint32_t id)
{
	vector_for_each(thread, &inferior->threads) {
		if ((*thread)->id == id)
			return *thread;
	}
	return NULL;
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

	for (size_t i = 0; i < current->count; i++) {
		if (i == inferior->threads.count ||
		    inferior->threads.items[i]->id != current->items[i].id)
			TRY(insert_thread(inferior, i, current->items[i]));
	}
	return NULL;
}

/* GDB 13 crashes if a library goes away under "catch throw", as all do near the start. */
struct bkt_error *inferior_libraries(struct thread_state state, struct library_list *ret)
{
	TRY(state_libraries(state, ret));
	return state_add_later_libraries(state, &inferior_of(state.target)->final_libraries, ret);
}

uint64_t library_list_hash(const struct library_list *list)
{
	uint64_t sum = 1;

	vector_for_each(library, &list->libraries)
		sum += hash_bytes(&library->mapping, sizeof(library->mapping), 0);
	return sum;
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
