/* Verifies intervals, and takes a machine to any time in them by the shortest replay. */
#ifndef BACKTRAIL_REPLAYER_ENGINE_H
#define BACKTRAIL_REPLAYER_ENGINE_H

#include "src/replayer/snapshots.h"

#define NO_TIME UINT64_MAX

struct interval {
	size_t index;
	struct log_position start;
	struct log_position end;
	bool is_last;
};

/* It holds while the interval ends where it did. */
struct verdict {
	bool is_known;
	bool was_last;
	uint64_t end_offset;
	const char *loss;
};

struct engine {
	struct trace *trace;
	struct history_path *path;
	struct branch_bias bias;
	struct playback playback; /* Its machine is NULL until one is needed. */
	struct snapshots snapshots;
	struct probe_set probes;
	VECTOR(struct verdict) verdicts;
	VECTOR(char *) reasons;
	/* Whether the machine is as the recording was, at the playback's position in INTERVAL. */
	bool is_faithful;
	size_t interval;
};

MUST_CHECK struct bkt_error *engine_init(struct engine *engine, struct trace *trace);
void engine_deinit(struct engine *engine);

struct interval engine_interval(const struct engine *engine, size_t index);

/* NULL if the interval has yet to be verified. */
const struct verdict *engine_verdict(const struct engine *engine, struct interval interval);

/*
 * If that takes a replay, WATCHER sees it, and snapshots are kept for a seek to AIM. They may be
 * NULL and NO_TIME. *LOSS is NULL, or says why the interval has no values.
 */
MUST_CHECK struct bkt_error *engine_verify(struct engine *engine, struct interval interval,
					   uint64_t aim, struct watcher *watcher,
					   const char **loss);

/* The time of the last snapshot or checkpoint from which a replay can come to TIME. */
uint64_t engine_restart_time(const struct engine *engine, struct interval interval, uint64_t time);

/* These two are for a verified interval, or for where one begins. AIM is as above. */
MUST_CHECK struct bkt_error *engine_go_to(struct engine *engine, struct interval interval,
					  uint64_t time, const char **loss);
MUST_CHECK struct bkt_error *engine_watch(struct engine *engine, struct interval interval,
					  uint64_t aim, struct watcher *watcher, const char **loss);

/* As replayer_set_probes() and replayer_probe(). */
MUST_CHECK struct bkt_error *engine_set_probes(struct engine *engine, const struct probe *probes,
					       size_t count, const struct probe_listener *listener);
MUST_CHECK struct bkt_error *engine_probe(struct engine *engine, struct interval interval,
					  uint64_t end, const char **loss);

/* Takes over an ERROR of the machine's. One that is the recording's fault becomes *LOSS. */
MUST_CHECK struct bkt_error *engine_recover(struct engine *engine, struct bkt_error *error,
					    const char **loss);

#endif
