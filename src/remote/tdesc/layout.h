/* The registers that we describe to GDB, and where the kernel keeps each. */
#ifndef BACKTRAIL_REMOTE_TDESC_LAYOUT_H
#define BACKTRAIL_REMOTE_TDESC_LAYOUT_H

#include "replay/image/isa/arch.h"
#include "src/remote/protocol/packet.h"

enum {
	MAX_REGISTER_NAME = 16,
	MAX_REGISTER_SIZE = 64,
	MAX_LAYOUT_REGISTERS = 192,
	MAX_SET_SIZE = 16 * 1024,
};

struct register_info {
	char name[MAX_REGISTER_NAME];
	unsigned size; /* In bytes, as GDB sees it. */
	const char *type;
	const char *group; /* Or NULL. */

	unsigned set; /* Such as NT_PRSTATUS. */
	unsigned offset;
	unsigned stored_size; /* If the set holds fewer bytes than SIZE. */
	/* Both or neither: for a register that the set holds in another form. */
	void (*decode)(const uint8_t *set, uint8_t *value);
	void (*encode)(uint8_t *set, const uint8_t *value);
};

struct layout {
	struct message description; /* target.xml */
	struct register_info registers[MAX_LAYOUT_REGISTERS];
	size_t count;
	size_t default_count; /* The first so many are what GDB assumes without a description. */
	bool in_feature;
	/* Makes a changed set ready for the kernel. It may be NULL. */
	void (*prepare_set)(unsigned set, uint8_t *bytes);
};

/* With IS_LIVE, all that this machine has; else only what GDB insists on. */
MUST_CHECK struct bkt_error *layout_init(struct layout *layout, enum isa isa, bool is_live);

/* All that the x86-64 machine had whose NT_X86_XSTATE set that is. SIZE may be 0. */
MUST_CHECK struct bkt_error *layout_init_recorded(struct layout *layout, const uint8_t *xstate,
						  size_t size);
void layout_deinit(struct layout *layout);

/* For the architectures' files. */

struct flag_info {
	const char *name;
	unsigned bit;
};

/* A way to see a vector register: as COUNT values of TYPE. */
struct lane_info {
	const char *name;
	const char *type;
	unsigned count;
};

void layout_begin(struct layout *layout, const char *architecture);
void layout_feature(struct layout *layout, const char *name);

/* Both lists end with an entry that has no name. */
void layout_flags(struct layout *layout, const char *type, const struct flag_info *flags);
void layout_lanes(struct layout *layout, const char *type, const struct lane_info *lanes);

void layout_add(struct layout *layout, struct register_info info);

/* COUNT registers like INFO, STRIDE bytes apart. In its name, '#' counts up from FIRST. */
void layout_add_series(struct layout *layout, struct register_info info, unsigned first,
		       unsigned count, unsigned stride);

void layout_describe_x86_64(struct layout *layout, bool is_live);
void layout_describe_recorded_x86_64(struct layout *layout, const uint8_t *xstate, size_t size);
void layout_describe_x86_32(struct layout *layout);
void layout_describe_aarch64(struct layout *layout, bool is_live);
void layout_describe_arm(struct layout *layout);

#endif
