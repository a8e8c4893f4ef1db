/* Returns that do not simply go back to the latest call, and what a return leaves behind. */
#include "check.h"

#define TURNS 3

/* Both calls return to addresses with the same low byte, so each return meets the other's pad. */
long same_low_byte(void);
__asm__(".balign 256\n"
	"same_low_byte: call 1f; inc %rax; ret\n"
	".balign 256\n"
	"1: call 2f; add $10, %rax; ret\n"
	"2: mov $100, %eax; ret\n");

/* The callee moves its return address by 256 bytes. */
long returns_elsewhere(void);
__asm__("returns_elsewhere: call 2f\n"
	"1: mov $1, %eax; ret\n"
	".org 1b + 256, 0xcc\n"
	"mov $2, %eax; ret\n"
	"2: addq $256, (%rsp); ret\n");

/* The difference between the return address and the word under the stack pointer afterwards. */
long word_left_behind(void);
__asm__("word_left_behind: call 2f\n"
	"1: lea 1b(%rip), %rax; sub -8(%rsp), %rax; ret\n"
	"2: ret\n");

/* Makes a return that no call has gone before, with STACK as its stack. */
extern const char after_return[];
long return_on(const void *stack);
__asm__("return_on: xchg %rdi, %rsp; ret\n"
	"after_return: mov -8(%rsp), %rax; mov %rdi, %rsp; ret\n");

int main(void)
{
	const void **writable = map_page(NULL, PROT_READ | PROT_WRITE);
	const void **read_only = map_page(NULL, PROT_READ | PROT_WRITE);

	*writable = *read_only = after_return;
	CHECK(mprotect(read_only, sizeof(*read_only), PROT_READ) == 0);
	for (int turn = 0; turn < TURNS; turn++) {
		CHECK(same_low_byte() == 111);
		CHECK(returns_elsewhere() == 2);
		CHECK(word_left_behind() == 0);
		CHECK(return_on(writable) == (long)after_return);
		CHECK(return_on(read_only) == (long)after_return);
	}
	return 0;
}
