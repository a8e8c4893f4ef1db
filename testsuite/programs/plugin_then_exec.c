/* Calls into a library that it unloads again, and then, given an argument, runs itself anew. */
#include <dlfcn.h>
#include <unistd.h>

static void done(void)
{
}

int main(int argc, char **argv)
{
	void *library = dlopen("libz.so.1", RTLD_NOW);
	const char *(*version)(void) = dlsym(library, "zlibVersion");

	version();
	dlclose(library);
	if (argc > 1)
		execl(argv[0], argv[0], NULL);
	done();
	return 0;
}
