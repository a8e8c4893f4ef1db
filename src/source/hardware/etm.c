/* The `etm` source: Arm CoreSight, from ETMv4 or ETE trace units. */
#include "replay/base/text.h"
#include "replay/decode/coresight/coresight.h"
#include "replay/decode/coresight/coresight_frames.h"
#include "src/process/procfs.h"
#include "src/source/hardware/hardware.h"

enum {
	ATTRIBUTE_NAME_SIZE = 32 + SINK_NAME_SIZE,
	DEVARCH_MASK = 0xffff,
	DEVARCH_ETE = 0x5a13,
	/* Kernels that announce no trace IDs count them up from here. */
	FIRST_FIXED_TRACE_ID = 0x10,
	FIXED_TRACE_IDS_PER_CPU = 2,
	TRBE_MIN_PAGES = 8,
};

/* The kernel prefers a CPU's own sink. */
static bool uses_trbe(const char *sink)
{
	char name[ATTRIBUTE_NAME_SIZE];
	uint64_t id;

	if (*sink)
		return text_starts_with(sink, "trbe");
	for (long cpu = sysconf(_SC_NPROCESSORS_CONF); cpu-- > 0;) {
		snprintf(name, sizeof(name), "sinks/trbe%ld", cpu);
		if (perf_read_number(etm_pmu.name, name, HEXADECIMAL, &id))
			return true;
	}
	return false;
}

/* In a ring that overwrites itself, the driver of UltraSoc's SMB drops all trace. */
static bool may_use_smb(const char *sink)
{
	uint64_t id;

	if (*sink)
		return text_starts_with(sink, "ultra_smb");
	return perf_read_number(etm_pmu.name, "sinks/ultra_smb0", HEXADECIMAL, &id);
}

/*
 * With erratum 2139208 or 2119858 a TRBE must start at a page boundary, which its driver sees to
 * only in a ring with a tail. The same cores need a spare page after each stretch of trace. Sysfs
 * does not show the errata, a machine may have them on some CPUs alone, and trying makes the kernel
 * warn. So every TRBE is taken to have them.
 */
static void suit_sink(struct pmu_session *session, const char *sink)
{
	if (uses_trbe(sink)) {
		session->needs_tail = true;
		session->min_pages = TRBE_MIN_PAGES;
		return;
	}
	session->needs_tail = may_use_smb(sink);

	/* An event that has waited for a shared sink goes off later, with no wake-up of its own. */
	session->attr.watermark = true;
	session->attr.wakeup_watermark = 1;
}

static struct bkt_error *etm_open(struct pmu_session *session)
{
	const char *sink = session->settings->etm_sink;
	char name[ATTRIBUTE_NAME_SIZE];
	uint64_t id = 0;

	snprintf(name, sizeof(name), "sinks/%s", sink);
	if (*sink && (strchr(sink, '/') || !perf_read_number(etm_pmu.name, name, HEXADECIMAL, &id)))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "there is no sink called \"%s\"; " PMU_DIRECTORY
				 "/cs_etm/sinks lists them",
				 sink);
	session->attr.config2 = (uint32_t)id;
	session->attr.context_switch = true;
	suit_sink(session, sink);

	/* A build without OpenCSD says so now, and not at the first stop. */
	struct decoder *decoder;
	TRY(coresight_decoder_create(session->trace, CORESIGHT_RAW, &(struct decoder_host){ 0 },
				     &decoder));
	decoder_destroy(decoder);
	return NULL;
}

static bool read_register(int32_t cpu, const char *file, uint32_t *ret)
{
	char name[ATTRIBUTE_NAME_SIZE];
	uint64_t value = 0;

	snprintf(name, sizeof(name), "cpu%d/%s", cpu, file);
	bool found = perf_read_number(etm_pmu.name, name, HEXADECIMAL, &value);
	*ret = (uint32_t)value;
	return found;
}

/* We ask for no options, so TRCCONFIGR is 0. */
static bool read_unit(struct coresight_unit *unit)
{
	read_register(unit->cpu, "mgmt/trcdevarch", &unit->devarch);
	unit->protocol =
		(unit->devarch & DEVARCH_MASK) == DEVARCH_ETE ? CORESIGHT_ETE : CORESIGHT_ETM4;
	return read_register(unit->cpu, "trcidr/trcidr0", &unit->idr0) &&
	       read_register(unit->cpu, "trcidr/trcidr1", &unit->idr1) &&
	       read_register(unit->cpu, "trcidr/trcidr2", &unit->idr2) &&
	       read_register(unit->cpu, "trcidr/trcidr8", &unit->idr8);
}

/* A thread that migrates brings the trace of one unit after another. */
static struct bkt_error *etm_prepare(struct pmu_session *session, struct pmu_decoder *reader,
				     const struct fragment_label *label)
{
	if (!label)
		return NULL;
	if (!reader->decoder)
		TRY(coresight_decoder_create(session->trace,
					     label->is_raw ? CORESIGHT_RAW : CORESIGHT_FRAMED,
					     &reader->host, &reader->decoder));

	struct coresight_unit unit = {
		.cpu = label->cpu,
		.trace_id = label->trace_id
				    ?: FIRST_FIXED_TRACE_ID + FIXED_TRACE_IDS_PER_CPU * label->cpu,
	};
	uint64_t key = label->is_raw ? (uint64_t)unit.cpu : unit.trace_id;
	uint64_t owner = (uint64_t)unit.cpu + 1;
	if (hash_map_get(&reader->units, key) == owner)
		return NULL;
	if (!read_unit(&unit))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the registers of the trace unit of CPU %d are not in sysfs",
				 unit.cpu);
	TRY(coresight_decoder_add_unit(reader->decoder, &unit));
	return hash_map_put(&reader->units, key, owner);
}

const struct pmu etm_pmu = {
	.name = "cs_etm",
	.absent = "it takes an Arm processor whose firmware describes its trace units, and the "
		  "coresight modules",
	.unit_size = FRAME_SIZE,
	.has_sink = true,
	.open = etm_open,
	.prepare = etm_prepare,
};

const struct source_ops etm_source =
	HARDWARE_SOURCE("etm", "ARM Processor CoreSight ETM Trace", &etm_pmu);
