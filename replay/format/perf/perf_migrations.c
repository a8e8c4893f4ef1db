/* What the switch records show of threads that go where their trace does not follow them. */
#include "replay/format/perf/perf_index.h"

/* One turn of a thread on a CPU. */
struct slice {
	int32_t tid;
	int32_t cpu;
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct slice) slice_vector;

/* When a sink was emptied into an AUX record. */
struct flush {
	uint64_t sink;
	uint64_t time;
};

typedef VECTOR(struct flush) flush_vector;

static int compare_times(const void *left, const void *right)
{
	const struct origin *a = left;
	const struct origin *b = right;

	return compare_numbers(a->time, b->time) ?: compare_numbers(a->cpu, b->cpu);
}

struct bkt_error *perf_list_untraced_visits(const struct perf_data *data, origin_vector *ret)
{
	CLEANUP(hash_map_deinit) struct hash_map has_ring = { 0 };

	vector_for_each(queue, &data->queues)
		TRY(hash_map_put(&has_ring, (uint32_t)queue->cpu, true));
	vector_for_each(each, &data->sideband->switches) {
		if (!hash_map_get(&has_ring, (uint32_t)each->cpu))
			TRY(vector_push(ret, (struct origin){ each->time, each->cpu, UNKNOWN_ID }));
	}
	vector_sort(ret, compare_times);
	return NULL;
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left;
	const struct slice *b = right;

	return compare_numbers(a->tid, b->tid) ?: compare_numbers(a->start, b->start);
}

/* Of the threads that have a history, each one's in order. An idle thread never moves. */
static struct bkt_error *list_slices(const struct perf_data *data, slice_vector *ret)
{
	const struct perf_sideband *sideband = data->sideband;
	CLEANUP(hash_map_deinit) struct hash_map has_history = { 0 };

	vector_for_each(thread, &data->trace->threads)
		TRY(hash_map_put(&has_history, (uint32_t)(*thread)->tid, true));
	vector_for_each(each, &sideband->switches) {
		bool has_next =
			each != vector_last(&sideband->switches) && each[1].cpu == each->cpu;
		struct slice slice = { each->tid, each->cpu, each->time,
				       has_next ? each[1].time : TIME_END };

		if (!each->is_idle && each->tid != IDLE_TID &&
		    hash_map_get(&has_history, (uint32_t)each->tid))
			TRY(vector_push(ret, slice));
	}
	vector_sort(ret, compare_slices);
	return NULL;
}

/* A visit before all of a thread's trace, or after it, leaves no hole. */
static struct bkt_error *warn_of_holes(struct perf_data *data, const struct hash_map *sinks,
				       const slice_vector *slices)
{
	const struct slice *last_traced = NULL;

	vector_for_each(slice, slices) {
		if (!hash_map_get(sinks, (uint32_t)slice->cpu))
			continue;
		if (last_traced && last_traced->tid == slice->tid && last_traced + 1 != slice)
			return perf_warn(
				data, "warning on CPUs",
				"LWP %d also ran on CPU %d, which was not traced; a history "
				"may have no gap for such a visit",
				slice->tid, last_traced[1].cpu);
		last_traced = slice;
	}
	return NULL;
}

static int compare_flushes(const void *left, const void *right)
{
	const struct flush *a = left;
	const struct flush *b = right;

	return compare_numbers(a->sink, b->sink) ?: compare_numbers(a->time, b->time);
}

/* The first one of SINK from TIME on, or NULL. */
static const struct flush *next_flush(const flush_vector *flushes, uint64_t sink, uint64_t time)
{
	const struct flush key = { sink, time };
	size_t index = vector_partition(each, flushes, compare_flushes(each, &key) < 0);

	if (index == flushes->count || flushes->items[index].sink != sink)
		return NULL;
	return &flushes->items[index];
}

static struct bkt_error *warn_of_order(struct perf_data *data, const struct hash_map *sinks,
				       const slice_vector *slices)
{
	AUTO_VECTOR flush_vector flushes = { 0 };

	vector_for_each(aux, &data->sideband->auxes) {
		uint64_t sink = hash_map_get(sinks, (uint32_t)aux->origin.cpu);

		if (sink && aux->start < aux->end)
			TRY(vector_push(&flushes, (struct flush){ sink, aux->origin.time }));
	}
	vector_sort(&flushes, compare_flushes);
	for (size_t i = 1; i < slices->count; i++) {
		const struct slice *earlier = &slices->items[i - 1];
		const struct slice *later = &slices->items[i];
		const struct flush *ends_earlier = next_flush(
			&flushes, hash_map_get(sinks, (uint32_t)earlier->cpu), earlier->end);
		const struct flush *begins_later = next_flush(
			&flushes, hash_map_get(sinks, (uint32_t)later->cpu), later->start);

		if (earlier->tid == later->tid && ends_earlier && begins_later &&
		    ends_earlier->time > begins_later->time)
			return perf_warn(data, "warning on order",
					 "LWP %d moved from CPU %d to CPU %d within an AUX record; "
					 "the pieces of such a thread are out of order, perhaps "
					 "with no gap between them",
					 later->tid, earlier->cpu, later->cpu);
	}
	return NULL;
}

struct bkt_error *perf_data_doubt_migrations(struct perf_data *data, const struct hash_map *sinks)
{
	AUTO_VECTOR slice_vector slices = { 0 };

	if (!data->has_switches || !data->queues.count || data->queues.items[0].cpu < 0)
		return NULL;
	TRY(list_slices(data, &slices));
	TRY(warn_of_holes(data, sinks, &slices));
	return warn_of_order(data, sinks, &slices);
}
