#include "src/target/values/timeline.h"

#include "src/process/processor.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/replayer/replayer.h"
#include "src/target/values/loss.h"

void timeline_reset(struct timeline *timeline)
{
	if (timeline->replayer)
		replayer_destroy(timeline->replayer);
	vector_deinit(&timeline->threads);
	vector_deinit(&timeline->signals);
	space_deinit(&timeline->space);
	*timeline = (struct timeline){ timeline->trace, timeline->starts_at_exec };
}

bool timeline_has_values(const struct timeline *timeline)
{
	const struct trace *trace = timeline->trace;

	return trace && trace->values && values_checkpoint_count(trace->values);
}

static size_t last_checkpoint(const struct values *values)
{
	return values_checkpoint_count(values) - 1;
}

uint64_t timeline_start(const struct timeline *timeline)
{
	struct values *values = timeline->trace->values;
	size_t index = timeline->starts_at_exec ? last_checkpoint(values) : 0;

	for (; index > 0; index--) {
		const struct checkpoint *checkpoint;
		struct bkt_error *damage = values_checkpoint(values, index, &checkpoint);

		if (!damage && checkpoint->is_base)
			break;
		error_free(damage);
	}
	return values_checkpoint_position(values, index).time;
}

uint64_t timeline_end(const struct timeline *timeline)
{
	const struct values *values = timeline->trace->values;
	uint64_t checkpoint = values_checkpoint_position(values, last_checkpoint(values)).time;
	uint64_t end = values_end(values).time;

	return end == checkpoint + 1 ? checkpoint : end;
}

uint64_t timeline_now(const struct timeline *timeline)
{
	return timeline->in_past ? timeline->time : timeline_end(timeline);
}

void timeline_go(struct timeline *timeline, uint64_t time)
{
	timeline->in_past = time < timeline_end(timeline);
	timeline->time = time;
	timeline->has_sought &= !timeline->is_diverted;
	timeline->is_diverted = false;
}

void timeline_grow(struct timeline *timeline)
{
	timeline->has_sought = false;
	timeline->threads.count = 0;
}

/* At the end the log may have every thread exit, but the last checkpoint still has them. */
struct bkt_error *timeline_threads_at(const struct timeline *timeline, uint64_t time,
				      thread_position_vector *ret)
{
	struct values *values = timeline->trace->values;
	const struct checkpoint *last;

	ret->count = 0;
	if (time != values_checkpoint_position(values, last_checkpoint(values)).time)
		return values_threads_at(values, time, ret);

	TRY(values_checkpoint(values, last_checkpoint(values), &last));
	vector_for_each(thread, &last->threads)
		TRY(vector_push(
			ret, (struct thread_position){ thread->id, thread->tid, thread->number }));
	return NULL;
}

struct bkt_error *timeline_threads(struct timeline *timeline, const thread_position_vector **ret)
{
	uint64_t now = timeline_now(timeline);

	*ret = &timeline->threads;
	if (timeline->threads.count && timeline->threads_time == now)
		return NULL;
	timeline->threads_time = now;

	struct bkt_error *error = timeline_threads_at(timeline, now, &timeline->threads);
	if (error)
		timeline->threads.count = 0;
	return error;
}

enum presence timeline_position_at(const struct timeline *timeline, uint64_t time,
				   const thread_position_vector *threads,
				   const struct trace_thread *thread, uint64_t *number)
{
	size_t index = vector_partition(each, threads, each->thread < thread->id);
	struct history_stats stats = history_stats(thread->history);
	uint64_t start = UINT64_MAX;

	if (index < threads->count && threads->items[index].thread == thread->id) {
		*number = MIN(MAX(threads->items[index].number, stats.first), stats.end);
		return THREAD_PRESENT;
	}
	error_free(values_time_of(timeline->trace->values, thread->id, stats.first, &start));
	*number = start < time ? stats.end : stats.first;
	return start < time ? THREAD_ENDED : THREAD_NOT_STARTED;
}

struct bkt_error *timeline_position(struct timeline *timeline, uint32_t thread,
				    enum presence *presence, uint64_t *number)
{
	const struct trace_thread *record = trace_find_thread(timeline->trace, thread);
	const thread_position_vector *threads;

	if (!record)
		return error_new(BKT_ERROR_INVALID, "No trace.");
	TRY(timeline_threads(timeline, &threads));
	*presence = timeline_position_at(timeline, timeline_now(timeline), threads, record, number);
	return NULL;
}

