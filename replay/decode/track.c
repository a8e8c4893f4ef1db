#include "replay/decode/track.h"

#include <inttypes.h>
#include <stdarg.h>

#include "replay/base/log.h"
#include "replay/base/text.h"
#include "replay/decode/range_cache.h"

enum {
	BATCH_IDS = 1024,
	MAX_NESTED_HANDLERS = 64,
	OPCODE_INT3 = 0xcc,
	OPCODE_INT = 0xcd,
	OPCODE_INT1 = 0xf1,
};

struct track_set {
	VECTOR(struct track *) tracks;
	struct hash_map needed; /* Of modules, by their addresses. */
	struct range_cache cache;
	bool is_skipping;
	bool has_skipped;
	bool doubts_pauses;
};

struct track {
	struct track_set *set;
	struct trace_thread *thread;
	int32_t pid;
	int32_t tid;
	u32_vector ids; /* Not yet in the history. */
	size_t mapped_index;
	bool in_gap;
	bool is_discarded;
	run_id last_run;
	bool has_restarted; /* And has had no instruction since. */
	bool owes_first_gap;

	uint64_t end;         /* Of the last range. */
	uint8_t syscall_size; /* Of its last instruction, if that is a system call. */
	bool is_paused;
	enum pause_cause cause;
	bool is_before_end;     /* The pause came with the address END, not with a branch. */
	u64_vector interrupted; /* Where each signal handler that is running will return to. */
};

struct bkt_error *track_set_create(struct trace *trace, struct track_set **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->cache.trace = trace;
	return NULL;
}

void track_set_destroy(struct track_set *set)
{
	if (!set)
		return;
	vector_for_each(track, &set->tracks) {
		vector_deinit(&(*track)->ids);
		vector_deinit(&(*track)->interrupted);
		free(*track);
	}
	vector_deinit(&set->tracks);
	hash_map_deinit(&set->needed);
	range_cache_deinit(&set->cache);
	free(set);
}

struct bkt_error *track_set_flush(struct track_set *set)
{
	vector_for_each(track, &set->tracks)
		TRY(track_flush(*track));
	return NULL;
}

void track_set_skip(struct track_set *set)
{
	set->is_skipping = true;
}

static void begin_late(struct track *track)
{
	track_reset(track);
	track->owes_first_gap = true;
}

void track_set_stop_skipping(struct track_set *set)
{
	if (!set->is_skipping)
		return;
	set->is_skipping = false;
	set->has_skipped = true;
	vector_for_each(track, &set->tracks)
		begin_late(*track);
}

void track_set_doubt_pauses(struct track_set *set)
{
	set->doubts_pauses = true;
}

void track_set_trust_pauses(struct track_set *set)
{
	set->doubts_pauses = false;
}

bool track_set_needs(const struct track_set *set, const struct module *module)
{
	return hash_map_get(&set->needed, (uintptr_t)module);
}

struct bkt_error *track_create(struct track_set *set, struct trace_thread *thread, int32_t pid,
			       int32_t tid, struct track **ret)
{
	TRY(vector_reserve(&set->tracks, set->tracks.count + 1));
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	**ret = (struct track){ .set = set, .thread = thread, .pid = pid, .tid = tid };
	set->tracks.items[set->tracks.count++] = *ret;
	if (set->has_skipped)
		begin_late(*ret);
	return NULL;
}

void track_discard(struct track *track)
{
	track->is_discarded = true;
}

struct trace_thread *track_thread(const struct track *track)
{
	return track->thread;
}

static struct trace *trace_of(const struct track *track)
{
	return track->set->cache.trace;
}

struct bkt_error *track_flush(struct track *track)
{
	size_t count = track->ids.count;

	if (!count)
		return NULL;
	track->ids.count = 0;
	return history_append(track->thread->history, track->ids.items, count);
}

