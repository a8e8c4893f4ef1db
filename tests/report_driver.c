/*
 * Usage: report_driver REPORT SOURCE RUN FAMILY MODEL STEPPING
 *
 * Decodes again one run of an unpacked report of `backtrail doctor`. Prints "overflowed" or
 * "whole", and then the address of each instruction, and 0 for each gap.
 */
#include <glob.h>
#include <inttypes.h>
#include <json-c/json.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/code_files.h"
#include "replay/history/query/addresses.h"
#include "src/process/procfs.h"
#include "src/source/hardware/raw_trace.h"
#include "src/source/source.h"

enum {
	MAX_FILE_SIZE = 64 << 20,
};

enum argument {
	ARGUMENT_REPORT = 1,
	ARGUMENT_SOURCE,
	ARGUMENT_RUN,
	ARGUMENT_FAMILY,
	ARGUMENT_MODEL,
	ARGUMENT_STEPPING,
	ARGUMENT_COUNT,
};

struct replay {
	struct trace *trace;
	struct raw_trace raw;
	struct reader bytes;
	bool has_overflowed;
};

/* These take the place of src/source/hardware/perf_calls.c. No event is opened. */

bool perf_read_number(const char *pmu, const char *name, int base, uint64_t *ret)
{
	AUTO_FREE char *path = text_format("pmu/%s/%s", pmu, name);
	AUTO_FREE char *text = NULL;

	error_free(file_read_all(path, MAX_FILE_SIZE, NULL, &text));
	if (text)
		*ret = strtoull(text, NULL, base);
	return text != NULL;
}

int perf_open(const struct perf_event_attr *attr, pid_t tid)
{
	abort();
}

void perf_close(int fd)
{
	abort();
}

void *perf_map(int fd, size_t size, uint64_t offset, bool writable)
{
	abort();
}

void perf_unmap(void *address, size_t size)
{
	abort();
}

void perf_switch(int fd, bool on)
{
	abort();
}

static struct bkt_error *map_code(struct trace *trace)
{
	CLEANUP(globfree) glob_t files = { 0 };

	glob("code/*.bin", 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *path = files.gl_pathv[i];
		AUTO_FREE char *bytes = NULL;
		size_t size;

		TRY(file_read_all(path, MAX_FILE_SIZE, &size, &bytes));
		TRY(code_bytes_map(trace, path, bytes, size,
				   strtoull(text_base_name(path), NULL, HEXADECIMAL)));
	}
	return NULL;
}

static int64_t number(struct json_object *event, const char *name)
{
	return json_object_get_int64(json_object_object_get(event, name));
}

static struct bkt_error *add_step(struct replay *replay, uint64_t pc)
{
	const struct trace *trace = replay->trace;
	uint8_t code[MAX_INSN_SIZE];
	size_t size = track_read_code(replay->raw.track, &trace->space, pc, code, sizeof(code));
	struct insn insn;

	if (!insn_decode(trace->isa, pc, code, size, &insn))
		return error_new(BKT_ERROR_BAD_DATA, "there is no code at 0x%" PRIx64, pc);

	struct run run = { pc,         code,     &insn.size, 1, space_mapping_at(&trace->space, pc),
			   trace->isa, insn.kind };
	return raw_trace_add_run(&replay->raw, &run);
}

static struct bkt_error *add_bytes(struct replay *replay, struct json_object *event)
{
	struct fragment_label label = { (int32_t)number(event, "cpu"),
					(uint8_t)number(event, "trace_id"),
					number(event, "is_raw") };
	size_t size = number(event, "size");
	const uint8_t *bytes = reader_bytes(&replay->bytes, size);

	TRY(reader_check(&replay->bytes, "trace"));
	return raw_trace_add_bytes(&replay->raw, bytes, size, number(event, "follows_on"), &label);
}

static struct bkt_error *decode(struct replay *replay)
{
	if (raw_trace_take_overflow(&replay->raw)) {
		history_restart(replay->raw.thread->history);
		replay->has_overflowed = true;
	}
	return raw_trace_decode(&replay->raw);
}

static struct bkt_error *take_event(struct replay *replay, struct json_object *event)
{
	const char *name = json_object_get_string(json_object_object_get(event, "event"));
	struct raw_trace *raw = &replay->raw;
	uint64_t pc = number(event, "pc");

