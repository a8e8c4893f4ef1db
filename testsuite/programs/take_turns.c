/* Two threads hand over to each other at one system call, and count in one variable. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROUNDS 6

static int pipes[2][2];
static int count;

static __attribute__((noinline)) void wait_for_byte(long fd)
{
	long result = SYS_read;
	char byte;

	__asm__ volatile("last_of_turn: syscall; first_of_turn: incl %1"
			 : "+a"(result), "+m"(count)
			 : "D"(fd), "S"(&byte), "d"(1L)
			 : "rcx", "r11", "memory");
}

static void *play(void *argument)
{
	long own = (long)argument;

	for (int round = 0; round < ROUNDS; round++) {
		wait_for_byte(pipes[own][0]);
		if (write(pipes[!own][1], "", 1) < 0)
			_exit(1);
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	if (pipe(pipes[0]) < 0 || pipe(pipes[1]) < 0 || write(pipes[1][1], "", 1) < 0)
		return 1;
	pthread_create(&other, NULL, play, (void *)1);
	play(0);
	return pthread_join(other, NULL);
}
