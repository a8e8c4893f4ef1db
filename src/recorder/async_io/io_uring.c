/* io_uring. Requests are read from the ring before io_uring_enter, and their key is `user_data`. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "src/process/pages/range_set.h"
#include "src/recorder/async_io/ring.h"

/* Some are newer than the headers that we may be built with, so all are given here. */
enum setup_flag {
	SETUP_SQPOLL = 1 << 1,
	SETUP_SQE128 = 1 << 10,
	SETUP_CQE32 = 1 << 11,
	SETUP_NO_MMAP = 1 << 14,
	SETUP_NO_SQARRAY = 1 << 16,
	SETUP_UNKNOWN = -(1 << 18),
};

enum operation {
	OP_READV = 1,
	OP_READ_FIXED = 4,
	OP_RECVMSG = 10,
	OP_ACCEPT = 13,
	OP_FILES_UPDATE = 20,
	OP_STATX = 21,
	OP_READ = 22,
	OP_MADVISE = 25,
	OP_RECV = 27,
	OP_PROVIDE_BUFFERS = 31,
	OP_MSG_RING = 40,
	OP_FGETXATTR = 43,
	OP_GETXATTR = 44,
	OP_URING_CMD = 46,
	OP_WAITID = 50,
	OP_RECV_ZC = 58,
	OP_EPOLL_WAIT = 59,
	OP_READV_FIXED = 60,
	OP_PIPE = 62,
	OP_FIRST_UNKNOWN = 63,
};

enum {
	REGISTER_BUFFER_RING = 22,
	UNREGISTER_BUFFER_RING = 23,
	REGISTER_RESIZE_RINGS = 33,
	SQE_SELECTS_BUFFER = 1 << 5,
	CQE_HAS_MORE = 1 << 1,
	SQE_SIZE = 64,
	CQE_SIZE = 16,
	STATX_BYTES = 256,
	MAX_PROVIDED_AT_ONCE = 1 << 16,
};

struct buffer_ring_registration {
	uint64_t address;
	uint32_t entries;
	uint16_t group;
	uint16_t flags;
};

struct provided_buffer {
	uint64_t address;
	uint32_t size;
	uint32_t other;
};

/* With SQPOLL the kernel takes requests with no call, and with NO_MMAP we see no ring end. */
bool uring_can_be_followed(const struct io_uring_params *parameters)
{
	return !(parameters->flags & (SETUP_SQPOLL | SETUP_NO_MMAP | SETUP_UNKNOWN));
}

void uring_note_mapping(struct async_ring *ring, uint64_t offset, uint64_t address)
{
	bool is_one_mapping = ring->parameters.features & IORING_FEAT_SINGLE_MMAP;

	if (offset == IORING_OFF_SQ_RING && !ring->submissions) {
		ring->submissions = address;
		if (is_one_mapping && !ring->completions)
			ring->completions = address;
	} else if (offset == IORING_OFF_CQ_RING &&
		   (!ring->completions || ring->completions == ring->submissions)) {
		ring->completions = address;
	} else if (offset == IORING_OFF_SQES && !ring->entries) {
		ring->entries = address;
	}
}

bool uring_must_see_registration(uint32_t operation)
{
	return operation == REGISTER_BUFFER_RING || operation == REGISTER_RESIZE_RINGS;
}

struct bkt_error *uring_note_registration(struct async_ring *ring, const struct process *process,
					  uint32_t operation, uint64_t argument)
{
	struct buffer_ring_registration added = { 0 };

	if (operation == REGISTER_RESIZE_RINGS)
		ring->doubt = "an io_uring ring was resized";
	if (operation != REGISTER_BUFFER_RING && operation != UNREGISTER_BUFFER_RING)
		return NULL;
	process_read(process, argument, &added, sizeof(added));
	for (size_t i = ring->buffer_rings.count; i-- > 0;) {
		if (ring->buffer_rings.items[i].group == added.group)
			vector_remove(&ring->buffer_rings, i, 1);
	}
	if (operation == UNREGISTER_BUFFER_RING)
		return NULL;
	if (added.flags)
		ring->doubt = "the kernel writes an io_uring ring of provided buffers";
	return vector_push(&ring->buffer_rings,
			   (struct buffer_ring){ added.address, added.entries, added.group });
}

