#include "src/target/unattended.h"

#include "src/process/process.h"
#include "src/process/procfs.h"
#include "src/target/target_private.h"

void target_obey_job_control(struct target *target)
{
	live_set_job_control(target->live, true);
}

void target_suspend_with_program(struct target *target)
{
	live_suspend_with(target->live);
}

void target_continue_all(struct target *target)
{
	for (size_t i = 0; i < live_thread_count(target->live); i++)
		live_resume(target->live, live_thread_at(target->live, i), RESUME_CONTINUE, 0);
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
