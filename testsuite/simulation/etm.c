/*
 * CoreSight: drivers/hwtracing/coresight. Either ETMv4 units write frames to an ETR that all CPUs
 * share, whose buffer is copied to the ring when the thread is scheduled out; or each ETE unit has
 * a TRBE, which writes to the ring itself.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "testsuite/simulation/driver.h"

enum {
	SINK_ID = 0x5ca1ab1e,
	FIRST_FIXED_TRACE_ID = 0x10,
	FIRST_ALLOCATED_TRACE_ID = 0x21,
	HW_ID_SINK_SHIFT = 8,
	HW_ID_MINOR_SHIFT = 56,
	FLAG_FORMAT_RAW = 0x0100,

	FRAME_SIZE = 16,
	FRAME_PAYLOAD = 14,
	TRBE_ALIGNMENT = 64,
	TRBE_LEAST_ROOM = 64,
	TRBE_SKIPPED_BYTES = 256,
	SYNC_PERIOD = 1024,

	ASYNC_ZEROS = 11,
	PACKET_ASYNC_END = 0x80,
	PACKET_TRACE_INFO = 0x01,
	PACKET_TRACE_ON = 0x04,
	PACKET_EXCEPTION = 0x06,
	PACKET_IGNORE = 0x70,
	PACKET_ADDRESS_WITH_CONTEXT = 0x85,
	PACKET_ADDRESS = 0x9d,
	PACKET_ATOM = 0xf6,
	CONTEXT_USER_A64 = 0x30,
	EXCEPTION_CALL = 2,
	EXCEPTION_IRQ = 14,
	ADDRESS_LOW_MASK = 0x7f,
	ADDRESS_SECOND_SHIFT = 9,
	BYTE_BITS = 8,
};

struct etm {
	unsigned announced_cpus;
	bool is_connected;
	bool needs_sync;
	uint64_t since_sync;
	uint64_t written; /* In this transaction. */
	uint64_t room;    /* Before the TRBE's limit. */

	uint8_t *etr_buffer;
	size_t etr_size;
	uint8_t payload[FRAME_PAYLOAD];
	size_t payload_size;
};

static const struct sim_event *etr_user;
static unsigned etr_guests; /* Events of the same owner, whose trace is mixed into the user's. */

static bool has_trbe(void)
{
	return sim_machine.sink == SIM_TRBE;
}

bool sim_etm_attribute(const char *name, char text[SIM_ATTRIBUTE_SIZE])
{
	const struct {
		const char *name;
		uint32_t value;
	} files[] = {
		{ "/trcidr/trcidr0", 0x28000ea1 },
		{ "/trcidr/trcidr1", has_trbe() ? 0x4100fff0 : 0x4100f433 },
		{ "/trcidr/trcidr2", 0x488 },
		{ "/trcidr/trcidr8", 0 },
		{ "/mgmt/trcdevarch", has_trbe() ? 0x47705a13 : 0x47704a13 },
	};
	static const char cpu[] = "cpu";

	if (strcmp(name, "sinks/tmc_etr0") == 0 && sim_machine.sink == SIM_ETR)
		return snprintf(text, SIM_ATTRIBUTE_SIZE, "0x%x\n", SINK_ID) > 0;
	if (strcmp(name, "sinks/ultra_smb0") == 0 && sim_machine.sink == SIM_SMB)
		return snprintf(text, SIM_ATTRIBUTE_SIZE, "0x%x\n", SINK_ID) > 0;
	if (strcmp(name, "sinks/trbe0") == 0 && has_trbe())
		return snprintf(text, SIM_ATTRIBUTE_SIZE, "0x%x\n", SINK_ID) > 0;
	if (strncmp(name, cpu, strlen(cpu)) != 0 || name[strlen(cpu)] < '0' ||
	    name[strlen(cpu)] >= '0' + SIM_CPUS)
		return false;
	for (size_t i = 0; i < sizeof(files) / sizeof(*files); i++) {
		if (strcmp(name + strlen(cpu) + 1, files[i].name) == 0)
			return snprintf(text, SIM_ATTRIBUTE_SIZE, "0x%x\n", files[i].value) > 0;
	}
	return false;
}

static bool etm_accepts_ring(struct sim_event *event)
{
	struct etm *etm = event->state;

	if (sim_machine.sink == SIM_NO_SINK ||
	    (event->attr.config2 && event->attr.config2 != SINK_ID))
		return false;
	/* arm_trbe_alloc_buffer() */
	if (has_trbe())
		return event->aux_size >= 2 * (size_t)SIM_PAGE_SIZE;
	etm->etr_size = sim_machine.etr_size ?: event->aux_size;
	etm->etr_buffer = malloc(etm->etr_size);
	return etm->etr_buffer != NULL;
}

static void etm_release(struct sim_event *event)
{
	free(((struct etm *)event->state)->etr_buffer);
}

static uint8_t trace_id(unsigned cpu)
{
	return sim_machine.has_fixed_trace_ids ? FIRST_FIXED_TRACE_ID + 2 * cpu
					       : FIRST_ALLOCATED_TRACE_ID + SIM_CPUS - cpu;
}

