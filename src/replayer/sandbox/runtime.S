/*
 * The only code of ours in the replay process, apart from translations. It works through a batch of
 * operations, so that the common events need no stop. It leaves the vector registers alone.
 */
#include <asm/errno.h>
#include <asm/prctl.h>
#include <asm/unistd.h>

#include "src/replayer/sandbox/runtime.h"

/* As in event_hash.h. */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15
#define HASH_SHIFT 32

#define GENERAL(number) (8 * (number))(%rbp)

/* Mixes rax, with the multiplier in r8. */
.macro	mix
	imul	%r8, %rax
	mov	%rax, %rdx
	shr	$HASH_SHIFT, %rdx
	xor	%rdx, %rax
.endm

	.section .rodata
	.globl	replay_runtime_code
	.balign	16
replay_runtime_code:

.Lsyscall:
	syscall
.Lindirect_miss:
	int3
.Lwrong_count:
	int3
.Lwrong_path:
	int3
.Lwrong_registers:
	int3
.Lwrong_sent_bytes:
	int3
.Lcannot_map:
	int3

.Lsave_vectors:
	mov	%gs:SLOT_FEATURES, %eax
	xor	%edx, %edx
	mov	%gs:SLOT_CONTEXT, %rdi
	test	%rdi, %rdi
	jz	1f
	test	%eax, %eax
	jz	2f
	xsave64	%gs:CONTEXT_XSAVE(%rdi)
1:	ret
2:	fxsave64 %gs:CONTEXT_XSAVE(%rdi)
	ret

/* It follows .Lsave_vectors, which leaves the features in edx and eax. */
.Lrestore_vectors:
	test	%eax, %eax
	jz	1f
	xrstor64 CONTEXT_XSAVE(%rbp)
	ret
1:	fxrstor64 CONTEXT_XSAVE(%rbp)
	ret

.Lend_of_batch:
	call	.Lsave_vectors
.Ldone:
	int3

/* Throughout, rbx is the operation and rbp its thread's context. */
.Lnext:
	mov	OPERATION_SIZE(%rbx), %eax
	add	%rax, %gs:SLOT_OPERATION
.Lstart:
	mov	%gs:SLOT_SELF, %rbp
	lea	AREA_STACK_TOP(%rbp), %rsp
	mov	%gs:SLOT_OPERATION, %rbx
	add	%rbp, %rbx
	mov	OPERATION_CONTEXT(%rbx), %r12d
	add	%r12, %rbp
	mov	OPERATION_KIND(%rbx), %eax
	cmp	$OPERATION_RUN, %eax
	je	.Lrun
	cmp	$OPERATION_SYSCALL, %eax
	je	.Lreturn_from_syscall
	mov	OPERATION_ADDRESS(%rbx), %rdi
	mov	OPERATION_LENGTH(%rbx), %rsi
	cmp	$OPERATION_MAP, %eax
	je	.Lmap
	cmp	$OPERATION_UNMAP, %eax
	je	.Lunmap
	cmp	$OPERATION_WRITE, %eax
	jne	.Lend_of_batch

	cld
	mov	%rsi, %rcx
	lea	OPERATION_DATA(%rbx), %rsi
	rep movsb
	jmp	.Lnext

.Lunmap:
	mov	$__NR_munmap, %eax
	jmp	1f
.Lmap:
	mov	$MAPPING_RIGHTS, %edx
	mov	$MAPPING_FLAGS, %r10d
	mov	$-1, %r8
	xor	%r9d, %r9d
	mov	$__NR_mmap, %eax
1:	syscall
	test	%rax, %rax
	js	.Lcannot_map
	jmp	.Lnext

.Lreturn_from_syscall:
	movabs	$HASH_MULTIPLIER, %r8
	cmpl	$0, OPERATION_HASH(%rbx)
	je	1f
	xor	%ecx, %ecx
	.set	.Lindex, 0
	.irp	number, 3, 2, 6, 7, 5, 4, 8, 9, 10, 12, 13, 14, 15
	mov	GENERAL(\number), %rax
	xor	$.Lindex, %rax
	mix
	add	%eax, %ecx
	.set	.Lindex, .Lindex + 1
	.endr
	or	$1, %ecx
	cmp	OPERATION_HASH(%rbx), %ecx
	jne	.Lwrong_registers
1:	mov	OPERATION_VALUE(%rbx), %rax
	mov	%rax, GENERAL(0)

	mov	OPERATION_ADDRESS(%rbx), %rsi
	mov	OPERATION_LENGTH(%rbx), %rcx
	test	%rcx, %rcx
	jz	.Lnext
	mov	%rcx, %rax
	jmp	2f
1:	xor	(%rsi), %rax
	mix
	add	$8, %rsi
2:	sub	$8, %rcx
	jae	1b
	add	$8, %rcx
	jz	2f
1:	movzbl	(%rsi), %edx
	xor	%rdx, %rax
	mix
	inc	%rsi
	dec	%rcx
	jnz	1b
2:	cmp	OPERATION_SENT_HASH(%rbx), %eax
	jne	.Lwrong_sent_bytes
	jmp	.Lnext

