/* crash HOW [N]: crashes in that way, after N harmless calls. Built without a stack protector. */
#include <stdint.h>
#include <stdlib.h>

static void (*volatile nowhere)(void);

static void victim(char how)
{
	volatile uintptr_t *frame = __builtin_frame_address(0);

	if (how == 'n') /* null */
		nowhere();
	if (how == 'w') /* write */
		*(volatile int *)nowhere = 1;
	if (how == 'a') /* abort */
		abort();
	/* A return to "letters" faults at once; one to "unmapped" gets there first. */
	for (int i = 0; (how == 'l' || how == 'u') && i < 32; i++)
		frame[i] = how == 'l' ? 0x4141414141414141 : 0x1234;
}

static void caller(char how)
{
	victim(how);
}

static void loop(char how, int harmless)
{
	while (harmless-- > 0)
		caller('-');
	caller(how);
}

int main(int argc, char **argv)
{
	if (argc > 2)
		loop(argv[1][0], atoi(argv[2]));
	caller(argc > 1 ? argv[1][0] : '-');
	return 7;
}
