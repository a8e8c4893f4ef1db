#include "src/replayer/machine/watcher.h"

#include <elf.h>
#include <limits.h>

#include "src/replayer/machine/xstate.h"

enum {
	MAX_CHECKED_RANGES = (AREA_WATCHES_END - AREA_WATCHES) / sizeof(struct page_range),
	HOST_XSTATE_SIZE = 4096, /* Enough for the registers that we know. */
	TOP_BIT = 0x80,
};

static bool set_debug_registers(struct sandbox *sandbox, const struct watchpoint *watches,
				size_t count)
{
	struct bkt_error *error = host_set_watchpoints(sandbox->task, watches, count);
	bool is_set = !error;

	error_free(error);
	return is_set;
}

unsigned watcher_arm(const struct watcher *watcher, struct sandbox *sandbox)
{
	struct page_range *ranges = (struct page_range *)(sandbox->shared + AREA_WATCHES);
	size_t count = MIN(watcher->count, (size_t)MAX_CHECKED_RANGES);
	bool needs_checks = false;
	unsigned variant = 0;

	for (size_t i = 0; i < watcher->count; i++) {
		enum watch_kind kind = watcher->watches[i].kind;

		variant |= kind == WATCH_READ ? 0 : VARIANT_WATCH_WRITES;
		variant |= kind == WATCH_WRITE ? 0 : VARIANT_WATCH_READS;
		needs_checks |= kind == WATCH_READ; /* No debug register sees only reads. */
	}
	if (!needs_checks && set_debug_registers(sandbox, watcher->watches, watcher->count))
		return 0;

	for (size_t i = 0; i < count; i++)
		ranges[i] = watched_range(&watcher->watches[i]);
	/* We look again at whatever the runtime finds, so the last range may be too wide. */
	for (size_t i = count; i < watcher->count; i++) {
		struct page_range range = watched_range(&watcher->watches[i]);

		ranges[count - 1].start = MIN(ranges[count - 1].start, range.start);
		ranges[count - 1].end = MAX(ranges[count - 1].end, range.end);
	}
	*sandbox_slot(sandbox, SLOT_WATCHES_END) = AREA_WATCHES + count * sizeof(*ranges);
	return variant;
}

void watcher_disarm(struct sandbox *sandbox)
{
	set_debug_registers(sandbox, NULL, 0);
	*sandbox_slot(sandbox, SLOT_WATCHES_END) = AREA_WATCHES;
}

struct bkt_error *watcher_note(struct watcher *watcher, struct sandbox *sandbox,
			       struct access access)
{
	if (watcher_is_full(watcher) || access.before < watcher->start ||
	    access.before >= watcher->end)
		return NULL;
	watcher->last = access;
	watcher->seen++;
	if (!watcher_is_full(watcher))
		return NULL;
	watcher_disarm(sandbox);
	return watcher->stops ? error_new(BKT_ERROR_INTERRUPTED, "a watchpoint was hit") : NULL;
}

static bool touches(const struct watcher *watcher, struct page_range range, bool reads, bool writes,
		    uint64_t *address)
{
	for (size_t i = 0; i < watcher->count && range.start < range.end; i++) {
		const struct watchpoint *watch = &watcher->watches[i];
		bool is_its_kind = (reads && watch->kind != WATCH_WRITE) ||
				   (writes && watch->kind != WATCH_READ);

		if (is_its_kind && ranges_overlap(range, watched_range(watch))) {
			*address = MAX(range.start, watch->address);
			return true;
		}
	}
	return false;
}

bool watcher_covers(const struct watcher *watcher, struct page_range range)
{
	return touches(watcher, range, false, true, &(uint64_t){ 0 });
}

struct operand_check {
	const struct watcher *watcher;
	struct sandbox *sandbox;
	const struct memory_operand *operand;
	const uint64_t *registers;
	uint64_t *address;
};

