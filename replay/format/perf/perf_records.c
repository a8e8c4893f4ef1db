/* Indexes the kernel's records: what was mapped, which thread ran where, what the rings got. */
#include "replay/format/perf/perf_index.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "replay/base/text.h"

/* What the trailer of a record says. */
struct trailer {
	struct origin origin;
	int32_t pid;
};

static const uint64_t trailer_fields =
	SAMPLE_TID | SAMPLE_TIME | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER;

/* A reader of the last WORDS words of BODY. */
static struct reader last_words(struct reader body, size_t words)
{
	reader_bytes(&body, reader_remaining(&body) - words * sizeof(uint64_t));
	return body;
}

/* Events may differ in their trailers, but not in how far the ID is from the end. */
static uint64_t event_id_of(const struct perf_data *data, const struct reader *body)
{
	uint64_t fields = data->attrs.count ? data->attrs.items[0].sample_type : 0;
	uint64_t after_id = fields & (SAMPLE_STREAM_ID | SAMPLE_CPU);

	if (!(fields & (SAMPLE_IDENTIFIER | SAMPLE_ID)))
		return 0;
	if (fields & SAMPLE_IDENTIFIER)
		after_id = 0;

	struct reader id = last_words(*body, 1 + (size_t)__builtin_popcountll(after_id));
	return reader_u64(&id);
}

/* There is at least one. */
static const struct perf_attr *attr_of(const struct perf_data *data, const struct reader *body)
{
	uint64_t number = hash_map_get(&data->sideband->event_ids, event_id_of(data, body));

	return &data->attrs.items[number ? number - 1 : 0];
}

static struct trailer read_trailer(struct perf_data *data, const struct reader *body)
{
	struct perf_sideband *sideband = data->sideband;
	struct trailer trailer = {
		.origin = { .time = sideband->latest_time, .cpu = UNKNOWN_ID, .tid = UNKNOWN_ID },
		.pid = UNKNOWN_ID,
	};

	if (!data->attrs.count || !data->attrs.items[0].sample_id_all)
		return trailer;

	uint64_t fields = attr_of(data, body)->sample_type & trailer_fields;
	struct reader reader = last_words(*body, (size_t)__builtin_popcountll(fields));
	if (reader.failed)
		return trailer;
	if (fields & SAMPLE_TID) {
		trailer.pid = (int32_t)reader_u32(&reader);
		trailer.origin.tid = (int32_t)reader_u32(&reader);
	}
	if (fields & SAMPLE_TIME)
		trailer.origin.time = reader_u64(&reader);
	if (fields & SAMPLE_ID)
		reader_u64(&reader);
	if (fields & SAMPLE_STREAM_ID)
		reader_u64(&reader);
	if (fields & SAMPLE_CPU)
		trailer.origin.cpu = (int32_t)reader_u32(&reader);
	sideband->latest_time = MAX(sideband->latest_time, trailer.origin.time);
	return trailer;
}

struct bkt_error *perf_note_thread(struct perf_data *data, int32_t pid, int32_t tid)
{
	if (pid < 0 || tid < 0)
		return NULL;
	return hash_map_put(&data->sideband->pids, (uint32_t)tid, (uint64_t)pid + 1);
}

static struct bkt_error *add_change(struct perf_data *data, const struct reader *body,
				    struct perf_change change)
{
	struct perf_sideband *sideband = data->sideband;

	TRY(reader_check(body, "a record"));

	/* An idle thread does none of this. The record is of any process that has no ID here. */
	if (change.pid == IDLE_TID && change.kind != CHANGE_RENAME) {
		data->has_outsiders = true;
		return NULL;
	}
	if (sideband->changes.count == MAX_PERF_CHANGES)
		return reader_error(body, "there are more than %d records of mappings and threads",
				    MAX_PERF_CHANGES);
	change.time = read_trailer(data, body).origin.time;
	change.order = (uint32_t)sideband->changes.count;
	TRY(perf_note_thread(data, change.pid, change.tid));
	return vector_push(&sideband->changes, change);
}

static struct perf_change read_change(enum change_kind kind, struct reader *body)
{
	struct perf_change change = { .kind = kind, .pid = (int32_t)reader_u32(body) };

	change.tid = (int32_t)reader_u32(body);
	return change;
}

