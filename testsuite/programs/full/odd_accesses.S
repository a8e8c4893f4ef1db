/* Instructions whose operand is not all of what they access, or is more. It ends at a ud2. */
	.globl	_start
_start:	lea	stack_top(%rip), %rsp
	mov	$158, %eax		/* arch_prctl(ARCH_SET_FS, data) */
	mov	$0x1002, %edi
	lea	data(%rip), %rsi
	syscall
	lea	data(%rip), %rbx

	mov	$8 * 40 + 3, %r11d
	btc	%r11, 8(%rbx)
	mov	$-70, %ecx
	btc	%ecx, 100(%rbx)
	mov	$77, %al
	xlat
	nopl	8(%rbx)
	prefetcht0 16(%rbx)
	lea	120(%rbx), %rdi
	mov	$5, %ecx
	std
	rep stosl
	cld
	mov	%rbx, %rdi
	mov	$-1, %rcx
	mov	$30, %al
	repne scasb
	push	%fs:56
	pop	%fs:64

#ifdef __AVX2__
	vmovdqu	indices(%rip), %ymm1
	vmovdqu	mask(%rip), %ymm2
	vpmaskmovd %ymm1, %ymm2, 128(%rbx)
	vpgatherdd %ymm2, 96(%rbx, %ymm1, 4), %ymm3
#endif
#ifdef __AVX512BW__
	vpternlogd $0xff, %zmm4, %zmm4, %zmm4
	mov	$0x0f0f0, %eax
	kmovq	%rax, %k1
	vmovdqu8 %zmm4, 160(%rbx){%k1}
	vpcompressd %zmm4, 4(%rbx){%k1}
	vpscatterdd %ymm4, 96(%rbx, %ymm1, 4){%k1}
#endif
	ud2

	.data
data:	.set	byte, 0
	.rept	256
	.byte	byte
	.set	byte, byte + 1
	.endr
indices: .long	-20, 3, -7, 11, 20, -1, 6, -12
mask:	.long	-1, 0, -1, 0, 0, -1, 0, 0
	.skip	256
stack_top:

	.section .note.GNU-stack, "", @progbits
