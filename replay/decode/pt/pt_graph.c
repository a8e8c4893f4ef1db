#include "replay/decode/pt/pt_graph.h"

#include "replay/image/isa/insn.h"

enum {
	MAX_NODES = 1 << 19,
	MAX_NODE_INSNS = UINT16_MAX / pt_max_insn_size,
};

/* The instructions from some address up to a branch. */
struct reading {
	uint32_t count;
	struct pt_insn last;
	bool may_write_cr3;
};

static void forget_graph(struct pt_graph *graph)
{
	vector_deinit(&graph->nodes);
	hash_map_deinit(&graph->index);
	*graph = (struct pt_graph){ 0 };
}

void pt_graphs_deinit(struct pt_graphs *graphs)
{
	for (size_t i = 0; i < PT_RECENT_GRAPHS; i++)
		forget_graph(&graphs->recent[i]);
	pt_memory_deinit(&graphs->memory);
}

static struct pt_graph *graph_for(struct pt_graphs *graphs, uint64_t version,
				  enum pt_exec_mode mode)
{
	for (size_t i = 0; i < PT_RECENT_GRAPHS; i++) {
		if (graphs->recent[i].version == version && graphs->recent[i].mode == mode)
			return &graphs->recent[i];
	}

	struct pt_graph *graph = &graphs->recent[graphs->oldest];
	graphs->oldest = (graphs->oldest + 1) % PT_RECENT_GRAPHS;
	forget_graph(graph);
	return graph;
}

void pt_graphs_select(struct pt_graphs *graphs, const struct pt_view *view, enum pt_exec_mode mode)
{
	struct pt_graph *graph = graph_for(graphs, pt_view_version(view), mode);

	if (graph->nodes.count > MAX_NODES)
		forget_graph(graph);
	graph->version = pt_view_version(view);
	graph->mode = mode;
	graphs->view = view;
	graphs->current = graph;
}

static bool read_insns(struct pt_insn_decoder *decoder, uint64_t last_address, struct reading *ret)
{
	static const uint8_t move_to_control_register[] = { 0x0f, 0x22 };
	struct pt_insn *insn = &ret->last;
	int status = pt_insn_sync_set(decoder, 0);
	struct pt_event event;

	while (status >= 0 && (status & pts_event_pending))
		status = pt_insn_event(decoder, &event, sizeof(event));

	/* There is no trace for the branch, so libipt gives it together with an error. */
	while (status >= 0 && ret->count < MAX_NODE_INSNS) {
		*insn = (struct pt_insn){ 0 };
		status = pt_insn_next(decoder, insn, sizeof(*insn));
		if (insn->iclass == ptic_error || insn->truncated)
			return false;
		ret->count++;
		ret->may_write_cr3 |= memmem(insn->raw, insn->size, move_to_control_register,
					     sizeof(move_to_control_register)) != NULL;
		if (insn->iclass != ptic_other || insn->ip >= last_address)
			return true;
	}
	return false;
}

/* Shows libipt a PSB+ at ADDRESS, and reads up to a branch or the instruction at LAST_ADDRESS. */
static bool read_block(struct pt_graphs *graphs, uint64_t address, uint64_t last_address,
		       struct reading *ret)
{
	enum pt_exec_mode mode = graphs->current->mode;
	struct pt_scanner place = { .ip = address, .mode = pt_set_exec_mode(mode) };
	uint8_t buffer[PT_MAX_PROLOGUE_SIZE + PT_SLACK] = { 0 };
	struct pt_config config = { .size = sizeof(config), .end = buffer + PT_MAX_PROLOGUE_SIZE };

	*ret = (struct reading){ 0 };
	config.begin = pt_scanner_write_prologue(&place, config.end);

	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	bool is_read = decoder && pt_memory_select(&graphs->memory, graphs->view, mode) >= 0 &&
		       pt_insn_set_image(decoder, graphs->memory.image) >= 0 &&
		       read_insns(decoder, last_address, ret);
	pt_insn_free_decoder(decoder);