/* Each frame begins with the ID. A short one ends with ID 0, whose bytes mean nothing. */
static void flush_frame(struct sim_event *event)
{
	struct etm *etm = event->state;
	struct etm *sink = etr_user->state;
	uint8_t frame[FRAME_SIZE] = { (uint8_t)(trace_id(event->cpu) << 1 | 1) };
	uint8_t *flags = &frame[FRAME_SIZE - 1];
	size_t last = etm->payload_size;

	if (!last)
		return;
	memcpy(frame + 1, etm->payload, last);
	for (size_t i = 2; i <= last; i += 2) {
		*flags |= (frame[i] & 1) << i / 2;
		frame[i] &= ~1;
	}
	if (last % 2) {
		frame[last + 1] = 1;
	} else if (last < FRAME_PAYLOAD) {
		frame[last] = 1;
		frame[last + 1] = etm->payload[last - 1];
		*flags |= 1 << last / 2;
	}
	memcpy(sink->etr_buffer + sink->written % sink->etr_size, frame, sizeof(frame));
	sink->written += sizeof(frame);
	etm->payload_size = 0;
}

static void put(struct sim_event *event, uint8_t byte)
{
	struct etm *etm = event->state;

	etm->since_sync++;
	if (!etm->is_connected)
		return;
	if (has_trbe()) {
		if (etm->written < etm->room)
			sim_store(event, event->handle.head + etm->written++, byte);
		return;
	}
	etm->payload[etm->payload_size++] = byte;
	if (etm->payload_size == FRAME_PAYLOAD)
		flush_frame(event);
}

void sim_etm_emit(struct sim_event *event, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		put(event, bytes[i]);
}

static void put_address(struct sim_event *event, uint8_t packet, uint64_t address)
{
	put(event, packet);
	put(event, address >> 2 & ADDRESS_LOW_MASK);
	put(event, address >> ADDRESS_SECOND_SHIFT & ADDRESS_LOW_MASK);
	for (size_t i = 2; i < sizeof(address); i++)
		put(event, (uint8_t)(address >> i * BYTE_BITS));
	if (packet == PACKET_ADDRESS_WITH_CONTEXT)
		put(event, CONTEXT_USER_A64);
}

static void put_sync(struct sim_event *event)
{
	static const uint8_t sync[] = { [ASYNC_ZEROS] = PACKET_ASYNC_END, PACKET_TRACE_INFO, 1, 0 };
	struct etm *etm = event->state;

	sim_etm_emit(event, sync, sizeof(sync));
	etm->needs_sync = false;
	etm->since_sync = 0;
}

static void pad(struct sim_event *event, uint64_t size)
{
	for (uint64_t i = 0; i < size; i++)
		sim_store(event, event->handle.head + i, PACKET_IGNORE);
	sim_output_skip(event, size);
}

/* Errata 2139208 and 2253138, or 2119858 and 2224489: the same cores have both. */
static bool has_errata(const struct sim_event *event)
{
	return sim_machine.cpus_with_errata >> event->cpu & 1;
}

static uint64_t end_of_lap(const struct sim_event *event)
{
	return event->handle.head - event->handle.head % event->aux_size + event->aux_size;
}

/* __trbe_normal_offset(): it writes from an aligned place up to the end of a page. 0 if full. */
static uint64_t room_before_tail(struct sim_event *event)
{
	uint64_t alignment = has_errata(event) ? SIM_PAGE_SIZE : TRBE_ALIGNMENT;

	pad(event, MIN(-event->handle.head % alignment, event->handle.size));

	uint64_t head = event->handle.head;
	uint64_t tail = head + event->handle.size;
	uint64_t limit = MIN(end_of_lap(event), tail - tail % SIM_PAGE_SIZE);
	if (event->handle.wakeup >= head && event->handle.wakeup < tail)
		limit = MIN(limit, roundup(event->handle.wakeup, SIM_PAGE_SIZE));
	if (limit > head)
		return limit - head;
	pad(event, event->handle.size);
	return 0;
}

/* compute_trbe_buffer_limit(): in overwrite mode, nothing aligns the head. */
static uint64_t find_trbe_room(struct sim_event *event)
{
	uint64_t least = TRBE_LEAST_ROOM + (has_errata(event) ? SIM_PAGE_SIZE : 0);
	uint64_t room;

	if (event->overwrites)
		return end_of_lap(event) - event->handle.head;
	while ((room = room_before_tail(event)) && room < least)
		pad(event, room);
	return room;
}

/* trbe_apply_work_around_before_enable() */
static bool work_around_errata(struct sim_event *event)
{
	struct etm *etm = event->state;

	if (event->handle.head % SIM_PAGE_SIZE || etm->room <= TRBE_SKIPPED_BYTES + SIM_PAGE_SIZE) {
		sim_machine.warnings++;
		return false;
	}
	etm->room -= SIM_PAGE_SIZE;
	while (etm->written < TRBE_SKIPPED_BYTES)
		sim_store(event, event->handle.head + etm->written++, PACKET_IGNORE);
	return true;
}

