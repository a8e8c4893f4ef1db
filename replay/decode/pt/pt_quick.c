/* Each function that returns a bool gives false to give up. */
#include "replay/decode/pt/pt_quick.h"

enum {
	OPCODE_PAD = 0x00,
	OPCODE_TIP_PGD = 0x01,
	OPCODE_EXTENDED = 0x02,
	OPCODE_TIP = 0x0d,
	TIP_OPCODE_MASK = 0x1f,
	TNT_WORD_BITS = 64,
	RETURN_STACK_SIZE = 64,
	MAX_HEADER_EVENTS = 5,       /* libipt has room for few more. */
	MAX_EXACT_MTC_PERIOD = 8,    /* With a longer one, libipt has to guess at the time. */
	MAX_SILENT_BLOCKS = 1 << 10, /* More of them between two packets may be an endless loop. */
	ITEMS_AT_ONCE = 4096,
};

/* The outcomes of branches lie at the top of a word, the oldest first, and a 1 follows them. */
static const uint64_t no_branches = (uint64_t)1 << (TNT_WORD_BITS - 1);

struct walker {
	struct pt_graphs *graphs;
	const struct pt_view *view;
	pt_item_vector *items;
	size_t limit;

	const uint8_t *bytes;
	size_t size;
	size_t offset;
	struct pt_scanner scanner;
	struct pt_packet packet; /* The one at OFFSET, after peek(). */

	enum pt_exec_mode mode;
	uint32_t node; /* The next to run, or 0 while tracing is off. */
	uint64_t branches;
	uint32_t callers[RETURN_STACK_SIZE];
	size_t top_caller;
	size_t caller_count;
};

void pt_quick_deinit(struct pt_quick *quick)
{
	pt_graphs_deinit(&quick->graphs);
	vector_deinit(&quick->buffer);
}

static bool succeeds(struct bkt_error *error)
{
	bool has_failed = error;

	error_free(error);
	return !has_failed;
}

static bool add(struct walker *walker, struct pt_item item)
{
	return walker->items->count < walker->limit && succeeds(vector_push(walker->items, item));
}

static bool add_event(struct walker *walker, enum pt_item_kind kind, uint64_t address, size_t value)
{
	return add(walker, (struct pt_item){ address, (uint32_t)value, kind });
}

static bool follows_mtc_exactly(const struct pt_config *config)
{
	return config->mtc_freq <= MAX_EXACT_MTC_PERIOD &&
	       (config->cpuid_0x15_ebx || !config->cpuid_0x15_eax);
}

/*
 * Moves past padding and time, and gives the type of the next packet: ppt_pad at the end, and
 * ppt_invalid for what libipt may object to.
 */
static enum pt_packet_type peek(struct walker *walker)
{
	struct pt_scanner *scanner = &walker->scanner;
	const struct pt_packet *packet = &walker->packet;

	for (;; walker->offset += packet->size) {
		bool awaits_tma = scanner->tsc && !scanner->has_crystal;

		while (walker->bytes[walker->offset] == OPCODE_PAD)
			walker->offset++;
		if (walker->offset == walker->size)
			return ppt_pad;
		if (pt_scanner_read_at(scanner, walker->offset, &walker->packet) < 0 ||
		    scanner->is_in_guest || (packet->type == ppt_tma && !awaits_tma) ||
		    (packet->type == ppt_mtc && !follows_mtc_exactly(scanner->config)) ||
		    (packet->type == ppt_cbr && !packet->payload.cbr.ratio))
			return ppt_invalid;
		if (packet->type != ppt_tsc && packet->type != ppt_tma && packet->type != ppt_mtc)
			return packet->type;
	}
}

static void pass(struct walker *walker)
{
	walker->offset += walker->packet.size;
}

/* Moves past the next packet, if it is of TYPE and has an address. */
static bool take_address(struct walker *walker, enum pt_packet_type type, uint64_t *ret)
{
	if (peek(walker) != type || walker->packet.payload.ip.ipc == pt_ipc_suppressed)
		return false;
	pass(walker);
	*ret = walker->scanner.ip;
	return true;
}

