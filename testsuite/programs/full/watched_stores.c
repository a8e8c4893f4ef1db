/* Writes with instructions after which, while values are recorded, translated code has work left.
 */
#include "../guest/check.h"

int main(void)
{
	int *counter = mmap((void *)0x10000000, PAGE, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

	CHECK(counter != MAP_FAILED);
	if (fork() == 0)
		_exit(0);
	CHECK(wait(NULL) > 0);
	getppid();
	__atomic_fetch_add(counter, 5, __ATOMIC_SEQ_CST);
	__asm__ volatile("fnstenv (%0)" : : "r"(counter + 4) : "memory");
	return 0;
}
