#include "src/target/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "replay/format/trail/save.h"
#include "src/process/pages/page_tracker.h"

enum {
	MAX_SAVES_IN_A_ROW = 3
};

static void poll_for_end(struct saver *saver, int timeout_ms)
{
	if (!saver->started ||
	    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = saver->fd }, 1, timeout_ms)) == 0)
		return;
	close(saver->fd);
	saver->started = 0;
}

bool saver_is_busy(struct saver *saver)
{
	poll_for_end(saver, 0);
	return saver->started;
}

struct bkt_error *saver_check_room(struct saver *saver)
{
	if (!saver_is_busy(saver) || saver->started < MAX_SAVES_IN_A_ROW)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "no copy is made: earlier ones are still being saved");
}

void saver_wait(struct saver *saver)
{
	poll_for_end(saver, -1);
}

/* Makes a grandchild, whose end the tracer does not hear of. *IS_CHILD tells the two apart. */
static struct bkt_error *fork_twice(bool *is_child)
{
	pid_t pid = fork();
	int status = 0;

	*is_child = pid == 0;
	if (pid == 0) {
		page_trackers_close_in_child();
		pid = fork();
		if (pid != 0)
			_exit(pid < 0 ? errno : EXIT_SUCCESS);
		return NULL;
	}
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status)
		return error_system(status ? WEXITSTATUS(status) : errno,
				    "cannot start a process to save the recording");
	return NULL;
}

struct bkt_error *saver_start(struct saver *saver, struct trace *trace,
			      void (*save)(void *context, struct trace *trace), void *context)
{
	bool is_child = false;
	int ends[2];

	/* The threads that compress for us do not exist in the child. */
	TRY(trace_finish_compressing(trace));
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot make a pipe");

	struct bkt_error *error = fork_twice(&is_child);
	if (is_child) {
		saver_wait(saver);
		save(context, trace);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	if (error) {
		close(ends[0]);
		return error;
	}
	if (saver->started)
		close(saver->fd);
	*saver = (struct saver){ saver->started + 1, ends[0] };
	return NULL;
}
