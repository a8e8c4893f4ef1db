#include "tests/model.h"

#include <signal.h>

#include "replay/image/saved.h"
#include "tests/unit.h"

enum {
	FUNCTION_SIZE = 0x1000,
	USUAL_DEPTH = 100,
	MAX_TAIL_CALLS_IN_A_ROW = 8,
	MAX_PIECE = 50000,
	PERCENT = 100,
};

static const uint64_t code_start = 0x7f1200400000;

static const char *const names[MODEL_FUNCTION_END] = {
	[MODEL_MAIN] = "main",
	[MODEL_A] = "a",
	[MODEL_B] = "b",
	[MODEL_C] = "c",
	[MODEL_D] = "d",
	[MODEL_HANDLER] = "handler",
	[MODEL_RESTORER] = "restorer",
	[MODEL_SETJMP] = "_setjmp",
	[MODEL_LONGJMP] = "longjmp",
	[MODEL_THROW] = "_Unwind_RaiseException",
	[MODEL_SWAPCONTEXT] = "swapcontext",
};

static void keep_notice(void *context, const char *message)
{
	struct model *model = context;

	model->notices++;
	snprintf(model->last_notice, sizeof(model->last_notice), "%s", message);
}

uint64_t model_address(function_id function, uint32_t run_index)
{
	return code_start + (uint64_t)function * FUNCTION_SIZE +
	       (uint64_t)run_index * MODEL_RUN_SPACING;
}

static uint32_t insns_in_run(uint32_t run_index)
{
	return 2U << run_index % 3;
}

/* Run N of function F is line 100 F + N of model.c. */
static void add_function(struct image *image, function_id id)
{
	struct function_record record = {
		.function = { names[id], model_address(id, 0), model_address(id + 1, 0),
			      MODEL_MAPPING },
		.name = names[id],
		.entry = model_address(id, 0),
		.body = model_address(id, 0),
	};
	function_id given;

	assert_ok(image_restore_function(image, &record, &given));
	assert_int_equal(given, id);
	for (uint32_t run_index = 0; run_index < MODEL_RUNS_PER_FUNCTION; run_index++) {
		struct source_line line = {
			.file = "model.c",
			.path = "/src/model.c",
			.line = id * PERCENT + run_index,
			.start = model_address(id, run_index),
			.end = model_address(id, run_index + 1),
			.is_statement = true,
		};
		assert_ok(image_restore_line(image, MODEL_MAPPING, &line));
	}
}

struct model *model_create(uint64_t seed)
{
	struct model *model = calloc(1, sizeof(*model));
	struct trace_thread *thread;
	struct module *module;

	assert_non_null(model);
	model->random = seed;
	model->observer = (struct observer){ .notice = keep_notice, .context = model };
	assert_ok(trace_create(ISA_X86_64, &model->observer, &model->trace));

	struct image *image = model->trace->image;
	assert_ok(image_restore_module(image, "/bin/model", MODULE_FILE, NULL, &module));
	assert_ok(image_restore_mapping(image, module, 0, &model->trace->program));
	for (function_id id = MODEL_MAIN; id < MODEL_FUNCTION_END; id++)
		add_function(image, id);
	assert_ok(trace_add_thread(model->trace, 0, 1, 1, &thread));
	assert_ok(vector_push(&model->callers, (struct model_caller){ 0 }));
	model->history = thread->history;
	model->next = (struct model_truth){ .number = 1, .function = MODEL_MAIN };
	model->starts_segment = true;
	return model;
}

void model_destroy(struct model *model)
{
	trace_destroy(model->trace);
	vector_deinit(&model->ids);
	vector_deinit(&model->truth);
	vector_deinit(&model->callers);
	free(model);
}

/* Knuth's MMIX generator, without its weak low bits. */
uint64_t model_random(struct model *model, uint64_t limit)
{
	model->random = model->random * 6364136223846793005 + 1442695040888963407;
	return (model->random >> 24) % limit;
}

static struct run model_run(function_id function, uint32_t run_index, enum insn_kind last,
			    uint8_t *sizes)
{
	static const uint8_t code[MODEL_RUN_SPACING] = "0123456789abcde";
	uint32_t count = insns_in_run(run_index);

	return (struct run){
		.address = model_address(function, run_index),
		.code = code,
		.sizes = memset(sizes, (int)(MODEL_RUN_SPACING / count), count),
		.count = count,
		.mapping = MODEL_MAPPING,
		.last = last,
	};
}

