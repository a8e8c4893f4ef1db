/*
 * What a client sends, to a server that shows a small made-up trace. Such a server runs no program
 * and opens no file. An input that starts with '$' or '+' is sent as it is; in any other, each line
 * is a packet, and gets its frame and checksum here.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "src/remote/server.h"

enum {
	CODE_ADDRESS = 0x1000,
	PID = 0x10,
	TURNS = 200,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void must(struct bkt_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", error->message);
	abort();
}

/* A loop of two instructions, with a gap in the middle of its turns. */
static struct bkt_error *add_thread(struct trace *trace, int32_t tid)
{
	static const uint8_t code[] = { 0x90, 0xeb, 0xfd };
	static const uint8_t sizes[] = { 1, 2 };
	const struct run turn = { CODE_ADDRESS, code, sizes, ARRAY_SIZE(sizes), .last = INSN_JUMP };
	const struct mark gap = { MARK_GAP, GAP_LOST };
	AUTO_VECTOR u32_vector ids = { 0 };
	struct trace_thread *thread;

	TRY(trace_add_thread(trace, 0, PID, tid, &thread));
	for (int i = 0; i < TURNS; i++)
		TRY(run_table_add_run(trace->runs, &turn, &ids));
	TRY(run_table_add_mark(trace->runs, &gap, &ids.items[TURNS / 2]));
	return history_append(thread->history, ids.items, ids.count);
}

static void write_frames(FILE *stream, const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		uint8_t sum = 0;

		fputc('$', stream);
		for (; i < size && data[i] != '\n'; i++) {
			fputc(data[i], stream);
			sum += data[i];
		}
		fprintf(stream, "#%02x", sum);
	}
}

static bool never(void *context)
{
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct server_options options = { .must_end = never };
	AUTO_FCLOSE FILE *input = fdopen(memfd_create("packets", 0), "w+");
	AUTO_CLOSE int output = open("/dev/null", O_WRONLY);
	struct server *server;
	struct target *target;
	struct trace *trace;

	if (!input || output < 0)
		abort();
	if (size && (data[0] == '$' || data[0] == '+'))
		fwrite(data, 1, size, input);
	else
		write_frames(input, data, size);
	rewind(input);

	must(trace_create(ISA_X86_64, NULL, &trace));
	must(add_thread(trace, PID));
	must(add_thread(trace, PID + 1));
	must(server_create(&options, &server));
	must(server_show_trace(server, trace, &target));
	must(server_converse(server, fileno(input), output));
	server_destroy(server);
	return 0;
}
