/*
 * Prints the calls of each thread in a trace.
 *
 *   cc call_tree.c $(pkg-config --cflags --libs backtrail) -o call_tree
 */
#include <backtrail.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(struct bkt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "call_tree: %s\n", bkt_error_message(error));
	bkt_error_free(error);
	exit(EXIT_FAILURE);
}

/* Text from a trace must not reach a terminal as it is. */
static void print_row(uint64_t depth, const char *label, const char *text)
{
	printf("%*s%s", 2 * (int)depth, "", label);
	for (; *text; text++)
		putchar(isprint((unsigned char)*text) ? *text : '?');
	putchar('\n');
}

static void print_calls(struct bkt_trace *trace, uint32_t thread_id)
{
	struct bkt_cursor *cursor;
	bool moved = true;

	check(bkt_cursor_create(trace, thread_id, &cursor));
	for (bool is_first = true; moved; is_first = false) {
		const struct bkt_segment *segment;

		check(bkt_cursor_segment(cursor, &segment));
		if (segment->gap)
			print_row(segment->depth, "gap: ", segment->gap);
		else if (segment->is_call || is_first)
			print_row(segment->depth, "", segment->function);
		check(bkt_cursor_step(cursor, BKT_FORWARD, BKT_SEGMENT, &moved));
	}
	bkt_cursor_destroy(cursor);
}

int main(int argc, char **argv)
{
	const struct bkt_thread *thread;
	struct bkt_trace *trace;

	if (argc != 2) {
		fputs("Usage: call_tree TRACE\n", stderr);
		return 2;
	}
	check(bkt_trace_open(argv[1], NULL, &trace));
	for (size_t i = 0; (thread = bkt_trace_thread(trace, i)); i++) {
		printf("Thread %" PRIu32 "\n", thread->id);
		if (thread->first <= thread->last)
			print_calls(trace, thread->id);
	}
	bkt_trace_close(trace);
	return 0;
}
