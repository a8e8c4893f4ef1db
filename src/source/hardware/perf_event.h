/* A perf event of one thread, and its ring of records. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_PERF_EVENT_H
#define BACKTRAIL_SOURCE_HARDWARE_PERF_EVENT_H

#include "replay/base/reader.h"
#include "src/source/hardware/perf_calls.h"

/* All zeros is a closed one. */
struct perf_event {
	struct perf_event_mmap_page *page;
	size_t mapped_size;
	int fd;
};

struct perf_event_record {
	uint32_t type;
	uint16_t misc;
	struct reader body;
};

typedef struct bkt_error *perf_record_handler(void *context, struct perf_event_record *record);

/* What every event of ours asks for: user space only, and not that of a virtual machine. */
struct perf_event_attr perf_event_attributes(uint32_t type, uint64_t config);

/* RECORD_PAGES is a power of two. An error names its cause and the remedy. */
MUST_CHECK struct bkt_error *perf_event_init(struct perf_event *event,
					     const struct perf_event_attr *attr, pid_t tid,
					     size_t record_pages);
void perf_event_deinit(struct perf_event *event);

/* For a mapping of SIZE bytes that failed with ERRNUM. */
struct bkt_error *perf_explain_mapping(int errnum, size_t size);

/*
 * Takes the new records, in order. Where the ring was full, HANDLE gets a PERF_RECORD_LOST, perhaps
 * an empty one: the kernel writes its own only before the next record, which may never come.
 */
MUST_CHECK struct bkt_error *perf_event_read(struct perf_event *event, perf_record_handler *handle,
					     void *context);

/* Makes the epoll set POLL_FD readable at each of the event's wake-ups. */
MUST_CHECK struct bkt_error *perf_event_watch(const struct perf_event *event, int poll_fd);

#endif
