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

/* One thread's move, while it is made. */
struct replay_move {
	struct target *target;
	struct resume_request request;
	struct cursor cursor;
	uint64_t end;
	uint64_t limit; /* The end of the history that it moves towards. */
};

static struct bkt_error *step(struct replay_move *move, enum target_event_kind *ret)
{
	struct cursor *cursor = &move->cursor;
	struct entry entry = { .kind = ENTRY_GAP };

	for (uint64_t passed = 1; entry.kind != ENTRY_INSN; passed++) {
		*ret = TARGET_NO_HISTORY;
		if (cursor->number == move->limit)
			return NULL;
		cursor->number += move->request.direction;
		if (cursor->number == move->end)
			return NULL;
		if (passed % GAPS_BETWEEN_CHECKS == 0)
			TRY(observer_progress(move->target->observer, "Stepping", passed, 0));
		TRY(cursor_read(*cursor, &entry));
	}
	*ret = TARGET_STEPPED;
	return NULL;
}

static struct bkt_error *run_to_breakpoint(struct replay_move *move, enum target_event_kind *ret)
{
	const struct resume_request *request = &move->request;
	struct cursor *cursor = &move->cursor;
	AUTO_VECTOR code_range_vector ranges = { 0 };
	uint64_t goal = request->until ?: move->limit;
	bool found = false;

	TRY(breakpoints_ranges(&move->target->breakpoints, &ranges));
	if (ranges.count && cursor->number != goal)
		TRY(cursor_find_code(cursor, request->direction, goal, ranges.items, ranges.count,
				     move->target->observer, &found));
	if (!found)
		cursor->number = goal;

	if (cursor->number == move->end)
		*ret = TARGET_NO_HISTORY;
	else if (found)
		*ret = TARGET_BREAKPOINT;
	else
		*ret = request->until ? TARGET_STEPPED : TARGET_NO_HISTORY;
	return NULL;
}

/* A history can begin with gaps, and an interrupted search can stop in one. */
static struct bkt_error *leave_gap(struct replay_move *move)
{
	struct cursor *cursor = &move->cursor;
	struct entry entry;

	for (; cursor->number < move->end; cursor->number++) {
		TRY(cursor_read(*cursor, &entry));
		if (entry.kind != ENTRY_GAP)
			break;
	}
	return NULL;
}

static struct bkt_error *advance(struct target *target, struct replay replay,
				 enum target_event_kind *ret)
{
	struct replay_move move = { target, replay.request };
	uint32_t id = replay.request.thread_id;
	struct bkt_error *error = NULL;

	TRY(target_thread_cursor(target, id, &move.cursor));

	struct history_stats stats = history_stats(move.cursor.history);
	move.end = stats.end;
	move.limit = replay.request.direction == FORWARD ? stats.end : stats.first;
	if (replay.is_interrupted)
		*ret = move.cursor.number == move.limit ? TARGET_NO_HISTORY : TARGET_INTERRUPTED;
	else if (replay.request.single_step)
		error = step(&move, ret);
	else
		error = run_to_breakpoint(&move, ret);
	if (error || *ret == TARGET_NO_HISTORY)
		error = error_first(error, leave_gap(&move));

	uint64_t position = move.cursor.number == move.end ? 0 : move.cursor.number;
	return error_first(error, target_set_position(target, id, position));
}

static struct bkt_error *wait_for_event(struct target *target, struct pollfd *input, int timeout_ms,
					struct target_event *ret)
{
	if (!target->replays.count) {
		poll(input, input != NULL, timeout_ms);
		return NULL;
	}

	struct replay replay = target->replays.items[0];
	vector_remove(&target->replays, 0, 1);
	ret->thread_id = replay.request.thread_id;
	return advance(target, replay, &ret->kind);
}

const struct execution_ops history_execution_ops = {
	.resume = resume,
	.is_running = is_running,
	.interrupt = interrupt,
	.stop_all = stop_all,
	.wait = wait_for_event,
};
