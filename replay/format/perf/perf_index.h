/* What the files of the perf.data reader share with each other, and with that of bundles. */
#ifndef BACKTRAIL_FORMAT_PERF_PERF_INDEX_H
#define BACKTRAIL_FORMAT_PERF_PERF_INDEX_H

#include "replay/base/hash_map.h"
#include "replay/base/reader.h"
#include "replay/decode/pt/pt_shared.h"
#include "replay/format/format.h"
#include "replay/format/perf/perf_data.h"
#include "replay/format/perf/perf_layout.h"

/* The manual states these. */
enum {
	MAX_PERF_EVENTS = 4096,
	MAX_PERF_EVENT_IDS = 1 << 20,
	MAX_PERF_FILES = 1 << 14, /* Of the processes that were traced. */
	MAX_PERF_QUEUES = 1 << 16,
	MAX_PERF_THREADS = 1 << 16,
	MAX_PERF_CHANGES = 1 << 22, /* Mappings, with those that children inherit, and names. */
	MAX_PERF_SECTION_SIZE = 64 << 20,
	MAX_SNAPSHOT_SIZE = 1 << 28,
	/* Compressed records may expand to this allowance, and this many times their size. */
	EXPANSION_ALLOWANCE = 16 << 20,
	MAX_EXPANSION = 200,
};

/* Either is 0 if it is not known. */
struct perf_inode {
	uint64_t number;
	uint64_t generation;
};

/* Something that was mapped. The same path may stand for several builds. */
struct perf_file {
	char *path;
	struct build_id build_id;
	struct module *module; /* NULL until it is looked for. */
	struct perf_inode inode;
	bool is_ambiguous;   /* Its mappings have several inodes, and no build IDs of their own. */
	bool is_user_code;   /* Of a process that was traced. */
	bool is_kernel_code; /* It was moved and patched when it was loaded, so no file has it. */
};

enum change_kind {
	CHANGE_MAP,
	CHANGE_EXEC,
	CHANGE_RENAME,
	CHANGE_FORK,
	CHANGE_EXIT,
};

enum {
	COMM_SIZE = 16,
	KERNEL_PID = -1,
	IDLE_TID = 0,
};

struct perf_change {
	uint64_t time;
	uint32_t order; /* In the file. */
	enum change_kind kind;
	int32_t pid;
	int32_t tid;
	union {
		struct {
			uint64_t start;
			uint64_t end;
			uint64_t file_offset;
			uint32_t file;
			bool is_whole; /* It has all segments, and START is that of the first. */
		} map;
		struct {
			int32_t pid;
			int32_t tid;
			bool passes_on_mappings;
		} parent;
		char name[COMM_SIZE];
	};
};

/* From TIME on, CPU runs TID. */
struct perf_switch {
	uint64_t time;
	uint64_t order;
	int32_t cpu;
	int32_t tid;     /* UNKNOWN_ID if the record tells only that a thread has left. */
	int32_t leaving; /* For a record of a switch out, or else UNKNOWN_ID. */
	bool is_aux;  /* No switch: an AUX record, which shows that TID was still being traced. */
	bool is_idle; /* No thread that is traced has the CPU, and TID is only the nearest. */
};

struct perf_aux {
	uint64_t start;
	uint64_t end;
	uint64_t flags;
	uint64_t order;
	struct origin origin;
};

struct perf_exec {
	uint64_t time;
	const char *program; /* Or NULL. */
	uint64_t entry;      /* Where the kernel starts it, or 0. */
	bool awaits_loader;  /* The next mapping has the entry. */
};

struct perf_sideband {
	const struct input *input;
	struct hash_map event_ids; /* To one more than an index into the attrs. */
	struct hash_map
		ring_tids; /* From the ID of a thread's own event to one more than its tid. */
	char *os_release;
	const char *kcore_directory; /* Or NULL. */
	bool has_kcore;              /* It stands for all that the kernel mapped. */
	uint64_t data_offset;
	uint64_t data_end;
	bool is_cut_short;

	uint64_t record_count;
	uint64_t type_counts[RECORD_TYPE_LIMIT];
	uint64_t lost_records;
	uint64_t lost_by_final_count;
	uint64_t latest_time;
	VECTOR(struct perf_change) changes;
	VECTOR(struct perf_switch) switches;
	VECTOR(struct perf_aux) auxes;
	struct hash_map last_auxes; /* From a CPU and a tid to one more than an index, until cut. */
	struct hash_map pids;       /* From a tid to one more than its pid. */
	struct hash_map queue_index; /* To one more than an index. */
	uint64_t switches_start;     /* Some CPU lacks the switches before this time. */
	int32_t first_tid;
	bool was_throttled;       /* The kernel stopped the trace with the rest of its group. */
	int32_t unlisted_pid;     /* If not 0, perf gave up listing the mappings of this process. */
	bool has_other_processes; /* Trace of a process without mappings is not wanted. */

	VECTOR(struct perf_file) files;
	size_t sought_files;
	struct hash_map file_index; /* To one more than an index. */

	struct perf_threads *threads;
	struct track_set *tracks;
	uint64_t bytes_read;
	size_t late_cpus; /* Whose rings start late, and have not been reached. */
};

