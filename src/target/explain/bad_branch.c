/* A call, jump or return to where there is no code, and a stack canary that gives that away. */
#include "src/target/explain/kinds.h"

#include <inttypes.h>

#include "src/target/explain/story/condition.h"
#include "src/target/explain/story/value.h"

enum {
	/* A return into the middle of some other code may survive for this many calls and returns.
	 */
	STRAY_SEGMENTS = 16,
	CANARY_LOAD_DISTANCE = 4,
};

/* A retpoline jumps by storing its target on top of the stack, and returning at once. */
static bool is_retpoline(struct story *story, struct instant return_at)
{
	struct insn_accesses accesses;
	struct instant store;
	struct entry entry;
	struct bkt_error *error = story_step_back(story, return_at, 1, &store, &entry);
	bool is_known = !error;

	error_free(error);
	if (!is_known || entry.isa != ISA_X86_64 ||
	    !insn_accesses(entry.code, entry.size, &(struct registers){ 0 }, &accesses) ||
	    accesses.count != 1)
		return false;

	const struct memory_access *access = &accesses.items[0];
	return access->writes && !access->reads && is_register(access->base, INDEX_RSP) &&
	       !access->index.kind && access->address == 0;
}

/* The branch itself faults if its target cannot exist. Otherwise the fetch after it does. */
static struct bkt_error *find_branch(struct story *story, struct instant *ret, struct insn *insn)
{
	const struct failure *failure = &story->failure;
	bool is_fetch = !failure->code_size;
	struct entry entry;

	*ret = failure->at;
	insn->kind = INSN_PLAIN;
	if (!failure_is_fault(failure))
		return NULL;
	if (failure->has_siginfo)
		is_fetch |= (uintptr_t)failure->siginfo.si_addr == failure->at.pc;
	if (!is_fetch) {
		insn_decode(failure->isa, ret->pc, failure->code, failure->code_size, insn);
	} else {
		TRY(story_step_back(story, failure->at, 1, ret, &entry));
		insn_decode(entry.isa, entry.address, entry.code, entry.size, insn);
	}
	if (insn->kind == INSN_RETURN && is_retpoline(story, *ret))
		insn->kind = INSN_JUMP_INDIRECT;
	return NULL;
}

static struct bkt_error *find_stray_return(struct story *story, struct instant *ret, bool *found)
{
	struct cursor cursor = cursor_of(story->trace, story->failure.at);
	uint64_t first = history_stats(cursor.history).first;
	struct segment segment;

	*found = false;
	for (unsigned i = 0; i < STRAY_SEGMENTS && !*found && cursor.number >= first; i++) {
		TRY(cursor_segment(cursor, &segment));
		cursor.number = segment.first - 1;
		if (segment.entry != SEGMENT_STRAY_RETURN || cursor.number < first)
			continue;
		TRY(instant_of(story->trace, ret->thread, cursor.number, ret));
		*found = !is_retpoline(story, *ret);
	}
	return NULL;
}

static struct bkt_error *tell_overwrite(struct story *story, const char *noun, uint64_t address,
					struct instant at, uint64_t written_at, bool *found)
{
	struct write write;

	TRY(dataflow_last_write(story->dataflow, address, X86_WORD_SIZE, at.time, &write));
	if (write.loss.reason)
		return error_new(BKT_ERROR_NOT_FOUND, "%s", write.loss.reason);
	*found = write.kind != WRITE_NONE && write.at.time > written_at;
	if (!*found)
		return NULL;
	story_tell(story, write.at, "The %s was overwritten %s%s.%s", noun,
		   value_writer_text(story, &write), story_how_long_ago(story, write.at),
		   story_callers(story, write.at));
	story_conclude(story, "Overwritten stack: the %s of %s was overwritten at %s.", noun,
		       story_site(story, at).own.function, story_line(story, write.at));
	return NULL;
}

/* The call that BRANCH should have returned from, past any tail calls. */
static struct bkt_error *find_call(struct story *story, struct instant branch, struct instant *ret)
{
	AUTO_VECTOR instant_vector calls = { 0 };

	TRY(calls_at(story->trace, branch, &calls));
	for (size_t i = 1; i < calls.count; i++) {
		struct entry entry;
		struct insn insn;

		TRY(story_step_back(story, calls.items[i], 0, ret, &entry));
		if (insn_decode(entry.isa, entry.address, entry.code, entry.size, &insn) &&
		    (insn.kind == INSN_CALL || insn.kind == INSN_CALL_INDIRECT))
			return NULL;
	}
	return error_new(BKT_ERROR_NOT_FOUND, "the call is older than the recording");
}

/* With the return address intact, a saved frame pointer has led the stack pointer astray. */
static struct bkt_error *tell_return_address(struct story *story, struct instant branch)
{
	struct registers registers;
	struct instant call;
	bool found;

