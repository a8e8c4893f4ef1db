/*
 * A thread's event is on only while the thread runs freely. So our single steps, traps and injected
 * system calls leave no trace, and each interval of trace has known ends to be checked against.
 */
#include "src/source/hardware/hardware.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
	/*
	 * To keep up with a burst of trace, draining copies without decoding, until the burst is
	 * over or this many bytes are waiting.
	 */
	MAX_BACKLOG = 64 << 20,
	WAKE_UPS_AT_ONCE = 64,
};

static struct hardware_source *hardware_of(struct source *source)
{
	return (struct hardware_source *)source;
}

static struct hardware_thread *traced(struct source_thread *thread)
{
	return (struct hardware_thread *)thread;
}

struct bkt_error *hardware_open(struct source *source, struct task *task)
{
	struct pmu_session *session = &hardware_of(source)->session;

	TRY(pmu_session_init(session, source->ops->pmu, source->trace, source->settings));
	struct bkt_error *error = ring_try_out(session);
	if (!error) {
		source->fd = epoll_create1(EPOLL_CLOEXEC);
		error = source->fd < 0 ? error_system(errno, "cannot watch trace buffers") : NULL;
	}
	if (error)
		pmu_session_deinit(session);
	return error;
}

void hardware_close(struct source *source, struct task *task)
{
	struct hardware_source *hardware = hardware_of(source);

	close(source->fd);
	vector_deinit(&hardware->threads);
	space_deinit(&hardware->patches);
	pmu_session_deinit(&hardware->session);
}

/* The old ring goes first: a thread can have only one event of such a PMU. */
static struct bkt_error *open_rings(struct hardware_thread *thread)
{
	struct source *source = thread->base.source;
	pid_t tid = thread->base.task->tid;

	ring_deinit(&thread->ring);
	if (!thread->sideband.event.page) {
		TRY(sideband_init(&thread->sideband, tid));
		TRY(perf_event_watch(&thread->sideband.event, source->fd));
	}
	TRY(ring_init(&thread->ring, &hardware_of(source)->session, tid, source->buffer_size,
		      !source_must_keep_all(source)));
	return ring_watch(&thread->ring, source->fd);
}

static void free_thread(struct hardware_thread *thread)
{
	ring_deinit(&thread->ring);
	sideband_deinit(&thread->sideband);
	raw_trace_deinit(&thread->raw);
	vector_deinit(&thread->handler_frames);
}

/* The first thread shows whether the source works, and what size there is room for. */
static struct bkt_error *prepare_thread(struct hardware_thread *thread)
{
	struct source *source = thread->base.source;
	struct hardware_source *hardware = hardware_of(source);

	TRY(raw_trace_init(&thread->raw, &hardware->session, thread->base.record,
			   source->code->generated));
	if (!hardware->threads.count && !hardware->has_run) {
		TRY(open_rings(thread));
		source->buffer_size = thread->ring.size;
	}
	return vector_push(&hardware->threads, thread);
}

struct bkt_error *hardware_add_thread(struct source_thread *thread)
{
	struct bkt_error *error = prepare_thread(traced(thread));

	if (error)
		free_thread(traced(thread));
	return error;
}

void hardware_remove_thread(struct source_thread *thread)
{
	struct hardware_source *hardware = hardware_of(thread->source);

	for (size_t i = 0; i < hardware->threads.count; i++) {
		if (hardware->threads.items[i] == traced(thread))
			vector_remove(&hardware->threads, i, 1);
	}
	free_thread(traced(thread));
}

/* The settings may have changed since it was last used. */
static struct raw_trace *raw_trace_of(struct source_thread *thread)
{
	struct source *source = thread->source;
	struct raw_trace *raw = &traced(thread)->raw;

	raw->limit = source_must_keep_all(source) ? 0 : source->buffer_size;
	return raw;
}

static struct bkt_error *map_code(struct hardware_thread *thread, const struct space_range *ranges,
				  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (ranges[i].executable)
			TRY(code_versions_map(&thread->raw.code, ranges[i]));
	}
	return NULL;
}

