#include "src/target/explain/story/suspect.h"

#include "replay/base/text.h"

enum {
	MOST_STEPS = 2000,
	MOST_POINTER_STEPS = 200,
	/* Of this many loads from the heap, we also ask which block the pointer was made for. */
	CHECKED_POINTERS = 3,
	MOST_REUSES = 1000,
	NEAR_BLOCK = 4096,
};

/* A store that spoilt a pointer, and how far the inquiry had got there. All zeros is none. */
struct overwrite {
	size_t step_count;
	size_t load_count;
	uint64_t old_value;
	bool is_bulk;
};

struct inquiry {
	struct story *story;
	const struct bad_value *value;
	struct suspect *suspect;
	unsigned checked_pointers;
	bool is_over;

	uint64_t address; /* Where the value last was in memory. */

	/* Either is to blame only if nothing worse turns up behind it. */
	struct overwrite latest;
	struct overwrite earliest; /* Only while no other store has been found before it. */
};

void suspect_deinit(struct suspect *suspect)
{
	origin_deinit(&suspect->origin);
	vector_deinit(&suspect->loads);
}

static bool is_named(const struct heap_call *call, const char *part)
{
	return call->function && strstr(call->function, part);
}

/* Goes back through the blocks that have held START to the one whose allocation ran at TIME. */
static struct bkt_error *block_allocated_at(struct story *story, uint64_t start, uint64_t time,
					    uint64_t now, struct heap_block *ret)
{
	TRY(memory_block_at(story, start, now, ret));
	for (unsigned i = 0; i < MOST_REUSES && ret->allocation.at.time > time; i++) {
		struct heap_block later = *ret;

		TRY(memory_block_at(story, start, later.allocation.at.time + 1, ret));
		if (ret->allocation.at.time >= later.allocation.at.time)
			break;
		/* A pointer stays good when realloc() leaves its block in place. */
		if (ret->release.at.time == later.allocation.at.time &&
		    ret->address == later.address) {
			later.allocation = ret->allocation;
			*ret = later;
		}
	}
	if (ret->address != start || ret->allocation.at.time > time)
		*ret = (struct heap_block){ 0 };
	return NULL;
}

struct bkt_error *suspect_block_of_pointer(struct story *story, struct instant at,
					   struct place place, uint64_t address,
					   struct heap_block *ret)
{
	CLEANUP(origin_deinit) struct origin origin = { 0 };

	*ret = (struct heap_block){ 0 };
	if (place.kind == PLACE_NONE)
		return NULL;
	TRY(story_origin(story, at, place, MOST_POINTER_STEPS, &origin));
	if (origin.end != ORIGIN_ALLOCATION)
		return NULL;

	const struct origin_step *made = vector_last(&origin.steps);
	TRY(block_allocated_at(story, made->value, made->at.time, at.time, ret));
	if (address + NEAR_BLOCK < ret->address || address >= ret->address + ret->size + NEAR_BLOCK)
		*ret = (struct heap_block){ 0 };
	return NULL;
}

static void decide(struct inquiry *inquiry, enum finding finding)
{
	inquiry->suspect->finding = finding;
	inquiry->is_over = true;
}

static const struct origin_step *writer_of(const struct suspect *suspect, const struct load *load)
{
	return load->writer < suspect->origin.steps.count
		       ? &suspect->origin.steps.items[load->writer]
		       : NULL;
}

/* The memory may be in use again, or belong to a neighbour, so only the pointer can tell. */
static struct bkt_error *check_pointer(struct inquiry *inquiry, struct load *load)
{
	struct story *story = inquiry->story;
	struct insn_accesses accesses;
	struct heap_block meant;

	if (inquiry->checked_pointers++ >= CHECKED_POINTERS)
		return NULL;
	TRY(memory_accesses_at(story, load->at, &accesses));
	if (accesses.count != 1)
		return NULL;
	/* Following the pointer may cost a whole replay, and only one block has ever been here. */
	if (load->block.allocation.function && !accesses.items[0].index.kind) {
		TRY(memory_block_at(story, load->address, load->block.allocation.at.time, &meant));
		if (!meant.allocation.function || is_named(&meant.allocation, "mmap"))
			return NULL;
	}
	TRY(suspect_block_of_pointer(story, load->at, accesses.items[0].base, load->address,
				     &meant));
	if (!meant.allocation.function)
		return NULL;

