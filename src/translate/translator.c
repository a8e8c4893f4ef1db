#include "src/translate/translator.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "replay/base/log.h"

#define LARGEST_ARENA (8 * MIB)
#define SMALLEST_ARENA (256 * KIB)
#define LARGE_PROGRAM_CODE MIB

enum {
	FEWEST_ARENAS = 4,
	MOST_ARENAS = 512,
	/* The next thread would only fault these few pages of a ring in again. */
	MOST_WORDS_LEFT = 4096,
	CONTEXTS_PER_SPARE = 8,
	MOST_NEW_CONTEXTS = 32,
};

struct bkt_error *translator_init(struct translator *translator, const struct process *process,
				  struct rseq_sections *rseq)
{
	*translator = (struct translator){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.cache = { .process = process, .rseq = rseq },
		.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	return translator->event_fd < 0 ? error_system(errno, "cannot make an event") : NULL;
}

void translator_deinit(struct translator *translator)
{
	hash_map_deinit(&translator->cache.breakpoints);
	vector_deinit(&translator->memory.avoided);
	close(translator->event_fd);
}

/* The two calls of runtime.S. Only their operation is known in advance. */
static bool may_use_futex(const struct seccomp_filters *filters)
{
	const unsigned unknown_args = ~(1U << 1);

	return seccomp_allows(filters, &(struct syscall){ SYS_futex, { 0, FUTEX_WAIT } },
			      unknown_args) &&
	       seccomp_allows(filters, &(struct syscall){ SYS_futex, { 0, FUTEX_WAKE } },
			      unknown_args);
}

bool translator_defies_seccomp(const struct translator *translator)
{
	const struct seccomp_filters *filters = &translator->cache.process->seccomp;

	return (atomic_load(&translator->cache.shared->may_sleep) && !may_use_futex(filters)) ||
	       (!translator->makes_calls_natively && seccomp_checks_caller(filters));
}

void translator_obey_seccomp(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);
	const struct seccomp_filters *filters = &translator->cache.process->seccomp;
	struct shared_section *shared = translator->cache.shared;

	atomic_store(&shared->may_sleep, may_use_futex(filters));
	translator->makes_calls_natively = seccomp_checks_caller(filters);
	filter_update(translator);
	dispatcher_wake(translator);
}

struct bkt_error *translator_install(struct translator *translator, struct task *task)
{
	allow_huge_shared_pages();
	TRY(guest_memory_open(&translator->memory, task));
	translator->cache.shared = translator->memory.shared.bytes;
	translator_obey_seccomp(translator);

	struct bkt_error *error = dispatcher_start(translator);
	if (error)
		translator_uninstall(translator, task);
	return error;
}

void translator_release_blocks(struct translator *translator)
{
	persistence_deinit(&translator->persistence, &translator->cache);
	cache_release(&translator->cache);
}

void translator_flush(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);

	persistence_flush(&translator->persistence, &translator->cache);
	cache_flush(&translator->cache);
	vector_for_each(context, &translator->contexts)
		(*context)->has_return_cache = false;
}

void translator_share_blocks(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);

	persistence_list_blocks(&translator->persistence, &translator->cache);
}

/* A program that needs much code runs long enough to fill a ring. */
static void consider_huge_ring(struct translator *translator)
{
	size_t code_size = 0;

	if (translator->has_huge_ring || !translator->contexts.count)
		return;
	vector_for_each(arena, &translator->cache.arenas)
		code_size += (*arena)->code.used;
	translator->has_huge_ring = code_size >= LARGE_PROGRAM_CODE;
	if (translator->has_huge_ring)
		context_make_huge_pages(translator->contexts.items[0]);
}

struct bkt_error *translator_resolve(struct translator *translator, uint64_t address,
				     bool with_ibl_stub, struct resolution *ret)
{
	bool was_missing = !cache_block(&translator->cache, address);

	TRY(cache_revive(&translator->cache, address));

	/* A library that has been loaded again needs no second copy of its persisted cache. */
	if (was_missing && cache_block(&translator->cache, address))
		persistence_skip_load(&translator->persistence, address);
	if (!persistence_load(&translator->persistence, &translator->cache, address)) {
		*ret = (struct resolution){ .needs_arena = true };
		return NULL;
	}
	consider_huge_ring(translator);
	TRY(cache_resolve(&translator->cache, address, with_ibl_stub, ret));
	if (ret->is_new && !ret->block->changing && !ret->block->is_watched)
		persistence_note_miss(&translator->persistence);
	return NULL;
}

void translator_uninstall(struct translator *translator, struct task *task)
{
	dispatcher_stop(translator);
	write_faults_stop(translator);
	translator_release_blocks(translator);
	vector_for_each(context, &translator->contexts)
		free(*context);
	vector_deinit(&translator->contexts);
	vector_deinit(&translator->free_contexts);
	vector_deinit(&translator->notified);
	translator->has_huge_ring = false;
	guest_memory_close(&translator->memory, task);
}

void translator_hand_over_blocks(struct translator *translator, struct translator *heir)
{
	struct cache *cache = &translator->cache;

	dispatcher_stop(translator);
	write_faults_stop(translator);
	persistence_list_blocks(&translator->persistence, cache);
	*heir = (struct translator){ .lock = PTHREAD_MUTEX_INITIALIZER, .event_fd = -1 };
	heir->persistence.loaded = translator->persistence.loaded;
	translator->persistence.loaded = (persisted_cache_vector){ 0 };
	heir->cache.exits_per_arena = cache->exits_per_arena;
	heir->cache.arenas = cache->arenas;
	heir->cache.pool = cache->pool;
	memset(&cache->arenas, 0, sizeof(cache->arenas));
	cache->pool = (struct pool){ 0 };
}

