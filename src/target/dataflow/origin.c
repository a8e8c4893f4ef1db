/*
 * Each step finds what last wrote the place that holds the value, and asks where those bytes came
 * from. It then checks that they had the value there, so a wrong model cannot give a wrong chain.
 */
#include "src/target/dataflow/origin.h"

#include <limits.h>

#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/computation.h"
#include "src/target/dataflow/dataflow_private.h"
#include "src/target/dataflow/definition.h"
#include "src/target/dataflow/heap_index.h"

enum {
	MAX_LOOP_TURNS = 4, /* Of one computation in a chain. A counter would go on for ever. */
	UCONTEXT_REGISTERS = 40,
	XSAVE_MXCSR = 24,
};

/* The general registers of a ucontext_t. */
static const uint8_t saved_registers[] = {
	INDEX_R8,     INDEX_R8 + 1, INDEX_R8 + 2, INDEX_R8 + 3, INDEX_R8 + 4, INDEX_R8 + 5,
	INDEX_R8 + 6, INDEX_R8 + 7, INDEX_RDI,    INDEX_RSI,    INDEX_RBP,    INDEX_RBX,
	INDEX_RDX,    INDEX_RAX,    INDEX_RCX,    INDEX_RSP,
};

/* The origin's PLACE, THREAD and TIME are where it has got to. */
struct chain {
	struct dataflow *dataflow;
	struct origin *origin;
	uint64_t value;
	uint64_t number; /* Of the thread's next instruction. */
	bool precedes_signal;
	bool distrusts_saves;
	bool is_over;
};

/* The bytes of the value that one write gave it. */
struct piece {
	uint8_t offset;
	uint8_t size;
	struct byte_source source; /* Of them all. */
	bool is_partial;
};

void origin_deinit(struct origin *origin)
{
	vector_deinit(&origin->steps);
}

static uint64_t bytes_of(uint64_t value, unsigned offset, unsigned size)
{
	return value >> offset * CHAR_BIT & UINT64_MAX >> (MAX_ORIGIN_SIZE - size) * CHAR_BIT;
}

static struct bkt_error *end_with(struct chain *chain, enum origin_end end, const char *detail)
{
	chain->is_over = true;
	chain->origin->end = end;
	chain->origin->detail = names_add(&chain->dataflow->texts, detail);
	return detail && !chain->origin->detail ? error_no_memory() : NULL;
}

