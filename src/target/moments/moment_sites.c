#include "src/target/moments/moment_sites.h"

#include <fnmatch.h>

#include "replay/image/scan.h"
#include "src/target/target_private.h"

/* Each runs before its runtime walks the stack and looks up names. */
static const struct {
	const char *pattern;
	enum site_role role;
} known_functions[] = {
	{ "_dl_debug_state", SITE_LOADER },
	{ "exit", SITE_EXIT },
	{ "__asan_on_error", SITE_SANITIZER },
	{ "__ubsan_on_report", SITE_SANITIZER },
	{ "_ZN6__tsan16ScopedReportBaseC[12]E*m", SITE_SANITIZER },
	{ "_ZN3std9panicking*panic_with_hook17h*", SITE_RUST_PANIC },
	{ "_RNvNtC*_3std9panicking*panic_with_hook", SITE_RUST_PANIC },
	{ "runtime.fatalpanic", SITE_GO_PANIC },
	{ "runtime.fatalthrow", SITE_GO_PANIC },
	{ "runtime.startpanic_m", SITE_GO_PANIC },
};

struct scan {
	struct moment_sites *sites;
	struct target *target;
	mapping_id mapping;
};

void moment_sites_deinit(struct moment_sites *sites)
{
	vector_for_each(search, &sites->searches)
		location_search_deinit(search);
	vector_deinit(&sites->searches);
	vector_deinit(&sites->scanned);
	vector_deinit(&sites->list);
	*sites = (struct moment_sites){ 0 };
}

static struct bkt_error *add_site(struct moment_sites *sites, struct target *target,
				  struct moment_site site)
{
	const struct space_range *range = space_find(&target->trace->space, site.location.address);

	if (!range || !range->executable)
		return NULL;
	vector_for_each(other, &sites->list) {
		if (other->location.address == site.location.address && other->role == site.role)
			return NULL;
	}
	site.location.mapping = range->mapping;
	TRY(live_insert_breakpoint(target->live, site.location.address));
	return vector_push(&sites->list, site);
}

void moment_site_retire(struct moment_site *site, struct target *target)
{
	if (!site->is_retired)
		error_free(live_remove_breakpoint(target->live, site->location.address));
	site->is_retired = true;
}

/* Most names differ at once, and fnmatch() is slow to find that out. */
static bool matches(const char *pattern, const char *name)
{
	return strncmp(pattern, name, strcspn(pattern, "*[")) == 0 &&
	       fnmatch(pattern, name, 0) == 0;
}

static struct bkt_error *visit_function(void *context, const char *name, uint64_t address)
{
	struct scan *scan = context;

	for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
		enum site_role role = known_functions[i].role;

		if (*name != *known_functions[i].pattern ||
		    !matches(known_functions[i].pattern, name) ||
		    (role != SITE_LOADER && !scan->sites->has_runtime))
			continue;
		address += image_mapping(scan->target->trace->image, scan->mapping).bias;
		return add_site(scan->sites, scan->target,
				(struct moment_site){ { address }, role });
	}
	return NULL;
}

static bool was_scanned(const struct moment_sites *sites, mapping_id mapping)
{
	vector_for_each(scanned, &sites->scanned) {
		if (*scanned == mapping)
			return true;
	}
	return false;
}

static struct bkt_error *add_known_sites(struct moment_sites *sites, struct target *target)
{
	struct trace *trace = target->trace;

	/* Adding a breakpoint leaves the space as it is. */
	vector_for_each(range, &trace->space.ranges) {
		struct scan scan = { sites, target, range->mapping };

		if (!range->executable || was_scanned(sites, range->mapping))
			continue;
		TRY(vector_push(&sites->scanned, range->mapping));
		TRY(module_scan_functions(image_mapping(trace->image, range->mapping).module,
					  visit_function, &scan));
	}
	return NULL;
}

static struct bkt_error *add_chosen_sites(struct moment_sites *sites, struct target *target,
					  struct chosen_location *chosen,
					  struct location_search *search)
{
	TRY(location_search(target->trace->image, &chosen->spec, search));
	vector_for_each(site, &search->sites) {
		if (site->location.mapping && !target_is_loaded(target, site->location.mapping))
			continue;
		chosen->was_found = true;
		TRY(add_site(sites, target,
			     (struct moment_site){ site->location, SITE_CHOSEN, chosen->name }));
	}
	return NULL;
}

struct bkt_error *moment_sites_update(struct moment_sites *sites, struct target *target,
				      chosen_location_vector *chosen)
{
	TRY(target_update_space(target));
	for (size_t i = sites->list.count; i-- > 0;) {
		struct code_location place = sites->list.items[i].location;

		if (space_mapping_at(&target->trace->space, place.address) == place.mapping)
			continue;
		moment_site_retire(&sites->list.items[i], target);
		vector_remove(&sites->list, i, 1);
	}
	TRY(add_known_sites(sites, target));
	for (size_t i = 0; i < chosen->count; i++)
		TRY(add_chosen_sites(sites, target, &chosen->items[i], &sites->searches.items[i]));
	return NULL;
}

struct bkt_error *moment_sites_start(struct moment_sites *sites, struct target *target,
				     chosen_location_vector *chosen)
{
	struct module *program = image_mapping(target->trace->image, target->trace->program).module;

	moment_sites_deinit(sites);
	sites->is_go = module_has_section(program, ".go.buildinfo");
	sites->has_sanitizer = module_has_sanitizer(program);
	sites->has_runtime = sites->is_go || sites->has_sanitizer ||
			     module_section_has_text(program, ".comment", "rustc");
	if (!sites->has_runtime && !chosen->count)
		return NULL;
	for (size_t i = 0; i < chosen->count; i++)
		TRY(vector_push(&sites->searches, (struct location_search){ 0 }));
	return moment_sites_update(sites, target, chosen);
}
