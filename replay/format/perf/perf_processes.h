/* The code that each process of a perf.data had at each time. */
#ifndef BACKTRAIL_FORMAT_PERF_PERF_PROCESSES_H
#define BACKTRAIL_FORMAT_PERF_PERF_PROCESSES_H

#include "replay/decode/timeline.h"
#include "replay/format/perf/perf_index.h"

struct perf_process {
	u32_vector changes;   /* Its own and inherited mappings, and execs and births. */
	size_t program_start; /* The first of CHANGES since the last exec or birth. */
	u32_vector threads;   /* Those since the last exec, other than the leader. */

	/* These are made when trace of the process turns up. */
	struct timeline *timeline;
	VECTOR(struct perf_exec) execs;
	mapping_id program;
};

struct perf_processes {
	struct perf_data *data;
	VECTOR(struct perf_process) list; /* The first stands for the kernel. */
	struct hash_map index;            /* To one more than the index of the ID's last owner. */
	size_t inherited;
	struct space given; /* By --elf and --raw. */
};

/* ALL is zero at first, and needs its deinit after a failure too. */
MUST_CHECK struct bkt_error *perf_processes_init(struct perf_processes *all,
						 struct perf_data *data);
void perf_processes_deinit(struct perf_processes *all);

/* The last owner of PID, which is added if need be. The result lasts until another is added. */
MUST_CHECK struct bkt_error *perf_processes_find(struct perf_processes *all, int32_t pid,
						 struct perf_process **ret);

/* The next process with PID is another. */
void perf_processes_free_id(struct perf_processes *all, int32_t pid);

/* For each INDEX into the changes, in the order of time. */
MUST_CHECK struct bkt_error *perf_processes_apply(struct perf_processes *all, uint32_t index);

/* Once all changes are applied: the process with INDEX in the list, with its files found. */
MUST_CHECK struct bkt_error *perf_processes_load(struct perf_processes *all, uint32_t index,
						 struct perf_process **ret);

#endif