/* __arm_trbe_enable() */
static bool connect_trbe(struct sim_event *event)
{
	struct etm *etm = event->state;

	event->handle.flags |= FLAG_FORMAT_RAW;
	etm->room = find_trbe_room(event);
	return etm->room && (!has_errata(event) || work_around_errata(event));
}

/* tmc_enable_etr_sink_perf() */
static bool connect_etr(struct sim_event *event)
{
	if (etr_user && etr_user->owner != event->owner)
		return false;
	if (etr_user)
		etr_guests++;
	else
		etr_user = event;
	return true;
}

static void etm_start(struct sim_event *event)
{
	struct etm *etm = event->state;
	unsigned cpu_bit = 1U << event->cpu;

	if (!sim_output_begin(event))
		return;
	etm->written = 0;
	etm->needs_sync = true;
	etm->is_connected = false;
	if (sim_machine.unreachable_cpus & cpu_bit)
		return;
	etm->is_connected = has_trbe() ? connect_trbe(event) : connect_etr(event);
	if (!etm->is_connected) {
		event->handle.flags |= PERF_AUX_FLAG_TRUNCATED;
		sim_output_end(event, 0);
		return;
	}
	if (!(etm->announced_cpus & cpu_bit) && !sim_machine.has_fixed_trace_ids)
		sim_report_trace_id(event, trace_id(event->cpu) |
						   (uint64_t)SINK_ID << HW_ID_SINK_SHIFT |
						   (uint64_t)1 << HW_ID_MINOR_SHIFT);
	etm->announced_cpus |= cpu_bit;
}

/* tmc_update_etr_buffer(): the newest trace is kept, behind a barrier if some was lost. */
static uint64_t copy_from_etr(struct sim_event *event)
{
	static const uint8_t barrier[] = { 0xff, 0xff, 0xff, 0x7f };
	struct etm *etm = event->state;
	uint64_t size = MIN(etm->written, etm->etr_size);
	bool lost = etm->written >= etm->etr_size;
	bool has_barrier = sim_machine.sink != SIM_SMB;

	/* smb_update_buffer() drops what exceeds the handle's size, which is then 0. */
	if (event->overwrites && sim_machine.sink == SIM_SMB)
		return 0;
	if (!event->overwrites && size > event->handle.size) {
		size = event->handle.size - event->handle.size % FRAME_SIZE;
		lost = true;
	}
	for (uint64_t i = 0; i < size; i++) {
		uint8_t byte = etm->etr_buffer[(etm->written - size + i) % etm->etr_size];

		sim_store(event, event->handle.head + i,
			  lost && has_barrier && i < FRAME_SIZE ? barrier[i % sizeof(barrier)]
								: byte);
	}
	if (lost && !event->overwrites)
		event->handle.flags |= PERF_AUX_FLAG_TRUNCATED;
	return size;
}

static bool etm_wants_interrupt(struct sim_event *event)
{
	const struct etm *etm = event->state;

	return etm->is_connected && has_trbe() && etm->written == etm->room;
}

static void etm_stop(struct sim_event *event)
{
	struct etm *etm = event->state;
	uint64_t size = etm->written;

	if (etm->is_connected && !has_trbe()) {
		flush_frame(event);
		/* Only the last user to stop gets any trace. */
		if (etr_guests) {
			etr_guests--;
			size = 0;
		} else {
			size = copy_from_etr(event);
			etr_user = NULL;
		}
	}
	if (etm_wants_interrupt(event))
		event->handle.flags |= PERF_AUX_FLAG_COLLISION;
	if (event->overwrites)
		event->handle.head += size;
	sim_output_end(event, size);
}

static void etm_enter(struct sim_event *event, uint64_t pc)
{
	if (((struct etm *)event->state)->needs_sync)
		put_sync(event);
	put(event, PACKET_TRACE_ON);
	put_address(event, PACKET_ADDRESS_WITH_CONTEXT, pc);
}

static void etm_leave(struct sim_event *event, uint64_t pc, bool by_syscall)
{
	put(event, PACKET_EXCEPTION);
	put(event, (by_syscall ? EXCEPTION_CALL : EXCEPTION_IRQ) << 1 | 1);
	put_address(event, PACKET_ADDRESS, pc);
}

static void etm_execute(struct sim_event *event, const struct sim_insn *insn, uint64_t next)
{
	if (insn->kind == SIM_PLAIN)
		return;
	put(event, PACKET_ATOM | sim_is_taken(insn, next));
	if (insn->kind == SIM_INDIRECT)
		put_address(event, PACKET_ADDRESS, next);
	if (((struct etm *)event->state)->since_sync >= SYNC_PERIOD) {
		put_sync(event);
		put_address(event, PACKET_ADDRESS_WITH_CONTEXT, next);
	}
}

const struct sim_driver sim_etm_driver = {
	.state_size = sizeof(struct etm),
	.accepts_ring = etm_accepts_ring,
	.release = etm_release,
	.start = etm_start,
	.stop = etm_stop,
	.enter_user_space = etm_enter,
	.leave_user_space = etm_leave,
	.execute = etm_execute,
	.wants_interrupt = etm_wants_interrupt,
};
