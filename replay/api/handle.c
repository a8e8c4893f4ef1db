#include "replay/api/handle.h"

struct bkt_error *handle_check_created(const struct bkt_trace *handle)
{
	if (handle->tracks)
		return NULL;
	return error_new(BKT_ERROR_INVALID, "a trace that was opened takes no code and no rings");
}
