/* What each system call does to the mappings. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "replay/base/text.h"
#include "src/process/inject.h"
#include "src/process/procfs.h"
#include "src/recorder/memory/merge.h"
#include "src/recorder/memory/mirror.h"
#include "src/recorder/runtime/shared.h"

/* Newer than the headers that we may be built with. */
enum {
	TYPE_DROPPABLE = 0x08,
	DONTNEED_LOCKED = 24,
	GUARD_INSTALL = 102,
	REMAP_DONTUNMAP = 4,
};

/* The arguments that follow an address and a size. */
enum {
	PROTECTION = 2,
	MMAP_FLAGS = 3,
	MMAP_FD = 4,
	MMAP_OFFSET = 5,
	MREMAP_NEW_SIZE = 2,
	MREMAP_FLAGS = 3,
	MREMAP_NEW_ADDRESS = 4,
	ADVICE = 2,
	SHMAT_FLAGS = 2,
};

#define INVALID_ADVICE INT_MAX

static struct page_range pages_of(uint64_t address, uint64_t size)
{
	uint64_t start = align_down(address, RECORDED_PAGE_SIZE);

	return (struct page_range){ start,
				    MAX(start, align_up(address + size, RECORDED_PAGE_SIZE)) };
}

static uint32_t rights_of(uint64_t protection)
{
	return (protection & PROT_READ ? REGION_READABLE : 0) |
	       (protection & PROT_WRITE ? REGION_WRITABLE : 0) |
	       (protection & PROT_EXEC ? REGION_EXECUTABLE : 0);
}

static bool is_droppable(uint64_t flags)
{
	return (flags & MAP_TYPE) == TYPE_DROPPABLE;
}

/* The call may take these pages out of the page table, which is where we see what was touched. */
static struct page_range pages_at_risk(const struct syscall *call)
{
	const uint64_t *args = call->args;
	struct page_range none = { 0 };

	switch (call->number) {
	case SYS_mmap:
		return args[MMAP_FLAGS] & MAP_FIXED ? pages_of(args[0], args[1]) : none;
	case SYS_munmap:
	case SYS_madvise:
	case SYS_mremap:
	case SYS_remap_file_pages:
		return pages_of(args[0], args[1]);
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return args[PROTECTION] & PROT_WRITE ? pages_of(args[0], args[1]) : none;
	case SYS_shmat:
		return args[SHMAT_FLAGS] & SHM_REMAP ? ALL_PAGES : none;
	case SYS_execve:
	case SYS_execveat:
		return ALL_PAGES;
	default:
		return none;
	}
}

/* Whether shared pages leave the page table, where we see writes, and yet keep their bytes. */
static bool hides_shared_pages(int advice)
{
	return advice == MADV_DONTNEED || advice == DONTNEED_LOCKED || advice == GUARD_INSTALL;
}

/* The kernel takes MADV_FREE only for private anonymous pages. */
static bool cannot_free_lazily(struct mirror *mirror, const uint64_t *args)
{
	return (int)args[ADVICE] == MADV_FREE &&
	       mapping_list_has(&mirror->list, pages_of(args[0], args[1]),
				~(1U << BACKING_ZEROS | 1U << BACKING_STACK));
}

void mirror_refuse_lazy_free(struct mirror *mirror, long number, uint64_t *args)
{
	if (number == SYS_madvise && cannot_free_lazily(mirror, args))
		args[ADVICE] = INVALID_ADVICE;
}

bool mirror_needs_stop(struct mirror *mirror, const struct syscall *call)
{
	uint64_t flags = call->args[MMAP_FLAGS];

	switch (call->number) {
	case SYS_mremap:
	case SYS_remap_file_pages:
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_io_setup:
	case SYS_io_destroy:
	case SYS_process_madvise:
	case SYS_userfaultfd:
		return true;
	case SYS_mmap:
		/* Later answers depend on these, so the mirror must not learn of them late. */
		if (!(flags & MAP_ANONYMOUS) || flags & MAP_SHARED || is_droppable(flags))
			return true;
		break;
	case SYS_madvise:
		if (cannot_free_lazily(mirror, call->args))
			return true;
		/* They turn foreign. */
		if (hides_shared_pages((int)call->args[ADVICE]) &&
		    mapping_list_has(&mirror->list, pages_at_risk(call),
				     1U << BACKING_SHARED_ZEROS))
			return true;
		break;
	default:
		break;
	}
	return mapping_list_has(&mirror->list, pages_at_risk(call),
				1U << BACKING_FILE | 1U << BACKING_FOREIGN | 1U << BACKING_UNKNOWN);
}

