/* Linux's AIO. A request is an argument of io_submit, and its key is the address of its iocb. */
#include <linux/aio_abi.h>

#include "src/recorder/async_io/ring.h"

/* The start of the kernel's ring, which libaio reads too. The events follow. */
struct aio_header {
	uint32_t id;
	uint32_t entries;
	uint32_t head;
	uint32_t tail;
	uint32_t other[4];
};

/* False at the first request that the kernel cannot read either. */
static bool read_request(const struct process *process, const uint64_t *args, long index,
			 uint64_t *address, struct iocb *ret)
{
	return index < (long)args[1] &&
	       process_read(process, args[2] + index * sizeof(*address), address,
			    sizeof(*address)) == sizeof(*address) &&
	       process_read(process, *address, ret, sizeof(*ret)) == sizeof(*ret);
}

struct bkt_error *aio_read_submissions(struct async_ring *ring, const struct process *process,
				       const uint64_t *args)
{
	struct async_request request = { ring, process };
	struct iocb iocb;

	for (long i = 0; read_request(process, args, i, &request.key, &iocb); i++) {
		TRY(request_begin(&request));
		if (iocb.aio_key)
			TRY(request_writes(&request, request.key + offsetof(struct iocb, aio_key),
					   sizeof(iocb.aio_key)));
		if (iocb.aio_lio_opcode == IOCB_CMD_PREAD)
			TRY(request_writes(&request, iocb.aio_buf, iocb.aio_nbytes));
		if (iocb.aio_lio_opcode == IOCB_CMD_PREADV)
			TRY(request_scatters(&request, iocb.aio_buf, iocb.aio_nbytes));
	}
	return NULL;
}

struct bkt_error *aio_take_back_refused(struct async_ring *ring, const struct process *process,
					const uint64_t *args, long result)
{
	struct iocb iocb;
	uint64_t key;

	for (long i = MAX(result, 0); read_request(process, args, i, &key, &iocb); i++)
		TRY(ring_complete(ring, key));
	return NULL;
}

/* Events stay in the ring after they are taken, and it is read before any more are submitted. */
struct bkt_error *aio_read_completions(struct async_ring *ring, const struct process *process)
{
	struct aio_header header;
	struct io_event event;

	/* It goes before io_destroy returns. */
	if (process_read(process, ring->completions, &header, sizeof(header)) != sizeof(header) ||
	    header.tail >= header.entries)
		return NULL;
	while (ring->completed != header.tail &&
	       ring_read(ring, process,
			 ring->completions + sizeof(header) + ring->completed * sizeof(event),
			 &event, sizeof(event))) {
		TRY(ring_complete(ring, event.obj));
		ring->completed = (ring->completed + 1) % header.entries;
	}
	return NULL;
}
