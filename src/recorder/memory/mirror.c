#include "src/recorder/memory/mirror.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>

#include "replay/base/text.h"

#define MOST_UNTOUCHED_BYTES (512 * MIB)

struct bkt_error *mirror_log(struct mirror *mirror, struct replay_event event)
{
	event.thread = mirror->thread;
	return mirror->is_logging ? values_add_event(mirror->values, &event) : NULL;
}

static struct bkt_error *log_range(struct mirror *mirror, enum event_kind kind,
				   struct page_range range, uint32_t rights)
{
	struct memory_region region = { .start = range.start, .end = range.end, .flags = rights };

	return mirror_log(mirror, (struct replay_event){ .kind = kind, .region = region });
}

static struct bkt_error *clear(struct mirror *mirror, struct page_range range)
{
	page_tracker_forget(mirror->tracker, range);
	TRY(range_set_remove(&mirror->written, range));
	return range_set_add(&mirror->cleared, range);
}

/* DESCRIPTION is a constant. */
static struct memory_mapping mapping_as_unknown(struct memory_mapping mapping,
						const char *description)
{
	return (struct memory_mapping){
		.region = { mapping.region.start, mapping.region.end,
			    (mapping.region.flags & ~REGION_FOREIGN) | REGION_UNKNOWN },
		.backing = BACKING_UNKNOWN,
		.description = description,
	};
}

/* Fetching an instruction is not a read that could be logged. */
static bool is_foreign_code(const struct memory_mapping *mapping)
{
	return mapping->backing == BACKING_FOREIGN && (mapping->region.flags & REGION_EXECUTABLE);
}

struct bkt_error *mirror_map(struct mirror *mirror, struct memory_mapping mapping)
{
	if (is_foreign_code(&mapping))
		mapping = mapping_as_unknown(mapping, "executable");
	if (mapping.backing == BACKING_UNKNOWN && !mirror_is_shared(mirror))
		mirror->shared_since = values_end(mirror->values).time;
	TRY(clear(mirror, mapping_range(&mapping)));
	TRY(mirror_set_foreign(mirror, mapping_range(&mapping),
			       mapping.backing == BACKING_FOREIGN));
	TRY(mapping_list_put(&mirror->list, mapping));
	mirror_watch_opens(mirror, &mapping);
	return mirror_log(mirror,
			  (struct replay_event){ .kind = EVENT_MAP, .region = mapping.region });
}

struct bkt_error *mirror_unmap(struct mirror *mirror, struct page_range range)
{
	TRY(clear(mirror, range));
	TRY(mirror_set_foreign(mirror, range, false));
	TRY(mapping_list_remove(&mirror->list, range));
	return log_range(mirror, EVENT_UNMAP, range, 0);
}

struct bkt_error *mirror_protect(struct mirror *mirror, struct page_range range, uint32_t rights)
{
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, range)
	{
		mapping.region.flags = (mapping.region.flags & ~REGION_RIGHTS) | rights;
		if (is_foreign_code(&mapping) ||
		    (mapping.file && mapping.region.flags & REGION_SHARED &&
		     rights & REGION_WRITABLE)) {
			TRY(mirror_map(mirror, mapping_as_foreign(mapping)));
			continue;
		}
		TRY(mapping_list_put(&mirror->list, mapping));
		TRY(log_range(mirror, EVENT_PROTECT, mapping_range(&mapping), rights));
	}
	return NULL;
}

struct bkt_error *mirror_discard(struct mirror *mirror, struct page_range range)
{
	TRY(clear(mirror, range));
	return log_range(mirror, EVENT_DISCARD, range, 0);
}

struct bkt_error *mirror_move(struct mirror *mirror, struct page_range range, uint64_t to)
{
	struct page_range target = { to, to + (range.end - range.start) };
	struct memory_mapping mapping;

