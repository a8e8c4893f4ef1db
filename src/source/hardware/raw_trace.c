#include "src/source/hardware/raw_trace.h"

static struct bkt_error *locate(void *context, const struct origin *origin, struct place *ret)
{
	struct journal *journal = context;

	ret->track = journal->track;
	stretch_code_locate(&journal->code, origin->time, ret);
	return NULL;
}

struct bkt_error *journal_init(struct journal *journal, struct pmu_session *session,
			       struct trace_thread *thread, struct module *unknown_code)
{
	*journal = (struct journal){
		.session = session,
		.thread = thread,
		.reader.host = { locate, journal },
	};
	TRY(stretch_code_init(&journal->code, session->trace->image, unknown_code));
	return track_create(session->tracks, thread, thread->pid, thread->tid, &journal->track);
}

static void drop_decoder(struct journal *journal)
{
	decoder_destroy(TAKE(journal->reader.decoder));
	hash_map_deinit(&journal->reader.units);
	journal->reader.units = (struct hash_map){ 0 };
}

void journal_deinit(struct journal *journal)
{
	drop_decoder(journal);
	stretch_code_deinit(&journal->code);
	vector_deinit(&journal->entries);
	vector_deinit(&journal->bytes);
}

/* Any entry counts for what an instruction takes in the ring of the `step` source. */
uint64_t journal_size(const struct journal *journal)
{
	return journal->bytes.count + journal->entries.count * sizeof(run_id);
}

/* Drops the oldest SIZE bytes of trace, and all entries before the next one. */
static void drop_trace(struct journal *journal, size_t size)
{
	size_t dropped = 0;

	vector_remove(&journal->bytes, 0, size);
	for (; dropped < journal->entries.count && (size || journal->bytes.count); dropped++) {
		struct journal_entry *entry = &journal->entries.items[dropped];

		if (entry->kind != JOURNAL_TRACE)
			continue;
		if (entry->size > size) {
			entry->size -= size;
			break;
		}
		size -= entry->size;
	}
	vector_remove(&journal->entries, 0, dropped);
}

static void forget_old_code(struct journal *journal)
{
	stretch_code_forget(&journal->code, journal->entries.count
						    ? journal->entries.items[0].stretch
						    : journal->code.stretch);
}

static void trim(struct journal *journal)
{
	uint64_t excess = journal_size(journal) - journal->limit;
	unsigned unit = journal->session->pmu->unit_size;
	size_t entries = 0;
	size_t bytes = 0;

	for (; excess; entries++) {
		struct journal_entry *entry = &journal->entries.items[entries];
		size_t size = entry->kind == JOURNAL_TRACE ? entry->size : 0;
		size_t cut = (excess + unit - 1) / unit * unit;

		if (size > cut) {
			entry->size -= cut;
			bytes += cut;
			break;
		}
		bytes += size;
		excess -= MIN(excess, size + sizeof(run_id));
	}
	vector_remove(&journal->entries, 0, entries);
	vector_remove(&journal->bytes, 0, bytes);
	journal->has_overflowed = true;
	forget_old_code(journal);
}

/* Trimming waits until there is twice too much, to spread the cost of moving the rest. */
static struct bkt_error *add(struct journal *journal, struct journal_entry entry)
{
	entry.stretch = journal->code.stretch;
	TRY(vector_push(&journal->entries, entry));
	if (journal->limit && journal_size(journal) > 2 * journal->limit)
		trim(journal);
	return NULL;
}

struct bkt_error *journal_add_run(struct journal *journal, const struct run *run)
{
	AUTO_VECTOR u32_vector ids = { 0 };

	TRY(run_table_add_run(journal->session->trace->runs, run, &ids));
	vector_for_each(id, &ids)
		TRY(add(journal, (struct journal_entry){ JOURNAL_ID, .id = *id }));
	return NULL;
}

struct bkt_error *journal_add_mark(struct journal *journal, const struct mark *mark)
{
	run_id id;

	TRY(run_table_add_mark(journal->session->trace->runs, mark, &id));
	return add(journal, (struct journal_entry){ JOURNAL_ID, .id = id });
}

struct bkt_error *journal_begin(struct journal *journal, uint64_t pc, const struct space *space)
{
	TRY(stretch_code_begin(&journal->code, space));
	return add(journal, (struct journal_entry){ JOURNAL_BEGIN, .pc = pc });
}

struct bkt_error *journal_add_trace(struct journal *journal, const uint8_t *bytes, size_t size,
				    bool follows_on, const struct fragment_label *label)
{
	struct journal_entry entry = { JOURNAL_TRACE, .size = (uint32_t)size, .label = *label,
				       .follows_on = follows_on };

	TRY(vector_reserve(&journal->entries, journal->entries.count + 1));
	TRY(vector_append(&journal->bytes, bytes, size));
	return add(journal, entry);
}

struct bkt_error *journal_add_loss(struct journal *journal, const char *cause)
{
	if (journal->entries.count && vector_last(&journal->entries)->kind == JOURNAL_LOSS)
		return NULL;
	return add(journal, (struct journal_entry){ JOURNAL_LOSS, .loss = cause });
}

