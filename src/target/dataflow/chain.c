#include "src/target/dataflow/chain.h"

#include <limits.h>

#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/computation.h"
#include "src/target/dataflow/dataflow_private.h"

enum {
	MAX_LOOP_TURNS = 4, /* Of one computation in a chain. A counter would go on for ever. */
	XSAVE_MXCSR = 24,
};

static uint64_t bytes_of(uint64_t value, unsigned offset, unsigned size)
{
	value >>= offset * CHAR_BIT;
	return size < sizeof(value) ? value % ((uint64_t)1 << size * CHAR_BIT) : value;
}

struct bkt_error *chain_end(struct chain *chain, enum origin_end end, const char *detail)
{
	chain->is_over = true;
	chain->origin->end = end;
	chain->origin->detail = names_add(&chain->dataflow->texts, detail);
	return detail && !chain->origin->detail ? error_no_memory() : NULL;
}

struct bkt_error *chain_end_unexplained(struct chain *chain)
{
	return chain_end(chain, ORIGIN_UNKNOWN,
			 "something other than the program's instructions has changed it");
}

static void go_before(struct chain *chain, const struct instant *at)
{
	chain->origin->thread = at->thread;
	chain->origin->time = at->time;
	chain->number = at->number;
	chain->precedes_signal = false;
}

/* Adds the step that wrote PIECE, from FROM with VALUE, and goes on from there. */
static struct bkt_error *add_step(struct chain *chain, enum origin_step_kind kind,
				  const struct write *write, struct piece piece,
				  struct origin_input from)
{
	struct origin *origin = chain->origin;
	struct origin_step step = {
		.kind = kind,
		.at = write->at,
		.to = place_part(origin->place, place_start(origin->place) + piece.offset,
				 piece.size),
		.from = from.place,
		.value = bytes_of(chain->value, piece.offset, piece.size),
		.is_partial = piece.is_partial,
		.written_address = write->address,
		.written_size = write->size,
	};

	origin->place = from.place.kind ? from.place : step.to;
	chain->value = from.value;
	go_before(chain, &write->at);
	return vector_push(&origin->steps, step);
}

struct bkt_error *chain_make(struct chain *chain, const struct write *write, struct piece piece,
			     enum origin_end end, const char *detail)
{
	TRY(add_step(chain, ORIGIN_MAKE, write, piece, (struct origin_input){ 0 }));
	return chain_end(chain, end, detail);
}

struct bkt_error *chain_copy(struct chain *chain, const struct write *write, struct piece piece,
			     struct place from)
{
	return add_step(
		chain, ORIGIN_COPY, write, piece,
		(struct origin_input){ from, bytes_of(chain->value, piece.offset, piece.size) });
}

struct piece chain_whole_piece(const struct chain *chain)
{
	return (struct piece){ 0, chain->origin->place.size };
}

static bool continues(struct piece piece, struct byte_source next)
{
	struct place from = piece.source.from;

	if (next.fate != piece.source.fate)
		return false;
	return next.fate != BYTE_COPIED ||
	       (next.from.kind == from.kind && next.from.index == from.index &&
		place_start(next.from) == place_start(from) + piece.size);
}

/* The first stretch with one source, among those that say most: an extension says little. */
static struct piece choose_piece(const struct execution *execution, struct place place)
{
	struct byte_source sources[MAX_ORIGIN_SIZE];
	struct piece piece = { 0 };

	for (uint8_t i = 0; i < place.size; i++) {
		sources[i] = transfer_byte(execution, place_part(place, place_start(place) + i, 1));
		if (MIN(sources[i].fate, BYTE_COPIED) > piece.source.fate)
			piece = (struct piece){ i, 1, sources[i] };
		else if (piece.offset + piece.size == i && continues(piece, sources[i]))
			piece.size++;
	}
	for (uint8_t i = 0; i < place.size; i++)
		piece.is_partial |= sources[i].fate == BYTE_KEPT;
	if (piece.source.fate == BYTE_COPIED)
		piece.source.from.size = piece.size;
	return piece;
}

static size_t count_turns(const struct origin *origin, uint64_t pc)
{
	size_t turns = 0;

	vector_for_each(step, &origin->steps)
		turns += step->at.pc == pc;
	return turns;
}

