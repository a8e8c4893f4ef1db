/* More mappings of code than the runtime has room to list. Each is gone once it is unmapped. */
#include "check.h"

#define COUNT 270

static sigjmp_buf faulted;

static void on_fault(int signal, siginfo_t *info, void *context)
{
	siglongjmp(faulted, 1);
}

static int is_gone(void *code)
{
	if (sigsetjmp(faulted, 1))
		return 1;
	call(code);
	return 0;
}

int main(void)
{
	uint8_t *pages = mmap(NULL, 2 * COUNT * PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	handle(SIGSEGV, on_fault, 0);
	for (int i = 0; i < COUNT; i++) {
		write_function(pages + 2 * i * PAGE, 1);
		CHECK(mprotect(pages + 2 * i * PAGE, PAGE, PROT_READ | PROT_EXEC) == 0);
	}
	for (int i = 0; i < COUNT; i += 13) {
		uint8_t *code = pages + 2 * i * PAGE;

		CHECK(!is_gone(code));
		if (i % 3 == 0)
			CHECK(munmap(code, 1) == 0);
		else if (i % 3 == 1)
			CHECK(mprotect(code - PAGE, PAGE + 1, PROT_READ) == 0);
		else
			map_page(code, PROT_READ);
		CHECK(is_gone(code));
	}
	return 0;
}
