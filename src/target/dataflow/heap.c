#include "src/target/dataflow/heap.h"

#include <elf.h>

#include "src/target/dataflow/changes.h"
#include "src/target/dataflow/dataflow_private.h"
#include "src/target/dataflow/heap_index.h"

struct block_search {
	struct dataflow *dataflow;
	uint64_t address;
	uint64_t time;
	struct heap_block *block; /* Its instants have only their times so far. */
	uint64_t unseen_time;     /* Of the last allocation whose result is not known, or 0. */
	bool is_mapped;           /* By the program itself. */
	bool is_reused;           /* What is freed at its address now is another block. */
	/* The last call that was given it, while that may pass it on to another. */
	struct probe_hit wrapper;
	bool is_in_wrapper;
};

static void set_block(struct block_search *search, uint64_t address, uint64_t size,
		      struct heap_call allocation, uint64_t time)
{
	*search->block = (struct heap_block){ address, size, allocation, time };
	search->is_mapped = search->is_reused = search->is_in_wrapper = false;
}

static void add_release(struct heap_block *block, const char *function, uint64_t time)
{
	struct heap_call *call = block->release.function ? &block->second_release : &block->release;

	if (!call->function)
		*call = (struct heap_call){ function, { time } };
}

static void see_release(struct block_search *search, const struct heap_event *event)
{
	struct heap_block *block = search->block;
	const struct probe_hit *call = event->call;

	if (event->kind != HEAP_RELEASING) {
		search->is_in_wrapper = false;
		if (event->kind == HEAP_KEPT && block->release.at.time == call->time)
			block->release = (struct heap_call){ 0 };
		return;
	}
	if (!search->is_in_wrapper || call->thread != search->wrapper.thread ||
	    call->probe == search->wrapper.probe || call->sp > search->wrapper.sp)
		add_release(block, event->allocator->name, event->time);
	search->wrapper = *call;
	search->is_in_wrapper = event->allocator->is_wrapper;
}

static void see_event(void *context, const struct heap_event *event)
{
	struct block_search *search = context;
	struct heap_block *block = search->block;

	if (event->time > search->time || event->time < block->allocated_time)
		return;
	if (event->kind == HEAP_UNSEEN) {
		search->unseen_time = MAX(search->unseen_time, event->time);
	} else if (event->kind != HEAP_ALLOCATED) {
		if (event->address == block->address && !search->is_reused && !search->is_mapped)
			see_release(search, event);
	} else if (search->address - event->address < MAX(event->size, 1)) {
		set_block(search, event->address, event->size,
			  (struct heap_call){ event->allocator->name, { event->call->time } },
			  event->time);
	} else if (event->address == block->address) {
		search->is_reused = true;
	}
}

static struct bkt_error *see_mappings(struct block_search *search, size_t interval)
{
	const struct interval_changes *changes;
	struct heap_block *block = search->block;

	TRY(changes_in(search->dataflow, interval, &changes));
	vector_for_each(each, &changes->calls) {
		const struct syscall_event *call = &each->call;
		const char *name = recorded_syscall_name(call->number);
		bool moves = syscall_is(call->number, "mremap");
		uint64_t size = call->args[moves ? 2 : 1];

		if (each->time > search->time || each->time <= block->allocated_time)
			continue;
		if ((moves || syscall_is(call->number, "munmap")) && search->is_mapped &&
		    !block->release.function && search->address - call->args[0] < call->args[1])
			add_release(block, name, each->time - 1);
		if ((moves || syscall_is(call->number, "mmap")) &&
		    search->address - (uint64_t)call->result < size) {
			set_block(search, call->result, size,
				  (struct heap_call){ name, { each->time - 1 } }, each->time);
			search->is_mapped = true;
		}
	}
	return NULL;
}

static uint64_t visit_end(const struct block_search *search, size_t interval, uint64_t address)
{
	return heap_index_visit_end(search->dataflow->heap, interval, address, search->time);
}

static struct bkt_error *visit(struct block_search *search, size_t interval, uint64_t end,
			       struct search_loss *loss)
{
	return heap_index_visit(search->dataflow->heap, interval, end,
				&(struct heap_visitor){ see_event, search }, loss);
}

static bool has_logged_loss(struct values *values, size_t interval)
{
	for (size_t i = 0; i < values_loss_count(values); i++) {
		if (values_loss(values, i).interval == interval)
			return true;
	}
	return false;
}

/* No block is allocated where there is no memory, and most wild pointers lead to none. */
static bool was_never_mapped(struct block_search *search, size_t interval)
{
	struct values *values = search->dataflow->trace->values;
	const struct interval_changes *changes;
	const struct checkpoint *first;

	/* A replay will come upon any damage, and say what it is. */
	struct bkt_error *error = changes_in(search->dataflow, interval, &changes)
					  ?: values_checkpoint(values, interval, &first);
	if (error) {
		error_free(error);
		return false;
	}
	vector_for_each(region, &first->regions) {
		if (search->address >= region->start && search->address < region->end)
			return false;
	}
	vector_for_each(change, &changes->writes) {
		if (search->address - change->address < change->size)
			return false;
	}
	return !has_logged_loss(values, interval);
}

