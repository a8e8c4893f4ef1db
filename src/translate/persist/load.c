#include "src/translate/persist/load.h"

#include "src/translate/codegen/emit.h"

enum {
	WINDOW_SIZE = 16 * GUEST_PAGE_SIZE
};

/* Where the parts of a segment go. */
struct placement {
	const struct segment_view *view;
	struct arena *arena;
	uint32_t code; /* Offsets in the arena. */
	uint32_t stubs;
	uint32_t literals;
	size_t first_exit; /* An index in the arena's. */
	uint64_t module_shift;
	uint64_t arena_shift;
};

/* The program's code, as it is now. */
struct window {
	uint64_t start;
	uint64_t end;
	bool has_breakpoint;
	uint8_t bytes[WINDOW_SIZE];
};

struct bkt_error *load_init(struct load *load, const struct cache *cache,
			    const struct persisted_cache *persisted, const struct module_code *code,
			    uint8_t listed_in)
{
	*load = (struct load){
		.code = *code,
		.listed_in = listed_in,
		.variant = cache_variant(cache),
	};
	load->header = read_persisted_header(persisted->content, &load->segments);
	TRY(reader_check(&load->segments, "the header"));
	load->blocks = calloc(load->header->list_size, sizeof(struct block *));
	return load->blocks ? NULL : error_no_memory();
}

void load_deinit(struct load *load)
{
	free(load->blocks);
	vector_deinit(&load->links);
	*load = (struct load){ 0 };
}

static struct placement place(const struct load *load, const struct segment_view *view,
			      struct arena *arena)
{
	exit_id next_id = arena->first_exit + arena->exits.count;

	/* Jumps that will be patched have been kept within cache lines. */
	return (struct placement){
		.view = view,
		.arena = arena,
		.code = align_up(arena->code.used, CACHE_LINE_SIZE),
		.stubs = align_up(arena->stubs.used, CACHE_LINE_SIZE),
		.literals = arena->literals.used,
		.first_exit = align_up(next_id, EXIT_ID_ALIGNMENT) - arena->first_exit,
		.module_shift = load->code.bias - load->header->bias,
		.arena_shift = arena->address - load->header->arena_address,
	};
}

/* Where OFFSET in the scratch arena is now. The runtime is at the start of every arena. */
static inline uint32_t moved(const struct placement *to, uint32_t offset)
{
	const struct persisted_segment *from = to->view->segment;

	if (offset >= from->literals_start)
		return offset - from->literals_start + to->literals;
	if (offset >= from->stubs_start)
		return offset - from->stubs_start + to->stubs;
	return offset >= from->code_start ? offset - from->code_start + to->code : offset;
}

/* False if the arena is too far from the module. */
static bool relocate(const struct placement *to, struct relocation relocation)
{
	uint32_t was_at = relocation.offset;
	uint32_t at = moved(to, was_at);
	uint8_t *field = to->arena->bytes + at;
	uint64_t wide = 0;
	int32_t value;

	memcpy(&value, field, sizeof(value));
	switch (relocation.kind) {
	case RELOCATE_IN_ARENA:
		value = (int32_t)(moved(to, was_at + sizeof(value) + value) - (at + sizeof(value)));
		break;
	case RELOCATE_PC_RELATIVE:
		wide = value + to->module_shift - (to->arena_shift + at - was_at);
		value = (int32_t)wide;
		break;
	case RELOCATE_EXIT_ID:
		value = (int32_t)(value + to->arena->first_exit + to->first_exit);
		break;
	case RELOCATE_COMPARISON:
		memcpy(&wide, field, sizeof(wide));
		relocate_comparison(to->arena, at, wide + to->module_shift);
		return true;
	default:
		memcpy(&wide, field, sizeof(wide));
		wide += to->module_shift;
		memcpy(field, &wide, sizeof(wide));
		return true;
	}
	memcpy(field, &value, sizeof(value));
	return fits_32_bits(wide);
}

