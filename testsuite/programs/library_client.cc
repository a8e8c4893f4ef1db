// Prints a trace's warnings; then the number of its first deepest instruction, and the stack there.
#include <backtrail.h>
#include <cstdlib>
#include <iostream>

static void check(bkt_error *error)
{
	if (error) {
		std::cerr << bkt_error_message(error) << '\n';
		std::exit(1);
	}
}

int main(int, char **argv)
{
	const bkt_segment *segment;
	const bkt_frame *frame;
	bkt_segment deepest = {};
	bkt_cursor *cursor;
	bkt_trace *trace;

	check(bkt_trace_open(argv[1], nullptr, &trace));
	for (size_t i = 0; bkt_trace_warning(trace, i); i++)
		std::cerr << bkt_trace_warning(trace, i) << '\n';

	check(bkt_cursor_create(trace, 1, &cursor));
	for (bool moved = true; moved;) {
		check(bkt_cursor_segment(cursor, &segment));
		if (segment->depth > deepest.depth)
			deepest = *segment;
		check(bkt_cursor_step(cursor, BKT_FORWARD, BKT_SEGMENT, &moved));
	}
	check(bkt_cursor_seek(cursor, deepest.first));
	std::cout << deepest.first << '\n';
	for (size_t i = 0; check(bkt_cursor_frame(cursor, i, &frame)), frame; i++)
		std::cout << frame->function << ' ' << frame->file << ':' << frame->line << '\n';
	bkt_cursor_destroy(cursor);
	bkt_trace_close(trace);
}
