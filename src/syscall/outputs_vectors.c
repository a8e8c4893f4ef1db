#include "src/syscall/outputs_vectors.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* The kernel's structures, with the program's addresses as numbers. */
struct guest_iovec {
	uint64_t address;
	uint64_t size;
};

struct header {
	uint64_t name;
	uint32_t name_size;
	uint64_t iovecs;
	uint64_t iovec_count;
	uint64_t control;
	uint64_t control_size;
	uint32_t flags;
};

_Static_assert(sizeof(struct guest_iovec) == sizeof(struct iovec), "struct iovec has changed");
_Static_assert(sizeof(struct header) == sizeof(struct msghdr), "struct msghdr has changed");

enum {
	MAX_IOVECS_SIZE = UIO_MAXIOV * sizeof(struct guest_iovec),
	MAX_NAME_SIZE = sizeof(struct sockaddr_storage),
};

static struct extent extent_of(struct guest_iovec iovec)
{
	return (struct extent){ iovec.address, iovec.address + iovec.size };
}

bool iovecs_overwrite_themselves(struct program_memory *memory, const struct planned_output *iovecs)
{
	struct extent array = { iovecs->address, iovecs->address + iovecs->size };
	struct guest_iovec iovec;

	if (iovecs->size > MAX_IOVECS_SIZE)
		return false;
	for (uint64_t at = array.start; at < array.end; at += sizeof(iovec)) {
		if (!program_read(memory, at, &iovec, sizeof(iovec)))
			return false;
		if (extents_overlap(array, extent_of(iovec)))
			return true;
	}
	return false;
}

/* Leaves ADDRESS alone if the kernel cannot write there. */
static bool redirect(struct scratch *scratch, uint64_t *address, uint64_t size, bool keeps_content)
{
	if (!*address || !size)
		return true;
	*address = keeps_content ? scratch_copy_of(scratch, *address, size)
				 : scratch_for_buffer(scratch, *address, size);
	return *address;
}

uint64_t iovecs_redirect(struct scratch *scratch, const struct planned_output *iovecs,
			 bool keeps_content)
{
	uint64_t copy = iovecs->size <= MAX_IOVECS_SIZE ? scratch_copy_twice(scratch, iovecs) : 0;
	struct guest_iovec iovec;

	for (uint64_t at = copy; copy && at < copy + iovecs->size; at += sizeof(iovec)) {
		if (!program_read(scratch->memory, at, &iovec, sizeof(iovec)) ||
		    !redirect(scratch, &iovec.address, iovec.size, keeps_content) ||
		    !program_write(scratch->memory, at, &iovec, sizeof(iovec)))
			return 0;
	}
	return copy;
}

/* GIVEN is what the kernel got in place of ORIGINAL. */
static bool finish_buffer(struct program_memory *memory, uint64_t original, uint64_t given,
			  uint64_t size)
{
	if (given != original)
		return scratch_copy_back(memory, original, given, size);
	program_note_readable(memory, original, size);
	return true;
}

/* Reads an element of the program's array, and the one that the kernel got. */
static bool read_both(struct program_memory *memory, const struct planned_output *array,
		      uint64_t offset, void *original, void *given, size_t size)
{
	uint64_t originals = array->scratch ? array->scratch + array->size : array->address;

	return program_read(memory, originals + offset, original, size) &&
	       program_read(memory, (array->scratch ?: array->address) + offset, given, size);
}

bool iovecs_finish(struct program_memory *memory, const struct planned_output *iovecs,
		   uint64_t size, bool is_file)
{
	if (!iovecs->address || iovecs->size > MAX_IOVECS_SIZE)
		return true;
	for (uint64_t offset = 0; offset < iovecs->size; offset += sizeof(struct guest_iovec)) {
		struct guest_iovec original;
		struct guest_iovec given;

		if (!read_both(memory, iovecs, offset, &original, &given, sizeof(given)))
			break;
		uint64_t part = MIN(size, original.size);

		if (!finish_buffer(memory, original.address, given.address, part))
			return false;
		if (!iovecs->scratch)
			program_note_rest(memory, extent_of(original), part, is_file);
		size -= part;
	}
	return true;
}

/* Whether the last byte of each buffer is mapped. */
static bool iovecs_are_mapped(struct program_memory *memory, const struct planned_output *iovecs)
{
	struct guest_iovec iovec;

	for (uint64_t offset = 0; offset < iovecs->size; offset += sizeof(iovec)) {
		if (!iovecs->address ||
		    !program_read(memory, iovecs->address + offset, &iovec, sizeof(iovec)) ||
		    (iovec.size && !program_can_read(memory, extent_of(iovec).end - 1)))
			return false;
	}
	return true;
}

