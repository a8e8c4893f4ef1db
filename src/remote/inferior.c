#include "src/remote/inferior.h"

#include "src/remote/saved.h"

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
	vector_deinit(&inferior->sites);
	saved_release_code(inferior);
	free(inferior);
}

struct live *inferior_live(const struct inferior *inferior)
{
	return target_has_process(&inferior->target) ? inferior->target.live : NULL;
}

struct live_thread *remote_thread_live(const struct remote_thread *thread)
{
	struct live *live = inferior_live(thread->inferior);

	return live ? live_find_thread(live, thread->id) : NULL;
}

bool remote_thread_is_running(const struct remote_thread *thread)
{
	const struct live_thread *live = remote_thread_live(thread);

	return live && live->running;
}

struct bkt_error *inferior_add_thread(struct inferior *inferior, uint32_t id, int32_t tid)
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
	if (inferior->target.is_saved)
		return NULL;

	struct live *live = inferior_live(inferior);
	size_t count = live ? live_thread_count(live) : 0;
	size_t kept = 0;

	vector_for_each(thread, &inferior->threads) {
		if (kept < count && live_thread_at(live, kept)->id == (*thread)->id) {
			(*thread)->tid = live_thread_at(live, kept)->tid;
			inferior->threads.items[kept++] = *thread;
		} else {
			free(*thread);
		}
	}
	inferior->threads.count = kept;

	for (size_t i = kept; i < count; i++) {
		const struct live_thread *thread = live_thread_at(live, i);

		TRY(inferior_add_thread(inferior, thread->id, thread->tid));
	}
	return NULL;
}

size_t inferior_read_memory(struct inferior *inferior, uint64_t address, void *buffer, size_t size)
{
	struct live *live = inferior_live(inferior);

	if (inferior->target.is_saved)
		return saved_read_memory(inferior, address, buffer, size);
	return live ? live_read_memory(live, address, buffer, size) : 0;
}

struct bkt_error *remote_thread_registers(struct remote_thread *thread, struct registers *ret)
{
	struct live_thread *live = remote_thread_live(thread);

	if (thread->inferior->target.is_saved)
		return saved_registers(thread, ret);
	if (!live || live->running)
		return error_new(BKT_ERROR_INVALID, "Selected thread is running.");
	live_get_registers(thread->inferior->target.live, live, ret);
	return NULL;
}
