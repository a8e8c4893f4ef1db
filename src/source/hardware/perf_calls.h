/* All that the hardware sources ask of the kernel. Tests replace this file's functions. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_PERF_CALLS_H
#define BACKTRAIL_SOURCE_HARDWARE_PERF_CALLS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

/* Reads the number in the file NAME of PMU's directory. False if there is none. */
bool perf_read_number(const char *pmu, const char *name, int base, uint64_t *ret);

/* An event that follows thread TID, or with 0 the calling one. -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, pid_t tid);
void perf_close(int fd);

/* NULL with errno set. */
void *perf_map(int fd, size_t size, uint64_t offset, bool writable);
void perf_unmap(void *address, size_t size);

/* Turning an event off makes its driver publish all that it holds, before this returns. */
void perf_switch(int fd, bool on);

#endif
