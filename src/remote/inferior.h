/* A process or a saved trace as GDB sees it: an inferior with threads. */
#ifndef BACKTRAIL_REMOTE_INFERIOR_H
#define BACKTRAIL_REMOTE_INFERIOR_H

#include "src/remote/tdesc/layout.h"
#include "src/target/target.h"

enum action_kind {
	ACTION_NONE,
	ACTION_CONTINUE,
	ACTION_STEP,
	ACTION_STOP,
};

/* What the client wants of a thread. */
struct action {
	enum action_kind kind;
	int signal;           /* To deliver; for ACTION_STOP, to report. */
	uint64_t range_start; /* ACTION_STEP goes on while the PC is in this range. */
	uint64_t range_end;
};

/* A source records a whole process, but the client turns tracing on and off thread by thread. */
enum trace_claim {
	CLAIM_NONE,
	CLAIM_ON,
	CLAIM_OFF,
};

/* The part of a history that the client holds. */
struct shown_history {
	bool is_known;
	uint64_t generation;
	uint64_t first;
	uint64_t end;
	uint64_t pc; /* What it expects at number END. */
	bool is_window;
};

struct thread_trace {
	enum trace_claim claim;
	uint64_t buffer_size;
	uint64_t floor; /* The client wants nothing older, as long as the generation is this: */
	uint64_t floor_generation;
	struct shown_history shown;
	uint64_t resend_from;  /* If not 0, the next full read starts there. */
	uint64_t window_first; /* If not 0, the user has chosen what to show. */
	uint64_t window_last;
};

struct remote_thread {
	struct inferior *inferior;
	uint32_t id;
	int32_t tid;
	struct action action;
	int last_signal; /* That it was last reported with, if that was the program's own. */
	struct thread_trace trace;
};

enum site_kind {
	SITE_SOFTWARE,
	SITE_HARDWARE,
	SITE_WRITE,
	SITE_READ,
	SITE_ACCESS,
};

/* A breakpoint or watchpoint of the client's. The kinds have the protocol's numbers. */
struct client_site {
	enum site_kind kind;
	uint64_t address;
	uint64_t size;
};

struct inferior {
	struct target target;
	int32_t pid;
	struct layout layout;
	VECTOR(struct remote_thread *) threads;
	VECTOR(struct client_site) sites;
	struct hash_map code_pages; /* Of a saved trace: code that ran and is in no file. */
	bool is_resumed;
	bool has_ended; /* The client knows, or will from a queued stop reply. */
};

MUST_CHECK struct bkt_error *inferior_create(const struct observer *observer,
					     struct inferior **ret);
void inferior_destroy(struct inferior *inferior);

/* NULL for a saved trace, and for a process that is gone. */
struct live *inferior_live(const struct inferior *inferior);
struct live_thread *remote_thread_live(const struct remote_thread *thread);
bool remote_thread_is_running(const struct remote_thread *thread);

MUST_CHECK struct bkt_error *inferior_add_thread(struct inferior *inferior, uint32_t id,
						 int32_t tid);
struct remote_thread *inferior_find_thread(const struct inferior *inferior, uint32_t id);

/* Matches the list with the process's. Pointers to threads that are gone become invalid. */
MUST_CHECK struct bkt_error *inferior_sync_threads(struct inferior *inferior);

/* Returns how many bytes could be read. */
size_t inferior_read_memory(struct inferior *inferior, uint64_t address, void *buffer, size_t size);

/* The general registers of a stopped thread. */
MUST_CHECK struct bkt_error *remote_thread_registers(struct remote_thread *thread,
						     struct registers *ret);

#endif
