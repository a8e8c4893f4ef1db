#include "src/target/unattended.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "src/process/code_map.h"
#include "src/process/process.h"
#include "src/process/procfs.h"
#include "src/target/program.h"
#include "src/target/target_private.h"

void target_leave_unattended(struct target *target)
{
	live_set_job_control(target->live, true);
	live_yield_to_tracers(target->live, true);
}

void target_follow_children(struct target *target)
{
	live_follow_children(target->live, true);
}

bool target_has_had_children(const struct target *target)
{
	return live_has_had_children(target->live);
}

struct bkt_error *target_list_children(const struct target *target, u32_vector *ret)
{
	for (size_t i = 0; i < live_thread_count(target->live); i++) {
		pid_t tid = live_thread_at(target->live, i)->tid;
		AUTO_FREE char *path = text_format("/proc/%d/task/%d/children", tid, tid);
		AUTO_VECTOR byte_vector text = { 0 };

		TRY(path ? procfs_read(path, &text) : error_no_memory());

		char *rest = (char *)text.items;
		for (uint32_t child; (child = strtoul(rest, &rest, DECIMAL));)
			TRY(vector_push(ret, child));
	}
	return NULL;
}

bool target_process_has_ended(pid_t pid)
{
	return procfs_is_zombie(pid) || (kill(pid, 0) < 0 && errno == ESRCH);
}

bool target_is_being_killed(const struct target *target)
{
	return target_has_process(target) &&
	       procfs_status_number(target_pid(target), "ShdPnd", HEXADECIMAL) &
		       signal_bit(SIGKILL);
}

bool target_runs_foreign_code(struct target *target)
{
	return live_thread_count(target->live) &&
	       live_isa(target->live, live_thread_at(target->live, 0)) != target_host_isa();
}

bool target_can_record(struct target *target)
{
	return target_has_process(target) && !live_shares_memory(target->live) &&
	       !target_runs_foreign_code(target);
}

bool target_lacks_privileges(const struct target *target)
{
	struct stat program;
	struct stat process;

	/* A process's directory belongs to its effective user and group. */
	return stat(procfs_path(target_pid(target), "exe").text, &program) == 0 &&
	       program.st_mode & (S_ISUID | S_ISGID) &&
	       stat(procfs_path(target_pid(target), "").text, &process) == 0 &&
	       ((program.st_mode & S_ISUID && program.st_uid != process.st_uid) ||
		(program.st_mode & S_ISGID && program.st_gid != process.st_gid));
}

bool target_awaits_end(const struct target *target)
{
	return live_awaits_end(target->live);
}

/* The kernel keeps the path that exec was given on the stack. For a script, it is the script's. */
char *target_program_name(struct target *target)
{
	uint64_t name = auxv_value(&target->trace->auxv, AT_EXECFN);
	char path[PATH_MAX] = "";

	if (name && !target_is_attached(target))
		live_read_memory(target->live, name, path, sizeof(path) - 1);

	bool is_usable =
		*path && !text_starts_with(path, "/proc/") && !text_starts_with(path, "/dev/");
	AUTO_FREE char *program = is_usable ? NULL : target_running_program(target);
	return is_usable || program ? strdup(text_base_name(program ?: path)) : NULL;
}

struct bkt_error *target_command_line(const struct target *target, byte_vector *ret)
{
	return procfs_read(procfs_path(target_pid(target), "cmdline").text, ret);
}

bool target_has_event(const struct target *target)
{
	return live_has_event(target->live);
}

struct bkt_error *target_wait_for_any(struct pollfd *input, const struct live **ret)
{
	struct live *live = NULL;
	struct bkt_error *error = live_wait_for_any(input, input != NULL, &live);

	*ret = live;
	return error;
}

void target_suspend_with_program(struct target *target, bool follows_sigstop)
{
	live_suspend_with(target->live, follows_sigstop);
}

void target_continue_all(struct target *target)
{
	live_continue_all(target->live);
}

bool target_handles_signal(const struct target *target, int signal)
{
	return procfs_status_number(target_pid(target), "SigCgt", HEXADECIMAL) & signal_bit(signal);
}

struct bkt_error *target_record_complete(struct target *target)
{
	TRY(live_record_fetch(target->live, NULL));
	return live_record_checkpoint(target->live);
}

struct bkt_error *target_record_abandon(struct target *target, const struct bkt_error *cause)
{
	return live_record_abandon(target->live, cause);
}
