#include "src/translate/persist/build.h"

#include "replay/base/writer.h"
#include "src/translate/codegen/emit.h"
#include "src/translate/persist/format.h"

/* No arena lies near low addresses. */
#define DISTANT_ARENA ((uint64_t)1 << 46)

enum {
	ARENA_PARTS = 4,
	RELOCATION_CLASSES = (RELOCATE_COMPARISON + 1) * ARENA_PARTS * ARENA_PARTS,
};

struct build {
	const struct module_code *code;
	const block_list *list;
	struct cache scratch; /* It has no blocks, breakpoints or profile of the process's. */
	struct arena arena;
	u32_vector indices; /* In the list, of the arena's blocks. */
	struct writer out;
};

static void build_deinit(struct build *build)
{
	cache_release(&build->scratch);
	arena_deinit(&build->arena);
	free_pages(build->arena.bytes, SCRATCH_ARENA_SIZE);
	vector_deinit(&build->indices);
	writer_deinit(&build->out);
}

static void pad(struct writer *out)
{
	writer_zeros(out, align_up(out->bytes.count, PERSISTED_ALIGNMENT) - out->bytes.count);
}

static void write_padded(struct writer *out, const void *bytes, size_t size)
{
	writer_bytes(out, bytes, size);
	pad(out);
}

static uint32_t index_of(const struct build *build, uint64_t address)
{
	const block_list *list = build->list;
	uint64_t offset = address - build->code->bias;
	size_t index = vector_partition(block, list, block->offset < offset);

	return index < list->count && list->items[index].offset == offset ? index : NOT_PERSISTED;
}

static void write_blocks(struct build *build)
{
	const struct arena *arena = &build->arena;
	size_t next_exit = 0;

	for (size_t i = 0; i < arena->blocks.count; i++) {
		const struct block *block = arena->blocks.items[i];
		size_t first_exit = next_exit;
		struct persisted_block persisted;

		while (next_exit < arena->exits.count &&
		       arena->exits.items[next_exit].block == block)
			next_exit++;
		memset(&persisted, 0, sizeof(persisted));
		persisted.index = build->indices.items[i];
		persisted.offset = block->address - build->code->bias;
		persisted.next = (int32_t)(block->next - block->address);
		persisted.start = block->start;
		persisted.chain = block->chain;
		persisted.code_size = block->code_size;
		persisted.state_count = block->state_count;
		persisted.stub_size = block->entry - block->start;
		persisted.insn_count = block->insn_count;
		persisted.exit_count = next_exit - first_exit;
		writer_bytes(&build->out, &persisted, sizeof(persisted));
	}
	pad(&build->out);
}

static void write_exits(struct build *build)
{
	const struct arena *arena = &build->arena;

	vector_for_each(exit, &arena->exits) {
		struct persisted_exit persisted = {
			.jump = exit->jump,
			.syscall = exit->syscall,
			.target = exit->jump ? index_of(build, exit_target(exit)) : NOT_PERSISTED,
			.insn_count = exit->insn_count,
		};

		writer_bytes(&build->out, &persisted, sizeof(persisted));
	}
	write_padded(&build->out, arena->targets, arena->exits.count * sizeof(*arena->targets));
}

/* The parts are counted in the order of their offsets, from the runtime on. */
static unsigned part_at(const struct persisted_segment *segment, uint32_t offset)
{
	return (offset >= segment->code_start) + (offset >= segment->stubs_start) +
	       (offset >= segment->literals_start);
}

/* Relocations of one class take the same way through the loader. */
static unsigned class_of(const struct arena *arena, const struct persisted_segment *segment,
			 struct relocation relocation)
{
	unsigned from = part_at(segment, relocation.offset);
	unsigned to = 0;
	int32_t displacement;

	if (relocation.kind == RELOCATE_IN_ARENA) {
		memcpy(&displacement, arena->bytes + relocation.offset, sizeof(displacement));
		to = part_at(segment, relocation.offset + sizeof(displacement) + displacement);
	}
	return (relocation.kind * ARENA_PARTS + from) * ARENA_PARTS + to;
}

