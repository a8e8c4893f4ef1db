#include "src/replayer/sandbox/sandbox.h"

#include <asm/prctl.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "replay/base/clock.h"
#include "src/process/inject.h"
#include "src/process/launch.h"
#include "src/process/procfs.h"
#include "src/process/waiter.h"

#define NAME "backtrail-replay"

/* The kernel puts nothing of a new program here. */
#define FIRST_ADDRESS 0x300000000000

enum {
	MAP_FLAGS_ARGUMENT = 3,
};

_Static_assert(MAPPING_FLAGS == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE) &&
		       MAPPING_RIGHTS == (PROT_READ | PROT_WRITE),
	       "the runtime maps as we do");

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define ALLOW_CALL(number) SKIP_UNLESS(number, 1), ALLOW
#define ALLOW_CALL_IF(number, argument, value)                                                     \
	SKIP_UNLESS(number, 4), LOAD(args[argument]), SKIP_UNLESS(value, 1), ALLOW, REFUSE

/* What is allowed changes nothing but the process's own memory and registers. */
static const struct sock_filter rules[] = {
	LOAD(arch),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
	REFUSE,
	LOAD(nr),
	ALLOW_CALL_IF(SYS_arch_prctl, 0, ARCH_SET_FS),
	ALLOW_CALL_IF(SYS_mmap, MAP_FLAGS_ARGUMENT, MAPPING_FLAGS),
	ALLOW_CALL(SYS_munmap),
	ALLOW_CALL(SYS_mremap),
	REFUSE,
};

static int prepare_child(void *context)
{
	struct timeval tick = { .tv_usec = SANDBOX_TICK_MS * (NS_PER_MS / NS_PER_US) };

	if (fcntl(*(int *)context, F_SETFD, 0) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0 ||
	    setitimer(ITIMER_PROF, &(struct itimerval){ tick, tick }, NULL) < 0)
		return errno;
	return 0;
}

/* Any program would do, as none of its instructions runs. We are sure to have this one. */
static struct bkt_error *start_process(struct sandbox *sandbox, int file)
{
	char name[] = NAME;
	struct launch_options options = {
		.argv = (char *const[]){ name, NULL },
		.envp = (char *const[]){ NULL },
		.program = "/proc/self/exe",
		.own_process_group = true,
		.prepare = prepare_child,
		.context = &file,
	};
	pid_t pid;

	TRY(launch(&options, &pid));
	TRY(process_init(&sandbox->process, pid));
	sandbox->process.dies_with_us = true;
	TRY(process_add_task(&sandbox->process, pid, &sandbox->task));
	while (process_wait(&sandbox->process, true) && sandbox->task->stop != STOP_GONE) {
		if (sandbox->task->stop == STOP_SYSCALL_EXIT) {
			task_set_signal_mask(sandbox->task, 0);
			return process_reopen_memory(&sandbox->process);
		}
		task_resume(sandbox->task, RUN_TO_SYSCALL);
	}
	return error_new(BKT_ERROR_UNSUPPORTED, "it was killed");
}

static struct bkt_error *close_descriptors(struct sandbox *sandbox)
{
	struct procfs_path path = procfs_path(sandbox->process.pid, "fd");
	struct bkt_error *error = NULL;
	DIR *directory = opendir(path.text);

	if (!directory)
		return error_system(errno, "cannot read %s", path.text);
	for (struct dirent *entry; !error && (entry = readdir(directory));) {
		if (entry->d_name[0] != '.')
			error = INJECT(sandbox->task, NULL, SYS_close,
				       strtoul(entry->d_name, NULL, DECIMAL));
	}
	closedir(directory);
	return error;
}

static void note_address(struct sandbox *sandbox, uint64_t address)
{
	sandbox->address = address;
	sandbox->process.syscall_address = address + replay_runtime_layout.syscall;
	*sandbox_slot(sandbox, SLOT_SELF) = address;
	task_edit_registers(sandbox->task)->gs_base = address;
}

static struct bkt_error *set_name(struct sandbox *sandbox)
{
	memcpy(sandbox->shared + AREA_OPERATIONS, NAME, sizeof(NAME));
	return INJECT(sandbox->task, NULL, SYS_prctl, PR_SET_NAME,
		      sandbox->address + AREA_OPERATIONS);
}

static struct bkt_error *install_filter(struct sandbox *sandbox)
{
	uint64_t place = sandbox->address + AREA_OPERATIONS;
	struct sock_fprog program = {
		.len = ARRAY_SIZE(rules),
		.filter = (struct sock_filter *)(uintptr_t)(place + sizeof(program)),
	};

