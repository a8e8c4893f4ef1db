#include "src/recorder/memory/remote_writes.h"

#include <limits.h>

#include "replay/base/text.h"
#include "src/process/procfs.h"
#include "src/recorder/runtime/shared.h"

static VECTOR(struct mirror *) mirrors;

struct bkt_error *remote_writes_add(struct mirror *mirror)
{
	return vector_push(&mirrors, mirror);
}

void remote_writes_remove(struct mirror *mirror)
{
	for (size_t i = mirrors.count; i-- > 0;) {
		if (mirrors.items[i] == mirror)
			vector_remove(&mirrors, i, 1);
	}
	if (!mirrors.count)
		vector_deinit(&mirrors);
}

/* The thread or process whose memory FD stands for, or 0. */
static pid_t owner_of_descriptor(const struct process *process, int fd)
{
	static const char prefix[] = "/proc/";
	char link[PROCFS_PATH_SIZE];
	char path[PROCFS_PATH_SIZE] = "";

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", process_live_tid(process), fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || !text_starts_with(path, prefix) ||
	    !text_ends_with(path, "/mem"))
		return 0;
	return (pid_t)strtol(path + strlen(prefix), NULL, DECIMAL);
}

static void watch_for_memory_file(struct mirror *mirror, const struct syscall *call)
{
	char name[PATH_MAX] = "";

	process_read(mirror->process, name_to_open(call), name, sizeof(name) - 1);
	if (is_memory_file(name))
		mirror_watch_writes(mirror);
}

struct bkt_error *remote_writes_note(struct mirror *writer, const struct syscall *call,
				     bool *is_to_itself)
{
	pid_t target = 0;

	*is_to_itself = false;
	if (opens_to_write(call))
		watch_for_memory_file(writer, call);
	if (call->number == SYS_process_vm_writev)
		target = (pid_t)call->args[0];
	else if (writer->foreign.watches_writes && writes_to_descriptor(call))
		target = owner_of_descriptor(writer->process, (int)call->args[0]);

	for (size_t i = 0; target && i < mirrors.count; i++) {
		struct mirror *mirror = mirrors.items[i];

		if (!hash_map_get(&mirror->process->tasks, target))
			continue;
		if (mirror != writer)
			return mirror_lose(mirror, "process %d wrote to the program's memory",
					   writer->process->pid);
		/* Pages are compared across process_vm_writev in any case. */
		*is_to_itself = call->number != SYS_process_vm_writev;
	}
	return NULL;
}
