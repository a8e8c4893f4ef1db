#include "src/replayer/engine.h"

#include <inttypes.h>

#include "replay/base/log.h"

enum {
	/* Snapshots are taken this many instructions before the aim, and at ever greater distances.
	 */
	NEAREST_SNAPSHOT = 1 << 16,
	SNAPSHOT_SPACING = 8,
	/* A restore costs about as much as running this many. */
	RESTORE_INSNS = 1 << 20,
};

struct bkt_error *engine_init(struct engine *engine, struct trace *trace)
{
	*engine = (struct engine){
		.trace = trace,
		.playback.values = trace->values,
		.snapshots.store.values = trace->values,
	};
	branch_bias_init(&engine->bias);
	return history_path_create(trace, &engine->path);
}

void engine_deinit(struct engine *engine)
{
	playback_deinit(&engine->playback);
	machine_destroy(engine->playback.machine);
	snapshots_deinit(&engine->snapshots);
	probe_set_deinit(&engine->probes);
	branch_bias_deinit(&engine->bias);
	history_path_destroy(engine->path);
	vector_for_each(reason, &engine->reasons)
		free(*reason);
	vector_deinit(&engine->reasons);
	vector_deinit(&engine->verdicts);
}

struct interval engine_interval(const struct engine *engine, size_t index)
{
	const struct values *values = engine->trace->values;
	bool is_last = index + 1 == values_checkpoint_count(values);

	return (struct interval){
		.index = index,
		.start = values_checkpoint_position(values, index),
		.end = values_checkpoint_position(values, index + 1),
		.is_last = is_last,
	};
}

const struct verdict *engine_verdict(const struct engine *engine, struct interval interval)
{
	if (interval.index >= engine->verdicts.count)
		return NULL;

	const struct verdict *verdict = &engine->verdicts.items[interval.index];
	bool holds = verdict->is_known && verdict->was_last == interval.is_last &&
		     verdict->end_offset == interval.end.event_offset;
	return holds ? verdict : NULL;
}

static struct bkt_error *give_verdict(struct engine *engine, struct interval interval,
				      const char *loss)
{
	while (engine->verdicts.count <= interval.index)
		TRY(vector_push(&engine->verdicts, (struct verdict){ 0 }));
	engine->verdicts.items[interval.index] =
		(struct verdict){ true, interval.is_last, interval.end.event_offset, loss };
	LOG(LOG_REPLAY, "interval %zu, times %" PRIu64 " to %" PRIu64 ": %s", interval.index,
	    interval.start.time, interval.end.time, loss ?: "verified");
	return NULL;
}

static void discard_machine(struct engine *engine)
{
	machine_destroy(TAKE(engine->playback.machine));
	engine->is_faithful = false;
}

struct bkt_error *engine_recover(struct engine *engine, struct bkt_error *error, const char **loss)
{
	*loss = NULL;
	if (!error)
		return NULL;
	engine->is_faithful = false;
	if (error->code == BKT_ERROR_INTERRUPTED)
		return error;
	discard_machine(engine);
	if (error->code != BKT_ERROR_BAD_DATA)
		return error;

	AUTO_FREE char *reason = strdup(error->message);
	error_free(error);
	if (!reason)
		return error_no_memory();
	TRY(vector_push(&engine->reasons, reason));
	*loss = TAKE(reason);
	return NULL;
}

static struct bkt_error *restore(struct engine *engine, size_t interval,
				 const struct machine_state *state,
				 struct playback_position position)
{
	struct playback *playback = &engine->playback;

	if (!playback->machine) {
		TRY(machine_create(&engine->snapshots.store, engine->path, &engine->bias,
				   engine->trace->observer, &playback->machine));
		machine_set_probes(playback->machine, &engine->probes);
	}

	struct bkt_error *error = machine_restore(playback->machine, state);
	if (error) {
		discard_machine(engine);
		return error;
	}
	playback_move(playback, position);
	engine->interval = interval;
	engine->is_faithful = true;
	LOG(LOG_REPLAY, "restored time %" PRIu64, playback_time(position));
	return NULL;
}

static struct bkt_error *state_of_checkpoint(struct values *values, size_t index,
					     struct machine_state *ret)
{
	const struct checkpoint *checkpoint;

	TRY(values_checkpoint(values, index, &checkpoint));
	ret->result_index = checkpoint->position.result_index;
	TRY(threads_of_checkpoint(checkpoint, &ret->threads));
	return memory_state_of_checkpoint(values, index, &ret->memory);
}

