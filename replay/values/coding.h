/* The bytes of events, and of what checkpoints share with them. */
#ifndef BACKTRAIL_VALUES_CODING_H
#define BACKTRAIL_VALUES_CODING_H

#include "replay/base/reader.h"
#include "replay/base/writer.h"
#include "replay/values/event.h"

enum {
	ULEB_BITS = 7,
	ULEB_MORE = 1 << ULEB_BITS,
	MAX_ULEB_SIZE = 10,
	REMEMBERED_SYSCALLS = 64,
	MAX_XSTATE_SIZE = 64 * KIB,
	MAX_REASON_SIZE = 4096,
};

/* What an event is told apart from. It is all zeros at the start of a block. */
struct event_context {
	uint32_t thread;
	uint64_t write_address;
	struct syscall_event syscalls[REMEMBERED_SYSCALLS]; /* By number, modulo their count. */
};

/* The sign goes in the lowest bit. */
static inline uint64_t fold_sign(uint64_t difference)
{
	return (int64_t)difference < 0 ? ~(difference << 1) : difference << 1;
}

static inline uint64_t unfold_sign(uint64_t folded)
{
	return folded & 1 ? ~(folded >> 1) : folded >> 1;
}

/* For what is written millions of times a second, into room that has been reserved. */
static inline uint8_t *put_uleb(uint8_t *out, uint64_t value)
{
	for (; value >= ULEB_MORE; value >>= ULEB_BITS)
		*out++ = (uint8_t)(value | ULEB_MORE);
	*out++ = (uint8_t)value;
	return out;
}

/* Whether they are whole pages, perhaps none. */
bool is_page_range(uint64_t start, uint64_t end);

void put_full_registers(struct writer *writer, const struct full_registers *registers);
void put_region(struct writer *writer, const struct memory_region *region);

/* These and get_event() make READER fail on what makes no sense. Spans point into its data. */
void get_full_registers(struct reader *reader, struct full_registers *ret);
void get_region(struct reader *reader, struct memory_region *ret);

/* On failure, nothing has been written. */
MUST_CHECK struct bkt_error *put_event(struct writer *writer, struct event_context *context,
				       const struct replay_event *event);
void get_event(struct reader *reader, struct event_context *context, struct replay_event *ret);

/* How far EVENT advances the time. */
static inline uint64_t event_duration(const struct replay_event *event)
{
	return event->kind == EVENT_RUN ? event->count : event->kind == EVENT_SKIP;
}

#endif
