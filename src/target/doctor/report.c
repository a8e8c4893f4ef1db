#include "src/target/doctor/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/utsname.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "src/process/host.h"
#include "src/process/processor.h"
#include "src/source/hardware/pmu.h"
#include "src/source/source.h"
#include "src/target/doctor/tar.h"

enum {
	REPORT_FORMAT = 1,
	NAME_SIZE = 96,
	MAX_ATTRIBUTE_SIZE = 64 * 1024,
};

/* Only what is listed here is taken from sysfs. Each PMU has some of them. */
static const char *const pmu_files[] = {
	"type",
	"nr_addr_filters",
	"max_nonturbo_ratio",
	"tsc_art_ratio",
	"caps/max_subleaf",
	"caps/psb_cyc",
	"caps/psb_periods",
	"caps/single_range_output",
	"caps/topa_multiple_entries",
	"caps/topa_output",
	"caps/payloads_lip",
	"format/branch",
	"format/noretcomp",
	"format/pt",
	"format/sinkid",
};

static const char *const cpu_files[] = {
	"mgmt/trcdevarch", "mgmt/trcauthstatus", "trcidr/trcidr0",
	"trcidr/trcidr1",  "trcidr/trcidr2",     "trcidr/trcidr8",
};

static const char *const sink_kinds[] = { "trbe", "tmc_etr", "tmc_etf" };

void report_deinit(struct report *report)
{
	writer_deinit(&report->tar);
	error_free(TAKE(report->error));
}

static void note_failure(struct report *report, struct bkt_error *error)
{
	report->error = error_first(report->error, error);
}

void report_add(struct report *report, const void *bytes, size_t size, const char *format, ...)
{
	char name[NAME_SIZE] = "backtrail-report/";
	size_t used = strlen(name);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name + used, sizeof(name) - used, format, arguments);
	va_end(arguments);
	tar_add(&report->tar, name, bytes, size);
}

static struct bkt_error *list_addresses(const u64_vector *addresses, byte_vector *text)
{
	vector_for_each(address, addresses) {
		char line[sizeof("ffffffffffffffff\n")];

		snprintf(line, sizeof(line), "%" PRIx64 "\n", *address);
		TRY(vector_append(text, line, strlen(line)));
	}
	return NULL;
}

void report_add_addresses(struct report *report, const char *directory, const u64_vector *addresses)
{
	AUTO_VECTOR byte_vector text = { 0 };

	note_failure(report, list_addresses(addresses, &text));
	report_add(report, text.items, text.count, "%s/addresses.txt", directory);
}

/* Whether there is such a file. */
static bool add_attribute(struct report *report, const char *pmu, const char *name)
{
	AUTO_FREE char *path = text_format(PMU_DIRECTORY "/%s/%s", pmu, name);
	AUTO_FREE char *text = NULL;
	size_t size;

	if (path)
		error_free(file_read_all(path, MAX_ATTRIBUTE_SIZE, &size, &text));
	if (text)
		report_add(report, text, size, "pmu/%s/%s", pmu, name);
	return text != NULL;
}

static bool add_cpu(struct report *report, const char *pmu, long cpu)
{
	char name[NAME_SIZE];
	bool has_unit = false;

	for (size_t i = 0; i < ARRAY_SIZE(cpu_files); i++) {
		snprintf(name, sizeof(name), "cpu%ld/%s", cpu, cpu_files[i]);
		has_unit |= add_attribute(report, pmu, name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sink_kinds); i++) {
		snprintf(name, sizeof(name), "sinks/%s%ld", sink_kinds[i], cpu);
		add_attribute(report, pmu, name);
	}
	return has_unit;
}

static void add_pmu(struct report *report, const struct pmu *pmu)
{
	long cpu_count = sysconf(_SC_NPROCESSORS_CONF);

	for (size_t i = 0; i < ARRAY_SIZE(pmu_files); i++)
		add_attribute(report, pmu->name, pmu_files[i]);
	/* A container may count fewer CPUs than there are. */
	for (long cpu = 0; pmu->has_sink; cpu++) {
		if (!add_cpu(report, pmu->name, cpu) && cpu >= cpu_count)
			break;
	}
}

void report_add_machine(struct report *report)
{
	AUTO_VECTOR byte_vector processor = { 0 };
	struct utsname kernel = { 0 };

	uname(&kernel);
	AUTO_FREE char *release = text_escape(TEXT_JSON, kernel.release);
	AUTO_FREE char *summary = text_format("{\"format\": %d, \"backtrail\": \"" PACKAGE_VERSION
					      "\", \"kernel\": \"%s\", \"architecture\": \"%s\"}\n",
					      REPORT_FORMAT, release ?: "", kernel.machine);
	if (summary)
		report_add(report, summary, strlen(summary), "report.json");
	else
		note_failure(report, error_no_memory());

	note_failure(report, processor_describe(&processor));
	report_add(report, processor.items, processor.count, "cpuinfo.txt");
	for (size_t i = 0; i < source_count(); i++) {
		if (source_ops_at(i)->pmu)
			add_pmu(report, source_ops_at(i)->pmu);
	}
}

static struct bkt_error *add_page(struct report *report, int memory, uint64_t address,
				  struct hash_map *added)
{
	size_t size = getpagesize();
	uint64_t start = address - address % size;

	if (hash_map_get(added, start))
		return NULL;

	AUTO_FREE uint8_t *page = malloc(size);
	if (!page)
		return error_no_memory();
	TRY(file_read_at(memory, "our own code", page, size, start));
	report_add(report, page, size, "code/%" PRIx64 ".bin", start);
	return hash_map_put(added, start, true);
}

static struct bkt_error *add_code(struct report *report, const u64_vector *addresses)
{
	CLEANUP(hash_map_deinit) struct hash_map added = { 0 };
	AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);

	if (memory < 0)
		return error_system(errno, "cannot read our own code");
	vector_for_each(address, addresses) {
		uint8_t code[MAX_INSN_SIZE];
		struct insn insn;
		size_t size;

		/* It may straddle two pages. The next one may otherwise hold data. */
		TRY(file_read_up_to(memory, "our own code", code, sizeof(code), *address, &size));
		TRY(add_page(report, memory, *address, &added));
		if (insn_decode(host.isa, *address, code, size, &insn))
			TRY(add_page(report, memory, *address + insn.size - 1, &added));
	}
	return NULL;
}

void report_add_code(struct report *report, const u64_vector *addresses)
{
	note_failure(report, add_code(report, addresses));
}

struct bkt_error *report_write(struct report *report, int fd, const char *path)
{
	return report->error ? TAKE(report->error) : tar_write(&report->tar, fd, path);
}
