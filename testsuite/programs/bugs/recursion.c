/* Two settings name each other, so that expanding either never ends. */
#include <stdio.h>
#include <string.h>

const char *settings[][2] = { { "home", "$root" }, { "root", "$home" }, { "user", "ada" } };

int expand(const char *text, char *out);

__attribute__((noinline)) int look_up(const char *name, char *out)
{
	for (int i = 0; i < 3; i++)
		if (!strcmp(settings[i][0], name))
			return 1 + expand(settings[i][1], out); /* cause */
	return 0;
}

__attribute__((noinline)) int expand(const char *text, char *out)
{
	char value[200];

	if (*text != '$')
		return sprintf(out, "%s", text);
	look_up(text + 1, value); /* cause */
	return sprintf(out, "%s", value);
}

int main(void)
{
	char out[200];

	expand("$user", out);
	expand("$home", out);
	puts(out);
	return 0;
}
