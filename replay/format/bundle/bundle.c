/*
 * Reads the bundles of Intel PT that LLDB's `trace save` writes. LLDB records with perf events, so
 * a bundle fills the same index as a perf.data, and is decoded from that.
 */
#include <ctype.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/bundle/description.h"
#include "replay/format/perf/perf_index.h"

#define DESCRIPTION_NAME "trace.json"

enum {
	COPY_SIZE = 64 * 1024,
	MAX_SWITCHES_SIZE = 1 << 30, /* The manual states it. */
	SWITCH_RING_SIZE = 32 * 1024,
	SMALLEST_PAGE_SIZE = 4096,
	CHECKSUM_SIZE = 4,
	CONFIG_TSC = 1 << 10,
};

struct bundle {
	const char *directory;
	struct bundle_description description;
	struct perf_data data; /* Its file has copies of all the buffers. */
	uint64_t copied_size;
};

static bool head_has(const struct input *input, const char *text)
{
	return memmem(input->head, input->head_size, text, strlen(text));
}

static bool recognises(const struct input *input)
{
	if (input->is_directory)
		return faccessat(input->fd, DESCRIPTION_NAME, F_OK, 0) == 0;
	return text_ends_with(input->path, ".json") &&
	       (head_has(input, "\"cpuInfo\"") || head_has(input, "\"intel-pt\""));
}

static char *resolve(const struct bundle *bundle, const char *path)
{
	return *path == '/' ? strdup(path) : text_format("%s/%s", bundle->directory, path);
}

static struct bkt_error *add_buffer(struct bundle *bundle, const char *name, int32_t cpu,
				    int32_t tid)
{
	AUTO_FREE char *path = resolve(bundle, name);
	AUTO_FREE uint8_t *bytes = malloc(COPY_SIZE);
	AUTO_CLOSE int fd = -1;
	struct perf_buffer buffer = { .file_offset = bundle->copied_size };
	size_t size = 0;

	if (!path || !bytes)
		return error_no_memory();
	TRY(file_open_regular(path, NULL, &fd));
	do {
		TRY(observer_progress(bundle->data.observer, "Reading", bundle->copied_size, 0));
		TRY(file_read_up_to(fd, path, bytes, COPY_SIZE, buffer.size, &size));
		TRY(file_write(bundle->data.fd, "the temporary copy of the trace", bytes, size));
		buffer.size += size;
		bundle->copied_size += size;
	} while (size);
	return perf_add_buffer(&bundle->data, cpu, tid, buffer);
}

struct task_ids {
	int32_t pid;
	int32_t tid;
};

static struct task_ids read_ids(struct reader *body)
{
	struct task_ids ids = { .pid = (int32_t)reader_u32(body) };

	ids.tid = (int32_t)reader_u32(body);
	return ids;
}

/* A thread that has exited has the ID -1. */
static struct bkt_error *add_switch(struct perf_data *data, int32_t cpu, uint64_t time,
				    struct task_ids to)
{
	struct perf_sideband *sideband = data->sideband;
	struct perf_switch change = { time, sideband->switches.count, cpu, MAX(to.tid, IDLE_TID),
				      .leaving = UNKNOWN_ID };

	TRY(perf_note_thread(data, to.pid, to.tid));
	return vector_push(&sideband->switches, change);
}

/* LLDB's ring of switches overwrites itself, so any thread may have had the CPU before TIME. */
static struct bkt_error *add_unknown_start(struct perf_data *data, int32_t cpu, uint64_t time,
					   const char *name)
{
	observer_notice(data->observer,
			"%s is full, so earlier trace of CPU %d is left out; until then, each "
			"thread has a gap wherever its tracing went off",
			name, cpu);
	data->sideband->switches_start = MAX(data->sideband->switches_start, time);
	return add_switch(data, cpu, 0, (struct task_ids){ IDLE_TID, IDLE_TID });
}

/* Each record names both threads, so it is no harm if those of other processes were left out. */
static struct bkt_error *read_switches(struct perf_data *data, int32_t cpu, struct reader *records)
{
	size_t first = data->sideband->switches.count;
	bool is_full = reader_remaining(records) == SWITCH_RING_SIZE;

	while (reader_remaining(records)) {
		struct perf_record record = perf_take_record(records);

		TRY(reader_check(records, "a record"));
		if (record.type != RECORD_SWITCH_CPU_WIDE)
			continue;

		struct task_ids other = read_ids(&record.body);
		struct task_ids own = read_ids(&record.body);
		uint64_t time = reader_u64(&record.body);
		bool is_out = record.misc & MISC_SWITCH_OUT;
		TRY(reader_check(&record.body, "a switch of threads"));
		if (data->sideband->switches.count == first)
			TRY(is_full ? add_unknown_start(data, cpu, time, records->name)
				    : add_switch(data, cpu, 0, is_out ? own : other));
		TRY(add_switch(data, cpu, time, is_out ? other : own));
	}
	if (data->sideband->switches.count > first)
		return NULL;
	observer_notice(data->observer, "%s names no thread, so the trace of CPU %d is left out",
			records->name, cpu);
	return add_switch(data, cpu, 0, (struct task_ids){ IDLE_TID, IDLE_TID });
}

static struct bkt_error *add_cpu(struct bundle *bundle, const struct bundle_cpu *cpu)
{
	AUTO_FREE char *path = resolve(bundle, cpu->switches);
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;

	if (!path)
		return error_no_memory();
	TRY(file_read_all(path, MAX_SWITCHES_SIZE, &size, &bytes));

	struct reader records = reader_make(bytes, size, path, 0);
	TRY(read_switches(&bundle->data, cpu->id, &records));
	return add_buffer(bundle, cpu->trace, cpu->id, UNKNOWN_ID);
}

