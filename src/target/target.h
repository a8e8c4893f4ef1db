/*
 * What a front end debugs: a program that has not started, a live process, or a saved trace, with
 * each thread's history and replay position. A process's histories outlive it.
 *
 * Beside this header, a front end has state/thread_state.h for registers and memory,
 * execution/execution.h for running, move/move.h for stepping by line and frame,
 * raw_breakpoint.h, and program.h.
 */
#ifndef BACKTRAIL_TARGET_TARGET_H
#define BACKTRAIL_TARGET_TARGET_H

#include "replay/format/open.h"
#include "src/process/launch.h"
#include "src/source/settings.h"
#include "src/target/breakpoints/breakpoint.h"
#include "src/target/signal_info.h"
#include "src/target/values/timeline.h"

/* Questions to the front end during a move. Either may be NULL. */
struct run_hooks {
	bool (*interrupted)(void);
	bool (*may_drop_history)(void *context); /* At its limit, with stop_at_limit on. */
	void *context;
};

struct thread_ids {
	uint32_t id;
	int32_t pid;
	int32_t tid;
};

typedef VECTOR(struct thread_ids) thread_ids_vector;

/* It must stay where it was initialised. */
struct target {
	const struct observer *observer;
	struct run_hooks hooks;
	struct record_settings settings;
	struct signal_policy signals[NSIG];
	bool replay_reads_live_memory;
	bool hides_linkage; /* Stacks leave out PLT entries and lazy binding that have jumped on. */
	bool follows_child; /* After a fork, in a move. */
	char *debug_directory; /* For what is loaded from now on; NULL for the system's. */
	char *sysroot;         /* The same; NULL for none. */
	bool fetches_symbols;  /* Of live processes too, from debuginfod. */
	struct breakpoint_table breakpoints;

	struct trace *trace; /* NULL until something is loaded. */
	struct live *live;   /* NULL, or a process that may have ended. */
	bool is_saved;       /* The trace was opened from a file. */

	uint32_t thread;                   /* The selected one, or 0. */
	size_t hidden_inlines;             /* Inlined calls at its PC that it has yet to enter. */
	struct hash_map positions;         /* Of the threads that are replaying, by id. */
	struct hash_map pending_signals;   /* What each thread last stopped with, by id. */
	VECTOR(struct replay) replays;     /* Threads that are resumed in their histories. */
	thread_ids_vector current_threads; /* As last listed. */
	struct final_memory *final_memory; /* NULL until target_use_final_memory(). */

	/* For a full recording, in place of POSITIONS and REPLAYS. */
	struct timeline timeline;
	struct value_replay *value_replay;
	bool passed_signals[NSIG];
};

struct thread_info {
	uint32_t id;
	int32_t pid;
	int32_t tid;
	char name[THREAD_NAME_SIZE];
	bool is_live;
	enum presence presence; /* At the time that a full recording is at. */
};

void target_init(struct target *target, const struct observer *observer);

/* Kills a launched process, and detaches from an attached one. */
void target_deinit(struct target *target);

/* Each of these replaces what was there, with its histories, but only if it succeeds. */
MUST_CHECK struct bkt_error *target_load_program(struct target *target, const char *path);
MUST_CHECK struct bkt_error *target_launch(struct target *target,
					   const struct launch_options *options);
MUST_CHECK struct bkt_error *target_attach(struct target *target, pid_t pid);
MUST_CHECK struct bkt_error *target_open(struct target *target, const char *path,
					 const struct input_options *options);

/* Takes over the process of a TARGET_FORK event. */
void target_adopt_child(struct target *target, struct live *child);

/* Like target_open(), for a trace that is already open. It takes TRACE over. */
void target_show_trace(struct target *target, struct trace *trace);

/* Whether what is loaded can take symbols now. A recording that goes on could not follow calls. */
MUST_CHECK struct bkt_error *target_may_find_files(const struct target *target);

/* If it may: looks again for files, after the image or the two paths above have been told more. */
MUST_CHECK struct bkt_error *target_find_files(struct target *target);

/* Both keep the histories. */
MUST_CHECK struct bkt_error *target_kill(struct target *target);
MUST_CHECK struct bkt_error *target_detach(struct target *target);

bool target_has_process(const struct target *target);
bool target_has_recording(const struct target *target);

/* These three are about a process that was launched or attached to, even if it has ended. */
bool target_has_started(const struct target *target);
bool target_is_attached(const struct target *target);
pid_t target_pid(const struct target *target);

/* The instruction set of the programs that can be run here. */
enum isa target_host_isa(void);

/* Brings the trace's space up to date with the process. Cheap if nothing has run since. */
MUST_CHECK struct bkt_error *target_update_space(struct target *target);

/* Threads: those that exist, and those that have a history. They are listed by rising id. */

size_t target_thread_count(const struct target *target);
uint32_t target_thread_id(const struct target *target, size_t index);
bool target_thread_info(struct target *target, uint32_t id, struct thread_info *ret);

