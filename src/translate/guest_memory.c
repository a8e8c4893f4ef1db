#include "src/translate/guest_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "src/process/code_map.h"
#include "src/process/inject.h"
#include "src/process/procfs.h"
#include "src/translate/runtime.h"

/*
 * Below where position-independent programs are loaded. The kernel puts nothing here unasked, and
 * the sanitizers count it as the program's memory.
 */
#define HOME ((uint64_t)0x550000000000)
#define HOME_STEP (4 * GIB)

/* Other code goes below what it serves, clear of the heap, and leaves room for ordinary mappings.
 */
#define NEAREST_DISTANCE (GIB - 64 * MIB)
#define NEAR_STEP (64 * MIB)
#define LOWEST_NEAR_ADDRESS (4 * GIB)
#define USER_SPACE_END (((uint64_t)1 << 47) - GUEST_PAGE_SIZE)

/* Programs such as GCC raise their own stack limit. */
#define LEAST_STACK_REACH (96 * MIB)
#define STACK_GUARD (2 * MIB)

enum {
	NEAR_TRIES = 8,
	HOME_TRIES = 14,
	MAX_AVOIDED = 64,
	PLACEMENT_ALIGNMENT = 64 * 1024,
};

#define INJECT(task, result, number, ...)                                                          \
	inject_syscall(task, &(struct syscall){ number, { __VA_ARGS__ } }, result)

static bool extents_overlap(struct extent one, struct extent other)
{
	return one.start < other.end && other.start < one.end;
}

static const struct extent *find_overlap(const struct extent *list, size_t count,
					 struct extent extent)
{
	for (size_t i = 0; i < count; i++) {
		if (extents_overlap(list[i], extent))
			return &list[i];
	}
	return NULL;
}

bool guest_memory_overlaps(const struct guest_memory *memory, struct extent extent)
{
	return find_overlap(memory->taken.items, memory->taken.count, extent);
}

struct bkt_error *guest_memory_avoid(struct guest_memory *memory, struct extent extent)
{
	if (memory->avoided.count == MAX_AVOIDED)
		vector_remove(&memory->avoided, 0, 1);
	return vector_push(&memory->avoided, extent);
}

/* Moves from ADDRESS, UPWARDS or down, past all that we know to be in use. */
static uint64_t skip_known(const struct guest_memory *memory, uint64_t address, uint64_t size,
			   bool upwards)
{
	for (;;) {
		struct extent wanted = { address, address + size };
		const struct extent *conflict =
			find_overlap(memory->taken.items, memory->taken.count, wanted)
				?: find_overlap(memory->avoided.items, memory->avoided.count,
						wanted);

		if (!conflict)
			return address;
		if (upwards ? conflict->end > UINT64_MAX / 2 : conflict->start < size)
			return 0;
		address = upwards ? align_up(conflict->end, PLACEMENT_ALIGNMENT)
				  : align_down(conflict->start - size, PLACEMENT_ALIGNMENT);
	}
}

/* Sets *RET only if it gets ADDRESS. */
static struct bkt_error *try_reserve(struct guest_memory *memory, struct task *task,
				     uint64_t address, uint64_t size, uint64_t *ret)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
	uint64_t mapped = 0;

	if (address < LOWEST_NEAR_ADDRESS || address >= USER_SPACE_END - size)
		return NULL;
	TRY(vector_reserve(&memory->taken, memory->taken.count + 1));
	struct bkt_error *error =
		INJECT(task, &mapped, SYS_mmap, address, size, PROT_NONE, flags, -1);
	if (error && error->errnum == EEXIST) {
		error_free(error);
		return NULL;
	}
	TRY(error);
	/* An old kernel takes the address as a hint. */
	if (mapped != address)
		return INJECT(task, NULL, SYS_munmap, mapped, size);

	*ret = address;
	return vector_push(&memory->taken, (struct extent){ address, address + size });
}

/*
 * Between the libraries and the reach of the stack the kernel maps nothing, so code there leaves
 * every later mapping where it would have been. Gives 0 if that is too tight, or too far from NEAR.
 */
static uint64_t address_above_libraries(struct task *task, uint64_t size, uint64_t near)
{
	CLEANUP(regions_deinit) struct regions regions = { 0 };
	struct rlimit stack_limit;

	error_free(procfs_regions(task->process->maps_fd, &regions));
	if (prlimit(task->tid, RLIMIT_STACK, NULL, &stack_limit) < 0)
		return 0;
	for (size_t i = 1; i < regions.list.count; i++) {
		const struct region *stack = &regions.list.items[i];
		uint64_t address = align_up(stack[-1].end + 1, PLACEMENT_ALIGNMENT);
		uint64_t reach = MAX(stack_limit.rlim_cur, LEAST_STACK_REACH);

		if (strcmp(stack->path, "[stack]") == 0 && address - near < NEAREST_DISTANCE &&
		    address + size + STACK_GUARD < stack->end - MIN(reach, stack->end))
			return address;
	}
	return 0;
}

/* NEAR may be 0. */
static struct bkt_error *reserve(struct guest_memory *memory, struct task *task, uint64_t size,
				 uint64_t near, uint64_t *ret)
{
	uint64_t address = align_down(near - NEAREST_DISTANCE - size, PLACEMENT_ALIGNMENT);

	*ret = 0;
	if (near) {
		uint64_t above = address_above_libraries(task, size, near);

		if (above && skip_known(memory, above, size, true) == above)
			TRY(try_reserve(memory, task, above, size, ret));
	}
	for (int i = 0; i < NEAR_TRIES && !*ret && address < near; i++) {
		address = skip_known(memory, address, size, false);
		TRY(try_reserve(memory, task, address, size, ret));
		address -= NEAR_STEP;
	}
	address = HOME;
	for (int i = 0; i < HOME_TRIES && !*ret; i++) {
		TRY(try_reserve(memory, task, skip_known(memory, address, size, true), size, ret));
		address += HOME_STEP << i;
	}
	if (!*ret)
		return error_new(BKT_ERROR_UNSUPPORTED, "there is no room in its address space");
	return NULL;
}

