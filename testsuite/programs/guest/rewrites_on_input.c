/* Prints what its writable function returns. Each digit of its input is the next such value. */
#include "check.h"

int main(void)
{
	uint8_t *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);

	for (char byte = '0'; byte;) {
		if (byte >= '0' && byte <= '9')
			write_function(page, byte - '0');
		byte = '0' + call(page);
		CHECK(write(STDOUT_FILENO, &byte, 1) == 1);
		if (read(STDIN_FILENO, &byte, 1) != 1)
			byte = 0;
	}
	return 0;
}