	memcpy(sandbox->shared + AREA_OPERATIONS, &program, sizeof(program));
	memcpy(sandbox->shared + AREA_OPERATIONS + sizeof(program), rules, sizeof(rules));
	TRY(INJECT(sandbox->task, NULL, SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
	return INJECT(sandbox->task, NULL, SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, place);
}

static struct bkt_error *set_up(struct sandbox *sandbox)
{
	AUTO_CLOSE int file = memfd_create(NAME, MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, AREA_SIZE) < 0)
		return error_system(errno, "cannot create its memory");

	void *shared = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (shared == MAP_FAILED)
		return error_system(errno, "cannot map its memory");
	sandbox->shared = shared;
	memcpy(sandbox->shared + AREA_CODE, replay_runtime_code,
	       replay_runtime_layout.end - AREA_CODE);

	TRY(start_process(sandbox, file));
	TRY(INJECT(sandbox->task, NULL, SYS_mmap, FIRST_ADDRESS, AREA_SIZE,
		   PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_FIXED, file));
	note_address(sandbox, FIRST_ADDRESS);
	TRY(page_tracker_create(sandbox->task, &sandbox->tracker));
	TRY(close_descriptors(sandbox));
	TRY(sandbox_unmap(sandbox, (struct page_range){ 0, FIRST_ADDRESS }));
	TRY(sandbox_unmap(sandbox,
			  (struct page_range){ FIRST_ADDRESS + AREA_SIZE, USER_MEMORY_END }));
	TRY(set_name(sandbox));
	return install_filter(sandbox);
}

struct bkt_error *sandbox_create(struct sandbox **ret)
{
	struct sandbox *sandbox = calloc(1, sizeof(*sandbox));
	if (!sandbox)
		return error_no_memory();

	struct bkt_error *error = set_up(sandbox);
	if (error) {
		sandbox_destroy(sandbox);
		return error_wrap(error, "cannot start a process to replay in");
	}
	*ret = sandbox;
	return NULL;
}

static void end_process(struct sandbox *sandbox)
{
	pid_t pid = sandbox->process.pid;

	if (sandbox->task && sandbox->task->stop == STOP_GONE)
		return;
	if (!sandbox->task || !sandbox->task->was_killed)
		kill(pid, SIGKILL);

	int status;
	do
		ptrace(PTRACE_CONT, pid, 0, 0);
	while (waiter_take_tid(pid, &status) && WIFSTOPPED(status));
}

void sandbox_destroy(struct sandbox *sandbox)
{
	if (!sandbox)
		return;
	if (sandbox->process.pid) {
		end_process(sandbox);
		page_tracker_destroy(sandbox->tracker);
		process_deinit(&sandbox->process);
	}
	if (sandbox->shared)
		munmap(sandbox->shared, AREA_SIZE);
	free(sandbox);
}

struct bkt_error *sandbox_move(struct sandbox *sandbox, uint64_t address)
{
	TRY(INJECT(sandbox->task, NULL, SYS_mremap, sandbox->address, AREA_SIZE, AREA_SIZE,
		   MREMAP_MAYMOVE | MREMAP_FIXED, address));
	note_address(sandbox, address);
	return NULL;
}

struct bkt_error *sandbox_map(struct sandbox *sandbox, struct page_range range)
{
	page_tracker_forget(sandbox->tracker, range);
	return INJECT(sandbox->task, NULL, SYS_mmap, range.start, range.end - range.start,
		      MAPPING_RIGHTS, MAPPING_FLAGS, -1);
}

struct bkt_error *sandbox_unmap(struct sandbox *sandbox, struct page_range range)
{
	page_tracker_forget(sandbox->tracker, range);
	return INJECT(sandbox->task, NULL, SYS_munmap, range.start, range.end - range.start);
}

void sandbox_resume(struct sandbox *sandbox)
{
	task_resume(sandbox->task, RUN_FREELY);
}

bool sandbox_is_running(const struct sandbox *sandbox)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, sandbox->process.pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) ==
		       0 &&
	       !info.si_pid;
}

struct bkt_error *sandbox_await(struct sandbox *sandbox)
{
	while (task_await(sandbox->task)) {
		if (sandbox->task->stop == STOP_SIGNAL)
			return NULL;
		sandbox_resume(sandbox);
	}
	return error_new(BKT_ERROR_UNSUPPORTED, "the replay process was killed");
}
