/* Calls on the test's own process, its children, its clocks and its private IPC objects. */
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <signal.h>
#include <stdio.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/timerfd.h>
#include <sys/timex.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/syscall/rig.h"

enum {
	ROOMY = 512,
	MASK_SIZE = sizeof(uint64_t),
	GET_AUXV = 0x41555856,
	LSM_CURRENT = 100,

	SYS_new_lsm_get_self_attr = 459,
	SYS_new_lsm_list_modules = 461,
};

static void *roomy(void)
{
	return rig_buffer(ROOMY);
}

static void identity_and_limits(void)
{
	struct __user_cap_header_struct *header = WATCHED(struct __user_cap_header_struct, 0);
	struct iovec remote = { (char *)"some text", 9 };

	SAME(SUCCEEDS, uname, roomy());
	VARYING(SUCCEEDS, sysinfo, roomy());
	SAME(SUCCEEDS, getresuid, roomy(), roomy(), roomy());
	SAME(SUCCEEDS, getresgid, roomy(), roomy(), roomy());
	SAME(-EFAULT, getresuid, roomy(), NULL, roomy());
	SAME(SUCCEEDS, getgroups, 0, rig_before_bad_page(0));
	SAME(EITHER, getgroups, ROOMY / sizeof(gid_t), roomy());
	SAME(-EINVAL, capget, header, roomy());
	SAME(SUCCEEDS, capget, header, roomy());
	SAME(SUCCEEDS, getrlimit, RLIMIT_NOFILE, roomy());
	SAME(SUCCEEDS, prlimit64, 0, RLIMIT_STACK, NULL, roomy());
	VARYING(SUCCEEDS, getrusage, RUSAGE_SELF, roomy());
	VARYING(SUCCEEDS, times, roomy());
	VARYING(SUCCEEDS, getrandom, roomy(), 100);
	VARYING(SUCCEEDS, getcpu, roomy(), roomy());
	SAME(SUCCEEDS, sched_getaffinity, 0, ROOMY, roomy());
	SAME(SUCCEEDS, sched_getparam, 0, roomy());
	VARYING(SUCCEEDS, sched_getattr, 0, roomy(), 100);
	SAME(-E2BIG, sched_setattr, 0, WATCHED(uint32_t, 1));
	VARYING(SUCCEEDS, sched_rr_get_interval, 0, roomy());
	SAME(SUCCEEDS, get_robust_list, 0, roomy(), roomy());
	SAME(SUCCEEDS, mincore, rig_aligned_buffer(0), 2 * RIG_PAGE_SIZE + 1, roomy());
	SAME(EITHER, get_mempolicy, roomy(), roomy(), 1025);
	SAME(SUCCEEDS, process_vm_readv, getpid(), WATCHED(struct iovec, roomy(), 99), 1, &remote,
	     1);
	SAME(EITHER, perf_event_open, WATCHED(struct perf_event_attr, .size = 1), 0, -1, -1);
	SAME(EITHER, seccomp, SECCOMP_GET_NOTIF_SIZES, 0, roomy());
	SAME(EITHER, modify_ldt, 2, roomy(), 100);
	SAME(EITHER, new_lsm_list_modules, roomy(), WATCHED(uint32_t, ROOMY));
	SAME(EITHER, new_lsm_get_self_attr, LSM_CURRENT, roomy(), WATCHED(uint32_t, ROOMY));
}

static void process_controls(void)
{
	static const int options[] = { PR_GET_NAME,     PR_GET_PDEATHSIG,   PR_GET_CHILD_SUBREAPER,
				       PR_GET_TSC,      PR_GET_TID_ADDRESS, PR_GET_DUMPABLE,
				       PR_GET_KEEPCAPS, PR_GET_TIMERSLACK,  PR_GET_SECUREBITS };
	static const int arch_options[] = { ARCH_GET_FS, ARCH_GET_GS, ARCH_GET_CPUID };

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		SAME(EITHER, prctl, options[i], roomy());
	SAME(EITHER, prctl, GET_AUXV, roomy(), ROOMY);
	SAME(EITHER, prctl, GET_AUXV, rig_before_bad_page(24), 24);
	for (size_t i = 0; i < ARRAY_SIZE(arch_options); i++)
		SAME(SUCCEEDS, arch_prctl, arch_options[i], roomy());
}