static struct bkt_error *restore_checkpoint(struct engine *engine, struct interval interval)
{
	CLEANUP(machine_state_deinit) struct machine_state state = { 0 };

	TRY(state_of_checkpoint(engine->trace->values, interval.index, &state));
	return restore(engine, interval.index, &state,
		       (struct playback_position){ interval.start });
}

static struct bkt_error *advance(struct engine *engine, struct interval interval, uint64_t time)
{
	return playback_advance(&engine->playback, time, interval.end.event_offset);
}

/* Whoever looks at AIM is likely to look just before it next. */
static struct bkt_error *approach(struct engine *engine, struct interval interval, uint64_t aim)
{
	uint64_t distance = NEAREST_SNAPSHOT;
	uint64_t way = aim - playback_time(engine->playback.position);

	while (distance <= way / 2 / SNAPSHOT_SPACING)
		distance *= SNAPSHOT_SPACING;
	for (; distance >= NEAREST_SNAPSHOT && distance <= way / 2; distance /= SNAPSHOT_SPACING) {
		TRY(advance(engine, interval, aim - distance));
		TRY(snapshots_take(&engine->snapshots, interval.index, &engine->playback, aim));
	}
	return advance(engine, interval, aim);
}

static struct bkt_error *compare_states(const struct machine_state *replayed,
					const struct machine_state *recorded)
{
	uint64_t address;

	vector_for_each(wanted, &recorded->threads) {
		const struct replayed_thread *thread =
			find_replayed_thread(&replayed->threads, wanted->id);

		if (!thread)
			return error_new(BKT_ERROR_BAD_DATA, "thread %" PRIu32 " never started",
					 wanted->id);
		TRY(replayed_thread_compare(thread, wanted));
	}
	if (memory_states_differ(&replayed->memory, &recorded->memory, &address))
		return error_new(BKT_ERROR_BAD_DATA, "the page at %#" PRIx64 " differs", address);
	if (replayed->result_index != recorded->result_index)
		return error_new(BKT_ERROR_BAD_DATA,
				 "it has used %" PRIu64 " logged results, not %" PRIu64,
				 replayed->result_index, recorded->result_index);
	return NULL;
}

static struct bkt_error *check_arrival(struct engine *engine, struct interval interval)
{
	CLEANUP(machine_state_deinit) struct machine_state replayed = { 0 };
	CLEANUP(machine_state_deinit) struct machine_state recorded = { 0 };
	const struct checkpoint *next;

	if (interval.is_last)
		return NULL;
	TRY(values_checkpoint(engine->trace->values, interval.index + 1, &next));
	if (next->is_base)
		return NULL;
	engine->is_faithful = false;
	TRY(machine_capture(engine->playback.machine, false, &replayed));
	TRY(state_of_checkpoint(engine->trace->values, interval.index + 1, &recorded));
	return error_wrap(compare_states(&replayed, &recorded),
			  "the replay did not arrive at the next checkpoint");
}

/* What is known to be lost needs no replay, which might only stray for another reason. */
static struct bkt_error *find_logged_loss(struct values *values, struct interval interval)
{
	for (size_t i = 0; i < values_loss_count(values); i++) {
		struct logged_loss loss = values_loss(values, i);

		if (loss.interval == interval.index)
			return error_new(BKT_ERROR_BAD_DATA, "%s", loss.reason);
	}
	return NULL;
}

static struct bkt_error *replay_and_check(struct engine *engine, struct interval interval,
					  uint64_t aim, struct watcher *watcher)
{
	TRY(find_logged_loss(engine->trace->values, interval));
	TRY(branch_bias_sample(&engine->bias, engine->trace, interval.start.time,
			       interval.end.time));
	TRY(restore_checkpoint(engine, interval));
	machine_set_task(engine->playback.machine, interval.start.time, interval.end.time);
	machine_watch(engine->playback.machine, watcher);
	if (aim != NO_TIME) {
		TRY(approach(engine, interval, aim));
		if (interval.end.time - aim > RESTORE_INSNS)
			TRY(snapshots_take(&engine->snapshots, interval.index, &engine->playback,
					   aim));
	}
	TRY(advance(engine, interval, NO_TIME));
	return check_arrival(engine, interval);
}

static void stop_watching(struct engine *engine)
{
	if (engine->playback.machine)
		machine_watch(engine->playback.machine, NULL);
}

