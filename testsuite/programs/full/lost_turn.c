/* A thread that cannot give up its turn, while another must run: lost_turn killed|vfork. */
#include "../guest/check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>

static volatile int child_waits;
static volatile int child_may_end;

static void *be_killed(void *unused)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpgrp, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	syscall(SYS_getpgrp);
	_exit(1);
}

static void *release_child(void *unused)
{
	while (!child_waits)
		usleep(1000);
	child_may_end = 1;
	return NULL;
}

int main(int argc, char **argv)
{
	int is_killed = strcmp(argv[1], "killed") == 0;
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, is_killed ? be_killed : release_child, NULL) == 0);
	if (!is_killed && vfork() == 0) {
		for (child_waits = 1; !child_may_end;)
			usleep(1000);
		_exit(0);
	}
	CHECK(pthread_join(thread, NULL) == 0);
	return 0;
}
