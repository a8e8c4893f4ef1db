/*
 * thread_starts [ROUNDS]: one system-call instruction starts threads and children in every way.
 * With 0 rounds it says when it has begun, and starts plain threads until standard input ends.
 */
#include "check.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <poll.h>

#define THREAD_FLAGS                                                                               \
	(CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

/* The new task notes its rcx and its GS base, and ends. It needs no stack. */
long start_task(long first, long second, int *parent_tid, int *child_tid, long number);
extern char after_call[];
char *volatile first_rcx;
volatile long first_gs_base;

/* A thread wakes its joiner after it has cleared its word, so the next takes another. */
#define TID_WORDS 4096
static int tid_words[TID_WORDS];
static int *tid = tid_words;

#define TEXT(macro) TEXT_OF(macro)
#define TEXT_OF(value) #value
/* clang-format off */
__asm__(".pushsection .text\n"
	"start_task:\n"
	"	mov %r8, %rax\n"
	"	mov %rcx, %r10\n"
	"	syscall\n"
	"after_call:\n"
	"	test %rax, %rax\n"
	"	jz 1f\n"
	"	ret\n"
	"1:	mov %rcx, first_rcx(%rip)\n"
	"	mov $" TEXT(ARCH_GET_GS) ", %edi\n"
	"	lea first_gs_base(%rip), %rsi\n"
	"	mov $" TEXT(SYS_arch_prctl) ", %eax\n"
	"	syscall\n"
	"	xor %edi, %edi\n"
	"	mov $" TEXT(SYS_exit) ", %eax\n"
	"	syscall\n"
	".popsection");
/* clang-format on */

/* Only the kernel reads these. */
struct clone_args arguments;

static long start_with_clone3(uint64_t flags, int exit_signal)
{
	arguments.flags = flags;
	arguments.parent_tid = (uintptr_t)tid;
	arguments.child_tid = (uintptr_t)tid;
	arguments.exit_signal = exit_signal;
	return start_task((long)&arguments, sizeof(arguments), NULL, NULL, SYS_clone3);
}

/* Its instructions are the same whether or not it has to wait. */
static void join(long started, long gs_base)
{
	register long timeout __asm__("r10") = 0;
	long result = SYS_futex;

	CHECK(started > 0);
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(tid), "S"(FUTEX_WAIT), "d"(started), "r"(timeout)
			 : "rcx", "r11", "memory");
	CHECK(first_rcx == after_call && (gs_base < 0 || first_gs_base == gs_base));
	first_rcx = NULL;
	tid = tid_words + (tid - tid_words + 1) % TID_WORDS;
}

static void start_thread(uint64_t flags, long gs_base)
{
	join(start_task(flags, 0, tid, tid, SYS_clone), gs_base);
}

static void use_clone3(void)
{
	int status;

	join(start_with_clone3(THREAD_FLAGS, 0), 0);
	join(start_with_clone3(THREAD_FLAGS | CLONE_UNTRACED, 0), 0);
	CHECK(start_with_clone3(THREAD_FLAGS, SIGCHLD) == -EINVAL);
	CHECK(start_task(PAGE, CLONE_ARGS_SIZE_VER0, NULL, NULL, SYS_clone3) == -EFAULT);
	CHECK(start_with_clone3(0, SIGCHLD) > 0 && wait(&status) > 0 && status == 0);
}

static void run_round(void)
{
	start_thread(THREAD_FLAGS, 0);
	start_thread(THREAD_FLAGS | CLONE_UNTRACED, 0);
	if (start_task(0, 0, NULL, NULL, SYS_clone3) != -ENOSYS)
		use_clone3();
	syscall(SYS_arch_prctl, ARCH_SET_GS, PAGE);
	start_thread(THREAD_FLAGS, PAGE);
	syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
}

static void ignore(int signal, siginfo_t *info, void *context)
{
}

static void run_until_input_ends(void)
{
	/* Any debugger may attach, whatever the system's ptrace scope. */
	syscall(SYS_prctl, 0x59616d61, -1L, 0, 0, 0);
	handle(SIGUSR1, ignore, 0);
	CHECK(write(STDOUT_FILENO, "busy\n", 5) == 5);
	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0) <= 0) {
		/* A tracer that has been killed leaves its GS base behind. */
		start_thread(THREAD_FLAGS, -1);
		raise(SIGUSR1);
	}
}

int main(int argc, char **argv)
{
	long rounds = count_from(argc, argv, 3);

	if (!rounds)
		run_until_input_ends();
	while (rounds-- > 0)
		run_round();
	puts("done");
	return 0;
}