static bool check_bytes(const struct operand_check *check, uint64_t address, uint64_t size)
{
	const struct memory_operand *operand = check->operand;

	if (operand->is_short)
		address = (uint32_t)address;
	if (operand->has_fs)
		address += *sandbox_slot(check->sandbox, SLOT_FS_BASE);
	return touches(check->watcher, (struct page_range){ address, address + size },
		       operand->reads, operand->writes, check->address);
}

static bool check_repeat(const struct operand_check *check)
{
	enum x86_register base = check->operand->base;
	uint64_t before = *sandbox_slot(check->sandbox, base == RSI ? SLOT_OLD_RSI : SLOT_OLD_RDI);
	uint64_t after = check->registers[base];

	if (after >= before)
		return check_bytes(check, before, after - before);
	return check_bytes(check, after + check->operand->size, before - after);
}

/* Of the SIZE bytes at BYTES. */
static int64_t signed_value(const void *bytes, size_t size)
{
	unsigned shift = (sizeof(uint64_t) - size) * CHAR_BIT;
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return (int64_t)(value << shift) >> shift;
}

static bool is_selected(const struct memory_operand *operand,
			const struct vector_registers *vectors, size_t element)
{
	uint8_t mask[ZMM_SIZE];

	if (operand->mask_vector != NO_VECTOR) {
		vector_registers_read(vectors, operand->mask_vector, mask);
		return mask[((element + 1) * operand->element_size - 1) % ZMM_SIZE] & TOP_BIT;
	}
	return !operand->opmask || (vectors->opmasks[operand->opmask] >> element & 1);
}

static bool check_elements(const struct operand_check *check, uint64_t address)
{
	const struct memory_operand *operand = check->operand;
	struct vector_registers vectors = { 0 };
	uint8_t area[HOST_XSTATE_SIZE] = { 0 };
	uint8_t indices[ZMM_SIZE];
	size_t size = sizeof(area);

	error_free(task_get_regset(check->sandbox->task,
				   xstate_host_features() ? NT_X86_XSTATE : NT_PRFPREG, area,
				   &size));
	xstate_from_host(area, &vectors);
	for (size_t i = 0, packed = 0; i < operand->element_count; i++) {
		if (!is_selected(operand, &vectors, i))
			continue;

		uint64_t offset = (operand->is_packed ? packed++ : i) * operand->element_size;
		if (operand->index_vector != NO_VECTOR) {
			vector_registers_read(&vectors, operand->index_vector, indices);
			offset = (uint64_t)signed_value(indices + i * operand->index_size,
							operand->index_size) *
				 operand->scale;
		}
		if (check_bytes(check, address + offset, operand->element_size))
			return true;
	}
	return false;
}

static bool check_operand(const struct operand_check *check)
{
	const struct memory_operand *operand = check->operand;
	uint64_t address = operand->displacement;

	if (operand->repeats)
		return check_repeat(check);
	if (operand->base != NO_REGISTER)
		address += check->registers[operand->base];
	if (operand->index != NO_REGISTER)
		address += check->registers[operand->index] * operand->scale;
	if (operand->adds_al)
		address += (uint8_t)check->registers[RAX];
	if (operand->bit_offset != NO_REGISTER) {
		int64_t bits = signed_value(&check->registers[operand->bit_offset], operand->size);

		address += align_down(bits >> __builtin_ctz(CHAR_BIT), operand->size);
	}
	if (operand->element_size)
		return check_elements(check, address);
	return check_bytes(check, address, operand->size);
}

bool watcher_sees(const struct watcher *watcher, struct sandbox *sandbox,
		  const struct guest_insn *insn, const uint64_t registers[NO_REGISTER],
		  uint64_t *address)
{
	struct memory_operand operands[MAX_MEMORY_OPERANDS];
	size_t count = find_memory_operands(insn, operands);

	for (size_t i = 0; i < count; i++) {
		if (check_operand(&(struct operand_check){ watcher, sandbox, &operands[i],
							   registers, address }))
			return true;
	}
	return false;
}