struct bkt_error *track_add_timestamp(struct track *track, uint64_t time)
{
	if (!track->thread)
		return NULL;
	TRY(track_flush(track));
	return history_add_timestamp(track->thread->history, 0, (int64_t)time);
}

void track_reset(struct track *track)
{
	LOG(LOG_DECODE, "thread %d starts again", track->tid);
	track->ids.count = 0;
	track->interrupted.count = 0;
	track->in_gap = false;
	track->has_restarted = true;
	track->is_paused = false;
	track->end = 0;
}

static struct bkt_error *add_ids(struct track *track, const run_id *ids, size_t count)
{
	if (!count || track->is_discarded || track->set->is_skipping)
		return NULL;
	if (!track->thread)
		TRY(trace_add_thread(trace_of(track), 0, track->pid, track->tid, &track->thread));
	if (track->owes_first_gap) {
		track->owes_first_gap = false;
		TRY(history_append_gap(track->thread->history, GAP_NOT_TRACED,
				       "only the newest part of the trace was decoded"));
	}
	if (track->ids.count + count > BATCH_IDS)
		TRY(track_flush(track));
	return vector_append(&track->ids, ids, count);
}

struct bkt_error *track_add_mark(struct track *track, const struct mark *mark)
{
	run_id id;

	if (mark->kind == MARK_GAP && track->in_gap)
		return NULL;
	if (mark->kind == MARK_GAP && mark->value == GAP_LOST && track->has_restarted)
		return NULL;
	if (mark->kind != MARK_NOTE) {
		track->is_paused = false;
		track->end = 0;
	}
	if (mark->kind == MARK_EXEC)
		track->interrupted.count = 0;
	track->in_gap |= mark->kind == MARK_GAP;
	if (mark->kind == MARK_GAP)
		LOG(LOG_DECODE, "thread %d has a gap: %s", track->tid,
		    mark->text ?: "no reason given");
	TRY(run_table_add_mark(trace_of(track)->runs, mark, &id));
	return add_ids(track, &id, 1);
}

struct bkt_error *track_add_gap(struct track *track, enum gap_reason reason, uint64_t address,
				const char *format, ...)
{
	va_list arguments;

	if (track->in_gap)
		return NULL;
	va_start(arguments, format);
	AUTO_FREE char *text = text_vformat(format, arguments);
	va_end(arguments);
	if (!text)
		return error_no_memory();

	struct mark gap = { .kind = MARK_GAP, .value = reason, .address = address, .text = text };
	return track_add_mark(track, &gap);
}

struct bkt_error *track_add_missing_code(struct track *track, const struct space *space,
					 uint64_t address)
{
	struct module *module =
		image_mapping(trace_of(track)->image, space_mapping_at(space, address)).module;

	if (!module)
		return track_add_gap(
			track, GAP_UNKNOWN_CODE, address,
			"no code is known at 0x%" PRIx64 "; name it with --elf or --raw", address);
	if (module_kind(module) == MODULE_GENERATED)
		return track_add_gap(track, GAP_UNKNOWN_CODE, address,
				     "the code at 0x%" PRIx64
				     " was generated or changed at run time, "
				     "which only the soft and step sources can follow",
				     address);
	if (module_kind(module) != MODULE_MISSING)
		return track_add_gap(track, GAP_UNKNOWN_CODE, address,
				     "%s has no code at 0x%" PRIx64, module_path(module), address);

	const char *path = module_path(module);
	bool is_file = path[0] == '/' && path[1] != '/';
	TRY(hash_map_put(&track->set->needed, (uintptr_t)module, true));
	return track_add_gap(track, GAP_UNKNOWN_CODE, address,
			     "the code at 0x%" PRIx64 " is in %s, which is missing; %s", address,
			     path,
			     is_file ? "put it under --symfs" : "name it with --elf or --raw");
}

/*
 * The kernel leaves PT for a program that is not traced, or runs on after turning it off. The same
 * function may write the register that turns it on again.
 */
