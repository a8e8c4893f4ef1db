/*
 * Branch trace for GDB. We act as a Branch Trace Store of the size that it asks for, whose content
 * is the newest part of our own, longer history.
 */
#include "src/remote/server_private.h"

#include <inttypes.h>

#include "src/remote/packets/btrace_block.h"

enum {
	BTS_RECORD_SIZE = 24,
	MIN_BTS_SIZE = 4096,
	MAX_GROWN_RING = 256 << 20,
};

static const uint64_t max_bts_size = 2 * GIB;

static bool is_recorded(const struct inferior *inferior)
{
	const struct target *target = &inferior->target;

	return target->is_saved || (target_has_process(target) && target_record_source(target));
}

/* GDB's own record target would hide a full recording's memory. */
static bool is_traced(const struct remote_thread *thread)
{
	return is_recorded(thread->inferior) && !target_has_values(&thread->inferior->target) &&
	       thread->trace.switched != BTRACE_OFF;
}

static uint64_t buffer_size(const struct remote_thread *thread)
{
	return thread->trace.buffer_size ?: DEFAULT_BTS_SIZE;
}

static uint64_t asked_size(const struct server *server)
{
	return server->client.bts_size ?: DEFAULT_BTS_SIZE;
}

struct bkt_error *inferior_start_recording(struct server *server, struct inferior *inferior,
					   bool records_values)
{
	struct target *target = &inferior->target;
	uint64_t *ring_sizes = target->settings.buffer_sizes;

	/* A ring whose size the user has not chosen holds at least what GDB asks for. */
	target->settings = server->settings;
	for (size_t i = 0; i < source_count(); i++) {
		if (ring_sizes[i] == source_info_at(i)->default_buffer_size)
			ring_sizes[i] = MAX(ring_sizes[i], MIN(asked_size(server), MAX_GROWN_RING));
	}
	if (records_values)
		TRY(target_record_values(target));
	else
		TRY(target_record_start(target, server->options.source));
	vector_for_each(thread, &inferior->threads)
		(*thread)->trace = (struct thread_trace){ BTRACE_DEFAULT };
	return NULL;
}

struct bkt_error *remote_thread_history(struct remote_thread *thread, struct history **ret)
{
	struct cursor cursor;

	thread->inferior->target.thread = thread->id;
	TRY(target_cursor(&thread->inferior->target, &cursor));
	*ret = cursor.history;
	return NULL;
}

/* Asks for all that the client may be shown, however much that is. */
static struct bkt_error *make_query(struct remote_thread *thread, struct btrace_query *ret)
{
	const struct thread_trace *trace = &thread->trace;
	struct inferior *inferior = thread->inferior;
	unsigned pc_register = arch_of(inferior->target.trace->isa)->pc_register;
	struct registers registers;
	struct history *history;

	TRY(remote_thread_history(thread, &history));
	TRY(state_get_registers(remote_thread_state(thread), &registers));

	struct history_stats stats = history_stats(history);
	*ret = (struct btrace_query){
		.state = remote_thread_state(thread),
		.history = history,
		.first = stats.first,
		.end = stats.end,
		.has_pc = registers.known >> pc_register & 1,
		.pc = registers.values[pc_register],
		.limit = UINT64_MAX,
	};
	if (trace->window_first) {
		ret->first = MAX(stats.first, trace->window_first);
		ret->end = MIN(stats.end, trace->window_last + 1);
		ret->has_gap_before_pc = ret->end < stats.end && !inferior->target.is_saved;
	} else if (trace->floor_generation == stats.generation) {
		ret->first = MAX(stats.first, trace->floor);
	}
	return NULL;
}

static void note_shown(struct remote_thread *thread, const struct btrace_query *query,
		       uint64_t first)
{
	thread->trace.resend_from = 0;
	thread->trace.shown = (struct shown_history){
		.is_known = true,
		.generation = history_stats(query->history).generation,
		.first = first,
		.end = query->end,
		.pc = query->pc,
		.is_window = thread->trace.window_first,
	};
}

/*
 * GDB starts its history with the PC of a stopped thread. If ours has begun earlier, as it has for
 * a new thread, a failed delta makes GDB read all of it.
 */