static uint64_t arena_size(const struct cache *cache, uint64_t cache_size)
{
	uint64_t size = LARGEST_ARENA;

	if (cache->arenas.count)
		return cache->arenas.items[0]->size;
	while (size > SMALLEST_ARENA && size * FEWEST_ARENAS > cache_size)
		size /= 2;
	return size;
}

struct bkt_error *translator_grow(struct translator *translator, struct task *task, uint64_t near,
				  uint64_t cache_size)
{
	LOCK_TRANSLATOR(translator);
	struct cache *cache = &translator->cache;
	uint64_t size = arena_size(cache, cache_size);
	struct shared_mapping mapping;

	struct bkt_error *error =
		guest_memory_add_code(&translator->memory, task, size, near, &mapping);
	if (error && cache->arenas.count) {
		error_free(error);
		cache->has_all_arenas = true;
		return NULL;
	}
	TRY(error);
	LOG(LOG_TRANSLATE, "arena at %#lx for the code at %#lx", mapping.address, near);
	TRY(cache_add_arena(cache, mapping.address, mapping.bytes, size, near));
	cache->has_all_arenas = cache->arenas.count >= MIN(cache_size / size, MOST_ARENAS);
	return NULL;
}

static struct bkt_error *add_context(struct translator *translator,
				     const struct shared_mapping *mapping, size_t ring_words)
{
	size_t index = translator->contexts.count;
	AUTO_FREE struct thread_context *context = malloc(sizeof(*context));

	if (!context)
		return error_no_memory();
	TRY(vector_reserve(&translator->free_contexts, index + 1));
	TRY(vector_reserve(&translator->notified, index + 1));
	context_init(context, index, mapping->address, mapping->bytes, ring_words);
	TRY(vector_push(&translator->contexts, context));
	return vector_push(&translator->free_contexts, TAKE(context));
}

static struct bkt_error *add_contexts(struct translator *translator, struct task *task,
				      size_t ring_words, size_t count)
{
	size_t size = context_bytes_needed(ring_words) + translator->context_extra;
	struct shared_mapping mappings[MOST_NEW_CONTEXTS];

	TRY(guest_memory_add_contexts(&translator->memory, task, size, count, mappings));
	for (size_t i = 0; i < count; i++)
		TRY(add_context(translator, &mappings[i], ring_words));
	return NULL;
}

/* Several at once cost less each. Where room is short, they are added one by one. */
static struct bkt_error *add_free_contexts(struct translator *translator, struct task *task,
					   size_t ring_words)
{
	size_t count = MIN(translator->contexts.count / CONTEXTS_PER_SPARE, MOST_NEW_CONTEXTS);

	if (count > 1 && !translator->has_address_limit)
		error_free(add_contexts(translator, task, ring_words, count));
	if (translator->free_contexts.count)
		return NULL;
	return add_contexts(translator, task, ring_words, 1);
}

void translator_reserve_contexts(struct translator *translator, struct task *task,
				 size_t ring_words, size_t count)
{
	LOCK_TRANSLATOR(translator);
	struct bkt_error *error = NULL;

	while (!error && translator->contexts.count < count)
		error = add_contexts(translator, task, ring_words, 1);
	error_free(error);
}

struct bkt_error *translator_take_context(struct translator *translator, struct task *task,
					  size_t ring_words, struct thread_context **ret)
{
	LOCK_TRANSLATOR(translator);
	context_vector *free_contexts = &translator->free_contexts;

	if (!free_contexts->count)
		TRY(add_free_contexts(translator, task, ring_words));

	struct thread_context *found = free_contexts->items[--free_contexts->count];
	found->task = task;
	/* A thread starts with signals blocked, so a fault would reset the program's handler. */
	if (translator->forbids_rdtsc)
		atomic_store(&found->local->next_timestamp, 0);
	*ret = found;
	return NULL;
}

void translator_free_context(struct translator *translator, struct thread_context *context,
			     uint64_t used_words)
{
	LOCK_TRANSLATOR(translator);

	for (size_t i = translator->notified.count; context->is_notified && i-- > 0;) {
		if (translator->notified.items[i] == context)
			vector_remove(&translator->notified, i, 1);
	}
	/* The next process that gets this memory is likely to fill its first ring again. */
	bool is_kept = translator->memory.data.memfd.key && context->index == 0;
	if ((used_words > MOST_WORDS_LEFT && !is_kept) || translator->context_extra)
		context_discard_ring(context, translator->context_extra);
	context_init(context, context->index, context->address, context->local, context->capacity);
	translator->free_contexts.items[translator->free_contexts.count++] = context;
}

void translator_notify(struct translator *translator, struct thread_context *context)
{
	if (context->is_notified)
		return;
	context->is_notified = true;
	translator->notified.items[translator->notified.count++] = context;
	eventfd_write(translator->event_fd, 1);
}

size_t translator_count_notified(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);

	return translator->notified.count;
}

struct thread_context *translator_take_notified(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);
	struct thread_context *context = translator->notified.items[0];

	vector_remove(&translator->notified, 0, 1);
	context->is_notified = false;
	return context;
}

void translator_request_exit(struct translator *translator, struct thread_context *context)
{
	LOCK_TRANSLATOR(translator);

	context->stop_at = 0;
	context->local->limit = context->address;
	context->local->negated_limit = -context->address;
}