MUST_CHECK struct bkt_error *target_select_thread(struct target *target, uint32_t id);

/* Whether the thread exists in a live process. */
bool target_thread_is_live(const struct target *target, uint32_t id);

/*
 * Only the threads that can be resumed: those of the live process, of the present time in a full
 * recording, or of a saved trace, where ids that are missing or not unique are made up. *RET lasts
 * until the next call.
 */
MUST_CHECK struct bkt_error *target_current_threads(struct target *target,
						    const thread_ids_vector **ret);

/* Recording */

MUST_CHECK struct bkt_error *target_record_start(struct target *target, const char *source);

/* Whether this host has the source that records values. */
bool target_can_record_values(void);

/* `record full`. */
MUST_CHECK struct bkt_error *target_record_values(struct target *target);

/* Whether the recording is a full one. */
bool target_has_values(const struct target *target);

/* Deletes the histories. */
MUST_CHECK struct bkt_error *target_record_stop(struct target *target);

/* Call after changing the settings. */
MUST_CHECK struct bkt_error *target_record_configure(struct target *target);

/* The source in use, or last used; NULL if there is no recording, and for a saved trace. */
const struct source_info *target_record_source(const struct target *target);

/* The size of that source's ring, or 0. */
uint64_t target_record_buffer_size(const struct target *target);

/* Brings the histories of all stopped threads up to date. */
MUST_CHECK struct bkt_error *target_record_fetch(struct target *target);

/* Brings a full recording of a live process up to the present, before it is replayed or saved. */
MUST_CHECK struct bkt_error *target_record_checkpoint(struct target *target);

MUST_CHECK struct bkt_error *target_record_save(struct target *target, const char *path,
						const struct observer *observer);

/* An error, in GDB's words, unless there is a recording. */
MUST_CHECK struct bkt_error *target_need_recording(const struct target *target);

/* A thread's position in its history, which is brought up to date. */
MUST_CHECK struct bkt_error *target_thread_cursor(struct target *target, uint32_t id,
						  struct cursor *ret);

/* The same, for the selected thread. */
MUST_CHECK struct bkt_error *target_cursor(struct target *target, struct cursor *ret);

/* The same, but an empty history is an error. */
MUST_CHECK struct bkt_error *target_need_history(struct target *target, struct cursor *ret);

bool target_is_replaying(const struct target *target);

/*
 * Moves the selected thread to CURSOR. The end position ends its replay. In a full recording all
 * threads move with it, and another one is selected if it does not exist there.
 */
MUST_CHECK struct bkt_error *target_goto(struct target *target, struct cursor cursor);

/* The same for either end of a full recording, where the selected thread may have no number. */
MUST_CHECK struct bkt_error *target_goto_end_of_values(struct target *target,
						       enum direction direction);

/* Returns every thread to the end of its history. */
void target_stop_replaying(struct target *target);

/* State of the selected thread, at its replay position if it has one. */

/* The instruction at CURSOR. Where the history ends in an exit or a gap, the last that is known. */
MUST_CHECK struct bkt_error *target_known_entry(struct cursor *cursor, struct entry *ret);

MUST_CHECK struct bkt_error *target_code_location(struct target *target, struct code_location *ret);
enum isa target_isa(struct target *target);
MUST_CHECK struct bkt_error *target_registers(struct target *target, struct registers *ret);

/* Returns how many bytes could be read: in a past without values, only what cannot change. */
size_t target_read_memory(struct target *target, uint64_t address, void *buffer, size_t size);

/*
 * For a client that decodes a history from memory, as GDB does. From now on a saved trace's memory
 * is the same at every position, and holds all code that ran, in its newest version.
 */
MUST_CHECK struct bkt_error *target_use_final_memory(struct target *target);

/* The lowest address above ADDRESS at which code in the same mapping ran; UINT64_MAX if none. */
uint64_t target_next_recorded_code(struct target *target, uint64_t address);

/* Whether the memory at ADDRESS, which cannot be read, may well have been there. */
bool target_memory_is_unavailable(struct target *target, uint64_t address);

/* The mapping at ADDRESS as seen from code in mapping FROM, which may be unloaded by now. */
mapping_id target_mapping_from(const struct target *target, mapping_id from, uint64_t address);

/* The mapping at ADDRESS as seen from the selected thread. */
mapping_id target_mapping_at(struct target *target, uint64_t address);

/* Whether MAPPING is in the newest address space, whatever the replay position. */
bool target_is_loaded(const struct target *target, mapping_id mapping);

/* The last library that lay at ADDRESS and is not loaded any more, or 0. */
mapping_id target_unloaded_mapping_at(const struct target *target, uint64_t address);

/* Sets hidden_inlines as GDB does: a stop where an inlined call starts shows the caller. */
MUST_CHECK struct bkt_error *target_hide_inlines(struct target *target);

#endif
