/* The decoders' host: knows from the index which thread ran when, and in what code. */
#include "replay/format/perf/perf_index.h"

#include <assert.h>

#include "replay/decode/timeline.h"
#include "replay/format/code_files.h"

struct process {
	u32_vector changes;   /* Its own and inherited mappings, and execs and births. */
	size_t program_start; /* The first of CHANGES since the last exec or birth. */

	/* These are made when trace of the process turns up. */
	struct timeline *timeline;
	VECTOR(struct perf_exec) execs;
	mapping_id program;
};

struct thread {
	char name[COMM_SIZE];
	int32_t pid;
	bool ended;
	bool is_reused; /* A new thread got its ID after it had ended. */
	size_t execs_seen;
	struct track *track; /* NULL until trace of it turns up. */
};

struct perf_threads {
	VECTOR(struct process) processes;
	VECTOR(struct thread) threads;
	struct hash_map process_index; /* Both to one more than an index. */
	struct hash_map thread_index;
	size_t inherited;
	size_t track_count;
	struct space given; /* By --elf and --raw. */
};

/* The result lasts until another is added. */
static struct bkt_error *find_process(struct perf_threads *all, int32_t pid, struct process **ret)
{
	if (!hash_map_get(&all->process_index, (uint32_t)pid)) {
		TRY(vector_push(&all->processes, (struct process){ 0 }));
		TRY(hash_map_put(&all->process_index, (uint32_t)pid, all->processes.count));
	}
	assert(all->processes.items);
	*ret = &all->processes.items[hash_map_get(&all->process_index, (uint32_t)pid) - 1];
	return NULL;
}

/* Each CPU has an idle thread, and all of them have the same ID. */
static uint64_t thread_key(int32_t tid, int32_t cpu)
{
	return tid == IDLE_TID && cpu >= 0 ? (uint64_t)1 << 32 | (uint32_t)cpu : (uint32_t)tid;
}

static struct bkt_error *find_thread_on_cpu(struct perf_data *data, int32_t tid, int32_t cpu,
					    struct thread **ret)
{
	struct perf_threads *all = data->sideband->threads;
	uint64_t key = thread_key(tid, cpu);

	if (!hash_map_get(&all->thread_index, key)) {
		uint64_t pid = hash_map_get(&data->sideband->pids, (uint32_t)tid);
		struct thread thread = { .pid = pid ? (int32_t)(pid - 1) : tid };

		/* Without switch records, that ID may only stand for a thread that is not known. */
		if (key != (uint32_t)tid && data->has_switches)
			snprintf(thread.name, sizeof(thread.name), "swapper/%u", (uint16_t)cpu);
		TRY(vector_push(&all->threads, thread));
		TRY(hash_map_put(&all->thread_index, key, all->threads.count));
	}
	assert(all->threads.items);
	*ret = &all->threads.items[hash_map_get(&all->thread_index, key) - 1];
	return NULL;
}

static struct bkt_error *find_thread(struct perf_data *data, int32_t tid, struct thread **ret)
{
	return find_thread_on_cpu(data, tid, UNKNOWN_ID, ret);
}

static struct bkt_error *inherit_mappings(struct perf_data *data, const struct perf_change *birth)
{
	struct perf_threads *all = data->sideband->threads;
	struct process *parent = NULL;
	struct process *child = NULL;

	TRY(find_process(all, birth->parent.pid, &parent));
	TRY(find_process(all, birth->pid, &child));

	size_t count = parent->changes.count - parent->program_start;
	all->inherited += count;
	if (all->inherited > MAX_PERF_CHANGES)
		return error_new(BKT_ERROR_BAD_DATA, "%s: processes inherit more than %d mappings",
				 data->name, MAX_PERF_CHANGES);
	if (!count)
		return NULL;
	return vector_append(&child->changes, parent->changes.items + parent->program_start, count);
}

static struct bkt_error *apply_to_process(struct perf_data *data, uint32_t index)
{
	const struct perf_change *change = &data->sideband->changes.items[index];
	bool is_birth = change->kind == CHANGE_FORK && change->pid != change->parent.pid;
	struct process *process = NULL;

	if (change->kind != CHANGE_MAP && change->kind != CHANGE_EXEC && !is_birth)
		return NULL;
	TRY(find_process(data->sideband->threads, change->pid, &process));
	TRY(vector_push(&process->changes, index));
	if (change->kind != CHANGE_MAP)
		process->program_start = process->changes.count;
	return is_birth && change->parent.passes_on_mappings ? inherit_mappings(data, change)
							     : NULL;
}

static struct bkt_error *apply_to_thread(struct perf_data *data, const struct perf_change *change)
{
	struct thread *thread = NULL;
	char name[COMM_SIZE];

