#include "src/source/hardware/sideband.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "replay/base/text.h"

enum {
	RECORD_PAGES = 8
};

struct reading {
	struct sideband *sideband;
	struct code_map *code;
	struct sideband_news *news;
};

struct bkt_error *sideband_init(struct sideband *sideband, pid_t tid)
{
	struct perf_event_attr attr =
		perf_event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.mmap = true;
	attr.mmap2 = true;
	attr.comm = true;
	attr.comm_exec = true;
	/* At each record, so that its file is opened before it can be deleted. */
	attr.watermark = true;
	attr.wakeup_watermark = 1;
	sideband->has_execed = false;
	return perf_event_init(&sideband->event, &attr, tid, RECORD_PAGES);
}

void sideband_deinit(struct sideband *sideband)
{
	perf_event_deinit(&sideband->event);
}

static struct bkt_error *read_mapping(struct reading *reading, struct reader *body)
{
	static const char deleted[] = " (deleted)";
	struct region region = { .executable = true };

	reader_u64(body); /* The process and the thread. */
	region.start = reader_u64(body);
	region.end = region.start + reader_u64(body);
	region.offset = reader_u64(body);
	uint32_t major = reader_u32(body);
	uint32_t minor = reader_u32(body);
	region.device = makedev(major, minor);
	region.inode = reader_u64(body);
	reader_u64(body); /* The inode's generation. */
	region.writable = reader_u32(body) & PROT_WRITE;
	region.shared = reader_u32(body) & MAP_SHARED;

	AUTO_FREE char *path = strdup(reader_string(body));
	TRY(reader_check(body, "a mapping"));
	if (!path)
		return error_no_memory();
	if (text_ends_with(path, deleted))
		path[strlen(path) - strlen(deleted)] = '\0';
	region.path = text_starts_with(path, "//") ? "" : path;
	/* By now the path may name another file, so the inode must match. */
	region.deleted = true;

	struct space_range range;
	TRY(code_map_add(reading->code, &region, &range));
	return vector_push(&reading->news->ranges, range);
}

static struct bkt_error *read_record(void *context, struct perf_event_record *record)
{
	struct reading *reading = context;

	if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC)
		reading->sideband->has_execed = true;
	if (reading->sideband->has_execed)
		return NULL;
	reading->news->has_lost_some |= record->type == PERF_RECORD_LOST;
	return record->type == PERF_RECORD_MMAP2 ? read_mapping(reading, &record->body) : NULL;
}

struct bkt_error *sideband_read(struct sideband *sideband, struct code_map *code,
				struct sideband_news *news)
{
	struct reading reading = { sideband, code, news };

	return perf_event_read(&sideband->event, read_record, &reading);
}
