/* Another thread clears a name with the wrong size, and with it the pointer that follows. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct item {
	struct item *next;
	long cents;
};

struct bill {
	char name[24];
	struct item *items;
	char note[32];
};

static volatile size_t field_size = 32;

static void *clear_name(void *argument)
{
	struct bill *bill = argument;

	memset(bill->name, 0, field_size); /* cause */
	return NULL;
}

__attribute__((noinline)) static long total_of(const struct bill *bill)
{
	long total = 0;
	const struct item *item = bill->items;

	do {
		total += item->cents;
		item = item->next;
	} while (item);
	return total;
}

int main(void)
{
	struct bill *bill = malloc(sizeof(*bill));
	pthread_t cleaner;

	strcpy(bill->name, "Ada");
	bill->items = calloc(1, sizeof(struct item));
	bill->items->cents = 1250;
	printf("%ld\n", total_of(bill));
	pthread_create(&cleaner, NULL, clear_name, bill);
	pthread_join(cleaner, NULL);
	printf("%ld\n", total_of(bill));
	return 0;
}
