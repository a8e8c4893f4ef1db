/* many_libraries LIBRARY...: loads each, and calls it. With -DLIBRARY it is such a library. */
#ifdef LIBRARY
int plugin(void)
{
	return 0;
}
#else
#include <dlfcn.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);

		if (!library || ((int (*)(void))dlsym(library, "plugin"))())
			return 1;
	}
	return 0;
}
#endif
