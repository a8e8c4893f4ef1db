#include "src/cli/record/job.h"

#include <fcntl.h>

#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "src/cli/base/signals.h"
#include "src/cli/record/crash_report.h"
#include "src/cli/record/output_file.h"
#include "src/target/execution/execution.h"
#include "src/target/program.h"
#include "src/target/unattended.h"

#define RESERVE_SIZE (16 * MIB)

/* Unless they are handled, these mean a crash. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };

/* Sent to us by a process, these are meant for the program. */
static const int forwarded_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };

/* These go to a whole job. We stop only when the program has. */
static const int stop_signals[] = { SIGTSTP, SIGTTIN, SIGTTOU };

struct job {
	const struct record_request *request;
	struct output *output;
	struct target target;
	char *name; /* Of the program. */
	struct output_file file;
	void *reserve; /* Given back when recording fails, so that there is memory to save it. */
	bool has_failed;
	struct crash crash;
	struct target_event end; /* TARGET_NOTHING if we left first. */
};

static int restore_signals(void *context)
{
	signals_restore();
	return 0;
}

static struct bkt_error *take_process(struct job *job)
{
	const struct record_request *request = job->request;
	struct target *target = &job->target;
	struct launch_options options = { .argv = request->program, .prepare = restore_signals };

	/* Better to hear of it now than after the crash that took a week to come. */
	TRY(request->path ? new_file_check(request->path) : NULL);
	TRY(request->pid ? target_attach(target, request->pid) : target_launch(target, &options));

	AUTO_FREE char *attached = request->pid ? target_running_program(target) : NULL;
	const char *program = request->pid ? attached : request->program[0];
	job->name = strdup(text_base_name(program ?: "process"));
	if (!job->name)
		return error_no_memory();
	return output_file_choose(&job->file, request->path, job->name, target_pid(target));
}

/* Whoever is at the other end of a pipe must see it close when the program closes it. */
static void let_go_of_streams(const struct record_request *request)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	const char *path = request->path ?: "";

	if (nothing <= STDERR_FILENO || text_starts_with(path, "/dev/") ||
	    text_starts_with(path, "/proc/"))
		return;
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
}

static struct bkt_error *start(struct job *job)
{
	const struct record_request *request = job->request;
	struct target *target = &job->target;

	target->settings.announce_overflow = false;
	target->settings.records_values = request->records_values;
	target->settings.never_steps_all = true;
	target->settings.insn_number_max = request->last;
	if (request->keeps_all || request->last)
		target->settings.on_overflow = OVERFLOW_DRAIN;

	TRY(take_process(job));
	job->reserve = malloc(RESERVE_SIZE);
	let_go_of_streams(request);
	for (int signal = 1; signal < NSIG; signal++)
		target_pass_signal(target, signal, true);
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		target_pass_signal(target, crash_signals[i], false);
	target_obey_job_control(target);
	return NULL;
}

static struct bkt_error *start_recording(struct job *job)
{
	const struct record_request *request = job->request;

	TRY(target_record_start(&job->target, request->source));
	/* A run that does not crash must not replace the recording of one that did. */
	if (request->keeps_all)
		TRY(output_file_stream(&job->file, job->target.trace, request->only_on_crash));
	if (request->pid)
		output_notice(job->output, "backtrail: recording process %d until Ctrl-C.",
			      request->pid);
	return NULL;
}

static struct bkt_error *save_copy(struct job *job)
{
	TRY(target_stop_all(&job->target));
	TRY(target_record_complete(&job->target));
	return output_file_save_copy(&job->file, job->target.trace);
}

/* What the terminal sends reaches the whole foreground group, so the program has it already. */
static bool forward_signals(struct job *job)
{
	pid_t pid = target_pid(&job->target);
	siginfo_t sender;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++) {
		if (!signals_take(forwarded_signals[i], &sender))
			continue;
		if (job->request->pid)
			return false;
		if (sender.si_code <= SI_USER && sender.si_pid != pid)
			kill(pid, forwarded_signals[i]);
	}
	return true;
}

static void warn(struct job *job, struct bkt_error *error)
{
	if (error)
		output_error(job->output, error_wrap(error, "backtrail"));
}

