#include "replay/values/coding.h"

#include <endian.h>

enum {
	TAG_HAS_THREAD = 1 << 7,
	/* The bits below these say which arguments differ. */
	SYSCALL_NEW_REGISTERS_HASH = 1 << RECORDED_SYSCALL_ARGUMENTS,
	SYSCALL_HAS_SENT = SYSCALL_NEW_REGISTERS_HASH << 1,
	/* Enough for a tag, a thread and a system call. */
	RESERVED_SIZE = 16 * MAX_ULEB_SIZE,
};

bool is_page_range(uint64_t start, uint64_t end)
{
	return start <= end && (start | end) % RECORDED_PAGE_SIZE == 0;
}

static void require(struct reader *reader, bool condition)
{
	if (!condition)
		reader->failed = true;
}

void put_full_registers(struct writer *writer, const struct full_registers *registers)
{
	size_t count = MAX_REGISTERS;

	while (count && !registers->general.values[count - 1])
		count--;
	writer_uleb128(writer, registers->general.known);
	writer_uleb128(writer, count);
	for (size_t i = 0; i < count; i++)
		writer_uleb128(writer, registers->general.values[i]);
	writer_uleb128(writer, registers->xstate.size);
	writer_bytes(writer, registers->xstate.bytes, registers->xstate.size);
}

static struct byte_span get_span(struct reader *reader)
{
	uint64_t size = reader_uleb128(reader);
	const uint8_t *bytes = reader_bytes(reader, size);

	return (struct byte_span){ bytes, bytes ? size : 0 };
}

void get_full_registers(struct reader *reader, struct full_registers *ret)
{
	ret->general = (struct registers){ .known = reader_uleb128(reader) };

	uint64_t count = reader_uleb128(reader);
	require(reader, count <= MAX_REGISTERS);
	for (size_t i = 0; i < count && !reader->failed; i++)
		ret->general.values[i] = reader_uleb128(reader);
	ret->xstate = get_span(reader);
	require(reader, ret->xstate.size <= MAX_XSTATE_SIZE);
}

void put_region(struct writer *writer, const struct memory_region *region)
{
	writer_uleb128(writer, region->start);
	writer_uleb128(writer, region->end - region->start);
	writer_uleb128(writer, region->flags);
	writer_uleb128(writer, region->file);
	writer_uleb128(writer, region->offset);
}

void get_region(struct reader *reader, struct memory_region *ret)
{
	ret->start = reader_uleb128(reader);
	ret->end = ret->start + reader_uleb128(reader);
	ret->flags = (uint32_t)reader_uleb128(reader);
	ret->file = (uint32_t)reader_uleb128(reader);
	ret->offset = reader_uleb128(reader);
	require(reader, is_page_range(ret->start, ret->end));
}

static uint8_t *put_u32(uint8_t *out, uint32_t value)
{
	value = htole32(value);
	memcpy(out, &value, sizeof(value));
	return out + sizeof(value);
}

static uint8_t *put_change(uint8_t *out, uint64_t *last, uint64_t value)
{
	out = put_uleb(out, fold_sign(value - *last));
	*last = value;
	return out;
}

static uint64_t get_change(struct reader *reader, uint64_t *last)
{
	*last += unfold_sign(reader_uleb128(reader));
	return *last;
}

static uint8_t *put_syscall(uint8_t *out, struct event_context *context,
			    const struct syscall_event *call)
{
	struct syscall_event *last = &context->syscalls[call->number % REMEMBERED_SYSCALLS];
	unsigned present = 0;

	out = put_uleb(out, call->number);

	uint8_t *mask = out++;
	for (size_t i = 0; i < RECORDED_SYSCALL_ARGUMENTS; i++) {
		if (call->args[i] == last->args[i])
			continue;
		present |= 1U << i;
		out = put_change(out, &last->args[i], call->args[i]);
	}
	out = put_uleb(out, fold_sign((uint64_t)call->result));
	if (call->registers_hash != last->registers_hash) {
		present |= SYSCALL_NEW_REGISTERS_HASH;
		last->registers_hash = call->registers_hash;
		out = put_u32(out, call->registers_hash);
	}
	if (call->sent_size) {
		present |= SYSCALL_HAS_SENT;
		out = put_change(out, &last->sent_address, call->sent_address);
		out = put_uleb(out, call->sent_size);
		out = put_u32(out, call->sent_hash);
	}
	*mask = (uint8_t)present;
	return out;
}

static void get_syscall(struct reader *reader, struct event_context *context,
			struct syscall_event *ret)
{
	*ret = (struct syscall_event){ .number = (uint32_t)reader_uleb128(reader) };

	struct syscall_event *last = &context->syscalls[ret->number % REMEMBERED_SYSCALLS];
	unsigned present = reader_u8(reader);
	for (size_t i = 0; i < RECORDED_SYSCALL_ARGUMENTS; i++)
		ret->args[i] =
			present >> i & 1 ? get_change(reader, &last->args[i]) : last->args[i];
	ret->result = (int64_t)unfold_sign(reader_uleb128(reader));
	if (present & SYSCALL_NEW_REGISTERS_HASH)
		last->registers_hash = reader_u32(reader);
	ret->registers_hash = last->registers_hash;
	if (present & SYSCALL_HAS_SENT) {
		ret->sent_address = get_change(reader, &last->sent_address);
		ret->sent_size = reader_uleb128(reader);
		ret->sent_hash = reader_u32(reader);
	}
}

static bool is_valid_move(const struct replay_event *event)
{
	return is_page_range(event->move.start, event->move.end) &&
	       is_page_range(event->move.to,
			     event->move.to + (event->move.end - event->move.start));
}

