/* Code locations as people name them, and the addresses that they stand for. */
#ifndef BACKTRAIL_TARGET_BREAKPOINTS_LOCATION_H
#define BACKTRAIL_TARGET_BREAKPOINTS_LOCATION_H

#include "replay/image/lookup.h"

struct code_location {
	uint64_t address;
	mapping_id mapping;
};

enum location_kind {
	LOCATION_FUNCTION, /* Past the prologue of NAME; only in FILE, if that is given. */
	LOCATION_LINE,
	LOCATION_SYMBOL, /* NAME's address plus ADDRESS. */
	LOCATION_ADDRESS,
};

struct location_spec {
	enum location_kind kind;
	char *name;
	char *file;
	uint32_t line;
	uint64_t address;
};

struct site {
	struct code_location location; /* A mapping of 0 matches any. */
	enum symbol_kind kind;
	uint32_t line;  /* For LOCATION_LINE. */
	uint64_t entry; /* The symbol's own address, or 0. */
};

typedef VECTOR(struct site) site_vector;

/* A search that can go on as more code is loaded. All zeros is a new one. */
struct location_search {
	site_vector sites; /* The answer so far. */
	site_vector candidates;
	size_t mappings_searched;
	bool has_file;
};

void location_spec_deinit(struct location_spec *spec);
void location_search_deinit(struct location_search *search);

/* Looks in the mappings that SEARCH has not seen yet. */
MUST_CHECK struct bkt_error *location_search(struct image *image, const struct location_spec *spec,
					     struct location_search *search);

/* Why SEARCH has found nothing: BKT_ERROR_NOT_FOUND if code that loads later could help. */
MUST_CHECK struct bkt_error *location_not_found(const struct location_spec *spec,
						const struct location_search *search);

/* The first of SITES that is at LOCATION, or NULL. */
const struct site *sites_find(const site_vector *sites, struct code_location location);

static inline bool site_is_at(const struct site *site, struct code_location location)
{
	return site->location.address == location.address &&
	       (!site->location.mapping || site->location.mapping == location.mapping);
}

#endif
