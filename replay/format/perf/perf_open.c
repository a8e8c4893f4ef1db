/* Reads a perf.data file: indexes it, has its trace decoded, and says what it held. */
#include "replay/format/perf/perf_index.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "replay/base/file.h"
#include "replay/base/text.h"

static const struct perf_auxtrace *const auxtraces[] = {
	&perf_auxtrace_pt,
	&perf_auxtrace_bts,
	&perf_auxtrace_coresight,
};

static const char *const record_names[RECORD_TYPE_LIMIT] = {
	[RECORD_MMAP] = "MMAP",
	[RECORD_LOST] = "LOST",
	[RECORD_COMM] = "COMM",
	[RECORD_EXIT] = "EXIT",
	[RECORD_FORK] = "FORK",
	[RECORD_SAMPLE] = "SAMPLE",
	[RECORD_MMAP2] = "MMAP2",
	[RECORD_AUX] = "AUX",
	[RECORD_ITRACE_START] = "ITRACE_START",
	[RECORD_SWITCH] = "SWITCH",
	[RECORD_SWITCH_CPU_WIDE] = "SWITCH_CPU_WIDE",
	[RECORD_AUX_OUTPUT_HW_ID] = "AUX_OUTPUT_HW_ID",
	[RECORD_HEADER_ATTR] = "HEADER_ATTR",
	[RECORD_HEADER_BUILD_ID] = "HEADER_BUILD_ID",
	[RECORD_FINISHED_ROUND] = "FINISHED_ROUND",
	[RECORD_AUXTRACE_INFO] = "AUXTRACE_INFO",
	[RECORD_AUXTRACE] = "AUXTRACE",
	[RECORD_TIME_CONV] = "TIME_CONV",
	[RECORD_HEADER_FEATURE] = "HEADER_FEATURE",
	[RECORD_COMPRESSED] = "COMPRESSED",
	[RECORD_COMPRESSED2] = "COMPRESSED2",
};

static bool recognises(const struct input *input)
{
	if (input->is_directory) {
		AUTO_FREE char *path = text_format("%s/data", input->path);

		return path && file_starts_with(path, PERF_MAGIC);
	}
	return input->head_size >= PERF_MAGIC_SIZE &&
	       (memcmp(input->head, PERF_MAGIC, PERF_MAGIC_SIZE) == 0 ||
		memcmp(input->head, PERF_SWAPPED_MAGIC, PERF_MAGIC_SIZE) == 0);
}

static const struct perf_auxtrace *find_auxtrace(const struct perf_data *data)
{
	for (size_t i = 0; i < ARRAY_SIZE(auxtraces); i++) {
		if (auxtraces[i]->type == data->auxtrace_type)
			return auxtraces[i];
	}
	return NULL;
}

static struct bkt_error *no_branch_trace(const struct perf_data *data)
{
	if (data->sideband->is_cut_short && !data->auxtrace_type)
		return error_new(BKT_ERROR_BAD_DATA, "%s ends before any branch trace", data->name);
	return error_new(BKT_ERROR_BAD_DATA,
			 "%s holds no branch trace. Record one with `perf record -e intel_pt//u "
			 "PROG`, on Arm with `perf record -e cs_etm//u PROG`, or without trace "
			 "hardware with `backtrail record -- PROG`",
			 data->name);
}

static bool is_snapshot(const struct perf_data *data)
{
	static const size_t words[] = {
		[AUXTRACE_PT] = PT_INFO_SNAPSHOT,
		[AUXTRACE_BTS] = BTS_INFO_SNAPSHOT,
		[AUXTRACE_CORESIGHT] = CORESIGHT_INFO_SNAPSHOT,
	};

	return perf_data_info(data, words[data->auxtrace_type]);
}

static struct bkt_error *describe_records(struct perf_data *data)
{
	const struct perf_sideband *sideband = data->sideband;
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return error_no_memory();
	for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++) {
		if (record_names[type] && sideband->type_counts[type])
			fprintf(stream, "%s=%" PRIu64 " ", record_names[type],
				sideband->type_counts[type]);
	}
	fprintf(stream, "TOTAL=%" PRIu64, sideband->record_count);
	if (fclose(stream) != 0)
		return error_no_memory();
	return trace_set_fact(data->trace, "records", "%s", text);
}

static struct bkt_error *describe_buffers(struct perf_data *data)
{
	const struct perf_sideband *sideband = data->sideband;
	bool per_cpu = data->queues.count && data->queues.items[0].cpu >= 0;
	size_t flagged = 0;
	size_t missing = 0;

