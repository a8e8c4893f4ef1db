/* The JSON file that describes a trace bundle of LLDB. Members that we do not know are skipped. */
#ifndef BACKTRAIL_FORMAT_BUNDLE_DESCRIPTION_H
#define BACKTRAIL_FORMAT_BUNDLE_DESCRIPTION_H

#include "replay/base/vector.h"

struct json_object;

struct bundle_module {
	int32_t pid;
	const char *system_path;
	const char *file; /* These two may be NULL. */
	const char *uuid;
	uint64_t load_address;
};

struct bundle_thread {
	int32_t pid;
	int32_t tid;
	const char *trace; /* NULL if the trace is per CPU. */
};

struct bundle_cpu {
	int32_t id;
	const char *trace;
	const char *switches;
};

/* The strings belong to ROOT. Paths are absolute, or relative to the file's directory. */
struct bundle_description {
	struct json_object *root;
	bool is_intel; /* Or else the processor is not known. */
	uint64_t family;
	uint64_t model;
	uint64_t stepping;
	uint64_t time_multiplier; /* 0 if times are not known. */
	uint64_t time_shift;
	uint64_t time_zero;
	VECTOR(struct bundle_module) modules;
	VECTOR(struct bundle_thread) threads;
	VECTOR(struct bundle_cpu) cpus;
};

/* *RET starts as all zeros. The caller deinitialises it, after a failure too. */
MUST_CHECK struct bkt_error *bundle_description_read(const char *path,
						     struct bundle_description *ret);
void bundle_description_deinit(struct bundle_description *description);

#endif
