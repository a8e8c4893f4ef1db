/* A list is walked through a node that has been freed. */
#include <stdio.h>
#include <stdlib.h>

struct node {
	struct node *next;
	int value;
};

__attribute__((noinline)) struct node *push(struct node *next, int value)
{
	struct node *node = malloc(sizeof(*node)); /* allocation */

	node->next = next;
	node->value = value;
	return node;
}

__attribute__((noinline)) void drop_odd(struct node *list)
{
	for (struct node *node = list, *next; node; node = next) {
		next = node->next;
		if (node->value % 2)
			free(node); /* cause */
	}
}

int main(void)
{
	struct node *list = NULL;
	int sum = 0;

	for (int i = 0; i < 3; i++)
		list = push(list, i);
	drop_odd(list);
	for (struct node *node = list; node; node = node->next)
		sum += node->value;
	printf("%d\n", sum);
	return 0;
}
