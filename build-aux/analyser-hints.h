/*
 * For clang-tidy only. Its analyser ignores returns_nonnull, and so follows paths on which making
 * an error counts as success.
 */
#include "replay/base/error.h"
#include "replay/base/reader.h"

static inline struct bkt_error *known_error(struct bkt_error *error)
{
	if (!error)
		__builtin_unreachable();
	return error;
}

#define error_no_memory() known_error(error_no_memory())
#define error_new(...) known_error(error_new(__VA_ARGS__))
#define error_system(...) known_error(error_system(__VA_ARGS__))
#define reader_error(...) known_error(reader_error(__VA_ARGS__))
#define error_wrap(cause, ...)                                                                     \
	({                                                                                         \
		struct bkt_error *cause_ = (cause);                                                \
		cause_ ? known_error(error_wrap(cause_, __VA_ARGS__)) : NULL;                      \
	})