	TRY(clear(mirror, range));
	TRY(clear(mirror, target));
	TRY(mirror_set_foreign(mirror, target, false));
	TRY(mapping_list_remove(&mirror->list, target));
	mapping_list_for_each(mapping, &mirror->list, range)
	{
		mapping.region.start += to - range.start;
		mapping.region.end += to - range.start;
		TRY(mirror_set_foreign(mirror, mapping_range(&mapping),
				       mapping.backing == BACKING_FOREIGN));
		TRY(mapping_list_put(&mirror->list, mapping));
	}
	TRY(mirror_set_foreign(mirror, range, false));
	TRY(mapping_list_remove(&mirror->list, range));
	return mirror_log(mirror, (struct replay_event){ .kind = EVENT_MOVE,
							 .move = { range.start, range.end, to } });
}

struct memory_mapping mapping_as_foreign(struct memory_mapping mapping)
{
	return (struct memory_mapping){
		.region = { mapping.region.start, mapping.region.end,
			    mapping.region.flags | REGION_FOREIGN },
		.backing = BACKING_FOREIGN,
	};
}

/* What this is, if it lets the kernel write to other memory too; or NULL. */
static const char *describe_ring(const char *path)
{
	if (strstr(path, "[io_uring]"))
		return "an io_uring ring whose requests cannot be followed";
	if (strcmp(path, "/[aio]") == 0)
		return "an AIO ring whose requests cannot be followed";
	return path[0] == '/' ? NULL : "memory of the kernel's";
}

static bool is_shared_memory(uint32_t flags, const char *path)
{
	return (flags & REGION_SHARED) &&
	       (text_starts_with(path, "/SYSV") || text_starts_with(path, "/memfd:") ||
		text_starts_with(path, "/dev/shm/") || strcmp(path, "/dev/zero") == 0 ||
		strcmp(path, "/anon_hugepage") == 0);
}

/* SOURCE is a link in /proc whose rights are those with which the program has opened FILE. */
static bool may_be_written(const struct mapped_file *file, uint32_t flags, const char *source)
{
	struct stat link;

	if ((flags & REGION_SHARED) && (flags & REGION_WRITABLE))
		return true;
	/* A memfd always has a writer, and one that is mapped privately may yet be run. */
	if (!mapped_file_may_be_foreign(file) || (flags & REGION_EXECUTABLE) ||
	    text_starts_with(file->path, "/memfd:"))
		return false;
	return (lstat(source, &link) == 0 && S_ISLNK(link.st_mode) && (link.st_mode & S_IWUSR)) ||
	       ((flags & REGION_SHARED) && mapped_file_is_recent(file)) ||
	       mapped_file_has_writer(file);
}

static struct memory_mapping mapping_of_file(struct memory_mapping mapping,
					     struct mapped_file *file)
{
	if (!file)
		return mapping_as_unknown(mapping, "a device, or a file that we cannot read");
	mapping.backing = BACKING_FILE;
	mapping.file = file;
	mapping.region.file = file->id;
	return mapping;
}

/* A store through another process's mapping shows only in the bytes, so we need the first ones. */
static struct bkt_error *store_shared_start(struct mirror *mirror, struct mapped_file *file,
					    struct memory_region region)
{
	const uint64_t most = 16 * MIB;
	AUTO_VECTOR page_range_vector offsets = { 0 };
	uint64_t end = MIN(region.offset + MIN(region.end - region.start, most),
			   align_up((uint64_t)file->status.st_size, RECORDED_PAGE_SIZE));

	if (end <= region.offset)
		return NULL;
	TRY(vector_push(&offsets, (struct page_range){ region.offset, end }));
	return mapped_files_store(&mirror->files, file, &offsets, true);
}

