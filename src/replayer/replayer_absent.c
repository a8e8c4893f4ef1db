/* For hosts that cannot run a recording again. No replayer is ever made, so only creation speaks.
 */
#include "src/replayer/replayer.h"

static struct bkt_error *refuse(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "past values are found by running the program again, which needs an "
			 "x86-64 host");
}

struct bkt_error *replayer_create(struct trace *trace, struct replayer **ret)
{
	return refuse();
}

void replayer_destroy(struct replayer *replayer)
{
}

struct bkt_error *replayer_verify(struct replayer *replayer, size_t interval,
				  struct value_loss *ret)
{
	return refuse();
}

struct bkt_error *replayer_seek(struct replayer *replayer, uint64_t time, struct value_loss *ret)
{
	return refuse();
}

struct bkt_error *replayer_registers(struct replayer *replayer, uint32_t thread,
				     struct full_registers *ret)
{
	return refuse();
}

struct bkt_error *replayer_siginfo(struct replayer *replayer, uint32_t thread,
				   uint8_t ret[RECORDED_SIGINFO_SIZE])
{
	return refuse();
}

struct bkt_error *replayer_vectors(struct replayer *replayer, uint32_t thread,
				   struct vector_values *ret)
{
	return refuse();
}

bool replayer_is_foreign(struct replayer *replayer, uint64_t address, uint64_t size)
{
	return false;
}

size_t replayer_read_memory(struct replayer *replayer, uint64_t address, void *buffer, size_t size)
{
	return 0;
}

const struct memory_region *replayer_regions(struct replayer *replayer, size_t *count)
{
	*count = 0;
	return NULL;
}

struct bkt_error *replayer_find_access(struct replayer *replayer, uint64_t start, uint64_t end,
				       enum direction direction, const struct watchpoint *watches,
				       size_t count, struct watch_hit *ret)
{
	return refuse();
}

struct bkt_error *replayer_set_probes(struct replayer *replayer, const struct probe *probes,
				      size_t count, const struct probe_listener *listener)
{
	return refuse();
}

struct bkt_error *replayer_probe(struct replayer *replayer, size_t interval, uint64_t end,
				 struct value_loss *ret)
{
	return refuse();
}

struct bkt_error *replayer_set_registers(struct replayer *replayer, uint32_t thread,
					 const struct full_registers *registers)
{
	return refuse();
}

struct bkt_error *replayer_write_memory(struct replayer *replayer, uint64_t address,
					const void *bytes, size_t size)
{
	return refuse();
}

struct bkt_error *replayer_run_freely(struct replayer *replayer, uint32_t thread, bool single_step,
				      const u64_vector *breakpoints, int *signal)
{
	return refuse();
}
