#include "src/target/dataflow/definition.h"

#include "replay/history/query/cursor.h"
#include "replay/history/query/ids.h"
#include "src/target/dataflow/dataflow_private.h"
#include "src/target/dataflow/heap_index.h"
#include "src/target/dataflow/x86/shuffle.h"

enum {
	VECTOR_COUNT = 32,
	LOW_VECTOR_COUNT = 16,
	/* Bits of an effect. Those of the general registers come first. */
	FIRST_VECTOR_BIT = 16,
	UPPER_LANES_BIT = FIRST_VECTOR_BIT + VECTOR_COUNT,
	STACK_SWITCH_BIT,
};

#define BIT(number) ((uint64_t)1 << (number))
#define ALL_VECTORS ((BIT(VECTOR_COUNT) - 1) << FIRST_VECTOR_BIT)
#define CALLEE_SAVED (BIT(INDEX_RBX) | BIT(INDEX_RBP) | (BIT(INDEX_RIP) - BIT(INDEX_R11 + 1)))
#define SET_FOR_HANDLERS                                                                           \
	(BIT(INDEX_RAX) | BIT(INDEX_RDX) | BIT(INDEX_RSI) | BIT(INDEX_RDI) | BIT(INDEX_RSP) |      \
	 ALL_VECTORS)

struct run_effect {
	uint64_t writes;
	uint64_t start;
	uint64_t end;
	uint32_t count;
	uint8_t last; /* enum insn_kind */
	uint8_t last_size;
	bool is_known;
	bool is_mark;
};

struct run_effects {
	VECTOR(struct run_effect) by_id;
	/* The stretch of a history that was read last. */
	uint32_t thread;
	uint64_t first;
	uint64_t end;
	u32_vector ids;
};

struct walk {
	struct dataflow *dataflow;
	const struct definition_search *search;
	struct definition *found;
	bool is_over;
	uint64_t wanted;
	uint64_t next_address; /* Of the instruction that ran after those that are left. */
	u64_vector returns;    /* Where those calls returned to whose starts are yet to come. */
	size_t saving_depth; /* If not 0, a callee with so many of those had saved the register. */
	size_t handlers;     /* That are being passed over. */
};

void run_effects_destroy(struct run_effects *effects)
{
	if (!effects)
		return;
	vector_deinit(&effects->by_id);
	vector_deinit(&effects->ids);
	free(effects);
}

static uint64_t bit_of(struct place place)
{
	if (!place.kind)
		return 0;
	return BIT(place.index + (place.kind == PLACE_VECTOR ? FIRST_VECTOR_BIT : 0));
}

static uint64_t insn_writes(const struct decoded_insn *insn)
{
	const ZydisDecodedOperand *operands = insn->operands;
	uint64_t writes = 0;

	if (insn->info.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
		return BIT(INDEX_RAX) | BIT(INDEX_RCX) | BIT(INDEX_R11);
	if (insn->info.mnemonic == ZYDIS_MNEMONIC_VZEROUPPER)
		return BIT(UPPER_LANES_BIT);
	if (insn->info.mnemonic == ZYDIS_MNEMONIC_VZEROALL)
		return (BIT(LOW_VECTOR_COUNT) - 1) << FIRST_VECTOR_BIT;
	if (insn_restores_vectors(insn))
		return ALL_VECTORS;
	for (size_t i = 0; i < insn->info.operand_count; i++) {
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operand_is_written(&operands[i]))
			writes |= bit_of(zydis_register_place(operands[i].reg.value));
	}
	if (insn->info.meta.category == ZYDIS_CATEGORY_DATAXFER && (writes & BIT(INDEX_RSP)) &&
	    (operand_is_memory(&operands[1]) || operands[1].reg.value != ZYDIS_REGISTER_RBP))
		writes |= BIT(STACK_SWITCH_BIT);
	return writes;
}

/* One that cannot be decoded may write anything. */
static uint64_t decode_writes(const struct run *run, size_t index, size_t offset,
			      struct decoded_insn *insn)
{
	if (!decode_insn(run->code + offset, run->sizes[index], run->address + offset, insn))
		return UINT64_MAX;
	return insn_writes(insn);
}

