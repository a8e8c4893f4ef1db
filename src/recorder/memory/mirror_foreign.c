/* Which of the program's memory is foreign. */
#include <fcntl.h>
#include <limits.h>

#include "src/process/procfs.h"
#include "src/recorder/memory/mirror.h"
#include "src/recorder/runtime/shared.h"

static enum foreign_checks checks_needed(const struct mirror *mirror)
{
	const struct foreign_memory *foreign = &mirror->foreign;

	if (!foreign->ranges.count)
		return CHECKS_NONE;
	return foreign->may_hold_variables ? CHECKS_ALL : CHECKS_POINTERS;
}

static void announce(const struct foreign_memory *foreign)
{
	if (foreign->changed)
		foreign->changed(foreign->context);
}

/* A change of checks has all code translated again, so they are relaxed only at a checkpoint. */
static struct bkt_error *publish(struct mirror *mirror)
{
	struct foreign_memory *foreign = &mirror->foreign;

	foreign->ranges.count = 0;
	TRY(vector_append(&foreign->ranges, foreign->mapped.items, foreign->mapped.count));
	TRY(range_set_add_all(&foreign->ranges, &foreign->buffers));
	foreign->checks = MAX(foreign->checks, checks_needed(mirror));
	announce(foreign);
	if (foreign->ranges.count <= MAX_FOREIGN_RANGES)
		return NULL;
	return mirror_lose(mirror, TOO_MANY_RANGES);
}

struct bkt_error *mirror_set_foreign(struct mirror *mirror, struct page_range range,
				     bool is_foreign)
{
	struct foreign_memory *foreign = &mirror->foreign;

	if (!is_foreign && !range_set_overlaps(&foreign->mapped, range))
		return NULL;
	foreign->may_hold_variables |=
		is_foreign &&
		mapping_list_has(&mirror->list, range,
				 1U << BACKING_ZEROS | 1U << BACKING_STACK | 1U << BACKING_FILE);
	TRY(is_foreign ? range_set_add(&foreign->mapped, range)
		       : range_set_remove(&foreign->mapped, range));
	return publish(mirror);
}

static struct bkt_error *log_buffer(struct mirror *mirror, struct page_range range, bool begins)
{
	return mirror_log(mirror, (struct replay_event){
					  .kind = EVENT_FOREIGN,
					  .foreign = { range.start, range.end, begins },
				  });
}

/* Protection does not see the kernel write to a page that it has pinned. */
static struct bkt_error *log_content(struct mirror *mirror, struct page_range range)
{
	AUTO_VECTOR page_range_vector pages = { 0 };
	uint8_t bytes[RECORDED_PAGE_SIZE];
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, range)
	{
		if (mapping.region.flags & (REGION_FOREIGN | REGION_UNKNOWN))
			continue;
		for (uint64_t at = mapping.region.start, end; at < mapping.region.end; at = end) {
			uint64_t page = align_down(at, RECORDED_PAGE_SIZE);

			end = MIN(page + RECORDED_PAGE_SIZE, mapping.region.end);
			if (process_read(mirror->process, at, bytes, end - at) != end - at)
				continue;
			TRY(range_set_add(&pages,
					  (struct page_range){ page, page + RECORDED_PAGE_SIZE }));
			TRY(mirror_log(mirror, (struct replay_event){
						       .kind = EVENT_WRITE,
						       .write = { at, { bytes, end - at } } }));
		}
	}
	return mirror_note_written(mirror, &pages);
}

struct bkt_error *mirror_follow_async_io(struct mirror *mirror)
{
	struct foreign_memory *foreign = &mirror->foreign;
	AUTO_VECTOR page_range_vector wanted = { 0 };
	AUTO_VECTOR page_range_vector ended = { 0 };
	AUTO_VECTOR page_range_vector begun = { 0 };

	TRY(async_io_buffers(&mirror->async_io, mirror->process, &wanted));
	TRY(range_set_subtract(&foreign->buffers, &wanted, &ended));
	TRY(range_set_subtract(&wanted, &foreign->buffers, &begun));
	if (!ended.count && !begun.count)
		return NULL;

