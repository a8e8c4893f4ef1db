#include "src/replayer/playback.h"

#include <inttypes.h>

void playback_deinit(struct playback *playback)
{
	if (playback->reader)
		event_reader_destroy(playback->reader);
	playback->reader = NULL;
	playback->has_event = false;
}

void playback_move(struct playback *playback, struct playback_position position)
{
	/* Steps through one long run read nothing. */
	if (!playback->has_event ||
	    playback->position.event.event_offset != position.event.event_offset)
		playback_deinit(playback);
	playback->position = position;
}

static struct bkt_error *run(struct playback *playback, uint64_t count)
{
	return machine_run(playback->machine, playback->event.thread,
			   playback_time(playback->position), count, playback->path);
}

static struct bkt_error *skip(struct playback *playback)
{
	struct replayed_thread *thread;
	uint64_t address;

	TRY(machine_thread(playback->machine, playback->event.thread, &thread));
	if (playback->path) {
		TRY(history_path_address(playback->path, thread->id, thread->number, &address));
		if (address != thread->general.values[REGISTER_PC])
			return error_new(BKT_ERROR_BAD_DATA,
					 "the replay strayed before instruction %" PRIu64
					 " of thread %" PRIu32 ": it did not follow the history",
					 thread->number, thread->id);
	}
	thread->number++;
	return NULL;
}

static struct bkt_error *change_thread(struct playback *playback)
{
	const struct replay_event *event = &playback->event;
	struct replayed_thread *thread;

	TRY(machine_thread(playback->machine, event->thread, &thread));
	if (event->kind == EVENT_REGISTERS)
		return replayed_thread_set(thread, &event->registers);
	memcpy(thread->siginfo, event->siginfo, sizeof(thread->siginfo));
	return NULL;
}

/* An event that takes no time. */
static struct bkt_error *apply(struct playback *playback)
{
	const struct replay_event *event = &playback->event;
	struct machine *machine = playback->machine;
	uint64_t time = playback->position.event.time;

	switch (event->kind) {
	case EVENT_SYSCALL:
		return machine_return_from_syscall(machine, event->thread, &event->syscall);
	case EVENT_REPEAT:
		return machine_repeat(machine, event->thread, time, event->count);
	case EVENT_REGISTERS:
	case EVENT_SIGNAL:
		return change_thread(playback);
	case EVENT_THREAD_EXIT:
		return NULL; /* Its last registers stay, for a debugger that stops there. */
	case EVENT_THREAD_START:
		return machine_add_thread(machine, event->thread, event->start.number);
	case EVENT_LOSS:
		return error_new(BKT_ERROR_BAD_DATA, "%s", event->reason);
	default:
		return machine_change_memory(machine, event, time);
	}
}

static struct bkt_error *read_event(struct playback *playback)
{
	if (!playback->reader)
		TRY(event_reader_create(playback->values, playback->position.event,
					&playback->reader));
	TRY(event_reader_next(playback->reader, &playback->event, &playback->has_event));
	if (!playback->has_event)
		return error_new(BKT_ERROR_BAD_DATA, "the event log ends too soon");
	return NULL;
}

static struct bkt_error *feed(struct playback *playback, uint64_t time, uint64_t end_offset)
{
	struct playback_position *position = &playback->position;

	while (position->event.event_offset < end_offset) {
		if (!playback->has_event)
			TRY(read_event(playback));

		enum event_kind kind = playback->event.kind;
		if (kind == EVENT_RUN || kind == EVENT_SKIP) {
			uint64_t total = kind == EVENT_RUN ? playback->event.count : 1;
			uint64_t count =
				MIN(total - position->done, time - playback_time(*position));

			if (count)
				TRY(kind == EVENT_RUN ? run(playback, count) : skip(playback));
			position->done += count;
			if (position->done < total)
				break;
		} else {
			TRY(apply(playback));
		}
		*position = (struct playback_position){ event_reader_position(playback->reader) };
		playback->has_event = false;
	}
	return NULL;
}

struct bkt_error *playback_advance(struct playback *playback, uint64_t time, uint64_t end_offset)
{
	struct bkt_error *error = feed(playback, time, end_offset);

	if (!error)
		error = machine_flush(playback->machine);
	if (error)
		playback_deinit(playback);
	return error;
}
