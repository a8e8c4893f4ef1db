/*
 * What a full recording has beyond its histories: the event log, the logged results of instructions
 * such as rdtsc, checkpoints, and the pages of mapped files.
 *
 * A *time* counts the instructions that all threads have run since values began. The state at time
 * T is that just before the next instruction: every event that comes before it has been applied.
 * Interval I leads from checkpoint I to the next, or from the last one to the end of the log.
 * The first checkpoint need not be at time 0: a window drops the oldest intervals.
 *
 * Only one thread at a time may use a struct values, even to read it.
 */
#ifndef BACKTRAIL_VALUES_VALUES_H
#define BACKTRAIL_VALUES_VALUES_H

#include "replay/base/observer.h"
#include "replay/base/vector.h"
#include "replay/values/event.h"

struct values;

struct log_position {
	uint64_t time;
	uint64_t event_offset; /* In bytes of the encoded log. */
	uint64_t result_index;
};

struct checkpoint_thread {
	uint32_t id;
	int32_t tid;
	uint64_t number; /* Of its next instruction. */
	struct full_registers registers;
	uint8_t siginfo[RECORDED_SIGINFO_SIZE]; /* Of its last signal, or zeros. */
};

struct page_range {
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct page_range) page_range_vector;

/* Names the content of a stored page: it is the XXH3 of its bytes, or 1 in place of 0. */
typedef uint64_t page_id;

struct checkpoint_page {
	uint64_t address;
	page_id content;
};

typedef VECTOR(struct checkpoint_page) checkpoint_page_vector;
typedef VECTOR(struct checkpoint_thread) checkpoint_thread_vector;

/*
 * A page holds what the newest checkpoint up to this one has stored for it, unless a later one up
 * to this one has cleared it. Otherwise it is as its region was mapped. Lists are sorted.
 */
struct checkpoint {
	struct log_position position;
	/* At the start and after exec: nothing earlier counts, and no replay leads here. */
	bool is_base;
	/* PAGES has every page that was written, and not just those that came out changed. */
	bool lists_all_writes;
	checkpoint_thread_vector threads;
	VECTOR(struct memory_region) regions;
	VECTOR(struct page_range)
	cleared; /* Unmapped, replaced or discarded; before PAGES apply. */
	checkpoint_page_vector pages;
	struct byte_span auxv; /* Only in a base. */
};

/* THREAD runs its instructions from NUMBER on, at times START up to END. */
struct turn {
	uint32_t thread;
	uint64_t number;
	uint64_t start;
	uint64_t end;
};

/* Until the trace is streamed to a file, what is added goes to a temporary one. */
MUST_CHECK struct bkt_error *values_create(struct values **ret);
void values_destroy(struct values *values);

page_id page_id_of(const uint8_t bytes[RECORDED_PAGE_SIZE]);

/* Adding. Each of these copies what it is given. */

/* A long EVENT_WRITE is read back as several. */
MUST_CHECK struct bkt_error *values_add_event(struct values *values,
					      const struct replay_event *event);

/* The outputs of logged instructions, in the order in which those ran. */
MUST_CHECK struct bkt_error *values_add_results(struct values *values, const uint64_t *results,
						size_t count);

/* Where the next event will go. */
struct log_position values_end(const struct values *values);

/* Stores BYTES, whose id is ID, unless they are there already, for one file or checkpoint. */
MUST_CHECK struct bkt_error *values_add_page(struct values *values, page_id id,
					     const uint8_t bytes[RECORDED_PAGE_SIZE]);
bool values_has_page(struct values *values, page_id id);

/* For a page that may never be wanted. Each call is followed by one of the next two. */
MUST_CHECK struct bkt_error *
values_hold_page(struct values *values, const uint8_t bytes[RECORDED_PAGE_SIZE], page_id *ret);
void values_release_page(struct values *values, page_id id);

/* The page then counts as added. */
MUST_CHECK struct bkt_error *values_keep_page(struct values *values, page_id id);

/* Says which threads exist, for a log that begins before its first checkpoint has been added. */
MUST_CHECK struct bkt_error *values_begin_log(struct values *values,
					      const checkpoint_thread_vector *threads);

/*
 * Its pages have been added. Its position is not before the last one's, and may lie in the past
 * unless it is the base after an exec.
 */
MUST_CHECK struct bkt_error *values_add_checkpoint(struct values *values,
						   const struct checkpoint *checkpoint);

/* A mapped file, whose content never changes. Files are numbered from 1. */
MUST_CHECK struct bkt_error *values_add_file(struct values *values, const char *path, uint64_t size,
					     uint32_t *ret);
MUST_CHECK struct bkt_error *values_add_file_page(struct values *values, uint32_t file,
						  uint64_t offset, page_id content);

