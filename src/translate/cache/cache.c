#include "src/translate/cache/cache.h"

#include "replay/base/log.h"

enum {
	/* An arena's targets take an eighth of it, at eight bytes each. */
	ARENA_BYTES_PER_EXIT = 64,
	ARENA_REACH = 1 << 29,
};

static uint64_t no_ibl_stub(const struct cache *cache)
{
	return cache->arenas.items[0]->address + runtime_layout.indirect;
}

/* No thread is in the cache, so the stores need not be atomic, and can be wide. */
static void clear_ibl_table(struct cache *cache)
{
	uint64_t *table = (uint64_t *)cache->shared->ibl_table;
	uint64_t code = no_ibl_stub(cache);

	populate_pages(cache->shared, sizeof(cache->shared->ibl_table));
	for (size_t i = 0; i < TABLE_ENTRIES; i++)
		table[i] = code;
}

static void forget_blocks(struct cache *cache)
{
	hash_map_for_each(entry, &cache->pages)
		vector_deinit(&((struct source_page *)(uintptr_t)entry->value)->blocks);
	pool_deinit(&cache->pool);
	hash_map_deinit(&cache->pages);
	cache->recent_page = NULL;
	hash_map_deinit(&cache->ibl_stubs);
	hash_map_deinit(&cache->branch_indices);
	vector_deinit(&cache->branches);
	cache->guesses.count = 0;
}

struct bkt_error *cache_init_like(struct cache *cache, const struct cache *model)
{
	*cache = (struct cache){
		.process = model->process,
		.rseq = model->rseq,
		.always_checks = model->always_checks,
		.makes_real_calls = model->makes_real_calls,
		.records_values = model->records_values,
		.hides_features = model->hides_features,
		.vdso = model->vdso,
		.foreign_checks = model->foreign_checks,
	};
	return space_copy(&cache->space, &model->space);
}

void cache_release(struct cache *cache)
{
	forget_blocks(cache);
	vector_for_each(arena, &cache->arenas) {
		arena_deinit(*arena);
		free(*arena);
	}
	vector_deinit(&cache->arenas);
	space_deinit(&cache->space);
	vector_deinit(&cache->watch.watchable);
	shapes_give_back(TAKE(cache->shapes));
	cache->has_all_arenas = false;
	cache->shared = NULL;
}

void cache_flush(struct cache *cache)
{
	forget_blocks(cache);
	vector_for_each(arena, &cache->arenas)
		arena_reset(*arena);
	if (cache->arenas.count)
		clear_ibl_table(cache);
}

struct bkt_error *cache_add_arena(struct cache *cache, uint64_t address, void *bytes, uint32_t size,
				  uint64_t serves)
{
	AUTO_FREE struct arena *arena = calloc(1, sizeof(*arena));
	if (!arena)
		return error_no_memory();

	cache->exits_per_arena = size / ARENA_BYTES_PER_EXIT;
	*arena = (struct arena){
		.address = address,
		.bytes = bytes,
		.size = size,
		.serves = serves,
		.first_exit = cache->arenas.count * cache->exits_per_arena + 1,
	};
	TRY(vector_push(&cache->arenas, arena));
	arena_reset(TAKE(arena));
	if (cache->arenas.count == 1)
		clear_ibl_table(cache);
	return NULL;
}

struct exit *cache_exit(const struct cache *cache, exit_id id)
{
	if (!id || !cache->arenas.count || id / cache->exits_per_arena >= cache->arenas.count)
		return NULL;

	const struct arena *arena = cache->arenas.items[id / cache->exits_per_arena];
	uint32_t index = id - arena->first_exit;
	bool exists = index < arena->exits.count && arena->exits.items[index].block;

	return exists ? &arena->exits.items[index] : NULL;
}

const struct arena *cache_arena_at(const struct cache *cache, uint64_t address)
{
	vector_for_each(arena, &cache->arenas) {
		if (address - (*arena)->address < (*arena)->size)
			return *arena;
	}
	return NULL;
}

static void link_exit(struct exit *exit, exit_id id, struct block *target)
{
	if (exit->linked || exit->is_waiting || !exit->jump ||
	    !exit_redirect(exit, block_entry(target)))
		return;
	exit->linked = true;
	exit->next_incoming = target->incoming;
	target->incoming = id;
}

void cache_link(struct cache *cache, exit_id id, struct block *target)
{
	link_exit(cache_exit(cache, id), id, target);
}

void cache_link_in(struct arena *arena, exit_id id, struct block *target)
{
	link_exit(&arena->exits.items[id - arena->first_exit], id, target);
}