	bool is_inside = load->address - meant.address < meant.size;
	if (is_inside && !meant.release.function)
		return NULL;
	if (is_inside && !load->block.release.function)
		inquiry->suspect->reuser = load->block;
	load->block = meant;
	decide(inquiry, is_inside ? FOUND_FREED : FOUND_OUTSIDE_BLOCK);
	return NULL;
}

/* What realloc() keeps was written before it was called. */
static struct bkt_error *is_unset(struct inquiry *inquiry, const struct load *load, bool *ret)
{
	const struct origin_step *writer = writer_of(inquiry->suspect, load);
	enum origin_end end = inquiry->suspect->origin.end;
	struct heap_block earlier;

	*ret = writer ? writer->at.time < load->block.allocated_time : end == ORIGIN_NEVER_WRITTEN;
	if (is_named(&load->block.allocation, "mmap"))
		*ret = false;
	if (!*ret || !writer || !is_named(&load->block.allocation, "realloc"))
		return NULL;
	if (writer->at.time >= load->block.allocation.at.time) {
		*ret = false;
		return NULL;
	}
	TRY(memory_block_at(inquiry->story, load->address, writer->at.time, &earlier));
	*ret = !earlier.allocation.function && writer->kind == ORIGIN_MAKE &&
	       end == ORIGIN_NEVER_WRITTEN;
	return NULL;
}

static struct bkt_error *check_heap_load(struct inquiry *inquiry, struct load *load)
{
	struct story *story = inquiry->story;
	bool unset;

	if (memory_is_allocator(story, load->at))
		return NULL;
	TRY(memory_block_at(story, load->address, load->at.time, &load->block));
	if (memory_may_be_heap(story, load->address))
		TRY(check_pointer(inquiry, load));
	if (inquiry->is_over || !load->block.allocation.function)
		return NULL;
	if (load->block.release.function) {
		decide(inquiry, FOUND_FREED);
		return NULL;
	}
	TRY(is_unset(inquiry, load, &unset));
	if (unset)
		decide(inquiry, FOUND_UNSET_BLOCK);
	return NULL;
}

/* Whether instruction NUMBER of the same thread ran at a deeper call level than AT. */
static struct bkt_error *ran_deeper(struct story *story, struct instant at, uint64_t number,
				    bool *ret)
{
	struct cursor cursor = cursor_of(story->trace, at);
	struct entry now;
	struct entry then;

	TRY(cursor_read(cursor, &now));
	TRY(cursor_read((struct cursor){ cursor.history, number }, &then));
	*ret = then.kind == ENTRY_INSN && then.level > now.level;
	return NULL;
}

/*
 * Whether what instruction WRITTEN left at ADDRESS on the stack is mere litter at AT. All that lies
 * below the stack pointer is so at a call or if a callee wrote it, and otherwise all below the red
 * zone.
 */
static struct bkt_error *is_dead(struct story *story, struct instant at, uint64_t address,
				 uint64_t written, bool *ret)
{
	AUTO_VECTOR instant_vector calls = { 0 };
	struct registers registers;
	size_t outermost = 0;

	*ret = false;
	TRY(calls_at(story->trace, at, &calls));
	while (outermost + 1 < calls.count && calls.items[outermost + 1].number > written)
		outermost++;
	if (outermost)
		at = calls.items[outermost];
	else if (memory_is_local(story, at, address))
		return NULL;
	TRY(dataflow_registers(story->dataflow, at.time, at.thread, &registers));

	bool by_callee = false;
	if (written && !outermost)
		TRY(ran_deeper(story, at, written, &by_callee));

	uint64_t sp = registers.values[INDEX_RSP];
	*ret = address < sp - (outermost || by_callee ? 0 : X86_RED_ZONE) &&
	       memory_region_at(story, sp) == memory_region_at(story, address);
	return NULL;
}

static struct bkt_error *check_stack_load(struct inquiry *inquiry, const struct load *load)
{
	const struct origin_step *writer = writer_of(inquiry->suspect, load);
	bool dead;

	if (writer ? writer->at.thread != load->at.thread
		   : inquiry->suspect->origin.end != ORIGIN_NEVER_WRITTEN)
		return NULL;
	TRY(is_dead(inquiry->story, load->at, load->address, writer ? writer->at.number : 0,
		    &dead));
	if (dead)
		decide(inquiry, FOUND_DEAD_STACK);
	return NULL;
}

