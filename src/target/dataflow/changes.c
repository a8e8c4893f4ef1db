#include "src/target/dataflow/changes.h"

#include "src/syscall/syscall.h"
#include "src/target/dataflow/dataflow_private.h"

enum {
	/* The return address, and the ucontext up to the end of its general registers. */
	SIGNAL_FRAME_REGISTERS_END = 232,
	/*
	 * The legacy region and the header. The log has the largest area that the processor has,
	 * which may reach into what lies beyond this one. Other instructions write less.
	 */
	SMALLEST_XSAVE_AREA = 576,
	MAX_CLASSIFIED_SYSCALL = 512,
};

enum call_class {
	CALL_UNCLASSIFIED,
	CALL_OTHER,
	CALL_FILLS,   /* If it succeeds, it writes all that is logged. */
	CALL_READS,   /* It writes as many bytes as it returns, and those are logged first. */
	CALL_IS_KEPT, /* In struct interval_changes. */
};

static const struct {
	const char *name;
	enum call_class class;
} classes[] = {
	{ "read", CALL_READS },          { "pread64", CALL_READS },
	{ "readv", CALL_READS },         { "preadv", CALL_READS },
	{ "preadv2", CALL_READS },       { "recvfrom", CALL_READS },
	{ "getdents64", CALL_READS },    { "getrandom", CALL_READS },
	{ "readlink", CALL_READS },      { "readlinkat", CALL_READS },
	{ "getcwd", CALL_READS },        { "stat", CALL_FILLS },
	{ "fstat", CALL_FILLS },         { "lstat", CALL_FILLS },
	{ "newfstatat", CALL_FILLS },    { "statx", CALL_FILLS },
	{ "pipe", CALL_FILLS },          { "pipe2", CALL_FILLS },
	{ "socketpair", CALL_FILLS },    { "uname", CALL_FILLS },
	{ "clock_gettime", CALL_FILLS }, { "gettimeofday", CALL_FILLS },
	{ "epoll_wait", CALL_FILLS },    { "epoll_pwait", CALL_FILLS },
	{ "getrusage", CALL_FILLS },     { "wait4", CALL_FILLS },
	{ "mmap", CALL_IS_KEPT },        { "munmap", CALL_IS_KEPT },
	{ "mremap", CALL_IS_KEPT },      { "clone", CALL_IS_KEPT },
	{ "clone3", CALL_IS_KEPT },
};

struct change_log {
	bool has_interval;
	size_t interval;
	uint64_t end_offset;
	struct interval_changes changes;
	uint8_t classes[MAX_CLASSIFIED_SYSCALL];

	/* What the next writes come from. */
	enum write_kind cause;
	uint32_t syscall;
	uint64_t certain_bytes;
	struct change ended_buffer; /* Of io_uring or AIO. The next writes give its bytes. */
};

const char *recorded_syscall_name(uint32_t number)
{
	return syscall_info(number)->name ?: "an unknown system call";
}

bool syscall_is(uint32_t number, const char *name)
{
	return strcmp(recorded_syscall_name(number), name) == 0;
}

static enum call_class class_of(struct change_log *log, uint32_t number)
{
	if (number >= MAX_CLASSIFIED_SYSCALL)
		return CALL_OTHER;
	for (size_t i = 0; !log->classes[number] && i < ARRAY_SIZE(classes); i++) {
		if (syscall_is(number, classes[i].name))
			log->classes[number] = classes[i].class;
	}
	log->classes[number] = log->classes[number] ?: CALL_OTHER;
	return log->classes[number];
}

static void set_cause(struct change_log *log, enum write_kind cause, uint64_t certain_bytes)
{
	log->cause = cause;
	log->certain_bytes = certain_bytes;
}

static struct bkt_error *note_syscall(struct change_log *log, const struct replay_event *event,
				      uint64_t time)
{
	enum call_class class = class_of(log, event->syscall.number);

	log->syscall = event->syscall.number;
	set_cause(log, WRITE_SYSCALL, 0);
	if (event->syscall.result < 0)
		return NULL;
	if (class == CALL_FILLS)
		log->certain_bytes = UINT64_MAX;
	if (class == CALL_READS)
		log->certain_bytes = event->syscall.result;
	if (class != CALL_IS_KEPT)
		return NULL;
	return vector_push(&log->changes.calls,
			   (struct returned_call){ time, event->thread, event->syscall });
}

