/* What the sources that use trace hardware have in common: everything but their PMU. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_HARDWARE_H
#define BACKTRAIL_SOURCE_HARDWARE_HARDWARE_H

#include "src/source/hardware/aux_ring.h"
#include "src/source/hardware/sideband.h"
#include "src/source/source.h"

struct hardware_thread {
	struct source_thread base;
	struct raw_trace raw;
	struct ring ring; /* Closed if the thread cannot be traced. */
	struct sideband sideband;
	bool is_running;
	bool missed_mappings;
	u64_vector handler_frames; /* The stack pointer on entry to each running signal handler. */
};

struct hardware_source {
	struct source base;
	struct pmu_session session;
	VECTOR(struct hardware_thread *) threads;
	struct space patches; /* Code that we have written to, and that its file no longer shows. */
	bool has_run;
	bool told_of_untraced;
};

struct bkt_error *hardware_open(struct source *source, struct task *task);
void hardware_close(struct source *source, struct task *task);
struct bkt_error *hardware_add_thread(struct source_thread *thread);
void hardware_remove_thread(struct source_thread *thread);
struct bkt_error *hardware_plan(struct source_thread *thread, uint64_t budget,
				enum source_plan *ret);
struct bkt_error *hardware_settled(struct source_thread *thread);
struct bkt_error *hardware_stepped(struct source_thread *thread, const struct run *insn);
struct bkt_error *hardware_mark(struct source_thread *thread, const struct mark *mark);
struct bkt_error *hardware_read(struct source_thread *thread);
void hardware_memory_changed(struct source *source, uint64_t address, uint64_t size);
struct bkt_error *hardware_exec(struct source *source);
struct bkt_error *hardware_service(struct source *source);

#define HARDWARE_SOURCE(source_name, format_name, source_pmu)                                      \
	{                                                                                          \
		.info = { source_name, format_name, DEFAULT_HARDWARE_BUFFER_SIZE },                \
		.source_size = sizeof(struct hardware_source),                                     \
		.thread_size = sizeof(struct hardware_thread), .pmu = (source_pmu),                \
		.open = hardware_open, .close = hardware_close, .add_thread = hardware_add_thread, \
		.remove_thread = hardware_remove_thread, .plan = hardware_plan,                    \
		.settled = hardware_settled, .stepped = hardware_stepped, .mark = hardware_mark,   \
		.read = hardware_read, .memory_changed = hardware_memory_changed,                  \
		.exec = hardware_exec, .service = hardware_service,                                \
	}

#endif
