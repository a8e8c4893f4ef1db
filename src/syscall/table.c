/* The columns of the table of system calls that only the host needs. */
#include <sys/syscall.h>

#include "src/syscall/effects.h"

#define SYSCALL_ROW(number, name, flags, predict, ...) [number] = { name, flags, predict },

static const struct syscall_info table[SYSCALL_NUMBER_LIMIT] = {
#include "src/syscall/rows/all.h"
};

const struct syscall_info *syscall_info(long number)
{
	static const struct syscall_info unknown;

	return number >= 0 && number < SYSCALL_NUMBER_LIMIT ? &table[number] : &unknown;
}
