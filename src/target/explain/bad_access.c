/* A read or write through a pointer that is null, wild or stale. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "src/target/explain/story/value.h"

static const char *verb_of(const struct memory_access *access)
{
	return access->reads && access->writes ? "update of"
	       : access->writes                ? "write to"
					       : "read of";
}

/* It may be gone by the time that the pointer to it is used. */
static struct bkt_error *tell_if_freed(struct story *story, uint64_t address, bool *ret)
{
	struct instant at = story->failure.at;
	struct heap_block block;

	TRY(memory_block_at(story, address, at.time, &block));
	*ret = block.release.function;
	if (!*ret)
		return NULL;
	story_tell(story, at, "That is %s that had been freed.",
		   memory_offset_text(story, address, &block));
	memory_tell_release(story, &block);
	story_conclude(story, "Use after free: the block was freed at %s, and used at %s.",
		       story_line(story, block.release.at), story_line(story, at));
	return NULL;
}

/* A page of a mapping has no bytes behind it where the file has ended. */
static struct bkt_error *tell_short_file(struct story *story, uint64_t address, uint32_t file)
{
	const char *path = values_file(story->trace->values, file).path;
	struct heap_block block;

	TRY(memory_block_at(story, address, story->failure.at.time, &block));
	if (block.allocation.function)
		story_tell(story, block.allocation.at, "That is %s into what was mapped %s.",
			   story_count(story, address - block.address, "byte"),
			   story_own_where(story, block.allocation.at));
	story_conclude(story, "The mapped file %s has no bytes there.", path);
	return NULL;
}

static uint64_t value_in(const struct story *story, struct place place)
{
	return place.kind == PLACE_REGISTER ? story->failure.registers.values[place.index] : 0;
}

static bool is_mapped(struct story *story, uint64_t address)
{
	return memory_allows(story, address, REGION_READABLE);
}

/* Code that is not position-independent has the address of a global array in the instruction. */
static uint64_t find_global_array(struct story *story, const struct memory_access *access)
{
	const struct failure *failure = &story->failure;
	struct insn_accesses accesses;

	if (!access->base.kind == !access->index.kind ||
	    !insn_accesses(failure->code, failure->code_size, &(struct registers){ 0 },
			   &accesses) ||
	    accesses.count != 1)
		return 0;
	return is_mapped(story, accesses.items[0].address) ? accesses.items[0].address : 0;
}

static struct bkt_error *tell_index(struct story *story, uint64_t pointer, struct place index)
{
	struct instant at = story->failure.at;
	struct heap_block block;

	TRY(memory_block_at(story, pointer, at.time, &block));
	story_tell(story, at, "That is an index away from a good pointer, to %s.",
		   memory_text(story, pointer, &block));
	return value_tell(story, &(struct bad_value){ ROLE_NUMBER, "index", "Index out of bounds",
						      at, index });
}

static struct bkt_error *tell_cause(struct story *story, const struct memory_access *access,
				    uint64_t address)
{
	struct bad_value pointer = { ROLE_POINTER, "pointer", "Wild pointer", story->failure.at,
				     access->base.kind ? access->base : access->index };
	bool is_freed;

	const struct memory_region *region = memory_region_at(story, address);
	if (story->failure.signal == SIGBUS && region && region->file)
		return tell_short_file(story, address, region->file);
	TRY(tell_if_freed(story, address, &is_freed));
	if (is_freed)
		return NULL;
	if (access->index.kind && is_mapped(story, value_in(story, access->base)) &&
	    !is_mapped(story, address))
		return tell_index(story, value_in(story, access->base), access->index);
	if (access->base.kind && is_mapped(story, value_in(story, access->index)) &&
	    !is_mapped(story, address))
		return tell_index(story, value_in(story, access->index), access->base);

	uint64_t array = find_global_array(story, access);
	if (array)
		return tell_index(story, array, pointer.place);
	if (pointer.place.kind == PLACE_NONE) {
		story_conclude(story, "The address is a constant, at %s.",
			       story_line(story, pointer.at));
		return NULL;
	}

	if (value_in(story, pointer.place) < NULL_PAGES_END) {
		pointer.title = "Null pointer";
	} else if (is_mapped(story, address)) {
		bool is_read_only =
			access->writes && !memory_allows(story, address, REGION_WRITABLE);

		pointer.role = ROLE_NUMBER;
		pointer.title = is_read_only ? "Write to read-only memory" : "Bad pointer";
	}
	return value_tell(story, &pointer);
}

struct bkt_error *explain_bad_access(struct story *story)
{
	struct memory_access access;
	uint64_t address;

	if (!failure_access(&story->failure, &access, &address))
		return NULL;
	story_tell_signal(story, "%s address 0x%" PRIx64, verb_of(&access), address);
	if (!story_needs_values(story, "where the pointer came from"))
		return NULL;
	return tell_cause(story, &access, address);
}
