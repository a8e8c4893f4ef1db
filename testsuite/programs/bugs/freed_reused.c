/* A session is freed, its memory goes to a message, and the session is used again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct session {
	long id, started;
	int *requests;
	long spare;
};

struct session *current;
int requests;

__attribute__((noinline)) void log_in(void)
{
	current = malloc(sizeof(*current)); /* allocation */
	current->id = 1;
	current->requests = &requests;
}

__attribute__((noinline)) void log_out(void)
{
	free(current); /* cause */
}

__attribute__((noinline)) void serve(void)
{
	++*current->requests;
}

int main(void)
{
	log_in();
	serve();
	log_out();
	char *message = strdup("goodbye, and come back soon");

	puts(message);
	serve();
	return 0;
}