	TRY(find_call(story, branch, &call));
	TRY(dataflow_registers(story->dataflow, call.time, call.thread, &registers));
	TRY(tell_overwrite(story, "return address", registers.values[INDEX_RSP] - X86_WORD_SIZE,
			   branch, call.time, &found));
	if (found)
		return NULL;
	return value_tell(story,
			  &(struct bad_value){ ROLE_POINTER, "stack pointer", "Overwritten stack",
					       branch, place_in_register(INDEX_RSP) });
}

struct bkt_error *explain_return(struct story *story)
{
	const struct failure *failure = &story->failure;
	struct instant branch;
	struct insn insn;

	TRY(find_branch(story, &branch, &insn));

	bool found = insn.kind == INSN_RETURN;
	if (!found && (failure_is_fault(failure) || failure->signal == SIGILL))
		TRY(find_stray_return(story, &branch, &found));
	if (!found)
		return NULL;
	story_tell_signal_at(story, branch, "the return did not go back to the caller");
	if (!story_needs_values(story, "which store overwrote the return address"))
		return NULL;
	return tell_return_address(story, branch);
}

struct bkt_error *explain_bad_branch(struct story *story)
{
	const struct failure *failure = &story->failure;
	struct bad_value target = { ROLE_CODE_POINTER, "function pointer", "Bad function pointer" };
	struct insn_accesses accesses;
	struct memory_access access;
	uint64_t address;
	struct insn insn;

	TRY(find_branch(story, &target.at, &insn));
	if (insn.kind != INSN_CALL_INDIRECT && insn.kind != INSN_JUMP_INDIRECT)
		return NULL;

	const char *verb = insn.kind == INSN_CALL_INDIRECT ? "call" : "jump";
	if (!story_is_failure(story, target.at))
		story_tell_signal_at(story, target.at,
				     "%s to address 0x%" PRIx64 ", where there is no code", verb,
				     failure->at.pc);
	else if (failure_access(failure, &access, &address) && !access.writes &&
		 (!story->dataflow || !memory_allows(story, address, REGION_READABLE)))
		return NULL; /* It could not even read the pointer. */
	else
		story_tell_signal(story, "%s to an address that cannot exist", verb);
	if (!story_needs_values(story, "where the function pointer came from"))
		return NULL;

	TRY(memory_accesses_at(story, target.at, &accesses));
	target.place = accesses.operand;
	return value_tell(story, &target);
}

/* The compiler loads the canary from the frame in the comparison, or just before it. */
static struct bkt_error *find_canary(struct story *story, struct instant call, struct instant *load,
				     uint64_t *ret)
{
	struct instant test;
	bool found;

	TRY(condition_find(story, call, &test, &found));
	for (unsigned back = 0; found && back < CANARY_LOAD_DISTANCE; back++) {
		struct insn_accesses accesses;
		struct entry entry;

		TRY(story_step_back(story, test, back, load, &entry));
		TRY(memory_accesses_at(story, *load, &accesses));
		*ret = accesses.items[0].address;
		if (accesses.count == 1 && !accesses.items[0].writes &&
		    (is_register(accesses.items[0].base, INDEX_RSP) ||
		     is_register(accesses.items[0].base, INDEX_RBP)))
			return NULL;
	}
	return error_new(BKT_ERROR_NOT_FOUND, "the check of the canary is of an unknown form");
}

/*
 * By what was called, and not by what runs: a static __stack_chk_fail() ends with a call of the
 * very next address, which a history takes for no call.
 */
static struct bkt_error *find_canary_report(struct story *story, const struct instant **ret)
{
	static const char *const names[] = { "__stack_chk_fail", "__stack_chk_fail_local", NULL };
	const instant_vector *calls = &story->failure.calls;

	*ret = NULL;
	for (size_t i = 1; i < calls->count; i++) {
		struct instant callee;

		TRY(instant_of(story->trace, calls->items[i].thread, calls->items[i].number + 1,
			       &callee));
		if (function_is_one_of(story->trace->image, callee.function, names))
			*ret = &calls->items[i];
	}
	return NULL;
}

struct bkt_error *explain_canary(struct story *story)
{
	const struct instant *call;
	struct instant load;
	uint64_t address;
	bool found;

	TRY(find_canary_report(story, &call));
	if (story->failure.signal != SIGABRT || !call)
		return NULL;
	story_tell_signal(story, "stack smashing detected, as the function was about to return");
	if (!story_needs_values(story, "which store overwrote the stack canary"))
		return NULL;
	TRY(find_canary(story, *call, &load, &address));
	return tell_overwrite(story, "stack canary", address, load, 0, &found);
}
