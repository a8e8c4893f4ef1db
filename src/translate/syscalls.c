#include "src/translate/syscalls.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

enum {
	SET_SYSCALL_USER_DISPATCH = 59,
	ENABLE_SHADOW_STACK = 0x5001,
	DONTNEED_LOCKED = 24,
	GUARD_INSTALL = 102,
	/* The arguments that follow an address and a size. */
	PROTECTION = 2,
	MMAP_FLAGS = 3,
	MREMAP_NEW_SIZE = 2,
	MREMAP_FLAGS = 3,
	MREMAP_NEW_ADDRESS = 4,
	ADVICE = 2,
};

void syscall_fill_filter(uint8_t filter[TABLE_ENTRIES])
{
	static const uint16_t filtered[] = {
		SYS_clone,
		SYS_clone3,
		SYS_fork,
		SYS_vfork,
		SYS_execve,
		SYS_execveat,
		SYS_rt_sigreturn,
		SYS_arch_prctl,
		SYS_prctl,
		SYS_seccomp,
		SYS_mmap,
		SYS_munmap,
		SYS_mremap,
		SYS_mprotect,
		SYS_madvise,
		SYS_pkey_mprotect,
		SYS_shmat,
		SYS_shmdt,
		SYS_remap_file_pages,
	};

	for (size_t i = 0; i < ARRAY_SIZE(filtered); i++)
		filter[filtered[i]] = 1;
}

static struct extent pages_of(uint64_t address, uint64_t size)
{
	uint64_t end = align_up(address + size, GUEST_PAGE_SIZE);

	return (struct extent){ address, MAX(address, end) };
}

/* Only these can change what a page holds. */
static bool discards_pages(uint64_t advice)
{
	return advice == MADV_DONTNEED || advice == DONTNEED_LOCKED || advice == GUARD_INSTALL ||
	       advice == MADV_FREE || advice == MADV_REMOVE;
}

static const char *confinement(const struct syscall *call)
{
	uint64_t operation = (uint32_t)call->args[0];

	if (call->number == SYS_seccomp && operation <= SECCOMP_SET_MODE_FILTER)
		return "a seccomp filter";
	if (call->number == SYS_prctl && operation == PR_SET_SECCOMP)
		return "a seccomp filter";
	if (call->number == SYS_prctl && operation == SET_SYSCALL_USER_DISPATCH && call->args[1])
		return "its own system-call dispatch";
	if (call->number == SYS_arch_prctl && operation == ENABLE_SHADOW_STACK)
		return "a shadow stack";
	return NULL;
}

struct syscall_effect syscall_effect(const struct syscall *call)
{
	const uint64_t *args = call->args;
	struct syscall_effect effect = { .confines = confinement(call) };
	struct extent named = pages_of(args[0], args[1]);

	switch (call->number) {
	case SYS_mmap:
		effect.needs_step = args[PROTECTION] & PROT_EXEC;
		if (args[MMAP_FLAGS] & (MAP_FIXED | MAP_FIXED_NOREPLACE))
			effect.touched[0] = named;
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		effect.needs_step = args[PROTECTION] & PROT_EXEC;
		effect.touched[0] = named;
		break;
	case SYS_mremap:
		/* With an old size of 0 it maps the same pages again. */
		effect.touched[0] = pages_of(args[0], args[1] ?: 1);
		if (args[MREMAP_FLAGS] & MREMAP_FIXED)
			effect.touched[1] =
				pages_of(args[MREMAP_NEW_ADDRESS], args[MREMAP_NEW_SIZE]);
		break;
	case SYS_madvise:
		if (discards_pages(args[ADVICE]))
			effect.touched[0] = named;
		break;
	case SYS_munmap:
	case SYS_remap_file_pages:
		effect.touched[0] = named;
		break;
	case SYS_prctl:
		effect.needs_step = effect.confines != NULL;
		break;
	default:
		effect.needs_step = true;
		break;
	}
	return effect;
}

struct extent syscall_mapped(const struct syscall *call, long result)
{
	if (result > 0 && call->number == SYS_mmap)
		return pages_of(result, call->args[1]);
	if (result > 0 && call->number == SYS_mremap)
		return pages_of(result, call->args[MREMAP_NEW_SIZE]);
	return (struct extent){ 0 };
}