	vector_for_each(aux, &sideband->auxes)
		flagged += (aux->flags & (AUX_TRUNCATED | AUX_PARTIAL | AUX_COLLISION)) != 0;
	vector_for_each(queue, &data->queues) {
		vector_for_each(fragment, &queue->fragments)
			missing += fragment->is_missing;
	}
	TRY(trace_set_fact(
		data->trace, "buffers", "%" PRIu64 " with %" PRIu64 " bytes, of %zu %s%s%s",
		sideband->type_counts[RECORD_AUXTRACE], data->trace_bytes, data->queues.count,
		per_cpu ? "CPU" : "thread", data->queues.count == 1 ? "" : "s",
		data->is_snapshot ? ", as snapshots" : ""));
	TRY(trace_set_fact(data->trace, "AUX records", "%zu", sideband->auxes.count));
	return trace_set_fact(data->trace, "losses",
			      "%zu flagged in AUX records, %zu of trace not in the file, %" PRIu64
			      " of other records",
			      flagged, missing, sideband->lost_records);
}

static struct bkt_error *describe(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;

	TRY(describe_records(data));
	sideband->lost_records = MAX(sideband->lost_records, sideband->lost_by_final_count);
	if (sideband->lost_records)
		observer_notice(data->observer,
				"%s lost %" PRIu64 " records while recording, so mappings and "
				"switches of thread may be missing; give `perf record` a larger -m",
				data->name, sideband->lost_records);
	if (sideband->unlisted_pid)
		observer_notice(
			data->observer,
			"perf ran out of time listing the mappings of process %d, so code may "
			"be missing; give `perf record` a larger --proc-map-timeout",
			sideband->unlisted_pid);
	return describe_buffers(data);
}

static struct bkt_error *use_symfs_for_debug_files(struct perf_data *data)
{
	const char *symfs = data->sideband->input->options->symfs;

	if (!symfs)
		return NULL;

	AUTO_FREE char *directory = text_format("%s/usr/lib/debug", symfs);
	if (!directory)
		return error_no_memory();
	return image_set_debug_directory(data->trace->image, directory);
}

struct bkt_error *perf_start_trace(struct perf_data *data, struct trace **ret)
{
	const struct perf_auxtrace *auxtrace = find_auxtrace(data);

	if (!auxtrace)
		return no_branch_trace(data);
	TRY(trace_create(auxtrace->isa, data->observer, ret));
	data->trace = *ret;
	TRY(use_symfs_for_debug_files(data));
	data->is_snapshot = is_snapshot(data);
	TRY(perf_cut_fragments(data));
	TRY(trace_set_fact(data->trace, "source", "%s", auxtrace->name));
	return data->cpuid ? trace_set_fact(data->trace, "cpu", "%s", data->cpuid) : NULL;
}

/* Only PT's driver ends its AUX record there, and a snapshot has none. */
static void heed_throttling(struct perf_data *data)
{
	bool is_located = data->auxtrace_type == AUXTRACE_PT && !data->is_snapshot;

	if (!data->sideband->was_throttled)
		return;
	observer_notice(
		data->observer,
		"the kernel throttled an event in the group of the trace in %s, and stopped "
		"the trace too; there is a gap %s. Record the events outside a group",
		data->name, is_located ? "each time" : "wherever tracing went off");
	if (!is_located)
		track_set_doubt_pauses(data->sideband->tracks);
}

/* Events in a group with the trace's can take it over, write into it, or turn it off unflagged. */
static struct bkt_error *heed_other_events(struct perf_data *data)
{
	bool writes_into_trace = false;
	bool pauses_trace = false;

	vector_for_each(attr, &data->attrs) {
		if ((attr->sample_type & SAMPLE_AUX) && !data->trace_bytes)
			return error_new(
				BKT_ERROR_UNSUPPORTED,
				"%s was recorded with --aux-sample, which keeps only scraps "
				"of trace within samples. Record it again without that option",
				data->name);
		writes_into_trace |= attr->writes_into_trace;
		pauses_trace |= attr->pauses_trace;
	}
	if (writes_into_trace)
		observer_notice(data->observer,
				"%s was recorded with aux-output, which libipt cannot read; each "
				"sample is a gap up to the next PSB",
				data->name);
	if (pauses_trace) {
		observer_notice(
			data->observer,
			"%s was recorded with aux-action=pause, and does not show when that "
			"acted; there is a gap wherever tracing went off",
			data->name);
		track_set_doubt_pauses(data->sideband->tracks);
	}
	return NULL;
}

