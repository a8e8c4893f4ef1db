/* Small macros that every file may use. */
#ifndef BACKTRAIL_BASE_UTIL_H
#define BACKTRAIL_BASE_UTIL_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* ALIGNMENT is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

/* For sorting: negative, zero or positive. */
static inline int compare_numbers(uint64_t left, uint64_t right)
{
	return (left > right) - (left < right);
}

#define CLEANUP(function) __attribute__((cleanup(function), unused))
#define AUTO_FREE CLEANUP(free_at_exit)
#define AUTO_CLOSE CLEANUP(close_at_exit)
#define AUTO_FCLOSE CLEANUP(fclose_at_exit)

/* Moves a pointer out of a variable that has a cleanup. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__auto_type taken_ = (pointer);                                                    \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

static inline void free_at_exit(void *variable)
{
	free(*(void **)variable);
}

static inline void close_at_exit(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void fclose_at_exit(FILE **file)
{
	if (*file)
		fclose(*file);
}

#endif
