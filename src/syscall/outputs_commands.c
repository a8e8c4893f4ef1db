/* The rules of calls that do several jobs. A table is searched from the top: common rows first. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>

#include "src/syscall/outputs_rule.h"

/* Newer than the headers that we may be built with, or in none of them. */
enum {
	FCNTL_GETOWNER_UIDS = 17,
	FCNTL_DUPFD_QUERY = 1027,
	FCNTL_CREATED_QUERY = 1028,

	FUTEX_LOCK_PI_2 = 13,

	PRCTL_SET_SYSCALL_USER_DISPATCH = 59,
	PRCTL_SCHED_CORE = 62,
	PRCTL_SET_MDWE = 65,
	PRCTL_GET_MDWE = 66,
	PRCTL_SET_MEMORY_MERGE = 67,
	PRCTL_GET_MEMORY_MERGE = 68,
	PRCTL_TIMER_CREATE_RESTORE_IDS = 77,
	PRCTL_FUTEX_HASH = 78,
	PRCTL_GET_AUXV = 0x41555856,
	PRCTL_SET_VMA = 0x53564d41,
	TASK_NAME_SIZE = 16,

	ARCH_SET_GS = 0x1001,
	ARCH_SET_FS = 0x1002,
	ARCH_GET_FS = 0x1003,
	ARCH_GET_GS = 0x1004,
	ARCH_GET_CPUID = 0x1011,
	ARCH_SET_CPUID = 0x1012,
	ARCH_GET_XCOMP_SUPP = 0x1021,
	ARCH_GET_XCOMP_PERM = 0x1022,
	ARCH_REQ_XCOMP_PERM = 0x1023,
	ARCH_GET_XCOMP_GUEST_PERM = 0x1024,
	ARCH_REQ_XCOMP_GUEST_PERM = 0x1025,
	ARCH_CET_STATUS = 0x3001, /* Never in Linux, but some builds of glibc ask at each start. */
	ARCH_GET_UNTAG_MASK = 0x4001,
	ARCH_GET_MAX_TAG_BITS = 0x4003,
	ARCH_SHSTK_DISABLE = 0x5002,
	ARCH_SHSTK_LOCK = 0x5003,
	ARCH_SHSTK_STATUS = 0x5005,

	FIRST_FIREWALL_OPTION = 64,

	SYSLOG_READ = 2,
	SYSLOG_READ_ALL = 3,
	SYSLOG_READ_CLEAR = 4,
	SYSLOG_SIZE_UNREAD = 9,
	SYSLOG_SIZE_BUFFER = 10,

	/* Offsets in struct clone_args. */
	CLONE_ARGS_PIDFD = 8,
	CLONE_ARGS_PARENT_TID = 24,
};

static const struct syscall_rule unknown = RULE(UNKNOWN);

static const struct command_rule futex_operations[] = {
	COMMAND(FUTEX_WAKE, QUICK),
	COMMAND(FUTEX_WAIT_BITSET, BLOCKING),
	COMMAND(FUTEX_WAIT, BLOCKING),
	COMMAND(FUTEX_WAKE_BITSET, QUICK),
	COMMAND(FUTEX_REQUEUE, QUICK),
	COMMAND(FUTEX_CMP_REQUEUE, QUICK),
	COMMAND(FUTEX_WAKE_OP, QUICK, MAY_WRITE(4, uint32_t)),
	COMMAND(FUTEX_LOCK_PI, IN_PLACE, MAY_WRITE(0, uint32_t)),
	COMMAND(FUTEX_LOCK_PI_2, IN_PLACE, MAY_WRITE(0, uint32_t)),
	COMMAND(FUTEX_TRYLOCK_PI, QUICK, MAY_WRITE(0, uint32_t)),
	COMMAND(FUTEX_UNLOCK_PI, QUICK, MAY_WRITE(0, uint32_t)),
	COMMAND(FUTEX_WAIT_REQUEUE_PI, IN_PLACE, MAY_WRITE(4, uint32_t)),
	COMMAND(FUTEX_CMP_REQUEUE_PI, QUICK, MAY_WRITE(4, uint32_t)),
};

