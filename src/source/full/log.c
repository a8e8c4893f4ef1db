/* Turning what the runtime has logged, and the state of stopped threads, into events. */
#include "src/source/full/full.h"

#include <elf.h>
#include <errno.h>

#define LARGEST_WRITE_EVENT MIB

struct bkt_error *log_event(struct full *full, const struct replay_event *event)
{
	/* What comes before the first checkpoint is in it, and what follows the last is no use. */
	if (!full->memory || full->is_ending)
		return NULL;
	return values_add_event(full->values, event);
}

struct bkt_error *log_loss(struct full *full, const char *reason)
{
	return log_event(full, &(struct replay_event){ EVENT_LOSS, .reason = reason });
}

struct bkt_error *log_instructions(struct full_thread *thread, enum event_kind kind)
{
	struct full *full = full_of_thread(thread);

	TRY(software_ring_read(&thread->soft.ring));

	uint64_t end = history_end_number(thread->soft.base.record->history);
	uint64_t count = end - thread->logged_number;
	thread->logged_number = end;
	if (!count)
		return NULL;
	return log_event(full, &(struct replay_event){ kind, full_id(thread), .count = count });
}

struct bkt_error *read_xstate(struct task *task, byte_vector *ret)
{
	TRY(vector_reserve(ret, XSAVE_AREA_SIZE));
	ret->count = XSAVE_AREA_SIZE;
	return task_get_regset(task, NT_X86_XSTATE, ret->items, &ret->count);
}

struct bkt_error *log_registers(struct full_thread *thread)
{
	struct full *full = full_of_thread(thread);
	struct replay_event event = { EVENT_REGISTERS, full_id(thread) };
	struct bkt_error *error = read_xstate(full_task(thread), &full->buffer);

	/* It has been killed. */
	if (error && error->errnum == ESRCH) {
		error_free(error);
		return NULL;
	}
	TRY(error);
	host_get_registers(full_task(thread), &event.registers.general);
	event.registers.xstate = (struct byte_span){ full->buffer.items, full->buffer.count };
	return log_event(full, &event);
}

static struct bkt_error *log_write(struct full *full, uint32_t thread, uint64_t address,
				   const uint8_t *bytes, size_t size)
{
	return log_event(full, &(struct replay_event){ EVENT_WRITE, thread,
						       .write = { address, { bytes, size } } });
}

struct bkt_error *log_memory(struct full *full, uint32_t thread, struct extent extent)
{
	while (extent.start < extent.end) {
		size_t wanted = MIN(extent.end - extent.start, LARGEST_WRITE_EVENT);

		TRY(vector_reserve(&full->buffer, wanted));
		size_t size = process_read(full->soft.base.process, extent.start,
					   full->buffer.items, wanted);
		if (!size)
			break;
		TRY(log_write(full, thread, extent.start, full->buffer.items, size));
		extent.start += size;
	}
	return NULL;
}

struct bkt_error *log_return(struct full *full, uint32_t thread, const struct syscall_event *event)
{
	return log_event(full, &(struct replay_event){ EVENT_SYSCALL, thread, .syscall = *event });
}

struct bkt_error *log_mapping_changes(struct full *full, struct task *task, uint32_t thread,
				      const struct syscall_event *event)
{
	struct syscall call = { (int)event->number };

	if (!full->memory || full->is_ending)
		return NULL;
	memcpy(call.args, event->args, sizeof(call.args));
	memory_recorder_refuse_lazy_free(full->memory, call.number, call.args);
	free_pages_at_once(call.number, call.args);
	TRY(memory_recorder_after_syscall(full->memory, task, thread, &call, event->result));
	full->wants_checkpoint |= task && memory_recorder_wants_checkpoint(full->memory);
	return NULL;
}

static struct bkt_error *damaged_log(void)
{
	return error_new(BKT_ERROR_BAD_DATA, "the program has overwritten the recorder's memory");
}

static struct bkt_error *take_return(struct full *full, uint32_t thread, const uint8_t *bytes,
				     size_t size)
{
	struct return_record record;
	struct logged_write write;

	if (size < sizeof(record))
		return damaged_log();
	memcpy(&record, bytes, sizeof(record));
	TRY(log_return(full, thread, &record.event));
	for (size_t done = sizeof(record); done + sizeof(write) <= size;
	     done += align_up(write.size, sizeof(uint64_t))) {
		memcpy(&write, bytes + done, sizeof(write));
		done += sizeof(write);
		if (write.size > size - done)
			return damaged_log();
		TRY(log_write(full, thread, write.address, bytes + done, write.size));
	}
	return log_mapping_changes(full, NULL, thread, &record.event);
}

static struct bkt_error *take_record(struct full *full, const uint8_t *bytes)
{
	struct log_record record;

	memcpy(&record, bytes, sizeof(record));

	struct full_thread *thread = full_find_thread(full, record.thread);
	if (!thread || record.size < sizeof(record) || record.size > MAX_LOG_RECORD_SIZE)
		return damaged_log();

	struct software_ring *ring = &thread->soft.ring;
	if (record.ring_position - ring->tail > ring->kept)
		return damaged_log();
	full->log_tail += record.size;
	if (record.ring_position > ring->tail) {
		ring->head = record.ring_position;
		TRY(log_instructions(thread, EVENT_RUN));
	}
	return record.size > sizeof(record) ? take_return(full, record.thread, bytes, record.size)
					    : NULL;
}

struct bkt_error *log_drain(struct full *full)
{
	struct shared_log *log = full->log.bytes;
	if (!log)
		return NULL;

	uint64_t head = atomic_load(&log->head);
	if (head - full->log_tail > SHARED_LOG_SIZE)
		return damaged_log();
	while (full->log_tail < head)
		TRY(take_record(full, log->bytes + full->log_tail % SHARED_LOG_SIZE));
	atomic_store(&log->tail, full->log_tail);
	return NULL;
}
