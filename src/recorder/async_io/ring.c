#include "src/recorder/async_io/ring.h"

#include <limits.h>
#include <sys/uio.h>

void ring_destroy(struct async_ring *ring)
{
	hash_map_deinit(&ring->pending);
	hash_map_deinit(&ring->selecting);
	vector_deinit(&ring->buffers);
	vector_deinit(&ring->buffer_rings);
	vector_deinit(&ring->provided);
	free(ring);
}

bool ring_read(struct async_ring *ring, const struct process *process, uint64_t address,
	       void *buffer, size_t size)
{
	if (process_read(process, address, buffer, size) == size)
		return true;
	ring->doubt = "a ring of asynchronous I/O cannot be read";
	return false;
}

struct bkt_error *request_begin(const struct async_request *request)
{
	struct hash_map *pending = &request->ring->pending;

	return hash_map_put(pending, request->key, hash_map_get(pending, request->key) + 1);
}

struct bkt_error *request_writes(const struct async_request *request, uint64_t address,
				 uint64_t size)
{
	struct async_buffer buffer = { request->key, { address, address + size } };

	if (!address || buffer.range.end <= address)
		return NULL;
	/* A key that is used again and again may never be without a request. */
	if (hash_map_get(&request->ring->pending, request->key) > 1) {
		vector_for_each(other, &request->ring->buffers) {
			if (memcmp(other, &buffer, sizeof(buffer)) == 0)
				return NULL;
		}
	}
	return vector_push(&request->ring->buffers, buffer);
}

/* The kernel refuses a vector that is too long, or that cannot be read. */
struct bkt_error *request_scatters(const struct async_request *request, uint64_t vector,
				   uint64_t count)
{
	struct iovec parts[IOV_MAX];
	size_t size = count <= IOV_MAX ? count * sizeof(*parts) : 0;

	count = process_read(request->process, vector, parts, size) / sizeof(*parts);
	for (size_t i = 0; i < count; i++)
		TRY(request_writes(request, (uintptr_t)parts[i].iov_base, parts[i].iov_len));
	return NULL;
}

struct bkt_error *ring_complete(struct async_ring *ring, uint64_t key)
{
	uint64_t count = hash_map_get(&ring->pending, key);

	if (count > 1)
		return hash_map_put(&ring->pending, key, count - 1);
	hash_map_remove(&ring->pending, key);
	return NULL;
}
