/*
 * Logging for BACKTRAIL_LOG=TOPIC,... The program supplies the two symbols below. The library has
 * neither, so that it prints nothing and keeps no state.
 */
#ifndef BACKTRAIL_BASE_LOG_H
#define BACKTRAIL_BASE_LOG_H

#include "replay/base/error.h"

enum log_topic {
	LOG_PTRACE,
	LOG_TRANSLATE,
	LOG_REMOTE,
	LOG_DECODE,
	LOG_REPLAY,
	LOG_TOPIC_COUNT,
};

#define PROGRAM_ONLY __attribute__((weak, visibility("hidden")))

PROGRAM_ONLY extern unsigned log_topics; /* A bit for each topic that is on. */
PROGRAM_ONLY PRINTF_LIKE(2) void log_write(enum log_topic topic, const char *format, ...);

/* The arguments are evaluated only if TOPIC is on. Any thread may log. */
#define LOG(topic, ...)                                                                            \
	do {                                                                                       \
		if (__builtin_expect(&log_topics && (log_topics >> (topic)&1), 0))                 \
			log_write(topic, __VA_ARGS__);                                             \
	} while (0)

#endif
