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

static const char *const names[TOY_FUNCTION_END] = {
	[TOY_MAIN] = "main",
	[TOY_A] = "a",
	[TOY_B] = "b",
	[TOY_C] = "c",
	[TOY_D] = "d",
	[TOY_HANDLER] = "handler",
	[TOY_RESTORER] = "restorer",
	[TOY_SETJMP] = "_setjmp",
	[TOY_LONGJMP] = "longjmp",
	[TOY_THROW] = "_Unwind_RaiseException",
	[TOY_SWAPCONTEXT] = "swapcontext",
};

static void keep_notice(void *context, const char *message)
{
	struct toy *toy = context;

	toy->notices++;
	snprintf(toy->last_notice, sizeof(toy->last_notice), "%s", message);
}

uint64_t toy_address(function_id function, uint32_t block)
{
	return code_start + (uint64_t)function * FUNCTION_SIZE + (uint64_t)block * TOY_BLOCK_SIZE;
}

static uint32_t insns_in_block(uint32_t block)
{
	return 2U << block % 3;
}

/* Block N of function F is line 100 F + N of toy.c. */
static void add_function(struct image *image, function_id id)
{
	struct function_record record = {
		.function = { names[id], toy_address(id, 0), toy_address(id + 1, 0), TOY_MAPPING },
		.name = names[id],
		.entry = toy_address(id, 0),
		.body = toy_address(id, 0),
	};
	function_id given;

	assert_ok(image_restore_function(image, &record, &given));
	assert_int_equal(given, id);
	for (uint32_t block = 0; block < TOY_BLOCKS; block++) {
		struct source_line line = {
			.file = "toy.c",
			.path = "/src/toy.c",
			.line = id * PERCENT + block,
			.start = toy_address(id, block),
			.end = toy_address(id, block + 1),
			.is_statement = true,
		};
		assert_ok(image_restore_line(image, TOY_MAPPING, &line));
	}
}

struct toy *toy_create(uint64_t seed)
{
	struct toy *toy = calloc(1, sizeof(*toy));
	struct trace_thread *thread;
	struct module *module;

	assert_non_null(toy);
	toy->random = seed;
	toy->observer = (struct observer){ .notice = keep_notice, .context = toy };
	assert_ok(trace_create(ISA_X86_64, &toy->observer, &toy->trace));

	struct image *image = toy->trace->image;
	assert_ok(image_restore_module(image, "/bin/toy", MODULE_FILE, NULL, &module));
	assert_ok(image_restore_mapping(image, module, 0, &toy->trace->program));
	for (function_id id = TOY_MAIN; id < TOY_FUNCTION_END; id++)
		add_function(image, id);
	assert_ok(trace_add_thread(toy->trace, 0, 1, 1, &thread));
	assert_ok(vector_push(&toy->callers, (struct toy_caller){ 0 }));
	toy->history = thread->history;
	toy->next = (struct toy_truth){ .number = 1, .function = TOY_MAIN };
	toy->starts_segment = true;
	return toy;
}

void toy_destroy(struct toy *toy)
{
	trace_destroy(toy->trace);
	vector_deinit(&toy->ids);
	vector_deinit(&toy->truth);
	vector_deinit(&toy->callers);
	free(toy);
}

/* Knuth's MMIX generator, without its weak low bits. */
uint64_t toy_random(struct toy *toy, uint64_t limit)
{
	toy->random = toy->random * 6364136223846793005 + 1442695040888963407;
	return (toy->random >> 24) % limit;
}

static struct run block_run(function_id function, uint32_t block, enum insn_kind last,
			    uint8_t *sizes)
{
	static const uint8_t code[TOY_BLOCK_SIZE] = "0123456789abcde";
	uint32_t count = insns_in_block(block);

	return (struct run){
		.address = toy_address(function, block),
		.code = code,
		.sizes = memset(sizes, (int)(TOY_BLOCK_SIZE / count), count),
		.count = count,
		.mapping = TOY_MAPPING,
		.last = last,
	};
}

run_id toy_run_id(struct toy *toy, function_id function, uint32_t block, enum insn_kind last)
{
	run_id *known = &toy->known_ids[function][block][last];

	if (!*known) {
		uint8_t sizes[TOY_BLOCK_SIZE];
		struct run run = block_run(function, block, last, sizes);
		AUTO_VECTOR u32_vector ids = { 0 };

		assert_ok(run_table_add_run(toy->trace->runs, &run, &ids));
		assert_int_equal(ids.count, 1);
		*known = ids.items[0];
	}
	return *known;
}