static inline struct pt_node *nodes_of(const struct walker *walker)
{
	return walker->graphs->current->nodes.items;
}

static inline uint32_t follow_edge(struct walker *walker, uint32_t from, enum pt_edge edge)
{
	return nodes_of(walker)[from].next[edge] ?: pt_graphs_link(walker->graphs, from, edge);
}

static uint32_t follow_tip(struct walker *walker)
{
	uint64_t address;

	return take_address(walker, ppt_tip, &address) ? pt_graphs_find(walker->graphs, address)
						       : 0;
}

static inline void note_call(struct walker *walker, uint32_t node)
{
	walker->callers[++walker->top_caller % RETURN_STACK_SIZE] = node;
	walker->caller_count = MIN(walker->caller_count + 1, RETURN_STACK_SIZE);
}

static inline uint32_t follow_return(struct walker *walker)
{
	if (!walker->caller_count)
		return 0;
	walker->caller_count--;
	return follow_edge(walker, walker->callers[walker->top_caller-- % RETURN_STACK_SIZE],
			   EDGE_FALL_THROUGH);
}

static inline enum pt_edge take_branch(uint64_t *branches)
{
	enum pt_edge edge = *branches >> (TNT_WORD_BITS - 1);

	*branches <<= 1;
	return edge;
}

/* The node that runs after FROM, or 0 to give up. *SILENT counts those that need no trace. */
__attribute__((always_inline)) static inline uint32_t
leave_node(struct walker *walker, uint32_t from, uint64_t *branches, size_t *silent)
{
	enum pt_exit exit = nodes_of(walker)[from].exit;
	bool has_branches = *branches != no_branches;

	if (exit == EXIT_CONDITIONAL)
		return has_branches ? follow_edge(walker, from, take_branch(branches)) : 0;
	if (exit == EXIT_CALL || exit == EXIT_INDIRECT_CALL)
		note_call(walker, from);
	if (exit == EXIT_JUMP || exit == EXIT_CALL)
		return ++*silent < MAX_SILENT_BLOCKS ? follow_edge(walker, from, EDGE_TAKEN) : 0;
	if (exit == EXIT_RETURN && has_branches)
		return take_branch(branches) == EDGE_TAKEN ? follow_return(walker) : 0;
	*silent = 0;
	return follow_tip(walker);
}

static inline bool is_short_tnt(uint8_t byte)
{
	return !(byte & 1) && byte > OPCODE_EXTENDED;
}

/* In the packet, a 1 comes before the outcomes and a 0 after them. */
static inline uint64_t branches_of_short_tnt(uint64_t byte)
{
	return (byte | 1) << (__builtin_clzll(byte) + 1);
}

/* The hot loop. It ends when there is no more room, or another packet than a short TNT or a TIP. */
static bool follow_branches(struct walker *walker)
{
	pt_item_vector *items = walker->items;

	if (items->count >= walker->limit ||
	    !succeeds(vector_reserve(items, items->count + ITEMS_AT_ONCE)))
		return false;

	struct pt_item *item = items->items + items->count;
	const struct pt_item *end = item + ITEMS_AT_ONCE;
	uint64_t branches = walker->branches;
	uint32_t node = walker->node;
	size_t silent = 0;

	while (node && item < end) {
		if (branches == no_branches) {
			uint8_t byte = walker->bytes[walker->offset];

			if (is_short_tnt(byte)) {
				branches = branches_of_short_tnt(byte);
				walker->offset++;
				silent = 0;
			} else if ((byte & TIP_OPCODE_MASK) != OPCODE_TIP) {
				break;
			}
		}
		*item++ = nodes_of(walker)[node].item;
		node = leave_node(walker, node, &branches, &silent);
	}
	items->count = (size_t)(item - items->items);
	walker->branches = branches;
	walker->node = node;
	return node;
}