	if (!name)
		return error_new(BKT_ERROR_BAD_DATA, "a line is not an event");
	if (json_object_object_get(event, "limit"))
		raw->limit = number(event, "limit");
	if (strcmp(name, "step") == 0)
		return add_step(replay, pc);
	if (strcmp(name, "mark") == 0)
		return raw_trace_add_mark(raw,
					  &(struct mark){ number(event, "kind"),
							  (int32_t)number(event, "value"), pc });
	if (strcmp(name, "begin") == 0)
		return raw_trace_begin(raw, pc, &replay->trace->space);
	if (strcmp(name, "bytes") == 0)
		return add_bytes(replay, event);
	if (strcmp(name, "loss") == 0)
		return raw_trace_add_loss(raw, "trace was lost");
	if (strcmp(name, "end") == 0)
		return raw_trace_end(raw, number(event, "kind"), pc);
	if (strcmp(name, "overflow") == 0)
		raw_trace_overflow(raw);
	return strcmp(name, "read") == 0 ? decode(replay) : NULL;
}

static struct bkt_error *take_run(struct replay *replay, const char *source, const char *run)
{
	AUTO_FREE char *events_path = text_format("%s/%s/events.jsonl", source, run);
	AUTO_FREE char *trace_path = text_format("%s/%s/trace.bin", source, run);
	AUTO_VECTOR u64_vector addresses = { 0 };
	AUTO_FREE char *events = NULL;
	AUTO_FREE char *bytes = NULL;
	size_t size;

	TRY(file_read_all(events_path, MAX_FILE_SIZE, NULL, &events));
	TRY(file_read_all(trace_path, MAX_FILE_SIZE, &size, &bytes));
	replay->bytes = reader_make(bytes, size, trace_path, 0);
	for (char *rest = events; rest && *rest;) {
		struct json_object *event = json_tokener_parse(strsep(&rest, "\n"));
		struct bkt_error *error = take_event(replay, event);

		json_object_put(event);
		TRY(error);
	}
	if (reader_remaining(&replay->bytes))
		return reader_error(&replay->bytes, "no event stands for this trace");

	TRY(history_list_addresses(replay->raw.thread->history, &addresses));
	puts(replay->has_overflowed ? "overflowed" : "whole");
	vector_for_each(address, &addresses)
		printf("%" PRIx64 "\n", *address);
	return NULL;
}

static struct bkt_error *replay_run(struct trace *trace, const struct pmu *pmu, char **argv)
{
	struct record_settings settings = {
		.cpu_choice = CPU_GIVEN,
		.cpu = { .family = strtoul(argv[ARGUMENT_FAMILY], NULL, DECIMAL),
			 .model = strtoul(argv[ARGUMENT_MODEL], NULL, DECIMAL),
			 .stepping = strtoul(argv[ARGUMENT_STEPPING], NULL, DECIMAL) },
	};
	CLEANUP(pmu_session_deinit) struct pmu_session session = { 0 };
	struct replay replay = { trace };
	struct trace_thread *thread;
	struct module *unknown;

	TRY(map_code(trace));
	TRY(image_add_generated(trace->image, NULL, &unknown));
	TRY(trace_add_thread(trace, 0, 1, 1, &thread));
	TRY(pmu_session_init(&session, pmu, trace, &settings));

	struct bkt_error *error = raw_trace_init(&replay.raw, &session, thread, unknown);
	if (!error)
		error = take_run(&replay, argv[ARGUMENT_SOURCE], argv[ARGUMENT_RUN]);
	raw_trace_deinit(&replay.raw);
	return error;
}

int main(int argc, char **argv)
{
	int index = argc == ARGUMENT_COUNT ? source_index(argv[ARGUMENT_SOURCE]) : -1;
	const struct pmu *pmu = index < 0 ? NULL : source_ops_at(index)->pmu;
	struct trace *trace = NULL;

	if (!pmu || chdir(argv[ARGUMENT_REPORT]) < 0) {
		fputs("Usage: report_driver REPORT SOURCE RUN FAMILY MODEL STEPPING\n", stderr);
		return EXIT_FAILURE;
	}

	struct bkt_error *error =
		trace_create(pmu == &etm_pmu ? ISA_A64 : ISA_X86_64, NULL, &trace);
	if (!error)
		error = replay_run(trace, pmu, argv);
	if (error)
		fprintf(stderr, "%s\n", error->message);
	trace_destroy(trace);
	error_free(error);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
