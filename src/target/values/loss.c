#include "src/target/values/loss.h"

#include "replay/values/values.h"

void lost_ranges_deinit(lost_range_vector *ranges)
{
	vector_for_each(range, ranges)
		free(range->reason);
	vector_deinit(ranges);
}

static struct lost_range *last_of_thread(const lost_range_vector *ranges, uint32_t thread)
{
	for (size_t i = ranges->count; i-- > 0;) {
		if (ranges->items[i].thread == thread)
			return &ranges->items[i];
	}
	return NULL;
}

static struct bkt_error *add_range(lost_range_vector *ranges, struct lost_range range,
				   const char *reason)
{
	struct lost_range *previous = last_of_thread(ranges, range.thread);

	if (previous && previous->last + 1 == range.first &&
	    strcmp(previous->reason, reason) == 0) {
		previous->last = range.last;
		return NULL;
	}
	TRY(vector_reserve(ranges, ranges->count + 1));
	range.reason = strdup(reason);
	return range.reason ? vector_push(ranges, range) : error_no_memory();
}

struct bkt_error *lost_ranges_add(lost_range_vector *ranges, struct values *values, uint64_t start,
				  uint64_t end, const char *reason)
{
	struct turn turn;

	for (uint64_t time = start; time < end; time = turn.end) {
		TRY(values_turn_at(values, time, &turn));

		struct lost_range range = {
			.thread = turn.thread,
			.first = turn.number + (time - turn.start),
			.last = turn.number + (MIN(end, turn.end) - turn.start) - 1,
		};
		TRY(add_range(ranges, range, reason));
	}
	return NULL;
}