static struct bkt_error *deliver_signal(struct job *job, const struct target_event *event)
{
	if (!target_handles_signal(&job->target, event->value))
		error_free(crash_note_stack(&job->crash, &job->target, event->thread_id));
	return target_resume(&job->target,
			     &(struct resume_request){ event->thread_id, FORWARD, .signal = event->value });
}

static struct bkt_error *follow(struct job *job)
{
	struct target *target = &job->target;
	struct pollfd wake = { signals_fd(), POLLIN };
	struct target_event event;

	for (;;) {
		signals_drain();
		if (target_has_process(target) && !forward_signals(job))
			return NULL;
		if (signals_take(SIGUSR1, NULL))
			warn(job, save_copy(job));
		warn(job, output_file_flush(&job->file));
		/* After Ctrl-Z the program may have to tidy up, which it cannot once we have stopped. */
		if (!job->request->pid)
			target_suspend_with_program(target);

		target_continue_all(target);
		TRY(target_wait(&target, 1, &wake, &event));
		if (event.kind == TARGET_SIGNAL)
			TRY(deliver_signal(job, &event));
		if (event.kind == TARGET_EXITED || event.kind == TARGET_KILLED) {
			job->end = event;
			return NULL;
		}
		if (event.kind == TARGET_NOTHING && !target_has_process(target))
			return NULL;
	}
}

static void abandon(struct job *job, struct bkt_error *cause)
{
	free(TAKE(job->reserve));
	/* That a program cannot be translated is no failure of ours. */
	job->has_failed |= cause->code != BKT_ERROR_UNSUPPORTED;

	struct bkt_error *error = target_record_abandon(&job->target, cause);
	warn(job, error_wrap(cause, "recording has stopped"));
	warn(job, error);
}

/* Neither the program nor what has been recorded must suffer for what goes wrong later. */
static struct bkt_error *record_to_end(struct job *job)
{
	const struct record_request *request = job->request;
	struct target *target = &job->target;
	struct bkt_error *error = start_recording(job);

	/* A program that we launch runs even if it cannot be translated, unless that was asked. */
	if (error && (request->pid || request->source || error->code != BKT_ERROR_UNSUPPORTED))
		return error;
	error = error ?: follow(job);
	if (error) {
		abandon(job, error);
		/* The program may go on for weeks. */
		if (!request->only_on_crash && !request->pid)
			output_file_save(&job->file, target->trace);
		if (!request->pid)
			warn(job, follow(job));
	}
	error = target_has_process(target) ? target_detach(target) : NULL;
	if (error)
		abandon(job, error);
	return NULL;
}

/* Ctrl-C and a closed pipe are how programs are ended on purpose. */
static bool is_worth_a_report(int signal)
{
	return signal != SIGINT && signal != SIGPIPE;
}

static int conclude(struct job *job)
{
	const struct target_event *end = &job->end;
	struct output_file *file = &job->file;
	bool was_killed = end->kind == TARGET_KILLED;
	int status = was_killed ? SIGNALLED_STATUS + end->value : end->value;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		signals_take(forwarded_signals[i], NULL);
	if (job->request->only_on_crash && !was_killed)
		return status;
	output_file_save(file, job->target.trace);

	bool is_whole = file->is_saved && !trace_why_cut_short(job->target.trace);
	job->crash.program = job->name;
	job->crash.signal = end->value;
	job->crash.path = is_whole ? file->path : NULL;
	if (was_killed && is_worth_a_report(end->value))
		warn(job, crash_report(&job->crash, &job->target));
	else if (is_whole && !file->has_failed && (!job->request->path || job->request->pid))
		output_notice(job->output, "backtrail: saved %s", file->path);
	return !status && (job->has_failed || file->has_failed) ? EXIT_FAILURE : status;
}

struct bkt_error *job_record(const struct record_request *request, struct output *output, int *status)
{
	struct job job = { request, output, .file.output = output };

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		signals_catch(forwarded_signals[i]);
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
		signals_catch(stop_signals[i]);
	signals_catch(SIGUSR1);
	signals_catch(SIGPIPE);
	signals_catch(SIGXFSZ);
	target_init(&job.target, &output->observer);

	struct bkt_error *error = start(&job) ?: record_to_end(&job);
	free(TAKE(job.reserve));
	if (!error)
		*status = conclude(&job);
	output_file_deinit(&job.file);
	stack_deinit(&job.crash.stack);
	target_deinit(&job.target);
	free(job.name);
	return error;
}
