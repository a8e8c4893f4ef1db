/* A stack that has overflowed, and the cycle of calls that filled it. */
#include "src/target/explain/kinds.h"

#include "src/target/explain/story/memory.h"

enum {
	/* A call that is in progress this many times among the innermost is part of the cycle. */
	LEAST_REPEATS = 3,
	LEAST_DEPTH = 1000, /* To believe in an overflow without registers. */
	MOST_CALLS_TOLD = 12,
};

/* A large frame, or a probe for one, is this far from the stack pointer. */
#define STACK_REACH (8 * MIB)

static bool writes_stack(const struct failure *failure)
{
	struct insn_accesses accesses;

	if (failure->isa != ISA_X86_64)
		return true;
	if (!insn_accesses(failure->code, failure->code_size, &(struct registers){ 0 }, &accesses))
		return false;
	for (size_t i = 0; i < accesses.count; i++) {
		struct memory_access access = accesses.items[i];

		if (access.writes &&
		    (is_register(access.base, INDEX_RSP) || is_register(access.base, INDEX_RBP)))
			return true;
	}
	return false;
}

static bool is_overflow(struct story *story, uint64_t depth)
{
	const struct failure *failure = &story->failure;
	uint64_t sp = failure->registers.values[INDEX_RSP];
	struct memory_access access;
	uint64_t address;

	if (!failure_is_fault(failure) || !failure->code_size)
		return false;
	if (!failure_access(failure, &access, &address))
		return !failure->has_siginfo && depth >= LEAST_DEPTH && writes_stack(failure);
	if (!access.writes || sp < NULL_PAGES_END || sp >= X86_USER_END)
		return false;
	/* In a recording the first stack is mapped as far as it might grow, and further. */
	if (story->dataflow && memory_is_stack(story, address))
		return true;
	if (address <= sp)
		return sp - address <= RECORDED_PAGE_SIZE;
	if (story->dataflow)
		return address - sp < STACK_REACH && !memory_allows(story, sp, REGION_WRITABLE);
	return is_register(access.base, INDEX_RSP) ||
	       (address - sp < NULL_PAGES_END && depth >= LEAST_DEPTH);
}

static bool is_listed(struct story *story, const instant_vector *cycle, struct instant call)
{
	vector_for_each(listed, cycle) {
		if (story_is_same_line(story, *listed, call))
			return true;
	}
	return false;
}

static size_t count_calls_at(const instant_vector *calls, uint64_t pc)
{
	size_t count = 0;

	vector_for_each(call, calls)
		count += call->pc == pc;
	return count;
}

/* Innermost first, with each line of the program's own once. */
static struct bkt_error *find_cycle(struct story *story, instant_vector *ret)
{
	const instant_vector *calls = &story->failure.calls;

	for (size_t i = 1; i < calls->count && ret->count < MOST_CALLS_TOLD; i++) {
		struct instant call = calls->items[i];

		if (count_calls_at(calls, call.pc) >= LEAST_REPEATS && !is_listed(story, ret, call))
			TRY(vector_push(ret, call));
	}
	return NULL;
}

static void tell_cycle(struct story *story, const instant_vector *cycle)
{
	const char *first = story_site(story, cycle->items[0]).own.function;
	const char *names = first;

	for (size_t i = 0; i < cycle->count; i++) {
		struct instant call = cycle->items[i];
		const char *next =
			story_site(story, cycle->items[(i + 1) % cycle->count]).own.function;
		const char *caller = story_site(story, call).own.function;

		story_tell(story, call, "%s, %s at %s leads to %s.", i ? "Then" : "Again and again",
			   caller, story_line(story, call), cycle->count == 1 ? "itself" : next);
		names = story_text(story, "%s -> %s", names, next);
	}
	story_conclude(story, "Runaway recursion: %s.", names);
}

struct bkt_error *explain_recursion(struct story *story)
{
	const struct failure *failure = &story->failure;
	struct cursor cursor = cursor_of(story->trace, failure->at);
	AUTO_VECTOR instant_vector cycle = { 0 };
	struct entry entry;

	TRY(cursor_read(cursor, &entry));

	struct history_stats stats = history_stats(cursor.history);
	uint64_t depth = entry.level - stats.lowest_level;
	if (!is_overflow(story, depth))
		return NULL;
	story_tell_signal(story, "the stack overflowed, %s%s deep",
			  stats.loss == HISTORY_WHOLE ? "" : "at least ",
			  story_count(story, depth, "call"));
	TRY(find_cycle(story, &cycle));
	vector_reverse(&cycle);
	if (cycle.count)
		tell_cycle(story, &cycle);
	else
		story_conclude(story, "Stack overflow: no call repeats, so a frame is too large.");
	return NULL;
}
