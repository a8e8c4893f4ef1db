/* The registers of x86-64, and those of 32-bit x86 for saved traces. */
#include "src/remote/tdesc/layout.h"

#include <elf.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#endif

/* The words of NT_PRSTATUS. */
/* clang-format off */
enum slot {
	R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI, ORIG_RAX,
	RIP, CS, EFLAGS, RSP, SS, FS_BASE, GS_BASE, DS, ES, FS, GS,
};
/* clang-format on */

/* Offsets in the area that FXSAVE writes, with which that of XSAVE begins. */
enum {
	AT_CONTROL = 0,
	AT_STATUS = 2,
	AT_TAGS = 4,
	AT_OPCODE = 6,
	AT_CODE_OFFSET = 8,
	AT_CODE_SEGMENT = 12,
	AT_DATA_OFFSET = 16,
	AT_DATA_SEGMENT = 20,
	AT_MXCSR = 24,
	AT_STACK = 32,
	AT_XMM = 160,
	AT_ENABLED_COMPONENTS = 464, /* Where ptrace puts XCR0. */
	AT_COMPONENTS_IN_USE = 512,
};

/* The parts of the XSAVE area. */
enum component {
	COMPONENT_X87 = 0,
	COMPONENT_SSE = 1,
	COMPONENT_AVX = 2,
	COMPONENT_MASKS = 5,
	COMPONENT_ZMM_HIGH_HALVES = 6,
	COMPONENT_HIGH_ZMM = 7,
	COMPONENT_KEYS = 9,
	COMPONENT_COUNT,
};

struct xsave_format {
	unsigned set;
	uint32_t components;
	unsigned offsets[COMPONENT_COUNT];
};

enum x87_tag {
	TAG_VALID,
	TAG_ZERO,
	TAG_SPECIAL,
	TAG_EMPTY,
};

enum {
	X87_COUNT = 8,
	X87_SIZE = 10,
	X87_STRIDE = 16,
	X87_TOP_SHIFT = 11,
	X87_EXPONENT_MASK = 0x7fff,
	TAG_BITS = 2,
	VECTOR_COUNT = 16,
	XMM_SIZE = 16,
	YMM_SIZE = 32,
	ZMM_SIZE = 64,
	MASK_COUNT = 8,
	CPUID_XSAVE_LEAF = 0xd,
	AT_FIRST_EXTENSION = 576,
	MPX_SIZE = 256,
	CPUID_FEATURE_LEAF = 7,

	/* NT_X86_SHSTK and ARCH_SHSTK_STATUS, which came with Linux 6.6. */
	SHADOW_STACK_SET = 0x204,
	GET_SHADOW_STACK_STATUS = 0x5005,
};

static const struct flag_info eflags[] = {
	{ "CF", 0 },  { "PF", 2 },   { "AF", 4 },   { "ZF", 6 },  { "SF", 7 },  { "TF", 8 },
	{ "IF", 9 },  { "DF", 10 },  { "OF", 11 },  { "NT", 14 }, { "RF", 16 }, { "VM", 17 },
	{ "AC", 18 }, { "VIF", 19 }, { "VIP", 20 }, { "ID", 21 }, { NULL },
};

static const struct flag_info mxcsr_flags[] = {
	{ "IE", 0 },  { "DE", 1 },  { "ZE", 2 },  { "OE", 3 },  { "UE", 4 },
	{ "PE", 5 },  { "DAZ", 6 }, { "IM", 7 },  { "DM", 8 },  { "ZM", 9 },
	{ "OM", 10 }, { "UM", 11 }, { "PM", 12 }, { "FZ", 15 }, { NULL },
};

static const struct lane_info xmm_lanes[] = {
	{ "v4_float", "ieee_single", 4 }, { "v2_double", "ieee_double", 2 },
	{ "v16_int8", "int8", 16 },       { "v8_int16", "int16", 8 },
	{ "v4_int32", "int32", 4 },       { "v2_int64", "int64", 2 },
	{ "uint128", "uint128", 1 },      { NULL },
};

static const struct lane_info zmm_half_lanes[] = { { "v2_uint128", "uint128", 2 }, { NULL } };

#ifdef __x86_64__
static uint32_t enabled_components(void)
{
	unsigned low, high, unused, features;

	__cpuid(1, unused, unused, features, unused);
	if (!(features & bit_OSXSAVE))
		return 0;
	__asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
	return low;
}

