/* Where a value lies: in some bytes of a register, or of memory. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_X86_PLACE_H
#define BACKTRAIL_TARGET_DATAFLOW_X86_PLACE_H

#include "replay/image/isa/arch.h"

enum {
	PLACE_NAME_SIZE = 32,
};

/* In struct registers. */
enum register_index {
	INDEX_RAX,
	INDEX_RBX,
	INDEX_RCX,
	INDEX_RDX,
	INDEX_RSI,
	INDEX_RDI,
	INDEX_RBP,
	INDEX_RSP,
	INDEX_R8,
	INDEX_R11 = INDEX_R8 + 3,
	INDEX_RIP = INDEX_R8 + 8,
	INDEX_FLAGS,
	INDEX_FS_BASE = 24,
	INDEX_GS_BASE,
};

enum place_kind {
	PLACE_NONE,
	PLACE_REGISTER, /* INDEX is that in struct registers. */
	PLACE_VECTOR,   /* INDEX is the N of xmmN, ymmN and zmmN. */
	PLACE_MEMORY,
};

/* SIZE bytes: at ADDRESS, or from byte OFFSET on in a register. */
struct place {
	enum place_kind kind;
	uint8_t index;
	uint8_t offset;
	uint8_t size;
	uint64_t address;
};

static inline struct place place_in_memory(uint64_t address, uint8_t size)
{
	return (struct place){ PLACE_MEMORY, .size = size, .address = address };
}

static inline struct place place_in_register(uint8_t index)
{
	return (struct place){ PLACE_REGISTER, index, .size = sizeof(uint64_t) };
}

static inline bool place_is_stack_pointer(struct place place)
{
	return place.kind == PLACE_REGISTER && place.index == INDEX_RSP;
}

/* The address of its first byte, or the offset of that in its register. */
static inline uint64_t place_start(struct place place)
{
	return place.kind == PLACE_MEMORY ? place.address : place.offset;
}

/* SIZE bytes from START on, in the same register or in memory. */
static inline struct place place_part(struct place place, uint64_t start, uint8_t size)
{
	if (place.kind == PLACE_MEMORY)
		return place_in_memory(start, size);
	return (struct place){ place.kind, place.index, start, size };
}

/* "rax", "eax", "ah", "xmm1" and so on, without a dollar sign. */
bool place_of_register(const char *name, struct place *ret);

/* "$eax", "$xmm1+8" or "0x4010". */
const char *place_name(struct place place, char buffer[PLACE_NAME_SIZE]);

#endif