static const struct command_rule fcntl_commands[] = {
	COMMAND(F_GETFD, QUICK),
	COMMAND(F_SETFD, QUICK),
	COMMAND(F_GETFL, QUICK),
	COMMAND(F_SETFL, QUICK),
	COMMAND(F_DUPFD, QUICK),
	COMMAND(F_DUPFD_CLOEXEC, QUICK),
	COMMAND(F_SETLK, QUICK),
	COMMAND(F_OFD_SETLK, QUICK),
	COMMAND(F_SETLKW, BLOCKING),
	COMMAND(F_OFD_SETLKW, BLOCKING),
	COMMAND(F_GETLK, QUICK, UPDATES(2, struct flock)),
	COMMAND(F_OFD_GETLK, QUICK, UPDATES(2, struct flock)),
	COMMAND(F_GETOWN, QUICK),
	COMMAND(F_SETOWN, QUICK),
	COMMAND(F_SETOWN_EX, QUICK),
	COMMAND(F_GETSIG, QUICK),
	COMMAND(F_SETSIG, QUICK),
	COMMAND(F_GETLEASE, QUICK),
	COMMAND(F_SETLEASE, QUICK),
	COMMAND(F_NOTIFY, QUICK),
	COMMAND(F_GETPIPE_SZ, QUICK),
	COMMAND(F_SETPIPE_SZ, QUICK),
	COMMAND(F_GET_SEALS, QUICK),
	COMMAND(F_ADD_SEALS, QUICK),
	COMMAND(F_SET_RW_HINT, QUICK),
	COMMAND(F_SET_FILE_RW_HINT, QUICK),
	COMMAND(FCNTL_DUPFD_QUERY, QUICK),
	COMMAND(FCNTL_CREATED_QUERY, QUICK),
	COMMAND(F_GETOWN_EX, QUICK, UPDATES(2, struct f_owner_ex)),
	COMMAND(FCNTL_GETOWNER_UIDS, QUICK, UPDATES(2, uid_t[2])),
	COMMAND(F_GET_RW_HINT, QUICK, UPDATES(2, uint64_t)),
	COMMAND(F_GET_FILE_RW_HINT, QUICK, UPDATES(2, uint64_t)),
};

static const struct command_rule prctl_options[] = {
	COMMAND(PR_GET_NAME, QUICK, FILLS(1, char[TASK_NAME_SIZE])),
	COMMAND(PR_GET_CHILD_SUBREAPER, QUICK, FILLS(1, int)),
	COMMAND(PR_GET_PDEATHSIG, QUICK, FILLS(1, int)),
	COMMAND(PR_GET_TID_ADDRESS, QUICK, FILLS(1, void *)),
	COMMAND(PR_GET_TSC, QUICK, FILLS(1, int)),
	COMMAND(PRCTL_GET_AUXV, QUICK, RETURNS(1, char, LONG_ARG(2))),
	COMMAND(PRCTL_SCHED_CORE, QUICK, UPDATES(4, uint64_t)),
	COMMAND(PR_SET_NAME, QUICK),
	COMMAND(PRCTL_SET_VMA, QUICK),
	COMMAND(PR_CAPBSET_READ, QUICK),
	COMMAND(PR_CAPBSET_DROP, QUICK),
	COMMAND(PR_CAP_AMBIENT, QUICK),
	COMMAND(PR_GET_DUMPABLE, QUICK),
	COMMAND(PR_GET_IO_FLUSHER, QUICK),
	COMMAND(PR_GET_KEEPCAPS, QUICK),
	COMMAND(PR_GET_NO_NEW_PRIVS, QUICK),
	COMMAND(PR_GET_SECCOMP, QUICK),
	COMMAND(PR_GET_SECUREBITS, QUICK),
	COMMAND(PR_GET_SPECULATION_CTRL, QUICK),
	COMMAND(PR_GET_THP_DISABLE, QUICK),
	COMMAND(PR_GET_TIMERSLACK, QUICK),
	COMMAND(PR_GET_TIMING, QUICK),
	COMMAND(PR_SET_DUMPABLE, QUICK),
	COMMAND(PR_SET_IO_FLUSHER, QUICK),
	COMMAND(PR_SET_KEEPCAPS, QUICK),
	COMMAND(PR_SET_NO_NEW_PRIVS, QUICK),
	COMMAND(PR_SET_SECCOMP, QUICK),
	COMMAND(PR_SET_SECUREBITS, QUICK),
	COMMAND(PR_SET_SPECULATION_CTRL, QUICK),
	COMMAND(PR_SET_THP_DISABLE, QUICK),
	COMMAND(PR_SET_TIMERSLACK, QUICK),
	COMMAND(PR_SET_TIMING, QUICK),
	COMMAND(PR_MCE_KILL, QUICK),
	COMMAND(PR_MCE_KILL_GET, QUICK),
	COMMAND(PR_SET_CHILD_SUBREAPER, QUICK),
	COMMAND(PR_SET_PDEATHSIG, QUICK),
	COMMAND(PR_SET_PTRACER, QUICK),
	COMMAND(PR_SET_TSC, QUICK),
	COMMAND(PR_TASK_PERF_EVENTS_DISABLE, QUICK),
	COMMAND(PR_TASK_PERF_EVENTS_ENABLE, QUICK),
	COMMAND(PRCTL_FUTEX_HASH, QUICK),
	COMMAND(PRCTL_GET_MDWE, QUICK),
	COMMAND(PRCTL_SET_MDWE, QUICK),
	COMMAND(PRCTL_GET_MEMORY_MERGE, QUICK),
	COMMAND(PRCTL_SET_MEMORY_MERGE, QUICK),
	COMMAND(PRCTL_SET_SYSCALL_USER_DISPATCH, QUICK),
	COMMAND(PRCTL_TIMER_CREATE_RESTORE_IDS, QUICK),
};

