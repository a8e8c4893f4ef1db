#include "src/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "replay/base/log.h"
#include "src/process/procfs.h"
#include "src/process/waiter.h"

enum {
	SYSCALL_STOP_SIGNAL = SIGTRAP | 0x80,
	EXIT_STOP_CODE = SIGTRAP | PTRACE_EVENT_EXIT << CHAR_BIT,
};

static const char *const stop_names[] = {
	[STOP_NONE] = "running",
	[STOP_INTERRUPT] = "interrupt",
	[STOP_SIGNAL] = "signal",
	[STOP_GROUP] = "group stop",
	[STOP_SYSCALL_ENTRY] = "system-call entry",
	[STOP_SYSCALL_EXIT] = "system-call exit",
	[STOP_CLONE] = "clone",
	[STOP_FORK] = "fork",
	[STOP_VFORK] = "vfork",
	[STOP_VFORK_DONE] = "vfork done",
	[STOP_EXEC] = "exec",
	[STOP_EXITING] = "exiting",
	[STOP_GONE] = "gone",
};

static long trace_options(bool kill_with_us)
{
	return PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
	       PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
	       PTRACE_O_TRACEEXIT | (kill_with_us ? PTRACE_O_EXITKILL : 0);
}

int process_seize(pid_t tid, bool kill_with_us)
{
	return ptrace(PTRACE_SEIZE, tid, 0, trace_options(kill_with_us)) < 0 ? errno : 0;
}

bool task_suspend_seccomp(struct task *task, bool suspend)
{
	long options = trace_options(task->process->dies_with_us);

	if (suspend)
		options |= PTRACE_O_SUSPEND_SECCOMP;
	return ptrace(PTRACE_SETOPTIONS, task->tid, 0, options) == 0;
}

/* A filter that we run under too, as in a container, is not the program's own. */
static bool has_own_filter(pid_t tid)
{
	return procfs_status_number(tid, "Seccomp", DECIMAL) !=
		       procfs_status_number(getpid(), "Seccomp", DECIMAL) ||
	       procfs_status_number(tid, "Seccomp_filters", DECIMAL) >
		       procfs_status_number(getpid(), "Seccomp_filters", DECIMAL);
}

static bool is_known_filter(const struct seccomp_filters *known,
			    const struct seccomp_filter *filter)
{
	vector_for_each(each, &known->list) {
		if (each->count == filter->count &&
		    (!filter->count ||
		     memcmp(each->rules, filter->rules, filter->count * sizeof(*each->rules)) == 0))
			return true;
	}
	return false;
}

struct bkt_error *task_read_seccomp_filters(struct task *task)
{
	struct seccomp_filters *filters = &task->process->seccomp;

	if (!has_own_filter(task->tid))
		return NULL;
	for (uintptr_t index = 0;; index++) {
		AUTO_FREE struct sock_filter *rules = calloc(BPF_MAXINSNS, sizeof(*rules));
		if (!rules)
			return error_no_memory();

		long count = ptrace(PTRACE_SECCOMP_GET_FILTER, task->tid, index, rules);
		if (count < 0 && errno == ENOENT)
			return NULL;
		if (!is_known_filter(filters, &(struct seccomp_filter){ rules, MAX(count, 0) }))
			TRY(seccomp_filters_add(
				filters, (struct seccomp_filter){ count > 0 ? TAKE(rules) : NULL,
								  MAX(count, 0) }));
		if (count < 0)
			return NULL;
	}
}

struct bkt_error *process_explain_refusal(pid_t pid, int errnum)
{
	uint64_t tracer = procfs_status_number(pid, "TracerPid", DECIMAL);
	uint64_t scope = procfs_file_number("/proc/sys/kernel/yama/ptrace_scope");

	if (errnum == ESRCH)
		return error_system(errnum, "cannot trace process %d", pid);
	if (tracer)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "cannot trace process %d: process %" PRIu64 " is tracing it", pid,
				 tracer);
	if (scope)
		return error_system(errnum,
				    "ptrace of process %d was refused (kernel.yama.ptrace_scope is "
				    "%" PRIu64 "; lower it with sysctl, or run as root)",
				    pid, scope);
	return error_system(errnum,
			    "ptrace of process %d was refused (it must be your own process, and a "
			    "container must allow ptrace)",
			    pid);
}

