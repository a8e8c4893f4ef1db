/*
 * An injected system call, and the way back to the program for a thread whose tracer dies meanwhile.
 * A living tracer stops the thread after the first instruction. It uses no stack, and keeps the flags.
 */
#include <asm/unistd.h>

#define SIG_SETMASK 2
#define KERNEL_SIGSET_SIZE 8

	.section .rodata
	.globl	syscall_stub
	.balign	8
syscall_stub:
	syscall
	mov	$__NR_rt_sigprocmask, %eax
	mov	$SIG_SETMASK, %edi
	lea	.Lmask(%rip), %rsi
	mov	$0, %edx
	mov	$KERNEL_SIGSET_SIZE, %r10d
	syscall
	.irp	name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	mov	.L\name(%rip), %\name
	.endr
	jmp	*.Lrip(%rip)

/* The words that host_write_syscall_stub() fills in. */
	.balign	8
	.irp	name, mask, rip, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
.L\name:
	.quad	0
	.endr
.Lend:

	.globl	syscall_stub_size
syscall_stub_size:
	.long	.Lend - syscall_stub

	.section .note.GNU-stack, "", @progbits
