/*
 * Each fact is an empty file in the cache directory, named after the PMU and a hash of the kernel
 * and the processor. So nothing can be half written, and machines can share a home.
 */
#include "src/source/hardware/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "replay/base/cache_directory.h"
#include "replay/base/text.h"
#include "src/process/processor.h"
#include "src/process/procfs.h"

static const char directory_name[] = "sources";
static const char passed[] = "passed";
static const char wrong[] = "wrong";

/* The caller frees it. NULL if the machine cannot be told from another. */
static char *file_name(const struct pmu *pmu, const char *fact)
{
	static uint64_t machine;

	if (!machine) {
		AUTO_VECTOR byte_vector processor = { 0 };
		struct bkt_error *error = processor_describe(&processor);
		struct utsname kernel;

		error_free(error);
		if (error || !processor.count || uname(&kernel) < 0)
			return NULL;
		machine = hash_bytes(processor.items, processor.count, 0);
		machine = hash_bytes(kernel.release, strlen(kernel.release), machine);
		machine = hash_bytes(kernel.version, strlen(kernel.version), machine);
	}
	return text_format("%s-%016" PRIx64 ".%s", pmu->name, machine, fact);
}

static bool has_fact(const struct pmu *pmu, const char *fact)
{
	AUTO_CLOSE int directory = cache_directory_open(directory_name, NULL, false);
	AUTO_FREE char *name = directory < 0 ? NULL : file_name(pmu, fact);

	return name && faccessat(directory, name, F_OK, 0) == 0;
}

/* FLAGS may be O_EXCL. */
static bool add_fact(const struct pmu *pmu, const char *fact, int flags)
{
	AUTO_CLOSE int directory = cache_directory_open(directory_name, NULL, true);
	AUTO_FREE char *name = directory < 0 ? NULL : file_name(pmu, fact);
	if (!name)
		return false;

	AUTO_CLOSE int fd =
		openat(directory, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, S_IRUSR | S_IWUSR);
	return fd >= 0;
}

static bool remove_fact(const struct pmu *pmu, const char *fact)
{
	AUTO_CLOSE int directory = cache_directory_open(directory_name, NULL, false);
	AUTO_FREE char *name = directory < 0 ? NULL : file_name(pmu, fact);

	return name && (unlinkat(directory, name, 0) == 0 || errno == ENOENT);
}

enum verdict verdict_load(const struct pmu *pmu)
{
	uint64_t type;

	if (!perf_read_number(pmu->name, "type", DECIMAL, &type))
		return VERDICT_NO_PMU;
	if (has_fact(pmu, wrong))
		return VERDICT_WRONG;
	return has_fact(pmu, passed) ? VERDICT_PASSED : VERDICT_UNCHECKED;
}

bool verdict_save(const struct pmu *pmu, bool has_passed)
{
	/* Even if the disk is full, a source that is wrong loses its pass. */
	bool is_added = add_fact(pmu, has_passed ? passed : wrong, 0);

	return remove_fact(pmu, has_passed ? wrong : passed) && is_added;
}

bool verdict_is_told(const struct pmu *pmu, const char *topic)
{
	return has_fact(pmu, topic);
}

bool verdict_set_told(const struct pmu *pmu, const char *topic)
{
	return add_fact(pmu, topic, O_EXCL);
}
