/*
 * Lists the writes to a variable in a recording from `backtrail record --full`, newest first.
 *
 *   cc list_writes.c $(pkg-config --cflags --libs backtrail) -o list_writes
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
	fprintf(stderr, "list_writes: %s\n", bkt_error_message(error));
	bkt_error_free(error);
	exit(EXIT_FAILURE);
}

/* Text from a trace must not reach a terminal as it is. */
static void print_text(const char *text)
{
	for (; *text; text++)
		putchar(isprint((unsigned char)*text) ? *text : '?');
}

static void print_value(const char *label, const struct bkt_value *value)
{
	if (value->unavailable) {
		printf("%s<", label);
		print_text(value->unavailable);
		putchar('>');
	} else {
		printf("%s%#" PRIx64, label, value->number);
	}
}

/* The cursor stands before the instruction, so memory still has the old value. */
static void print_write(struct bkt_cursor *cursor, const struct bkt_write *write, uint64_t address,
			size_t size)
{
	const struct bkt_value *value;
	const struct bkt_frame *frame;

	printf("thread %" PRIu32 ", instruction %" PRIu64, write->thread_id, write->number);
	print_value(": wrote ", write->value);
	check(bkt_cursor_memory(cursor, address, size, &value));
	print_value(" over ", value);
	check(bkt_cursor_register(cursor, "rip", &value));
	print_value(" at ", value);
	check(bkt_cursor_frame(cursor, 0, &frame));
	fputs(" in ", stdout);
	print_text(frame ? frame->function : "??");
}

/* A thread that slept through a window has no instructions for a cursor to stand at. */
static struct bkt_cursor *cursor_at_end_of_a_thread(struct bkt_trace *trace)
{
	const struct bkt_thread *thread;
	struct bkt_cursor *cursor;

	for (size_t i = 0; (thread = bkt_trace_thread(trace, i)); i++) {
		uint64_t last = thread->last;

		if (thread->first > last)
			continue;
		check(bkt_cursor_create(trace, thread->id, &cursor));
		check(bkt_cursor_seek(cursor, last));
		return cursor;
	}
	fputs("list_writes: the trace has no instructions\n", stderr);
	exit(EXIT_FAILURE);
}

static const struct bkt_write *find_write(struct bkt_cursor *cursor, enum bkt_direction direction,
					  uint64_t address, size_t size)
{
	const struct bkt_write *write;

	check(bkt_cursor_find_write(cursor, direction, address, address + size, &write));
	return write;
}

/* Other threads may have run on after the cursor's, so it can lie ahead. */
static const struct bkt_write *find_newest_write(struct bkt_cursor *cursor, uint64_t address,
						 size_t size)
{
	const struct bkt_write *write;
	uint64_t newest = 0;

	while ((write = find_write(cursor, BKT_FORWARD, address, size)))
		newest = write->number;
	if (newest) {
		check(bkt_cursor_seek(cursor, newest));
		write = find_write(cursor, BKT_FORWARD, address, size);
	}
	return write ? write : find_write(cursor, BKT_BACKWARD, address, size);
}

int main(int argc, char **argv)
{
	const struct bkt_write *write;
	struct bkt_cursor *cursor;
	struct bkt_trace *trace;

	if (argc != 4) {
		fputs("Usage: list_writes TRACE ADDRESS SIZE\n", stderr);
		return 2;
	}

	uint64_t address = strtoull(argv[2], NULL, 0);
	size_t size = strtoul(argv[3], NULL, 0);
	check(bkt_trace_open(argv[1], NULL, &trace));
	cursor = cursor_at_end_of_a_thread(trace);
	for (write = find_newest_write(cursor, address, size); write;
	     write = find_write(cursor, BKT_BACKWARD, address, size)) {
		if (write->unavailable)
			print_text(write->unavailable);
		else
			print_write(cursor, write, address, size);
		putchar('\n');
	}
	bkt_cursor_destroy(cursor);
	bkt_trace_close(trace);
	return 0;
}
