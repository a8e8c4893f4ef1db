/*
 * The logged results. They come from loops, above all that of the vDSO's clock, so most are equal
 * to the one that came a fixed period earlier, and the rest are near it.
 */
#include "replay/values/store.h"

enum {
	FULL_SIZE = 128 * KIB,
	MAX_RESULTS_PER_BLOCK = 1 << 18,
	PERIOD_SAMPLE_SIZE = 64,
	PERIOD_NOISE_SHARE = 8,
	MAX_GROUP_CODE_SIZE = (RESULT_GROUP_SIZE + 2) * 2 * MAX_ULEB_SIZE,
};

void results_deinit(struct result_log *log)
{
	vector_deinit(&log->blocks);
	vector_deinit(&log->content);
	vector_deinit(&log->cached);
}

/* Roughly the bytes that RESULTS would take. */
static size_t cost_of_period(const uint64_t *results, size_t count, size_t period)
{
	const uint64_t *earlier = results - period;
	size_t cost = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t change = fold_sign(results[i] - earlier[i]);

		cost += (change != 0) + (change > UINT16_MAX) + 2 * (change > UINT32_MAX);
	}
	return cost;
}

/* Trying every period costs more than the encoding, so one is kept for as long as it serves. */
static void choose_period(struct result_log *log, const uint64_t *results, size_t count)
{
	size_t size = MIN(count, PERIOD_SAMPLE_SIZE);
	const uint64_t *sample = results + count - size;
	size_t best_cost = SIZE_MAX;

	if (log->period && cost_of_period(sample, size, log->period) <= log->tolerated_cost)
		return;
	for (size_t period = 1; period <= MAX_RESULT_PERIOD; period++) {
		size_t cost = cost_of_period(sample, size, period);

		if (cost < best_cost) {
			log->period = period;
			best_cost = cost;
		}
	}
	log->tolerated_cost = best_cost + MAX(best_cost / 2, size / PERIOD_NOISE_SHARE);
}

static struct bkt_error *encode_waiting(struct result_log *log)
{
	const uint64_t *results = log->recent + MAX_RESULT_PERIOD;
	size_t count = log->waiting;
	size_t unchanged_from = 0;

	if (!count)
		return NULL;
	TRY(vector_reserve(&log->content, log->content.count + MAX_GROUP_CODE_SIZE));
	choose_period(log, results, count);

	const uint64_t *earlier = results - log->period;
	uint8_t *out = put_uleb(log->content.items + log->content.count, count);
	out = put_uleb(out, log->period);
	for (size_t i = 0; i < count; i++) {
		if (results[i] == earlier[i])
			continue;
		out = put_uleb(out, i - unchanged_from);
		out = put_uleb(out, fold_sign(results[i] - earlier[i]));
		unchanged_from = i + 1;
	}
	out = put_uleb(out, count - unchanged_from);

	log->content.count = (size_t)(out - log->content.items);
	log->open.count += count;
	log->waiting = 0;
	memmove(log->recent, log->recent + count, MAX_RESULT_PERIOD * sizeof(*results));
	return NULL;
}

struct bkt_error *results_seal(struct values *values)
{
	struct result_log *log = &values->results;
	CLEANUP(writer_deinit) struct writer fields = { 0 };

	TRY(encode_waiting(log));
	if (!log->open.count)
		return NULL;
	writer_u64(&fields, log->open.first);
	writer_u32(&fields, (uint32_t)log->open.count);
	TRY(vector_reserve(&log->blocks, log->blocks.count + 1));
	TRY(blocks_add(&values->store, BLOCK_RESULTS, &fields, &log->content, NORMAL_COMPRESSION,
		       &log->open.block));
	log->blocks.items[log->blocks.count++] = log->open;
	log->open = (struct result_block){ .first = values->end.result_index };
	log->period = 0;
	memset(log->recent, 0, MAX_RESULT_PERIOD * sizeof(*log->recent));
	return NULL;
}

struct bkt_error *results_restore(struct values *values, size_t index)
{
	struct result_log *log = &values->results;
	struct result_block last = log->blocks.count ? *vector_last(&log->blocks) : log->open;
	struct reader fields = blocks_fields(&values->store, index);
	struct result_block block = { .block = index };

