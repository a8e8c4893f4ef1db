#include "replay/history/timestamps.h"

#include "replay/base/clock.h"

/* Far from overflowing, whatever a file says. */
#define MAX_TIME (INT64_MAX / 4)

enum {
	MAX_TIMESTAMPS = 1 << 16
};

void timestamps_deinit(struct timestamps *timestamps)
{
	vector_deinit(&timestamps->list);
	timestamps->resolution = 0;
}

/* The last of COUNT goes if the gap that this leaves is short. So both ends of a wait stay. */
static size_t append(struct timestamps *timestamps, size_t count, struct timestamp stamp)
{
	struct timestamp *list = timestamps->list.items;

	if (count >= 2 && stamp.time - list[count - 2].time < timestamps->resolution)
		count--;
	list[count] = stamp;
	return count + 1;
}

void timestamps_thin(struct timestamps *timestamps, uint64_t most, uint64_t first)
{
	size_t dropped = vector_partition(stamp, &timestamps->list, stamp->number < first);

	if (dropped > 1)
		vector_remove(&timestamps->list, 0, dropped - 1);
	while (timestamps->list.count > MAX(most, 2)) {
		size_t kept = 0;

		timestamps->resolution = MAX(2 * timestamps->resolution, NS_PER_US);
		vector_for_each(stamp, &timestamps->list)
			kept = append(timestamps, kept, *stamp);
		timestamps->list.count = kept;
	}
}

struct bkt_error *timestamps_add(struct timestamps *timestamps, struct timestamp stamp,
				 uint64_t first)
{
	struct timestamp last =
		timestamps->list.count ? *vector_last(&timestamps->list) : (struct timestamp){ 0 };

	if (stamp.number < last.number || stamp.time < last.time || stamp.time > MAX_TIME)
		return NULL;
	if (timestamps->list.count >= MAX_TIMESTAMPS)
		timestamps_thin(timestamps, MAX_TIMESTAMPS / 2, first);
	TRY(vector_reserve(&timestamps->list, timestamps->list.count + 1));
	timestamps->list.count = append(timestamps, timestamps->list.count, stamp);
	return NULL;
}

/* BEFORE of them come before, and the one at index AFTER comes after. */
static struct timestamp_range range_of(const struct timestamps *timestamps, size_t before,
				       size_t after)
{
	const struct timestamp *list = timestamps->list.items;

	return (struct timestamp_range){ before ? &list[before - 1] : NULL,
					 after < timestamps->list.count ? &list[after] : NULL };
}

struct timestamp_range timestamps_around_number(const struct timestamps *timestamps,
						uint64_t number)
{
	size_t split = vector_partition(stamp, &timestamps->list, stamp->number <= number);

	return range_of(timestamps, split, split);
}

struct timestamp_range timestamps_around_times(const struct timestamps *timestamps, int64_t from,
					       int64_t to)
{
	return range_of(timestamps, vector_partition(stamp, &timestamps->list, stamp->time <= from),
			vector_partition(stamp, &timestamps->list, stamp->time < to));
}

/* How far VALUE has come from START towards END, as a part of SIZE. */
static uint64_t scale(uint64_t value, uint64_t start, uint64_t end, uint64_t size)
{
	return (uint64_t)((unsigned __int128)(value - start) * size / MAX(end - start, 1));
}

int64_t timestamps_estimate_time(const struct timestamps *timestamps, uint64_t number)
{
	struct timestamp_range range = timestamps_around_number(timestamps, number);

	if (!range.before)
		return range.after ? range.after->time : 0;
	if (!range.after)
		return range.before->time;
	return range.before->time + (int64_t)scale(number, range.before->number,
						   range.after->number,
						   range.after->time - range.before->time);
}

uint64_t timestamps_estimate_number(const struct timestamps *timestamps, int64_t time)
{
	struct timestamp_range range = timestamps_around_times(timestamps, time, time + 1);

	if (!range.before)
		return range.after ? range.after->number : 0;
	if (!range.after)
		return range.before->number;
	return range.before->number + scale(time, range.before->time, range.after->time,
					    range.after->number - range.before->number);
}
