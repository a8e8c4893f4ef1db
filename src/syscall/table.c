/* The table of system calls. */
#include <sys/syscall.h>

#include "src/syscall/effects.h"

/* Short names, so that a row fits on a line. */
enum {
	TASK = SYSCALL_CREATES_TASK,
	SIGRETURN = SYSCALL_RETURNS_FROM_SIGNAL,
	MAPS = SYSCALL_CHANGES_MAPPINGS,
	NATIVE = SYSCALL_NEEDS_NATIVE_STATE,
	SIGNALS = SYSCALL_USES_SIGNALS,
	REPEAT = SYSCALL_FAILS_AFTER_STOP,
};

#define ROW(name, ...) [SYS_##name] = { #name, __VA_ARGS__ }

static const struct syscall_info table[SYSCALL_NUMBER_LIMIT] = {
	ROW(accept, REPEAT),
	ROW(accept4, REPEAT),
	ROW(clone, TASK | NATIVE),
	ROW(clone3, TASK | NATIVE),
	ROW(connect, REPEAT),
	ROW(epoll_pwait, SIGNALS | REPEAT),
	ROW(epoll_pwait2, SIGNALS | REPEAT),
	ROW(execve, NATIVE | SIGNALS),
	ROW(execveat, NATIVE | SIGNALS),
	ROW(io_getevents, REPEAT),
	ROW(io_pgetevents, SIGNALS),
	ROW(io_uring_enter, SIGNALS | REPEAT),
	ROW(kill, SIGNALS),
	ROW(madvise, 0, predict_madvise),
	ROW(mmap, MAPS, predict_mmap),
	ROW(mprotect, MAPS, predict_mprotect),
	ROW(mremap, MAPS, predict_mremap),
	ROW(munmap, MAPS, predict_munmap),
	ROW(pidfd_send_signal, SIGNALS),
	ROW(pkey_mprotect, MAPS, predict_mprotect),
	ROW(ppoll, SIGNALS),
	ROW(prctl, 0, predict_prctl),
	ROW(preadv2, REPEAT),
	ROW(pselect6, SIGNALS),
	ROW(pwritev2, REPEAT),
	ROW(read, REPEAT),
	ROW(readv, REPEAT),
	ROW(recvfrom, REPEAT),
	ROW(recvmmsg, REPEAT),
	ROW(recvmsg, REPEAT),
	ROW(remap_file_pages, MAPS, predict_remap_file_pages),
	ROW(rt_sigpending, SIGNALS),
	ROW(rt_sigprocmask, SIGNALS),
	ROW(rt_sigqueueinfo, SIGNALS),
	ROW(rt_sigreturn, SIGRETURN | NATIVE | SIGNALS),
	ROW(rt_sigsuspend, SIGNALS),
	ROW(rt_sigtimedwait, SIGNALS | REPEAT),
	ROW(rt_tgsigqueueinfo, SIGNALS),
	ROW(seccomp, 0, predict_seccomp),
	ROW(semop, REPEAT),
	ROW(semtimedop, REPEAT),
	ROW(sendfile, REPEAT),
	ROW(sendmmsg, REPEAT),
	ROW(sendmsg, REPEAT),
	ROW(sendto, REPEAT),
	ROW(shmat, MAPS, predict_shm),
	ROW(shmdt, MAPS, predict_shm),
	ROW(splice, REPEAT),
	ROW(tgkill, SIGNALS),
	ROW(tkill, SIGNALS),
	ROW(write, REPEAT),
	ROW(writev, REPEAT),
#ifdef __x86_64__
	ROW(arch_prctl, NATIVE, predict_arch_prctl),
	ROW(epoll_wait, REPEAT),
	ROW(fork, TASK | NATIVE),
	ROW(pause, SIGNALS),
	ROW(vfork, TASK | NATIVE),
#endif
};

const struct syscall_info *syscall_info(long number)
{
	static const struct syscall_info unknown;

	return number >= 0 && number < SYSCALL_NUMBER_LIMIT ? &table[number] : &unknown;
}