static struct block *first_ibl_stub(const struct cache *cache, uint64_t address)
{
	return (struct block *)(uintptr_t)hash_map_get(&cache->ibl_stubs, address % TABLE_ENTRIES);
}

static struct block *find_ibl_stub(const struct cache *cache, uint64_t address)
{
	struct block *block = first_ibl_stub(cache, address);

	while (block && block->address != address)
		block = block->next_ibl_stub;
	return block;
}

/* Makes NEXT, which may be NULL, follow BEFORE in the chain for ADDRESS, or else head it. */
static struct bkt_error *chain_ibl_stub(struct cache *cache, uint64_t address, struct block *before,
					struct block *next)
{
	uint64_t code = next ? next->arena->address + next->start : no_ibl_stub(cache);
	_Atomic uint64_t *pointer = &cache->shared->ibl_table[address % TABLE_ENTRIES];

	if (before) {
		before->next_ibl_stub = next;
		pointer = (void *)(before->arena->bytes + before->chain);
	} else if (next) {
		TRY(hash_map_put(&cache->ibl_stubs, address % TABLE_ENTRIES, (uintptr_t)next));
	} else {
		hash_map_remove(&cache->ibl_stubs, address % TABLE_ENTRIES);
	}
	atomic_store_explicit(pointer, code, memory_order_release);
	return NULL;
}

/* The newest comes first: start-up code, which is older, seldom runs again. */
static struct bkt_error *add_ibl_stub(struct cache *cache, struct block *block)
{
	TRY(chain_ibl_stub(cache, block->address, block, first_ibl_stub(cache, block->address)));
	return chain_ibl_stub(cache, block->address, NULL, block);
}

static void remove_ibl_stub(struct cache *cache, struct block *block)
{
	struct block *before = NULL;
	struct block *each = first_ibl_stub(cache, block->address);

	for (; each && each != block; each = each->next_ibl_stub)
		before = each;
	/* Replacing a key needs no memory. */
	if (each)
		error_free(chain_ibl_stub(cache, block->address, before, block->next_ibl_stub));
}

static void unlink_exit(struct exit *exit)
{
	uint32_t offset = exit_is_landing(exit) ? runtime_layout.lookup : runtime_layout.direct;

	exit_redirect(exit, exit->block->arena->address + offset);
	exit->linked = false;
}

/* An exit whose target has no block yet waits for one, so that taking it will be no miss. */
static void link_or_wait(struct source_page *page, struct exit *exit, exit_id id, uint64_t address)
{
	struct block *target = *page_find_start(page, address);

	if (target) {
		link_exit(exit, id, target);
		return;
	}
	exit->is_waiting = true;
	exit->next_incoming = page->waiting[bucket_of(address)];
	page->waiting[bucket_of(address)] = id;
}

static void take_out_of_use(struct cache *cache, struct block *block)
{
	struct source_page *page = cache_find_page(cache, block->address);
	struct block **start = page_find_start(page, block->address);
	exit_id id = block->incoming;

	block->dead = true;
	block->incoming = 0;
	if (block_has_ibl_stub(block))
		remove_ibl_stub(cache, block);
	if (*start == block)
		*start = block->next_in_bucket;
	for (struct exit *exit; (exit = cache_exit(cache, id));) {
		exit_id next = exit->next_incoming;

		unlink_exit(exit);
		if (!exit->block->dead || exit->block->is_dormant)
			link_or_wait(page, exit, id, block->address);
		id = next;
	}
}

static void kill_block(struct cache *cache, struct block *block)
{
	block->is_dormant = false;
	if (block->dead)
		return;
	LOG(LOG_TRANSLATE, "block %#lx dropped", block->address);
	take_out_of_use(cache, block);
}

static void suspend_block(struct cache *cache, struct block *block)
{
	if (block->dead)
		return;
	block->is_dormant = true;
	cache_find_page(cache, block->address)->may_have_dormant = true;
	take_out_of_use(cache, block);
}

bool block_overlaps(const struct block *block, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < block->insn_count; i++) {
		uint64_t address = block_insn_address(block, i);

		if (address < end && address + block->insns[i].size > start)
			return true;
	}
	return false;
}

struct invalidation {
	uint64_t start;
	uint64_t end;
	bool is_final;
};

static void invalidate_page(struct cache *cache, struct source_page *page,
			    const struct invalidation *what)
{
	size_t kept = 0;

	page->is_copied = false;
	vector_for_each(block, &page->blocks) {
		if (!what->is_final)
			suspend_block(cache, *block);
		else if (block_overlaps(*block, what->start, what->end))
			kill_block(cache, *block);
		if (!(*block)->dead || (*block)->is_dormant)
			page->blocks.items[kept++] = *block;
	}
	page->blocks.count = kept;
	if (!what->is_final) {
		page->may_have_dormant = kept;
		page->watch.state = PAGE_UNWATCHED;
	}
}

