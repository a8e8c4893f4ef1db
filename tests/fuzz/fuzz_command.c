/* Runs each line of the input as a command, on a small made-up trace. No program is run. */
#include "src/cli/prompt/complete.h"

#include "src/cli/commands/table.h"

enum {
	CODE_ADDRESS = 0x1000,
	CALLEE_OFFSET = 8,
	ROUNDS = 12,
	MAX_OUTPUT = 16 * 1024,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* nop; call callee; jmp back; callee: nop; ret */
static const uint8_t code[] = { 0x90, 0xe8, 0x02, 0x00, 0x00, 0x00, 0xeb, 0xf8, 0x90, 0xc3 };

static struct bkt_error *make_round(struct trace *trace, u32_vector *ids)
{
	static const uint8_t call_sizes[] = { 1, 5 };
	static const uint8_t callee_sizes[] = { 1, 1 };
	static const uint8_t jump_size = 2;
	const size_t jump_offset = CALLEE_OFFSET - jump_size;
	const mapping_id mapping = trace->program;
	const struct run runs[] = {
		{ CODE_ADDRESS, code, call_sizes, 2, mapping, ISA_X86_64, INSN_CALL },
		{ CODE_ADDRESS + CALLEE_OFFSET, code + CALLEE_OFFSET, callee_sizes, 2, mapping,
		  ISA_X86_64, INSN_RETURN },
		{ CODE_ADDRESS + jump_offset, code + jump_offset, &jump_size, 1, mapping,
		  ISA_X86_64, INSN_JUMP },
	};

	for (size_t i = 0; i < ARRAY_SIZE(runs); i++)
		TRY(run_table_add_run(trace->runs, &runs[i], ids));
	return NULL;
}

/* Thread 1 is whole, thread 2 has gaps at both ends and within, and thread 3 is empty. */
static struct bkt_error *make_trace(struct trace *trace)
{
	AUTO_VECTOR u32_vector ids = { 0 };
	struct trace_thread *whole;
	struct trace_thread *broken;
	struct trace_thread *empty;
	struct module *module;
	run_id gap;

	TRY(image_add_memory(trace->image, "code", code, sizeof(code), &module));
	TRY(image_map(trace->image, module, CODE_ADDRESS, 0, &trace->program));
	TRY(space_insert(&trace->space,
			 (struct space_range){ CODE_ADDRESS, CODE_ADDRESS + sizeof(code),
					       trace->program, true }));
	TRY(make_round(trace, &ids));
	TRY(run_table_add_mark(trace->runs, &(struct mark){ MARK_GAP, GAP_LOST }, &gap));
	TRY(trace_add_thread(trace, 0, 1, 1, &whole));
	TRY(trace_add_thread(trace, 0, 1, 2, &broken));
	TRY(trace_add_thread(trace, 0, 1, 3, &empty));
	for (unsigned round = 0; round < ROUNDS; round++) {
		TRY(history_append(whole->history, ids.items, ids.count));
		TRY(history_append(broken->history, &gap, 1));
		TRY(history_append(broken->history, ids.items, round % (ids.count + 1)));
	}
	return history_append(broken->history, &gap, 1);
}

/* A saved trace refuses to run or attach by itself. */
static void remove_file_commands(struct command_table *table)
{
	for (size_t i = table->commands.count; i-- > 0;) {
		if (table->commands.items[i].flags & TAKES_FILE)
			vector_remove(&table->commands, i, 1);
	}
}

static void run_line(struct session *session, const char *line)
{
	CLEANUP(string_vector_deinit) string_vector words = { 0 };
	bool wants_files;

	error_free(complete_word(session, line, "", &words, &wants_files));
	session_execute(session, line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Once it is full, a listing ends with an error however long it was to be. */
	FILE *stream = fmemopen(NULL, MAX_OUTPUT, "w+");
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct session *session;
	struct output output;
	struct target target;

	if (!stream || !text)
		abort();
	output_init(&output, stream);
	output.notices = stream;
	output.shows_progress = false;
	target_init(&target, &output.observer);
	target.is_saved = true;
	target.thread = 1;
	if (trace_create(ISA_X86_64, NULL, &target.trace) || make_trace(target.trace) ||
	    session_create(SESSION_BATCH, add_all_commands, &target, &output, &session))
		abort();

	remove_file_commands(&session->commands);
	for (char *rest = text; rest;)
		run_line(session, strsep(&rest, "\n"));
	session_destroy(session);
	target_deinit(&target);
	output_deinit(&output);
	return 0;
}
