/* A fault in a restartable sequence reaches its handler, which sees the sequence aborted. */
#include "check.h"

#include <sys/rseq.h>

extern char aborted[];

static void on_fault(int signal, siginfo_t *info, void *context)
{
	CHECK(registers_in(context)[REG_RIP] == (greg_t)aborted && !info->si_addr);
	_exit(0);
}

int main(void)
{
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);

	if (!__rseq_size)
		return 0;
	handle(SIGSEGV, on_fault, 0);
	__asm__ volatile(".pushsection .data; .balign 32\n"
			 "3: .long 0, 0; .quad 1f, 2f - 1f, aborted\n"
			 ".popsection\n"
			 "0: lea 3b(%%rip), %%rax; mov %%rax, %0\n"
			 "1: nop; movl $0, 0\n"
			 "2: ud2; .long %c1\n"
			 "aborted: jmp 0b"
			 : "=m"(area->rseq_cs)
			 : "i"(RSEQ_SIG)
			 : "rax");
	return 1;
}
