/* The `soft` source: the program runs from a translated copy of its code that logs its branches. */
#include "src/source/soft/soft.h"

#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "src/process/procfs.h"
#include "src/translate/syscalls.h"

/* A filter that we run under too, as in a container, allows our calls: we make the same ones. */
static bool has_own_filter(pid_t tid)
{
	return procfs_status_number(tid, "Seccomp", DECIMAL) !=
		       procfs_status_number(getpid(), "Seccomp", DECIMAL) ||
	       procfs_status_number(tid, "Seccomp_filters", DECIMAL) >
		       procfs_status_number(getpid(), "Seccomp_filters", DECIMAL);
}

static bool has_shadow_stack(pid_t tid)
{
	AUTO_VECTOR byte_vector status = { 0 };

	error_free(procfs_read(procfs_path(tid, "status").text, &status));
	return status.count && strstr((const char *)status.items, "x86_Thread_features:\tshstk");
}

static struct bkt_error *check_process(const struct process *process, struct task *task)
{
	if (host_current_isa(task) != ISA_X86_64)
		return error_new(BKT_ERROR_UNSUPPORTED, "it runs 32-bit code");
	if (has_shadow_stack(task->tid))
		return error_new(BKT_ERROR_UNSUPPORTED, "it has a shadow stack");
	hash_map_for_each(entry, &process->tasks) {
		if (has_own_filter((pid_t)entry->key))
			return error_new(BKT_ERROR_UNSUPPORTED,
					 "its seccomp filter could kill it for our system calls");
	}
	return NULL;
}

struct bkt_error *soft_refresh_space(struct soft *soft)
{
	TRY(code_map_update(soft->base.code));

	LOCK_TRANSLATOR(&soft->translator);
	return space_copy(&soft->translator.cache.space, &soft->base.trace->space);
}

struct bkt_error *soft_install(struct soft *soft, struct task *task)
{
	struct translator *translator = &soft->translator;

	if (translator_is_installed(translator))
		return NULL;
	TRY(check_process(soft->base.process, task));
	TRY(translator_install(translator, task));

	soft->base.code->stale = true;
	struct bkt_error *error = soft_refresh_space(soft);
	if (!error)
		error = translator_grow(translator, task, host_pc(task),
					soft->base.settings->soft_cache_size);
	if (error)
		translator_uninstall(translator, task);
	return error;
}

static struct bkt_error *uninstall(struct soft *soft, struct task *task)
{
	struct bkt_error *error = NULL;

	vector_for_each(thread, &soft->threads)
		error = error_first(error, soft_thread_leave_context(*thread));
	translator_uninstall(&soft->translator, task);
	exit_runs_deinit(&soft->exit_runs);
	return error;
}

static struct bkt_error *soft_open(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	source->buffer_size = software_ring_round_size(source->buffer_size);
	TRY(translator_init(&soft->translator, source->process, source->rseq));
	soft->translator.tuning = source->settings->soft_tuning;
	source->fd = soft->translator.event_fd;

	struct bkt_error *cause = task ? soft_install(soft, task) : NULL;
	if (!cause)
		return NULL;

	struct bkt_error *refusal = error_new(
		BKT_ERROR_UNSUPPORTED,
		"The program cannot be translated: %s. \"record btrace step\" works, slowly.",
		cause->message);
	error_free(cause);
	translator_deinit(&soft->translator);
	return refusal;
}

static void soft_close(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	error_free(uninstall(soft, task));
	translator_deinit(&soft->translator);
	vector_deinit(&soft->threads);
}

static struct bkt_error *soft_exec(struct source *source)
{
	struct soft *soft = soft_of(source);
	struct bkt_error *error = uninstall(soft, NULL);

	hash_map_deinit(&soft->translator.cache.breakpoints);
	soft->translator.memory.avoided.count = 0;
	vector_for_each(thread, &soft->threads) {
		(*thread)->is_stepped = false;
		soft_thread_set_confining(*thread, false);
	}
	soft->has_given_up = false;
	return error;
}

static struct bkt_error *soft_paused(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	if (soft->must_uninstall) {
		soft->must_uninstall = false;
		return uninstall(soft, task);
	}
	vector_for_each(thread, &soft->threads)
		TRY(software_ring_read(&(*thread)->ring));
	exit_runs_deinit(&soft->exit_runs);

	LOCK_TRANSLATOR(&soft->translator);
	cache_flush(&soft->translator.cache);
	return NULL;
}

static void request_uninstall(struct soft *soft)
{
	soft->must_uninstall = translator_is_installed(&soft->translator);
	soft->base.needs_pause |= soft->must_uninstall;
}

