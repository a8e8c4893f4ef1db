/* Runs more than 2^32 instructions in well under a second. */
	.globl _start
_start:
	mov $18000000, %ecx
1:	.rept 250
	nop
	.endr
	dec %ecx
	jnz 1b
	mov $60, %eax
	xor %edi, %edi
	syscall

	.section .note.GNU-stack, "", @progbits
