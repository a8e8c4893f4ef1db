/*
 * Lists the address of every instruction that a program executes. It shares no code with backtrail,
 * so that tests can take it as the truth.
 *
 *   steptrace [-f FROM_ADDR_HEX] [-n MAX] -o FILE PROG [ARGS...]
 *
 * Runs PROG with ASLR off and single-steps its first thread (Linux, x86-64).
 * FILE gets one lowercase hexadecimal address per line. A rep-prefixed
 * instruction is listed once; one that faults is not listed until it completes.
 * Signals are passed on and their handlers are traced.
 *
 *   -f  run at full speed until this run-time address is first reached; it
 *       must be mapped at exec (a PIE is loaded at 555555554000)
 *   -n  kill PROG after MAX addresses
 *
 * Exits with PROG's status (128 + N for signal N), 0 at MAX, 125 on failure.
 */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	FAILURE = 125,
	INT3 = 0xcc,
	SYSCALL_LENGTH = 2,
	KILLED_BASE = 128,
	EVENT_SHIFT = 16,
	/* The kernel's own error numbers, for a call that it will repeat. */
	ERESTARTSYS = 512,
	ERESTART_RESTARTBLOCK = 516,
	REX = 0x40,
	REX_MASK = 0xf0,
	OPCODE_INSB = 0x6c,
	OPCODE_OUTSD = 0x6f,
	OPCODE_MOVSB = 0xa4,
	OPCODE_SCASD = 0xaf,
};

static pid_t child;

static _Noreturn void die(const char *what)
{
	fprintf(stderr, "steptrace: %s: %s\n", what, strerror(errno));
	_exit(FAILURE);
}

static _Noreturn void usage(void)
{
	fputs("usage: steptrace [-f FROM_ADDR_HEX] [-n MAX] -o FILE PROG [ARGS...]\n", stderr);
	exit(FAILURE);
}

static unsigned long parse_number(const char *text, int base)
{
	char *end;

	errno = 0;
	unsigned long value = strtoul(text, &end, base);
	if (errno || end == text || *end || *text == '-')
		usage();
	return value;
}

static unsigned long trace(int request, unsigned long address, unsigned long data)
{
	errno = 0;
	long result = ptrace(request, child, address, data);
	if (errno)
		die("ptrace");
	return (unsigned long)result;
}

static struct user_regs_struct registers(void)
{
	struct user_regs_struct regs;

	trace(PTRACE_GETREGS, 0, (unsigned long)&regs);
	return regs;
}

static int wait_for_child(void)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		die("waitpid");
	return status;
}

static unsigned char byte_at(unsigned long address)
{
	unsigned long offset = address % sizeof(long);

	return trace(PTRACE_PEEKTEXT, address - offset, 0) >> offset * CHAR_BIT;
}

static bool is_prefix(unsigned char byte)
{
	static const unsigned char legacy[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64,
						0x65, 0x66, 0x67, 0xf2, 0xf3 };

	return (byte & REX_MASK) == REX || memchr(legacy, byte, sizeof(legacy));
}

/* Only a string operation can end a step where it began without being a jump to itself. */
static bool is_string_op(unsigned long pc)
{
	while (is_prefix(byte_at(pc)))
		pc++;

	unsigned char opcode = byte_at(pc);
	return (opcode >= OPCODE_INSB && opcode <= OPCODE_OUTSD) ||
	       (opcode >= OPCODE_MOVSB && opcode <= OPCODE_SCASD);
}

/* Whether the kernel will wind the PC back to repeat an interrupted call. */
static bool will_restart(const struct user_regs_struct *regs)
{
	long error = -(long)regs->rax;

	return (long)regs->orig_rax >= 0 && error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK;
}

static void launch(char **argv)
{
	child = fork();
	if (child < 0)
		die("fork");
	if (child == 0) {
		if (personality(ADDR_NO_RANDOMIZE) < 0)
			die("personality");
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) < 0)
			die("ptrace");
		execvp(argv[0], argv);
		die(argv[0]);
	}
	if (!WIFSTOPPED(wait_for_child()))
		exit(FAILURE);
	trace(PTRACE_SETOPTIONS, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC);
}

static void run_to(unsigned long address)
{
	unsigned long word = trace(PTRACE_PEEKTEXT, address, 0);

	trace(PTRACE_POKETEXT, address, (word & ~0xffUL) | INT3);
	for (int pending = 0;;) {
		trace(PTRACE_CONT, 0, pending);
		int status = wait_for_child();
		if (!WIFSTOPPED(status) || status >> EVENT_SHIFT) {
			fprintf(stderr, "steptrace: %lx was never reached\n", address);
			exit(FAILURE);
		}
		pending = WSTOPSIG(status);
		if (pending == SIGTRAP && registers().rip == address + 1)
			break;
	}
	trace(PTRACE_POKETEXT, address, word);
	trace(PTRACE_POKEUSER, offsetof(struct user, regs.rip), address);
}

/* Steps until the program ends or LIMIT addresses are out; returns our status. */
static int step_all(FILE *out, unsigned long limit)
{
	struct user_regs_struct regs = registers();
	int pending = 0;

	while (limit > 0) {
		unsigned long pc = regs.rip - (will_restart(&regs) ? SYSCALL_LENGTH : 0);
		trace(PTRACE_SINGLESTEP, 0, pending);
		int status = wait_for_child();
		while (WIFSTOPPED(status) && status >> EVENT_SHIFT) { /* Finish an execve. */
			trace(PTRACE_SINGLESTEP, 0, 0);
			status = wait_for_child();
		}
		if (WIFSIGNALED(status))
			return KILLED_BASE + WTERMSIG(status);
		if (WIFEXITED(status)) {
			fprintf(out, "%lx\n", pc);
			return WEXITSTATUS(status);
		}

		unsigned long before = regs.rip;
		siginfo_t info;
		regs = registers();
		pending = 0;
		if (ptrace(PTRACE_GETSIGINFO, child, 0, &info) < 0)
			continue; /* A job-control stop. */

		bool ran;
		if (info.si_signo != SIGTRAP) {
			pending = info.si_signo;
			ran = false;
		} else if (info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT) {
			ran = regs.rip != pc || !is_string_op(pc);
		} else if (info.si_code == SIGTRAP) {
			ran = false; /* The kernel has just entered a handler. */
		} else {
			pending = SIGTRAP; /* The program's own int3 or kill. */
			ran = regs.rip != before;
		}
		if (ran) {
			fprintf(out, "%lx\n", pc);
			limit--;
		}
	}
	kill(child, SIGKILL);
	wait_for_child();
	return 0;
}

int main(int argc, char **argv)
{
	unsigned long from = 0, limit = ~0UL;
	const char *path = NULL;

	for (int option; (option = getopt(argc, argv, "+f:n:o:")) != -1;) {
		if (option == 'f')
			from = parse_number(optarg, 16);
		else if (option == 'n')
			limit = parse_number(optarg, 10);
		else if (option == 'o')
			path = optarg;
		else
			usage();
	}
	if (!path || optind == argc)
		usage();

	FILE *out = fopen(path, "we");
	if (!out)
		die(path);
	launch(argv + optind);
	if (from)
		run_to(from);
	int status = step_all(out, limit);
	if (ferror(out) || fclose(out))
		die(path);
	return status;
}