/* Some kinds of anonymous memory have what looks like a path. A memfd can hold a program, too. */
static bool is_anonymous(const char *path, const struct build_id *build_id)
{
	static const char *const starts[] = { "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]",
					      "[stack" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (text_starts_with(path, starts[i]))
			return true;
	}
	return text_starts_with(path, "/memfd:") && !build_id->size;
}

/* Uses perf's own names for anonymous memory, a module of the kernel, and a second vDSO. */
static struct bkt_error *add_mapped_file(struct perf_data *data, const char *path,
					 const struct build_id *build_id,
					 struct perf_change *change)
{
	bool is_64_bit_machine = data->arch && strstr(data->arch, "64");
	AUTO_FREE char *module = NULL;

	if (is_anonymous(path, build_id))
		path = PERF_ANONYMOUS_NAME;
	if (strcmp(path, PERF_VDSO_NAME) == 0 && is_64_bit_machine &&
	    change->map.start <= UINT32_MAX)
		path = PERF_VDSO_32_NAME;
	if (change->pid == KERNEL_PID && path[0] == '/') {
		const char *name = text_base_name(path);

		path = module = text_format("[%.*s]", (int)strcspn(name, "."), name);
		if (!module)
			return error_no_memory();
	}
	TRY(perf_add_file(data, path, build_id, &change->map.file));
	data->sideband->files.items[change->map.file].is_kernel_code |= change->pid == KERNEL_PID;
	return NULL;
}

/* The same bytes of an MMAP2 record hold one of the two. */
static void read_identity(struct reader *body, uint16_t misc, struct build_id *build_id,
			  struct perf_inode *inode)
{
	if (!(misc & MISC_MMAP_BUILD_ID)) {
		reader_u64(body); /* The device, which differs between mounts of one file. */
		inode->number = reader_u64(body);
		inode->generation = reader_u64(body);
		return;
	}

	uint8_t size = (uint8_t)reader_u32(body);
	const uint8_t *bytes = reader_bytes(body, PERF_BUILD_ID_SIZE);
	if (bytes) {
		build_id->size = MIN(size, PERF_BUILD_ID_SIZE);
		memcpy(build_id->bytes, bytes, build_id->size);
	}
}

static struct bkt_error *read_mmap(struct perf_data *data, uint32_t type, uint16_t misc,
				   struct reader *body)
{
	struct perf_change change = read_change(CHANGE_MAP, body);
	struct build_id build_id = { 0 };
	struct perf_inode inode = { 0 };
	bool is_code = !(misc & MISC_MMAP_DATA);

	change.map.start = reader_u64(body);

	uint64_t size = reader_u64(body);
	change.map.end = change.map.start + MIN(size, UINT64_MAX - change.map.start);
	change.map.file_offset = reader_u64(body);
	if (type == RECORD_MMAP2) {
		read_identity(body, misc, &build_id, &inode);

		uint32_t protection = reader_u32(body);
		reader_u32(body); /* The flags of mmap. */

		/* `perf inject --jit` writes the mode of its file instead. */
		if (protection && !S_ISREG(protection))
			is_code = protection & PROT_EXEC;
	}

	const char *path = reader_string(body);
	TRY(reader_check(body, "a mapping"));
	if (misc & MISC_MAPS_TIMED_OUT)
		data->sideband->unlisted_pid = change.pid;
	if (!is_code)
		return NULL;
	if (data->sideband->first_tid == UNKNOWN_ID && change.pid > 0)
		data->sideband->first_tid = change.tid;
	TRY(add_mapped_file(data, path, &build_id, &change));
	perf_file_note_inode(&data->sideband->files.items[change.map.file], inode);
	return add_change(data, body, change);
}

static struct bkt_error *read_comm(struct perf_data *data, uint16_t misc, struct reader *body)
{
	struct perf_change change =
		read_change(misc & MISC_COMM_EXEC ? CHANGE_EXEC : CHANGE_RENAME, body);

	snprintf(change.name, sizeof(change.name), "%s", reader_string(body));
	return add_change(data, body, change);
}

static struct bkt_error *read_task(struct perf_data *data, enum change_kind kind, uint16_t misc,
				   struct reader *body)
{
	struct perf_change change = { .kind = kind, .pid = (int32_t)reader_u32(body) };

