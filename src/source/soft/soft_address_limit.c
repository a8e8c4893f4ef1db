/* Under `ulimit -v` our mappings share the program's allowance, and must give way to its own. */
#include "src/source/soft/soft.h"

#include <errno.h>

#include "src/process/procfs.h"

static uint64_t size_of(struct extent extent)
{
	return extent.end - extent.start;
}

/* Programs also ask for more than the limit allows on purpose, and must then fail as usual. */
static bool would_fit_without_us(const struct soft *soft, pid_t tid,
				 const struct syscall_effect *effect)
{
	uint64_t limit = procfs_address_limit(tid);

	if (limit == UINT64_MAX)
		return false;

	uint64_t used = procfs_status_number(tid, "VmSize", DECIMAL) * KIB;
	vector_for_each(extent, &soft->translator.memory.taken)
		used -= MIN(used, size_of(*extent));
	/* What the call moves or replaces does not count twice. */
	used -= MIN(used, size_of(effect->touched[0]));
	return effect->mapped_size <= limit - MIN(used, limit);
}

struct bkt_error *soft_after_failed_mapping(struct soft_thread *thread,
					    const struct syscall_effect *effect)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	/* The values already hold the failure, so they could not go on through a second try. */
	bool can_repeat = !soft->base.ops->values || soft->base.settings->never_steps_all;

	if (host_syscall_result(task) != -ENOMEM || !can_repeat ||
	    !would_fit_without_us(soft, task->tid, effect))
		return NULL;

	task_edit_registers(task)->rax = -ERESTARTNOINTR;
	soft_request_uninstall(soft);
	if (soft->has_given_up)
		return NULL;
	soft->has_given_up = true;
	return soft_fall_back(
		soft, error_system(ENOMEM, "The program has no room beside the translator"));
}
