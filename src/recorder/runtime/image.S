/* The recorder's runtime, as bytes for us to copy into the program. */
	.section .rodata
	.globl	recorder_image, recorder_image_end
	.balign	16
recorder_image:
	.incbin	"recorder-runtime.bin"
recorder_image_end:

	.section .note.GNU-stack, "", @progbits
