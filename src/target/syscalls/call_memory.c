#include "src/target/syscalls/call_memory.h"

#include "replay/base/hash_map.h"

struct bkt_error *keep_interruption(struct bkt_error *error)
{
	if (!error || error->code == BKT_ERROR_INTERRUPTED || error->code == BKT_ERROR_NO_MEMORY)
		return error;
	error_free(error);
	return NULL;
}

static struct bkt_error *tell_of_loss(struct call_memory *memory)
{
	const char *reason;

	TRY(timeline_look_at(memory->timeline, memory->time, &reason));
	if (!reason || hash_bytes(reason, strlen(reason), 0) == memory->told_loss)
		return NULL;
	memory->told_loss = hash_bytes(reason, strlen(reason), 0);
	observer_notice(memory->timeline->trace->observer,
			"Values are unavailable at some calls: %s.", reason);
	return NULL;
}

bool call_memory_read(struct call_memory *memory, uint64_t address, void *buffer, size_t size)
{
	if (!size)
		return true;
	if (!memory->dataflow || memory->interruption)
		return false;

	struct bkt_error *error =
		dataflow_read(memory->dataflow, memory->time, address, buffer, size);
	if (!error)
		return true;
	memory->interruption = keep_interruption(error) ?: keep_interruption(tell_of_loss(memory));
	return false;
}
