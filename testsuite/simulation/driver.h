/* Between the simulated perf core and its drivers. Names follow kernel/events/ring_buffer.c. */
#ifndef BACKTRAIL_SIMULATION_DRIVER_H
#define BACKTRAIL_SIMULATION_DRIVER_H

#include "testsuite/simulation/machine.h"

enum {
	SIM_PAGE_SIZE = 4096
};

struct sim_event {
	const struct sim_driver *driver;
	struct perf_event_attr attr;
	int fd;
	pid_t tid;
	pid_t owner;
	unsigned cpu;
	bool is_wanted;       /* By its owner. */
	bool is_enabled;      /* Its state is INACTIVE or ACTIVE. */
	bool is_scheduled;    /* Its state is ACTIVE, even if the driver has stopped. */
	bool pending_disable; /* Only scheduling it out acts on this, or clears it. */
	unsigned retry_delay; /* Until a driver that would not start is asked again. */
	bool is_tracing;      /* A transaction is open. */
	bool is_in_user_space;

	struct perf_event_mmap_page *page;
	size_t page_mapping_size;
	uint64_t lost_records;
	uint64_t data_wakeup;

	uint8_t *aux;
	size_t aux_size;
	bool overwrites;
	uint64_t aux_head;
	uint64_t aux_wakeup;
	struct {
		uint64_t head;
		uint64_t size;
		uint64_t wakeup;
		uint64_t flags;
	} handle;

	void *state; /* The driver's, zeroed at first. */
	struct sim_event *next;
};

/* The last four are called only while a transaction is open. */
struct sim_driver {
	size_t state_size;
	bool (*accepts_ring)(struct sim_event *event); /* Optional. */
	void (*release)(struct sim_event *event);      /* Optional. */
	void (*start)(struct sim_event *event);
	void (*stop)(struct sim_event *event);
	void (*enter_user_space)(struct sim_event *event, uint64_t pc);
	void (*leave_user_space)(struct sim_event *event, uint64_t pc, bool by_syscall);
	void (*execute)(struct sim_event *event, const struct sim_insn *insn, uint64_t next);
	/* Whether the buffer raises an interrupt, which is handled as a stop and a start. */
	bool (*wants_interrupt)(struct sim_event *event);
};

extern const struct sim_driver sim_pt_driver;
extern const struct sim_driver sim_bts_driver;
extern const struct sim_driver sim_etm_driver;

/* After how many bytes of trace the reader is woken. */
uint64_t sim_watermark(const struct sim_event *event);

bool sim_output_begin(struct sim_event *event);
void sim_output_end(struct sim_event *event, uint64_t size);
void sim_output_skip(struct sim_event *event, uint64_t size);
void sim_report_trace_id(struct sim_event *event, uint64_t payload);

/* Writes a byte of trace at POSITION, which wraps. */
void sim_store(struct sim_event *event, uint64_t position, uint8_t byte);

bool sim_etm_attribute(const char *name, char text[SIM_ATTRIBUTE_SIZE]);
void sim_etm_emit(struct sim_event *event, const uint8_t *bytes, size_t size);

static inline bool sim_is_taken(const struct sim_insn *insn, uint64_t next)
{
	return insn->kind != SIM_CONDITIONAL || next != insn->address + insn->size;
}

#endif
