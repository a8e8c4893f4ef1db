/*
 * Checks that each step in the x86-64 histories of a trace follows from the instruction before it,
 * which it decodes afresh, and that each return goes back to its call.
 *
 *	flow_check TRACE
 *
 * It describes the first few steps that are impossible, and prints its counts as JSON.
 */
#include <Zydis/Zydis.h>
#include <err.h>
#include <inttypes.h>

#include "replay/base/hash_map.h"
#include "replay/format/open.h"
#include "replay/history/query/cursor.h"
#include "replay/trace.h"

enum {
	MOST_COMPLAINTS = 10,
	SYSCALL_SIZE = 2,
};

/* Where a run may lead. */
struct successors {
	uint64_t address; /* Of the run, with COUNT. */
	uint32_t count;
	uint64_t end;
	uint64_t target; /* Of a direct branch, or 0. */
	bool falls_through;
	bool goes_anywhere;
	bool calls;
	bool returns;
	bool is_system_call;
};

static struct {
	ZydisDecoder decoder;
	struct hash_map indices; /* From 1, by the address of our copy of a run's code. */
	VECTOR(struct successors) decoded;

	struct successors last;
	VECTOR(uint64_t) returns;

	uint64_t instructions;
	uint64_t gaps;
	uint64_t impossible;
	uint64_t unwinds; /* Returns that pass over calls, as after longjmp. */
	uint64_t stray_returns;
} state;

/* Stands on the stack of return addresses for a handler's, which no call has pushed. */
static const uint64_t FROM_HANDLER = 1;

static void complain(uint64_t number, uint64_t address, const char *what)
{
	if (state.impossible++ < MOST_COMPLAINTS)
		warnx("instruction %" PRIu64 " at %#" PRIx64 " %s", number, address, what);
}

static struct successors successors_of(const ZydisDecodedInstruction *insn, uint64_t end)
{
	ZydisInstructionCategory category = insn->meta.category;
	bool always_branches = category == ZYDIS_CATEGORY_UNCOND_BR ||
			       category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET;
	bool is_direct = insn->raw.imm[0].is_relative;

	return (struct successors){
		.end = end,
		.target = is_direct ? end + insn->raw.imm[0].value.s : 0,
		.falls_through = !always_branches,
		.goes_anywhere = always_branches && !is_direct,
		.calls = category == ZYDIS_CATEGORY_CALL,
		.returns = category == ZYDIS_CATEGORY_RET,
		.is_system_call = category == ZYDIS_CATEGORY_SYSCALL,
	};
}

static struct successors decode(uint64_t number, const struct run *run)
{
	struct successors found = { .falls_through = true };
	ZydisDecodedInstruction insn;
	size_t offset = 0;

	for (size_t i = 0; i < run->count; offset += run->sizes[i++]) {
		uint64_t address = run->address + offset;

		if (!found.falls_through && found.target != address)
			complain(number + i, address, "comes straight after a branch");
		if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(
			    &state.decoder, NULL, run->code + offset, run->sizes[i], &insn)) ||
		    insn.length != run->sizes[i])
			complain(number + i, address, "has the wrong size");
		found = successors_of(&insn, address + run->sizes[i]);
	}
	found.address = run->address;
	found.count = run->count;
	return found;
}

static struct bkt_error *look_up(uint64_t number, const struct run *run, struct successors *ret)
{
	uint64_t index = hash_map_get(&state.indices, (uintptr_t)run->code);

	if (index) {
		*ret = state.decoded.items[index - 1];
		if (ret->address == run->address && ret->count == run->count)
			return NULL;
	}
	*ret = decode(number, run);
	TRY(vector_push(&state.decoded, *ret));
	return hash_map_put(&state.indices, (uintptr_t)run->code, state.decoded.count);
}

static void check_return(uint64_t address)
{
	for (size_t depth = state.returns.count; depth > 0; depth--) {
		uint64_t expected = state.returns.items[depth - 1];
		bool is_innermost = depth == state.returns.count;

		if (expected == address || (is_innermost && expected == FROM_HANDLER)) {
			state.unwinds += !is_innermost;
			state.returns.count = depth - 1;
			return;
		}
	}
	state.stray_returns++;
}

static struct bkt_error *arrive(uint64_t number, uint64_t address)
{
	const struct successors *last = &state.last;

	if (!last->goes_anywhere && address != last->target &&
	    !(last->falls_through && address == last->end))
		complain(number, address, "does not follow from the one before");
	if (last->returns)
		check_return(address);
	return last->calls ? vector_push(&state.returns, last->end) : NULL;
}

static struct bkt_error *visit_run(void *context, uint64_t number, const struct run *run)
{
	state.instructions += run->count;
	TRY(arrive(number, run->address));
	return look_up(number, run, &state.last);
}

/* A handler may change where its thread goes on, so anything may follow one. */
static struct bkt_error *visit_mark(void *context, uint64_t number, const struct mark *mark)
{
	state.gaps += mark->kind == MARK_GAP;
	if (mark->kind == MARK_SIGNAL) {
		/* A system call that is to be restarted is interrupted at its own address. */
		if (state.last.is_system_call)
			state.last.target = state.last.end - SYSCALL_SIZE;
		TRY(arrive(number, mark->address));
		TRY(vector_push(&state.returns, FROM_HANDLER));
	}
	if (mark->kind != MARK_NOTE)
		state.last = (struct successors){ .goes_anywhere = true };
	return NULL;
}

static struct bkt_error *check_histories(const struct trace *trace)
{
	struct history_visitor visitor = { visit_run, visit_mark };

	vector_for_each(thread, &trace->threads) {
		struct history_stats stats = history_stats((*thread)->history);

		state.last = (struct successors){ .goes_anywhere = true };
		state.returns.count = 0;
		if (stats.end > stats.first)
			TRY(history_visit((*thread)->history, stats.first, stats.end - 1, &visitor,
					  NULL));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct observer observer = { 0 };
	struct trace *trace = NULL;

	if (argc != 2)
		errx(EXIT_FAILURE, "usage: flow_check TRACE");
	ZydisDecoderInit(&state.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);

	struct bkt_error *error =
		trace_open(argv[1], NULL, &observer, &trace) ?: check_histories(trace);
	if (error)
		errx(EXIT_FAILURE, "%s", error->message);
	printf("{\"instructions\": %" PRIu64 ", \"gaps\": %" PRIu64 ", \"impossible\": %" PRIu64
	       ", \"unwinds\": %" PRIu64 ", \"stray_returns\": %" PRIu64 "}\n",
	       state.instructions, state.gaps, state.impossible, state.unwinds,
	       state.stray_returns);
	trace_destroy(trace);
	return EXIT_SUCCESS;
}
