/* The threads that help the main one. */
#ifndef BACKTRAIL_BASE_HELPER_THREAD_H
#define BACKTRAIL_BASE_HELPER_THREAD_H

#include <pthread.h>
#include <stddef.h>

/* As pthread_create(), but the thread takes no signals. ATTRIBUTES may be NULL. */
int helper_thread_create(pthread_t *ret, const pthread_attr_t *attributes, void *(*run)(void *),
			 void *argument);

size_t usable_cores(void);

#endif