static struct bkt_error *end_unexplained(struct chain *chain)
{
	return end_with(chain, ORIGIN_UNKNOWN,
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

static struct bkt_error *make(struct chain *chain, const struct write *write, struct piece piece,
			      enum origin_end end, const char *detail)
{
	TRY(add_step(chain, ORIGIN_MAKE, write, piece, (struct origin_input){ 0 }));
	return end_with(chain, end, detail);
}

static struct bkt_error *copy(struct chain *chain, const struct write *write, struct piece piece,
			      struct place from)
{
	return add_step(
		chain, ORIGIN_COPY, write, piece,
		(struct origin_input){ from, bytes_of(chain->value, piece.offset, piece.size) });
}

static struct piece whole_piece(const struct chain *chain)
{
	return (struct piece){ 0, chain->origin->place.size };
}

static bool is_stack_pointer(struct place place)
{
	return place.kind == PLACE_REGISTER && place.index == INDEX_RSP;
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
		return make(chain, write, piece, ORIGIN_UNKNOWN, text);
	}
	if (computation.followed && is_stack_pointer(computation.followed->place))
		return make(chain, write, piece, ORIGIN_STACK_ADDRESS, NULL);
	if (computation.followed && count_turns(origin, write->at.pc) < MAX_LOOP_TURNS - 1)
		return add_step(chain, ORIGIN_COMPUTE, write, piece, *computation.followed);
	memcpy(origin->inputs, computation.inputs, sizeof(origin->inputs));
	origin->input_count = computation.count;
	return make(chain, write, piece, computation.end, mnemonic);
}

/* Whether PIECE had its value just after AT. The start of a handler hides the registers there. */
static struct bkt_error *check_after(struct chain *chain, const struct instant *at,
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

static struct bkt_error *read_execution(struct dataflow *dataflow, const struct instant *at,
					struct execution *ret)
{
	TRY(dataflow_decode(dataflow, at, &ret->insn));
	TRY(dataflow_thread_values(dataflow, at->time, at->thread, &ret->values));
	if (ret->insn.info.mnemonic != ZYDIS_MNEMONIC_CMPXCHG)
		return NULL;
	return dataflow_value(dataflow, at->time, at->thread,
			      operand_place(&ret->insn, ret->insn.operands, &ret->values.general),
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
		return make(chain, &(struct write){ .at = *at }, whole_piece(chain), ORIGIN_UNKNOWN,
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
		return make(chain, write, whole_piece(chain), ORIGIN_PROCESSOR, "syscall");
	return make(chain, write, whole_piece(chain), ORIGIN_SYSCALL,
		    recorded_syscall_name(chain->origin->syscall));
}

/* Where *HOLDS becomes false, WRITE did not give the place its value, and nothing has changed. */
static struct bkt_error *follow_insn(struct chain *chain, struct write write, bool *holds)
{
	struct place place = chain->origin->place;
	struct execution execution;
	uint64_t value;

	*holds = true;
	write.at.time += write.is_unfinished;
	TRY(read_execution(chain->dataflow, &write.at, &execution));
	if (write.is_unfinished && !rewind_repeat(&execution, place.address))
		return end_with(chain, ORIGIN_UNKNOWN, "an interrupted rep instruction wrote it");
	if (place.kind == PLACE_VECTOR && insn_restores_vectors(&execution.insn))
		return pass_restore(chain, &write.at, &execution);
	if (execution.insn.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
		TRY(check_after(chain, &write.at, whole_piece(chain), holds));
		return *holds ? follow_syscall(chain, &write, &execution) : NULL;
	}

	struct piece piece = choose_piece(&execution, place);
	if (piece.source.fate == BYTE_KEPT) {
		if (!execution.insn.info.operand_count ||
		    execution.insn.operands->mem.type == ZYDIS_MEMOP_TYPE_VSIB || write.size == 1)
			TRY(check_after(chain, &write.at, whole_piece(chain), holds));
		write.at.time -= write.is_unfinished;
		if (*holds)
			go_before(chain, &write.at);
		return NULL;
	}
	if (piece.source.fate == BYTE_COPIED) {
		TRY(dataflow_value(chain->dataflow, write.at.time, write.at.thread,
				   piece.source.from, &value));
		*holds = value == bytes_of(chain->value, piece.offset, piece.size);
		if (*holds && is_stack_pointer(piece.source.from))
			return make(chain, &write, piece, ORIGIN_STACK_ADDRESS, NULL);
		return *holds ? copy(chain, &write, piece, piece.source.from) : NULL;
	}

	TRY(check_after(chain, &write.at, piece, holds));
	if (!*holds)
		return NULL;
	if (piece.source.fate == BYTE_CONSTANT || piece.source.fate == BYTE_ZERO_EXTENDED)
		return make(chain, &write, piece, ORIGIN_CONSTANT, NULL);
	if (piece.source.fate != BYTE_SIGN_EXTENDED)
		return follow_computation(chain, &write, &execution, piece);
	TRY(dataflow_value(chain->dataflow, write.at.time, write.at.thread, piece.source.from,
			   &value));
	return add_step(chain, ORIGIN_COMPUTE, &write, piece,
			(struct origin_input){ piece.source.from, value });
}

/* The place has not changed since the last exec, or the start of the recording. */
static struct bkt_error *end_at_start(struct chain *chain)
{
	struct trace *trace = chain->dataflow->trace;
	struct instant first;
	size_t base;

	TRY(dataflow_base_before(chain->dataflow, chain->origin->time, &base));
	TRY(dataflow_instant_at(chain->dataflow,
				values_checkpoint_position(trace->values, base).time, &first));

	/* The stack has grown since, and untouched pages of files are not there to compare. */
	uint64_t value = chain->value;
	struct bkt_error *unknown = dataflow_value(
		chain->dataflow, first.time, chain->origin->thread, chain->origin->place, &value);
	bool has_changed = !unknown && value != chain->value;
	error_free(unknown);
	if (has_changed)
		return end_unexplained(chain);

	struct mapping mapping = image_mapping(trace->image, first.mapping);
	bool is_entry =
		mapping.module && module_header(mapping.module).entry + mapping.bias == first.pc;
	return end_with(chain, is_entry ? ORIGIN_NEVER_WRITTEN : ORIGIN_START, NULL);
}

static struct bkt_error *follow_signal_frame(struct chain *chain, const struct write *write,
					     struct piece piece)
{
	uint64_t offset = chain->origin->place.address + piece.offset - write->address -
			  sizeof(uint64_t) - UCONTEXT_REGISTERS;
	uint64_t slot = offset / sizeof(uint64_t);

	if (slot >= ARRAY_SIZE(saved_registers))
		return make(chain, write, piece, ORIGIN_SIGNAL, NULL);
	piece.size = MIN(piece.size, sizeof(uint64_t) - offset % sizeof(uint64_t));
	TRY(copy(chain, write, piece,
		 place_part(place_in_register(saved_registers[slot]), offset % sizeof(uint64_t),
			    piece.size)));
	chain->number++;
	chain->precedes_signal = true;
	return NULL;
}

static struct bkt_error *follow_event(struct chain *chain, const struct write *write)
{
	struct place place = chain->origin->place;
	uint64_t start = MAX(place.address, write->address);
	uint64_t end = MIN(place.address + place.size, write->address + write->size);
	struct piece piece = { start - place.address, end - start,
			       .is_partial = end - start < place.size };
	const char *call = recorded_syscall_name(write->syscall);

	switch (write->kind) {
	case WRITE_SYSCALL:
		chain->origin->syscall = write->syscall;
		return make(chain, write, piece, ORIGIN_SYSCALL, call);
	case WRITE_SIGNAL:
		return follow_signal_frame(chain, write, piece);
	case WRITE_MAPPING:
		return make(chain, write, piece, ORIGIN_NEVER_WRITTEN, call);
	case WRITE_MOVE:
		return copy(
			chain, write, piece,
			place_in_memory(write->moved_from + (start - write->address), piece.size));
	default:
		return make(chain, write, piece, ORIGIN_OUTSIDE, NULL);
	}
}

static struct bkt_error *follow_memory(struct chain *chain)
{
	struct origin *origin = chain->origin;
	struct write write;
	bool holds;

	TRY(dataflow_last_write(chain->dataflow, origin->place.address, origin->place.size,
				origin->time, &write));
	if (write.loss.reason)
		return end_with(chain, ORIGIN_LOSS, write.loss.reason);
	if (write.kind == WRITE_NONE || write.kind == WRITE_EXEC)
		return end_at_start(chain);
	if (write.kind != WRITE_INSN)
		return follow_event(chain, &write);

	const struct allocator_probe *probe =
		allocators_probe_at(heap_index_allocators(chain->dataflow->heap), write.at.pc);
	if (probe && probe->role == PROBE_STORE && write.address == origin->place.address)
		return make(chain, &write, whole_piece(chain), ORIGIN_ALLOCATION,
			    probe->allocator->name);
	TRY(follow_insn(chain, write, &holds));
	return holds ? NULL : end_unexplained(chain);
}

/* A new thread has the registers of the one that started it. *RET has no number without one. */
static struct bkt_error *find_clone(struct chain *chain, const struct instant *first,
				    struct instant *ret)
{
	struct trace *trace = chain->dataflow->trace;
	size_t interval = values_checkpoint_before(trace->values, first->time);
	size_t last = MIN(interval + 1, values_checkpoint_count(trace->values) - 1);

	ret->number = 0;
	for (size_t i = interval - !!interval; i <= last && !ret->number; i++) {
		const struct interval_changes *changes;

		TRY(changes_in(chain->dataflow, i, &changes));
		vector_for_each(each, &changes->calls) {
			bool is_clone = syscall_is(each->call.number, "clone") ||
					syscall_is(each->call.number, "clone3");

			if (!is_clone ||
			    each->call.result != trace_find_thread(trace, first->thread)->tid)
				continue;
			TRY(dataflow_last_instant(chain->dataflow, each->thread, each->time, ret));
			return dataflow_instant_of(chain->dataflow, ret->thread, ret->number, ret);
		}
	}
	return NULL;
}

static struct bkt_error *follow_thread_start(struct chain *chain, const struct instant *first,
					     bool *holds)
{
	struct place place = chain->origin->place;
	struct instant clone;
	uint64_t value;

	TRY(dataflow_value(chain->dataflow, first->time, first->thread, place, &value));
	*holds = value == chain->value;
	if (!*holds)
		return NULL;
	TRY(find_clone(chain, first, &clone));
	if (!clone.number)
		return end_at_start(chain);
	TRY(dataflow_value(chain->dataflow, clone.time, clone.thread, place, &value));
	if (value != chain->value)
		return make(chain, &(struct write){ .at = clone }, whole_piece(chain),
			    ORIGIN_SYSCALL, "clone");
	return copy(chain, &(struct write){ .at = clone }, whole_piece(chain), place);
}

static struct bkt_error *follow_signal_return(struct chain *chain, const struct write *write)
{
	struct place place = chain->origin->place;
	const uint8_t *slot = memchr(saved_registers, place.index, sizeof(saved_registers));
	struct registers registers;

	if (place.kind == PLACE_VECTOR)
		return make(chain, write, whole_piece(chain), ORIGIN_UNKNOWN,
			    "a signal handler has changed the saved vector registers");
	TRY(dataflow_registers(chain->dataflow, write->at.time, write->at.thread, &registers));
	return copy(chain, write, whole_piece(chain),
		    place_in_memory(registers.values[INDEX_RSP] + UCONTEXT_REGISTERS +
					    (slot - saved_registers) * sizeof(uint64_t) +
					    place.offset,
				    place.size));
}

static struct bkt_error *follow_definition(struct chain *chain, const struct definition *definition,
					   bool *holds)
{
	const struct allocators *allocators = heap_index_allocators(chain->dataflow->heap);
	struct write write = { WRITE_INSN };

	*holds = !definition->has_trusted;
	if (definition->kind == DEFINITION_GAP)
		return *holds ? end_with(chain, ORIGIN_LOSS, "the history has a gap") : NULL;

	struct bkt_error *error = dataflow_instant_of(chain->dataflow, chain->origin->thread,
						      definition->number, &write.at);
	if (error && error->code == BKT_ERROR_NOT_FOUND) {
		error_free(error);
		return *holds ? end_with(chain, ORIGIN_START, NULL) : NULL;
	}
	TRY(error);
	if (definition->kind == DEFINITION_START)
		return follow_thread_start(chain, &write.at, holds);
	if (definition->kind == DEFINITION_INSN)
		return follow_insn(chain, write, holds);

	TRY(check_after(chain, &write.at, whole_piece(chain), holds));
	if (!*holds)
		return NULL;
	if (definition->kind == DEFINITION_SIGNAL_RETURN)
		return follow_signal_return(chain, &write);
	if (definition->kind == DEFINITION_SIGNAL)
		return make(chain, &write, whole_piece(chain), ORIGIN_SIGNAL, NULL);
	return make(chain, &write, whole_piece(chain), ORIGIN_ALLOCATION,
		    allocators_probe_at(allocators, write.at.pc)->allocator->name);
}

/* The PC is what the last instruction branched to. */
static struct bkt_error *follow_pc(struct chain *chain)
{
	struct write write = { WRITE_INSN };
	struct execution execution;
	uint64_t value = 0;

	TRY(dataflow_instant_of(chain->dataflow, chain->origin->thread, chain->number - 1,
				&write.at));
	TRY(read_execution(chain->dataflow, &write.at, &execution));

	struct place target = insn_chief_operand(&execution.insn, &execution.values.general);
	if (target.kind)
		TRY(dataflow_value(chain->dataflow, write.at.time, write.at.thread, target,
				   &value));
	if (!target.kind || value != chain->value)
		return end_with(chain, ORIGIN_UNKNOWN, "no indirect branch has led there");
	return copy(chain, &write, whole_piece(chain), target);
}

static struct bkt_error *follow_register(struct chain *chain)
{
	struct origin *origin = chain->origin;
	struct definition_search search = { origin->thread, chain->number, chain->precedes_signal,
					    origin->place, !chain->distrusts_saves };
	struct definition definition;
	bool holds;

	if (is_stack_pointer(origin->place))
		return end_with(chain, ORIGIN_STACK_ADDRESS, NULL);
	if (origin->place.kind == PLACE_REGISTER && origin->place.index == INDEX_RIP)
		return follow_pc(chain);
	TRY(find_definition(chain->dataflow, &search, &definition));
	TRY(follow_definition(chain, &definition, &holds));
	if (!holds && !definition.has_trusted)
		return end_unexplained(chain);
	chain->distrusts_saves = !holds;
	return NULL;
}

static struct bkt_error *start_chain(struct chain *chain)
{
	AUTO_VECTOR thread_position_vector threads = { 0 };
	struct origin *origin = chain->origin;

	if (!origin->place.kind || !origin->place.size || origin->place.size > MAX_ORIGIN_SIZE)
		return error_new(BKT_ERROR_INVALID, "A value has from 1 to %d bytes.",
				 MAX_ORIGIN_SIZE);
	TRY(dataflow_value(chain->dataflow, origin->time, origin->thread, origin->place,
			   &origin->value));
	chain->value = origin->value;
	TRY(timeline_threads_at(chain->dataflow->timeline, origin->time, &threads));
	vector_for_each(each, &threads) {
		if (each->thread == origin->thread)
			chain->number = each->number;
	}
	return NULL;
}

struct bkt_error *dataflow_origin(struct dataflow *dataflow, uint32_t thread, uint64_t time,
				  struct place place, size_t max_steps, struct origin *ret)
{
	struct chain chain = { dataflow, ret };

	*ret = (struct origin){
		.end = ORIGIN_LIMIT, .place = place, .thread = thread, .time = time
	};
	TRY(start_chain(&chain));
	/* A chain cannot be taken up again from between an instruction and a signal. */
	while (!chain.is_over && (ret->steps.count < max_steps || chain.precedes_signal)) {
		TRY(observer_progress(dataflow->trace->observer, "Following the value",
				      ret->steps.count, 0));

		struct bkt_error *error = ret->place.kind == PLACE_MEMORY ? follow_memory(&chain)
									  : follow_register(&chain);
		if (error && error->code != BKT_ERROR_NOT_FOUND)
			return error;

		struct bkt_error *failure =
			error ? end_with(&chain, ORIGIN_LOSS, error->message) : NULL;
		error_free(error);
		TRY(failure);
	}
	return NULL;
}