static struct bkt_error *follow_computation(struct chain *chain, const struct write *write,
					    const struct execution *execution, struct piece piece)
{
	const char *mnemonic = ZydisMnemonicGetString(execution->insn.info.mnemonic);
	struct origin *origin = chain->origin;
	struct computation computation;

	TRY(computation_of(
		chain->dataflow, &write->at, execution,
		place_part(origin->place, place_start(origin->place) + piece.offset, piece.size),
		bytes_of(chain->value, piece.offset, piece.size), &computation));
	if (computation.end == ORIGIN_UNKNOWN) {
		char text[PLACE_NAME_SIZE * 2];

		snprintf(text, sizeof(text), "values are not followed through %s", mnemonic);
		return chain_make(chain, write, piece, ORIGIN_UNKNOWN, text);
	}
	if (computation.followed && place_is_stack_pointer(computation.followed->place))
		return chain_make(chain, write, piece, ORIGIN_STACK_ADDRESS, NULL);
	if (computation.followed && count_turns(origin, write->at.pc) < MAX_LOOP_TURNS - 1)
		return add_step(chain, ORIGIN_COMPUTE, write, piece, *computation.followed);
	memcpy(origin->inputs, computation.inputs, sizeof(origin->inputs));
	origin->input_count = computation.count;
	return chain_make(chain, write, piece, computation.end, mnemonic);
}

struct bkt_error *chain_check_after(struct chain *chain, const struct instant *at,
				    struct piece piece, bool *holds)
{
	struct history *history = trace_find_thread(chain->dataflow->trace, at->thread)->history;
	struct place place = chain->origin->place;
	struct entry next;
	uint64_t value;

	TRY(cursor_read((struct cursor){ history, at->number + 1 }, &next));
	TRY(dataflow_value(chain->dataflow, at->time + 1, at->thread,
			   place_part(place, place_start(place) + piece.offset, piece.size),
			   &value));
	*holds = value == bytes_of(chain->value, piece.offset, piece.size) ||
		 (next.event_count && place.kind != PLACE_MEMORY);
	return NULL;
}

/* Pretends that an unfinished rep instruction is about to write just what it has of the value. */
static bool rewind_repeat(struct execution *execution, uint64_t address)
{
	uint64_t *registers = execution->values.general.values;
	uint64_t unit = execution->insn.operands[0].size / CHAR_BIT;

	if (registers[INDEX_RIP] != execution->insn.pc || !insn_has_rep(&execution->insn) ||
	    registers[INDEX_RDI] <= address)
		return false;

	uint64_t done = align_up(registers[INDEX_RDI] - address, unit);
	registers[INDEX_RDI] -= done;
	registers[INDEX_RSI] -= done;
	registers[INDEX_RCX] = done / unit;
	return true;
}

struct bkt_error *read_execution(struct dataflow *dataflow, const struct instant *at,
				 struct execution *ret)
{
	TRY(dataflow_decode(dataflow, at, &ret->insn));
	TRY(dataflow_thread_values(dataflow, at->time, at->thread, &ret->values));
	if (ret->insn.info.mnemonic != ZYDIS_MNEMONIC_CMPXCHG)
		return NULL;

	struct place first = operand_place(&ret->insn, ret->insn.operands, &ret->values.general);
	bool is_foreign;
	TRY(dataflow_place_is_foreign(dataflow, at->time, first, &is_foreign));
	if (!is_foreign)
		return dataflow_value(dataflow, at->time, at->thread, first, &ret->first_operand);
	/* Whether or not it exchanges, it leaves there what it has read. */
	return dataflow_value(dataflow, at->time + 1, at->thread,
			      place_part(place_in_register(INDEX_RAX), 0, first.size),
			      &ret->first_operand);
}

