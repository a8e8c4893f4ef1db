/*
 * The tracer: the loop that keeps every live process going until there is something to report.
 * The kernel gives a program one stream of wait statuses, so there is one tracer.
 */
#include "src/target/live/live_private.h"

#include <errno.h>
#include <sys/epoll.h>

#include "replay/base/clock.h"
#include "src/process/waiter.h"

enum {
	/* Bounds the delay if a caller's signal handler runs just before we sleep. */
	LONGEST_WAIT_MS = 100,
	STOPS_BETWEEN_POLLS = 32,
};

static struct {
	process_vector processes;
	size_t next_to_report;
	int poll_fd; /* Readable when a thread has stopped, or a source has work. */
	unsigned stops_since_poll;
} tracer = { .poll_fd = -1 };

struct bkt_error *tracer_watch_fd(int fd)
{
	if (epoll_ctl(tracer.poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }) < 0)
		return error_system(errno, "cannot watch the program");
	return NULL;
}

void tracer_forget_fd(int fd)
{
	epoll_ctl(tracer.poll_fd, EPOLL_CTL_DEL, fd, NULL);
}

struct bkt_error *tracer_add(struct live *live)
{
	if (tracer.poll_fd < 0) {
		tracer.poll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (tracer.poll_fd < 0)
			return error_system(errno, "cannot watch the program");
		TRY(tracer_watch_fd(waiter_fd()));
		emergency_protect(&tracer.processes);
	}
	return vector_push(&tracer.processes, &live->process);
}

void tracer_remove(struct live *live)
{
	for (size_t i = tracer.processes.count; i-- > 0;) {
		if (tracer.processes.items[i] == &live->process)
			vector_remove(&tracer.processes, i, 1);
	}
}

struct live *tracer_find(pid_t tid)
{
	vector_for_each(process, &tracer.processes) {
		if (process_find_task(*process, tid))
			return live_of(*process);
	}
	return NULL;
}

struct task *tracer_await_family(struct live *live)
{
	AUTO_VECTOR process_vector family = { 0 };

	if (!live->space.vfork_children || !live->follows_children)
		return process_wait(&live->process, true);
	vector_for_each(process, &tracer.processes) {
		if (live_of(*process) == live ||
		    live_of(*process)->shares_memory_with == live->process.pid)
			error_free(vector_push(&family, *process));
	}
	return process_wait_any(&family, true);
}

/* Processes take turns, so that a busy one starves none of the others. */
static struct live *find_event(struct live *only)
{
	if (only)
		return live_has_event(only) ? only : NULL;
	for (size_t i = 0; i < tracer.processes.count; i++) {
		size_t index = (tracer.next_to_report + i) % tracer.processes.count;
		struct live *live = live_of(tracer.processes.items[index]);

		if (!live->is_unclaimed && live_has_event(live)) {
			tracer.next_to_report = index + 1;
			return live;
		}
	}
	return NULL;
}

static void note_failure(struct live *live, struct bkt_error *error)
{
	live->failure = error_first(live->failure, error);
}

/* Returns whether some thread is about to stop anyway. */
static bool run_ready_threads(void)
{
	bool stops_soon = false;

	for (size_t i = 0; i < tracer.processes.count; i++) {
		struct live *live = live_of(tracer.processes.items[i]);

		if (!live->failure)
			note_failure(live, live_run_ready_threads(live));
		stops_soon |= live_stops_soon(live);
	}
	return stops_soon;
}

static int64_t end_slices(int64_t now_ns)
{
	int64_t next = INT64_MAX;

	vector_for_each(process, &tracer.processes) {
		int64_t deadline = live_end_slices(live_of(*process), now_ns);

		next = MIN(next, deadline);
	}
	return next;
}

/* Sets *WAKE if one of the caller's FDS is ready, or a signal handler has run. */
static struct bkt_error *poll_and_serve(struct pollfd *fds, size_t fd_count, int64_t timeout_ns,
					bool *wake)
{
	struct timespec timeout = { .tv_nsec = MAX(timeout_ns, 0) };
	AUTO_VECTOR VECTOR(struct pollfd) all = { 0 };

	TRY(vector_append(&all, fds, fd_count));
	TRY(vector_push(&all, (struct pollfd){ .fd = tracer.poll_fd, .events = POLLIN }));
	*wake = ppoll(all.items, all.count, &timeout, NULL) < 0;
	for (size_t i = 0; i < fd_count; i++) {
		fds[i].revents = all.items[i].revents;
		*wake |= fds[i].revents != 0;
	}
	tracer.stops_since_poll = 0;
	vector_for_each(process, &tracer.processes) {
		struct live *live = live_of(*process);

		note_failure(live, live_poll_released(live));
		if (live->source && live->source->ops->service && !live->failure)
			note_failure(live, live->source->ops->service(live->source));
	}
	return NULL;
}

static struct bkt_error *serve(struct live *only, struct pollfd *fds, size_t fd_count,
			       int timeout_ms, struct live **ret)
{
	int64_t deadline = monotonic_ns() + timeout_ms * NS_PER_MS;
	bool wake = false;

	for (size_t i = 0; i < fd_count; i++)
		fds[i].revents = 0;

	while (!(*ret = find_event(only))) {
		bool stops_soon = run_ready_threads();

		*ret = find_event(only);
		if (*ret || wake)
			break;

		bool busy = tracer.stops_since_poll >= STOPS_BETWEEN_POLLS;
		struct task *task = busy ? NULL : process_wait_any(&tracer.processes, stops_soon);
		if (task) {
			struct live *live = live_of(task->process);

			tracer.stops_since_poll++;
			/* The caller may want to stop along with the process. */
			wake |= task->stop == STOP_GROUP;
			note_failure(live, live_handle_stop(live, task));
			continue;
		}
		if (!busy && waiter_poll())
			continue;

		int64_t now = monotonic_ns();
		int64_t slice_end = end_slices(now);
		int64_t until = MIN(MIN(deadline, slice_end), waiter_deadline_ns());
		TRY(poll_and_serve(fds, fd_count, busy ? 0 : until - now, &wake));
		wake |= now >= deadline;
	}
	return NULL;
}

struct bkt_error *live_wait(struct live *live, struct pollfd *fds, size_t fd_count, int timeout_ms,
			    struct live_event *ret)
{
	int longest_ms = timeout_ms < 0 ? LONGEST_WAIT_MS : MIN(timeout_ms, LONGEST_WAIT_MS);
	struct live *found;

	*ret = (struct live_event){ LIVE_NOTHING };
	TRY(serve(live, fds, fd_count, longest_ms, &found));
	TRY(TAKE(live->failure));
	if (found)
		live_take_event(live, ret);
	return NULL;
}

struct bkt_error *live_wait_for_any(struct pollfd *fds, size_t fd_count, struct live **ret)
{
	return serve(NULL, fds, fd_count, LONGEST_WAIT_MS, ret);
}
