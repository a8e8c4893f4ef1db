/* The columns of the table of system calls that say what each writes. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/capability.h>
#include <mqueue.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/utsname.h>
#include <time.h>
#ifdef __x86_64__
#include <asm/ldt.h>
#endif

#include "src/syscall/outputs_rule.h"

/* The C library's has a much larger mask. */
struct kernel_sigaction {
	uint64_t handler;
	uint64_t flags;
	uint64_t restorer;
	uint64_t mask;
};

#define SYSCALL_ROW(number, name, flags, predict, ...) [number] = RULE(__VA_ARGS__),

static const struct syscall_rule rows[] = {
#include "src/syscall/rows/all.h"
};

static const struct syscall_rule unknown = RULE(UNKNOWN);

const struct syscall_rule *syscall_row(long number)
{
	return (unsigned long)number < sizeof(rows) / sizeof(rows[0]) ? &rows[number] : &unknown;
}

const struct syscall_rule *syscall_find_command(const struct command_rule *table, size_t count,
						uint32_t command)
{
	for (size_t i = 0; i < count; i++) {
		if (table[i].command == command)
			return &table[i].rule;
	}
	return &unknown;
}
