/* Ends with what its writable function returns the second time, after a debugger has changed it. */
#include "check.h"

uint8_t *page;

void __attribute__((noinline)) before_write(void)
{
	__asm__ volatile("");
}

int main(void)
{
	page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	write_function(page, 0);
	CHECK(call(page) == 0);
	before_write();
	return call(page);
}
