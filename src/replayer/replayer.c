#include "src/replayer/replayer.h"

#include <inttypes.h>

#include "src/process/pages/range_set.h"
#include "src/replayer/search.h"

/* Where the state that was sought is read from. */
enum view {
	VIEW_NONE,
	VIEW_CHECKPOINT,
	VIEW_MACHINE,
};

struct replayer {
	struct engine engine;
	enum view view;
	struct interval interval;
	/* For VIEW_CHECKPOINT. */
	const struct checkpoint *checkpoint;
	replayed_thread_vector threads;
	byte_vector xstate;
};

struct bkt_error *replayer_create(struct trace *trace, struct replayer **ret)
{
	if (trace->isa != ISA_X86_64)
		return error_new(BKT_ERROR_UNSUPPORTED, "only x86-64 programs can be replayed");

	AUTO_FREE struct replayer *replayer = calloc(1, sizeof(*replayer));
	if (!replayer)
		return error_no_memory();
	TRY(engine_init(&replayer->engine, trace));
	*ret = TAKE(replayer);
	return NULL;
}

void replayer_destroy(struct replayer *replayer)
{
	if (!replayer)
		return;
	engine_deinit(&replayer->engine);
	vector_deinit(&replayer->threads);
	vector_deinit(&replayer->xstate);
	free(replayer);
}

static struct values *values_of(const struct replayer *replayer)
{
	return replayer->engine.trace->values;
}

static struct machine *machine_of(const struct replayer *replayer)
{
	return replayer->engine.playback.machine;
}

static struct value_loss loss_of(struct interval interval, const char *reason)
{
	return reason ? (struct value_loss){ interval.start.time, interval.end.time, reason }
		      : (struct value_loss){ 0 };
}

struct bkt_error *replayer_verify(struct replayer *replayer, size_t interval,
				  struct value_loss *ret)
{
	const char *reason = NULL;

	if (interval >= values_checkpoint_count(values_of(replayer)))
		return error_new(BKT_ERROR_INVALID, "there is no interval %zu", interval);

	struct interval bounds = engine_interval(&replayer->engine, interval);
	replayer->view = VIEW_NONE;
	if (!bounds.is_last || bounds.start.event_offset != bounds.end.event_offset)
		TRY(engine_verify(&replayer->engine, bounds, NO_TIME, NULL, &reason));
	*ret = loss_of(bounds, reason);
	return NULL;
}

/* Succeeds unless an event changes registers or memory before the next instruction. */
static struct bkt_error *view_checkpoint(struct replayer *replayer)
{
	CLEANUP(event_reader_cleanup) struct event_reader *reader = NULL;
	struct interval interval = replayer->interval;
	struct replay_event event;
	bool found;

	TRY(values_checkpoint(values_of(replayer), interval.index, &replayer->checkpoint));
	TRY(threads_of_checkpoint(replayer->checkpoint, &replayer->threads));
	TRY(event_reader_create(values_of(replayer), interval.start, &reader));
	for (;;) {
		TRY(event_reader_next(reader, &event, &found));
		if (!found || event.kind == EVENT_RUN || event.kind == EVENT_SKIP)
			break;

		struct replayed_thread *thread =
			find_replayed_thread(&replayer->threads, event.thread);
		if (event.kind == EVENT_SIGNAL && thread)
			memcpy(thread->siginfo, event.siginfo, sizeof(thread->siginfo));
		else if (event.kind != EVENT_THREAD_EXIT)
			return NULL;
	}
	replayer->view = VIEW_CHECKPOINT;
	return NULL;
}

static struct bkt_error *check_time(const struct replayer *replayer, uint64_t time)
{
	const struct values *values = values_of(replayer);

	if (!values_checkpoint_count(values) || time > values_end(values).time ||
	    time < values_checkpoint_position(values, 0).time)
		return error_new(BKT_ERROR_INVALID, "the recording has no values at time %" PRIu64,
				 time);
	return NULL;
}

struct bkt_error *replayer_seek(struct replayer *replayer, uint64_t time, struct value_loss *ret)
{
	struct engine *engine = &replayer->engine;
	const char *reason = NULL;

	replayer->view = VIEW_NONE;
	TRY(check_time(replayer, time));
	replayer->interval =
		engine_interval(engine, values_checkpoint_before(values_of(replayer), time));
	/* If this fails, so will the replay, and that will say why. */
	if (time == replayer->interval.start.time)
		error_free(view_checkpoint(replayer));
	if (replayer->view == VIEW_NONE) {
		TRY(engine_verify(engine, replayer->interval, time, NULL, &reason));
		if (!reason)
			TRY(engine_go_to(engine, replayer->interval, time, &reason));
		replayer->view = reason ? VIEW_NONE : VIEW_MACHINE;
	}
	*ret = loss_of(replayer->interval, reason);
	return NULL;
}

static struct bkt_error *no_state(void)
{
	return error_new(BKT_ERROR_INVALID, "there are no values here");
}