static const struct run_effect *effect_of(struct dataflow *dataflow, run_id id)
{
	struct run_effect *effect = &dataflow->effects->by_id.items[id];
	const struct run_table *runs = dataflow->trace->runs;

	if (effect->is_known)
		return effect;
	effect->is_known = true;
	effect->is_mark = run_table_is_mark(runs, id);
	if (effect->is_mark) {
		effect->count = run_table_mark(runs, id).kind == MARK_GAP;
		return effect;
	}

	struct run run = run_table_run(runs, id);
	*effect = (struct run_effect){ 0,         run.address, run.address + run_code_size(&run),
				       run.count, run.last,    run.sizes[run.count - 1],
				       true };
	for (size_t i = 0, offset = 0; i < run.count; offset += run.sizes[i++]) {
		struct decoded_insn insn;

		effect->writes |= decode_writes(&run, i, offset, &insn);
	}
	return effect;
}

static struct bkt_error *read_stretch(struct dataflow *dataflow, uint32_t thread, uint64_t number)
{
	struct run_effects *effects = dataflow->effects;
	struct trace *trace = dataflow->trace;

	if (effects->thread == thread && number >= effects->first && number < effects->end)
		return NULL;
	effects->thread = 0;
	TRY(history_read_ids(trace_find_thread(trace, thread)->history, number, &effects->ids,
			     &effects->first));
	while (effects->by_id.count < run_table_end(trace->runs))
		TRY(vector_push(&effects->by_id, (struct run_effect){ 0 }));
	effects->end = effects->first;
	vector_for_each(id, &effects->ids)
		effects->end += effect_of(dataflow, *id)->count;
	effects->thread = thread;
	return NULL;
}

static void end_walk(struct walk *walk, enum definition_kind kind, uint64_t number)
{
	walk->found->kind = kind;
	walk->found->number = number;
	walk->is_over = true;
}

/* NUMBER follows MARK, or is that of a gap. */
static void pass_mark(struct walk *walk, struct mark mark, uint64_t number)
{
	const struct definition_search *search = walk->search;

	if (mark.kind == MARK_GAP)
		end_walk(walk, DEFINITION_GAP, number);
	if (mark.kind == MARK_EXEC)
		end_walk(walk, DEFINITION_START, number);
	if (mark.kind == MARK_SIGNAL_RETURN && !search->trusts_saves)
		end_walk(walk, DEFINITION_SIGNAL_RETURN, number - 1);
	if (mark.kind == MARK_SIGNAL_RETURN && search->trusts_saves) {
		walk->handlers++;
		walk->found->has_trusted = true;
	}
	if (mark.kind != MARK_SIGNAL)
		return;
	if (walk->handlers)
		walk->handlers--;
	else if ((walk->wanted & SET_FOR_HANDLERS) &&
		 !(search->precedes_signal && number == search->number))
		end_walk(walk, DEFINITION_SIGNAL, number - 1);
	if (!walk->handlers)
		walk->next_address = mark.address;
}

static bool is_restore(const struct walk *walk, const struct decoded_insn *insn)
{
	return walk->search->trusts_saves && walk->returns.count && (walk->wanted & CALLEE_SAVED) &&
	       (insn->info.mnemonic == ZYDIS_MNEMONIC_POP ||
		insn->info.mnemonic == ZYDIS_MNEMONIC_LEAVE);
}

/* The first COUNT instructions of run ID, which begins at NUMBER. */
static void look_in_run(struct walk *walk, run_id id, uint64_t number, size_t count)
{
	struct run run = run_table_run(walk->dataflow->trace->runs, id);
	size_t offset = 0;

	for (size_t i = 0; i < count; i++)
		offset += run.sizes[i];
	for (size_t i = count; i-- > 0;) {
		struct decoded_insn insn;

		offset -= run.sizes[i];
		if (!(decode_writes(&run, i, offset, &insn) & walk->wanted))
			continue;
		if (is_restore(walk, &insn)) {
			walk->saving_depth = walk->returns.count;
			walk->found->has_trusted = true;
		} else {
			end_walk(walk, DEFINITION_INSN, number + i);
		}
		return;
	}
}

