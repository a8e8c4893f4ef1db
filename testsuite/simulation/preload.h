/* Shared by the parts of the library that is preloaded into a debugger. */
#ifndef BACKTRAIL_SIMULATION_PRELOAD_H
#define BACKTRAIL_SIMULATION_PRELOAD_H

#include <dlfcn.h>

#include "testsuite/simulation/machine.h"

#define EXPORTED __attribute__((visibility("default")))

/* The C library's own NAME. */
#define REAL(name)                                                                                 \
	({                                                                                         \
		static __typeof__(name) *real_;                                                    \
		if (!real_)                                                                        \
			real_ = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                       \
		real_;                                                                             \
	})

struct sim_pace {
	unsigned long slice; /* Instructions between a thread's moves to another CPU. */
	unsigned long burst; /* Instructions between the debugger's chances to read. */
	bool flushes_early;  /* A thread is scheduled out before its stop is reported. */
};

extern struct sim_pace sim_pace;

#endif
