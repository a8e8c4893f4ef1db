/*
 * A little of everything, in few instructions and without a C library: calls, a tail call, an
 * inlined call, a signal handler and a crash. Build with -O1 -foptimize-sibling-calls -nostdlib.
 */
#include <signal.h>
#include <sys/syscall.h>

#define KEEP __attribute__((noipa))
#define SA_RESTORER 0x04000000

static volatile int total;

static inline __attribute__((always_inline)) long call_kernel(long number, long a, long b)
{
	register long mask_size __asm__("r10") = 8;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(0), "r"(mask_size)
			 : "rcx", "r11", "memory");
	return number;
}

KEEP static void leaf(int x)
{
	total += x;
}

KEEP static void relay(int x)
{
	leaf(x + 1);
}

KEEP static void on_signal(int signal)
{
	total++;
}

KEEP static void restore(void)
{
	call_kernel(SYS_rt_sigreturn, 0, 0);
}

KEEP static void fault(volatile int *pointer)
{
	*pointer = total;
}

KEEP void _start(void)
{
	long action[] = { (long)on_signal, SA_RESTORER, (long)restore, 0 };

	call_kernel(SYS_rt_sigaction, SIGUSR1, (long)action);
	for (int i = 0; i < 3; i++)
		relay(i);
	call_kernel(SYS_kill, call_kernel(SYS_getpid, 0, 0), SIGUSR1);
	fault(0);
	total = 0;
}
