/* What stands in for the CoreSight decoder in a build without OpenCSD. */
#include "replay/decode/coresight/coresight.h"

static struct bkt_error *absent(void)
{
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "this backtrail was built without OpenCSD, and cannot decode CoreSight "
			 "trace: install libopencsd-dev and build it again");
}

struct bkt_error *coresight_decoder_create(struct trace *trace, enum coresight_format format,
					   const struct decoder_host *host, struct decoder **ret)
{
	return absent();
}

struct bkt_error *coresight_decoder_add_unit(struct decoder *decoder,
					     const struct coresight_unit *unit)
{
	return absent();
}

bool coresight_decoder_lacks_context_ids(const struct decoder *decoder)
{
	return false;
}