struct bkt_error *process_init(struct process *process, pid_t pid)
{
	*process = (struct process){ .pid = pid, .memory_fd = -1, .maps_fd = -1 };
	return waiter_init();
}

void process_deinit(struct process *process)
{
	hash_map_for_each(entry, &process->tasks) {
		waiter_remove_task((pid_t)entry->key);
		free((struct task *)(uintptr_t)entry->value);
	}
	hash_map_deinit(&process->tasks);
	seccomp_filters_deinit(&process->seccomp);
	close_at_exit(&process->memory_fd);
	close_at_exit(&process->maps_fd);
	process->memory_fd = -1;
	process->maps_fd = -1;
}

static struct bkt_error *reopen(const struct process *process, const char *name, int flags,
				int *ret)
{
	struct procfs_path path = procfs_path(process_live_tid(process), name);
	int fd = open(path.text, flags | O_CLOEXEC);

	if (fd < 0)
		return error_system(errno, "cannot open %s", path.text);
	close_at_exit(ret);
	*ret = fd;
	return NULL;
}

struct bkt_error *process_reopen_memory(struct process *process)
{
	process->syscall_address = 0;
	TRY(reopen(process, "mem", O_RDWR, &process->memory_fd));
	return reopen(process, "maps", O_RDONLY, &process->maps_fd);
}

struct bkt_error *process_add_task(struct process *process, pid_t tid, struct task **ret)
{
	AUTO_FREE struct task *task = malloc(sizeof(*task));
	if (!task)
		return error_no_memory();

	*task = (struct task){ .process = process, .tid = tid };
	TRY(waiter_add_task(tid));
	TRY(hash_map_put(&process->tasks, tid, (uintptr_t)task));
	*ret = TAKE(task);
	return NULL;
}

void process_remove_task(struct task *task)
{
	waiter_remove_task(task->tid);
	hash_map_remove(&task->process->tasks, task->tid);
	free(task);
}

struct task *process_find_task(const struct process *process, pid_t tid)
{
	return (struct task *)(uintptr_t)hash_map_get(&process->tasks, tid);
}

uint64_t process_clone_flags(const struct process *process, const struct syscall *call)
{
	uint64_t flags = call->number == SYS_clone ? call->args[0] : 0;

	/* The flags come first in struct clone_args. */
	if (call->number == SYS_clone3)
		process_read(process, call->args[0], &flags, sizeof(flags));
	return flags;
}

pid_t process_live_tid(const struct process *process)
{
	const struct task *leader = process_find_task(process, process->pid);

	if (leader && !leader->ending)
		return process->pid;
	hash_map_for_each(entry, &process->tasks) {
		const struct task *task = (struct task *)(uintptr_t)entry->value;
		if (!task->ending)
			return task->tid;
	}
	return process->pid;
}

static int event_message(struct task *task)
{
	unsigned long message = 0;

	ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &message);
	return (int)message;
}

/* A task that is killed meanwhile goes to its exit stop, whose siginfo we would then read. */
static void read_siginfo(struct task *task, siginfo_t *ret)
{
	if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, ret) < 0 ||
	    (ret->si_signo == SIGTRAP && ret->si_code == EXIT_STOP_CODE))
		task->was_killed = true;
}

static enum stop_kind decode_event(struct task *task, int event, int signal)
{
	/* Noted here, because many callers wait for a stop and care for nothing but that. */
	if (event == PTRACE_EVENT_STOP) {
		task->group_stop_signal = signal == SIGTRAP ? 0 : signal;
		task->process->is_group_stopped = task->group_stop_signal;
		task->interrupt_is_pending = false;
		return task->group_stop_signal ? STOP_GROUP : STOP_INTERRUPT;
	}
	if (event == PTRACE_EVENT_EXIT) {
		task->exit_status = event_message(task);
		return STOP_EXITING;
	}