static bool take_long_tnt(struct walker *walker)
{
	const struct pt_packet_tnt *tnt = &walker->packet.payload.tnt;

	pass(walker);
	walker->branches = (tnt->payload << 1 | 1) << (TNT_WORD_BITS - 1 - tnt->bit_size);
	return tnt->bit_size;
}

/* Lists the next node, which must need no trace. */
static bool follow_direct_branch(struct walker *walker, size_t *silent)
{
	const struct pt_node *node = &nodes_of(walker)[walker->node];

	if ((node->exit != EXIT_JUMP && node->exit != EXIT_CALL) || !add(walker, node->item))
		return false;
	walker->node = leave_node(walker, walker->node, &walker->branches, silent);
	return walker->node;
}

/* Lists the instructions up to the one at ADDRESS. */
static bool run_to(struct walker *walker, uint64_t address)
{
	for (size_t silent = 0;;) {
		const struct pt_node *node = &nodes_of(walker)[walker->node];
		struct pt_item item = node->item;

		if (address - item.address < node->size)
			return pt_graphs_count_before(walker->graphs, walker->node, address,
						      &item.value) &&
			       (!item.value || add(walker, item));
		if (!follow_direct_branch(walker, &silent))
			return false;
	}
}

static bool pause_in_kernel(struct walker *walker, uint64_t next)
{
	pass(walker);
	walker->node = 0;
	return add_event(walker, ITEM_PAUSE, next, PAUSE_KERNEL);
}

static bool follow_interrupt(struct walker *walker)
{
	uint64_t address;

	return take_address(walker, ppt_fup, &address) && peek(walker) == ppt_tip_pgd &&
	       run_to(walker, address) && pause_in_kernel(walker, address);
}

static bool follow_system_call(struct walker *walker)
{
	if (walker->packet.payload.ip.ipc != pt_ipc_suppressed)
		return false;
	for (size_t silent = 0;;) {
		const struct pt_node *node = &nodes_of(walker)[walker->node];

		if (node->may_write_cr3)
			return false;
		if (node->exit == EXIT_FAR)
			return add(walker, node->item) && pause_in_kernel(walker, 0);
		if (!follow_direct_branch(walker, &silent))
			return false;
	}
}

/* Only one width of code is followed in a PSB segment, and no transaction. */
static bool take_mode(struct walker *walker)
{
	const struct pt_packet_mode *packet = &walker->packet.payload.mode;

	pass(walker);
	if (packet->leaf == pt_mol_tsx)
		return !packet->bits.tsx.intx && !packet->bits.tsx.abrt;

	enum pt_exec_mode mode = pt_get_exec_mode(&packet->bits.exec);
	if (walker->mode != ptem_unknown)
		return mode == walker->mode;
	if (mode != ptem_32bit && mode != ptem_64bit)
		return false;
	walker->mode = mode;
	pt_graphs_select(walker->graphs, walker->view, mode);
	return true;
}

static bool start_at(struct walker *walker, uint64_t address)
{
	if (walker->mode != ptem_unknown)
		walker->node = pt_graphs_find(walker->graphs, address);
	return walker->node;
}

/* How far libipt's decoder has read when it reports a TIP.PGE that no MODE came before. */
static bool look_ahead(struct walker *walker, size_t *ret)
{
	enum pt_packet_type type = peek(walker);

	*ret = walker->offset;
	if (type != ppt_fup)
		return type != ppt_invalid;

	/* Tracing stops again at once. */
	*ret += walker->packet.size;
	while (walker->bytes[*ret] == OPCODE_PAD)
		++*ret;
	return (walker->bytes[*ret] & TIP_OPCODE_MASK) == OPCODE_TIP_PGD;
}

static bool follow_enable(struct walker *walker, bool has_mode)
{
	uint64_t address;

	if (!take_address(walker, ppt_tip_pge, &address))
		return false;

	uint64_t tsc = walker->scanner.tsc;
	size_t offset = walker->offset - walker->packet.size;
	return (has_mode || look_ahead(walker, &offset)) && start_at(walker, address) &&
	       add_event(walker, ITEM_TIME, tsc, MIN(offset, walker->size - 1));
}