/* Returns false if a reader would refuse it. */
static bool put_rare_fields(struct writer *writer, const struct replay_event *event)
{
	switch (event->kind) {
	case EVENT_REGISTERS:
		put_full_registers(writer, &event->registers);
		return event->registers.xstate.size <= MAX_XSTATE_SIZE;
	case EVENT_SIGNAL:
		writer_bytes(writer, event->siginfo, sizeof(event->siginfo));
		return true;
	case EVENT_THREAD_START:
		writer_uleb128(writer, (uint32_t)event->start.tid);
		writer_uleb128(writer, event->start.number);
		return true;
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_PROTECT:
	case EVENT_DISCARD:
		put_region(writer, &event->region);
		return is_page_range(event->region.start, event->region.end);
	case EVENT_MOVE:
		writer_uleb128(writer, event->move.start);
		writer_uleb128(writer, event->move.end - event->move.start);
		writer_uleb128(writer, event->move.to);
		return is_valid_move(event);
	case EVENT_LOSS:
		writer_bytes(writer, event->reason, strnlen(event->reason, MAX_REASON_SIZE));
		writer_u8(writer, 0);
		return true;
	case EVENT_FOREIGN:
		writer_uleb128(writer, event->foreign.start);
		writer_uleb128(writer, event->foreign.end - event->foreign.start);
		writer_u8(writer, event->foreign.begins);
		return event->foreign.start < event->foreign.end;
	default:
		return event->kind == EVENT_SKIP || event->kind == EVENT_THREAD_EXIT;
	}
}

static struct bkt_error *finish_rare_event(struct writer *writer, const struct replay_event *event,
					   size_t start)
{
	bool is_valid = put_rare_fields(writer, event);
	struct bkt_error *error = writer_check(writer);

	if (!is_valid && !error)
		error = error_new(BKT_ERROR_INVALID, "an event of kind %d makes no sense",
				  event->kind);
	if (error) {
		writer->bytes.count = start;
		writer->failed = false;
	}
	return error;
}

struct bkt_error *put_event(struct writer *writer, struct event_context *context,
			    const struct replay_event *event)
{
	byte_vector *bytes = &writer->bytes;
	size_t start = bytes->count;
	size_t data_size = event->kind == EVENT_WRITE ? event->write.data.size : 0;
	bool is_rare = false;

	TRY(vector_reserve(bytes, start + RESERVED_SIZE + data_size));

	uint8_t *out = bytes->items + start;
	if (event->thread == context->thread) {
		*out++ = (uint8_t)event->kind;
	} else {
		*out++ = (uint8_t)(event->kind | TAG_HAS_THREAD);
		out = put_uleb(out, event->thread);
	}
	if (event->kind == EVENT_RUN || event->kind == EVENT_REPEAT) {
		out = put_uleb(out, event->count);
	} else if (event->kind == EVENT_SYSCALL) {
		out = put_syscall(out, context, &event->syscall);
	} else if (event->kind == EVENT_WRITE) {
		out = put_change(out, &context->write_address, event->write.address);
		out = put_uleb(out, data_size);
		if (data_size)
			out = mempcpy(out, event->write.data.bytes, data_size);
	} else {
		is_rare = true;
	}
	bytes->count = (size_t)(out - bytes->items);
	if (is_rare)
		TRY(finish_rare_event(writer, event, start));
	context->thread = event->thread;
	return NULL;
}

void get_event(struct reader *reader, struct event_context *context, struct replay_event *ret)
{
	unsigned tag = reader_u8(reader);
	const uint8_t *siginfo;

	if (tag & TAG_HAS_THREAD)
		context->thread = (uint32_t)reader_uleb128(reader);
	ret->kind = tag & ~TAG_HAS_THREAD;
	ret->thread = context->thread;
	switch (ret->kind) {
	case EVENT_RUN:
	case EVENT_REPEAT:
		ret->count = reader_uleb128(reader);
		break;
	case EVENT_SKIP:
		ret->count = 1;
		break;
	case EVENT_SYSCALL:
		get_syscall(reader, context, &ret->syscall);
		break;
	case EVENT_WRITE:
		ret->write.address = get_change(reader, &context->write_address);
		ret->write.data = get_span(reader);
		require(reader, ret->write.data.size <= UINT64_MAX - ret->write.address);
		break;
	case EVENT_REGISTERS:
		get_full_registers(reader, &ret->registers);
		break;
	case EVENT_SIGNAL:
		siginfo = reader_bytes(reader, sizeof(ret->siginfo));
		if (siginfo)
			memcpy(ret->siginfo, siginfo, sizeof(ret->siginfo));
		break;
	case EVENT_THREAD_START:
		ret->start.tid = (int32_t)reader_uleb128(reader);
		ret->start.number = reader_uleb128(reader);
		break;
	case EVENT_THREAD_EXIT:
		break;
	case EVENT_MAP:
	case EVENT_UNMAP:
	case EVENT_PROTECT:
	case EVENT_DISCARD:
		get_region(reader, &ret->region);
		break;
	case EVENT_MOVE:
		ret->move.start = reader_uleb128(reader);
		ret->move.end = ret->move.start + reader_uleb128(reader);
		ret->move.to = reader_uleb128(reader);
		require(reader, is_valid_move(ret));
		break;
	case EVENT_LOSS:
		ret->reason = reader_string(reader);
		break;
	case EVENT_FOREIGN:
		ret->foreign.start = reader_uleb128(reader);
		ret->foreign.end = ret->foreign.start + reader_uleb128(reader);
		ret->foreign.begins = reader_u8(reader);
		require(reader, ret->foreign.start < ret->foreign.end);
		break;
	default:
		reader->failed = true;
	}
}
