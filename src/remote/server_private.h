/*
 * Shared by the files behind server.h. A handler gets what follows its packet's name, and writes
 * its answer to the server's reply stream, or returns an error.
 */
#ifndef BACKTRAIL_REMOTE_SERVER_PRIVATE_H
#define BACKTRAIL_REMOTE_SERVER_PRIVATE_H

#include "src/remote/inferior.h"
#include "src/remote/protocol/connection.h"
#include "src/remote/server.h"

enum {
	ALL_IDS = -1,
	ANY_ID = 0,
	DEFAULT_BTS_SIZE = 64 * 1024,
};

enum stop_reason {
	REASON_SIGNAL,
	REASON_BREAKPOINT,
	REASON_WATCHPOINT,
	REASON_EXEC,
	REASON_FORK,
	REASON_VFORK,
	REASON_VFORK_DONE,
	REASON_SYSCALL_ENTRY,
	REASON_SYSCALL_RETURN,
	REASON_CREATED,
	REASON_START_OF_TRACE,
	REASON_END_OF_TRACE,
};

struct stop {
	enum stop_reason reason;
	int signal;
	uint64_t address;
	int number; /* Of a child or a system call. */
};

/* In non-stop mode, what the client has yet to acknowledge. */
struct queued_stop {
	int32_t pid;
	uint32_t thread_id;
	char *text;
};

typedef VECTOR(char *) text_vector;

struct signal_set {
	bool has[NSIG];
};

/* What lasts for one connection. */
struct client {
	bool has_multiprocess;
	bool has_breakpoint_reasons;
	bool has_exec_events;
	bool has_fork_events;
	bool has_vfork_events;
	bool has_no_resumed;
	bool wants_thread_events;
	bool is_non_stop;
	bool is_lldb;
	bool lacks_xml; /* It is a GDB that was built without XML support. */
	bool has_read_register;
	uint64_t libraries_hash; /* Of those that LLDB has read. */

	struct thread_pattern general; /* The thread that most packets are about. */
	struct thread_pattern resumed; /* The one that `c` and `s` are about. */
	struct thread_pattern stepped; /* The one that `bs` is about, unless RESUMED names one. */
	size_t listed_threads;

	bool awaits_stop; /* In all-stop mode, it has resumed and is owed a stop reply. */
	bool wants_interrupt;
	VECTOR(struct queued_stop) stops;
	bool is_notified; /* Of the first of those. */

	bool may_call; /* It has saved what it saves before calling a function. */
	unsigned call_depth;
	bool knows_of_no_values;
	uint64_t explained_page; /* The last that it was told is not recorded. */

	struct signal_set passed_signals;
	uint64_t bts_size;
	VECTOR(int) files;
	int32_t file_system_pid;
};

/* How the next program is to be started. */
struct run_settings {
	char *program;
	char *directory;
	bool has_environment;
	text_vector environment;
	bool randomizes;
};

struct server {
	struct server_options options;
	struct observer observer; /* That of the targets. */
	struct record_settings settings;
	bool prefers_values; /* The user has made a full recording. */
	struct run_settings run;
	VECTOR(struct inferior *) inferiors;
	struct inferior *no_inferior;      /* What `monitor` works on before there is a process. */
	struct signal_set program_signals; /* Those that the user lets the program have. */
	bool shows_trace;
	bool is_extended;
	bool wants_exit;
	struct thread_pattern last_stopped;
	struct stop last_stop;
	size_t waits; /* So far. The inferiors take turns at being served first. */
	bool is_waiting;

	struct connection connection;
	struct client client;
	struct message reply;
	bool withholds_reply;
	struct message document; /* What the client is reading piece by piece. */
	const void *document_kind;
};

typedef struct bkt_error *packet_handler(struct server *server, struct request *request);

/* server.c */

/* For questions that name no process: the saved trace, or one that stands for any live process. */
struct inferior *server_default_inferior(const struct server *server);

/* dispatch.c */
void server_dispatch(struct server *server, struct request *request);
PRINTF_LIKE(2) struct bkt_error *reply(struct server *server, const char *format, ...);
struct bkt_error *reply_ok(struct server *server);

/* Sends and clears what has been written to the reply. */
void server_send_reply(struct server *server);

/* Reads "0" or "1", which must end the request, and answers it. */
MUST_CHECK struct bkt_error *handle_switch(struct server *server, struct request *request,
					   bool *value);

/* packets/threads.c */
struct thread_pattern request_thread(struct request *request);
bool pattern_matches(struct thread_pattern pattern, const struct remote_thread *thread);
struct thread_pattern pattern_of(const struct remote_thread *thread);
void write_thread_id(const struct server *server, FILE *stream, int32_t pid, int32_t tid);
struct remote_thread *server_find_thread(const struct server *server,
					 struct thread_pattern pattern);
MUST_CHECK struct bkt_error *server_need_thread(struct server *server, struct remote_thread **ret);

/* The process with that id, or the selected one if PID is ANY_ID. */
MUST_CHECK struct bkt_error *server_need_inferior(struct server *server, int64_t pid,
						  struct inferior **ret);
MUST_CHECK struct bkt_error *server_sync_threads(struct server *server);
packet_handler handle_select_thread, handle_thread_alive, handle_current_thread,
	handle_first_threads, handle_more_threads, handle_thread_local_address, document_threads;

