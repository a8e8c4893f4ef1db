/* With -DLIBRARY, a library. Otherwise loads that, calls it and unloads it, twice.
 * With a second argument it then calls it once more. */
#include <dlfcn.h>

#ifdef LIBRARY
#line 1 "plugin.c"
int plugin_work(int x);

int plugin_work(int x)
{
	return x + 1;
}
#else
int main(int argc, char **argv)
{
	int (*work)(int) = 0;
	int sum = 0;

	for (int i = 0; i < 2; i++) {
		void *library = dlopen(argv[1], RTLD_NOW);

		work = (int (*)(int))dlsym(library, "plugin_work");
		sum = work(sum);
		dlclose(library);
	}
	return argc > 2 ? work(sum) : sum;
}
#endif