	vector_for_each(range, &ended) {
		TRY(log_buffer(mirror, *range, false));
		TRY(log_content(mirror, *range));
	}
	vector_for_each(range, &begun)
		TRY(log_buffer(mirror, *range, true));
	foreign->buffers.count = 0;
	TRY(vector_append(&foreign->buffers, wanted.items, wanted.count));
	foreign->may_hold_variables = true;
	return publish(mirror);
}

static bool is_plain_data_file(const struct memory_mapping *mapping)
{
	return mapping->file && mapped_file_may_be_foreign(mapping->file) &&
	       !(mapping->region.flags & REGION_EXECUTABLE);
}

void mirror_watch_opens(struct mirror *mirror, const struct memory_mapping *mapping)
{
	if (mirror->foreign.watches_opens || !is_plain_data_file(mapping))
		return;
	mirror->foreign.watches_opens = true;
	announce(&mirror->foreign);
}

void mirror_watch_writes(struct mirror *mirror)
{
	mirror->foreign.watches_writes = true;
	announce(&mirror->foreign);
}

struct bkt_error *mirror_begin_interval(struct mirror *mirror)
{
	struct foreign_memory *foreign = &mirror->foreign;
	enum foreign_checks checks = checks_needed(mirror);
	bool watches_opens = false;

	vector_for_each(mapping, &mirror->list.mappings)
		watches_opens |= is_plain_data_file(mapping);
	foreign->may_hold_variables &= checks != CHECKS_NONE;
	if (checks != foreign->checks || watches_opens != foreign->watches_opens) {
		foreign->checks = checks;
		foreign->watches_opens = watches_opens;
		announce(foreign);
	}
	vector_for_each(range, &foreign->buffers)
		TRY(log_buffer(mirror, *range, true));
	return NULL;
}

struct bkt_error *mirror_make_file_foreign(struct mirror *mirror, const struct mapped_file *file)
{
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, ALL_PAGES)
	{
		if (mapping.file == file && is_plain_data_file(&mapping))
			TRY(mirror_map(mirror, mapping_as_foreign(mapping)));
	}
	return NULL;
}

/* Of the file that the program means by the name at ADDRESS, from DIRECTORY. */
static bool find_status(const struct process *process, int directory, uint64_t address,
			struct stat *ret)
{
	static const char own_directory[] = "/proc/self/";
	pid_t tid = process_live_tid(process);
	char path[PROCFS_PATH_SIZE + PATH_MAX];
	char name[PATH_MAX] = "";

	process_read(process, address, name, sizeof(name) - 1);
	if (strncmp(name, own_directory, strlen(own_directory)) == 0)
		snprintf(path, sizeof(path), "/proc/%d/%s", tid, name + strlen(own_directory));
	else if (name[0] == '/' || directory == AT_FDCWD)
		snprintf(path, sizeof(path), "/proc/%d/%s/%s", tid, name[0] == '/' ? "root" : "cwd",
			 name);
	else
		snprintf(path, sizeof(path), "/proc/%d/fd/%d/%s", tid, directory, name);
	return stat(path, ret) == 0;
}

struct bkt_error *mirror_before_open(struct mirror *mirror, const struct syscall *call)
{
	int directory = opens_from_directory(call) ? (int)call->args[0] : AT_FDCWD;
	struct memory_mapping mapping;
	struct stat status;

	if (!mirror->foreign.watches_opens ||
	    !find_status(mirror->process, directory, name_to_open(call), &status))
		return NULL;
	mapping_list_for_each(mapping, &mirror->list, ALL_PAGES)
	{
		if (!is_plain_data_file(&mapping) || mapping.file->status.st_ino != status.st_ino ||
		    mapping.file->status.st_dev != status.st_dev)
			continue;
		TRY(mirror_store_file_pages(mirror, mapping_range(&mapping)));
		TRY(mirror_map(mirror, mapping_as_foreign(mapping)));
	}
	return NULL;
}
