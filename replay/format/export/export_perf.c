/*
 * Exports histories as the Intel PT that a processor would have made of them. Histories have no
 * times: threads follow one another, and the clock moves only to keep versions of code apart.
 */
#include "replay/format/export/export.h"

#include "replay/base/hash_map.h"
#include "replay/base/text.h"
#include "replay/decode/pt/pt.h"
#include "replay/format/export/perf_write_code.h"
#include "replay/format/export/pt_writer.h"
#include "replay/history/query/cursor.h"

#ifdef HAVE_LIBIPT

enum {
	FIRST_SPARE_TID = 1 << 22, /* Linux gives none so high. */
	SYNC_PERIOD = 4096,
	BUFFER_SIZE = 1 << 20,
	TIME_STEP = 1000,
};

/* A branch within a run, or the run's last instruction. */
struct step {
	uint64_t address;
	struct insn insn;
};

struct known_run {
	uint64_t mapped_at; /* The time at which its code was last found to be in place. */
	size_t first_step;
	uint32_t step_count;
	uint32_t size;
};

struct exporter {
	const struct export *export;
	struct perf_writer file;
	struct perf_mapper *mapper;
	struct pt_writer pt;
	VECTOR(struct known_run) runs;
	VECTOR(struct step) steps;
	struct hash_map run_index; /* To one more than an index. */
	struct hash_map used_tids;
	bool is_in_gap;
	bool told_of_missing_code;
};

static struct bkt_error *not_x86(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED, "only an x86 history can be written as Intel PT");
}

/* Records are stamped a little before the trace that needs them. */
static void advance_time(struct exporter *exporter)
{
	exporter->file.time += TIME_STEP;
	exporter->pt.tsc = exporter->file.time + TIME_STEP / 2;
}

static struct bkt_error *learn_run(struct exporter *exporter, const struct run *run)
{
	struct known_run known = { .first_step = exporter->steps.count };

	if (!isa_is_x86(run->isa))
		return not_x86();
	for (uint32_t i = 0; i < run->count; known.size += run->sizes[i++]) {
		struct step step = { .address = run->address + known.size };

		if (!insn_decode(run->isa, step.address, run->code + known.size, run->sizes[i],
				 &step.insn))
			step.insn = (struct insn){ .size = run->sizes[i], .kind = INSN_PLAIN };
		if (step.insn.kind != INSN_PLAIN || i + 1 == run->count)
			TRY(vector_push(&exporter->steps, step));
	}
	known.step_count = (uint32_t)(exporter->steps.count - known.first_step);
	return vector_push(&exporter->runs, known);
}

/* Each stored run has its own copy of its code, which stays in place while we read. */
static struct bkt_error *find_run(struct exporter *exporter, const struct run *run,
				  struct known_run **ret)
{
	uint64_t key = (uint64_t)(uintptr_t)run->code << 8 ^ run->count;
	uint64_t number = hash_map_get(&exporter->run_index, key);

	if (!number) {
		TRY(learn_run(exporter, run));
		number = exporter->runs.count;
		TRY(hash_map_put(&exporter->run_index, key, number));
	}
	*ret = &exporter->runs.items[number - 1];
	return NULL;
}

static void write_gap(struct exporter *exporter)
{
	if (!exporter->is_in_gap)
		pt_writer_overflow(&exporter->pt);
	exporter->is_in_gap = true;
}

static struct bkt_error *map_run(struct exporter *exporter, const struct run *run,
				 struct known_run *known)
{
	enum mapping_need need;

	TRY(perf_mapper_map(exporter->mapper, run, known->size, false, &need));
	if (need == NEEDS_NEW_TIME) {
		pt_writer_stop(&exporter->pt, run->address);
		advance_time(exporter);
		TRY(perf_mapper_map(exporter->mapper, run, known->size, true, &need));
	}
	if (need == NEEDS_NOTHING) {
		known->mapped_at = exporter->file.time;
		return NULL;
	}
	if (!exporter->told_of_missing_code)
		observer_notice(exporter->export->observer,
				"code that is in no file is left out; export with -o to keep it");
	exporter->told_of_missing_code = true;
	write_gap(exporter);
	return NULL;
}

static struct bkt_error *write_buffer(struct exporter *exporter)
{
	TRY(perf_write_trace(&exporter->file, exporter->pt.bytes.items, exporter->pt.bytes.count));
	exporter->pt.bytes.count = 0;
	return pt_writer_check(&exporter->pt);
}

static struct bkt_error *write_run(void *context, uint64_t number, const struct run *run)
{
	struct exporter *exporter = context;
	struct pt_writer *pt = &exporter->pt;
	struct known_run *known = NULL;
	uint64_t address = run->address;