	/* perf makes up such a record for a process that is running, and then lists its mappings.
	 */
	change.parent.passes_on_mappings = !(misc & MISC_FORK_SYNTHESIZED);
	change.parent.pid = (int32_t)reader_u32(body);
	change.tid = (int32_t)reader_u32(body);
	change.parent.tid = (int32_t)reader_u32(body);
	return add_change(data, body, change);
}

/*
 * A thread's events end with it, so they record no last switch. Those of a CPU do, and the thread
 * runs on until then.
 */
static struct bkt_error *read_exit(struct perf_data *data, uint16_t misc, struct reader *body)
{
	struct perf_sideband *sideband = data->sideband;

	TRY(read_task(data, CHANGE_EXIT, misc, body));

	struct origin origin = read_trailer(data, body).origin;
	if (origin.cpu < 0 || !sideband->type_counts[RECORD_SWITCH] ||
	    sideband->type_counts[RECORD_SWITCH_CPU_WIDE])
		return NULL;

	struct perf_switch leaving = { origin.time, sideband->record_count, origin.cpu, UNKNOWN_ID,
				       origin.tid };
	return vector_push(&sideband->switches, leaving);
}

struct bkt_error *perf_read_id_index(struct perf_data *data, struct reader *body)
{
	for (uint64_t count = reader_u64(body); count; count--) {
		uint64_t id = reader_u64(body);

		reader_u64(body); /* The ring's number. */

		int32_t cpu = (int32_t)reader_u64(body);
		int32_t tid = (int32_t)reader_u64(body);
		TRY(reader_check(body, "the index of events"));
		if (cpu < 0 && tid >= 0 && hash_map_get(&data->sideband->event_ids, id))
			TRY(hash_map_put(&data->sideband->ring_tids, id, (uint64_t)tid + 1));
	}
	return NULL;
}

static uint64_t writer_key(struct origin origin)
{
	return (uint64_t)(uint32_t)origin.cpu << 32 | (uint32_t)origin.tid;
}

static struct bkt_error *read_aux(struct perf_data *data, struct reader *body)
{
	uint64_t offset = reader_u64(body);
	uint64_t size = reader_u64(body);
	struct perf_aux aux = { .flags = reader_u64(body), .order = data->sideband->record_count };

	TRY(reader_check(body, "an AUX record"));
	if (aux.flags & AUX_OVERWRITE) {
		aux.start = offset - MIN(size, offset);
		aux.end = offset;
	} else {
		aux.start = offset;
		aux.end = offset + MIN(size, UINT64_MAX - offset);
	}

	struct trailer trailer = read_trailer(data, body);
	aux.origin = trailer.origin;
	TRY(perf_note_thread(data, trailer.pid, trailer.origin.tid));
	if (aux.origin.cpu >= 0 && aux.origin.tid >= 0) {
		struct perf_switch sighting = { aux.origin.time, aux.order,  aux.origin.cpu,
						aux.origin.tid,  UNKNOWN_ID, .is_aux = true };
		TRY(vector_push(&data->sideband->switches, sighting));
	}

	/* A thread's ring goes by its first ID, though exec may have given it the leader's. */
	uint64_t owner = hash_map_get(&data->sideband->ring_tids, event_id_of(data, body));
	if (owner)
		aux.origin.tid = (int32_t)(owner - 1);
	TRY(vector_push(&data->sideband->auxes, aux));
	return hash_map_put(&data->sideband->last_auxes, writer_key(trailer.origin),
			    data->sideband->auxes.count);
}

static uint32_t pmu_type_of_trace(const struct perf_data *data)
{
	if (data->auxtrace_type == AUXTRACE_CORESIGHT)
		return (uint32_t)(perf_data_info(data, CORESIGHT_INFO_PMU_TYPE_AND_CPUS) >> 32);
	return (uint32_t)perf_data_info(data, PT_INFO_PMU_TYPE); /* BTS has the same word. */
}

/*
 * An event that samples too often is stopped for a while, with all of its group, and the record
 * names the leader. PT's driver has just ended its AUX record, with no flag.
 */