static void clocks(void)
{
	struct itimerspec distant = { .it_value = { 99 } };
	struct sigevent silent = { .sigev_notify = SIGEV_NONE };
	int fd = timerfd_create(CLOCK_MONOTONIC, 0);
	int *timer = roomy();

	VARYING(SUCCEEDS, clock_gettime, CLOCK_REALTIME, roomy());
	rig_assert_noted(sizeof(struct timespec));
	SAME(SUCCEEDS, clock_getres, CLOCK_REALTIME, roomy());
	SAME(SUCCEEDS, clock_getres, CLOCK_REALTIME, NULL);
	VARYING(SUCCEEDS, gettimeofday, roomy(), roomy());
	VARYING(SUCCEEDS, time, roomy());
	VARYING(EITHER, adjtimex, WATCHED(struct timex, 0));
	VARYING(EITHER, clock_adjtime, CLOCK_REALTIME, WATCHED(struct timex, 0));
	SAME(SUCCEEDS, getitimer, ITIMER_VIRTUAL, roomy());
	SAME(SUCCEEDS, setitimer, ITIMER_VIRTUAL, (uint64_t[4]){ 0 }, roomy());
	SAME(SUCCEEDS, timerfd_settime, fd, 0, &distant, roomy());
	VARYING(SUCCEEDS, timerfd_gettime, fd, roomy());
	VARYING(SUCCEEDS, timer_create, CLOCK_MONOTONIC, &silent, timer);
	VARYING(SUCCEEDS, timer_settime, *timer, 0, &distant, roomy());
	VARYING(SUCCEEDS, timer_gettime, *timer, roomy());
	SAME(SUCCEEDS, timer_delete, *timer);
}

static void sleeping(void)
{
	struct timespec *time = WATCHED(struct timespec, 99);

	SAME(SUCCEEDS, nanosleep, WATCHED(struct timespec, 0, 1), roomy());
	rig_assert_noted(0);
	rig_interrupt_next();
	VARYING(-EINTR, nanosleep, time, time);
	assert_true(time->tv_nsec != 0);
	rig_interrupt_next();
	VARYING(-EINTR, clock_nanosleep, CLOCK_MONOTONIC, 0, time, roomy());
	time->tv_sec = INT32_MAX;
	rig_interrupt_next();
	SAME(-EINTR, clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, time, roomy());
}

static void signals(void)
{
	uint64_t mask = 1 << (SIGUSR1 - 1);

	SAME(SUCCEEDS, rt_sigaction, SIGUSR1, NULL, roomy(), MASK_SIZE);
	SAME(SUCCEEDS, sigaltstack, NULL, roomy());
	SAME(SUCCEEDS, rt_sigprocmask, SIG_BLOCK, &mask, roomy(), MASK_SIZE);
	SAME(SUCCEEDS, tgkill, getpid(), gettid(), SIGUSR1);
	SAME(SUCCEEDS, rt_sigpending, roomy(), MASK_SIZE);
	SAME(SUCCEEDS, rt_sigtimedwait, &mask, roomy(), NULL, MASK_SIZE);
	SAME(-EAGAIN, rt_sigtimedwait, &mask, roomy(), WATCHED(struct timespec, 0), MASK_SIZE);
	SAME(SUCCEEDS, rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, MASK_SIZE);
}

static void futexes(void)
{
	uint32_t *word = WATCHED(uint32_t, 0);

	SAME(-EAGAIN, futex, word, FUTEX_WAIT_PRIVATE, 1);
	rig_assert_handling(HANDLING_BLOCKING, HANDLING_BLOCKING);
	SAME(SUCCEEDS, futex, word, FUTEX_WAKE_PRIVATE, 1);
	rig_assert_handling(HANDLING_QUICK, HANDLING_QUICK);
	SAME(SUCCEEDS, futex, word, FUTEX_WAKE_OP, 1, 1, WATCHED(uint32_t, UINT32_MAX),
	     FUTEX_OP(FUTEX_OP_SET, 7, FUTEX_OP_CMP_EQ, 0));
	SAME(SUCCEEDS, futex, word, FUTEX_LOCK_PI);
	rig_assert_handling(HANDLING_IN_PLACE, HANDLING_IN_PLACE);
	SAME(SUCCEEDS, futex, word, FUTEX_UNLOCK_PI);
	SAME(SUCCEEDS, futex, word, FUTEX_TRYLOCK_PI_PRIVATE);
	SAME(SUCCEEDS, futex, word, FUTEX_UNLOCK_PI_PRIVATE);
}

static pid_t child_that_exits(void)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(3);
	return pid;
}

