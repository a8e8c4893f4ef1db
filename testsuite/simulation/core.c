/* The perf core: kernel/events/core.c and ring_buffer.c. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "testsuite/simulation/driver.h"

enum {
	/* Above those of the real PMUs. */
	TYPE_PT = 1008,
	TYPE_BTS,
	TYPE_ETM,
	RECORD_AUX_OUTPUT_HW_ID = 21,
	FLAG_FORMAT_MASK = 0xff00,
	MAX_RECORD_WORDS = 8,
	BRIEF_RUN_ADDRESS = 0x10000,
	BRIEF_RUN_INSN_SIZE = 4,
	MULTIPLEXING_PERIOD = 8, /* In instructions. */
};

struct sim_machine sim_machine;
static struct sim_event *events;
static size_t locked_pages;

static int fail(int errnum)
{
	errno = errnum;
	return -1;
}

static const struct sim_driver *driver_of(uint32_t type)
{
	if (type == TYPE_PT && sim_machine.has_pt)
		return &sim_pt_driver;
	if (type == TYPE_BTS && sim_machine.has_bts)
		return &sim_bts_driver;
	return type == TYPE_ETM && sim_machine.has_etm ? &sim_etm_driver : NULL;
}

bool sim_has_type(uint32_t type)
{
	return driver_of(type) != NULL;
}

bool sim_attribute(const char *name, char text[SIM_ATTRIBUTE_SIZE])
{
	static const char *const type_files[] = { "intel_pt/type", "intel_bts/type",
						  "cs_etm/type" };
	static const char etm[] = "cs_etm/";

	for (uint32_t type = TYPE_PT; type <= TYPE_ETM; type++) {
		if (strcmp(name, type_files[type - TYPE_PT]) == 0 && sim_has_type(type))
			return snprintf(text, SIM_ATTRIBUTE_SIZE, "%u\n", type) > 0;
	}
	return sim_machine.has_etm && strncmp(name, etm, strlen(etm)) == 0 &&
	       sim_etm_attribute(name + strlen(etm), text);
}

static struct sim_event *by_fd(int fd)
{
	struct sim_event *event = events;

	while (event && event->fd != fd)
		event = event->next;
	return event;
}

static struct sim_event *by_tid(pid_t tid)
{
	struct sim_event *event = events;

	while (event && event->tid != tid)
		event = event->next;
	return event;
}

bool sim_owns(int fd)
{
	return fd >= 0 && by_fd(fd);
}

int sim_open(const struct perf_event_attr *attr, pid_t tid)
{
	tid = tid ?: gettid();
	if (sim_machine.open_errno)
		return fail(sim_machine.open_errno);
	if (!attr->exclude_kernel)
		return fail(EACCES);
	if (by_tid(tid))
		return fail(EBUSY);

	struct sim_event *event = malloc(sizeof(*event));
	if (!event)
		abort();
	*event = (struct sim_event){
		.driver = driver_of(attr->type),
		.attr = *attr,
		.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.tid = tid,
		.owner = gettid(),
		.is_wanted = !attr->disabled,
		.is_enabled = !attr->disabled,
		.state = calloc(1, driver_of(attr->type)->state_size),
		.next = events,
	};
	events = event;
	return event->fd;
}

/* event_sched_out() */
static void deschedule(struct sim_event *event)
{
	event->retry_delay = 0;
	if (!event->is_scheduled)
		return;
	if (event->is_tracing)
		event->driver->stop(event);
	event->is_scheduled = false;
	if (event->pending_disable)
		event->is_enabled = false;
	event->pending_disable = false;
}

/* An event lives as long as its file or either mapping does. */
static void free_if_unused(struct sim_event *event)
{
	struct sim_event **pointer = &events;

	if (event->fd >= 0 || event->page || event->aux)
		return;
	while (*pointer != event)
		pointer = &(*pointer)->next;
	*pointer = event->next;
	if (event->driver->release)
		event->driver->release(event);
	free(event->state);
	free(event);
}

void sim_close(int fd)
{
	struct sim_event *event = by_fd(fd);

	event->fd = -1;
	close(fd);
	free_if_unused(event);
}

static bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

static void *allocate(size_t size)
{
	size_t pages = size / SIM_PAGE_SIZE;

	if (sim_machine.lockable_pages && locked_pages + pages > sim_machine.lockable_pages) {
		errno = EPERM;
		return NULL;
	}
	locked_pages += pages;
	return calloc(1, size);
}

static void deallocate(void *address, size_t size)
{
	locked_pages -= size / SIM_PAGE_SIZE;
	free(address);
}

static void *map_aux(struct sim_event *event, size_t size, uint64_t offset, bool writable)
{
	const struct perf_event_mmap_page *page = event->page;

	errno = EINVAL;
	if (!page || event->aux || offset != page->aux_offset || size != page->aux_size ||
	    offset < event->page_mapping_size || !is_power_of_two(size / SIM_PAGE_SIZE))
		return NULL;
	event->aux_size = size;
	event->overwrites = !writable;
	event->aux = allocate(size);
	if (event->aux && event->driver->accepts_ring && !event->driver->accepts_ring(event)) {
		deallocate(event->aux, size);
		event->aux = NULL;
		errno = ENOMEM;
	}
	return event->aux;
}

