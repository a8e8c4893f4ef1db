#include "src/target/dataflow/dataflow_private.h"

#include <inttypes.h>

static struct bkt_error *read_entry(struct dataflow *dataflow, uint32_t thread, uint64_t number,
				    struct entry *ret)
{
	const struct trace_thread *record = trace_find_thread(dataflow->trace, thread);

	if (!record)
		return error_new(BKT_ERROR_NOT_FOUND, "thread %" PRIu32 " has no history", thread);
	return cursor_read((struct cursor){ record->history, number }, ret);
}

static struct bkt_error *describe(struct dataflow *dataflow, uint64_t time, uint32_t thread,
				  uint64_t number, struct instant *ret)
{
	struct entry entry;

	TRY(read_entry(dataflow, thread, number, &entry));
	*ret = (struct instant){
		time, thread, number, entry.address, entry.mapping, entry.function
	};
	return NULL;
}

struct bkt_error *dataflow_instant_at(struct dataflow *dataflow, uint64_t time, struct instant *ret)
{
	struct turn turn;

	TRY(values_turn_at(dataflow->trace->values, time, &turn));
	return describe(dataflow, time, turn.thread, turn.number + (time - turn.start), ret);
}

struct bkt_error *dataflow_instant_of(struct dataflow *dataflow, uint32_t thread, uint64_t number,
				      struct instant *ret)
{
	uint64_t time;

	TRY(values_time_of(dataflow->trace->values, thread, number, &time));
	return describe(dataflow, time, thread, number, ret);
}

struct bkt_error *dataflow_last_instant(struct dataflow *dataflow, uint32_t thread, uint64_t time,
					struct instant *ret)
{
	AUTO_VECTOR thread_position_vector threads = { 0 };

	TRY(dataflow_instant_at(dataflow, time - 1, ret));
	if (ret->thread == thread)
		return NULL;
	TRY(values_threads_at(dataflow->trace->values, time, &threads));
	vector_for_each(each, &threads) {
		if (each->thread == thread)
			error_free(dataflow_instant_of(dataflow, thread, each->number - 1, ret));
	}
	ret->time = time - 1;
	return NULL;
}

struct bkt_error *dataflow_decode(struct dataflow *dataflow, const struct instant *at,
				  struct decoded_insn *ret)
{
	struct entry entry;

	TRY(read_entry(dataflow, at->thread, at->number, &entry));
	decode_insn(entry.code, entry.kind == ENTRY_INSN ? entry.size : 0, entry.address, ret);
	return NULL;
}

struct bkt_error *dataflow_borrow_replayer(struct dataflow *dataflow, struct replayer **ret)
{
	TRY(timeline_need_replayer(dataflow->timeline));
	dataflow->timeline->has_sought = false;
	*ret = dataflow->timeline->replayer;
	return NULL;
}

struct bkt_error *dataflow_base_before(struct dataflow *dataflow, uint64_t time, size_t *ret)
{
	struct values *values = dataflow->trace->values;

	for (*ret = values_checkpoint_before(values, time); *ret > 0; --*ret) {
		const struct checkpoint *checkpoint;

		TRY(values_checkpoint(values, *ret, &checkpoint));
		if (checkpoint->is_base)
			break;
	}
	return NULL;
}

static struct bkt_error *look_at(struct dataflow *dataflow, uint64_t time)
{
	const char *loss;

	TRY(timeline_look_at(dataflow->timeline, time, &loss));
	return loss ? error_new(BKT_ERROR_NOT_FOUND, "%s", loss) : NULL;
}

struct bkt_error *dataflow_registers(struct dataflow *dataflow, uint64_t time, uint32_t thread,
				     struct registers *ret)
{
	struct full_registers registers;

	TRY(look_at(dataflow, time));
	TRY(replayer_registers(dataflow->timeline->replayer, thread, &registers));
	*ret = registers.general;
	return NULL;
}

struct bkt_error *dataflow_thread_values(struct dataflow *dataflow, uint64_t time, uint32_t thread,
					 struct thread_values *ret)
{
	TRY(dataflow_registers(dataflow, time, thread, &ret->general));
	return replayer_vectors(dataflow->timeline->replayer, thread, &ret->vector);
}

struct bkt_error *dataflow_read(struct dataflow *dataflow, uint64_t time, uint64_t address,
				void *buffer, size_t size)
{
	TRY(look_at(dataflow, time));

	size_t done = replayer_read_memory(dataflow->timeline->replayer, address, buffer, size);
	if (done < size && replayer_is_foreign(dataflow->timeline->replayer, address + done, 1))
		return error_new(BKT_ERROR_NOT_FOUND,
				 "others can write 0x%" PRIx64
				 ", and the program had not accessed it lately",
				 address + done);
	if (done < size)
		return error_new(BKT_ERROR_NOT_FOUND, "the recording has no memory at 0x%" PRIx64,
				 address + done);
	return NULL;
}

struct bkt_error *dataflow_value(struct dataflow *dataflow, uint64_t time, uint32_t thread,
				 struct place place, uint64_t *ret)
{
	struct thread_values values;

	*ret = 0;
	if (place.kind == PLACE_MEMORY)
		return dataflow_read(dataflow, time, place.address, ret,
				     MIN(place.size, sizeof(*ret)));
	TRY(dataflow_thread_values(dataflow, time, thread, &values));
	*ret = register_value(&values, place);
	return NULL;
}

struct bkt_error *dataflow_is_foreign(struct dataflow *dataflow, uint64_t time, uint64_t address,
				      uint64_t size, bool *ret)
{
	const char *loss;

	TRY(timeline_look_at(dataflow->timeline, time, &loss));
	*ret = !loss && replayer_is_foreign(dataflow->timeline->replayer, address, size);
	return NULL;
}

struct bkt_error *dataflow_place_is_foreign(struct dataflow *dataflow, uint64_t time,
					    struct place place, bool *ret)
{
	*ret = false;
	if (place.kind != PLACE_MEMORY)
		return NULL;
	return dataflow_is_foreign(dataflow, time, place.address, place.size, ret);
}

struct bkt_error *dataflow_input(struct dataflow *dataflow, const struct instant *at,
				 struct place place, uint64_t *ret)
{
	bool is_foreign;

	/* A replay learns what such memory holds from the read itself. */
	TRY(dataflow_place_is_foreign(dataflow, at->time, place, &is_foreign));
	return dataflow_value(dataflow, at->time + is_foreign, at->thread, place, ret);
}

struct bkt_error *dataflow_region(struct dataflow *dataflow, uint64_t time, uint64_t address,
				  struct memory_region *ret)
{
	size_t count;

	TRY(look_at(dataflow, time));

	const struct memory_region *regions =
		replayer_regions(dataflow->timeline->replayer, &count);
	*ret = (struct memory_region){ 0 };
	for (size_t i = 0; i < count; i++) {
		if (address >= regions[i].start && address < regions[i].end)
			*ret = regions[i];
	}
	return NULL;
}
