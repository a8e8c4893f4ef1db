/*
 * Inside the perf.data reader. The whole file is indexed first; then the hook for its kind of
 * trace reads the fragments and decodes them. Times are perf's, or where records carry none,
 * their positions in the file.
 */
#ifndef BACKTRAIL_FORMAT_PERF_PERF_DATA_H
#define BACKTRAIL_FORMAT_PERF_PERF_DATA_H

#include "replay/base/hash_map.h"
#include "replay/decode/decoder.h"

enum auxtrace_type {
	AUXTRACE_PT = 1,
	AUXTRACE_BTS = 2,
	AUXTRACE_CORESIGHT = 3,
};

enum aux_flag {
	AUX_TRUNCATED = 0x1,
	AUX_OVERWRITE = 0x2,
	AUX_PARTIAL = 0x4,
	AUX_COLLISION = 0x8,
	AUX_CORESIGHT_RAW = 0x100,
};

struct perf_attr {
	uint32_t type;
	uint64_t config;
	uint64_t sample_type;
	bool sample_id_all;
	bool exclude_kernel;
	bool writes_into_trace; /* Its samples are packets of PT. */
	bool pauses_trace;
};

/* An AUXTRACE record: one read of a ring. */
struct perf_buffer {
	uint64_t file_offset; /* Of the bytes. */
	uint64_t size;
	uint64_t aux_offset;
	uint64_t time;      /* That of the latest record before it. */
	uint64_t reference; /* The time-stamp counter when it was read, or 0. */
};

/*
 * What one AUX record describes, cut to one buffer, or the part of a buffer that no record
 * describes. A record without bytes gives an empty fragment, for the sake of its flags.
 */
struct perf_fragment {
	uint64_t file_offset;
	uint64_t size;
	uint64_t aux_offset;
	uint64_t flags;         /* enum aux_flag */
	uint64_t buffer_offset; /* Of the bytes, within their buffer. */
	uint64_t missing_size;
	struct origin origin;
	bool has_record;
	bool continues_record; /* The rest of the previous fragment's record. */
	bool is_missing;       /* The record's bytes are not in the file: SIZE is 0. */
};

/* One ring, of a CPU or a thread. The other of the two is UNKNOWN_ID. */
struct perf_queue {
	int32_t cpu;
	int32_t tid;
	VECTOR(struct perf_buffer) buffers;     /* Oldest first. */
	VECTOR(struct perf_fragment) fragments; /* Oldest first. */
	bool starts_late; /* Older fragments are left out, as the user asked. */
};

/* A PERF_RECORD_AUX_OUTPUT_HW_ID. */
struct perf_hardware_id {
	uint64_t value;
	int32_t cpu;
};

struct perf_data {
	const char *name;
	int fd;
	const struct observer *observer;
	struct trace *trace;

	VECTOR(struct perf_attr) attrs;
	char *arch; /* These two are NULL if the file does not say. */
	char *cpuid;
	uint32_t auxtrace_type;
	u64_vector auxtrace_info; /* The words after AUXTRACE_INFO's type. */
	uint64_t auxtrace_info_offset;
	VECTOR(struct perf_hardware_id) hardware_ids;
	VECTOR(struct perf_queue) queues;
	bool has_times;
	bool has_switches;  /* Records tell which thread each CPU ran at each time. */
	bool has_outsiders; /* Threads outside perf's PID namespace ran. They have the ID 0. */
	bool is_snapshot;   /* PT and BTS then have a fragment for each buffer, and they overlap. */
	uint64_t trace_bytes; /* In all buffers. */

	/*
	 * Finds the thread by the origin's TID, or else by what ran on its CPU at its time, and
	 * gives the code of that time. It adds the marks for exec and exit.
	 */
	struct decoder_host host;

	struct perf_sideband *sideband;
};

/* What differs between kinds of trace. The table is in perf_open.c. */
struct perf_auxtrace {
	enum auxtrace_type type;
	const char *name;
	enum isa isa; /* Of the trace, unless its program says otherwise. */
	/* Feeds all of DATA's trace to decoders made with its host, and flushes them. */
	struct bkt_error *(*decode)(struct perf_data *data);
};

extern const struct perf_auxtrace perf_auxtrace_pt;
extern const struct perf_auxtrace perf_auxtrace_bts;
extern const struct perf_auxtrace perf_auxtrace_coresight;

/* The attributes of the event with the PMU type TYPE, or NULL. */
const struct perf_attr *perf_data_find_attr(const struct perf_data *data, uint32_t type);

/* A word of AUXTRACE_INFO, or 0 if the recorder did not write it. */
uint64_t perf_data_info(const struct perf_data *data, size_t index);

/* When TID passed from another thread to the one that has it at TIME, or else 0. */
uint64_t perf_data_id_start(const struct perf_data *data, int32_t tid, uint64_t time);

/* For trace that only AUX records assign to threads. */
MUST_CHECK struct bkt_error *perf_data_doubt_threads(struct perf_data *data);

/*
 * For trace that only AUX records put in order, once it is decoded. SINKS gives each CPU that was
 * traced a number other than 0, which is the same for those whose trace shares records.
 */
MUST_CHECK struct bkt_error *perf_data_doubt_migrations(struct perf_data *data,
							const struct hash_map *sinks);

/* Reads trace bytes, and reports progress by their total. It fails if the user interrupts. */
MUST_CHECK struct bkt_error *perf_data_read(struct perf_data *data, uint64_t file_offset,
					    void *buffer, size_t size);

/* Calls VISIT for the fragments of all queues: each queue's in order, and merged by time. */
MUST_CHECK struct bkt_error *
perf_data_visit_fragments(struct perf_data *data,
			  struct bkt_error *(*visit)(void *context, size_t queue_index,
						     const struct perf_fragment *fragment),
			  void *context);

/* Feeds FRAGMENT in pieces of a multiple of 16 bytes, the first of them with START. */
MUST_CHECK struct bkt_error *perf_data_feed(struct perf_data *data, struct decoder *decoder,
					    const struct perf_fragment *fragment,
					    enum capture_start start);

#endif