/* packets/processes.c */
void run_settings_deinit(struct run_settings *settings);
packet_handler handle_run, handle_attach, handle_kill, handle_kill_all, handle_detach,
	handle_is_attached, handle_set_variable, handle_unset_variable, handle_reset_environment,
	handle_working_directory, handle_randomization, handle_pass_signals, handle_program_signals;

/* packets/lldb.c */
packet_handler handle_host_info, handle_process_info, handle_rendezvous, handle_memory_region,
	handle_thread_stop;

/* Adds what only LLDB reads to a stop reply. */
MUST_CHECK struct bkt_error *write_lldb_stop(struct server *server, FILE *stream,
					     struct remote_thread *thread, struct stop stop);

/* packets/resume.c */
MUST_CHECK struct bkt_error *thread_perform(struct remote_thread *thread);
MUST_CHECK struct bkt_error *server_interrupt(struct server *server);
packet_handler handle_actions, handle_continue, handle_continue_with_signal, handle_step,
	handle_step_with_signal, handle_interrupt;

/* packets/replay.c */

/* It lets the client hear of a replay, and interrupt it. */
struct observer server_observer(struct server *server);

/* Resumes all threads of a full recording, with ACTION for THREAD. */
MUST_CHECK struct bkt_error *
server_resume_replay(struct server *server, struct remote_thread *thread, struct action action);
packet_handler handle_step_backward, handle_continue_backward;
void replay_note_memory_read(struct server *server, uint64_t address, uint64_t size);

/* These follow the client's calls of functions. The last says whether it has taken the write. */
void call_note_siginfo_read(struct server *server, struct thread_state state);
MUST_CHECK struct bkt_error *call_note_memory_write(struct server *server,
						    struct thread_state state, uint64_t address);
bool call_note_siginfo_write(struct server *server, struct thread_state state,
			     const siginfo_t *info);

/* events.c */

/* Serves the processes until INPUT is ready, or for a short while. */
MUST_CHECK struct bkt_error *server_wait(struct server *server, struct pollfd *input);
MUST_CHECK struct bkt_error *server_stop_all(struct server *server);

/* stop.c */
MUST_CHECK struct bkt_error *describe_stop(struct server *server, FILE *stream,
					   struct remote_thread *thread, struct stop stop);

/* The same, for a stop that is being reported. */
MUST_CHECK struct bkt_error *write_stop(struct server *server, FILE *stream,
					struct remote_thread *thread, struct stop stop);

/* Each tells the client, if there is one: as its awaited reply, or by a notification. */
MUST_CHECK struct bkt_error *report_stop(struct server *server, struct remote_thread *thread,
					 struct stop stop);
MUST_CHECK struct bkt_error *report_thread_exit(struct server *server, struct inferior *inferior,
						int32_t tid);
MUST_CHECK struct bkt_error *report_ending(struct server *server, struct inferior *inferior,
					   const struct target_event *event);
MUST_CHECK struct bkt_error *report_nothing_resumed(struct server *server);

void server_notify(struct server *server);
bool has_queued_stop(const struct server *server, const struct remote_thread *thread);

/* Forgets the stops of process PID, or with ALL_IDS of all, that have not been announced. */
void drop_queued_stops(struct server *server, int64_t pid);
packet_handler handle_status, handle_next_stop;

/* packets/registers.c */
packet_handler handle_read_registers, handle_write_registers, handle_read_register,
	handle_write_register;

/* Adds those that GDB reads at every stop to a stop reply. */
MUST_CHECK struct bkt_error *write_expedited_registers(FILE *stream, struct remote_thread *thread);

/* packets/memory.c */

/* That of the selected thread. If that has ended, any other of its process will do. */
MUST_CHECK struct bkt_error *server_need_state(struct server *server, struct thread_state *ret);
packet_handler handle_read_memory, handle_write_hex, handle_write_binary;

/* packets/breakpoints.c */
packet_handler handle_insert_breakpoint, handle_remove_breakpoint;

/* packets/catch.c */
void server_choose_fork_events(struct server *server);
void server_forget_catches(struct server *server);

/* Makes an inferior of the process that PARENT has forked. */
MUST_CHECK struct bkt_error *server_add_child(struct server *server, struct remote_thread *parent);

/* Whether the client has yet to hear of CHILD, and so cannot mean to resume it. */
bool server_hides_child(const struct server *server, const struct inferior *child);

/* Destroys an inferior that the client has left, if it is a child that never ran under us. */
void server_drop_unused_child(struct server *server, struct inferior *child);
packet_handler handle_catch_syscalls;

/* packets/transfer.c. A document's function gets the annex, and writes to the server's document. */
packet_handler handle_transfer;

/* packets/files.c */
void server_close_files(struct server *server);
packet_handler handle_file;

/* packets/btrace.c */
MUST_CHECK struct bkt_error *
inferior_start_recording(struct server *server, struct inferior *inferior, bool records_values);

/* The thread's history, brought up to date. */
MUST_CHECK struct bkt_error *remote_thread_history(struct remote_thread *thread,
						   struct history **ret);

/* The numbers that a full read would give now. */
MUST_CHECK struct bkt_error *remote_thread_view(struct remote_thread *thread, uint64_t *first,
						uint64_t *end);
packet_handler handle_btrace, handle_btrace_size, document_btrace, document_btrace_configuration;

/* packets/monitor.c */
packet_handler handle_monitor;

#endif
