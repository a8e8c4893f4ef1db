#include "src/source/hardware/perf_event.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/epoll.h>

#include "replay/base/util.h"
#include "src/process/procfs.h"

enum {
	/* A mapping's record holds a path. */
	LONGEST_RECORD = PATH_MAX + 256,
	LONGEST_AUX_RECORD = 128,
	PARANOID_FOR_USER_SPACE = 2,
	PARANOID_FOR_KERNEL_ADDRESSES = 1,
};

struct perf_event_attr perf_event_attributes(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = type,
		.config = config,
		.exclude_kernel = true,
		.exclude_hv = true,
		.exclude_guest = true,
	};
}

static struct bkt_error *explain_denial(void)
{
	int64_t paranoid = (int64_t)procfs_file_number("/proc/sys/kernel/perf_event_paranoid");
	int needed = paranoid > PARANOID_FOR_USER_SPACE ? PARANOID_FOR_USER_SPACE
							: PARANOID_FOR_KERNEL_ADDRESSES;

	if (paranoid <= needed)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the kernel denies perf events on this process; it must be your "
				 "own, and not set-user-ID");
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "kernel.perf_event_paranoid is %" PRId64 "; run `sysctl "
			 "kernel.perf_event_paranoid=%d`, or give backtrail CAP_PERFMON",
			 paranoid, needed);
}

static struct bkt_error *explain_opening(int errnum)
{
	bool is_filtered = procfs_status_number(getpid(), "Seccomp", DECIMAL) != 0;

	if ((errnum == EPERM || errnum == ENOSYS) && is_filtered)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "a seccomp filter forbids perf_event_open; in a container, allow "
				 "that call or add CAP_PERFMON");
	if (errnum == EACCES || errnum == EPERM)
		return explain_denial();
	if (errnum == EBUSY)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "the trace hardware is busy; stop any perf or debugger that uses "
				 "PT, BTS, LBR or CoreSight");
	if (errnum == EMFILE)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "each thread takes two files, and too many are open; raise "
				 "`ulimit -n`");
	return error_system(errnum, "the kernel refuses the perf event");
}

struct bkt_error *perf_explain_mapping(int errnum, size_t size)
{
	if (errnum != EPERM)
		return error_system(errnum, "cannot map a trace buffer of %zu bytes", size);
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "the limit on locked memory leaves no room for %zu more bytes; raise "
			 "`ulimit -l` or kernel.perf_event_mlock_kb",
			 size);
}

struct bkt_error *perf_event_init(struct perf_event *event, const struct perf_event_attr *attr,
				  pid_t tid, size_t record_pages)
{
	size_t size = (1 + record_pages) * (size_t)getpagesize();
	int fd = perf_open(attr, tid);
	if (fd < 0)
		return explain_opening(errno);

	void *page = perf_map(fd, size, 0, true);
	if (!page) {
		struct bkt_error *error = perf_explain_mapping(errno, size);

		perf_close(fd);
		return error;
	}
	*event = (struct perf_event){ .page = page, .mapped_size = size, .fd = fd };
	return NULL;
}

void perf_event_deinit(struct perf_event *event)
{
	if (event->page) {
		perf_unmap(event->page, event->mapped_size);
		perf_close(event->fd);
	}
	*event = (struct perf_event){ 0 };
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t position, void *buffer,
		     size_t size)
{
	const uint8_t *data = (const uint8_t *)page + page->data_offset;
	size_t offset = position & (page->data_size - 1);
	size_t first = MIN(size, page->data_size - offset);

	memcpy(buffer, data + offset, first);
	memcpy((uint8_t *)buffer + first, data, size - first);
}

static struct bkt_error *take_record(struct perf_event_mmap_page *page, uint64_t head,
				     uint64_t *tail, perf_record_handler *handle, void *context)
{
	struct perf_event_header header;
	uint8_t bytes[LONGEST_RECORD];

	copy_out(page, *tail, &header, sizeof(header));
	if (header.size < sizeof(header) || header.size > head - *tail) {
		*tail = head;
		return error_new(BKT_ERROR_BAD_DATA, "the kernel's ring holds a record of size %u",
				 header.size);
	}

	size_t size = MIN(header.size - sizeof(header), sizeof(bytes));
	copy_out(page, *tail + sizeof(header), bytes, size);
	*tail += header.size;

	struct perf_event_record record = { header.type, header.misc,
					    reader_make(bytes, size, "the kernel's ring", 0) };
	return handle(context, &record);
}

struct bkt_error *perf_event_read(struct perf_event *event, perf_record_handler *handle,
				  void *context)
{
	struct perf_event_mmap_page *page = event->page;
	if (!page)
		return NULL;

	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	uint64_t old_tail = page->data_tail;
	uint64_t tail = old_tail;
	size_t longest = page->aux_size ? LONGEST_AUX_RECORD : LONGEST_RECORD;
	struct bkt_error *error = NULL;

	while (tail != head && !error)
		error = take_record(page, head, &tail, handle, context);
	__atomic_store_n(&page->data_tail, tail, __ATOMIC_SEQ_CST);

	/* It may have filled up while we were reading. */
	head = __atomic_load_n(&page->data_head, __ATOMIC_SEQ_CST);
	if (!error && head - old_tail + longest > page->data_size)
		error = handle(context, &(struct perf_event_record){ .type = PERF_RECORD_LOST });
	return error;
}

struct bkt_error *perf_event_watch(const struct perf_event *event, int poll_fd)
{
	/* Edge-triggered, because the event of a thread that has ended is readable for ever. */
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET };

	if (poll_fd >= 0 && epoll_ctl(poll_fd, EPOLL_CTL_ADD, event->fd, &wanted) < 0)
		return error_system(errno, "cannot watch a trace buffer");
	return NULL;
}