static bool is_in_x86_kernel(const struct track *track)
{
	return trace_of(track)->isa == ISA_X86_64 && (int64_t)track->end < 0;
}

void track_pause(struct track *track, enum pause_cause cause, uint64_t next)
{
	if (track->set->doubts_pauses || (cause == PAUSE_KERNEL && is_in_x86_kernel(track)))
		cause = PAUSE_UNSEEN;
	if (cause == PAUSE_UNSEEN)
		track->cause = cause;
	if (track->is_paused && next == track->end)
		track->is_before_end = true;

	/* Tracing may come on and go off again with nothing run, but in another place. */
	if (track->is_paused || !track->end)
		return;
	track->is_paused = true;
	track->is_before_end = next && cause != PAUSE_BRANCH;
	track->cause = cause == PAUSE_BRANCH && next ? PAUSE_FILTER : cause;
	if (next && next != track->end) {
		track->end = next;
		track->syscall_size = 0;
	}
}

/* The kernel restarts a system call by going back to it. */
static bool resumes_at(uint64_t address, uint64_t expected, uint8_t syscall_size)
{
	return address == expected || address == expected - syscall_size;
}

bool track_is_landing_pad(const struct track *track, const struct space *space, uint64_t address)
{
	static const uint8_t sysenter_and_int[] = { 0x0f, 0x34, OPCODE_INT, 0x80 };
	uint8_t code[sizeof(sysenter_and_int)] = { 0 };

	if (isa_is_x86(trace_of(track)->isa))
		track_read_code(track, space, address - sizeof(code), code, sizeof(code));
	return memcmp(code, sysenter_and_int, sizeof(code)) == 0;
}

/* The thread is next seen at ADDRESS, which may also be that of a signal handler. */
static void skip_to_landing_pad(struct track *track, const struct space *space, uint64_t address)
{
	if (track->syscall_size && !track->is_before_end && address != track->end &&
	    track_is_landing_pad(track, space, track->end + INT_SIZE))
		track->end += INT_SIZE;
}

bool track_awaits(const struct track *track, uint64_t address)
{
	return track->is_paused && resumes_at(address, track->end, track->syscall_size);
}

static struct bkt_error *leave_handlers(struct track *track, uint64_t address, bool *left)
{
	u64_vector *interrupted = &track->interrupted;
	size_t depth = interrupted->count;

	while (depth && !resumes_at(address, interrupted->items[depth - 1], track->syscall_size))
		depth--;
	*left = depth > 0;
	for (; *left && interrupted->count >= depth; interrupted->count--)
		TRY(track_add_mark(track, &(struct mark){ .kind = MARK_SIGNAL_RETURN }));
	return NULL;
}

/* Only a signal makes the kernel send a thread to the start of a function. */
static struct bkt_error *is_handler(struct track *track, const struct space *space,
				    uint64_t address, bool *ret)
{
	struct image *image = trace_of(track)->image;
	mapping_id id = space_mapping_at(space, address);
	struct mapping mapping = image_mapping(image, id);
	function_id function;
	uint64_t limit;

	TRY(image_function_at(image, id, address, &function, &limit));
	*ret = mapping.module && image_function(image, function).start == address &&
	       module_header(mapping.module).entry + mapping.bias != address;
	return NULL;
}

static struct bkt_error *enter_handler(struct track *track, const struct space *space,
				       uint64_t address, bool *entered)
{
	TRY(is_handler(track, space, address, entered));
	if (!*entered)
		return NULL;
	if (track->interrupted.count == MAX_NESTED_HANDLERS)
		vector_remove(&track->interrupted, 0, 1);
	TRY(vector_push(&track->interrupted, track->end));

	struct mark signal = {
		.kind = MARK_SIGNAL,
		.address = track->end,
		.mapping = space_mapping_at(space, track->end),
	};
	return track_add_mark(track, &signal);
}

static struct bkt_error *resume(struct track *track, const struct space *space, uint64_t address)
{
	skip_to_landing_pad(track, space, address);

