#include "src/translate/guest_memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "src/process/inject.h"
#include "src/process/procfs.h"
#include "src/translate/codegen/pages.h"
#include "src/translate/guarded_ranges.h"
#include "src/translate/x86/runtime.h"

/*
 * Below where position-independent programs are loaded. The kernel puts nothing here unasked, and
 * the sanitizers count it as the program's memory.
 */
#define CONTEXT_BASE ((uint64_t)0x550000000000)
#define CONTEXT_STEP (4 * GIB)

/* The second choice for an arena: below its code, clear of the heap and of ordinary mappings. */
#define NEAREST_DISTANCE (GIB - 64 * MIB)
#define NEAR_STEP (64 * MIB)
#define LOWEST_NEAR_ADDRESS (4 * GIB)
#define USER_SPACE_END (((uint64_t)1 << 47) - GUEST_PAGE_SIZE)

/* Programs such as GCC raise their own stack limit. */
#define LEAST_STACK_LIMIT (96 * MIB)
#define STACK_GUARD (2 * MIB)

enum {
	NEAR_TRIES = 8,
	CONTEXT_TRIES = 14,
	RESERVE_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
	MAX_AVOIDED = 64,
	PLACEMENT_ALIGNMENT = 64 * 1024,
};

/* Room that we want. Its address, modulo ALIGNMENT, is to be PHASE. */
struct room {
	uint64_t size;
	uint64_t alignment;
	uint64_t phase;
};

static uint64_t place_above(struct room room, uint64_t address)
{
	return address + (room.phase - address) % room.alignment;
}

static uint64_t place_below(struct room room, uint64_t address)
{
	return address - (address - room.phase) % room.alignment;
}

/* For the next bytes of FILE, from LEAD on. A huge page must be aligned alike in both. */
static struct room room_for_huge_pages(const struct shared_file *file, uint64_t size, uint64_t lead)
{
	return (struct room){ size, HUGE_PAGE_SIZE, (file->size - lead) % HUGE_PAGE_SIZE };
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
static uint64_t skip_known(const struct guest_memory *memory, uint64_t address, struct room room,
			   bool upwards)
{
	for (;;) {
		address = upwards ? place_above(room, address) : place_below(room, address);

		struct extent wanted = { address, address + room.size };
		const struct extent *conflict =
			find_overlap(memory->taken.items, memory->taken.count, wanted)
				?: find_overlap(memory->avoided.items, memory->avoided.count,
						wanted);

		if (!conflict)
			return address;
		if (upwards ? conflict->end > UINT64_MAX / 2
			    : conflict->start < room.size + room.alignment)
			return 0;
		address = upwards ? conflict->end : conflict->start - room.size;
	}
}

/* Thousands of contexts may follow each other, and make one extent. */
static struct bkt_error *note_taken(struct guest_memory *memory, struct extent extent)
{
	vector_for_each(taken, &memory->taken) {
		if (taken->end == extent.start) {
			taken->end = extent.end;
			return NULL;
		}
	}
	return vector_push(&memory->taken, extent);
}

static struct guarded_ranges *guarded_ranges_in(const struct guest_memory *memory)
{
	return &((struct shared_section *)memory->shared.bytes)->guarded;
}

/* Sets *RET only if it gets ADDRESS. */
static struct bkt_error *try_reserve(struct guest_memory *memory, struct task *task,
				     uint64_t address, uint64_t size, uint64_t *ret)
{
	uint64_t mapped = 0;

	if (address < LOWEST_NEAR_ADDRESS || address >= USER_SPACE_END - size)
		return NULL;
	TRY(vector_reserve(&memory->taken, memory->taken.count + 1));
	struct bkt_error *error =
		INJECT(task, &mapped, SYS_mmap, address, size, PROT_NONE, RESERVE_FLAGS, -1);
	if (error && error->errnum == EEXIST) {
		error_free(error);
		return NULL;
	}
	TRY(error);
	/* An old kernel takes the address as a hint. */
	if (mapped != address)
		return INJECT(task, NULL, SYS_munmap, mapped, size);

	*ret = address;
	if (memory->shared.bytes)
		guarded_ranges_add(guarded_ranges_in(memory),
				   (struct extent){ address, address + size });
	return note_taken(memory, (struct extent){ address, address + size });
}

/*
 * The kernel maps nothing between the libraries and the stack's limit, so code there leaves
 * every later mapping where it would have been. Gives 0 if that is too tight, or too far from NEAR.
 */
static uint64_t address_above_libraries(struct task *task, struct room room, uint64_t near)
{
	CLEANUP(regions_deinit) struct regions regions = { 0 };
	struct rlimit stack_limit;

	error_free(procfs_regions(task->process->maps_fd, &regions));
	if (prlimit(task->tid, RLIMIT_STACK, NULL, &stack_limit) < 0)
		return 0;
	for (size_t i = 1; i < regions.list.count; i++) {
		const struct region *stack = &regions.list.items[i];
		uint64_t address = place_above(room, stack[-1].end + 1);
		uint64_t reach = MAX(stack_limit.rlim_cur, LEAST_STACK_LIMIT);

		if (strcmp(stack->path, "[stack]") == 0 && address - near < NEAREST_DISTANCE &&
		    address + room.size + STACK_GUARD < stack->end - MIN(reach, stack->end))
			return address;
	}
	return 0;
}

/* NEAR may be 0. */
static struct bkt_error *reserve(struct guest_memory *memory, struct task *task, struct room room,
				 uint64_t near, uint64_t *ret)
{
	uint64_t size = room.size;
	uint64_t address = near - NEAREST_DISTANCE - size;

	*ret = 0;
	if (near) {
		uint64_t above = address_above_libraries(task, room, near);

		if (above && skip_known(memory, above, room, true) == above)
			TRY(try_reserve(memory, task, above, size, ret));
	}
	for (int i = 0; i < NEAR_TRIES && !*ret && address < near; i++) {
		address = skip_known(memory, address, room, false);
		TRY(try_reserve(memory, task, address, size, ret));
		address -= NEAR_STEP;
	}
	address = CONTEXT_BASE;
	for (int i = 0; i < CONTEXT_TRIES && !*ret; i++) {
		TRY(try_reserve(memory, task, skip_known(memory, address, room, true), size, ret));
		address += CONTEXT_STEP << i;
	}
	if (!*ret)
		return error_new(BKT_ERROR_UNSUPPORTED, "there is no room in its address space");
	return NULL;
}

struct bkt_error *guest_memory_add_code(struct guest_memory *memory, struct task *task, size_t size,
					uint64_t near, struct shared_mapping *ret)
{
	struct room room =
		room_for_huge_pages(&memory->code, GUEST_PAGE_SIZE + size, GUEST_PAGE_SIZE);
	uint64_t start;

	TRY(reserve(memory, task, room, near, &start));
	return shared_file_extend(&memory->code, task, start + GUEST_PAGE_SIZE, size, ret);
}

/* One mapping of the file lies under them all, so that each takes only one further call. */
struct bkt_error *guest_memory_add_contexts(struct guest_memory *memory, struct task *task,
					    size_t size, size_t count, struct shared_mapping *ret)
{
	const uint64_t lead = -SHARED_IBL_TABLE;
	uint64_t stride = align_up(lead + size + GUEST_PAGE_SIZE, PLACEMENT_ALIGNMENT);
	struct room room = { count * stride, PLACEMENT_ALIGNMENT };
	struct shared_mapping all;
	uint64_t start;

	/* Only the first context is ever given huge pages. */
	if (memory->data.size % HUGE_PAGE_SIZE == 0)
		room = room_for_huge_pages(&memory->data, room.size, lead);
	TRY(reserve(memory, task, room, 0, &start));
	/* A forked child would inherit any part of the reservation that the file did not cover. */
	TRY(shared_file_extend(&memory->data, task, start + lead, room.size - lead, &all));
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = i * stride;

		TRY(shared_file_alias(task, memory->shared.address, SHARED_SIZE, start + offset));
		ret[i] = (struct shared_mapping){ .address = all.address + offset,
						  .bytes = (char *)all.bytes + offset,
						  .size = size };
	}
	return NULL;
}

