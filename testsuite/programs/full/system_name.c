/* Looks at the end of what uname() has written, or with an argument only keeps it. */
#include <string.h>
#include <sys/utsname.h>

struct utsname names;

__attribute__((noinline)) void after_call(void)
{
}

int main(int argc, char **argv)
{
	memset(&names, '?', sizeof(names) - 1);
	uname(&names);
	after_call();
	if (argc == 1 && names.machine[0] == '?')
		return 1;
	return 0;
}