static struct planned_output iovecs_of(const struct header *header)
{
	return (struct planned_output){
		.address = header->iovecs,
		.size = MIN(header->iovec_count, UIO_MAXIOV + 1) * sizeof(struct guest_iovec),
	};
}

static bool redirect_message(struct scratch *scratch, uint64_t address, bool keeps_content)
{
	struct header header;

	if (!program_read(scratch->memory, address, &header, sizeof(header)))
		return false;
	struct planned_output iovecs = iovecs_of(&header);

	if (iovecs.address && iovecs.size) {
		header.iovecs = iovecs_redirect(scratch, &iovecs, keeps_content);
		if (!header.iovecs)
			return false;
	}
	/* The kernel skips the padding between control messages. */
	return redirect(scratch, &header.name, MIN(header.name_size, MAX_NAME_SIZE), false) &&
	       redirect(scratch, &header.control, header.control_size, true) &&
	       program_write(scratch->memory, address, &header, sizeof(header));
}

uint64_t messages_redirect(struct scratch *scratch, const struct messages *messages,
			   bool keeps_content)
{
	uint64_t copy = scratch_copy_twice(scratch, &messages->headers);

	for (uint64_t at = copy; copy && at < copy + messages->headers.size;
	     at += sizeof(struct mmsghdr)) {
		if (!redirect_message(scratch, at, keeps_content))
			return 0;
	}
	return copy;
}

static bool finish_field(struct program_memory *memory, const struct planned_output *headers,
			 uint64_t offset, size_t size)
{
	return finish_buffer(memory, headers->address + offset,
			     (headers->scratch ?: headers->address) + offset, size);
}

static bool finish_message(struct program_memory *memory, const struct planned_output *headers,
			   uint64_t offset, uint64_t size)
{
	struct header original;
	struct header given;

	if (!read_both(memory, headers, offset, &original, &given, sizeof(given)))
		return false;
	struct planned_output iovecs = iovecs_of(&original);
	/* The kernel stores the name's full size, even if it had to cut the name short. */
	uint64_t name_size = MIN(MIN(original.name_size, given.name_size), MAX_NAME_SIZE);

	if (given.iovecs != original.iovecs)
		iovecs.scratch = given.iovecs;
	if (!iovecs_finish(memory, &iovecs, size, false) ||
	    !finish_buffer(memory, original.name, given.name, name_size) ||
	    !finish_buffer(memory, original.control, given.control,
			   MIN(original.control_size, given.control_size)))
		return false;
	if (original.name &&
	    !finish_field(memory, headers, offset + offsetof(struct header, name_size),
			  sizeof(given.name_size)))
		return false;
	return finish_field(memory, headers, offset + offsetof(struct header, control_size),
			    sizeof(given.control_size) + sizeof(given.flags));
}

/* The result does not count a message that met a bad address, though some of it may be stored. */
static void note_if_cut_short(struct program_memory *memory, const struct planned_output *headers,
			      uint64_t offset)
{
	struct header header;

	if (!program_read(memory, headers->address + offset, &header, sizeof(header)))
		return;
	struct planned_output iovecs = iovecs_of(&header);

	if (!iovecs_are_mapped(memory, &iovecs))
		finish_message(memory, headers, offset, UINT64_MAX);
}

bool messages_finish(struct program_memory *memory, const struct messages *messages, long result)
{
	const struct planned_output *headers = &messages->headers;
	uint64_t offset = 0;

	if (syscall_failed(result)) {
		if (!headers->scratch)
			finish_message(memory, headers, 0, UINT64_MAX);
		return true;
	}
	if (!messages->is_array)
		return finish_message(memory, headers, 0, result);
	for (; result && offset < headers->size; result--, offset += sizeof(struct mmsghdr)) {
		uint64_t field = offset + offsetof(struct mmsghdr, msg_len);
		uint32_t size;

		if (!program_read(memory, (headers->scratch ?: headers->address) + field, &size,
				  sizeof(size)) ||
		    !finish_message(memory, headers, offset, size) ||
		    !finish_field(memory, headers, field, sizeof(size)))
			return false;
	}
	if (!headers->scratch && offset < headers->size)
		note_if_cut_short(memory, headers, offset);
	return true;
}
