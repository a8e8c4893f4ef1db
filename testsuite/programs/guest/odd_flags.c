/* Runs with alignment checks on, as Java does to tell processors apart, and with its own traps. */
#include "check.h"

static volatile int traps;

static void on_trap(int signal, siginfo_t *info, void *context)
{
	traps++;
}

#define WITH_FLAG(flag, code)                                                                      \
	__asm__ volatile("sub $128, %rsp; pushf; orl $" #flag ", (%rsp); popf\n" code "\n"         \
			 "pushf; andl $~" #flag ", (%rsp); popf; add $128, %rsp")

int main(void)
{
	uint8_t *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	static void *volatile unaligned;

	unaligned = page + 1;
	write_function(unaligned, 1);
	__asm__ volatile("mov %0, %%rsi" : : "r"(unaligned) : "rsi");
	WITH_FLAG(0x40000, "call *%rsi");

	handle(SIGTRAP, on_trap, 0);
	__asm__ volatile("int3");
	CHECK(traps == 1);
	WITH_FLAG(0x100, "nop; nop");
	CHECK(traps == 6);
	__asm__ volatile(".byte 0xf1"); /* int1 */
	CHECK(traps == 7);
	return 0;
}