/* Intel and AMD lay the area out differently. */
static unsigned component_offset(enum component component)
{
	unsigned offset, unused;

	__cpuid_count(CPUID_XSAVE_LEAF, component, unused, offset, unused, unused);
	return offset;
}

static bool has_shadow_stacks(void)
{
	unsigned features, unused;
	uint64_t status;

	return __get_cpuid_count(CPUID_FEATURE_LEAF, 0, &unused, &unused, &features, &unused) &&
	       features & bit_SHSTK &&
	       syscall(SYS_arch_prctl, GET_SHADOW_STACK_STATUS, &status) == 0;
}
#else
static bool has_shadow_stacks(void)
{
	return false;
}

static uint32_t enabled_components(void)
{
	return 0;
}

static unsigned component_offset(enum component component)
{
	return 0;
}
#endif

static enum x87_tag classify(const uint8_t *value)
{
	int64_t mantissa;
	uint16_t exponent;

	memcpy(&mantissa, value, sizeof(mantissa));
	memcpy(&exponent, value + sizeof(mantissa), sizeof(exponent));
	exponent &= X87_EXPONENT_MASK;
	if (!exponent && !mantissa)
		return TAG_ZERO;
	return exponent && exponent != X87_EXPONENT_MASK && mantissa < 0 ? TAG_VALID : TAG_SPECIAL;
}

/* The kernel keeps one bit for each register, and GDB wants the processor's two. */
static void decode_tags(const uint8_t *set, uint8_t *value)
{
	uint32_t tags = 0;
	uint16_t status;

	memcpy(&status, set + AT_STATUS, sizeof(status));
	for (unsigned i = 0; i < X87_COUNT; i++) {
		unsigned depth = (i - (status >> X87_TOP_SHIFT)) % X87_COUNT;
		bool is_used = set[AT_TAGS] >> i & 1;

		tags |= (is_used ? classify(set + AT_STACK + depth * X87_STRIDE) : TAG_EMPTY)
			<< i * TAG_BITS;
	}
	memcpy(value, &tags, sizeof(tags));
}

static void encode_tags(uint8_t *set, const uint8_t *value)
{
	uint32_t tags;

	memcpy(&tags, value, sizeof(tags));
	set[AT_TAGS] = 0;
	for (unsigned i = 0; i < X87_COUNT; i++)
		set[AT_TAGS] |= ((tags >> i * TAG_BITS & TAG_EMPTY) != TAG_EMPTY) << i;
}

/* The kernel ignores the bytes of a component that is not marked as in use. */
static void mark_components(unsigned set, uint8_t *bytes)
{
	const uint32_t described = 1U << COMPONENT_X87 | 1U << COMPONENT_SSE | 1U << COMPONENT_AVX |
				   1U << COMPONENT_MASKS | 1U << COMPONENT_ZMM_HIGH_HALVES |
				   1U << COMPONENT_HIGH_ZMM | 1U << COMPONENT_KEYS;
	uint32_t in_use;

	if (set != NT_X86_XSTATE)
		return;
	memcpy(&in_use, bytes + AT_COMPONENTS_IN_USE, sizeof(in_use));
	in_use |= described & enabled_components();
	memcpy(bytes + AT_COMPONENTS_IN_USE, &in_use, sizeof(in_use));
}

#define GENERAL(name, size, type, slot)                                                            \
	{                                                                                          \
		name, size, type, NULL, NT_PRSTATUS, (slot) * sizeof(uint64_t)                     \
	}

static void add_core(struct layout *layout, const struct register_info *general, size_t count)
{
	static const struct register_info registers[] = {
		GENERAL("eflags", 4, "i386_eflags", EFLAGS),
		GENERAL("cs", 4, "int32", CS),
		GENERAL("ss", 4, "int32", SS),
		GENERAL("ds", 4, "int32", DS),
		GENERAL("es", 4, "int32", ES),
		GENERAL("fs", 4, "int32", FS),
		GENERAL("gs", 4, "int32", GS),
	};

	layout_feature(layout, "i386.core");
	layout_flags(layout, "i386_eflags", eflags);
	for (size_t i = 0; i < count; i++)
		layout_add(layout, general[i]);
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		layout_add(layout, registers[i]);
}

