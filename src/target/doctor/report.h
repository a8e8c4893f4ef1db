/*
 * What `doctor --report` collects: enough to decode the hardware's trace on another machine, and
 * nothing about the user. doc/sources.md has the format.
 */
#ifndef BACKTRAIL_TARGET_DOCTOR_REPORT_H
#define BACKTRAIL_TARGET_DOCTOR_REPORT_H

#include "replay/base/writer.h"

/* All zeros is an empty one. A failure to add is remembered, and report_write() gives it. */
struct report {
	struct writer tar;
	struct bkt_error *error;
};

void report_deinit(struct report *report);

/* FORMAT gives the file's name. */
PRINTF_LIKE(4)
void report_add(struct report *report, const void *bytes, size_t size, const char *format, ...);

void report_add_addresses(struct report *report, const char *directory,
			  const u64_vector *addresses);

/* The kernel, the processor and the PMUs. */
void report_add_machine(struct report *report);

/* The pages of our own code that hold ADDRESSES. */
void report_add_code(struct report *report, const u64_vector *addresses);

MUST_CHECK struct bkt_error *report_write(struct report *report, int fd, const char *path);

#endif
