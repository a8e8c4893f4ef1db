#include "src/replayer/machine/xstate.h"

#include <cpuid.h>
#include <inttypes.h>

enum {
	FEATURE_X87 = 0,
	FEATURE_SSE = 1,
	FEATURE_AVX = 2,
	FEATURE_MPX_BOUNDS = 3,
	FEATURE_MPX_STATUS = 4,
	FEATURE_OPMASK = 5,
	FEATURE_ZMM_HIGH = 6,
	FEATURE_UPPER_ZMM = 7,
	FEATURE_PKRU = 9,

	CPUID_XSAVE = 0xd,
	XMM_OFFSET = 160,
	FEATURES_OFFSET = 464, /* Where the kernel says what the processor has. */
	LEGACY_SIZE = 512,     /* The header follows, and begins with what is in use. */
	HEADER_SIZE = 64,
	INTEL_AVX512_END = 2688,
	X87_REGISTER_SIZE = 10,
	INITIAL_CONTROL = 0x37f,
	INITIAL_MXCSR = 0x1f80,
};

enum layout {
	LAYOUT_INTEL,
	LAYOUT_AMD, /* It leaves no room for MPX. */
	LAYOUT_HOST,
};

struct component {
	const char *name;
	unsigned feature;
	size_t member;
	size_t size;
	uint32_t offsets[LAYOUT_HOST];
};

#define MEMBER(name)                                                                               \
	offsetof(struct vector_registers, name), sizeof(((struct vector_registers *)0)->name)

static const struct component components[] = {
	{ "x87", FEATURE_X87, MEMBER(x87), { 0, 0 } },
	{ "SSE", FEATURE_SSE, MEMBER(xmm), { XMM_OFFSET, XMM_OFFSET } },
	{ "AVX", FEATURE_AVX, MEMBER(ymm_high), { 576, 576 } },
	{ "AVX-512", FEATURE_OPMASK, MEMBER(opmasks), { 1088, 832 } },
	{ "AVX-512", FEATURE_ZMM_HIGH, MEMBER(zmm_high), { 1152, 896 } },
	{ "AVX-512", FEATURE_UPPER_ZMM, MEMBER(upper_zmm), { 1664, 1408 } },
	{ "protection key", FEATURE_PKRU, MEMBER(pkru), { INTEL_AVX512_END, 2432 } },
};

#define for_each_component(each)                                                                   \
	for (const struct component *(each) = components;                                          \
	     (each) < components + ARRAY_SIZE(components); (each)++)

#define LEGACY_FEATURES (bit(FEATURE_X87) | bit(FEATURE_SSE))

static uint64_t bit(unsigned feature)
{
	return (uint64_t)1 << feature;
}

static uint64_t known_features(void)
{
	uint64_t features = 0;

	for_each_component(each) features |= bit(each->feature);
	return features;
}

uint64_t xstate_host_features(void)
{
	static uint64_t features;
	unsigned eax;
	unsigned ebx;
	unsigned ecx;
	unsigned edx;

	if (features || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
		return features;
	__asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
	features = eax & known_features() & ~bit(FEATURE_PKRU);
	return features;
}

static size_t offset_of(const struct component *component, enum layout layout)
{
	static unsigned host_offsets[ARRAY_SIZE(components)]; /* In a VM, cpuid is slow. */
	unsigned *offset = &host_offsets[component - components];
	unsigned unused;

	if (layout != LAYOUT_HOST || component->feature <= FEATURE_SSE)
		return component->offsets[layout == LAYOUT_AMD];
	if (!*offset)
		__cpuid_count(CPUID_XSAVE, component->feature, unused, *offset, unused, unused);
	return *offset;
}

/* The kernel's set does not say, so we go by its size, as GDB does. */
static enum layout layout_of(struct xstate_format format)
{
	return format.size < INTEL_AVX512_END ? LAYOUT_AMD : LAYOUT_INTEL;
}

void vector_registers_init(struct vector_registers *registers)
{
	*registers = (struct vector_registers){
		.x87 = { .control = INITIAL_CONTROL, .mxcsr = INITIAL_MXCSR },
	};
}

static void load(const uint8_t *area, enum layout layout, uint64_t in_use,
		 struct vector_registers *ret)
{
	vector_registers_init(ret);
	for_each_component(each)
	{
		if (in_use & bit(each->feature))
			memcpy((uint8_t *)ret + each->member, area + offset_of(each, layout),
			       each->size);
	}
	memcpy(&ret->x87.mxcsr, area + offsetof(struct vector_registers, x87.mxcsr),
	       sizeof(ret->x87.mxcsr));
	memset(ret->x87.unused, 0, sizeof(ret->x87.unused));
	ret->x87.mxcsr_mask = 0;
	for (size_t i = 0; i < X87_REGISTERS; i++)
		memset(ret->x87.st[i] + X87_REGISTER_SIZE, 0, XMM_SIZE - X87_REGISTER_SIZE);
	ret->pkru = (uint32_t)ret->pkru;
}

static void store(const struct vector_registers *registers, enum layout layout, uint64_t features,
		  uint8_t *area)
{
	for_each_component(each)
	{
		if (features & bit(each->feature))
			memcpy(area + offset_of(each, layout),
			       (const uint8_t *)registers + each->member, each->size);
	}
}

/* Those of FEATURES that a set in FORMAT has room for. */
static uint64_t fitting(uint64_t features, struct xstate_format format)
{
	for_each_component(each)
	{
		if (offset_of(each, layout_of(format)) + each->size > format.size)
			features &= ~bit(each->feature);
	}
	return features & known_features();
}

struct bkt_error *xstate_import(struct byte_span xstate, struct xstate_format *format,
				struct vector_registers *ret)
{
	uint64_t in_use = LEGACY_FEATURES;

	if (xstate.size < LEGACY_SIZE || xstate.size > MAX_XSTATE_SIZE)
		return error_new(BKT_ERROR_BAD_DATA, "the recorded vector registers have %zu bytes",
				 xstate.size);
	*format = (struct xstate_format){ LEGACY_FEATURES, xstate.size };
	if (xstate.size >= LEGACY_SIZE + HEADER_SIZE) {
		memcpy(&format->features, xstate.bytes + FEATURES_OFFSET, sizeof(format->features));
		memcpy(&in_use, xstate.bytes + LEGACY_SIZE, sizeof(in_use));
	}

	/* Linux never turns MPX on, but it can seem to be in use. */
	uint64_t others = in_use & ~fitting(in_use, *format) &
			  ~(bit(FEATURE_MPX_BOUNDS) | bit(FEATURE_MPX_STATUS));
	if (others)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the program uses registers that cannot be replayed, such as "
				 "AMX's (xsave features %#" PRIx64 ")",
				 others);
	load(xstate.bytes, layout_of(*format), in_use, ret);
	return NULL;
}

