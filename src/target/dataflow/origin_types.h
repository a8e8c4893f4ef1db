/* The chain of steps that leads from a value back to where it was made. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_ORIGIN_TYPES_H
#define BACKTRAIL_TARGET_DATAFLOW_ORIGIN_TYPES_H

#include "src/target/dataflow/dataflow.h"
#include "src/target/dataflow/x86/place.h"

enum {
	MAX_ORIGIN_SIZE = 8, /* Of a value, in bytes. */
	MAX_ORIGIN_INPUTS = 4,
};

enum origin_step_kind {
	ORIGIN_COPY,    /* FROM is the same value, or the part of it that was extended. */
	ORIGIN_COMPUTE, /* FROM is the only input, or the base of an address. */
	ORIGIN_MAKE,    /* The last step: the chain's END says how. */
};

struct origin_step {
	enum origin_step_kind kind;
	struct instant at;
	/* TO is smaller than the later step's FROM if this wrote only some of those bytes. */
	struct place to;
	struct place from; /* PLACE_NONE for ORIGIN_MAKE. */
	uint64_t value;    /* What TO holds afterwards. */
	bool is_partial;   /* The other bytes were written earlier, and are not followed. */
	/* If FROM or TO is memory: all that the instruction wrote there, as in struct write. */
	uint64_t written_address;
	uint64_t written_size;
};

enum origin_end {
	/* The last step made the value. */
	ORIGIN_CONSTANT,      /* An immediate, a cleared register, or the address of a global. */
	ORIGIN_COMPUTATION,   /* From INPUTS, of which none clearly matters most. */
	ORIGIN_STACK_ADDRESS, /* It is the address of something on the stack. */
	ORIGIN_RETURN_ADDRESS,
	ORIGIN_ALLOCATION, /* The allocator DETAIL returned it; the step is that return. */
	ORIGIN_SYSCALL,    /* SYSCALL, named DETAIL, returned or wrote it. */
	ORIGIN_SIGNAL,     /* The kernel set it for a signal handler. */
	ORIGIN_PROCESSOR,  /* As by rdtsc or cpuid. */
	ORIGIN_OUTSIDE,    /* A debugger or another process wrote it. */
	/* It was in PLACE from the start, or since the last step mapped that. */
	ORIGIN_NEVER_WRITTEN,
	/* These could not go on from PLACE, as THREAD had it at TIME. */
	ORIGIN_LIMIT,   /* There are as many steps as were asked for. */
	ORIGIN_START,   /* It was there when the recording, which began in mid-run, did. */
	ORIGIN_LOSS,    /* DETAIL is the reason. */
	ORIGIN_UNKNOWN, /* DETAIL says why, as for an instruction that is not modelled. */
};

struct origin_input {
	struct place place;
	uint64_t value;
};

struct origin {
	uint64_t value;
	VECTOR(struct origin_step) steps; /* Latest first, one for each instruction. */
	enum origin_end end;
	struct place place;
	uint32_t thread;
	uint64_t time;
	const char *detail; /* Or NULL. It lasts as long as the struct dataflow. */
	uint32_t syscall;
	struct origin_input inputs[MAX_ORIGIN_INPUTS]; /* Just before the last step. */
	size_t input_count;
};

#endif
