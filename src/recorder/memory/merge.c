#include "src/recorder/memory/merge.h"

#include <sys/syscall.h>

#include "src/process/inject.h"
#include "src/process/procfs.h"

struct saved_page {
	uint64_t address;
	uint8_t bytes[RECORDED_PAGE_SIZE];
};

typedef VECTOR(struct saved_page) saved_page_vector;

static struct bkt_error *save_page(void *context, uint64_t address,
				   const uint8_t bytes[RECORDED_PAGE_SIZE])
{
	saved_page_vector *saved = context;

	TRY(vector_push(saved, (struct saved_page){ .address = address }));
	memcpy(vector_last(saved)->bytes, bytes, RECORDED_PAGE_SIZE);
	return NULL;
}

/* Grows FIRST over REST, which follows it, and puts back what that held. */
static struct bkt_error *absorb(struct task *task, struct page_tracker *tracker,
				struct page_range first, struct page_range rest)
{
	AUTO_VECTOR page_range_vector existing = { 0 };
	AUTO_VECTOR saved_page_vector saved = { 0 };
	struct syscall unmap = { SYS_munmap, { rest.start, rest.end - rest.start } };
	struct syscall grow = { SYS_mremap,
				{ first.start, first.end - first.start, rest.end - first.start } };

	if (!inject_is_allowed(task, &unmap, 0) || !inject_is_allowed(task, &grow, 0))
		return NULL;
	TRY(page_tracker_find(tracker, rest, PAGES_TOUCHED, &existing));
	TRY(page_tracker_read(tracker, &existing, save_page, &saved));
	TRY(inject_syscall(task, &unmap, NULL));
	TRY(inject_syscall(task, &grow, NULL));
	vector_for_each(page, &saved)
		TRY(process_write(task->process, page->address, page->bytes, sizeof(page->bytes)));
	return NULL;
}

struct bkt_error *merge_mappings(struct task *task, struct page_tracker *tracker,
				 struct page_range range)
{
	CLEANUP(regions_deinit) struct regions regions = { 0 };

	TRY(procfs_regions(task->process->maps_fd, &regions));
	vector_for_each(region, &regions.list) {
		if (region->start <= range.start && range.start < region->end &&
		    region->end < range.end)
			return absorb(task, tracker,
				      (struct page_range){ range.start, region->end },
				      (struct page_range){ region->end, range.end });
	}
	return NULL;
}
