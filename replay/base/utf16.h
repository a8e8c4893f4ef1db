/* Text that Windows tools have saved as UTF-16, with a byte-order mark. PATH is for messages. */
#ifndef BACKTRAIL_BASE_UTF16_H
#define BACKTRAIL_BASE_UTF16_H

#include <stdio.h>

#include "replay/base/error.h"

/* If *TEXT is such text, frees it and gives the same in UTF-8. Both have a NUL after SIZE bytes. */
MUST_CHECK struct bkt_error *utf16_convert(const char *path, char **text, size_t *size);

/* A stream to read in place of FILE, which the caller closes; or NULL if FILE will do as it is. */
MUST_CHECK struct bkt_error *utf16_convert_stream(FILE *file, const char *path, FILE **ret);

#endif
