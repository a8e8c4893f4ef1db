/* Which thread each CPU ran at each time. */
#include "replay/format/perf/perf_index.h"

static int compare_switches(const void *left, const void *right)
{
	const struct perf_switch *a = left;
	const struct perf_switch *b = right;

	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return compare_numbers(a->time, b->time) ?: compare_numbers(a->order, b->order);
}

/* A file can begin while a thread has a CPU, as with `perf record --switch-output`. */
static struct bkt_error *add_first_threads(struct perf_sideband *sideband)
{
	size_t count = sideband->switches.count;

	for (size_t i = 0; i < count; i++) {
		const struct perf_switch *each = &sideband->switches.items[i];
		struct perf_switch start = { .cpu = each->cpu,
					     .tid = each->is_aux ? each->tid : each->leaving,
					     .leaving = UNKNOWN_ID };

		if (start.tid >= 0 && (!i || each[-1].cpu != each->cpu))
			TRY(vector_push(&sideband->switches, start));
	}
	if (sideband->switches.count > count)
		vector_sort(&sideband->switches, compare_switches);
	return NULL;
}

/* A thread is still traced after its switch-out record, until its AUX record. */
static void delay_switches(struct perf_sideband *sideband)
{
	struct perf_switch *switches = sideband->switches.items;
	size_t kept = 0;

	vector_for_each(next, &sideband->switches) {
		struct perf_switch *last = kept ? &switches[kept - 1] : NULL;

		if (!next->is_aux)
			switches[kept++] = *next;
		else if (last && last->cpu == next->cpu && last->leaving == next->tid)
			last->time = next->time;
	}
	sideband->switches.count = kept;
}

/*
 * Tracing starts just before the record of a switch to its thread is written. So the time after
 * one thread has left belongs to the next one that comes.
 */
static void fill_idle_times(struct perf_sideband *sideband)
{
	struct perf_switch *switches = sideband->switches.items;
	size_t kept = 0;

	vector_for_each(each, &sideband->switches)
		each->is_idle = each->tid == UNKNOWN_ID;
	for (size_t i = sideband->switches.count; i > 1; i--) {
		if (switches[i - 2].tid == UNKNOWN_ID && switches[i - 2].cpu == switches[i - 1].cpu)
			switches[i - 2].tid = switches[i - 1].tid;
	}
	vector_for_each(next, &sideband->switches) {
		const struct perf_switch *last =
			kept && switches[kept - 1].cpu == next->cpu ? &switches[kept - 1] : NULL;

		if (last && next->tid == UNKNOWN_ID)
			next->tid = last->tid;

		bool repeats = last && last->tid == next->tid && last->is_idle == next->is_idle;

		if (next->tid != UNKNOWN_ID && !repeats)
			switches[kept++] = *next;
	}
	sideband->switches.count = kept;
}

struct bkt_error *perf_order_switches(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;

	vector_sort(&sideband->switches, compare_switches);
	if (data->has_switches)
		TRY(add_first_threads(sideband));
	delay_switches(sideband);
	fill_idle_times(sideband);
	return NULL;
}

const struct perf_switch *perf_find_switch(const struct perf_sideband *sideband,
					   const struct origin *origin, uint64_t *until)
{
	const struct perf_switch *switches = sideband->switches.items;
	struct perf_switch key = { .time = origin->time, .order = UINT64_MAX, .cpu = origin->cpu };
	size_t low = vector_partition(each, &sideband->switches, compare_switches(each, &key) < 0);
	bool has_next = low < sideband->switches.count && switches[low].cpu == origin->cpu;

	if (has_next)
		*until = switches[low].time;
	if (low && switches[low - 1].cpu == origin->cpu)
		return &switches[low - 1];
	return has_next ? &switches[low] : NULL;
}