static struct bkt_error *no_thread(uint32_t id)
{
	return error_new(BKT_ERROR_NOT_FOUND, "there is no thread %" PRIu32 " at this time", id);
}

static struct bkt_error *find_thread(struct replayer *replayer, uint32_t id,
				     struct replayed_thread **ret)
{
	if (replayer->view == VIEW_NONE)
		return no_state();
	if (replayer->view == VIEW_CHECKPOINT) {
		*ret = find_replayed_thread(&replayer->threads, id);
		return *ret ? NULL : no_thread(id);
	}

	struct bkt_error *error = machine_thread(machine_of(replayer), id, ret);
	if (!error)
		return NULL;
	error_free(error);
	return no_thread(id);
}

struct bkt_error *replayer_registers(struct replayer *replayer, uint32_t thread,
				     struct full_registers *ret)
{
	struct replayed_thread *found;

	TRY(find_thread(replayer, thread, &found));
	TRY(xstate_export(&found->vectors, found->format, &replayer->xstate));
	*ret = (struct full_registers){ found->general,
					{ replayer->xstate.items, replayer->xstate.count } };
	return NULL;
}

struct bkt_error *replayer_siginfo(struct replayer *replayer, uint32_t thread,
				   uint8_t ret[RECORDED_SIGINFO_SIZE])
{
	struct replayed_thread *found;

	TRY(find_thread(replayer, thread, &found));
	memcpy(ret, found->siginfo, sizeof(found->siginfo));
	return NULL;
}

struct bkt_error *replayer_vectors(struct replayer *replayer, uint32_t thread,
				   struct vector_values *ret)
{
	struct replayed_thread *found;

	TRY(find_thread(replayer, thread, &found));
	for (unsigned i = 0; i < ARRAY_SIZE(ret->vectors); i++)
		vector_registers_read(&found->vectors, i, ret->vectors[i]);
	memcpy(ret->opmasks, found->vectors.opmasks, sizeof(ret->opmasks));
	return NULL;
}

const struct memory_region *replayer_regions(struct replayer *replayer, size_t *count)
{
	*count = 0;
	if (replayer->view == VIEW_NONE)
		return NULL;
	if (replayer->view == VIEW_CHECKPOINT) {
		*count = replayer->checkpoint->regions.count;
		return replayer->checkpoint->regions.items;
	}

	const struct memory_state *state = &machine_memory(machine_of(replayer))->now;
	*count = state->regions.count;
	return state->regions.items;
}

static bool read_stored_page(struct replayer *replayer, uint64_t page,
			     uint8_t ret[RECORDED_PAGE_SIZE])
{
	struct values *values = values_of(replayer);
	const struct memory_region *region = find_region(replayer->checkpoint->regions.items,
							 replayer->checkpoint->regions.count, page);
	page_id content = 0;

	if (!region || (region->flags & REGION_UNKNOWN) || region->file > values_file_count(values))
		return false;

	struct bkt_error *error = values_page_at(values, replayer->interval.index, page, &content);
	if (!error && !content && region->file)
		content = values_file_page(values, region->file,
					   region->offset + (page - region->start));
	if (!error && content)
		error = values_read_page(values, content, ret);
	else
		memset(ret, 0, RECORDED_PAGE_SIZE);

	bool is_known = !error && (content || !region->file);
	if (error)
		observer_notice(replayer->engine.trace->observer, "%s", error->message);
	error_free(error);
	return is_known;
}

/* A checkpoint has none of them, so they are as the interval before it has left them. */
static size_t read_foreign_bytes(struct replayer *replayer, uint64_t address, void *buffer,
				 size_t size)
{
	struct engine *engine = &replayer->engine;
	const char *loss = NULL;

	if (replayer->checkpoint->is_base || !replayer->interval.index)
		return 0;

	struct interval before = engine_interval(engine, replayer->interval.index - 1);
	struct bkt_error *error = engine_verify(engine, before, NO_TIME, NULL, &loss);
	if (!error && !loss)
		error = engine_go_to(engine, before, before.end.time, &loss);
	error_free(error);
	if (error || loss)
		return 0;
	return replay_memory_read(machine_memory(machine_of(replayer)), address, buffer, size);
}

static bool is_foreign(const struct checkpoint *checkpoint, uint64_t address)
{
	const struct memory_region *region =
		find_region(checkpoint->regions.items, checkpoint->regions.count, address);

	return region && (region->flags & REGION_FOREIGN);
}

bool replayer_is_foreign(struct replayer *replayer, uint64_t address, uint64_t size)
{
	struct page_range range = { address, address + size };
	size_t count;
	const struct memory_region *regions = replayer_regions(replayer, &count);

	for (size_t i = 0; i < count; i++) {
		if ((regions[i].flags & REGION_FOREIGN) &&
		    ranges_overlap(region_range(&regions[i]), range))
			return true;
	}
	return replayer->view == VIEW_MACHINE &&
	       range_set_overlaps(&machine_memory(machine_of(replayer))->now.buffers, range);
}