.Lrun:
	cmp	%gs:SLOT_CONTEXT, %r12
	je	1f
	call	.Lsave_vectors
	call	.Lrestore_vectors
	mov	%r12, %gs:SLOT_CONTEXT
	mov	CONTEXT_FS_BASE(%rbp), %rsi
	cmp	%gs:SLOT_FS_BASE, %rsi
	je	1f
	mov	%rsi, %gs:SLOT_FS_BASE
	mov	$ARCH_SET_FS, %edi
	mov	$__NR_arch_prctl, %eax
	syscall
1:	mov	GENERAL(1), %rax
	mov	%rax, %gs:SLOT_SPILL
	mov	GENERAL(10), %rax
	mov	%rax, %gs:SLOT_R10
	mov	GENERAL(11), %rax
	mov	%rax, %gs:SLOT_R11
	mov	CONTEXT_PC(%rbp), %rax
	mov	%rax, %gs:SLOT_TARGET
	movzwl	%ax, %eax
	lea	.Lindirect_miss(%rip), %rcx
	xor	%r10d, %r10d
	mov	OPERATION_VALUE(%rbx), %r11
	cmp	$BLOCK_LEAD, %r11
	cmovge	%gs:AREA_TABLE(, %rax, 8), %rcx
	pushq	CONTEXT_FLAGS(%rbp)
	popfq
	mov	GENERAL(0), %rax
	mov	GENERAL(2), %rdx
	mov	GENERAL(3), %rbx
	mov	GENERAL(4), %rsp
	mov	GENERAL(6), %rsi
	mov	GENERAL(7), %rdi
	.irp	number, 8, 9, 12, 13, 14, 15
	mov	GENERAL(\number), %r\number
	.endr
	mov	GENERAL(5), %rbp
	jmp	*%rcx

.macro	save_registers
	mov	%rbp, %gs:SLOT_SPILL
	mov	%rsp, %gs:SLOT_SECOND_SPILL
	mov	%gs:SLOT_SELF, %rsp
	mov	%gs:SLOT_CONTEXT, %rbp
	lea	(%rsp, %rbp), %rbp
	lea	AREA_STACK_TOP(%rsp), %rsp
	pushfq
	popq	CONTEXT_FLAGS(%rbp)
	mov	%rdx, GENERAL(2)
	mov	%rbx, GENERAL(3)
	mov	%rsi, GENERAL(6)
	mov	%rdi, GENERAL(7)
	.irp	number, 8, 9, 12, 13, 14, 15
	mov	%r\number, GENERAL(\number)
	.endr
.endm

.Lrun_ended:
	save_registers
	mov	%gs:SLOT_R11, %rdx
	jmp	1f

.Lafter_syscall:
	save_registers
	mov	$-ENOSYS, %rax
	mov	%gs:SLOT_TARGET, %rcx
	mov	CONTEXT_FLAGS(%rbp), %rdx
1:	mov	%rax, GENERAL(0)
	mov	%rcx, GENERAL(1)
	mov	%rdx, GENERAL(11)
	mov	%gs:SLOT_SECOND_SPILL, %rax
	mov	%rax, GENERAL(4)
	mov	%gs:SLOT_SPILL, %rax
	mov	%rax, GENERAL(5)
	mov	%gs:SLOT_R10, %rax
	mov	%rax, GENERAL(10)
	mov	%gs:SLOT_TARGET, %rax
	mov	%rax, CONTEXT_PC(%rbp)

	mov	%gs:SLOT_OPERATION, %rbx
	add	%gs:SLOT_SELF, %rbx
	testb	$CHECK_COUNTDOWN, OPERATION_CHECKS(%rbx)
	jz	1f
	cmp	OPERATION_LENGTH(%rbx), %r11
	jne	.Lwrong_count
1:	testb	$CHECK_HASH, OPERATION_CHECKS(%rbx)
	jz	.Lnext
	cmp	OPERATION_HASH(%rbx), %r10d
	jne	.Lwrong_path
	jmp	.Lnext

/* These three go back to rcx, with rcx 0 unless the access in the slots touches a watched range. */
.macro	begin_check
	mov	%rcx, %gs:SLOT_RESUME
	mov	%rax, %gs:SLOT_SECOND_SPILL
	lahf
	seto	%al
	mov	%rdx, %gs:SLOT_TARGET
	mov	%gs:SLOT_ACCESS, %rcx
.endm

/* In place of a size, it has where the instruction has left its pointer. That may be lower. */
.Lcheck_repeat:
	begin_check
	sub	%rcx, %gs:SLOT_ACCESS_SIZE
	jae	.Lcheck_ranges
	add	%gs:SLOT_ACCESS_SIZE, %rcx
	negq	%gs:SLOT_ACCESS_SIZE
	addq	$8, %gs:SLOT_ACCESS_SIZE
	jmp	.Lcheck_ranges
.Lcheck_fs_access:
	begin_check
	add	%gs:SLOT_FS_BASE, %rcx
	jmp	.Lcheck_ranges
.Lcheck_access:
	begin_check
.Lcheck_ranges:
	mov	%gs:SLOT_WATCHES_END, %edx
