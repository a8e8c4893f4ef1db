#include "src/target/breakpoints/location.h"

#include "replay/base/text.h"

void location_spec_deinit(struct location_spec *spec)
{
	free(TAKE(spec->name));
	free(TAKE(spec->file));
}

void location_search_deinit(struct location_search *search)
{
	vector_deinit(&search->sites);
	vector_deinit(&search->candidates);
	*search = (struct location_search){ 0 };
}

const struct site *sites_find(const site_vector *sites, struct code_location location)
{
	vector_for_each(site, sites) {
		if (site_is_at(site, location))
			return site;
	}
	return NULL;
}

static bool is_in_file(struct image *image, struct code_location location, const char *file)
{
	struct source_line line;

	if (!image_line_at(image, location.mapping, location.address, &line) ||
	    !text_ends_with(line.path, file))
		return false;

	size_t before = strlen(line.path) - strlen(file);
	return before == 0 || line.path[before - 1] == '/';
}

static struct site function_site(struct image *image, mapping_id mapping, uint64_t entry)
{
	return (struct site){ { image_skip_prologue(image, mapping, entry), mapping },
			      SYMBOL_FUNCTION,
			      .entry = entry };
}

static struct bkt_error *add_ifunc_sites(struct image *image, mapping_id mapping,
					 const struct symbol *resolver, site_vector *sites)
{
	AUTO_VECTOR u64_vector choices = { 0 };

	TRY(image_ifunc_choices(image, mapping, resolver, &choices));
	vector_for_each(entry, &choices)
		TRY(vector_push(sites, function_site(image, mapping, *entry)));
	if (choices.count)
		return NULL;
	return vector_push(sites, ((struct site){ { resolver->address, mapping },
						  SYMBOL_IFUNC,
						  .entry = resolver->address }));
}

static struct bkt_error *search_symbols(struct image *image, mapping_id mapping,
					const struct location_spec *spec,
					struct location_search *search)
{
	AUTO_VECTOR symbol_vector symbols = { 0 };

	TRY(image_find_symbols(image, mapping, spec->name, &symbols));
	vector_for_each(symbol, &symbols) {
		struct site site = { { symbol->address, mapping },
				     symbol->kind,
				     .entry = symbol->address };

		if (spec->kind == LOCATION_SYMBOL) {
			site.location.address += spec->address;
			if (symbol->kind == SYMBOL_INLINED)
				continue;
		} else if (symbol->kind == SYMBOL_DATA ||
			   (spec->file && !is_in_file(image, site.location, spec->file))) {
			continue;
		} else if (symbol->kind == SYMBOL_FUNCTION) {
			site = function_site(image, mapping, symbol->address);
		} else if (symbol->kind == SYMBOL_IFUNC) {
			TRY(add_ifunc_sites(image, mapping, symbol, &search->candidates));
			continue;
		}
		TRY(vector_push(&search->candidates, site));
	}
	return NULL;
}

static struct bkt_error *search_lines(struct image *image, mapping_id mapping,
				      const struct location_spec *spec,
				      struct location_search *search)
{
	struct line_search lines = { 0 };
	struct bkt_error *error = image_find_line(image, mapping, spec->file, spec->line, &lines);

	search->has_file |= lines.has_file;
	for (size_t i = 0; !error && i < lines.locations.count; i++) {
		struct site site = { { lines.locations.items[i].start, mapping },
				     .line = lines.line };
		error = vector_push(&search->candidates, site);
	}
	vector_deinit(&lines.locations);
	return error;
}

/*
 * A PLT entry stands in for a function that is not loaded yet, and for an indirect one whose
 * choices are not known: the symbol of that is a resolver, which callers never reach.
 */
static struct bkt_error *choose_sites(struct location_search *search)
{
	uint32_t lowest_line = UINT32_MAX;
	bool has_plt = false;
	bool has_ifunc = false;
	bool has_body = false;

	vector_for_each(site, &search->candidates) {
		lowest_line = MIN(lowest_line, site->line);
		has_plt |= site->kind == SYMBOL_PLT;
		has_ifunc |= site->kind == SYMBOL_IFUNC;
		has_body |= site->kind != SYMBOL_PLT && site->kind != SYMBOL_IFUNC;
	}

	search->sites.count = 0;
	vector_for_each(site, &search->candidates) {
		if (site->line != lowest_line || (site->kind == SYMBOL_IFUNC && has_plt) ||
		    (site->kind == SYMBOL_PLT && has_body && !has_ifunc))
			continue;
		/* An old version of a function can also be one of its resolver's choices. */
		if (site->kind != SYMBOL_FUNCTION || !site->entry ||
		    !sites_find(&search->sites, site->location))
			TRY(vector_push(&search->sites, *site));
	}
	return NULL;
}

struct bkt_error *location_search(struct image *image, const struct location_spec *spec,
				  struct location_search *search)
{
	if (spec->kind == LOCATION_ADDRESS) {
		search->sites.count = 0;
		return vector_push(&search->sites, (struct site){ { spec->address } });
	}

	for (; search->mappings_searched < image_mapping_count(image);
	     search->mappings_searched++) {
		mapping_id mapping = search->mappings_searched;

		if (!image_mapping(image, mapping).module)
			continue;
		if (spec->kind == LOCATION_LINE)
			TRY(search_lines(image, mapping, spec, search));
		else
			TRY(search_symbols(image, mapping, spec, search));
	}
	return choose_sites(search);
}

struct bkt_error *location_not_found(const struct location_spec *spec,
				     const struct location_search *search)
{
	if (spec->kind == LOCATION_SYMBOL)
		return error_new(BKT_ERROR_NOT_FOUND, "No symbol \"%s\" in current context.",
				 spec->name);
	if (spec->kind == LOCATION_FUNCTION && spec->file)
		return error_new(BKT_ERROR_NOT_FOUND, "Function \"%s\" not defined in \"%s\".",
				 spec->name, spec->file);
	if (spec->kind == LOCATION_FUNCTION)
		return error_new(BKT_ERROR_NOT_FOUND, "Function \"%s\" not defined.", spec->name);
	if (search->has_file)
		return error_new(BKT_ERROR_INVALID, "No line %u in file \"%s\".", spec->line,
				 spec->file);
	return error_new(BKT_ERROR_NOT_FOUND, "No source file named %s.", spec->file);
}
