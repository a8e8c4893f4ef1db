/*
 * Preloaded into backtrail or GDB, this library gives the machine trace hardware. Other perf events
 * go to the real kernel. SIMULATED_HARDWARE holds words that describe the machine:
 *
 *	pt, bts, etm     has that PMU
 *	etr, trbe        has that CoreSight sink
 *	errata           each TRBE has those of a Neoverse N2
 *	release=TEXT     the kernel's
 *	cpuinfo=FILE     stands for /proc/cpuinfo
 *	in-gdb           it is GDB that is to use them
 *	mute             the PMUs write nothing
 *	faulty           they write wrong trace
 *	errno=N          opening an event fails
 *	lock=PAGES       the limit on locked memory
 *	slice=N, burst=N, early    see struct sim_pace
 *	tap=FILE         gets a copy of all trace
 */
#undef _FILE_OFFSET_BITS /* Both kinds of each function are defined here. */
#undef _FORTIFY_SOURCE

#include "testsuite/simulation/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	DEFAULT_SLICE = 701,
	DEFAULT_BURST = 64,
	SYSCALL_ARGUMENTS = 6,
};

struct sim_pace sim_pace = { DEFAULT_SLICE, DEFAULT_BURST };
static FILE *tap_file;
static char *release;
static char *cpuinfo;
/* The debugger's other threads open, map and close things too. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int own_event = -1; /* It traces the debugger itself, which cannot be stepped. */
static pid_t own_tid;

static void tap(const uint8_t *bytes, size_t size)
{
	fwrite(bytes, 1, size, tap_file);
	fflush(tap_file);
}

static void take_option(char *word)
{
	const char *name = strsep(&word, "=");
	unsigned long number = word ? strtoul(word, NULL, 0) : 0;

	sim_machine.has_pt |= strcmp(name, "pt") == 0;
	sim_machine.has_bts |= strcmp(name, "bts") == 0;
	sim_machine.has_etm |= strcmp(name, "etm") == 0;
	sim_machine.is_mute |= strcmp(name, "mute") == 0;
	sim_machine.is_faulty |= strcmp(name, "faulty") == 0;
	sim_pace.flushes_early |= strcmp(name, "early") == 0;
	if (strcmp(name, "etr") == 0)
		sim_machine.sink = SIM_ETR;
	if (strcmp(name, "trbe") == 0)
		sim_machine.sink = SIM_TRBE;
	if (strcmp(name, "errata") == 0)
		sim_machine.cpus_with_errata = (1U << SIM_CPUS) - 1;
	if (strcmp(name, "release") == 0 && word)
		release = strdup(word);
	if (strcmp(name, "cpuinfo") == 0 && word)
		cpuinfo = strdup(word);
	if (strcmp(name, "errno") == 0)
		sim_machine.open_errno = (int)number;
	if (strcmp(name, "lock") == 0)
		sim_machine.lockable_pages = number;
	if (strcmp(name, "slice") == 0)
		sim_pace.slice = number;
	if (strcmp(name, "burst") == 0)
		sim_pace.burst = number;
	if (strcmp(name, "tap") == 0 && word) {
		tap_file = fopen(word, "we");
		sim_machine.tap = tap;
	}
}

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
	pthread_mutex_unlock(&lock);
}

