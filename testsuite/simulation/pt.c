/* Intel PT with a table of output pages: arch/x86/events/intel/pt.c, and the packets of the SDM. */
#include <sys/param.h>

#include "testsuite/simulation/driver.h"

enum {
	SYNC_PERIOD = 2048,
	SYNC_PAIRS = 8,
	FLUSH_ALIGNMENT = 8,
	MAX_SHORT_TNT = 6,
	BYTE_BITS = 8,

	PACKET_PAD = 0x00,
	PACKET_EXTENDED = 0x02,
	PACKET_PSB = 0x82,
	PACKET_PSBEND = 0x23,
	PACKET_MODE = 0x99,
	MODE_64_BIT = 0x01,
	PACKET_TIP = 0x0d,
	PACKET_TIP_PGE = 0x11,
	PACKET_TIP_PGD = 0x01,
	PACKET_FUP = 0x1d,
	IP_FORM_SHIFT = 5,
	WHOLE_IP_FORM = 3,
};

struct pt {
	uint64_t position; /* Counts on, though the hardware knows only the offset. */
	uint64_t stop;
	uint64_t interrupt;
	bool has_begun;
	uint64_t since_sync;
	uint64_t last_ip; /* 0 if the next one is to be written whole. */
	unsigned branches;
	unsigned branch_count;
};

static void put(struct sim_event *event, uint8_t byte)
{
	struct pt *pt = event->state;

	pt->since_sync++;
	if (pt->position < pt->stop)
		sim_store(event, pt->position++, byte);
}

static void flush_branches(struct sim_event *event)
{
	struct pt *pt = event->state;

	if (pt->branch_count)
		put(event, (uint8_t)((1U << pt->branch_count | pt->branches) << 1));
	pt->branches = 0;
	pt->branch_count = 0;
}

/* Form N carries the low 2 N bytes. */
static void put_ip(struct sim_event *event, uint8_t packet, uint64_t ip)
{
	struct pt *pt = event->state;
	unsigned form = pt->last_ip ? 1 : WHOLE_IP_FORM;

	while (form < WHOLE_IP_FORM && (ip ^ pt->last_ip) >> 2 * form * BYTE_BITS)
		form++;
	flush_branches(event);
	put(event, packet | form << IP_FORM_SHIFT);
	for (unsigned i = 0; i < 2 * form; i++)
		put(event, (uint8_t)(ip >> i * BYTE_BITS));
	pt->last_ip = ip;
}

static void put_mode(struct sim_event *event)
{
	put(event, PACKET_MODE);
	put(event, MODE_64_BIT);
}

/* IP is 0 in the kernel. */
static void put_sync(struct sim_event *event, uint64_t ip)
{
	struct pt *pt = event->state;

	flush_branches(event);
	pt->since_sync = 0;
	pt->last_ip = 0;
	for (unsigned i = 0; i < SYNC_PAIRS; i++) {
		put(event, PACKET_EXTENDED);
		put(event, PACKET_PSB);
	}
	if (ip) {
		put_mode(event);
		put_ip(event, PACKET_FUP, ip);
	}
	put(event, PACKET_EXTENDED);
	put(event, PACKET_PSBEND);
}

/* rb_alloc_aux() takes blocks of the watermark's size, and each becomes an output region. */
static uint64_t region_size(const struct sim_event *event)
{
	uint64_t size = SIM_PAGE_SIZE;

	while (size < sim_watermark(event) && size < event->aux_size)
		size *= 2;
	return size;
}

/* A marker goes on the region before the one that holds PAGE. Returns where it is next met. */
static uint64_t marker_before(const struct sim_event *event, uint64_t page)
{
	uint64_t place = page * SIM_PAGE_SIZE / region_size(event) * region_size(event);

	return event->handle.head + 1 + (place - event->handle.head - 1) % event->aux_size;
}

/*
 * pt_buffer_reset_markers(). It counts one page too few if the tail is nearer to the start of its
 * page than the head is. If that page is in the head's region, output stops a lap too late.
 */
static bool set_markers(struct sim_event *event)
{
	struct pt *pt = event->state;
	uint64_t head = event->handle.head;
	uint64_t room = event->handle.size;
	uint64_t stop_page = head / SIM_PAGE_SIZE + room / SIM_PAGE_SIZE;

	if (head % region_size(event) + room + 1 < region_size(event))
		return false;
	stop_page += (head + room + 1) % SIM_PAGE_SIZE == 0;
	pt->stop = marker_before(event, stop_page);
	pt->interrupt =
		marker_before(event, MIN(stop_page - 1, event->handle.wakeup / SIM_PAGE_SIZE));
	pt->interrupt = MIN(pt->interrupt, pt->stop);
	return true;
}

static void pt_start(struct sim_event *event)
{
	struct pt *pt = event->state;

	if (!sim_output_begin(event))
		return;
	pt->position = event->handle.head;
	pt->stop = UINT64_MAX;
	pt->interrupt = UINT64_MAX;
	if (!event->overwrites && !set_markers(event)) {
		event->handle.flags |= PERF_AUX_FLAG_TRUNCATED;
		sim_output_end(event, 0);
		return;
	}
	/* Newer processors write no PSB when tracing is turned on again, unless one is due. */
	pt->last_ip = 0;
	if (!pt->has_begun || pt->since_sync >= SYNC_PERIOD)
		put_sync(event, 0);
	pt->has_begun = true;
}

static void pt_stop(struct sim_event *event)
{
	struct pt *pt = event->state;

	flush_branches(event);
	while (pt->position % FLUSH_ALIGNMENT)
		put(event, PACKET_PAD);
	if (pt->position == pt->stop)
		event->handle.flags |= PERF_AUX_FLAG_TRUNCATED;
	if (!event->overwrites) {
		sim_output_end(event, pt->position - event->handle.head);
		return;
	}
	event->handle.head = pt->position % event->aux_size;
	sim_output_end(event, event->aux_size);
}

static void pt_enter(struct sim_event *event, uint64_t pc)
{
	put_mode(event);
	put_ip(event, PACKET_TIP_PGE, pc);
}

static void pt_leave(struct sim_event *event, uint64_t pc, bool by_syscall)
{
	flush_branches(event);
	if (!by_syscall)
		put_ip(event, PACKET_FUP, pc);
	put(event, PACKET_TIP_PGD);
}

static void pt_execute(struct sim_event *event, const struct sim_insn *insn, uint64_t next)
{
	struct pt *pt = event->state;

	if (insn->kind == SIM_CONDITIONAL) {
		pt->branches = pt->branches << 1 | sim_is_taken(insn, next);
		if (++pt->branch_count == MAX_SHORT_TNT)
			flush_branches(event);
	}
	if (insn->kind == SIM_INDIRECT)
		put_ip(event, PACKET_TIP, next);
	if (pt->since_sync >= SYNC_PERIOD && next)
		put_sync(event, next);
}

static bool pt_wants_interrupt(struct sim_event *event)
{
	const struct pt *pt = event->state;

	return pt->position >= pt->interrupt;
}

const struct sim_driver sim_pt_driver = {
	.state_size = sizeof(struct pt),
	.start = pt_start,
	.stop = pt_stop,
	.enter_user_space = pt_enter,
	.leave_user_space = pt_leave,
	.execute = pt_execute,
	.wants_interrupt = pt_wants_interrupt,
};
