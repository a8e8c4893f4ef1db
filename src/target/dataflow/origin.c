/*
 * Each step finds what last wrote the place that holds the value, and asks where those bytes came
 * from. It then checks that they had the value there, so a wrong model cannot give a wrong chain.
 */
#include "src/target/dataflow/origin.h"

#include "src/target/dataflow/chain.h"
#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/dataflow_private.h"
#include "src/target/dataflow/definition.h"
#include "src/target/dataflow/heap_index.h"

enum {
	MAX_COPY_INSNS = 100 * 1000, /* Between two stores of one call of memcpy(). */
	UCONTEXT_REGISTERS = 40,
};

/* The general registers of a ucontext_t. */
static const uint8_t saved_registers[] = {
	INDEX_R8,     INDEX_R8 + 1, INDEX_R8 + 2, INDEX_R8 + 3, INDEX_R8 + 4, INDEX_R8 + 5,
	INDEX_R8 + 6, INDEX_R8 + 7, INDEX_RDI,    INDEX_RSI,    INDEX_RBP,    INDEX_RBX,
	INDEX_RDX,    INDEX_RAX,    INDEX_RCX,    INDEX_RSP,
};

void origin_deinit(struct origin *origin)
{
	vector_deinit(&origin->steps);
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
		return chain_end_unexplained(chain);

	struct mapping mapping = image_mapping(trace->image, first.mapping);
	bool is_entry =
		mapping.module && module_header(mapping.module).entry + mapping.bias == first.pc;
	return chain_end(chain, is_entry ? ORIGIN_NEVER_WRITTEN : ORIGIN_START, NULL);
}

static struct bkt_error *follow_signal_frame(struct chain *chain, const struct write *write,
					     struct piece piece)
{
	uint64_t offset = chain->origin->place.address + piece.offset - write->address -
			  sizeof(uint64_t) - UCONTEXT_REGISTERS;
	uint64_t slot = offset / sizeof(uint64_t);

	if (slot >= ARRAY_SIZE(saved_registers))
		return chain_make(chain, write, piece, ORIGIN_SIGNAL, NULL);
	piece.size = MIN(piece.size, sizeof(uint64_t) - offset % sizeof(uint64_t));
	TRY(chain_copy(chain, write, piece,
		       place_part(place_in_register(saved_registers[slot]),
				  offset % sizeof(uint64_t), piece.size)));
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
		return chain_make(chain, write, piece, ORIGIN_SYSCALL, call);
	case WRITE_SIGNAL:
		return follow_signal_frame(chain, write, piece);
	case WRITE_MAPPING:
		return chain_make(chain, write, piece, ORIGIN_NEVER_WRITTEN, call);
	case WRITE_ASYNC_IO:
		return chain_end(chain, ORIGIN_UNKNOWN,
				 "an io_uring or AIO request may have written it");
	case WRITE_MOVE:
		return chain_copy(
			chain, write, piece,
			place_in_memory(write->moved_from + (start - write->address), piece.size));
	default:
		return chain_make(chain, write, piece, ORIGIN_OUTSIDE, NULL);
	}
}

static struct bkt_error *follow_memory(struct chain *chain)
{
	struct origin *origin = chain->origin;
	struct write write;
	bool holds;

	TRY(dataflow_last_write(chain->dataflow, origin->place.address, origin->place.size,
				origin->time, &write));
	if (write.is_foreign)
		return chain_end(chain, ORIGIN_UNKNOWN, FOREIGN_REASON);
	if (write.loss.reason)
		return chain_end(chain, ORIGIN_LOSS, write.loss.reason);
	if (write.kind == WRITE_NONE || write.kind == WRITE_EXEC)
		return end_at_start(chain);
	if (write.kind != WRITE_INSN)
		return follow_event(chain, &write);

	const struct allocator_probe *probe =
		allocators_probe_at(heap_index_allocators(chain->dataflow->heap), write.at.pc);
	if (probe && probe->role == PROBE_STORE && write.address == origin->place.address)
		return chain_make(chain, &write, chain_whole_piece(chain), ORIGIN_ALLOCATION,
				  probe->allocator->name);
	TRY(chain_follow_insn(chain, write, &holds));
	return holds ? NULL : chain_end_unexplained(chain);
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
		return chain_make(chain, &(struct write){ .at = clone }, chain_whole_piece(chain),
				  ORIGIN_SYSCALL, "clone");
	return chain_copy(chain, &(struct write){ .at = clone }, chain_whole_piece(chain), place);
}

