/* Greets each name in a list. A long one overwrites the stack. */
#include <stdio.h>

static const char *copy_word(char *to, const char *from)
{
	while (*from && *from != ',')
		*to++ = *from++;
	*to = '\0';
	return from;
}

static const char *greet_one(const char *list)
{
	char name[16];
	const char *rest = copy_word(name, list);

	printf("Hello, %.15s!\n", name);
	return rest;
}

static void greet_all(const char *list)
{
	while (*list) {
		list = greet_one(list);
		list += *list == ',';
	}
}

int main(int argc, char **argv)
{
	setbuf(stdout, NULL);
	greet_all(argc > 1 ? argv[1] : "world");
	return 0;
}
