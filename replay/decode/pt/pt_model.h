/* The processor that recorded a trace, which decides the errata that libipt works around. */
#ifndef BACKTRAIL_DECODE_PT_PT_MODEL_H
#define BACKTRAIL_DECODE_PT_PT_MODEL_H

#include <stdint.h>

/* Family 0 is not known. */
struct pt_model {
	uint16_t family;
	uint8_t model;
	uint8_t stepping;
};

/* SIGNATURE is what CPUID leaf 1 gives in EAX. */
struct pt_model pt_model_of_signature(uint32_t signature);

#endif
