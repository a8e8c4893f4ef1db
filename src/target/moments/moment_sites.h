/* Breakpoints at the places where a process starts to report a failure. */
#ifndef BACKTRAIL_TARGET_MOMENTS_MOMENT_SITES_H
#define BACKTRAIL_TARGET_MOMENTS_MOMENT_SITES_H

#include "src/target/target.h"

enum site_role {
	SITE_LOADER, /* The dynamic linker has changed what is loaded. */
	SITE_EXIT,   /* The C library's exit(), after which LeakSanitizer runs. */
	SITE_SANITIZER,
	SITE_RUST_PANIC,
	SITE_GO_PANIC,
	SITE_CHOSEN, /* By the user. */
};

struct moment_site {
	struct code_location location;
	enum site_role role;
	const char *name; /* For SITE_CHOSEN: as the user gave it. */
	unsigned hits;
	bool is_retired; /* It has no breakpoint any more, and is listed so that it gets none. */
};

struct chosen_location {
	const char *name;
	struct location_spec spec;
	bool was_found; /* In any process. */
};

typedef VECTOR(struct chosen_location) chosen_location_vector;

/* All zeros is an empty set. */
struct moment_sites {
	VECTOR(struct moment_site) list;
	VECTOR(struct location_search) searches; /* One for each chosen location. */
	u32_vector scanned;                      /* Mappings. */
	bool has_runtime;                        /* That of a sanitizer, Rust or Go. */
	bool has_sanitizer;
	bool is_go;
};

void moment_sites_deinit(struct moment_sites *sites);

/* In a program that is new to us. It costs next to nothing if there is nothing to watch for. */
MUST_CHECK struct bkt_error *moment_sites_start(struct moment_sites *sites, struct target *target,
						chosen_location_vector *chosen);

/* At a SITE_LOADER. */
MUST_CHECK struct bkt_error *moment_sites_update(struct moment_sites *sites, struct target *target,
						 chosen_location_vector *chosen);

void moment_site_retire(struct moment_site *site, struct target *target);

#endif
