/*
 * The only code of ours that runs in the traced process, apart from translations. It asks the
 * dispatcher for help through shared memory, so it needs no signal, no stack and no library.
 */
#include <asm/unistd.h>

#include "src/translate/x86/runtime.h"

#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_OWNER_DIED 0x40000000

/* The limit of this segment holds the processor's number. The vDSO's getcpu reads it too. */
#define CPU_SEGMENT 0x7b
#define CPU_MASK 0xfff

	.section .rodata
	.globl	runtime_code
	.balign	16
runtime_code:

/* A block found its source changed. r11 is its address, and rax and the flags are spilled. */
.Lstale:
	mov	%gs:LOCAL_FLAGS, %eax
	add	$OVERFLOW_IF_ONE, %al
	sahf
	mov	%gs:LOCAL_SPILL, %rax
	mov	%r11, %gs:LOCAL_TARGET
	movl	$REASON_INDIRECT, %gs:LOCAL_REASON
	jmp	.Lsave

/* A return has found nothing in the return cache. This is how a landing pad starts. */
.Lno_landing:
	push	%gs:LOCAL_TARGET
	pop	%rcx

/* A return has come to another call's landing pad, or to one that is not linked. */
.Llookup:
	movzwl	%gs:LOCAL_TARGET, %ecx
	jmp	*%gs:SHARED_IBL_TABLE(,%rcx,8)

/* The target is saved, and rcx is spilled. */
.Lindirect:
	mov	%r11, %gs:LOCAL_POINTER
	mov	%gs:LOCAL_SPILL, %rcx
	movl	$REASON_INDIRECT, %gs:LOCAL_REASON
	jmp	.Lsave

/* r11 is where the call is made; rcx and the pointer are spilled. */
.Lsyscall:
	mov	%r11, %gs:LOCAL_RESUME
	mov	%gs:LOCAL_SPILL, %rcx
	mov	%r8, %gs:LOCAL_R8
	movl	$REASON_SYSCALL, %gs:LOCAL_REASON
	jmp	.Lsave

/* r11 is where to go on; the pointer is spilled. */
.Lring:
	mov	%r11, %gs:LOCAL_RESUME
	movl	$REASON_RING, %gs:LOCAL_REASON
	jmp	.Lsave

.Ldirect:
	mov	%r11, %gs:LOCAL_POINTER
	movl	$REASON_DIRECT, %gs:LOCAL_REASON

.Lsave:
	mov	%rax, %gs:LOCAL_RAX
	lahf
	seto	%al
	mov	%eax, %gs:LOCAL_FLAGS
	mov	%rcx, %gs:LOCAL_RCX
	mov	%rdx, %gs:LOCAL_RDX
	mov	%rsi, %gs:LOCAL_RSI
	mov	%rdi, %gs:LOCAL_RDI
	mov	%r10, %gs:LOCAL_R10
.Lsaved:
	cmpl	$REASON_SYSCALL, %gs:LOCAL_REASON
	je	.Lfilter
	cmpl	$REASON_RING, %gs:LOCAL_REASON
	jne	.Lask

/* A thread that makes no system calls gets its timestamps here. Its newest word is not final. */
	mov	%gs:LOCAL_NEXT_TIMESTAMP, %rcx
	jrcxz	1f
	rdtsc
	movzwl	%cx, %esi
	lea	LOCAL_TIMESTAMPS(,%rsi,TIMESTAMP_SCALE), %esi
	mov	%eax, %gs:(%rsi)
	mov	%edx, %gs:4(%rsi)
	mov	%gs:LOCAL_POINTER, %eax
	sub	$RING_WORD_SIZE, %eax
	mov	%eax, %gs:8(%rsi)
	mov	%gs:LOCAL_LAPS, %eax
	mov	%eax, %gs:12(%rsi)
	addq	$TIMESTAMP_STEP, %gs:LOCAL_NEXT_TIMESTAMP
1:	cmpl	$0, %gs:LOCAL_DRAINING
	jne	.Lask

/* Moves the words in the slack to the start of the ring. */
.Lwrap:
	mov	%gs:LOCAL_RING_END, %rsi
	mov	%gs:LOCAL_POINTER, %rdx
	cmp	%rsi, %rdx
	jb	.Lleave
	mov	%gs:LOCAL_SELF, %rdi
	add	$LOCAL_RING - RING_WORD_SIZE, %rdi
1:	mov	(%rsi), %eax
	add	$RING_WORD_SIZE, %rsi
	add	$RING_WORD_SIZE, %rdi
	mov	%eax, (%rdi)
	cmp	%rdx, %rsi
	jbe	1b
	mov	%rdi, %gs:LOCAL_POINTER
.Lcount_lap:
	incq	%gs:LOCAL_LAPS
	jmp	.Lleave