struct bkt_error *timeline_running_thread(struct timeline *timeline, uint32_t *ret)
{
	struct values *values = timeline->trace->values;
	uint64_t end = values_end(values).time;
	const thread_position_vector *threads;
	struct turn turn = { 0 };

	TRY(timeline_threads(timeline, &threads));
	if (end > values_checkpoint_position(values, 0).time)
		TRY(values_turn_at(values, MIN(timeline_now(timeline), end - 1), &turn));
	*ret = threads->count ? threads->items[0].thread : turn.thread;
	vector_for_each(thread, threads) {
		if (thread->thread == turn.thread)
			*ret = turn.thread;
	}
	return NULL;
}

struct bkt_error *timeline_need_replayer(struct timeline *timeline)
{
	const char *vendor = trace_find_fact(timeline->trace, FACT_PROCESSOR);
	uint64_t start = values_checkpoint_position(timeline->trace->values, 0).event_offset;

	if (timeline->replayer && timeline->replayer_start == start)
		return NULL;
	/* The window has moved, and a replayer knows intervals by their indexes. */
	if (timeline->replayer)
		replayer_destroy(TAKE(timeline->replayer));
	else if (vendor && strcmp(vendor, processor_vendor().text) != 0)
		observer_notice(
			timeline->trace->observer,
			"warning: this was recorded on a processor of another make (%s). Undefined "
			"flags, and approximations such as rcpps, may be shown as this one has "
			"them.",
			vendor);
	timeline->replayer_start = start;
	return replayer_create(timeline->trace, &timeline->replayer);
}

void timeline_tell_loss(struct timeline *timeline, const char *prefix, uint64_t start, uint64_t end,
			const char *reason)
{
	CLEANUP(lost_ranges_deinit) lost_range_vector ranges = { 0 };
	const struct observer *observer = timeline->trace->observer;

	error_free(lost_ranges_add(&ranges, timeline->trace->values, start, end, reason));
	vector_for_each(range, &ranges)
		observer_notice(observer,
				"%s instructions %" PRIu64 " to %" PRIu64 " of thread %u: %s.",
				prefix, range->first, range->last, range->thread, reason);
	if (!ranges.count)
		observer_notice(observer, "%s this point: %s.", prefix, reason);
}

/* A host that cannot replay still has the history to show. */
static struct bkt_error *seek(struct timeline *timeline, uint64_t time)
{
	struct bkt_error *error = timeline_need_replayer(timeline);
	struct value_loss loss = { 0 };

	if (!error)
		error = replayer_seek(timeline->replayer, time, &loss);
	if (error && error->code == BKT_ERROR_INTERRUPTED)
		return error;
	if (error)
		loss = (struct value_loss){ UINT64_MAX, UINT64_MAX, error->message };

	timeline->is_lost = loss.reason;
	if (loss.reason && timeline->told_loss_end != MAX(loss.end, 1))
		timeline_tell_loss(timeline, "Values are unavailable at", loss.start, loss.end,
				   loss.reason);
	timeline->told_loss_end = loss.reason ? MAX(loss.end, 1) : 0;
	error_free(error);
	return NULL;
}

struct bkt_error *timeline_seek(struct timeline *timeline, struct replayer **ret)
{
	uint64_t now = timeline_now(timeline);

	*ret = NULL;
	if (!timeline->has_sought || timeline->sought_time != now) {
		timeline->has_sought = false;
		timeline->has_space = false;
		TRY(seek(timeline, now));
		timeline->has_sought = true;
		timeline->sought_time = now;
	}
	*ret = timeline->is_lost ? NULL : timeline->replayer;
	return NULL;
}

struct bkt_error *timeline_look_at(struct timeline *timeline, uint64_t time, const char **loss)
{
	struct value_loss found;

	*loss = NULL;
	if (timeline->has_sought && timeline->sought_time == time && !timeline->is_lost)
		return NULL;
	timeline->has_sought = false;
	timeline->has_space = false;
	TRY(timeline_need_replayer(timeline));
	TRY(replayer_seek(timeline->replayer, time, &found));
	*loss = found.reason;
	timeline->has_sought = !found.reason;
	timeline->is_lost = found.reason;
	timeline->sought_time = time;
	return NULL;
}