	task->in_syscall = true;
	task->other_tid = event_message(task);
	read_siginfo(task, &(siginfo_t){ 0 });
	switch (event) {
	case PTRACE_EVENT_CLONE:
		return STOP_CLONE;
	case PTRACE_EVENT_FORK:
		return STOP_FORK;
	case PTRACE_EVENT_VFORK:
		return STOP_VFORK;
	case PTRACE_EVENT_VFORK_DONE:
		return STOP_VFORK_DONE;
	default:
		task->ending = false;
		task->was_killed = false;
		task->guard = (struct step_guard){ 0 };
		return STOP_EXEC;
	}
}

static enum stop_kind decode_status(struct task *task, int status)
{
	if (!WIFSTOPPED(status)) {
		task->exit_status = status;
		return STOP_GONE;
	}

	/* If it was killed before it got the registers that we gave it, the kernel has older ones.
	 */
	if (wait_event(status) != PTRACE_EVENT_EXIT || !task->registers_changed) {
		task->registers_read = false;
		task->registers_changed = false;
	}
	if (wait_event(status))
		return decode_event(task, wait_event(status), WSTOPSIG(status));
	if (WSTOPSIG(status) == SYSCALL_STOP_SIGNAL) {
		task->in_syscall = !task->in_syscall;
		return task->in_syscall ? STOP_SYSCALL_ENTRY : STOP_SYSCALL_EXIT;
	}
	task->siginfo = (siginfo_t){ .si_signo = WSTOPSIG(status) };
	task->interrupt_is_pending = false;
	read_siginfo(task, &task->siginfo);
	return STOP_SIGNAL;
}

static void note_status(struct task *task, int status)
{
	task->stop = decode_status(task, status);
	LOG(LOG_PTRACE, "%d stopped: %s, status %#x", task->tid, stop_names[task->stop], status);
}

/*
 * A SIGCONT cancels a stop signal that is on its way, but not one that we take away and send again
 * later. So a stop signal takes effect at once, and the task's next stop stands for it.
 */
static bool obey_stop_signal(struct task *task)
{
	int signal = task->siginfo.si_signo;

	if (task->stop != STOP_SIGNAL || !task->process->obeys_job_control || task->was_killed ||
	    !signal_stops_by_default(signal) || !procfs_has_default_action(task->tid, signal))
		return false;
	task_interrupt(task);
	task_continue(task, PTRACE_CONT, signal);
	return true;
}

bool process_has_thread(const struct process *process, pid_t tid)
{
	return syscall(SYS_tgkill, process->pid, tid, 0) == 0 || errno == EPERM;
}

static struct task *find_task(const process_vector *processes, pid_t tid)
{
	vector_for_each(process, processes) {
		struct task *task = process_find_task(*process, tid);

		if (task)
			return task;
	}
	return NULL;
}

static bool owns_status(void *context, struct wait_status status)
{
	const process_vector *processes = context;
	struct task *task = find_task(processes, status.tid);

	if (task || wait_event(status.status) != PTRACE_EVENT_EXIT)
		return task;
	/* A thread whose creator was killed before reporting it must still be resumed. */
	vector_for_each(process, processes) {
		if (!task && process_has_thread(*process, status.tid))
			error_free(process_add_task(*process, status.tid, &task));
	}
	return task;
}

struct task *process_wait_any(const process_vector *processes, bool block)
{
	struct wait_status found;

	while (waiter_take(owns_status, (void *)processes, block, &found)) {
		struct task *task = find_task(processes, found.tid);

		note_status(task, found.status);
		if (!obey_stop_signal(task))
			return task;
	}
	return NULL;
}

struct task *process_wait(struct process *process, bool block)
{
	return process_wait_any(&(process_vector){ &process, 1 }, block);
}

static bool await_status(struct task *task)
{
	int status;

	if (!waiter_take_tid(task->tid, &status)) {
		task->was_killed = true;
		return false;
	}
	if (!WIFSTOPPED(status) || wait_event(status) == PTRACE_EVENT_EXIT ||
	    wait_event(status) == PTRACE_EVENT_EXEC) {
		/* Its end, or the thread that has taken its id, is for the main loop to see. */
		waiter_put_back((struct wait_status){ task->tid, status });
		task->was_killed = true;
		return false;
	}
	note_status(task, status);
	return !task->was_killed;
}

