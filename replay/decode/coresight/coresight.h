/* Arm CoreSight instruction trace: ETMv3, PTM, ETMv4 and ETE. */
#ifndef BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_H
#define BACKTRAIL_DECODE_CORESIGHT_CORESIGHT_H

#include "replay/decode/coresight/coresight_unit.h"
#include "replay/decode/decoder.h"

/*
 * The host is asked about the thread that a context ID names, where the trace has them.
 * BKT_ERROR_UNSUPPORTED in a build without OpenCSD.
 */
MUST_CHECK struct bkt_error *coresight_decoder_create(struct trace *trace,
						      enum coresight_format format,
						      const struct decoder_host *host,
						      struct decoder **ret);

/*
 * At any time before its trace is fed. It replaces a unit with the same trace ID, or in raw
 * trace, the same CPU. Trace of an unknown unit is skipped, with a notice.
 */
MUST_CHECK struct bkt_error *coresight_decoder_add_unit(struct decoder *decoder,
							const struct coresight_unit *unit);

/* Whether any instruction so far came without a context ID that names its thread. */
bool coresight_decoder_lacks_context_ids(const struct decoder *decoder);

#endif
