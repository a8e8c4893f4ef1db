/* The registers of AArch64, and those of 32-bit Arm for saved traces. */
#include "src/remote/tdesc/layout.h"

#include <elf.h>
#include <sys/auxv.h>

enum {
	X_COUNT = 31,
	X_SIZE = 8,
	AT_SP = X_COUNT * X_SIZE,
	AT_PC = AT_SP + X_SIZE,
	AT_PSTATE = AT_PC + X_SIZE,

	V_COUNT = 32,
	V_SIZE = 16,
	AT_FPSR = V_COUNT * V_SIZE,
	AT_FPCR = AT_FPSR + 4,

	R_COUNT = 13,
	R_SIZE = 4,
};

static const struct flag_info cpsr_flags[] = {
	{ "F", 6 },  { "I", 7 },  { "A", 8 },  { "D", 9 },  { "SS", 21 },
	{ "V", 28 }, { "C", 29 }, { "Z", 30 }, { "N", 31 }, { NULL },
};

static const struct lane_info double_lanes[] = {
	{ "f", "ieee_double", 2 },
	{ "u", "uint64", 2 },
	{ "s", "int64", 2 },
	{ NULL },
};

static const struct lane_info single_lanes[] = {
	{ "f", "ieee_single", 4 },
	{ "u", "uint32", 4 },
	{ "s", "int32", 4 },
	{ NULL },
};

static const struct lane_info half_lanes[] = { { "u", "uint16", 8 },
					       { "s", "int16", 8 },
					       { NULL } };
static const struct lane_info byte_lanes[] = { { "u", "uint8", 16 },
					       { "s", "int8", 16 },
					       { NULL } };
static const struct lane_info quad_lanes[] = { { "u", "uint128", 1 },
					       { "s", "int128", 1 },
					       { NULL } };

static const struct lane_info vector_views[] = {
	{ "d", "vnd", 1 }, { "s", "vns", 1 }, { "h", "vnh", 1 },
	{ "b", "vnb", 1 }, { "q", "vnq", 1 }, { NULL },
};

static bool has_pointer_authentication(void)
{
#ifdef HWCAP_PACA
	return getauxval(AT_HWCAP) & HWCAP_PACA;
#else
	return false;
#endif
}

static void add_vectors(struct layout *layout)
{
	const struct register_info vector = { "v#", V_SIZE, "aarch64v", NULL, NT_FPREGSET };

	layout_feature(layout, "aarch64.fpu");
	layout_lanes(layout, "vnd", double_lanes);
	layout_lanes(layout, "vns", single_lanes);
	layout_lanes(layout, "vnh", half_lanes);
	layout_lanes(layout, "vnb", byte_lanes);
	layout_lanes(layout, "vnq", quad_lanes);
	layout_lanes(layout, "aarch64v", vector_views);
	layout_add_series(layout, vector, 0, V_COUNT, V_SIZE);
	layout_add(layout, (struct register_info){ "fpsr", 4, "int", NULL, NT_FPREGSET, AT_FPSR });
	layout_add(layout, (struct register_info){ "fpcr", 4, "int", NULL, NT_FPREGSET, AT_FPCR });
}

void layout_describe_aarch64(struct layout *layout, bool is_live)
{
	static const struct register_info general = { "x#", X_SIZE, "int", NULL, NT_PRSTATUS };
	static const struct register_info special[] = {
		{ "sp", X_SIZE, "data_ptr", NULL, NT_PRSTATUS, AT_SP },
		{ "pc", X_SIZE, "code_ptr", NULL, NT_PRSTATUS, AT_PC },
		{ "cpsr", 4, "cpsr_flags", NULL, NT_PRSTATUS, AT_PSTATE },
	};
	/* GDB needs these to take the signatures off return addresses. */
	static const struct register_info masks[] = {
		{ "pauth_dmask", X_SIZE, "int", NULL, NT_ARM_PAC_MASK, 0 },
		{ "pauth_cmask", X_SIZE, "int", NULL, NT_ARM_PAC_MASK, X_SIZE },
	};

	layout_begin(layout, "aarch64");
	layout_feature(layout, "aarch64.core");
	layout_flags(layout, "cpsr_flags", cpsr_flags);
	layout_add_series(layout, general, 0, X_COUNT, X_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(special); i++)
		layout_add(layout, special[i]);
	add_vectors(layout);
	layout->default_count = layout->count;

	layout_feature(layout, "aarch64.tls");
	layout_add(layout, (struct register_info){ "tpidr", X_SIZE, "data_ptr", NULL, NT_ARM_TLS });
	if (!is_live || !has_pointer_authentication())
		return;
	layout_feature(layout, "aarch64.pauth");
	for (size_t i = 0; i < ARRAY_SIZE(masks); i++)
		layout_add(layout, masks[i]);
}

void layout_describe_arm(struct layout *layout)
{
	static const struct register_info special[] = {
		{ "sp", R_SIZE, "data_ptr" },
		{ "lr", R_SIZE, "int" },
		{ "pc", R_SIZE, "code_ptr" },
		{ "cpsr", R_SIZE, "int" },
	};

	layout_begin(layout, "arm");
	layout_feature(layout, "arm.core");
	layout_add_series(layout, (struct register_info){ "r#", R_SIZE, "uint32" }, 0, R_COUNT,
			  R_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(special); i++)
		layout_add(layout, special[i]);
}
