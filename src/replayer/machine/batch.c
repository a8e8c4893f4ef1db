#include "src/replayer/machine/batch.h"

#include <inttypes.h>
#include <stdarg.h>

#include "replay/base/clock.h"
#include "replay/image/isa/disassemble.h"

enum {
	FIRST_RESULTS = 1024,
	RESULT_CAPACITY = (AREA_RESULTS_END - AREA_RESULTS) / sizeof(uint64_t),
	/* The countdown bounds a replay, unless recorded code has overwritten ours. So does this.
	 */
	PATIENCE_MS = 20 * 1000,
	PATIENCE_NS_PER_INSN = 200,
	PATIENCE_NS_PER_STOP = 100 * 1000,
	STOPS_PER_REPORT = 256,
	/* Of the history: enough for most short batches, and then between looks at the process. */
	FIRST_HASHED_INSNS = 1 << 22,
	HASHED_INSNS = 1 << 18,
};

static const size_t register_offsets[NO_REGISTER] = {
#define AT(name) offsetof(struct user_regs_struct, name)
	AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
	AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
#undef AT
};

static struct sandbox *sandbox_of(const struct batch *batch)
{
	return batch->memory->sandbox;
}

static uint64_t *slot(const struct batch *batch, size_t offset)
{
	return sandbox_slot(sandbox_of(batch), offset);
}

static const struct queued *queued_at(const struct batch *batch, uint64_t offset)
{
	size_t count = vector_partition(each, &batch->queue, each->offset <= offset);

	return &batch->queue.items[count ? count - 1 : 0];
}

static const struct queued *current(const struct batch *batch)
{
	return queued_at(batch, *slot(batch, SLOT_OPERATION));
}

static PRINTF_LIKE(2) struct bkt_error *strayed(const struct batch *batch, const char *format, ...)
{
	const struct queued *operation = current(batch);
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0) {
		text = NULL;
		return error_no_memory();
	}
	if (!operation->number)
		return error_new(BKT_ERROR_BAD_DATA, "the replay strayed at an event: %s", text);
	return error_new(BKT_ERROR_BAD_DATA,
			 "the replay strayed %s instruction %" PRIu64 " of thread %" PRIu32 ": %s",
			 operation->countdown ? "after" : "before", operation->number,
			 operation->thread, text);
}

static uint64_t countdown_at(const struct batch *batch, const struct point *point)
{
	uint64_t r11 = task_registers(sandbox_of(batch)->task)->r11;

	return (point->has_own_r11 ? *slot(batch, SLOT_COUNTDOWN) : r11) + point->pending;
}

static void program_registers(const struct batch *batch, const struct point *point,
			      uint64_t ret[NO_REGISTER])
{
	const uint8_t *registers = (const uint8_t *)task_registers(sandbox_of(batch)->task);

	for (size_t i = 0; i < NO_REGISTER; i++)
		memcpy(&ret[i], registers + register_offsets[i], sizeof(ret[i]));
	if (point->spilled != NO_REGISTER)
		ret[point->spilled] = *slot(batch, SLOT_SPILL);
	if (!point->has_own_r10)
		ret[R10] = *slot(batch, SLOT_R10);
	if (!point->has_own_r11)
		ret[R11] = *slot(batch, SLOT_R11);
}

/* Leaves the process as it is between two blocks, just before POINT's instruction. */
static void leave_block(struct batch *batch, const struct point *point)
{
	struct user_regs_struct *registers = task_edit_registers(sandbox_of(batch)->task);
	uint32_t hash = point->has_own_r10 ? *slot(batch, SLOT_HASH) : registers->r10;
	uint64_t values[NO_REGISTER];

	if (point->kind == POINT_END) {
		registers->rcx = registers->r11;
		registers->r11 = 0;
	}
	program_registers(batch, point, values);
	*slot(batch, SLOT_R10) = values[R10];
	*slot(batch, SLOT_R11) = values[R11];
	values[R10] = hash * (point->was_multiplied ? PATH_MULTIPLIER_INVERSE : 1) + point->addend;
	values[R11] = countdown_at(batch, point);
	for (size_t i = 0; i < NO_REGISTER; i++)
		memcpy((uint8_t *)registers + register_offsets[i], &values[i], sizeof(values[i]));
}

static void jump_to(struct batch *batch, uint32_t offset)
{
	struct sandbox *sandbox = sandbox_of(batch);

	task_edit_registers(sandbox->task)->rip = sandbox->address + offset;
}

