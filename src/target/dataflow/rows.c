#include "src/target/dataflow/rows.h"

#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/dataflow_private.h"

enum {
	MAX_BLOCKS_IN_PAGE = 100,
	COMPARED_SIZE = 4096,
};

static bool is_same_line(const struct source_place *left, const struct source_place *right)
{
	return left->line == right->line && strcmp(left->function, right->function) == 0 &&
	       strcmp(left->file ?: "", right->file ?: "") == 0;
}

/* The inputs of a computation, and a write of only some bytes, need a row of their own. */
static bool can_fold(const struct origin *origin, const struct origin_row *later,
		     const struct origin_row *row)
{
	if (row->step.is_partial || (row->step.kind == ORIGIN_MAKE && origin->input_count))
		return false;
	return later->step.at.thread == row->step.at.thread &&
	       is_same_line(&later->site.shown, &row->site.shown);
}

struct bkt_error *origin_rows(struct trace *trace, const struct origin *origin,
			      origin_row_vector *ret)
{
	vector_for_each(step, &origin->steps) {
		struct origin_row row = { *step };

		TRY(site_at(trace, step->at.thread, step->at.number, &row.site));
		if (!ret->count || !can_fold(origin, vector_last(ret), &row)) {
			TRY(vector_push(ret, row));
			continue;
		}

		struct origin_step *folded = &vector_last(ret)->step;
		folded->from = step->from;
		folded->kind = MAX(folded->kind, step->kind);
	}
	return NULL;
}

void write_page_deinit(struct write_page *page)
{
	vector_deinit(&page->rows);
}

/* Unmapped memory is no error here. */
static struct bkt_error *read_if_known(struct dataflow *dataflow, uint64_t time, uint64_t address,
				       void *buffer, size_t size, bool *is_known)
{
	struct bkt_error *error = dataflow_read(dataflow, time, address, buffer, size);

	*is_known = !error;
	if (error && error->code != BKT_ERROR_NOT_FOUND)
		return error;
	error_free(error);
	return NULL;
}

static struct bkt_error *describe_write(struct dataflow *dataflow, const struct write *write,
					uint64_t address, uint64_t size, struct write_row *ret)
{
	bool is_call = write->kind == WRITE_SYSCALL || write->kind == WRITE_MAPPING ||
		       write->kind == WRITE_MOVE;
	uint64_t time = write->at.time;

	*ret = (struct write_row){ ROW_WRITE,          time,        write->at, .write = write->kind,
				   .address = address, .size = size };
	ret->cause = is_call ? recorded_syscall_name(write->syscall) : NULL;
	if (size > MAX_ORIGIN_SIZE) {
		ret->address = MAX(address, write->address);
		ret->size = MIN(MIN(address + size, write->address + write->size) - ret->address,
				(uint64_t)MAX_SHOWN_BYTES);
	}
	TRY(dataflow_is_foreign(dataflow, time, ret->address, ret->size, &ret->is_foreign));
	if (!ret->is_foreign)
		TRY(read_if_known(dataflow, time, ret->address, ret->old.bytes, ret->size,
				  &ret->old.is_known));
	TRY(read_if_known(dataflow, time + 1, ret->address, ret->new.bytes, ret->size,
			  &ret->new.is_known));
	return site_at(dataflow->trace, write->at.thread, write->at.number, &ret->site);
}

static struct bkt_error *add_call(struct dataflow *dataflow, struct write_page *page,
				  enum write_row_kind kind, const struct heap_block *block,
				  const struct heap_call *call)
{
	struct write_row row = { kind,
				 call->at.time,
				 call->at,
				 .cause = call->function,
				 .address = block->address,
				 .size = block->size };

	/* What the allocator writes comes before the block is the program's. */
	if (kind == ROW_ALLOCATION)
		row.time = block->allocated_time - 1;
	if (!call->function || row.time < page->start || row.time >= page->end)
		return NULL;
	TRY(dataflow_instant_at(dataflow, row.time, &row.at));
	TRY(site_at(dataflow->trace, call->at.thread, call->at.number, &row.site));
	return vector_push(&page->rows, row);
}

static struct bkt_error *add_blocks(struct dataflow *dataflow, uint64_t address,
				    struct write_page *page)
{
	TRY(dataflow_heap_block(dataflow, address, page->end, &page->block));

	struct heap_block block = page->block;
	for (size_t i = 0; i < MAX_BLOCKS_IN_PAGE && block.allocation.function; i++) {
		TRY(add_call(dataflow, page, ROW_ALLOCATION, &block, &block.allocation));
		TRY(add_call(dataflow, page, ROW_RELEASE, &block, &block.release));
		TRY(add_call(dataflow, page, ROW_RELEASE, &block, &block.second_release));
		if (block.allocation.at.time <= page->start)
			break;
		/* realloc() frees the block before, and mmap has returned by the next time. */
		TRY(dataflow_heap_block(dataflow, address,
					MIN(block.allocation.at.time + 1, block.allocated_time - 1),
					&block));
	}
	return NULL;
}

