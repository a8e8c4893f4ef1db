/* A null is stored in a table, which then grows and moves several times. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct table {
	char **words;
	size_t count;
};

__attribute__((noinline)) void add(struct table *table, const char *word)
{
	table->words = realloc(table->words, (table->count + 1) * sizeof(char *));
	table->words[table->count++] = strdup(word);
}

__attribute__((noinline)) void forget(struct table *table, size_t index)
{
	free(table->words[index]);
	table->words[index] = NULL; /* cause */
}

int main(void)
{
	struct table table = { NULL, 0 };
	size_t letters = 0;

	for (int i = 0; i < 300; i++) {
		add(&table, "a word that is long enough");
		if (i == 7)
			forget(&table, 5);
	}
	for (size_t i = 0; i < table.count; i++)
		letters += strlen(table.words[i]);
	printf("%zu\n", letters);
	return 0;
}