/* The kernel moves or grows only what is one mapping to it. */
struct bkt_error *mirror_prepare_remap(struct mirror *mirror, struct task *task,
				       const uint64_t *args)
{
	struct page_range range = pages_of(args[0], MIN(args[1], args[MREMAP_NEW_SIZE]));
	struct page_range rest = range;
	struct memory_mapping mapping;

	page_tracker_release(mirror->tracker, range);
	if (!mapping_list_next(&mirror->list, &rest, &mapping) ||
	    mapping.backing != BACKING_ZEROS || mapping.region.start != args[0] ||
	    mapping.region.end != range.end)
		return NULL;
	return merge_mappings(task, mirror->tracker, range);
}

/* The kernel may have written unseen already. */
static struct bkt_error *follow_async_io(struct mirror *mirror)
{
	TRY(mirror_follow_async_io(mirror));

	const char *doubt = async_io_doubt(&mirror->async_io);
	if (!doubt)
		return NULL;
	page_tracker_give_way(mirror->tracker);
	return mirror_lose(mirror, "%s", doubt);
}

struct bkt_error *mirror_before_syscall(struct mirror *mirror, const struct syscall *call)
{
	const uint64_t *args = call->args;

	if (call->number == SYS_userfaultfd ||
	    (call->number == SYS_ioctl && _IOC_TYPE(args[1]) == UFFDIO))
		page_tracker_give_way(mirror->tracker);
	if (opens_to_write(call))
		return mirror_before_open(mirror, call);
	TRY(async_io_before_syscall(&mirror->async_io, mirror->process, call));
	TRY(follow_async_io(mirror));
	TRY(mirror_store_file_pages(mirror, pages_at_risk(call)));
	if (call->number != SYS_mremap)
		return NULL;
	page_tracker_release(mirror->tracker, pages_of(args[0], args[1]));
	if (!(args[MREMAP_FLAGS] & MREMAP_FIXED))
		return NULL;
	return mirror_store_file_pages(mirror,
				       pages_of(args[MREMAP_NEW_ADDRESS], args[MREMAP_NEW_SIZE]));
}

