#include "src/source/hardware/pmu.h"

#include "src/process/procfs.h"

struct bkt_error *pmu_session_init(struct pmu_session *session, const struct pmu *pmu,
				   struct trace *trace, const struct record_settings *settings)
{
	uint64_t type;

	*session = (struct pmu_session){ .pmu = pmu, .trace = trace, .settings = settings };
	if (!perf_read_number(pmu->name, "type", DECIMAL, &type))
		return error_new(BKT_ERROR_UNSUPPORTED, "the kernel has no %s PMU; %s", pmu->name,
				 pmu->absent);

	session->attr = perf_event_attributes((uint32_t)type, 0);
	session->attr.disabled = true;
	session->attr.sample_period = 1;
	session->attr.sample_type = PERF_SAMPLE_CPU;
	session->attr.sample_id_all = true;

	struct bkt_error *error = track_set_create(trace, &session->tracks);
	if (!error && pmu->open)
		error = pmu->open(session);
	if (error)
		pmu_session_deinit(session);
	return error;
}

void pmu_session_deinit(struct pmu_session *session)
{
	if (session->shared)
		session->pmu->close(session);
	session->shared = NULL;
	track_set_destroy(TAKE(session->tracks));
}
