/* Asks for seccomp filters that the kernel refuses, as libseccomp does to see what it has. */
#include "check.h"

#include <linux/seccomp.h>

int main(int argc, char **argv)
{
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) < 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0);
	for (volatile long turns = count_from(argc, argv, 1); turns > 0; turns--)
		continue;
	return 0;
}
