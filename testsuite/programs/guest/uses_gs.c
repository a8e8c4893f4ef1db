#include "check.h"

#include <asm/prctl.h>

int main(void)
{
	long own[] = { 1, 2 };
	long value = 0;

	CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, own) == 0);
	__asm__ volatile("mov %%gs:8, %0; movq $5, %%gs:0" : "=r"(value) : : "memory");
	CHECK(value == 2 && own[0] == 5);
	CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &value) == 0 && value == (long)own);
	return 0;
}
