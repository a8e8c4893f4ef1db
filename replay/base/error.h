/* The one error type. A function that can fail returns NULL, or an error that the caller owns. */
#ifndef BACKTRAIL_BASE_ERROR_H
#define BACKTRAIL_BASE_ERROR_H

#include <stdbool.h>
#include <stddef.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum bkt_error_code {
	BKT_ERROR_NO_MEMORY = 1,
	BKT_ERROR_SYSTEM,      /* A system call failed. */
	BKT_ERROR_INVALID,     /* The caller asked for something that makes no sense. */
	BKT_ERROR_BAD_DATA,    /* A file or trace is damaged, or past a limit. */
	BKT_ERROR_UNSUPPORTED, /* Not on this machine, or not in this build. */
	BKT_ERROR_NOT_FOUND,
	BKT_ERROR_INTERRUPTED,
};

struct bkt_error {
	enum bkt_error_code code;
	int errnum; /* For BKT_ERROR_SYSTEM. */
	const char *message;
};

__attribute__((returns_nonnull)) struct bkt_error *error_no_memory(void);

__attribute__((returns_nonnull))
PRINTF_LIKE(2) struct bkt_error *error_new(enum bkt_error_code code, const char *format, ...);

/* "MESSAGE: strerror(ERRNUM)". */
__attribute__((returns_nonnull))
PRINTF_LIKE(2) struct bkt_error *error_system(int errnum, const char *format, ...);

/* "CONTEXT: CAUSE". Takes CAUSE over; NULL stays NULL. */
PRINTF_LIKE(2) struct bkt_error *error_wrap(struct bkt_error *cause, const char *format, ...);

void error_free(struct bkt_error *error);

/* Whether ERROR says that there is no file of some name, and not that one cannot be read. */
bool error_is_absence(const struct bkt_error *error);

/* For work that must go on after a failure: keeps the earlier error, and frees the other. */
static inline struct bkt_error *error_first(struct bkt_error *earlier, struct bkt_error *later)
{
	if (!earlier)
		return later;
	error_free(later);
	return earlier;
}

/* Returns from the calling function if CALL fails. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct bkt_error *failure_ = (call);                                               \
		if (failure_)                                                                      \
			return failure_;                                                           \
	} while (0)

#endif
