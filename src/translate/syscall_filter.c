/*
 * Which system calls a thread may make from the cache. The runtime decides the common cases by
 * itself, from the shared filter and the guarded ranges, and asks the dispatcher about the rest.
 */
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "src/process/pages/userfault.h"
#include "src/process/procfs.h"
#include "src/syscall/effects.h"
#include "src/translate/translator.h"

/* The runtime's tests must be true for each call that is not CALL_UNSEEN. */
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

_Static_assert(REGISTER_PAGES_REQUEST == UFFDIO_REGISTER, "the runtime tests for that");

/* For the calls that cannot be made while pages are watched. */
static uint8_t tests_for_watch(long number)
{
	switch (number) {
	case SYS_userfaultfd:
		return FILTER_ALWAYS;
	case SYS_ioctl:
		return FILTER_REGISTERS_PAGES;
	case SYS_lseek:
		return FILTER_SECOND_IS_OFFSET;
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		return FILTER_FOURTH_IS_OFFSET;
	default:
		return 0;
	}
}

static uint8_t tests_for(const struct translator *translator, long number)
{
	const struct syscall_info *info = syscall_info(number);

	if (translator->makes_calls_natively ||
	    translator->cache.process->caught_syscalls[number] ||
	    (info->flags & SYSCALL_NEEDS_NATIVE_STATE))
		return FILTER_ALWAYS;
	if (!info->predict)
		return translator->may_watch ? tests_for_watch(number) : 0;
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

static bool overlaps_watchable(const struct write_watch *watch, struct extent extent)
{
	size_t first = vector_partition(range, &watch->watchable, range->end <= extent.start);

	return first < watch->watchable.count && watch->watchable.items[first].start < extent.end;
}

bool filter_rules_out_watch(const struct translator *translator, const struct syscall *call)
{
	const struct write_watch *watch = &translator->cache.watch;
	uint8_t tests = tests_for_watch(call->number);
	uint64_t offset = call->args[tests == FILTER_SECOND_IS_OFFSET ? 1 : 3];

	if (!translator->may_watch)
		return false;
	/* It fails across mappings that our registration has kept apart. */
	if (call->number == SYS_mremap)
		return overlaps_watchable(watch, syscall_effect(call).touched[0]);
	/* A page can belong to only one userfaultfd, and the program's may be older than ours. */
	if (tests == FILTER_REGISTERS_PAGES)
		return (uint32_t)call->args[1] == UFFDIO_REGISTER;
	return tests == FILTER_ALWAYS ||
	       (tests && overlaps_watchable(watch, (struct extent){ offset, offset + 1 }));
}

static bool holds_code(const struct space *space, struct extent extent)
{
	if (extent.start == extent.end)
		return false;
	for (size_t i = space_index_from(space, extent.start);
	     i < space->ranges.count && space->ranges.items[i].start < extent.end; i++) {
		if (space->ranges.items[i].executable)
			return true;
	}
	return false;
}

static bool holds_our_memory(const struct translator *translator, struct extent extent)
{
	return extent.start != extent.end && guest_memory_overlaps(&translator->memory, extent);
}

static bool needs_stop(const struct translator *translator, const struct syscall *call,
		       const struct syscall_effect *effect)
{
	if (translator->makes_calls_natively ||
	    syscall_has(call->number, SYSCALL_NEEDS_NATIVE_STATE) || effect->has_unknown_extent ||
	    effect->sandbox || effect->limits_address_space ||
	    process_catches_syscall(translator->cache.process, call->number))
		return true;
	if (translator->needs_stop && translator->needs_stop(translator->needs_stop_argument, call))
		return true;
	if (filter_rules_out_watch(translator, call) ||
	    holds_our_memory(translator, effect->touched[0]) ||
	    holds_our_memory(translator, effect->touched[1]))
		return true;
	/* Our mappings may make it fail, which only the main thread would see. */
	return effect->mapped_size && has_address_limit(translator);
}

enum call_way filter_call(const struct translator *translator, const struct syscall *call)
{
	const struct cache *cache = &translator->cache;
	struct syscall_effect effect = syscall_effect(call);

	if (needs_stop(translator, call, &effect))
		return CALL_STOPPED;
	if (!effect.may_add_code && !holds_code(&cache->space, effect.touched[0]) &&
	    !holds_code(&cache->space, effect.touched[1]))
		return CALL_UNSEEN;
	return cache->records_values ? CALL_STOPPED : CALL_REPORTED;
}