static const struct command_rule arch_prctl_options[] = {
	COMMAND(ARCH_SET_FS, QUICK),
	COMMAND(ARCH_SET_GS, QUICK),
	COMMAND(ARCH_GET_CPUID, QUICK),
	COMMAND(ARCH_SET_CPUID, QUICK),
	COMMAND(ARCH_REQ_XCOMP_PERM, QUICK),
	COMMAND(ARCH_REQ_XCOMP_GUEST_PERM, QUICK),
	COMMAND(ARCH_SHSTK_DISABLE, QUICK),
	COMMAND(ARCH_SHSTK_LOCK, QUICK),
	COMMAND(ARCH_GET_FS, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_GS, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_XCOMP_SUPP, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_XCOMP_PERM, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_XCOMP_GUEST_PERM, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_UNTAG_MASK, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_GET_MAX_TAG_BITS, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_SHSTK_STATUS, QUICK, FILLS(1, uint64_t)),
	COMMAND(ARCH_CET_STATUS, QUICK, UPDATES(1, uint64_t[3])),
};

static const struct command_rule msgctl_commands[] = {
	COMMAND(IPC_RMID, QUICK),
	COMMAND(IPC_SET, QUICK),
	COMMAND(IPC_STAT, QUICK, UPDATES(2, struct msqid_ds)),
	COMMAND(MSG_STAT, QUICK, UPDATES(2, struct msqid_ds)),
	COMMAND(MSG_STAT_ANY, QUICK, UPDATES(2, struct msqid_ds)),
	COMMAND(IPC_INFO, QUICK, UPDATES(2, struct msginfo)),
	COMMAND(MSG_INFO, QUICK, UPDATES(2, struct msginfo)),
};

/* GETALL is missing: only the kernel knows how many values it stores. */
static const struct command_rule semctl_commands[] = {
	COMMAND(IPC_RMID, QUICK),
	COMMAND(IPC_SET, QUICK),
	COMMAND(GETNCNT, QUICK),
	COMMAND(GETPID, QUICK),
	COMMAND(GETVAL, QUICK),
	COMMAND(GETZCNT, QUICK),
	COMMAND(SETALL, QUICK),
	COMMAND(SETVAL, QUICK),
	COMMAND(IPC_STAT, QUICK, UPDATES(3, struct semid_ds)),
	COMMAND(SEM_STAT, QUICK, UPDATES(3, struct semid_ds)),
	COMMAND(SEM_STAT_ANY, QUICK, UPDATES(3, struct semid_ds)),
	COMMAND(IPC_INFO, QUICK, UPDATES(3, struct seminfo)),
	COMMAND(SEM_INFO, QUICK, UPDATES(3, struct seminfo)),
};

static const struct command_rule shmctl_commands[] = {
	COMMAND(IPC_RMID, QUICK),
	COMMAND(IPC_SET, QUICK),
	COMMAND(SHM_LOCK, QUICK),
	COMMAND(SHM_UNLOCK, QUICK),
	COMMAND(IPC_STAT, QUICK, UPDATES(2, struct shmid_ds)),
	COMMAND(SHM_STAT, QUICK, UPDATES(2, struct shmid_ds)),
	COMMAND(SHM_STAT_ANY, QUICK, UPDATES(2, struct shmid_ds)),
	COMMAND(IPC_INFO, QUICK, UPDATES(2, struct shminfo)),
	COMMAND(SHM_INFO, QUICK, UPDATES(2, struct shm_info)),
};