static struct bkt_error *provide(struct async_ring *ring, uint64_t address, uint64_t size)
{
	if (address + size <= address)
		return NULL;
	return range_set_add(&ring->provided, (struct page_range){ address, address + size });
}

/* The program adds buffers with no call, so a new one may have been filled already. */
static struct bkt_error *read_buffer_ring(struct async_ring *ring, const struct process *process,
					  struct buffer_ring listed)
{
	AUTO_FREE struct provided_buffer *buffers = calloc(listed.entries + 1, sizeof(*buffers));

	if (!buffers)
		return error_no_memory();
	process_read(process, listed.address, buffers, listed.entries * sizeof(*buffers));
	for (const struct provided_buffer *each = buffers; each < buffers + listed.entries;
	     each++) {
		struct page_range range = { each->address, each->address + each->size };

		if (!each->size || range_set_holds(&ring->provided, range))
			continue;
		if (hash_map_get(&ring->selecting, listed.group))
			ring->doubt =
				"a buffer was given to io_uring while a request could take it";
		TRY(provide(ring, each->address, each->size));
	}
	return NULL;
}

static struct bkt_error *read_buffer_rings(struct async_ring *ring, const struct process *process)
{
	vector_for_each(listed, &ring->buffer_rings)
		TRY(read_buffer_ring(ring, process, *listed));
	if (!ring->pending.count)
		hash_map_deinit(&ring->selecting);
	return NULL;
}

static struct bkt_error *receives_message(const struct async_request *request, uint64_t address,
					  bool selects_buffer)
{
	struct msghdr header = { 0 };

	process_read(request->process, address, &header, sizeof(header));
	TRY(request_writes(request, address, sizeof(header)));
	TRY(request_writes(request, (uintptr_t)header.msg_name, header.msg_namelen));
	TRY(request_writes(request, (uintptr_t)header.msg_control, header.msg_controllen));
	if (selects_buffer)
		return NULL;
	return request_scatters(request, (uintptr_t)header.msg_iov, header.msg_iovlen);
}

static struct bkt_error *accepts(const struct async_request *request, uint64_t address,
				 uint64_t size_address)
{
	socklen_t size = 0;

	process_read(request->process, size_address, &size, sizeof(size));
	TRY(request_writes(request, size_address, sizeof(size)));
	return request_writes(request, address, MIN(size, sizeof(struct sockaddr_storage)));
}

/* The second address shares its field with the offset. */
static struct bkt_error *find_outputs(const struct async_request *request,
				      const struct io_uring_sqe *sqe)
{
	bool selects_buffer = sqe->flags & SQE_SELECTS_BUFFER;
	struct async_ring *ring = request->ring;

	if (selects_buffer)
		TRY(hash_map_put(&ring->selecting, sqe->buf_index, true));
	switch (sqe->opcode) {
	case OP_READ:
	case OP_READ_FIXED:
	case OP_RECV:
		return selects_buffer ? NULL : request_writes(request, sqe->addr, sqe->len);
	case OP_READV:
	case OP_READV_FIXED:
		return selects_buffer ? NULL : request_scatters(request, sqe->addr, sqe->len);
	case OP_RECVMSG:
		return receives_message(request, sqe->addr, selects_buffer);
	case OP_ACCEPT:
		return accepts(request, sqe->addr, sqe->off);
	case OP_FILES_UPDATE:
		return request_writes(request, sqe->addr, sqe->len * sizeof(int));
	case OP_PIPE:
		return request_writes(request, sqe->addr, 2 * sizeof(int));
	case OP_EPOLL_WAIT:
		return request_writes(request, sqe->addr, sqe->len * sizeof(struct epoll_event));
	case OP_STATX:
		return request_writes(request, sqe->off, STATX_BYTES);
	case OP_FGETXATTR:
	case OP_GETXATTR:
		return request_writes(request, sqe->off, sqe->len);
	case OP_WAITID:
		return request_writes(request, sqe->off, sizeof(siginfo_t));
	case OP_PROVIDE_BUFFERS:
		return provide(ring, sqe->addr,
			       (uint64_t)sqe->len *
				       MIN((uint32_t)sqe->fd, (uint32_t)MAX_PROVIDED_AT_ONCE));
	default:
		if (sqe->opcode == OP_MADVISE || sqe->opcode == OP_MSG_RING ||
		    sqe->opcode == OP_URING_CMD || sqe->opcode == OP_RECV_ZC ||
		    sqe->opcode >= OP_FIRST_UNKNOWN)
			ring->doubt = "the effects of an io_uring request are not known";
		return NULL;
	}
}

