/* The live sources, and what the user can set about recording. */
#ifndef BACKTRAIL_SOURCE_SETTINGS_H
#define BACKTRAIL_SOURCE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "replay/format/open.h"
#include "src/translate/tuning.h"

enum {
	MAX_SOURCES = 8,
	SINK_NAME_SIZE = 64,
};

struct source_info {
	const char *name;   /* As in `record btrace NAME`. */
	const char *format; /* For `info record`. */
	uint64_t default_buffer_size;
};

enum overflow_mode {
	OVERFLOW_RESTART,
	OVERFLOW_DRAIN,
};

/* Whose errata the Intel PT decoder works around. */
enum cpu_choice {
	CPU_AUTO, /* This machine's. */
	CPU_NONE,
	CPU_GIVEN,
};

#define FACT_CPU_LEVEL "cpu level"

/* The most that a program is told that the processor can do. */
enum cpu_level {
	CPU_LEVEL_HOST,
	CPU_LEVEL_V2,
	CPU_LEVEL_V3,
};

/* As the psABI calls it. LEVEL is not the host's. */
static inline const char *cpu_level_name(enum cpu_level level)
{
	return level == CPU_LEVEL_V2 ? "x86-64-v2" : "x86-64-v3";
}

/* Whether a full recording schedules threads so as to bring out races. */
struct chaos_settings {
	bool is_on;
	bool has_seed; /* Otherwise each recording draws its own. */
	uint64_t seed;
};

struct record_settings {
	uint64_t buffer_sizes[MAX_SOURCES]; /* By source index. */
	enum overflow_mode on_overflow;
	bool announce_overflow;
	uint64_t insn_number_max;   /* 0 for no limit. */
	bool records_values;        /* For the next recording: `record full`. Only `soft` can. */
	bool values_may_begin_late; /* Rather than keep the process waiting for its first copy. */
	bool holds_window;          /* Of values: nothing is dropped, as it is being saved. */
	bool stop_at_limit;
	bool is_child;            /* Of a job, which may have many. */
	bool never_steps_all;     /* Ends the recording rather than fall back on single-stepping. */
	uint64_t memory_limit;    /* 0 for no limit. */
	uint64_t soft_cache_size; /* Of translated code. */
	enum soft_tuning soft_tuning;
	struct chaos_settings chaos;
	enum cpu_level cpu_level; /* For a full recording that begins with the program. */
	enum cpu_choice cpu_choice;
	struct cpu_model cpu;          /* For CPU_GIVEN. */
	char etm_sink[SINK_NAME_SIZE]; /* Empty for the kernel's choice. */
	struct raw_log *raw_log;       /* Gets a copy of hardware trace, or is NULL. */

	/*
	 * Whether anybody will look at the recording of a process that ends with WAIT_STATUS. If
	 * not, its trace is never decoded, and its history ends in a gap. NULL means always.
	 */
	bool (*is_worth_keeping)(void *context, int wait_status);
	void *keeping_context;
};

void record_settings_init(struct record_settings *settings);

uint64_t chaos_new_seed(void);

/* Sources, best first. */
size_t source_count(void);
const struct source_info *source_info_at(size_t index);

/* The index of the source called NAME, or -1. */
int source_index(const char *name);

#endif
