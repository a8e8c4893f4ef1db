/* Records a small built-in program, so that one source can be compared with another. */
#ifndef BACKTRAIL_TARGET_DOCTOR_SELF_TEST_H
#define BACKTRAIL_TARGET_DOCTOR_SELF_TEST_H

#include "src/target/doctor/report.h"
#include "src/target/target.h"

struct self_test {
	const char *source;
	enum overflow_mode on_overflow;
	uint64_t buffer_size;
	bool may_overflow;     /* A run also sets it, if it gets a smaller ring than it asks for. */
	bool may_have_gaps;    /* Hardware can outrun the reader of a small ring. */
	struct report *report; /* Gets the trace of a hardware source, or is NULL. */
	bool has_overflowed;   /* A result. */
};

/* As `set record btrace on-overflow` names it. */
static inline const char *self_test_mode(const struct self_test *test)
{
	return test->on_overflow == OVERFLOW_DRAIN ? "drain" : "restart";
}

bool self_test_uses_hardware(const char *source);

/* For the choice of a default source. False if it cannot be kept. */
bool self_test_remember(const char *hardware_source, bool has_passed);

/* Lists the address of each instruction, and 0 for each gap. */
MUST_CHECK struct bkt_error *self_test_run(struct self_test *test, u64_vector *ret);

/*
 * Whether RECORDED is TRUTH, less what is lost to any overflow and gaps that the test allows. If
 * not, *AT is a bad index.
 */
bool self_test_agrees(const struct self_test *test, const u64_vector *recorded,
		      const u64_vector *truth, size_t *at);

/* Yama's kernel.yama.ptrace_scope, or 0. Above 0, only root may attach to any process. */
uint64_t self_test_ptrace_scope(void);

#endif
