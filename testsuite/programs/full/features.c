/* Says what it is told of the processor, and runs the C library's routines that depend on that. */
#include <cpuid.h>
#include <elf.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define SHOW(name) printf(__builtin_cpu_supports(name) ? " " name : "")

static char text[100000];
static char copy[sizeof(text)];
static wchar_t wide[1000];
static volatile double sum;

static void use_library(int signal)
{
	memset(text, 'a', sizeof(text) - 1);
	memmove(copy, text, sizeof(text));
	wmemset(wide, L'a', 999);
	sum += strlen(copy) + strcmp(text, copy) + memcmp(text, copy, 5000) + wcslen(wide);
	sum += !strchr(text, 'b') + !strrchr(text, 'b') + !strstr(text, "ab") + strspn(text, "ab");
	sum = exp(sin(sum)) + log(sum) + fma(sum, sum, sum) + floor(sum);
}

/* The C library keeps its own idea of AT_HWCAP, so this reads what the kernel left. */
static uint64_t second_capabilities(char **environment)
{
	while (*environment++)
		continue;
	for (Elf64_auxv_t *entry = (Elf64_auxv_t *)environment; entry->a_type; entry++) {
		if (entry->a_type == AT_HWCAP2)
			return entry->a_un.a_val;
	}
	return 0;
}

/* xsave leaves a component's bit alone only if it has not been asked for that component. */
static int saves_more(uint64_t old_bits)
{
	static _Alignas(64) uint64_t area[4096];
	unsigned eax = -1, edx = -1;

	area[64] = old_bits;
	__asm__ volatile("xsave64 (%2)" : "+a"(eax), "+d"(edx) : "r"(area) : "memory");
	return (area[64] ^ old_bits) >> 3 || eax != -1U || edx != -1U;
}

static void show_state_components(void)
{
	unsigned eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if (!(ecx & bit_OSXSAVE))
		return;
	__asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
	printf(" xcr0=%x", eax);
	if (saves_more(0) || saves_more(UINT64_MAX))
		printf(" saves-more");
}

/* With arguments, it goes on in a forked child and then in a new program. */
int main(int argc, char **argv, char **environment)
{
	if (argc > 1 && fork()) {
		wait(NULL);
		execl(argv[0], argv[0], NULL);
	}
	signal(SIGUSR1, use_library);
	raise(SIGUSR1);
	printf("hwcap2=%lx", second_capabilities(environment));
	SHOW("sse4.2");
	SHOW("popcnt");
	SHOW("aes");
	SHOW("avx2");
	SHOW("bmi2");
	SHOW("fma");
	SHOW("avx512f");
	show_state_components();
	printf("\n");
	return 0;
}
