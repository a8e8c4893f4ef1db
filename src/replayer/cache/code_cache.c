#include "src/replayer/cache/code_cache.h"

#include "src/translate/x86/shapes.h"

enum {
	TABLE_ENTRIES = UINT16_MAX + 1,
	BLOCK_ALIGNMENT = 16,
	FETCHED_PAGES = 8,
	/* At one miss. A stop costs as much as several blocks. */
	MAX_BLOCKS_AHEAD = 256,
	/* In a block that is not known to be busy, and so may soon be left. */
	MAX_QUIET_INSNS = MAX_PLAN_INSNS / 2,
};

/* Lists are of indices from 1, and run through the member NEXT. */

struct cached_block {
	uint32_t entry; /* Its own, in ENTRIES. */
	uint32_t offset;
	uint32_t landing; /* Or 0. */
	uint32_t chain_jump;
	uint32_t chain;
	bool is_dropped;
};

struct link_site {
	uint32_t jump;
	uint32_t stub;
	uint32_t block;
	uint32_t next;
};

/* An address and a variant. */
struct cache_entry {
	uint64_t address;
	uint32_t block; /* Or 0. */
	uint32_t sites;
	uint8_t variant;
	bool needs_landing;
};

struct page_user {
	uint64_t page;
	uint32_t block;
	uint32_t next;
};

struct fetched_page {
	uint64_t address;
	size_t size;
	uint8_t bytes[RECORDED_PAGE_SIZE + MAX_INSN_SIZE];
};

struct code_cache {
	struct replay_memory *memory;
	struct code_buffer buffer;
	unsigned variant;
	const u64_vector *breakpoints;
	const struct hash_map *expected;
	const struct branch_bias *bias;
	struct hash_map entry_indices;
	struct hash_map pages; /* The list of blocks that have code from each. */
	VECTOR(struct cache_entry) entries;
	VECTOR(struct cached_block) blocks;
	VECTOR(struct link_site) sites;
	VECTOR(struct page_user) page_users;
	point_vector points;
	u32_vector ahead; /* Entries that are likely to be reached. */
	uint32_t table[TABLE_ENTRIES];
	struct fetched_page fetched[FETCHED_PAGES]; /* Good until the process runs. */
	struct shapes shapes;
	struct replay_plan plan;
};

static void set_table(struct code_cache *cache, uint64_t address, uint32_t offset)
{
	cache->table[(uint16_t)address] = offset;
	sandbox_slot(cache->memory->sandbox, AREA_TABLE)[(uint16_t)address] =
		cache->buffer.address + offset;
}

static void clear_table(struct code_cache *cache)
{
	for (size_t i = 0; i < TABLE_ENTRIES; i++)
		set_table(cache, i, replay_runtime_layout.indirect_miss);
}

static void flush(struct code_cache *cache)
{
	const struct sandbox *sandbox = cache->memory->sandbox;

	cache->buffer = (struct code_buffer){ sandbox->shared, sandbox->address,
					      replay_runtime_layout.end };
	hash_map_deinit(&cache->entry_indices);
	hash_map_deinit(&cache->pages);
	cache->entries.count = 0;
	cache->blocks.count = 0;
	cache->sites.count = 0;
	cache->page_users.count = 0;
	cache->points.count = 0;
	clear_table(cache);
}

static struct cached_block *block_of(const struct code_cache *cache,
				     const struct cache_entry *entry)
{
	return entry->block ? &cache->blocks.items[entry->block - 1] : NULL;
}

/* Points each jump for ENTRY at its block, or at the jump's own trap if there is none. */
static void link_sites(struct code_cache *cache, struct cache_entry *entry)
{
	const struct cached_block *target = block_of(cache, entry);

	for (uint32_t *index = &entry->sites; *index;) {
		struct link_site *site = &cache->sites.items[*index - 1];

		if (cache->blocks.items[site->block - 1].is_dropped) {
			*index = site->next;
			continue;
		}
		set_displacement(&cache->buffer, site->jump, target ? target->offset : site->stub);
		index = &site->next;
	}
}

static void drop_block(struct code_cache *cache, struct cached_block *block)
{
	struct cache_entry *entry = &cache->entries.items[block->entry - 1];

	if (block->is_dropped)
		return;
	block->is_dropped = true;
	entry->block = 0;
	link_sites(cache, entry);
	if (!block->landing)
		return;

	struct code_buffer patch = cache->buffer;
	patch.used = block->landing;
	put_jump(&patch, block->chain);
	if (cache->table[(uint16_t)entry->address] == block->landing)
		set_table(cache, entry->address, block->chain);
}

