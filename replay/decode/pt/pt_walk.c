#include "replay/decode/pt/pt_walk.h"

enum {
	BLOCKS_AT_ONCE = 1024,
	/* Of blocks that follow each other, perhaps with no use of the trace. */
	FEW_UNPROVEN_BLOCKS = 8,
	MAX_UNPROVEN_BLOCKS = 1 << 16,
};

void pt_walk_deinit(struct pt_walk *walk)
{
	pt_blk_free_decoder(walk->decoder);
	pt_scanner_deinit(&walk->scanner);
	pt_memory_deinit(&walk->memory);
	vector_deinit(&walk->buffer);
}

void pt_walk_begin(struct pt_walk *walk, const struct psb_segment *psb_segment)
{
	pt_scanner_deinit(&walk->scanner);
	walk->psb_segment = psb_segment;
	walk->state = WALK_STARTING;
	walk->memory.needs_owner = false;
	walk->mode = ptem_64bit;
	walk->last =
		(struct pt_block){ .ip = psb_segment->header.ip, .end_ip = psb_segment->header.ip };
}

static void run_out_of_memory(struct pt_walk *walk)
{
	walk->is_out_of_memory = true;
	walk->state = WALK_STUCK;
}

static inline void add(struct pt_walk *walk, struct pt_item item)
{
	struct bkt_error *error = vector_push(walk->items, item);

	if (error) {
		error_free(error);
		run_out_of_memory(walk);
	}
}

static void add_event(struct pt_walk *walk, enum pt_item_kind kind, uint64_t address,
		      uint32_t value)
{
	add(walk, (struct pt_item){ .address = address, .value = value, .kind = kind });
}

/* OFFSET is that of a byte that was written at about that time. */
static void add_time(struct pt_walk *walk, uint64_t tsc, uint64_t offset)
{
	add_event(walk, ITEM_TIME, tsc, (uint32_t)offset);
	walk->told_tsc = tsc;
	walk->must_stop = walk->stops_at_times;
}

static uint8_t *psb_segment_start(const struct pt_walk *walk)
{
	return walk->buffer.items + PT_MAX_PROLOGUE_SIZE;
}

/* How far libipt has read, which is a little ahead of what it has told us. */
static uint64_t decoder_offset(const struct pt_walk *walk)
{
	uint64_t offset = 0;

	pt_blk_get_offset(walk->decoder, &offset);
	return (uint64_t)MAX((int64_t)offset + walk->decoder_start, 0);
}

/*
 * libipt 2.0 reads the epilogue's FUP ahead of time, but not the TIP.PGD that makes it an event.
 * Later releases stay before an event's last packet, and that one is a single byte.
 */
static bool is_past_epilogue(const struct pt_walk *walk)
{
	uint64_t end = walk->psb_segment->bytes.count + PT_EPILOGUE_SIZE;

	return decoder_offset(walk) + !pt_is_libipt_2_0() >= end;
}

static void begin_skipping(struct pt_walk *walk)
{
	walk->state = WALK_SKIPPING;
	walk->skip_from = decoder_offset(walk);
	if (walk->scanner.decoder)
		return;
	walk->scan_config = walk->config;
	walk->scan_config.begin = psb_segment_start(walk);
	walk->scan_config.end = psb_segment_start(walk) + walk->psb_segment->bytes.count;
	if (pt_scanner_init(&walk->scanner, &walk->scan_config) < 0)
		run_out_of_memory(walk);
	walk->scanner.skips_guests = walk->skips_guests;
}

static void end_with_gap(struct pt_walk *walk, enum pt_item_kind kind, int status)
{
	walk->state = WALK_DONE;
	add_event(walk, kind, walk->last.end_ip, (uint32_t)-status);
}

/* The trace may stop anywhere, even within a packet, but not if more of it follows. */
static void end_of_trace(struct pt_walk *walk)
{
	walk->state = WALK_DONE;
	if (walk->is_enabled && walk->psb_segment->has_successor)
		end_with_gap(walk, ITEM_ERROR, -pte_bad_status_update);
}