	bool explained = track->cause != PAUSE_UNSEEN &&
			 resumes_at(address, track->end, track->syscall_size);
	bool in_kernel = track->cause == PAUSE_KERNEL;

	LOG(LOG_DECODE, "thread %d paused at %#" PRIx64 " and resumed at %#" PRIx64, track->tid,
	    track->end, address);
	track->is_paused = false;
	if (track->cause == PAUSE_BRANCH)
		return track_add_gap(track, GAP_NOT_TRACED, 0,
				     "the branch before 0x%" PRIx64 " left the code that is traced",
				     track->end);
	if (!explained && in_kernel && track->syscall_size)
		TRY(leave_handlers(track, address, &explained));
	if (!explained && in_kernel)
		TRY(enter_handler(track, space, address, &explained));
	if (explained)
		return NULL;
	return track_add_gap(track, GAP_NOT_TRACED, 0,
			     "tracing stopped at 0x%" PRIx64 " and went on at 0x%" PRIx64,
			     track->end, address);
}

/* Most ranges lie in the same mapping as the one before. */
static mapping_id mapping_at(struct track *track, const struct space *space, uint64_t address)
{
	if (track->mapped_index < space->ranges.count) {
		const struct space_range *mapped = &space->ranges.items[track->mapped_index];
		if (address >= mapped->start && address < mapped->end)
			return mapped->mapping;
	}

	const struct space_range *mapped = space_find(space, address);
	if (!mapped)
		return 0;
	track->mapped_index = (size_t)(mapped - space->ranges.items);
	return mapped->mapping;
}

static struct bkt_error *add_fault(struct track *track, const struct space *space,
				   const struct cached_range *range)
{
	uint64_t address = range->key.address + range->size;

	if (range->fault == RANGE_NO_CODE)
		return track_add_missing_code(track, space, address);
	if (range->fault == RANGE_BAD_INSN)
		return track_add_gap(track, GAP_UNKNOWN_CODE, address,
				     "the instruction at 0x%" PRIx64 " cannot be decoded", address);
	return track_add_gap(track, GAP_INSN_OVERFLOW, address,
			     "the trace does not fit the code at 0x%" PRIx64, address);
}

static void note_end(struct track *track, const struct cached_range *range)
{
	bool enters_kernel = range->last == INSN_SYSCALL || range->last == INSN_FAR;

	track->in_gap = false;
	track->has_restarted = false;
	track->end = range->key.address + range->size;
	track->syscall_size = enters_kernel ? range->last_size : 0;
}

static struct bkt_error *look_up_and_add(struct track *track, const struct space *space,
					 const struct insn_range *range)
{
	struct range_cache *cache = &track->set->cache;
	const struct cached_range *cached;

	TRY(range_cache_find(cache, space, mapping_at(track, space, range->address), range,
			     &cached));
	track->last_run = 0;
	if (cached->id_count == 1 && !cached->fault)
		track->last_run = cache->ids.items[cached->first_id];
	if (cached->id_count) {
		if (track->is_paused)
			TRY(resume(track, space, range->address));
		TRY(add_ids(track, cache->ids.items + cached->first_id, cached->id_count));
		note_end(track, cached);
	}
	return cached->fault ? add_fault(track, space, cached) : NULL;
}

/* Of the software interrupt that is next to run, or 0 if something else is. */
static size_t trap_size(const struct track *track, const struct space *space)
{
	uint8_t opcode = 0;

	if (isa_is_x86(trace_of(track)->isa))
		track_read_code(track, space, track->end, &opcode, sizeof(opcode));
	if (opcode == OPCODE_INT)
		return INT_SIZE;
	return opcode == OPCODE_INT3 || opcode == OPCODE_INT1;
}

/*
 * Intel PT reports a software interrupt as if it had come before its instruction. That has run if
 * NEXT follows it, or is a signal handler.
 */
