/*
 * Pages in bulk. To make, map and free a huge page costs a tenth as much as its 512 small ones, or
 * nearly as much if a virtual machine must first get it from its host. What only saves time may
 * fail unnoticed, and page faults then do the work.
 */
#ifndef BACKTRAIL_TRANSLATE_CODEGEN_PAGES_H
#define BACKTRAIL_TRANSLATE_CODEGEN_PAGES_H

#include "replay/base/vector.h"

#define HUGE_PAGE_SIZE (2 * MIB)

/* With this much of it in use, a huge page pays. */
#define WORTH_A_HUGE_PAGE (HUGE_PAGE_SIZE / 2)

/* As mmap() without an address, but a large mapping lies so that it can have huge pages. */
void *map_pages(size_t size, int flags, int fd, uint64_t offset);

/*
 * Private memory, or NULL. Much of it comes from outside the heap: there, huge pages would later be
 * filled with small things and never given back. free_pages() takes the same SIZE.
 */
void *allocate_pages(size_t size);
void *allocate_small_pages(size_t size);
void free_pages(void *bytes, size_t size);

/* Has the pages from START on made in one call, which is cheaper than a fault for each. */
void populate_pages(void *start, size_t size);

/* For the main thread. Until then, and under some seccomp filters, the next does nothing. */
void allow_huge_shared_pages(void);

/* Makes the huge page that holds AT, if it lies wholly in the SIZE shared bytes from START on. */
void make_huge_page(void *start, size_t size, void *at);

#endif
