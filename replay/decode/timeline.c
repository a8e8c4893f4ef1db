/*
 * Time is cut into epochs, within which no address is mapped to different code. Most programs have
 * just one for each exec.
 */
#include "replay/decode/timeline.h"

#include "replay/base/hash_map.h"

struct epoch {
	uint64_t time;
	size_t first_range;   /* The first that was mapped in it. */
	size_t program_epoch; /* The one that began with the last exec. */
};

enum {
	/* Several are cached, because rebuilding an earlier one is slow and decoders alternate. */
	SNAPSHOTS = 4,
	MAX_RANGES = 1 << 17, /* Twice what Linux allows at once. The manual states it. */
};

/* The space of one epoch, from which that of a later one is quickly made. */
struct snapshot {
	struct space space;
	size_t epoch;
	uint64_t last_use; /* 0 if it is not valid. */
};

struct timeline {
	uint32_t id;
	uint32_t edits;
	VECTOR(struct space_range) ranges; /* In time order. */
	VECTOR(struct epoch) epochs;       /* Never empty. */
	struct space newest;
	struct snapshot snapshots[SNAPSHOTS];
	uint64_t uses;
};

struct bkt_error *timeline_create(uint32_t id, struct timeline **ret)
{
	AUTO_FREE struct timeline *timeline = calloc(1, sizeof(*timeline));

	if (!timeline)
		return error_no_memory();
	timeline->id = id;
	TRY(vector_push(&timeline->epochs, (struct epoch){ 0 }));
	*ret = TAKE(timeline);
	return NULL;
}

void timeline_destroy(struct timeline *timeline)
{
	if (!timeline)
		return;
	vector_deinit(&timeline->ranges);
	vector_deinit(&timeline->epochs);
	space_deinit(&timeline->newest);
	for (size_t i = 0; i < SNAPSHOTS; i++)
		space_deinit(&timeline->snapshots[i].space);
	free(timeline);
}

static bool replaces_code(const struct space *space, struct space_range range)
{
	for (size_t i = space_index_from(space, range.start);
	     i < space->ranges.count && space->ranges.items[i].start < range.end; i++) {
		if (space->ranges.items[i].mapping != range.mapping)
			return true;
	}
	return false;
}

static struct bkt_error *begin_epoch(struct timeline *timeline, uint64_t time, size_t program_epoch)
{
	struct epoch epoch = {
		.time = MAX(time, vector_last(&timeline->epochs)->time),
		.first_range = timeline->ranges.count,
		.program_epoch = program_epoch,
	};

	return vector_push(&timeline->epochs, epoch);
}

struct bkt_error *timeline_map(struct timeline *timeline, uint64_t time, struct space_range range)
{
	if (range.start >= range.end)
		return NULL;
	if (timeline->newest.ranges.count >= MAX_RANGES)
		return error_new(BKT_ERROR_BAD_DATA, "a process has more than %d mappings of code",
				 MAX_RANGES);
	timeline->edits++;
	for (size_t i = 0; i < SNAPSHOTS; i++)
		timeline->snapshots[i].last_use = 0;
	if (replaces_code(&timeline->newest, range))
		TRY(begin_epoch(timeline, time, vector_last(&timeline->epochs)->program_epoch));
	TRY(space_insert(&timeline->newest, range));
	return vector_push(&timeline->ranges, range);
}

struct bkt_error *timeline_exec(struct timeline *timeline, uint64_t time)
{
	if (!timeline->newest.ranges.count)
		return NULL;
	timeline->newest.ranges.count = 0;
	return begin_epoch(timeline, time, timeline->epochs.count);
}

/* The last epoch that began by TIME. */
static size_t epoch_at(const struct timeline *timeline, uint64_t time)
{
	return vector_partition(epoch, &timeline->epochs, epoch->time <= time) - 1;
}

static size_t end_range(const struct timeline *timeline, size_t epoch)
{
	return epoch + 1 < timeline->epochs.count ? timeline->epochs.items[epoch + 1].first_range
						  : timeline->ranges.count;
}

/* Gives each address the first code that the program ever mapped there. */
static struct bkt_error *locate_first_mappings(const struct timeline *timeline,
					       size_t program_epoch, struct space *space)
{
	const struct epoch *epochs = timeline->epochs.items;
	size_t last = program_epoch;

	while (last + 1 < timeline->epochs.count && epochs[last + 1].program_epoch == program_epoch)
		last++;
	space->ranges.count = 0;
	for (size_t i = end_range(timeline, last); i > epochs[program_epoch].first_range; i--)
		TRY(space_insert(space, timeline->ranges.items[i - 1]));
	return NULL;
}

/*
 * The cached space from which EPOCH is quickest to reach; or else the least recently used one,
 * invalidated.
 */
static struct snapshot *choose_snapshot(struct timeline *timeline, size_t epoch)
{
	size_t program_epoch = timeline->epochs.items[epoch].program_epoch;
	struct snapshot *stalest = timeline->snapshots;
	struct snapshot *nearest = NULL;

	for (size_t i = 0; i < SNAPSHOTS; i++) {
		struct snapshot *snapshot = &timeline->snapshots[i];

		if (snapshot->last_use < stalest->last_use)
			stalest = snapshot;
		if (snapshot->last_use && snapshot->epoch >= program_epoch &&
		    snapshot->epoch <= epoch && (!nearest || snapshot->epoch > nearest->epoch))
			nearest = snapshot;
	}
	if (nearest)
		return nearest;
	stalest->last_use = 0;
	stalest->epoch = program_epoch;
	return stalest;
}

static struct bkt_error *locate_epoch(struct timeline *timeline, size_t epoch,
				      const struct space **ret)
{
	struct snapshot *snapshot = choose_snapshot(timeline, epoch);

	if (!snapshot->last_use)
		TRY(locate_first_mappings(timeline, snapshot->epoch, &snapshot->space));
	snapshot->last_use = 0;
	for (size_t i = end_range(timeline, snapshot->epoch); i < end_range(timeline, epoch); i++)
		TRY(space_insert(&snapshot->space, timeline->ranges.items[i]));
	snapshot->epoch = epoch;
	snapshot->last_use = ++timeline->uses;
	*ret = &snapshot->space;
	return NULL;
}

struct bkt_error *timeline_locate(struct timeline *timeline, uint64_t time,
				  struct destination *destination)
{
	size_t epoch = epoch_at(timeline, time);
	uint64_t identity[] = { timeline->id, timeline->edits, epoch };
	bool is_last = epoch + 1 == timeline->epochs.count;

	TRY(locate_epoch(timeline, epoch, &destination->space));
	destination->version = hash_bytes(identity, sizeof(identity), 0) | 1;
	destination->until = is_last ? TIME_END : timeline->epochs.items[epoch + 1].time;
	destination->ends_in_exec =
		!is_last && timeline->epochs.items[epoch + 1].program_epoch == epoch + 1;
	return NULL;
}
