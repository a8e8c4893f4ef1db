/* Code that changes with no system call: writable, mapped twice, or patching its next instruction.
 */
#include "check.h"

int main(void)
{
	/* mov [rip + 1], dil; mov eax, 0; ret */
	static const uint8_t patches_itself[] = { 0x40, 0x88, 0x3d, 1, 0, 0,   0,
						  0xb8, 0,    0,    0, 0, 0xc3 };
	uint8_t *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	int fd = memfd_create("code", 0);

	CHECK(ftruncate(fd, PAGE) == 0);
	void *to_write = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *to_run = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);

	/* A direct jump, to reach the function through a link too. */
	memcpy(page + 64, "\xeb\xbe", 2);
	memcpy(page + 128, patches_itself, sizeof(patches_itself));
	for (int value = 1; value <= 4; value++) {
		write_function(page, value);
		CHECK(call(page + 64) == value && call(page) == value);
		write_function(to_write, value);
		CHECK(call(to_run) == value);
		CHECK(((int (*)(int))(page + 128))(value) == value);
	}
	return 0;
}
