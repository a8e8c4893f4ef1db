/*
 * The replayer's watchpoints find what instructions write, and what events change. The log adds the
 * events that wrote what was there already, and tells what each one was.
 */
#include "src/target/dataflow/writes.h"

#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/dataflow_private.h"

struct write_search {
	struct dataflow *dataflow;
	struct watchpoint watch;
	enum direction direction;
};

static bool overlaps(const struct write_search *search, uint64_t address, uint64_t size)
{
	return size && (address - search->watch.address < search->watch.size ||
			search->watch.address - address < size);
}

static const struct change *nearest_change(const struct write_search *search,
					   const struct interval_changes *changes, uint64_t start,
					   uint64_t end, bool must_be_certain)
{
	size_t low = vector_partition(each, &changes->writes, each->time <= start);
	size_t high = vector_partition(each, &changes->writes, each->time <= end);

	for (size_t done = 0; low + done < high; done++) {
		size_t index = search->direction == FORWARD ? low + done : high - 1 - done;
		const struct change *change = &changes->writes.items[index];

		if ((change->is_certain || !must_be_certain) &&
		    overlaps(search, change->address, change->size))
			return change;
	}
	return NULL;
}

/* Among those that follow the instructions at times START up to END. */
static struct bkt_error *find_change(const struct write_search *search, uint64_t start,
				     uint64_t end, bool must_be_certain, struct write *ret)
{
	const struct values *values = search->dataflow->trace->values;
	size_t first = values_checkpoint_before(values, start);
	size_t last = values_checkpoint_before(values, end);

	for (size_t done = 0; start < end && done <= last - first; done++) {
		const struct interval_changes *changes;

		TRY(changes_in(search->dataflow,
			       search->direction == FORWARD ? first + done : last - done,
			       &changes));

		const struct change *change =
			nearest_change(search, changes, start, end, must_be_certain);
		if (!change)
			continue;
		*ret = (struct write){ change->kind, .address = change->address,
				       .size = change->size, .syscall = change->syscall,
				       .moved_from = change->moved_from };
		return dataflow_last_instant(search->dataflow, change->thread, change->time,
					     &ret->at);
	}
	return NULL;
}

static bool writes_watched_byte(const struct write_search *search, struct extent_mask extent)
{
	if (extent.selected == UINT64_MAX)
		return overlaps(search, extent.start, extent.size);
	for (uint64_t address = extent.start; address - extent.start < extent.size; address++) {
		if (extent_mask_has(&extent, address) && overlaps(search, address, 1))
			return true;
	}
	return false;
}

/* Leaves out the bytes at either end that a mask has kept it from. */
static struct extent_mask trim(struct extent_mask extent)
{
	while (extent.size && !extent_mask_has(&extent, extent.start + extent.size - 1))
		extent.size--;
	for (; extent.size && !(extent.selected & 1); extent.selected >>= 1) {
		extent.start++;
		extent.size--;
	}
	return extent;
}

/* Whether its operand does not tell which bytes it writes: a scatter, or bts and its kin. */
static bool writes_elsewhere(const struct decoded_insn *insn, const ZydisDecodedOperand *operand)
{
	return operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB ||
	       (insn->info.meta.category == ZYDIS_CATEGORY_BITBYTE &&
		insn->info.operand_count > 1 &&
		insn->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		insn->operands[1].visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT);
}

/* *RET stays as it is unless the instruction at HIT writes one of the bytes. */
static struct bkt_error *check_insn(const struct write_search *search, const struct watch_hit *hit,
				    struct write *ret)
{
	struct thread_values values;
	struct decoded_insn insn;
	struct instant at;

	TRY(dataflow_instant_at(search->dataflow, hit->before, &at));
	if (at.thread != hit->thread)
		return NULL;
	TRY(dataflow_decode(search->dataflow, &at, &insn));
	TRY(dataflow_thread_values(search->dataflow, at.time, at.thread, &values));
	for (size_t i = 0; i < insn.info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &insn.operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || !operand_is_written(operand))
			continue;

		struct extent_mask extent = { hit->address, 1, UINT64_MAX };
		if (!writes_elsewhere(&insn, operand)) {
			extent = operand_extent(&insn, operand, &values.general);
			extent.selected = insn_selected_bytes(&insn, &values);
		}
		if (!writes_watched_byte(search, extent))
			continue;
		extent = trim(extent);
		*ret = (struct write){ WRITE_INSN, at, extent.start, extent.size };
	}
	return NULL;
}

