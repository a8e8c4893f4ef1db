/* A count is written to a block that has been freed, over the allocator's link. */
#include <stdio.h>
#include <stdlib.h>

struct object {
	long references;
	char name[40];
};

__attribute__((noinline)) struct object *create(void)
{
	struct object *object = malloc(sizeof(*object)); /* allocation */

	object->references = 1;
	return object;
}

__attribute__((noinline)) void release(struct object *object)
{
	if (--object->references == 0)
		free(object); /* cause */
}

int main(void)
{
	struct object *first = create(), *second = create();

	release(first);
	release(second);
	second->references += 3;
	for (int i = 0; i < 2; i++)
		printf("%p\n", (void *)create());
	return 0;
}
