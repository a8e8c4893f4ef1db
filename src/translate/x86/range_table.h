/* Sorted ranges of addresses that a runtime searches. */
#ifndef BACKTRAIL_TRANSLATE_X86_RANGE_TABLE_H
#define BACKTRAIL_TRANSLATE_X86_RANGE_TABLE_H

#define RANGE_SIZE 16

#ifdef __ASSEMBLER__
/* clang-format off */

/*
 * Leaves in rax the offset of the first of RANGES that ends after rsi. LAST holds the offset of the
 * one that marks their end. Both count from the GS base. It changes rdx, SPARE and the flags.
 */
.macro	find_range last, ranges, spare
	xor	%eax, %eax
	mov	%gs:\last, %rdx
	jmp	9f
8:	lea	(%rax, %rdx), \spare
	shr	$1, \spare
	and	$-RANGE_SIZE, \spare
	cmp	%gs:\ranges + 8(\spare), %rsi
	cmovb	\spare, %rdx
	lea	RANGE_SIZE(\spare), \spare
	cmovae	\spare, %rax
9:	cmp	%rdx, %rax
	jb	8b
.endm

/* clang-format on */
#endif
#endif