static int compare_rows(const void *a, const void *b)
{
	const struct write_row *left = a;
	const struct write_row *right = b;

	return compare_numbers(left->time, right->time) ?: compare_numbers(left->kind, right->kind);
}

struct bkt_error *dataflow_write_page(struct dataflow *dataflow, uint64_t address, uint64_t size,
				      uint64_t time, enum direction direction, uint64_t count,
				      struct write_page *ret)
{
	bool is_forward = direction == FORWARD;
	uint64_t limit = is_forward ? timeline_end(dataflow->timeline) : 0;
	uint64_t *edge = is_forward ? &ret->end : &ret->start;

	*ret = (struct write_page){ .start = time, .end = time };
	TRY(dataflow_track_heap(dataflow));
	while (ret->rows.count < count && !ret->is_last && !ret->loss.reason) {
		struct write_row row;
		struct write write;

		TRY(dataflow_find_write(dataflow, address, size, direction, MIN(*edge, limit),
					MAX(*edge, limit), &write));
		ret->loss = write.loss;
		ret->is_last = !write.kind && !write.loss.reason;
		if (!write.kind) {
			*edge = ret->is_last ? limit
				: is_forward ? write.loss.end
					     : write.loss.start;
			continue;
		}
		*edge = write.at.time + is_forward;
		TRY(describe_write(dataflow, &write, address, size, &row));
		TRY(vector_push(&ret->rows, row));
		ret->is_foreign |= row.is_foreign;
	}
	if (!ret->is_foreign)
		TRY(dataflow_is_foreign(dataflow, ret->end, address, size, &ret->is_foreign));
	TRY(add_blocks(dataflow, address, ret));
	vector_sort(&ret->rows, compare_rows);
	return NULL;
}

/* A hash of the bytes, and of which are known. */
static struct bkt_error *hash_memory(struct dataflow *dataflow, uint64_t time, uint64_t address,
				     uint64_t size, uint64_t *ret)
{
	*ret = 0;
	for (uint64_t done = 0; done < size; done += COMPARED_SIZE) {
		uint8_t bytes[COMPARED_SIZE];
		size_t part = MIN(size - done, sizeof(bytes));
		bool is_known;

		TRY(read_if_known(dataflow, time, address + done, bytes, part, &is_known));
		*ret = hash_bytes(bytes, is_known ? part : 0, *ret);
	}
	return NULL;
}

struct bkt_error *dataflow_last_change(struct dataflow *dataflow, uint64_t address, uint64_t size,
				       uint64_t time, struct write_row *ret)
{
	uint64_t present;
	struct write write;

	*ret = (struct write_row){ 0 };
	TRY(hash_memory(dataflow, time, address, size, &present));
	for (uint64_t old = present; old == present; time = write.at.time) {
		TRY(dataflow_last_write(dataflow, address, size, time, &write));
		if (write.is_foreign)
			return error_new(BKT_ERROR_NOT_FOUND, "The last change is not known: %s.",
					 FOREIGN_REASON);
		if (write.loss.reason)
			return error_new(BKT_ERROR_NOT_FOUND,
					 "The search has come to a part without values: %s.",
					 write.loss.reason);
		if (!write.kind || write.kind == WRITE_EXEC)
			return NULL;
		TRY(hash_memory(dataflow, write.at.time, address, size, &old));
	}
	return describe_write(dataflow, &write, address, size, ret);
}

struct bkt_error *dataflow_last_register_change(struct dataflow *dataflow, uint32_t thread,
						struct place place, uint64_t time,
						struct write_row *ret)
{
	*ret = (struct write_row){ .size = place.size, .old.is_known = true, .new.is_known = true };
	for (;;) {
		CLEANUP(origin_deinit) struct origin origin = { 0 };
		uint64_t old;

		TRY(dataflow_origin(dataflow, thread, time, place, 1, &origin));
		if (!origin.steps.count && origin.detail)
			return error_new(BKT_ERROR_NOT_FOUND, "The search cannot go on: %s.",
					 origin.detail);
		if (!origin.steps.count || origin.steps.items->at.thread != thread)
			return NULL;

		struct instant at = origin.steps.items->at;
		time = at.time;
		TRY(dataflow_value(dataflow, time, thread, place, &old));
		if (old == origin.value && origin.end != ORIGIN_ALLOCATION)
			continue;
		ret->at = at;
		memcpy(ret->old.bytes, &old, place.size);
		memcpy(ret->new.bytes, &origin.value, place.size);
		ret->old.is_known = old != origin.value;
		return site_at(dataflow->trace, thread, at.number, &ret->site);
	}
}
