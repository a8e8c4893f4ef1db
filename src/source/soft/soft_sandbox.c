/* A program that sandboxes itself: what must happen before its call, and after. */
#include "src/source/soft/soft.h"

enum {
	/* For threads that start under a filter which lets us map no more memory. */
	SPARE_CONTEXTS = 64
};

/* Under these no translated code can run. */
static const char *const hopeless[] = {
	[SANDBOX_USER_DISPATCH] = "The program sets up its own system-call dispatch",
	[SANDBOX_SHADOW_STACK] = "The program sets up a shadow stack",
};

static struct bkt_error *read_filter(const struct process *process, uint64_t address,
				     struct seccomp_filter *ret)
{
	struct sock_fprog header;

	if (process_read(process, address, &header, sizeof(header)) != sizeof(header) ||
	    !header.len)
		return NULL;

	size_t size = header.len * sizeof(*ret->rules);
	AUTO_FREE struct sock_filter *rules = malloc(size);
	if (!rules)
		return error_no_memory();
	if (process_read(process, (uintptr_t)header.filter, rules, size) == size) {
		ret->rules = TAKE(rules);
		ret->count = header.len;
	}
	return NULL;
}

/* The new filter does not hold yet, so we can still map what later threads will need. */
static void reserve_contexts(struct soft_thread *thread)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	struct seccomp_filters *filters = &task->process->seccomp;

	filters->list.count--;
	translator_reserve_contexts(&soft->translator, task, soft_ring_words(&soft->base),
				    soft->threads.count + SPARE_CONTEXTS);
	filters->list.count++;
}

/* The filter counts from now on, as it may reach the other threads before the call returns. */
static struct bkt_error *announce_filter(struct soft_thread *thread,
					 const struct syscall_effect *effect)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	struct seccomp_filter filter = { .installer = task->tid };

	if (effect->sandbox == SANDBOX_SECCOMP_FILTER) {
		TRY(read_filter(task->process, effect->filter_address, &filter));
		/* Libraries make calls that are sure to fail, to see what the kernel has. */
		if (!filter.rules)
			return NULL;
	}
	TRY(seccomp_filters_add(&task->process->seccomp, filter));
	thread->has_announced_filter = true;
	if (!translator_is_installed(&soft->translator))
		return NULL;
	if (!guest_memory_can_grow(task))
		reserve_contexts(thread);
	soft->base.needs_pause |= translator_defies_seccomp(&soft->translator);
	return NULL;
}

struct bkt_error *soft_before_sandbox(struct soft_thread *thread,
				      const struct syscall_effect *effect)
{
	if (hopeless[effect->sandbox]) {
		soft_thread_set_confining(thread, true);
		soft_request_uninstall(soft_of(thread->base.source));
		return NULL;
	}
	return thread->has_announced_filter ? NULL : announce_filter(thread, effect);
}

struct bkt_error *soft_after_sandbox(struct soft_thread *thread,
				     const struct syscall_effect *effect)
{
	struct soft *soft = soft_of(thread->base.source);
	struct task *task = thread->base.task;
	bool succeeded = !syscall_failed(host_syscall_result(task));

	if (hopeless[effect->sandbox]) {
		soft_thread_set_confining(thread, false);
		if (!succeeded || soft->has_given_up)
			return NULL;
		soft->has_given_up = true;
		return soft_fall_back(
			soft, error_new(BKT_ERROR_UNSUPPORTED, "%s", hopeless[effect->sandbox]));
	}

	thread->has_announced_filter = false;
	seccomp_filters_settle(&task->process->seccomp, task->tid, succeeded);
	if (!succeeded && translator_is_installed(&soft->translator))
		translator_obey_seccomp(&soft->translator);
	return NULL;
}