static struct bkt_error *read_submission(struct async_ring *ring, const struct process *process)
{
	const struct io_uring_params *parameters = &ring->parameters;
	uint32_t index = ring->submitted & (parameters->sq_entries - 1);
	size_t size = SQE_SIZE << !!(parameters->flags & SETUP_SQE128);
	struct io_uring_sqe sqe;

	if (!(parameters->flags & SETUP_NO_SQARRAY))
		ring_read(ring, process,
			  ring->submissions + parameters->sq_off.array + index * sizeof(index),
			  &index, sizeof(index));
	if (index >= parameters->sq_entries ||
	    !ring_read(ring, process, ring->entries + index * size, &sqe, sizeof(sqe)))
		return NULL;

	struct async_request request = { ring, process, sqe.user_data };
	TRY(request_begin(&request));
	return find_outputs(&request, &sqe);
}

static bool is_mapped(const struct async_ring *ring)
{
	return ring->submissions && ring->completions && ring->entries;
}

struct bkt_error *uring_read_submissions(struct async_ring *ring, const struct process *process)
{
	uint32_t tail;

	if (!is_mapped(ring) ||
	    !ring_read(ring, process, ring->submissions + ring->parameters.sq_off.tail, &tail,
		       sizeof(tail)))
		return NULL;
	for (uint32_t count = MIN(tail - ring->submitted, ring->parameters.sq_entries); count--;) {
		TRY(read_submission(ring, process));
		ring->submitted++;
	}
	return NULL;
}

/* Another thread may have added them after we looked, and before the kernel did. */
static void look_for_missed_requests(struct async_ring *ring, const struct process *process)
{
	uint32_t head;

	if (ring_read(ring, process, ring->submissions + ring->parameters.sq_off.head, &head,
		      sizeof(head)) &&
	    (int32_t)(head - ring->submitted) > 0)
		ring->doubt = "io_uring took a request before it could be read";
}

struct bkt_error *uring_read_completions(struct async_ring *ring, const struct process *process)
{
	const struct io_uring_params *parameters = &ring->parameters;
	size_t size = CQE_SIZE << !!(parameters->flags & SETUP_CQE32);
	uint64_t entries = ring->completions + parameters->cq_off.cqes;
	uint64_t tail_address = ring->completions + parameters->cq_off.tail;
	struct io_uring_cqe cqe;
	uint32_t tail;

	if (!is_mapped(ring) || !ring_read(ring, process, tail_address, &tail, sizeof(tail)))
		return NULL;
	look_for_missed_requests(ring, process);
	TRY(read_buffer_rings(ring, process));

	/* Any before these have been taken by the program, and overwritten. */
	if (tail - ring->completed > parameters->cq_entries)
		ring->completed = tail - parameters->cq_entries;
	for (uint32_t end = tail; ring->completed != end; ring->completed++) {
		uint32_t index = ring->completed & (parameters->cq_entries - 1);

		/* One that was overwritten meanwhile would count twice. */
		if (ring_read(ring, process, entries + index * size, &cqe, sizeof(cqe)) &&
		    ring_read(ring, process, tail_address, &tail, sizeof(tail)) &&
		    tail - ring->completed <= parameters->cq_entries && !(cqe.flags & CQE_HAS_MORE))
			TRY(ring_complete(ring, cqe.user_data));
	}
	return NULL;
}