	/* The walk that takes over meets the same failure, and reports it. */
	error_free(TAKE(graphs->memory.failure));
	return is_read;
}

/* libipt does not tell where a branch leads. False unless our own decoder agrees on the rest. */
static bool describe_exit(const struct pt_insn *last, struct pt_node *node)
{
	static const struct {
		enum pt_insn_class class;
		enum pt_exit exit;
	} near_branches[] = {
		[INSN_CONDITIONAL] = { ptic_cond_jump, EXIT_CONDITIONAL },
		[INSN_JUMP] = { ptic_jump, EXIT_JUMP },
		[INSN_JUMP_INDIRECT] = { ptic_jump, EXIT_INDIRECT_JUMP },
		[INSN_CALL] = { ptic_call, EXIT_CALL },
		[INSN_CALL_INDIRECT] = { ptic_call, EXIT_INDIRECT_CALL },
		[INSN_RETURN] = { ptic_return, EXIT_RETURN },
	};
	enum isa isa = node->item.is_32_bit ? ISA_X86_32 : ISA_X86_64;
	uint64_t end = last->ip + last->size;
	struct insn insn;

	node->exit = EXIT_FAR;
	if (pt_is_far_branch(last->iclass))
		return true;
	if (!insn_decode(isa, last->ip, last->raw, last->size, &insn) || insn.size != last->size ||
	    insn.kind >= ARRAY_SIZE(near_branches) ||
	    near_branches[insn.kind].class != last->iclass)
		return false;
	node->exit = near_branches[insn.kind].exit;
	if (!insn_is_direct(insn.kind))
		return true;
	if (node->exit == EXIT_CALL && insn.target == end)
		node->exit = EXIT_JUMP;
	node->displacement = (int32_t)(insn.target - end);
	return end + (uint64_t)(int64_t)node->displacement == insn.target;
}

static struct bkt_error *add_node(struct pt_graph *graph, const struct pt_node *node)
{
	if (!graph->nodes.count)
		TRY(vector_push(&graph->nodes, (struct pt_node){ 0 }));
	TRY(vector_push(&graph->nodes, *node));
	return hash_map_put(&graph->index, node->item.address, graph->nodes.count - 1);
}

uint32_t pt_graphs_find(struct pt_graphs *graphs, uint64_t address)
{
	struct pt_graph *graph = graphs->current;
	uint32_t known = (uint32_t)hash_map_get(&graph->index, address);
	struct reading reading;

	if (known || !read_block(graphs, address, UINT64_MAX, &reading))
		return known;

	struct pt_node node = {
		.item = { address, reading.count, ITEM_RANGE, graph->mode == ptem_32bit },
		.size = (uint16_t)(reading.last.ip + reading.last.size - address),
		.may_write_cr3 = reading.may_write_cr3,
	};
	if (describe_exit(&reading.last, &node))
		error_free(add_node(graph, &node));
	return (uint32_t)hash_map_get(&graph->index, address);
}

uint32_t pt_graphs_link(struct pt_graphs *graphs, uint32_t from, enum pt_edge edge)
{
	const struct pt_node *node = &graphs->current->nodes.items[from];
	int64_t distance = (int64_t)node->size + (edge == EDGE_TAKEN ? node->displacement : 0);
	uint32_t to = pt_graphs_find(graphs, node->item.address + (uint64_t)distance);

	graphs->current->nodes.items[from].next[edge] = to;
	return to;
}

bool pt_graphs_count_before(struct pt_graphs *graphs, uint32_t node, uint64_t address,
			    uint32_t *ret)
{
	struct reading reading;

	if (!read_block(graphs, graphs->current->nodes.items[node].item.address, address, &reading))
		return false;
	*ret = reading.count - 1;
	return reading.last.ip == address && reading.last.iclass != ptic_far_return;
}
