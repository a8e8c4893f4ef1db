#include "replay/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "replay/base/util.h"

static const struct bkt_error no_memory = {
	.code = BKT_ERROR_NO_MEMORY,
	.message = "out of memory",
};

struct bkt_error *error_no_memory(void)
{
	return (struct bkt_error *)&no_memory;
}

__attribute__((format(printf, 4, 0))) static struct bkt_error *
compose(enum bkt_error_code code, int errnum, const char *cause, const char *format, va_list args)
{
	AUTO_FREE char *text = NULL;
	if (vasprintf(&text, format, args) < 0) {
		text = NULL;
		return error_no_memory();
	}

	size_t size = strlen(text) + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
	struct bkt_error *error = malloc(sizeof(*error) + size);
	if (!error)
		return error_no_memory();

	char *message = (char *)(error + 1);
	snprintf(message, size, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
	*error = (struct bkt_error){ .code = code, .errnum = errnum, .message = message };
	return error;
}

struct bkt_error *error_new(enum bkt_error_code code, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	struct bkt_error *error = compose(code, 0, NULL, format, args);
	va_end(args);
	return error;
}

struct bkt_error *error_system(int errnum, const char *format, ...)
{
	enum {
		REASON_SIZE = 128
	};
	char buffer[REASON_SIZE];
	const char *reason = strerror_r(errnum, buffer, sizeof(buffer));

	va_list args;
	va_start(args, format);
	struct bkt_error *error = compose(BKT_ERROR_SYSTEM, errnum, reason, format, args);
	va_end(args);
	return error;
}

struct bkt_error *error_wrap(struct bkt_error *cause, const char *format, ...)
{
	if (!cause)
		return NULL;

	va_list args;
	va_start(args, format);
	struct bkt_error *error = compose(cause->code, cause->errnum, cause->message, format, args);
	va_end(args);
	error_free(cause);
	return error;
}

void error_free(struct bkt_error *error)
{
	if (error != &no_memory)
		free(error);
}

bool error_is_absence(const struct bkt_error *error)
{
	return error->errnum == ENOENT || error->errnum == ENOTDIR || error->errnum == ENAMETOOLONG;
}