static void read_throttle(struct perf_data *data, struct reader *body)
{
	struct perf_sideband *sideband = data->sideband;

	reader_u64(body); /* The time. */

	uint64_t event = hash_map_get(&sideband->event_ids, reader_u64(body));
	if (!event || data->attrs.items[event - 1].type != pmu_type_of_trace(data))
		return;
	sideband->was_throttled = true;
	if (data->auxtrace_type != AUXTRACE_PT)
		return;

	struct origin origin = read_trailer(data, body).origin;
	uint64_t aux = hash_map_get(&sideband->last_auxes, writer_key(origin));
	if (aux)
		sideband->auxes.items[aux - 1].flags |= AUX_TRUNCATED;
}

static struct bkt_error *read_switch(struct perf_data *data, uint32_t type, uint16_t misc,
				     struct reader *body)
{
	int32_t pid = UNKNOWN_ID;
	int32_t tid = UNKNOWN_ID;

	if (type != RECORD_SWITCH) {
		pid = (int32_t)reader_u32(body);
		tid = (int32_t)reader_u32(body);
	}
	TRY(reader_check(body, "a switch of threads"));

	/* The body names the other thread of the two, and the trailer the record's own. */
	struct trailer trailer = read_trailer(data, body);
	if (type == RECORD_SWITCH_CPU_WIDE && tid == IDLE_TID && trailer.origin.tid == IDLE_TID)
		data->has_outsiders = true;
	if (type != RECORD_ITRACE_START && !(misc & MISC_SWITCH_OUT)) {
		pid = trailer.pid;
		tid = trailer.origin.tid;
	}
	TRY(perf_note_thread(data, pid, tid));
	if (trailer.origin.cpu < 0)
		return NULL;
	data->has_switches |= type != RECORD_ITRACE_START;

	struct perf_switch change = {
		.time = trailer.origin.time,
		.order = data->sideband->record_count,
		.cpu = trailer.origin.cpu,
		.tid = MAX(tid, UNKNOWN_ID),
		.leaving = misc & MISC_SWITCH_OUT ? trailer.origin.tid : UNKNOWN_ID,
	};
	return vector_push(&data->sideband->switches, change);
}

static struct bkt_error *read_hardware_id(struct perf_data *data, struct reader *body)
{
	struct perf_hardware_id id = { .value = reader_u64(body) };

	TRY(reader_check(body, "a trace ID"));
	id.cpu = read_trailer(data, body).origin.cpu;
	return vector_push(&data->hardware_ids, id);
}

/*
 * The kernel tells of a loss only with the next record in the same ring, which may never come. perf
 * adds each event's own count at the end. The trace's event is the first, and a dummy has the rest.
 */
static void read_final_count(struct perf_data *data, struct reader *body)
{
	if (!data->attrs.count)
		return;

	const struct perf_attr *attr = attr_of(data, body);
	if (attr == data->attrs.items ||
	    (attr->type == ATTR_TYPE_SOFTWARE && attr->config == ATTR_CONFIG_DUMMY))
		data->sideband->lost_by_final_count += reader_u64(body);
}

struct bkt_error *perf_index_record(struct perf_data *data, uint32_t type, uint16_t misc,
				    struct reader *body)
{
	if (perf_is_of_guest(misc))
		return NULL;
	switch (type) {
	case RECORD_MMAP:
	case RECORD_MMAP2:
		return read_mmap(data, type, misc, body);
	case RECORD_COMM:
		return read_comm(data, misc, body);
	case RECORD_FORK:
		return read_task(data, CHANGE_FORK, misc, body);
	case RECORD_EXIT:
		return read_exit(data, misc, body);
	case RECORD_AUX:
		return read_aux(data, body);
	case RECORD_ITRACE_START:
	case RECORD_SWITCH:
	case RECORD_SWITCH_CPU_WIDE:
		return read_switch(data, type, misc, body);
	case RECORD_AUX_OUTPUT_HW_ID:
		return read_hardware_id(data, body);
	case RECORD_THROTTLE:
		read_throttle(data, body);
		return NULL;
	case RECORD_LOST_SAMPLES:
		read_final_count(data, body);
		return NULL;
	case RECORD_LOST:
		reader_u64(body); /* The event. */
		data->sideband->lost_records += reader_u64(body);
		return NULL;
	default:
		return NULL;
	}
}