struct bkt_error *journal_end(struct journal *journal, enum stretch_end end, uint64_t pc)
{
	return add(journal, (struct journal_entry){ JOURNAL_END, .pc = pc, .end = end });
}

void journal_overflow(struct journal *journal)
{
	journal->entries.count = 0;
	journal->bytes.count = 0;
	journal->has_overflowed = true;
	forget_old_code(journal);
}

bool journal_take_overflow(struct journal *journal)
{
	const struct pmu *pmu = journal->session->pmu;

	if (journal->limit && journal_size(journal) > journal->limit)
		trim(journal);
	if (!journal->has_overflowed)
		return false;

	/* Steps between stretches that cannot be decoded would look like neighbours. */
	size_t start = pmu->find_start && journal->bytes.count
			       ? pmu->find_start(journal->bytes.items, journal->bytes.count)
			       : 0;
	if (start)
		drop_trace(journal, start);
	journal->has_overflowed = false;
	drop_decoder(journal);
	track_reset(journal->track);
	return true;
}

static struct origin origin_of(const struct journal_entry *entry)
{
	bool has_cpu = entry->kind == JOURNAL_TRACE;

	return (struct origin){ entry->stretch, has_cpu ? entry->label.cpu : UNKNOWN_ID,
				UNKNOWN_ID };
}

/* With BREAKS, what is fed next does not continue what was fed so far. */
static struct bkt_error *flush(struct journal *journal, const struct journal_entry *entry,
			       bool breaks)
{
	struct decoder *decoder = journal->reader.decoder;
	struct capture end = { .start = CAPTURE_RESTARTS, .origin = origin_of(entry) };

	if (!decoder)
		return NULL;
	if (breaks)
		TRY(decoder_feed(decoder, &end));
	return decoder_flush(decoder);
}

static struct bkt_error *decode_begin(struct journal *journal, const struct journal_entry *entry)
{
	const struct pmu *pmu = journal->session->pmu;
	struct origin origin = origin_of(entry);

	if (pmu->reach) {
		TRY(pmu->prepare(journal->session, &journal->reader, NULL));
		TRY(flush(journal, entry, true));
		TRY(pmu->reach(journal->reader.decoder, &origin, END_AT_PC, entry->pc));
	}
	track_expect(journal->track, entry->pc);
	return NULL;
}

static struct bkt_error *decode_trace(struct journal *journal, const struct journal_entry *entry,
				      const uint8_t *bytes)
{
	const struct pmu *pmu = journal->session->pmu;
	/* A decoder that has been told where the trace begins must not forget it. */
	bool continues = entry->follows_on || pmu->reach;
	struct capture capture = { bytes, entry->size,
				   continues ? CAPTURE_CONTINUES : CAPTURE_RESTARTS,
				   origin_of(entry) };

	TRY(pmu->prepare(journal->session, &journal->reader, &entry->label));
	return decoder_feed(journal->reader.decoder, &capture);
}

/* Some losses come with no word from the kernel, but the trace then ends in the wrong place. */
static struct bkt_error *decode_end(struct journal *journal, const struct journal_entry *entry)
{
	const struct pmu *pmu = journal->session->pmu;
	struct origin origin = origin_of(entry);
	struct place place;

	if (pmu->reach && journal->reader.decoder)
		return pmu->reach(journal->reader.decoder, &origin, entry->end, entry->pc);
	TRY(flush(journal, entry, pmu->has_sink));
	if (entry->end != END_AT_PC)
		return NULL;
	stretch_code_locate(&journal->code, entry->stretch, &place);
	return track_reach(journal->track, place.space, entry->pc);
}

static struct bkt_error *decode_entry(struct journal *journal, const struct journal_entry *entry,
				      const uint8_t **bytes)
{
	switch (entry->kind) {
	case JOURNAL_ID:
		return track_add_id(journal->track, entry->id);
	case JOURNAL_BEGIN:
		return decode_begin(journal, entry);
	case JOURNAL_TRACE:
		*bytes += entry->size;
		return decode_trace(journal, entry, *bytes - entry->size);
	case JOURNAL_LOSS:
		TRY(flush(journal, entry, true));
		return track_add_gap(journal->track, GAP_LOST, 0, "%s", entry->loss);
	default:
		return decode_end(journal, entry);
	}
}

struct bkt_error *journal_decode(struct journal *journal)
{
	const uint8_t *bytes = journal->bytes.items;
	struct bkt_error *error = NULL;

	for (size_t i = 0; i < journal->entries.count && !error; i++)
		error = decode_entry(journal, &journal->entries.items[i], &bytes);
	journal->entries.count = 0;
	journal->bytes.count = 0;
	forget_old_code(journal);
	if (error) {
		drop_decoder(journal);
		error_free(track_add_gap(journal->track, GAP_BAD_TRACE, 0, "%s", error->message));
	}
	return error_first(error, track_flush(journal->track));
}
