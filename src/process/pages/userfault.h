/* Write protection of another process's pages, by userfaultfd. It ends with our descriptor. */
#ifndef BACKTRAIL_PROCESS_PAGES_USERFAULT_H
#define BACKTRAIL_PROCESS_PAGES_USERFAULT_H

#include <linux/userfaultfd.h>

#include "src/process/pages/pagemap.h"
#include "src/process/process.h"

/* Newer than the headers that we may be built with. */
enum {
	FEATURE_PROTECTS_UNPOPULATED = 1 << 13,
	FEATURE_PROTECTS_ASYNCHRONOUSLY = 1 << 15,
};

/* TASK is stopped, and makes the calls userfaultfd and close for us. -1 if that fails. */
int userfault_open(struct task *task, int flags, uint64_t features);

bool userfault_register(int fd, struct page_range range);
void userfault_unregister(int fd, struct page_range range);

/* The threads that wait to write to RANGE try again. */
void userfault_wake(int fd, struct page_range range);

/* RANGE is registered. Lifting the protection wakes the threads that wait to write there. */
bool userfault_protect(int fd, struct page_range range, bool on);

#endif
