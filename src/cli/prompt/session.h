/* Runs lines of commands against a target, and keeps what they remember between them. */
#ifndef BACKTRAIL_CLI_PROMPT_SESSION_H
#define BACKTRAIL_CLI_PROMPT_SESSION_H

#include "replay/image/isa/disassemble.h"
#include "replay/image/readable/skip.h"
#include "src/cli/base/output.h"
#include "src/cli/prompt/command.h"
#include "src/cli/prompt/program.h"
#include "src/cli/prompt/source_check.h"
#include "src/cli/prompt/terminal.h"
#include "src/target/dataflow/x86/place.h"
#include "src/target/state/stack.h"

enum session_kind {
	SESSION_BATCH,
	SESSION_INTERACTIVE,
	SESSION_MONITOR, /* For the GDB server: only commands marked IN_MONITOR. */
};

enum pending_mode {
	PENDING_OFF,
	PENDING_ON,
	PENDING_AUTO,
};

/* For the sizes, 0 is unlimited. */
struct preferences {
	uint64_t insn_history_size;
	uint64_t call_history_size;
	uint64_t syscall_history_size;
	uint64_t list_size;
	bool runs_in_reverse;
	bool intel_syntax;
	bool short_names;
	bool shows_inlined_calls;
	bool folds_repeats;
	bool confirm;
	bool fixed_addresses;
	enum pending_mode pending;
};

enum history_kind {
	INSN_HISTORY,
	CALL_HISTORY,
	CALL_OVERVIEW,   /* Ranges are in function numbers, but pages in instruction numbers. */
	SYSCALL_HISTORY, /* It has the numbers of instructions. */
	TURN_HISTORY,    /* Its numbers are times. */
};

/*
 * The page that a history last showed, from BEGIN up to END. It is void once the history has
 * changed.
 */
struct shown_page {
	uint32_t thread;
	enum history_kind kind;
	uint64_t history_end;
	uint64_t generation;
	uint64_t begin;
	uint64_t end;
};

struct listing {
	char *file; /* NULL until there is a current file. */
	char *path;
	struct binary binary;
	uint32_t first; /* The lines last shown. */
	uint32_t last;
	uint32_t center; /* If not 0, `list` shows the lines around this one. */
};

struct examination {
	char format;
	char unit;
	uint64_t count;
	uint64_t next_address;
	bool has_address;
};

/* The last `record find`. Hits FIRST_INDEX up to END_INDEX were shown last. */
struct finding {
	struct shown_page shown; /* BEGIN and END are the numbers of the first and last of those. */
	code_range_vector ranges;
	uint64_t total;
	uint64_t first_index;
	uint64_t end_index;
};

/* What `record writes` or `record last` last looked at, and the times of the last page. */
struct followed {
	struct place place; /* Its size is below, since memory can be long. */
	uint64_t size;
	uint64_t start;
	uint64_t end;
};

struct bookmark {
	uint32_t number;
	uint32_t thread;
	uint64_t insn;
	uint64_t address;
	/* These tell its history from a later one, in which INSN would mean something else. */
	struct timespec recording_time;
	uint64_t generation;
};

struct session {
	enum session_kind kind;
	bool client_replays; /* Under `monitor`: see server_client_replays(). */
	struct target *target;
	struct output *output; /* It may be replaced between commands. */
	/* Reads the answer to QUESTION, or gives NULL. NULL if there is nobody to ask. */
	char *(*ask)(const char *question);
	struct terminal terminal;
	struct program program;
	struct preferences preferences;
	struct skip_list skips;

	struct command_table commands;
	struct disassembler *disassembler;
	struct source_cache sources;
	unsigned nesting;    /* Of command files, and of commands that run others. */
	char *repeat;        /* What Enter runs, or NULL. */
	const char *hint;    /* A line to follow the running command's error. */
	bool has_watchdog;   /* See watchdog.h. */
	bool chose_overflow; /* The user has set on-overflow. */
	bool skips_unasked;  /* `skip system` is on by default, and nothing has said so yet. */
	bool has_failed;
	bool wants_quit;
	int exit_status;

	size_t frame;             /* The selected one. */
	uint32_t last_breakpoint; /* At which the last move ended, or 0. */
	struct listing listing;
	struct examination examination;
	VECTOR(struct shown_page) shown_pages;
	uint64_t syscall_filter; /* A hash of that of the last syscall-history. */
	struct finding finding;
	struct followed followed;
	VECTOR(struct bookmark) bookmarks;
	uint32_t last_bookmark;
};

/* TARGET and OUTPUT stay the caller's. */
MUST_CHECK struct bkt_error *session_create(enum session_kind kind, command_filler *add_commands,
					    struct target *target, struct output *output,
					    struct session **ret);
void session_destroy(struct session *session);

/* Turns on what makes histories readable: short names, `skip system`, inlined calls and folding. */
MUST_CHECK struct bkt_error *session_make_readable(struct session *session);

/* Runs LINE, and prints its error if it fails. Returns whether it succeeded. */
bool session_execute(struct session *session, const char *line);

/* For commands that run others. */
MUST_CHECK struct bkt_error *session_run(struct session *session, const char *line);
MUST_CHECK struct bkt_error *session_run_file(struct session *session, const char *path);

/* Prints ERROR, which may be NULL, and notes the failure. Returns whether there was none. */
bool session_report(struct session *session, struct bkt_error *error);

/* Whether a person is watching, who wants to be told what is going on. */
bool session_is_chatty(const struct session *session);

/* Asks a question that ends with its choices. UNATTENDED is the answer if nobody is there. */
bool session_query(struct session *session, const char *question, bool by_default, bool unattended);

/* Asks "(y or n)" unless confirmation is off. "No" is an error. */
MUST_CHECK struct bkt_error *session_confirm(struct session *session, const char *question);

/* Sets what Enter does next. LINE may be NULL. */
void session_repeat_as(struct session *session, const char *line);

/* Call when the selected thread has moved, or with ALL_THREADS when the histories changed. */
void session_forget_position(struct session *session, bool all_threads);

/* `list` will show the lines around LINE, whose code is in MAPPING. */
void session_set_current_line(struct session *session, const struct source_line *line,
			      mapping_id mapping);

/* An error with a hint unless there is a recording. */
MUST_CHECK struct bkt_error *session_need_recording(struct session *session);
MUST_CHECK struct bkt_error *session_need_history(struct session *session, struct cursor *ret);

/* Builds STACK up to the selected frame, at which *RET then points. */
MUST_CHECK struct bkt_error *session_frame(struct session *session, struct stack *stack,
					   const struct stack_frame **ret);

/* Those of the selected frame. */
MUST_CHECK struct bkt_error *session_registers(struct session *session, struct registers *ret);

#endif
