/* Memory is written through /proc/PID/mem or process_vm_writev, by the process or by its child. */
#include "common.h"

#include <sys/uio.h>

static volatile unsigned long variable;

static void write_through_proc(pid_t pid)
{
	unsigned long word = random_word();
	char name[32];

	sprintf(name, "/proc/%d/mem", pid);
	assert(pwrite(open(name, O_WRONLY), &word, 8, (off_t)&variable) == 8);
}

static void write_by_call(pid_t pid)
{
	unsigned long word = random_word();

	assert(process_vm_writev(pid, &(struct iovec){ &word, 8 }, 1,
				 &(struct iovec){ (void *)&variable, 8 }, 1, 0) == 8);
}

int main(int argc, char **argv)
{
	void (*write_to)(pid_t) = strcmp(argv[1], "proc") == 0 ? write_through_proc : write_by_call;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (argc == 2) {
		write_to(getpid());
		saw(variable);
		return 0;
	}
	if (fork() == 0) {
		write_to(getppid());
		_exit(0);
	}
	wait(NULL);
	/* No trace of it is left for a replay to stumble on. */
	variable = 0;
}
