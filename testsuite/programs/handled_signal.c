/* Is interrupted by three signals in its own code. Without arguments it then crashes. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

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
	for (int i = 0; i < 3; i++)
		interrupt(getpid());
	if (argc == 1)
		__builtin_trap();
	return 0;
}