struct bkt_error *xstate_export(const struct vector_registers *registers,
				struct xstate_format format, byte_vector *ret)
{
	uint64_t features = fitting(format.features | LEGACY_FEATURES, format);

	ret->count = 0;
	if (!format.size)
		return NULL;
	TRY(vector_reserve(ret, format.size));
	ret->count = format.size;
	memset(ret->items, 0, ret->count);
	store(registers, layout_of(format), features, ret->items);
	if (format.size >= LEGACY_SIZE + HEADER_SIZE) {
		memcpy(ret->items + FEATURES_OFFSET, &format.features, sizeof(format.features));
		memcpy(ret->items + LEGACY_SIZE, &features, sizeof(features));
	}
	return NULL;
}

static bool component_differs(const struct component *component,
			      const struct vector_registers *left,
			      const struct vector_registers *right)
{
	return memcmp((const uint8_t *)left + component->member,
		      (const uint8_t *)right + component->member, component->size) != 0;
}

struct bkt_error *xstate_to_host(const struct vector_registers *registers, uint8_t *area)
{
	struct vector_registers initial;
	uint64_t in_use = LEGACY_FEATURES;

	vector_registers_init(&initial);
	for_each_component(each)
	{
		if (each->feature == FEATURE_PKRU || !component_differs(each, registers, &initial))
			continue;
		if (!((xstate_host_features() | LEGACY_FEATURES) & bit(each->feature)))
			return error_new(BKT_ERROR_BAD_DATA,
					 "this processor lacks the %s registers that the program "
					 "uses",
					 each->name);
		in_use |= bit(each->feature);
	}
	store(registers, LAYOUT_HOST, in_use, area);
	memset(area + LEGACY_SIZE, 0, HEADER_SIZE);
	memcpy(area + LEGACY_SIZE, &in_use, sizeof(in_use));
	return NULL;
}

void xstate_from_host(const uint8_t *area, struct vector_registers *registers)
{
	uint64_t pkru = registers->pkru;
	uint64_t in_use;

	memcpy(&in_use, area + LEGACY_SIZE, sizeof(in_use));
	load(area, LAYOUT_HOST,
	     xstate_host_features() ? in_use & xstate_host_features() : LEGACY_FEATURES, registers);
	registers->pkru = pkru;
}

const char *vector_registers_differ(const struct vector_registers *left,
				    const struct vector_registers *right)
{
	for_each_component(each)
	{
		if (component_differs(each, left, right))
			return each->name;
	}
	return NULL;
}

void vector_registers_read(const struct vector_registers *registers, unsigned number,
			   uint8_t ret[ZMM_SIZE])
{
	if (number >= LOW_VECTORS) {
		memcpy(ret, registers->upper_zmm[number % LOW_VECTORS], ZMM_SIZE);
		return;
	}
	memcpy(ret, registers->xmm[number], XMM_SIZE);
	memcpy(ret + XMM_SIZE, registers->ymm_high[number], XMM_SIZE);
	memcpy(ret + ZMM_SIZE / 2, registers->zmm_high[number], ZMM_SIZE / 2);
}
