/* What `backtrail doctor` has found of a hardware source, on this kernel and processor. */
#ifndef BACKTRAIL_SOURCE_HARDWARE_VERDICT_H
#define BACKTRAIL_SOURCE_HARDWARE_VERDICT_H

#include "src/source/hardware/pmu.h"

enum verdict {
	VERDICT_NO_PMU,
	VERDICT_UNCHECKED,
	VERDICT_PASSED,
	VERDICT_WRONG,
};

enum verdict verdict_load(const struct pmu *pmu);

/* False if the cache directory cannot be written. */
bool verdict_save(const struct pmu *pmu, bool has_passed);

/* Whether the user has been told of TOPIC, a word. */
bool verdict_is_told(const struct pmu *pmu, const char *topic);

/* True for just one caller, of all processes; for none if the cache cannot be written. */
bool verdict_set_told(const struct pmu *pmu, const char *topic);

#endif
