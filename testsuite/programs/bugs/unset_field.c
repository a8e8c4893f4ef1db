/* A constructor forgets one field, which then holds what an earlier block left there. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
	long key, value;
	struct node *next;
};

__attribute__((noinline)) struct node *new_node(long key)
{
	struct node *node = malloc(sizeof(*node)); /* cause */

	node->key = key;
	node->value = 2 * key;
	return node;
}

int main(void)
{
	char *banner = strdup("a banner of this length");
	long sum = 0;

	puts(banner);
	free(banner);
	for (struct node *node = new_node(1); node; node = node->next)
		sum += node->value;
	printf("%ld\n", sum);
	return 0;
}
