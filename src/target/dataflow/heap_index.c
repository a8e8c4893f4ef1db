#include "src/target/dataflow/heap_index.h"

#include "src/target/dataflow/dataflow_private.h"

enum {
	GRANULE_SHIFT = 4,
	WORD_SHIFT = 6,
	WORD_BITS = 1 << WORD_SHIFT,
	LEVELS = 8,
	/* Of an interval, in time. A replay can end with the last that touched an address. */
	PARTS = 8,
	/* Of one thread at the start of an interval: allocators do not nest more deeply. */
	MAX_EARLY_ENDS = 4,
};

typedef VECTOR(struct probe_hit) hit_vector;

struct interval_summary {
	bool is_known;
	bool has_unseen;
	/* Bitmaps. A bit stands for 16 bytes on level 0, and for a word of the level below above
	 * it. */
	struct hash_map touched[PARTS];
	hit_vector open; /* The calls that have yet to return, outermost first. */
	hit_vector early_ends;
};

struct heap_index {
	struct dataflow *dataflow;
	struct allocators allocators;
	struct probe_listener listener;
	bool is_listening;
	struct interval_summary *summaries;
	size_t interval_count;

	/* During a replay. */
	size_t interval;
	size_t part;
	uint64_t part_end;
	struct interval_summary summary;
	struct hash_map
		ends_seen; /* By thread; more than MAX_EARLY_ENDS once it has made a call. */
	uint32_t calling_thread;
	const struct heap_visitor *visitor;
};

static void summary_deinit(struct interval_summary *summary)
{
	for (size_t i = 0; i < PARTS; i++)
		hash_map_deinit(&summary->touched[i]);
	vector_deinit(&summary->open);
	vector_deinit(&summary->early_ends);
	*summary = (struct interval_summary){ 0 };
}

/* Bits FIRST up to END, which lie in one word. */
static struct bkt_error *set_bits(struct hash_map *map, unsigned level, uint64_t first,
				  uint64_t end)
{
	if (first == end)
		return NULL;

	uint64_t key = (first >> WORD_SHIFT) * LEVELS + level;
	uint64_t bits = UINT64_MAX >> (WORD_BITS - (end - first)) << first % WORD_BITS;
	uint64_t old = hash_map_get(map, key);
	return bits & ~old ? hash_map_put(map, key, old | bits) : NULL;
}

static struct bkt_error *touch(struct hash_map *map, uint64_t address, uint64_t size)
{
	uint64_t first = address >> GRANULE_SHIFT;
	uint64_t end = ((address + MIN(MAX(size, 1) - 1, ~address)) >> GRANULE_SHIFT) + 1;

	for (unsigned level = 0; first < end && level < LEVELS; level++) {
		uint64_t head_end = MIN(align_up(first, WORD_BITS), end);
		uint64_t tail = MAX(align_down(end, WORD_BITS), head_end);

		TRY(set_bits(map, level, first, head_end));
		TRY(set_bits(map, level, tail, end));
		first = head_end >> WORD_SHIFT;
		end = tail >> WORD_SHIFT;
	}
	return NULL;
}

static bool was_touched(const struct hash_map *map, uint64_t address)
{
	uint64_t bit = address >> GRANULE_SHIFT;

	for (unsigned level = 0; level < LEVELS; level++, bit >>= WORD_SHIFT) {
		if (hash_map_get(map, (bit >> WORD_SHIFT) * LEVELS + level) >> bit % WORD_BITS & 1)
			return true;
	}
	return false;
}

/* The time after the last probe of PART. */
static uint64_t end_of_part(const struct heap_index *index, size_t interval, size_t part)
{
	const struct values *values = index->dataflow->trace->values;
	uint64_t start = values_checkpoint_position(values, interval).time;
	uint64_t length = values_checkpoint_position(values, interval + 1).time - start;

	return part + 1 < PARTS ? start + length / PARTS * (part + 1) : UINT64_MAX;
}

static const struct allocator_probe *meaning_of(const struct heap_index *index,
						const struct probe_hit *hit)
{
	return &index->allocators.meanings.items[hit->probe];
}

static struct bkt_error *report(struct heap_index *index, struct heap_event event)
{
	if (index->visitor)
		index->visitor->visit(index->visitor->context, &event);
	return touch(&index->summary.touched[index->part], event.address, event.size);
}

static struct bkt_error *end_call(struct heap_index *index, const struct probe_hit *call,
				  const struct probe_hit *end)
{
	const struct allocator *allocator = meaning_of(index, call)->allocator;
	uint64_t size = call->values[1] * (allocator->count ? call->values[2] : 1);
	uint64_t result = end->values[0];

	if (allocator->freed && call->values[0])
		TRY(report(index,
			   (struct heap_event){ result || !size ? HEAP_RELEASED : HEAP_KEPT,
						call->values[0], 0, end->time, allocator, call }));
	if (!result)
		return NULL;
	return report(index, (struct heap_event){ HEAP_ALLOCATED, result, size, end->time + 1,
						  allocator, call });
}