static struct bkt_error *follow_signal_return(struct chain *chain, const struct write *write)
{
	struct place place = chain->origin->place;
	const uint8_t *slot = memchr(saved_registers, place.index, sizeof(saved_registers));
	struct registers registers;

	if (place.kind == PLACE_VECTOR)
		return chain_make(chain, write, chain_whole_piece(chain), ORIGIN_UNKNOWN,
				  "a signal handler has changed the saved vector registers");
	TRY(dataflow_registers(chain->dataflow, write->at.time, write->at.thread, &registers));
	return chain_copy(chain, write, chain_whole_piece(chain),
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
		return *holds ? chain_end(chain, ORIGIN_LOSS, "the history has a gap") : NULL;

	struct bkt_error *error = dataflow_instant_of(chain->dataflow, chain->origin->thread,
						      definition->number, &write.at);
	if (error && error->code == BKT_ERROR_NOT_FOUND) {
		error_free(error);
		return *holds ? chain_end(chain, ORIGIN_START, NULL) : NULL;
	}
	TRY(error);
	if (definition->kind == DEFINITION_START)
		return follow_thread_start(chain, &write.at, holds);
	if (definition->kind == DEFINITION_INSN)
		return chain_follow_insn(chain, write, holds);

	TRY(chain_check_after(chain, &write.at, chain_whole_piece(chain), holds));
	if (!*holds)
		return NULL;
	if (definition->kind == DEFINITION_SIGNAL_RETURN)
		return follow_signal_return(chain, &write);
	if (definition->kind == DEFINITION_SIGNAL)
		return chain_make(chain, &write, chain_whole_piece(chain), ORIGIN_SIGNAL, NULL);
	return chain_make(chain, &write, chain_whole_piece(chain), ORIGIN_ALLOCATION,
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
		TRY(dataflow_input(chain->dataflow, &write.at, target, &value));
	if (!target.kind || value != chain->value)
		return chain_end(chain, ORIGIN_UNKNOWN, "no indirect branch has led there");
	return chain_copy(chain, &write, chain_whole_piece(chain), target);
}

/* A rep instruction that has not ended is in no history yet, but has moved its registers on. */
static struct bkt_error *end_at_changed_register(struct chain *chain)
{
	struct decoded_insn insn;
	struct instant at;
	struct bkt_error *unknown =
		dataflow_instant_of(chain->dataflow, chain->origin->thread, chain->number, &at)
			?: dataflow_decode(chain->dataflow, &at, &insn);
	bool is_repeating = !unknown && insn_has_rep(&insn);

	error_free(unknown);
	if (is_repeating)
		return chain_end(chain, ORIGIN_UNKNOWN,
				 "an interrupted rep instruction has changed it");
	return chain_end_unexplained(chain);
}

static struct bkt_error *follow_register(struct chain *chain)
{
	struct origin *origin = chain->origin;
	struct definition_search search = { origin->thread, chain->number, chain->precedes_signal,
					    origin->place, !chain->distrusts_saves };
	struct definition definition;
	bool holds;

	if (place_is_stack_pointer(origin->place))
		return chain_end(chain, ORIGIN_STACK_ADDRESS, NULL);
	if (origin->place.kind == PLACE_REGISTER && origin->place.index == INDEX_RIP)
		return follow_pc(chain);
	TRY(find_definition(chain->dataflow, &search, &definition));
	TRY(follow_definition(chain, &definition, &holds));
	if (!holds && !definition.has_trusted)
		return end_at_changed_register(chain);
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

static struct bkt_error *take_step(struct chain *chain)
{
	struct origin *origin = chain->origin;

	TRY(observer_progress(chain->dataflow->trace->observer, "Following the value",
			      origin->steps.count, 0));

	struct bkt_error *error =
		origin->place.kind == PLACE_MEMORY ? follow_memory(chain) : follow_register(chain);
	if (!error || error->code != BKT_ERROR_NOT_FOUND)
		return error;

	struct bkt_error *failure = chain_end(chain, ORIGIN_LOSS, error->message);
	error_free(error);
	return failure;
}

/* Whether the last two steps are a load and a store that copied memory. */
static bool ends_with_copy(const struct origin *origin)
{
	if (origin->steps.count < 2)
		return false;

	const struct origin_step *load = vector_last(&origin->steps);
	const struct origin_step *store = load - 1;
	return store->kind == ORIGIN_COPY && store->to.kind == PLACE_MEMORY &&
	       load->kind == ORIGIN_COPY && load->from.kind == PLACE_MEMORY &&
	       load->to.kind != PLACE_MEMORY && load->to.size == store->to.size;
}

/* *RET becomes the first two steps of REST, if the function of STORE has just written it too. */
static struct bkt_error *follow_rest(struct dataflow *dataflow, const struct origin_step *store,
				     struct place rest, struct origin *ret)
{
	struct chain chain = { dataflow, ret };
	uint64_t time = store->at.time;
	struct write write;

	*ret = (struct origin){ .place = rest, .thread = store->at.thread, .time = time };
	TRY(dataflow_find_write(dataflow, rest.address, rest.size, BACKWARD,
				time - MIN(time, (uint64_t)MAX_COPY_INSNS), time, &write));
	if (write.kind != WRITE_INSN || write.at.function != store->at.function)
		return NULL;
	TRY(start_chain(&chain));
	while (!chain.is_over && ret->steps.count < 2)
		TRY(take_step(&chain));
	return NULL;
}

/*
 * memcpy() may copy a value in two pieces. If the last two steps copied one piece of WHOLE, and the
 * other came from beside it, they become steps of all of it.
 */
static struct bkt_error *rejoin(struct chain *chain, struct origin_input whole)
{
	CLEANUP(origin_deinit) struct origin other = { 0 };
	struct origin *origin = chain->origin;
	struct origin_step *load = vector_last(&origin->steps);
	struct origin_step *store = load - 1;
	uint64_t offset = store->to.address - whole.place.address;
	uint64_t distance = load->from.address - store->to.address;
	struct place rest = place_in_memory(whole.place.address + (offset ? 0 : store->to.size),
					    whole.place.size - store->to.size);

	if (offset && offset != rest.size)
		return NULL;
	TRY(follow_rest(chain->dataflow, store, rest, &other));
	if (!ends_with_copy(&other) || other.place.size != rest.size ||
	    other.place.address != rest.address + distance)
		return NULL;

	/* What was loaded later must have been there at the first load. */
	struct place later = other.time > origin->time ? other.place : origin->place;
	struct write write;
	TRY(dataflow_find_write(chain->dataflow, later.address, later.size, BACKWARD,
				MIN(other.time, origin->time), MAX(other.time, origin->time),
				&write));
	if (write.kind || write.loss.reason || chain->is_over)
		return NULL;

	store->to = whole.place;
	store->value = chain->value = whole.value;
	store->is_partial = false;
	load->from = origin->place =
		place_in_memory(whole.place.address + distance, whole.place.size);
	origin->time = MIN(other.time, origin->time);
	return NULL;
}

struct bkt_error *dataflow_origin(struct dataflow *dataflow, uint32_t thread, uint64_t time,
				  struct place place, size_t max_steps, struct origin *ret)
{
	struct chain chain = { dataflow, ret };
	struct origin_input in_memory = { 0 };

	*ret = (struct origin){
		.end = ORIGIN_LIMIT, .place = place, .thread = thread, .time = time
	};
	TRY(start_chain(&chain));
	/* A chain cannot be taken up again from between an instruction and a signal. */
	while (!chain.is_over && (ret->steps.count < max_steps || chain.precedes_signal)) {
		size_t count = ret->steps.count;

		if (ret->place.kind == PLACE_MEMORY)
			in_memory = (struct origin_input){ ret->place, chain.value };
		TRY(take_step(&chain));
		if (ret->steps.count > count && ends_with_copy(ret) &&
		    vector_last(&ret->steps)[-1].is_partial)
			TRY(rejoin(&chain, in_memory));
	}
	return NULL;
}