	if (change->kind == CHANGE_MAP)
		return NULL;
	if (change->kind == CHANGE_FORK)
		TRY(find_thread(data, change->parent.tid, &thread));
	memcpy(name, thread ? thread->name : change->name, sizeof(name));
	TRY(find_thread(data, change->tid, &thread));
	thread->is_reused |= thread->ended && change->kind == CHANGE_FORK;
	thread->ended = change->kind == CHANGE_EXIT;
	if (!thread->ended)
		memcpy(thread->name, name, sizeof(name));
	return NULL;
}

/* The kernel maps the program, and then its loader if it has one. */
static void note_in_exec(struct perf_exec *exec, struct mapping mapping)
{
	struct module_header header = module_header(mapping.module);

	if (exec->program && !exec->awaits_loader)
		return;
	exec->awaits_loader = !exec->program && header.interpreter;
	exec->entry = header.is_elf ? header.entry + mapping.bias : 0;
	if (!exec->program)
		exec->program = module_path(mapping.module);
}

static struct bkt_error *map_file(struct image *image, struct module *module,
				  const struct perf_change *change, mapping_id *ret)
{
	uint64_t start = change->map.start;

	/* Generated code is mapped again and again. Without its bytes, that changes nothing. */
	if (module_kind(module) == MODULE_MISSING)
		return image_map(image, module, start, start, ret);
	if (!change->map.is_whole)
		return image_map(image, module, start, change->map.file_offset, ret);

	/* The offset 0 would not do: lld begins the code in the file's first page too. */
	return image_map_with_bias(image, module, start - module_header(module).start, ret);
}

static struct bkt_error *map_change(struct perf_data *data, struct process *process,
				    const struct perf_change *change, uint64_t time)
{
	struct perf_file *file = &data->sideband->files.items[change->map.file];
	struct space_range range = { change->map.start, change->map.end, .executable = true };

	TRY(perf_find_code(data, file, range.start));

	TRY(map_file(data->trace->image, file->module, change, &range.mapping));
	if (change->pid != KERNEL_PID) {
		file->is_user_code = true;
		if (!process->program)
			process->program = range.mapping;
		if (process->execs.count)
			note_in_exec(vector_last(&process->execs),
				     image_mapping(data->trace->image, range.mapping));
	}

	/* Code that the user names with --elf or --raw replaces missing files. */
	const struct space *given = &data->sideband->threads->given;
	size_t next = space_index_from(given, range.start);
	if (next < given->ranges.count && given->ranges.items[next].start < range.end &&
	    module_kind(file->module) == MODULE_MISSING)
		return NULL;
	return error_wrap(timeline_map(process->timeline, time, range), "%s", data->name);
}

/* Maps what every program has. */
static struct bkt_error *begin_program(struct perf_data *data, struct process *process,
				       uint64_t time)
{
	struct perf_threads *all = data->sideband->threads;
	const struct process *kernel = &all->processes.items[0];

	process->program = 0;
	TRY(timeline_exec(process->timeline, time));
	all->inherited += kernel->changes.count;
	if (all->inherited <= MAX_PERF_CHANGES && !data->sideband->has_kcore) {
		vector_for_each(index, &kernel->changes) {
			const struct perf_change *change = &data->sideband->changes.items[*index];

			if (change->kind == CHANGE_MAP)
				TRY(map_change(data, process, change, time));
		}
	}
	vector_for_each(range, &all->given.ranges)
		TRY(timeline_map(process->timeline, time, *range));
	return NULL;
}

static struct bkt_error *build_timeline(struct perf_data *data, struct process *process)
{
	struct perf_threads *all = data->sideband->threads;

	TRY(timeline_create((uint32_t)(process - all->processes.items), &process->timeline));
	TRY(begin_program(data, process, 0));
	vector_for_each(index, &process->changes) {
		const struct perf_change *change = &data->sideband->changes.items[*index];

		if (change->kind == CHANGE_MAP) {
			TRY(map_change(data, process, change, change->time));
		} else if (process->program) {
			if (change->kind == CHANGE_EXEC)
				TRY(vector_push(&process->execs,
						(struct perf_exec){ change->time }));
			TRY(begin_program(data, process, change->time));
		}
	}
	return NULL;
}

static int compare_switches(const void *left, const void *right)
{
	const struct perf_switch *a = left;
	const struct perf_switch *b = right;

	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return compare_numbers(a->time, b->time) ?: compare_numbers(a->order, b->order);
}

/* A thread is still traced after its switch-out record, until its AUX record. */
static void delay_switches(struct perf_sideband *sideband)
{
	struct perf_switch *switches = sideband->switches.items;
	size_t kept = 0;

	vector_for_each(next, &sideband->switches) {
		struct perf_switch *last = kept ? &switches[kept - 1] : NULL;

		if (!next->is_aux)
			switches[kept++] = *next;
		else if (last && last->cpu == next->cpu && last->leaving == next->tid)
			last->time = next->time;
	}
	sideband->switches.count = kept;
}

