/* Writes with instructions after which, while values are recorded, translated code has work left.
 */
#include "../guest/check.h"

int main(void)
{
	int *counter = mmap((void *)0x10000000, PAGE, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	char copy[64];

	CHECK(counter != MAP_FAILED);
	if (fork() == 0)
		_exit(0);
	CHECK(wait(NULL) > 0);
	getppid();
	__atomic_fetch_add(counter, 5, __ATOMIC_SEQ_CST);
	__asm__ volatile("fnstenv (%0)" : : "r"(counter + 4) : "memory");
	CHECK(((volatile int *)counter)[32] == 0);

	size_t size = sizeof(copy);
	void *to = copy;
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(counter), "+c"(size) : : "memory");
	return 0;
}
