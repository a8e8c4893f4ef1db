/* The inside of struct values. Only for this directory. */
#ifndef BACKTRAIL_VALUES_STORE_H
#define BACKTRAIL_VALUES_STORE_H

#include "replay/base/hash_map.h"
#include "replay/values/blocks.h"
#include "replay/values/coding.h"
#include "replay/values/loose_pages.h"
#include "replay/values/values.h"

/* In place of a block's index, for the one that is being filled. */
#define OPEN_BLOCK SIZE_MAX
/* Times, offsets and counts in a file stay below this, so that sums of them cannot overflow. */
#define MAX_LOG_NUMBER ((uint64_t)1 << 61)

enum {
	MAX_LIVE_THREADS = 1 << 18,
	MAX_RESULT_PERIOD = 64,
	RESULT_GROUP_SIZE = 2048,
	CACHED_PAGE_BLOCKS = 32,
	CACHED_SCHEDULES = 4,
};

/* Its content is the threads that exist at its start, and then the events. */
struct event_block {
	size_t block;
	uint64_t offset;
	uint64_t end_offset;
	uint64_t time;
	uint64_t end_time;
	/* Of the last turn up to its end, whatever checkpoints lie within that. */
	uint64_t turn_start;
	uint32_t turn_thread;
	uint32_t syscalls;
};

struct event_log {
	VECTOR(struct event_block) blocks;
	size_t after_hole; /* One more than the index of a block that follows missing ones, or 0. */
	/* The rest is for adding. The ends of OPEN are those of the log. */
	struct event_block open;
	struct writer content;
	size_t full_size;
	size_t written_size; /* How much of CONTENT is the data of writes. */
	int64_t sealed_at;
	struct event_context context;
	thread_position_vector threads;
	uint64_t counted_until; /* The running thread's number in THREADS is that at this time. */
};

struct result_block {
	size_t block;
	uint64_t first;
	uint64_t count;
};

struct result_log {
	VECTOR(struct result_block) blocks;
	struct result_block open; /* What is in CONTENT. */
	byte_vector content;
	/* The last results in CONTENT, and then those that wait to join it. */
	uint64_t recent[MAX_RESULT_PERIOD + RESULT_GROUP_SIZE];
	size_t waiting;
	size_t period;
	size_t tolerated_cost; /* Of a sample, before another period is looked for. */
	u64_vector cached;
	uint64_t cached_first;
};

struct cached_pages {
	size_t block;
	uint64_t last_use;
	byte_vector content; /* Empty if it is free. */
};

struct page_store {
	struct hash_map places; /* By id. It is filled when it is first needed. */
	size_t placed_blocks;
	u64_vector blocks;
	struct writer open_ids;
	byte_vector content;
	struct cached_pages cache[CACHED_PAGE_BLOCKS];
	uint64_t clock;
	struct loose_pages loose; /* None of them is in a block too. */
};

struct loaded_checkpoint {
	struct checkpoint checkpoint;
	byte_vector spans; /* What its registers and its auxiliary vector point into. */
	byte_vector auxv;  /* That of a base by folding, which the earlier base had. */
};

struct checkpoint_entry {
	size_t block; /* OPEN_BLOCK for a base by folding, which is only in LOADED. */
	struct log_position position;
	uint32_t sequence;
	uint8_t flags;
	bool follows_missing; /* One before it is not in the file. */
	struct loaded_checkpoint *loaded;
};

struct checkpoint_list {
	VECTOR(struct checkpoint_entry) entries;
	checkpoint_page_vector merged; /* All pages as of the last of the first MERGED_COUNT. */
	size_t merged_count;
};

struct file_entry {
	char *path;
	uint64_t size;
	bool is_whole;
	struct hash_map pages; /* Their ids, by page number. */
	uint64_t last_mapped;  /* One more than the last event offset at which it was, or 0. */
};

struct loss_entry {
	uint64_t event_offset;
	struct logged_loss loss;
};

struct notes {
	VECTOR(struct file_entry) files;
	VECTOR(struct loss_entry) losses;
	struct hash_map births; /* By thread: one more than the event offset at which it appears. */
	struct writer content;
	uint32_t block_count;
	uint64_t needed_count;     /* Of blocks, going by the heads in the file. */
	size_t first_unused_block; /* The first with a number of BLOCK_COUNT or more, or 0. */
};

struct kept_copy {
	uint32_t file;
	int fd;
	char *path;
	bool is_linked;
};

struct kept_files {
	VECTOR(struct kept_copy) copies;
	char *directory;
	pid_t owner;
};

struct schedule_cache;

