#include "src/process/restart.h"

#include <sys/syscall.h>

#include "replay/base/util.h"

bool syscall_asks_restart(long result)
{
	long error = -result;

	return (error >= ERESTARTSYS && error <= ERESTARTNOHAND) || error == ERESTART_RESTARTBLOCK;
}

bool syscall_fails_after_any_stop(long number)
{
	static const long calls[] = {
#ifdef SYS_epoll_wait
		SYS_epoll_wait,
#endif
		SYS_epoll_pwait,     SYS_epoll_pwait2,   SYS_semop,    SYS_semtimedop,
		SYS_rt_sigtimedwait, SYS_io_getevents,   SYS_read,     SYS_readv,
		SYS_recvfrom,        SYS_recvmsg,        SYS_recvmmsg, SYS_write,
		SYS_writev,          SYS_sendto,         SYS_sendmsg,  SYS_accept,
		SYS_accept4,         SYS_io_uring_enter, SYS_preadv2,  SYS_pwritev2,
		SYS_sendmmsg,        SYS_sendfile,       SYS_splice,   SYS_connect,
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (calls[i] == number)
			return true;
	}
	return false;
}
