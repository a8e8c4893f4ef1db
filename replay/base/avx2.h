/* For inner loops that are compiled twice, and chosen between at run time. */
#ifndef BACKTRAIL_BASE_AVX2_H
#define BACKTRAIL_BASE_AVX2_H

#include <stdbool.h>

/* Marks a function that, with all that it inlines, may be called only if has_avx2(). */
#ifdef __x86_64__
#define USES_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt"), flatten))
#else
#define USES_AVX2
#endif

/* Whatever has BMI has LZCNT too. */
static inline bool has_avx2(void)
{
#ifdef __x86_64__
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2");
#else
	return false;
#endif
}

#endif