/* Ends the calls in OPEN that HIT returns from or stores the result of. */
static struct bkt_error *end_calls(struct heap_index *index, hit_vector *open,
				   const struct probe_hit *hit)
{
	const struct allocator_probe *meaning = meaning_of(index, hit);
	bool has_failed = false;

	for (size_t i = open->count; i-- > 0;) {
		struct probe_hit call = open->items[i];
		bool stores = meaning_of(index, &call)->allocator->out;

		if (call.thread != hit->thread)
			continue;
		if (meaning->role == PROBE_STORE) {
			if (!stores || call.values[0] != hit->values[1] + meaning->displacement)
				continue;
			vector_remove(open, i, 1);
			return end_call(index, &call, hit);
		}
		/* After a failure, operator new throws and never returns. */
		if (call.sp > hit->sp && !has_failed)
			break;
		vector_remove(open, i, 1);
		if (call.sp == hit->sp && !stores) {
			has_failed = !hit->values[0];
			TRY(end_call(index, &call, hit));
		}
	}
	return NULL;
}

static struct bkt_error *begin_call(struct heap_index *index, const struct probe_hit *hit)
{
	const struct allocator *allocator = meaning_of(index, hit)->allocator;
	hit_vector *open = &index->summary.open;

	if (allocator->freed && hit->values[0])
		TRY(report(index, (struct heap_event){ HEAP_RELEASING, hit->values[0], 0, hit->time,
						       allocator, hit }));
	if (!allocator->size)
		return NULL;
	if (index->calling_thread != hit->thread)
		TRY(hash_map_put(&index->ends_seen, hit->thread, MAX_EARLY_ENDS + 1));
	index->calling_thread = hit->thread;

	/* With the same stack pointer it is a tail call, unless it is the same function again. */
	for (size_t i = open->count; i-- > 0;) {
		const struct probe_hit *call = &open->items[i];

		if (call->thread != hit->thread || call->sp > hit->sp ||
		    (call->sp == hit->sp && call->probe != hit->probe))
			continue;
		index->summary.has_unseen = true;
		TRY(report(index, (struct heap_event){ HEAP_UNSEEN, .time = call->time }));
		vector_remove(open, i, 1);
	}
	return vector_push(open, *hit);
}

static struct bkt_error *hear_hit(void *context, const struct probe_hit *hit)
{
	struct heap_index *index = context;

	while (index->part + 1 < PARTS && hit->time >= index->part_end)
		index->part_end = end_of_part(index, index->interval, ++index->part);
	if (meaning_of(index, hit)->role == PROBE_ENTRY)
		return begin_call(index, hit);
	if (index->calling_thread == hit->thread)
		return end_calls(index, &index->summary.open, hit);

	uint64_t seen = hash_map_get(&index->ends_seen, hit->thread);
	if (seen >= MAX_EARLY_ENDS)
		return end_calls(index, &index->summary.open, hit);
	TRY(hash_map_put(&index->ends_seen, hit->thread, seen + 1));
	return vector_push(&index->summary.early_ends, *hit);
}

static void hear_begin(void *context, size_t interval)
{
	struct heap_index *index = context;

	summary_deinit(&index->summary);
	hash_map_deinit(&index->ends_seen);
	index->calling_thread = 0;
	index->interval = interval;
	index->part = 0;
	index->part_end = end_of_part(index, interval, 0);
}

static void hear_end(void *context, bool is_whole)
{
	struct heap_index *index = context;

	if (!is_whole || index->interval >= index->interval_count ||
	    index->summaries[index->interval].is_known)
		return;
	index->summary.is_known = true;
	index->summaries[index->interval] = index->summary;
	index->summary = (struct interval_summary){ 0 };
}

static struct bkt_error *start(struct heap_index *index)
{
	index->listener = (struct probe_listener){ hear_begin, hear_hit, hear_end, index };
	index->summaries = calloc(values_checkpoint_count(index->dataflow->trace->values),
				  sizeof(*index->summaries));
	if (!index->summaries)
		return error_no_memory();
	index->interval_count = values_checkpoint_count(index->dataflow->trace->values);
	return allocators_find(index->dataflow->trace, &index->allocators);
}

struct bkt_error *heap_index_listen(struct heap_index *index)
{
	struct replayer *replayer;

	if (index->is_listening)
		return NULL;
	index->is_listening = true;
	TRY(dataflow_borrow_replayer(index->dataflow, &replayer));
	return replayer_set_probes(replayer, index->allocators.probes.items,
				   index->allocators.probes.count, &index->listener);
}