/* Looks for the last allocation in INTERVAL, and for its releases there. */
static struct bkt_error *find_allocation(struct block_search *search, size_t interval,
					 struct search_loss *loss)
{
	struct heap_visitor visitor = { see_event, search };
	struct heap_index *index = search->dataflow->heap;
	struct heap_block *block = search->block;
	uint64_t end = visit_end(search, interval, search->address);

	if (was_never_mapped(search, interval))
		return NULL;
	TRY(visit(search, interval, end, loss));
	/* A release touches only the start of its block. */
	if (!loss->reason && block->allocation.function &&
	    visit_end(search, interval, block->address) > end)
		TRY(visit(search, interval, visit_end(search, interval, block->address), loss));
	if (loss->reason)
		return NULL;
	TRY(see_mappings(search, interval));

	uint64_t found_time = block->allocated_time;
	TRY(heap_index_visit_ends(index, interval, search->address, found_time, &visitor, loss));
	if (loss->reason || block->allocated_time == found_time)
		return NULL;
	return visit(search, interval, visit_end(search, interval, block->address), loss);
}

static struct bkt_error *find_block(struct block_search *search, size_t first,
				    struct search_loss *loss)
{
	struct trace *trace = search->dataflow->trace;
	size_t last = values_checkpoint_before(trace->values, search->time);
	struct heap_block *block = search->block;
	size_t interval = last + 1;

	while (interval > first && !block->allocation.function && !loss->reason) {
		TRY(observer_progress(trace->observer, "Searching", last + 1 - interval,
				      last + 1 - first));
		TRY(find_allocation(search, --interval, loss));
	}
	while (++interval <= last && block->allocation.function && !loss->reason &&
	       !block->second_release.function && !search->is_reused) {
		if (search->is_mapped)
			TRY(see_mappings(search, interval));
		else
			TRY(visit(search, interval, visit_end(search, interval, block->address),
				  loss));
	}
	return NULL;
}

static bool is_in_module(const struct trace *trace, uint64_t address)
{
	vector_for_each(range, &trace->space.ranges) {
		struct mapping mapping = image_mapping(trace->image, range->mapping);

		if (!mapping.module || !range->executable)
			continue;

		struct module_header header = module_header(mapping.module);
		if (address - mapping.bias >= header.start && address - mapping.bias < header.end)
			return true;
	}
	return false;
}

/* The kernel puts the random bytes of the auxiliary vector there. */
static struct bkt_error *is_in_first_stack(struct dataflow *dataflow, uint64_t address, bool *ret)
{
	struct values *values = dataflow->trace->values;
	const byte_vector *auxv = &dataflow->trace->auxv;
	const struct checkpoint *last;
	Elf64_auxv_t entry = { 0 };

	for (size_t at = 0; entry.a_type != AT_RANDOM && at + sizeof(entry) <= auxv->count;
	     at += sizeof(entry))
		memcpy(&entry, auxv->items + at, sizeof(entry));
	TRY(values_checkpoint(values, values_checkpoint_count(values) - 1, &last));
	*ret = false;
	vector_for_each(region, &last->regions) {
		if (entry.a_un.a_val >= region->start && entry.a_un.a_val < region->end)
			*ret = address >= region->start && address < region->end;
	}
	return NULL;
}

static struct bkt_error *describe_call(struct dataflow *dataflow, struct heap_call *call)
{
	return call->function ? dataflow_instant_at(dataflow, call->at.time, &call->at) : NULL;
}

struct bkt_error *dataflow_heap_block(struct dataflow *dataflow, uint64_t address, uint64_t time,
				      struct heap_block *ret)
{
	struct block_search search = { dataflow, address, time, ret };
	const struct values *values = dataflow->trace->values;
	struct search_loss loss = { 0 };
	bool is_in_stack;
	size_t base;

	*ret = (struct heap_block){ 0 };
	TRY(dataflow_base_before(dataflow, values_end(values).time, &base));
	if (time < values_checkpoint_position(values, base).time) {
		ret->loss =
			(struct search_loss){ time, time, "blocks are not known before an exec" };
		return NULL;
	}
	TRY(is_in_first_stack(dataflow, address, &is_in_stack));
	if (is_in_stack || is_in_module(dataflow->trace, address) || address < RECORDED_PAGE_SIZE)
		return NULL;

	TRY(find_block(&search, base, &loss));
	bool is_live = ret->allocation.function && !ret->release.function && !search.is_mapped;
	if (!loss.reason && !is_live && search.unseen_time > ret->release.at.time)
		loss = (struct search_loss){ search.unseen_time, search.unseen_time + 1,
					     "the result of an allocation was not seen" };
	if (loss.reason)
		*ret = (struct heap_block){ .loss = loss };
	TRY(describe_call(dataflow, &ret->allocation));
	TRY(describe_call(dataflow, &ret->release));
	return describe_call(dataflow, &ret->second_release);
}