#include "src/translate/x86/syscall_filter.inc"

.Lask:
	mov	$CPU_SEGMENT, %eax
	lsl	%eax, %r10d
	and	$CPU_MASK, %r10d
	mov	%r10d, %gs:SHARED_ASKING_CPU
	mov	%gs:LOCAL_REASON, %eax
	movl	$0, %gs:LOCAL_WAITING
	mov	%eax, %gs:LOCAL_REQUEST
	mov	%gs:LOCAL_GROUP_BIT, %rax
	lock or	%rax, %gs:SHARED_ASKING
	lock incl %gs:SHARED_DOORBELL
	cmpl	$0, %gs:SHARED_SLEEPING
	je	1f
	cmpl	$0, %gs:SHARED_MAY_SLEEP
	je	1f
	mov	%gs:LOCAL_SELF, %rdi
	add	$SHARED_DOORBELL, %rdi
	mov	$FUTEX_WAKE, %esi
	mov	$1, %edx
	mov	$__NR_futex, %eax
	syscall
1:	xor	%ecx, %ecx
	cmp	%gs:SHARED_DISPATCHER_CPU, %r10d
	cmovne	%gs:SHARED_SPINS, %ecx
.Lspin:
	cmpl	$0, %gs:LOCAL_REQUEST
	je	.Lleave
	pause
	sub	$1, %ecx
	jnc	.Lspin

	lock orl $1, %gs:LOCAL_WAITING
.Lwait:
	mov	%gs:LOCAL_REQUEST, %edx
	test	%edx, %edx
	jz	.Lleave
	testl	$FUTEX_OWNER_DIED, %gs:SHARED_OWNER
	jnz	.Lorphaned
	pause
	cmpl	$0, %gs:SHARED_MAY_SLEEP
	je	.Lwait
	mov	%gs:LOCAL_SELF, %rdi
	lea	SHARED_TIMEOUT(%rdi), %r10
	add	$LOCAL_REQUEST, %rdi
	mov	$FUTEX_WAIT, %esi
	mov	$__NR_futex, %eax
	syscall
	jmp	.Lwait

/* We have died. The thread goes on in its own code, as soon as it is between two blocks. */
.Lorphaned:
	cmp	$REASON_RING, %edx
	jne	1f
	mov	%gs:LOCAL_RING_END, %rax
	mov	%rax, %gs:LOCAL_LIMIT
	neg	%rax
	mov	%rax, %gs:LOCAL_NEGATED_LIMIT
	movl	$0, %gs:LOCAL_DRAINING
	jmp	.Lwrap
1:	mov	%gs:LOCAL_TARGET, %rax
	cmp	$REASON_INDIRECT, %edx
	je	1f
	mov	%gs:LOCAL_POINTER, %rax
	mov	(%rax), %eax
	mov	.Ltargets(%rip), %rcx
	mov	(%rcx,%rax,8), %rax
	cmp	$REASON_SYSCALL, %edx
	jne	1f
	sub	$SYSCALL_INSN_SIZE, %rax
1:	mov	%rax, %gs:LOCAL_RESUME
	mov	%gs:LOCAL_R11, %rax
	mov	%rax, %gs:LOCAL_POINTER

.Lleave:
	mov	%gs:LOCAL_FLAGS, %eax
	add	$OVERFLOW_IF_ONE, %al
	sahf
	mov	%gs:LOCAL_RAX, %rax
	mov	%gs:LOCAL_RCX, %rcx
	mov	%gs:LOCAL_RDX, %rdx
	mov	%gs:LOCAL_RSI, %rsi
	mov	%gs:LOCAL_RDI, %rdi
	mov	%gs:LOCAL_R10, %r10
	mov	%gs:LOCAL_POINTER, %r11
	jmp	*%gs:LOCAL_RESUME

#include "src/translate/x86/runtime_calls.inc"

	.balign	8
.Ltargets:
	.quad	0
.Lend:

	.globl	runtime_layout
runtime_layout:
	.long	.Ldirect - runtime_code
	.long	.Lindirect - runtime_code
	.long	.Lno_landing - runtime_code
	.long	.Llookup - runtime_code
	.long	.Lstale - runtime_code
	.long	.Lsyscall - runtime_code
	.long	.Lring - runtime_code
	.long	.Lsaved - runtime_code
	.long	.Lcount_lap - runtime_code
	.long	.Lruntime_calls - runtime_code
	.long	.Lswitch_stack - runtime_code
	.long	.Lreturned - runtime_code
	.long	.Lclone - runtime_code
	.long	.Lruntime_calls_end - runtime_code
	.long	.Ltargets - runtime_code
	.long	.Lend - runtime_code

	.section .note.GNU-stack, "", @progbits
