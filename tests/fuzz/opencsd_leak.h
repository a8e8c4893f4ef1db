/* For a fuzzer that can reach OpenCSD. */
#ifndef BACKTRAIL_TESTS_FUZZ_OPENCSD_LEAK_H
#define BACKTRAIL_TESTS_FUZZ_OPENCSD_LEAK_H

/* OpenCSD before 1.4.1 leaks one object for each decoder. Only it allocates through C++. */
/* NOLINTBEGIN: the sanitizer chooses these names. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libstdc++";
}

/* That function is found only by unwinding through libstdc++, which has no frame pointers. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "fast_unwind_on_malloc=0:malloc_context_size=8";
}
/* NOLINTEND */

#endif
