/* A flat image that runs at any address. entry.S and foreign.S begin with tables of offsets. */
OUTPUT_FORMAT(binary)
SECTIONS
{
	.text 0 : { *(.text.entry) . = 0x400; *(.text.foreign) *(.text*) *(.rodata*) }
	.data : { *(.data*) *(.bss*) }
	/DISCARD/ : { *(.comment) *(.note*) *(.eh_frame*) }
}
ASSERT(SIZEOF(.data) == 0, "the runtime must have no variables and no tables of pointers")
