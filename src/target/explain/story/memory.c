#include "src/target/explain/story/memory.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "replay/image/lookup.h"

const char *const allocator_functions[] = {
	"malloc",   "free",          "cfree",          "calloc", "realloc",     "reallocarray",
	"memalign", "aligned_alloc", "posix_memalign", "valloc", "malloc_trim", NULL,
};

const struct memory_region *memory_region_at(struct story *story, uint64_t address)
{
	struct values *values = story->trace->values;
	const struct checkpoint *last;
	struct bkt_error *damage =
		values_checkpoint(values, values_checkpoint_count(values) - 1, &last);

	if (damage) {
		error_free(damage);
		return NULL;
	}

	size_t index = vector_partition(region, &last->regions, region->end <= address);
	if (index == last->regions.count || last->regions.items[index].start > address)
		return NULL;
	return &last->regions.items[index];
}

bool memory_allows(struct story *story, uint64_t address, uint32_t rights)
{
	const struct memory_region *region = memory_region_at(story, address);

	return region && (region->flags & rights) == rights;
}

static bool has_stack_in(const struct registers *registers, const struct memory_region *region)
{
	uint64_t sp = registers->values[INDEX_RSP];

	return registers->known >> INDEX_RSP & 1 && sp >= region->start && sp < region->end;
}

bool memory_is_stack(struct story *story, uint64_t address)
{
	const struct memory_region *region = memory_region_at(story, address);

	if (!region)
		return false;
	vector_for_each(thread, &story->trace->threads) {
		if (has_stack_in(&(*thread)->registers, region))
			return true;
	}
	return has_stack_in(&story->failure.registers, region);
}

static bool find_global(struct story *story, uint64_t address, struct symbol *ret)
{
	struct image *image = story->trace->image;

	/* Most of .bss lies in memory that belongs to no file. */
	for (mapping_id id = 1; id < image_mapping_count(image); id++) {
		struct mapping mapping = image_mapping(image, id);
		struct module_header header = module_header(mapping.module);

		if (address - mapping.bias < header.start || address - mapping.bias >= header.end)
			continue;
		if (!image_symbol_at(image, id, address, ret) || ret->kind != SYMBOL_DATA ||
		    address - ret->address >= ret->size)
			*ret = (struct symbol){ 0 };
		return true;
	}
	return false;
}

bool memory_may_be_heap(struct story *story, uint64_t address)
{
	struct symbol global;

	return address >= NULL_PAGES_END && address < X86_USER_END &&
	       !memory_is_stack(story, address) && !find_global(story, address, &global);
}

/* The compiler writes a virtual destructor that also frees. The program wrote the `delete`. */
static struct bkt_error *skip_deleting_destructor(struct trace *trace, struct instant *at)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	TRY(calls_at(trace, *at, &calls));

	const struct instant *own = calls_find_own(trace->image, &calls);
	if (own && own != vector_last(&calls) &&
	    text_ends_with(image_function(trace->image, own->function).symbol ?: "", "D0Ev"))
		*at = own[1];
	return NULL;
}

struct bkt_error *memory_block_at(struct story *story, uint64_t address, uint64_t time,
				  struct heap_block *ret)
{
	*ret = (struct heap_block){ 0 };
	if (!memory_may_be_heap(story, address))
		return NULL;
	TRY(dataflow_heap_block(story->dataflow, address, time, ret));
	if (ret->loss.reason)
		*ret = (struct heap_block){ 0 };
	return ret->release.function ? skip_deleting_destructor(story->trace, &ret->release.at)
				     : NULL;
}

bool memory_is_allocator(struct story *story, struct instant at)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	story->error = error_first(story->error, calls_at(story->trace, at, &calls));
	return calls_find(story->trace->image, &calls, allocator_functions);
}

const char *memory_block_text(struct story *story, const struct heap_block *block)
{
	const char *size = story_text(story, "%" PRIu64, block->size);
	bool is_eleven_or_eighteen = strlen(size) % 3 == 2 &&
				     (text_starts_with(size, "11") || text_starts_with(size, "18"));

	return story_text(story, "%s %s-byte block",
			  *size == '8' || is_eleven_or_eighteen ? "an" : "a", size);
}

