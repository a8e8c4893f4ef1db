/* What differs between kinds of trace hardware: set-up, the ring's behaviour and the decoder. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_PMU_H
#define BACKTRAIL_SOURCE_HARDWARE_PMU_H

#include "replay/base/hash_map.h"
#include "replay/decode/decoder.h"
#include "src/source/hardware/perf_event.h"
#include "src/source/settings.h"

#define DEFAULT_HARDWARE_BUFFER_SIZE MIB

/* One recording with one PMU. */
struct pmu_session {
	const struct pmu *pmu;
	struct trace *trace;
	const struct record_settings *settings;
	struct perf_event_attr attr;
	bool needs_tail;    /* Its rings cannot be left to overwrite themselves. */
	unsigned min_pages; /* Of a ring, where that is more than usual. */
	struct track_set *tracks;
	void *shared; /* The PMU's own. */
};

/* What the kernel has said about some bytes of trace. */
struct fragment_label {
	int32_t cpu;
	uint8_t trace_id; /* 0 unless one was announced for the CPU. */
	bool is_raw;
};

/* One thread's decoder, made when it is first needed. */
struct pmu_decoder {
	struct decoder *decoder;
	struct decoder_host host;
	struct hash_map units; /* What it has been told of CoreSight's trace units. */
};

/* These values are saved in the reports of `doctor`. */
enum interval_end {
	END_AT_PC,
	END_IN_SYSCALL, /* With the registers gone, as after exec. */
	END_UNKNOWN,
};

/* Functions marked optional may be NULL. */
struct pmu {
	const char *name;   /* In sysfs. */
	const char *absent; /* Why a machine may have no such PMU. */
	unsigned unit_size; /* Trace can be cut only at multiples of this. */

	/* In overwrite mode the head is an offset within the ring, and laps are not counted. */
	bool head_wraps;
	/* Otherwise the ring has regions of the watermark's size, and stops only between them. */
	bool has_regions;
	/* Each PERF_RECORD_AUX stands for a stream of its own, from a sink that may be shared. */
	bool has_sink;
	/* Its trace is made of 64-bit words, some of which are addresses in the kernel. */
	bool shows_kernel;

	/* Fills in the attributes' configuration, and what is shared. Optional. */
	struct bkt_error *(*open)(struct pmu_session *session);
	void (*close)(struct pmu_session *session);

	/* Makes READER able to decode trace with LABEL. With no label it may put that off. */
	struct bkt_error *(*prepare)(struct pmu_session *session, struct pmu_decoder *reader,
				     const struct fragment_label *label);

	/* The offset of the first sync point, where decoding can start, or SIZE. Optional. */
	size_t (*find_start)(const uint8_t *bytes, size_t size);

	/* For trace that does not say where it begins and ends: the thread got here. Optional. */
	struct bkt_error *(*reach)(struct decoder *decoder, const struct origin *origin,
				   enum interval_end end, uint64_t pc);
};

extern const struct pmu pt_pmu;
extern const struct pmu bts_pmu;
extern const struct pmu etm_pmu;

/* An error says why PMU cannot be used, and what would help. */
MUST_CHECK struct bkt_error *pmu_session_init(struct pmu_session *session, const struct pmu *pmu,
					      struct trace *trace,
					      const struct record_settings *settings);
void pmu_session_deinit(struct pmu_session *session);

#endif
