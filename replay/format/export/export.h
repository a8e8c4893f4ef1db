/* Writes a trace for other tools. Each format has a line here and a row in export.c. */
#ifndef BACKTRAIL_FORMAT_EXPORT_EXPORT_H
#define BACKTRAIL_FORMAT_EXPORT_EXPORT_H

#include "replay/history/overview/scopes.h"
#include "replay/trace.h"

struct exported_syscall {
	uint64_t number; /* Of a call's instruction, or of the one that follows a signal. */
	bool is_signal;
	const char *name;
	const char *text; /* As strace would print it. */
	bool has_result;
	int64_t result;
	const char *error; /* "ENOENT", or NULL. */
};

/* Their text needs a replay, which is beyond this layer. */
struct syscall_source {
	struct bkt_error *(*start)(void *context, uint32_t thread, uint64_t first);
	/* *RET is NULL after the thread's last. It lasts until the next call. */
	struct bkt_error *(*next)(void *context, const struct exported_syscall **ret);
	void *context;
};

struct export
{
	struct trace *trace;
	uint32_t thread; /* 0 for the format's default: all threads, or the first. */
	uint64_t first;  /* Instruction numbers, inclusive; cut to what each thread has. */
	uint64_t last;
	bool has_wall_time; /* Perfetto's axis is time, and not instructions. */
	struct call_view view;
	struct scopes *scopes; /* For that view; export_write() supplies them. */
	FILE *stream;
	const char *stream_name; /* For messages. */
	const char *path; /* Of a regular file, beside which a format may put another; or NULL. */
	const struct observer *observer;
	const struct syscall_source *syscalls; /* Or NULL. */
};

struct export_format {
	const char *name;
	const char *summary;
	bool is_binary;
	bool takes_one_thread;
	bool takes_skips;
	bool takes_inlined;
	struct bkt_error *(*write)(const struct export *export);
};

extern const struct export_format addresses_export;
extern const struct export_format jsonl_export;
extern const struct export_format perfetto_export;
extern const struct export_format folded_export;
extern const struct export_format perf_export;

/* NULL past the last, or if there is none of that name. */
const struct export_format *export_format_at(size_t index);
const struct export_format *export_format_find(const char *name);

/* Streams and flushes. A closed pipe gives an error with errnum EPIPE. */
MUST_CHECK struct bkt_error *export_write(const struct export_format *format, struct export export);

/* For the formats. Whether THREAD is one of those asked for. */
bool export_has_thread(const struct export *export, const struct trace_thread *thread);

/* An error if writing to the stream has failed. */
MUST_CHECK struct bkt_error *export_check(const struct export *export);

#endif
