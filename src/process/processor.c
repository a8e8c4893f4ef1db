#include "src/process/processor.h"

#include "replay/base/text.h"
#include "src/process/procfs.h"

static bool names_model(const char *line)
{
	static const char *const fields[] = {
		"vendor_id",       "cpu family",  "model",    "stepping",     "microcode",
		"CPU implementer", "CPU variant", "CPU part", "CPU revision",
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (text_starts_with(line, fields[i]))
			return true;
	}
	return false;
}

struct bkt_error *processor_describe(byte_vector *ret)
{
	AUTO_VECTOR byte_vector all = { 0 };

	TRY(procfs_read("/proc/cpuinfo", &all));
	for (const char *line = (const char *)all.items, *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		size_t size = end + 1 - line;

		if (names_model(line) &&
		    !(ret->count && memmem(ret->items, ret->count, line, size)))
			TRY(vector_append(ret, line, size));
	}
	return NULL;
}