/* Writes behind what the arena has in use, and takes that room only if the code fits there. */
static bool copy_code(const struct placement *to)
{
	const struct segment_view *view = to->view;
	struct arena_usage size = view->segment->size;
	struct arena *arena = to->arena;
	bool fits = true;

	memcpy(arena->bytes + to->code, view->code, size.code);
	memcpy(arena->bytes + to->stubs, view->stubs, size.stubs);
	memcpy(arena->bytes + to->literals, view->literals, size.literals);
	for (size_t i = 0; i < view->segment->relocation_count; i++)
		fits &= relocate(to, view->relocations[i]);
	if (!fits)
		return false;

	arena->code.used = to->code + size.code;
	arena->stubs.used = to->stubs + size.stubs;
	arena->literals.used = to->literals + size.literals;
	while (arena->exits.count < to->first_exit)
		arena->exits.items[arena->exits.count++] = (struct exit){ 0 };
	return true;
}

/* BLOCK is all zeros. Field by field, since a copy of the whole would wait for these stores. */
static void restore_block(const struct load *load, const struct placement *to,
			  const struct persisted_block *persisted, struct block *block)
{
	block->address = persisted->offset + load->code.bias;
	block->next = block->address + persisted->next;
	block->arena = to->arena;
	block->mapping = load->code.mapping;
	block->start = moved(to, persisted->start);
	block->entry = block->start + persisted->stub_size;
	block->chain = moved(to, persisted->chain);
	block->listed_in = load->listed_in;
	block->insn_count = persisted->insn_count;
	block->state_count = persisted->state_count;
	block->code_size = persisted->code_size;
}

/* There is room for them. */
static void restore_exits(struct load *load, const struct placement *to, struct block *block,
			  size_t count)
{
	struct arena *arena = to->arena;

	while (count--) {
		size_t index = arena->exits.count++;
		const struct persisted_exit *exit = &to->view->exits[index - to->first_exit];
		uint64_t target = to->view->targets[index - to->first_exit];

		arena->targets[index] = exit->jump ? target + to->module_shift : 0;
		arena->exits.items[index] = (struct exit){
			.block = block,
			.jump = moved(to, exit->jump),
			.syscall = moved(to, exit->syscall),
			.insn_count = exit->insn_count,
		};
		if (exit->target != NOT_PERSISTED)
			load->links.items[load->links.count++] =
				(struct pending_link){ arena->first_exit + index, exit->target };
	}
}

/* Reads from the block NEXT on, for as long as each page has a block. */
static void move_window(struct window *window, const struct load *load, const struct cache *cache,
			const struct persisted_block *next, const struct persisted_block *last)
{
	uint64_t start = align_down(next->offset + load->code.bias, GUEST_PAGE_SIZE);
	uint64_t end = start;

	for (; next <= last && next->offset + load->code.bias < end + GUEST_PAGE_SIZE; next++) {
		uint64_t needed =
			align_up(next->offset + load->code.bias + next->code_size, GUEST_PAGE_SIZE);

		if (needed > start + WINDOW_SIZE)
			break;
		end = MAX(end, needed);
	}
	window->start = start;
	window->end = start + process_read(cache->process, start, window->bytes, end - start);
	window->has_breakpoint = false;
	hash_map_for_each(entry, &cache->breakpoints)
		window->has_breakpoint |= entry->key >= start && entry->key < end;
}

static bool window_holds(const struct window *window, const struct block *block)
{
	return block->address >= window->start && block->address + block->code_size <= window->end;
}

static bool has_breakpoint(const struct cache *cache, const struct block *block)
{
	for (size_t i = 0; i < block->insn_count; i++) {
		if (hash_map_get(&cache->breakpoints, block_insn_address(block, i)))
			return true;
	}
	return false;
}

static bool may_run(const struct load *load, const struct cache *cache, const struct window *window,
		    const struct block *block)
{
	return block->address >= load->code.start &&
	       block->address + block->code_size <= load->code.end && window_holds(window, block) &&
	       memcmp(window->bytes + (block->address - window->start), block->code,
		      block->code_size) == 0 &&
	       !(window->has_breakpoint && has_breakpoint(cache, block));
}

