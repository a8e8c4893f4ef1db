/* The `bts` source: Intel's Branch Trace Store. */
#include "replay/decode/bts.h"

#include "src/source/hardware/hardware.h"

static struct bkt_error *bts_prepare(struct pmu_session *session, struct pmu_decoder *reader,
				     const struct fragment_label *label)
{
	if (reader->decoder)
		return NULL;
	return bts_decoder_create(session->trace, ISA_X86_64, &reader->host, &reader->decoder);
}

static struct bkt_error *bts_reach(struct decoder *decoder, const struct origin *origin,
				   enum interval_end end, uint64_t pc)
{
	if (end == END_IN_SYSCALL)
		return bts_decoder_reach_syscall(decoder, origin);
	return end == END_AT_PC ? bts_decoder_reach(decoder, origin, pc) : NULL;
}

const struct pmu bts_pmu = {
	.name = "intel_bts",
	.absent = "it takes an Intel processor without page-table isolation, and most hypervisors "
		  "hide it",
	.unit_size = BTS_RECORD_SIZE,
	.head_wraps = true,
	.shows_kernel = true,
	.prepare = bts_prepare,
	.reach = bts_reach,
};

const struct source_ops bts_source = HARDWARE_SOURCE("bts", "Branch Trace Store", &bts_pmu);
