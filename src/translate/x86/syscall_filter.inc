/*
 * Part of runtime.S. It goes on at .Lleave if the thread may make its system call unseen, and
 * otherwise at .Lask. The call's registers are saved, and still hold their values, but for rax.
 */
#define PROT_EXEC 4
#define MAP_FIXED 0x10
#define MAP_FIXED_NOREPLACE 0x100000
#define MREMAP_FIXED 2

.Lfilter:
	movzwl	%gs:LOCAL_RAX, %eax
	movzbl	%gs:SHARED_FILTER(%rax), %eax
	test	$FILTER_ALWAYS, %al
	jnz	.Lruntime_calls
	mov	$LOWEST_WATCHED_ADDRESS, %rcx
	test	$FILTER_SECOND_IS_OFFSET, %al
	jz	1f
	cmp	%rcx, %rsi
	jge	.Lask
1:	test	$FILTER_FOURTH_IS_OFFSET, %al
	jz	1f
	cmp	%rcx, %r10
	jge	.Lask
1:	test	$FILTER_REGISTERS_PAGES, %al
	jz	1f
	cmp	$REGISTER_PAGES_REQUEST, %esi
	je	.Lask
1:	test	$FILTER_EXECUTABLE, %al
	jz	1f
	test	$PROT_EXEC, %dl
	jnz	.Lask
1:	test	$FILTER_FIXED_MOVE, %al
	jz	1f
	test	$MREMAP_FIXED, %r10b
	jnz	.Lask
1:	test	$FILTER_ONLY_IF_FIXED, %al
	jz	1f
	test	$MAP_FIXED | MAP_FIXED_NOREPLACE, %r10d
	jz	.Lleave
1:	test	$FILTER_RANGE, %al
	jz	.Lleave

/* The range goes from rsi to rdi. With a size of 0, mremap maps its page again. */
	xchg	%rdi, %rsi
	cmp	$1, %rdi
	adc	$0, %rdi
	add	%rsi, %rdi
	jc	.Lask
	mov	%gs:SHARED_GUARDED_VERSION, %r10
	test	$1, %r10b
	jnz	.Lask
	find_range SHARED_GUARDED_LAST, SHARED_GUARDED_RANGES, %rcx
	cmp	%gs:SHARED_GUARDED_RANGES(%rax), %rdi
	ja	.Lask
	cmp	%gs:SHARED_GUARDED_VERSION, %r10
	jne	.Lask
	jmp	.Lleave
