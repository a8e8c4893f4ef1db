#include "src/recorder/async_io/async_io.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "src/process/pages/range_set.h"
#include "src/recorder/async_io/ring.h"

enum {
	MMAP_FLAGS = 3,
	MMAP_FD = 4,
	MMAP_OFFSET = 5,
	REGISTER_RING_INDEXES = 20,
};

/* With this in its operation, io_uring_register takes a registered index for a descriptor. */
#define REGISTER_BY_INDEX (1U << 31)

struct index_registration {
	uint32_t index;
	uint32_t reserved;
	uint64_t fd;
};

void async_io_deinit(struct async_io *io)
{
	vector_for_each(ring, &io->rings)
		ring_destroy(*ring);
	vector_deinit(&io->rings);
	vector_deinit(&io->kept);
}

static struct bkt_error *read_completions(struct async_ring *ring, const struct process *process)
{
	size_t kept = 0;

	TRY(ring->is_aio ? aio_read_completions(ring, process)
			 : uring_read_completions(ring, process));
	vector_for_each(buffer, &ring->buffers) {
		if (hash_map_get(&ring->pending, buffer->key))
			ring->buffers.items[kept++] = *buffer;
	}
	ring->buffers.count = kept;
	return NULL;
}

static struct bkt_error *add_buffers(const struct async_ring *ring, page_range_vector *set)
{
	vector_for_each(buffer, &ring->buffers)
		TRY(range_set_add(set, buffer->range));
	return range_set_add_all(set, &ring->provided);
}

struct bkt_error *async_io_buffers(struct async_io *io, const struct process *process,
				   page_range_vector *ret)
{
	vector_for_each(ring, &io->rings) {
		TRY(read_completions(*ring, process));
		TRY(add_buffers(*ring, ret));
	}
	return range_set_add_all(ret, &io->kept);
}

const char *async_io_doubt(const struct async_io *io)
{
	vector_for_each(ring, &io->rings) {
		if ((*ring)->doubt)
			return (*ring)->doubt;
	}
	return io->has_hidden_ring ? "the program has an io_uring ring that cannot be followed"
				   : NULL;
}

bool async_io_follows(const struct async_io *io, uint64_t address)
{
	vector_for_each(each, &io->rings) {
		const struct async_ring *ring = *each;

		if (ring->completions == address || ring->submissions == address ||
		    ring->entries == address)
			return true;
	}
	return false;
}

/* The newest, since a descriptor is used again once it is closed. */
static struct async_ring *find_uring(const struct async_io *io, uint64_t fd)
{
	for (size_t i = io->rings.count; i-- > 0;) {
		if (!io->rings.items[i]->is_aio && io->rings.items[i]->fd == (int)fd)
			return io->rings.items[i];
	}
	return NULL;
}

/* Each thread has its own indexes. */
static struct async_ring *find_registered(const struct async_io *io, uint32_t thread,
					  uint32_t index)
{
	vector_for_each(ring, &io->rings) {
		if ((*ring)->registering_thread == thread && (*ring)->registered_index == index)
			return *ring;
	}
	return NULL;
}

/* An AIO context is the address of its ring. */
static struct async_ring *find_aio(const struct async_io *io, uint64_t context)
{
	vector_for_each(ring, &io->rings) {
		if ((*ring)->is_aio && (*ring)->completions == context)
			return *ring;
	}
	return NULL;
}

static struct bkt_error *add_ring(struct async_io *io, struct async_ring ring)
{
	AUTO_FREE struct async_ring *added = malloc(sizeof(*added));

	if (!added)
		return error_no_memory();
	*added = ring;
	TRY(vector_push(&io->rings, added));
	added = NULL;
	return NULL;
}

static struct bkt_error *add_uring(struct async_io *io, const struct process *process, int fd,
				   uint64_t parameters)
{
	struct async_ring ring = { .fd = fd };

	process_read(process, parameters, &ring.parameters, sizeof(ring.parameters));
	if (uring_can_be_followed(&ring.parameters))
		return add_ring(io, ring);
	io->has_hidden_ring = true;
	return NULL;
}

static struct bkt_error *add_aio(struct async_io *io, const struct process *process,
				 uint64_t context)
{
	struct async_ring ring = { .is_aio = true };

	process_read(process, context, &ring.completions, sizeof(ring.completions));
	return add_ring(io, ring);
}