/* Of a run that ends in a return or a jump. */
static bool returns_block(const struct walk *walk, const struct run_effect *effect)
{
	if (walk->wanted != BIT(effect->last == INSN_RETURN ? INDEX_RAX : INDEX_RDI))
		return false;

	const struct allocator_probe *probe = allocators_probe_at(
		heap_index_allocators(walk->dataflow->heap), effect->end - effect->last_size);
	return probe && probe->role == PROBE_RETURN && !probe->allocator->out;
}

static struct bkt_error *pass_run(struct walk *walk, run_id id, const struct run_effect *effect,
				  uint64_t number)
{
	size_t count = MIN(effect->count, walk->search->number - number);
	enum insn_kind last = count == effect->count ? effect->last : INSN_PLAIN;

	if ((last == INSN_RETURN || last == INSN_JUMP) && returns_block(walk, effect)) {
		end_walk(walk, DEFINITION_ALLOCATION, number + count - 1);
		return NULL;
	}
	if (last == INSN_RETURN)
		TRY(vector_push(&walk->returns, walk->next_address));
	/* A call that does not match never returned, because of longjmp() or an exception. */
	if ((last == INSN_CALL || last == INSN_CALL_INDIRECT) && walk->returns.count &&
	    *vector_last(&walk->returns) == effect->end &&
	    walk->returns.count-- == walk->saving_depth)
		walk->saving_depth = 0;
	walk->next_address = effect->start;
	if (!walk->saving_depth && (effect->writes & walk->wanted))
		look_in_run(walk, id, number, count);
	return NULL;
}

static struct bkt_error *walk_stretch(struct walk *walk)
{
	const struct run_effects *effects = walk->dataflow->effects;
	uint64_t number = effects->end;

	for (size_t i = effects->ids.count; i-- > 0 && !walk->is_over;) {
		run_id id = effects->ids.items[i];
		const struct run_effect *effect = &effects->by_id.items[id];

		number -= effect->count;
		if (number + !!effect->count > walk->search->number)
			continue;
		if (effect->is_mark)
			pass_mark(walk, run_table_mark(walk->dataflow->trace->runs, id), number);
		else if (!walk->handlers)
			TRY(pass_run(walk, id, effect, number));
		/* On another stack, calls and returns pair up wrongly. */
		if (walk->saving_depth && (effect->writes & BIT(STACK_SWITCH_BIT)))
			end_walk(walk, DEFINITION_GAP, number);
	}
	return NULL;
}

static struct bkt_error *walk_history(struct walk *walk)
{
	const struct definition_search *search = walk->search;
	struct dataflow *dataflow = walk->dataflow;
	struct history *history = trace_find_thread(dataflow->trace, search->thread)->history;
	struct history_stats stats = history_stats(history);
	struct entry entry;

	TRY(cursor_read((struct cursor){ history, search->number }, &entry));
	walk->next_address = entry.address;
	for (uint64_t end = MIN(search->number + 1, stats.end); !walk->is_over && end > stats.first;
	     end = dataflow->effects->first) {
		TRY(observer_progress(dataflow->trace->observer, "Searching",
				      search->number + 1 - end, search->number + 1 - stats.first));
		TRY(read_stretch(dataflow, search->thread, end - 1));
		TRY(walk_stretch(walk));
	}
	if (!walk->is_over || walk->found->number < stats.first)
		end_walk(walk, DEFINITION_START, stats.first);
	return NULL;
}

struct bkt_error *find_definition(struct dataflow *dataflow, const struct definition_search *search,
				  struct definition *ret)
{
	struct walk walk = { dataflow, search, ret, .wanted = bit_of(search->place) };
	struct place place = search->place;

	if (!dataflow->effects)
		dataflow->effects = calloc(1, sizeof(*dataflow->effects));
	if (!dataflow->effects)
		return error_no_memory();
	if (place.kind == PLACE_VECTOR && place.index < LOW_VECTOR_COUNT &&
	    place.offset + place.size > LANE_SIZE)
		walk.wanted |= BIT(UPPER_LANES_BIT);

	*ret = (struct definition){ 0 };
	struct bkt_error *error = walk_history(&walk);
	vector_deinit(&walk.returns);
	return error;
}
