/* One process of a job: whether it is recorded, and whether that is kept. */
#include "src/cli/record/job_private.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/wait.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "src/cli/base/signals.h"

static const char suffix[] = ".trail";

static void release_lineage(struct lineage *lineage)
{
	while (lineage && !--lineage->users) {
		struct lineage *parent = lineage->parent;

		process_info_deinit(&lineage->info);
		free(lineage);
		lineage = parent;
	}
}

/* It may say yes too often, as is_to_be_kept() has the last word. */
static bool may_be_kept(void *context, int wait_status)
{
	const struct job_process *process = context;
	const struct job *job = process->job;
	bool may_have_failed = job->request->only_on_failure || process->moments.signal.kind;

	return job->has_timed_out || WIFSIGNALED(wait_status) ||
	       (may_have_failed && WEXITSTATUS(wait_status));
}

static void choose_settings(struct job_process *process)
{
	struct record_settings *settings = &process->target.settings;
	const struct job *job = process->job;
	const struct record_request *request = job->request;

	settings->is_worth_keeping = job_keeps_only_failures(job) ? may_be_kept : NULL;
	settings->keeping_context = process;
	settings->announce_overflow = false;
	settings->records_values = request->records_values;
	settings->chaos = request->chaos;
	settings->cpu_level = request->cpu_level;
	settings->never_steps_all = true;
	settings->is_child = process->lineage->parent;
	settings->insn_number_max = request->last;
	if (request->keeps_all || request->last)
		settings->on_overflow = OVERFLOW_DRAIN;
}

struct bkt_error *job_add_process(struct job *job, struct job_process *parent,
				  struct job_process **ret)
{
	AUTO_FREE struct job_process *process = calloc(1, sizeof(*process));
	AUTO_FREE struct lineage *lineage = calloc(1, sizeof(*lineage));

	if (!process || !lineage)
		return error_no_memory();
	TRY(vector_push(&job->processes, process));

	lineage->users = 1;
	lineage->info = (struct process_info){ .status = NO_STATUS, .failure = FAILURE_NONE };
	if (parent) {
		lineage->parent = parent->lineage;
		lineage->parent->users++;
		lineage->info.parent = lineage->parent->info.pid;
		lineage->info.depth = lineage->parent->info.depth + 1;
		process->name = parent->name ? strdup(parent->name) : NULL;
	}
	process->job = job;
	process->lineage = TAKE(lineage);
	process->moments.chosen = &job->freeze_locations;
	process->file.output = job->output;
	process->file.ignores_interrupts = parent;
	target_init(&process->target, &job->output->observer);
	choose_settings(process);
	*ret = TAKE(process);
	return NULL;
}

void job_remove_process(struct job_process *process)
{
	struct job *job = process->job;

	for (size_t i = job->processes.count; i-- > 0;) {
		if (job->processes.items[i] == process)
			vector_remove(&job->processes, i, 1);
	}
	output_file_deinit(&process->file);
	moments_deinit(&process->moments);
	target_deinit(&process->target);
	release_lineage(process->lineage);
	free(process->name);
	free(process);
}

/* A long job can use a pid twice, and a directory may hold an earlier job. */
static char *unused_path(const struct job_process *process)
{
	const struct process_info *info = &process->lineage->info;
	const char *own = process->file.draft_path ?: process->file.path;
	char *path = output_default_path(process->job->directory, process->name, info->pid, suffix);

	for (unsigned copy = 2; path && access(path, F_OK) == 0 && !(own && strcmp(own, path) == 0);
	     copy++) {
		AUTO_FREE char *ending = text_format("-%u%s", copy, suffix);

		free(path);
		path = ending ? output_default_path(process->job->directory, process->name,
						    info->pid, ending)
			      : NULL;
	}
	return path;
}

/* A process on its own keeps the name that it started with. */
static struct bkt_error *choose_path(struct job_process *process)
{
	const char *path = process->job->request->path;

