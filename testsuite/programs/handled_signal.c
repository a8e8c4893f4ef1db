/* Is interrupted by signals in its own code. Without arguments, it crashes after three. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* More than the tracer would put off looking up, if it took them for different ones. */
#define MANY 5000

static void handle(int signal)
{
}

static void __attribute__((noinline)) interrupt(long pid)
{
	long number = SYS_kill;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(pid), "S"(SIGUSR1)
			 : "rcx", "r11", "memory");
}

int main(int argc, char **argv)
{
	signal(SIGUSR1, handle);
	for (int i = 0; i < (argc == 1 ? 3 : MANY); i++)
		interrupt(getpid());
	if (argc == 1)
		__builtin_trap();
	return 0;
}