struct values {
	struct block_store store;
	struct log_position end;
	bool is_from_file;
	uint64_t window_size;
	bool has_had_window; /* From then on no block of notes is made or saved. */
	uint64_t refused_blocks;
	struct event_log events;
	struct result_log results;
	struct page_store pages;
	struct checkpoint_list checkpoints;
	struct notes notes;
	struct kept_files kept;
	struct schedule_cache *schedule; /* NULL until it is needed. */
};

/*
 * Each part can seal its open block, and restore a block from its head. Restoring returns
 * BKT_ERROR_BAD_DATA for a block that cannot follow those before it.
 */

/* In event_log.c. */
void events_deinit(struct event_log *log);
MUST_CHECK struct bkt_error *events_seal(struct values *values);
MUST_CHECK struct bkt_error *events_restore(struct values *values, size_t block);

/* These count the open block too, if it has events. */
size_t events_block_count(const struct values *values);
struct event_block events_block(const struct values *values, size_t index);

/* The last block that starts at or before the given place; the first if there is none. */
size_t events_block_at_time(const struct values *values, uint64_t time);
size_t events_block_at_offset(const struct values *values, uint64_t offset);

/* For events that should follow block INDEX, or come before it, and are not in the file. */
__attribute__((returns_nonnull)) struct bkt_error *events_missing(const struct values *values,
								  size_t index);

/* In event_reader.c. A reader at the start of block INDEX, with the THREADS that exist there. */
MUST_CHECK struct bkt_error *event_reader_create_at_block(struct values *values, size_t index,
							  thread_position_vector *threads,
							  struct event_reader **ret);

/* In results.c. */
void results_deinit(struct result_log *log);
MUST_CHECK struct bkt_error *results_seal(struct values *values);
MUST_CHECK struct bkt_error *results_restore(struct values *values, size_t block);

/* In pages.c. */
void pages_deinit(struct page_store *pages);
MUST_CHECK struct bkt_error *pages_seal(struct values *values);
MUST_CHECK struct bkt_error *pages_restore(struct values *values, size_t block);

/* In checkpoints.c. */
void checkpoints_deinit(struct checkpoint_list *list);
MUST_CHECK struct bkt_error *checkpoints_restore(struct values *values, size_t block);
void checkpoints_drop_last(struct values *values);
bool checkpoint_is_base(const struct values *values, size_t index);
MUST_CHECK struct bkt_error *checkpoints_fold_first(struct values *values);

/* If the first is a base by folding, adds a block for it to TO. */
MUST_CHECK struct bkt_error *checkpoints_write_folded(struct values *values,
						      struct block_store *to);

/* Whether a checkpoint and the notes show that only one thread exists during BLOCK. */
bool checkpoints_find_lone_thread(struct values *values, struct event_block block,
				  struct thread_position *ret);

/* In notes.c. */
void notes_deinit(struct notes *notes);
MUST_CHECK struct bkt_error *notes_seal(struct values *values);
MUST_CHECK struct bkt_error *notes_restore(struct values *values, size_t block);
MUST_CHECK struct bkt_error *notes_add_birth(struct values *values, uint32_t thread,
					     uint64_t event_offset);
MUST_CHECK struct bkt_error *notes_add_loss(struct values *values, struct log_position position,
					    const char *reason);
void notes_see_region(struct values *values, const struct memory_region *region,
		      uint64_t event_offset);
MUST_CHECK struct bkt_error *notes_drop_before(struct values *values,
					       const struct checkpoint *base);
MUST_CHECK struct bkt_error *notes_copy(const struct values *from, struct values *to);

/* The numbers of FILE's stored pages, in order. */
MUST_CHECK struct bkt_error *notes_list_file_pages(const struct file_entry *file, u64_vector *ret);

/* In kept_files.c. */
void kept_files_deinit(struct kept_files *kept);

/* In schedule.c. */
void schedule_destroy(struct schedule_cache *cache);

/* Lowers *LIMIT to the time at which THREAD first runs an instruction from NUMBER on. */
MUST_CHECK struct bkt_error *schedule_limit(struct values *values, uint32_t thread, uint64_t number,
					    uint64_t *limit);

/* In store.c. Seals all open blocks. */
MUST_CHECK struct bkt_error *values_seal(struct values *values);

/* BKT_ERROR_INVALID for values from a file, whose log cannot grow. */
MUST_CHECK struct bkt_error *values_check_growing(const struct values *values);

/* Where THREAD is, or belongs. */
static inline size_t thread_index(const thread_position_vector *threads, uint32_t thread)
{
	return vector_partition(each, threads, each->thread < thread);
}

static inline struct thread_position *find_thread(const thread_position_vector *threads,
						  uint32_t thread)
{
	size_t index = thread_index(threads, thread);

	if (index == threads->count || threads->items[index].thread != thread)
		return NULL;
	return &threads->items[index];
}

#endif
