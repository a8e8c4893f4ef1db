/*
 * Children, one after the other, each print the inode of their ring's file, and whether an earlier
 * child's trace is still in it. Each then writes far more trace than it had so far.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN 5
#define MIB (1UL << 20)
#define RING_SIZE (4 * MIB)
/* Each takes at least one word of the ring, so these fill it. */
#define TURNS (RING_SIZE / sizeof(uint32_t))

static void __attribute__((noinline)) turn(void)
{
	__asm__ volatile("");
}

static void look_at_ring(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end, inode;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memfd:backtrail") &&
		    sscanf(line, "%lx-%lx rw-s %*s %*s %lu", &start, &end, &inode) == 3 &&
		    end - start > RING_SIZE)
			printf("%lu %d\n", inode, *(uint32_t *)(end - MIB) != 0);
	}
}

int main(void)
{
	for (int i = 0; i < CHILDREN; i++) {
		if (fork()) {
			wait(NULL);
			continue;
		}
		look_at_ring();
		for (size_t j = 0; j < TURNS; j++)
			turn();
		break;
	}
	return 0;
}
