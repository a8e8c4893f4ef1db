/* Starting a job, serving its processes, and leaving it. */
#include "src/cli/record/job_private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "replay/base/clock.h"
#include "replay/base/new_file.h"
#include "replay/base/text.h"
#include "replay/format/open.h"
#include "src/cli/base/signals.h"
#include "src/cli/prompt/arguments.h"

#define RESERVE_SIZE (16 * MIB)

enum {
	TIMEOUT_STATUS = 124 /* As from timeout(1). */
};

/* Unless they are handled, these mean a crash. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };

/* Sent to us by a process, these are meant for the program. */
static const int forwarded_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };

/* These go to a whole job. We stop only when the program has. */
static const int stop_signals[] = { SIGTSTP, SIGTTIN, SIGTTOU };

static int restore_signals(void *context)
{
	signals_restore();
	return 0;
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

static struct bkt_error *make_directory(struct job *job, const char *path)
{
	struct stat status;

	job->directory = strdup(path);
	if (!job->directory)
		return error_no_memory();
	job->has_made_directory = mkdir(path, S_IRWXU) == 0;
	if (!job->has_made_directory && errno != EEXIST)
		return error_system(errno, "cannot create the directory '%s'", path);
	if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
		return error_system(ENOTDIR, "cannot write recordings in %s", path);
	if (access(path, W_OK | X_OK) < 0)
		return error_system(errno, "cannot write recordings in %s", path);
	if (is_process_tree(path))
		output_notice(job->output, "backtrail: %s holds earlier recordings, which stay.",
			      path);
	return NULL;
}

static struct bkt_error *make_default_directory(struct job *job, struct target *target)
{
	AUTO_FREE char *name = target_program_name(target);
	AUTO_FREE char *path =
		output_default_path(NULL, name ?: "process", target_pid(target), ".trails");

	return path ? make_directory(job, path) : error_no_memory();
}

/* Each process takes a dozen descriptors. The program has its own limit by now. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* Its children take all of this over. */
static void set_up(const struct job *job, struct target *target)
{
	for (int signal = 1; signal < NSIG; signal++)
		target_pass_signal(target, signal, true);
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		target_pass_signal(target, crash_signals[i], false);
	target_leave_unattended(target);
	target->settings.values_may_begin_late = job->request->pid;
	if (job->request->follows_children)
		target_follow_children(target);
}

static void note_program(struct job_process *process)
{
	struct bkt_error *error = process_note_program(process);

	if (error)
		process_abandon_recording(process, error);
}

/* A parent is stopped before its children are listed, so none can slip through. */
static struct bkt_error *attach_to_descendants(struct job *job)
{
	for (size_t i = 0; i < job->processes.count; i++) {
		struct job_process *parent = job->processes.items[i];
		AUTO_VECTOR u32_vector children = { 0 };

		job_warn(job, target_list_children(&parent->target, &children));
		vector_for_each(pid, &children) {
			struct job_process *child;

			/* The shell that we were started from may be the one to record. */
			if ((pid_t)*pid == getppid())
				continue;
			TRY(job_add_process(job, parent, &child));

			struct bkt_error *error = target_attach(&child->target, (pid_t)*pid);
			if (error) {
				if (target_process_has_ended((pid_t)*pid))
					error_free(TAKE(error));
				job_warn(job, error);
				job_remove_process(child);
				continue;
			}
			set_up(job, &child->target);
			note_program(child);
		}
	}
	return NULL;
}

static struct bkt_error *parse_freeze_locations(struct job *job)
{
	vector_for_each(name, &job->request->freeze_locations) {
		TRY(vector_push(&job->freeze_locations, (struct chosen_location){ *name }));

		struct bkt_error *error =
			parse_plain_location(*name, &vector_last(&job->freeze_locations)->spec);
		if (error)
			return error_wrap(error, "--freeze-at '%s'", *name);
	}
	return NULL;
}

static struct bkt_error *start(struct job *job)
{
	const struct record_request *request = job->request;
	struct launch_options options = { .argv = request->program, .prepare = restore_signals };
	struct job_process *first;

	TRY(parse_freeze_locations(job));
	/* Better to hear of it now than after the crash that took a week to come. */
	if (request->path)
		TRY(request->follows_children ? make_directory(job, request->path)
					      : new_file_check(request->path));
	TRY(job_add_process(job, NULL, &first));
	TRY(request->pid ? target_attach(&first->target, request->pid)
			 : target_launch(&first->target, &options));
	if (request->follows_children) {
		raise_descriptor_limit();
		TRY(request->path ? NULL : make_default_directory(job, &first->target));
	}
	job->reserve = malloc(RESERVE_SIZE);
	let_go_of_streams(request);
	set_up(job, &first->target);

	/* A program that we launch runs even if it cannot be translated, unless that was asked. */
	struct bkt_error *error = process_note_program(first);
	if (error && (request->pid || request->source || error->code != BKT_ERROR_UNSUPPORTED))
		return error;
	if (error)
		process_abandon_recording(first, error);
	if (!request->pid) {
		job_report_exec(first);
		return NULL;
	}
	TRY(request->follows_children ? attach_to_descendants(job) : NULL);
	output_notice(job->output, "backtrail: recording process %d until Ctrl-C.", request->pid);
	return NULL;
}

static void hold_window_while_saving(struct job_process *process)
{
	process->target.settings.holds_window = saver_is_busy(&process->file.copy_saver);
}

static struct bkt_error *save_copy(struct job_process *process)
{
	if (!process->is_recorded)
		return NULL;
	TRY(saver_check_room(&process->file.copy_saver));
	hold_window_while_saving(process);
	TRY(target_stop_all(&process->target));
	TRY(target_record_complete(&process->target));
	return output_file_save_copy(&process->file, process->target.trace);
}

/* What the terminal sends reaches the whole foreground group, so the program has it already. */
static void forward_signals(struct job *job, pid_t pid)
{
	siginfo_t sender;

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++) {
		if (!signals_take(forwarded_signals[i], &sender))
			continue;
		if (job->request->pid)
			job->is_over = true;
		else if (sender.si_code <= SI_USER && sender.si_pid != pid)
			kill(pid, forwarded_signals[i]);
	}
}