static void drop_page(struct code_cache *cache, uint64_t page)
{
	uint64_t index = hash_map_get(&cache->pages, page);

	if (index)
		hash_map_remove(&cache->pages, page);
	for (; index; index = cache->page_users.items[index - 1].next)
		drop_block(cache,
			   &cache->blocks.items[cache->page_users.items[index - 1].block - 1]);
}

static void forget_code(void *context, struct page_range range)
{
	struct code_cache *cache = context;

	if (range.end == ALL_MEMORY.end) {
		flush(cache);
	} else if ((range.end - range.start) / RECORDED_PAGE_SIZE <= cache->page_users.count) {
		for (uint64_t page = range.start; page < range.end; page += RECORDED_PAGE_SIZE)
			drop_page(cache, page);
	} else {
		vector_for_each(user, &cache->page_users) {
			if (user->page >= range.start && user->page < range.end)
				drop_page(cache, user->page);
		}
	}
}

struct bkt_error *code_cache_create(struct replay_memory *memory, const struct branch_bias *bias,
				    struct code_cache **ret)
{
	struct code_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return error_no_memory();

	cache->memory = memory;
	cache->bias = bias;
	memory->forget_code = forget_code;
	memory->context = cache;
	flush(cache);
	*ret = cache;
	return NULL;
}

void code_cache_destroy(struct code_cache *cache)
{
	if (!cache)
		return;
	hash_map_deinit(&cache->entry_indices);
	hash_map_deinit(&cache->pages);
	vector_deinit(&cache->entries);
	vector_deinit(&cache->blocks);
	vector_deinit(&cache->sites);
	vector_deinit(&cache->page_users);
	vector_deinit(&cache->points);
	vector_deinit(&cache->ahead);
	shapes_deinit(&cache->shapes);
	free(cache);
}

/* Puts BLOCK's landing at the head of its chain. */
static void add_to_table(struct code_cache *cache, struct cached_block *block, uint64_t address)
{
	block->chain = cache->table[(uint16_t)address];
	set_displacement(&cache->buffer, block->chain_jump, block->chain);
	set_table(cache, address, block->landing);
}

void code_cache_select(struct code_cache *cache, unsigned variant)
{
	if (variant == cache->variant)
		return;
	cache->variant = variant;
	clear_table(cache);
	vector_for_each(entry, &cache->entries) {
		struct cached_block *block = block_of(cache, entry);

		if (entry->variant == variant && block && block->landing)
			add_to_table(cache, block, entry->address);
	}
}

void code_cache_avoid(struct code_cache *cache, const u64_vector *breakpoints)
{
	cache->breakpoints = breakpoints;
	for (size_t i = 0; breakpoints && i < breakpoints->count; i++) {
		uint64_t page = align_down(breakpoints->items[i], RECORDED_PAGE_SIZE);

		for (uint64_t index = hash_map_get(&cache->pages, page); index;) {
			const struct page_user *user = &cache->page_users.items[index - 1];
			struct cached_block *block = &cache->blocks.items[user->block - 1];

			if (cache->entries.items[block->entry - 1].variant & VARIANT_FREE)
				drop_block(cache, block);
			index = user->next;
		}
	}
}

void code_cache_expect(struct code_cache *cache, const struct hash_map *starts)
{
	cache->expected = starts;
}

void code_cache_set_probes(struct code_cache *cache, const struct probe_set *probes)
{
	cache->plan.probes = probes;
}

static uint64_t key_of(uint64_t address, unsigned variant)
{
	return address * VARIANT_COUNT + variant;
}

void code_cache_drop(struct code_cache *cache, uint64_t address)
{
	for (unsigned variant = 0; variant < VARIANT_COUNT; variant++) {
		uint64_t index = hash_map_get(&cache->entry_indices, key_of(address, variant));

		if (index && cache->entries.items[index - 1].block)
			drop_block(cache, block_of(cache, &cache->entries.items[index - 1]));
	}
}

static struct bkt_error *find_entry(struct code_cache *cache, uint64_t address, unsigned variant,
				    uint32_t *ret)
{
	*ret = hash_map_get(&cache->entry_indices, key_of(address, variant));
	if (*ret)
		return NULL;
	TRY(vector_push(&cache->entries, (struct cache_entry){ address, .variant = variant }));
	*ret = cache->entries.count;
	return hash_map_put(&cache->entry_indices, key_of(address, variant), *ret);
}

static void forget_fetched(struct code_cache *cache)
{
	for (size_t i = 0; i < FETCHED_PAGES; i++)
		cache->fetched[i].size = 0;
}

