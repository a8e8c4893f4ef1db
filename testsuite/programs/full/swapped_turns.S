/*
 * Reads a word, which decides in which of two turns of a loop it takes which way. Nothing else is
 * left of that word: the same instructions run, and registers and memory end up the same.
 */
#include <asm/unistd.h>

.macro	idle
	mov	$IDLE_TURNS, %ecx
9:	dec	%ecx
	jnz	9b
.endm

	.globl	_start
_start:	mov	$__NR_read, %eax
	xor	%edi, %edi
	lea	word(%rip), %rsi
	mov	$8, %edx
	syscall
	idle

	mov	word(%rip), %ebx
	mov	$2, %ebp
turn:	test	$2, %bl
	jz	1f
	nop
1:	xor	$2, %bl
	dec	%ebp
	jz	2f
	jmp	turn
2:	xor	%ebx, %ebx
	mov	%rbx, word(%rip)

	idle
	mov	$__NR_exit, %eax
	syscall

	.bss
word:	.zero	8

	.section .note.GNU-stack, "", @progbits
