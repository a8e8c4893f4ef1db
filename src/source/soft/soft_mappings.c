/* Keeps the translator in step with the program's mappings of code. */
#include "src/source/soft/soft.h"

#include "src/translate/cache/watch.h"

static struct build_id build_id_of(const struct trace *trace, mapping_id mapping)
{
	const struct module *module = image_mapping(trace->image, mapping).module;

	return module ? module_build_id(module) : (struct build_id){ 0 };
}

uint64_t soft_program_key(const struct soft *soft)
{
	struct build_id program = build_id_of(soft->base.trace, soft->base.trace->program);

	return hash_bytes(program.bytes, program.size, soft->origin + 1);
}

/* Each program takes its own way through a library, and a forked child takes yet another. */
static struct bkt_error *find_persisted_ranges(const struct soft *soft, persisted_range_vector *ret)
{
	const struct trace *trace = soft->base.trace;
	uint64_t seed = soft_program_key(soft);

	vector_for_each(range, &trace->space.ranges) {
		struct build_id id = build_id_of(trace, range->mapping);
		uint64_t bias = image_mapping(trace->image, range->mapping).bias;
		struct persisted_range persisted = {
			.code = { range->start, range->end, bias, range->mapping },
			.keys[LIST_OWN] = hash_bytes(id.bytes, id.size, seed),
			.keys[LIST_GENERAL] = hash_bytes(id.bytes, id.size, 0),
		};

		if (range->executable && !range->changing && id.size &&
		    range->start - bias <= range->end - bias && range->end - bias <= UINT32_MAX)
			TRY(vector_push(ret, persisted));
	}
	return NULL;
}

struct bkt_error *soft_refresh_space(struct soft *soft)
{
	AUTO_VECTOR persisted_range_vector ranges = { 0 };

	TRY(code_map_update(soft->base.code));
	TRY(find_persisted_ranges(soft, &ranges));

	LOCK_TRANSLATOR(&soft->translator);
	persistence_set_ranges(&soft->translator.persistence, &soft->translator.cache, &ranges);
	guest_memory_reset_guards(&soft->translator.memory, &soft->base.trace->space);
	TRY(space_copy(&soft->translator.cache.space, &soft->base.trace->space));
	return watch_follow_space(&soft->translator.cache, &soft->base.code->writable_code);
}

static void suspend(struct soft *soft, struct extent extent)
{
	LOCK_TRANSLATOR(&soft->translator);

	cache_suspend(&soft->translator.cache, extent.start, extent.end);
}

struct bkt_error *soft_follow_call(struct soft *soft, const struct syscall *call, long result)
{
	struct syscall_effect effect = syscall_effect(call);

	if (syscall_has(call->number, SYSCALL_CHANGES_MAPPINGS)) {
		soft->base.code->stale = true;
		TRY(soft_refresh_space(soft));
	}
	if (effect.has_unknown_extent)
		suspend(soft, (struct extent){ 0, UINT64_MAX });
	if (effect.mapped_size && !syscall_failed(result))
		suspend(soft, (struct extent){ result, align_up(result + effect.mapped_size,
								GUEST_PAGE_SIZE) });
	for (size_t i = 0; i < ARRAY_SIZE(effect.touched); i++)
		suspend(soft, effect.touched[i]);
	if (effect.unmaps)
		rseq_sections_forget(soft->base.rseq, effect.touched[0].start,
				     effect.touched[0].end);
	return NULL;
}

static bool has_reported(struct translator *translator, const struct thread_context *context)
{
	LOCK_TRANSLATOR(translator);

	return context->report == REPORT_MADE;
}

struct bkt_error *soft_take_report(struct soft_thread *thread)
{
	struct soft *soft = soft_of(thread->base.source);
	struct translator *translator = &soft->translator;
	struct thread_context *context = thread->context;

	if (!has_reported(translator, context))
		return NULL;
	TRY(soft_follow_call(soft, &context->reported_call, (long)context->local->rax));
	soft_check_stack(soft);

	LOCK_TRANSLATOR(translator);
	context->report = REPORT_NONE;
	if (soft_may_begin_watch(soft))
		dispatch_escalate(translator, context);
	else
		dispatch_request(translator, context);
	return NULL;
}

/* It may not have made the call yet. To follow one that was not made does no harm. */
struct bkt_error *soft_settle_report(struct soft_thread *thread)
{
	struct thread_context *context = thread->context;

	if (context->report == REPORT_NONE)
		return NULL;
	context->report = REPORT_NONE;
	return soft_follow_call(soft_of(thread->base.source), &context->reported_call,
				host_syscall_result(thread->base.task));
}
