#include "src/cli/commands/recording/dataflow.h"

#include <ctype.h>
#include <inttypes.h>

#include "replay/image/lookup.h"
#include "src/cli/commands/recording/paging.h"
#include "src/cli/prompt/print.h"
#include "src/target/dataflow/rows.h"

enum {
	MAX_STEPS = 2000
};

/* The variable that holds ADDRESS. Zeroed ones can lie beyond what is mapped from the file. */
static bool find_variable(struct target *target, uint64_t address, struct symbol *ret)
{
	struct image *image = target->trace->image;

	for (mapping_id id = image_mapping_count(image); id-- > 1;) {
		if (target_mapping_from(target, id, address) == id &&
		    image_symbol_at(image, id, address, ret) && address - ret->address < ret->size)
			return true;
	}
	return false;
}

/* A register alone is a place, but with more after it, it is part of an address. */
static bool parse_register(const char **text, struct place *ret)
{
	char name[PLACE_NAME_SIZE];
	size_t length = strcspn(*text, ", ");
	const char *rest = skip_spaces(*text + length);

	snprintf(name, sizeof(name), "%.*s", (int)length, *text);
	if (*name != '$' || (*rest && *rest != ',') || !place_of_register(name + 1, ret))
		return false;
	*text = rest;
	return true;
}

static struct bkt_error *parse_followed(struct session *session, const char *text,
					bool takes_register, struct followed *ret)
{
	struct symbol symbol;

	*ret = (struct followed){ .size = MAX_ORIGIN_SIZE };
	if (!*text)
		return error_new(BKT_ERROR_INVALID, "Argument required (%sADDRESS[,LENGTH]).",
				 takes_register ? "$REGISTER or " : "");
	if (takes_register && parse_register(&text, &ret->place)) {
		ret->size = MIN(ret->size, ret->place.size);
	} else {
		ret->place.kind = PLACE_MEMORY;
		TRY(parse_address(session, &text, &ret->place.address));
		if (find_variable(session->target, ret->place.address, &symbol) &&
		    symbol.address == ret->place.address && symbol.size < ret->size)
			ret->size = symbol.size;
	}
	TRY(*text == ',' ? parse_count(skip_spaces(text + 1), &ret->size) : parse_end(text));

	uint64_t most = ret->place.kind == PLACE_MEMORY ? UINT64_MAX - ret->place.address
							: MIN(ret->place.size, MAX_ORIGIN_SIZE);
	if (!ret->size || ret->size > most)
		return error_new(BKT_ERROR_INVALID, "The length must be from 1 to %" PRIu64 ".",
				 most);
	ret->place.size = MIN(ret->size, (uint64_t)MAX_ORIGIN_SIZE);
	return NULL;
}

static struct bkt_error *start(struct session *session, struct dataflow **ret)
{
	TRY(session_need_history(session, &(struct cursor){ 0 }));
	TRY(target_record_checkpoint(session->target));
	return dataflow_create(&session->target->timeline, ret);
}

static uint64_t now(const struct session *session)
{
	return timeline_now(&session->target->timeline);
}

static void print_value_place(struct session *session, struct place place)
{
	char name[PLACE_NAME_SIZE];
	struct symbol symbol;

	if (place.kind != PLACE_MEMORY) {
		output_printf(session->output, "%s", place_name(place, name));
		return;
	}
	output_styled(session->output, STYLE_ADDRESS, "%s", place_name(place, name));
	if (!find_variable(session->target, place.address, &symbol))
		return;
	output_printf(session->output, " <%s", symbol.name);
	if (place.address != symbol.address)
		output_printf(session->output, "+%" PRIu64, place.address - symbol.address);
	output_printf(session->output, ">");
}

static void print_row_start(struct output *output, const struct instant *at,
			    const struct source_site *site)
{
	output_printf(output, "%" PRIu64 "\tthread %" PRIu32 "\t", at->number, at->thread);
	print_source_site(output, site);
	output_printf(output, "\t");
}

