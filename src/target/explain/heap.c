/* An allocator that aborts or faults: a double free, a bad pointer, or a heap that is corrupt. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "src/target/explain/story/message.h"
#include "src/target/explain/story/value.h"

enum {
	/* How much of the allocator's work is searched for the word that it disliked. */
	MOST_INSNS = 400,
	MOST_WORDS = 12,
	MOST_EARLIER_CALLS = 3,
	/* glibc's blocks are this far apart at least, with their size in the word before. */
	SMALLEST_CHUNK = 32,
	CHUNK_ALIGNMENT = 16,
};

/* What the allocator read, and who had written it. */
struct damage {
	struct instant read_at;
	uint64_t address;
	struct write write;
	struct heap_block block; /* That held the address when it was written, or had held it. */
};

struct search {
	struct story *story;
	u64_vector seen;
	struct instant passed_on; /* The allocator's own store of the last word that it read. */
	struct damage damage;
	bool found;
};

static struct bkt_error *check_word(struct search *search, struct instant at, uint64_t address)
{
	struct story *story = search->story;
	struct damage damage = { at, address };

	vector_for_each(seen, &search->seen) {
		if (*seen == address)
			return NULL;
	}
	TRY(vector_push(&search->seen, address));
	TRY(dataflow_last_write(story->dataflow, address, X86_WORD_SIZE, at.time, &damage.write));
	if (damage.write.loss.reason)
		return error_new(BKT_ERROR_NOT_FOUND, "%s", damage.write.loss.reason);
	if (damage.write.kind != WRITE_INSN && damage.write.kind != WRITE_SYSCALL)
		return NULL;
	if (memory_is_allocator(story, damage.write.at)) {
		if (!search->passed_on.number)
			search->passed_on = damage.write.at;
		return NULL;
	}

	/* The allocator also looks at what the program had every right to write. */
	uint64_t written = MAX(address, damage.write.address);
	TRY(memory_block_at(story, written, damage.write.at.time, &damage.block));
	if (damage.block.allocation.function && !damage.block.release.function)
		return NULL;
	damage.address = written;
	search->damage = damage;
	search->found = true;
	return NULL;
}

/* Checks the words of the heap that were read up to LAST, latest first, and not before FIRST. */
static struct bkt_error *check_reads(struct search *search, uint64_t first, struct instant last)
{
	struct story *story = search->story;

	search->seen.count = 0;
	for (uint64_t back = 0; back < MOST_INSNS && last.number - back >= first &&
				!search->found && search->seen.count < MOST_WORDS;
	     back++) {
		struct insn_accesses accesses;
		struct instant at = last;
		struct entry entry;

		if (back)
			TRY(story_step_back(story, last, back, &at, &entry));
		if (back &&
		    (!insn_accesses(entry.code, entry.size, &(struct registers){ 0 }, &accesses) ||
		     accesses.count != 1))
			continue;
		TRY(memory_accesses_at(story, at, &accesses));

		const struct memory_access *access = &accesses.items[0];
		if (accesses.count == 1 && access->reads && access->base.kind &&
		    memory_allows(story, access->address, REGION_WRITABLE) &&
		    memory_may_be_heap(story, access->address))
			TRY(check_word(search, at, align_down(access->address, X86_WORD_SIZE)));
	}
	return NULL;
}

/* The instruction at which the allocator gave up, before it printed why. */
static struct instant last_check(const struct story *story, const struct instant *call)
{
	static const char *const names[] = { "abort", NULL };
	const instant_vector *calls = &story->failure.calls;
	const struct instant *last = calls_find(story->trace->image, calls, names);

	if (!last)
		return story->failure.at;
	/* Two helpers lie between, which have no names in a stripped library. */
	return *MIN(last + 3, call);
}

/* A bad link is read when its block is handed out, and used only in a later call. */
static struct bkt_error *find_damage(struct search *search, const struct instant *call)
{
	struct story *story = search->story;
	AUTO_VECTOR instant_vector calls = { 0 };
	struct instant last = last_check(story, call);