/* Adds SIZE bytes and a last page to the file. */
static struct bkt_error *grow_file(struct guest_memory *memory, size_t size,
				   struct shared_mapping *ret)
{
	uint64_t offset = memory->file_size;
	uint64_t end = offset + size + GUEST_PAGE_SIZE;
	struct rlimit limit;

	/* Going past the limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur)
		return error_system(EFBIG, "cannot share memory under this file size limit");
	TRY(vector_reserve(&memory->mappings, memory->mappings.count + 1));
	if (ftruncate(memory->fd, (off_t)end) < 0)
		return error_system(errno, "cannot grow shared memory");

	ret->size = size;
	ret->bytes =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, (off_t)offset);
	if (ret->bytes == MAP_FAILED)
		return error_system(errno, "cannot map shared memory");
	madvise(ret->bytes, size, MADV_DONTFORK);
	memory->file_size = end;
	return vector_push(&memory->mappings, *ret);
}

static struct bkt_error *duplicate(struct task *task, uint64_t from, uint64_t size, uint64_t to)
{
	return INJECT(task, NULL, SYS_mremap, from, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

/* Maps SIZE new bytes at ADDRESS, between two pages that serve only to chain mappings. */
static struct bkt_error *map_next(struct guest_memory *memory, struct task *task, uint64_t address,
				  size_t size, int protection, struct shared_mapping *ret)
{
	uint64_t start = address - GUEST_PAGE_SIZE;
	uint64_t total = size + 2 * (uint64_t)GUEST_PAGE_SIZE;

	TRY(duplicate(task, memory->last_page, total, start));
	TRY(INJECT(task, NULL, SYS_mprotect, start, total, protection));
	TRY(grow_file(memory, size, ret));
	ret->address = address;
	memory->last_page = address + size;
	return NULL;
}

struct bkt_error *guest_memory_add_code(struct guest_memory *memory, struct task *task, size_t size,
					uint64_t near, struct shared_mapping *ret)
{
	uint64_t start;

	TRY(reserve(memory, task, size + 2 * (uint64_t)GUEST_PAGE_SIZE, near, &start));
	return map_next(memory, task, start + GUEST_PAGE_SIZE, size, PROT_READ | PROT_EXEC, ret);
}

struct bkt_error *guest_memory_add_context(struct guest_memory *memory, struct task *task,
					   size_t size, struct shared_mapping *ret)
{
	uint64_t start;

	TRY(reserve(memory, task, SHARED_SIZE + size + 2 * (uint64_t)GUEST_PAGE_SIZE, 0, &start));
	TRY(duplicate(task, memory->shared.address, SHARED_SIZE, start));
	return map_next(memory, task, start - (SHARED_IBL_TABLE), size, PROT_READ | PROT_WRITE,
			ret);
}

static struct bkt_error *create_file(struct task *task, uint64_t *guest_fd)
{
	struct scratch scratch;

	scratch_borrow(&scratch, task);
	struct bkt_error *error = process_write(task->process, scratch.address, OWN_MEMORY_NAME,
						sizeof(OWN_MEMORY_NAME));
	if (!error)
		error = INJECT(task, guest_fd, SYS_memfd_create, scratch.address, MFD_CLOEXEC);
	scratch_return(&scratch, task);
	return error;
}

static struct bkt_error *map_shared(struct guest_memory *memory, struct task *task,
				    uint64_t guest_fd)
{
	uint64_t total = SHARED_SIZE + GUEST_PAGE_SIZE;
	char path[PROCFS_PATH_SIZE];
	uint64_t start;

	snprintf(path, sizeof(path), "/proc/%d/fd/%" PRIu64, task->tid, guest_fd);
	memory->fd = open(path, O_RDWR | O_CLOEXEC);
	if (memory->fd < 0)
		return error_system(errno, "cannot open %s", path);

	TRY(grow_file(memory, SHARED_SIZE, &memory->shared));
	TRY(reserve(memory, task, total, 0, &start));
	TRY(INJECT(task, NULL, SYS_mmap, start, total, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_FIXED, guest_fd));
	memory->shared.address = start;
	memory->last_page = start + SHARED_SIZE;

	/* Duplicates inherit both. */
	TRY(INJECT(task, NULL, SYS_madvise, start, total, MADV_DONTFORK));
	return INJECT(task, NULL, SYS_madvise, start, total, MADV_DONTDUMP);
}

struct bkt_error *guest_memory_open(struct guest_memory *memory, struct task *task)
{
	uint64_t guest_fd = 0;

	TRY(create_file(task, &guest_fd));
	struct bkt_error *error = map_shared(memory, task, guest_fd);
	error = error_first(error, INJECT(task, NULL, SYS_close, guest_fd));
	if (error)
		guest_memory_close(memory, task);
	return error;
}

void guest_memory_close(struct guest_memory *memory, struct task *task)
{
	vector_for_each(extent, &memory->taken) {
		if (task)
			error_free(INJECT(task, NULL, SYS_munmap, extent->start,
					  extent->end - extent->start));
	}
	vector_for_each(mapping, &memory->mappings)
		munmap(mapping->bytes, mapping->size);
	vector_deinit(&memory->taken);
	vector_deinit(&memory->mappings);
	if (memory->fd >= 0)
		close(memory->fd);
	memory->fd = -1;
	memory->file_size = 0;
	memory->shared = (struct shared_mapping){ 0 };
}
