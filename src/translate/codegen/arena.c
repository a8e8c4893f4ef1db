#include "src/translate/codegen/emit.h"

/* An arena is cut into eighths: five for code, and one each for stubs, literals and targets. */
enum {
	PARTS = 8,
	CODE_PARTS = 5,
	FAR_JUMP_SIZE = 14,
	/* More than any block takes, so that stubs for far links still fit later. */
	ROOM_IN_SMALL_PARTS = 12 * 1024,
	POPULATED_AT_ONCE = 32 * 1024,
};

void arena_reset(struct arena *arena)
{
	uint32_t part = arena->size / PARTS;
	uint32_t stubs = CODE_PARTS * part;
	uint32_t literals = stubs + part;
	uint32_t targets = literals + part;
	uint64_t first_target = arena->address + targets - arena->first_exit * sizeof(uint64_t);

	arena->blocks.count = 0;
	arena->exits.count = 0;
	arena->relocations.count = 0;
	arena->code = (struct arena_part){ runtime_layout.size, stubs };
	arena->stubs = (struct arena_part){ stubs, literals };
	arena->literals = (struct arena_part){ literals, targets };
	arena->targets = (void *)(arena->bytes + targets);
	memcpy(arena->bytes, runtime_code, runtime_layout.size);
	memcpy(arena->bytes + runtime_layout.targets, &first_target, sizeof(first_target));
}

void arena_deinit(struct arena *arena)
{
	vector_deinit(&arena->blocks);
	vector_deinit(&arena->exits);
	vector_deinit(&arena->relocations);
}

static uint32_t room_in(struct arena_part part)
{
	return part.end - part.used;
}

bool arena_has_room(const struct arena *arena, struct arena_usage extra)
{
	size_t targets_size = (arena->exits.count + extra.exits) * sizeof(*arena->targets);

	return room_in(arena->code) >= extra.code + MAX_TRANSLATION_SIZE &&
	       room_in(arena->stubs) >= extra.stubs + ROOM_IN_SMALL_PARTS &&
	       room_in(arena->literals) >= extra.literals + ROOM_IN_SMALL_PARTS &&
	       arena->size / PARTS >= targets_size + ROOM_IN_SMALL_PARTS;
}

/* EXPECTED is how much is likely to be written from OFFSET on, now and later. */
static void populate(struct arena *arena, uint32_t offset, size_t size, size_t expected)
{
	uint8_t *start = arena->bytes + offset;

	if (expected >= WORTH_A_HUGE_PAGE)
		make_huge_page(arena->bytes, arena->size, start);
	if (expected >= WORTH_A_HUGE_PAGE + size)
		make_huge_page(arena->bytes, arena->size, start + size);
	populate_pages(start, size);
}

static void populate_code(struct arena *arena, uint32_t size, size_t expected)
{
	uint32_t end = arena->code.used + size;

	if (end <= arena->populated)
		return;
	end = align_up(end, POPULATED_AT_ONCE);
	populate(arena, arena->populated, end - arena->populated, expected);
	arena->populated = end;
}

/* A program that has needed much code is likely to need more. */
void arena_populate(struct arena *arena, uint32_t size)
{
	populate_code(arena, size, arena->code.used / 2);
}

void arena_populate_parts(struct arena *arena, struct arena_usage next, struct arena_usage left)
{
	const size_t target_size = sizeof(*arena->targets);
	uint32_t targets = arena->literals.end + arena->exits.count * target_size;
	/* These two share a huge page. */
	size_t data_size = left.literals + left.exits * target_size;

	populate_code(arena, next.code, left.code);
	populate(arena, arena->stubs.used, next.stubs, left.stubs);
	populate(arena, arena->literals.used, next.literals, data_size);
	populate(arena, targets, next.exits * target_size, data_size);
}

const struct block *arena_block_at(const struct arena *arena, uint32_t offset)
{
	if (offset >= arena->code.used)
		return NULL;

	size_t before = vector_partition(block, &arena->blocks, (*block)->start <= offset);
	return before ? arena->blocks.items[before - 1] : NULL;
}

static uint64_t add_far_jump(struct arena *arena, uint64_t address)
{
	struct code_writer stub = { arena, &arena->stubs };
	uint64_t start = emit_address(&stub);

	emit_jump_through(&stub, arena->stubs.used + FAR_JUMP_SIZE - sizeof(address));
	emit_bytes(&stub, &address, sizeof(address));
	return start;
}

bool exit_redirect(const struct exit *exit, uint64_t address)
{
	struct arena *arena = exit->block->arena;
	uint64_t from = arena->address + exit->jump + sizeof(int32_t);

	if (!fits_32_bits(address - from)) {
		if (room_in(arena->stubs) < FAR_JUMP_SIZE)
			return false;
		address = add_far_jump(arena, address);
	}

	/* One store within a cache line, which x86 makes atomic, after the code that it leads to.
	 */
	int32_t displacement = (int32_t)(address - from);
	__asm__ volatile("movl %1, (%0)"
			 :
			 : "r"(arena->bytes + exit->jump), "r"(displacement)
			 : "memory");
	return true;
}