static struct bkt_error *check_load(struct inquiry *inquiry, struct instant at, uint64_t address)
{
	struct suspect *suspect = inquiry->suspect;
	struct story *story = inquiry->story;

	inquiry->address = address;
	/* For the program, a block that realloc() has moved is still the same. */
	if (suspect->loads.count && memory_is_allocator(story, at)) {
		vector_last(&suspect->loads)->writer = suspect->step_count;
		return NULL;
	}
	TRY(vector_push(&suspect->loads,
			(struct load){ at, address, memory_is_local(story, at, address),
				       .writer = suspect->step_count }));
	if (memory_is_stack(story, address))
		return check_stack_load(inquiry, vector_last(&suspect->loads));
	return check_heap_load(inquiry, vector_last(&suspect->loads));
}

static bool is_good_pointer(const struct inquiry *inquiry, uint64_t value)
{
	bool is_code = inquiry->value->role == ROLE_CODE_POINTER;

	return memory_allows(inquiry->story, value, is_code ? REGION_EXECUTABLE : REGION_READABLE);
}

static bool writes_text(const char *callee)
{
	static const char *const parts[] = { "str", "stp", "wcs", "printf", "scanf", "gets" };

	for (size_t i = 0; callee && !strchr(callee, ':') && i < ARRAY_SIZE(parts); i++) {
		if (strstr(callee, parts[i]))
			return true;
	}
	return false;
}

/* The pointer that STEP replaced, or 0. One that an earlier call left on the stack is none. */
static struct bkt_error *find_old_pointer(struct inquiry *inquiry, const struct origin_step *step,
					  uint64_t *ret)
{
	struct story *story = inquiry->story;
	struct write write;
	bool dead = false;

	*ret = 0;
	error_free(
		dataflow_read(story->dataflow, step->at.time, inquiry->address, ret, sizeof(*ret)));
	if (!is_good_pointer(inquiry, *ret))
		*ret = 0;
	if (!*ret || !memory_is_stack(story, inquiry->address))
		return NULL;
	TRY(dataflow_last_write(story->dataflow, inquiry->address, sizeof(*ret), step->at.time,
				&write));
	if (write.kind == WRITE_INSN && write.at.thread == step->at.thread)
		TRY(is_dead(story, step->at, inquiry->address, write.at.number, &dead));
	if (dead)
		*ret = 0;
	return NULL;
}

/*
 * The latest store that spoils a good pointer is to blame, unless it merely passed on what an
 * earlier one had spoilt. That is so if the earlier one wrote no pointer at all, or made the value
 * itself. But a copy of a buffer is to blame rather than whatever filled that buffer.
 */
static struct bkt_error *check_store(struct inquiry *inquiry, const struct origin_step *step)
{
	struct suspect *suspect = inquiry->suspect;
	struct story *story = inquiry->story;
	struct overwrite overwrite = { suspect->step_count, suspect->loads.count };

	if (inquiry->value->role == ROLE_NUMBER || !suspect->origin.value ||
	    memory_is_local(story, step->at, inquiry->address) ||
	    memory_is_allocator(story, step->at))
		return NULL;
	inquiry->earliest.step_count = 0;
	if (inquiry->latest.is_bulk && memory_is_stack(story, inquiry->address))
		return NULL;
	TRY(find_old_pointer(inquiry, step, &overwrite.old_value));

	const char *callee = story_site(story, step->at).callee;
	bool is_no_pointer = step->is_partial || writes_text(callee);
	if (!overwrite.old_value && (!is_no_pointer || inquiry->latest.is_bulk))
		return NULL;
	overwrite.is_bulk = callee || step->written_size > X86_WORD_SIZE;
	inquiry->earliest = overwrite;
	if (!inquiry->latest.step_count || (overwrite.is_bulk && !inquiry->latest.is_bulk))
		inquiry->latest = overwrite;
	inquiry->is_over = is_no_pointer;
	return NULL;
}