static struct bkt_error *end_run(struct batch *batch, uint64_t pc, int signal)
{
	batch->signal = signal;
	*slot(batch, SLOT_TARGET) = pc;
	jump_to(batch, replay_runtime_layout.run_ended);
	return NULL;
}

static bool is_breakpoint(const struct batch *batch, uint64_t pc)
{
	for (size_t i = 0; batch->breakpoints && i < batch->breakpoints->count; i++) {
		if (batch->breakpoints->items[i] == pc)
			return true;
	}
	return false;
}

static struct bkt_error *refuse_insn(struct batch *batch, uint64_t pc)
{
	const struct memory_region *region = memory_state_region(&batch->memory->now, pc);
	uint8_t opcode;
	bool is_code = region && (region->flags & REGION_EXECUTABLE);
	bool is_known = is_code && replay_memory_read(batch->memory, pc, &opcode, 1);

	if (batch->is_free)
		return end_run(batch, pc,
			       !is_known ? SIGSEGV : (opcode == OPCODE_TRAP ? SIGTRAP : SIGILL));
	if (is_code && !is_known)
		return strayed(batch, "the code at %#" PRIx64 " is not in the recording", pc);
	return strayed(batch, "it came to %#" PRIx64 ", where %s", pc,
		       is_code ? "the recording has no event for the instruction"
			       : "there is no code");
}

/* The process is between two blocks. */
static struct bkt_error *go_on_at(struct batch *batch, uint64_t pc, bool is_careful,
				  bool is_indirect)
{
	int64_t countdown = (int64_t)task_registers(sandbox_of(batch)->task)->r11;
	uint32_t offset;

	if (countdown <= 0 || is_breakpoint(batch, pc))
		return end_run(batch, pc, batch->is_free ? SIGTRAP : 0);
	TRY(code_cache_find(batch->cache, pc, is_careful || countdown < BLOCK_LEAD, is_indirect,
			    &offset));
	if (!offset)
		return refuse_insn(batch, pc);
	jump_to(batch, offset);
	return NULL;
}

/* A short replay needs few, so each time there are more. */
static struct bkt_error *supply_results(struct batch *batch)
{
	size_t wanted = MIN(FIRST_RESULTS + batch->results_supplied, (size_t)RESULT_CAPACITY);
	uint64_t *results = slot(batch, AREA_RESULTS_END) - wanted;
	size_t count;

	TRY(values_read_results(batch->memory->store->values, batch->results_end, results, wanted,
				&count));
	if (!count)
		return strayed(batch, "it needs more results than were logged");
	if (count < wanted)
		memmove(results + wanted - count, results, count * sizeof(*results));
	batch->results_supplied += count;
	batch->results_end += count;
	task_edit_registers(sandbox_of(batch)->task)->rcx = -(uint64_t)count;
	return NULL;
}

static struct bkt_error *note_access(struct batch *batch, const struct point *point,
				     uint64_t address)
{
	const struct queued *run = current(batch);
	uint64_t before = run->time + (run->countdown - countdown_at(batch, point));

	return watcher_note(batch->watcher, sandbox_of(batch),
			    (struct access){ run->thread, before, address });
}

static struct bkt_error *check_access(struct batch *batch, const struct point *point)
{
	uint64_t registers[NO_REGISTER];
	struct guest_insn insn;
	uint64_t address;

	if (!batch->watcher || !code_cache_decode(batch->cache, point->pc, &insn))
		return NULL;
	program_registers(batch, point, registers);
	if (!watcher_sees(batch->watcher, sandbox_of(batch), &insn, registers, &address))
		return NULL;
	return note_access(batch, point, address);
}

static void empty_probe_records(struct batch *batch)
{
	*slot(batch, SLOT_PROBE_OFFSET) = (uint64_t)(AREA_PROBES - AREA_PROBES_END);
}

static struct bkt_error *read_probe_records(struct batch *batch)
{
	const struct probe_record *records = (const void *)slot(batch, AREA_PROBES);
	uint64_t size = AREA_PROBES_END - AREA_PROBES + *slot(batch, SLOT_PROBE_OFFSET);
	const struct queued *run = batch->queue.items;

	empty_probe_records(batch);
	if (!batch->probes || !batch->probes->is_listening)
		return NULL;
	for (size_t i = 0; i < MIN(size, AREA_PROBES_END - AREA_PROBES) / sizeof(*records); i++) {
		struct probe_record record = records[i];

		if (record.operation != run->offset)
			run = queued_at(batch, record.operation);
		TRY(probe_set_report(batch->probes, &record, run->thread,
				     run->time + run->countdown));
	}
	return NULL;
}