/*
 * Says that all pages of FILE have been added. When the recording is opened, the copy stands in for
 * a program, library or debug file that has gone or changed: see module_elf_path().
 */
MUST_CHECK struct bkt_error *values_keep_file_whole(struct values *values, uint32_t file);

/* Only the newest SIZE instructions are wanted, or with 0 all. Such values cannot be streamed. */
void values_set_window(struct values *values, uint64_t size);
uint64_t values_window(const struct values *values);

/* The last checkpoint that leaves the window whole. */
size_t values_window_start(const struct values *values);

/*
 * Makes the second checkpoint of a window the first, and a base. Times stay as they are, but no
 * checkpoint's index, no pointer to one and no reader does.
 */
MUST_CHECK struct bkt_error *values_drop_first_interval(struct values *values);

/* False for one that ended before the first checkpoint. */
bool values_has_thread(const struct values *values, uint32_t thread);

/* Reading. It may go on beside adding. Damage is BKT_ERROR_BAD_DATA, and names its offset. */

size_t values_checkpoint_count(const struct values *values);

/* Cheap. It is also where the interval before it ends: past the last, the end of the log. */
struct log_position values_checkpoint_position(const struct values *values, size_t index);

/* *RET lasts until an interval is dropped. */
MUST_CHECK struct bkt_error *values_checkpoint(struct values *values, size_t index,
					       const struct checkpoint **ret);

/* The last checkpoint whose time is at most TIME. */
size_t values_checkpoint_before(const struct values *values, uint64_t time);

/* The stored page at ADDRESS as of checkpoint INDEX; 0 if it is as its region was mapped. */
MUST_CHECK struct bkt_error *values_page_at(struct values *values, size_t index, uint64_t address,
					    page_id *ret);

/* All stored pages as of checkpoint INDEX, by rising address. */
MUST_CHECK struct bkt_error *values_all_pages_at(struct values *values, size_t index,
						 checkpoint_page_vector *ret);

MUST_CHECK struct bkt_error *values_read_page(struct values *values, page_id id,
					      uint8_t ret[RECORDED_PAGE_SIZE]);

struct recorded_file {
	const char *path;
	uint64_t size;
	bool is_whole;
};

size_t values_file_count(const struct values *values);
struct recorded_file values_file(const struct values *values, uint32_t file);

/* 0 if the program never touched that page. */
page_id values_file_page(const struct values *values, uint32_t file, uint64_t offset);

/* The log's first EVENT_LOSS events, up to MAX_LISTED_LOSSES, without reading it. */
struct logged_loss {
	uint64_t time;
	const char *reason;
	size_t interval;
};

enum {
	MAX_LISTED_LOSSES = 1000
};

size_t values_loss_count(const struct values *values);
struct logged_loss values_loss(const struct values *values, size_t index);

/* Reads the log from a position on. */
struct event_reader;

MUST_CHECK struct bkt_error *event_reader_create(struct values *values, struct log_position from,
						 struct event_reader **ret);
void event_reader_destroy(struct event_reader *reader);

static inline void event_reader_cleanup(struct event_reader **reader)
{
	event_reader_destroy(*reader);
}

/* Where the next event is. Its result index stays that of FROM. */
struct log_position event_reader_position(const struct event_reader *reader);

/* What *RET points to lasts until the next call. *FOUND is false at the end of the log. */
MUST_CHECK struct bkt_error *event_reader_next(struct event_reader *reader,
					       struct replay_event *ret, bool *found);

/* Copies up to COUNT logged results from INDEX on; *RET is how many there were. */
MUST_CHECK struct bkt_error *values_read_results(struct values *values, uint64_t index,
						 uint64_t *results, size_t count, size_t *ret);

/* The schedule, which orders the instructions of different threads. */

/* The turn that holds the instruction at TIME, which is before the end. It lies in one interval. */
MUST_CHECK struct bkt_error *values_turn_at(struct values *values, uint64_t time, struct turn *ret);

/*
 * When THREAD ran instruction NUMBER. For the number after its last, that is the end of the log, or
 * the time just after its last instruction if it has ended. BKT_ERROR_NOT_FOUND outside of those.
 */
MUST_CHECK struct bkt_error *values_time_of(struct values *values, uint32_t thread, uint64_t number,
					    uint64_t *ret);

struct thread_position {
	uint32_t thread;
	int32_t tid;
	uint64_t number; /* Of its next instruction. */
};

/* The threads that exist at TIME, by rising id. */
typedef VECTOR(struct thread_position) thread_position_vector;
MUST_CHECK struct bkt_error *values_threads_at(struct values *values, uint64_t time,
					       thread_position_vector *ret);

#endif
