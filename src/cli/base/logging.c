#include "src/cli/base/logging.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "replay/base/clock.h"
#include "replay/base/log.h"
#include "replay/base/text.h"
#include "replay/base/util.h"

static const char *const topic_names[LOG_TOPIC_COUNT] = {
	[LOG_PTRACE] = "ptrace", [LOG_TRANSLATE] = "translate", [LOG_REMOTE] = "remote",
	[LOG_DECODE] = "decode", [LOG_REPLAY] = "replay",
};

unsigned log_topics;
static int64_t started_ns;

static struct bkt_error *turn_on(const char *name)
{
	for (size_t topic = 0; topic < LOG_TOPIC_COUNT; topic++) {
		if (strcasecmp(name, topic_names[topic]) == 0) {
			log_topics |= 1U << topic;
			return NULL;
		}
	}
	return error_new(BKT_ERROR_INVALID,
			 "BACKTRAIL_LOG has no topic '%s'; it has ptrace, translate, remote, "
			 "decode and replay",
			 name);
}

struct bkt_error *logging_init(void)
{
	const char *wanted = getenv("BACKTRAIL_LOG");
	if (!wanted)
		return NULL;

	AUTO_FREE char *copy = strdup(wanted);
	if (!copy)
		return error_no_memory();
	started_ns = monotonic_ns();

	char *rest = copy;
	for (char *name; (name = strsep(&rest, ", "));) {
		if (*name)
			TRY(turn_on(name));
	}
	return NULL;
}

void log_write(enum log_topic topic, const char *format, ...)
{
	int saved_errno = errno;
	char *message;
	va_list args;

	va_start(args, format);
	int length = vasprintf(&message, format, args);
	va_end(args);
	if (length >= 0) {
		AUTO_FREE char *escaped = text_escape(TEXT_TERMINAL, message);
		double seconds = (double)(monotonic_ns() - started_ns) / NS_PER_SECOND;

		/* One write, so that the lines of several threads do not mix. */
		dprintf(STDERR_FILENO, "[%.6f %s] %s\n", seconds, topic_names[topic],
			escaped ?: "");
		free(message);
	}
	errno = saved_errno;
}
