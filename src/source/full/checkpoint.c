/* The threads' part in a checkpoint. No blocked call is interrupted for one. */
#include "src/source/full/full.h"

#include <inttypes.h>

#include "src/process/processor.h"
#include "src/process/procfs.h"

struct thread_states {
	checkpoint_thread_vector threads;
	VECTOR(byte_vector) xstates; /* What their registers point to. */
};

static void thread_states_deinit(struct thread_states *states)
{
	vector_for_each(xstate, &states->xstates)
		vector_deinit(xstate);
	vector_deinit(&states->xstates);
	vector_deinit(&states->threads);
}

/* One that job control has suspended cannot be asked, and one that is dying has nothing to say. */
static bool has_known_registers(struct full_thread *thread)
{
	struct task *task = full_task(thread);

	if (full_runs_in_cache(thread) || thread->stopped_call.has_given_up_turn)
		return true;
	return task->stop != STOP_NONE && task->stop != STOP_GONE && !task->was_killed;
}

static struct bkt_error *get_registers(struct full_thread *thread, struct registers *ret,
				       byte_vector *xstate)
{
	const struct stopped_call *call = &thread->stopped_call;
	const byte_vector *template = &full_of_thread(thread)->xstate_template;

	if (call->has_given_up_turn) {
		*ret = call->registers;
		return vector_append(xstate, call->xstate.items, call->xstate.count);
	}
	if (full_runs_in_cache(thread)) {
		TRY(vector_append(xstate, template->items, template->count));
		runtime_get_registers(thread, ret, xstate);
		return NULL;
	}
	host_get_registers(full_task(thread), ret);
	return read_xstate(full_task(thread), xstate);
}

static struct bkt_error *add_thread(struct thread_states *states, struct full_thread *thread)
{
	struct checkpoint_thread state = { full_id(thread), full_task(thread)->tid,
					   thread->logged_number };

	TRY(vector_push(&states->xstates, (byte_vector){ 0 }));

	byte_vector *xstate = vector_last(&states->xstates);
	TRY(get_registers(thread, &state.registers.general, xstate));
	state.registers.xstate = (struct byte_span){ xstate->items, xstate->count };
	memcpy(state.siginfo, &thread->siginfo, sizeof(state.siginfo));
	return vector_push(&states->threads, state);
}

static int compare_ids(const void *left, const void *right)
{
	return compare_numbers(((const struct checkpoint_thread *)left)->id,
			       ((const struct checkpoint_thread *)right)->id);
}

struct bkt_error *checkpoint_take(struct full *full, enum checkpoint_reason reason)
{
	CLEANUP(thread_states_deinit) struct thread_states states = { 0 };

	if (!full->memory || full->is_ending)
		return NULL;
	TRY(log_drain(full));
	vector_for_each(each, &full->soft.threads) {
		if (!has_known_registers(full_thread_of(&(*each)->base)))
			return NULL;
	}
	TRY(call_finish_all(full));
	vector_for_each(each, &full->soft.threads)
		TRY(add_thread(&states, full_thread_of(&(*each)->base)));
	vector_sort(&states.threads, compare_ids);
	TRY(memory_recorder_checkpoint(full->memory, reason, &states.threads));
	full->checkpoint_offset = memory_recorder_has_put_off(full->memory)
					  ? UINT64_MAX
					  : values_end(full->values).event_offset;
	full->wants_checkpoint = false;
	return window_move(full);
}

static struct bkt_error *find_vdso(struct process *process, struct extent *ret)
{
	CLEANUP(regions_deinit) struct regions regions = { 0 };

	*ret = (struct extent){ 0 };
	TRY(procfs_regions(process->maps_fd, &regions));
	vector_for_each(region, &regions.list) {
		if (strcmp(region->path, "[vdso]") == 0)
			*ret = (struct extent){ region->start, region->end };
	}
	return NULL;
}

static bool needs_stop(void *memory, const struct syscall *call)
{
	return memory_recorder_needs_stop(memory, call);
}

static struct bkt_error *set_facts(struct full *full)
{
	struct trace *trace = full->soft.base.trace;
	enum cpu_level level = full->soft.base.settings->cpu_level;

	if (level)
		TRY(trace_set_fact(trace, FACT_CPU_LEVEL, "%s", cpu_level_name(level)));
	if (full_is_chaotic(full))
		TRY(trace_set_fact(trace, FACT_CHAOS_SEED, "%" PRIu64, full->chaos.points.seed));
	return trace_set_fact(trace, FACT_PROCESSOR, "%s", processor_vendor().text);
}

struct bkt_error *checkpoint_take_base(struct full *full, struct task *task)
{
	struct translator *translator = &full->soft.translator;
	struct trace *trace = full->soft.base.trace;
	bool may_begin_late = !full->values && full->soft.base.settings->values_may_begin_late;

	if (!full->values) {
		TRY(values_create(&trace->values));
		full->values = trace->values;
		window_configure(full);
		TRY(set_facts(full));
	}
	if (full->soft.base.settings->cpu_level)
		TRY(cpu_level_edit_auxv(task));
	TRY(read_xstate(task, &full->xstate_template));
	TRY(memory_recorder_create(task, trace, &full->memory));
	memory_recorder_watch_foreign(full->memory, foreign_update, full);
	full->turn->is_threaded = full->soft.threads.count > 1;
	TRY(checkpoint_take(full, may_begin_late ? CHECKPOINT_ATTACHED : CHECKPOINT_BASE));
	foreign_update(full);

	LOCK_TRANSLATOR(translator);
	translator->needs_stop = needs_stop;
	translator->needs_stop_argument = full->memory;
	return find_vdso(task->process, &translator->cache.vdso);
}