static void children(void)
{
	pid_t idle = fork();

	if (idle == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(pause());
	}
	SAME(SUCCEEDS, wait4, idle, roomy(), WNOHANG, roomy());
	rig_assert_noted(0);
	SAME(SUCCEEDS, waitid, P_PID, idle, roomy(), WEXITED | WNOHANG, roomy());
	rig_interrupt_next();
	SAME(-EINTR, waitid, P_PID, idle, roomy(), WEXITED, roomy());
	kill(idle, SIGKILL);
	int *status = roomy();

	VARYING(SUCCEEDS, wait4, idle, status, 0, roomy());
	assert_int_equal(WTERMSIG(*status), SIGKILL);
	VARYING(SUCCEEDS, waitid, P_PID, child_that_exits(), roomy(), WEXITED, roomy());
	SAME(-ECHILD, waitid, P_PID, idle, roomy(), WEXITED, roomy());
}

static void cloning(void)
{
	struct clone_args args = { .flags = CLONE_PIDFD | CLONE_PARENT_SETTID,
				   .pidfd = (uint64_t)roomy(),
				   .parent_tid = (uint64_t)roomy(),
				   .exit_signal = SIGCHLD };

	VARYING(SUCCEEDS, clone, CLONE_PARENT_SETTID | SIGCHLD, 0, roomy());
	VARYING(EITHER, clone, CLONE_PIDFD | SIGCHLD, 0, roomy());
	VARYING(EITHER, clone3, &args, sizeof(args));
	while (wait(NULL) > 0)
		continue;
}

static void system_v_ipc(void)
{
	struct {
		long type;
		char text[12];
	} message = { 7, "hello there" };
	int queue = msgget(IPC_PRIVATE, 0600);
	int semaphores = semget(IPC_PRIVATE, 3, 0600);
	int segment = shmget(IPC_PRIVATE, RIG_PAGE_SIZE, 0600);

	if (queue < 0)
		return;
	SAME(SUCCEEDS, msgsnd, queue, &message, sizeof(message.text));
	SAME(SUCCEEDS, msgsnd, queue, &message, 0);
	SAME(-E2BIG, msgrcv, queue, roomy(), 2);
	SAME(SUCCEEDS, msgrcv, queue, roomy(), 100);
	SAME(SUCCEEDS, msgrcv, queue, roomy(), 0);
	VARYING(SUCCEEDS, msgctl, queue, IPC_STAT, roomy());
	VARYING(SUCCEEDS, msgctl, queue, MSG_INFO, roomy());
	VARYING(SUCCEEDS, semctl, semaphores, 0, IPC_STAT, roomy());
	VARYING(SUCCEEDS, semctl, semaphores, 0, SEM_INFO, roomy());
	VARYING(SUCCEEDS, shmctl, segment, IPC_STAT, roomy());
	VARYING(SUCCEEDS, shmctl, segment, IPC_INFO, roomy());
	VARYING(SUCCEEDS, shmctl, segment, SHM_INFO, roomy());
	SAME(SUCCEEDS, msgctl, queue, IPC_RMID);
	SAME(SUCCEEDS, semctl, semaphores, 0, IPC_RMID);
	SAME(SUCCEEDS, shmctl, segment, IPC_RMID);
}

static void message_queues(void)
{
	struct mq_attr limits = { .mq_maxmsg = 2, .mq_msgsize = 100 };
	char name[64];

	snprintf(name, sizeof(name), "backtrail-test-%d", getpid());
	long queue = SAME(EITHER, mq_open, name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits);

	if (queue < 0)
		return;
	SAME(SUCCEEDS, mq_unlink, name);
	SAME(SUCCEEDS, mq_timedsend, queue, "hello", 5, 3);
	SAME(SUCCEEDS, mq_getsetattr, queue, NULL, roomy());
	SAME(SUCCEEDS, mq_timedreceive, queue, roomy(), 100, roomy());
}

static void asynchronous_io(void)
{
	aio_context_t *context = WATCHED(aio_context_t, 0);
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_PWRITE,
				.aio_fildes = rig_file("file", 0),
				.aio_buf = (uint64_t) "text",
				.aio_nbytes = 4 };

	if (VARYING(EITHER, io_setup, 4, context) < 0)
		return;
	assert_int_equal(syscall(SYS_io_submit, *context, 1, &(struct iocb *){ &request }), 1);
	VARYING(SUCCEEDS, io_getevents, *context, 1, 4, roomy());
	rig_assert_noted(sizeof(struct io_event));
}

int run_process_scenarios(void)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(identity_and_limits),
		SCENARIO(process_controls),
		SCENARIO(clocks),
		SCENARIO(sleeping),
		SCENARIO(signals),
		SCENARIO(futexes),
		SCENARIO(children),
		SCENARIO(cloning),
		SCENARIO(system_v_ipc),
		SCENARIO(message_queues),
		SCENARIO(asynchronous_io),
	};

	return cmocka_run_group_tests_name("processes", tests, NULL, NULL);
}