static void attend_to_ourselves(struct job *job)
{
	struct target *first = &job->processes.items[0]->target;

	signals_drain();
	if (target_has_process(first) || target_awaits_end(first))
		forward_signals(job, target_pid(first));

	bool wants_copy = signals_take(SIGUSR1, NULL);
	vector_for_each(process, &job->processes) {
		if (wants_copy)
			job_warn(job, save_copy(*process));
		job_warn(job, output_file_flush(&(*process)->file));
		hold_window_while_saving(*process);
	}
	/*
	 * After Ctrl-Z the program may have to tidy up, which it cannot once we have stopped. After
	 * SIGSTOP it may never go on, and must still time out.
	 */
	if (!job->request->pid)
		target_suspend_with_program(first, !job->request->timeout_seconds);
}

static struct bkt_error *deliver_signal(struct job_process *process,
					const struct target_event *event)
{
	struct target *target = &process->target;
	struct resume_request request = { event->thread_id, FORWARD, .signal = event->value };
	struct bkt_error *error = NULL;

	if (process->is_recorded && !process->has_given_up)
		error = moments_note_signal(&process->moments, target, event->thread_id);
	return error_first(error, target_resume(target, &request));
}

static struct bkt_error *adopt_child(struct job_process *parent, const struct target_event *event)
{
	struct job_process *child;
	struct bkt_error *error = job_add_process(parent->job, parent, &child);

	if (error) {
		struct target unwanted;

		target_init(&unwanted, NULL);
		target_adopt_child(&unwanted, event->child);
		error_free(target_detach(&unwanted));
		target_deinit(&unwanted);
		return error;
	}
	target_adopt_child(&child->target, event->child);
	note_program(child);
	return NULL;
}

static void end_process(struct job_process *process, const struct target_event *end)
{
	struct job *job = process->job;

	if (!process->lineage->parent) {
		job->is_over = true;
		job->had_children = end && end->kind == TARGET_EXITED &&
				    target_has_had_children(&process->target);
		/* Saving can be interrupted, but not by what has ended the program. */
		for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
			signals_take(forwarded_signals[i], NULL);
	}
	process_conclude(process, end);
	job_remove_process(process);
}

