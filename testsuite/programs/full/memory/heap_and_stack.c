/* The heap and the stack grow, and the heap shrinks. */
#include "common.h"

static int descend(int depth)
{
	volatile char frame[PAGE] = { 1 };

	if (!depth)
		await_checkpoint();
	return depth ? descend(depth - 1) + frame[0] : 0;
}

int main(void)
{
	char *heap = sbrk(4 * PAGE);

	heap[3 * PAGE] = 1;
	await_checkpoint();
	sbrk(-3 * PAGE);
	sbrk(3 * PAGE);
	assert(!heap[3 * PAGE]);
	assert(descend(1000) == 1000 && !heap[3 * PAGE]);
}