	for (unsigned i = 0; call && i <= MOST_EARLIER_CALLS; i++) {
		search->passed_on.number = 0;
		TRY(check_reads(search, call[1].number, last));
		last = search->passed_on;
		if (search->found || !last.number)
			break;
		TRY(calls_at(story->trace, last, &calls));
		call = calls_find(story->trace->image, &calls, allocator_functions);
	}
	return NULL;
}

/* The block that the store was meant for, or else the one in use just before its address. */
static struct bkt_error *find_overrun_block(struct story *story, const struct damage *damage,
					    struct heap_block *ret)
{
	struct instant at = damage->write.at;
	struct insn_accesses accesses;

	*ret = (struct heap_block){ 0 };
	TRY(memory_accesses_at(story, at, &accesses));
	for (size_t i = 0; i < accesses.count; i++) {
		if (accesses.items[i].writes)
			TRY(suspect_block_of_pointer(story, at, accesses.items[i].base,
						     damage->address, ret));
	}
	if (!ret->allocation.function)
		*ret = damage->block;
	for (uint64_t back = X86_WORD_SIZE; back <= SMALLEST_CHUNK && !ret->allocation.function;
	     back += X86_WORD_SIZE) {
		TRY(memory_block_at(story, damage->address - back, at.time, ret));
		if (ret->release.function)
			*ret = (struct heap_block){ 0 };
	}
	return NULL;
}

static struct bkt_error *tell_damage(struct story *story, const struct damage *damage)
{
	struct instant at = damage->write.at;
	const char *writer = value_writer_text(story, &damage->write);
	const char *when = story_how_long_ago(story, at);
	uint64_t word = align_down(damage->address, X86_WORD_SIZE);
	struct heap_block block;

	TRY(find_overrun_block(story, damage, &block));
	if (!block.allocation.function)
		return error_new(
			BKT_ERROR_NOT_FOUND,
			"the allocator read what was last written %s, but no block is known there",
			writer);
	story_tell(story, damage->read_at,
		   "The allocator had read a word of its own, at address 0x%" PRIx64 ".", word);
	if (block.release.function && damage->address - block.address < block.size) {
		story_tell(story, at, "It was overwritten %s%s: %s that had been freed.", writer,
			   when, memory_offset_text(story, damage->address, &block));
		memory_tell_release(story, &block);
		story_conclude(story,
			       "Use after free: the block was freed at %s, and written at %s.",
			       story_line(story, block.release.at), story_line(story, at));
		return NULL;
	}
	story_tell(story, block.allocation.at, "That word lies %s.",
		   memory_text(story, word, &block));
	story_tell(story, at, "It was overwritten %s%s.%s", writer, when, story_callers(story, at));
	story_conclude(story, "Corrupt heap: the program wrote outside its block at %s.",
		       story_line(story, at));
	return NULL;
}

/* Of two calls through one helper, the innermost callers that differ. */
static bool find_parting(struct story *story, struct instant one, struct instant other,
			 struct source_place ret[2])
{
	AUTO_VECTOR source_place_vector first = { 0 };
	AUTO_VECTOR source_place_vector second = { 0 };

	story_own_frames(story, one, &first);
	story_own_frames(story, other, &second);
	for (size_t i = 0; i < MIN(first.count, second.count); i++) {
		ret[0] = first.items[i];
		ret[1] = second.items[i];
		if (ret[0].line != ret[1].line || strcmp(ret[0].file, ret[1].file) != 0)
			return true;
	}
	return false;
}

/* BLOCK had been freed when it was freed again AT. */
static void conclude_double_free(struct story *story, const struct heap_block *block,
				 struct instant at)
{
	struct source_place callers[2];

	memory_tell_release(story, block);
	if (story_is_same_line(story, block->release.at, at) &&
	    find_parting(story, block->release.at, at, callers))
		story_conclude(story,
			       "Double free: the block was freed at %s for %s, and again for %s.",
			       story_line(story, at), story_frame_text(story, callers[0]),
			       story_frame_text(story, callers[1]));
	else
		story_conclude(story, "Double free: the block was freed at %s, and again at %s.",
			       story_line(story, block->release.at), story_line(story, at));
}

