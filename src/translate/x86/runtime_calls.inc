/*
 * Part of runtime.S: two system calls that copy or replace registers, and would otherwise take
 * several stops each. The main thread says in the local state which of them may be made here. Any
 * other call goes on at .Lask. The call's registers are saved, and all but rax still hold theirs.
 */
#define CLONE_VFORK 0x4000
#define CLONE_THREAD 0x10000
#define CLONE_UNTRACED 0x800000

#define STEPPED_FLAGS ((1 << TRAP_FLAG_BIT) | (1 << ALIGNMENT_CHECK_FLAG_BIT))
#define USER_CODE_SEGMENT 0x33

/* From here to .Lswitch_stack, the program's memory is read, which may fault. */
.Lruntime_calls:
	mov	%gs:LOCAL_RAX, %rax
	cmp	$__NR_rt_sigreturn, %rax
	je	.Lsigreturn
	cmpl	$0, %gs:LOCAL_MAY_START_THREADS
	je	.Lask
	mov	%gs:LOCAL_POINTER, %rdx
	mov	(%rdx), %edx
	mov	.Ltargets(%rip), %rcx
	mov	(%rcx,%rdx,8), %rcx
	cmp	%gs:LOCAL_THREAD_START, %rcx
	jne	.Lask
	cmp	$__NR_clone, %rax
	je	1f
	cmp	$__NR_clone3, %rax
	jne	.Lask
	mov	(%rdi), %edi
1:	and	$CLONE_THREAD | CLONE_VFORK | CLONE_UNTRACED, %edi
	cmp	$CLONE_THREAD, %edi
	jne	.Lask
	mov	%gs:LOCAL_RESUME, %rax
	add	$SYSCALL_INSN_SIZE, %rax
	mov	%rax, %gs:LOCAL_TARGET
	lea	.Lclone(%rip), %rax
	mov	%rax, %gs:LOCAL_RESUME
	jmp	.Lleave

/*
 * The kernel is given a copy of the signal frame that leads to .Lreturned. Whether it heeds a new
 * alternate stack depends on the stack pointer, so that part must be as it was in the delivery.
 */
.Lsigreturn:
	mov	%gs:LOCAL_SIGNAL_FRAME, %rcx
	test	%rcx, %rcx
	jz	.Lask
	cmp	%rcx, %rsp
	jne	.Lask
	mov	%gs:LOCAL_POINTER, %rax
	cmp	%gs:LOCAL_LIMIT, %rax
	jae	.Lask
	xor	%ecx, %ecx
1:	mov	(%rsp,%rcx), %rax
	cmp	$FRAME_REGISTERS, %ecx
	jae	2f
	cmp	%gs:LOCAL_FRAME_COPY(%rcx), %rax
	jne	.Lask
2:	mov	%rax, %gs:LOCAL_FRAME_COPY(%rcx)
	add	$8, %ecx
	cmp	$FRAME_SIZE, %ecx
	jb	1b

	testl	$STEPPED_FLAGS, %gs:LOCAL_FRAME_COPY + FRAME_FLAGS
	jnz	.Lask
	cmpw	$USER_CODE_SEGMENT, %gs:LOCAL_FRAME_COPY + FRAME_CODE_SEGMENT
	jne	.Lask
	lea	.Lreturned(%rip), %rax
	mov	%gs:LOCAL_FRAME_COPY + FRAME_PC, %rcx
	mov	%rax, %gs:LOCAL_FRAME_COPY + FRAME_PC
	mov	%rcx, %gs:LOCAL_TARGET
	mov	%gs:LOCAL_SELF, %rcx
	mov	$__NR_rt_sigreturn, %eax

.Lswitch_stack:
	lea	LOCAL_FRAME_COPY(%rcx), %rsp
	syscall
/* A new seccomp filter has refused it. */
	mov	%gs:LOCAL_SIGNAL_FRAME, %rsp
	jmp	.Lask

/* All registers are the program's, and the target is saved. This ends as an indirect jump does. */
.Lreturned:
	mov	%r11, %gs:LOCAL_R11
	mov	%rcx, %gs:LOCAL_SPILL
	mov	%gs:LOCAL_POINTER, %r11
	mov	%gs:LOCAL_RETURN_MARK, %ecx
	lea	RING_WORD_SIZE(%r11), %r11
	mov	%ecx, (%r11)
	movzwl	%gs:LOCAL_TARGET, %ecx
	jmp	*%gs:SHARED_IBL_TABLE(,%rcx,8)

/*
 * The parent goes on after the call in its block. The new thread stops before it runs, and is made
 * native. If we have died, it goes to its own code by itself, and leaves its parent's state alone.
 */
.Lclone:
	syscall
	mov	%rax, %rcx
	jrcxz	1f
	jmp	*%gs:LOCAL_TARGET
1:	mov	%gs:LOCAL_THREAD_START, %rcx
	jmp	*%rcx
.Lruntime_calls_end:
