/* How the arguments and the result of each common system call are shown. */
#ifndef BACKTRAIL_TARGET_SYSCALLS_SIGNATURE_H
#define BACKTRAIL_TARGET_SYSCALLS_SIGNATURE_H

#include "replay/values/event.h"

enum argument_kind {
	AS_NONE,
	AS_INT,
	AS_LONG,
	AS_SIZE,
	AS_HEX,
	AS_POINTER,
	AS_MODE,
	AS_CREATE_MODE, /* Only if the flags before it create a file. */
	AS_SIGNAL,
	AS_PATH,
	AS_ARGV,
	AS_DATA_IN, /* The next argument is its size, as for the vectors and AS_SOCKADDR. */
	AS_IOVEC_IN,
	AS_MESSAGE_IN,
	AS_SOCKADDR,
	AS_TIMESPEC,

	/* What these point to is read after the call, if that succeeded. */
	AS_PATH_OUT,
	AS_DATA_OUT, /* The result is its size. */
	AS_IOVEC_OUT,
	AS_MESSAGE_OUT,
	AS_STAT_OUT,
	AS_FD_PAIR_OUT,
	AS_WAIT_STATUS_OUT,

	/* These have names, in constants.c. */
	AS_DIRFD,
	AS_OPEN_FLAGS,
	AS_PROTECTION,
	AS_MAP_FLAGS,
	AS_ACCESS_MODE,
	AS_AT_FLAGS,
	AS_UNLINK_FLAGS,
	AS_WHENCE,
	AS_MASK_ACTION,
	AS_CLOCK,
	AS_FAMILY,
	AS_SOCKET_TYPE,
	AS_MESSAGE_FLAGS,
	AS_FCNTL_COMMAND,
	AS_FUTEX_OPERATION,
	AS_RESOURCE,
	AS_ADVICE,
	AS_FD_FLAGS,
	AS_CLONE_FLAGS,
	AS_IOCTL_REQUEST,
	AS_WAIT_OPTIONS,
	AS_EPOLL_OPERATION,
	AS_FILE_MODE,
	AS_SIGNAL_CODE,

	FIRST_OUTPUT_KIND = AS_PATH_OUT,
	FIRST_NAMED_KIND = AS_DIRFD,
};

struct signature {
	const char *name;
	enum argument_kind args[RECORDED_SYSCALL_ARGUMENTS];
	enum argument_kind result; /* AS_NONE for a plain number. */
};

/* For a call that the table lacks, or a NAME of NULL, it is six numbers. */
const struct signature *signature_of(const char *name);

#endif
