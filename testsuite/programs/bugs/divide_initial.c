/* The operands of a division that overflows are as they were initialised. */
#include <limits.h>

volatile int lowest = INT_MIN;
volatile int sign = -1;

int main(void)
{
	return lowest / sign; /* cause */
}