static void print_making(struct session *session, const struct origin *origin)
{
	static const char *const phrases[] = {
		[ORIGIN_CONSTANT] = "a constant",
		[ORIGIN_COMPUTATION] = "computed by ",
		[ORIGIN_STACK_ADDRESS] = "an address on the stack",
		[ORIGIN_RETURN_ADDRESS] = "the return address of this call",
		[ORIGIN_ALLOCATION] = "returned by ",
		[ORIGIN_SYSCALL] = "from the system call ",
		[ORIGIN_SIGNAL] = "set by the kernel for a signal handler",
		[ORIGIN_PROCESSOR] = "from the processor, by ",
		[ORIGIN_OUTSIDE] = "written from outside the program, just after this",
		[ORIGIN_NEVER_WRITTEN] = "never written since it was mapped by ",
		[ORIGIN_UNKNOWN] = "written here",
	};
	const char *phrase = phrases[origin->end];
	bool takes_detail = phrase[strlen(phrase) - 1] == ' ';

	output_printf(session->output, "%s%s", phrase, takes_detail ? origin->detail : "");
	for (size_t i = 0; i < origin->input_count; i++) {
		output_printf(session->output, "%s", i ? " and " : " from ");
		print_value_place(session, origin->inputs[i].place);
		output_printf(session->output, " = 0x%" PRIx64, origin->inputs[i].value);
	}
}

static void print_origin_row(struct session *session, const struct origin *origin,
			     const struct origin_row *row)
{
	const struct origin_step *step = &row->step;
	struct output *output = session->output;

	print_row_start(output, &step->at, &row->site);
	print_value_place(session, step->to);
	output_printf(output, " = 0x%" PRIx64, step->value);
	if (step->is_partial)
		output_printf(output, " (only %u byte%s of the value)", step->to.size,
			      step->to.size == 1 ? "" : "s");
	output_printf(output, ", ");
	if (step->kind == ORIGIN_MAKE) {
		print_making(session, origin);
	} else {
		output_printf(output, "%s from ",
			      step->kind == ORIGIN_COPY ? "copied" : "computed");
		print_value_place(session, step->from);
	}
	output_printf(output, "\n");
}

/* Where no row has said how the value was made. */
static void print_origin_end(struct session *session, const struct origin *origin)
{
	struct output *output = session->output;
	bool was_made = origin->steps.count && vector_last(&origin->steps)->kind == ORIGIN_MAKE;

	if (origin->end == ORIGIN_LOSS || origin->end == ORIGIN_UNKNOWN) {
		output_printf(output, "Cannot follow ");
		print_value_place(session, origin->place);
		output_printf(output, " further: %s%s.\n",
			      origin->end == ORIGIN_LOSS ? "values are unavailable: " : "",
			      origin->detail);
	} else if (!was_made) {
		print_value_place(session, origin->place);
		if (origin->end == ORIGIN_LIMIT)
			output_printf(output,
				      " has a longer past: go to the last row, and ask again.\n");
		else if (origin->end == ORIGIN_START)
			output_printf(output, " already held it when the recording began.\n");
		else if (origin->end == ORIGIN_STACK_ADDRESS)
			output_printf(output, " is the stack pointer.\n");
		else
			output_printf(
				output,
				" was never written: it has held that since the program began.\n");
	}
}