struct bkt_error *mirror_map_file(struct mirror *mirror, struct memory_region region,
				  const char *path, const char *source)
{
	struct memory_mapping mapping = { .region = region };
	const char *ring = describe_ring(path);
	struct mapped_file *file;

	if (ring && !async_io_follows(&mirror->async_io, region.start))
		return mirror_map(mirror, mapping_as_unknown(mapping, ring));
	if (ring || is_shared_memory(region.flags, path))
		return mirror_map(mirror, mapping_as_foreign(mapping));
	TRY(mapped_files_add(&mirror->files, path, source, &file));
	/* Once a file is deleted, only its descriptor or privileges would let us open it. */
	if (file ? may_be_written(file, region.flags, source)
		 : !text_starts_with(path, "/dev/") && !*source)
		return mirror_map(mirror, mapping_as_foreign(mapping));
	if (file && region.flags & REGION_EXECUTABLE && !file->is_system)
		TRY(mapped_files_want_whole(&mirror->files, file));
	if (file && region.flags & REGION_SHARED && !file->is_system)
		TRY(store_shared_start(mirror, file, region));
	return mirror_map(mirror, mapping_of_file(mapping, file));
}

struct bkt_error *mirror_lose(struct mirror *mirror, const char *format, ...)
{
	char reason[PATH_MAX];
	va_list arguments;

	if (mirror->has_loss || !mirror->is_logging)
		return NULL;
	mirror->has_loss = true;
	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return mirror_log(mirror, (struct replay_event){ .kind = EVENT_LOSS, .reason = reason });
}

struct bkt_error *mirror_start_afresh(struct mirror *mirror, struct page_range range)
{
	page_tracker_release(mirror->tracker, range);
	return clear(mirror, range);
}

bool mirror_is_shared(const struct mirror *mirror)
{
	return mirror->list.unknown_count || mirror->sharers.count ||
	       async_io_doubt(&mirror->async_io) ||
	       mirror->foreign.ranges.count > MAX_FOREIGN_RANGES;
}

struct bkt_error *mirror_note_sharing(struct mirror *mirror)
{
	if (mirror->has_loss || !mirror_is_shared(mirror) ||
	    values_end(mirror->values).time == mirror->shared_since)
		return NULL;
	if (mirror->sharers.count)
		return mirror_lose(mirror, "process %" PRIu32 " shares all of the program's memory",
				   mirror->sharers.items[0]);
	vector_for_each(mapping, &mirror->list.mappings) {
		if (mapping->backing == BACKING_UNKNOWN)
			return mirror_lose(
				mirror, "others can write the memory at %#" PRIx64 ", which is %s",
				mapping->region.start, mapping->description);
	}
	return mirror_lose(mirror, "%s", async_io_doubt(&mirror->async_io) ?: TOO_MANY_RANGES);
}

static struct bkt_error *store_touched(struct mirror *mirror, const struct memory_mapping *mapping)
{
	AUTO_VECTOR page_range_vector touched = { 0 };
	bool compares = mapping->region.flags & REGION_SHARED || mirror->has_loss;

	TRY(page_tracker_find(mirror->tracker, mapping_range(mapping), PAGES_TOUCHED, &touched));
	vector_for_each(range, &touched) {
		range->start += mapping->region.offset - mapping->region.start;
		range->end += mapping->region.offset - mapping->region.start;
	}
	return mapped_files_store(&mirror->files, mapping->file, &touched,
				  compares && !mapping->file->is_system);
}

/* We do not know when it changed. From here on, its mappings are foreign, or of the new version. */
static struct bkt_error *renew_file(struct mirror *mirror, struct mapped_file *file)
{
	struct mapped_file *renewed;
	struct memory_mapping mapping;

	TRY(mapped_files_renew(&mirror->files, file, &renewed));
	TRY(mirror_lose(mirror, "%s was %s while it was mapped", file->path,
			renewed ? "changed" : "removed"));
	TRY(mirror_make_file_foreign(mirror, file));
	mapping_list_for_each(mapping, &mirror->list, ALL_PAGES)
	{
		if (mapping.file != file)
			continue;
		mapping = mapping_of_file(mapping, renewed);
		TRY(mirror_map(mirror, mapping));
		TRY(mirror_start_afresh(mirror, mapping_range(&mapping)));
		if (renewed)
			TRY(store_touched(mirror, &mapping));
	}
	return NULL;
}

