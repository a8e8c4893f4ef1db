/*
 * A block jumps here for a system call, with r11 where to go on, and its rcx and ring pointer saved.
 * The thread can be stopped anywhere, and src/source/full/runtime_state.c then tells from the labels
 * and the call state how far the call has come.
 */
#include "src/recorder/runtime/shared.h"

#define KEPT(index) %gs:CALL_KEPT + 8 * (index)
#define KERNEL_ARG(index) %gs:CALL_KERNEL_ARGS + 8 * (index)

	.section .text.entry, "ax"
.Lstart:
	.long	.Lentry - .Lstart
	.long	.Lstack_saved - .Lstart
	.long	.Lall_saved - .Lstart
	.long	.Lreturned - .Lstart
	.long	.Lresult_saved - .Lstart

	.balign	16
.Lentry:
	mov	%rsp, %gs:CALL_RSP
.Lstack_saved:
	mov	%rbx, KEPT(0)
	mov	%rdx, KEPT(1)
	mov	%rsi, KEPT(2)
	mov	%rdi, KEPT(3)
	mov	%rbp, KEPT(4)
	mov	%r8, KEPT(6)
	mov	%r9, KEPT(7)
	mov	%r10, KEPT(8)
	mov	%r12, KEPT(9)
	mov	%r13, KEPT(10)
	mov	%r14, KEPT(11)
	mov	%r15, KEPT(12)
	mov	%rax, %gs:CALL_RAX
	mov	%r11, %gs:CALL_RESUME
	mov	%gs:CALL_STACK, %rsp
	pushfq
	popq	%gs:CALL_FLAGS
	movq	$0, %gs:CALL_HAS_RETURNED
	movq	$0, %gs:CALL_RELEASE_END
	movq	$0, %gs:CALL_RETURN_END
.Lall_saved:
	cld
	mov	%gs:LOCAL_SELF, %rdi
	call	runtime_before_call

	mov	KERNEL_ARG(0), %rdi
	mov	KERNEL_ARG(1), %rsi
	mov	KERNEL_ARG(2), %rdx
	mov	KERNEL_ARG(3), %r10
	mov	KERNEL_ARG(4), %r8
	mov	KERNEL_ARG(5), %r9
	mov	%gs:CALL_RAX, %rax
	/* sigaltstack() looks at it. */
	mov	%gs:CALL_RSP, %rsp
	syscall
.Lreturned:
	mov	%rax, %gs:CALL_RESULT
	movq	$1, %gs:CALL_HAS_RETURNED
.Lresult_saved:
	mov	%gs:CALL_STACK, %rsp
	mov	%gs:LOCAL_SELF, %rdi
	call	runtime_after_call

	/* The C code has kept rbx, rbp and r12 to r15. */
	mov	KEPT(1), %rdx
	mov	KEPT(2), %rsi
	mov	KEPT(3), %rdi
	mov	KEPT(6), %r8
	mov	KEPT(7), %r9
	mov	KEPT(8), %r10
	mov	%gs:CALL_FLAGS, %r11
	push	%r11
	popfq
	mov	%gs:CALL_RSP, %rsp
	jmp	*%gs:CALL_RESUME

/* The compiler may call these two. */
	.text
	.globl	memcpy, memset
memcpy:
	mov	%rdi, %rax
	mov	%rdx, %rcx
	rep movsb
	ret

memset:
	mov	%rdi, %r8
	mov	%esi, %eax
	mov	%rdx, %rcx
	rep stosb
	mov	%r8, %rax
	ret

	.section .note.GNU-stack, "", @progbits
