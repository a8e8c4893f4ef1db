/* Who made this processor. Makers differ in what the architecture leaves undefined. */
#ifndef BACKTRAIL_PROCESS_PROCESSOR_H
#define BACKTRAIL_PROCESS_PROCESSOR_H

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "replay/base/vector.h"

#define FACT_PROCESSOR "processor"

struct processor_vendor {
	char text[sizeof("GenuineIntel")];
};

/* Appends the lines of /proc/cpuinfo that tell one model from another, each once. */
MUST_CHECK struct bkt_error *processor_describe(byte_vector *ret);

/* Empty on other hosts than x86-64. */
static inline struct processor_vendor processor_vendor(void)
{
	struct processor_vendor vendor = { "" };
#ifdef __x86_64__
	unsigned highest_leaf;
	unsigned words[3];

	__cpuid(0, highest_leaf, words[0], words[2], words[1]);
	memcpy(vendor.text, words, sizeof(words));
#endif
	return vendor;
}

#endif
