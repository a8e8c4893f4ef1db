/* The decoders' host: knows from the index which thread ran when, and in what code. */
#include "replay/format/perf/perf_index.h"

#include <assert.h>

#include "replay/decode/timeline.h"
#include "replay/format/code_files.h"

struct process {
	u32_vector changes;   /* Its own and inherited mappings, and execs and births. */
	size_t program_start; /* The first of CHANGES since the last exec or birth. */
	u32_vector threads;   /* Those since the last exec, other than the leader. */

	/* These are made when trace of the process turns up. */
	struct timeline *timeline;
	VECTOR(struct perf_exec) execs;
	mapping_id program;
};

struct thread {
	char name[COMM_SIZE];
	int32_t pid;
	int32_t tid;
	uint32_t process;
	bool ended;
	bool was_forked; /* During the recording. */
	size_t execs_seen;
	struct track *track; /* NULL until trace of it turns up. */
};

/* At TIME, an ID passed from one thread to another. */
struct handover {
	uint64_t key;
	uint64_t time;
	uint64_t former; /* One more than an index. */
};

struct perf_threads {
	VECTOR(struct process) processes;
	VECTOR(struct thread) threads;
	struct hash_map process_index; /* Both to one more than the index of the ID's last owner. */
	struct hash_map thread_index;
	VECTOR(struct handover) handovers;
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

static int compare_handovers(const void *left, const void *right)
{
	const struct handover *a = left;
	const struct handover *b = right;

	return compare_numbers(a->key, b->key) ?: compare_numbers(a->time, b->time) ?: compare_numbers(a->former, b->former);
}

/* The index of the first one that is after TIME, or of a later ID. */
static size_t next_handover(const struct perf_threads *all, uint64_t key, uint64_t time)
{
	const struct handover last = { key, time, UINT64_MAX };

	return vector_partition(each, &all->handovers, compare_handovers(each, &last) < 0);
}

/* The owner of an ID at TIME, or NULL. *UNTIL is lowered to the time when it gave the ID up. */
static struct thread *thread_at(const struct perf_threads *all, uint64_t key, uint64_t time,
				uint64_t *until)
{
	size_t next = next_handover(all, key, time);
	uint64_t number = hash_map_get(&all->thread_index, key);

	if (next < all->handovers.count && all->handovers.items[next].key == key) {
		number = all->handovers.items[next].former;
		*until = MIN(*until, all->handovers.items[next].time);
	}
	return number ? &all->threads.items[number - 1] : NULL;
}

uint64_t perf_data_id_start(const struct perf_data *data, int32_t tid, uint64_t time)
{
	const struct perf_threads *all = data->sideband->threads;
	size_t next = next_handover(all, (uint32_t)tid, time);

	if (!next || all->handovers.items[next - 1].key != (uint32_t)tid)
		return 0;
	return all->handovers.items[next - 1].time;
}

/* It becomes the last of the threads, and the owner of its ID. */
static struct bkt_error *add_thread(struct perf_data *data, int32_t pid, int32_t tid, int32_t cpu)
{
	struct perf_threads *all = data->sideband->threads;
	struct thread thread = { .pid = pid, .tid = tid };
	uint64_t key = thread_key(tid, cpu);
	struct process *process = NULL;

	TRY(find_process(all, pid, &process));
	thread.process = (uint32_t)(process - all->processes.items);
	if (tid != pid)
		TRY(vector_push(&process->threads, (uint32_t)all->threads.count));