static struct bkt_error *make_room_for_probes(struct batch *batch)
{
	TRY(read_probe_records(batch));
	task_edit_registers(sandbox_of(batch)->task)->rcx = *slot(batch, SLOT_PROBE_OFFSET);
	return NULL;
}

static struct bkt_error *check_unlogged_read(struct batch *batch, const struct point *point)
{
	struct page_range range = { *slot(batch, SLOT_FOREIGN_START),
				    *slot(batch, SLOT_FOREIGN_END) };

	if (!batch->is_free)
		return strayed(batch,
			       "others write the bytes at %#" PRIx64
			       ", and this read of them was not logged",
			       range.start);
	TRY(foreign_bytes_read_journal(batch->memory));
	if (foreign_bytes_first_unknown(batch->memory, range) == range.end)
		return NULL;
	leave_block(batch, point);
	return end_run(batch, point->pc, SIGSEGV);
}

static struct bkt_error *answer_block(struct batch *batch, struct point point)
{
	switch (point.kind) {
	case POINT_NO_RESULTS:
		return supply_results(batch);
	case POINT_PROBES_FULL:
		return make_room_for_probes(batch);
	case POINT_BEFORE_ACCESS:
	case POINT_AFTER_REPEAT:
		return check_access(batch, &point);
	case POINT_UNLOGGED_READ:
		return check_unlogged_read(batch, &point);
	case POINT_STALE:
		code_cache_drop(batch->cache, point.pc);
		break;
	case POINT_MISS:
	case POINT_NEAR_END:
	case POINT_END:
		break;
	default:
		return strayed(batch, "it has overwritten its own translation");
	}
	leave_block(batch, &point);
	return go_on_at(batch, point.pc, point.kind == POINT_NEAR_END || point.is_careful, false);
}

static struct bkt_error *check_path(struct batch *batch)
{
	struct sandbox *sandbox = sandbox_of(batch);
	bool is_right;

	TRY(path_checks_accept(&batch->checks, sandbox, *slot(batch, SLOT_OPERATION),
			       task_registers(sandbox->task)->r10, &is_right));
	if (!is_right)
		return strayed(batch, "it did not follow the history");
	jump_to(batch, replay_runtime_layout.next);
	return NULL;
}

static struct bkt_error *answer_trap(struct batch *batch, uint64_t offset, bool *is_done)
{
	const struct replay_runtime_layout *runtime = &replay_runtime_layout;
	const struct point *point = code_cache_point(batch->cache, offset);

	*is_done = offset == runtime->done;
	if (*is_done)
		return NULL;
	if (point)
		return answer_block(batch, *point);
	if (offset == runtime->indirect_miss) {
		task_edit_registers(sandbox_of(batch)->task)->rcx = *slot(batch, SLOT_SPILL);
		return go_on_at(batch, *slot(batch, SLOT_TARGET), false, true);
	}
	if (offset == runtime->no_results)
		return supply_results(batch);
	if (offset == runtime->full_journal)
		return foreign_bytes_read_journal(batch->memory);
	if (offset == runtime->wrong_count)
		return strayed(batch, "its next system call came at another instruction");
	if (offset == runtime->wrong_path)
		return check_path(batch);
	if (offset == runtime->wrong_registers)
		return strayed(batch, "it had other registers at a system call");
	if (offset == runtime->wrong_sent_bytes)
		return strayed(batch, "its system call would have sent other bytes");
	if (offset == runtime->cannot_map)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the program's memory cannot be mapped here: %s",
				 strerror(-(int)task_registers(sandbox_of(batch)->task)->rax));
	return strayed(batch, "it has left its translation");
}

static struct bkt_error *lack_insn(struct batch *batch, uint64_t pc)
{
	struct insn_text text = { "(bad)" };
	struct disassembler *disassembler;
	uint8_t code[MAX_INSN_SIZE];
	size_t size = replay_memory_read(batch->memory, pc, code, sizeof(code));

	TRY(disassembler_create(&disassembler));
	disassemble(disassembler, ISA_X86_64, SYNTAX_ATT, pc, code, size, &text);
	disassembler_destroy(disassembler);
	return error_new(BKT_ERROR_BAD_DATA,
			 "this processor cannot run the instruction at %#" PRIx64 ": %s", pc,
			 text.text);
}

static struct bkt_error *answer_fault(struct batch *batch, uint64_t offset, const siginfo_t *info)
{
	const struct point *point = code_cache_point(batch->cache, offset);
	uint64_t address = (uintptr_t)info->si_addr;
	bool is_insn = point && point->kind == POINT_INSN;

