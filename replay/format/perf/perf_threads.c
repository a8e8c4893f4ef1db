/* The decoders' host: knows from the index which thread had each ID, and its process. */
#include "replay/format/perf/perf_processes.h"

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
	struct perf_processes processes;
	VECTOR(struct thread) threads;
	struct hash_map thread_index; /* To one more than the index of the ID's last owner. */
	VECTOR(struct handover) handovers;
	size_t track_count;
	bool told_of_outsiders;
};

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
	struct perf_process *process = NULL;

	TRY(perf_processes_find(&all->processes, pid, &process));
	thread.process = (uint32_t)(process - all->processes.list.items);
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
	u32_vector *others = &all->processes.list.items[leader->process].threads;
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
			perf_processes_free_id(&all->processes, change->pid);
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

static int32_t thread_on_cpu(const struct perf_sideband *sideband, const struct origin *origin,
			     uint64_t *until)
{
	const struct perf_switch *found = perf_find_switch(sideband, origin, until);

	return found ? found->tid : MAX(sideband->first_tid, 0);
}

static struct bkt_error *process_of(struct perf_data *data, const struct thread *thread,
				    struct perf_process **ret)
{
	return perf_processes_load(&data->sideband->threads->processes, thread->process, ret);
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

static struct bkt_error *mark_execs(struct thread *thread, const struct perf_process *process,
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

static struct bkt_error *add_track(struct perf_data *data, struct thread *thread, int32_t tid)
{
	static const char warning[] = "threads outside perf's PID namespace all have the ID 0, so "
				      "their trace and that of idle threads is left out";
	struct perf_threads *all = data->sideband->threads;

	if (++all->track_count > MAX_PERF_THREADS)
		return error_new(BKT_ERROR_BAD_DATA, "%s has trace of more than %d threads",
				 data->name, MAX_PERF_THREADS);
	TRY(track_create(data->sideband->tracks, NULL, thread->pid, tid, &thread->track));
	if (tid != IDLE_TID || !data->has_outsiders)
		return NULL;
	track_discard(thread->track);
	if (all->told_of_outsiders)
		return NULL;
	all->told_of_outsiders = true;
	return perf_warn(data, "warning on namespace", "%s", warning);
}

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	struct perf_data *data = context;
	struct perf_sideband *sideband = data->sideband;
	uint64_t until = TIME_END;
	struct origin named = *origin;
	struct thread *thread = NULL;
	struct perf_process *process = NULL;

	if (named.tid < 0)
		named.tid = thread_on_cpu(sideband, origin, &until);
	TRY(find_thread(data, &named, &until, &thread));
	if (!thread->track)
		TRY(add_track(data, thread, named.tid));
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
	struct perf_process *process = NULL;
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

struct bkt_error *perf_threads_create(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;

	sideband->threads = calloc(1, sizeof(*sideband->threads));
	if (!sideband->threads)
		return error_no_memory();
	data->host = (struct decoder_host){ locate, data, find_running };
	TRY(perf_processes_init(&sideband->threads->processes, data));

	TRY(perf_order_switches(data));
	vector_sort(&sideband->changes, compare_changes);
	for (uint32_t i = 0; i < sideband->changes.count; i++) {
		TRY(apply_to_thread(data, &sideband->changes.items[i]));
		TRY(perf_processes_apply(&sideband->threads->processes, i));
	}
	vector_sort(&sideband->threads->handovers, compare_handovers);
	return NULL;
}

/* A trace has one address space at its end: that of the first thread. */
static struct bkt_error *set_final_space(struct perf_data *data, const struct thread *first)
{
	struct trace *trace = data->trace;
	struct perf_process *process = NULL;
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
	perf_processes_deinit(&threads->processes);
	vector_deinit(&threads->threads);
	vector_deinit(&threads->handovers);
	hash_map_deinit(&threads->thread_index);
	free(threads);
}