run_id model_run_id(struct model *model, function_id function, uint32_t run_index,
		    enum insn_kind last)
{
	run_id *known = &model->known_ids[function][run_index][last];

	if (!*known) {
		uint8_t sizes[MODEL_RUN_SPACING];
		struct run run = model_run(function, run_index, last, sizes);
		AUTO_VECTOR u32_vector ids = { 0 };

		assert_ok(run_table_add_run(model->trace->runs, &run, &ids));
		assert_int_equal(ids.count, 1);
		*known = ids.items[0];
	}
	return *known;
}

run_id model_mark_id(struct model *model, enum mark_kind kind, int value, uint64_t address)
{
	struct mark mark = { kind, value, address, address ? MODEL_MAPPING : 0 };
	run_id id;

	assert_ok(run_table_add_mark(model->trace->runs, &mark, &id));
	return id;
}

static void settle_next(struct model *model)
{
	model->next.segment = model->starts_segment;
	if (model->truth.count)
		model->next.segment += vector_last(&model->truth)->segment;
	model->next.address = model_address(model->next.function, model->run_index);
	model->next.count = insns_in_run(model->run_index);
}

static void emit(struct model *model, run_id id, struct model_truth truth)
{
	assert_ok(vector_push(&model->ids, id));
	assert_ok(vector_push(&model->truth, truth));
	model->next.number += truth.count;
	model->next.events_before = 0;
	model->next.is_called = false;
	model->starts_segment = false;
}

static void run_next(struct model *model, enum insn_kind last)
{
	settle_next(model);
	emit(model, model_run_id(model, model->next.function, model->run_index, last), model->next);
}

static void emit_event(struct model *model, enum mark_kind kind, int value, uint64_t address)
{
	assert_ok(vector_push(&model->ids, model_mark_id(model, kind, value, address)));
	model->next.events_before++;
}

static const struct model_caller *top(const struct model *model)
{
	return &model->callers.items[model->next.caller];
}

static void push_caller(struct model *model, struct model_caller caller)
{
	caller.below = model->next.caller;
	model->next.caller = (uint32_t)model->callers.count;
	assert_ok(vector_push(&model->callers, caller));
}

static void go_to(struct model *model, function_id function, uint32_t run_index)
{
	model->next.function = function;
	model->run_index = run_index;
	model->starts_segment = true;
}

static void enter(struct model *model, function_id function, enum frame_kind kind, uint32_t resume)
{
	push_caller(model, (struct model_caller){ .kind = kind,
						  .called_setjmp = model->called_setjmp,
						  .function = model->next.function,
						  .run_index = resume });
	model->called_setjmp = false;
	model->next.level++;
	model->next.is_called = true;
	go_to(model, function, 0);
}

static void pop_caller(struct model *model)
{
	struct model_caller caller = *top(model);

	model->next.caller = caller.below;
	if (caller.is_gap)
		return;
	model->next.level--;
	model->called_setjmp = caller.called_setjmp;
	go_to(model, caller.function, caller.run_index);
}

/* The nearest caller that a return can reach. */
static const struct model_caller *real_caller(const struct model *model, unsigned *skipped)
{
	const struct model_caller *caller = top(model);

	for (*skipped = 0; caller->is_gap || caller->kind == FRAME_TAIL_CALL; ++*skipped)
		caller = &model->callers.items[caller->below];
	return caller;
}

void model_branch(struct model *model, uint32_t run_index)
{
	run_next(model, INSN_CONDITIONAL);
	model->run_index = run_index;
}

void model_call(struct model *model, function_id function)
{
	run_next(model, INSN_CALL);
	enter(model, function, FRAME_CALL, model->run_index + 1);
}

void model_tail_call(struct model *model, function_id function)
{
	run_next(model, INSN_JUMP);
	enter(model, function, FRAME_TAIL_CALL, model->run_index + 1);
}

void model_return(struct model *model)
{
	unsigned skipped;
	bool ends_handler = real_caller(model, &skipped)->kind == FRAME_INTERRUPTED;

	run_next(model, INSN_RETURN);
	while (skipped--)
		pop_caller(model);
	if (ends_handler) {
		go_to(model, MODEL_RESTORER, 0);
		run_next(model, INSN_SYSCALL);
		emit_event(model, MARK_SIGNAL_RETURN, 0, 0);
	}
	pop_caller(model);
	/* A function that a signal cut off before its first instruction begins only now. */
	model->next.is_called =
		ends_handler && model->run_index == 0 && model->next.function != MODEL_MAIN;
}

