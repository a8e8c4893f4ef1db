#include "src/translate/x86/tsc.h"

#include "replay/base/clock.h"
#include "replay/base/vector.h"

enum {
	READINGS = 5,
	SHORTEST_CALIBRATION_NS = 100 * NS_PER_US,
	/* The kernel keeps adjusting its clock, so a rate is not used for longer than this. */
	LONGEST_CALIBRATION_NS = NS_PER_SECOND,
	MAX_POINTS = 4096,
};

struct clock_point {
	uint64_t ticks;
	int64_t time;
};

/* Times between two of them are on the straight line. */
static struct {
	struct clock_point items[MAX_POINTS];
	size_t count;
} points;

/* The quickest of a few readings has not been interrupted. */
static struct clock_point read_both(void)
{
	struct clock_point best = { 0 };
	uint64_t shortest = UINT64_MAX;

	for (int i = 0; i < READINGS; i++) {
		uint64_t before = __builtin_ia32_rdtsc();
		int64_t time = monotonic_ns();
		uint64_t took = __builtin_ia32_rdtsc() - before;

		if (took < shortest)
			best = (struct clock_point){ before + took / 2, time };
		shortest = MIN(shortest, took);
	}
	return best;
}

void tsc_start_calibration(void)
{
	if (!points.count)
		points.items[points.count++] = read_both();
}

static void add_point(void)
{
	struct clock_point now;

	do
		now = read_both();
	while (now.time - vector_last(&points)->time < SHORTEST_CALIBRATION_NS);
	if (points.count == MAX_POINTS)
		vector_remove(&points, 1, MAX_POINTS / 2);
	points.items[points.count++] = now;
}

/* The last line is followed on for as long as it is itself, within a limit. */
static bool is_beyond_points(uint64_t ticks)
{
	const struct clock_point *last = vector_last(&points);

	if (points.count < 2)
		return true;

	uint64_t span = last->ticks - last[-1].ticks;
	uint64_t reach = span / MAX((last->time - last[-1].time) / LONGEST_CALIBRATION_NS, 1);
	return ticks > last->ticks + reach && ticks <= __builtin_ia32_rdtsc();
}

int64_t tsc_to_monotonic_ns(uint64_t ticks)
{
	if (is_beyond_points(ticks))
		add_point();

	size_t after = vector_partition(point, &points, point->ticks < ticks);
	const struct clock_point *end = &points.items[MIN(MAX(after, 1), points.count - 1)];
	const struct clock_point *start = end - 1;
	__int128 elapsed = (__int128)(int64_t)(ticks - start->ticks) * (end->time - start->time);

	return start->time + (int64_t)(elapsed / MAX(end->ticks - start->ticks, 1));
}
