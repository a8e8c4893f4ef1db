#include "replay/image/elf/debuginfod.h"

#include "replay/base/util.h"

#ifdef HAVE_DEBUGINFOD

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <string.h>

/* The library's function NAME, with its own type. */
#define FUNCTION(fetcher, name) ((typeof(name) *)dlsym((fetcher)->library, #name))

static const char library_name[] = "libdebuginfod.so.1";

void fetcher_enable(struct fetcher *fetcher, const struct observer *observer)
{
	const char *urls = secure_getenv(DEBUGINFOD_URLS_ENV_VAR);

	fetcher->is_enabled = urls && urls[strspn(urls, " ")];
	fetcher->observer = observer;
}

void fetcher_deinit(struct fetcher *fetcher)
{
	if (fetcher->client)
		FUNCTION(fetcher, debuginfod_end)(fetcher->client);
	if (fetcher->library)
		dlclose(fetcher->library);
}

static struct fetcher *fetcher_of(debuginfod_client *client)
{
	struct fetcher loaded = { .library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD) };
	struct fetcher *fetcher = FUNCTION(&loaded, debuginfod_get_user_data)(client);

	fetcher_deinit(&loaded);
	return fetcher;
}

static int report_progress(debuginfod_client *client, long done, long total)
{
	struct fetcher *fetcher = fetcher_of(client);
	struct bkt_error *error =
		observer_progress(fetcher->observer, "Downloading", MAX(done, 0), MAX(total, 0));

	fetcher->is_enabled &= !error;
	error_free(error);
	return !fetcher->is_enabled;
}

static bool begin(struct fetcher *fetcher)
{
	/* It is never unloaded, as libcurl's resolver threads may outlast a request. */
	fetcher->library = dlopen(library_name, RTLD_LAZY | RTLD_NODELETE);
	if (fetcher->library)
		fetcher->client = FUNCTION(fetcher, debuginfod_begin)();
	if (!fetcher->client) {
		observer_notice(fetcher->observer, "warning: $DEBUGINFOD_URLS is ignored: %s.",
				fetcher->library ? "libdebuginfod cannot start" : dlerror());
		fetcher->is_enabled = false;
		return false;
	}
	FUNCTION(fetcher, debuginfod_set_user_data)(fetcher->client, fetcher);
	FUNCTION(fetcher, debuginfod_set_progressfn)(fetcher->client, report_progress);
	return true;
}

/* A descriptor, or a negative error number. */
static int find(struct fetcher *fetcher, struct fetch_request request, char **ret)
{
	const unsigned char *id = request.build_id->bytes;
	int size = request.build_id->size;

	if (request.kind == FETCH_EXECUTABLE)
		return FUNCTION(fetcher, debuginfod_find_executable)(fetcher->client, id, size,
								     ret);
	if (request.kind == FETCH_DEBUG_INFO)
		return FUNCTION(fetcher, debuginfod_find_debuginfo)(fetcher->client, id, size, ret);
	return FUNCTION(fetcher, debuginfod_find_source)(fetcher->client, id, size, request.path,
							 ret);
}

char *fetcher_get(struct fetcher *fetcher, struct fetch_request request)
{
	char *path = NULL;

	/* The protocol knows sources only by their absolute paths. */
	if (!fetcher->is_enabled || !request.build_id->size ||
	    (request.kind == FETCH_SOURCE && *request.path != '/'))
		return NULL;
	if (!fetcher->client && !begin(fetcher))
		return NULL;

	int result = find(fetcher, request, &path);
	if (result >= 0) {
		close(result);
		return path;
	}
	if (result != -ENOENT || !fetcher->is_enabled) {
		observer_notice(fetcher->observer,
				"warning: debuginfod failed for %s, and is not asked again: %s.",
				request.path, strerror(fetcher->is_enabled ? -result : ECANCELED));
		fetcher->is_enabled = false;
	}
	return NULL;
}

#else

void fetcher_enable(struct fetcher *fetcher, const struct observer *observer)
{
}

void fetcher_deinit(struct fetcher *fetcher)
{
}

char *fetcher_get(struct fetcher *fetcher, struct fetch_request request)
{
	return NULL;
}

#endif