void *sim_map(int fd, size_t size, uint64_t offset, bool writable)
{
	struct sim_event *event = by_fd(fd);
	size_t data_pages = size / SIM_PAGE_SIZE - 1;

	if (offset)
		return map_aux(event, size, offset, writable);
	errno = EINVAL;
	if (event->page || event->attr.inherit || (data_pages && !is_power_of_two(data_pages)))
		return NULL;
	event->page = allocate(size);
	if (!event->page)
		return NULL;
	event->page_mapping_size = size;
	event->page->data_offset = SIM_PAGE_SIZE;
	event->page->data_size = size - SIM_PAGE_SIZE;
	return event->page;
}

bool sim_unmap(void *address)
{
	struct sim_event *event = events;

	while (event && address != event->aux && address != event->page)
		event = event->next;
	if (!event || !address)
		return false;

	deschedule(event);
	if (address == event->aux) {
		deallocate(event->aux, event->aux_size);
		event->aux = NULL;
	} else {
		deallocate(event->page, event->page_mapping_size);
		event->page = NULL;
	}
	free_if_unused(event);
	return true;
}

/* Enabling does nothing to an event that counts as enabled, whatever its driver is doing. */
void sim_switch(int fd, bool on)
{
	struct sim_event *event = by_fd(fd);

	if (!on)
		deschedule(event);
	event->is_wanted = on;
	event->is_enabled = on;
}

void sim_reboot(void)
{
	for (; events; events = events->next)
		deschedule(events);
	locked_pages = 0;
}

static void wake_up(const struct sim_event *event)
{
	eventfd_write(event->fd, 1);
}

static void append(struct perf_event_mmap_page *page, const void *bytes, size_t size)
{
	uint8_t *data = (uint8_t *)page + page->data_offset;

	for (size_t i = 0; i < size; i++)
		memcpy(data + page->data_head++ % page->data_size, (const uint8_t *)bytes + i, 1);
}

static size_t record_size(const struct sim_event *event, size_t count)
{
	bool has_cpu = event->attr.sample_id_all && event->attr.sample_type & PERF_SAMPLE_CPU;

	return sizeof(struct perf_event_header) + (count + has_cpu) * sizeof(uint64_t);
}

static void append_record(struct sim_event *event, uint32_t type, const uint64_t *words,
			  size_t count)
{
	struct perf_event_header header = { type, 0, (uint16_t)record_size(event, count) };
	uint64_t body[MAX_RECORD_WORDS];

	memcpy(body, words, count * sizeof(*words));
	body[count] = event->cpu;
	append(event->page, &header, sizeof(header));
	append(event->page, body, header.size - sizeof(header));
}

static void write_record(struct sim_event *event, uint32_t type, const uint64_t *words,
			 size_t count)
{
	struct perf_event_mmap_page *page = event->page;
	uint64_t lost[] = { 0, event->lost_records };
	size_t size = record_size(event, count) + (event->lost_records ? record_size(event, 2) : 0);

	if (page->data_head - page->data_tail + size >= page->data_size) {
		event->lost_records++;
		return;
	}
	if (event->lost_records)
		append_record(event, PERF_RECORD_LOST, lost, 2);
	event->lost_records = 0;
	append_record(event, type, words, count);

	uint64_t mark = event->attr.watermark ? event->attr.wakeup_watermark : page->data_size / 2;
	if (page->data_head - event->data_wakeup > mark) {
		event->data_wakeup += mark;
		wake_up(event);
	}
}

void sim_report_trace_id(struct sim_event *event, uint64_t payload)
{
	write_record(event, RECORD_AUX_OUTPUT_HW_ID, &payload, 1);
}

uint64_t sim_watermark(const struct sim_event *event)
{
	return event->attr.aux_watermark ?: event->aux_size / 2;
}

/* Linux 6.12 stores the number of the CPU in this flag, so on CPU 0 it stays clear. */
static void ask_to_disable(struct sim_event *event)
{
	event->pending_disable = sim_machine.disables_promptly || event->cpu != 0;
}

bool sim_output_begin(struct sim_event *event)
{
	if (!event->aux || !event->page || sim_machine.is_mute)
		return false;

	uint64_t used = event->aux_head - event->page->aux_tail;
	memset(&event->handle, 0, sizeof(event->handle));
	event->handle.head = event->aux_head;
	if (!event->overwrites) {
		event->handle.wakeup = event->aux_wakeup + sim_watermark(event);
		event->handle.size = used < event->aux_size ? event->aux_size - used - 1 : 0;
		if (!event->handle.size) {
			ask_to_disable(event);
			wake_up(event);
			return false;
		}
	}
	event->is_tracing = true;
	return true;
}

static bool needs_wakeup(struct sim_event *event)
{
	if (event->overwrites || event->aux_head - event->aux_wakeup < sim_watermark(event))
		return false;
	event->aux_wakeup = event->aux_head - event->aux_head % sim_watermark(event);
	return true;
}

