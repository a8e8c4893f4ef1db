/* A packet that is shorter than its header gives a length below zero. */
#include <stdlib.h>
#include <string.h>

volatile unsigned header = 8;
size_t length;

__attribute__((noinline)) void parse(unsigned size)
{
	length = size - header; /* cause */
}

int main(int argc, char **argv)
{
	char *volatile body = malloc(100);

	parse(argc);
	memset(body, 1, length);
	return body[argc];
}
