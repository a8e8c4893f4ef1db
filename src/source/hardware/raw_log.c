#include "src/source/hardware/raw_log.h"

#include <stdarg.h>

#define KERNEL_STAND_IN UINT64_C(0xffffffff80000000)

void raw_log_event(const struct pmu_session *session, const char *name, const char *format, ...)
{
	const struct raw_log *log = session->settings->raw_log;
	va_list arguments;

	if (!log)
		return;
	fprintf(log->events, "{\"event\": \"%s\"", name);
	va_start(arguments, format);
	vfprintf(log->events, format, arguments);
	va_end(arguments);
	fputs("}\n", log->events);
}

/* Where the kernel lies in memory is a secret of the machine. */
static void write_without_kernel(FILE *stream, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_make(bytes, size, "", 0);

	while (reader_remaining(&reader) >= sizeof(uint64_t)) {
		uint64_t word = reader_u64(&reader);

		if ((int64_t)word < 0)
			word = KERNEL_STAND_IN;
		fwrite(&word, sizeof(word), 1, stream);
	}
}

void raw_log_bytes(const struct pmu_session *session, const uint8_t *bytes, size_t size,
		   bool follows_on, const struct fragment_label *label)
{
	const struct raw_log *log = session->settings->raw_log;

	if (!log)
		return;
	raw_log_event(session, "bytes",
		      ", \"size\": %zu, \"follows_on\": %d, \"cpu\": %d, \"trace_id\": %d, "
		      "\"is_raw\": %d",
		      size, follows_on, label->cpu, label->trace_id, label->is_raw);
	if (session->pmu->shows_kernel)
		write_without_kernel(log->bytes, bytes, size);
	else
		fwrite(bytes, 1, size, log->bytes);
}