static struct bkt_error *record_origin(struct session *session, const struct command *command,
				       const char *args)
{
	CLEANUP(dataflow_cleanup) struct dataflow *dataflow = NULL;
	CLEANUP(origin_deinit) struct origin origin = { 0 };
	AUTO_VECTOR origin_row_vector rows = { 0 };
	struct followed followed;

	TRY(start(session, &dataflow));
	TRY(parse_followed(session, args, true, &followed));
	if (followed.size > MAX_ORIGIN_SIZE)
		return error_new(BKT_ERROR_INVALID,
				 "That has %" PRIu64 " bytes. Ask about a part with at most %d.",
				 followed.size, MAX_ORIGIN_SIZE);

	/* After Ctrl-C, the steps so far are still worth showing. */
	struct bkt_error *error = dataflow_origin(dataflow, session->target->thread, now(session),
						  followed.place, MAX_STEPS, &origin);
	error = error_first(error, origin_rows(session->target->trace, &origin, &rows));
	vector_for_each(row, &rows)
		print_origin_row(session, &origin, row);
	if (!error)
		print_origin_end(session, &origin);
	return error;
}

static void print_bytes(struct output *output, const struct shown_bytes *shown, uint64_t size)
{
	uint64_t word = 0;

	if (!shown->is_known) {
		output_printf(output, "<unavailable>");
	} else if (size <= sizeof(word)) {
		memcpy(&word, shown->bytes, size);
		output_printf(output, "0x%" PRIx64, le64toh(word));
	} else {
		for (size_t i = 0; i < size; i++)
			output_printf(output, "%s%02x", i ? " " : "{", shown->bytes[i]);
		output_printf(output, "}");
	}
}

static void print_write_row(struct session *session, const struct write_row *row)
{
	static const char *const causes[] = {
		[WRITE_SIGNAL] = "a signal frame",
		[WRITE_EXEC] = "exec",
		[WRITE_OUTSIDE] = "something outside the program",
		[WRITE_ASYNC_IO] = "an io_uring or AIO request, at some time since its start",
	};
	struct output *output = session->output;

	print_row_start(output, &row->at, &row->site);
	if (row->kind != ROW_WRITE) {
		output_printf(output, "%s %s %" PRIu64 " bytes at 0x%" PRIx64 "\n", row->cause,
			      row->kind == ROW_RELEASE ? "frees" : "allocates", row->size,
			      row->address);
		return;
	}
	if (session->followed.size > MAX_ORIGIN_SIZE)
		output_printf(output, "+%" PRIu64 ": ",
			      row->address - session->followed.place.address);
	print_bytes(output, &row->old, row->size);
	output_printf(output, " -> ");
	print_bytes(output, &row->new, row->size);
	if (row->cause)
		output_printf(output, ", by the system call %s", row->cause);
	else if (causes[row->write])
		output_printf(output, ", by %s", causes[row->write]);
	output_printf(output, "\n");
}

static struct bkt_error *print_heap_call(struct session *session, const char *verb,
					 const struct heap_call *call)
{
	struct source_site site;

	if (!call->function)
		return NULL;
	TRY(site_at(session->target->trace, call->at.thread, call->at.number, &site));
	output_printf(session->output, "It was %s by %s in ", verb, call->function);
	print_source_place(session->output, &site.shown);
	output_printf(session->output, ", at instruction %" PRIu64 " of thread %" PRIu32 ".\n",
		      call->at.number, call->at.thread);
	return NULL;
}

static struct bkt_error *print_block(struct session *session, const struct heap_block *block)
{
	uint64_t address = session->followed.place.address;

	if (block->loss.reason)
		output_notice(session->output, "Cannot tell whether a heap block holds it: %s.",
			      block->loss.reason);
	if (!block->allocation.function)
		return NULL;
	output_printf(session->output,
		      "0x%" PRIx64 " is %" PRIu64 " bytes into a block of %" PRIu64 " bytes.\n",
		      address, address - block->address, block->size);
	TRY(print_heap_call(session, "allocated", &block->allocation));
	TRY(print_heap_call(session, "freed", &block->release));
	return print_heap_call(session, "freed again", &block->second_release);
}

