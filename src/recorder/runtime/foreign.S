/*
 * A block jumps here before an instruction that may read foreign memory. r11 is the address of the
 * code that jumped, ecx the request, and the block's rcx and ring pointer are saved. The thread goes
 * on just after that code if the memory is private, and FOREIGN_REJOIN_SIZE further if it is not.
 *
 * A thread that stops or faults here is put back at r11, by src/source/full/foreign.c.
 */
#include "src/recorder/runtime/shared.h"

#define FUTEX_OWNER_DIED 0x40000000

#define RANGE_START %gs:SHARED_FOREIGN + FOREIGN_RANGES(%rax)
#define RANGE_END %gs:SHARED_FOREIGN + FOREIGN_RANGES + 8(%rax)

/* Logs rax, beyond the ring pointer. */
.macro	put_result
	movl	$RESULT_TAG, (%r11)
	mov	%rax, RING_WORD_SIZE(%r11)
	add	$RESULT_WORDS * RING_WORD_SIZE, %r11
.endm

/* Loads the SIZE bytes at rsi to rax, and goes on at the label after it, if that is what cl says. */
.macro	load_if size, next, insn:vararg
	cmp	$\size, %cl
	jne	\next
	\insn
.endm

.macro	restore_registers
	mov	%gs:LOCAL_FLAGS, %eax
	add	$OVERFLOW_IF_ONE, %al
	sahf
	mov	%gs:LOCAL_RAX, %rax
	mov	%gs:LOCAL_RDX, %rdx
	mov	%gs:LOCAL_RSI, %rsi
	mov	%gs:LOCAL_RDI, %rdi
.endm

	.section .text.foreign, "ax"
.Lstart:
	.irp	label, .Lentry, .Lregisters_saved, .Lflags_saved, .Lvector_changed, \
		.Lvector_restored, .Lcopying, .Lcopied, .Lend
	.long	FOREIGN_LAYOUT + \label - .Lstart
	.endr

	.balign	16
.Lentry:
	mov	%r11, %gs:LOCAL_RESUME
	mov	%rax, %gs:LOCAL_RAX
	mov	%rdx, %gs:LOCAL_RDX
	mov	%rsi, %gs:LOCAL_RSI
	mov	%rdi, %gs:LOCAL_RDI
.Lregisters_saved:
	lahf
	seto	%al
	mov	%eax, %gs:LOCAL_FLAGS
.Lflags_saved:
	test	$FOREIGN_COPY, %ecx
	jnz	.Lcopy

	mov	%gs:LOCAL_ACCESS, %rsi
	movzbl	%cl, %edi
	add	%rsi, %rdi
	find_foreign_range SHARED_FOREIGN, %r11
	cmp	RANGE_START, %rdi
	jbe	.Lis_private
	test	$FOREIGN_STEP, %ecx
	jnz	.Lask_for_step
	mov	%gs:LOCAL_POINTER, %r11
	cmp	%gs:LOCAL_LIMIT, %r11
	jae	.Lask_for_room
	test	$FOREIGN_LOAD, %ecx
	jz	.Lis_foreign

	/* The copy is aligned as the operand is, so that the instruction faults if it should. */
	mov	%esi, %edx
	and	$LARGEST_ACCESS - 1, %edx
	add	$OPERAND_COPY, %edx
	add	%gs:LOCAL_SELF, %rdx
	load_if	4, 1f, mov (%rsi), %eax
	jmp	2f
1:	load_if	2, 1f, movzwl (%rsi), %eax
	jmp	2f
1:	load_if	1, 1f, movzbl (%rsi), %eax
2:	mov	%rdx, %gs:LOCAL_ACCESS
	mov	%rax, (%rdx)
	put_result
	jmp	.Lis_foreign

	/* Programs count on an aligned load of 16 bytes being atomic. */
1:	mov	%rdx, %gs:LOCAL_ACCESS
	cmp	$16, %cl
	jne	1f
	movups	%xmm0, %gs:SAVED_VECTOR
	movups	(%rsi), %xmm0
.Lvector_changed:
	movups	%xmm0, (%rdx)
	movups	%gs:SAVED_VECTOR, %xmm0
