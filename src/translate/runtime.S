/*
 * The only code of ours that runs in the traced process, apart from translations. It asks the
 * server for help through shared memory, so it needs no signal, no stack and no library.
 */
#include <asm/unistd.h>

#include "src/translate/runtime.h"

#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_OWNER_DIED 0x40000000
#define OVERFLOW_IF_ONE 0x7f
#define WORD 4

	.section .rodata
	.globl	runtime_code
	.balign	16
runtime_code:

/* A block found its source changed. r11 is its address, ax the flags, and rax is spilled. */
.Lstale:
	add	$OVERFLOW_IF_ONE, %al
	sahf
	mov	%gs:CONTEXT_SPILL, %rax
	mov	%r11, %gs:CONTEXT_TARGET
	movl	$ERRAND_INDIRECT, %gs:CONTEXT_ERRAND
	jmp	.Lsave

/* The target is saved, and rcx is spilled. */
.Lindirect:
	mov	%r11, %gs:CONTEXT_POINTER
	mov	%gs:CONTEXT_SPILL, %rcx
	movl	$ERRAND_INDIRECT, %gs:CONTEXT_ERRAND
	jmp	.Lsave

/* rcx and the pointer are spilled. */
.Lsyscall:
	mov	%gs:CONTEXT_SPILL, %rcx
	mov	%r8, %gs:CONTEXT_R8
	movl	$ERRAND_SYSCALL, %gs:CONTEXT_ERRAND
	jmp	.Lsave

/* r11 is where to go on; the pointer is spilled. */
.Lring:
	mov	%r11, %gs:CONTEXT_RESUME
	movl	$ERRAND_RING, %gs:CONTEXT_ERRAND
	jmp	.Lsave

.Ldirect:
	mov	%r11, %gs:CONTEXT_POINTER
	movl	$ERRAND_DIRECT, %gs:CONTEXT_ERRAND

.Lsave:
	mov	%rax, %gs:CONTEXT_RAX
	lahf
	seto	%al
	mov	%eax, %gs:CONTEXT_FLAGS
	mov	%rcx, %gs:CONTEXT_RCX
	mov	%rdx, %gs:CONTEXT_RDX
	mov	%rsi, %gs:CONTEXT_RSI
	mov	%rdi, %gs:CONTEXT_RDI
	mov	%r10, %gs:CONTEXT_R10
.Lsaved:
	cmpl	$ERRAND_RING, %gs:CONTEXT_ERRAND
	jne	.Lask
	cmpl	$0, %gs:CONTEXT_DRAINING
	jne	.Lask

/* Moves the words in the slack to the start of the ring. */
.Lwrap:
	mov	%gs:CONTEXT_RING_END, %rsi
	mov	%gs:CONTEXT_POINTER, %rdx
	cmp	%rsi, %rdx
	jb	.Lleave
	mov	%gs:CONTEXT_SELF, %rdi
	add	$CONTEXT_RING - WORD, %rdi
1:	mov	(%rsi), %eax
	add	$WORD, %rsi
	add	$WORD, %rdi
	mov	%eax, (%rdi)
	cmp	%rdx, %rsi
	jbe	1b
	mov	%rdi, %gs:CONTEXT_POINTER
.Lcount_lap:
	incq	%gs:CONTEXT_LAPS
	jmp	.Lleave

.Lask:
	mov	%gs:CONTEXT_ERRAND, %eax
	movl	$0, %gs:CONTEXT_WAITING
	mov	%eax, %gs:CONTEXT_REQUEST
	lock incl %gs:SHARED_DOORBELL
	cmpl	$0, %gs:SHARED_SLEEPING
	je	1f
	mov	%gs:CONTEXT_SELF, %rdi
	add	$SHARED_DOORBELL, %rdi
	mov	$FUTEX_WAKE, %esi
	mov	$1, %edx
	mov	$__NR_futex, %eax
	syscall
1:	mov	%gs:SHARED_SPINS, %ecx
.Lspin:
	cmpl	$0, %gs:CONTEXT_REQUEST
	je	.Lleave
	pause
	sub	$1, %ecx
	jnc	.Lspin

	lock orl $1, %gs:CONTEXT_WAITING
.Lwait:
	mov	%gs:CONTEXT_REQUEST, %edx
	test	%edx, %edx
	jz	.Lleave
	testl	$FUTEX_OWNER_DIED, %gs:SHARED_OWNER
	jnz	.Lorphaned
	mov	%gs:CONTEXT_SELF, %rdi
	lea	SHARED_TIMEOUT(%rdi), %r10
	add	$CONTEXT_REQUEST, %rdi
	mov	$FUTEX_WAIT, %esi
	mov	$__NR_futex, %eax
	syscall
	jmp	.Lwait

/* We have died. The thread goes on in its own code, as soon as it is between two blocks. */
.Lorphaned:
	cmp	$ERRAND_RING, %edx
	jne	1f
	mov	%gs:CONTEXT_RING_END, %rax
	mov	%rax, %gs:CONTEXT_LIMIT
	neg	%rax
	mov	%rax, %gs:CONTEXT_NEGATED_LIMIT
	movl	$0, %gs:CONTEXT_DRAINING
	jmp	.Lwrap
1:	mov	%gs:CONTEXT_TARGET, %rax
	cmp	$ERRAND_INDIRECT, %edx
	je	1f
	mov	%gs:CONTEXT_POINTER, %rax
	mov	(%rax), %eax
	mov	.Ltargets(%rip), %rcx
	mov	(%rcx,%rax,8), %rax
	cmp	$ERRAND_SYSCALL, %edx
	jne	1f
	sub	$SYSCALL_INSN_SIZE, %rax
1:	mov	%rax, %gs:CONTEXT_RESUME
	mov	%gs:CONTEXT_R11, %rax
	mov	%rax, %gs:CONTEXT_POINTER

.Lleave:
	mov	%gs:CONTEXT_FLAGS, %eax
	add	$OVERFLOW_IF_ONE, %al
	sahf
	mov	%gs:CONTEXT_RAX, %rax
	mov	%gs:CONTEXT_RCX, %rcx
	mov	%gs:CONTEXT_RDX, %rdx
	mov	%gs:CONTEXT_RSI, %rsi
	mov	%gs:CONTEXT_RDI, %rdi
	mov	%gs:CONTEXT_R10, %r10
	mov	%gs:CONTEXT_POINTER, %r11
	jmp	*%gs:CONTEXT_RESUME

	.balign	8
.Ltargets:
	.quad	0
.Lend:

	.globl	runtime_layout
runtime_layout:
	.long	.Ldirect - runtime_code
	.long	.Lindirect - runtime_code
	.long	.Lstale - runtime_code
	.long	.Lsyscall - runtime_code
	.long	.Lring - runtime_code
	.long	.Lsaved - runtime_code
	.long	.Lcount_lap - runtime_code
	.long	.Ltargets - runtime_code
	.long	.Lend - runtime_code

	.section .note.GNU-stack, "", @progbits