const char *memory_offset_text(struct story *story, uint64_t address,
			       const struct heap_block *block)
{
	const char *name = memory_block_text(story, block);
	uint64_t end = block->address + block->size;

	if (address == block->address)
		return story_text(story, "the start of %s", name);
	if (address == end)
		return story_text(story, "just past the end of %s", name);
	if (address < block->address)
		return story_text(story, "%s before %s",
				  story_count(story, block->address - address, "byte"), name);
	if (address > end)
		return story_text(story, "%s past the end of %s",
				  story_count(story, address - end, "byte"), name);
	return story_text(story, "%s into %s", story_count(story, address - block->address, "byte"),
			  name);
}

const char *memory_text(struct story *story, uint64_t address, const struct heap_block *block)
{
	struct symbol global;

	if (block && block->allocation.function)
		return story_text(story, "%s allocated at %s",
				  memory_offset_text(story, address, block),
				  story_line(story, block->allocation.at));
	if (memory_is_stack(story, address))
		return "the stack";
	if (!find_global(story, address, &global) || !global.name)
		return story_text(story, "address 0x%" PRIx64, address);
	if (address == global.address)
		return story_text(story, "the global %s", global.name);
	return story_text(story, "the global %s+%" PRIu64, global.name, address - global.address);
}

void memory_tell_release(struct story *story, const struct heap_block *block)
{
	story_tell(story, block->allocation.at, "The block was allocated %s.%s",
		   story_where(story, block->allocation.at),
		   story_callers(story, block->allocation.at));
	story_tell(story, block->release.at, "It was freed %s%s.%s",
		   story_where(story, block->release.at),
		   story_how_long_ago(story, block->release.at),
		   story_callers(story, block->release.at));
}

static struct bkt_error *read_insn(struct story *story, struct instant at, struct entry *entry,
				   struct registers *registers)
{
	const struct failure *failure = &story->failure;

	if (story_is_failure(story, at)) {
		entry->size = failure->code_size;
		memcpy(entry->code, failure->code, sizeof(entry->code));
		*registers = failure->registers;
		return NULL;
	}
	TRY(cursor_read(cursor_of(story->trace, at), entry));
	return dataflow_registers(story->dataflow, at.time, at.thread, registers);
}

static struct bkt_error *undecodable(struct instant at)
{
	return error_new(BKT_ERROR_NOT_FOUND, "instruction %" PRIu64 " cannot be decoded",
			 at.number);
}

struct bkt_error *memory_accesses_at(struct story *story, struct instant at,
				     struct insn_accesses *ret)
{
	struct registers registers;
	struct entry entry;

	TRY(read_insn(story, at, &entry, &registers));
	return insn_accesses(entry.code, entry.size, &registers, ret) ? NULL : undecodable(at);
}

struct bkt_error *memory_inputs_at(struct story *story, struct instant at, struct insn_inputs *ret)
{
	struct registers registers;
	struct entry entry;

	TRY(read_insn(story, at, &entry, &registers));
	return insn_inputs(entry.code, entry.size, &registers, ret) ? NULL : undecodable(at);
}

bool memory_is_local(struct story *story, struct instant at, uint64_t address)
{
	struct entry entry = { .kind = ENTRY_NOTHING };
	struct insn_accesses accesses;

	if (!at.number || !memory_is_stack(story, address))
		return false;
	error_free(cursor_read(cursor_of(story->trace, at), &entry));
	if (entry.kind != ENTRY_INSN ||
	    !insn_accesses(entry.code, entry.size, &(struct registers){ 0 }, &accesses))
		return false;
	for (size_t i = 0; i < accesses.count; i++) {
		struct memory_access access = accesses.items[i];

		if (access.index.kind == PLACE_NONE &&
		    (is_register(access.base, INDEX_RSP) || is_register(access.base, INDEX_RBP)))
			return true;
	}
	return false;
}
