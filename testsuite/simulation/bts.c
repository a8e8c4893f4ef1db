/*
 * The Branch Trace Store: arch/x86/events/intel/bts.c. A ring that respects its tail is made of two
 * pieces of physical memory, and no record may straddle their ends.
 */
#include <string.h>
#include <sys/param.h>

#include "testsuite/simulation/driver.h"

enum {
	RECORD_SIZE = 24,
	SAFETY_MARGIN = 4080,
};

static const uint64_t kernel_exit = 0xffffffff81e00124;

struct bts {
	uint64_t offset; /* Of the next record. */
	uint64_t begun_at;
	uint64_t end;
	uint64_t threshold;
};

static uint64_t whole_records(uint64_t size)
{
	return size - size % RECORD_SIZE;
}

/* Where the last record that fits in the piece that holds OFFSET ends. */
static uint64_t piece_end(const struct sim_event *event, uint64_t offset)
{
	uint64_t half = event->aux_size / 2;

	return whole_records(offset <= whole_records(half) ? half : event->aux_size);
}

/* bts_buffer_reset(): goes on to the next piece if that has more room. Returns the room. */
static uint64_t find_room(struct sim_event *event)
{
	struct bts *bts = event->state;
	uint64_t end = piece_end(event, bts->offset);
	uint64_t room = MIN(end - bts->offset, whole_records(event->handle.size));
	bool is_last = end == whole_records(event->aux_size);
	uint64_t next = is_last ? 0 : end + RECORD_SIZE;
	uint64_t skip = (is_last ? event->aux_size : next) - bts->offset;

	if (room > SAFETY_MARGIN || event->handle.size < skip)
		return room;

	uint64_t next_room =
		MIN(piece_end(event, next) - next, whole_records(event->handle.size - skip));
	if (next_room <= room && room)
		return room;
	memset(event->aux + bts->offset, 0, end - bts->offset);
	sim_output_skip(event, skip);
	bts->offset = next;
	return next_room;
}

static void bts_start(struct sim_event *event)
{
	struct bts *bts = event->state;

	if (!sim_output_begin(event))
		return;
	bts->end = whole_records(event->aux_size);
	bts->threshold = UINT64_MAX;
	if (event->overwrites)
		return;

	uint64_t room = find_room(event);
	room = MIN(room, whole_records(SAFETY_MARGIN + RECORD_SIZE + event->handle.wakeup -
				       event->handle.head));
	if (!room) {
		sim_output_end(event, 0);
		return;
	}
	bts->begun_at = bts->offset;
	bts->end = bts->offset + room;
	bts->threshold = bts->end;
	if (room > RECORD_SIZE)
		bts->threshold -= room > SAFETY_MARGIN ? SAFETY_MARGIN : RECORD_SIZE;
}

static void bts_stop(struct sim_event *event)
{
	const struct bts *bts = event->state;

	if (event->overwrites) {
		event->handle.head = bts->offset;
		sim_output_end(event, event->aux_size);
		return;
	}
	if (bts->offset == bts->end)
		event->handle.flags |= PERF_AUX_FLAG_TRUNCATED;
	sim_output_end(event, bts->offset - bts->begun_at);
}

static void put_record(struct sim_event *event, uint64_t from, uint64_t to)
{
	struct bts *bts = event->state;
	uint64_t words[] = { from, to, 0 };
	uint8_t record[RECORD_SIZE];

	if (bts->offset == bts->end)
		return;
	memcpy(record, words, sizeof(record));
	for (size_t i = 0; i < sizeof(record); i++)
		sim_store(event, bts->offset++, record[i]);
	if (event->overwrites && bts->offset == bts->end)
		bts->offset = 0;
}

/* A branch is stored if it ends in user space. */
static void bts_enter(struct sim_event *event, uint64_t pc)
{
	put_record(event, kernel_exit, pc);
}

static void bts_leave(struct sim_event *event, uint64_t pc, bool by_syscall)
{
}

static void bts_execute(struct sim_event *event, const struct sim_insn *insn, uint64_t next)
{
	if (insn->kind != SIM_PLAIN && sim_is_taken(insn, next))
		put_record(event, insn->address, next);
}

static bool bts_wants_interrupt(struct sim_event *event)
{
	const struct bts *bts = event->state;

	return bts->offset >= bts->threshold;
}

const struct sim_driver sim_bts_driver = {
	.state_size = sizeof(struct bts),
	.start = bts_start,
	.stop = bts_stop,
	.enter_user_space = bts_enter,
	.leave_user_space = bts_leave,
	.execute = bts_execute,
	.wants_interrupt = bts_wants_interrupt,
};
