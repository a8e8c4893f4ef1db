/* Stands in for the PT decoder in a build without libipt. */
#include "replay/decode/pt/pt.h"

struct bkt_error *pt_absent(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "this backtrail was built without libipt, so it "
			 "cannot read or write Intel PT; install libipt-dev and rebuild");
}

struct bkt_error *pt_shared_create(struct trace *trace, const struct pt_settings *settings,
				   struct pt_shared **ret)
{
	return pt_absent();
}

void pt_shared_destroy(struct pt_shared *shared)
{
}

struct bkt_error *pt_decoder_create(struct pt_shared *shared, const struct decoder_host *host,
				    struct decoder **ret)
{
	return pt_absent();
}

struct bkt_error *pt_decoder_add_gap(struct decoder *decoder)
{
	return pt_absent();
}

struct bkt_error *pt_decoder_finish(struct decoder *decoder)
{
	return pt_absent();
}

struct bkt_error *pt_decoder_set_horizon(struct decoder *decoder, uint64_t horizon)
{
	return pt_absent();
}

void pt_decoder_start_late(struct decoder *decoder)
{
}

bool pt_decoder_waits(const struct decoder *decoder, uint64_t *time)
{
	return false;
}