static struct bkt_error *record_writes(struct session *session, const struct command *command,
				       const char *args)
{
	CLEANUP(dataflow_cleanup) struct dataflow *dataflow = NULL;
	CLEANUP(write_page_deinit) struct write_page page = { 0 };
	struct followed *followed = &session->followed;
	enum direction direction = strcmp(args, "+") == 0 ? FORWARD : BACKWARD;
	bool turns = direction == FORWARD || !*args || strcmp(args, "-") == 0;

	TRY(start(session, &dataflow));
	if (!turns || followed->place.kind != PLACE_MEMORY) {
		struct followed asked;

		TRY(parse_followed(session, turns ? "" : args, false, &asked));
		*followed =
			(struct followed){ asked.place, asked.size, now(session), now(session) };
	}

	uint64_t time = direction == FORWARD ? followed->end : followed->start;
	TRY(dataflow_write_page(dataflow, followed->place.address, followed->size,
				MIN(time, timeline_end(&session->target->timeline)), direction,
				session->preferences.insn_history_size ?: UINT64_MAX, &page));
	if (!turns)
		TRY(print_block(session, &page.block));
	if (page.is_foreign)
		output_printf(session->output, "Another process or the kernel can write there too. "
					       "Those writes are not listed.\n");
	vector_for_each(row, &page.rows) {
		TRY(output_check(session->output));
		print_write_row(session, row);
	}
	if (page.loss.reason)
		timeline_tell_loss(&session->target->timeline, "Could not look for writes in",
				   page.loss.start, page.loss.end, page.loss.reason);
	else if (!page.rows.count)
		output_printf(session->output, "There are no %s writes.\n",
			      direction == FORWARD ? "later" : "earlier");
	if (page.rows.count || page.loss.reason) {
		followed->start = page.start;
		followed->end = page.end;
	}
	session_repeat_as(session, direction == FORWARD ? "record writes +" : "record writes -");
	return NULL;
}

static struct bkt_error *record_last(struct session *session, const struct command *command,
				     const char *args)
{
	CLEANUP(dataflow_cleanup) struct dataflow *dataflow = NULL;
	struct followed *followed = &session->followed;
	struct target *target = session->target;
	uint32_t old_thread = target->thread;
	struct write_row row;

	TRY(start(session, &dataflow));
	if (*args || !followed->place.kind) {
		struct followed asked;

		TRY(parse_followed(session, args, true, &asked));
		*followed = asked;
	}
	if (followed->place.kind == PLACE_MEMORY)
		TRY(dataflow_last_change(dataflow, followed->place.address, followed->size,
					 now(session), &row));
	else
		TRY(dataflow_last_register_change(dataflow, target->thread, followed->place,
						  now(session), &row));
	if (!row.at.number)
		return error_new(BKT_ERROR_NOT_FOUND, "The recording has no earlier change.");

	if (row.at.time < timeline_start(&target->timeline))
		return error_new(BKT_ERROR_UNSUPPORTED, "The last change is before an exec.");

	timeline_go(&target->timeline, row.at.time);
	TRY(target_select_thread(target, row.at.thread));
	followed->start = followed->end = now(session);
	session_forget_position(session, true);
	session_repeat_as(session, "record last");
	print_write_row(session, &row);
	return print_thread_and_frame(session, old_thread);
}

const struct command dataflow_commands[] = {
	{ "record origin", "$REGISTER|ADDRESS[,LENGTH]", record_origin,
	  "Follow a value back to where it was made, in a full recording.\n"
	  "It has at most 8 bytes. Each row begins with a number for \"record goto\" in its "
	  "thread.",
	  IN_MONITOR | NO_REPEAT },
	{ "record writes", "[ADDRESS[,LENGTH]|-|+]", record_writes,
	  "List the writes to memory, and when its block was allocated and freed.\n"
	  "The first page ends at the present. - or nothing shows the page before, and + the next.",
	  IN_MONITOR },
	{ "record last", "[$REGISTER|ADDRESS[,LENGTH]]", record_last,
	  "Go back to just before the latest change of a value.\n"
	  "With no argument, go on to the change before that.",
	  IN_MONITOR },
	{ 0 },
};
