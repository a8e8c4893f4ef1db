#include "replay/format/perf/perf_processes.h"

#include <assert.h>

#include "replay/format/code_files.h"

struct bkt_error *perf_processes_find(struct perf_processes *all, int32_t pid,
				      struct perf_process **ret)
{
	if (!hash_map_get(&all->index, (uint32_t)pid)) {
		TRY(vector_push(&all->list, (struct perf_process){ 0 }));
		TRY(hash_map_put(&all->index, (uint32_t)pid, all->list.count));
	}
	assert(all->list.items);
	*ret = &all->list.items[hash_map_get(&all->index, (uint32_t)pid) - 1];
	return NULL;
}

void perf_processes_free_id(struct perf_processes *all, int32_t pid)
{
	hash_map_remove(&all->index, (uint32_t)pid);
}

static struct bkt_error *inherit_mappings(struct perf_processes *all,
					  const struct perf_change *birth)
{
	struct perf_process *parent = NULL;
	struct perf_process *child = NULL;

	TRY(perf_processes_find(all, birth->parent.pid, &parent));
	TRY(perf_processes_find(all, birth->pid, &child));

	size_t count = parent->changes.count - parent->program_start;
	all->inherited += count;
	if (all->inherited > MAX_PERF_CHANGES)
		return error_new(BKT_ERROR_BAD_DATA, "%s: processes inherit more than %d mappings",
				 all->data->name, MAX_PERF_CHANGES);
	if (!count)
		return NULL;
	return vector_append(&child->changes, parent->changes.items + parent->program_start, count);
}

struct bkt_error *perf_processes_apply(struct perf_processes *all, uint32_t index)
{
	const struct perf_change *change = &all->data->sideband->changes.items[index];
	bool is_birth = change->kind == CHANGE_FORK && change->pid != change->parent.pid;
	struct perf_process *process = NULL;

	if (change->kind != CHANGE_MAP && change->kind != CHANGE_EXEC && !is_birth)
		return NULL;
	TRY(perf_processes_find(all, change->pid, &process));
	TRY(vector_push(&process->changes, index));
	if (change->kind != CHANGE_MAP)
		process->program_start = process->changes.count;
	return is_birth && change->parent.passes_on_mappings ? inherit_mappings(all, change) : NULL;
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

static struct bkt_error *map_change(struct perf_processes *all, struct perf_process *process,
				    const struct perf_change *change, uint64_t time)
{
	struct perf_file *file = &all->data->sideband->files.items[change->map.file];
	struct space_range range = { change->map.start, change->map.end, .executable = true };

	TRY(perf_find_code(all->data, file, range.start));

	TRY(map_file(all->data->trace->image, file->module, change, &range.mapping));

	/* An executable stack is mapped before the program. */
	if (change->pid != KERNEL_PID && !perf_file_is_anonymous(file)) {
		file->is_user_code = true;
		if (!process->program)
			process->program = range.mapping;
		if (process->execs.count)
			note_in_exec(vector_last(&process->execs),
				     image_mapping(all->data->trace->image, range.mapping));
	}

	/* Code that the user names with --elf or --raw replaces missing files. */
	const struct space *given = &all->given;
	size_t next = space_index_from(given, range.start);
	if (next < given->ranges.count && given->ranges.items[next].start < range.end &&
	    module_kind(file->module) == MODULE_MISSING)
		return NULL;
	return error_wrap(timeline_map(process->timeline, time, range), "%s", all->data->name);
}

/* Maps what every program has. */
static struct bkt_error *begin_program(struct perf_processes *all, struct perf_process *process,
				       uint64_t time)
{
	const struct perf_process *kernel = &all->list.items[0];

	process->program = 0;
	TRY(timeline_exec(process->timeline, time));
	all->inherited += kernel->changes.count;
	if (all->inherited <= MAX_PERF_CHANGES && !all->data->sideband->has_kcore) {
		vector_for_each(index, &kernel->changes) {
			const struct perf_change *change =
				&all->data->sideband->changes.items[*index];

			if (change->kind == CHANGE_MAP)
				TRY(map_change(all, process, change, time));
		}
	}
	vector_for_each(range, &all->given.ranges)
		TRY(timeline_map(process->timeline, time, *range));
	return NULL;
}

static struct bkt_error *build_timeline(struct perf_processes *all, struct perf_process *process)
{
	bool has_code = false;

	TRY(timeline_create((uint32_t)(process - all->list.items), &process->timeline));
	TRY(begin_program(all, process, 0));
	vector_for_each(index, &process->changes) {
		const struct perf_change *change = &all->data->sideband->changes.items[*index];

		if (change->kind == CHANGE_MAP) {
			TRY(map_change(all, process, change, change->time));
		} else if (has_code) {
			if (change->kind == CHANGE_EXEC)
				TRY(vector_push(&process->execs,
						(struct perf_exec){ change->time }));
			TRY(begin_program(all, process, change->time));
		}
		has_code = change->kind == CHANGE_MAP;
	}
	return NULL;
}

struct bkt_error *perf_processes_load(struct perf_processes *all, uint32_t index,
				      struct perf_process **ret)
{
	*ret = &all->list.items[index];
	return (*ret)->timeline ? NULL : build_timeline(all, *ret);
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

struct bkt_error *perf_processes_init(struct perf_processes *all, struct perf_data *data)
{
	const struct perf_sideband *sideband = data->sideband;
	struct perf_process *kernel = NULL;

	all->data = data;
	if (sideband->kcore_directory)
		TRY(perf_map_kcore(data, &all->given));
	vector_for_each(given, &sideband->input->options->code_files) {
		mapping_id mapping = 0;

		if (!replaces_file(sideband, given))
			TRY(code_file_map(data->trace->image, given, &all->given, &mapping));
	}
	return perf_processes_find(all, KERNEL_PID, &kernel);
}

void perf_processes_deinit(struct perf_processes *all)
{
	vector_for_each(process, &all->list) {
		vector_deinit(&process->changes);
		vector_deinit(&process->threads);
		vector_deinit(&process->execs);
		timeline_destroy(process->timeline);
	}
	vector_deinit(&all->list);
	hash_map_deinit(&all->index);
	space_deinit(&all->given);
}
