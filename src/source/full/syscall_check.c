/* With BACKTRAIL_CHECK_SYSCALLS, compares memory across each call with what the table noted. */
#include "src/source/full/full.h"

#include <inttypes.h>

static const uint8_t zeros[RECORDED_PAGE_SIZE];

/* What these do to memory is logged otherwise. */
static bool is_exempt(const struct stopped_call *call)
{
	long number = call->plan.call.number;

	return call->handling == HANDLING_UNKNOWN || call->is_orphaned_restart ||
	       syscall_has(number, SYSCALL_CHANGES_MAPPINGS) || number == SYS_brk ||
	       number == SYS_madvise || number == SYS_process_madvise;
}

struct bkt_error *syscall_check_begin(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct syscall_check *check = &full->check;
	AUTO_VECTOR page_range_vector ranges = { 0 };

	check->thread = 0;
	if (!check->is_on || is_exempt(&thread->stopped_call))
		return NULL;
	TRY(memory_recorder_find_own_pages(full->memory, &ranges));
	hash_map_deinit(&check->page_ends);
	check->bytes.count = 0;
	vector_for_each(range, &ranges) {
		size_t size = range->end - range->start;

		TRY(vector_reserve(&check->bytes, check->bytes.count + size));
		size = process_read(full->soft.base.process, range->start,
				    check->bytes.items + check->bytes.count, size);
		for (size_t done = 0; done < size; done += RECORDED_PAGE_SIZE) {
			check->bytes.count += RECORDED_PAGE_SIZE;
			TRY(hash_map_put(&check->page_ends, range->start + done,
					 check->bytes.count));
		}
	}
	check->thread = full_id(thread);
	return NULL;
}

static bool is_noted(const extent_vector *noted, struct extent extent)
{
	vector_for_each(other, noted) {
		if (extents_overlap(*other, extent))
			return true;
	}
	return false;
}

/* Returns the address of the first change that is not noted, or 0. */
static uint64_t find_unnoted(struct full *full, const extent_vector *noted, uint64_t page)
{
	size_t end = hash_map_get(&full->check.page_ends, page);
	const uint8_t *before = end ? full->check.bytes.items + end - RECORDED_PAGE_SIZE : zeros;
	uint8_t after[RECORDED_PAGE_SIZE];

	/* A page that is new may be the copy of a file's, so we cannot tell which bytes changed. */
	if (!end && is_noted(noted, (struct extent){ page, page + RECORDED_PAGE_SIZE }))
		return 0;
	if (process_read(full->soft.base.process, page, after, sizeof(after)) != sizeof(after) ||
	    memcmp(before, after, sizeof(after)) == 0)
		return 0;
	for (size_t i = 0; i < sizeof(after); i++) {
		if (before[i] != after[i] &&
		    !is_noted(noted, (struct extent){ page + i, page + i + 1 }))
			return page + i;
	}
	return 0;
}

struct bkt_error *syscall_check_end(struct full_thread *thread, const extent_vector *noted)
{
	struct full *full = full_of_thread(thread);
	AUTO_VECTOR page_range_vector ranges = { 0 };

	if (full->check.thread != full_id(thread) || !full->memory)
		return NULL;
	full->check.thread = 0;
	TRY(memory_recorder_find_own_pages(full->memory, &ranges));
	vector_for_each(range, &ranges) {
		for (uint64_t page = range->start; page < range->end; page += RECORDED_PAGE_SIZE) {
			uint64_t address = find_unnoted(full, noted, page);

			if (address)
				return error_new(
					BKT_ERROR_UNSUPPORTED,
					"%s() wrote the byte at %#" PRIx64
					", which the table of system calls leaves out",
					syscall_info(thread->stopped_call.plan.call.number)->name,
					address);
		}
	}
	return NULL;
}