struct bkt_error *heap_index_create(struct dataflow *dataflow, struct heap_index **ret)
{
	struct heap_index *index = calloc(1, sizeof(*index));
	if (!index)
		return error_no_memory();

	index->dataflow = dataflow;
	struct bkt_error *error = start(index);
	if (error)
		heap_index_destroy(index);
	else
		*ret = index;
	return error;
}

void heap_index_destroy(struct heap_index *index)
{
	struct replayer *replayer;

	if (!index)
		return;
	if (index->is_listening)
		error_free(dataflow_borrow_replayer(index->dataflow, &replayer)
				   ?: replayer_set_probes(replayer, NULL, 0, NULL));
	for (size_t i = 0; i < index->interval_count; i++)
		summary_deinit(&index->summaries[i]);
	free(index->summaries);
	summary_deinit(&index->summary);
	hash_map_deinit(&index->ends_seen);
	allocators_deinit(&index->allocators);
	free(index);
}

const struct allocators *heap_index_allocators(const struct heap_index *index)
{
	return &index->allocators;
}

static struct bkt_error *replay(struct heap_index *index, size_t interval, uint64_t end,
				const struct heap_visitor *visitor, struct search_loss *loss)
{
	const struct values *values = index->dataflow->trace->values;
	struct value_loss found = { 0 };
	struct replayer *replayer;

	if (values_checkpoint_position(values, interval).time ==
	    values_checkpoint_position(values, interval + 1).time)
		return NULL;
	TRY(heap_index_listen(index));
	TRY(dataflow_borrow_replayer(index->dataflow, &replayer));
	index->visitor = visitor;
	struct bkt_error *error = replayer_probe(replayer, interval, end, &found);
	index->visitor = NULL;
	*loss = (struct search_loss){ found.start, found.end, found.reason };
	return error;
}

uint64_t heap_index_visit_end(const struct heap_index *index, size_t interval, uint64_t address,
			      uint64_t time)
{
	const struct interval_summary *summary = &index->summaries[interval];

	if (!index->allocators.probes.count)
		return 0;
	/* That a result was not seen shows only later. */
	if (!summary->is_known || summary->has_unseen)
		return UINT64_MAX;
	for (size_t part = PARTS; part-- > 0;) {
		if (was_touched(&summary->touched[part], address))
			return MIN(end_of_part(index, interval, part) - 1, time) + 1;
	}
	return 0;
}

struct bkt_error *heap_index_visit(struct heap_index *index, size_t interval, uint64_t end,
				   const struct heap_visitor *visitor, struct search_loss *loss)
{
	return end ? replay(index, interval, end, visitor, loss) : NULL;
}

/* The interval in which the thread last called an allocator before END. */
static struct bkt_error *find_call(struct heap_index *index, const struct probe_hit *end,
				   size_t *interval, bool *found)
{
	AUTO_VECTOR VECTOR(struct code_range) entries = { 0 };
	struct trace *trace = index->dataflow->trace;
	struct instant at;

	for (size_t i = 0; i < index->allocators.probes.count; i++) {
		const struct allocator_probe *meaning = &index->allocators.meanings.items[i];
		uint64_t address = index->allocators.probes.items[i].address;

		if (meaning->role == PROBE_ENTRY && meaning->allocator->size)
			TRY(vector_push(&entries, (struct code_range){ address, address + 1 }));
	}
	TRY(dataflow_instant_at(index->dataflow, end->time, &at));

	struct cursor cursor = { trace_find_thread(trace, at.thread)->history, at.number };
	TRY(cursor_find_code(&cursor, BACKWARD, 0, entries.items, entries.count, trace->observer,
			     found));
	if (*found)
		TRY(dataflow_instant_of(index->dataflow, at.thread, cursor.number, &at));
	*interval = values_checkpoint_before(trace->values, at.time);
	return NULL;
}

struct bkt_error *heap_index_visit_ends(struct heap_index *index, size_t interval, uint64_t address,
					uint64_t start, const struct heap_visitor *visitor,
					struct search_loss *loss)
{
	vector_for_each(end, &index->summaries[interval].early_ends) {
		AUTO_VECTOR hit_vector open = { 0 };
		size_t earlier;
		bool found;

		if (end->time < start || !end->values[0] || end->values[0] > address)
			continue;
		TRY(find_call(index, end, &earlier, &found));
		if (found && !index->summaries[earlier].is_known)
			TRY(replay(index, earlier, UINT64_MAX, NULL, loss));
		if (!found || loss->reason)
			continue;

		const hit_vector *calls = &index->summaries[earlier].open;
		TRY(vector_append(&open, calls->items, calls->count));
		index->visitor = visitor;
		struct bkt_error *error = end_calls(index, &open, end);
		index->visitor = NULL;
		TRY(error);
	}
	return NULL;
}