static void fail(struct pt_walk *walk, int status)
{
	if (status == -pte_nomem) {
		run_out_of_memory(walk);
	} else if (walk->memory.needs_owner || walk->memory.failure) {
		walk->state = WALK_STUCK;
	} else if (status == -pte_eos || (!walk->is_enabled && is_past_epilogue(walk))) {
		end_of_trace(walk);
	} else if (status == -pte_nomap) {
		begin_skipping(walk);
		add_event(walk, ITEM_MISSING_CODE, walk->memory.missed, 0);
	} else if (status == -pte_retstack_empty && walk->scanner.decoder) {
		begin_skipping(walk);
		add_event(walk, ITEM_LOST_CALLER, walk->last.end_ip, 0);
	} else {
		end_with_gap(walk, ITEM_ERROR, status);
	}
}

static void show_view(struct pt_walk *walk)
{
	if (pt_memory_select(&walk->memory, walk->view, walk->mode) < 0 ||
	    pt_blk_set_image(walk->decoder, walk->memory.image) < 0)
		run_out_of_memory(walk);
}

/* BEGIN is a PSB. */
static void start_decoder(struct pt_walk *walk, uint8_t *begin)
{
	struct pt_config config = walk->config;

	config.begin = begin;
	config.end = psb_segment_start(walk) + walk->psb_segment->bytes.count;
	if (walk->psb_segment->next_ip)
		config.end += PT_EPILOGUE_SIZE;
	pt_blk_free_decoder(walk->decoder);
	walk->decoder = pt_blk_alloc_decoder(&config);
	if (!walk->decoder) {
		run_out_of_memory(walk);
		return;
	}
	walk->decoder_start = begin - psb_segment_start(walk);
	walk->state = WALK_DECODING;
	walk->has_aborted = false;
	walk->half.value = 0;
	walk->unproven = 0;
	show_view(walk);
	walk->status = pt_blk_sync_set(walk->decoder, 0);
	walk->is_enabled = walk->status < 0 || !(walk->status & pts_ip_suppressed);
}

/*
 * The next PSB segment starts between two branches. An epilogue that stops tracing at its address
 * makes libipt list the instructions up to there, and no more.
 */
static void start_psb_segment(struct pt_walk *walk)
{
	const byte_vector *bytes = &walk->psb_segment->bytes;
	const size_t tail = PT_EPILOGUE_SIZE + PT_SLACK;
	struct bkt_error *error =
		vector_reserve(&walk->buffer, PT_MAX_PROLOGUE_SIZE + bytes->count + tail);

	if (error) {
		error_free(error);
		run_out_of_memory(walk);
		return;
	}
	memcpy(psb_segment_start(walk), bytes->items, bytes->count);
	memset(psb_segment_start(walk) + bytes->count, 0, tail);
	if (walk->psb_segment->next_ip)
		pt_write_epilogue(psb_segment_start(walk) + bytes->count,
				  walk->psb_segment->next_ip);
	start_decoder(walk, psb_segment_start(walk));
}

static void follow_mode(struct pt_walk *walk, enum pt_exec_mode mode)
{
	if (mode != ptem_32bit && mode != ptem_64bit) {
		end_with_gap(walk, ITEM_ERROR, -pte_not_supported);
		return;
	}
	walk->mode = mode;
	show_view(walk);
}

static void follow_disable(struct pt_walk *walk, const struct pt_event *event)
{
	if (pt_is_far_branch(walk->last.iclass))
		add_event(walk, ITEM_PAUSE, 0, PAUSE_KERNEL);
	else
		add_event(walk, ITEM_PAUSE, event->ip_suppressed ? 0 : event->variant.disabled.ip,
			  PAUSE_BRANCH);
}

static bool is_in_guest(const struct pt_event *event)
{
	return (event->type == ptev_paging && event->variant.paging.non_root) ||
	       (event->type == ptev_async_paging && event->variant.async_paging.non_root);
}

