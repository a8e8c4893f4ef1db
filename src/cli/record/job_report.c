/* What `backtrail record` says about a job, on standard error. */
#include "src/cli/record/job_private.h"

#include <inttypes.h>

#include "replay/base/text.h"
#include "src/cli/base/signals.h"
#include "src/cli/record/explain_report.h"
#include "src/cli/record/tree_text.h"

enum {
	/* A job in which every test crashes must not fill the log. */
	MOST_REPORTS = 3,
	MOST_LISTED_FAILURES = 10,
};

void job_warn(struct job *job, struct bkt_error *error)
{
	if (error)
		output_error(job->output, error_wrap(error, "backtrail"));
}

static struct bkt_error *list_failure(struct job *job, const struct job_process *process)
{
	const struct process_info *info = &process->lineage->info;

	job->failed++;
	TRY(vector_push(&job->failures, *info));

	struct process_info *copy = vector_last(&job->failures);
	copy->command = (byte_vector){ 0 };
	copy->file = strdup(process->file.path);
	TRY(vector_append(&copy->command, info->command.items, info->command.count));
	vector_sort(&job->failures, compare_failures);
	if (job->failures.count > MOST_LISTED_FAILURES)
		process_info_deinit(&job->failures.items[--job->failures.count]);
	return NULL;
}

void job_report_exec(struct job_process *process)
{
	if (target_lacks_privileges(&process->target))
		output_notice(process->job->output,
			      "backtrail: %s (process %d) runs without its set-user-ID or "
			      "set-group-ID privileges, as a traced program must.",
			      process->name, target_pid(&process->target));
}

/* A signal that kills is always the news. Short of that, the user's own choice is. */
static const struct moment *reported_moment(const struct job_process *process)
{
	const struct moment *reached = &process->moments.reached;

	if (process->cause || process->lineage->info.failure == FAILURE_CRASH)
		return process->cause;
	return reached->kind ? reached : NULL;
}

void job_report_process(struct job_process *process)
{
	struct job *job = process->job;
	const struct process_info *info = &process->lineage->info;
	const struct output_file *file = &process->file;
	bool is_whole = file->is_saved && !trace_why_cut_short(process->target.trace);
	const struct moment *moment = reported_moment(process);
	bool is_reported =
		(moment || info->failure == FAILURE_CRASH) && job->reports < MOST_REPORTS;
	bool is_quiet = job->request->path && !job->request->pid &&
			info->failure != FAILURE_TIMEOUT && !job->request->only_on_failure;

	job->saved += file->is_saved;
	if (is_reported) {
		struct crash crash = { process->name, info->signal,
				       info->status,  is_whole ? file->path : NULL,
				       moment,        &process->moments.earlier };

		job->reports++;
		job_warn(job, crash_report(&crash, &process->target));
	}
	if (!job->directory && is_whole && info->failure < FAILURE_STATUS && !job->failed_path)
		job->failed_path = strdup(file->path);
	if (job->directory && file->is_saved && info->failure != FAILURE_NONE)
		job_warn(job, list_failure(job, process));
	if (!job->directory && !is_reported && is_whole && !file->has_failed && !is_quiet)
		output_notice(job->output, "backtrail: saved %s", file->path);
}

void job_report_stacks(struct job_process *process)
{
	output_notice(process->job->output,
		      "backtrail: %s (process %d) is still running after %" PRIu64 " s.",
		      process->name, target_pid(&process->target),
		      process->job->request->timeout_seconds);
	job_warn(process->job, report_all_stacks(&process->target));
}

static void list_failures(const struct job *job)
{
	struct output output;

	output_init(&output, stderr);
	output_printf(&output, "\nbacktrail: %" PRIu64 " %s failed%s:\n", job->failed,
		      job->failed == 1 ? "process" : "processes",
		      job->failed == 1 ? "" : "; what matters most comes first");
	vector_for_each(process, &job->failures) {
		output_printf(&output, "  ");
		print_process_info(&output, process);
		output_printf(&output, "  [%s]\n", text_base_name(process->file ?: ""));
	}
	if (job->failed > job->failures.count)
		output_printf(&output, "  and %" PRIu64 " more\n",
			      job->failed - job->failures.count);
	output_deinit(&output);
}

/* Only now, as a replay must not hold up processes that are still being recorded. */
static void explain_failure(const struct job *job)
{
	const struct process_info *worst = job->failures.count ? job->failures.items : NULL;
	const char *path =
		worst && worst->failure < FAILURE_STATUS ? worst->file : job->failed_path;

	if (path && job->request->records_values)
		explain_report(path);
}

void job_report_end(struct job *job)
{
	const struct record_request *request = job->request;
	/* With just -o, a script has asked for a file, and expects nothing but the program's words.
	 */
	bool may_advise = job_keeps_only_failures(job) || !request->path || isatty(STDERR_FILENO);

	vector_for_each(location, &job->freeze_locations) {
		if (!location->was_found)
			output_notice(job->output,
				      "backtrail: --freeze-at '%s' named no code that was loaded.",
				      location->name);
	}
	if (request->patterns.count && !job->has_matched)
		output_notice(job->output, "backtrail: --only named no program that was run.");
	explain_failure(job);
	if (job->failed)
		list_failures(job);
	if (job->directory && job->saved && (job->failed || !request->path || request->pid))
		output_notice(job->output, "backtrail: saved %" PRIu64 " %s in %s", job->saved,
			      job->saved == 1 ? "recording" : "recordings", job->directory);
	if (!job->directory && job->had_children && job->status && may_advise)
		output_notice(job->output,
			      "backtrail: the program had child processes, which were not "
			      "recorded. -f (--follow-children) records them too.");
}
