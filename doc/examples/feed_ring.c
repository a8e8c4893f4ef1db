/*
 * Plays a processor that writes BTS records to a small ring, and saves the history as ring.trail.
 *
 *   cc feed_ring.c $(pkg-config --cflags --libs backtrail) -o feed_ring
 */
#include <backtrail.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	LOOP = 0x1000,
	JUMP = LOOP + 3,
	RING_RECORDS = 8,
};

static const uint8_t code[] = {
	0x48, 0xff, 0xc0, /* LOOP: inc %rax */
	0xeb, 0xfb,       /* JUMP: jmp LOOP */
};

static struct bts_record {
	uint64_t from, to, flags;
} records[RING_RECORDS];

static void check(struct bkt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "feed_ring: %s\n", bkt_error_message(error));
	bkt_error_free(error);
	exit(EXIT_FAILURE);
}

int main(void)
{
	/* The second stretch wraps around the ring's end, and the third overflows it. */
	static const int laps[] = { 5, 6, 20, 2 };
	struct bkt_ring_options options = {
		.options_size = sizeof(options),
		.bytes = records,
		.size = sizeof(records),
		.format = BKT_FORMAT_BTS,
		.on_overflow = BKT_OVERFLOW_RESTART,
	};
	struct bkt_trace *trace;
	struct bkt_ring *ring;
	uint64_t written = 0;

	check(bkt_trace_create(&trace));
	check(bkt_trace_add_code(trace, "loop", code, sizeof(code), LOOP));
	check(bkt_trace_add_ring(trace, &options, &ring));
	check(bkt_ring_read(ring, 0, LOOP)); /* Says where the thread starts. */

	for (size_t stop = 0; stop < sizeof(laps) / sizeof(laps[0]); stop++) {
		for (int lap = 0; lap < laps[stop]; lap++)
			records[written++ % RING_RECORDS] = (struct bts_record){ JUMP, LOOP, 0 };
		check(bkt_ring_read(ring, written * sizeof(records[0]), LOOP));

		const struct bkt_thread *thread = bkt_trace_thread(trace, 0);
		printf("%2d laps: %2" PRIu64 " instructions, restarts: %" PRIu64 "\n", laps[stop],
		       thread->last, thread->restarts);
	}
	check(bkt_trace_save(trace, "ring.trail"));
	bkt_trace_close(trace);
	return 0;
}
