/* One thread replaces the settings, and frees the old ones while another may be reading them. */
#include "race.h"

#define LIMIT 1000

struct settings {
	long limit; /* free() writes here. */
};

static struct settings *volatile current;

static struct settings *load_settings(void)
{
	struct settings *settings = malloc(sizeof(*settings));

	settings->limit = LIMIT;
	return settings;
}

static void *serve(void *unused)
{
	for (int request = 0; request < 20; request++) {
		const struct settings *settings = current;

		if (settings->limit != LIMIT)
			abort();
		work(request);
	}
	return NULL;
}

static void *reload(void *unused)
{
	struct settings *old = current;

	for (int job = 0; job < 5; job++)
		work(job);
	current = load_settings();
	free(old);
	return NULL;
}

int main(void)
{
	current = load_settings();
	run_both(serve, reload);
	return 0;
}
