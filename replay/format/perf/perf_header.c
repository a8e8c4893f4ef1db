/* What describes a recording as a whole: its events, its machine and the builds of its files. */
#include "replay/format/perf/perf_index.h"

#include <inttypes.h>

#include "replay/base/file.h"

struct section {
	uint64_t offset;
	uint64_t size;
};

static struct section read_section(struct reader *reader)
{
	struct section section = { .offset = reader_u64(reader) };

	section.size = reader_u64(reader);
	return section;
}

static bool is_in_file(const struct perf_data *data, struct section section)
{
	uint64_t size = data->sideband->input->size;

	return section.offset <= size && section.size <= size - section.offset;
}

/* The caller frees *BYTES, after a failure too. */
static struct bkt_error *load_section(const struct perf_data *data, struct section section,
				      const char *what, uint8_t **bytes, struct reader *ret)
{
	if (!is_in_file(data, section))
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s: offset %" PRIu64 ": the %s go past the end of the file",
				 data->name, section.offset, what);
	if (section.size > MAX_PERF_SECTION_SIZE)
		return error_new(BKT_ERROR_BAD_DATA,
				 "%s: offset %" PRIu64 ": the %s take more than %d MiB", data->name,
				 section.offset, what, MAX_PERF_SECTION_SIZE >> 20);
	*bytes = calloc(section.size + 1, 1);
	if (!*bytes)
		return error_no_memory();
	*ret = reader_make(*bytes, section.size, data->name, section.offset);
	return file_read_at(data->fd, data->name, *bytes, section.size, section.offset);
}

static struct bkt_error *add_attr(struct perf_data *data, struct reader *reader)
{
	struct reader action = *reader;
	struct perf_attr attr = { .type = reader_u32(reader) };

	reader_u32(reader); /* The size. */
	attr.config = reader_u64(reader);
	reader_u64(reader); /* The sampling period. */
	attr.sample_type = reader_u64(reader);
	reader_u64(reader); /* The format of counts. */

	uint64_t flags = reader_u64(reader);
	attr.sample_id_all = flags & ATTR_SAMPLE_ID_ALL;
	attr.exclude_kernel = flags & ATTR_EXCLUDE_KERNEL;
	attr.writes_into_trace = flags & ATTR_AUX_OUTPUT;
	TRY(reader_check(reader, "an event"));

	/* Older events end before this field, which then reads as 0. */
	reader_bytes(&action, ATTR_AUX_ACTION_OFFSET);
	attr.pauses_trace = reader_u32(&action) & AUX_ACTION_PAUSE;
	if (data->attrs.count == MAX_PERF_EVENTS)
		return reader_error(reader, "there are more than %d events", MAX_PERF_EVENTS);
	data->has_times |= attr.sample_id_all && (attr.sample_type & SAMPLE_TIME);
	return vector_push(&data->attrs, attr);
}

/* The IDs of the last event. */
static struct bkt_error *add_ids(struct perf_data *data, struct reader *reader, uint64_t *total)
{
	*total += reader_remaining(reader) / sizeof(uint64_t);
	if (*total > MAX_PERF_EVENT_IDS)
		return reader_error(reader, "there are more than %d event IDs", MAX_PERF_EVENT_IDS);
	while (reader_remaining(reader) >= sizeof(uint64_t))
		TRY(hash_map_put(&data->sideband->event_ids, reader_u64(reader),
				 data->attrs.count));
	return NULL;
}

struct bkt_error *perf_read_attr_record(struct perf_data *data, struct reader *body)
{
	struct reader start = *body;
	uint64_t total = data->sideband->event_ids.count;

	reader_u32(&start);

	uint32_t size = reader_u32(&start);
	struct reader attr = reader_slice(body, size ? size : PERF_SMALLEST_ATTR_SIZE);
	TRY(reader_check(body, "an event"));
	TRY(add_attr(data, &attr));
	return add_ids(data, body, &total);
}

static struct bkt_error *read_attrs(struct perf_data *data, struct section section,
				    uint64_t entry_size)
{
	AUTO_FREE uint8_t *bytes = NULL;
	struct reader entries = { 0 };
	uint64_t total = 0;

	TRY(load_section(data, section, "events", &bytes, &entries));
	if (entry_size < PERF_SMALLEST_ATTR_SIZE + PERF_SECTION_SIZE)
		return reader_error(&entries, "an event cannot take only %" PRIu64 " bytes",
				    entry_size);
	while (reader_remaining(&entries) >= entry_size) {
		struct reader attr = reader_slice(&entries, entry_size - PERF_SECTION_SIZE);
		AUTO_FREE uint8_t *id_bytes = NULL;
		struct reader ids = { 0 };

		TRY(add_attr(data, &attr));
		TRY(load_section(data, read_section(&entries), "event IDs", &id_bytes, &ids));
		TRY(add_ids(data, &ids, &total));
	}
	return NULL;
}

struct bkt_error *perf_read_build_id(struct perf_data *data, uint16_t misc, struct reader *body)
{
	reader_u32(body); /* The machine. */

	const uint8_t *bytes = reader_bytes(body, PERF_BUILD_ID_SIZE);
	uint8_t size = (uint8_t)reader_u32(body);
	const char *path = reader_string(body);
	TRY(reader_check(body, "a build ID"));
	if (perf_is_of_guest(misc))
		return NULL;

	struct build_id id = { .size = PERF_BUILD_ID_SIZE };
	if (misc & MISC_BUILD_ID_SIZE)
		id.size = MIN(size, PERF_BUILD_ID_SIZE);
	memcpy(id.bytes, bytes, id.size);
	return perf_set_build_id(data, path, &id);
}

