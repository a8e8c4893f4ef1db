#include "replay/concurrency.h"

bool thread_time_bounds(const struct trace_thread *thread, uint64_t number, struct time_bounds *ret)
{
	const struct timestamps *timestamps = history_timestamps(thread->history);
	struct timestamp_range range = timestamps_around_number(timestamps, number);

	if (!timestamps->list.count)
		return false;
	*ret = (struct time_bounds){
		.earliest = range.before ? range.before->time : INT64_MIN,
		.latest = range.after ? range.after->time : INT64_MAX,
		.likely = timestamps_estimate_time(timestamps, number),
	};
	/* The thread was seen at this very instruction, which may be a long wait. */
	if (range.before && range.before->number == number)
		ret->latest = ret->earliest;
	return true;
}

struct concurrent_position thread_position_at(const struct trace_thread *thread,
					      struct time_bounds time)
{
	const struct timestamps *timestamps = history_timestamps(thread->history);
	struct timestamp_range range =
		timestamps_around_times(timestamps, time.earliest, time.latest);
	struct history_stats stats = history_stats(thread->history);

	if (!timestamps->list.count)
		return (struct concurrent_position){ CONCURRENCY_UNKNOWN };
	if (range.after == timestamps->list.items && range.after->time > time.latest &&
	    range.after->number == 1 && stats.loss == HISTORY_WHOLE)
		return (struct concurrent_position){ CONCURRENCY_NOT_STARTED };
	if (thread->ended && range.before && range.before->number >= stats.end)
		return (struct concurrent_position){ CONCURRENCY_ENDED };

	struct concurrent_position position = {
		.kind = CONCURRENCY_BETWEEN,
		.first = range.before ? range.before->number : 1,
		.last = range.after ? range.after->number : stats.end,
		.likely = timestamps_estimate_number(timestamps, time.likely),
	};
	if (position.first < stats.first || (!range.before && stats.loss != HISTORY_WHOLE))
		return (struct concurrent_position){ CONCURRENCY_UNKNOWN };
	position.first = MIN(position.first, stats.end);
	position.last = MIN(MAX(position.last, position.first), stats.end);
	position.likely = MIN(MAX(position.likely, position.first), position.last);
	return position;
}

int64_t trace_first_time(const struct trace *trace)
{
	int64_t first = INT64_MAX;

	vector_for_each(thread, &trace->threads) {
		const struct timestamps *timestamps = history_timestamps((*thread)->history);

		if (timestamps->list.count)
			first = MIN(first, timestamps->list.items[0].time);
	}
	return first;
}