void sim_output_end(struct sim_event *event, uint64_t size)
{
	uint64_t flags = event->handle.flags | (event->overwrites ? PERF_AUX_FLAG_OVERWRITE : 0);
	uint64_t record[] = { event->overwrites ? event->handle.head : event->aux_head, size,
			      flags };

	event->aux_head = event->overwrites ? event->handle.head : event->aux_head + size;
	if (size || flags & ~(FLAG_FORMAT_MASK | PERF_AUX_FLAG_OVERWRITE))
		write_record(event, PERF_RECORD_AUX, record, sizeof(record) / sizeof(*record));
	event->page->aux_head = event->aux_head;
	if (flags & PERF_AUX_FLAG_TRUNCATED)
		ask_to_disable(event);
	if (needs_wakeup(event) || flags & PERF_AUX_FLAG_TRUNCATED)
		wake_up(event);
	event->is_tracing = false;
}

void sim_output_skip(struct sim_event *event, uint64_t size)
{
	event->aux_head += size;
	event->page->aux_head = event->aux_head;
	if (needs_wakeup(event)) {
		wake_up(event);
		event->handle.wakeup = event->aux_wakeup + sim_watermark(event);
	}
	event->handle.head = event->aux_head;
	event->handle.size -= size;
}

void sim_store(struct sim_event *event, uint64_t position, uint8_t byte)
{
	event->aux[position % event->aux_size] = byte;
	if (sim_machine.tap && event->tid != getpid())
		sim_machine.tap(&byte, 1);
}

bool sim_follows(pid_t tid)
{
	const struct sim_event *event = by_tid(tid);

	return event && event->is_wanted;
}

static void report_switch(struct sim_event *event)
{
	uint64_t nothing = 0;

	if (event->attr.context_switch && event->is_enabled && event->page)
		write_record(event, PERF_RECORD_SWITCH, &nothing, 0);
}

/* event_sched_in(): if the driver does not start, the event stays INACTIVE, and is tried again. */
static void schedule(struct sim_event *event)
{
	/* __perf_pending_disable(), which runs a little after the wake-up. */
	if (sim_machine.disables_promptly && event->pending_disable && event->is_scheduled &&
	    !event->is_tracing)
		deschedule(event);
	if (!event->is_enabled || event->is_scheduled)
		return;
	if (event->retry_delay && --event->retry_delay)
		return;
	event->is_in_user_space = false;
	event->driver->start(event);
	event->is_scheduled = event->is_tracing;
	event->retry_delay = event->is_scheduled ? 0 : MULTIPLEXING_PERIOD;
	report_switch(event);
}

/* Whether what the thread now does at PC is traced. */
static bool enter(struct sim_event *event, uint64_t pc)
{
	schedule(event);
	if (event->is_tracing && !event->is_in_user_space)
		event->driver->enter_user_space(event, pc);
	event->is_in_user_space = true;
	return event->is_tracing;
}

static void leave(struct sim_event *event, uint64_t pc, bool by_syscall)
{
	if (event->is_tracing)
		event->driver->leave_user_space(event, pc, by_syscall);
	event->is_in_user_space = false;
	if (event->is_tracing && event->driver->wants_interrupt(event)) {
		event->driver->stop(event);
		event->driver->start(event);
	}
}

void sim_execute(pid_t tid, const struct sim_insn *insn, uint64_t next)
{
	struct sim_event *event = by_tid(tid);

	if (!event || !enter(event, insn->address))
		return;
	if (insn->kind == SIM_SYSCALL) {
		leave(event, insn->address + insn->size, true);
		return;
	}
	if (!sim_machine.is_faulty || insn->kind != SIM_INDIRECT)
		event->driver->execute(event, insn, next);
	if (event->driver->wants_interrupt(event))
		leave(event, next, false);
}

/* Only CoreSight's driver heeds the attribute, in etm4x_allow_trace(). */
void sim_execute_in_guest(pid_t tid, const struct sim_insn *insn, uint64_t next)
{
	const struct sim_event *event = by_tid(tid);

	if (!event || (event->attr.exclude_guest && event->driver == &sim_etm_driver))
		return;
	sim_execute(tid, insn, next);
	sim_interrupt(tid, next);
}

void sim_interrupt(pid_t tid, uint64_t pc)
{
	struct sim_event *event = by_tid(tid);

	if (event && enter(event, pc))
		leave(event, pc, false);
}

void sim_schedule_out(pid_t tid, unsigned cpu)
{
	struct sim_event *event = by_tid(tid);

	if (!event)
		return;
	if (event->is_scheduled)
		report_switch(event);
	deschedule(event);
	event->cpu = cpu % SIM_CPUS;
}

void sim_run_briefly(pid_t tid)
{
	struct sim_insn loop = { BRIEF_RUN_ADDRESS, BRIEF_RUN_INSN_SIZE, SIM_CONDITIONAL };

	sim_execute(tid, &loop, loop.address);
	sim_interrupt(tid, loop.address);
}

void sim_emit(pid_t tid, const uint8_t *bytes, size_t size)
{
	struct sim_event *event = by_tid(tid);

	schedule(event);
	if (event->is_tracing)
		sim_etm_emit(event, bytes, size);
}