static void follow_event(struct pt_walk *walk, const struct pt_event *event, uint64_t offset)
{
	uint64_t tsc = event->has_tsc ? event->tsc : 0;

	/* From 2.1 on, libipt also tells of the state that a PSB+ shows, which is no change. */
	if (event->status_update && (event->type == ptev_enabled || event->type == ptev_disabled)) {
		walk->is_enabled = event->type == ptev_enabled;
		return;
	}
	if (walk->skips_guests && is_in_guest(event)) {
		begin_skipping(walk);
		add_event(walk, ITEM_GUEST, 0, 0);
		return;
	}
	switch (event->type) {
	case ptev_enabled:
		walk->is_enabled = true;
		walk->has_aborted = false;
		walk->last.end_ip = event->variant.enabled.ip;
		add_time(walk, tsc, offset);
		break;
	case ptev_disabled:
		walk->is_enabled = false;
		follow_disable(walk, event);
		break;
	case ptev_async_disabled:
		walk->is_enabled = false;
		add_event(walk, ITEM_PAUSE, event->variant.async_disabled.at, PAUSE_KERNEL);
		break;
	case ptev_async_branch:
		if (!walk->has_aborted)
			add_event(walk, ITEM_INTERRUPT, event->variant.async_branch.from, 0);
		walk->has_aborted = false;
		break;
	case ptev_overflow:
		walk->is_enabled = !event->ip_suppressed;
		add_event(walk, ITEM_OVERFLOW, 0, 0);
		add_time(walk, tsc, offset);
		break;
	case ptev_exec_mode:
		follow_mode(walk, event->variant.exec_mode.mode);
		break;
	case ptev_tsx:
		walk->has_aborted = event->variant.tsx.aborted;
		if (!event->status_update && !event->variant.tsx.speculative)
			add_event(walk, walk->has_aborted ? ITEM_ABORT : ITEM_COMMIT, 0, 0);
		break;
	case ptev_tick:
		add_time(walk, tsc, offset);
		break;
	default:
		break;
	}
}

static void take_event(struct pt_walk *walk)
{
	uint64_t size = walk->psb_segment->bytes.count;
	uint64_t offset = decoder_offset(walk);
	bool is_epilogue = is_past_epilogue(walk);
	struct pt_event event = { .type = ptev_cbr }; /* Which we ignore. */

	/* An error may be about the event after this one. Then this one has been filled in. */
	walk->status = pt_blk_event(walk->decoder, &event, sizeof(event));
	walk->unproven = 0;

	/* An overflow may have taken the epilogue's FUP. libipt 2.1 is then still before it. */
	if (event.type == ptev_overflow && offset >= size)
		end_with_gap(walk, ITEM_OVERFLOW, 0);
	else if (!is_epilogue || event.type == ptev_tick)
		follow_event(walk, &event, MIN(offset, size - 1));
	else if (event.type != ptev_cbr)
		walk->state = WALK_DONE;
}

/* The trace does not say how often the loop ran, so only its first iteration is kept. */
static void drop_laps(pt_item_vector *items, size_t lap)
{
	while (items->count > lap && vector_last(items)->kind == ITEM_RANGE &&
	       vector_last(items)->address == items->items[items->count - 1 - lap].address)
		items->count--;
}

/*
 * Direct jumps and calls use no trace, so libipt follows a loop of them for ever. Brent's cycle
 * detection finds such a loop, whatever its length.
 */
static void look_for_endless_loop(struct pt_walk *walk)
{
	uint64_t offset = decoder_offset(walk);
	size_t count = walk->unproven;

	if (count > FEW_UNPROVEN_BLOCKS && offset != walk->loop_offset) {
		walk->unproven = 0;
	} else if (count > FEW_UNPROVEN_BLOCKS && walk->last.ip == walk->loop_start) {
		drop_laps(walk->items, count - walk->loop_count);
		end_with_gap(walk, ITEM_ENDLESS_LOOP, 0);
	} else if (count > MAX_UNPROVEN_BLOCKS) {
		end_with_gap(walk, ITEM_ENDLESS_LOOP, 0);
	} else if (!(count & (count - 1))) {
		walk->loop_offset = offset;
		walk->loop_start = walk->last.ip;
		walk->loop_count = count;
	}
}

static inline void fill_item(struct pt_item *item, const struct pt_block *block, bool is_32_bit)
{
	item->address = block->ip;
	item->value = block->ninsn;
	item->kind = ITEM_RANGE;
	item->is_32_bit = is_32_bit;
	item->in_transaction = block->speculative;
}

/* The decoder's hot loop, which is written to avoid branches that are hard to predict. */
static struct pt_item *read_blocks(struct pt_walk *walk, struct pt_item *item)
{
	const unsigned uses_trace = 1 << ptic_cond_jump | 1 << ptic_return;
	const struct pt_item *end = item + BLOCKS_AT_ONCE;
	struct pt_block *block = &walk->last;
	bool is_32_bit = walk->mode == ptem_32bit;
	size_t unproven = walk->unproven;
	uint64_t last_ip;
	int status;

