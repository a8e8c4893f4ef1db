/* A handler sees the program's own PC and registers, on its alternate stack, and may edit them. */
#include "check.h"

extern char faulting[], repaired[];
static char alternate[16 * PAGE];

static void on_fault(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = registers_in(context);

	CHECK((char *)&signal > alternate && (char *)&signal < alternate + sizeof(alternate));
	CHECK(registers[REG_RIP] == (greg_t)faulting);
	CHECK(registers[REG_R11] == 11 && registers[REG_RCX] == 12);
	CHECK(registers[REG_EFL] & 1);
	registers[REG_RIP] = (greg_t)repaired;
	registers[REG_R11] = 42;
}

static void on_illegal(int signal, siginfo_t *info, void *context)
{
	CHECK(info->si_addr == (void *)registers_in(context)[REG_RIP]);
	CHECK(memcmp(info->si_addr, "\x0f\x0b", 2) == 0);
	registers_in(context)[REG_RIP] += 2;
}

int main(void)
{
	stack_t stack = { .ss_sp = alternate, .ss_size = sizeof(alternate) };
	long result;

	CHECK(sigaltstack(&stack, NULL) == 0);
	handle(SIGSEGV, on_fault, SA_ONSTACK);
	handle(SIGILL, on_illegal, 0);
	__asm__ volatile("mov $11, %%r11; mov $12, %%rcx; stc\n"
			 "faulting: call *0\n"
			 "repaired: ud2; mov %%r11, %0"
			 : "=r"(result)
			 :
			 : "r11", "rcx", "memory");
	CHECK(result == 42);
	return 0;
}
