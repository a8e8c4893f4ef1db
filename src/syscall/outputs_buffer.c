#include "src/syscall/outputs_buffer.h"

#include <sys/param.h>

enum {
	SECTOR_SIZE = 512,
	COMPARED_AT_ONCE = 256,
	/* No call moves more than this. */
	MAX_TRANSFER = INT32_MAX,
};

/* O_DIRECT must accept and refuse the same buffers as it would have. */
static uint64_t alignment_that_matters(uint64_t size)
{
	if (size >= SMALLEST_PAGE)
		return SMALLEST_PAGE;
	return size >= SECTOR_SIZE ? SECTOR_SIZE : sizeof(uint64_t);
}

uint64_t scratch_allocate(struct scratch *scratch, uint64_t original, uint64_t size)
{
	uint64_t padding = (original - scratch->free.start) & (alignment_that_matters(size) - 1);
	uint64_t start = scratch->free.start + padding;

	if (start > scratch->free.end || size > scratch->free.end - start)
		return 0;
	scratch->free.start = start + size;
	return start;
}

bool program_can_read(struct program_memory *memory, uint64_t address)
{
	uint8_t byte;

	return address && program_read(memory, address, &byte, sizeof(byte));
}

/* The kernel must see a bad buffer itself, or it would consume data that nobody gets. */
uint64_t scratch_for_buffer(struct scratch *scratch, uint64_t original, uint64_t size)
{
	uint64_t start = scratch_allocate(scratch, original, size);
	uint64_t last = original + size - 1;

	if (!start || !program_can_read(scratch->memory, original))
		return 0;
	if (last / SMALLEST_PAGE != original / SMALLEST_PAGE &&
	    !program_can_read(scratch->memory, last))
		return 0;
	return start;
}

uint64_t scratch_copy_of(struct scratch *scratch, uint64_t original, uint64_t size)
{
	uint64_t start = scratch_allocate(scratch, original, size);

	return start && original && program_copy(scratch->memory, start, original, size) ? start
											 : 0;
}

uint64_t scratch_copy_twice(struct scratch *scratch, const struct planned_output *output)
{
	uint64_t copy = scratch_allocate(scratch, 0, 2 * output->size);

	if (!copy || !program_copy(scratch->memory, copy, output->address, output->size) ||
	    !program_copy(scratch->memory, copy + output->size, copy, output->size))
		return 0;
	return copy;
}

bool scratch_copy_back(struct program_memory *memory, uint64_t to, uint64_t from, uint64_t size)
{
	if (!size)
		return true;
	if (!program_copy(memory, to, from, size)) {
		program_note_readable(memory, to, size);
		return false;
	}
	program_note_written(memory, to, size);
	return true;
}

/* Writes each run of bytes that differ, and widens CHANGED to cover it. */
static bool write_differences(struct program_memory *memory, uint64_t to, const uint8_t *now,
			      const uint8_t *before, size_t size, struct extent *changed)
{
	for (size_t end = 0; end < size; end++) {
		size_t start = end;

		while (end < size && now[end] != before[end])
			end++;
		if (end == start)
			continue;
		if (!changed->end)
			changed->start = to + start;
		changed->end = to + end;
		if (!program_write(memory, to + start, now + start, end - start))
			return false;
	}
	return true;
}

bool scratch_copy_changes(struct program_memory *memory, uint64_t to, uint64_t from,
			  uint64_t before, uint64_t size)
{
	struct extent changed = { 0 };
	bool is_good = true;

	for (uint64_t done = 0; is_good && done < size; done += COMPARED_AT_ONCE) {
		uint8_t new_bytes[COMPARED_AT_ONCE];
		uint8_t old_bytes[COMPARED_AT_ONCE];
		size_t part = MIN(size - done, COMPARED_AT_ONCE);

		is_good =
			program_read(memory, from + done, new_bytes, part) &&
			program_read(memory, before + done, old_bytes, part) &&
			write_differences(memory, to + done, new_bytes, old_bytes, part, &changed);
	}
	program_note_readable(memory, changed.start, changed.end - changed.start);
	return is_good;
}

void program_note_readable(struct program_memory *memory, uint64_t address, uint64_t size)
{
	uint64_t readable = 0;

	size = MIN(size, MAX_TRANSFER);
	while (readable < size && program_can_read(memory, address + readable))
		readable += SMALLEST_PAGE - (address + readable) % SMALLEST_PAGE;
	if (readable)
		program_note_written(memory, address, MIN(readable, size));
}

static bool holds_zero(struct program_memory *memory, uint64_t address)
{
	uint8_t byte;

	return program_read(memory, address, &byte, sizeof(byte)) && !byte;
}

void program_note_rest(struct program_memory *memory, struct extent buffer, uint64_t filled,
		       bool is_file)
{
	uint64_t rest = buffer.start + filled;
	uint64_t last = buffer.end - 1;

	if (!buffer.start || rest >= buffer.end)
		return;
	/* The result leaves out a piece that was being copied when the kernel met a bad page. */
	bool has_bad_page =
		rest / SMALLEST_PAGE != last / SMALLEST_PAGE && !program_can_read(memory, last);
	/* With O_DIRECT, whatever lies beyond the end of the file is cleared. */
	bool looks_cleared = is_file && (buffer.start | buffer.end) % SECTOR_SIZE == 0 &&
			     holds_zero(memory, rest) && holds_zero(memory, last);

	if (has_bad_page || looks_cleared)
		program_note_readable(memory, rest, buffer.end - rest);
}