static struct bkt_error *handle_event(struct job_process *process, const struct target_event *event)
{
	switch (event->kind) {
	case TARGET_SIGNAL:
		return deliver_signal(process, event);
	case TARGET_BREAKPOINT:
		return moments_note_breakpoint(&process->moments, &process->target,
					       event->thread_id);
	case TARGET_EXEC:
		TRY(process_note_program(process));
		job_report_exec(process);
		return NULL;
	case TARGET_FORK:
		return adopt_child(process, event);
	case TARGET_RELEASED:
		if (!target_awaits_end(&process->target))
			end_process(process, NULL);
		return NULL;
	case TARGET_EXITED:
	case TARGET_KILLED:
		end_process(process, event);
		return NULL;
	default:
		return NULL;
	}
}

static void take_event(struct job_process *process)
{
	struct target *target = &process->target;
	struct target_event event;
	struct bkt_error *error = target_wait(&target, 1, NULL, &event);

	error = error ?: handle_event(process, &event);
	if (!error)
		return;
	process_abandon_recording(process, error);
	process->job->is_over |= process->job->request->pid && !process->job->directory;
}

static void serve(struct job *job, struct pollfd *wake)
{
	const struct live *found = NULL;

	vector_for_each(process, &job->processes)
		target_continue_all(&(*process)->target);
	job_warn(job, target_wait_for_any(wake, &found));
	vector_for_each(process, &job->processes) {
		if (found && (*process)->target.live == found) {
			take_event(*process);
			return;
		}
	}
}

/* Stopping one process can bring news of any: a child, a crash or an end. */
static struct job_process *stop_until_event(struct job *job)
{
	vector_for_each(process, &job->processes)
		job_warn(job, target_stop_all(&(*process)->target));
	vector_for_each(process, &job->processes) {
		if (target_has_event(&(*process)->target))
			return *process;
	}
	return NULL;
}

/* All are stopped before any is saved, so that the recordings show one moment. */
static void time_out(struct job *job)
{
	for (struct job_process *process; !job->is_over && (process = stop_until_event(job));)
		take_event(process);
	if (job->is_over)
		return;

	job->has_timed_out = true;
	vector_for_each(each, &job->processes) {
		struct job_process *process = *each;
		struct target *target = &process->target;

		if (target_has_process(target)) {
			job_report_stacks(process);
			job_warn(job, target_record_complete(target));
		} else if (target_awaits_end(target) && !job->request->pid) {
			kill(target_pid(target), SIGKILL);
		}
		process_conclude(process, NULL);
	}
	while (job->processes.count)
		job_remove_process(*vector_last(&job->processes));
	job->status = TIMEOUT_STATUS;
}

/* What outlives the job, or what we only attached to, is saved and goes on without us. */
static void leave(struct job *job)
{
	while (job->processes.count) {
		struct job_process *process = *vector_last(&job->processes);
		struct target *target = &process->target;

		job_warn(job, target_stop_all(target));
		if (target_has_event(target)) {
			take_event(process);
			continue;
		}

		struct bkt_error *error = target_has_process(target) ? target_detach(target) : NULL;
		if (error)
			process_abandon_recording(process, error);
		end_process(process, NULL);
	}
}

static void run(struct job *job)
{
	struct pollfd wake = { signals_fd(), POLLIN };
	uint64_t timeout = job->request->timeout_seconds;
	int64_t started = monotonic_ns();

	while (!job->is_over) {
		if (timeout && (uint64_t)((monotonic_ns() - started) / NS_PER_SECOND) >= timeout) {
			time_out(job);
			break;
		}
		attend_to_ourselves(job);
		if (!job->is_over)
			serve(job, &wake);
	}
	leave(job);
}

struct bkt_error *job_record(const struct record_request *request, struct output *output,
			     int *status)
{
	struct job job = { request, output };

	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		signals_catch(forwarded_signals[i]);
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
		signals_catch(stop_signals[i]);
	signals_catch(SIGUSR1);
	signals_catch(SIGPIPE);
	signals_catch(SIGXFSZ);

	struct bkt_error *error = start(&job);
	if (!error) {
		run(&job);
		job_report_end(&job);
		*status = !job.status && job.has_failed ? EXIT_FAILURE : job.status;
	}
	while (job.processes.count)
		job_remove_process(*vector_last(&job.processes));
	/* It fails unless the directory is empty. */
	if (job.has_made_directory)
		rmdir(job.directory);
	vector_deinit(&job.processes);
	vector_for_each(location, &job.freeze_locations)
		location_spec_deinit(&location->spec);
	vector_deinit(&job.freeze_locations);
	process_infos_deinit(&job.failures);
	free(job.failed_path);
	free(job.directory);
	free(job.reserve);
	return error;
}