static struct bkt_error *note_write(struct change_log *log, struct change change)
{
	const struct change *buffer = &log->ended_buffer;
	struct change certain = change;

	if (change.time == buffer->time && change.address - buffer->address < buffer->size) {
		change.kind = WRITE_ASYNC_IO;
		change.is_certain = true;
		return vector_push(&log->changes.writes, change);
	}
	certain.size = MIN(change.size, log->certain_bytes);
	certain.is_certain = true;
	log->certain_bytes -= certain.size;
	if (certain.size < change.size)
		TRY(vector_push(&log->changes.writes, change));
	return certain.size ? vector_push(&log->changes.writes, certain) : NULL;
}

static struct bkt_error *note_event(struct change_log *log, const struct replay_event *event,
				    uint64_t time)
{
	struct change change = { time, .thread = event->thread, .syscall = log->syscall,
				 .kind = log->cause };

	switch (event->kind) {
	case EVENT_RUN:
	case EVENT_THREAD_START:
	case EVENT_THREAD_EXIT:
		set_cause(log, WRITE_OUTSIDE, 0);
		return NULL;
	case EVENT_SKIP:
		set_cause(log, WRITE_INSN, SMALLEST_XSAVE_AREA);
		return NULL;
	case EVENT_SIGNAL:
		set_cause(log, WRITE_SIGNAL, SIGNAL_FRAME_REGISTERS_END);
		return NULL;
	case EVENT_SYSCALL:
		return note_syscall(log, event, time);
	case EVENT_WRITE:
		change.address = event->write.address;
		change.size = event->write.data.size;
		return note_write(log, change);
	case EVENT_FOREIGN:
		change.address = event->foreign.start;
		change.size = event->foreign.begins ? 0 : event->foreign.end - event->foreign.start;
		log->ended_buffer = change;
		return NULL;
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_DISCARD:
		change.address = event->region.start;
		change.size = event->region.end - event->region.start;
		change.kind = log->cause == WRITE_SYSCALL ? WRITE_MAPPING : WRITE_OUTSIDE;
		change.is_certain = log->cause == WRITE_SYSCALL;
		return vector_push(&log->changes.writes, change);
	case EVENT_MOVE:
		change.address = event->move.to;
		change.size = event->move.end - event->move.start;
		change.moved_from = event->move.start;
		change.kind = WRITE_MOVE;
		change.is_certain = true;
		return vector_push(&log->changes.writes, change);
	default:
		return NULL;
	}
}

static struct bkt_error *read_interval(struct change_log *log, struct values *values)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;

	log->changes.writes.count = 0;
	log->changes.calls.count = 0;
	log->ended_buffer.size = 0;
	set_cause(log, WRITE_OUTSIDE, 0);
	TRY(event_reader_create(values, values_checkpoint_position(values, log->interval),
				&reader));
	for (bool found = true; found;) {
		struct log_position position = event_reader_position(reader);
		struct replay_event event;

		if (position.event_offset >= log->end_offset)
			break;
		TRY(event_reader_next(reader, &event, &found));
		if (found)
			TRY(note_event(log, &event, position.time));
	}
	return NULL;
}

void change_log_destroy(struct change_log *log)
{
	if (!log)
		return;
	vector_deinit(&log->changes.writes);
	vector_deinit(&log->changes.calls);
	free(log);
}

struct bkt_error *changes_in(struct dataflow *dataflow, size_t interval,
			     const struct interval_changes **ret)
{
	struct values *values = dataflow->trace->values;
	uint64_t end_offset = values_checkpoint_position(values, interval + 1).event_offset;

	if (!dataflow->changes)
		dataflow->changes = calloc(1, sizeof(*dataflow->changes));
	if (!dataflow->changes)
		return error_no_memory();

	struct change_log *log = dataflow->changes;
	*ret = &log->changes;
	if (log->has_interval && log->interval == interval && log->end_offset == end_offset)
		return NULL;
	TRY(observer_progress(dataflow->trace->observer, "Searching", 0, 0));
	log->has_interval = false;
	log->interval = interval;
	log->end_offset = end_offset;
	TRY(read_interval(log, values));
	log->has_interval = true;
	return NULL;
}
