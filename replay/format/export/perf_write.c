#include "replay/format/export/perf_write.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "replay/base/file.h"
#include "replay/format/perf/perf_data.h"
#include "replay/format/perf/perf_layout.h"

enum {
	PMU_TYPE = 8, /* Any that the kernel does not keep for itself. */
	EVENT_ID = 1,
	CONFIG_TSC = 1 << 10,
	CONFIG_NO_RETURN_COMPRESSION = 1 << 11,

	ATTR_SIZE = PERF_SMALLEST_ATTR_SIZE,
	IDS_OFFSET = PERF_FILE_HEADER_SIZE,
	ATTRS_OFFSET = IDS_OFFSET + 8,
	RECORDS_OFFSET = ATTRS_OFFSET + ATTR_SIZE + PERF_SECTION_SIZE,

	/* Of the parts of records that do not vary, after the header. */
	TRAILER_SIZE = 24,
	COMM_FIELDS_SIZE = 8,
	MMAP2_FIELDS_SIZE = 64,
	MMAP2_FILE_IDENTITY_SIZE = 24,
	AUXTRACE_FIELDS_SIZE = 40,
	BUILD_ID_FIELDS_SIZE = 28,
	COMM_LENGTH = 15,
	COPY_SIZE = 16 * 1024,
};

static const char temporary_name[] = "a temporary file";

/* BYTES, and zeros up to PADDED_SIZE. */
static void put_padded(struct writer *out, const void *bytes, size_t size, size_t padded_size)
{
	writer_bytes(out, bytes, size);
	writer_zeros(out, padded_size - size);
}

static size_t string_size(size_t length)
{
	return align_up(length + 1, PERF_ALIGNMENT);
}

static void put_header(struct writer *out, enum record_type type, uint16_t misc, size_t body_size)
{
	writer_u32(out, type);
	writer_u16(out, misc);
	writer_u16(out, (uint16_t)(PERF_RECORD_HEADER_SIZE + body_size));
}

static void put_thread(struct perf_writer *writer)
{
	writer_u32(&writer->records, (uint32_t)writer->pid);
	writer_u32(&writer->records, (uint32_t)writer->tid);
}

static void put_trailer(struct perf_writer *writer)
{
	put_thread(writer);
	writer_u64(&writer->records, writer->time);
	writer_u64(&writer->records, EVENT_ID);
}

static void put_auxtrace_info(struct writer *out)
{
	static const uint64_t words[PT_INFO_PER_CPU + 1] = {
		[PT_INFO_PMU_TYPE] = PMU_TYPE,
		[PT_INFO_TIME_MULTIPLIER] = 1,
		[PT_INFO_HAS_TIME_ZERO] = true,
		[PT_INFO_TSC_MASK] = CONFIG_TSC,
		[PT_INFO_NO_RETURN_COMPRESSION_MASK] = CONFIG_NO_RETURN_COMPRESSION,
	};

	put_header(out, RECORD_AUXTRACE_INFO, 0, sizeof(uint64_t) + sizeof(words));
	writer_u64(out, AUXTRACE_PT);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		writer_u64(out, words[i]);
}

struct bkt_error *perf_writer_init(struct perf_writer *writer)
{
	*writer = (struct perf_writer){ .fd = -1 };
	put_auxtrace_info(&writer->records);
	return file_create_nameless(&writer->fd);
}

void perf_writer_deinit(struct perf_writer *writer)
{
	close_at_exit(&writer->fd);
	writer_deinit(&writer->records);
	writer_deinit(&writer->build_ids);
}

static struct bkt_error *spill_records(struct perf_writer *writer)
{
	byte_vector *bytes = &writer->records.bytes;

	TRY(writer_check(&writer->records));
	TRY(file_write(writer->fd, temporary_name, bytes->items, bytes->count));
	writer->size += bytes->count;
	bytes->count = 0;
	return NULL;
}

void perf_write_name(struct perf_writer *writer, const char *name, bool is_exec)
{
	size_t length = strnlen(name, COMM_LENGTH);

	put_header(&writer->records, RECORD_COMM, is_exec ? MISC_COMM_EXEC : 0,
		   COMM_FIELDS_SIZE + string_size(length) + TRAILER_SIZE);
	put_thread(writer);
	put_padded(&writer->records, name, length, string_size(length));
	put_trailer(writer);
}

void perf_write_mapping(struct perf_writer *writer, const char *path, struct space_range range,
			uint64_t file_offset)
{
	struct writer *out = &writer->records;
	size_t length = strnlen(path, PATH_MAX - 1);

	put_header(out, RECORD_MMAP2, MISC_USER,
		   MMAP2_FIELDS_SIZE + string_size(length) + TRAILER_SIZE);
	put_thread(writer);
	writer_u64(out, range.start);
	writer_u64(out, range.end - range.start);
	writer_u64(out, file_offset);
	writer_zeros(out, MMAP2_FILE_IDENTITY_SIZE);
	writer_u32(out, PROT_READ | PROT_EXEC);
	writer_u32(out, MAP_PRIVATE);
	put_padded(out, path, length, string_size(length));
	put_trailer(writer);
}

