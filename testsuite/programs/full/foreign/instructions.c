/*
 * Each way to read memory, while another process writes it. With an argument, that many rounds are
 * done under a fast timer, whose signals find the thread anywhere.
 */
#include "common.h"

#include <immintrin.h>
#include <setjmp.h>
#include <sys/time.h>

enum {
	WORDS = 2 * PAGE / 8
};

static unsigned long *words;
static unsigned long copy[WORDS];
static sigjmp_buf after_fault;

static unsigned long mix(const void *bytes, size_t size)
{
	unsigned long hash = 0;

	for (size_t i = 0; i + 8 <= size; i += 8)
		hash = hash * 31 + *(const unsigned long *)((const char *)bytes + i);
	return hash;
}

/* TEXT leaves a result in rax, from the words at rsi. rdi is private memory. */
#define WAY(name, text)                                                                            \
	static unsigned long name(void)                                                            \
	{                                                                                          \
		unsigned long result = 1;                                                          \
		void *from = words;                                                                \
		void *to = copy;                                                                   \
                                                                                                   \
		__asm__ volatile(text                                                              \
				 : "+a"(result), "+S"(from), "+D"(to)                              \
				 :                                                                 \
				 : "rbx", "rcx", "rdx", "r8", "r10", "r11", "r12", "xmm0", "xmm1", \
				   "xmm2", "memory", "cc");                                        \
		return result + mix(copy, 64);                                                     \
	}

WAY(loads, "movb 1(%%rsi), %%ah; movzwl 3(%%rsi), %%ecx; add %%rcx, %%rax; xor 9(%%rsi), %%eax;"
	   "stc; adc 60(%%rsi), %%rax")
WAY(odd_registers,
    "mov %%rsi, %%r11; mov $2, %%r12; mov (%%r11, %%r12, 8), %%r11; add %%r11, %%rax;"
    "mov %%rsi, %%rcx; mov 8(%%rcx), %%rcx; add %%rcx, %%rax; mov %%rsi, %%r10;"
    "add (%%r10), %%r11; mulq 16(%%r10); add %%r11, %%rax")
WAY(pushes, "sub $128, %%rsp; push (%%rsi); pop %%rax; add $128, %%rsp")
WAY(updates, "addb $1, (%%rsi); setc %%al; notw 2(%%rsi); rolq 8(%%rsi); adc $0, %%rax;"
	     "add 8(%%rsi), %%rax")
WAY(atomics, "lock xadd %%rax, (%%rsi); mov %%rax, %%r11; xchg %%r11d, 8(%%rsi); add %%r11, %%rax;"
	     "lock cmpxchg %%rdi, 16(%%rsi); lock decl 24(%%rsi); sets %%al;"
	     "lock cmpxchg16b 32(%%rsi); add %%rdx, %%rax")
WAY(bits, "mov $200, %%ecx; lock btc %%rcx, (%%rsi); adc %%rax, %%rax; bt %%rcx, 8(%%rsi);"
	  "adc %%rax, %%rax; lock btsl $3, (%%rsi); adc %%rax, %%rax")
WAY(copies, "mov $8003, %%ecx; rep movsb; sub $8003, %%rdi; mov $7, %%ecx; rep movsl")
WAY(copies_within, "lea 4099(%%rsi), %%rdi; mov $5, %%ecx; rep movsw; lea 3(%%rsi), %%rdi;"
		   "mov $6, %%ecx; rep movsb; mov (%%rsi), %%rax")
WAY(strings, "lodsq; movsq; mov $3, %%ecx; std; rep movsw; cld; mov $4, %%ecx; repne cmpsb;"
	     "add %%rcx, %%rax; mov %%rsi, %%rbx; xlat")
WAY(floats, "fildq (%%rsi); fstpt (%%rdi); fldt 16(%%rsi); fstpt 16(%%rdi)")
WAY(sse, "movdqa (%%rsi), %%xmm1; pshufd $27, 16(%%rsi), %%xmm0; paddb %%xmm1, %%xmm0;"
	 "movdqu %%xmm0, (%%rdi)")
WAY(avx2, "vmovdqu 5(%%rsi), %%ymm2; vpaddd 64(%%rsi), %%ymm2, %%ymm2; vmovdqu %%ymm2, (%%rdi);"
	  "vpsrld $25, %%ymm2, %%ymm2; vpcmpeqd %%ymm1, %%ymm1, %%ymm1;"
	  "vpgatherdd %%ymm1, (%%rsi, %%ymm2, 4), %%ymm0; vmovdqu %%ymm0, 32(%%rdi); vzeroupper")
WAY(avx512, "mov $0x05, %%ecx; kmovw %%ecx, %%k1; vmovdqu64 128(%%rsi), %%zmm0%{%%k1%}%{z%};"
	    "vpaddq 24(%%rsi)%{1to8%}, %%zmm0, %%zmm0; vmovdqu64 %%zmm0, (%%rdi);"
	    "vmovdqu64 12256(%%rsi), %%zmm1%{%%k1%}%{z%}; vzeroupper")

static unsigned long calls(void)
{
	words[WORDS] = (unsigned long)loads;
	__asm__ volatile("sub $128, %%rsp; call *%0; add $128, %%rsp"
			 :
			 : "m"(words[WORDS])
			 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
	return 1;
}

static unsigned long library(void)
{
	memcpy(copy, words, sizeof(copy));
	return mix(copy, sizeof(copy)) + (memcmp(words, words + 8, 20) > 0);
}

static void on_fault(int signal)
{
	siglongjmp(after_fault, 1);
}

/* The page after the shared ones has no rights. */
static unsigned long faults(void)
{
	volatile unsigned long count = 0;

	if (!sigsetjmp(after_fault, 1))
		count += *(volatile unsigned long *)((char *)words + 3 * PAGE - 4);
	if (!sigsetjmp(after_fault, 1))
		__asm__ volatile("movdqa 8(%0), %%xmm0" : : "r"(words) : "xmm0");
	else
		count++;
	if (!sigsetjmp(after_fault, 1))
		__asm__ volatile("mov %0, %%rsi; mov %1, %%rdi; mov $64, %%ecx; rep movsb"
				 :
				 : "r"((char *)words + 3 * PAGE - 20), "r"(copy)
				 : "rsi", "rdi", "rcx", "memory");
	assert(count == 1);
	return count + mix(copy, 64);
}

static void on_timer(int signal)
{
}

int main(int argc, char **argv)
{
	unsigned long (*ways[20])(void) = { loads,   odd_registers, pushes,  updates, atomics,
					    bits,    copies,        strings, floats,  sse,
					    library, copies_within, calls,   faults };
	int rounds = argc > 1 ? atoi(argv[1]) : 1;
	int count = 14;

	if (__builtin_cpu_supports("avx2"))
		ways[count++] = avx2;
	if (__builtin_cpu_supports("avx512f"))
		ways[count++] = avx512;
	words = (unsigned long *)map(NULL, 4, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	mprotect((char *)words + 3 * PAGE, PAGE, PROT_NONE);
	signal(SIGSEGV, on_fault);
	signal(SIGALRM, on_timer);

	pid_t writer = start_writer(words, WORDS);
	watch_word(&words[WORDS - 1]);
	if (argc > 1)
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL);
	for (int i = 0; i < count; i++) {
		unsigned long sum = 0;

		for (int round = 0; round < rounds; round++)
			sum = sum * 31 + ways[i]();
		saw(sum);
	}
	stop_writer(writer);
}