/* A pointer that was bad before an offset was added is followed on, as is a scaled index. */
static bool spoils_value(const struct inquiry *inquiry, const struct origin_step *step)
{
	const struct origin *origin = &inquiry->suspect->origin;
	struct story *story = inquiry->story;

	if (step == vector_last(&origin->steps))
		return false;
	if (inquiry->value->role != ROLE_NUMBER)
		return is_good_pointer(inquiry, step[1].value);
	return step[1].value != step->value && !story_site(story, step->at).callee &&
	       !story_is_same_line(story, step->at, inquiry->value->at);
}

static struct bkt_error *check_step(struct inquiry *inquiry, const struct origin_step *step)
{
	if (step->to.kind == PLACE_MEMORY && inquiry->suspect->loads.count)
		TRY(check_store(inquiry, step));
	if (!inquiry->is_over && step->kind == ORIGIN_COMPUTE && spoils_value(inquiry, step)) {
		inquiry->suspect->input = step[1].value;
		decide(inquiry, FOUND_COMPUTATION);
	}
	if (!inquiry->is_over && step->from.kind == PLACE_MEMORY)
		TRY(check_load(inquiry, step->at, step->from.address));
	return NULL;
}

/* The chain ends at a sum that is no pointer. If one of its two terms was, the other is wrong. */
static void find_offset(struct inquiry *inquiry)
{
	struct suspect *suspect = inquiry->suspect;
	const struct origin *origin = &suspect->origin;

	if (inquiry->value->role == ROLE_NUMBER || origin->end != ORIGIN_COMPUTATION ||
	    origin->input_count != 2)
		return;
	for (size_t i = 0; i < origin->input_count; i++) {
		if (!is_good_pointer(inquiry, origin->inputs[i].value) ||
		    is_good_pointer(inquiry, origin->inputs[!i].value))
			continue;
		suspect->input = origin->inputs[i].value;
		suspect->offset = origin->inputs[!i].place;
		decide(inquiry, FOUND_COMPUTATION);
	}
}

/* Two stores of memcpy() are seen to be one copy only together with the load before them. */
static bool may_be_rejoined(const struct origin *origin)
{
	return origin->steps.count && origin->steps.items[0].is_partial &&
	       origin->end == ORIGIN_LIMIT;
}

/* A step may cost a long search, so only one is taken beyond those that are being judged. */
static struct bkt_error *look_ahead(struct inquiry *inquiry)
{
	CLEANUP(origin_deinit) struct origin further = { 0 };
	struct origin *origin = &inquiry->suspect->origin;

	if (origin->end != ORIGIN_LIMIT || origin->steps.count >= MOST_STEPS)
		return NULL;
	TRY(dataflow_origin(inquiry->story->dataflow, origin->thread, origin->time, origin->place,
			    1, &further));
	if (may_be_rejoined(&further)) {
		origin_deinit(&further);
		TRY(dataflow_origin(inquiry->story->dataflow, origin->thread, origin->time,
				    origin->place, 2, &further));
	}
	TRY(vector_append(&origin->steps, further.steps.items, further.steps.count));

	struct origin whole = further;
	whole.value = origin->value;
	whole.steps = origin->steps;
	*origin = whole;
	return NULL;
}

struct bkt_error *suspect_find(struct story *story, const struct bad_value *value,
			       struct suspect *ret)
{
	struct inquiry inquiry = { story, value, ret };

	TRY(story_origin(story, value->at, value->place, 1, &ret->origin));
	if (may_be_rejoined(&ret->origin)) {
		origin_deinit(&ret->origin);
		TRY(story_origin(story, value->at, value->place, 2, &ret->origin));
	}
	if (value->place.kind == PLACE_MEMORY)
		TRY(check_load(&inquiry, value->at, value->place.address));
	while (!inquiry.is_over && ret->step_count < ret->origin.steps.count) {
		TRY(look_ahead(&inquiry));
		TRY(check_step(&inquiry, &ret->origin.steps.items[ret->step_count++]));
	}

	struct overwrite overwrite =
		inquiry.earliest.step_count ? inquiry.earliest : inquiry.latest;
	if (ret->finding == FOUND_ORIGIN && !inquiry.is_over)
		find_offset(&inquiry);
	if (overwrite.step_count && ret->finding == FOUND_ORIGIN) {
		ret->finding = FOUND_OVERWRITE;
		ret->step_count = overwrite.step_count;
		ret->loads.count = overwrite.load_count;
		ret->old_value = overwrite.old_value;
	}
	return NULL;
}
