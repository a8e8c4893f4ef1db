/* The probes that translations have, the code for one, and the record that it leaves. */
#ifndef BACKTRAIL_REPLAYER_CACHE_PROBE_CODE_H
#define BACKTRAIL_REPLAYER_CACHE_PROBE_CODE_H

#include "replay/base/hash_map.h"
#include "src/replayer/cache/assembler.h"
#include "src/replayer/cache/probe.h"

struct probe_set {
	VECTOR(struct probe) list;
	struct hash_map indices; /* From 1, by address. */
	const struct probe_listener *listener;
	bool is_listening;
};

struct probe_record {
	uint64_t label; /* The probe's index, and how many instructions are counted ahead. */
	uint64_t operation;
	uint64_t countdown;
	uint64_t sp;
	uint64_t rax;
	uint64_t values[PROBE_REGISTERS];
};

void probe_set_deinit(struct probe_set *set);
bool probe_set_equals(const struct probe_set *set, const struct probe *probes, size_t count);
MUST_CHECK struct bkt_error *probe_set_assign(struct probe_set *set, const struct probe *probes,
					      size_t count);

/* SET may be NULL. */
const struct probe *probe_set_find(const struct probe_set *set, uint64_t address);

/* Around a replay from the start of an interval. */
void probe_set_begin(struct probe_set *set, size_t interval);
void probe_set_end(struct probe_set *set, bool is_whole);

/* Tells the listener of RECORD, from a run whose countdown would be 0 at END_TIME. */
MUST_CHECK struct bkt_error *probe_set_report(const struct probe_set *set,
					      const struct probe_record *record, uint32_t thread,
					      uint64_t end_time);

/* With rcx spilled and holding SLOT_PROBE_OFFSET, and with r10 and r11 ours. */
void put_probe_record(struct code_buffer *out, const struct probe_set *set,
		      const struct probe *probe, uint8_t pending);

#endif