	TRY(find_run(exporter, run, &known));
	if (known->mapped_at != exporter->file.time)
		TRY(map_run(exporter, run, known));
	if (known->mapped_at != exporter->file.time)
		return NULL;
	if (run->speculative != pt->in_transaction) {
		pt_writer_stop(pt, address);
		pt->in_transaction = run->speculative;
	}
	exporter->is_in_gap = false;
	for (size_t i = 0; i < known->step_count; i++) {
		const struct step *step = &exporter->steps.items[known->first_step + i];

		pt_writer_arrive(pt, address, run->isa);
		pt_writer_execute(pt, step->address, &step->insn);
		address = step->address + step->insn.size;
	}
	return pt->bytes.count >= BUFFER_SIZE ? write_buffer(exporter) : NULL;
}

static int32_t written_pid(const struct trace_thread *thread)
{
	return thread->pid > 0 ? thread->pid : 1;
}

/* A trace knows only the last program of its first thread's process. */
static struct bkt_error *begin_program(struct exporter *exporter, const char *path)
{
	const struct trace_thread *first = exporter->export->trace->threads.items[0];

	perf_mapper_reset(exporter->mapper);
	if (exporter->file.pid != written_pid(first))
		return NULL;
	return perf_mapper_map_program(exporter->mapper, path);
}

static struct bkt_error *write_mark(void *context, uint64_t number, const struct mark *mark)
{
	struct exporter *exporter = context;

	switch (mark->kind) {
	case MARK_GAP:
		write_gap(exporter);
		break;
	case MARK_EXEC:
		pt_writer_stop(&exporter->pt, 0);
		advance_time(exporter);
		perf_write_name(&exporter->file, text_base_name(mark->text ?: ""), true);
		return begin_program(exporter, mark->text);
	case MARK_SIGNAL:
	case MARK_EXCEPTION:
	case MARK_KILLED:
	case MARK_JUMP:
		pt_writer_stop(&exporter->pt, mark->address);
		break;
	default:
		break;
	}
	return NULL;
}

static struct bkt_error *write_thread(struct exporter *exporter, const struct trace_thread *thread)
{
	const struct export *export = exporter->export;
	struct history_visitor visitor = { write_run, write_mark, exporter };
	struct history_stats stats = history_stats(thread->history);
	uint64_t first = MAX(export->first, stats.first);
	uint64_t last = MIN(export->last, stats.end - 1);
	struct perf_writer *file = &exporter->file;
	bool is_new_process = written_pid(thread) != file->pid;

	if (first > last)
		return NULL;
	file->pid = written_pid(thread);
	file->tid = thread->tid > 0 ? thread->tid : (int32_t)thread->id;
	if (hash_map_get(&exporter->used_tids, (uint32_t)file->tid))
		file->tid = (int32_t)(FIRST_SPARE_TID + thread->id);
	TRY(hash_map_put(&exporter->used_tids, (uint32_t)file->tid, true));
	file->ring_offset = 0;
	advance_time(exporter);
	perf_write_name(file, *thread->name ? thread->name : "unnamed", false);
	if (is_new_process)
		TRY(begin_program(exporter, NULL));
	exporter->is_in_gap = false;
	TRY(history_visit(thread->history, first, last, &visitor, export->observer));
	pt_writer_restart(&exporter->pt);
	TRY(write_buffer(exporter));
	file->ring++;
	return NULL;
}

static struct bkt_error *write_threads(struct exporter *exporter)
{
	const struct export *export = exporter->export;

	TRY(perf_writer_init(&exporter->file));
	TRY(pt_writer_init(&exporter->pt, SYNC_PERIOD));
	TRY(perf_mapper_create(export, &exporter->file, &exporter->mapper));
	vector_for_each(thread, &export->trace->threads) {
		if (export_has_thread(export, *thread))
			TRY(write_thread(exporter, *thread));
	}
	return perf_writer_finish(&exporter->file, export);
}

static struct bkt_error *write_perf(const struct export *export)
{
	struct exporter exporter = { .export = export };

	if (!isa_is_x86(export->trace->isa))
		return not_x86();

	struct bkt_error *error = write_threads(&exporter);
	perf_mapper_destroy(exporter.mapper);
	pt_writer_deinit(&exporter.pt);
	perf_writer_deinit(&exporter.file);
	vector_deinit(&exporter.runs);
	vector_deinit(&exporter.steps);
	hash_map_deinit(&exporter.run_index);
	hash_map_deinit(&exporter.used_tids);
	return error;
}

#else

static struct bkt_error *write_perf(const struct export *export)
{
	return pt_absent();
}

#endif

const struct export_format perf_export = {
	.name = "perf",
	.summary = "Intel PT in a perf.data file",
	.is_binary = true,
	.write = write_perf,
};