/*
 * Tracing starts just before the record of a switch to its thread is written. So the time after
 * one thread has left belongs to the next one that comes.
 */
static void order_switches(struct perf_sideband *sideband)
{
	struct perf_switch *switches = sideband->switches.items;
	size_t kept = 0;

	vector_sort(&sideband->switches, compare_switches);
	delay_switches(sideband);
	vector_for_each(each, &sideband->switches)
		each->is_idle = each->tid == UNKNOWN_ID;
	for (size_t i = sideband->switches.count; i > 1; i--) {
		if (switches[i - 2].tid == UNKNOWN_ID && switches[i - 2].cpu == switches[i - 1].cpu)
			switches[i - 2].tid = switches[i - 1].tid;
	}
	vector_for_each(next, &sideband->switches) {
		const struct perf_switch *last =
			kept && switches[kept - 1].cpu == next->cpu ? &switches[kept - 1] : NULL;

		if (last && next->tid == UNKNOWN_ID)
			next->tid = last->tid;

		bool repeats = last && last->tid == next->tid && last->is_idle == next->is_idle;

		if (next->tid != UNKNOWN_ID && !repeats)
			switches[kept++] = *next;
	}
	sideband->switches.count = kept;
}

/* The CPU's last switch by ORIGIN's time, or else its first, or NULL. */
static const struct perf_switch *find_switch(const struct perf_sideband *sideband,
					     const struct origin *origin, uint64_t *until)
{
	const struct perf_switch *switches = sideband->switches.items;
	struct perf_switch key = { .time = origin->time, .order = UINT64_MAX, .cpu = origin->cpu };
	size_t low = vector_partition(each, &sideband->switches, compare_switches(each, &key) < 0);
	bool has_next = low < sideband->switches.count && switches[low].cpu == origin->cpu;

	if (has_next)
		*until = switches[low].time;
	if (low && switches[low - 1].cpu == origin->cpu)
		return &switches[low - 1];
	return has_next ? &switches[low] : NULL;
}

static int32_t thread_on_cpu(const struct perf_sideband *sideband, const struct origin *origin,
			     uint64_t *until)
{
	const struct perf_switch *found = find_switch(sideband, origin, until);

	return found ? found->tid : MAX(sideband->first_tid, 0);
}

static struct track *find_running(void *context, const struct origin *origin, uint64_t *until)
{
	const struct perf_data *data = context;
	const struct perf_threads *all = data->sideband->threads;
	const struct perf_switch *found = find_switch(data->sideband, origin, until);

	if (!found || found->is_idle || found->time > origin->time)
		return NULL;

	uint64_t number = hash_map_get(&all->thread_index, thread_key(found->tid, found->cpu));
	struct track *track = number ? all->threads.items[number - 1].track : NULL;

	return track && track_thread(track) ? track : NULL;
}

static struct bkt_error *mark_execs(struct thread *thread, const struct process *process,
				    uint64_t time)
{
	for (; thread->execs_seen < process->execs.count; thread->execs_seen++) {
		const struct perf_exec *exec = &process->execs.items[thread->execs_seen];
		struct mark mark = { .kind = MARK_EXEC, .text = exec->program ?: "??" };

		if (exec->time > time)
			break;
		if (track_thread(thread->track))
			TRY(track_add_mark(thread->track, &mark));
	}
	return NULL;
}

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	struct perf_data *data = context;
	struct perf_sideband *sideband = data->sideband;
	uint64_t until = TIME_END;
	int32_t tid = origin->tid >= 0 ? origin->tid : thread_on_cpu(sideband, origin, &until);
	struct thread *thread = NULL;
	struct process *process = NULL;

	TRY(find_thread_on_cpu(data, tid, origin->cpu, &thread));
	if (!thread->track) {
		if (++sideband->threads->track_count > MAX_PERF_THREADS)
			return error_new(BKT_ERROR_BAD_DATA, "%s has trace of more than %d threads",
					 data->name, MAX_PERF_THREADS);
		TRY(track_create(sideband->tracks, NULL, thread->pid, tid, &thread->track));
	}
	TRY(find_process(sideband->threads, thread->pid, &process));
	if (sideband->has_other_processes && !process->changes.count)
		track_discard(thread->track);
	if (!process->timeline)
		TRY(build_timeline(data, process));
	if (!origin->is_ahead && tid == thread->pid)
		TRY(mark_execs(thread, process, origin->time));
	TRY(timeline_locate(process->timeline, origin->time, ret));
	ret->track = thread->track;
	ret->ends_in_exec &= ret->until <= until;
	ret->until = MIN(ret->until, until);
	return NULL;
}

