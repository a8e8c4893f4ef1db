/* The second free of a block goes unnoticed, and the one of the memory's next owner fails. */
#include <stdlib.h>

int main(void)
{
	char *volatile first = malloc(40);

	free(first); /* cause */

	char *volatile second = malloc(40);

	free(first); /* cause */
	free(second);
	return 0;
}
