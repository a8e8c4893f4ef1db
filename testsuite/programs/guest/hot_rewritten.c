/* A hot function stores its argument where it is told to: now and then, in its next instruction. */
#include "check.h"

#define CHANGES 3
#define TURNS_PER_CHANGE 8000000

int main(void)
{
	/* mov [rdi], sil; jmp on; on: mov eax, 0; ret */
	static const uint8_t stores[] = { 0x40, 0x88, 0x37, 0xeb, 0, 0xb8, 0, 0, 0, 0, 0xc3 };
	uint8_t *page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
	int (*function)(uint8_t *, int) = (void *)page;
	uint8_t elsewhere;

	memcpy(page, stores, sizeof(stores));
	for (int value = 0; value < CHANGES; value++) {
		for (int turn = 0; turn < TURNS_PER_CHANGE; turn++)
			CHECK(function(&elsewhere, 0) == value);
		CHECK(function(page + 6, value + 1) == value + 1);
	}
	return 0;
}
