/* What Intel PT cannot show plainly: code that changes, and laps of a loop without a branch. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	NOP = 0x90,
	MOVE_TO_EAX = 0xb8,
	RET = 0xc3
};

static unsigned char *map(int protection)
{
	return mmap(NULL, 3 * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Each version has an instruction that crosses into the next page. */
static void *generate(void *unused)
{
	unsigned char *code = map(PROT_READ | PROT_WRITE | PROT_EXEC) + PAGE - 4;

	for (int version = 0; version < 4; version++) {
		memset(code, NOP, 16);
		code[version] = MOVE_TO_EAX;
		code[8 + version] = RET;
		((int (*)(void))code)();
	}
	return unused;
}

static void leave(int number)
{
	_exit(0);
}

int main(void)
{
	volatile unsigned char *next = map(PROT_READ | PROT_WRITE);
	pthread_t thread;

	pthread_create(&thread, NULL, generate, NULL);
	pthread_join(thread, NULL);
	signal(SIGSEGV, leave);
	mprotect((void *)(next + 2 * PAGE), PAGE, PROT_NONE);
	for (;; next += 100)
		*next = 1;
}
