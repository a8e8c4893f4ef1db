/* What a program does on the processor itself, found with nothing but ptrace. */
#ifndef BACKTRAIL_TESTS_DIFFERENTIAL_NATIVE_RUN_H
#define BACKTRAIL_TESTS_DIFFERENTIAL_NATIVE_RUN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "replay/base/vector.h"

enum {
	MAX_MEMORY_SIZE = 4 * 4096,
	MAX_XSTATE_SIZE = 16384,
	COMPARED_XSTATE_SIZE = 2688, /* Up to the end of AVX-512. */
	EXIT_BROKEN = 125,
};

struct region {
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct region) region_vector;

/* All that an instruction can change. */
struct machine {
	struct user_regs_struct regs;
	uint8_t xstate[COMPARED_XSTATE_SIZE];
	uint8_t memory[MAX_MEMORY_SIZE]; /* The writable regions, one after the other. */
};

struct native_run {
	region_vector writable;
	/* Before each instruction, from the second to the ud2 that ends the program. */
	VECTOR(struct machine) states;
};

void native_run_init(struct native_run *run, char *program);
void native_run_deinit(struct native_run *run);

/* Adds the mappings of PID that have PERMISSION, and NAME in their names. */
void find_regions(pid_t pid, char permission, const char *name, region_vector *ret);

int open_memory(pid_t pid);
void read_regions(int memory_fd, const region_vector *regions, uint8_t *bytes);
void write_regions(int memory_fd, const region_vector *regions, const uint8_t *bytes);

/* Prints each difference. Returns whether there was none. */
bool machine_equals(const struct machine *native, const struct machine *translated,
		    const region_vector *writable);

/* Both end this program on a failure. */
void must(struct bkt_error *error);
void require(bool condition, const char *what);

#endif