	do {
		last_ip = block->end_ip;
		status = pt_blk_next(walk->decoder, block, sizeof(*block));
		fill_item(item++, block, is_32_bit);
		unproven = (unproven + 1) * !(uses_trace >> block->iclass & 1);
	} while (!status && block->ninsn && block->iclass != ptic_other && item < end &&
		 unproven < FEW_UNPROVEN_BLOCKS);
	if (!block->ninsn)
		block->end_ip = last_ip;
	walk->status = status;
	walk->unproven = unproven;
	return item;
}

/*
 * libipt may end a block anywhere, depending on what it has cached. Joining the halves makes the
 * runs the same whichever thread did the work.
 */
static void take_blocks(struct pt_walk *walk)
{
	pt_item_vector *items = walk->items;
	struct bkt_error *error = vector_reserve(items, items->count + BLOCKS_AT_ONCE);

	if (error) {
		error_free(error);
		run_out_of_memory(walk);
		return;
	}

	struct pt_item *first = items->items + items->count;
	struct pt_item *end = read_blocks(walk, first);
	if (walk->half.value) {
		first->address = walk->half.address;
		first->value += walk->half.value;
		walk->half.value = 0;
	}

	/* libipt gives such a block again once more trace has arrived. */
	bool is_early = walk->status == -pte_eos || (walk->status < 0 && walk->memory.needs_owner);
	if (is_early || !end[-1].value) {
		end--;
	} else if (!walk->status && walk->last.iclass == ptic_other && end[-1].value < UINT16_MAX) {
		walk->half = *--end;
		walk->unproven--;
	}
	items->count = (size_t)(end - items->items);

	/* An event can cut a block short of the branch that used trace on the lap before. */
	bool is_whole =
		walk->status >= 0 && !(walk->status & pts_event_pending) && !walk->half.value;
	if (is_whole && walk->unproven >= FEW_UNPROVEN_BLOCKS)
		look_for_endless_loop(walk);
}

/* Past the last packet nothing proves that the code went on, so we stop there. */
static void decode(struct pt_walk *walk, size_t limit)
{
	do {
		if (!walk->status)
			take_blocks(walk);
		else if (walk->status < 0)
			fail(walk, walk->status);
		else if (walk->status & pts_event_pending)
			take_event(walk);
		else if (walk->status & pts_eos)
			end_of_trace(walk);
		else
			walk->status = 0;
	} while (walk->state == WALK_DECODING && !walk->must_stop &&
		 (walk->items->count < limit || walk->unproven));
}

static void skip(struct pt_walk *walk)
{
	struct pt_scanner *scanner = &walk->scanner;

	if (pt_scanner_next_tip(scanner, walk->skip_from, &walk->tip) < 0) {
		walk->state = WALK_DONE;
		return;
	}
	walk->state = WALK_AT_TIP;
	if (walk->tip.enables || scanner->tsc != walk->told_tsc)
		add_time(walk, scanner->tsc, scanner->offset - 1);
}

static void land(struct pt_walk *walk)
{
	struct pt_scanner *scanner = &walk->scanner;

	walk->state = WALK_SKIPPING;
	if (scanner->is_in_guest)
		add_event(walk, ITEM_GUEST, 0, 0);
	else if (!pt_view_has_code(walk->view, scanner->ip))
		add_event(walk, ITEM_MISSING_CODE, scanner->ip, 0);
	else if (walk->tip.can_restart)
		start_decoder(walk, pt_scanner_write_prologue(scanner, psb_segment_start(walk) +
									       scanner->offset));
	else
		add_event(walk, ITEM_LOST_CALLER, scanner->ip, 0);
}

struct bkt_error *pt_walk_run(struct pt_walk *walk, const struct pt_view *view,
			      pt_item_vector *items, size_t limit)
{
	walk->view = view;
	walk->items = items;
	walk->must_stop = false;
	walk->is_out_of_memory = false;
	if (walk->state == WALK_DECODING)
		show_view(walk);
	while (walk->state != WALK_DONE && walk->state != WALK_STUCK && !walk->must_stop &&
	       items->count < limit) {
		if (walk->state == WALK_STARTING) {
			walk->state = WALK_SYNCING;
			add_time(walk, walk->psb_segment->header.tsc, 0);
		} else if (walk->state == WALK_SYNCING) {
			start_psb_segment(walk);
		} else if (walk->state == WALK_DECODING) {
			decode(walk, limit);
		} else if (walk->state == WALK_SKIPPING) {
			skip(walk);
		} else {
			land(walk);
		}
	}
	if (walk->memory.failure)
		return TAKE(walk->memory.failure);
	return walk->is_out_of_memory ? error_no_memory() : NULL;
}
