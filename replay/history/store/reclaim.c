#include "replay/history/store/reclaim.h"

#include "replay/history/store/store.h"

static void mark_links(const struct activation *activations, size_t count, bool *kept)
{
	for (size_t i = 0; i < count; i++) {
		if (activations[i].kind != ACTIVATION_GAP)
			kept[activations[i].id] = true;
	}
}

static void mark_content(const struct chunk_header *header, struct chunk_content content,
			 bool *kept)
{
	kept[header->previous] = true;
	for (uint32_t i = 0; i < header->ids; i++)
		kept[content.ids[i]] = true;
	mark_links(content.activations, header->depth - header->kept_from, kept);

	for (size_t word = 0; word < header->correction_words;) {
		struct correction correction;

		memcpy(&correction, content.corrections + word, sizeof(correction));
		word += sizeof(correction) / sizeof(uint32_t);
		mark_links((const struct activation *)(content.corrections + word),
			   correction.activations, kept);
		word += correction.activations * sizeof(struct activation) / sizeof(uint32_t);
	}
}

static void mark_resolver(const struct resolver *resolver, bool *kept)
{
	kept[resolver->origin] = true;
	kept[resolver->jump] = true;
	kept[resolver->interrupted] = true;
	kept[resolver->before_gap] = true;
	mark_links(resolver->stack.items, resolver->stack.count, kept);
	vector_for_each(coroutine, &resolver->suspended)
		mark_links(coroutine->items, coroutine->count, kept);
}

struct bkt_error *history_mark_runs(struct history *history, bool *kept)
{
	CLEANUP(chunk_buffer_deinit) struct chunk_buffer buffer = { 0 };
	size_t open = history_open_index(history);

	for (size_t i = 0; i < open; i++) {
		struct chunk *chunk = history_chunk(history, i);

		if (chunk->damaged)
			continue;
		TRY(store_unpack(history->store, chunk, &buffer));
		mark_content(&chunk->header, chunk_buffer_content(&buffer), kept);
	}
	TRY(history_expand_open_chunk(history));
	mark_content(&history->open, history_live_content(history, open), kept);
	mark_links(history->base.items, history->base.count, kept);
	vector_for_each(caller, &history->late_callers)
		kept[caller->id] = true;
	mark_resolver(&history->resolver, kept);
	kept[history->next] = true;
	return NULL;
}

struct bkt_error *store_sweep_runs(struct history_store *store, const bool *kept)
{
	return run_table_sweep(store->runs, kept);
}
