/* handler_returns [ROUNDS]: whatever a handler does to its frame, the return from it obeys that. */
#include "check.h"

#define CARRY_FLAG 0x1
#define TRAP_FLAG 0x100
#define UD2_SIZE 2

static char alternate_stack[64 * 1024];
static ucontext_t *volatile last_frame;
static volatile greg_t last_pc;
static volatile int repeats;
static volatile int traps;

static void note_frame(int signal, siginfo_t *info, void *context)
{
	last_frame = context;
	last_pc = registers_in(context)[REG_RIP];
}

/* The next signal is pending as this returns, so it comes before any instruction has run. */
static void raise_again(int signal, siginfo_t *info, void *context)
{
	CHECK(!repeats || registers_in(context)[REG_RIP] == last_pc);
	note_frame(signal, info, context);
	if (++repeats < 3)
		raise(signal);
}

static void edit_registers(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = registers_in(context);

	registers[REG_RIP] += UD2_SIZE;
	registers[REG_RCX]++;
	registers[REG_R11]++;
	registers[REG_EFL] |= CARRY_FLAG;
	sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGWINCH);
}

static void toggle_trap_flag(int signal, siginfo_t *info, void *context)
{
	registers_in(context)[REG_EFL] ^= TRAP_FLAG;
	traps += signal == SIGTRAP;
}

static void shrink_alternate_stack(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_stack.ss_size -= PAGE;
}

static void check_edited_registers(void)
{
	register long r11 __asm__("r11") = 11;
	long rcx = 3;
	char carry;
	sigset_t mask;

	__asm__ volatile("clc; ud2; setc %2" : "+r"(r11), "+c"(rcx), "=q"(carry) : : "cc");
	CHECK(r11 == 12 && rcx == 4 && carry);
	sigemptyset(&mask);
	CHECK(sigprocmask(SIG_SETMASK, &mask, &mask) == 0 && sigismember(&mask, SIGWINCH));
}

static size_t run_round(void)
{
	stack_t stack = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };

	CHECK(sigaltstack(&stack, NULL) == 0);
	raise(SIGUSR1);
	CHECK(registers_in(last_frame)[REG_RIP] == last_pc);
	repeats = 0;
	raise(SIGUSR2);
	CHECK(repeats == 3);
	check_edited_registers();
	traps = 0;
	raise(SIGHUP);
	CHECK(traps == 1);

	/* Kernels differ in what they make of this. */
	raise(SIGTERM);
	CHECK(sigaltstack(NULL, &stack) == 0);
	return stack.ss_size;
}

int main(int argc, char **argv)
{
	size_t size = 0;

	handle(SIGUSR1, note_frame, SA_ONSTACK);
	handle(SIGUSR2, raise_again, 0);
	handle(SIGILL, edit_registers, 0);
	handle(SIGHUP, toggle_trap_flag, 0);
	handle(SIGTRAP, toggle_trap_flag, 0);
	handle(SIGTERM, shrink_alternate_stack, SA_ONSTACK);
	for (long round = count_from(argc, argv, 3); round > 0; round--)
		size += run_round();
	printf("%zu\n", size);
	return 0;
}