static struct bkt_error *restore_blocks(struct load *load, struct cache *cache,
					const struct placement *to)
{
	const struct segment_view *view = to->view;
	const struct persisted_block *last = view->blocks + view->segment->block_count - 1;
	const uint8_t *tables = view->tables;
	struct window window;

	window.start = window.end = 0;
	window.has_breakpoint = false;
	for (const struct persisted_block *each = view->blocks; each <= last; each++) {
		struct block *block = pool_take(&cache->pool, sizeof(*block));

		if (!block)
			return error_no_memory();
		restore_block(load, to, each, block);
		block_set_tables(block, tables);
		tables += align_up(block_tables_size(block), PERSISTED_ALIGNMENT);
		restore_exits(load, to, block, each->exit_count);
		to->arena->blocks.items[to->arena->blocks.count++] = block;

		if (!window_holds(&window, block))
			move_window(&window, load, cache, each, last);
		block->dead = !may_run(load, cache, &window, block);
		if (block->dead)
			continue;
		TRY(cache_add_block(cache, block));
		load->blocks[each->index] = block;
		load->count++;
	}
	return NULL;
}

static struct arena_usage room_for(const struct persisted_segment *segment)
{
	struct arena_usage room = segment->size;

	room.code += CACHE_LINE_SIZE;
	room.stubs += CACHE_LINE_SIZE;
	room.exits += EXIT_ID_ALIGNMENT;
	return room;
}

static struct arena_usage usage_left(const struct load *load)
{
	struct arena_usage left = { 0 };
	struct segment_view view;

	for (struct reader rest = load->segments; read_segment(&rest, &view);)
		arena_usage_add(&left, view.segment->size);
	return left;
}

/* Those from FIRST on whose targets are there, while both are still in the processor's cache. */
static void link_early(struct load *load, struct arena *arena, size_t first)
{
	size_t kept = first;

	for (size_t i = first; i < load->links.count; i++) {
		struct pending_link link = load->links.items[i];
		struct block *target = load->blocks[link.target];

		if (target && !target->dead)
			cache_link_in(arena, link.exit, target);
		else
			load->links.items[kept++] = link;
	}
	load->links.count = kept;
}

static struct bkt_error *load_segment(struct load *load, struct cache *cache,
				      const struct segment_view *view, struct arena *arena)
{
	const struct persisted_segment *segment = view->segment;
	struct placement to = place(load, view, arena);

	arena_populate_parts(arena, room_for(segment), usage_left(load));
	TRY(vector_reserve(&arena->exits, to.first_exit + segment->size.exits));
	TRY(vector_reserve(&arena->blocks, arena->blocks.count + segment->block_count));
	TRY(vector_reserve(&load->links, load->links.count + segment->size.exits));
	if (!copy_code(&to))
		return NULL;

	size_t first_link = load->links.count;
	TRY(restore_blocks(load, cache, &to));
	link_early(load, arena, first_link);
	return NULL;
}

/* Not if it lies outside the range, or is still there from before the range was split. */
static bool is_wanted(const struct load *load, const struct cache *cache,
		      const struct segment_view *view)
{
	uint64_t first = view->blocks[0].offset + load->code.bias;
	uint64_t last = view->blocks[view->segment->block_count - 1].offset + load->code.bias;

	return first < load->code.end && last >= load->code.start &&
	       !(cache_block(cache, first) && cache_block(cache, last));
}

struct bkt_error *load_continue(struct load *load, struct cache *cache, bool *needs_arena)
{
	struct segment_view view;

	if (load->variant != cache_variant(cache))
		return NULL;
	for (struct reader rest = load->segments; read_segment(&rest, &view);
	     load->segments = rest) {
		if (!is_wanted(load, cache, &view))
			continue;

		uint64_t address = view.blocks[0].offset + load->code.bias;
		struct arena *arena = cache_choose_arena(cache, address, room_for(view.segment));
		*needs_arena = !arena && !cache->has_all_arenas;
		if (*needs_arena)
			return NULL;
		if (arena)
			TRY(load_segment(load, cache, &view, arena));
	}

	vector_for_each(link, &load->links) {
		struct block *target = load->blocks[link->target];

		/* Its target may lie in another of the module's ranges, as its PLT can. */
		if (target && !target->dead)
			cache_link(cache, link->exit, target);
		else
			TRY(cache_link_when_possible(cache, link->exit));
	}
	return NULL;
}
