#include "src/replayer/search.h"

enum {
	/* Each access costs a stop. After so many, skipping ahead is the faster way to the last. */
	ACCESSES_PER_PASS = 256,
	/* A search backwards looks close by first, and then ever further. */
	FIRST_WINDOW = 64,
	WINDOW_GROWTH = 16,
	/* Accesses are rare if it comes to one so long, so the way there is watched too. */
	QUIET_WINDOW = 1 << 22,
};

static bool is_over(const struct search *search)
{
	return search->found || search->loss;
}

static bool lists_watched_page(const struct checkpoint *checkpoint, const struct watchpoint *watch)
{
	struct page_range range = { align_down(watch->address, RECORDED_PAGE_SIZE),
				    watch->address + MIN(watch->size, ~watch->address) };
	size_t index = vector_partition(page, &checkpoint->pages, page->address < range.start);

	vector_for_each(cleared, &checkpoint->cleared) {
		if (ranges_overlap(*cleared, range))
			return true;
	}
	vector_for_each(region, &checkpoint->regions) {
		if ((region->flags & REGION_UNKNOWN) && ranges_overlap(region_range(region), range))
			return true;
	}
	return index < checkpoint->pages.count &&
	       checkpoint->pages.items[index].address < range.end;
}

/* Whether the checkpoint at its end shows that INTERVAL has nothing to find. */
static bool can_skip(struct engine *engine, const struct search *search, struct interval interval)
{
	const struct checkpoint *next;

	if (interval.start.event_offset == interval.end.event_offset)
		return true;
	if (interval.is_last)
		return false;

	struct bkt_error *error =
		values_checkpoint(engine->trace->values, interval.index + 1, &next);
	if (error) {
		error_free(error);
		return false;
	}
	for (size_t i = 0; i < search->wanted.count; i++) {
		const struct watchpoint *watch = &search->wanted.watches[i];

		if (watch->kind != WATCH_WRITE || lists_watched_page(next, watch))
			return false;
	}
	return next->lists_all_writes && !next->is_base;
}

static struct watcher watcher_for(const struct search *search, uint64_t start, uint64_t end)
{
	struct watcher watcher = search->wanted;

	watcher.start = start;
	watcher.end = end;
	watcher.limit = search->direction == FORWARD ? 1 : ACCESSES_PER_PASS;
	watcher.stops = true;
	return watcher;
}

static void take_last(struct search *search, const struct watcher *watcher)
{
	if (!watcher->seen || search->loss)
		return;
	search->found = true;
	search->access = watcher->last;
}

/* WATCHER has been through the start of its times. Finds the last access in all of them. */
static struct bkt_error *finish_backward(struct engine *engine, struct search *search,
					 struct watcher watcher)
{
	take_last(search, &watcher);
	if (!watcher_is_full(&watcher))
		return NULL;

	/* There is nothing after END. Look at the later half of what has not been seen. */
	for (uint64_t end = watcher.end; !search->loss && search->access.before + 1 < end;) {
		uint64_t start = search->access.before + 1;

		watcher = watcher_for(search, start + (end - start) / 2, end);
		TRY(engine_watch(engine, search->interval, NO_TIME, &watcher, &search->loss));
		take_last(search, &watcher);
		if (!watcher.seen)
			end = watcher.start;
		else if (!watcher_is_full(&watcher))
			break;
	}
	search->found = !search->loss;
	return NULL;
}

static struct bkt_error *finish(struct engine *engine, struct search *search,
				const struct watcher *watcher)
{
	if (search->loss)
		return NULL;
	if (search->direction == BACKWARD)
		return finish_backward(engine, search, *watcher);
	take_last(search, watcher);
	return NULL;
}

/* Searches from *FROM up to END. It may move *FROM back, as far as START. */
static struct bkt_error *search_window(struct engine *engine, struct search *search, uint64_t start,
				       uint64_t *from, uint64_t end)
{
	struct interval interval = search->interval;
	uint64_t aim = NO_TIME;

	if (*from > MAX(start, interval.start.time) && end - *from >= QUIET_WINDOW) {
		uint64_t restart = engine_restart_time(engine, interval, *from);

		aim = *from;
		*from = restart > interval.start.time ? MAX(restart, start) : start;
	}

	struct watcher watcher = watcher_for(search, *from, end);
	TRY(engine_watch(engine, interval, aim, &watcher, &search->loss));
	return finish(engine, search, &watcher);
}

static struct bkt_error *search_part(struct engine *engine, struct search *search, uint64_t start,
				     uint64_t end)
{
	struct interval interval = search->interval;
	const struct verdict *verdict = engine_verdict(engine, interval);

	if (!verdict) {
		struct watcher watcher = watcher_for(search, start, end);

		watcher.stops = false;
		TRY(engine_verify(engine, interval, NO_TIME, &watcher, &search->loss));
		return finish(engine, search, &watcher);
	}

	search->loss = verdict->loss;
	bool is_near = search->direction == BACKWARD && end < interval.end.time;
	for (uint64_t window = is_near ? FIRST_WINDOW : end - start;
	     start < end && !is_over(search); window *= WINDOW_GROWTH) {
		uint64_t from = (end - start) / 2 > window ? end - window : start;

		TRY(search_window(engine, search, start, &from, end));
		end = from;
	}
	return NULL;
}

/* Whether an event may change memory before the interval's first instruction. */
static bool begins_with_change(struct values *values, struct interval interval)
{
	struct replay_event event = { EVENT_SYSCALL };
	struct event_reader *reader = NULL;
	bool found = true;

	struct bkt_error *error = event_reader_create(values, interval.start, &reader);
	while (!error && found && (event.kind == EVENT_SYSCALL || event.kind == EVENT_REGISTERS))
		error = event_reader_next(reader, &event, &found);
	if (reader)
		event_reader_destroy(reader);
	error_free(error);
	return found && event.kind != EVENT_RUN && event.kind != EVENT_SKIP;
}

static struct bkt_error *search_interval(struct engine *engine, struct search *search, size_t index)
{
	struct interval interval = engine_interval(engine, index);
	/* Events just after a checkpoint belong to the instruction before it. */
	uint64_t start = MAX(search->wanted.start, interval.start.time - !!interval.start.time);
	uint64_t end = MIN(search->wanted.end, interval.end.time);
	bool has_only_events = search->wanted.end == interval.start.time;

	search->interval = interval;
	if (start >= end || can_skip(engine, search, interval) ||
	    (has_only_events && !begins_with_change(engine->trace->values, interval)))
		return NULL;
	TRY(search_part(engine, search, start, end));
	/* A search must be able to go on from where a loss begins. */
	if (has_only_events)
		search->loss = NULL;
	return NULL;
}

struct bkt_error *search_accesses(struct engine *engine, struct search *search)
{
	const struct values *values = engine->trace->values;
	size_t first = values_checkpoint_before(values, search->wanted.start);
	size_t last = values_checkpoint_before(values, search->wanted.end);

	for (size_t done = 0; done <= last - first && !is_over(search); done++) {
		TRY(observer_progress(engine->trace->observer, "Searching", done,
				      last - first + 1));
		TRY(search_interval(engine, search,
				    search->direction == FORWARD ? first + done : last - done));
	}
	return NULL;
}
