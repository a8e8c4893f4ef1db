/* The threads, registers and memory of a saved trace. */
#include "src/remote/saved.h"

#include "replay/history/query/cursor.h"

enum {
	CODE_PAGE_SIZE = 64,
};

struct code_page {
	uint8_t bytes[CODE_PAGE_SIZE];
	uint64_t known; /* A bit for each byte. */
};

static struct code_page *find_page(const struct inferior *inferior, uint64_t address)
{
	return (void *)(uintptr_t)hash_map_get(&inferior->code_pages, address / CODE_PAGE_SIZE);
}

static struct bkt_error *keep_byte(struct inferior *inferior, uint64_t address, uint8_t byte)
{
	if (!find_page(inferior, address)) {
		AUTO_FREE struct code_page *added = calloc(1, sizeof(*added));

		if (!added)
			return error_no_memory();
		TRY(hash_map_put(&inferior->code_pages, address / CODE_PAGE_SIZE,
				 (uintptr_t)added));
		added = NULL;
	}

	struct code_page *page = find_page(inferior, address);
	page->bytes[address % CODE_PAGE_SIZE] = byte;
	page->known |= (uint64_t)1 << address % CODE_PAGE_SIZE;
	return NULL;
}

/* Runs carry their code, so it is there even if its file is not. The newest version wins. */
static struct bkt_error *keep_code(struct inferior *inferior)
{
	const struct trace *trace = inferior->target.trace;

	for (run_id id = 1; id < run_table_end(trace->runs); id++) {
		if (run_table_is_mark(trace->runs, id))
			continue;

		struct run run = run_table_run(trace->runs, id);
		mapping_id present = space_mapping_at(&trace->space, run.address);
		size_t size = 0;

		if (present && present != run.mapping)
			continue;
		for (uint32_t i = 0; i < run.count; i++)
			size += run.sizes[i];
		for (size_t i = 0; i < size; i++)
			TRY(keep_byte(inferior, run.address + i, run.code[i]));
	}
	return NULL;
}

void saved_release_code(struct inferior *inferior)
{
	hash_map_for_each(entry, &inferior->code_pages)
		free((void *)(uintptr_t)entry->value);
	hash_map_deinit(&inferior->code_pages);
}

static bool read_byte(struct inferior *inferior, uint64_t address, uint8_t *ret)
{
	const struct trace *trace = inferior->target.trace;
	const struct code_page *page = find_page(inferior, address);

	if (page && page->known >> address % CODE_PAGE_SIZE & 1) {
		*ret = page->bytes[address % CODE_PAGE_SIZE];
		return true;
	}

	mapping_id mapping = space_mapping_at(&trace->space, address);
	return mapping && image_is_read_only(trace->image, mapping, address) &&
	       image_read(trace->image, mapping, address, ret, 1);
}

size_t saved_read_memory(struct inferior *inferior, uint64_t address, void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size && read_byte(inferior, address + done, (uint8_t *)buffer + done))
		done++;
	return done;
}

struct bkt_error *saved_registers(struct remote_thread *thread, struct registers *ret)
{
	const struct trace *trace = thread->inferior->target.trace;
	const struct trace_thread *record = trace_find_thread(trace, thread->id);
	const struct arch *arch = arch_of(trace->isa);
	uint64_t end = history_stats(record->history).end;
	struct cursor cursor = { record->history,
				 thread->trace.window_first ? thread->trace.window_last + 1 : end };
	struct entry entry;

	*ret = cursor.number == end ? record->registers : (struct registers){ 0 };
	if (ret->known >> arch->pc_register & 1)
		return NULL;

	TRY(target_known_entry(&cursor, &entry));
	if (entry.kind != ENTRY_INSN)
		return NULL;
	ret->values[arch->pc_register] = entry.address;
	ret->known |= (uint64_t)1 << arch->pc_register;
	return NULL;
}

/* Per-CPU traces have no thread ids, and a long one may have the same id twice. */
static struct bkt_error *has_usable_tids(const struct trace *trace, bool *ret)
{
	CLEANUP(hash_map_deinit) struct hash_map seen = { 0 };

	*ret = true;
	vector_for_each(thread, &trace->threads) {
		*ret &= (*thread)->tid > 0 && !hash_map_get(&seen, (*thread)->tid);
		TRY(hash_map_put(&seen, (*thread)->tid, true));
	}
	return NULL;
}

struct bkt_error *saved_init(struct inferior *inferior)
{
	const struct trace *trace = inferior->target.trace;
	bool keeps_tids;

	TRY(has_usable_tids(trace, &keeps_tids));
	vector_for_each(each, &trace->threads) {
		const struct trace_thread *record = *each;
		struct history_stats stats = history_stats(record->history);

		/* GDB cannot show a thread that has no PC. */
		if (stats.end - stats.first <= stats.gaps && !record->registers.known)
			continue;
		TRY(inferior_add_thread(inferior, record->id,
					keeps_tids ? record->tid : (int32_t)record->id));
		(*vector_last(&inferior->threads))->last_signal = record->signal;
		inferior->pid = inferior->pid ?: MAX(record->pid, 1);
	}
	if (!inferior->threads.count)
		return error_new(BKT_ERROR_INVALID, "the trace holds no instruction to show");
	return keep_code(inferior);
}