run_id toy_mark_id(struct toy *toy, enum mark_kind kind, int value, uint64_t address)
{
	struct mark mark = { kind, value, address, address ? TOY_MAPPING : 0 };
	run_id id;

	assert_ok(run_table_add_mark(toy->trace->runs, &mark, &id));
	return id;
}

static void settle_next(struct toy *toy)
{
	toy->next.segment = toy->starts_segment;
	if (toy->truth.count)
		toy->next.segment += vector_last(&toy->truth)->segment;
	toy->next.address = toy_address(toy->next.function, toy->block);
	toy->next.count = insns_in_block(toy->block);
}

static void emit(struct toy *toy, run_id id, struct toy_truth truth)
{
	assert_ok(vector_push(&toy->ids, id));
	assert_ok(vector_push(&toy->truth, truth));
	toy->next.number += truth.count;
	toy->next.events_before = 0;
	toy->next.is_called = false;
	toy->starts_segment = false;
}

static void run_block(struct toy *toy, enum insn_kind last)
{
	settle_next(toy);
	emit(toy, toy_run_id(toy, toy->next.function, toy->block, last), toy->next);
}

static void emit_event(struct toy *toy, enum mark_kind kind, int value, uint64_t address)
{
	assert_ok(vector_push(&toy->ids, toy_mark_id(toy, kind, value, address)));
	toy->next.events_before++;
}

static const struct toy_caller *top(const struct toy *toy)
{
	return &toy->callers.items[toy->next.caller];
}

static void push_caller(struct toy *toy, struct toy_caller caller)
{
	caller.below = toy->next.caller;
	toy->next.caller = (uint32_t)toy->callers.count;
	assert_ok(vector_push(&toy->callers, caller));
}

static void go_to(struct toy *toy, function_id function, uint32_t block)
{
	toy->next.function = function;
	toy->block = block;
	toy->starts_segment = true;
}

static void enter(struct toy *toy, function_id function, enum frame_kind kind, uint32_t resume)
{
	push_caller(toy, (struct toy_caller){ .kind = kind,
					      .called_setjmp = toy->called_setjmp,
					      .function = toy->next.function,
					      .block = resume });
	toy->called_setjmp = false;
	toy->next.level++;
	toy->next.is_called = true;
	go_to(toy, function, 0);
}

static void pop_caller(struct toy *toy)
{
	struct toy_caller caller = *top(toy);

	toy->next.caller = caller.below;
	if (caller.is_gap)
		return;
	toy->next.level--;
	toy->called_setjmp = caller.called_setjmp;
	go_to(toy, caller.function, caller.block);
}

/* The nearest caller that a return can reach. */
static const struct toy_caller *real_caller(const struct toy *toy, unsigned *skipped)
{
	const struct toy_caller *caller = top(toy);

	for (*skipped = 0; caller->is_gap || caller->kind == FRAME_TAIL_CALL; ++*skipped)
		caller = &toy->callers.items[caller->below];
	return caller;
}

void toy_branch(struct toy *toy, uint32_t block)
{
	run_block(toy, INSN_CONDITIONAL);
	toy->block = block;
}

void toy_call(struct toy *toy, function_id function)
{
	run_block(toy, INSN_CALL);
	enter(toy, function, FRAME_CALL, toy->block + 1);
}

void toy_tail_call(struct toy *toy, function_id function)
{
	run_block(toy, INSN_JUMP);
	enter(toy, function, FRAME_TAIL_CALL, toy->block + 1);
}

void toy_return(struct toy *toy)
{
	unsigned skipped;
	bool ends_handler = real_caller(toy, &skipped)->kind == FRAME_INTERRUPTED;

	run_block(toy, INSN_RETURN);
	while (skipped--)
		pop_caller(toy);
	if (ends_handler) {
		go_to(toy, TOY_RESTORER, 0);
		run_block(toy, INSN_SYSCALL);
		emit_event(toy, MARK_SIGNAL_RETURN, 0, 0);
	}
	pop_caller(toy);
	/* A function that a signal cut off before its first instruction begins only now. */
	toy->next.is_called = ends_handler && toy->block == 0 && toy->next.function != TOY_MAIN;
}

static void take_signal(struct toy *toy)
{
	emit_event(toy, MARK_SIGNAL, SIGALRM, toy_address(toy->next.function, toy->block));
	enter(toy, TOY_HANDLER, FRAME_INTERRUPTED, toy->block);
}