struct bkt_error *engine_verify(struct engine *engine, struct interval interval, uint64_t aim,
				struct watcher *watcher, const char **loss)
{
	const struct verdict *verdict = engine_verdict(engine, interval);

	if (verdict) {
		*loss = verdict->loss;
		return NULL;
	}
	snapshots_drop_interval(&engine->snapshots, interval.index);
	history_path_reset(engine->path);
	playback_deinit(&engine->playback);
	engine->playback.path = engine->path;

	probe_set_begin(&engine->probes, interval.index);
	struct bkt_error *error = replay_and_check(engine, interval, aim, watcher);
	probe_set_end(&engine->probes, !error);
	engine->playback.path = NULL;
	if (error)
		snapshots_drop_interval(&engine->snapshots, interval.index);
	error = engine_recover(engine, error, loss);
	stop_watching(engine);
	return error ?: give_verdict(engine, interval, *loss);
}

struct bkt_error *engine_set_probes(struct engine *engine, const struct probe *probes, size_t count,
				    const struct probe_listener *listener)
{
	engine->probes.listener = listener;
	if (!listener || probe_set_equals(&engine->probes, probes, count))
		return NULL;
	discard_machine(engine);
	return probe_set_assign(&engine->probes, probes, count);
}

static struct bkt_error *replay_again(struct engine *engine, struct interval interval, uint64_t end)
{
	TRY(restore_checkpoint(engine, interval));
	machine_set_task(engine->playback.machine, interval.start.time,
			 MIN(end, interval.end.time));
	return advance(engine, interval, end);
}

struct bkt_error *engine_probe(struct engine *engine, struct interval interval, uint64_t end,
			       const char **loss)
{
	const struct verdict *verdict = engine_verdict(engine, interval);

	if (!verdict || verdict->loss)
		return engine_verify(engine, interval, NO_TIME, NULL, loss);

	probe_set_begin(&engine->probes, interval.index);
	struct bkt_error *error = replay_again(engine, interval, end);
	probe_set_end(&engine->probes, !error && end > interval.end.time);
	return engine_recover(engine, error, loss);
}

uint64_t engine_restart_time(const struct engine *engine, struct interval interval, uint64_t time)
{
	const struct snapshot *snapshot = snapshots_find(&engine->snapshots, interval.index, time);

	return snapshot ? playback_time(snapshot->position) : interval.start.time;
}

/* Takes the machine to the nearest state that we have, at or before TIME. */
static struct bkt_error *start_before(struct engine *engine, struct interval interval,
				      uint64_t time)
{
	const struct snapshot *snapshot = snapshots_find(&engine->snapshots, interval.index, time);
	uint64_t best = engine_restart_time(engine, interval, time);
	uint64_t now = playback_time(engine->playback.position);

	if (engine->is_faithful && engine->interval == interval.index && now <= time &&
	    now + RESTORE_INSNS >= best)
		return NULL;
	if (snapshot)
		return restore(engine, interval.index, &snapshot->state, snapshot->position);
	return restore_checkpoint(engine, interval);
}

static struct bkt_error *go_to(struct engine *engine, struct interval interval, uint64_t time)
{
	TRY(start_before(engine, interval, time));
	machine_set_task(engine->playback.machine, playback_time(engine->playback.position), time);
	return approach(engine, interval, time);
}

struct bkt_error *engine_go_to(struct engine *engine, struct interval interval, uint64_t time,
			       const char **loss)
{
	return engine_recover(engine, go_to(engine, interval, time), loss);
}

static struct bkt_error *watch(struct engine *engine, struct interval interval, uint64_t aim,
			       struct watcher *watcher)
{
	/* Events just after a checkpoint belong to the instruction before it. */
	if (watcher->start < interval.start.time)
		TRY(restore_checkpoint(engine, interval));
	else
		TRY(go_to(engine, interval, watcher->start));
	machine_set_task(engine->playback.machine, watcher->start, watcher->end);
	machine_watch(engine->playback.machine, watcher);
	if (aim != NO_TIME)
		TRY(approach(engine, interval, aim));
	return advance(engine, interval, watcher->end);
}

struct bkt_error *engine_watch(struct engine *engine, struct interval interval, uint64_t aim,
			       struct watcher *watcher, const char **loss)
{
	struct bkt_error *error =
		engine_recover(engine, watch(engine, interval, aim, watcher), loss);

	stop_watching(engine);
	if (error && error->code == BKT_ERROR_INTERRUPTED && watcher_is_full(watcher)) {
		error_free(error);
		return NULL;
	}
	return error;
}
