/* Closes its /proc files to others, as programs that hold keys do, and then changes its code. */
#include "check.h"

#include <sys/prctl.h>

int main(void)
{
	void *page = map_page(NULL, PROT_READ | PROT_WRITE);

	write_function(page, 1);
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0 && call(page) == 1);
	CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
	CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	for (int value = 2; value <= 3; value++) {
		write_function(page, value);
		CHECK(call(page) == value);
	}
	return 0;
}
