/* The address that comes with a fault is the program's own, however the thread is stopped. */
#include "check.h"

extern char divides[], divided[];

static void on_fault(int signal, siginfo_t *info, void *context)
{
	CHECK(info->si_addr == divides && registers_in(context)[REG_RIP] == (greg_t)divides);
	registers_in(context)[REG_RIP] = (greg_t)divided;
}

int main(int argc, char **argv)
{
	handle(SIGFPE, on_fault, 0);
	for (long turns = count_from(argc, argv, 2); turns > 0; turns--)
		__asm__ volatile("nop; divides: div %0; divided:" : : "r"(0) : "rax", "rdx");
	return 0;
}
