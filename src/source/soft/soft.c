/* The `soft` source: the program runs from a translated copy of its code that logs its branches. */
#include "src/source/soft/soft.h"

#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "src/process/procfs.h"

static bool has_shadow_stack(pid_t tid)
{
	AUTO_VECTOR byte_vector status = { 0 };

	error_free(procfs_read(procfs_path(tid, "status").text, &status));
	return status.count && strstr((const char *)status.items, "x86_Thread_features:\tshstk");
}

static struct bkt_error *check_process(struct task *task)
{
	if (host_current_isa(task) != ISA_X86_64)
		return error_new(BKT_ERROR_UNSUPPORTED, "it runs 32-bit code");
	if (has_shadow_stack(task->tid))
		return error_new(BKT_ERROR_UNSUPPORTED, "it has a shadow stack");
	return NULL;
}

static uint64_t own_address(const struct trace *trace, uint64_t address)
{
	return address - image_mapping(trace->image, space_mapping_at(&trace->space, address)).bias;
}

/* Whether an ended process leaves our files to the next of its program. */
static bool reuses_memory(const struct soft *soft)
{
	return soft->base.settings->is_child && !soft->translator.cache.records_values;
}

struct bkt_error *soft_install(struct soft *soft, struct task *task)
{
	struct translator *translator = &soft->translator;

	if (translator_is_installed(translator))
		return NULL;
	TRY(check_process(task));
	soft->base.code->stale = true;
	TRY(code_map_update(soft->base.code));
	soft->origin = own_address(soft->base.trace, host_pc(task));
	translator->memory.key = reuses_memory(soft) ? soft_program_key(soft) : 0;
	TRY(translator_install(translator, task));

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
	soft_stop_watching(soft);
	translator_uninstall(&soft->translator, task);
	exit_runs_deinit(&soft->exit_runs);
	return error;
}

struct bkt_error *soft_fall_back(struct soft *soft, struct bkt_error *cause)
{
	struct bkt_error *error = NULL;

	if (soft->base.settings->never_steps_all && cause->errnum == ENOMEM)
		error = error_no_memory();
	else if (soft->base.settings->never_steps_all)
		error = error_new(
			cause->code,
			"%s. Only single-stepping could go on, which \"--source step\" asks for",
			cause->message);
	else
		observer_notice(soft->base.trace->observer,
				"%s. Recording goes on as with \"step\", slowly.", cause->message);
	error_free(cause);
	return error;
}

/* From here on we see each new filter being installed. */
static struct bkt_error *read_filters(struct process *process)
{
	if (process->knows_filters)
		return NULL;
	seccomp_filters_deinit(&process->seccomp);
	process->knows_filters = true;
	hash_map_for_each(entry, &process->tasks) {
		struct task *task = (struct task *)(uintptr_t)entry->value;

		if (!task->ending)
			TRY(task_read_seccomp_filters(task));
	}
	return NULL;
}

static struct bkt_error *read_running(struct soft_thread *thread, uint64_t position)
{
	thread->ring.head = position;
	return software_ring_read(&thread->ring);
}

static struct bkt_error *soft_open(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	source->buffer_size = software_ring_round_size(source->buffer_size);
	TRY(read_filters(source->process));
	TRY(translator_init(&soft->translator, source->process, source->rseq));
	soft->translator.tuning = source->settings->soft_tuning;
	soft->translator.cache.makes_real_calls = true;
	soft->translator.cache.records_values = source->ops->values;
	soft_allow_watch(soft);
	soft->read_running = read_running;
	source->fd = soft->translator.event_fd;

	struct bkt_error *cause = task ? soft_install(soft, task) : NULL;
	if (!cause)
		return NULL;

	struct bkt_error *refusal = error_new(
		BKT_ERROR_UNSUPPORTED,
		"The program cannot be translated: %s. \"%s step\" works, slowly.", cause->message,
		source->settings->never_steps_all ? "--source" : "record btrace");
	error_free(cause);
	source->process->knows_filters = false;
	translator_deinit(&soft->translator);
	return refusal;
}

static void soft_close(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	error_free(uninstall(soft, task));
	source->process->knows_filters = false;
	translator_deinit(&soft->translator);
	vector_deinit(&soft->threads);
}

static struct bkt_error *soft_exec(struct source *source)
{
	struct soft *soft = soft_of(source);
	struct bkt_error *error = soft_set_program_aside(soft);

	error = error_first(error, uninstall(soft, NULL));
	hash_map_deinit(&soft->translator.cache.breakpoints);
	soft->translator.memory.avoided.count = 0;
	vector_for_each(thread, &soft->threads) {
		(*thread)->is_stepped = false;
		soft_thread_set_confining(*thread, false);
	}
	soft->has_given_up = false;
	soft->thread_start = 0;
	soft_allow_watch(soft);
	return error;
}

