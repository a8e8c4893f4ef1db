/* The names of places, which are those that Zydis has for registers. */
#include "src/target/dataflow/x86/place.h"

#include <inttypes.h>

#include "src/target/dataflow/x86/operands.h"

bool place_of_register(const char *name, struct place *ret)
{
	if (strcmp(name, "rip") == 0 || strcmp(name, "pc") == 0) {
		*ret = place_in_register(INDEX_RIP);
		return true;
	}
	for (ZydisRegister each = ZYDIS_REGISTER_AL; each <= ZYDIS_REGISTER_ZMM31; each++) {
		if (strcmp(ZydisRegisterGetString(each), name) != 0)
			continue;
		*ret = zydis_register_place(each);
		return ret->kind != PLACE_NONE;
	}
	return false;
}

/* The smallest register that holds all of PLACE, and where that begins. */
static const char *register_name(struct place place, unsigned *start)
{
	const char *name = "rip"; /* The only one that is not among those below. */
	unsigned smallest = UINT8_MAX;

	for (ZydisRegister each = ZYDIS_REGISTER_AL; each <= ZYDIS_REGISTER_ZMM31; each++) {
		struct place whole = zydis_register_place(each);

		if (whole.kind != place.kind || whole.index != place.index ||
		    whole.offset > place.offset || whole.size >= smallest ||
		    whole.offset + whole.size < place.offset + place.size)
			continue;
		name = ZydisRegisterGetString(each);
		smallest = whole.size;
		*start = whole.offset;
	}
	return name;
}

const char *place_name(struct place place, char buffer[PLACE_NAME_SIZE])
{
	unsigned start = 0;

	if (place.kind == PLACE_MEMORY) {
		snprintf(buffer, PLACE_NAME_SIZE, "0x%" PRIx64, place.address);
		return buffer;
	}

	const char *name = register_name(place, &start);
	if (place.offset == start)
		snprintf(buffer, PLACE_NAME_SIZE, "$%s", name);
	else
		snprintf(buffer, PLACE_NAME_SIZE, "$%s+%u", name, place.offset - start);
	return buffer;
}
