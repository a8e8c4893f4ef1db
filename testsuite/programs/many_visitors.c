/* many_visitors N: N threads call visit(), one after another. The first thread never does. */
#include <pthread.h>
#include <stdlib.h>

static void *visit(void *result)
{
	return result;
}

static void done(void)
{
}

int main(int argc, char **argv)
{
	pthread_t thread;

	for (int i = atoi(argv[1]); i > 0; i--) {
		pthread_create(&thread, NULL, visit, NULL);
		pthread_join(thread, NULL);
	}
	done();
	return 0;
}