.Lvector_restored:
	mov	%rdx, %rsi
	lea	16(%rdx), %rdi
1:	mov	(%rsi), %rax
	mov	%rax, (%rdx)
	put_result
	add	$8, %rsi
	add	$8, %rdx
	cmp	%rdi, %rsi
	jb	1b

.Lis_foreign:
	mov	%gs:LOCAL_RESUME, %r11
	add	$FOREIGN_CALL_SIZE + FOREIGN_REJOIN_SIZE, %r11
	restore_registers
	jmp	*%r11

.Lis_private:
	mov	%gs:LOCAL_RESUME, %r11
	add	$FOREIGN_CALL_SIZE, %r11
	restore_registers
	jmp	*%r11

/* The translator's runtime waits for the answer, and then has the block jump here again. */
.Lask_for_step:
	testl	$FUTEX_OWNER_DIED, %gs:SHARED_OWNER
	jnz	.Lis_private
	movl	$1, %gs:LOCAL_WANTS_STEP
.Lask_for_room:
	mov	%gs:LOCAL_RESUME, %r11
	restore_registers
	jmp	*%gs:LOCAL_RING_ENTRY

/* A rep movs. Its count is in the spill field, and cl is the size of its elements. */
.Lcopy:
	mov	%gs:LOCAL_SPILL, %rdi
	test	%rdi, %rdi
	jz	.Lis_private
	mov	%rdi, %gs:COPY_COUNT
	shr	$LONGEST_REPEAT_BITS, %rdi
	jnz	.Lask_for_step

	/* Only a string instruction shows the direction flag with no stack. */
	mov	%gs:LOCAL_SELF, %rdi
	scasb
	cmp	%gs:LOCAL_SELF, %rdi
	jb	.Lask_for_step

	movzbl	%cl, %edi
	imul	%gs:COPY_COUNT, %rdi
	add	%rsi, %rdi
	find_foreign_range SHARED_FOREIGN, %r11
	cmp	RANGE_START, %rdi
	jbe	.Lis_private

	/* A replay may do it in parts, which must all be foreign, and read none of its stores. */
	cmp	RANGE_START, %rsi
	jb	.Lask_for_step
	cmp	RANGE_END, %rdi
	ja	.Lask_for_step
	mov	%rdi, %rdx
	mov	%gs:LOCAL_RDI, %rdi
	cmp	%rsi, %rdi
	jbe	1f
	cmp	%rdx, %rdi
	jb	.Lask_for_step

1:	movzbl	%cl, %ecx
	mov	%gs:LOCAL_POINTER, %r11
	mov	%rsi, %gs:COPY_SOURCE
	mov	%rdi, %gs:COPY_DESTINATION
	mov	%r11, %gs:COPY_POINTER

/* From here on rdi alone says how far it has come, since stos stores and counts at once. */
.Lcopying:
1:	lea	8(%rsi), %rax
	cmp	%rdx, %rax
	ja	2f
	cmp	%gs:LOCAL_LIMIT, %r11
	jae	4f
	mov	(%rsi), %rax
	put_result
	stosq
	add	$8, %rsi
	jmp	1b

2:	cmp	%rdx, %rsi
	jae	4f
	cmp	%gs:LOCAL_LIMIT, %r11
	jae	4f
	load_if	4, 1f, mov (%rsi), %eax
	put_result
	stosl
	jmp	3f
1:	load_if	2, 1f, movzwl (%rsi), %eax
	put_result
	stosw
	jmp	3f
1:	movzbl	(%rsi), %eax
	put_result
	stosb
3:	add	%rcx, %rsi
	jmp	2b

4:	mov	%rsi, %gs:LOCAL_RSI
	mov	%rdi, %gs:LOCAL_RDI
	mov	%r11, %gs:LOCAL_POINTER
	mov	%rdx, %rax
	sub	%rsi, %rax
	xor	%edx, %edx
	div	%rcx
	mov	%rax, %gs:LOCAL_SPILL
.Lcopied:
	test	%rax, %rax
	jnz	.Lask_for_room
	jmp	.Lis_private
.Lend:

	.section .note.GNU-stack, "", @progbits
