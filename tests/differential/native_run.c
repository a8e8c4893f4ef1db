#include "tests/differential/native_run.h"

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	TRAP_FLAG = 0x100,
	RESUME_FLAG = 0x10000,
	OPCODE_PUSHF = 0x9c,
	SYSCALL_BYTES = 0x050f,
	/* It says which parts the processor took the trouble to save. */
	XSTATE_HEADER = 512,
	XSTATE_HEADER_END = 576,
	MAX_STATES = 20000,
	HEXADECIMAL_BASE = 16,
};

void must(struct bkt_error *error)
{
	if (error)
		errx(EXIT_BROKEN, "%s", error->message);
}

void require(bool condition, const char *what)
{
	if (!condition)
		err(EXIT_BROKEN, "cannot %s", what);
}

void find_regions(pid_t pid, char permission, const char *name, region_vector *ret)
{
	char line[PATH_MAX];

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	FILE *maps = fopen(line, "re");
	require(maps, "read the mappings");
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uint64_t start = strtoull(line, &rest, HEXADECIMAL_BASE);
		uint64_t end = strtoull(rest + 1, &rest, HEXADECIMAL_BASE);

		if (memchr(rest, permission, strlen(" rwx")) && strstr(rest, name))
			must(vector_push(ret, (struct region){ start, end }));
	}
	fclose(maps);
}

int open_memory(pid_t pid)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	int fd = open(path, O_RDWR | O_CLOEXEC);
	require(fd >= 0, "open the memory");
	return fd;
}

void read_regions(int memory_fd, const region_vector *regions, uint8_t *bytes)
{
	vector_for_each(region, regions) {
		ssize_t size = region->end - region->start;

		require(pread(memory_fd, bytes, size, region->start) == size, "read memory");
		bytes += size;
	}
}

void write_regions(int memory_fd, const region_vector *regions, const uint8_t *bytes)
{
	vector_for_each(region, regions) {
		ssize_t size = region->end - region->start;

		require(pwrite(memory_fd, bytes, size, region->start) == size, "write memory");
		bytes += size;
	}
}

static bool is_same(const char *what, uint64_t where, uint64_t native, uint64_t translated)
{
	if (native == translated)
		return true;
	fputs(what, stderr);
	if (where)
		fprintf(stderr, " at %#" PRIx64, where);
	fprintf(stderr, " is %#" PRIx64 " natively, and %#" PRIx64 " translated\n", native,
		translated);
	return false;
}

static bool has_same_bytes(const char *what, uint64_t address, const uint8_t *native,
			   const uint8_t *translated, size_t size)
{
	if (memcmp(native, translated, size) == 0)
		return true;
	for (size_t i = 0; i < size; i++)
		is_same(what, address + i, native[i], translated[i]);
	return false;
}

static bool has_same_registers(const struct user_regs_struct *native,
			       const struct user_regs_struct *translated)
{
#define SAME(name) is_same(#name, 0, native->name, translated->name)
	/* Our own breakpoints set the resume flag. */
	bool same = is_same("eflags", 0, native->eflags & ~RESUME_FLAG,
			    translated->eflags & ~RESUME_FLAG);
	const bool results[] = {
		SAME(rax), SAME(rbx), SAME(rcx), SAME(rdx),     SAME(rsi),     SAME(rdi), SAME(rbp),
		SAME(rsp), SAME(r8),  SAME(r9),  SAME(r10),     SAME(r11),     SAME(r12), SAME(r13),
		SAME(r14), SAME(r15), SAME(rip), SAME(fs_base), SAME(gs_base),
	};
#undef SAME

	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		same &= results[i];
	return same;
}

bool machine_equals(const struct machine *native, const struct machine *translated,
		    const region_vector *writable)
{
	bool same = has_same_registers(&native->regs, &translated->regs);
	size_t offset = 0;

	same &= has_same_bytes("xstate", 0, native->xstate, translated->xstate, XSTATE_HEADER);
	same &= has_same_bytes("xstate", XSTATE_HEADER_END, native->xstate + XSTATE_HEADER_END,
			       translated->xstate + XSTATE_HEADER_END,
			       COMPARED_XSTATE_SIZE - XSTATE_HEADER_END);
	vector_for_each(region, writable) {
		size_t size = region->end - region->start;

		same &= has_same_bytes("memory", region->start, native->memory + offset,
				       translated->memory + offset, size);
		offset += size;
	}
	return same;
}

static int wait_for_signal(pid_t pid)
{
	int status;

	require(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status), "run the program");
	return WSTOPSIG(status);
}

static pid_t launch(char *program)
{
	pid_t pid = fork();

	require(pid >= 0, "fork");
	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execl(program, program, NULL);
		_exit(EXIT_BROKEN);
	}
	wait_for_signal(pid);
	ptrace(PTRACE_SETOPTIONS, pid, 0, (uintptr_t)PTRACE_O_EXITKILL);
	return pid;
}

/* Runs one whole instruction, and takes our trap flag out of any copy. False at the ud2. */
static bool step(pid_t pid, struct user_regs_struct *regs)
{
	uint64_t pc = regs->rip;
	long code = ptrace(PTRACE_PEEKTEXT, pid, pc, 0);

	while (regs->rip == pc) {
		ptrace(PTRACE_SINGLESTEP, pid, 0, 0);
		int signal = wait_for_signal(pid);
		if (signal == SIGILL)
			return false;
		if (signal != SIGTRAP)
			errx(EXIT_BROKEN, "signal %d at %#" PRIx64 ", natively", signal, pc);
		ptrace(PTRACE_GETREGS, pid, 0, regs);
	}
	regs->eflags &= ~TRAP_FLAG;
	if ((uint16_t)code == SYSCALL_BYTES) {
		regs->r11 &= ~TRAP_FLAG;
		ptrace(PTRACE_SETREGS, pid, 0, regs);
	} else if ((uint8_t)code == OPCODE_PUSHF) {
		ptrace(PTRACE_POKEDATA, pid, regs->rsp,
		       ptrace(PTRACE_PEEKDATA, pid, regs->rsp, 0) & ~TRAP_FLAG);
	}
	return true;
}

void native_run_init(struct native_run *run, char *program)
{
	pid_t pid = launch(program);
	int memory_fd = open_memory(pid);
	struct machine now = { 0 };
	size_t memory_size = 0;

	*run = (struct native_run){ 0 };
	find_regions(pid, 'w', basename(program), &run->writable);
	vector_for_each(region, &run->writable)
		memory_size += region->end - region->start;
	require(memory_size && memory_size <= MAX_MEMORY_SIZE, "hold the program's memory");

	ptrace(PTRACE_GETREGS, pid, 0, &now.regs);
	while (step(pid, &now.regs)) {
		struct iovec xstate = { now.xstate, sizeof(now.xstate) };

		require(ptrace(PTRACE_GETREGSET, pid, (uintptr_t)NT_X86_XSTATE, &xstate) == 0,
			"read the vector registers");
		read_regions(memory_fd, &run->writable, now.memory);
		require(run->states.count < MAX_STATES, "hold so long a run");
		must(vector_push(&run->states, now));
	}
	close(memory_fd);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

void native_run_deinit(struct native_run *run)
{
	vector_deinit(&run->writable);
	vector_deinit(&run->states);
}