	if (process->job->directory)
		return output_file_set_path(&process->file, unused_path(process));
	if (process->file.path)
		return NULL;
	TRY(output_file_set_path(&process->file,
				 path ? strdup(path)
				      : output_default_path(NULL, process->name,
							    process->lineage->info.pid, suffix)));
	return path ? NULL : new_file_check(process->file.path);
}

static struct bkt_error *note_lineage(struct job_process *process)
{
	AUTO_VECTOR VECTOR(const struct process_info *) infos = { 0 };

	if (!process->job->directory)
		return NULL;
	for (const struct lineage *each = process->lineage; each; each = each->parent)
		TRY(vector_push(&infos, &each->info));
	return trace_set_lineage(process->target.trace, infos.items, infos.count);
}

static bool is_wanted(const struct job_process *process)
{
	const struct record_request *request = process->job->request;

	vector_for_each(pattern, &request->patterns) {
		if (fnmatch(*pattern, process->name, 0) == 0)
			return true;
	}
	return !request->patterns.count;
}

static struct bkt_error *start_recording(struct job_process *process)
{
	const struct record_request *request = process->job->request;

	process->is_recorded = true;
	TRY(target_record_start(&process->target, request->source));
	TRY(moments_start(&process->moments, &process->target));
	if (!request->keeps_all)
		return NULL;
	TRY(note_lineage(process));
	/* A run that does not fail must not replace the recording of one that did. */
	return output_file_stream(&process->file, process->target.trace,
				  job_keeps_only_failures(process->job));
}

static struct bkt_error *drop_recording(struct job_process *process)
{
	process->is_recorded = false;
	output_file_discard(&process->file);
	return target_record_stop(&process->target);
}

static struct bkt_error *note_name(struct job_process *process)
{
	struct process_info *info = &process->lineage->info;
	char *name = process->name && !process->job->directory
			     ? NULL
			     : target_program_name(&process->target);

	info->pid = target_pid(&process->target);
	if (name || !process->name) {
		free(process->name);
		process->name = name ?: strdup("process");
	}
	if (!process->name)
		return error_no_memory();

	/* It may be gone already, or have written over its arguments. */
	error_free(target_command_line(&process->target, &info->command));
	if (info->command.count && *vector_last(&info->command))
		TRY(vector_push(&info->command, '\0'));
	return NULL;
}

struct bkt_error *process_note_program(struct job_process *process)
{
	struct job *job = process->job;
	struct target *target = &process->target;

	TRY(note_name(process));
	if (process->has_given_up)
		return NULL;
	TRY(choose_path(process));
	moments_deinit(&process->moments);

	bool follows = job->request->follows_children;
	bool records = !follows || (is_wanted(process) && target_can_record(target));
	job->has_matched |= is_wanted(process);
	if (follows && is_wanted(process) && target_runs_foreign_code(target))
		output_notice(
			job->output,
			"backtrail: %s (process %d) is a 32-bit program, and runs unrecorded.",
			process->name, target_pid(target));
	if (records == process->is_recorded)
		return records ? moments_start(&process->moments, target) : NULL;
	return records ? start_recording(process) : drop_recording(process);
}

static struct bkt_error *note_moments(struct job_process *process)
{
	struct target *target = &process->target;
	const struct moment *cause = process->cause;
	const struct moment *reached = &process->moments.reached;
	uint64_t failed_at = cause ? moment_position(cause, target) : 0;
	uint64_t reached_at = moment_position(reached, target);

	if (cause && target_thread_count(target) > 1)
		TRY(trace_set_fact(target->trace, FACT_FAILING_THREAD, "%u", cause->thread));
	if (failed_at)
		TRY(trace_set_fact(target->trace, FACT_FAILING_INSN, "instruction %" PRIu64,
				   failed_at));
	if (reached_at)
		TRY(trace_set_fact(target->trace, "frozen at",
				   "%s, instruction %" PRIu64 " of thread %u", reached->name,
				   reached_at, reached->thread));
	return NULL;
}

