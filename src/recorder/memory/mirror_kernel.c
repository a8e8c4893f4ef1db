/* Holding the mirror against /proc/PID/maps. That also fills it at the start. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/resource.h>

#include "replay/base/text.h"
#include "src/process/code_map.h"
#include "src/recorder/memory/mirror.h"

/* Programs such as GCC raise their own stack limit. */
#define LEAST_STACK_SIZE (96 * MIB)
#define MAX_STACK_SIZE (4 * GIB)

enum {
	MAX_GUARD_SIZE = 2 * RECORDED_PAGE_SIZE,
	START_BRK_FIELD = 47, /* Of /proc/PID/stat. */
	STATE_FIELD = 3,
};

static uint32_t rights_of(const struct region *region)
{
	return (region->readable ? REGION_READABLE : 0) | (region->writable ? REGION_WRITABLE : 0) |
	       (region->executable ? REGION_EXECUTABLE : 0);
}

static enum backing backing_of(const struct region *region)
{
	if (strcmp(region->path, "[stack]") == 0)
		return BACKING_STACK;
	if (strcmp(region->path, "[vdso]") == 0)
		return BACKING_VDSO;
	if (text_starts_with(region->path, "[vvar") || strcmp(region->path, "[vsyscall]") == 0 ||
	    text_starts_with(region->path, "[uprobes"))
		return BACKING_KERNEL;
	if (!region->shared && (!region->inode || strcmp(region->path, "/dev/zero") == 0))
		return BACKING_ZEROS;
	return BACKING_FILE;
}

static bool agrees(const struct memory_mapping *mapping, const struct region *region)
{
	enum backing backing = backing_of(region);

	switch (mapping->backing) {
	case BACKING_ZEROS:
	case BACKING_STACK:
		/* Huge pages come from a file of the kernel's. */
		return backing == BACKING_ZEROS || backing == BACKING_STACK ||
		       strcmp(region->path, "/anon_hugepage") == 0;
	case BACKING_SHARED_ZEROS:
		return region->shared && !text_starts_with(region->path, "/SYSV");
	case BACKING_FILE:
		/* Not by inode: on an overlay file system it may differ from the file's own. */
		return backing == BACKING_FILE &&
		       region->shared == !!(mapping->region.flags & REGION_SHARED) &&
		       mapping->region.offset - mapping->region.start ==
			       region->offset - region->start;
	case BACKING_FOREIGN:
	case BACKING_UNKNOWN:
		return true;
	default:
		return backing == mapping->backing;
	}
}

/* The path may be gone, or mean another file to us than in the process's own root. */
static struct bkt_error *adopt_file(struct mirror *mirror, const struct region *region,
				    struct memory_region piece)
{
	pid_t tid = process_live_tid(mirror->process);
	char mapped[PROCFS_PATH_SIZE];
	char in_root[PROCFS_PATH_SIZE + PATH_MAX];
	struct procfs_path program = procfs_path(tid, "exe");
	const char *sources[] = { mapped, in_root, region->path, program.text };
	const char *source = region->deleted ? "" : in_root;

	snprintf(mapped, sizeof(mapped), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
		 region->start, region->end);
	snprintf(in_root, sizeof(in_root), "/proc/%d/root%s", tid, region->path);
	for (size_t i = ARRAY_SIZE(sources); i-- > 0;) {
		struct stat status;

		if (stat(sources[i], &status) == 0 && status.st_ino == region->inode)
			source = sources[i];
	}
	piece.offset = region->offset + (piece.start - region->start);
	return mirror_map_file(mirror, piece, region->path, source);
}

/* The stack grows with no call, so it is mapped as far as it may go. FLOOR is what lies below. */
static uint64_t stack_bottom(const struct mirror *mirror, const struct region *stack,
			     uint64_t floor)
{
	struct rlimit limit = { 0 };

	prlimit(process_live_tid(mirror->process), RLIMIT_STACK, NULL, &limit);
	uint64_t size = MIN(MAX(limit.rlim_cur, LEAST_STACK_SIZE), MAX_STACK_SIZE);
	size = MIN(align_up(size, RECORDED_PAGE_SIZE), stack->end - floor);
	return MIN(stack->start, stack->end - size);
}

static struct bkt_error *adopt(struct mirror *mirror, const struct region *region,
			       struct page_range range)
{
	struct memory_mapping mapping = {
		.region = { range.start, range.end, rights_of(region) },
		.backing = backing_of(region),
		.was_accessible = true,
	};