size_t replayer_read_memory(struct replayer *replayer, uint64_t address, void *buffer, size_t size)
{
	uint8_t page[RECORDED_PAGE_SIZE];
	size_t done = 0;

	if (replayer->view == VIEW_MACHINE)
		return replay_memory_read(machine_memory(machine_of(replayer)), address, buffer,
					  size);
	while (replayer->view == VIEW_CHECKPOINT && done < size) {
		size_t offset = (address + done) % RECORDED_PAGE_SIZE;
		size_t part = MIN(size - done, RECORDED_PAGE_SIZE - offset);
		size_t known = 0;

		if (is_foreign(replayer->checkpoint, address + done))
			known = read_foreign_bytes(replayer, address + done, page + offset, part);
		else if (read_stored_page(replayer, address + done - offset, page))
			known = part;
		memcpy((uint8_t *)buffer + done, page + offset, known);
		done += known;
		if (known < part)
			break;
	}
	return done;
}

struct bkt_error *replayer_find_access(struct replayer *replayer, uint64_t start, uint64_t end,
				       enum direction direction, const struct watchpoint *watches,
				       size_t count, struct watch_hit *ret)
{
	struct search search = { direction, { watches, count, start, end } };

	*ret = (struct watch_hit){ 0 };
	replayer->view = VIEW_NONE;
	if (start >= end || !count)
		return NULL;
	TRY(check_time(replayer, start));
	TRY(check_time(replayer, end));
	TRY(search_accesses(&replayer->engine, &search));
	ret->loss = loss_of(search.interval, search.loss);
	if (search.found)
		*ret = (struct watch_hit){ true, search.access.thread, search.access.before,
					   search.access.before + 1, search.access.address };
	return NULL;
}

struct bkt_error *replayer_set_probes(struct replayer *replayer, const struct probe *probes,
				      size_t count, const struct probe_listener *listener)
{
	replayer->view = VIEW_NONE;
	return engine_set_probes(&replayer->engine, probes, count, listener);
}

struct bkt_error *replayer_probe(struct replayer *replayer, size_t interval, uint64_t end,
				 struct value_loss *ret)
{
	struct interval bounds = engine_interval(&replayer->engine, interval);
	const char *reason = NULL;

	replayer->view = VIEW_NONE;
	TRY(engine_probe(&replayer->engine, bounds, end, &reason));
	*ret = loss_of(bounds, reason);
	return NULL;
}

/* From here until the next seek, the machine is a copy for the debugger to play with. */
static struct bkt_error *leave_recording(struct replayer *replayer)
{
	const char *reason = NULL;

	if (replayer->view == VIEW_NONE)
		return no_state();
	if (replayer->view == VIEW_CHECKPOINT)
		TRY(engine_go_to(&replayer->engine, replayer->interval,
				 replayer->interval.start.time, &reason));
	if (reason)
		return error_new(BKT_ERROR_BAD_DATA, "%s", reason);
	replayer->view = VIEW_MACHINE;
	replayer->engine.is_faithful = false;
	return NULL;
}

/* Takes over an ERROR that may have left the machine useless. */
static struct bkt_error *recover(struct replayer *replayer, struct bkt_error *error)
{
	const char *reason;

	error = engine_recover(&replayer->engine, error, &reason);
	if (!machine_of(replayer))
		replayer->view = VIEW_NONE;
	return reason ? error_new(BKT_ERROR_BAD_DATA, "%s", reason) : error;
}

struct bkt_error *replayer_set_registers(struct replayer *replayer, uint32_t thread,
					 const struct full_registers *registers)
{
	struct replayed_thread *found;

	TRY(leave_recording(replayer));
	TRY(find_thread(replayer, thread, &found));
	return replayed_thread_set(found, registers);
}

struct bkt_error *replayer_write_memory(struct replayer *replayer, uint64_t address,
					const void *bytes, size_t size)
{
	struct replay_event event = { EVENT_WRITE, .write = { address, { bytes, size } } };

	TRY(leave_recording(replayer));

	struct replay_memory *memory = machine_memory(machine_of(replayer));
	for (uint64_t at = address; at - address < size;
	     at = align_down(at, RECORDED_PAGE_SIZE) + RECORDED_PAGE_SIZE) {
		if (!memory_state_knows(&memory->now, at))
			return error_new(BKT_ERROR_NOT_FOUND,
					 "the recording has no memory at %#" PRIx64, at);
	}
	return recover(replayer, replay_memory_apply(memory, &event));
}

struct bkt_error *replayer_run_freely(struct replayer *replayer, uint32_t thread, bool single_step,
				      const u64_vector *breakpoints, int *signal)
{
	TRY(leave_recording(replayer));
	TRY(find_thread(replayer, thread, &(struct replayed_thread *){ 0 }));
	return recover(replayer, machine_run_freely(machine_of(replayer), thread, single_step,
						    breakpoints, signal));
}