void perf_write_build_id(struct perf_writer *writer, const char *path, const struct build_id *id)
{
	struct writer *out = &writer->build_ids;
	size_t length = strnlen(path, PATH_MAX - 1);
	uint8_t size = MIN(id->size, PERF_BUILD_ID_SIZE);

	if (!size)
		return;
	put_header(out, 0, MISC_USER | MISC_BUILD_ID_SIZE,
		   BUILD_ID_FIELDS_SIZE + string_size(length));
	writer_u32(out, (uint32_t)UNKNOWN_ID); /* The host, and no guest. */
	put_padded(out, id->bytes, size, PERF_BUILD_ID_SIZE);
	writer_u32(out, size);
	put_padded(out, path, length, string_size(length));
}

/* Zeros are PAD packets, so the padding can count as trace. */
struct bkt_error *perf_write_trace(struct perf_writer *writer, const uint8_t *bytes, size_t size)
{
	struct writer *out = &writer->records;
	size_t padded_size = align_up(size, PERF_ALIGNMENT);

	if (!size)
		return NULL;
	put_header(out, RECORD_AUXTRACE, 0, AUXTRACE_FIELDS_SIZE);
	writer_u64(out, padded_size);
	writer_u64(out, writer->ring_offset);
	writer_u64(out, writer->time);
	writer_u32(out, writer->ring);
	writer_u32(out, (uint32_t)writer->tid);
	writer_u32(out, (uint32_t)UNKNOWN_ID); /* The CPU. */
	writer_u32(out, 0);
	put_padded(out, bytes, size, padded_size);
	writer->ring_offset += padded_size;
	return spill_records(writer);
}

static void put_section(struct writer *out, uint64_t offset, uint64_t size)
{
	writer_u64(out, offset);
	writer_u64(out, size);
}

static void put_file_header(struct writer *out, uint64_t records_size)
{
	writer_bytes(out, PERF_MAGIC, PERF_MAGIC_SIZE);
	writer_u64(out, PERF_FILE_HEADER_SIZE);
	writer_u64(out, ATTR_SIZE + PERF_SECTION_SIZE);
	put_section(out, ATTRS_OFFSET, ATTR_SIZE + PERF_SECTION_SIZE);
	put_section(out, RECORDS_OFFSET, records_size);
	put_section(out, 0, 0);
	writer_u64(out, 1 << FEATURE_BUILD_ID | 1 << FEATURE_OS_RELEASE | 1 << FEATURE_ARCH);
	for (size_t i = 1; i < PERF_FEATURE_WORDS; i++)
		writer_u64(out, 0);
}

static void put_event(struct writer *out)
{
	const uint64_t words[ATTR_SIZE / sizeof(uint64_t)] = {
		(uint64_t)ATTR_SIZE << 32 | PMU_TYPE,
		CONFIG_TSC,
		1, /* The sampling period. */
		SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_IDENTIFIER,
		0, /* The format of counts. */
		ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_SAMPLE_ID_ALL,
	};

	writer_u64(out, EVENT_ID);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		writer_u64(out, words[i]);
	put_section(out, IDS_OFFSET, sizeof(uint64_t));
}

static void put_features(struct writer *out, const byte_vector *build_ids, uint64_t offset)
{
	struct utsname host = { 0 };
	const char *const texts[] = { host.release, "x86_64" };

	uname(&host);
	offset += (1 + ARRAY_SIZE(texts)) * PERF_SECTION_SIZE;
	put_section(out, offset, build_ids->count);
	offset += build_ids->count;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		size_t size = sizeof(uint32_t) + string_size(strlen(texts[i]));

		put_section(out, offset, size);
		offset += size;
	}
	writer_bytes(out, build_ids->items, build_ids->count);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		size_t length = strlen(texts[i]);

		writer_u32(out, (uint32_t)string_size(length));
		put_padded(out, texts[i], length, string_size(length));
	}
}

struct bkt_error *perf_writer_finish(struct perf_writer *writer, const struct export *export)
{
	CLEANUP(writer_deinit) struct writer header = { 0 };
	uint8_t bytes[COPY_SIZE];

	TRY(writer_check(&writer->build_ids));
	TRY(spill_records(writer));
	put_file_header(&header, writer->size);
	put_event(&header);
	put_features(&writer->records, &writer->build_ids.bytes, RECORDS_OFFSET + writer->size);
	TRY(writer_check(&header));
	TRY(spill_records(writer));

	fwrite(header.bytes.items, 1, header.bytes.count, export->stream);
	for (uint64_t done = 0; done < writer->size; done += sizeof(bytes)) {
		size_t size = MIN(writer->size - done, sizeof(bytes));

		TRY(file_read_at(writer->fd, temporary_name, bytes, size, done));
		fwrite(bytes, 1, size, export->stream);
		TRY(export_check(export));
	}
	return NULL;
}
