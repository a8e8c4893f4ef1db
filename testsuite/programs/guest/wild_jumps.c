/* A wild branch faults where it would natively, even if its low bits are those of known code. */
#include "check.h"

extern char branch[];
static sigjmp_buf way_out;
static greg_t fault_pc, fault_sp, sp_before;

static void on_fault(int signal, siginfo_t *info, void *context)
{
	fault_pc = registers_in(context)[REG_RIP];
	fault_sp = registers_in(context)[REG_RSP];
	siglongjmp(way_out, 1);
}

static void known(void)
{
}

static __attribute__((noinline)) void try(uint64_t target)
{
	if (!sigsetjmp(way_out, 1))
		__asm__ volatile("mov %%rsp, %0\nbranch: call *%1"
				 : "=m"(sp_before)
				 : "r"(target)
				 : "memory");
}

int main(void)
{
	uint64_t unmapped[] = { 0, (uint64_t)known + (1UL << 40),
				(uint64_t)map_page(NULL, PROT_READ), -(uint64_t)PAGE };

	handle(SIGSEGV, on_fault, 0);
	try((uint64_t)known);
	for (size_t i = 0; i < sizeof(unmapped) / sizeof(*unmapped); i++) {
		try(unmapped[i]);
		CHECK(fault_pc == (greg_t)unmapped[i] && fault_sp == sp_before - 8);
	}
	try((uint64_t)known | 1UL << 62);
	CHECK(fault_pc == (greg_t)branch && fault_sp == sp_before);
	return 0;
}