static void add_x87(struct layout *layout, unsigned set)
{
	const struct register_info stack = { "st#", X87_SIZE, "i387_ext", NULL, set, AT_STACK };
	const struct register_info controls[] = {
		{ "fctrl", 4, "int", "float", set, AT_CONTROL, 2 },
		{ "fstat", 4, "int", "float", set, AT_STATUS, 2 },
		{ "ftag", 4, "int", "float", set, AT_TAGS, 1, decode_tags, encode_tags },
		{ "fiseg", 4, "int", "float", set, AT_CODE_SEGMENT },
		{ "fioff", 4, "int", "float", set, AT_CODE_OFFSET },
		{ "foseg", 4, "int", "float", set, AT_DATA_SEGMENT },
		{ "fooff", 4, "int", "float", set, AT_DATA_OFFSET },
		{ "fop", 4, "int", "float", set, AT_OPCODE, 2 },
	};

	layout_add_series(layout, stack, 0, X87_COUNT, X87_STRIDE);
	for (size_t i = 0; i < ARRAY_SIZE(controls); i++)
		layout_add(layout, controls[i]);
}

static void add_sse(struct layout *layout, unsigned set, unsigned count)
{
	const struct register_info xmm = { "xmm#", XMM_SIZE, "vec128", NULL, set, AT_XMM };

	layout_feature(layout, "i386.sse");
	layout_lanes(layout, "vec128", xmm_lanes);
	layout_flags(layout, "i386_mxcsr", mxcsr_flags);
	layout_add_series(layout, xmm, 0, count, XMM_SIZE);
	layout_add(layout,
		   (struct register_info){ "mxcsr", 4, "i386_mxcsr", "vector", set, AT_MXCSR });
}

static void add_extended(struct layout *layout, const struct xsave_format *format,
			 struct register_info info, enum component component, unsigned first,
			 unsigned count)
{
	info.set = NT_X86_XSTATE;
	info.offset += format->offsets[component];
	layout_add_series(layout, info, first, count,
			  component == COMPONENT_HIGH_ZMM ? ZMM_SIZE : info.size);
}

static void add_avx(struct layout *layout, const struct xsave_format *format)
{
	const struct register_info xmm = { "xmm#", XMM_SIZE, "vec128" };
	const struct register_info mask = { "k#", sizeof(uint64_t), "uint64" };
	struct register_info ymm_half = { "ymm#h", XMM_SIZE, "uint128" };
	struct register_info zmm_half = { "zmm#h", YMM_SIZE, "vec256" };

	layout_feature(layout, "i386.avx");
	add_extended(layout, format, ymm_half, COMPONENT_AVX, 0, VECTOR_COUNT);
	if (!(format->components >> COMPONENT_HIGH_ZMM & 1))
		return;

	layout_feature(layout, "i386.avx512");
	layout_lanes(layout, "vec128", xmm_lanes);
	layout_lanes(layout, "vec256", zmm_half_lanes);
	add_extended(layout, format, xmm, COMPONENT_HIGH_ZMM, VECTOR_COUNT, VECTOR_COUNT);
	ymm_half.offset = XMM_SIZE;
	add_extended(layout, format, ymm_half, COMPONENT_HIGH_ZMM, VECTOR_COUNT, VECTOR_COUNT);
	add_extended(layout, format, mask, COMPONENT_MASKS, 0, MASK_COUNT);
	add_extended(layout, format, zmm_half, COMPONENT_ZMM_HIGH_HALVES, 0, VECTOR_COUNT);
	zmm_half.offset = YMM_SIZE;
	add_extended(layout, format, zmm_half, COMPONENT_HIGH_ZMM, VECTOR_COUNT, VECTOR_COUNT);
}

