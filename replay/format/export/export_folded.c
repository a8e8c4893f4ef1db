/* Folded stacks, for flame graphs: "main;parse;next 120" for each stack that ran instructions. */
#include "replay/format/export/export.h"

#include <inttypes.h>

#include "replay/base/hash_map.h"
#include "replay/base/text.h"
#include "replay/history/overview/invocations.h"

enum {
	/* Output grows with the square of depth, so deeper callers fold into one frame. */
	MAX_DEPTH = 256,
	/* Past this many stacks we write them and start again: readers add up repeated lines. */
	MAX_NODES = 1 << 20,
	ROOT = 0,
	DEEPER_NAME = 0,
	SKIPPED_NAME = 1,
	NAME_BITS = 32,
};

struct node {
	uint32_t parent;
	uint32_t name;
	uint64_t insns;
};

struct flame {
	const struct export *export;
	VECTOR(char *) names;          /* Escaped, and each only once. */
	struct hash_map names_by_text; /* Indexes into NAMES. */
	struct hash_map scope_names;   /* The same. */
	VECTOR(struct node) nodes;
	struct hash_map children; /* Nodes, by their parent and name. */
	u32_vector stack;         /* The node of each invocation. */
};

static void flame_deinit(struct flame *flame)
{
	vector_for_each(name, &flame->names)
		free(*name);
	vector_deinit(&flame->names);
	hash_map_deinit(&flame->names_by_text);
	hash_map_deinit(&flame->scope_names);
	vector_deinit(&flame->nodes);
	hash_map_deinit(&flame->children);
	vector_deinit(&flame->stack);
}

static struct bkt_error *add_name(struct flame *flame, const char *text)
{
	TRY(vector_reserve(&flame->names, flame->names.count + 1));

	char *name = text_escape(TEXT_TERMINAL, text);
	if (!name)
		return error_no_memory();
	for (char *separator = name; (separator = strchr(separator, ';'));)
		*separator = ':';
	flame->names.items[flame->names.count++] = name;
	return NULL;
}

static struct bkt_error *find_name(struct flame *flame, const struct invocation *invocation,
				   uint32_t *ret)
{
	const struct scopes *scopes = flame->export->scopes;
	uint64_t known_as = (uint64_t)invocation->scope << 1 | invocation->is_tail_call;

	*ret = (uint32_t)hash_map_get(&flame->scope_names, known_as);
	if (*ret)
		return NULL;

	AUTO_FREE char *text =
		text_format("%s%s", scope_info(scopes, invocation->scope)->name,
			    invocation_remark(scopes, invocation->scope, invocation->is_tail_call));
	TRY(text ? add_name(flame, text) : error_no_memory());

	const char *name = *vector_last(&flame->names);
	uint64_t key = hash_bytes(name, strlen(name), 0);
	while ((*ret = (uint32_t)hash_map_get(&flame->names_by_text, key)) &&
	       strcmp(flame->names.items[*ret], name) != 0)
		key++;
	if (*ret) {
		free(flame->names.items[--flame->names.count]);
	} else {
		*ret = (uint32_t)flame->names.count - 1;
		TRY(hash_map_put(&flame->names_by_text, key, *ret));
	}
	return hash_map_put(&flame->scope_names, known_as, *ret);
}

static struct bkt_error *find_child(struct flame *flame, uint32_t parent, uint32_t name,
				    uint32_t *ret)
{
	uint64_t key = (uint64_t)parent << NAME_BITS | name;

	*ret = (uint32_t)hash_map_get(&flame->children, key);
	if (*ret)
		return NULL;
	*ret = (uint32_t)flame->nodes.count;
	TRY(vector_push(&flame->nodes, (struct node){ parent, name }));
	return hash_map_put(&flame->children, key, *ret);
}

static struct bkt_error *push_frame(struct flame *flame, uint32_t name)
{
	size_t depth = flame->stack.count;
	uint32_t node = depth ? flame->stack.items[MIN(depth, MAX_DEPTH) - 1] : ROOT;

	if (depth >= MAX_DEPTH)
		TRY(find_child(flame, node, DEEPER_NAME, &node));
	TRY(find_child(flame, node, name, &node));
	return vector_push(&flame->stack, node);
}

static struct bkt_error *write_stacks(const struct flame *flame)
{
	FILE *stream = flame->export->stream;

	for (size_t i = 0; i < flame->nodes.count; i++) {
		const struct node *nodes = flame->nodes.items;
		uint32_t names[MAX_DEPTH + 2];
		size_t depth = 0;

		if (!nodes[i].insns)
			continue;
		for (size_t node = i; node != ROOT; node = nodes[node].parent)
			names[depth++] = nodes[node].name;
		while (depth--) {
			fputs_unlocked(flame->names.items[names[depth]], stream);
			fputc_unlocked(depth ? ';' : ' ', stream);
		}
		fprintf(stream, "%" PRIu64 "\n", nodes[i].insns);
		TRY(export_check(flame->export));
		TRY(observer_progress(flame->export->observer, "Writing", i, flame->nodes.count));
	}
	return NULL;
}

static struct bkt_error *start_again(struct flame *flame)
{
	size_t depth = flame->stack.count;

	TRY(write_stacks(flame));
	vector_for_each(frame, &flame->stack)
		*frame = flame->nodes.items[*frame].name;
	flame->nodes.count = ROOT + 1;
	hash_map_deinit(&flame->children);
	for (flame->stack.count = 0; flame->stack.count < depth;)
		TRY(push_frame(flame, flame->stack.items[flame->stack.count]));
	return NULL;
}

static struct bkt_error *enter(void *context, uint64_t number, const struct invocation *invocation)
{
	struct flame *flame = context;
	uint32_t name = 0;

	if (flame->nodes.count >= MAX_NODES + flame->names.count)
		TRY(start_again(flame));
	TRY(find_name(flame, invocation, &name));
	return push_frame(flame, name);
}

static struct bkt_error *leave(void *context, uint64_t number)
{
	((struct flame *)context)->stack.count--;
	return NULL;
}

/* Skipped code counts for its nearest caller that is shown, if it has one. */
static struct bkt_error *count_insns(void *context, uint64_t count, bool is_own)
{
	struct flame *flame = context;
	uint32_t node = flame->stack.count ? *vector_last(&flame->stack) : ROOT;

	if (node == ROOT)
		TRY(find_child(flame, ROOT, SKIPPED_NAME, &node));
	flame->nodes.items[node].insns += count;
	return NULL;
}

static struct bkt_error *write_folded(const struct export *export)
{
	CLEANUP(flame_deinit) struct flame flame = { .export = export };
	struct invocation_visitor visitor = {
		.enter = enter,
		.leave = leave,
		.run = count_insns,
		.context = &flame,
	};

	TRY(add_name(&flame, "[deeper]"));
	TRY(add_name(&flame, "[skipped]"));
	TRY(vector_push(&flame.nodes, (struct node){ ROOT }));
	vector_for_each(thread, &export->trace->threads) {
		if (export_has_thread(export, *thread))
			TRY(history_walk_invocations((*thread)->history, export->scopes,
						     export->first, export->last, &visitor,
						     export->observer));
	}
	return write_stacks(&flame);
}

const struct export_format folded_export = {
	.name = "folded",
	.summary = "call stacks with their instruction counts, for flame graphs",
	.takes_skips = true,
	.takes_inlined = true,
	.write = write_folded,
};
