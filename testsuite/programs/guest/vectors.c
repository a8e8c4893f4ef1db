/* VEX and EVEX instructions that name r11, or an operand relative to the PC. */
#include "check.h"

static const int32_t ones[16] = { 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 };

int main(void)
{
	long result = 0;

	if (__builtin_cpu_supports("bmi2")) {
		__asm__ volatile("mov $3, %%r11; shlx %%r11, %1, %0"
				 : "=r"(result)
				 : "r"(1L)
				 : "r11");
		CHECK(result == 8);
	}
	if (__builtin_cpu_supports("avx2")) {
		__asm__ volatile(
			"mov $5, %%r11; vmovq %%r11, %%xmm11; vpaddd %1, %%ymm11, %%ymm11\n"
			"vmovd %%xmm11, %k0; vzeroupper"
			: "=r"(result)
			: "m"(ones)
			: "r11", "xmm11");
		CHECK(result == 6);
	}
	if (__builtin_cpu_supports("avx512f")) {
		__asm__ volatile("mov $7, %%r11; vpbroadcastd %%r11d, %%zmm19; kmovw %%r11d, %%k1\n"
				 "vpaddd %1, %%zmm19, %%zmm19%{%%k1%}; vmovd %%xmm19, %%r11d\n"
				 "mov %%r11, %0"
				 : "=r"(result)
				 : "m"(ones)
				 : "r11");
		CHECK(result == 8);
	}
	return 0;
}
