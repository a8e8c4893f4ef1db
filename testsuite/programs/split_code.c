/* Its code lies in two segments, the smaller of which runs first. It ends by crashing. */
#define TEN_TIMES(code) code code code code code code code code code code

static void __attribute__((noinline, section(".apart"))) branch_often(void)
{
	TEN_TIMES(TEN_TIMES(TEN_TIMES(__asm__ volatile("jmp 1f; ud2; 1:");)))
}

int main(void)
{
	branch_often();
	__builtin_trap();
}
