/* The names of the flags and commands that system calls take. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_CONSTANTS_H
#define BACKTRAIL_TARGET_SYSCALLS_CONSTANTS_H

#include <stdio.h>

#include "src/target/syscalls/signature.h"

/* "O_RDONLY|O_CLOEXEC", with a number for what has no name. KIND is one of the named kinds. */
void write_constants(FILE *stream, enum argument_kind kind, uint32_t value);

#endif