static bool decode(struct code_cache *cache, uint64_t address, struct guest_insn *ret)
{
	struct fetched_page *page = &cache->fetched[address / RECORDED_PAGE_SIZE % FETCHED_PAGES];
	size_t offset = address % RECORDED_PAGE_SIZE;

	if (!page->size || page->address != address - offset) {
		page->address = address - offset;
		page->size = replay_memory_read(cache->memory, page->address, page->bytes,
						sizeof(page->bytes));
	}
	return offset < page->size &&
	       !shapes_decode(&cache->shapes, address, page->bytes + offset,
			      MIN(page->size - offset, (size_t)MAX_INSN_SIZE), ret);
}

bool code_cache_decode(struct code_cache *cache, uint64_t address, struct guest_insn *ret)
{
	forget_fetched(cache);
	return decode(cache, address, ret);
}

static bool is_breakpoint(const struct code_cache *cache, uint64_t address)
{
	for (size_t i = 0; cache->breakpoints && i < cache->breakpoints->count; i++) {
		if (cache->breakpoints->items[i] == address)
			return true;
	}
	return false;
}

static bool is_planned(const struct replay_plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (plan->insns[i].address == address)
			return true;
	}
	return false;
}

/* Where a return at the end of PLAN goes, if its call is in the plan too. Otherwise 0. */
static uint64_t planned_return(const struct replay_plan *plan)
{
	size_t depth = 0;

	for (size_t i = plan->count; i-- > 0;) {
		const struct guest_insn *insn = &plan->insns[i];

		depth += insn->kind == INSN_RETURN;
		if ((insn->kind == INSN_CALL || insn->kind == INSN_CALL_INDIRECT) && !--depth)
			return insn->address + insn->size;
	}
	return 0;
}

/* INSN is a branch that has a choice. Returns whether the block can go on. */
static bool plan_choice(struct code_cache *cache, struct guest_insn *insn)
{
	struct replay_plan *plan = &cache->plan;
	bool is_conditional = insn->kind == INSN_CONDITIONAL;

	if (plan->is_changing || (plan->variant & VARIANT_CAREFUL) ||
	    (is_conditional && insn->opcode >= OPCODE_LOOPNE))
		return is_conditional;

	uint64_t usual = branch_bias_target(cache->bias, insn);
	if (insn->kind == INSN_RETURN)
		usual = planned_return(plan) ?: usual;
	if (usual && is_planned(plan, usual))
		return false;
	if (usual)
		plan->next = usual;
	insn->is_followed = usual;
	insn->seldom_leaves = is_conditional && branch_bias_is_strong(cache->bias, insn);
	return is_conditional || usual;
}

/* Returns whether the block can go on. */
static bool plan_insn(struct code_cache *cache, const struct memory_region *region)
{
	struct replay_plan *plan = &cache->plan;
	struct guest_insn *insn = &plan->insns[plan->count];
	bool is_free = plan->variant & VARIANT_FREE;

	if (plan->next < region->start || plan->next >= region->end ||
	    is_breakpoint(cache, plan->next) || !decode(cache, plan->next, insn) ||
	    (insn_is_skipped(insn) && !is_free))
		return false;
	/* The next region may be writable. */
	if (insn->size > region->end - insn->address) {
		if (plan->count)
			return false;
		plan->is_changing = true;
	}
	plan->is_logged[plan->count++] =
		!is_free && insn_is_logged(insn, region->flags & REGION_VDSO);
	plan->next += insn->size;
	if (insn->kind == INSN_JUMP || insn->kind == INSN_CALL) {
		plan->next = insn->target;
		return !plan->is_changing && !is_planned(plan, plan->next);
	}
	if (has_choice(insn))
		return plan_choice(cache, insn);
	if (insn->never_returns || insn->clears_x87_pointers ||
	    (plan->is_changing && insn->stores_outside_stack))
		return false;
	return insn->kind == INSN_PLAIN;
}

static void plan_block(struct code_cache *cache, const struct cache_entry *entry)
{
	const struct memory_region *region =
		memory_state_region(&cache->memory->now, entry->address);
	struct replay_plan *plan = &cache->plan;

	plan->count = 0;
	if (!region || !(region->flags & REGION_EXECUTABLE))
		return;
	plan->next = entry->address;
	plan->variant = entry->variant;
	plan->checks_accesses = cache->memory->checks_accesses;
	plan->is_changing = region->flags & REGION_WRITABLE;
	plan->chain = entry->needs_landing ? cache->table[(uint16_t)entry->address] : 0;

	bool is_busy = branch_bias_is_busy(cache->bias, entry->address);
	while (plan->count < (is_busy ? MAX_PLAN_INSNS : MAX_QUIET_INSNS) &&
	       plan_insn(cache, region))
		continue;
}

static struct bkt_error *note_page(struct code_cache *cache, uint64_t address, uint64_t *last)
{
	uint64_t page = align_down(address, RECORDED_PAGE_SIZE);

