#include "src/replayer/snapshots.h"

enum {
	MAX_SNAPSHOTS = 48,
	MIN_SNAPSHOTS = 4,
	/* Beyond what the program itself has. */
	MAX_KEPT_PAGES = 512 * 1024 * 1024 / RECORDED_PAGE_SIZE,
	PAGES_PER_SWEEP = MAX_KEPT_PAGES / 8,
};

void snapshots_deinit(struct snapshots *snapshots)
{
	vector_for_each(snapshot, &snapshots->list)
		machine_state_deinit(&snapshot->state);
	vector_deinit(&snapshots->list);
	page_store_deinit(&snapshots->store);
}

static void drop(struct snapshots *snapshots, size_t index)
{
	machine_state_deinit(&snapshots->list.items[index].state);
	vector_remove(&snapshots->list, index, 1);
}

static uint64_t distance(uint64_t left, uint64_t right)
{
	return left > right ? left - right : right - left;
}

/* The replay that it saves, over how far it is from AIM: so they thin out with distance. */
static double worth(const struct snapshots *snapshots, const struct snapshot *snapshot,
		    uint64_t aim)
{
	uint64_t time = playback_time(snapshot->position);
	const struct snapshot *earlier =
		time ? snapshots_find(snapshots, snapshot->interval, time - 1) : NULL;
	uint64_t start =
		earlier ? playback_time(earlier->position)
			: values_checkpoint_position(snapshots->store.values, snapshot->interval)
				  .time;

	return (double)(time - start) / ((double)distance(time, aim) + 1);
}

/* The newest stays, as the machine has its pages. */
static void drop_least_useful(struct snapshots *snapshots, uint64_t aim)
{
	size_t least = 0;

	for (size_t i = 1; i + 1 < snapshots->list.count; i++) {
		if (worth(snapshots, &snapshots->list.items[i], aim) <
		    worth(snapshots, &snapshots->list.items[least], aim))
			least = i;
	}
	drop(snapshots, least);
}

static struct bkt_error *sweep(struct snapshots *snapshots)
{
	vector_for_each(snapshot, &snapshots->list)
		page_store_mark(&snapshots->store, &snapshot->state.memory);
	TRY(page_store_sweep(&snapshots->store));
	snapshots->pages_after_sweep = snapshots->store.pages.count;
	return NULL;
}

static struct bkt_error *limit(struct snapshots *snapshots, uint64_t aim)
{
	size_t allowed = MAX_KEPT_PAGES + vector_last(&snapshots->list)->state.memory.pages.count;

	if (snapshots->list.count > MAX_SNAPSHOTS)
		drop_least_useful(snapshots, aim);
	if (snapshots->store.pages.count < snapshots->pages_after_sweep + PAGES_PER_SWEEP)
		return NULL;
	TRY(sweep(snapshots));
	while (snapshots->store.pages.count > allowed && snapshots->list.count > MIN_SNAPSHOTS) {
		drop_least_useful(snapshots, aim);
		TRY(sweep(snapshots));
	}
	return NULL;
}

struct bkt_error *snapshots_take(struct snapshots *snapshots, size_t interval,
				 struct playback *playback, uint64_t aim)
{
	struct snapshot snapshot = { interval, playback->position };
	const struct snapshot *near =
		snapshots_find(snapshots, interval, playback_time(snapshot.position));

	if (near && playback_time(near->position) == playback_time(snapshot.position))
		return NULL;

	struct bkt_error *error = machine_capture(playback->machine, true, &snapshot.state);
	if (!error)
		error = vector_push(&snapshots->list, snapshot);
	if (error) {
		machine_state_deinit(&snapshot.state);
		return error;
	}
	return limit(snapshots, aim);
}

const struct snapshot *snapshots_find(const struct snapshots *snapshots, size_t interval,
				      uint64_t time)
{
	const struct snapshot *best = NULL;

	vector_for_each(snapshot, &snapshots->list) {
		uint64_t own = playback_time(snapshot->position);

		if (snapshot->interval == interval && own <= time &&
		    (!best || own > playback_time(best->position)))
			best = snapshot;
	}
	return best;
}

void snapshots_drop_interval(struct snapshots *snapshots, size_t interval)
{
	for (size_t i = snapshots->list.count; i-- > 0;) {
		if (snapshots->list.items[i].interval == interval)
			drop(snapshots, i);
	}
}