struct bkt_error *mirror_store_file_pages(struct mirror *mirror, struct page_range range)
{
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, range)
	{
		if (!mapping.file)
			continue;
		TRY(store_touched(mirror, &mapping));
		if (mapping.file->has_changed)
			TRY(renew_file(mirror, mapping.file));
	}
	return NULL;
}

struct bkt_error *mirror_store_untouched_pages(struct mirror *mirror)
{
	uint64_t room = MOST_UNTOUCHED_BYTES;

	/* From the top, where the libraries are. */
	for (size_t i = mirror->list.mappings.count; i-- > 0;) {
		const struct memory_mapping *mapping = &mirror->list.mappings.items[i];
		uint64_t size = mapping->region.end - mapping->region.start;
		struct page_range offsets = { mapping->region.offset,
					      mapping->region.offset + size };

		if (!mapping->file || size > room)
			continue;
		room -= size;
		TRY(mapped_files_store(&mirror->files, mapping->file,
				       &(page_range_vector){ .items = &offsets, .count = 1 },
				       false));
	}
	return NULL;
}

void mirror_close_unused_files(struct mirror *mirror)
{
	vector_for_each(file, &mirror->files.in_use)
		(*file)->is_mapped = false;
	vector_for_each(mapping, &mirror->list.mappings) {
		if (mapping->file)
			mapping->file->is_mapped = true;
	}
	mapped_files_close_unused(&mirror->files);
}

static bool can_have_own_pages(const struct mirror *mirror, const struct memory_mapping *mapping)
{
	if (mapping->region.flags & (REGION_UNKNOWN | REGION_FOREIGN | REGION_VDSO))
		return false;
	if (mapping->file && mapping->region.flags & REGION_SHARED)
		return false;
	/* An old kernel is slow over a reservation; a new one merges only what is tracked alike. */
	return mapping->was_accessible || page_tracker_sees_all_writes(mirror->tracker);
}

typedef struct bkt_error *page_search(struct page_tracker *tracker, struct page_range range,
				      enum page_set set, page_range_vector *ret);

static struct bkt_error *search_own_pages(struct mirror *mirror, page_search *search,
					  page_range_vector *ret)
{
	const struct memory_mapping *mappings = mirror->list.mappings.items;
	size_t count = mirror->list.mappings.count;

	for (size_t i = 0; i < count; i++) {
		struct page_range range = mapping_range(&mappings[i]);

		if (!can_have_own_pages(mirror, &mappings[i]))
			continue;
		/* There may be tens of thousands that differ only in their rights. */
		while (i + 1 < count && mappings[i + 1].region.start == range.end &&
		       mappings[i].backing == BACKING_ZEROS &&
		       mappings[i + 1].backing == BACKING_ZEROS &&
		       can_have_own_pages(mirror, &mappings[i + 1]))
			range.end = mappings[++i].region.end;
		TRY(search(mirror->tracker, range, mappings[i].file ? PAGES_COPIED : PAGES_TOUCHED,
			   ret));
	}
	return NULL;
}

struct bkt_error *mirror_scan(struct mirror *mirror, page_range_vector *ret)
{
	return search_own_pages(mirror, page_tracker_scan, ret);
}

struct bkt_error *mirror_note_written(struct mirror *mirror, const page_range_vector *pages)
{
	TRY(page_copies_outdate(&mirror->copies, pages));
	return range_set_add_all(&mirror->written, pages);
}

struct bkt_error *mirror_find_own_pages(struct mirror *mirror, page_range_vector *ret)
{
	return search_own_pages(mirror, page_tracker_find, ret);
}
