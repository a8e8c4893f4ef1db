#include "src/cli/commands/inspecting/concurrent.h"

#include <inttypes.h>

#include "replay/base/clock.h"
#include "replay/concurrency.h"
#include "src/cli/prompt/arguments.h"
#include "src/cli/prompt/print.h"

static void print_seconds(struct output *output, int64_t ns)
{
	output_printf(output, "%" PRId64 ".%06" PRId64 " s", ns / NS_PER_SECOND,
		      ns % NS_PER_SECOND / NS_PER_US);
}

static void print_time(struct session *session, uint64_t number, struct time_bounds time)
{
	struct output *output = session->output;
	int64_t start = trace_first_time(session->target->trace);
	bool is_bounded = time.earliest != INT64_MIN && time.latest != INT64_MAX;

	output_printf(output, "Thread %u was at instruction %" PRIu64 " %s ",
		      session->target->thread, number,
		      is_bounded                 ? "at"
		      : time.latest == INT64_MAX ? "after"
						 : "before");
	print_seconds(output, time.likely - start);
	if (is_bounded) {
		int64_t error = MAX(time.latest - time.likely, time.likely - time.earliest);

		output_printf(output, ", give or take ");
		print_seconds(output, error + NS_PER_US - 1);
	}
	output_printf(output, ".\n");
}

static struct bkt_error *print_position(struct session *session, uint32_t thread,
					struct concurrent_position position)
{
	static const char *const texts[] = {
		[CONCURRENCY_UNKNOWN] = "its history does not reach so far back",
		[CONCURRENCY_NOT_STARTED] = "had not started",
		[CONCURRENCY_ENDED] = "had ended",
	};
	struct output *output = session->output;
	struct source_site site;

	output_printf(output, "%c %u\t", thread == session->target->thread ? '*' : ' ', thread);
	if (position.kind != CONCURRENCY_BETWEEN) {
		output_printf(output, "%s\n", texts[position.kind]);
		return NULL;
	}
	TRY(site_at(session->target->trace, thread, position.likely, &site));
	/* A thread that waits is between the start and the end of one instruction. */
	if (position.last - position.first <= 1)
		output_printf(output, "%" PRIu64 "\t", position.likely);
	else
		output_printf(output, "about %" PRIu64 " (%" PRIu64 " to %" PRIu64 ")\t",
			      position.likely, position.first, position.last);
	print_source_site(output, &site);
	output_printf(output, "\n");
	return NULL;
}

static struct bkt_error *record_threads(struct session *session, const struct command *command,
					const char *arguments)
{
	struct target *target = session->target;
	struct time_bounds time;
	struct cursor cursor;
	struct entry entry;

	TRY(target_cursor(target, &cursor));
	TRY(target_record_fetch(target));
	TRY(*arguments ? parse_count(arguments, &cursor.number) : NULL);
	TRY(cursor_read(cursor, &entry));
	if (!thread_time_bounds(trace_find_thread(target->trace, target->thread), cursor.number,
				&time))
		return error_new(BKT_ERROR_UNSUPPORTED, "The trace has no timestamps.");

	print_time(session, cursor.number, time);
	vector_for_each(thread, &target->trace->threads) {
		struct concurrent_position own = { CONCURRENCY_BETWEEN, cursor.number,
						   cursor.number, cursor.number };
		uint32_t id = (*thread)->id;

		TRY(output_check(session->output));
		TRY(print_position(session, id,
				   id == target->thread ? own : thread_position_at(*thread, time)));
	}
	return NULL;
}

const struct command concurrent_commands[] = {
	{ "record threads", "[N]", record_threads,
	  "Show what each thread was doing at this moment, or at instruction N of this thread.\n"
	  "It goes by timestamps, and gives the range of instructions that they leave open.",
	  IN_MONITOR | NO_REPEAT },
	{ 0 },
};
