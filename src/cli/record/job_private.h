/* Shared by the files behind job.h. Without -f, a job has just one process. */
#ifndef BACKTRAIL_CLI_RECORD_JOB_PRIVATE_H
#define BACKTRAIL_CLI_RECORD_JOB_PRIVATE_H

#include "src/cli/record/crash_report.h"
#include "src/cli/record/job.h"
#include "src/cli/record/output_file.h"
#include "src/target/execution/execution.h"
#include "src/target/unattended.h"

/* What is known of a process. It lasts as long as the process or any of its descendants. */
struct lineage {
	struct process_info info;
	struct lineage *parent;
	unsigned users;
};

struct job_process {
	struct job *job;
	struct target target;
	struct lineage *lineage;
	char *name; /* Of the program. */
	struct output_file file;
	struct moments moments;
	const struct moment *cause; /* Of its failure, once it has ended; or NULL. */
	bool is_recorded;  /* Recording has started, and is to be saved if that is called for. */
	bool has_given_up; /* On recording it. */
};

struct job {
	const struct record_request *request;
	struct output *output;
	VECTOR(struct job_process *) processes; /* The first is the one that we were given. */
	char *directory;                        /* With -f. */
	bool has_made_directory;
	chosen_location_vector freeze_locations;
	void *reserve; /* Given back when recording fails, so that there is memory to save it. */

	uint64_t ended;
	uint64_t saved;
	uint64_t failed;
	process_info_vector failures; /* The few that matter most, of those that were saved. */
	unsigned reports;
	char *failed_path; /* Without -f: the recording, if it is of a failure. */
	bool has_failed;   /* We have, as opposed to the program. */
	bool has_matched;  /* Some program has had a name that --only asks for. */
	bool has_timed_out;
	bool is_over;
	bool had_children; /* The first process has exited, and had some. */
	int status;        /* Of the first process. */
};

static inline bool job_keeps_only_failures(const struct job *job)
{
	return job->request->only_on_crash || job->request->only_on_failure;
}

/* job_process.c */

/* PARENT is NULL for the first. Its target is still empty. */
MUST_CHECK struct bkt_error *job_add_process(struct job *job, struct job_process *parent,
					     struct job_process **ret);
void job_remove_process(struct job_process *process);

/* At its start and after each exec: notes its program, and starts or stops recording it. */
MUST_CHECK struct bkt_error *process_note_program(struct job_process *process);

/* Takes CAUSE over. The process runs on, and what has been recorded stays. */
void process_abandon_recording(struct job_process *process, struct bkt_error *cause);

/* Saves it, if that is called for. END is NULL if we have left it, or it has timed out. */
void process_conclude(struct job_process *process, const struct target_event *end);

/* job_report.c */
void job_warn(struct job *job, struct bkt_error *error);
void job_report_exec(struct job_process *process);
void job_report_process(struct job_process *process);
void job_report_stacks(struct job_process *process);
void job_report_end(struct job *job);

#endif
