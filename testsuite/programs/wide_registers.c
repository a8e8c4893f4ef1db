/* Fills each kind of register that the processor has, passes `filled`, and clears them again. */
static int numbers[16] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16 };

void filled(void)
{
}

void done(void)
{
}

int main(void)
{
	int has_avx = __builtin_cpu_supports("avx");
	int has_avx512 = __builtin_cpu_supports("avx512f");

	__asm__ volatile("fldpi; fld1; movdqu %0, %%xmm3" : : "m"(numbers));
	if (has_avx)
		__asm__ volatile("vmovdqu %0, %%ymm4" : : "m"(numbers));
	if (has_avx512)
		__asm__ volatile("vmovdqu32 %0, %%zmm5; vmovdqu32 %0, %%zmm25; kmovw %1, %%k3"
				 :
				 : "m"(numbers), "m"(numbers[10]));
	filled();
	__asm__ volatile("fninit; pxor %xmm3, %xmm3");
	if (has_avx)
		__asm__ volatile("vzeroall");
	if (has_avx512)
		__asm__ volatile("vpxord %zmm25, %zmm25, %zmm25; kxorw %k3, %k3, %k3");
	done();
	return 0;
}