bool guest_memory_can_grow(struct task *task)
{
	const unsigned address_and_size = 0x3;
	const unsigned addresses_and_new_size = 0x15;
	struct syscall reserve = { SYS_mmap, { 0, 0, PROT_NONE, RESERVE_FLAGS, -1 } };
	struct syscall alias = { SYS_mremap, { 0, 0, 0, MREMAP_MAYMOVE | MREMAP_FIXED } };

	return inject_is_allowed(task, &reserve, address_and_size) &&
	       inject_is_allowed(task, &alias, addresses_and_new_size);
}

/* The first page of each file, and then the shared section between its two spare pages. */
static struct bkt_error *open_files(struct guest_memory *memory, struct task *task)
{
	const uint64_t page = GUEST_PAGE_SIZE;
	const uint64_t size = SHARED_SIZE + page;
	uint64_t start;

	TRY(reserve(memory, task, (struct room){ 3 * page + size, PLACEMENT_ALIGNMENT }, 0,
		    &start));

	struct file_request code = { start, PROT_READ | PROT_EXEC, .key = memory->key };
	struct file_request data = { start + page, PROT_READ | PROT_WRITE, size,
				     memory->key ? ~memory->key : 0 };
	TRY(shared_file_open(&memory->code, task, &code));
	TRY(shared_file_open(&memory->data, task, &data));
	/* Later mappings inherit both flags. */
	TRY(INJECT(task, NULL, SYS_madvise, start, 2 * page, MADV_DONTFORK));
	TRY(INJECT(task, NULL, SYS_madvise, start, 2 * page, MADV_DONTDUMP));
	return shared_file_extend(&memory->data, task, start + 3 * page, size, &memory->shared);
}

struct bkt_error *guest_memory_open(struct guest_memory *memory, struct task *task)
{
	struct bkt_error *error = open_files(memory, task);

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
	vector_deinit(&memory->taken);
	shared_file_close(&memory->code);
	shared_file_close(&memory->data);
	memory->shared = (struct shared_mapping){ 0 };
}

void guest_memory_reset_guards(struct guest_memory *memory, const struct space *space)
{
	if (memory->shared.bytes)
		guarded_ranges_reset(guarded_ranges_in(memory), memory->taken.items,
				     memory->taken.count, space);
}