	block.first = reader_u64(&fields);
	block.count = reader_u32(&fields);
	if (fields.failed || block.first < last.first + last.count ||
	    block.first >= MAX_LOG_NUMBER || block.count > MAX_RESULTS_PER_BLOCK)
		return blocks_damage(&values->store, index, "results are out of order");
	return vector_push(&log->blocks, block);
}

struct bkt_error *values_add_results(struct values *values, const uint64_t *results, size_t count)
{
	struct result_log *log = &values->results;

	TRY(values_check_growing(values));
	while (count) {
		size_t taken = MIN(count, RESULT_GROUP_SIZE - log->waiting);

		memcpy(log->recent + MAX_RESULT_PERIOD + log->waiting, results,
		       taken * sizeof(*results));
		log->waiting += taken;
		values->end.result_index += taken;
		results += taken;
		count -= taken;
		if (log->waiting < RESULT_GROUP_SIZE)
			break;
		TRY(encode_waiting(log));
		if (log->content.count >= FULL_SIZE ||
		    log->open.count + RESULT_GROUP_SIZE > MAX_RESULTS_PER_BLOCK) {
			TRY(results_seal(values));
			TRY(blocks_check_room(&values->store));
		}
	}
	return NULL;
}

/* Decodes at most ROOM results to OUT, and returns their count; 0 if they make no sense. */
static size_t decode_group(struct reader *reader, uint64_t *out, size_t room)
{
	uint64_t count = reader_uleb128(reader);
	uint64_t period = reader_uleb128(reader);

	if (count > room || !period || period > MAX_RESULT_PERIOD)
		return 0;

	const uint64_t *earlier = out - period;
	for (size_t i = 0;; i++) {
		uint64_t unchanged = reader_uleb128(reader);

		if (reader->failed || unchanged > count - i)
			return 0;
		for (size_t end = i + unchanged; i < end; i++)
			out[i] = earlier[i];
		if (i == count)
			return count;
		out[i] = earlier[i] + unfold_sign(reader_uleb128(reader));
	}
}

/* The cache has MAX_RESULT_PERIOD zeros before the results, which its count leaves out. */
static struct bkt_error *cache_block(struct values *values, struct result_block block)
{
	struct result_log *log = &values->results;
	AUTO_VECTOR byte_vector stored = { 0 };
	const byte_vector *content = block.block == OPEN_BLOCK ? &log->content : &stored;

	log->cached.count = 0;
	if (block.block != OPEN_BLOCK)
		TRY(blocks_read(&values->store, block.block, &stored));
	TRY(vector_reserve(&log->cached, MAX_RESULT_PERIOD + block.count));
	memset(log->cached.items, 0, MAX_RESULT_PERIOD * sizeof(*log->cached.items));

	struct reader reader = reader_make(content->items, content->count, "", 0);
	for (size_t done = 0, count; done < block.count; done += count) {
		count = decode_group(&reader, log->cached.items + MAX_RESULT_PERIOD + done,
				     block.count - done);
		if (!count)
			return blocks_damage(&values->store, block.block, "results make no sense");
	}
	log->cached_first = block.first;
	log->cached.count = block.count;
	return NULL;
}

static struct bkt_error *cache_result(struct values *values, uint64_t index)
{
	struct result_log *log = &values->results;

	if (index - log->cached_first < log->cached.count)
		return NULL;
	if (!values->is_from_file && index >= log->open.first) {
		TRY(encode_waiting(log));
		log->open.block = OPEN_BLOCK;
		return cache_block(values, log->open);
	}

	size_t before = vector_partition(block, &log->blocks, block->first <= index);
	struct result_block block = before ? log->blocks.items[before - 1] : log->open;
	if (index - block.first >= block.count)
		return blocks_damage(&values->store, block.block, "results near it are missing");
	return cache_block(values, block);
}

struct bkt_error *values_read_results(struct values *values, uint64_t index, uint64_t *results,
				      size_t count, size_t *ret)
{
	struct result_log *log = &values->results;

	count = index < values->end.result_index ? MIN(count, values->end.result_index - index) : 0;
	for (*ret = 0; *ret < count;) {
		TRY(cache_result(values, index + *ret));

		size_t skipped = index + *ret - log->cached_first;
		size_t taken = MIN(count - *ret, log->cached.count - skipped);
		memcpy(results + *ret, log->cached.items + MAX_RESULT_PERIOD + skipped,
		       taken * sizeof(*results));
		*ret += taken;
	}
	return NULL;
}