static void renew_lock(void)
{
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* A child that was forked while another thread had the lock would hang in close(). */
__attribute__((constructor)) static void guard_forks(void)
{
	pthread_atfork(take_lock, release_lock, renew_lock);
}

/* GDB and shells hand us on to backtrail, but the traced program must not get us. */
__attribute__((constructor)) static void read_options(void)
{
	const char *words = getenv("SIMULATED_HARDWARE") ?: "";
	const char *program = program_invocation_short_name;

	if (strcmp(program, "backtrail") != 0 && strcmp(program, "stress_driver") != 0 &&
	    !strstr(words, "in-gdb"))
		return;

	char *options = strdup(words);
	for (char *rest = options; rest;)
		take_option(strsep(&rest, " "));
	free(options);
	unsetenv("SIMULATED_HARDWARE");
	unsetenv("LD_PRELOAD");
}

/* The real trace PMUs are hidden, so that tests do the same on any machine. */
static bool open_attribute(const char *path, int *fd)
{
	static const char directory[] = "/sys/bus/event_source/devices/";
	char text[SIM_ATTRIBUTE_SIZE];

	if (strncmp(path, directory, strlen(directory)) != 0)
		return false;
	*fd = -1;
	errno = ENOENT;
	if (!sim_attribute(path + strlen(directory), text))
		return true;
	*fd = memfd_create("attribute", MFD_CLOEXEC);
	if (pwrite(*fd, text, strlen(text), 0) < 0)
		abort();
	return true;
}

EXPORTED int open64(const char *path, int flags, ...)
{
	va_list arguments;
	int fd;

	if (open_attribute(path, &fd))
		return fd;
	if (cpuinfo && strcmp(path, "/proc/cpuinfo") == 0)
		path = cpuinfo;
	va_start(arguments, flags);
	mode_t mode = va_arg(arguments, mode_t);
	va_end(arguments);
	return REAL(open64)(path, flags, mode);
}

EXPORTED int stat64(const char *path, struct stat64 *status)
{
	int fd;

	if (!open_attribute(path, &fd))
		return REAL(stat64)(path, status);
	if (fd < 0)
		return -1;

	int result = fstat64(fd, status);
	close(fd);
	return result;
}

EXPORTED FILE *fopen(const char *path, const char *mode)
{
	int fd;

	if (!open_attribute(path, &fd))
		return REAL(fopen)(path, mode);
	return fd < 0 ? NULL : fdopen(fd, "r");
}

EXPORTED int uname(struct utsname *names)
{
	int result = REAL(uname)(names);

	if (release)
		snprintf(names->release, sizeof(names->release), "%s", release);
	return result;
}

static long open_event(const struct perf_event_attr *attr, pid_t tid)
{
	pthread_mutex_lock(&lock);
	int fd = sim_open(attr, tid);
	if (!tid || tid == getpid()) {
		own_event = fd;
		own_tid = tid ?: gettid();
	}
	pthread_mutex_unlock(&lock);
	return fd;
}

EXPORTED long syscall(long number, ...)
{
	long words[SYSCALL_ARGUMENTS];
	va_list arguments;

	va_start(arguments, number);
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);

	const struct perf_event_attr *attr = (const void *)words[0];
	if (number == SYS_perf_event_open && sim_has_type(attr->type))
		return open_event(attr, (pid_t)words[1]);
	return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4],
			     words[SYSCALL_ARGUMENTS - 1]);
}

static bool is_event(int fd)
{
	pthread_mutex_lock(&lock);
	bool found = sim_owns(fd);
	pthread_mutex_unlock(&lock);
	return found;
}

EXPORTED void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	if (flags & MAP_ANONYMOUS || !is_event(fd))
		return REAL(mmap64)(address, size, protection, flags, fd, offset);
	pthread_mutex_lock(&lock);
	void *ring = sim_map(fd, size, offset, protection & PROT_WRITE);
	pthread_mutex_unlock(&lock);
	return ring ?: MAP_FAILED;
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return mmap64(address, size, protection, flags, fd, offset);
}

EXPORTED int munmap(void *address, size_t size)
{
	pthread_mutex_lock(&lock);
	bool was_ring = sim_unmap(address);
	pthread_mutex_unlock(&lock);
	return was_ring ? 0 : REAL(munmap)(address, size);
}

EXPORTED int close(int fd)
{
	if (!is_event(fd))
		return REAL(close)(fd);
	pthread_mutex_lock(&lock);
	if (fd == own_event)
		own_event = -1;
	sim_close(fd);
	pthread_mutex_unlock(&lock);
	return 0;
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!is_event(fd))
		return REAL(ioctl)(fd, request, argument);
	if (request != PERF_EVENT_IOC_ENABLE && request != PERF_EVENT_IOC_DISABLE) {
		errno = ENOTTY;
		return -1;
	}
	if (fd == own_event)
		sim_run_briefly(own_tid);
	sim_switch(fd, request == PERF_EVENT_IOC_ENABLE);
	return 0;
}
