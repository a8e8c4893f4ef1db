/* Feeds the event log to a machine. */
#ifndef BACKTRAIL_REPLAYER_PLAYBACK_H
#define BACKTRAIL_REPLAYER_PLAYBACK_H

#include "src/replayer/machine/machine.h"
#include "src/replayer/path/history_path.h"

/* DONE instructions into the event at EVENT. */
struct playback_position {
	struct log_position event;
	uint64_t done;
};

static inline uint64_t playback_time(struct playback_position position)
{
	return position.event.time + position.done;
}

struct playback {
	struct values *values;
	struct machine *machine;
	struct history_path *path; /* What the replay must follow, or NULL. */
	struct playback_position position;
	struct event_reader *reader;
	struct replay_event event; /* The one at the position, if HAS_EVENT. */
	bool has_event;
};

void playback_deinit(struct playback *playback);

/* The machine has just been given the state at POSITION. */
void playback_move(struct playback *playback, struct playback_position position);

/* Up to the instruction at TIME, or to the event at END_OFFSET if that comes first. */
MUST_CHECK struct bkt_error *playback_advance(struct playback *playback, uint64_t time,
					      uint64_t end_offset);

#endif
