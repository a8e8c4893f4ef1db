/* Each child forks the next, with no exec in between, and the last one crashes. */
#include <sys/wait.h>
#include <unistd.h>

#define DEPTH 20

int main(void)
{
	for (int i = 0; i < DEPTH; i++) {
		if (fork())
			return wait(NULL) < 0;
	}
	__builtin_trap();
}