/* In any other order, the processor would mispredict most of the loader's branches. */
static void write_relocations(struct build *build, const struct persisted_segment *segment)
{
	const struct arena *arena = &build->arena;
	size_t places[RELOCATION_CLASSES + 1] = { build->out.bytes.count };

	vector_for_each(relocation, &arena->relocations)
		places[class_of(arena, segment, *relocation) + 1] += sizeof(*relocation);
	for (size_t i = 0; i < RELOCATION_CLASSES; i++)
		places[i + 1] += places[i];

	writer_zeros(&build->out, arena->relocations.count * sizeof(*arena->relocations.items));
	if (build->out.bytes.count != places[RELOCATION_CLASSES])
		return;
	vector_for_each(relocation, &arena->relocations) {
		size_t *place = &places[class_of(arena, segment, *relocation)];

		memcpy(build->out.bytes.items + *place, relocation, sizeof(*relocation));
		*place += sizeof(*relocation);
	}
	pad(&build->out);
}

/* Writes the arena, whose parts were empty where SEGMENT says that they start. */
static void write_segment(struct build *build, struct persisted_segment segment)
{
	const struct arena *arena = &build->arena;
	struct writer *out = &build->out;

	segment.size = (struct arena_usage){
		.code = arena->code.used - segment.code_start,
		.stubs = arena->stubs.used - segment.stubs_start,
		.literals = arena->literals.used - segment.literals_start,
		.exits = arena->exits.count,
	};
	segment.block_count = arena->blocks.count;
	segment.relocation_count = arena->relocations.count;
	vector_for_each(block, &arena->blocks)
		segment.tables_size += align_up(block_tables_size(*block), PERSISTED_ALIGNMENT);

	write_padded(out, &segment, sizeof(segment));
	write_blocks(build);
	write_exits(build);
	write_relocations(build, &segment);
	write_padded(out, arena->bytes + segment.code_start, segment.size.code);
	write_padded(out, arena->bytes + segment.stubs_start, segment.size.stubs);
	write_padded(out, arena->bytes + segment.literals_start, segment.size.literals);
	vector_for_each(block, &arena->blocks)
		write_padded(out, (*block)->insns, block_tables_size(*block));
}

static struct bkt_error *translate_listed(struct build *build, size_t index)
{
	struct listed_block listed = build->list->items[index];
	uint64_t address = listed.offset + build->code->bias;
	const struct space_range *range = space_find(&build->scratch.space, address);
	enum step_reason step_reason;
	struct block_plan plan;
	struct block *block;

	/* The module's other ranges of code share the cache. */
	if (!range || range->mapping != build->code->mapping || !range->executable ||
	    range->changing)
		return NULL;
	plan.with_ibl_stub = listed.with_ibl_stub;
	plan.is_superblock = false;
	plan.most_insns = listed.insn_count;
	TRY(cache_scan(&build->scratch, range, address, &plan, &step_reason));
	if (!plan.count || !fits_32_bits(plan.next - address))
		return NULL;
	TRY(translate(&plan, &build->arena, &build->scratch.pool, &block));
	return vector_push(&build->indices, index);
}

/* Takes blocks from *NEXT on. */
static struct bkt_error *build_segment(struct build *build, size_t *next)
{
	struct arena *arena = &build->arena;

	arena_reset(arena);
	arena->code.used = align_up(arena->code.used, CACHE_LINE_SIZE);
	build->indices.count = 0;

	struct persisted_segment segment = {
		.code_start = arena->code.used,
		.stubs_start = arena->stubs.used,
		.literals_start = arena->literals.used,
	};
	while (*next < build->list->count && arena_has_room(arena, (struct arena_usage){ 0 }))
		TRY(translate_listed(build, (*next)++));
	if (arena->blocks.count)
		write_segment(build, segment);
	return NULL;
}

struct bkt_error *build_persisted_cache(const struct cache *cache, const struct module_code *code,
					const block_list *list, byte_vector *ret)
{
	CLEANUP(build_deinit) struct build build = { .code = code, .list = list };
	struct persisted_header header = {
		.bias = code->bias,
		.arena_address = is_relocatable(code) ? code->start : DISTANT_ARENA,
		.list_size = list->count,
	};

	build.arena = (struct arena){
		.address = header.arena_address,
		.bytes = allocate_small_pages(SCRATCH_ARENA_SIZE),
		.size = SCRATCH_ARENA_SIZE,
		.populated = SCRATCH_ARENA_SIZE,
		.is_relocatable = true,
	};
	if (!build.arena.bytes)
		return error_no_memory();
	TRY(cache_init_like(&build.scratch, cache));

	write_padded(&build.out, &header, sizeof(header));
	for (size_t next = 0; next < list->count;)
		TRY(build_segment(&build, &next));
	TRY(writer_check(&build.out));
	*ret = build.out.bytes;
	build.out.bytes = (byte_vector){ 0 };
	return NULL;
}
