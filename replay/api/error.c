/* The public interface to errors. */
#include "replay/base/error.h"

#include <errno.h>

#include "replay/api/backtrail.h"

const char *bkt_error_message(const struct bkt_error *error)
{
	return error->message;
}

int bkt_error_number(const struct bkt_error *error)
{
	static const int numbers[] = {
		[BKT_ERROR_NO_MEMORY] = ENOMEM,    [BKT_ERROR_SYSTEM] = EIO,
		[BKT_ERROR_INVALID] = EINVAL,      [BKT_ERROR_BAD_DATA] = EBADMSG,
		[BKT_ERROR_UNSUPPORTED] = ENOTSUP, [BKT_ERROR_NOT_FOUND] = ENOENT,
		[BKT_ERROR_INTERRUPTED] = EINTR,
	};

	return error->errnum ?: numbers[error->code];
}

void bkt_error_free(struct bkt_error *error)
{
	error_free(error);
}