	if (range.start == range.end)
		return NULL;
	if (region->shared)
		mapping.region.flags |= REGION_SHARED;
	if (mapping.backing == BACKING_VDSO)
		mapping.region.flags |= REGION_VDSO;
	if (mapping.backing == BACKING_KERNEL)
		mapping.region.flags |= REGION_UNKNOWN;
	return mapping.backing == BACKING_FILE ? adopt_file(mirror, region, mapping.region)
					       : mirror_map(mirror, mapping);
}

/*
 * We reserve address space for ourselves with no rights, and the kernel merges that with the
 * program's. To leave out one of the program's does no harm until it is given rights.
 */
static bool may_be_our_reservation(const struct mirror *mirror, const struct region *region,
				   bool is_beside_ours)
{
	if (rights_of(region) || backing_of(region) != BACKING_ZEROS)
		return false;
	return mirror->is_logging ||
	       (is_beside_ours && region->end - region->start <= MAX_GUARD_SIZE);
}

static struct bkt_error *follow_region(struct mirror *mirror, const struct region *region,
				       bool fills_holes)
{
	struct page_range range = { region->start, region->end };
	uint64_t done = region->start;
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, range)
	{
		if (fills_holes)
			TRY(adopt(mirror, region,
				  (struct page_range){ done, mapping.region.start }));
		if (!agrees(&mapping, region))
			TRY(adopt(mirror, region, mapping_range(&mapping)));
		else if ((mapping.region.flags & REGION_RIGHTS) != rights_of(region))
			TRY(mirror_protect(mirror, mapping_range(&mapping), rights_of(region)));
		done = mapping.region.end;
	}
	return fills_holes ? adopt(mirror, region, (struct page_range){ done, region->end }) : NULL;
}

static struct bkt_error *follow_hole(struct mirror *mirror, struct page_range hole)
{
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, hole)
	{
		if (mapping.backing != BACKING_STACK)
			TRY(mirror_unmap(mirror, mapping_range(&mapping)));
	}
	return NULL;
}

static struct bkt_error *follow_regions(struct mirror *mirror, const struct regions *regions)
{
	const struct region *list = regions->list.items;
	uint64_t done = 0;

	for (size_t i = 0; i < regions->list.count; i++) {
		struct region region = list[i];
		bool is_beside_ours = (i > 0 && region_is_ours(&list[i - 1])) ||
				      (i + 1 < regions->list.count && region_is_ours(&list[i + 1]));

		if (region_is_ours(&region))
			continue;
		if (!mirror->is_logging && backing_of(&region) == BACKING_STACK)
			region.start = stack_bottom(mirror, &region, i ? list[i - 1].end : 0);
		if (!mirror->is_logging && strcmp(region.path, "[heap]") == 0)
			mirror->heap_end = MAX(mirror->heap_end, region.end);
		TRY(follow_hole(mirror, (struct page_range){ done, region.start }));
		TRY(follow_region(mirror, &region,
				  !may_be_our_reservation(mirror, &region, is_beside_ours)));
		done = region.end;
	}
	return follow_hole(mirror, (struct page_range){ done, UINT64_MAX });
}

static struct bkt_error *find_heap_start(struct mirror *mirror, pid_t tid)
{
	AUTO_VECTOR byte_vector text = { 0 };

	TRY(procfs_read(procfs_path(tid, "stat").text, &text));
	/* The program's name comes before the state, and may hold anything. */
	const char *field = strrchr((char *)text.items, ')');
	for (int i = STATE_FIELD; field && i <= START_BRK_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (field)
		mirror->heap_end = align_up(strtoull(field, NULL, DECIMAL), RECORDED_PAGE_SIZE);
	return NULL;
}

static struct bkt_error *want_program_whole(struct mirror *mirror, pid_t tid)
{
	struct stat status;

	if (stat(procfs_path(tid, "exe").text, &status) < 0)
		return NULL;
	vector_for_each(file, &mirror->files.in_use) {
		if ((*file)->status.st_ino == status.st_ino &&
		    (*file)->status.st_dev == status.st_dev)
			return mapped_files_want_whole(&mirror->files, *file);
	}
	return NULL;
}

struct bkt_error *mirror_follow_kernel(struct mirror *mirror)
{
	CLEANUP(regions_deinit) struct regions regions = { 0 };
	struct bkt_error *error = procfs_regions(mirror->process->maps_fd, &regions);

	/* A process that has been killed keeps its last mappings. */
	if (error && error->errnum != ESRCH)
		return error;
	error_free(error);
	if (!regions.list.count)
		return NULL;
	if (mirror->is_logging)
		return follow_regions(mirror, &regions);

	pid_t tid = process_live_tid(mirror->process);
	TRY(find_heap_start(mirror, tid));
	TRY(follow_regions(mirror, &regions));
	return want_program_whole(mirror, tid);
}