static struct bkt_error *read_build_ids(struct perf_data *data, struct reader *reader)
{
	while (reader_remaining(reader)) {
		reader_u32(reader);

		uint16_t misc = reader_u16(reader);
		uint64_t size = reader_u16(reader);
		struct reader body = reader_slice(reader, size - PERF_RECORD_HEADER_SIZE);
		TRY(reader_check(reader, "a build ID"));
		TRY(perf_read_build_id(data, misc, &body));
	}
	return NULL;
}

static struct bkt_error *read_string(struct reader *reader, char **ret)
{
	uint32_t size = reader_u32(reader);
	const uint8_t *text = reader_bytes(reader, size);

	TRY(reader_check(reader, "a description of the machine"));
	free(*ret);
	*ret = strndup((const char *)text, size);
	return *ret ? NULL : error_no_memory();
}

/* Newer perf writes its own name, not uname's. Its "x86" may be a 32-bit kernel too. */
static struct bkt_error *read_arch(struct perf_data *data, struct reader *body)
{
	static const struct {
		const char *of_perf;
		const char *of_uname;
	} names[] = { { "x86", "x86_64" }, { "arm64", "aarch64" } };

	TRY(read_string(body, &data->arch));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(data->arch, names[i].of_perf) != 0)
			continue;
		free(data->arch);
		data->arch = strdup(names[i].of_uname);
		return data->arch ? NULL : error_no_memory();
	}
	return NULL;
}

struct bkt_error *perf_read_feature(struct perf_data *data, uint64_t feature, struct reader *body)
{
	if (!reader_remaining(body))
		return NULL;
	switch (feature) {
	case FEATURE_BUILD_ID:
		return read_build_ids(data, body);
	case FEATURE_OS_RELEASE:
		return read_string(body, &data->sideband->os_release);
	case FEATURE_ARCH:
		return read_arch(data, body);
	case FEATURE_CPUID:
		return read_string(body, &data->cpuid);
	default:
		return NULL;
	}
}

/* A table after the records has a section for each bit that is set. Ours are in the first word. */
static struct bkt_error *read_features(struct perf_data *data, uint64_t bits)
{
	static const enum feature wanted[] = { FEATURE_BUILD_ID, FEATURE_OS_RELEASE, FEATURE_ARCH,
					       FEATURE_CPUID };
	struct section table = {
		.offset = data->sideband->data_end,
		.size = (uint64_t)__builtin_popcountll(bits) * PERF_SECTION_SIZE,
	};
	AUTO_FREE uint8_t *table_bytes = NULL;
	struct reader sections = { 0 };

	TRY(load_section(data, table, "features", &table_bytes, &sections));
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		uint64_t bit = (uint64_t)1 << wanted[i];
		struct reader entry = sections;
		AUTO_FREE uint8_t *bytes = NULL;
		struct reader body = { 0 };

		if (!(bits & bit))
			continue;
		reader_bytes(&entry,
			     (uint64_t)__builtin_popcountll(bits & (bit - 1)) * PERF_SECTION_SIZE);
		TRY(load_section(data, read_section(&entry), "features", &bytes, &body));
		TRY(perf_read_feature(data, wanted[i], &body));
	}
	return NULL;
}

static struct bkt_error *read_file_header(struct perf_data *data, struct reader *header)
{
	struct perf_sideband *sideband = data->sideband;
	uint64_t attr_size = reader_u64(header);
	struct section attrs = read_section(header);
	struct section records = read_section(header);

	read_section(header); /* No longer used. */

	uint64_t features = reader_u64(header);
	TRY(reader_check(header, "the header"));
	TRY(read_attrs(data, attrs, attr_size));
	if (records.offset > sideband->input->size)
		return reader_error(header, "the records begin past the end of the file");
	sideband->data_offset = records.offset;
	if (!records.size) {
		observer_notice(data->observer,
				"%s was never finished, so it has no list of build IDs",
				data->name);
		return NULL;
	}
	if (!is_in_file(data, records)) {
		observer_notice(data->observer, "%s is cut short: its header tells of more records",
				data->name);
		sideband->is_cut_short = true;
		return NULL;
	}
	sideband->data_end = records.offset + records.size;

	struct bkt_error *error = read_features(data, features);
	if (!error || error->code != BKT_ERROR_BAD_DATA)
		return error;
	observer_notice(data->observer, "%s; build IDs may go unchecked", error->message);
	error_free(error);
	return NULL;
}

struct bkt_error *perf_read_header(struct perf_data *data)
{
	const struct input *input = data->sideband->input;
	struct reader header = reader_make(input->head, input->head_size, data->name, 0);
	const uint8_t *magic = reader_bytes(&header, PERF_MAGIC_SIZE);
	uint64_t size = reader_u64(&header);

	TRY(reader_check(&header, "the header"));
	if (memcmp(magic, PERF_SWAPPED_MAGIC, PERF_MAGIC_SIZE) == 0)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "%s is from a big-endian machine, which is not supported",
				 data->name);
	data->sideband->data_offset = PERF_PIPE_HEADER_SIZE;
	data->sideband->data_end = input->size;
	if (size == PERF_PIPE_HEADER_SIZE)
		return NULL;
	if (size < PERF_FILE_HEADER_SIZE)
		return reader_error(&header, "a header cannot take only %" PRIu64 " bytes", size);
	return read_file_header(data, &header);
}

const struct perf_attr *perf_data_find_attr(const struct perf_data *data, uint32_t type)
{
	vector_for_each(attr, &data->attrs) {
		if (attr->type == type)
			return attr;
	}
	return NULL;
}

uint64_t perf_data_info(const struct perf_data *data, size_t index)
{
	return index < data->auxtrace_info.count ? data->auxtrace_info.items[index] : 0;
}
