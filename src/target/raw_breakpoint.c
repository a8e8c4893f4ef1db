#include "src/target/raw_breakpoint.h"

#include "src/target/target_private.h"

static struct raw_breakpoint *find(const struct target *target, const struct raw_breakpoint *wanted)
{
	vector_for_each(raw, &target->breakpoints.raw) {
		if (raw->kind == wanted->kind && raw->owner == wanted->owner &&
		    raw->address == wanted->address &&
		    (raw->size == wanted->size || !raw_is_watchpoint(raw)))
			return raw;
	}
	return NULL;
}

static struct bkt_error *change_process(struct target *target, const struct raw_breakpoint *raw,
					bool inserts)
{
	struct watchpoint watch = raw_watchpoint(raw);

	if (!target_has_process(target) || raw->is_deferred)
		return NULL;
	if (raw_is_watchpoint(raw))
		return inserts ? live_insert_watchpoint(target->live, watch)
			       : live_remove_watchpoint(target->live, watch);
	return inserts ? live_insert_breakpoint(target->live, raw->address)
		       : live_remove_breakpoint(target->live, raw->address);
}

struct bkt_error *target_insert_breakpoint(struct target *target, struct raw_breakpoint raw)
{
	struct breakpoint_table *table = &target->breakpoints;

	if (find(target, &raw))
		return NULL;
	TRY(vector_reserve(&table->raw, table->raw.count + 1));
	raw.is_deferred = target->timeline.in_past;

	/* A replay can watch more than the processor, and the next move may be one. */
	struct bkt_error *error = change_process(target, &raw, true);
	if (error && raw_is_watchpoint(&raw) && target_has_values(target)) {
		error_free(TAKE(error));
		raw.is_deferred = true;
	}
	return error ?: vector_push(&table->raw, raw);
}

struct bkt_error *target_insert_deferred(struct target *target)
{
	vector_for_each(raw, &target->breakpoints.raw) {
		struct raw_breakpoint wanted = *raw;

		wanted.is_deferred = false;
		if (raw->is_deferred)
			TRY(change_process(target, &wanted, true));
		*raw = wanted;
	}
	return NULL;
}

struct bkt_error *target_remove_breakpoint(struct target *target, struct raw_breakpoint raw)
{
	struct breakpoint_table *table = &target->breakpoints;
	const struct raw_breakpoint *found = find(target, &raw);

	if (!found)
		return NULL;
	raw = *found;
	vector_remove(&table->raw, found - table->raw.items, 1);
	return change_process(target, &raw, false);
}

struct bkt_error *target_remove_breakpoints(struct target *target, enum breakpoint_owner owner)
{
	const struct breakpoint_table *table = &target->breakpoints;
	struct bkt_error *error = NULL;

	for (size_t i = table->raw.count; i-- > 0;) {
		struct raw_breakpoint raw = table->raw.items[i];

		if (raw.owner == owner)
			error = error_first(error, target_remove_breakpoint(target, raw));
	}
	return error;
}

/* WANTED maps each address to its mapping plus 1. */
static struct bkt_error *want_sites(const struct space *space, const site_vector *sites,
				    struct hash_map *wanted)
{
	vector_for_each(site, sites) {
		uint64_t address = site->location.address;

		if (site_is_loaded(site, space))
			TRY(hash_map_put(wanted, address,
					 (uint64_t)space_mapping_at(space, address) + 1));
	}
	return NULL;
}

static struct bkt_error *list_wanted(struct breakpoint_table *table, struct trace *trace,
				     struct hash_map *wanted)
{
	const site_vector *loader;
	bool any = false;

	TRY(breakpoints_resolve(table, trace->image));
	vector_for_each(breakpoint, &table->list) {
		any |= breakpoint->enabled && breakpoint->kind == KIND_BREAKPOINT;
		if (breakpoint->enabled)
			TRY(want_sites(&trace->space, &breakpoint->search.sites, wanted));
	}
	if (!any)
		return NULL;
	TRY(breakpoints_find_internal(table, trace->image, INTERNAL_LOADER, &loader));
	return want_sites(&trace->space, loader, wanted);
}

struct bkt_error *target_insert_user_breakpoints(struct target *target)
{
	struct breakpoint_table *table = &target->breakpoints;
	CLEANUP(hash_map_deinit) struct hash_map missing = { 0 };

	if (table->list.count)
		TRY(target_update_space(target));
	TRY(list_wanted(table, target->trace, &missing));
	for (size_t i = table->raw.count; i-- > 0;) {
		struct raw_breakpoint raw = table->raw.items[i];

		if (raw.owner != OWNER_USER)
			continue;
		if (hash_map_get(&missing, raw.address) == (uint64_t)raw.mapping + 1)
			hash_map_remove(&missing, raw.address);
		else
			TRY(target_remove_breakpoint(target, raw));
	}
	hash_map_for_each(entry, &missing) {
		struct raw_breakpoint raw = {
			.owner = OWNER_USER,
			.address = entry->key,
			.mapping = (mapping_id)(entry->value - 1),
		};

		TRY(error_wrap(target_insert_breakpoint(target, raw),
			       "Cannot insert a breakpoint"));
	}
	return NULL;
}

struct bkt_error *target_insert_user_watchpoints(struct target *target)
{
	vector_for_each(breakpoint, &target->breakpoints.list) {
		struct raw_breakpoint raw = {
			.kind = breakpoint->kind == KIND_WRITE_WATCHPOINT ? RAW_WRITE_WATCHPOINT
									  : RAW_ACCESS_WATCHPOINT,
			.owner = OWNER_USER_WATCHPOINT,
			.address = breakpoint->watch.address,
			.size = breakpoint->watch.size,
		};

		if (breakpoint->enabled && is_watchpoint(breakpoint))
			TRY(error_wrap(target_insert_breakpoint(target, raw),
				       "Could not insert hardware watchpoint %u",
				       breakpoint->number));
	}
	return NULL;
}

const struct raw_breakpoint *target_breakpoint_at(const struct target *target, uint64_t address)
{
	vector_for_each(raw, &target->breakpoints.raw) {
		if (!raw_is_watchpoint(raw) && raw->address == address)
			return raw;
	}
	return NULL;
}

const struct raw_breakpoint *target_watchpoint_at(const struct target *target, uint64_t address)
{
	vector_for_each(raw, &target->breakpoints.raw) {
		if (raw_is_watchpoint(raw) && address - raw->address < raw->size)
			return raw;
	}
	return NULL;
}