/* It is the build ID with dashes, or for a file that has none, a checksum that we cannot use. */
static struct build_id build_id_of(const char *uuid)
{
	struct build_id id = { 0 };

	for (; uuid && id.size < PERF_BUILD_ID_SIZE; uuid += 2) {
		uuid += *uuid == '-';
		if (!isxdigit((unsigned char)uuid[0]) || !isxdigit((unsigned char)uuid[1]))
			break;

		const char digits[] = { uuid[0], uuid[1], '\0' };
		id.bytes[id.size++] = (uint8_t)strtoul(digits, NULL, 16);
	}
	return id.size > CHECKSUM_SIZE ? id : (struct build_id){ 0 };
}

static struct bkt_error *add_module(struct bundle *bundle, const struct bundle_module *module)
{
	struct perf_data *data = &bundle->data;
	struct build_id id = build_id_of(module->uuid);
	AUTO_FREE char *place = resolve(bundle, module->file ?: module->system_path);
	struct perf_change change = {
		.order = (uint32_t)data->sideband->changes.count,
		.kind = CHANGE_MAP,
		.pid = module->pid,
		.tid = module->pid,
		.map = { .start = module->load_address, .is_whole = true },
	};

	if (!place)
		return error_no_memory();
	TRY(perf_add_file(data, module->system_path, &id, &change.map.file));

	struct perf_file *file = &data->sideband->files.items[change.map.file];
	TRY(perf_look_at(data, file, strdup(place)));
	TRY(perf_find_code(data, file, module->load_address));
	if (module_kind(file->module) == MODULE_MISSING)
		observer_notice(data->observer, "%s is missing, so the code of %s gives gaps",
				place, module->system_path);

	/* Only the file can tell how much of it was loaded. */
	struct module_header header = module_header(file->module);
	uint64_t size = MAX(header.end - header.start, SMALLEST_PAGE_SIZE);
	change.map.end = change.map.start + MIN(size, UINT64_MAX - change.map.start);
	return vector_push(&data->sideband->changes, change);
}

/* As perf would have described the same recording. */
static struct bkt_error *describe_event(struct bundle *bundle)
{
	const struct bundle_description *description = &bundle->description;
	struct perf_data *data = &bundle->data;
	const uint64_t info[] = {
		[PT_INFO_TIME_SHIFT] = description->time_shift,
		[PT_INFO_TIME_MULTIPLIER] = description->time_multiplier,
		[PT_INFO_TIME_ZERO] = description->time_zero,
		[PT_INFO_HAS_TIME_ZERO] = true,
		[PT_INFO_TSC_MASK] = CONFIG_TSC,
	};

	data->auxtrace_type = AUXTRACE_PT;
	data->has_times = description->time_multiplier;
	data->has_switches = description->cpus.count;
	if (description->is_intel) {
		data->cpuid =
			text_format("GenuineIntel,%" PRIu64 ",%" PRIu64 ",%" PRIu64,
				    description->family, description->model, description->stepping);
		if (!data->cpuid)
			return error_no_memory();
	}
	TRY(vector_append(&data->auxtrace_info, info, ARRAY_SIZE(info)));
	return vector_push(&data->attrs,
			   (struct perf_attr){ .config = CONFIG_TSC, .exclude_kernel = true });
}

static struct bkt_error *add_buffers(struct bundle *bundle)
{
	struct perf_data *data = &bundle->data;

	vector_for_each(cpu, &bundle->description.cpus)
		TRY(add_cpu(bundle, cpu));
	vector_for_each(thread, &bundle->description.threads) {
		TRY(perf_note_thread(data, thread->pid, thread->tid));
		if (thread->trace)
			TRY(add_buffer(bundle, thread->trace, UNKNOWN_ID, thread->tid));
	}
	if (!data->queues.count)
		return error_new(BKT_ERROR_BAD_DATA, "%s has no trace of any thread or CPU",
				 data->name);
	return NULL;
}

static struct bkt_error *read_and_decode(struct bundle *bundle, struct trace **ret)
{
	static const char warning[] = "LLDB's trace of a CPU has few timestamps, so what follows a "
				      "gap may be that of another thread, up to the next PSB";
	struct perf_data *data = &bundle->data;

	TRY(bundle_description_read(data->name, &bundle->description));
	TRY(describe_event(bundle));
	TRY(add_buffers(bundle));
	TRY(perf_start_trace(data, ret));
	vector_for_each(module, &bundle->description.modules)
		TRY(add_module(bundle, module));
	if (bundle->description.cpus.count) {
		data->sideband->has_other_processes = true;
		TRY(perf_warn(data, "warning", "%s", warning));
	}
	return perf_decode_trace(data);
}

static struct bkt_error *read_bundle(const struct input *input, struct trace **ret)
{
	AUTO_FREE char *path = input->is_directory
				       ? text_format("%s/%s", input->path, DESCRIPTION_NAME)
				       : strdup(input->path);
	AUTO_FREE char *parent = path ? strdup(path) : NULL;
	AUTO_CLOSE int copy = -1;

	if (!parent)
		return error_no_memory();
	TRY(file_create_nameless(&copy));

	struct perf_sideband sideband = { .input = input, .first_tid = UNKNOWN_ID };
	struct bundle bundle = {
		.directory = dirname(parent),
		.data = { .name = path,
			  .fd = copy,
			  .observer = input->observer,
			  .sideband = &sideband },
	};
	struct bkt_error *error = read_and_decode(&bundle, ret);
	perf_data_deinit(&bundle.data);
	bundle_description_deinit(&bundle.description);
	return error;
}

const struct format bundle_format = {
	.name = "LLDB trace bundle",
	.recognises = recognises,
	.read = read_bundle,
};
