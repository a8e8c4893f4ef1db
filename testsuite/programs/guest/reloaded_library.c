/* Loads each library named, where the one before it was. */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *previous = NULL;

	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		void *answer = dlsym(library, "answer");

		CHECK(answer && (!previous || answer == previous));
		CHECK(call(answer) == i);
		dlclose(library);
		previous = answer;
	}
	return 0;
}
