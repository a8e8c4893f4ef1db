/* The `pt` source: Intel Processor Trace. */
#include "replay/decode/pt/pt.h"

#include <cpuid.h>

#include "replay/decode/pt/pt_sync.h"
#include "src/source/hardware/hardware.h"

enum {
	/* We step over calls and returns with tracing off, which a stack of returns would miss. */
	CONFIG_NO_RETURN_COMPRESSION = 1 << 11,
};

static struct pt_model own_model(void)
{
	unsigned signature;
	unsigned vendor;
	unsigned unused;

	__cpuid(0, unused, vendor, unused, unused);
	if (vendor != signature_INTEL_ebx)
		return (struct pt_model){ 0 };

	__cpuid(1, signature, unused, unused, unused);
	return pt_model_of_signature(signature);
}

static struct bkt_error *pt_open(struct pmu_session *session)
{
	const struct cpu_model *cpu = &session->settings->cpu;
	struct pt_settings settings = { .ignores_errata =
						session->settings->cpu_choice == CPU_NONE };
	struct pt_shared *shared;

	if (session->settings->cpu_choice == CPU_AUTO)
		settings.model = own_model();
	if (session->settings->cpu_choice == CPU_GIVEN)
		settings.model = (struct pt_model){ cpu->family, cpu->model, cpu->stepping };
	session->attr.config = CONFIG_NO_RETURN_COMPRESSION;
	TRY(pt_shared_create(session->trace, &settings, &shared));
	session->shared = shared;
	return NULL;
}

static void pt_close(struct pmu_session *session)
{
	pt_shared_destroy(session->shared);
}

static struct bkt_error *pt_prepare(struct pmu_session *session, struct pmu_decoder *reader,
				    const struct fragment_label *label)
{
	if (reader->decoder)
		return NULL;
	return pt_decoder_create(session->shared, &reader->host, &reader->decoder);
}

const struct pmu pt_pmu = {
	.name = "intel_pt",
	.absent = "it takes an Intel processor from Broadwell on, and most hypervisors hide it",
	.unit_size = 1,
	.head_wraps = true,
	.has_regions = true,
	.open = pt_open,
	.close = pt_close,
	.prepare = pt_prepare,
	.find_start = pt_find_sync,
};

const struct source_ops pt_source = HARDWARE_SOURCE("pt", "Intel Processor Trace", &pt_pmu);