struct bkt_error *perf_last_exec(struct perf_data *data, const struct origin *origin,
				 struct perf_exec *ret)
{
	struct thread *thread = NULL;
	struct process *process = NULL;

	TRY(find_thread(data, origin->tid, &thread));
	TRY(find_process(data->sideband->threads, thread->pid, &process));
	if (!process->timeline)
		TRY(build_timeline(data, process));
	for (size_t i = process->execs.count; i-- > 0;) {
		if (process->execs.items[i].time <= origin->time) {
			*ret = process->execs.items[i];
			break;
		}
	}
	return NULL;
}

static int compare_changes(const void *left, const void *right)
{
	const struct perf_change *a = left;
	const struct perf_change *b = right;

	return compare_numbers(a->time, b->time) ?: compare_numbers(a->order, b->order);
}

/* An --elf without an address stands for the recorded file of its name, if there is one. */
static bool replaces_file(const struct perf_sideband *sideband, const struct code_file *given)
{
	vector_for_each(file, &sideband->files) {
		if (perf_file_is_named_by(file, given))
			return true;
	}
	return false;
}

struct bkt_error *perf_threads_create(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;
	struct process *kernel = NULL;

	sideband->threads = calloc(1, sizeof(*sideband->threads));
	if (!sideband->threads)
		return error_no_memory();
	data->host = (struct decoder_host){ locate, data, find_running };
	if (sideband->kcore_directory)
		TRY(perf_map_kcore(data, &sideband->threads->given));
	vector_for_each(given, &sideband->input->options->code_files) {
		mapping_id mapping = 0;

		if (!replaces_file(sideband, given))
			TRY(code_file_map(data->trace->image, given, &sideband->threads->given,
					  &mapping));
	}

	order_switches(sideband);
	vector_sort(&sideband->changes, compare_changes);
	TRY(find_process(sideband->threads, KERNEL_PID, &kernel));
	for (uint32_t i = 0; i < sideband->changes.count; i++) {
		TRY(apply_to_process(data, i));
		TRY(apply_to_thread(data, &sideband->changes.items[i]));
	}
	return NULL;
}

/* A trace has one address space at its end: that of the first thread. */
static struct bkt_error *set_final_space(struct perf_data *data)
{
	struct trace *trace = data->trace;
	struct origin end = { .time = TIME_END,
			      .cpu = UNKNOWN_ID,
			      .tid = trace->threads.items[0]->tid,
			      .is_ahead = true };
	struct process *process = NULL;
	struct destination destination = { 0 };

	TRY(locate(data, &end, &destination));
	TRY(space_copy(&trace->space, destination.space));
	TRY(find_process(data->sideband->threads, trace->threads.items[0]->pid, &process));
	trace->program = process->program;

	struct module *module = image_mapping(trace->image, trace->program).module;
	if (module && module_header(module).has_isa)
		trace->isa = module_header(module).isa;
	return NULL;
}

static struct bkt_error *warn_of_reused_ids(struct perf_data *data)
{
	vector_for_each(thread, &data->sideband->threads->threads) {
		if (thread->is_reused && thread->track && track_thread(thread->track))
			return perf_warn(
				data, "warning on IDs",
				"more than one thread had the ID %d; such threads share a "
				"history, which is decoded with the code of the last one's "
				"process",
				track_thread(thread->track)->tid);
	}
	return NULL;
}

struct bkt_error *perf_threads_finish(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;
	struct trace *trace = data->trace;

	TRY(track_set_flush(sideband->tracks));
	TRY(warn_of_reused_ids(data));
	if (!trace->threads.count) {
		int32_t tid = MAX(sideband->first_tid, 0);
		struct trace_thread *empty;
		struct thread *thread = NULL;

		observer_notice(data->observer, "the trace in %s shows no instructions",
				data->name);
		TRY(trace_add_thread(trace, 0, tid, tid, &empty));
		TRY(find_thread(data, tid, &thread));
		TRY(track_create(sideband->tracks, empty, tid, tid, &thread->track));
	}
	vector_for_each(thread, &sideband->threads->threads) {
		struct trace_thread *record = thread->track ? track_thread(thread->track) : NULL;

		if (!record)
			continue;
		snprintf(record->name, sizeof(record->name), "%s", thread->name);
		record->ended = thread->ended;
		TRY(history_compact(record->history));
	}
	return set_final_space(data);
}

void perf_threads_destroy(struct perf_threads *threads)
{
	if (!threads)
		return;
	vector_for_each(process, &threads->processes) {
		vector_deinit(&process->changes);
		vector_deinit(&process->execs);
		timeline_destroy(process->timeline);
	}
	vector_deinit(&threads->processes);
	vector_deinit(&threads->threads);
	hash_map_deinit(&threads->process_index);
	hash_map_deinit(&threads->thread_index);
	space_deinit(&threads->given);
	free(threads);
}