/*
 * The allocator does not notice a second free once it has handed the memory out again. It is then
 * the new owner's free that fails, through no fault of its own.
 */
static struct bkt_error *tell_double_free(struct story *story, const struct heap_block *block,
					  struct instant call)
{
	const struct instant frees[] = { block->release.at, call };
	struct instant at = story->failure.at;
	struct heap_block older;

	story_tell(story, at, "The pointer is to %s that had been freed.%s",
		   memory_block_text(story, block), story_callers(story, at));
	TRY(memory_block_at(story, block->address, block->allocation.at.time, &older));
	for (size_t i = 0; i < ARRAY_SIZE(frees) && older.release.function; i++) {
		struct heap_block meant;

		TRY(suspect_block_of_pointer(story, frees[i], place_in_register(INDEX_RDI),
					     block->address, &meant));
		if (!meant.release.function || meant.release.at.time >= block->allocation.at.time)
			continue;
		story_tell(story, block->allocation.at, "That block was allocated %s.",
			   story_where(story, block->allocation.at));
		story_tell(story, frees[i],
			   "But the pointer that was freed %s was to an older block at that "
			   "address.%s",
			   story_own_where(story, frees[i]), story_callers(story, frees[i]));
		conclude_double_free(story, &meant, frees[i]);
		return NULL;
	}
	conclude_double_free(story, block, at);
	return NULL;
}

static struct bkt_error *check_argument(struct story *story, const struct instant *call,
					bool *is_bad)
{
	struct bad_value pointer = { ROLE_NUMBER, "pointer", "Bad pointer to free", call[1],
				     place_in_register(INDEX_RDI) };
	struct registers registers;
	struct heap_block block;

	TRY(dataflow_registers(story->dataflow, pointer.at.time, pointer.at.thread, &registers));

	uint64_t address = registers.values[INDEX_RDI];
	TRY(memory_block_at(story, address, pointer.at.time, &block));
	*is_bad = address && (block.address != address || block.release.function);
	if (*is_bad && block.address == address)
		return tell_double_free(story, &block, pointer.at);
	/* A block that is older than the recording is unknown to us too. */
	if (!block.allocation.function && address % CHUNK_ALIGNMENT == 0 &&
	    memory_may_be_heap(story, address) && memory_allows(story, address, REGION_WRITABLE))
		*is_bad = false;
	if (!*is_bad)
		return NULL;
	if (memory_allows(story, address, REGION_READABLE))
		story_tell(story, pointer.at, "No block begins there: the pointer leads to %s.",
			   memory_text(story, address, &block));
	else
		pointer.role = ROLE_POINTER;
	return value_tell(story, &pointer);
}

struct bkt_error *explain_heap(struct story *story)
{
	static const char *const releasers[] = { "free", "cfree", "realloc", "reallocarray", NULL };
	const struct failure *failure = &story->failure;
	struct image *image = story->trace->image;
	const struct instant *call = calls_find(image, &failure->calls, allocator_functions);
	struct search search = { story };
	bool is_bad = false;

	if (!call || (failure->signal != SIGABRT && !failure_is_fault(failure)))
		return NULL;

	const char *message = message_line_after(story, message_of_failure(story), "");
	if (message)
		story_tell_signal(story, "the allocator gave up, with \"%s\"", message);
	else
		story_tell_signal(story, "the allocator %s",
				  failure->signal == SIGABRT
					  ? "found a bad pointer or a corrupt heap"
					  : "followed a bad pointer");
	if (!story_needs_values(story, "who had freed the block, or overwritten the heap"))
		return NULL;
	if (function_is_one_of(image, call->function, releasers))
		TRY(check_argument(story, call, &is_bad));
	if (is_bad)
		return NULL;

	struct bkt_error *error = find_damage(&search, call);
	vector_deinit(&search.seen);
	TRY(error);
	if (search.found)
		return tell_damage(story, &search.damage);
	story_stop(story,
		   "the program had overwritten none of the words that the allocator read last");
	return NULL;
}
