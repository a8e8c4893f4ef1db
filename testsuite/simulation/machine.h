/*
 * A simulated machine with trace hardware: the kernel's perf core, its drivers for PT, BTS and
 * CoreSight, and the hardware behind them. It shares no code with backtrail. Its user says what
 * each thread executes, and stands between it and the system calls.
 */
#ifndef BACKTRAIL_SIMULATION_MACHINE_H
#define BACKTRAIL_SIMULATION_MACHINE_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	SIM_CPUS = 4,
	SIM_ATTRIBUTE_SIZE = 32,
};

enum sim_sink {
	SIM_NO_SINK,
	SIM_ETR,
	SIM_TRBE,
	SIM_SMB, /* Like an ETR, but with no barriers and no overwrite mode. */
};

struct sim_machine {
	bool has_pt;
	bool has_bts;
	bool has_etm;
	enum sim_sink sink;
	size_t etr_size;           /* Of its own buffer; 0 for that of the ring. */
	bool has_fixed_trace_ids;  /* As old kernels do. */
	unsigned unreachable_cpus; /* A bit for each that has no path to the sink. */
	unsigned cpus_with_errata; /* The same, for a TRBE like that of a Neoverse N2. */
	bool disables_promptly;    /* After a loss, as newer kernels than 6.12 do. */
	bool is_mute;              /* The PMUs open, and write nothing. */
	bool is_faulty;            /* They leave out indirect branches. */
	int open_errno;
	size_t lockable_pages; /* 0 for no limit. */
	unsigned warnings;     /* How often a driver has hit a WARN_ON(). */
	/* Gets every byte of trace that reaches a ring. */
	void (*tap)(const uint8_t *bytes, size_t size);
};

extern struct sim_machine sim_machine;

/* Forgets the events that a test which failed has left open. */
void sim_reboot(void);

/* The kernel's side. Functions that can fail set errno. */

/* The text of a file under /sys/bus/event_source/devices. */
bool sim_attribute(const char *name, char text[SIM_ATTRIBUTE_SIZE]);

bool sim_has_type(uint32_t type);
bool sim_owns(int fd);
int sim_open(const struct perf_event_attr *attr, pid_t tid);
void sim_close(int fd);
void *sim_map(int fd, size_t size, uint64_t offset, bool writable);
bool sim_unmap(void *address);
void sim_switch(int fd, bool on);

/* The processor's side. All do nothing for a thread without an event. */

enum sim_kind {
	SIM_PLAIN,
	SIM_CONDITIONAL,
	SIM_DIRECT,
	SIM_INDIRECT,
	SIM_BARRIER, /* Arm's ISB, which is traced like a branch. */
	SIM_SYSCALL,
};

struct sim_insn {
	uint64_t address;
	uint8_t size;
	enum sim_kind kind;
};

/* Whether TID has an event, and its owner has not turned that off. */
bool sim_follows(pid_t tid);

/* TID executes INSN, with NEXT to follow. It is scheduled in first, if need be. */
void sim_execute(pid_t tid, const struct sim_insn *insn, uint64_t next);

/* TID, which is in the kernel, runs a virtual machine whose user space executes INSN. */
void sim_execute_in_guest(pid_t tid, const struct sim_insn *insn, uint64_t next);

/* An interrupt, a fault or a trap takes it into the kernel, with PC yet to run. */
void sim_interrupt(pid_t tid, uint64_t pc);

/* TID, which is in the kernel, is scheduled out. It will come back on CPU. */
void sim_schedule_out(pid_t tid, unsigned cpu);

/* For a thread that follows itself: it has run a little. */
void sim_run_briefly(pid_t tid);

/* Bytes that TID's trace unit writes as they are, to replay a real capture. */
void sim_emit(pid_t tid, const uint8_t *bytes, size_t size);

#endif