static bool holds(struct page_range range, uint64_t address)
{
	return address && range.start <= address && address < range.end;
}

/* Unless they have been waited for, its requests go on for a time that we cannot know. */
static struct bkt_error *end_rings(struct async_io *io, const struct process *process,
				   struct page_range range, bool has_waited)
{
	for (size_t i = io->rings.count; i-- > 0;) {
		struct async_ring *ring = io->rings.items[i];

		if (!holds(range, ring->completions) && !holds(range, ring->submissions) &&
		    !holds(range, ring->entries))
			continue;
		if (!has_waited) {
			TRY(read_completions(ring, process));
			if (ring->pending.count)
				TRY(add_buffers(ring, &io->kept));
			io->has_hidden_ring |= ring->doubt && ring->pending.count;
		}
		vector_remove(&io->rings, i, 1);
		ring_destroy(ring);
	}
	return NULL;
}

/* A descriptor may be a duplicate, or registered, so all rings are read for any of them. */
static struct bkt_error *read_all_submissions(struct async_io *io, const struct process *process)
{
	vector_for_each(ring, &io->rings) {
		if ((*ring)->is_aio)
			continue;
		TRY(read_completions(*ring, process));
		TRY(uring_read_submissions(*ring, process));
	}
	return NULL;
}

struct bkt_error *async_io_before_syscall(struct async_io *io, const struct process *process,
					  const struct syscall *call)
{
	const uint64_t *args = call->args;
	struct async_ring *ring = call->number == SYS_io_submit ? find_aio(io, args[0]) : NULL;

	if (ring) {
		TRY(read_completions(ring, process));
		return aio_read_submissions(ring, process, args);
	}
	if (call->number == SYS_io_uring_enter)
		return read_all_submissions(io, process);
	if (call->number == SYS_munmap || call->number == SYS_mremap)
		return end_rings(io, process, (struct page_range){ args[0], args[0] + args[1] },
				 false);
	return NULL;
}

static void note_indexes(struct async_io *io, const struct process *process, uint32_t thread,
			 uint64_t address, long count)
{
	struct index_registration added;

	for (; count-- && process_read(process, address, &added, sizeof(added)) == sizeof(added);
	     address += sizeof(added)) {
		struct async_ring *replaced = find_registered(io, thread, added.index);
		struct async_ring *ring = find_uring(io, added.fd);

		if (replaced)
			replaced->registering_thread = 0;
		if (ring) {
			ring->registering_thread = thread;
			ring->registered_index = added.index;
		}
	}
}

static struct bkt_error *after_registration(struct async_io *io, const struct process *process,
					    uint32_t thread, const uint64_t *args, long result)
{
	uint32_t operation = args[1] & ~REGISTER_BY_INDEX;
	struct async_ring *ring = args[1] & REGISTER_BY_INDEX ? find_registered(io, thread, args[0])
							      : find_uring(io, args[0]);

	if (operation == REGISTER_RING_INDEXES)
		note_indexes(io, process, thread, args[2], result);
	if (ring)
		return uring_note_registration(ring, process, operation, args[2]);
	io->has_hidden_ring |= uring_must_see_registration(operation);
	return NULL;
}

struct bkt_error *async_io_after_syscall(struct async_io *io, const struct process *process,
					 uint32_t thread, const struct syscall *call, long result)
{
	const uint64_t *args = call->args;
	struct async_ring *ring = call->number == SYS_io_submit ? find_aio(io, args[0]) : NULL;

	if (ring)
		return aio_take_back_refused(ring, process, args, result);
	if (syscall_failed(result))
		return NULL;

	switch (call->number) {
	case SYS_io_uring_setup:
		return add_uring(io, process, (int)result, args[1]);
	case SYS_mmap:
		ring = args[MMAP_FLAGS] & MAP_ANONYMOUS ? NULL : find_uring(io, args[MMAP_FD]);
		if (ring)
			uring_note_mapping(ring, args[MMAP_OFFSET], result);
		return NULL;
	case SYS_io_uring_register:
		return after_registration(io, process, thread, args, result);
	case SYS_io_uring_enter:
		io->has_hidden_ring |= !io->rings.count;
		return NULL;
	case SYS_io_setup:
		return add_aio(io, process, args[1]);
	case SYS_io_destroy:
		return end_rings(io, process, (struct page_range){ args[0], args[0] + 1 }, true);
	default:
		return NULL;
	}
}
