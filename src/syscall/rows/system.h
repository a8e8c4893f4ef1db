/* Rows for the calls on clocks, security and the machine as a whole. */
/* clang-format off */

/* Clocks and timers. */
ROW(clock_settime, 0, QUICK)
ROW(settimeofday, 0, QUICK)
ROW(timer_delete, 0, QUICK)
ROW(timer_getoverrun, 0, QUICK)
ROW(timerfd_create, 0, QUICK)
ROW(adjtimex, 0, QUICK, MAY_WRITE(0, struct timex))
ROW(clock_adjtime, 0, QUICK, MAY_WRITE(1, struct timex))
ROW(clock_getres, 0, QUICK, FILLS(1, struct timespec))
ROW(clock_gettime, 0, QUICK, FILLS(1, struct timespec))
ROW(clock_nanosleep, 0, BLOCKING, UPDATES_IF_INTERRUPTED(3, struct timespec))
ROW(getitimer, 0, QUICK, FILLS(1, struct itimerval))
ROW(gettimeofday, 0, QUICK, FILLS(0, struct timeval), FILLS(1, struct timezone))
ROW(nanosleep, 0, BLOCKING, UPDATES_IF_INTERRUPTED(1, struct timespec))
ROW(setitimer, 0, QUICK, FILLS(2, struct itimerval))
ROW(timer_create, 0, QUICK, MAY_WRITE(2, int))
ROW(timer_gettime, 0, QUICK, FILLS(1, struct itimerspec))
ROW(timer_settime, 0, QUICK, FILLS(3, struct itimerspec))
ROW(timerfd_gettime, 0, QUICK, FILLS(1, struct itimerspec))
ROW(timerfd_settime, 0, QUICK, FILLS(3, struct itimerspec))

/* Security. */
ROW(add_key, 0, QUICK)
ROW(getrandom, 0, QUICK, RETURNS(0, char, LONG_ARG(1)))
ROW(keyctl, 0, DEPENDS(ON_KEYCTL_OPERATION))
ROW(request_key, 0, BLOCKING)
PREDICTED_ROW(seccomp, 0, predict_seccomp, DEPENDS(ON_SECCOMP_OPERATION))
NUMBERED_ROW(444, landlock_create_ruleset, 0, QUICK)
NUMBERED_ROW(445, landlock_add_rule, 0, QUICK)
NUMBERED_ROW(446, landlock_restrict_self, 0, QUICK)
NUMBERED_ROW(459, lsm_get_self_attr, 0, QUICK, MAY_WRITE_ARRAY(1, char, INT_AT(2)),
	     MAY_WRITE(2, uint32_t))
NUMBERED_ROW(460, lsm_set_self_attr, 0, QUICK)
NUMBERED_ROW(461, lsm_list_modules, 0, QUICK, MAY_WRITE_ARRAY(0, char, INT_AT(1)),
	     MAY_WRITE(1, uint32_t))

/* Observing the kernel. */
ROW(bpf, 0, UNKNOWN)
ROW(lookup_dcookie, 0, QUICK, RETURNS(1, char, LONG_ARG(2)))
/* With E2BIG it stores the size that it expects, in the second word. */
ROW(perf_event_open, 0, QUICK, MAY_WRITE(0, uint32_t[2]))
ROW(sysinfo, 0, QUICK, FILLS(0, struct sysinfo))
ROW(syslog, 0, DEPENDS(ON_SYSLOG_ACTION))
ROW(uname, 0, QUICK, FILLS(0, struct utsname))

/* Administration. */
ROW(acct, 0, QUICK)
ROW(nfsservctl, 0, QUICK)
ROW(setdomainname, 0, QUICK)
ROW(sethostname, 0, QUICK)
ROW(vhangup, 0, QUICK)
ROW(delete_module, 0, BLOCKING)
ROW(finit_module, 0, BLOCKING)
ROW(init_module, 0, BLOCKING)
ROW(kexec_file_load, 0, BLOCKING)
ROW(kexec_load, 0, BLOCKING)
ROW(reboot, 0, BLOCKING)
ROW(swapoff, 0, BLOCKING)
ROW(swapon, 0, BLOCKING)
