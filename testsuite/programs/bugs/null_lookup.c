/* A lookup fails, and its result travels through a structure before it is used. */
#include <stdio.h>
#include <string.h>

struct user {
	const char *name;
	int quota;
};

struct request {
	int size;
	struct user *user;
};

struct user users[] = { { "ada", 10 }, { "linus", 20 }, { "grace", 30 } };

__attribute__((noinline)) struct user *find_user(const char *name)
{
	for (size_t i = 0; i < sizeof(users) / sizeof(*users); i++)
		if (!strcmp(users[i].name, name))
			return &users[i];
	return NULL; /* cause */
}

__attribute__((noinline)) int allowed(const struct request *request)
{
	return request->size <= request->user->quota;
}

int main(void)
{
	static const char *names[] = { "grace", "ada", "dennis" };

	for (int i = 0; i < 3; i++) {
		struct request request = { 15, find_user(names[i]) };

		printf("%s: %d\n", names[i], allowed(&request));
	}
	return 0;
}