static struct bkt_error *soft_before_syscall(struct source_thread *thread,
					     const struct syscall *call)
{
	struct soft *soft = soft_of(thread->source);
	struct guest_memory *memory = &soft->translator.memory;
	struct syscall_effect effect = syscall_effect(call);

	if (effect.confines) {
		soft_thread_set_confining(soft_thread_of(thread), true);
		request_uninstall(soft);
	}
	for (size_t i = 0; i < ARRAY_SIZE(effect.touched); i++) {
		if (!guest_memory_overlaps(memory, effect.touched[i]))
			continue;
		request_uninstall(soft);
		TRY(guest_memory_avoid(memory, effect.touched[i]));
	}
	if (soft->base.needs_pause)
		soft_thread_of(thread)->step_at = host_pc(thread->task);
	return NULL;
}

static void invalidate(struct soft *soft, struct extent extent)
{
	LOCK_TRANSLATOR(&soft->translator);

	cache_invalidate(&soft->translator.cache, extent.start, extent.end);
}

/* Libraries make calls that are sure to fail, to see what the kernel has. */
static void end_confining(struct source_thread *thread, const char *confinement)
{
	struct soft *soft = soft_of(thread->source);

	soft_thread_set_confining(soft_thread_of(thread), false);
	if (host_syscall_result(thread->task) < 0 || soft->has_given_up)
		return;
	soft->has_given_up = true;
	observer_notice(soft->base.trace->observer,
			"The program sets up %s, under which it cannot be translated safely. "
			"Recording goes on as with \"step\", slowly.",
			confinement);
}

static struct bkt_error *soft_after_syscall(struct source_thread *thread,
					    const struct syscall *call)
{
	struct soft *soft = soft_of(thread->source);
	struct syscall_effect effect = syscall_effect(call);

	if (effect.confines)
		end_confining(thread, effect.confines);
	if (!translator_is_installed(&soft->translator))
		return NULL;
	/* Shared segments are detached by their address alone. */
	if (call->number == SYS_shmdt || call->number == SYS_shmat)
		effect.touched[0] = (struct extent){ 0, UINT64_MAX };
	if (syscall_changes_mappings(call->number))
		TRY(soft_refresh_space(soft));

	invalidate(soft, syscall_mapped(call, host_syscall_result(thread->task)));
	for (size_t i = 0; i < ARRAY_SIZE(effect.touched); i++)
		invalidate(soft, effect.touched[i]);
	if (call->number == SYS_munmap)
		rseq_sections_forget(soft->base.rseq, effect.touched[0].start,
				     effect.touched[0].end);
	return NULL;
}

static void soft_memory_changed(struct source *source, uint64_t address, uint64_t size)
{
	invalidate(soft_of(source), (struct extent){ address, address + size });
}

/* No block holds an instruction that has a breakpoint, so a thread that comes there asks us. */
static struct bkt_error *soft_breakpoint(struct source *source, uint64_t address, bool set)
{
	struct translator *translator = &soft_of(source)->translator;
	LOCK_TRANSLATOR(translator);

	if (!set) {
		hash_map_remove(&translator->cache.breakpoints, address);
		return NULL;
	}
	cache_invalidate(&translator->cache, address, address + 1);
	return hash_map_put(&translator->cache.breakpoints, address, true);
}

static struct bkt_error *soft_service(struct source *source)
{
	eventfd_t events;

	if (eventfd_read(source->fd, &events) < 0)
		return NULL;
	vector_for_each(thread, &soft_of(source)->threads)
		TRY(soft_thread_service(*thread));
	return NULL;
}

static struct bkt_error *soft_stepped(struct source_thread *thread, const struct run *insn)
{
	return software_ring_add_insn(&soft_thread_of(thread)->ring, insn);
}

static struct bkt_error *soft_mark(struct source_thread *thread, const struct mark *mark)
{
	return software_ring_add_mark(&soft_thread_of(thread)->ring, mark);
}

static struct bkt_error *soft_read(struct source_thread *thread)
{
	return software_ring_read(&soft_thread_of(thread)->ring);
}

const struct source_ops soft_source = {
	.info = { .name = "soft", .format = "Software trace", .default_buffer_size = 4 * MIB },
	.source_size = sizeof(struct soft),
	.thread_size = sizeof(struct soft_thread),
	.open = soft_open,
	.close = soft_close,
	.add_thread = soft_add_thread,
	.remove_thread = soft_remove_thread,
	.plan = soft_plan,
	.stopped = soft_stopped,
	.stepped = soft_stepped,
	.before_syscall = soft_before_syscall,
	.after_syscall = soft_after_syscall,
	.mark = soft_mark,
	.read = soft_read,
	.breakpoint = soft_breakpoint,
	.memory_changed = soft_memory_changed,
	.exec = soft_exec,
	.service = soft_service,
	.paused = soft_paused,
};