/* The kernel may zero such pages at any time. Ordinary ones do all that the program counts on. */
static bool replace_droppable(struct task *task, struct page_range range, uint64_t protection)
{
	uint64_t size = range.end - range.start;
	struct syscall wipe = { SYS_madvise, { range.start, size, MADV_WIPEONFORK } };

	if (!task || !inject_is_allowed(task, &wipe, 0))
		return false;

	struct bkt_error *error =
		INJECT(task, NULL, SYS_mmap, range.start, size, protection,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
	if (error) {
		error_free(error);
		return false;
	}
	error_free(inject_syscall(task, &wipe, NULL));
	error_free(INJECT(task, NULL, SYS_madvise, range.start, size, MADV_DONTDUMP));
	return true;
}

static struct bkt_error *map_zeros(struct mirror *mirror, struct memory_region region)
{
	enum backing backing = region.flags & REGION_SHARED ? BACKING_SHARED_ZEROS : BACKING_ZEROS;

	return mirror_map(mirror, (struct memory_mapping){ .region = region, .backing = backing });
}

static struct bkt_error *map_descriptor(struct mirror *mirror, struct memory_region region, int fd,
					uint64_t offset)
{
	static const char deleted[] = " (deleted)";
	char source[PROCFS_PATH_SIZE];
	char path[PATH_MAX] = "";

	snprintf(source, sizeof(source), "/proc/%d/fd/%d", process_live_tid(mirror->process), fd);
	/* Once the program is not dumpable, only its list of mappings still names the file. */
	if (readlink(source, path, sizeof(path) - 1) < 0) {
		TRY(mirror_unmap(mirror, (struct page_range){ region.start, region.end }));
		return mirror_follow_kernel(mirror);
	}
	if (strcmp(path, "/dev/zero") == 0)
		return map_zeros(mirror, region);
	if (text_ends_with(path, deleted))
		path[strlen(path) - strlen(deleted)] = '\0';
	region.offset = offset;
	return mirror_map_file(mirror, region, path, source);
}

static struct bkt_error *after_mmap(struct mirror *mirror, struct task *task, const uint64_t *args,
				    uint64_t address)
{
	struct page_range range = pages_of(address, args[1]);
	struct memory_region region = { range.start, range.end, rights_of(args[PROTECTION]) };
	uint64_t flags = args[MMAP_FLAGS];

	if (is_droppable(flags) && !replace_droppable(task, range, args[PROTECTION]))
		return mirror_map(mirror,
				  mapping_as_foreign((struct memory_mapping){ .region = region }));
	if (flags & MAP_SHARED)
		region.flags |= REGION_SHARED;
	if (flags & MAP_ANONYMOUS)
		return map_zeros(mirror, region);
	return map_descriptor(mirror, region, (int)args[MMAP_FD], args[MMAP_OFFSET]);
}

/* Where the first hole in RANGE begins, or its end. */
static uint64_t mapped_up_to(const struct mirror *mirror, struct page_range range)
{
	uint64_t end = range.start;
	struct memory_mapping mapping;

	while (mapping_list_next(&mirror->list, &range, &mapping) && mapping.region.start == end)
		end = mapping.region.end;
	return end;
}

static struct bkt_error *after_mprotect(struct mirror *mirror, const uint64_t *args, long result)
{
	struct page_range range = pages_of(args[0], args[1]);
	uint32_t rights = rights_of(args[PROTECTION]);

	/* It stops at a hole, and leaves what it has done. */
	if (result == -ENOMEM && mapped_up_to(mirror, range) < range.end)
		range.end = mapped_up_to(mirror, range);
	else if (syscall_failed(result))
		return NULL;

	if (args[PROTECTION] & PROT_GROWSDOWN) {
		vector_for_each(mapping, &mirror->list.mappings) {
			if (mapping->region.start < range.start &&
			    range.start < mapping->region.end)
				range.start = mapping->region.start;
		}
	}
	return mirror_protect(mirror, range, rights);
}

static struct bkt_error *share(struct mirror *mirror, struct page_range range, unsigned backings)
{
	struct memory_mapping mapping;

	mapping_list_for_each(mapping, &mirror->list, range)
	{
		if (backings >> mapping.backing & 1)
			TRY(mirror_map(mirror, mapping_as_foreign(mapping)));
	}
	return NULL;
}

static struct bkt_error *discard(struct mirror *mirror, const struct memory_mapping *mapping,
				 int advice)
{
	bool is_shared = mapping->region.flags & REGION_SHARED;

	if (mapping->region.flags & (REGION_UNKNOWN | REGION_FOREIGN | REGION_VDSO))
		return NULL;
	if (mapping->backing == BACKING_SHARED_ZEROS && hides_shared_pages(advice))
		return mirror_map(mirror, mapping_as_foreign(*mapping));
	/* A hole in a file is a change to it, which is noticed as any other. */
	if (is_shared ? mapping->file != NULL : advice == MADV_REMOVE)
		return NULL;
	return mirror_discard(mirror, mapping_range(mapping));
}

static struct bkt_error *after_madvise(struct mirror *mirror, const uint64_t *args, long result)
{
	struct page_range range = pages_of(args[0], args[1]);
	struct page_range rest = range;
	int advice = (int)args[ADVICE];
	struct memory_mapping mapping;

	if ((!hides_shared_pages(advice) && advice != MADV_REMOVE) || range.start != args[0])
		return NULL;
	/* It passes over holes. Any other failure comes after some of the mappings were done. */
	if (syscall_failed(result) && result != -ENOMEM) {
		if (!mapping_list_next(&mirror->list, &rest, &mapping) || rest.start == rest.end)
			return NULL;
		TRY(mirror_lose(mirror, "madvise failed part of the way from %#" PRIx64, args[0]));
		return mirror_start_afresh(mirror, range);
	}
	mapping_list_for_each(mapping, &mirror->list, range) TRY(discard(mirror, &mapping, advice));
	return NULL;
}

/* With an old size of 0, mremap maps the same pages again. */
static struct bkt_error *map_again(struct mirror *mirror, struct memory_mapping source,
				   struct page_range target)
{
	uint64_t size = target.end - target.start;

	if (source.backing == BACKING_SHARED_ZEROS) {
		TRY(share(mirror, pages_of(source.region.start, size), 1U << BACKING_SHARED_ZEROS));
		source = mapping_as_foreign(source);
	}
	source.region.start = target.start;
	source.region.end = target.end;
	return mirror_map(mirror, source);
}

static struct bkt_error *after_mremap(struct mirror *mirror, const uint64_t *args, uint64_t address)
{
	struct page_range old = pages_of(args[0], args[1]);
	struct page_range new = pages_of(address, args[MREMAP_NEW_SIZE]);
	uint64_t kept = MIN(old.end - old.start, new.end - new.start);
	struct page_range moved = { old.start, old.start + kept };
	struct page_range rest = pages_of(old.start, kept ?: 1);
	struct memory_mapping source;

	if (!mapping_list_next(&mirror->list, &rest, &source))
		return mirror_follow_kernel(mirror);
	if (!kept)
		return map_again(mirror, source, new);
	if (moved.end < old.end)
		TRY(mirror_unmap(mirror, (struct page_range){ moved.end, old.end }));
	if (new.start != old.start)
		TRY(mirror_move(mirror, moved, new.start));
	if (new.start + kept < new.end) {
		struct memory_mapping added = source;

		added.region.start = new.start;
		TRY(mirror_map(mirror,
			       mapping_with_range(
				       added, (struct page_range){ new.start + kept, new.end })));
	}
	if (!(args[MREMAP_FLAGS] & REMAP_DONTUNMAP))
		return NULL;
	TRY(share(mirror, new, 1U << BACKING_SHARED_ZEROS));
	source = mapping_with_range(source, moved);
	return mirror_map(mirror, source.backing == BACKING_SHARED_ZEROS
					  ? mapping_as_foreign(source)
					  : source);
}

/* It returns the break as it is afterwards, whether that was what was asked for or not. */
static struct bkt_error *after_brk(struct mirror *mirror, uint64_t result)
{
	uint64_t old_end = mirror->heap_end;
	uint64_t end = align_up(result, RECORDED_PAGE_SIZE);

	mirror->heap_end = end;
	if (end < old_end)
		return mirror_unmap(mirror, (struct page_range){ end, old_end });
	if (end == old_end)
		return NULL;
	return map_zeros(mirror,
			 (struct memory_region){ old_end, end, REGION_READABLE | REGION_WRITABLE });
}

static struct bkt_error *after_clone(struct mirror *mirror, const struct syscall *call, pid_t child)
{
	uint64_t flags = process_clone_flags(mirror->process, call);

	if (!(flags & CLONE_VM))
		return share(mirror, ALL_PAGES, 1U << BACKING_SHARED_ZEROS);
	if (flags & (CLONE_THREAD | CLONE_VFORK))
		return NULL;
	/* It may be writing already, before a checkpoint can end this interval. */
	mirror->shared_since = UINT64_MAX;
	TRY(vector_push(&mirror->sharers, child));
	return mirror_note_sharing(mirror);
}

/* Write protection does not see the kernel write to a page that it has pinned. */
static void after_submission(struct mirror *mirror)
{
	if (mirror_is_shared(mirror))
		page_tracker_give_way(mirror->tracker);
}

struct bkt_error *mirror_after_syscall(struct mirror *mirror, struct task *task,
				       const struct syscall *call, long result)
{
	const uint64_t *args = call->args;

	if (task) {
		TRY(async_io_after_syscall(&mirror->async_io, mirror->process, mirror->thread, call,
					   result));
		TRY(follow_async_io(mirror));
	}
	if (call->number == SYS_mprotect || call->number == SYS_pkey_mprotect)
		return after_mprotect(mirror, args, result);
	if (call->number == SYS_madvise)
		return after_madvise(mirror, args, result);
	if (syscall_failed(result))
		return NULL;

	switch (call->number) {
	case SYS_mmap:
		return after_mmap(mirror, task, args, result);
	case SYS_munmap:
		return mirror_unmap(mirror, pages_of(args[0], args[1]));
	case SYS_mremap:
		return after_mremap(mirror, args, result);
	case SYS_brk:
		return after_brk(mirror, result);
	case SYS_remap_file_pages:
		return share(mirror, pages_of(args[0], args[1]),
			     1U << BACKING_FILE | 1U << BACKING_SHARED_ZEROS);
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_io_setup:
	case SYS_io_destroy:
		return task ? mirror_follow_kernel(mirror) : NULL;
	case SYS_fork:
	case SYS_clone:
	case SYS_clone3:
		return result ? after_clone(mirror, call, (pid_t)result) : NULL;
	case SYS_userfaultfd:
		page_tracker_give_way(mirror->tracker);
		return NULL;
	case SYS_io_submit:
	case SYS_io_uring_enter:
		after_submission(mirror);
		return NULL;
	default:
		return NULL;
	}
}