/* What an interrupted rep instruction has done so far is an event, after some other instruction. */
static struct bkt_error *check_unfinished(const struct write_search *search,
					  const struct watch_hit *hit, struct write *ret)
{
	struct dataflow *dataflow = search->dataflow;
	struct decoded_insn insn;
	struct instant at;

	TRY(dataflow_instant_at(dataflow, hit->before, &at));
	TRY(dataflow_decode(dataflow, &at, &insn));
	/* Some processors report the bytes that a mask has left out. */
	if (at.thread == hit->thread && insn.info.operand_count && insn.info.avx.vector_length &&
	    operand_is_memory(&insn.operands[0]))
		return NULL;

	TRY(dataflow_last_instant(dataflow, hit->thread, hit->after, &at));
	*ret = (struct write){ WRITE_INSN, at, search->watch.address, search->watch.size,
			       .is_unfinished = true };
	TRY(dataflow_instant_of(dataflow, at.thread, at.number + 1, &at));
	TRY(dataflow_decode(dataflow, &at, &insn));
	if (insn_has_rep(&insn))
		ret->at = at;
	ret->at.time = hit->before;
	return NULL;
}

static struct bkt_error *describe_hit(const struct write_search *search,
				      const struct watch_hit *hit, struct write *ret)
{
	TRY(find_change(search, hit->before, hit->after, true, ret));
	if (!ret->kind)
		TRY(check_insn(search, hit, ret));
	if (!ret->kind)
		TRY(find_change(search, hit->before, hit->after, false, ret));
	return ret->kind ? NULL : check_unfinished(search, hit, ret);
}

/* Between times START and END, in which the process runs one program. */
static struct bkt_error *search_program(const struct write_search *search, uint64_t start,
					uint64_t end, struct write *ret)
{
	bool is_forward = search->direction == FORWARD;

	while (start < end && !ret->kind) {
		struct replayer *replayer;
		struct watch_hit hit;

		TRY(dataflow_borrow_replayer(search->dataflow, &replayer));
		TRY(replayer_find_access(replayer, start, end, search->direction, &search->watch, 1,
					 &hit));

		uint64_t low = hit.found ? hit.before : hit.loss.reason ? hit.loss.start : end;
		uint64_t high = hit.found ? hit.after : hit.loss.reason ? hit.loss.end : start;
		TRY(find_change(search, is_forward ? start : high, is_forward ? low : end, true,
				ret));
		if (ret->kind)
			break;
		if (!hit.found) {
			ret->loss = (struct search_loss){ hit.loss.start, hit.loss.end,
							  hit.loss.reason };
			break;
		}
		TRY(describe_hit(search, &hit, ret));
		start = is_forward ? high : start;
		end = is_forward ? end : low;
	}
	return NULL;
}

struct bkt_error *dataflow_find_write(struct dataflow *dataflow, uint64_t address, uint64_t size,
				      enum direction direction, uint64_t start, uint64_t end,
				      struct write *ret)
{
	struct write_search search = { dataflow, { WATCH_WRITE, address, size }, direction };
	const struct values *values = dataflow->trace->values;
	size_t base;

	*ret = (struct write){ 0 };
	start = MAX(start, values_checkpoint_position(values, 0).time);
	if (start >= end || !size)
		return NULL;

	/* Find the last exec among the times or, going forwards, the first. */
	uint64_t exec_time = 0;
	for (uint64_t time = end; !exec_time || direction == FORWARD; time = exec_time - 1) {
		TRY(dataflow_base_before(dataflow, time, &base));
		if (values_checkpoint_position(values, base).time <= start)
			break;
		exec_time = values_checkpoint_position(values, base).time;
	}
	if (!exec_time)
		return search_program(&search, start, end, ret);

	if (direction == FORWARD)
		TRY(search_program(&search, start, exec_time - 1, ret));
	else
		TRY(search_program(&search, exec_time, end, ret));
	if (ret->kind || ret->loss.reason)
		return NULL;
	*ret = (struct write){ WRITE_EXEC, .address = address, .size = size };
	return dataflow_instant_at(dataflow, exec_time - 1, &ret->at);
}

struct bkt_error *dataflow_last_write(struct dataflow *dataflow, uint64_t address, uint64_t size,
				      uint64_t time, struct write *ret)
{
	*ret = (struct write){ 0 };
	TRY(dataflow_is_foreign(dataflow, time, address, size, &ret->is_foreign));
	if (ret->is_foreign)
		return NULL;
	return dataflow_find_write(dataflow, address, size, BACKWARD, 0, time, ret);
}