static void lose_trace(struct toy *toy)
{
	if (!top(toy)->is_gap)
		push_caller(toy, (struct toy_caller){ .is_gap = true });
	toy->starts_segment = true;
	settle_next(toy);

	struct toy_truth gap = toy->next;
	gap.function = 0;
	gap.count = 1;
	emit(toy, toy_mark_id(toy, MARK_GAP, GAP_LOST, 0), gap);
	toy->starts_segment = true;
}

/* Every setjmp is called from block 1, so every longjmp lands in block 2. */
static void call_setjmp(struct toy *toy)
{
	toy_branch(toy, 1);
	toy->called_setjmp = true;
	toy_call(toy, TOY_SETJMP);
	toy_return(toy);
}

/* To the nearest invocation that has called setjmp, if it is still to be returned to. */
static void call_longjmp(struct toy *toy)
{
	const struct toy_caller *target = top(toy);

	while (target->below && !target->called_setjmp)
		target = &toy->callers.items[target->below];
	if (toy->called_setjmp || !target->called_setjmp || target->kind == FRAME_TAIL_CALL)
		return;

	uint32_t below = target->below;
	toy_call(toy, TOY_LONGJMP);
	run_block(toy, INSN_JUMP_INDIRECT);
	while (toy->next.caller != below)
		pop_caller(toy);
	toy->block = 2;
}

static void do_something_rare(struct toy *toy, unsigned habits)
{
	unsigned skipped;
	/* Nothing tells a history what a gap hides, unless a call's return comes to show it. */
	bool may_lose = real_caller(toy, &skipped)->kind == FRAME_CALL && !toy->starts_segment &&
			!toy->called_setjmp;

	switch (habits & 1 << toy_random(toy, __builtin_popcount(TOY_ALL_HABITS))) {
	case TOY_SIGNALS:
		take_signal(toy);
		break;
	case TOY_LONGJMPS:
		if (toy_random(toy, 2) && !top(toy)->is_gap)
			call_setjmp(toy);
		else
			call_longjmp(toy);
		break;
	case TOY_GAPS:
		if (may_lose)
			lose_trace(toy);
		break;
	case TOY_NOTES:
		emit_event(toy, MARK_NOTE, 0, 0);
		break;
	default:
		break;
	}
}

static void take_step(struct toy *toy, unsigned habits)
{
	unsigned skipped;
	bool may_return = real_caller(toy, &skipped)->kind != FRAME_CURRENT;
	bool may_call = toy->block + 1 < TOY_BLOCKS;
	function_id callee = TOY_A + (function_id)toy_random(toy, TOY_D - TOY_A + 1);
	uint64_t dice = toy_random(toy, PERCENT);

	if (dice < 20 && may_call && toy->next.level < USUAL_DEPTH)
		toy_call(toy, callee);
	else if (dice < 40 && may_return)
		toy_return(toy);
	else if (dice < 44 && may_call && may_return && skipped < MAX_TAIL_CALLS_IN_A_ROW)
		toy_tail_call(toy, callee);
	else if (dice < 46 && may_call)
		do_something_rare(toy, habits);
	else
		toy_branch(toy, 1 + (uint32_t)toy_random(toy, TOY_BLOCKS - 1));
}

void toy_wander(struct toy *toy, size_t id_count, unsigned habits)
{
	for (size_t end = toy->ids.count + id_count; toy->ids.count < end;)
		take_step(toy, habits);
}

void toy_feed(struct toy *toy)
{
	uint8_t sizes[TOY_BLOCK_SIZE];
	struct run next = block_run(toy->next.function, toy->block, INSN_PLAIN, sizes);

	while (toy->fed < toy->ids.count) {
		size_t piece = 1 + toy_random(toy, MAX_PIECE);

		piece = MIN(piece, toy->ids.count - toy->fed);
		assert_ok(history_append(toy->history, toy->ids.items + toy->fed, piece));
		toy->fed += piece;
	}
	assert_ok(history_set_next(toy->history, &next));
	settle_next(toy);
}

const struct toy_truth *toy_truth_at(const struct toy *toy, uint64_t number)
{
	size_t low = 0;
	size_t high = toy->truth.count;

	if (number == toy->next.number)
		return &toy->next;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (toy->truth.items[middle].number <= number)
			low = middle;
		else
			high = middle;
	}
	return &toy->truth.items[low];
}