bool task_await(struct task *task)
{
	while (await_status(task)) {
		if (!obey_stop_signal(task))
			return true;
	}
	return false;
}

bool task_probe_stop(struct task *task)
{
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) < 0)
		return false;

	/* For an event or a system call, si_code holds what the wait status would. */
	bool is_event = info.si_code > SI_KERNEL && WTERMSIG(info.si_code) == info.si_signo;
	note_status(task, W_STOPCODE(is_event ? info.si_code : info.si_signo));
	return true;
}

bool task_is_dying(struct task *task)
{
	task_registers(task);
	task->was_killed |= !task->registers_read && errno == ESRCH;
	return task->was_killed;
}

size_t process_read(const struct process *process, uint64_t address, void *buffer, size_t size)
{
	if (address > INT64_MAX)
		return 0;

	ssize_t count = pread(process->memory_fd, buffer, size, (off_t)address);
	return count < 0 ? 0 : count;
}

struct bkt_error *process_write(const struct process *process, uint64_t address, const void *buffer,
				size_t size)
{
	ssize_t count = pwrite(process->memory_fd, buffer, size, (off_t)address);

	/* Only this way of writing can wait. */
	if (count != (ssize_t)size && process->has_watched_pages)
		count = process_vm_writev(
			process_live_tid(process), &(struct iovec){ (void *)buffer, size }, 1,
			&(struct iovec){ (void *)(uintptr_t)address, size }, 1, 0);
	if (count != (ssize_t)size)
		return error_new(BKT_ERROR_INVALID, "Cannot access memory at address 0x%" PRIx64,
				 address + MAX(count, 0));
	return NULL;
}

const struct user_regs_struct *task_registers(struct task *task)
{
	if (!task->registers_read)
		task->registers_read = host_load_registers(task);
	return &task->registers;
}

struct user_regs_struct *task_edit_registers(struct task *task)
{
	task_registers(task);
	task->registers_changed = true;
	return &task->registers;
}

static struct bkt_error *transfer_regset(struct task *task, int request, unsigned note_type,
					 struct iovec *set)
{
	if (ptrace(request, task->tid, (uintptr_t)note_type, set) < 0)
		return error_system(errno, "cannot reach the registers of thread %d", task->tid);
	return NULL;
}

struct bkt_error *task_flush_registers(struct task *task)
{
	if (!task->registers_changed)
		return NULL;
	task->registers_changed = false;
	if (host_store_registers(task))
		return NULL;
	task->registers_changed = errno == ESRCH;
	task->registers_read &= task->registers_changed;
	return error_system(errno, "cannot write the registers of thread %d", task->tid);
}

struct bkt_error *task_get_regset(struct task *task, unsigned note_type, void *buffer, size_t *size)
{
	struct iovec set = { buffer, *size };

	TRY(task_flush_registers(task));
	TRY(transfer_regset(task, PTRACE_GETREGSET, note_type, &set));
	*size = set.iov_len;
	return NULL;
}

struct bkt_error *task_set_regset(struct task *task, unsigned note_type, const void *buffer,
				  size_t size)
{
	struct iovec set = { (void *)buffer, size };

	TRY(task_flush_registers(task));
	task->registers_read = false;
	return transfer_regset(task, PTRACE_SETREGSET, note_type, &set);
}

void task_continue(struct task *task, int request, int signal)
{
	bool is_exiting = task->stop == STOP_EXITING;
	bool is_there = !task->was_killed || is_exiting;

	LOG(LOG_PTRACE, "%d resumed: request %#x, signal %d", task->tid, request, signal);
	if (is_there)
		error_free(task_flush_registers(task));
	/* Set first, so that our crash handler never takes a running task to be stopped. */
	task->stop = STOP_NONE;
	waiter_expect(task->tid);
	if (is_there)
		ptrace(request, task->tid, 0, (uintptr_t)signal);
	if (request != PTRACE_SYSCALL)
		task->in_syscall = false;
	if (is_exiting) {
		task->ending = true;
		task->was_killed = false;
	}
}

void task_interrupt(struct task *task)
{
	task->interrupt_is_pending = true;
	waiter_expect(task->tid);
	ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
}