static void describe_x86_64(struct layout *layout, const struct xsave_format *format)
{
	static const struct register_info general[] = {
		GENERAL("rax", 8, "int64", RAX),    GENERAL("rbx", 8, "int64", RBX),
		GENERAL("rcx", 8, "int64", RCX),    GENERAL("rdx", 8, "int64", RDX),
		GENERAL("rsi", 8, "int64", RSI),    GENERAL("rdi", 8, "int64", RDI),
		GENERAL("rbp", 8, "data_ptr", RBP), GENERAL("rsp", 8, "data_ptr", RSP),
		GENERAL("r8", 8, "int64", R8),      GENERAL("r9", 8, "int64", R9),
		GENERAL("r10", 8, "int64", R10),    GENERAL("r11", 8, "int64", R11),
		GENERAL("r12", 8, "int64", R12),    GENERAL("r13", 8, "int64", R13),
		GENERAL("r14", 8, "int64", R14),    GENERAL("r15", 8, "int64", R15),
		GENERAL("rip", 8, "code_ptr", RIP),
	};
	uint32_t components = format->components;
	unsigned set = format->set;

	layout->prepare_set = mark_components;
	layout_begin(layout, "i386:x86-64");
	add_core(layout, general, ARRAY_SIZE(general));
	add_x87(layout, set);
	add_sse(layout, set, VECTOR_COUNT);

	layout_feature(layout, "i386.linux");
	layout_add(layout, (struct register_info)GENERAL("orig_rax", 8, "int", ORIG_RAX));
	layout_feature(layout, "i386.segments");
	layout_add(layout, (struct register_info)GENERAL("fs_base", 8, "int", FS_BASE));
	layout_add(layout, (struct register_info)GENERAL("gs_base", 8, "int", GS_BASE));
	layout->default_count = layout->count;

	if (components >> COMPONENT_AVX & 1)
		add_avx(layout, format);
	if (components >> COMPONENT_KEYS & 1) {
		layout_feature(layout, "i386.pkeys");
		layout_add(layout, (struct register_info){ "pkru", 4, "uint32", NULL, set,
							   format->offsets[COMPONENT_KEYS] });
	}
}

void layout_describe_x86_64(struct layout *layout, bool is_live)
{
	struct xsave_format format = { .components = is_live ? enabled_components() : 0 };

	format.set = format.components ? NT_X86_XSTATE : NT_FPREGSET;
	for (unsigned i = COMPONENT_AVX; format.components && i < COMPONENT_COUNT; i++)
		format.offsets[i] = component_offset(i);
	describe_x86_64(layout, &format);

	/* GDB needs it to call a function. In a thread with no shadow stack it is unavailable. */
	if (!is_live || !has_shadow_stacks())
		return;
	layout_feature(layout, "i386.pl3_ssp");
	layout_add(layout,
		   (struct register_info){ "pl3_ssp", 8, "data_ptr", NULL, SHADOW_STACK_SET });
}

/* Intel leaves room for MPX before AVX-512, and AMD does not. Only the size tells which it was. */
void layout_describe_recorded_x86_64(struct layout *layout, const uint8_t *xstate, size_t size)
{
	struct xsave_format format = { NT_X86_XSTATE };
	unsigned *offsets = format.offsets;

	if (size >= AT_FIRST_EXTENSION)
		memcpy(&format.components, xstate + AT_ENABLED_COMPONENTS,
		       sizeof(format.components));
	offsets[COMPONENT_AVX] = AT_FIRST_EXTENSION;
	offsets[COMPONENT_MASKS] = offsets[COMPONENT_AVX] + VECTOR_COUNT * XMM_SIZE;
	offsets[COMPONENT_ZMM_HIGH_HALVES] =
		offsets[COMPONENT_MASKS] + MASK_COUNT * sizeof(uint64_t);
	offsets[COMPONENT_HIGH_ZMM] = offsets[COMPONENT_ZMM_HIGH_HALVES] + VECTOR_COUNT * YMM_SIZE;
	offsets[COMPONENT_KEYS] = offsets[COMPONENT_HIGH_ZMM] + VECTOR_COUNT * ZMM_SIZE;

	bool has_gap = size >= offsets[COMPONENT_KEYS] + MPX_SIZE;
	for (unsigned i = COMPONENT_MASKS; has_gap && i < COMPONENT_COUNT; i++)
		offsets[i] += MPX_SIZE;
	describe_x86_64(layout, &format);
}

void layout_describe_x86_32(struct layout *layout)
{
	static const struct register_info general[] = {
		{ "eax", 4, "int32" }, { "ecx", 4, "int32" },    { "edx", 4, "int32" },
		{ "ebx", 4, "int32" }, { "esp", 4, "data_ptr" }, { "ebp", 4, "data_ptr" },
		{ "esi", 4, "int32" }, { "edi", 4, "int32" },    { "eip", 4, "code_ptr" },
	};

	layout_begin(layout, "i386");
	add_core(layout, general, ARRAY_SIZE(general));
	add_x87(layout, NT_FPREGSET);
	add_sse(layout, NT_FPREGSET, VECTOR_COUNT / 2);
	layout_feature(layout, "i386.linux");
	layout_add(layout, (struct register_info){ "orig_eax", 4, "int" });
}