	/* Without switch records, that ID may only stand for a thread that is not known. */
	if (key != (uint32_t)tid && data->has_switches)
		snprintf(thread.name, sizeof(thread.name), "swapper/%u", (uint16_t)cpu);
	TRY(vector_push(&all->threads, thread));
	return hash_map_put(&all->thread_index, key, all->threads.count);
}

/* For after the changes have been applied. */
static struct bkt_error *find_thread(struct perf_data *data, const struct origin *origin,
				     uint64_t *until, struct thread **ret)
{
	struct perf_threads *all = data->sideband->threads;

	*ret = thread_at(all, thread_key(origin->tid, origin->cpu), origin->time, until);
	if (*ret)
		return NULL;

	uint64_t pid = hash_map_get(&data->sideband->pids, (uint32_t)origin->tid);
	TRY(add_thread(data, pid ? (int32_t)(pid - 1) : origin->tid, origin->tid, origin->cpu));
	*ret = vector_last(&all->threads);
	return NULL;
}

static struct thread *last_owner(const struct perf_threads *all, int32_t tid)
{
	uint64_t number = hash_map_get(&all->thread_index, (uint32_t)tid);

	return number ? &all->threads.items[number - 1] : NULL;
}

/* Leaves the ID of CHANGE without an owner. */
static struct bkt_error *take_id(struct perf_threads *all, const struct perf_change *change)
{
	uint64_t key = (uint32_t)change->tid;
	struct handover handover = { key, change->time, hash_map_get(&all->thread_index, key) };

	hash_map_remove(&all->thread_index, key);
	return vector_push(&all->handovers, handover);
}

/* A thread that calls exec outlives all others, and gets the leader's ID. */
static struct bkt_error *replace_leader(struct perf_threads *all, const struct perf_change *exec)
{
	const struct thread *leader = last_owner(all, exec->tid);
	u32_vector *others = &all->processes.items[leader->process].threads;
	size_t survivors = 0;
	uint32_t caller = 0;

	vector_for_each(index, others) {
		if (!all->threads.items[*index].ended) {
			survivors++;
			caller = *index;
		}
	}
	others->count = 0;
	if (!leader->ended || survivors != 1)
		return NULL;
	all->threads.items[caller].tid = exec->tid;
	TRY(take_id(all, exec));
	return hash_map_put(&all->thread_index, (uint32_t)exec->tid, caller + 1);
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
	struct perf_threads *all = data->sideband->threads;
	bool is_fork = change->kind == CHANGE_FORK;
	bool is_new = is_fork && change->parent.passes_on_mappings;
	struct thread *thread = last_owner(all, change->tid);

	if (change->kind == CHANGE_MAP || change->pid < 0)
		return NULL;
	if (thread && is_new &&
	    (thread->ended || thread->was_forked || thread->tid != change->tid)) {
		TRY(take_id(all, change));
		if (change->pid == change->tid)
			hash_map_remove(&all->process_index, (uint32_t)change->pid);
	}
	if (!last_owner(all, change->tid))
		TRY(add_thread(data, change->pid, change->tid, UNKNOWN_ID));
	if (change->kind == CHANGE_EXEC)
		TRY(replace_leader(all, change));

	const struct thread *parent = is_fork ? last_owner(all, change->parent.tid) : NULL;
	thread = last_owner(all, change->tid);
	thread->was_forked |= is_new;
	thread->ended = change->kind == CHANGE_EXIT;
	if (parent)
		memmove(thread->name, parent->name, sizeof(thread->name));
	else if (!is_fork && !thread->ended)
		memcpy(thread->name, change->name, sizeof(thread->name));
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

static int32_t thread_on_cpu(const struct perf_sideband *sideband, const struct origin *origin,
			     uint64_t *until)
{
	const struct perf_switch *found = perf_find_switch(sideband, origin, until);

	return found ? found->tid : MAX(sideband->first_tid, 0);
}

static struct bkt_error *process_of(struct perf_data *data, const struct thread *thread,
				    struct process **ret)
{
	*ret = &data->sideband->threads->processes.items[thread->process];
	return (*ret)->timeline ? NULL : build_timeline(data, *ret);
}

static struct track *find_running(void *context, const struct origin *origin, uint64_t *until)
{
	const struct perf_data *data = context;
	const struct perf_threads *all = data->sideband->threads;
	const struct perf_switch *found = perf_find_switch(data->sideband, origin, until);

	if (!found || found->is_idle || found->time > origin->time)
		return NULL;