/* Such records tell of the processes and files of a virtual machine, not of the host's. */
static inline bool perf_is_of_guest(uint16_t misc)
{
	unsigned mode = misc & MISC_MODE_MASK;

	return mode == MISC_GUEST_KERNEL || mode == MISC_GUEST_USER;
}

/* perf_header.c */
MUST_CHECK struct bkt_error *perf_read_header(struct perf_data *data);
MUST_CHECK struct bkt_error *perf_read_attr_record(struct perf_data *data, struct reader *body);
MUST_CHECK struct bkt_error *perf_read_build_id(struct perf_data *data, uint16_t misc,
						struct reader *body);
MUST_CHECK struct bkt_error *perf_read_feature(struct perf_data *data, uint64_t feature,
					       struct reader *body);

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct reader body;
};

/* perf_open.c: the steps that follow indexing. Mappings may still be added between the two. */
MUST_CHECK struct bkt_error *perf_start_trace(struct perf_data *data, struct trace **ret);
MUST_CHECK struct bkt_error *perf_decode_trace(struct perf_data *data);
void perf_data_deinit(struct perf_data *data);
/* A notice that `info` repeats, as the fact NAME. */
MUST_CHECK PRINTF_LIKE(3) struct bkt_error *perf_warn(struct perf_data *data, const char *name,
						      const char *format, ...);

/* perf_stream.c. Taking a record fails READER if it does not hold a whole one. */
struct perf_record perf_take_record(struct reader *reader);
MUST_CHECK struct bkt_error *perf_read_records(struct perf_data *data);

/* perf_records.c: a record that the kernel wrote. */
MUST_CHECK struct bkt_error *perf_index_record(struct perf_data *data, uint32_t type, uint16_t misc,
					       struct reader *body);
MUST_CHECK struct bkt_error *perf_read_id_index(struct perf_data *data, struct reader *body);
MUST_CHECK struct bkt_error *perf_note_thread(struct perf_data *data, int32_t pid, int32_t tid);

/* perf_queues.c */
MUST_CHECK struct bkt_error *perf_add_buffer(struct perf_data *data, int32_t cpu, int32_t tid,
					     struct perf_buffer buffer);
MUST_CHECK struct bkt_error *perf_cut_fragments(struct perf_data *data);
/* Drops the Intel PT that the options do not want. If there is any, the tracks then skip. */
MUST_CHECK struct bkt_error *perf_keep_newest(struct perf_data *data);

/* perf_files.c */
MUST_CHECK struct bkt_error *perf_add_file(struct perf_data *data, const char *path,
					   const struct build_id *build_id, uint32_t *ret);
/* Gives the file of that path the build ID, unless its mappings have their own. */
MUST_CHECK struct bkt_error *perf_set_build_id(struct perf_data *data, const char *path,
					       const struct build_id *build_id);
void perf_file_note_inode(struct perf_file *file, struct perf_inode inode);
bool perf_file_is_anonymous(const struct perf_file *file);
bool perf_file_is_named_by(const struct perf_file *file, const struct code_file *given);
/* Takes the file at PLACE for FILE, if it is the right one and the first. Frees PLACE. */
MUST_CHECK struct bkt_error *perf_look_at(struct perf_data *data, struct perf_file *file,
					  char *place);
/* Sets the module of FILE, which is mapped at ADDRESS; to a missing one if need be. */
MUST_CHECK struct bkt_error *perf_find_code(struct perf_data *data, struct perf_file *file,
					    uint64_t address);
MUST_CHECK struct bkt_error *perf_list_needed_files(struct perf_data *data);

/* perf_switches.c */
MUST_CHECK struct bkt_error *perf_order_switches(struct perf_data *data);
/* The CPU's last switch by ORIGIN's time, or else its first, or NULL. */
const struct perf_switch *perf_find_switch(const struct perf_sideband *sideband,
					   const struct origin *origin, uint64_t *until);

/* perf_threads.c: sets up the host, and after decoding completes the trace. */
MUST_CHECK struct bkt_error *perf_threads_create(struct perf_data *data);
MUST_CHECK struct bkt_error *perf_threads_finish(struct perf_data *data);
void perf_threads_destroy(struct perf_threads *threads);
/* The last one by ORIGIN's time in its thread, which is known. *RET stays as it is if none. */
MUST_CHECK struct bkt_error *perf_last_exec(struct perf_data *data, const struct origin *origin,
					    struct perf_exec *ret);

typedef VECTOR(struct origin) origin_vector;

/* perf_migrations.c: the switches on CPUs that have no ring, oldest first. */
MUST_CHECK struct bkt_error *perf_list_untraced_visits(const struct perf_data *data,
						       origin_vector *ret);

/* perf_kcore.c: adds the kernel's code to SPACE, or gives a notice. */
MUST_CHECK struct bkt_error *perf_map_kcore(struct perf_data *data, struct space *space);

/* perf_filters.c */
MUST_CHECK struct bkt_error *perf_read_filters(const struct perf_data *data,
					       struct pt_settings *settings);

/* perf_untimed.c: cuts Intel's fragments where each new program starts, and warns of doubt. */
MUST_CHECK struct bkt_error *perf_prepare_untimed(struct perf_data *data);

#endif