static const struct command_rule keyctl_operations[] = {
	COMMAND(KEYCTL_DESCRIBE, QUICK, UPDATES_ARRAY(2, char, LONG_ARG(3))),
	COMMAND(KEYCTL_GET_SECURITY, QUICK, UPDATES_ARRAY(2, char, LONG_ARG(3))),
	COMMAND(KEYCTL_READ, QUICK, UPDATES_ARRAY(2, char, LONG_ARG(3))),
	COMMAND(KEYCTL_CAPABILITIES, QUICK, UPDATES_ARRAY(1, char, LONG_ARG(2))),
	COMMAND(KEYCTL_ASSUME_AUTHORITY, QUICK),
	COMMAND(KEYCTL_CHOWN, QUICK),
	COMMAND(KEYCTL_CLEAR, QUICK),
	COMMAND(KEYCTL_GET_KEYRING_ID, QUICK),
	COMMAND(KEYCTL_GET_PERSISTENT, QUICK),
	COMMAND(KEYCTL_INSTANTIATE, QUICK),
	COMMAND(KEYCTL_INSTANTIATE_IOV, QUICK),
	COMMAND(KEYCTL_INVALIDATE, QUICK),
	COMMAND(KEYCTL_JOIN_SESSION_KEYRING, QUICK),
	COMMAND(KEYCTL_LINK, QUICK),
	COMMAND(KEYCTL_MOVE, QUICK),
	COMMAND(KEYCTL_NEGATE, QUICK),
	COMMAND(KEYCTL_REJECT, QUICK),
	COMMAND(KEYCTL_RESTRICT_KEYRING, QUICK),
	COMMAND(KEYCTL_REVOKE, QUICK),
	COMMAND(KEYCTL_SEARCH, QUICK),
	COMMAND(KEYCTL_SESSION_TO_PARENT, QUICK),
	COMMAND(KEYCTL_SETPERM, QUICK),
	COMMAND(KEYCTL_SET_REQKEY_KEYRING, QUICK),
	COMMAND(KEYCTL_SET_TIMEOUT, QUICK),
	COMMAND(KEYCTL_UNLINK, QUICK),
	COMMAND(KEYCTL_UPDATE, QUICK),
};

static const struct command_rule seccomp_operations[] = {
	COMMAND(SECCOMP_SET_MODE_STRICT, QUICK),
	COMMAND(SECCOMP_SET_MODE_FILTER, QUICK),
	COMMAND(SECCOMP_GET_ACTION_AVAIL, QUICK),
	COMMAND(SECCOMP_GET_NOTIF_SIZES, QUICK, UPDATES(2, struct seccomp_notif_sizes)),
};

static const struct command_rule syslog_actions[] = {
	COMMAND(SYSLOG_READ, BLOCKING, RETURNS(1, char, INT_ARG(2))),
	COMMAND(SYSLOG_READ_ALL, QUICK, RETURNS(1, char, INT_ARG(2))),
	COMMAND(SYSLOG_READ_CLEAR, QUICK, RETURNS(1, char, INT_ARG(2))),
	COMMAND(SYSLOG_SIZE_UNREAD, QUICK),
	COMMAND(SYSLOG_SIZE_BUFFER, QUICK),
};

static const struct syscall_rule *receive_rule(uint32_t flags)
{
	static const struct syscall_rule plain =
		RULE(BLOCKING, RETURNS(1, char, LONG_ARG(2)), PEER_ADDRESS(4, 5));
	/* TCP then counts bytes that it has thrown away. */
	static const struct syscall_rule truncating =
		RULE(BLOCKING, UPDATES_ARRAY(1, char, LONG_ARG(2)), PEER_ADDRESS(4, 5));

	return flags & MSG_TRUNC ? &truncating : &plain;
}

/* The firewall's tables hold pointers, through which even setting them stores the old counters. */
static bool is_firewall_option(int level, int option)
{
	return (level == IPPROTO_IP && option >= FIRST_FIREWALL_OPTION) ||
	       (level == IPPROTO_IPV6 && option == FIRST_FIREWALL_OPTION);
}

static const struct syscall_rule *set_option_rule(int level, int option)
{
	static const struct syscall_rule plain = RULE(QUICK);

	return is_firewall_option(level, option) ? &unknown : &plain;
}