static struct bkt_error *add_trap(struct track *track, const struct space *space,
				  const struct insn_range *next)
{
	struct insn_range trap = { .address = track->end, .count = 1, .isa = next->isa };
	enum pause_cause cause = track->cause;
	size_t size = trap_size(track, space);
	bool has_run = next->address == trap.address + size;

	if (!size || next->address == trap.address || cause == PAUSE_UNSEEN)
		return NULL;
	if (!has_run && cause == PAUSE_KERNEL)
		TRY(is_handler(track, space, next->address, &has_run));
	if (!has_run)
		return NULL;
	track->is_paused = false;
	TRY(look_up_and_add(track, space, &trap));
	track_pause(track, cause, 0);
	return NULL;
}

__attribute__((noinline)) static struct bkt_error *
add_any_range(struct track *track, const struct space *space, const struct insn_range *range)
{
	if (track->is_paused && track->is_before_end)
		TRY(add_trap(track, space, range));
	return look_up_and_add(track, space, range);
}

struct bkt_error *track_add_range(struct track *track, const struct space *space,
				  const struct insn_range *range)
{
	const struct range_cache *cache = &track->set->cache;
	const struct cached_range *cached =
		range_cache_find_recent(cache, mapping_at(track, space, range->address), range);

	if (!cached || cached->id_count != 1 || cached->fault || track->is_paused ||
	    track->ids.count >= MIN(track->ids.capacity, BATCH_IDS))
		return add_any_range(track, space, range);
	track->last_run = cache->ids.items[cached->first_id];
	track->ids.items[track->ids.count++] = track->last_run;
	note_end(track, cached);
	return NULL;
}

run_id track_last_run(const struct track *track)
{
	return track->last_run;
}

struct bkt_error *track_add_runs(struct track *track, const run_id *ids, size_t count)
{
	track->in_gap &= !count;
	return add_ids(track, ids, count);
}

struct bkt_error *track_check_range(struct track *track, const struct space *space,
				    const struct insn_range *range, bool *fits)
{
	const struct cached_range *cached;

	TRY(range_cache_find(&track->set->cache, space, mapping_at(track, space, range->address),
			     range, &cached));
	*fits = !cached->fault;
	return NULL;
}

struct bkt_error *track_add_id(struct track *track, run_id id)
{
	const struct run_table *runs = trace_of(track)->runs;

	if (!run_table_is_mark(runs, id)) {
		track->in_gap = false;
		track->has_restarted = false;
	} else if (run_table_mark(runs, id).kind == MARK_GAP) {
		if (track->in_gap)
			return NULL;
		track->in_gap = true;
	}
	track->is_paused = false;
	track->end = 0;
	return add_ids(track, &id, 1);
}

void track_expect(struct track *track, uint64_t pc)
{
	track->is_paused = true;
	track->is_before_end = true;
	track->cause = PAUSE_FILTER;
	track->end = pc;
	track->syscall_size = 0;
}

struct bkt_error *track_reach(struct track *track, const struct space *space, uint64_t pc)
{
	skip_to_landing_pad(track, space, pc);

	bool is_sure = track->is_paused && track->cause != PAUSE_UNSEEN;
	struct insn_range trap = { .address = track->end, .count = 1, .isa = trace_of(track)->isa };

	/* A wild branch can leave the PC misaligned, which Arm trace has no bits for. */
	if (trace_of(track)->isa == ISA_A64)
		pc = align_down(pc, sizeof(uint32_t));
	if (!pc || (is_sure && resumes_at(pc, track->end, track->syscall_size)))
		return NULL;
	if (is_sure && track->end + trap_size(track, space) == pc)
		return track_add_range(track, space, &trap);
	return track_add_gap(track, GAP_LOST, 0,
			     "the hardware wrote no trace of how the thread got to 0x%" PRIx64, pc);
}

size_t track_read_code(const struct track *track, const struct space *space, uint64_t address,
		       void *buffer, size_t size)
{
	return space_read_code(trace_of(track)->image, space, address, buffer, size);
}