	if (page == *last)
		return NULL;
	*last = page;
	TRY(vector_push(&cache->page_users,
			(struct page_user){ page, cache->blocks.count,
					    hash_map_get(&cache->pages, page) }));
	return hash_map_put(&cache->pages, page, cache->page_users.count);
}

static bool is_expected(const struct code_cache *cache, uint64_t address)
{
	return cache->expected && !(cache->plan.variant & VARIANT_CAREFUL) &&
	       !cache->plan.is_changing && hash_map_get(cache->expected, address);
}

static struct bkt_error *note_code(struct code_cache *cache)
{
	const struct replay_plan *plan = &cache->plan;
	uint64_t last_page = UINT64_MAX;

	for (const struct guest_insn *insn = plan->insns; insn < plan->insns + plan->count;
	     insn++) {
		uint64_t end = insn->address + insn->size;
		uint32_t index;

		TRY(note_page(cache, insn->address, &last_page));
		TRY(note_page(cache, end - 1, &last_page));
		if ((insn->kind != INSN_CALL && insn->kind != INSN_CALL_INDIRECT &&
		     insn->kind != INSN_SYSCALL) ||
		    !is_expected(cache, end))
			continue;
		TRY(find_entry(cache, end, plan->variant, &index));
		cache->entries.items[index - 1].needs_landing = true;
		TRY(vector_push(&cache->ahead, index));
	}
	return NULL;
}

static struct bkt_error *link_exit(struct code_cache *cache, const struct block_exit *exit)
{
	uint32_t index;

	if (exit->target >= USER_MEMORY_END)
		return NULL;
	TRY(find_entry(cache, exit->target, cache->plan.variant, &index));

	struct cache_entry *entry = &cache->entries.items[index - 1];
	TRY(vector_push(&cache->sites, (struct link_site){ exit->jump, exit->stub,
							   cache->blocks.count, entry->sites }));
	entry->sites = cache->sites.count;
	if (entry->block)
		set_displacement(&cache->buffer, exit->jump, block_of(cache, entry)->offset);
	else if (is_expected(cache, exit->target))
		TRY(vector_push(&cache->ahead, index));
	return NULL;
}

static struct bkt_error *translate_entry(struct code_cache *cache, uint32_t index)
{
	struct cache_entry *entry = &cache->entries.items[index - 1];
	struct cached_block *old = block_of(cache, entry);
	struct generated_block generated;

	if (old && (old->landing || !entry->needs_landing))
		return NULL;
	if (old)
		drop_block(cache, old);
	plan_block(cache, entry);
	if (!cache->plan.count)
		return NULL;

	TRY(vector_reserve(&cache->points, cache->points.count + MAX_BLOCK_POINTS));
	cache->buffer.used = align_up(cache->buffer.used, BLOCK_ALIGNMENT);
	generate_block(&cache->plan, &cache->buffer, &cache->points, &generated);
	TRY(vector_push(&cache->blocks,
			(struct cached_block){ index, generated.entry, generated.landing,
					       generated.chain_jump, cache->plan.chain }));
	entry->block = cache->blocks.count;
	if (generated.landing)
		set_table(cache, entry->address, generated.landing);
	link_sites(cache, entry);
	for (size_t i = 0; i < generated.exit_count; i++)
		TRY(link_exit(cache, &generated.exits[i]));
	return note_code(cache);
}

struct bkt_error *code_cache_find(struct code_cache *cache, uint64_t address, bool is_careful,
				  bool is_indirect, uint32_t *ret)
{
	uint32_t index;

	*ret = 0;
	if (address >= USER_MEMORY_END)
		return NULL;
	if (cache->buffer.used > AREA_SIZE - (MAX_BLOCKS_AHEAD + 2) * MAX_BLOCK_SIZE)
		flush(cache);
	forget_fetched(cache);
	TRY(find_entry(cache, address, cache->variant | (is_careful ? VARIANT_CAREFUL : 0),
		       &index));
	cache->entries.items[index - 1].needs_landing |= is_indirect && !is_careful;
	cache->ahead.count = 0;
	TRY(translate_entry(cache, index));
	for (size_t i = 0; i < MAX_BLOCKS_AHEAD && cache->ahead.count; i++)
		TRY(translate_entry(cache, cache->ahead.items[--cache->ahead.count]));

	const struct cached_block *block = block_of(cache, &cache->entries.items[index - 1]);
	*ret = block ? block->offset : 0;
	return NULL;
}

const struct point *code_cache_point(const struct code_cache *cache, uint64_t offset)
{
	size_t count = vector_partition(point, &cache->points, point->offset <= offset);

	return count && offset < cache->buffer.used ? &cache->points.items[count - 1] : NULL;
}
