/* A rep instruction, a system call and a loop, with no C library. */
	.text
	.globl	_start
	.type	_start, @function
_start:
	mov	$3, %ebx
again:
	lea	-64(%rsp), %rdi
	mov	$5, %ecx
	.globl	repeat
repeat:
	rep stosb
	mov	$39, %eax	/* getpid */
	.globl	system_call
system_call:
	syscall
	nop
	.globl	mid_run
mid_run:
	nop
	dec	%ebx
	jnz	again
	mov	$60, %eax	/* exit */
	xor	%edi, %edi
	syscall
	.size	_start, . - _start
	.section .note.GNU-stack, "", @progbits