static bool follow_while_off(struct walker *walker, enum pt_packet_type type)
{
	if (type == ppt_pip) {
		pass(walker);
		return true;
	}
	if (type != ppt_mode)
		return follow_enable(walker, false);
	if (walker->packet.payload.mode.leaf == pt_mol_tsx)
		return take_mode(walker) && add_event(walker, ITEM_COMMIT, 0, 0);
	return take_mode(walker) && follow_enable(walker, true);
}

static bool follow_while_on(struct walker *walker, enum pt_packet_type type)
{
	switch (type) {
	case ppt_tnt_8:
	case ppt_tip:
		return follow_branches(walker);
	case ppt_tnt_64:
		return take_long_tnt(walker);
	case ppt_fup:
		return follow_interrupt(walker);
	case ppt_tip_pgd:
		return follow_system_call(walker);
	default:
		return false;
	}
}

static bool take_status(struct walker *walker, enum pt_packet_type type)
{
	if (type == ppt_mode)
		return take_mode(walker);
	pass(walker);
	return type == ppt_cbr || type == ppt_pip || type == ppt_vmcs;
}

static bool follow_header(struct walker *walker)
{
	uint64_t address = 0;
	size_t events = 0;

	if (peek(walker) != ppt_psb)
		return false;
	pass(walker);
	for (enum pt_packet_type type; (type = peek(walker)) != ppt_psbend;) {
		if (type == ppt_fup) {
			if (address || !take_address(walker, ppt_fup, &address) || !address)
				return false;
		} else if (++events > MAX_HEADER_EVENTS || !take_status(walker, type)) {
			return false;
		}
	}
	pass(walker);
	return address ? start_at(walker, address) : peek(walker) != ppt_pad;
}

static bool follow_packets(struct walker *walker)
{
	for (bool goes_on = true; goes_on;) {
		enum pt_packet_type type =
			walker->branches == no_branches ? peek(walker) : ppt_tnt_8;

		if (type == ppt_pad)
			return true;
		if (type == ppt_cbr)
			pass(walker);
		else
			goes_on = (walker->node ? follow_while_on : follow_while_off)(walker, type);
	}
	return false;
}

/* Tracing is on at the end if, and only if, the next PSB+ has an address. */
static bool follow_psb_segment(struct walker *walker, const struct psb_segment *psb_segment)
{
	if (!add_event(walker, ITEM_TIME, psb_segment->header.tsc, 0) || !follow_header(walker) ||
	    !follow_packets(walker))
		return false;
	if (!walker->node)
		return !psb_segment->next_ip;
	return psb_segment->next_ip && run_to(walker, psb_segment->next_ip);
}

bool pt_quick_walk(struct pt_quick *quick, const struct psb_segment *psb_segment,
		   const struct pt_view *view, pt_item_vector *items, size_t limit)
{
	const byte_vector *bytes = &psb_segment->bytes;
	struct pt_config *config = &quick->config;

	if (config->flags.variant.block.enable_tick_events ||
	    !succeeds(vector_reserve(&quick->buffer, bytes->count + PT_SLACK)))
		return false;
	config->begin = memcpy(quick->buffer.items, bytes->items, bytes->count);
	config->end = config->begin + bytes->count;

	/* This ends the loops that read bytes themselves. */
	memset(config->end, OPCODE_EXTENDED, PT_SLACK);

	struct walker walker = {
		.graphs = &quick->graphs,
		.view = view,
		.items = items,
		.limit = limit,
		.bytes = config->begin,
		.size = bytes->count,
		.branches = no_branches,
	};
	int status = pt_scanner_init(&walker.scanner, config);

	walker.scanner.skips_guests = quick->skips_guests;

	bool is_walked = status >= 0 && follow_psb_segment(&walker, psb_segment);

	pt_scanner_deinit(&walker.scanner);
	if (!is_walked)
		items->count = 0;
	return is_walked;
}