/* Any thread may run what another has mapped. */
static struct bkt_error *read_sideband(struct hardware_source *hardware)
{
	AUTO_VECTOR struct sideband_news news = { 0 };

	vector_for_each(thread, &hardware->threads)
		TRY(sideband_read(&(*thread)->sideband, hardware->base.code, &news));
	if (!news.ranges.count && !news.has_lost_some)
		return NULL;

	hardware->base.code->stale = true;
	vector_for_each(thread, &hardware->threads) {
		if (!(*thread)->is_running)
			continue;
		(*thread)->missed_mappings |= news.has_lost_some;
		TRY(map_code(*thread, news.ranges.items, news.ranges.count));
	}
	return NULL;
}

/* The thread runs untraced, and we try again at its next stop. */
static struct bkt_error *give_up_tracing(struct hardware_thread *thread, struct bkt_error *cause)
{
	struct hardware_source *hardware = hardware_of(thread->base.source);
	struct mark gap = { MARK_GAP, GAP_NOT_TRACED, .text = cause->message };

	ring_deinit(&thread->ring);
	if (!hardware->told_of_untraced)
		observer_notice(hardware->base.trace->observer, "Thread %u is not traced: %s.",
				thread->base.record->id, cause->message);
	hardware->told_of_untraced = true;

	struct bkt_error *error = raw_trace_add_mark(&thread->raw, &gap);
	error_free(cause);
	return error;
}

static struct bkt_error *begin_interval(struct hardware_thread *thread)
{
	struct source *source = thread->base.source;
	struct hardware_source *hardware = hardware_of(source);
	struct raw_trace *raw = raw_trace_of(&thread->base);

	hardware->has_run = true;
	bool is_fit = ring_is_fit(&thread->ring, !source_must_keep_all(source));
	struct bkt_error *refusal = is_fit ? NULL : open_rings(thread);
	if (refusal)
		return give_up_tracing(thread, refusal);

	TRY(read_sideband(hardware));
	TRY(code_map_update(source->code));
	TRY(raw_trace_begin(raw, host_pc(thread->base.task), &source->trace->space));
	TRY(map_code(thread, hardware->patches.ranges.items, hardware->patches.ranges.count));
	thread->is_running = true;
	ring_start(&thread->ring);
	return NULL;
}

/* A handler that is left by longjmp makes no system call. */
static bool may_be_in_handler(struct hardware_thread *thread)
{
	u64_vector *frames = &thread->handler_frames;

	/* At sigreturn, the handler's own return has already popped the return address. */
	while (frames->count &&
	       host_sp(thread->base.task) > *vector_last(frames) + sizeof(uint64_t))
		frames->count--;
	return frames->count > 0;
}

struct bkt_error *hardware_plan(struct source_thread *thread, uint64_t budget,
				enum source_plan *ret)
{
	/* The hardware cannot be made to stop after so many instructions. */
	if (budget != UINT64_MAX) {
		*ret = PLAN_STEP;
		return NULL;
	}
	/* Trace shows neither that a system call is sigreturn, nor where it resumes the thread. */
	*ret = may_be_in_handler(traced(thread)) ? PLAN_RUN_TO_SYSCALL : PLAN_RUN;
	return begin_interval(traced(thread));
}

static struct bkt_error *decode(struct source_thread *thread)
{
	if (raw_trace_take_overflow(raw_trace_of(thread)))
		TRY(source_note_overflow(thread));
	return raw_trace_decode(raw_trace_of(thread));
}

static struct bkt_error *limit_backlog(struct source_thread *thread, uint64_t most)
{
	const struct raw_trace *raw = raw_trace_of(thread);

	return !raw->limit && raw_trace_size(raw) > most ? decode(thread) : NULL;
}

static struct bkt_error *end_interval(struct hardware_thread *thread, enum interval_end end)
{
	struct raw_trace *raw = raw_trace_of(&thread->base);
	struct mark doubt = { MARK_NOTE,
			      .text = "the kernel lost records of mappings: code that was "
				      "replaced and then restored may be shown wrongly" };