static void save(struct job_process *process)
{
	struct job *job = process->job;

	job_warn(job, note_lineage(process));
	job_warn(job, note_moments(process));
	output_file_save(&process->file, process->target.trace);
	job->has_failed |= process->file.has_failed;
}

void process_abandon_recording(struct job_process *process, struct bkt_error *cause)
{
	struct job *job = process->job;
	bool was_killed = target_is_being_killed(&process->target);

	if (was_killed) {
		error_free(cause);
		cause = error_new(BKT_ERROR_UNSUPPORTED, "the program was killed");
	} else {
		free(TAKE(job->reserve));
	}
	process->has_given_up = true;
	moments_stop(&process->moments, &process->target);
	/* A job's status is its own, unless this one recording is what we were run for. */
	if (!job->directory && !job_keeps_only_failures(job))
		job->has_failed |= cause->code != BKT_ERROR_UNSUPPORTED;

	struct bkt_error *error = target_record_abandon(&process->target, cause);
	if (job->directory)
		cause = error_wrap(cause, "%s (process %d)", process->name ?: "a child",
				   target_pid(&process->target));
	/* A test ends its helpers in that way, and a recording that is kept shows the gap. */
	if (was_killed && job->directory && job_keeps_only_failures(job)) {
		error_free(error_first(cause, error));
		return;
	}
	job_warn(job, error_wrap(cause, "recording has stopped"));
	job_warn(job, error);
	/* The program may go on for weeks. */
	if (process->is_recorded && !job_keeps_only_failures(job) && !job->request->pid)
		save(process);
}

/* Programs are ended on purpose by Ctrl-C and a closed pipe, and a test's helpers by kill. */
static enum failure_kind failure_of_signal(const struct process_info *info)
{
	if (info->signal == SIGINT || info->signal == SIGPIPE)
		return FAILURE_NONE;

	bool is_request =
		info->signal == SIGTERM || info->signal == SIGHUP || info->signal == SIGKILL;
	return is_request && info->parent ? FAILURE_STATUS : FAILURE_CRASH;
}

static enum failure_kind failure_of(const struct job_process *process)
{
	const struct process_info *info = &process->lineage->info;

	if (process->job->has_timed_out)
		return FAILURE_TIMEOUT;
	if (process->cause && process->cause->kind == MOMENT_SIGNAL)
		return FAILURE_CRASH;
	if (process->cause)
		return process->cause->kind == MOMENT_SANITIZER ? FAILURE_SANITIZER : FAILURE_PANIC;
	if (moments_failed_at_exit(&process->moments, info->status))
		return FAILURE_SANITIZER;
	if (info->signal)
		return failure_of_signal(info);
	return info->status > 0 ? FAILURE_STATUS : FAILURE_NONE;
}

static bool is_to_be_kept(const struct job_process *process)
{
	const struct job *job = process->job;
	const struct process_info *info = &process->lineage->info;

	if (!job_keeps_only_failures(job) || info->failure == FAILURE_TIMEOUT ||
	    info->failure == FAILURE_CRASH)
		return true;
	if (info->signal && !job->directory)
		return true;
	return job->request->only_on_failure && info->failure != FAILURE_NONE;
}

void process_conclude(struct job_process *process, const struct target_event *end)
{
	struct process_info *info = &process->lineage->info;
	struct job *job = process->job;

	info->order = ++job->ended;
	if (end && end->kind == TARGET_KILLED)
		info->signal = end->value;
	else if (end)
		info->status = end->value;
	else if (process->moments.has_called_exit && !job->has_timed_out)
		info->status = process->moments.exit_status; /* We let it go for its leak check. */
	process->cause =
		moments_cause(&process->moments, &process->target, info->signal, info->status);
	info->failure = failure_of(process);
	if (!process->lineage->parent && end)
		job->status = info->signal ? SIGNALLED_STATUS + info->signal : info->status;
	if (!process->is_recorded || !is_to_be_kept(process))
		return;

	if (!job->directory)
		free(TAKE(job->reserve));
	save(process);
	job_report_process(process);
}
