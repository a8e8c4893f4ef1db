/* A block rewrites its own next instruction, just after another thread has written to its page. */
#include "check.h"

#include <pthread.h>

#define ROUNDS 4
#define FILL_SIZE (16 << 20)
#define CONSTANT_OFFSET 5

/* rep stosb; mov [rsi], dl; mov eax, 0; ret */
static const uint8_t fills_and_stores[] = { 0xf3, 0xaa, 0x88, 0x16, 0xb8, 0, 0, 0, 0, 0xc3 };

static uint8_t *page;
static volatile uint8_t *filled;

/* The fill takes so long that it is still going on. */
static void *write_to_page(void *unused)
{
	while (!filled[0])
		continue;
	page[PAGE - 1] = 1;
	return NULL;
}

static int fill_and_store(size_t size, uint8_t *place, long value)
{
	volatile uint8_t *start = filled;
	long result = 1;

	__asm__ volatile("sub $128, %%rsp; call *%[code]; add $128, %%rsp"
			 : "+a"(result), "+c"(size), "+D"(start)
			 : [code] "r"(page), "S"(place), "d"(value)
			 : "memory", "cc");
	return (int)result;
}

int main(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_t writer;

		filled = mmap(NULL, FILL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			      -1, 0);
		page = map_page(NULL, PROT_READ | PROT_WRITE | PROT_EXEC);
		memcpy(page, fills_and_stores, sizeof(fills_and_stores));
		CHECK(filled != MAP_FAILED && !pthread_create(&writer, NULL, write_to_page, NULL));
		CHECK(fill_and_store(FILL_SIZE, page + CONSTANT_OFFSET, 7) == 7);
		CHECK(!pthread_join(writer, NULL) && !munmap((void *)filled, FILL_SIZE));
	}
	return 0;
}