static void invalidate(struct cache *cache, const struct invalidation *what)
{
	uint64_t first = what->start / GUEST_PAGE_SIZE;
	uint64_t last = (what->end - 1) / GUEST_PAGE_SIZE;

	if (what->end <= what->start)
		return;
	if (last - first >= cache->pages.count) {
		hash_map_for_each(entry, &cache->pages) {
			if (entry->key >= first && entry->key <= last)
				invalidate_page(cache, (void *)(uintptr_t)entry->value, what);
		}
		return;
	}
	for (uint64_t number = first; number <= last; number++) {
		struct source_page *page = (void *)(uintptr_t)hash_map_get(&cache->pages, number);

		if (page)
			invalidate_page(cache, page, what);
	}
}

void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end)
{
	invalidate(cache, &(struct invalidation){ start, end, .is_final = true });
}

void cache_suspend(struct cache *cache, uint64_t start, uint64_t end)
{
	/* A guess would have a page watched again while it is still being written. */
	cache->guesses.count = 0;
	invalidate(cache, &(struct invalidation){ start, end, .is_final = false });
}

static struct bkt_error *note_source_bytes(struct cache *cache, struct block *block, uint64_t start,
					   size_t size)
{
	for (uint64_t address = align_down(start, GUEST_PAGE_SIZE); address < start + size;
	     address += GUEST_PAGE_SIZE) {
		struct source_page *page;

		TRY(cache_page(cache, address, &page));
		if (!page->blocks.count || *vector_last(&page->blocks) != block)
			TRY(vector_push(&page->blocks, block));
	}
	return NULL;
}

static struct bkt_error *note_source_pages(struct cache *cache, struct block *block)
{
	if (!block->is_superblock)
		return note_source_bytes(cache, block, block->address, block->code_size);
	for (size_t i = 0; i < block->insn_count; i++)
		TRY(note_source_bytes(cache, block, block_insn_address(block, i),
				      block->insns[i].size));
	return NULL;
}

static struct bkt_error *link_when_possible(struct cache *cache, struct exit *exit, exit_id id)
{
	struct source_page *page;

	if (!exit->jump || exit->linked || exit->is_waiting)
		return NULL;
	TRY(cache_page(cache, exit_target(exit), &page));
	link_or_wait(page, exit, id, exit_target(exit));
	return NULL;
}

struct bkt_error *cache_link_when_possible(struct cache *cache, exit_id id)
{
	return link_when_possible(cache, cache_exit(cache, id), id);
}

static struct bkt_error *link_exits(struct cache *cache, const struct block *block)
{
	const struct arena *arena = block->arena;

	for (size_t i = arena->exits.count; i-- > 0 && arena->exits.items[i].block == block;)
		TRY(link_when_possible(cache, &arena->exits.items[i], arena->first_exit + i));
	return NULL;
}

static void link_waiting_exits(struct cache *cache, struct source_page *page, struct block *block)
{
	exit_id *link = &page->waiting[bucket_of(block->address)];

	while (*link) {
		exit_id id = *link;
		struct exit *exit = cache_exit(cache, id);

		if (exit_target(exit) != block->address) {
			link = &exit->next_incoming;
			continue;
		}
		*link = exit->next_incoming;
		exit->is_waiting = false;
		link_exit(exit, id, block);
	}
}

static struct bkt_error *put_into_use(struct cache *cache, struct block *block)
{
	struct source_page *page = cache_find_page(cache, block->address);
	struct block **start = page_find_start(page, block->address);
	if (!*start || block->is_superblock) {
		block->next_in_bucket = *start ? (*start)->next_in_bucket : NULL;
		*start = block;
		link_waiting_exits(cache, page, block);
	}
	return block_has_ibl_stub(block) ? add_ibl_stub(cache, block) : NULL;
}

struct bkt_error *cache_add_block(struct cache *cache, struct block *block)
{
	TRY(note_source_pages(cache, block));
	return put_into_use(cache, block);
}

struct bkt_error *cache_restore_block(struct cache *cache, struct block *block)
{
	if (block_has_ibl_stub(block) ? find_ibl_stub(cache, block->address)
				      : cache_block(cache, block->address))
		return NULL;
	/* A superblock would push the other block aside without taking its links. */
	if (block->is_superblock && cache_block(cache, block->address))
		return NULL;
	block->dead = false;
	return put_into_use(cache, block);
}

