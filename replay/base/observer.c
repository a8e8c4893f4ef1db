#include "replay/base/observer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void observer_notice(const struct observer *observer, const char *format, ...)
{
	if (!observer || !observer->notice)
		return;

	char *message;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&message, format, args);
	va_end(args);
	if (length < 0)
		return;
	observer->notice(observer->context, message);
	free(message);
}

struct bkt_error *observer_progress(const struct observer *observer, const char *activity,
				    uint64_t done, uint64_t total)
{
	if (!observer || !observer->progress)
		return NULL;
	if (observer->progress(observer->context, activity, done, total))
		return NULL;
	return error_new(BKT_ERROR_INTERRUPTED, "Interrupted.");
}
