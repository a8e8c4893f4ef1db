/*
 * filtered POLICY TURNS THREADS, or filtered POLICY exec PROGRAM...: works under a seccomp filter,
 * in code that has not run before.
 */
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define KILL_FOR(name) UNLESS(SYS_##name, 1), RETURN(KILL_PROCESS)
#define INSTALL(...)                                                                               \
	install((struct sock_filter[]){ __VA_ARGS__ },                                             \
		sizeof((struct sock_filter[]){ __VA_ARGS__ }) / sizeof(struct sock_filter))

static long turns;
static int finished;
static int trapped;

static void install(struct sock_filter *rules, size_t count)
{
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		      &(struct sock_fprog){ count, rules }) == 0);
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
	trapped = info->si_call_addr == (void *)registers_in(context)[REG_RIP];
}

static void confine(const char *policy)
{
	uint32_t program = (uintptr_t)confine >> 32;

	if (strcmp(policy, "lenient") == 0)
		INSTALL(LOAD(nr), KILL_FOR(reboot), RETURN(ALLOW));
	/* As systemd's MemoryDenyWriteExecute. */
	if (strcmp(policy, "no-new-code") == 0)
		INSTALL(LOAD(nr), KILL_FOR(shmat), UNLESS(SYS_mprotect, 3), LOAD(args[2]),
			BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1), RETURN(KILL_PROCESS),
			RETURN(ALLOW));
	if (strcmp(policy, "no-memfd") == 0)
		INSTALL(LOAD(nr), KILL_FOR(memfd_create), RETURN(ALLOW));
	if (strcmp(policy, "harsh") == 0)
		INSTALL(LOAD(nr), KILL_FOR(futex), KILL_FOR(memfd_create), KILL_FOR(mremap),
			KILL_FOR(shmat), RETURN(ALLOW));
	/* In a static program all calls come from the lowest 4 GiB. */
	if (strcmp(policy, "own-code") == 0)
		INSTALL(BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
				 offsetof(struct seccomp_data, instruction_pointer) + 4),
			UNLESS(program, 1), RETURN(ALLOW), RETURN(KILL_PROCESS));
	if (strcmp(policy, "trap") == 0) {
		handle(SIGSYS, on_trap, 0);
		INSTALL(LOAD(nr), UNLESS(SYS_getppid, 1), RETURN(TRAP), RETURN(ALLOW));
		getppid();
		CHECK(trapped);
	}
	if (strcmp(policy, "strict") == 0)
		CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
}

static void *confined(void *unused)
{
	for (volatile long left = turns; left > 0; left--)
		continue;
	__atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
	while (unused)
		pause();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	turns = atol(argv[2]);
	confine(argv[1]);
	if (strcmp(argv[2], "exec") == 0)
		CHECK(execv(argv[3], argv + 3) == 0);
	for (int i = 0; i < atoi(argv[3]); i++)
		CHECK(pthread_create(&thread, NULL, confined, &thread) == 0);
	confined(NULL);
	while (__atomic_load_n(&finished, __ATOMIC_SEQ_CST) <= atoi(argv[3]))
		usleep(1000);
	CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
	syscall(atoi(argv[3]) ? SYS_exit_group : SYS_exit, 0);
}
