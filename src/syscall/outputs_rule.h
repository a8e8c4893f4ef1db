/* How a row of the table says what a call writes. Arguments are counted from 0. */
#ifndef BACKTRAIL_SYSCALL_OUTPUTS_RULE_H
#define BACKTRAIL_SYSCALL_OUTPUTS_RULE_H

#include "src/syscall/outputs.h"

enum {
	MAX_RULE_OUTPUTS = 4
};

enum output_kind {
	OUTPUT_NONE,
	/* All of it is written. */
	OUTPUT_FILLED,
	/* The result says how many elements are written. */
	OUTPUT_RETURNED,
	/* Any of its bytes may be read, written, or not even exist. */
	OUTPUT_UPDATED,
	/* An array of struct iovec, over whose buffers the result's bytes are spread. */
	OUTPUT_IOVECS,
	OUTPUT_MSGHDR,
	OUTPUT_MMSGHDRS,
};

/* A call that fails halfway may have written any of its outputs, whatever this says. */
enum output_condition {
	IF_SUCCESSFUL,
	IF_POSITIVE,
	IF_INTERRUPTED,
	WHATEVER_THE_RESULT,
};

/* Where the number of elements comes from. */
enum count_source {
	COUNT_ONE,
	COUNT_LONG_ARG,
	COUNT_INT_ARG,
	COUNT_INT_AT,
	COUNT_ADDRESS_LENGTH_AT,
	COUNT_INT_FIELD,
	COUNT_WORDS_FOR_BITS,
	COUNT_PAGES_IN_ARG,
	COUNT_ONE_IF_SET,
};

#define LONG_ARG(arg) .count_source = COUNT_LONG_ARG, .count_place = (arg)
#define INT_ARG(arg) .count_source = COUNT_INT_ARG, .count_place = (arg)
/* The argument points to the count. */
#define INT_AT(arg) .count_source = COUNT_INT_AT, .count_place = (arg)
#define ADDRESS_LENGTH_AT(arg) .count_source = COUNT_ADDRESS_LENGTH_AT, .count_place = (arg)
/* The count is in the structure that the output's own argument points to. */
#define INT_FIELD(offset) .count_source = COUNT_INT_FIELD, .count_place = (offset)
#define WORDS_FOR_BITS(arg) .count_source = COUNT_WORDS_FOR_BITS, .count_place = (arg)
#define PAGES_IN_ARG(arg) .count_source = COUNT_PAGES_IN_ARG, .count_place = (arg)
#define ONE_IF_SET(arg) .count_source = COUNT_ONE_IF_SET, .count_place = (arg)

/* A header and an array of elements. A null pointer is never an output. */
struct output_rule {
	uint8_t kind;      /* enum output_kind */
	uint8_t condition; /* enum output_condition */
	uint8_t argument;  /* The one that points to it. */
	/* The argument points to a structure with the pointer in it. Only for HANDLING_QUICK. */
	bool is_indirect;
	uint8_t pointer_offset;
	uint8_t count_source; /* enum count_source */
	uint8_t count_place;
	bool is_file_data;     /* The descriptor could have O_DIRECT. */
	bool may_be_read_only; /* The call then does not fail. */
	uint8_t header_size;
	uint16_t element_size;
};

#define OUTPUT(how, when, arg, type, ...)                                                          \
	{                                                                                          \
		.kind = (how), .condition = (when), .argument = (arg),                             \
		.element_size = sizeof(type), __VA_ARGS__                                          \
	}

#define FILLS(arg, type) OUTPUT(OUTPUT_FILLED, IF_SUCCESSFUL, arg, type)
#define FILLS_IF_POSITIVE(arg, type) OUTPUT(OUTPUT_FILLED, IF_POSITIVE, arg, type)
#define RETURNS(arg, type, limit) OUTPUT(OUTPUT_RETURNED, IF_SUCCESSFUL, arg, type, limit)
#define RETURNS_AFTER(arg, header, type, limit)                                                    \
	OUTPUT(OUTPUT_RETURNED, IF_SUCCESSFUL, arg, type, limit, .header_size = sizeof(header))
#define UPDATES(arg, type) OUTPUT(OUTPUT_UPDATED, IF_SUCCESSFUL, arg, type)
#define UPDATES_ARRAY(arg, type, count) OUTPUT(OUTPUT_UPDATED, IF_SUCCESSFUL, arg, type, count)
#define UPDATES_IF_INTERRUPTED(arg, type) OUTPUT(OUTPUT_UPDATED, IF_INTERRUPTED, arg, type)
#define UPDATES_THROUGH(arg, offset, type, ...)                                                    \
	OUTPUT(OUTPUT_UPDATED, IF_SUCCESSFUL, arg, type, .is_indirect = true,                      \
	       .pointer_offset = (offset), __VA_ARGS__)