struct bkt_error *perf_warn(struct perf_data *data, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *warning = text_vformat(format, arguments);
	va_end(arguments);
	if (!warning)
		return error_no_memory();
	observer_notice(data->observer, "%s", warning);
	return trace_set_fact(data->trace, name, "%s", warning);
}

/* Between threads that have inherited their events, the kernel switches without an AUX record. */
struct bkt_error *perf_data_doubt_threads(struct perf_data *data)
{
	static const char warning[] = "the trace of each CPU does not show when it changed "
				      "threads, so some may be listed under the wrong thread";

	if (!data->queues.count || data->queues.items[0].cpu < 0 || data->sideband->pids.count < 2)
		return NULL;
	return perf_warn(data, "warning on threads", "%s", warning);
}

struct bkt_error *perf_decode_trace(struct perf_data *data)
{
	TRY(track_set_create(data->trace, &data->sideband->tracks));
	TRY(heed_other_events(data));
	heed_throttling(data);
	TRY(perf_threads_create(data));
	TRY(find_auxtrace(data)->decode(data));
	TRY(perf_threads_finish(data));
	return perf_list_needed_files(data);
}

static struct bkt_error *read_and_decode(struct perf_data *data, struct trace **ret)
{
	TRY(perf_read_header(data));
	TRY(perf_read_records(data));
	TRY(perf_start_trace(data, ret));
	TRY(describe(data));
	return perf_decode_trace(data);
}

static void sideband_deinit(struct perf_sideband *sideband)
{
	perf_threads_destroy(sideband->threads);
	track_set_destroy(sideband->tracks);
	vector_for_each(file, &sideband->files)
		free(file->path);
	vector_deinit(&sideband->files);
	vector_deinit(&sideband->changes);
	vector_deinit(&sideband->switches);
	vector_deinit(&sideband->auxes);
	hash_map_deinit(&sideband->event_ids);
	hash_map_deinit(&sideband->ring_tids);
	hash_map_deinit(&sideband->last_auxes);
	hash_map_deinit(&sideband->pids);
	hash_map_deinit(&sideband->queue_index);
	hash_map_deinit(&sideband->file_index);
	free(sideband->os_release);
}

void perf_data_deinit(struct perf_data *data)
{
	sideband_deinit(data->sideband);
	vector_for_each(queue, &data->queues) {
		vector_deinit(&queue->buffers);
		vector_deinit(&queue->fragments);
	}
	vector_deinit(&data->queues);
	vector_deinit(&data->attrs);
	vector_deinit(&data->auxtrace_info);
	vector_deinit(&data->hardware_ids);
	free(data->arch);
	free(data->cpuid);
}

static struct bkt_error *read_file(const struct input *input, const char *kcore_directory,
				   struct trace **ret)
{
	struct perf_sideband sideband = {
		.input = input,
		.kcore_directory = kcore_directory,
		.first_tid = UNKNOWN_ID,
	};
	struct perf_data data = {
		.name = input->path,
		.fd = input->fd,
		.observer = input->observer,
		.sideband = &sideband,
	};
	struct bkt_error *error = read_and_decode(&data, ret);

	perf_data_deinit(&data);
	return error;
}

/* The directory has the usual file, as "data". */
static struct bkt_error *read_directory(const struct input *directory, struct trace **ret)
{
	AUTO_FREE char *path = text_format("%s/data", directory->path);
	AUTO_FREE char *kcore_directory = text_format("%s/kcore_dir", directory->path);
	AUTO_CLOSE int fd = -1;
	uint8_t head[PERF_FILE_HEADER_SIZE];
	struct stat status;

	if (!path || !kcore_directory)
		return error_no_memory();
	if (faccessat(directory->fd, "data.0", F_OK, 0) == 0)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s holds no branch trace: it is from `perf record --threads`, "
				 "which cannot record any. Record it again without that option",
				 directory->path);
	TRY(file_open_regular(path, &status, &fd));

	struct input input = {
		.path = path,
		.fd = fd,
		.size = (uint64_t)status.st_size,
		.head = head,
		.options = directory->options,
		.observer = directory->observer,
	};
	TRY(file_read_up_to(fd, path, head, sizeof(head), 0, &input.head_size));
	return read_file(&input, kcore_directory, ret);
}

static struct bkt_error *read_perf_data(const struct input *input, struct trace **ret)
{
	return input->is_directory ? read_directory(input, ret) : read_file(input, NULL, ret);
}

const struct format perf_format = {
	.name = "perf.data",
	.recognises = recognises,
	.read = read_perf_data,
};
