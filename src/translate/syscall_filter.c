/*
 * Which system calls a thread may make from the cache. The runtime decides the common cases by
 * itself, from the shared filter and the guarded ranges, and asks the dispatcher about the rest.
 */
#include "src/process/procfs.h"
#include "src/syscall/effects.h"
#include "src/translate/translator.h"

/* The runtime's tests must be true wherever filter_needs_stop() is. */
static uint8_t tests_for_mapping(const struct translator *translator,
				 const struct syscall_info *info)
{
	if (info->predict == predict_munmap || info->predict == predict_madvise)
		return FILTER_RANGE;
	if (info->predict == predict_mprotect)
		return FILTER_RANGE | FILTER_EXECUTABLE;
	if (translator->has_address_limit)
		return FILTER_ALWAYS;
	if (info->predict == predict_mmap)
		return FILTER_RANGE | FILTER_EXECUTABLE | FILTER_ONLY_IF_FIXED;
	return info->predict == predict_mremap ? FILTER_RANGE | FILTER_FIXED_MOVE : FILTER_ALWAYS;
}

static uint8_t tests_for(const struct translator *translator, long number)
{
	const struct syscall_info *info = syscall_info(number);

	if (translator->makes_calls_natively ||
	    translator->cache.process->caught_syscalls[number] ||
	    (info->flags & SYSCALL_NEEDS_NATIVE_STATE))
		return FILTER_ALWAYS;
	if (!info->predict)
		return 0;
	return translator->cache.records_values ? FILTER_ALWAYS
						: tests_for_mapping(translator, info);
}

static bool has_address_limit(const struct translator *translator)
{
	return procfs_address_limit(translator->cache.process->pid) != UINT64_MAX;
}

void filter_update(struct translator *translator)
{
	translator->has_address_limit = has_address_limit(translator);
	for (long number = 0; number < SYSCALL_NUMBER_LIMIT; number++)
		translator->cache.shared->filter[number] = tests_for(translator, number);
}

void filter_follow_address_limit(struct translator *translator)
{
	LOCK_TRANSLATOR(translator);

	if (translator->has_address_limit != has_address_limit(translator))
		filter_update(translator);
}

static bool concerns_us(const struct translator *translator, struct extent extent)
{
	const struct space *space = &translator->cache.space;

	if (extent.start == extent.end)
		return false;
	for (size_t i = space_index_from(space, extent.start);
	     i < space->ranges.count && space->ranges.items[i].start < extent.end; i++) {
		if (space->ranges.items[i].executable)
			return true;
	}
	return guest_memory_overlaps(&translator->memory, extent);
}

bool filter_needs_stop(const struct translator *translator, const struct syscall *call)
{
	struct syscall_effect effect = syscall_effect(call);

	if (translator->makes_calls_natively ||
	    syscall_has(call->number, SYSCALL_NEEDS_NATIVE_STATE) || effect.may_add_code ||
	    effect.has_unknown_extent || effect.sandbox || effect.limits_address_space ||
	    process_catches_syscall(translator->cache.process, call->number))
		return true;
	if (translator->needs_stop && translator->needs_stop(translator->needs_stop_argument, call))
		return true;
	if (concerns_us(translator, effect.touched[0]) ||
	    concerns_us(translator, effect.touched[1]))
		return true;
	/* Our mappings may make it fail, which only the main thread would see. */
	return effect.mapped_size && has_address_limit(translator);
}
