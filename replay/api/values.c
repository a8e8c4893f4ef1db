/* The public interface to registers, memory and writes. */
#include <inttypes.h>

#include "replay/api/cursor.h"
#include "replay/api/value_client.h"
#include "replay/values/saved.h"

static const char no_values[] = "the trace has no values, which `backtrail record --full` keeps";

bool bkt_trace_has_values(const struct bkt_trace *trace)
{
	const struct values *values = trace->trace->values;

	return values && values_checkpoint_count(values);
}

static struct bkt_error *ask(struct bkt_cursor *cursor, const struct value_request *request,
			     struct value_reply *ret)
{
	struct bkt_trace *handle = cursor->trace;

	/* The file itself, since its name may mean another by now. */
	if (!handle->values)
		TRY(value_client_create(values_blocks(handle->trace->values)->file,
					&handle->observer, &handle->values));
	return value_client_ask(handle->values, request, &cursor->bytes, ret);
}

/* Makes the cursor's bytes its value. REASON is empty if none are missing. */
static struct bkt_error *set_value(struct bkt_cursor *cursor, const char *reason)
{
	free(cursor->reason);
	cursor->reason = *reason ? strdup(reason) : NULL;
	if (*reason && !cursor->reason)
		return error_no_memory();

	struct bkt_value *value = &cursor->value;
	*value = (struct bkt_value){ cursor->bytes.items, cursor->bytes.count, cursor->reason };
	if (value->size)
		memcpy(&value->number, value->bytes, MIN(value->size, sizeof(value->number)));
	return NULL;
}

static struct bkt_error *time_of(const struct bkt_cursor *cursor, uint64_t *ret)
{
	if (!bkt_trace_has_values(cursor->trace))
		return error_new(BKT_ERROR_UNSUPPORTED, "%s", no_values);
	return values_time_of(cursor->trace->trace->values, cursor->thread_id,
			      cursor->position.number, ret);
}

/* Memory comes in pieces. A register has no size in the request, and comes at once. */
static struct bkt_error *read_value(struct bkt_cursor *cursor, struct value_request request,
				    const struct bkt_value **ret)
{
	uint64_t size = request.size;
	struct history_stats stats;
	struct value_reply reply;

	TRY(api_cursor_check_readable(cursor, &stats));
	cursor->bytes.count = 0;
	*ret = &cursor->value;

	struct bkt_error *no_time = time_of(cursor, &request.time);
	if (no_time) {
		struct bkt_error *error = set_value(cursor, no_time->message);

		error_free(no_time);
		return error;
	}
	request.thread = cursor->thread_id;
	do {
		request.size = MIN(size - cursor->bytes.count, (uint64_t)MAX_VALUE_BYTES);
		TRY(ask(cursor, &request, &reply));
		request.address += reply.size;
	} while (!*reply.text && cursor->bytes.count < size);
	return set_value(cursor, reply.text);
}

struct bkt_error *bkt_cursor_register(struct bkt_cursor *cursor, const char *name,
				      const struct bkt_value **ret)
{
	struct value_request request = { REQUEST_REGISTER };

	if (strlen(name) >= sizeof(request.name))
		return error_new(BKT_ERROR_INVALID, "there is no register %s", name);
	memcpy(request.name, name, strlen(name));
	return read_value(cursor, request, ret);
}

struct bkt_error *bkt_cursor_memory(struct bkt_cursor *cursor, uint64_t address, size_t size,
				    const struct bkt_value **ret)
{
	struct value_request request = { REQUEST_MEMORY, .address = address, .size = size };

	return read_value(cursor, request, ret);
}

static struct bkt_error *go_to_write(struct bkt_cursor *cursor, const struct value_reply *reply)
{
	const struct trace_thread *thread = trace_find_thread(cursor->trace->trace, reply->thread);

	if (!thread)
		return error_new(BKT_ERROR_BAD_DATA, "thread %" PRIu64 " has no history",
				 reply->thread);

	struct history_stats stats = history_stats(thread->history);
	cursor->thread_id = thread->id;
	cursor->position = (struct cursor){ thread->history,
					    MAX(MIN(reply->number, stats.end - 1), stats.first) };
	cursor->generation = stats.generation;
	cursor->stack_number = 0;
	cursor->is_at_write = true;
	cursor->before_write = reply->before;
	cursor->after_write = reply->after;
	return NULL;
}

struct bkt_error *bkt_cursor_find_write(struct bkt_cursor *cursor, enum bkt_direction direction,
					uint64_t start, uint64_t end, const struct bkt_write **ret)
{
	struct value_request request = { REQUEST_WRITE, direction, .address = start,
					 .size = end - start };
	struct history_stats stats;
	struct value_reply reply;

	*ret = NULL;
	TRY(api_cursor_check_movable(cursor, direction, &stats));
	if (end <= start)
		return error_new(BKT_ERROR_INVALID, "the range of addresses is empty");
	if (cursor->is_at_write)
		request.time =
			direction == BKT_FORWARD ? cursor->after_write : cursor->before_write;
	else
		TRY(time_of(cursor, &request.time));

	cursor->bytes.count = 0;
	TRY(ask(cursor, &request, &reply));
	if (reply.kind == REPLY_NO_WRITE)
		return NULL;
	TRY(set_value(cursor, reply.text));
	TRY(go_to_write(cursor, &reply));

	bool is_loss = reply.kind == REPLY_LOSS;
	cursor->write = (struct bkt_write){
		.unavailable = is_loss ? cursor->reason : NULL,
		.thread_id = cursor->thread_id,
		.number = cursor->position.number,
		.address = reply.address,
		.value = is_loss ? NULL : &cursor->value,
	};
	*ret = &cursor->write;
	return NULL;
}