/* Most options keep within the length that they are given. The others follow what is in it. */
static const struct syscall_rule *get_option_rule(int level, int option)
{
	static const struct syscall_rule plain =
		RULE(QUICK, MAY_WRITE_ARRAY(3, char, INT_AT(4)), MAY_WRITE(4, socklen_t));
	static const struct syscall_rule filter = RULE(
		QUICK, MAY_WRITE_ARRAY(3, struct sock_filter, INT_AT(4)), MAY_WRITE(4, socklen_t));

	if (is_firewall_option(level, option))
		return &unknown;
	switch (level) {
	case SOL_SOCKET:
		return option == SO_GET_FILTER ? &filter : &plain;
	case IPPROTO_IP:
		return option == IP_MSFILTER || option == MCAST_MSFILTER ? &unknown : &plain;
	case IPPROTO_IPV6:
		return option == MCAST_MSFILTER ? &unknown : &plain;
	case IPPROTO_TCP:
		return option == TCP_ZEROCOPY_RECEIVE ? &unknown : &plain;
	case IPPROTO_UDP:
	case IPPROTO_ICMPV6:
	case SOL_NETLINK:
	case SOL_RAW:
	case SOL_PACKET:
		return &plain;
	default:
		return &unknown;
	}
}

/* Whether the child is a process that can write the parent's memory, or keeps it waiting. */
static bool child_interferes(uint64_t flags)
{
	return (flags & CLONE_VFORK) || (flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
}

/* The word of CLONE_CHILD_SETTID is not here: the child writes it, when it first runs. */
static const struct syscall_rule *clone_rule(uint64_t flags)
{
	static const struct syscall_rule silent = RULE(QUICK);
	static const struct syscall_rule telling = RULE(QUICK, MAY_WRITE(2, int));

	if (child_interferes(flags))
		return &unknown;
	return flags & (CLONE_PARENT_SETTID | CLONE_PIDFD) ? &telling : &silent;
}

static const struct syscall_rule *clone3_rule(uint64_t address, struct program_memory *memory)
{
	static const struct syscall_rule rule =
		RULE(QUICK,
		     OUTPUT(OUTPUT_UPDATED, WHATEVER_THE_RESULT, 0, int, .is_indirect = true,
			    .pointer_offset = CLONE_ARGS_PIDFD),
		     UPDATES_THROUGH(0, CLONE_ARGS_PARENT_TID, pid_t));
	uint64_t flags = 0;

	if (address && program_read(memory, address, &flags, sizeof(flags)) &&
	    child_interferes(flags))
		return &unknown;
	return &rule;
}

const struct syscall_rule *syscall_choose_rule(enum rule_choice choice, const uint64_t *args,
					       struct program_memory *memory)
{
	switch (choice) {
	case ON_ARCH_PRCTL_OPTION:
		return FIND_COMMAND(arch_prctl_options, args[0]);
	case ON_CLONE_FLAGS:
		return clone_rule(args[0]);
	case ON_CLONE3_FLAGS:
		return clone3_rule(args[0], memory);
	case ON_FCNTL_COMMAND:
		return FIND_COMMAND(fcntl_commands, args[1]);
	case ON_FUTEX_OPERATION:
		return FIND_COMMAND(futex_operations,
				    args[1] & ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME));
	case ON_IOCTL_REQUEST:
		return syscall_ioctl_rule(args[1]);
	case ON_KEYCTL_OPERATION:
		return FIND_COMMAND(keyctl_operations, args[0]);
	case ON_MSGCTL_COMMAND:
		return FIND_COMMAND(msgctl_commands, args[1]);
	case ON_PRCTL_OPTION:
		return FIND_COMMAND(prctl_options, args[0]);
	case ON_RECEIVE_FLAGS:
		return receive_rule(args[3]);
	case ON_SECCOMP_OPERATION:
		return FIND_COMMAND(seccomp_operations, args[0]);
	case ON_SEMCTL_COMMAND:
		return FIND_COMMAND(semctl_commands, args[2]);
	case ON_SHMCTL_COMMAND:
		return FIND_COMMAND(shmctl_commands, args[1]);
	case ON_GETSOCKOPT_OPTION:
		return get_option_rule((int)args[1], (int)args[2]);
	case ON_SETSOCKOPT_OPTION:
		return set_option_rule((int)args[1], (int)args[2]);
	case ON_SYSLOG_ACTION:
		return FIND_COMMAND(syslog_actions, args[0]);
	case ON_NOTHING:
		break;
	}
	return &unknown;
}
