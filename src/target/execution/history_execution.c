/*
 * Running threads through their histories. Only the position moves, gaps are stepped over, and
 * each thread moves by itself: they take turns, in the order in which they were resumed.
 */
#include "src/target/execution/execution.h"

#include "src/target/target_private.h"

enum {
	GAPS_BETWEEN_CHECKS = 4096,
};

struct replay {
	struct resume_request request;
	bool is_interrupted;
};

static struct replay *find_replay(const struct target *target, uint32_t id)
{
	vector_for_each(replay, &target->replays) {
		if (replay->request.thread_id == id)
			return replay;
	}
	return NULL;
}

static struct bkt_error *resume(struct target *target, const struct resume_request *request)
{
	return vector_push(&target->replays, (struct replay){ *request });
}

static bool is_running(const struct target *target, uint32_t id)
{
	return find_replay(target, id);
}

static void interrupt(struct target *target, uint32_t id)
{
	struct replay *replay = find_replay(target, id);

	if (replay)
		replay->is_interrupted = true;
}

static struct bkt_error *stop_all(struct target *target)
{
	target->replays.count = 0;
	return NULL;
}

static struct bkt_error *step(struct target *target, enum direction direction, uint64_t limit,
			      struct cursor *cursor, enum target_event_kind *ret)
{
	struct entry entry = { .kind = ENTRY_GAP };
	uint64_t end = history_stats(cursor->history).end;

	for (uint64_t passed = 1; entry.kind != ENTRY_INSN; passed++) {
		*ret = TARGET_NO_HISTORY;
		if (cursor->number == limit)
			return NULL;
		cursor->number += direction;
		if (cursor->number == end)
			return NULL;
		if (passed % GAPS_BETWEEN_CHECKS == 0)
			TRY(observer_progress(target->observer, "Stepping", passed, 0));
		TRY(cursor_read(*cursor, &entry));
	}
	*ret = TARGET_STEPPED;
	return NULL;
}

static struct bkt_error *run_to_breakpoint(struct target *target,
					   const struct resume_request *request, uint64_t limit,
					   struct cursor *cursor, enum target_event_kind *ret)
{
	AUTO_VECTOR code_range_vector ranges = { 0 };
	uint64_t goal = request->until ?: limit;
	bool found = false;

	TRY(breakpoints_ranges(&target->breakpoints, &ranges));
	if (ranges.count && cursor->number != goal)
		TRY(cursor_find_code(cursor, request->direction, goal, ranges.items, ranges.count,
				     target->observer, &found));
	if (!found)
		cursor->number = goal;

	if (cursor->number == history_stats(cursor->history).end)
		*ret = TARGET_NO_HISTORY;
	else if (found)
		*ret = TARGET_BREAKPOINT;
	else
		*ret = request->until ? TARGET_STEPPED : TARGET_NO_HISTORY;
	return NULL;
}

static struct bkt_error *advance(struct target *target, const struct replay *replay,
				 struct cursor *cursor, enum target_event_kind *ret)
{
	const struct resume_request *request = &replay->request;
	struct history_stats stats = history_stats(cursor->history);
	uint64_t limit = request->direction == FORWARD ? stats.end : stats.first;

	if (replay->is_interrupted) {
		*ret = cursor->number == limit ? TARGET_NO_HISTORY : TARGET_INTERRUPTED;
		return NULL;
	}
	if (request->single_step)
		return step(target, request->direction, limit, cursor, ret);
	return run_to_breakpoint(target, request, limit, cursor, ret);
}

/* A history can begin with gaps, and an interrupted search can stop in one. */
static struct bkt_error *leave_gap(struct cursor *cursor)
{
	uint64_t end = history_stats(cursor->history).end;
	struct entry entry;

	for (; cursor->number < end; cursor->number++) {
		TRY(cursor_read(*cursor, &entry));
		if (entry.kind != ENTRY_GAP)
			break;
	}
	return NULL;
}

static struct bkt_error *wait_for_event(struct target *target, struct pollfd *input, int timeout_ms,
					struct target_event *ret)
{
	struct cursor cursor;

	if (!target->replays.count) {
		poll(input, input != NULL, timeout_ms);
		return NULL;
	}

	struct replay replay = target->replays.items[0];
	uint32_t id = replay.request.thread_id;
	vector_remove(&target->replays, 0, 1);
	TRY(target_thread_cursor(target, id, &cursor));
	ret->thread_id = id;
	ret->tid = trace_find_thread(target->trace, id)->tid;

	struct bkt_error *error = advance(target, &replay, &cursor, &ret->kind);
	if (error || ret->kind == TARGET_NO_HISTORY)
		error = error_first(error, leave_gap(&cursor));
	return error_first(error, target_set_position(target, id, cursor));
}

const struct execution_ops history_execution_ops = {
	.resume = resume,
	.is_running = is_running,
	.interrupt = interrupt,
	.stop_all = stop_all,
	.wait = wait_for_event,
};