/* The lazy binding of a function saves and restores its arguments so. */
static struct bkt_error *pass_restore(struct chain *chain, const struct instant *at,
				      const struct execution *execution)
{
	uint64_t area = operand_address(&execution->insn, execution->insn.operands,
					&execution->values.general);
	struct decoded_insn insn = { 0 };
	struct write save;
	uint64_t value = 0;

	TRY(dataflow_last_write(chain->dataflow, area + XSAVE_MXCSR, sizeof(uint32_t), at->time,
				&save));
	if (save.kind == WRITE_INSN)
		TRY(dataflow_decode(chain->dataflow, &save.at, &insn));
	if (insn_saves_vectors(&insn))
		TRY(dataflow_value(chain->dataflow, save.at.time, save.at.thread,
				   chain->origin->place, &value));
	if (!insn_saves_vectors(&insn) || value != chain->value)
		return chain_make(chain, &(struct write){ .at = *at }, chain_whole_piece(chain),
				  ORIGIN_UNKNOWN,
				  "it was restored from memory, where no xsave had put it");
	go_before(chain, &save.at);
	return NULL;
}

static struct bkt_error *follow_syscall(struct chain *chain, const struct write *write,
					const struct execution *execution)
{
	bool is_result = chain->origin->place.index == INDEX_RAX;

	chain->origin->syscall = execution->values.general.values[INDEX_RAX];
	if (!is_result)
		return chain_make(chain, write, chain_whole_piece(chain), ORIGIN_PROCESSOR,
				  "syscall");
	return chain_make(chain, write, chain_whole_piece(chain), ORIGIN_SYSCALL,
			  recorded_syscall_name(chain->origin->syscall));
}

static struct bkt_error *follow_copy(struct chain *chain, const struct write *write,
				     struct piece piece, bool *holds)
{
	const struct instant *at = &write->at;
	struct place from = piece.source.from;
	bool is_foreign;
	uint64_t value;

	TRY(dataflow_place_is_foreign(chain->dataflow, at->time, from, &is_foreign));
	if (is_foreign) {
		TRY(chain_check_after(chain, at, piece, holds));
	} else {
		TRY(dataflow_value(chain->dataflow, at->time, at->thread, from, &value));
		*holds = value == bytes_of(chain->value, piece.offset, piece.size);
	}
	if (!*holds)
		return NULL;
	if (place_is_stack_pointer(from))
		return chain_make(chain, write, piece, ORIGIN_STACK_ADDRESS, NULL);
	TRY(chain_copy(chain, write, piece, from));
	return is_foreign ? chain_end(chain, ORIGIN_UNKNOWN, FOREIGN_REASON) : NULL;
}

struct bkt_error *chain_follow_insn(struct chain *chain, struct write write, bool *holds)
{
	struct place place = chain->origin->place;
	struct execution execution;
	uint64_t value;

	*holds = true;
	write.at.time += write.is_unfinished;
	TRY(read_execution(chain->dataflow, &write.at, &execution));
	if (write.is_unfinished && !rewind_repeat(&execution, place.address))
		return chain_end(chain, ORIGIN_UNKNOWN, "an interrupted rep instruction wrote it");
	if (place.kind == PLACE_VECTOR && insn_restores_vectors(&execution.insn))
		return pass_restore(chain, &write.at, &execution);
	if (execution.insn.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
		TRY(chain_check_after(chain, &write.at, chain_whole_piece(chain), holds));
		return *holds ? follow_syscall(chain, &write, &execution) : NULL;
	}

	struct piece piece = choose_piece(&execution, place);
	if (piece.source.fate == BYTE_KEPT) {
		/* The operands of a scatter, for one, do not tell what it writes. */
		if (place.kind == PLACE_MEMORY || !execution.insn.info.operand_count)
			TRY(chain_check_after(chain, &write.at, chain_whole_piece(chain), holds));
		write.at.time -= write.is_unfinished;
		if (*holds)
			go_before(chain, &write.at);
		return NULL;
	}
	if (piece.source.fate == BYTE_COPIED)
		return follow_copy(chain, &write, piece, holds);

	TRY(chain_check_after(chain, &write.at, piece, holds));
	if (!*holds)
		return NULL;
	if (piece.source.fate == BYTE_CONSTANT || piece.source.fate == BYTE_ZERO_EXTENDED)
		return chain_make(chain, &write, piece, ORIGIN_CONSTANT, NULL);
	if (piece.source.fate != BYTE_SIGN_EXTENDED)
		return follow_computation(chain, &write, &execution, piece);
	TRY(dataflow_input(chain->dataflow, &write.at, piece.source.from, &value));
	return add_step(chain, ORIGIN_COMPUTE, &write, piece,
			(struct origin_input){ piece.source.from, value });
}
