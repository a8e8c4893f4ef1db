/* A flat image that runs at any address. entry.S comes first, with its table of offsets. */
OUTPUT_FORMAT(binary)
SECTIONS
{
	.text 0 : { *(.text.entry) *(.text*) *(.rodata*) }
	.data : { *(.data*) *(.bss*) }
	/DISCARD/ : { *(.comment) *(.note*) *(.eh_frame*) }
}
ASSERT(SIZEOF(.data) == 0, "the runtime must have no variables and no tables of pointers")