	thread->is_running = false;
	TRY(ring_finish(&thread->ring, raw));
	TRY(raw_trace_end(raw, end, end == END_AT_PC ? host_pc(thread->base.task) : 0));
	if (thread->missed_mappings)
		TRY(raw_trace_add_mark(raw, &doubt));
	thread->missed_mappings = false;
	return limit_backlog(&thread->base, MAX_BACKLOG);
}

struct bkt_error *hardware_settled(struct source_thread *thread)
{
	struct source *source = thread->source;
	const struct space *space = &source->trace->space;

	/* There is no record of munmap or mremap. */
	source->code->stale = true;
	if (!traced(thread)->is_running)
		return NULL;
	TRY(read_sideband(hardware_of(source)));
	TRY(code_map_update(source->code));
	TRY(map_code(traced(thread), space->ranges.items, space->ranges.count));
	return end_interval(traced(thread),
			    thread->task->stop == STOP_GONE ? END_UNKNOWN : END_AT_PC);
}

struct bkt_error *hardware_stepped(struct source_thread *thread, const struct run *insn)
{
	TRY(raw_trace_add_run(raw_trace_of(thread), insn));
	return limit_backlog(thread, MAX_BACKLOG);
}

struct bkt_error *hardware_mark(struct source_thread *thread, const struct mark *mark)
{
	u64_vector *frames = &traced(thread)->handler_frames;

	if (mark->kind == MARK_SIGNAL)
		TRY(vector_push(frames, host_sp(thread->task)));
	if (mark->kind == MARK_SIGNAL_RETURN && frames->count)
		frames->count--;
	return raw_trace_add_mark(raw_trace_of(thread), mark);
}

struct bkt_error *hardware_read(struct source_thread *thread)
{
	return decode(thread);
}

void hardware_memory_changed(struct source *source, uint64_t address, uint64_t size)
{
	struct hardware_source *hardware = hardware_of(source);
	const struct space_range *holder = space_find(&source->trace->space, address);
	struct space_range patch = { address, address + size, .executable = true,
				     .changing = true };

	if (!size || !holder || !holder->executable)
		return;
	error_free(space_insert(&hardware->patches, patch));
	vector_for_each(thread, &hardware->threads) {
		if ((*thread)->is_running)
			error_free(map_code(*thread, &patch, 1));
	}
}

/* The kernel ends the events if the new program is privileged, so they are opened afresh. */
struct bkt_error *hardware_exec(struct source *source)
{
	struct hardware_source *hardware = hardware_of(source);

	hardware->patches.ranges.count = 0;
	TRY(read_sideband(hardware));
	vector_for_each(each, &hardware->threads) {
		struct hardware_thread *thread = *each;

		if (thread->is_running)
			TRY(end_interval(thread, END_IN_SYSCALL));
		thread->handler_frames.count = 0;
		ring_deinit(&thread->ring);
		sideband_deinit(&thread->sideband);
	}
	return NULL;
}

/* Polling a perf event clears its wake-up, so we cannot ask which ones woke us, and read all. */
struct bkt_error *hardware_service(struct source *source)
{
	struct hardware_source *hardware = hardware_of(source);
	struct epoll_event wake_ups[WAKE_UPS_AT_ONCE];
	bool is_idle = true;

	epoll_wait(source->fd, wake_ups, ARRAY_SIZE(wake_ups), 0);
	vector_for_each(thread, &hardware->threads) {
		struct raw_trace *raw = raw_trace_of(&(*thread)->base);
		uint64_t old_size = raw_trace_size(raw);

		if ((*thread)->is_running)
			TRY(ring_serve(&(*thread)->ring, raw));
		is_idle &= raw_trace_size(raw) == old_size;
	}
	TRY(read_sideband(hardware));
	vector_for_each(thread, &hardware->threads)
		TRY(limit_backlog(&(*thread)->base, is_idle ? 0 : MAX_BACKLOG));
	return NULL;
}