static struct bkt_error *soft_paused(struct source *source, struct task *task)
{
	struct soft *soft = soft_of(source);

	if (soft->must_uninstall) {
		soft->must_uninstall = false;
		return uninstall(soft, task);
	}
	if (translator_is_installed(&soft->translator))
		translator_obey_seccomp(&soft->translator);
	vector_for_each(thread, &soft->threads)
		TRY(software_ring_read(&(*thread)->ring));
	exit_runs_deinit(&soft->exit_runs);
	translator_flush(&soft->translator);
	return NULL;
}

static void soft_abandon(struct source *source)
{
	write_faults_abandon(&soft_of(source)->translator);
}

void soft_request_uninstall(struct soft *soft)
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

	if (syscall_has(call->number, SYSCALL_CREATES_TASK) &&
	    !(process_clone_flags(soft->base.process, call) & CLONE_VM))
		translator_share_blocks(&soft->translator);
	soft_note_clone(soft_thread_of(thread), call);
	if (filter_rules_out_watch(&soft->translator, call))
		soft_rule_out_watch(soft);
	if (effect.sandbox)
		TRY(soft_before_sandbox(soft_thread_of(thread), &effect));
	for (size_t i = 0; i < ARRAY_SIZE(effect.touched); i++) {
		if (!guest_memory_overlaps(memory, effect.touched[i]))
			continue;
		soft_request_uninstall(soft);
		TRY(guest_memory_avoid(memory, effect.touched[i]));
	}
	if (soft->base.needs_pause)
		soft_thread_of(thread)->step_at = host_pc(thread->task);
	return NULL;
}

static struct bkt_error *soft_after_syscall(struct source_thread *thread,
					    const struct syscall *call)
{
	struct soft *soft = soft_of(thread->source);
	struct syscall_effect effect = syscall_effect(call);
	long result = host_syscall_result(thread->task);

	if (effect.sandbox)
		TRY(soft_after_sandbox(soft_thread_of(thread), &effect));
	if (!translator_is_installed(&soft->translator))
		return NULL;
	if (effect.limits_address_space)
		filter_follow_address_limit(&soft->translator);
	if (effect.mapped_size && syscall_failed(result))
		TRY(soft_after_failed_mapping(soft_thread_of(thread), &effect));
	return soft_follow_call(soft, call, result);
}

static void soft_memory_changed(struct source *source, uint64_t address, uint64_t size)
{
	struct translator *translator = &soft_of(source)->translator;
	LOCK_TRANSLATOR(translator);

	cache_invalidate(&translator->cache, address, address + size);
}

void soft_catch_syscalls(struct source *source)
{
	struct translator *translator = &soft_of(source)->translator;

	if (translator_is_installed(translator))
		translator_obey_seccomp(translator);
}

/* No block holds an instruction that has a breakpoint, so a thread that comes there asks us. */
struct bkt_error *soft_breakpoint(struct source *source, uint64_t address, bool set)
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
	struct translator *translator = &soft_of(source)->translator;
	struct bkt_error *error = NULL;
	eventfd_t events;

	if (eventfd_read(translator->event_fd, &events) < 0)
		return NULL;
	/* Those that are notified meanwhile must wait, or stops would never be handled. */
	for (size_t count = translator_count_notified(translator); count; count--)
		error = error_first(
			error, soft_thread_service(translator_take_notified(translator)->owner));
	return error;
}

struct bkt_error *soft_stepped(struct source_thread *thread, const struct run *insn)
{
	TRY(software_ring_add_insn(&soft_thread_of(thread)->ring, insn));
	return software_ring_note_time(&soft_thread_of(thread)->ring);
}

static struct bkt_error *soft_mark(struct source_thread *thread, const struct mark *mark)
{
	soft_thread_of(thread)->frame.address = 0;
	return software_ring_add_mark(&soft_thread_of(thread)->ring, mark);
}

struct bkt_error *soft_read(struct source_thread *thread)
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
	.started = soft_started,
	.entered_handler = soft_entered_handler,
	.plan = soft_plan,
	.stopped = soft_stopped,
	.stepped = soft_stepped,
	.before_syscall = soft_before_syscall,
	.after_syscall = soft_after_syscall,
	.mark = soft_mark,
	.read = soft_read,
	.put_off_reading = soft_put_off_reading,
	.breakpoint = soft_breakpoint,
	.catch_syscalls = soft_catch_syscalls,
	.memory_changed = soft_memory_changed,
	.exec = soft_exec,
	.service = soft_service,
	.paused = soft_paused,
	.abandon = soft_abandon,
};
