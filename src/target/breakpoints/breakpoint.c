#include "src/target/breakpoints/breakpoint.h"

void breakpoint_deinit(struct breakpoint *breakpoint)
{
	free(breakpoint->text);
	vector_deinit(&breakpoint->catches.syscalls);
	location_spec_deinit(&breakpoint->spec);
	location_search_deinit(&breakpoint->search);
}

void breakpoints_deinit(struct breakpoint_table *table)
{
	breakpoints_forget_sites(table);
	vector_for_each(breakpoint, &table->list)
		breakpoint_deinit(breakpoint);
	vector_deinit(&table->list);
}

struct bkt_error *breakpoints_add(struct breakpoint_table *table, struct breakpoint *breakpoint,
				  struct breakpoint **ret)
{
	TRY(vector_push(&table->list, *breakpoint));
	*breakpoint = (struct breakpoint){ 0 };
	*ret = vector_last(&table->list);
	(*ret)->number = ++table->last_number;
	(*ret)->enabled = true;
	return NULL;
}

struct breakpoint *breakpoints_find(const struct breakpoint_table *table, uint64_t number)
{
	vector_for_each(breakpoint, &table->list) {
		if (breakpoint->number == number)
			return breakpoint;
	}
	return NULL;
}

void breakpoints_delete(struct breakpoint_table *table, struct breakpoint *breakpoint)
{
	breakpoint_deinit(breakpoint);
	vector_remove(&table->list, breakpoint - table->list.items, 1);
}

void breakpoints_search_again(struct breakpoint_table *table)
{
	vector_for_each(breakpoint, &table->list)
		location_search_deinit(&breakpoint->search);
	for (size_t i = 0; i < INTERNAL_COUNT; i++)
		location_search_deinit(&table->internal[i]);
}

void breakpoints_forget_sites(struct breakpoint_table *table)
{
	breakpoints_search_again(table);
	vector_for_each(breakpoint, &table->list)
		breakpoint->hits = 0;
	breakpoints_forget_raw(table);
}

void breakpoints_forget_raw(struct breakpoint_table *table)
{
	vector_deinit(&table->raw);
}

struct bkt_error *breakpoints_resolve(struct breakpoint_table *table, struct image *image)
{
	vector_for_each(breakpoint, &table->list) {
		if (breakpoint->kind == KIND_BREAKPOINT)
			TRY(location_search(image, &breakpoint->spec, &breakpoint->search));
	}
	return NULL;
}

struct bkt_error *breakpoints_find_internal(struct breakpoint_table *table, struct image *image,
					    enum internal_breakpoint which, const site_vector **ret)
{
	static const char *const names[] = {
		[INTERNAL_LOADER] = "_dl_debug_state",
		[INTERNAL_CATCH] = "__cxa_begin_catch",
		[INTERNAL_LONGJMP] = "longjmp",
		[INTERNAL_CHECKED_LONGJMP] = "__longjmp_chk",
	};
	struct location_spec spec = { LOCATION_SYMBOL, (char *)names[which] };

	*ret = &table->internal[which].sites;
	return location_search(image, &spec, &table->internal[which]);
}

bool site_is_loaded(const struct site *site, const struct space *space)
{
	uint64_t address = site->location.address;
	const struct space_range *range = space_find(space, address);

	return range && range->executable &&
	       site_is_at(site, (struct code_location){ address, range->mapping });
}

bool breakpoints_is_loader(const struct breakpoint_table *table, struct code_location location)
{
	return sites_find(&table->internal[INTERNAL_LOADER].sites, location);
}

struct breakpoint_hit breakpoints_arrive(struct breakpoint_table *table,
					 struct code_location location)
{
	struct breakpoint_hit hit = { 0 };

	/* Backwards, so that the lowest number is reported and deleting is safe. */
	for (size_t i = table->list.count; i-- > 0;) {
		struct breakpoint *breakpoint = &table->list.items[i];
		const struct site *site = sites_find(&breakpoint->search.sites, location);

		if (!breakpoint->enabled || !site)
			continue;
		breakpoint->hits++;
		if (breakpoint->ignore_count) {
			breakpoint->ignore_count--;
			continue;
		}
		hit = (struct breakpoint_hit){
			.number = breakpoint->number,
			.temporary = breakpoint->temporary,
			.at_function = site->entry && site->kind != SYMBOL_INLINED,
		};
		if (breakpoint->temporary)
			breakpoints_delete(table, breakpoint);
	}
	return hit;
}

/* As in GDB on x86, which cannot watch for reads alone, an access that changes nothing is one. */
bool watchpoint_trigger(struct breakpoint *watchpoint, const struct watched_value *value,
			struct breakpoint_hit *hit)
{
	struct watched_value old_value = watchpoint->watch.value;
	bool is_same = watched_values_equal(&old_value, value);

	watchpoint->watch.value = *value;
	if (watchpoint->kind == (is_same ? KIND_WRITE_WATCHPOINT : KIND_READ_WATCHPOINT))
		return false;
	watchpoint->hits++;
	if (watchpoint->ignore_count) {
		watchpoint->ignore_count--;
		return false;
	}
	*hit = (struct breakpoint_hit){
		.number = watchpoint->number,
		.kind = watchpoint->kind,
		.old_value = old_value,
	};
	return true;
}

struct bkt_error *sites_ranges(const site_vector *sites, code_range_vector *ranges)
{
	vector_for_each(site, sites) {
		struct code_location location = site->location;

		TRY(vector_push(ranges, (struct code_range){ location.address, location.address + 1,
							     location.mapping }));
	}
	return NULL;
}

struct bkt_error *breakpoints_ranges(const struct breakpoint_table *table,
				     code_range_vector *ranges)
{
	vector_for_each(breakpoint, &table->list) {
		if (breakpoint->enabled)
			TRY(sites_ranges(&breakpoint->search.sites, ranges));
	}
	vector_for_each(raw, &table->raw) {
		if (raw->owner == OWNER_CLIENT && !raw_is_watchpoint(raw))
			TRY(vector_push(ranges,
					(struct code_range){ raw->address, raw->address + 1 }));
	}
	return table->goal ? sites_ranges(table->goal, ranges) : NULL;
}
