/* Every kind of branch, a system call and a signal, without a C library. For 32 and 64 bits. */
#ifndef ROUNDS
#define ROUNDS 12
#endif

#define OWN_PAGE __attribute__((noinline, aligned(4096)))

#ifdef __x86_64__
enum {
	SYS_GETPID = 39,
	SYS_EXIT = 60,
	SYS_KILL = 62,
	SYS_SIGACTION = 13
};
#else
enum {
	SYS_GETPID = 20,
	SYS_EXIT = 1,
	SYS_KILL = 37,
	SYS_SIGACTION = 174
};
#endif

static volatile int total;

static long system_call(long number, long a, long b, long c, long d)
{
#ifdef __x86_64__
	register long fourth __asm__("r10") = d;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth)
			 : "rcx", "r11", "memory");
#else
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
#endif
	return number;
}

static int fibonacci(int n)
{
#ifdef OTHER_BUILD
	if (n == 3)
		return total & 3;
#endif
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static int twice(int n)
{
	return 2 * n;
}

#ifdef SIGNAL
void restore(void);
__asm__(".type restore, @function\n"
	"restore: mov $15, %eax; syscall\n"
	".size restore, . - restore");

static void handler(int number)
{
	total += twice(number);
}

static void raise_signal(void)
{
	enum {
		USR1 = 10,
		HAS_RESTORER = 0x4000000
	};
	long action[] = { (long)handler, HAS_RESTORER, (long)restore, 0 };

	system_call(SYS_SIGACTION, USR1, (long)action, 0, sizeof(long long));
	system_call(SYS_KILL, system_call(SYS_GETPID, 0, 0, 0, 0), USR1, 0, 0);
}
#endif

OWN_PAGE static int library(int n)
{
	for (int i = 0; i < n % 3; i++)
		total += i;
	return total;
}

void _start(void);

OWN_PAGE void _start(void)
{
	int (*const functions[])(int) = { fibonacci, twice, library };

	for (int round = 0; round < ROUNDS; round++) {
		total += functions[round % 3](round % 7);
		if (round % 2)
			system_call(SYS_GETPID, 0, 0, 0, 0);
	}
#ifdef SIGNAL
	raise_signal();
#endif
	system_call(SYS_EXIT, 0, 0, 0, 0);
}