static bool maps_file(const struct trace *trace, mapping_id id, const char *path, uint64_t address)
{
	struct mapping mapping = image_mapping(trace->image, id);

	if (!mapping.module || strcmp(module_path(mapping.module), path) != 0)
		return false;

	struct module_header header = module_header(mapping.module);
	uint64_t own_address = address - mapping.bias;
	return own_address >= align_down(header.start, RECORDED_PAGE_SIZE) &&
	       own_address < header.end;
}

static bool is_of_file(const struct trace *trace, mapping_id id)
{
	const struct module *module = image_mapping(trace->image, id).module;

	return module && module_path(module)[0] == '/';
}

/*
 * What lies at an address at the end need not have been there before. If several builds of one file
 * were, we cannot tell whose bytes the region had.
 */
static mapping_id mapping_of_region(const struct trace *trace, const struct memory_region *region,
				    bool *is_ambiguous)
{
	mapping_id final = space_mapping_at(&trace->space, region->start);

	*is_ambiguous = false;
	if (!region->file)
		return is_of_file(trace, final) && !(region->flags & REGION_WRITABLE) ? 0 : final;

	const char *path = values_file(trace->values, region->file).path;
	mapping_id found = maps_file(trace, final, path, region->start) ? final : 0;
	for (mapping_id id = image_mapping_count(trace->image); id-- > 1;) {
		if (!maps_file(trace, id, path, region->start))
			continue;
		found = found ?: id;
		*is_ambiguous |= image_mapping(trace->image, id).module !=
				 image_mapping(trace->image, found).module;
	}
	return found;
}

static struct bkt_error *build_space(struct timeline *timeline)
{
	size_t count;
	const struct memory_region *regions = replayer_regions(timeline->replayer, &count);

	timeline->space.ranges.count = 0;
	for (size_t i = 0; i < count; i++) {
		bool is_ambiguous;
		mapping_id mapping = mapping_of_region(timeline->trace, &regions[i], &is_ambiguous);
		struct space_range range = {
			.start = regions[i].start,
			.end = regions[i].end,
			.mapping = mapping,
			.executable = regions[i].flags & REGION_EXECUTABLE,
			.changing = is_ambiguous ||
				    regions[i].flags & (REGION_WRITABLE | REGION_SHARED),
		};

		TRY(vector_push(&timeline->space.ranges, range));
	}
	timeline->has_space = true;
	return NULL;
}

const struct space *timeline_space(struct timeline *timeline)
{
	struct replayer *replayer;

	error_free(timeline_seek(timeline, &replayer));
	if (replayer && !timeline->has_space)
		error_free(build_space(timeline));
	return replayer && timeline->has_space ? &timeline->space : &timeline->trace->space;
}

bool timeline_is_readable(const struct timeline *timeline, uint64_t address)
{
	size_t count;
	const struct memory_region *regions = replayer_regions(timeline->replayer, &count);

	for (size_t i = 0; i < count; i++) {
		if (address >= regions[i].start && address < regions[i].end)
			return regions[i].flags & REGION_READABLE;
	}
	return false;
}

static void write_region(const struct values *values, const struct memory_region *region,
			 FILE *stream)
{
	const char *name = region->flags & REGION_VDSO ? "[vdso]" : "";

	fprintf(stream, "%" PRIx64 "-%" PRIx64 " %c%c%c%c %08" PRIx64 " 00:00 %u ", region->start,
		region->end, region->flags & REGION_READABLE ? 'r' : '-',
		region->flags & REGION_WRITABLE ? 'w' : '-',
		region->flags & REGION_EXECUTABLE ? 'x' : '-',
		region->flags & REGION_SHARED ? 's' : 'p', region->file ? region->offset : 0,
		region->file);
	if (region->file && !*name)
		name = values_file(values, region->file).path;
	text_write(stream, TEXT_TERMINAL, name);
	fputc('\n', stream);
}

bool timeline_write_memory_map(struct timeline *timeline, FILE *stream)
{
	const struct memory_region *regions = NULL;
	struct replayer *replayer;
	size_t count = 0;

	error_free(timeline_seek(timeline, &replayer));
	if (replayer)
		regions = replayer_regions(replayer, &count);
	for (size_t i = 0; i < count; i++) {
		if (!(regions[i].flags & REGION_UNKNOWN))
			write_region(timeline->trace->values, &regions[i], stream);
	}
	return count;
}
