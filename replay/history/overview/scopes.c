#include "replay/history/overview/scopes.h"

#include "replay/image/lookup.h"
#include "replay/image/readable/short_name.h"
#include "replay/image/readable/system_code.h"

void scopes_deinit(struct scopes *scopes)
{
	vector_deinit(&scopes->infos);
	hash_map_deinit(&scopes->ids);
	vector_deinit(&scopes->by_function);
	vector_deinit(&scopes->by_run);
	vector_deinit(&scopes->pieces);
	vector_deinit(&scopes->calls);
}

bool call_view_hides(const struct call_view *view)
{
	return view->shows_function || skip_list_has(view->skips, SKIP_ANY);
}

/* Gives TABLE an item at INDEX. New ones are 0. */
static struct bkt_error *reach(u32_vector *table, size_t index)
{
	if (index < table->count)
		return NULL;
	TRY(vector_reserve(table, index + 1));
	memset(table->items + table->count, 0, (index + 1 - table->count) * sizeof(*table->items));
	table->count = index + 1;
	return NULL;
}

static struct bkt_error *add_scope(struct scopes *scopes, struct scope_info info, scope_id *ret)
{
	if (!scopes->infos.count)
		TRY(vector_push(&scopes->infos, (struct scope_info){ 0 }));
	info.depth = scope_info(scopes, info.parent)->depth + 1;
	*ret = (scope_id)scopes->infos.count;
	return vector_push(&scopes->infos, info);
}

static bool passes_filter(const struct call_view *view, function_id function)
{
	return !view->shows_function || view->shows_function(view->context, function);
}

static struct bkt_error *add_function(struct scopes *scopes, function_id function)
{
	const struct call_view *view = &scopes->view;
	struct scope_info info = {
		.function = function,
		.is_shown = passes_filter(view, function) &&
			    !skips_function(view->skips, SKIP_ANY, scopes->image, function),
	};

	if (info.is_shown)
		info.name = view->short_names ? image_function_short_name(scopes->image, function)
					      : image_function_name(scopes->image, function);
	return add_scope(scopes, info, &scopes->by_function.items[function]);
}

struct bkt_error *scope_of_function(struct scopes *scopes, function_id function, scope_id *ret)
{
	TRY(reach(&scopes->by_function, function));
	if (!scopes->by_function.items[function])
		TRY(add_function(scopes, function));

	scope_id id = scopes->by_function.items[function];

	*ret = scope_info(scopes, id)->is_shown ? id : 0;
	return NULL;
}

/* *SHOWN comes in as the shown scope around CALL, and becomes CALL's own unless that is hidden. */
static struct bkt_error *enter_inlined(struct scopes *scopes, function_id function,
				       const struct inlined_call *call, scope_id *shown)
{
	mapping_id mapping = image_function(scopes->image, function).mapping;
	uint64_t identity[] = { function, call->entry, call->depth };
	uint64_t key = hash_bytes(identity, sizeof(identity), 0);
	scope_id id;

	for (; (id = (scope_id)hash_map_get(&scopes->ids, key)); key++) {
		const struct scope_info *found = scope_info(scopes, id);

		if (found->function == function && found->entry == call->entry &&
		    found->inline_depth == call->depth)
			break;
	}
	if (!id) {
		struct scope_info info = {
			function,
			call->depth,
			call->entry,
			!skips_inlined_call(scopes->view.skips, SKIP_ANY, scopes->image, mapping,
					    call),
			*shown,
			.name = call->name,
			.source = image_inlined_source(scopes->image, mapping, call),
		};

		if (info.is_shown && scopes->view.short_names)
			info.name = image_inlined_short_name(scopes->image, mapping, call);
		TRY(add_scope(scopes, info, &id));
		TRY(hash_map_put(&scopes->ids, key, id));
	}
	if (scope_info(scopes, id)->is_shown)
		*shown = id;
	return NULL;
}

/* A skipped function may have the user's code inlined into it, unless it is a library's. */
static bool may_show_inlined(const struct scopes *scopes, function_id function, mapping_id mapping)
{
	const struct call_view *view = &scopes->view;

	return view->shows_inlined && passes_filter(view, function) &&
	       !(skip_list_has(view->skips, SKIP_SYSTEM) &&
		 image_is_system_library(scopes->image, mapping));
}

struct bkt_error *scope_at_address(struct scopes *scopes, function_id function, uint64_t address,
				   scope_id *ret)
{
	mapping_id mapping = image_function(scopes->image, function).mapping;

	scopes->calls.count = 0;
	TRY(scope_of_function(scopes, function, ret));
	if (may_show_inlined(scopes, function, mapping))
		TRY(image_inlined_at(scopes->image, mapping, address, &scopes->calls));
	for (size_t i = scopes->calls.count; i-- > 0;)
		TRY(enter_inlined(scopes, function, &scopes->calls.items[i], ret));
	return NULL;
}

static struct bkt_error *add_pieces(struct scopes *scopes, run_id id)
{
	struct run run = run_table_run(scopes->runs, id);
	function_id function = run_table_function(scopes->runs, id);
	bool is_one_piece = !may_show_inlined(scopes, function, run.mapping);
	uint32_t first = (uint32_t)scopes->pieces.count;
	uint64_t address = run.address;

	for (uint32_t i = 0; i < run.count; address += run.sizes[i++]) {
		scope_id scope = i ? vector_last(&scopes->pieces)->scope : 0;

		if (i == 0 || !is_one_piece)
			TRY(scope_at_address(scopes, function, address, &scope));
		if (i == 0 || scope != vector_last(&scopes->pieces)->scope)
			TRY(vector_push(&scopes->pieces, (struct scope_piece){ scope }));
		vector_last(&scopes->pieces)->count++;
	}
	scopes->by_run.items[id] = first + 1;
	return NULL;
}

struct bkt_error *scopes_of_run(struct scopes *scopes, run_id id, uint32_t *ret)
{
	TRY(reach(&scopes->by_run, id));
	if (!scopes->by_run.items[id])
		TRY(add_pieces(scopes, id));
	*ret = scopes->by_run.items[id] - 1;
	return NULL;
}

bool scope_line_at(struct scopes *scopes, scope_id scope, uint64_t address, struct source_line *ret)
{
	struct scope_info info = *scope_info(scopes, scope);
	scope_id found = 0;

	error_free(scope_at_address(scopes, info.function, address, &found));
	while (found && found != scope)
		found = scope_info(scopes, found)->parent;
	if (!found)
		return false;
	vector_for_each(call, &scopes->calls) {
		if (call->depth != info.inline_depth + 1)
			continue;
		*ret = (struct source_line){ call->call_file, call->call_path, call->call_line };
		return ret->path;
	}
	return image_line_at(scopes->image, image_function(scopes->image, info.function).mapping,
			     address, ret);
}