/* These three also hold for a call that fails. */
#define MAY_WRITE(arg, type) OUTPUT(OUTPUT_UPDATED, WHATEVER_THE_RESULT, arg, type)
#define MAY_WRITE_ARRAY(arg, type, count)                                                          \
	OUTPUT(OUTPUT_UPDATED, WHATEVER_THE_RESULT, arg, type, count)
#define MAY_WRITE_AFTER(arg, header, type, count)                                                  \
	OUTPUT(OUTPUT_UPDATED, WHATEVER_THE_RESULT, arg, type, count, .header_size = sizeof(header))

#define READS(arg, limit)                                                                          \
	OUTPUT(OUTPUT_RETURNED, IF_POSITIVE, arg, char, LONG_ARG(limit), .is_file_data = true)
#define SCATTERS(arg, count)                                                                       \
	OUTPUT(OUTPUT_IOVECS, IF_POSITIVE, arg, struct iovec, INT_ARG(count), .is_file_data = true)
#define RECEIVES_MESSAGE(arg) OUTPUT(OUTPUT_MSGHDR, IF_SUCCESSFUL, arg, struct msghdr)
#define RECEIVES_MESSAGES(arg, count)                                                              \
	OUTPUT(OUTPUT_MMSGHDRS, IF_POSITIVE, arg, struct mmsghdr, INT_ARG(count))
#define PEER_ADDRESS(arg, length)                                                                  \
	UPDATES_ARRAY(arg, char, ADDRESS_LENGTH_AT(length)),                                       \
		UPDATES_ARRAY(length, socklen_t, ONE_IF_SET(arg))
#define TIME_LEFT(arg, type)                                                                       \
	OUTPUT(OUTPUT_UPDATED, WHATEVER_THE_RESULT, arg, type, .may_be_read_only = true)
#define DESCRIPTOR_SETS                                                                            \
	UPDATES_ARRAY(1, long, WORDS_FOR_BITS(0)), UPDATES_ARRAY(2, long, WORDS_FOR_BITS(0)),      \
		UPDATES_ARRAY(3, long, WORDS_FOR_BITS(0))

/* What chooses among the rules of a call that does several jobs. */
enum rule_choice {
	ON_NOTHING,
	ON_ARCH_PRCTL_OPTION,
	ON_CLONE_FLAGS,
	ON_CLONE3_FLAGS,
	ON_FCNTL_COMMAND,
	ON_FUTEX_OPERATION,
	ON_GETSOCKOPT_OPTION,
	ON_IOCTL_REQUEST,
	ON_KEYCTL_OPERATION,
	ON_MSGCTL_COMMAND,
	ON_PRCTL_OPTION,
	ON_RECEIVE_FLAGS,
	ON_SECCOMP_OPERATION,
	ON_SEMCTL_COMMAND,
	ON_SETSOCKOPT_OPTION,
	ON_SHMCTL_COMMAND,
	ON_SYSLOG_ACTION,
};

/* All zeros is the rule for a call that we do not know. */
struct syscall_rule {
	bool is_known;
	uint8_t handling; /* enum syscall_handling */
	uint8_t choice;   /* enum rule_choice */
	bool sends;       /* The result counts bytes that it took from argument 1. */
	struct output_rule outputs[MAX_RULE_OUTPUTS];
};

/* One of the six words below, and then the outputs. */
#define RULE(manner, ...)                                                                          \
	{                                                                                          \
		MANNER_##manner, .outputs = { __VA_ARGS__ }                                        \
	}
#define MANNER_QUICK .is_known = true, .handling = HANDLING_QUICK
#define MANNER_BLOCKING .is_known = true, .handling = HANDLING_BLOCKING
#define MANNER_SENDING MANNER_BLOCKING, .sends = true
#define MANNER_IN_PLACE .is_known = true, .handling = HANDLING_IN_PLACE
#define MANNER_UNKNOWN .is_known = false
#define MANNER_DEPENDS(what) .choice = (what)

/* A row in the table of a call such as fcntl(). */
struct command_rule {
	uint32_t command;
	struct syscall_rule rule;
};

#define COMMAND(command, ...)                                                                      \
	{                                                                                          \
		(command), RULE(__VA_ARGS__)                                                       \
	}

#define FIND_COMMAND(table, command)                                                               \
	syscall_find_command((table), sizeof(table) / sizeof((table)[0]), (command))

/* None of these returns NULL. Only the first looks no further than the number. */
const struct syscall_rule *syscall_row(long number);
const struct syscall_rule *syscall_choose_rule(enum rule_choice choice, const uint64_t *args,
					       struct program_memory *memory);
const struct syscall_rule *syscall_ioctl_rule(uint32_t request);
const struct syscall_rule *syscall_find_command(const struct command_rule *table, size_t count,
						uint32_t command);

#endif
