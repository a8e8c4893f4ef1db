/* What every unit test includes. */
#ifndef BACKTRAIL_TESTS_UNIT_H
#define BACKTRAIL_TESTS_UNIT_H

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "replay/base/error.h"
#include "replay/base/util.h"

#define assert_ok(call) check_ok((call), __FILE__, __LINE__)

/* CALL fails with CODE, and TEXT is part of the message. */
#define assert_fails(call, code, text) check_fails((call), (code), (text), __FILE__, __LINE__)

/* cmocka jumps out of a failed test, but does not tell the compiler. */
static inline _Noreturn void fail_at(const char *file, int line, const char *message)
{
	print_error("%s\n", message);
	_fail(file, line);
	abort();
}

static inline void check_ok(struct bkt_error *error, const char *file, int line)
{
	if (error)
		fail_at(file, line, error->message);
}

static inline void check_fails(struct bkt_error *error, enum bkt_error_code code, const char *text,
			       const char *file, int line)
{
	if (!error)
		fail_at(file, line, "the call did not fail");
	if (error->code != code || !strstr(error->message, text))
		fail_at(file, line, error->message);
	error_free(error);
}

#endif
