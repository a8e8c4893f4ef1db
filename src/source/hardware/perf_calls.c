#include "src/source/hardware/perf_calls.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/base/util.h"

enum {
	MAX_ATTRIBUTE_SIZE = 64 * 1024,
	ANY_CPU = -1,
	NO_GROUP = -1,
};

bool perf_read_number(const char *pmu, const char *name, int base, uint64_t *ret)
{
	AUTO_FREE char *path = text_format(PMU_DIRECTORY "/%s/%s", pmu, name);
	AUTO_FREE char *text = NULL;
	char *end;

	if (path)
		error_free(file_read_all(path, MAX_ATTRIBUTE_SIZE, NULL, &text));
	if (!text)
		return false;
	*ret = strtoull(text, &end, base);
	return end != text;
}

int perf_open(const struct perf_event_attr *attr, pid_t tid)
{
	return (int)syscall(SYS_perf_event_open, attr, tid, ANY_CPU, NO_GROUP,
			    PERF_FLAG_FD_CLOEXEC);
}

void perf_close(int fd)
{
	close(fd);
}

void *perf_map(int fd, size_t size, uint64_t offset, bool writable)
{
	int protection = PROT_READ | (writable ? PROT_WRITE : 0);
	void *address = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	return address == MAP_FAILED ? NULL : address;
}

void perf_unmap(void *address, size_t size)
{
	munmap(address, size);
}

void perf_switch(int fd, bool on)
{
	ioctl(fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
