#include "src/syscall/effects.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "replay/base/util.h"

/* Newer than the headers that we may be built with. */
enum {
	SET_SYSCALL_USER_DISPATCH = 59,
	ENABLE_SHADOW_STACK = 0x5001,
	DONTNEED_LOCKED = 24,
	GUARD_INSTALL = 102,
};

/* The arguments that follow an address and a size. */
enum {
	PROTECTION = 2,
	MMAP_FLAGS = 3,
	MREMAP_NEW_SIZE = 2,
	MREMAP_FLAGS = 3,
	MREMAP_NEW_ADDRESS = 4,
	ADVICE = 2,
	PROCESS_ADVICE = 3,
};

static struct extent pages_of(uint64_t address, uint64_t size)
{
	uint64_t end = align_up(address + size, getpagesize());

	return (struct extent){ address, MAX(address, end) };
}

void predict_mmap(const uint64_t *args, struct syscall_effect *effect)
{
	effect->may_add_code = args[PROTECTION] & PROT_EXEC;
	effect->mapped_size = args[1];
	if (args[MMAP_FLAGS] & (MAP_FIXED | MAP_FIXED_NOREPLACE))
		effect->touched[0] = pages_of(args[0], args[1]);
}

void predict_munmap(const uint64_t *args, struct syscall_effect *effect)
{
	effect->unmaps = true;
	effect->touched[0] = pages_of(args[0], args[1]);
}

void predict_mremap(const uint64_t *args, struct syscall_effect *effect)
{
	/* With an old size of 0 it maps the same pages again. */
	effect->touched[0] = pages_of(args[0], args[1] ?: 1);
	effect->mapped_size = args[MREMAP_NEW_SIZE];
	if (args[MREMAP_FLAGS] & MREMAP_FIXED)
		effect->touched[1] = pages_of(args[MREMAP_NEW_ADDRESS], args[MREMAP_NEW_SIZE]);
}

void predict_mprotect(const uint64_t *args, struct syscall_effect *effect)
{
	effect->may_add_code = args[PROTECTION] & PROT_EXEC;
	effect->touched[0] = pages_of(args[0], args[1]);
}

static bool changes_content(uint32_t advice)
{
	return advice == MADV_DONTNEED || advice == DONTNEED_LOCKED || advice == GUARD_INSTALL ||
	       advice == MADV_FREE || advice == MADV_REMOVE;
}

void predict_madvise(const uint64_t *args, struct syscall_effect *effect)
{
	if (changes_content(args[ADVICE]))
		effect->touched[0] = pages_of(args[0], args[1]);
}

void predict_process_madvise(const uint64_t *args, struct syscall_effect *effect)
{
	effect->has_unknown_extent = changes_content(args[PROCESS_ADVICE]);
}

void predict_map_shadow_stack(const uint64_t *args, struct syscall_effect *effect)
{
	effect->mapped_size = args[1];
}

void predict_remap_file_pages(const uint64_t *args, struct syscall_effect *effect)
{
	effect->touched[0] = pages_of(args[0], args[1]);
}

void predict_unknown_extent(const uint64_t *args, struct syscall_effect *effect)
{
	effect->has_unknown_extent = true;
}

void predict_setrlimit(const uint64_t *args, struct syscall_effect *effect)
{
	effect->limits_address_space = (uint32_t)args[0] == RLIMIT_AS && args[1];
}

/* It takes a process first. */
void predict_prlimit(const uint64_t *args, struct syscall_effect *effect)
{
	predict_setrlimit(args + 1, effect);
}

void predict_seccomp(const uint64_t *args, struct syscall_effect *effect)
{
	uint32_t operation = args[0];

	if (operation == SECCOMP_SET_MODE_STRICT && !args[1] && !args[2])
		effect->sandbox = SANDBOX_SECCOMP_STRICT;
	if (operation == SECCOMP_SET_MODE_FILTER)
		effect->sandbox = SANDBOX_SECCOMP_FILTER;
	effect->filter_address = args[2];
}

void predict_prctl(const uint64_t *args, struct syscall_effect *effect)
{
	uint32_t operation = args[0];

	if (operation == PR_SET_SECCOMP && args[1] == SECCOMP_MODE_STRICT)
		effect->sandbox = SANDBOX_SECCOMP_STRICT;
	if (operation == PR_SET_SECCOMP && args[1] == SECCOMP_MODE_FILTER)
		effect->sandbox = SANDBOX_SECCOMP_FILTER;
	if (operation == SET_SYSCALL_USER_DISPATCH && args[1])
		effect->sandbox = SANDBOX_USER_DISPATCH;
	effect->filter_address = args[2];
}

void predict_arch_prctl(const uint64_t *args, struct syscall_effect *effect)
{
	if ((uint32_t)args[0] == ENABLE_SHADOW_STACK)
		effect->sandbox = SANDBOX_SHADOW_STACK;
}

struct syscall_effect syscall_effect(const struct syscall *call)
{
	const struct syscall_info *info = syscall_info(call->number);
	struct syscall_effect effect = { 0 };

	if (info->predict)
		info->predict(call->args, &effect);
	return effect;
}