static struct bkt_error *note_start(struct remote_thread *thread, bool was_off)
{
	struct btrace_query query;

	if (remote_thread_is_running(thread))
		return NULL;
	TRY(make_query(thread, &query));
	if (was_off && !thread->inferior->target.is_saved) {
		thread->trace.floor = query.first = query.end;
		thread->trace.floor_generation = history_stats(query.history).generation;
	}
	if (query.first == query.end)
		note_shown(thread, &query, query.first);
	return NULL;
}

static struct bkt_error *enable(struct server *server, struct remote_thread *thread)
{
	struct inferior *inferior = thread->inferior;
	uint32_t id = thread->id;

	if (target_has_values(&inferior->target))
		return error_new(BKT_ERROR_INVALID,
				 "This is a full recording, whose values GDB's own record targets "
				 "would hide.  The reverse commands work as it is.");
	if (is_recorded(inferior) && thread->trace.switched == BTRACE_ON)
		return error_new(BKT_ERROR_INVALID, "Btrace already enabled.");
	if (!is_recorded(inferior))
		TRY(inferior_start_recording(server, inferior, false));

	bool was_off = thread->trace.switched == BTRACE_OFF;
	thread->trace.switched = BTRACE_ON;
	thread->trace.buffer_size = asked_size(server);
	thread->trace.shown.is_known = false;
	/* It may have ended while the others were brought to a stop. */
	if (target_has_process(&inferior->target) && !target_thread_is_live(&inferior->target, id))
		return NULL;
	return note_start(thread, was_off);
}

static struct bkt_error *disable(struct remote_thread *thread)
{
	struct inferior *inferior = thread->inferior;

	if (!is_traced(thread))
		return error_new(BKT_ERROR_INVALID, "Branch tracing not enabled.");

	thread->trace.switched = BTRACE_OFF;
	vector_for_each(other, &inferior->threads) {
		if ((*other)->trace.switched == BTRACE_ON)
			return NULL;
	}
	return inferior->target.is_saved ? NULL : target_record_stop(&inferior->target);
}

struct bkt_error *handle_btrace(struct server *server, struct request *request)
{
	struct remote_thread *thread;

	TRY(server_need_thread(server, &thread));
	if (request_is(*request, "bts"))
		TRY(enable(server, thread));
	else if (request_is(*request, "off"))
		TRY(disable(thread));
	else
		return error_new(BKT_ERROR_INVALID, "Bad Qbtrace operation.  Use bts or off.");
	return reply_ok(server);
}

struct bkt_error *handle_btrace_size(struct server *server, struct request *request)
{
	request_expect(request, "bts:size=");
	request_accept(request, "0x");
	uint64_t wanted = request_number(request);
	uint64_t size = MIN_BTS_SIZE;

	TRY(request_end(request));
	while (size < MIN(wanted, max_bts_size))
		size *= 2;
	server->client.bts_size = size;
	return reply_ok(server);
}

static struct bkt_error *need_traced_thread(struct server *server, struct remote_thread **ret)
{
	TRY(server_need_thread(server, ret));
	if (!is_traced(*ret))
		return error_new(BKT_ERROR_INVALID, "Btrace not enabled.");
	return NULL;
}

struct bkt_error *document_btrace_configuration(struct server *server, struct request *annex)
{
	struct remote_thread *thread;

	TRY(request_end(annex));
	TRY(need_traced_thread(server, &thread));
	/* This is how a client that has just connected takes a recording over. */
	thread->trace.switched = BTRACE_ON;
	fprintf(server->document.stream,
		"<!DOCTYPE btrace-conf SYSTEM \"btrace-conf.dtd\">\n"
		"<btrace-conf version=\"1.0\">\n<bts size=\"0x%" PRIx64 "\"/>\n</btrace-conf>\n",
		buffer_size(thread));
	return NULL;
}

static void btrace_block_list_deinit(struct btrace_block_list *list)
{
	vector_deinit(&list->blocks);
}

static struct bkt_error *collect_all(struct remote_thread *thread, struct btrace_query *query,
				     struct btrace_block_list *list)
{
	if (thread->trace.resend_from)
		query->first = MAX(query->first, thread->trace.resend_from);
	else if (!thread->trace.window_first)
		query->limit = buffer_size(thread) / BTS_RECORD_SIZE;
	return btrace_collect_blocks(query, list);
}

