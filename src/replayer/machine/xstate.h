/* The x87 and vector registers, apart from how any one processor lays them out. */
#ifndef BACKTRAIL_REPLAYER_MACHINE_XSTATE_H
#define BACKTRAIL_REPLAYER_MACHINE_XSTATE_H

#include "replay/base/vector.h"
#include "replay/values/event.h"

enum {
	X87_REGISTERS = 8,
	LOW_VECTORS = 16,
	OPMASKS = 8,
	XMM_SIZE = 16,
	ZMM_SIZE = 64,
	MAX_XSTATE_SIZE = 64 * 1024,
};

/* It holds only what the program can tell: no address of an x87 instruction, and no padding. */
struct vector_registers {
	struct {
		uint16_t control;
		uint16_t status;
		uint8_t tags;
		uint8_t unused[19];
		uint32_t mxcsr;
		uint32_t mxcsr_mask;
		uint8_t st[X87_REGISTERS][XMM_SIZE];
	} x87;
	uint8_t xmm[LOW_VECTORS][XMM_SIZE];
	uint8_t ymm_high[LOW_VECTORS][XMM_SIZE];
	uint64_t opmasks[OPMASKS];
	uint8_t zmm_high[LOW_VECTORS][2 * XMM_SIZE];
	uint8_t upper_zmm[LOW_VECTORS][ZMM_SIZE];
	uint64_t pkru; /* It is never loaded, since pages have no keys here. */
};

/* Of the processor that recorded them. */
struct xstate_format {
	uint64_t features;
	uint32_t size;
};

void vector_registers_init(struct vector_registers *registers);

/* From the kernel's NT_X86_XSTATE set. BKT_ERROR_BAD_DATA if that has registers that we have not.
 */
MUST_CHECK struct bkt_error *xstate_import(struct byte_span xstate, struct xstate_format *format,
					   struct vector_registers *ret);
MUST_CHECK struct bkt_error *xstate_export(const struct vector_registers *registers,
					   struct xstate_format format, byte_vector *ret);

/* Those that the replay process saves and restores. 0 if it has only fxsave for that. */
uint64_t xstate_host_features(void);

/* AREA is for this processor's xrstor. BKT_ERROR_BAD_DATA if it lacks registers that are in use. */
MUST_CHECK struct bkt_error *xstate_to_host(const struct vector_registers *registers,
					    uint8_t *area);
void xstate_from_host(const uint8_t *area, struct vector_registers *registers);

/* What differs, or NULL. */
const char *vector_registers_differ(const struct vector_registers *left,
				    const struct vector_registers *right);

void vector_registers_read(const struct vector_registers *registers, unsigned number,
			   uint8_t ret[ZMM_SIZE]);

#endif