	if (info->si_signo == SIGSYS)
		return strayed(batch, "it tried system call %d, which was refused",
			       info->si_syscall);
	if (is_insn && batch->is_free) {
		leave_block(batch, point);
		return end_run(batch, point->pc, info->si_signo);
	}
	if (is_insn && info->si_signo == SIGILL)
		return lack_insn(batch, point->pc);
	if (info->si_signo == SIGSEGV && memory_state_region(&batch->memory->now, address))
		return strayed(batch, "it needs the bytes at %#" PRIx64 ", which were not recorded",
			       address);
	if (!is_insn)
		return strayed(batch, "it had signal %d at %#" PRIx64, info->si_signo, address);
	return strayed(batch, "the instruction at %#" PRIx64 " had signal %d, for %#" PRIx64,
		       point->pc, info->si_signo, address);
}

static struct bkt_error *answer(struct batch *batch, bool *is_done)
{
	struct sandbox *sandbox = sandbox_of(batch);
	const siginfo_t *info = &sandbox->task->siginfo;
	uint64_t offset = task_registers(sandbox->task)->rip - sandbox->address;
	uint64_t address;

	if (info->si_signo == SIGTRAP && info->si_code == SI_KERNEL)
		return answer_trap(batch, offset - 1, is_done);
	if (host_watchpoint_hit(sandbox->task, info, &address)) {
		const struct point *point = code_cache_point(batch->cache, offset - 1);

		if (!batch->watcher || !point || point->kind != POINT_INSN)
			return NULL;
		return note_access(batch, point, address);
	}
	/* Whatever others send is ignored. */
	if (info->si_code <= 0 ||
	    (!signal_can_be_fault(info->si_signo) && info->si_signo != SIGSYS))
		return NULL;
	return answer_fault(batch, offset, info);
}

static struct bkt_error *report_progress(const struct batch *batch)
{
	uint64_t time = MIN(MAX(current(batch)->time, batch->task_start), batch->task_end);

	return observer_progress(batch->observer, "Replaying", time - batch->task_start,
				 batch->task_end - batch->task_start);
}

static bool has_run_too_long(const struct batch *batch, uint64_t ticks, uint64_t stops)
{
	return ticks * SANDBOX_TICK_MS >
	       PATIENCE_MS + batch->insns / (NS_PER_MS / PATIENCE_NS_PER_INSN) +
		       MIN(stops, batch->insns) / (NS_PER_MS / PATIENCE_NS_PER_STOP);
}

/* Hashes the history meanwhile. */
static struct bkt_error *run_to_next_stop(struct batch *batch)
{
	struct sandbox *sandbox = sandbox_of(batch);
	struct bkt_error *error = NULL;

	sandbox_resume(sandbox);
	for (bool is_running = true; is_running && !path_checks_are_done(&batch->checks);) {
		error = path_checks_advance(&batch->checks, sandbox, HASHED_INSNS);
		is_running = !error && sandbox_is_running(sandbox);
	}

	struct bkt_error *failure = sandbox_await(sandbox);
	return error_first(failure, error);
}

static struct bkt_error *run_to_end(struct batch *batch)
{
	struct sandbox *sandbox = sandbox_of(batch);
	uint64_t first_stop = batch->stops;
	uint64_t ticks = 0;

	*slot(batch, SLOT_OPERATION) = AREA_OPERATIONS;
	*slot(batch, SLOT_CONTEXT) = 0;
	empty_probe_records(batch);
	jump_to(batch, replay_runtime_layout.start);
	for (bool is_done = false; !is_done;) {
		TRY(run_to_next_stop(batch));

		bool is_tick = sandbox->task->siginfo.si_signo == SANDBOX_TICK_SIGNAL;
		if (is_tick && has_run_too_long(batch, ++ticks, batch->stops - first_stop))
			return strayed(batch, "it does not come to an end");
		if (++batch->stops % STOPS_PER_REPORT == 0 || is_tick)
			TRY(report_progress(batch));
		TRY(answer(batch, &is_done));
	}
	return read_probe_records(batch);
}

struct bkt_error *batch_run(struct batch *batch)
{
	TRY(path_checks_advance(&batch->checks, sandbox_of(batch), FIRST_HASHED_INSNS));

	struct bkt_error *error = run_to_end(batch);
	if (error && error->code != BKT_ERROR_BAD_DATA)
		return error;

	/* A gap in the history is the reason for a loss, however far the process had got. */
	struct bkt_error *late = path_checks_advance(&batch->checks, sandbox_of(batch), UINT64_MAX);
	if (late && late->code == BKT_ERROR_BAD_DATA)
		return error_first(late, error);
	return error_first(error, late);
}