static bool is_up_to_date(const struct remote_thread *thread, const struct btrace_query *query)
{
	const struct shown_history *shown = &thread->trace.shown;

	return shown->is_known && shown->generation == history_stats(query->history).generation &&
	       shown->end == query->end && shown->pc == query->pc &&
	       shown->is_window == (thread->trace.window_first != 0);
}

/* Sets *STITCHES if LIST, which then has a block, continues what the client holds. */
static struct bkt_error *collect_delta(struct remote_thread *thread, struct btrace_query query,
				       struct btrace_block_list *list, bool *stitches)
{
	const struct shown_history *shown = &thread->trace.shown;

	*stitches = query.has_pc && is_up_to_date(thread, &query);
	thread->trace.resend_from = 0;
	if (*stitches)
		return vector_push(&list->blocks,
				   (struct btrace_block){ query.pc, query.pc, query.end });
	if (!shown->is_known || shown->is_window || thread->trace.window_first ||
	    shown->generation != history_stats(query.history).generation ||
	    shown->end < query.first)
		return NULL;

	query.first = shown->end;
	query.limit = buffer_size(thread) / BTS_RECORD_SIZE + 1;
	TRY(btrace_collect_blocks(&query, list));
	if (list->is_cut || !list->blocks.count)
		return NULL;

	/*
	 * GDB takes it that the instruction at its last PC ran next. After a signal or a call by
	 * the debugger that is false, so it must read everything again, under the same numbers.
	 */
	const struct btrace_block *oldest = &list->blocks.items[0];
	*stitches = oldest->begin == shown->pc && !btrace_block_is_gap(oldest);
	thread->trace.resend_from = *stitches ? 0 : shown->first;
	return NULL;
}

struct bkt_error *remote_thread_view(struct remote_thread *thread, uint64_t *first, uint64_t *end)
{
	CLEANUP(btrace_block_list_deinit) struct btrace_block_list list = { 0 };
	struct btrace_query query;

	TRY(make_query(thread, &query));
	*end = query.end;
	*first = query.first;
	if (thread->trace.window_first)
		return NULL;

	bool stitches;
	TRY(collect_delta(thread, query, &list, &stitches));
	if (stitches) {
		*first = thread->trace.shown.first;
		return NULL;
	}
	TRY(collect_all(thread, &query, &list));
	*first = list.blocks.count ? list.blocks.items[0].number : query.end;
	return NULL;
}

static void write_blocks(FILE *xml, const struct btrace_block_list *list)
{
	fputs("<!DOCTYPE btrace SYSTEM \"btrace.dtd\">\n<btrace version=\"1.0\">\n", xml);
	for (size_t i = list->blocks.count; i-- > 0;)
		fprintf(xml, "<block begin=\"0x%" PRIx64 "\" end=\"0x%" PRIx64 "\"/>\n",
			list->blocks.items[i].begin, list->blocks.items[i].end);
	fputs("</btrace>\n", xml);
}

struct bkt_error *document_btrace(struct server *server, struct request *annex)
{
	CLEANUP(btrace_block_list_deinit) struct btrace_block_list list = { 0 };
	struct remote_thread *thread;
	struct btrace_query query;

	TRY(need_traced_thread(server, &thread));
	TRY(make_query(thread, &query));
	if (request_is(*annex, "delta")) {
		bool stitches;

		TRY(collect_delta(thread, query, &list, &stitches));
		if (!stitches)
			return error_new(BKT_ERROR_INVALID, "Overflow.");
		list.blocks.items[0].begin = 0;
		note_shown(thread, &query, thread->trace.shown.first);
	} else if (request_is(*annex, "all") || request_is(*annex, "new")) {
		if (request_is(*annex, "all") || !is_up_to_date(thread, &query)) {
			TRY(collect_all(thread, &query, &list));
			note_shown(thread, &query,
				   list.blocks.count ? list.blocks.items[0].number : query.end);
		}
	} else {
		return error_new(BKT_ERROR_INVALID, "Bad annex.");
	}
	write_blocks(server->document.stream, &list);
	return NULL;
}
