/*
 * For `doctor --report`: all that goes into one thread's raw trace, so that it can be decoded again
 * elsewhere. doc/sources.md has the format. A failure to write shows in ferror().
 */
#ifndef BACKTRAIL_SOURCE_HARDWARE_RAW_LOG_H
#define BACKTRAIL_SOURCE_HARDWARE_RAW_LOG_H

#include <stdio.h>

#include "src/source/hardware/pmu.h"

struct raw_log {
	FILE *events;
	FILE *bytes;
};

/* Both do nothing unless the settings have a log. FORMAT gives JSON members, each after a comma. */
PRINTF_LIKE(3)
void raw_log_event(const struct pmu_session *session, const char *name, const char *format, ...);

void raw_log_bytes(const struct pmu_session *session, const uint8_t *bytes, size_t size,
		   bool follows_on, const struct fragment_label *label);

#endif
