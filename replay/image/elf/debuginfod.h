/* Files from the servers in $DEBUGINFOD_URLS, by build ID. */
#ifndef BACKTRAIL_IMAGE_ELF_DEBUGINFOD_H
#define BACKTRAIL_IMAGE_ELF_DEBUGINFOD_H

#include "replay/base/observer.h"
#include "replay/image/common/module_header.h"

enum fetched_kind {
	FETCH_EXECUTABLE,
	FETCH_DEBUG_INFO,
	FETCH_SOURCE,
};

struct fetch_request {
	enum fetched_kind kind;
	const struct build_id *build_id;
	const char *path; /* Of the source, or else of the module. */
};

/* All zeros fetches nothing. */
struct fetcher {
	bool is_enabled; /* A failure other than a missing file clears it, after a notice. */
	const struct observer *observer;
	void *library; /* libdebuginfod brings in libcurl, so it is loaded on first use. */
	struct debuginfod_client *client;
};

/* It does nothing unless $DEBUGINFOD_URLS names a server. */
void fetcher_enable(struct fetcher *fetcher, const struct observer *observer);
void fetcher_deinit(struct fetcher *fetcher);

/* The file's path in libdebuginfod's cache, which the caller frees; or NULL. */
char *fetcher_get(struct fetcher *fetcher, struct fetch_request request);

#endif
