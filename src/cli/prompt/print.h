/* Addresses, instructions, frames and marks, in GDB's layout. */
#ifndef BACKTRAIL_CLI_PROMPT_PRINT_H
#define BACKTRAIL_CLI_PROMPT_PRINT_H

#include "src/cli/prompt/arguments.h"
#include "src/target/dataflow/site.h"

struct insn_layout {
	bool pads_address;
	bool hides_function; /* <+4> for <main+4>. */
	bool shows_bytes;
};

/* For /f, /r and /b. */
struct insn_layout insn_layout_of(struct modifiers modifiers);

/* Text of our own, which may have several lines, and a newline. */
void print_lines(struct session *session, const char *text);

/* With as many digits as the architecture's addresses have. */
void print_padded_address(struct session *session, uint64_t address);
int padded_address_width(const struct session *session);

/* Short or in full, as the user has chosen. */
const char *shown_function_name(const struct session *session, function_id id);
const char *shown_frame_name(const struct session *session, const struct stack_frame *frame);

/* " <main+4>", or nothing if there is no symbol. */
void print_symbol(struct session *session, struct code_location place);

/* The address and its symbol. */
void print_place(struct session *session, struct code_location place);

/* A line from the address on. Returns the size of the instruction. */
size_t print_insn(struct session *session, struct insn_layout layout, struct code_location place,
		  enum isa isa, const uint8_t *code, size_t size);

/* "FILE:LINE". */
void print_file_line(struct session *session, const struct source_line *line);

/* Prints "FILE:LINE<tab>TEXT" if PLACE starts a line other than LAST, which it updates. */
void print_line_if_new(struct session *session, struct code_location place,
		       struct source_line *last);

/* In brackets, without a newline. */
void print_mark(struct session *session, const struct mark *mark);

struct thread_id_text {
	char text[sizeof("Thread -2147483648.-2147483648")];
};

struct thread_id_text thread_id_text(const struct thread_info *thread);

/* "[Inferior 1 (process PID) WHAT]". */
void print_process_event(struct session *session, const char *what);

/* "leaf at demo.c:4"; and for code that is not the program's own, "memset, called from ...". */
void print_source_place(struct output *output, const struct source_place *place);
void print_source_site(struct output *output, const struct source_site *site);

/* One line: "0x... in leaf () at demo.c:4". */
void print_frame(struct session *session, const struct stack_frame *frame);
void print_numbered_frame(struct session *session, size_t number, const struct stack_frame *frame);

/* For a stack that has followed_bad_pointer: who did, and what lay there before. */
void print_bad_pointer(struct session *session, const struct stack *stack);

/* Frames FIRST on, and why there are no more. */
MUST_CHECK struct bkt_error *print_stack(struct session *session, const struct stack *stack,
					 size_t first);

enum frame_detail {
	FRAME_LINE_ONLY,
	FRAME_AND_LINE,
	NUMBERED_FRAME_AND_LINE,
};

/* Prints the selected frame, and makes its line the current one. */
MUST_CHECK struct bkt_error *print_selected_frame(struct session *session,
						  enum frame_detail detail);

/* After a command that may have left OLD_THREAD: says so if it has, and prints the frame. */
MUST_CHECK struct bkt_error *print_thread_and_frame(struct session *session, uint32_t old_thread);

#endif