static void take_signal(struct model *model)
{
	emit_event(model, MARK_SIGNAL, SIGALRM,
		   model_address(model->next.function, model->run_index));
	enter(model, MODEL_HANDLER, FRAME_INTERRUPTED, model->run_index);
}

static void lose_trace(struct model *model)
{
	if (!top(model)->is_gap)
		push_caller(model, (struct model_caller){ .is_gap = true });
	model->starts_segment = true;
	settle_next(model);

	struct model_truth gap = model->next;
	gap.function = 0;
	gap.count = 1;
	emit(model, model_mark_id(model, MARK_GAP, GAP_LOST, 0), gap);
	model->starts_segment = true;
}

/* Every setjmp is called from run 1, so every longjmp lands in run 2. */
static void call_setjmp(struct model *model)
{
	model_branch(model, 1);
	model->called_setjmp = true;
	model_call(model, MODEL_SETJMP);
	model_return(model);
}

/* To the nearest invocation that has called setjmp, if it is still to be returned to. */
static void call_longjmp(struct model *model)
{
	const struct model_caller *target = top(model);

	while (target->below && !target->called_setjmp)
		target = &model->callers.items[target->below];
	if (model->called_setjmp || !target->called_setjmp || target->kind == FRAME_TAIL_CALL)
		return;

	uint32_t below = target->below;
	model_call(model, MODEL_LONGJMP);
	run_next(model, INSN_JUMP_INDIRECT);
	while (model->next.caller != below)
		pop_caller(model);
	model->run_index = 2;
}

static void do_something_rare(struct model *model, unsigned features)
{
	unsigned skipped;
	/* A history cannot know what a gap hides, unless a later return reveals it. */
	bool may_lose = real_caller(model, &skipped)->kind == FRAME_CALL &&
			!model->starts_segment && !model->called_setjmp;

	switch (features & 1 << model_random(model, __builtin_popcount(MODEL_ALL_FEATURES))) {
	case MODEL_SIGNALS:
		take_signal(model);
		break;
	case MODEL_LONGJMPS:
		if (model_random(model, 2) && !top(model)->is_gap)
			call_setjmp(model);
		else
			call_longjmp(model);
		break;
	case MODEL_GAPS:
		if (may_lose)
			lose_trace(model);
		break;
	case MODEL_NOTES:
		emit_event(model, MARK_NOTE, 0, 0);
		break;
	default:
		break;
	}
}

static void take_step(struct model *model, unsigned features)
{
	unsigned skipped;
	bool may_return = real_caller(model, &skipped)->kind != FRAME_CURRENT;
	bool may_call = model->run_index + 1 < MODEL_RUNS_PER_FUNCTION;
	function_id callee = MODEL_A + (function_id)model_random(model, MODEL_D - MODEL_A + 1);
	uint64_t dice = model_random(model, PERCENT);

	if (dice < 20 && may_call && model->next.level < USUAL_DEPTH)
		model_call(model, callee);
	else if (dice < 40 && may_return)
		model_return(model);
	else if (dice < 44 && may_call && may_return && skipped < MAX_TAIL_CALLS_IN_A_ROW)
		model_tail_call(model, callee);
	else if (dice < 46 && may_call)
		do_something_rare(model, features);
	else
		model_branch(model, 1 + (uint32_t)model_random(model, MODEL_RUNS_PER_FUNCTION - 1));
}

void model_run_randomly(struct model *model, size_t id_count, unsigned features)
{
	for (size_t end = model->ids.count + id_count; model->ids.count < end;)
		take_step(model, features);
}

void model_feed(struct model *model)
{
	uint8_t sizes[MODEL_RUN_SPACING];
	struct run next = model_run(model->next.function, model->run_index, INSN_PLAIN, sizes);

	while (model->fed < model->ids.count) {
		size_t piece = 1 + model_random(model, MAX_PIECE);

		piece = MIN(piece, model->ids.count - model->fed);
		assert_ok(history_append(model->history, model->ids.items + model->fed, piece));
		model->fed += piece;
	}
	assert_ok(history_set_next(model->history, &next));
	settle_next(model);
}

const struct model_truth *model_truth_at(const struct model *model, uint64_t number)
{
	size_t low = 0;
	size_t high = model->truth.count;

	if (number == model->next.number)
		return &model->next;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (model->truth.items[middle].number <= number)
			low = middle;
		else
			high = middle;
	}
	return &model->truth.items[low];
}