	const struct thread *thread =
		thread_at(all, thread_key(found->tid, found->cpu), origin->time, until);
	struct track *track = thread ? thread->track : NULL;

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
	struct origin named = *origin;
	struct thread *thread = NULL;
	struct process *process = NULL;

	if (named.tid < 0)
		named.tid = thread_on_cpu(sideband, origin, &until);
	TRY(find_thread(data, &named, &until, &thread));
	if (!thread->track) {
		if (++sideband->threads->track_count > MAX_PERF_THREADS)
			return error_new(BKT_ERROR_BAD_DATA, "%s has trace of more than %d threads",
					 data->name, MAX_PERF_THREADS);
		TRY(track_create(sideband->tracks, NULL, thread->pid, named.tid, &thread->track));
	}
	TRY(process_of(data, thread, &process));
	if (sideband->has_other_processes && !process->changes.count)
		track_discard(thread->track);
	if (!origin->is_ahead && (thread->tid == thread->pid || !thread->ended))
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
	uint64_t until = TIME_END;

	TRY(find_thread(data, origin, &until, &thread));
	TRY(process_of(data, thread, &process));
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

	perf_order_switches(sideband);
	vector_sort(&sideband->changes, compare_changes);
	TRY(find_process(sideband->threads, KERNEL_PID, &kernel));
	for (uint32_t i = 0; i < sideband->changes.count; i++) {
		TRY(apply_to_thread(data, &sideband->changes.items[i]));
		TRY(apply_to_process(data, i));
	}
	vector_sort(&sideband->threads->handovers, compare_handovers);
	return NULL;
}

/* A trace has one address space at its end: that of the first thread. */
static struct bkt_error *set_final_space(struct perf_data *data, const struct thread *first)
{
	struct trace *trace = data->trace;
	struct process *process = NULL;
	struct destination destination = { 0 };

	TRY(process_of(data, first, &process));
	TRY(timeline_locate(process->timeline, TIME_END, &destination));
	TRY(space_copy(&trace->space, destination.space));
	trace->program = process->program;

	struct module *module = image_mapping(trace->image, trace->program).module;
	if (module && module_header(module).has_isa)
		trace->isa = module_header(module).isa;
	return NULL;
}

struct bkt_error *perf_threads_finish(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;
	struct trace *trace = data->trace;

	TRY(track_set_flush(sideband->tracks));
	if (!trace->threads.count) {
		int32_t tid = MAX(sideband->first_tid, 0);
		struct origin end = { TIME_END, UNKNOWN_ID, tid };
		uint64_t until = TIME_END;
		struct trace_thread *empty;
		struct thread *thread = NULL;

		observer_notice(data->observer, "the trace in %s shows no instructions",
				data->name);
		TRY(trace_add_thread(trace, 0, tid, tid, &empty));
		TRY(find_thread(data, &end, &until, &thread));
		TRY(track_create(sideband->tracks, empty, tid, tid, &thread->track));
	}
	vector_for_each(thread, &sideband->threads->threads) {
		struct trace_thread *record = thread->track ? track_thread(thread->track) : NULL;

		if (!record)
			continue;
		snprintf(record->name, sizeof(record->name), "%s", thread->name);
		record->tid = thread->tid;
		record->ended = thread->ended;
		TRY(history_compact(record->history));
		if (record == trace->threads.items[0])
			TRY(set_final_space(data, thread));
	}
	return NULL;
}

void perf_threads_destroy(struct perf_threads *threads)
{
	if (!threads)
		return;
	vector_for_each(process, &threads->processes) {
		vector_deinit(&process->changes);
		vector_deinit(&process->threads);
		vector_deinit(&process->execs);
		timeline_destroy(process->timeline);
	}
	vector_deinit(&threads->processes);
	vector_deinit(&threads->threads);
	vector_deinit(&threads->handovers);
	hash_map_deinit(&threads->process_index);
	hash_map_deinit(&threads->thread_index);
	space_deinit(&threads->given);
	free(threads);
}