1:	sub	$16, %edx
	cmp	$AREA_WATCHES, %edx
	jb	2f
	cmp	%gs:8(%rdx), %rcx
	jae	1b
	add	%gs:SLOT_ACCESS_SIZE, %rcx
	cmp	%gs:(%rdx), %rcx
	ja	3f
	sub	%gs:SLOT_ACCESS_SIZE, %rcx
	jmp	1b
2:	xor	%ecx, %ecx
3:	mov	%gs:SLOT_TARGET, %rdx
	add	$RESTORES_OVERFLOW, %al
	sahf
	mov	%gs:SLOT_SECOND_SPILL, %rax
	jmp	*%gs:SLOT_RESUME

#define SAVED(index) %gs:SLOT_SAVED_REGISTERS + 8 * (index)

/* Goes back to rcx, with rcx 0 unless the access in the slots is to foreign memory. */
.Lforeign_access:
	mov	%rcx, %gs:SLOT_RESUME
	mov	%rax, SAVED(0)
	lahf
	seto	%al
	mov	%rax, SAVED(1)
	mov	%rdx, SAVED(2)
	mov	%rsi, SAVED(3)
	mov	%rdi, SAVED(4)

	mov	%gs:SLOT_FOREIGN_START, %rsi
	testl	$REQUEST_HAS_FS, %gs:SLOT_FOREIGN_REQUEST
	jz	1f
	add	%gs:SLOT_FS_BASE, %rsi
	mov	%rsi, %gs:SLOT_FOREIGN_START
1:	movzbl	%gs:SLOT_FOREIGN_REQUEST, %ecx
	testl	$REQUEST_REPEATS, %gs:SLOT_FOREIGN_REQUEST
	jz	1f
	imul	%gs:SLOT_SPILL, %rcx
	test	%rcx, %rcx
	jz	.Lis_private
	/* One that goes downwards has been stepped, and is skipped where it is foreign. */
	mov	%gs:SLOT_SELF, %rdi
	scasb
	cmp	%gs:SLOT_SELF, %rdi
	jb	.Lis_private
1:	lea	(%rsi, %rcx), %rdi
	find_foreign_range AREA_FOREIGN, %rcx
	cmp	%gs:AREA_FOREIGN + FOREIGN_RANGES(%rax), %rdi
	jbe	.Lis_private
	mov	%rdi, %gs:SLOT_FOREIGN_END

	testl	$REQUEST_JOURNAL, %gs:SLOT_FOREIGN_REQUEST
	jz	.Lis_foreign
	cmpq	$JOURNAL_CAPACITY, %gs:SLOT_JOURNAL_SIZE
	jb	1f
.Lfull_journal:
	int3
1:	mov	%gs:SLOT_JOURNAL_SIZE, %rax
	mov	%rsi, %gs:AREA_JOURNAL(%rax)
	mov	%rdi, %gs:AREA_JOURNAL + 8(%rax)
	addq	$16, %gs:SLOT_JOURNAL_SIZE
	testl	$REQUEST_RESULTS, %gs:SLOT_FOREIGN_REQUEST
	jz	.Lis_foreign

/* A result has eight bytes, or where fewer are left, one operand. */
.Lnext_result:
	mov	%gs:SLOT_RESULT_INDEX, %rcx
	test	%rcx, %rcx
	jnz	1f
.Lno_results:
	int3
1:	mov	%gs:AREA_RESULTS_END(, %rcx, 8), %rax
	inc	%rcx
	mov	%rcx, %gs:SLOT_RESULT_INDEX
	lea	8(%rsi), %rdx
	cmp	%rdi, %rdx
	ja	1f
	mov	%rax, (%rsi)
	mov	%rdx, %rsi
	jmp	3f
1:	movzbl	%gs:SLOT_FOREIGN_REQUEST, %ecx
2:	mov	%al, (%rsi)
	shr	$8, %rax
	inc	%rsi
	dec	%ecx
	jnz	2b
3:	cmp	%rdi, %rsi
	jb	.Lnext_result

.Lis_foreign:
	mov	$1, %ecx
	jmp	1f
.Lis_private:
	xor	%ecx, %ecx
1:	mov	SAVED(1), %rax
	add	$RESTORES_OVERFLOW, %al
	sahf
	mov	SAVED(0), %rax
	mov	SAVED(2), %rdx
	mov	SAVED(3), %rsi
	mov	SAVED(4), %rdi
	jmp	*%gs:SLOT_RESUME
.Lend:

	.balign	4
	.globl	replay_runtime_layout
replay_runtime_layout:
	.irp	label, .Lsyscall, .Lstart, .Lnext, .Lrun_ended, .Lafter_syscall, .Lcheck_access, \
		.Lcheck_fs_access, .Lcheck_repeat, .Lforeign_access, \
		.Ldone, .Lindirect_miss, .Lwrong_count, .Lwrong_path, \
		.Lwrong_registers, .Lwrong_sent_bytes, .Lcannot_map, .Lno_results, .Lfull_journal, \
		.Lend
	.long	AREA_CODE + \label - replay_runtime_code
	.endr

	.section .note.GNU-stack, "", @progbits
