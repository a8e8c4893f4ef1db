/* Generated code whose operands lie at the very edge of its reach, on both sides. */
#include "check.h"

#define SPAN (1L << 32)
#define REACH ((1L << 31) - PAGE)

static uint8_t *put(uint8_t *code, const char *opcode, const void *operand)
{
	int32_t distance = (const uint8_t *)operand - (code + strlen(opcode) + sizeof(distance));

	code = mempcpy(code, opcode, strlen(opcode));
	return mempcpy(code, &distance, sizeof(distance));
}

int main(void)
{
	uint8_t *space = mmap(NULL, SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(space != MAP_FAILED);
	uint8_t *start = map_page(space + SPAN / 2, PROT_READ | PROT_WRITE | PROT_EXEC);
	long *below = map_page(start - REACH, PROT_READ | PROT_WRITE);
	uint8_t *far_code = map_page(start + REACH, PROT_READ | PROT_WRITE | PROT_EXEC);
	long *above = (long *)(far_code + 64);

	below[0] = 30;
	above[0] = 12;
	above[1] = (long)(far_code + 16);
	uint8_t *code = put(start, "\x48\x8b\x35", below); /* mov rsi, [below] */
	code = put(code, "\x48\x03\x35", above);           /* add rsi, [above] */
	code = put(code, "\xff\x15", above + 1);           /* call [above + 8] */
	put(code, "\xe9", far_code);
	memcpy(far_code, "\x89\xf0\xc3", 3);      /* mov eax, esi; ret */
	memcpy(far_code + 16, "\xff\xc6\xc3", 3); /* inc esi; ret */
	for (int i = 0; i < 3; i++)
		CHECK(call(start) == 43);
	return 0;
}