static struct bkt_error *publish(struct cache *cache, struct block *block)
{
	TRY(cache_add_block(cache, block));
	return link_exits(cache, block);
}

struct arena *cache_choose_arena(const struct cache *cache, uint64_t address,
				 struct arena_usage extra)
{
	struct arena *distant = NULL;

	vector_for_each(arena, &cache->arenas) {
		if (!arena_has_room(*arena, extra))
			continue;
		if (address - (*arena)->serves + ARENA_REACH < 2 * (uint64_t)ARENA_REACH)
			return *arena;
		distant = *arena;
	}
	return cache->has_all_arenas ? distant : NULL;
}

static void kill_if_changed(struct cache *cache, struct block *block)
{
	uint8_t code[MAX_BLOCK_INSNS * MAX_INSN_SIZE];

	if (!block || !block->changing)
		return;
	if (process_read(cache->process, block->address, code, block->code_size) !=
		    block->code_size ||
	    memcmp(code, block->code, block->code_size) != 0)
		kill_block(cache, block);
}

struct bkt_error *cache_resolve(struct cache *cache, uint64_t address, bool with_ibl_stub,
				struct resolution *ret)
{
	TRY(cache_revive(cache, address));
	kill_if_changed(cache, cache_block(cache, address));
	if (with_ibl_stub)
		kill_if_changed(cache, find_ibl_stub(cache, address));
	*ret = (struct resolution){
		.block =
			with_ibl_stub ? find_ibl_stub(cache, address) : cache_block(cache, address),
	};
	if (ret->block)
		return NULL;

	const struct space_range *range = space_find(&cache->space, address);
	struct arena *arena = cache_choose_arena(cache, address, (struct arena_usage){ 0 });
	ret->is_unmapped = !range || !range->executable;
	ret->needs_arena = !ret->is_unmapped && !arena;
	if (ret->is_unmapped || !arena)
		return NULL;

	struct block_plan plan;
	plan.with_ibl_stub = with_ibl_stub;
	plan.is_superblock = false;
	plan.most_insns = 0;
	TRY(cache_scan(cache, range, address, &plan, &ret->step_reason));
	if (!plan.count)
		return NULL;
	ret->step_reason = STEP_NONE;
	TRY(translate(&plan, arena, &cache->pool, &ret->block));
	LOG(LOG_TRANSLATE, "block %#lx: %zu instructions, at %#lx", address, plan.count,
	    block_entry(ret->block));
	ret->is_new = true;
	return publish(cache, ret->block);
}

/* Each exit changes over in one store, so no thread misses meanwhile. */
static void move_links(struct cache *cache, struct block *from, struct block *to)
{
	exit_id id = from->incoming;

	from->incoming = 0;
	for (struct exit *exit; (exit = cache_exit(cache, id));) {
		exit_id next = exit->next_incoming;

		exit->linked = false;
		cache_link(cache, id, to);
		if (!exit->linked)
			unlink_exit(exit);
		id = next;
	}
}

struct bkt_error *cache_build_superblock(struct cache *cache, struct block *block)
{
	const struct space_range *range = space_find(&cache->space, block->address);
	struct arena *arena = cache_choose_arena(cache, block->address, (struct arena_usage){ 0 });
	struct block *twins[] = { cache_block(cache, block->address),
				  find_ibl_stub(cache, block->address) };
	struct block_plan plan;
	enum step_reason step_reason;
	struct block *superblock;

	if (block->dead || !arena || !range || !range->executable)
		return NULL;
	plan.with_ibl_stub = twins[1];
	plan.is_superblock = true;
	plan.most_insns = 0;
	TRY(cache_scan(cache, range, block->address, &plan, &step_reason));
	if (!plan.count)
		return NULL;
	TRY(translate(&plan, arena, &cache->pool, &superblock));
	LOG(LOG_TRANSLATE, "superblock %#lx: %zu instructions", block->address, plan.count);
	TRY(publish(cache, superblock));
	for (size_t i = 0; i < ARRAY_SIZE(twins); i++) {
		if (!twins[i])
			continue;
		move_links(cache, twins[i], superblock);
		kill_block(cache, twins[i]);
	}
	return NULL;
}

void cache_drop_superblocks(struct cache *cache)
{
	LOG(LOG_TRANSLATE, "all superblocks are dropped");
	vector_for_each(arena, &cache->arenas) {
		vector_for_each(block, &(*arena)->blocks) {
			if ((*block)->is_superblock)
				kill_block(cache, *block);
		}
	}
}
