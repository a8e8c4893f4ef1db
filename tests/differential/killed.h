/* A thread that is killed cannot be stepped out of the cache. This tries that at each stop. */
#ifndef BACKTRAIL_TESTS_DIFFERENTIAL_KILLED_H
#define BACKTRAIL_TESTS_DIFFERENTIAL_KILLED_H

#include <stdbool.h>
#include <sys/user.h>

/* What the tracer would have shown had the last stop been a kill. False if it would not know. */
bool killed_take_registers(struct user_regs_struct *ret);

#endif
